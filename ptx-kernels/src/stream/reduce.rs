//! All elements combined into one. Blocks leave their results in a workspace, and a second launch
//! combines those, so the order never depends on which block ends first.

use super::item::{Partial, Reducible};
use super::layout::{FINISH_ROUNDS, FINISH_THREADS, REDUCE_ROUNDS, REDUCE_THREADS, ReduceLayout};
use super::operator::{self, Combine, Operator};
use crate::access::{load_padded, part_of, width};
use crate::check;
use crate::load::load_with;
use ptx_dsl::prelude::*;
use ptx_runtime::access::Writable;
use ptx_runtime::{Buffer, Device, Error, Grid, LoadedKernel, Stream};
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
    let passes = Passes::new(x.len(), device, combine)?;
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
        let passes = Passes::new(*lengths.end(), device, operator.combine)?;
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
        let (identity, one) = (self.identity, Grid::blocks(1));
        match &self.passes.split {
            Some((first, second)) if blocks > 0 => {
                let mut partials = workspace.slice_mut(..blocks)?;
                let arguments = (identity, tiles_per_block, x, &mut partials);
                first.launch_on(stream, Grid::blocks(blocks), arguments)?;
                second.launch_on(stream, one.dependent(), (identity, &partials, y))
            }
            _ => self.passes.whole.launch_on(stream, one, (identity, x, y)),
        }
    }
}

type Finish<T, W, U> = LoadedKernel<(W, &'static [T], &'static mut [U])>;
type Split<T, W> = (LoadedKernel<(W, usize, &'static [T], &'static mut [W])>, Finish<W, W, T>);

#[derive(Clone)]
struct Passes<T: Reducible> {
    whole: Finish<T, T::Partial, T>,
    split: Option<Split<T, T::Partial>>,
}

impl<T: Reducible<Partial = W>, W: Partial> Passes<T> {
    fn new(longest: usize, device: &Device, combine: impl Combine<W>) -> Result<Self, Error> {
        let mut split = None;
        if ReduceLayout::most_partials(longest, size_of::<T>()) > 0 {
            split = Some((
                load_with(device, (), &combine, |(), f| reduce_blocks::<T, W>(f))?,
                load_with(device, (), &combine, |(), f| reduce_short::<W, W, T>(f))?,
            ));
        }
        Ok(Self {
            whole: load_with(device, (), &combine, |(), f| reduce_short::<T, W, T>(f))?,
            split,
        })
    }
}

/// One block combines all of `x` into the first element of `y`.
#[kernel(block = FINISH_THREADS)]
#[allow(clippy::implied_bounds_in_impls, reason = "the body needs `Clone` spelt out")]
fn reduce_short<T: Number, W: Number, U: Number>(
    #[comptime] combine: impl Fn(W, W) -> W + Clone,
    identity: W,
    x: &[T],
    y: &mut [U],
) {
    let x = &x[..x.len().min(FINISH_THREADS * FINISH_ROUNDS)];
    let index = |round: usize| round * FINISH_THREADS + thread_index();
    launch::wait_for_prerequisite();
    let values = Registers::from_fn(FINISH_ROUNDS, |k| x.get(index(k)).copied().unwrap_or(T::ZERO));
    let values = Registers::from_fn(FINISH_ROUNDS, |k| {
        if index(k) < x.len() { values[k].cast::<W>() } else { identity }
    });
    let total = block::reduce(fold(values, &combine), combine);
    if thread_index() == 0 {
        y[0] = total.cast::<U>();
    }
}

/// Each block combines `tiles` tiles of `x` into its element of `y`.
#[kernel(block = REDUCE_THREADS, blocks_per_sm = size_of::<T>().min(2))]
#[allow(clippy::implied_bounds_in_impls, reason = "the body needs `Clone` spelt out")]
fn reduce_blocks<T: Number, W: Number>(
    #[comptime] combine: impl Fn(W, W) -> W + Clone,
    identity: W,
    tiles: usize,
    x: &[T],
    y: &mut [W],
) {
    launch::allow_dependents();
    let stride = REDUCE_THREADS * width::<T>();
    let mut total = identity;
    for tile in 0..tiles {
        let first = (block_index() * tiles + tile) * stride * REDUCE_ROUNDS;
        let start = first + thread_index() * width::<T>();
        let values = load_padded(x, start, stride, REDUCE_ROUNDS, identity);
        let totals = Registers::from_fn(REDUCE_ROUNDS, |round| {
            fold(part_of(values, round, width::<T>()), &combine)
        });
        total = combine(total, fold(totals, &combine));
    }
    let total = block::reduce(total, combine);
    if thread_index() == 0 {
        y[block_index()] = total;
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
