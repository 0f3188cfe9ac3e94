//! Running totals in one pass: a block keeps its tile in registers while it looks back.

use super::access::{join, load_padded, part_of, store_clipped, width};
use super::item::{Partial, Reducible};
use super::layout::{
    LINE_BYTES, PREFETCH_TILES, SCAN_THREADS, most_scan_tiles, scan_rounds, scan_tiles, scan_words,
};
use super::look_back::{draw_tile, look_back};
use super::operator::{Combine, Operator};
use crate::check;
use ptx_dsl::prelude::*;
use ptx_runtime::access::Writable;
use ptx_runtime::{Buffer, Device, Error, Grid, LoadedKernel, Stream};
use std::ops::RangeInclusive;

/// Sets `y[i]` to `x[0..=i]` combined.
///
/// The operator's closure captures nothing. For one that captures, make a [`Scan`].
pub fn inclusive_scan<T: Reducible, A>(
    operator: Operator<T::Partial, impl Combine<T::Partial>>,
    x: &Buffer<T, A>,
    y: &mut Buffer<T, impl Writable>,
) -> Result<(), Error> {
    scan(true, operator, x, y)
}

/// Like [`inclusive_scan`], of `x[0..i]`, so `y[0]` is the identity.
pub fn exclusive_scan<T: Reducible, A>(
    operator: Operator<T::Partial, impl Combine<T::Partial>>,
    x: &Buffer<T, A>,
    y: &mut Buffer<T, impl Writable>,
) -> Result<(), Error> {
    scan(false, operator, x, y)
}

fn scan<T: Reducible, A>(
    is_inclusive: bool,
    Operator { identity, combine }: Operator<T::Partial, impl Combine<T::Partial>>,
    x: &Buffer<T, A>,
    y: &mut Buffer<T, impl Writable>,
) -> Result<(), Error> {
    check::captures_nothing(&combine);
    let device = x.device();
    let kernel = device.load_once(is_inclusive, move |key| kernel_for(key, combine))?;
    let plan = Scan { kernel, identity, lengths: x.len()..=x.len() };
    let mut workspace = device.scratch(plan.workspace_bytes())?;
    plan.run(&device.default_stream(), x, y, &mut workspace)
}

type Parameters<T, W> = (W, usize, &'static [T], &'static mut [T], &'static mut [u64]);

/// The plan of [`inclusive_scan`] and [`exclusive_scan`].
#[derive(Clone)]
pub struct Scan<T: Reducible> {
    kernel: LoadedKernel<Parameters<T, T::Partial>>,
    identity: T::Partial,
    lengths: RangeInclusive<usize>,
}

impl<T: Reducible> Scan<T> {
    /// Compiles an inclusive scan for inputs of these lengths.
    pub fn inclusive(
        device: &Device,
        operator: Operator<T::Partial, impl Combine<T::Partial>>,
        lengths: RangeInclusive<usize>,
    ) -> Result<Self, Error> {
        Self::new(true, device, operator, lengths)
    }

    /// Compiles an exclusive scan for inputs of these lengths.
    pub fn exclusive(
        device: &Device,
        operator: Operator<T::Partial, impl Combine<T::Partial>>,
        lengths: RangeInclusive<usize>,
    ) -> Result<Self, Error> {
        Self::new(false, device, operator, lengths)
    }

    fn new(
        is_inclusive: bool,
        device: &Device,
        Operator { identity, combine }: Operator<T::Partial, impl Combine<T::Partial>>,
        lengths: RangeInclusive<usize>,
    ) -> Result<Self, Error> {
        check::some_lengths(&lengths)?;
        Ok(Self { kernel: device.load(kernel_for(is_inclusive, combine))?, identity, lengths })
    }

    /// The size of the workspace, which starts on a multiple of 8 bytes and may hold anything.
    pub fn workspace_bytes(&self) -> usize {
        let tiles = most_scan_tiles(*self.lengths.end(), size_of::<T>());
        scan_words(tiles, size_of::<T::Partial>()) * size_of::<u64>()
    }

    /// Scans `x` into `y`, on `stream`.
    pub fn run<A>(
        &self,
        stream: &Stream,
        x: &Buffer<T, A>,
        y: &mut Buffer<T, impl Writable>,
        workspace: &mut Buffer<u8, impl Writable>,
    ) -> Result<(), Error> {
        check::same_len(x.len(), y.len())?;
        check::planned(x.len(), &self.lengths)?;
        let mut workspace = check::workspace::<u64>(workspace, self.workspace_bytes())?;
        let lag = check::start(y).lag();
        let tiles = if y.is_empty() { 0 } else { scan_tiles(y.len(), lag, size_of::<T>()) };
        let mut words = workspace.slice_mut(..scan_words(tiles, size_of::<T::Partial>()))?;
        words.zero_on(stream)?;
        self.kernel.launch_on(stream, Grid::blocks(tiles), (self.identity, lag, x, y, words))
    }
}

fn kernel_for<T: Reducible<Partial = W>, W: Partial>(
    is_inclusive: bool,
    combine: impl Combine<W>,
) -> Kernel<Parameters<T, W>> {
    let shape = Shape { is_inclusive, rounds: scan_rounds(size_of::<T>()) };
    scan_tiles_once::<T, W>(shape, combine, W::to_word, W::from_word)
}

#[derive(Clone, Copy)]
struct Shape {
    is_inclusive: bool,
    rounds: usize,
}

/// The first tile starts `lag` elements before `y`, where its stores are aligned.
// A fourth block on an SM would spill registers, which costs more than it gains.
#[kernel(block = SCAN_THREADS, blocks_per_sm = 3)]
#[allow(clippy::too_many_arguments)]
#[allow(clippy::implied_bounds_in_impls, reason = "the body needs `Clone` spelt out")]
fn scan_tiles_once<T: Number, W: Number>(
    #[comptime] shape: Shape,
    #[comptime] combine: impl Fn(W, W) -> W + Clone,
    #[comptime] to_word: impl Fn(W) -> u64 + Clone,
    #[comptime] from_word: impl Fn(u64) -> W + Clone,
    identity: W,
    lag: usize,
    x: &[T],
    y: &mut [T],
    words: &mut [u64],
) {
    let (width, is_alone) = (width::<T>(), block_count() == 1);
    let tile = if is_alone { 0 } else { draw_tile(&mut *words) };
    // The distance suits Hopper's L2, and would flood a small one.
    if host!(target().has_wgmma()) {
        prefetch_tile(x, tile + PREFETCH_TILES, SCAN_THREADS * shape.rounds * width);
    }
    // A warp's elements are consecutive, so that only its total concerns the others.
    let stride = 32 * width;
    let first = (tile * (SCAN_THREADS / 32) + warp_index()) * shape.rounds * stride;
    let start = (first + lane_index() * width).wrapping_sub(lag);
    let values = load_padded(x, start, stride, shape.rounds, identity);

    let (in_warp, warp_total) = scan_warp(shape, shape.rounds, values, identity, &combine);
    let own = if lane_index() == 31 { warp_total } else { identity };
    let (mut before, total) = block::exclusive_scan(own, identity, combine);
    if !is_alone {
        let earlier = look_back(&mut *words, tile, total, identity, &combine, &to_word, &from_word);
        before = combine(earlier, before);
    }
    let results = Registers::from_fn(in_warp.len(), |k| combine(before, in_warp[k]).cast::<T>());
    store_clipped(y, start, stride, results);
}

/// Keeps memory busy while blocks wait for each other.
#[device]
fn prefetch_tile<T: Element>(x: &[T], tile: usize, #[comptime] len: usize) {
    let offset = thread_index() * (LINE_BYTES / size_of::<T>());
    if offset < len && (tile + 1) * len <= x.len() {
        prefetch_l2(&x[tile * len + offset]);
    }
}

/// Scans the values of a warp's first `rounds` accesses, and gives their total too.
#[device]
fn scan_warp<W: Number>(
    #[comptime] shape: Shape,
    #[comptime] rounds: usize,
    values: Registers<W>,
    identity: W,
    combine: &impl Fn(W, W) -> W,
) -> (Registers<W>, W) {
    if rounds == 0 {
        (Registers::from_fn(0, |_| identity), identity)
    } else {
        let (front, before) = scan_warp(shape, rounds - 1, values, identity, combine);
        let last = part_of(values, rounds - 1, values.len() / shape.rounds);
        let (back, total) = scan_round(shape, last, before, identity, combine);
        (join(front, back), total)
    }
}

/// Scans the values of a warp's lanes, which follow `before`. Also gives the total, with `before`.
#[device]
fn scan_round<W: Number>(
    #[comptime] shape: Shape,
    values: Registers<W>,
    before: W,
    identity: W,
    combine: &impl Fn(W, W) -> W,
) -> (Registers<W>, W) {
    let mut running = values[0];
    let in_lane = Registers::from_fn(values.len(), |k| {
        if k > 0 {
            running = combine(running, values[k]);
        }
        running
    });
    let (earlier_lanes, total) = warp::exclusive_scan(running, identity, combine);
    let earlier = combine(before, earlier_lanes);
    let skipped = if shape.is_inclusive { 0 } else { 1 };
    let scanned = Registers::from_fn(values.len(), |k| {
        if k < skipped { earlier } else { combine(earlier, in_lane[k - skipped]) }
    });
    (scanned, combine(before, total))
}
