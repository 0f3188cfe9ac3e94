//! One value, or one bit, for each lane of a warp.

pub(crate) const WARP_SIZE: usize = 32;

/// The most warps in a block. A warp's index in its cluster is this times the block's rank, plus its
/// index in the block.
pub(crate) const BLOCK_WARPS: usize = 32;

/// The bits of one register in every lane.
pub(crate) type Lanes = [u64; WARP_SIZE];

/// A set of lanes, with lane 0 in the lowest bit.
pub(crate) type Mask = u32;

pub(crate) const ALL_LANES: Mask = Mask::MAX;

/// The lanes of a set, ascending.
#[inline]
pub(crate) fn each(mut lanes: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (lanes != 0).then(|| first(lanes));
        lanes &= lanes.wrapping_sub(1);
        lane
    })
}

/// The lowest lane of a set that is not empty.
#[inline]
pub(crate) fn first(lanes: Mask) -> usize {
    lanes.trailing_zeros() as usize % WARP_SIZE
}

#[inline]
pub(crate) fn contains(lanes: Mask, lane: usize) -> bool {
    lanes >> lane & 1 == 1
}

/// The lanes for which `test` holds.
#[inline]
pub(crate) fn select(test: impl Fn(usize) -> bool) -> Mask {
    (0..WARP_SIZE).fold(0, |lanes, lane| lanes | Mask::from(test(lane)) << lane)
}

/// Copies some lanes of `source` to `target`.
#[inline]
pub(crate) fn blend(target: &mut Lanes, lanes: Mask, source: &Lanes) {
    if lanes == ALL_LANES {
        *target = *source;
    } else {
        each(lanes).for_each(|lane| target[lane] = source[lane]);
    }
}

/// Splits a set into the groups of lanes that hold the same value.
pub(crate) fn by_value(values: Lanes, mut lanes: Mask) -> impl Iterator<Item = (u64, Mask)> {
    std::iter::from_fn(move || {
        let value = (lanes != 0).then(|| values[first(lanes)])?;
        let group = lanes & select(|lane| values[lane] == value);
        lanes &= !group;
        Some((value, group))
    })
}

/// The index in its cluster of a warp's lane.
#[inline]
pub(crate) fn thread_of(warp: usize, lane: usize) -> u32 {
    (warp * WARP_SIZE + lane) as u32
}
