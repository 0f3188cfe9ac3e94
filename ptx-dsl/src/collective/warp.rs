//! Scans over the lanes of a warp.

use crate::prelude::*;

/// An inclusive scan that is right in the first `lanes` lanes.
#[device]
pub(super) fn scan_first<T: Carry + Copy>(
    #[comptime] lanes: usize,
    mut value: T,
    combine: &impl Fn(T, T) -> T,
) -> T {
    warp::require_whole_warps();
    #[unroll]
    for step in 0..host!(lanes.next_power_of_two().ilog2() as usize) {
        let distance = 1 << step;
        let before = warp::shuffle_up(value, distance);
        if lane_index() >= distance {
            value = combine(before, value);
        }
    }
    value
}

/// Combines the values of the lanes up to and including this one. No lane may have exited.
///
/// `combine` must be associative, and gets the earlier lanes' value first. The order is fixed, so
/// floats always round alike. PTX: five rounds of `shfl.sync.up`.
#[device]
#[must_use]
pub fn scan<T: Carry + Copy>(value: T, combine: impl Fn(T, T) -> T) -> T {
    scan_first(32, value, &combine)
}

/// Like [`scan`], without this lane's own value, so lane 0 gets `identity`. Also gives the total.
/// PTX: `shfl.sync.up`, and `shfl.sync.idx` for the total.
#[device]
#[must_use]
pub fn exclusive_scan<T: Carry + Copy>(
    value: T,
    identity: T,
    combine: impl Fn(T, T) -> T,
) -> (T, T) {
    let inclusive = scan(value, combine);
    (shifted(inclusive, identity), warp::shuffle(inclusive, 31))
}

/// The value of the lane before, or `first`.
#[device]
pub(super) fn shifted<T: Carry + Copy>(value: T, first: T) -> T {
    let before = warp::shuffle_up(value, 1);
    if lane_index() == 0 { first } else { before }
}

/// What a part of a sequence needs to know of the others.
#[device]
#[derive(Clone, Copy)]
pub(super) struct Context<T> {
    /// The parts before it, combined. It means nothing for the first.
    pub before: T,
    pub is_first: bool,
    pub total: T,
}

#[device]
impl<T: Carry + Copy> Context<T> {
    /// That of part `own`, given each part's total in the lane of its number.
    pub fn new(
        #[comptime] parts: usize,
        totals: T,
        own: usize,
        combine: &impl Fn(T, T) -> T,
    ) -> Self {
        let running = scan_first(parts, totals, combine);
        let before = warp::shuffle(running, own.wrapping_sub(1) % 32);
        Self { before, is_first: own == 0, total: warp::shuffle(running, parts - 1) }
    }

    /// Puts the parts before in front of a value.
    pub fn extend(self, value: T, combine: &impl Fn(T, T) -> T) -> T {
        if self.is_first { value } else { combine(self.before, value) }
    }
}
