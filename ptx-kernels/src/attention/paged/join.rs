//! Joins the means over the parts of a sequence's keys.

use super::split::{Split, TURNS};
use ptx_dsl::prelude::*;

/// A thread takes four features of one head, and some of its parts. The order is fixed.
#[kernel(block = 128)]
pub fn join_parts<T: Float>(
    #[comptime] head: usize,
    split: Split,
    lengths: &[u32],
    means: View<f32, 3, 16>,
    logarithms: View<f32, 2>,
    mut out: ViewMut<T, 3, 16>,
) {
    let ([batch, heads, _], joiners) = (out.shape(), split.joiners);
    let (seat, quad) = (thread_index() as u32 & (joiners - 1), global_index() >> joiners.ilog2());
    let (row, feature) = (quad / (head / 4), quad % (head / 4) * 4);
    // Threads past the end repeat the last row, since the shuffles need whole warps.
    let (is_inside, row) = (row < batch * heads, row.min(batch * heads - 1));
    let (sequence, own_head) = (row as u32 / heads as u32, row as u32 % heads as u32);
    let length = lengths[sequence as usize];
    let parts = length.div_ceil(split.part_len(length));
    // This also has ptxas divide before the wait.
    assert!(parts <= split.parts.value);
    launch::wait_for_prerequisite();

    let mut joined = <Joined>::nothing();
    if seat < parts {
        // Parts past the end read the last, so that all loads are on their way together.
        let loaded: [_; TURNS] = std::array::from_fn(|turn| {
            let part = (seat + turn as u32 * joiners).min(parts - 1) as usize;
            (logarithms[[row, part]], means.load_vector::<4>([part, row, feature]))
        });
        #[unroll]
        for turn in 0..TURNS {
            if seat + turn as u32 * joiners < parts {
                joined = joined.and(<Joined>::part(loaded[turn].0, loaded[turn].1));
            }
        }
    }
    for level in 0..joiners.ilog2() {
        joined = joined.and(warp::shuffle_xor(joined, 1 << level));
    }
    if is_inside && seat == 0 {
        let mean = joined.mean().map(|mean| mean.cast::<T>());
        out.store_vector([sequence as usize, own_head as usize, feature], mean);
    }
}

/// The weights of some parts and their weighted means, in units of `2^base`.
#[device]
#[derive(Clone, Copy)]
pub struct Joined {
    base: f32,
    total: f32,
    sums: [f32; 4],
}

#[device]
impl Joined {
    pub fn nothing() -> Self {
        Self { base: f32::MIN, total: 0.0, sums: [0.0; 4] }
    }

    /// A part, from log₂ of its weight and its mean.
    pub fn part(logarithm: f32, mean: [f32; 4]) -> Self {
        Self { base: logarithm, total: 1.0, sums: mean }
    }

    pub fn logarithm(&self) -> f32 {
        self.base + fast::log2(self.total)
    }

    /// Without any keys it is zero.
    pub fn mean(&self) -> [f32; 4] {
        let factor = if self.total == 0.0 { 0.0 } else { fast::recip(self.total) };
        self.sums.map(|sum| sum * factor)
    }

    pub fn and(self, other: Self) -> Self {
        let base = self.base.max(other.base);
        let (own, others) = (fast::exp2(self.base - base), fast::exp2(other.base - base));
        let add = |a: f32, b: f32| a.mul_add(own, b * others);
        let sums = std::array::from_fn(|at| add(self.sums[at], other.sums[at]));
        Self { base, total: add(self.total, other.total), sums }
    }
}
