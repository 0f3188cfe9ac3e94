//! Running totals in one pass: a block keeps its tile in shared memory while it looks back.

use super::layout::{LINE_BYTES, PREFETCH_TILES, SCAN_ROUNDS, SCAN_THREADS};
use super::layout::{SHORT_SCAN_RUN, SHORT_SCAN_THREADS};
use super::look_back::{draw_tile, look_back};
use crate::access::{cast, load, load_padded, shift_at, store, store_clipped, width};
use ptx_dsl::prelude::*;

/// For an input so short that the time goes on starting.
#[kernel(block = SHORT_SCAN_THREADS)]
#[allow(clippy::implied_bounds_in_impls, reason = "the body needs `Clone` spelt out")]
pub fn scan_short<T: Number, W: Number>(
    #[comptime] is_inclusive: bool,
    #[comptime] combine: impl Fn(W, W) -> W + Clone,
    identity: W,
    x: &[T],
    y: &mut [T],
) {
    let (first, y) = (thread_index() * SHORT_SCAN_RUN, &mut y[..x.len()]);
    let values =
        Registers::from_fn(SHORT_SCAN_RUN, |k| x.get(first + k).copied().unwrap_or(T::ZERO));
    let values = Registers::from_fn(SHORT_SCAN_RUN, |k| {
        if first + k < x.len() { values[k].cast::<W>() } else { identity }
    });
    let (within, own) = scan_run(is_inclusive, identity, values, &combine);
    let before = block::exclusive_scan(own, identity, combine).0;
    #[unroll]
    for k in 0..SHORT_SCAN_RUN {
        if first + k < y.len() {
            y[first + k] = combine(before, within[k]).cast::<T>();
        }
    }
}

/// Goes on from `running` through the values, and gives their total too.
#[device]
fn scan_run<W: Number>(
    #[comptime] is_inclusive: bool,
    mut running: W,
    values: Registers<W>,
    combine: &impl Fn(W, W) -> W,
) -> (Registers<W>, W) {
    let results = Registers::from_fn(values.len(), |k| {
        let previous = running;
        running = combine(running, values[k]);
        if is_inclusive { running } else { previous }
    });
    (results, running)
}

/// Unlike the driver's fill, it lets the scan start meanwhile.
#[kernel(block = 256)]
pub fn clear(words: &mut [u64]) {
    launch::allow_dependents();
    if global_index() < words.len() {
        words[global_index()] = 0;
    }
}

/// The first tile starts `lag` elements before `y`, where its stores are aligned. A warp moves its
/// elements a vector to a lane, and in between each lane scans a consecutive run of them.
#[kernel(block = SCAN_THREADS, blocks_per_sm = 4)]
#[allow(clippy::too_many_arguments)]
#[allow(clippy::implied_bounds_in_impls, reason = "the body needs `Clone` spelt out")]
pub fn scan_tiles_once<T: Number, W: Number>(
    #[comptime] is_inclusive: bool,
    #[comptime] combine: impl Fn(W, W) -> W + Clone,
    #[comptime] to_word: impl Fn(W) -> u64 + Clone,
    #[comptime] from_word: impl Fn(u64) -> W + Clone,
    identity: W,
    lag: usize,
    rounds: u32,
    x: &[T],
    y: &mut [T],
    words: &mut [u64],
) {
    let (width, is_alone) = (width::<T>(), block_count() == 1);
    let rounds = (rounds as usize).min(SCAN_ROUNDS);
    let len = SCAN_THREADS * rounds * width;
    // The distance suits Hopper's L2, and would flood a small one.
    let prefetches = host!(target().has_wgmma()) && !is_alone;
    if prefetches && block_index() < PREFETCH_TILES {
        prefetch_tile(x, block_index(), len);
    }
    launch::wait_for_prerequisite();
    let tile = if is_alone { 0 } else { draw_tile(&mut *words) };
    let held = shared_slice::<T>(SCAN_THREADS * SCAN_ROUNDS * width);
    let origin = (tile * len).wrapping_sub(lag);
    let filled = x.len().wrapping_sub(origin).min(len);
    let moved = Slots::new(warp_index() * 32 * rounds + lane_index(), 32, width, (rounds, filled));
    let run = Slots::new(thread_index() * rounds, 1, width, (rounds, filled));
    start_loading(&mut *held, moved, x, origin);
    if prefetches {
        prefetch_tile(x, tile + PREFETCH_TILES, len);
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
        let (within, total) =
            scan_run(is_inclusive, running, fetch(&*held, run.at(round)), &combine);
        let results = Registers::from_fn(width, |k| combine(before, within[k]).cast::<T>());
        running = total;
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
    fn new(
        first: usize,
        #[comptime] step: usize,
        #[comptime] width: usize,
        (rounds, filled): (usize, usize),
    ) -> Self {
        let (first, stride) = (first * width, step * width);
        Self { first, stride, count: filled.saturating_sub(first).div_ceil(stride).min(rounds) }
    }

    fn at(self, round: usize) -> usize {
        self.first + round * self.stride
    }
}

/// Starts to fill the slots from `x`, whose element at `origin` belongs in the first of `held`.
#[device]
fn start_loading<T: Number>(held: &mut [T], slots: Slots, x: &[T], origin: usize) {
    let is_aligned = origin.wrapping_add(shift_at(x, 0)) % width::<T>() == 0;
    if !is_aligned && size_of::<T>() < 4 {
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
        let is_inside = start < x.len() && start + width::<T>() <= x.len();
        if is_inside && is_aligned {
            cp_async::copy(&mut held[slot..], &x[start..], cp_async::Size::Cg16);
        } else if is_inside && size_of::<T>() >= 4 {
            let (to, from) = (&mut held[slot..][..width::<T>()], &x[start..][..width::<T>()]);
            #[unroll]
            for k in 0..width::<T>() {
                if size_of::<T>() == 4 {
                    cp_async::copy(&mut to[k..], &from[k..], cp_async::Size::Ca4);
                } else {
                    cp_async::copy(&mut to[k..], &from[k..], cp_async::Size::Ca8);
                }
            }
        } else {
            store(&mut *held, slot, load_padded(x, start, 0, 1, T::ZERO));
        }
    }
}

/// Keeps memory busy while blocks wait for each other.
#[device]
fn prefetch_tile<T: Element>(x: &[T], tile: usize, len: usize) {
    let line = LINE_BYTES / size_of::<T>();
    if (tile + 1) * len <= x.len() {
        #[no_unroll]
        for offset in (thread_index() * line..len).step_by(SCAN_THREADS * line) {
            prefetch_l2(&x[tile * len + offset]);
        }
    }
}
