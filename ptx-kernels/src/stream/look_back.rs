//! How a tile of a scan learns what all tiles before it combine to.
//!
//! Totals form a tree. A node of level 0 is a tile, and one of level `n + 1` is 32 of level `n`,
//! published by its last tile. What precedes a tile is the earlier siblings of each of its
//! ancestors. So the order of combining is fixed, and no chain of waits is longer than the tree is
//! high. A tile waits only for earlier ones, which have started since they drew their numbers.

use super::layout::{FAN_BITS, SCAN_THREADS};
use ptx_dsl::prelude::*;

/// Each warp looks after one.
const LEVELS: usize = SCAN_THREADS / 32;

/// Set in a word whose low half has arrived. One access carries both, so it needs no fence.
const READY: u64 = 1 << 32;

/// Polls that order nothing, and so are cheap, before a wait with a watchdog takes over.
const QUICK_POLLS: u32 = 1024;

/// Numbers the blocks in the order that they start. `words` starts as zeros.
#[device]
pub fn draw_tile(words: &mut [u64]) -> usize {
    let drawn = shared::<[u32; 1]>();
    if thread_index() == 0 {
        drawn[0] = atomic(&mut words[0]).fetch_add(1, Ordering::Relaxed) as u32;
    }
    sync_threads();
    drawn[0] as usize
}

/// Publishes the tile's total, and combines those of the tiles before. The whole block calls it.
#[device]
pub fn look_back<W: Number>(
    words: &mut [u64],
    tile: usize,
    total: W,
    identity: W,
    combine: &impl Fn(W, W) -> W,
    to_word: &impl Fn(W) -> u64,
    from_word: &impl Fn(u64) -> W,
) -> W {
    let halves = size_of::<W>().div_ceil(4);
    let earlier_siblings = |words: &mut [u64], level: usize| {
        let node = tile >> (FAN_BITS * level);
        let mut value = identity;
        if lane_index() < node % 32 {
            value = from_word(receive(words, level, node - node % 32 + lane_index(), halves));
        }
        warp::exclusive_scan(value, identity, combine).1
    };
    if thread_index() == 0 {
        publish(words, 0, tile, halves, to_word(total));
    }
    let (level, by_level) = (warp_index(), shared::<[W; LEVELS]>());
    let siblings = earlier_siblings(&mut *words, level);
    let parent_bits = FAN_BITS * (level + 1);
    if (tile + 1) >> parent_bits != tile >> parent_bits {
        // Taking the lower levels from their warps would wait for the higher ones too.
        let mut own = total;
        for lower in 0..level {
            own = combine(earlier_siblings(&mut *words, lower), own);
        }
        if lane_index() == 0 {
            let parent = to_word(combine(siblings, own));
            publish(&mut *words, level + 1, tile >> parent_bits, halves, parent);
        }
    }
    if lane_index() == 0 {
        by_level[level] = siblings;
    }
    sync_threads();
    let mut before = by_level[0];
    #[unroll]
    for level in 1..LEVELS {
        before = combine(by_level[level], before);
    }
    before
}

/// The counter comes first, and then the complete nodes of each level.
#[device]
fn first_word(level: usize, node: usize, halves: usize) -> usize {
    let mut index = node;
    for lower in 0..level {
        index += block_count() >> (FAN_BITS * lower);
    }
    1 + index * halves
}

#[device]
fn publish(words: &mut [u64], level: usize, node: usize, #[comptime] halves: usize, bits: u64) {
    let first = first_word(level, node, halves);
    #[unroll]
    for half in 0..halves {
        let word = READY | ((bits >> (32 * half)) % READY);
        atomic(&mut words[first + half]).store(word, Ordering::Relaxed);
    }
}

#[device]
fn receive(words: &mut [u64], level: usize, node: usize, #[comptime] halves: usize) -> u64 {
    let first = first_word(level, node, halves);
    let mut bits = 0;
    #[unroll]
    for half in 0..halves {
        bits |= (wait_for(&mut words[first + half]) % READY) << (32 * half);
    }
    bits
}

#[device]
fn wait_for(word: &mut u64) -> u64 {
    let mut polls = 0;
    loop {
        let seen = atomic(&mut *word).load(Ordering::Relaxed);
        if seen >= READY {
            return seen;
        }
        polls += 1;
        if polls == QUICK_POLLS {
            atomic(&mut *word).wait_until(|seen| seen >= READY);
        }
    }
}
