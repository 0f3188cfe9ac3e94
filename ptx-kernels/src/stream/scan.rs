//! Running totals in one pass: a block keeps its tile in shared memory while it looks back.

use crate::access::{cast, load, load_padded, shift_at, store, store_clipped, width};
use super::item::{Partial, Reducible};
use super::layout::{
    LINE_BYTES, PREFETCH_TILES, SCAN_ROUNDS, SCAN_THREADS, most_scan_tiles, scan_tiles, scan_words,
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
    scan_tiles_once::<T, W>(is_inclusive, combine, W::to_word, W::from_word)
}

/// The first tile starts `lag` elements before `y`, where its stores are aligned. A warp moves its
/// elements a vector to a lane, and in between each lane scans a consecutive run of them.
#[kernel(block = SCAN_THREADS, blocks_per_sm = 5)]
#[allow(clippy::too_many_arguments)]
#[allow(clippy::implied_bounds_in_impls, reason = "the body needs `Clone` spelt out")]
fn scan_tiles_once<T: Number, W: Number>(
    #[comptime] is_inclusive: bool,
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
    let held = shared_slice::<T>(SCAN_THREADS * SCAN_ROUNDS * width);
    let origin = (tile * held.len()).wrapping_sub(lag);
    let filled = x.len().wrapping_sub(origin).min(held.len());
    let moved = Slots::new(warp_index() * 32 * SCAN_ROUNDS + lane_index(), 32, width, filled);
    let run = Slots::new(thread_index() * SCAN_ROUNDS, 1, width, filled);
    start_loading(&mut *held, moved, x, origin);
    // The distance suits Hopper's L2, and would flood a small one.
    if host!(target().has_wgmma()) {
        prefetch_tile(x, tile + PREFETCH_TILES, held.len());
    }
    cp_async::wait_all();
    sync_warp();

    let fetch = |held: &[T], slot: usize| {
        let (values, start) = (cast::<T, W>(load(held, slot, width)), origin.wrapping_add(slot));
        let is_inside = |k: usize| start.wrapping_add(k) < x.len();
        if is_inside(0) && is_inside(width - 1) {
            values
        } else {
            Registers::from_fn(width, |k| if is_inside(k) { values[k] } else { identity })
        }
    };
    let mut own = identity;
    #[no_unroll]
    for round in 0..run.count {
        let values = fetch(&*held, run.at(round));
        own = values.iter().fold(own, |own, &value| combine(own, value));
    }
    let (mut before, total) = block::exclusive_scan(own, identity, combine);
    if !is_alone {
        let earlier = look_back(&mut *words, tile, total, identity, &combine, &to_word, &from_word);
        before = combine(earlier, before);
    }

    // Kept apart from `before`, the run's own total rounds at its own, smaller size.
    let mut running = identity;
    #[no_unroll]
    for round in 0..run.count {
        let values = fetch(&*held, run.at(round));
        let results = Registers::from_fn(width, |k| {
            let previous = running;
            running = combine(running, values[k]);
            combine(before, if is_inclusive { running } else { previous }).cast::<T>()
        });
        store(&mut *held, run.at(round), results);
    }
    sync_warp();
    #[no_unroll]
    for round in 0..moved.count {
        let slot = moved.at(round);
        store_clipped(&mut *y, origin.wrapping_add(slot), load(&*held, slot, width));
    }
}

/// Where a thread's vectors are in a tile, as far as that is filled.
#[device]
#[derive(Clone, Copy)]
struct Slots {
    first: usize,
    #[comptime]
    stride: usize,
    count: usize,
}

#[device]
impl Slots {
    fn new(first: usize, #[comptime] step: usize, #[comptime] width: usize, filled: usize) -> Self {
        let (first, stride) = (first * width, step * width);
        Self { first, stride, count: filled.saturating_sub(first).div_ceil(stride).min(SCAN_ROUNDS) }
    }

    fn at(self, round: usize) -> usize {
        self.first + round * self.stride
    }
}

/// Starts to fill the slots from `x`, whose element at `origin` belongs in the first of `held`.
#[device]
fn start_loading<T: Number>(held: &mut [T], slots: Slots, x: &[T], origin: usize) {
    let is_aligned = origin.wrapping_add(shift_at(x, 0)) % width::<T>() == 0;
    if !is_aligned {
        // The loop below then has one load in flight at a time, which is too few for main memory.
        #[no_unroll]
    for round in 0..slots.count {
            if let Some(element) = x.get(origin.wrapping_add(slots.at(round))) {
                prefetch_l2(element);
            }
        }
    }
    #[no_unroll]
    for round in 0..slots.count {
        let (slot, start) = (slots.at(round), origin.wrapping_add(slots.at(round)));
        if is_aligned && start < x.len() && start + width::<T>() <= x.len() {
            cp_async::copy(&mut held[slot..], &x[start..], cp_async::Size::Cg16);
        } else {
            store(&mut *held, slot, load_padded(x, start, 0, 1, T::ZERO));
        }
    }
}

/// Keeps memory busy while blocks wait for each other.
#[device]
fn prefetch_tile<T: Element>(x: &[T], tile: usize, #[comptime] len: usize) {
    let line = LINE_BYTES / size_of::<T>();
    if (tile + 1) * len <= x.len() {
        for offset in (thread_index() * line..len).step_by(SCAN_THREADS * line) {
            prefetch_l2(&x[tile * len + offset]);
        }
    }
}
