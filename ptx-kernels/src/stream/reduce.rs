//! All elements combined into one. Blocks leave their results in a workspace, and a second launch
//! combines those, so the order never depends on which block ends first.

use super::item::{Partial, Reducible};
use super::layout::{REDUCE_ROUNDS, Reader, ReduceLayout};
use super::operator::{self, Combine, Operator};
use crate::access::{load_padded, part_of, width};
use crate::check;
use crate::load::load_with;
use ptx_dsl::prelude::*;
use ptx_runtime::access::Writable;
use ptx_runtime::{Buffer, Device, Error, Grid, LoadedKernel, Stream};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// Writes the sum of `x` to the one element of `y`. Integers wrap, and no elements give zero.
pub fn sum<T: Reducible, A>(
    x: &Buffer<T, A>,
    y: &mut Buffer<T, impl Writable>,
) -> Result<(), Error> {
    reduce(operator::add(), x, y)
}

/// Writes the least of `x`, or NaN if it has one, to the one element of `y`. Refuses an empty `x`.
pub fn minimum<T: Reducible, A>(
    x: &Buffer<T, A>,
    y: &mut Buffer<T, impl Writable>,
) -> Result<(), Error> {
    check::require(!x.is_empty(), || "an empty input has no minimum".into())?;
    reduce(operator::min(), x, y)
}

/// Like [`minimum`], for the greatest.
pub fn maximum<T: Reducible, A>(
    x: &Buffer<T, A>,
    y: &mut Buffer<T, impl Writable>,
) -> Result<(), Error> {
    check::require(!x.is_empty(), || "an empty input has no maximum".into())?;
    reduce(operator::max(), x, y)
}

/// Combines all of `x` into the one element of `y`. No elements give the identity.
///
/// The operator is commutative, and its closure captures nothing. For one that captures, make a
/// [`Reduce`].
pub fn reduce<T: Reducible, A>(
    operator: Operator<T::Partial, impl Combine<T::Partial>>,
    x: &Buffer<T, A>,
    y: &mut Buffer<T, impl Writable>,
) -> Result<(), Error> {
    let (device, Operator { identity, combine }) = (x.device(), operator);
    check::captures_nothing(&combine);
    let passes = Passes::new(&(x.len()..=x.len()), device, combine)?;
    let plan = Reduce { passes, identity, lengths: x.len()..=x.len() };
    let mut workspace = device.scratch(plan.workspace_bytes())?;
    plan.run(&device.default_stream(), x, y, &mut workspace)
}

/// The plan of [`reduce`], [`sum`], [`minimum`] and [`maximum`].
#[derive(Clone)]
pub struct Reduce<T: Reducible> {
    passes: Passes<T>,
    identity: T::Partial,
    lengths: RangeInclusive<usize>,
}

impl<T: Reducible> Reduce<T> {
    /// Compiles what inputs of these lengths need.
    pub fn new(
        device: &Device,
        operator: Operator<T::Partial, impl Combine<T::Partial>>,
        lengths: RangeInclusive<usize>,
    ) -> Result<Self, Error> {
        check::some_lengths(&lengths)?;
        let passes = Passes::new(&lengths, device, operator.combine)?;
        Ok(Self { passes, identity: operator.identity, lengths })
    }

    /// The size of the workspace, which starts on a multiple of 8 bytes and may hold anything.
    pub fn workspace_bytes(&self) -> usize {
        ReduceLayout::most_partials(*self.lengths.end(), size_of::<T>()) * size_of::<T::Partial>()
    }

    /// Does what [`reduce`] does, on `stream`.
    pub fn run<A>(
        &self,
        stream: &Stream,
        x: &Buffer<T, A>,
        y: &mut Buffer<T, impl Writable>,
        workspace: &mut Buffer<u8, impl Writable>,
    ) -> Result<(), Error> {
        check::planned(x.len(), &self.lengths)?;
        check::require(y.len() == 1, || {
            format!("a reduction writes 1 element, but the output has {}; slice it", y.len())
        })?;
        let mut workspace = check::workspace::<T::Partial>(workspace, self.workspace_bytes())?;
        let ReduceLayout { blocks, tiles_per_block } = ReduceLayout::new(x.len(), size_of::<T>());
        let (identity, one, passes) = (self.identity, Grid::blocks(1), &self.passes);
        match &passes.first {
            Some(first) if blocks > 1 => {
                let mut partials = workspace.slice_mut(..blocks)?;
                let arguments = (identity, tiles_per_block, x, &mut partials);
                first.launch_on(stream, Grid::blocks(blocks), arguments)?;
                let second = &passes.second[&Reader::rung(blocks)];
                second.launch_on(stream, one.dependent(), (identity, 1, &partials, y))
            }
            _ => {
                let whole = &passes.whole[&Reader::rung(x.len())];
                whole.launch_on(stream, one, (identity, tiles_per_block, x, y))
            }
        }
    }
}

type Pass<T, W, U> = LoadedKernel<(W, usize, &'static [T], &'static mut [U])>;

/// The kernels of one block are kept by their [`Reader::rung`].
#[derive(Clone)]
struct Passes<T: Reducible> {
    whole: BTreeMap<usize, Pass<T, T::Partial, T>>,
    first: Option<Pass<T, T::Partial, T::Partial>>,
    second: BTreeMap<usize, Pass<T::Partial, T::Partial, T>>,
}

impl<T: Reducible<Partial = W>, W: Partial> Passes<T> {
    fn new(
        lengths: &RangeInclusive<usize>,
        device: &Device,
        combine: impl Combine<W>,
    ) -> Result<Self, Error> {
        let ends = [*lengths.start(), *lengths.end()];
        let [fewest, most] = ends.map(|len| ReduceLayout::most_partials(len, size_of::<T>()));
        let mut passes = Self { whole: BTreeMap::new(), first: None, second: BTreeMap::new() };
        for rung in (Reader::rung(ends[0])..=Reader::rung(ends[1])).filter(|_| fewest == 0) {
            let kernel = load_with(
                device,
                Reader::alone(rung, size_of::<T>()),
                &combine,
                reduce_blocks::<T, W, T>,
            )?;
            passes.whole.insert(rung, kernel);
        }
        if most > 0 {
            let kernel = reduce_blocks::<T, W, W>;
            passes.first = Some(load_with(device, Reader::AMONG_MANY, &combine, kernel)?);
            // Where blocks take a second tile, their number halves.
            for rung in Reader::rung(fewest / 2)..=Reader::rung(most) {
                let kernel = reduce_blocks::<W, W, T>;
                passes.second.insert(
                    rung,
                    load_with(device, Reader::alone(rung, size_of::<W>()), &combine, kernel)?,
                );
            }
        }
        Ok(passes)
    }
}

/// Each block combines `tiles` tiles of `x`, or all of a short one, into its element of `y`.
#[kernel(block = reader.threads, blocks_per_sm = (size_of::<T>().min(2) * 512 / reader.threads).max(1))]
#[allow(clippy::implied_bounds_in_impls, reason = "the body needs `Clone` spelt out")]
fn reduce_blocks<T: Number, W: Number, U: Number>(
    #[comptime] reader: Reader,
    #[comptime] combine: impl Fn(W, W) -> W + Clone,
    identity: W,
    tiles: usize,
    x: &[T],
    y: &mut [U],
) {
    let mut total = identity;
    if reader.singles > 0 {
        let x = &x[..x.len().min(reader.threads * reader.singles)];
        let index = |round: usize| round * reader.threads + thread_index();
        launch::wait_for_prerequisite();
        let values = Registers::from_fn(reader.singles, |k| {
            let index = index(k);
            if index < x.len() { x[index] } else { T::ZERO }
        });
        let values = Registers::from_fn(reader.singles, |k| {
            let (index, value) = (index(k), values[k].cast::<W>());
            if index < x.len() { value } else { identity }
        });
        total = fold(values, &combine);
    } else {
        launch::allow_dependents();
        let stride = reader.threads * width::<T>();
        let add_tile = |total: W, x: &[T], tile: usize| {
            let first = (block_index() * tiles + tile) * stride * REDUCE_ROUNDS;
            let start = first + thread_index() * width::<T>();
            let values = load_padded(x, start, stride, REDUCE_ROUNDS, identity);
            let totals = Registers::from_fn(REDUCE_ROUNDS, |round| {
                fold(part_of(values, round, width::<T>()), &combine)
            });
            combine(total, fold(totals, &combine))
        };
        // From 8 to 256 MiB it pays for the input to push little else out of L2.
        if host!(reader == Reader::AMONG_MANY) && tiles == 1 && block_count() >= 256 {
            total = add_tile(total, x.cached(host!(CacheHint::EVICT_FIRST)), 0);
        } else {
            #[no_unroll]
            for tile in 0..tiles {
                total = add_tile(total, x, tile);
            }
        }
    }
    let total = block::reduce(total, combine);
    if thread_index() == 0 {
        y[block_index()] = total.cast::<U>();
    }
}

#[device]
fn fold<W: Number>(values: Registers<W>, combine: &impl Fn(W, W) -> W) -> W {
    let mut total = values[0];
    #[unroll]
    for k in 1..values.len() {
        total = combine(total, values[k]);
    }
    total
}
