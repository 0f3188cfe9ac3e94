//! How many wavefronts and sectors a request takes.

use super::request::{Operation, Request};
use crate::lanes::{self, ALL_LANES, Mask, WARP_SIZE};

pub(super) const BANKS: usize = 32;
pub(super) const WORD_BYTES: u64 = 4;
/// One word of each bank, and a cache line.
pub(super) const LINE_BYTES: u64 = 128;
pub(super) const SECTOR_BYTES: u64 = 32;

/// Wavefronts or sectors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Cost {
    pub actual: u64,
    pub ideal: u64,
}

impl Cost {
    pub fn excess(self) -> u64 {
        self.actual.saturating_sub(self.ideal)
    }
}

impl std::ops::AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.actual += other.actual;
        self.ideal += other.ideal;
    }
}

#[inline]
pub(super) fn wavefronts(operation: Operation, request: Request) -> Cost {
    if request.size >= WORD_BYTES && request.has_stride(request.size) {
        let ideal = request.size / WORD_BYTES;
        return Cost { actual: ideal, ideal };
    }
    let mut cost = Cost::default();
    for lanes in groups(operation, request) {
        cost += Cost { actual: depth(Request { lanes, ..request }), ideal: 1 };
    }
    cost
}

/// The sets of lanes that are served together, leaving out idle ones.
pub(super) fn groups(operation: Operation, request: Request) -> impl Iterator<Item = Mask> {
    let mut width = (LINE_BYTES / request.size.max(WORD_BYTES)) as usize;
    if operation == Operation::Load && width < WARP_SIZE && is_paired(request) {
        width *= 2;
    }
    let (lanes, first) = (request.lanes, ALL_LANES >> (WARP_SIZE - width));
    (0..WARP_SIZE).step_by(width).map(move |start| lanes & first << start).filter(|&set| set != 0)
}

/// Whether the lanes form pairs, one or two apart, that each need a single address.
fn is_paired(Request { lanes, addresses, .. }: Request) -> bool {
    [1, 2].into_iter().any(|distance| {
        lanes::each(lanes).all(|lane| {
            let other = lane ^ distance;
            !lanes::contains(lanes, other) || addresses[other] == addresses[lane]
        })
    })
}

/// The most distinct words that some lanes need from one bank.
fn depth(Request { lanes, addresses, .. }: Request) -> u64 {
    // Accesses are aligned, so two of them share all their banks or none: the first word decides.
    let (mut words, mut depths) = ([[0; WARP_SIZE]; BANKS], [0u8; BANKS]);
    for lane in lanes::each(lanes) {
        let word = (addresses[lane] / WORD_BYTES) as u16;
        let bank = usize::from(word) % BANKS;
        let depth = usize::from(depths[bank]);
        if !words[bank][..depth].contains(&word) {
            words[bank][depth] = word;
            depths[bank] += 1;
        }
    }
    depths.into_iter().max().unwrap_or(0).into()
}

/// The sectors that a request touches, against the fewest that could hold as many bytes.
#[inline]
pub(super) fn sectors(request: Request) -> Cost {
    let Request { lanes, size, addresses } = request;
    if request.has_stride(size) {
        return Cost { actual: size + u64::from(addresses[0] % SECTOR_BYTES != 0), ideal: size };
    }
    let mut sorted = [0; WARP_SIZE];
    sorted.iter_mut().zip(lanes::each(lanes)).for_each(|(slot, lane)| *slot = addresses[lane]);
    let sorted = &mut sorted[..lanes.count_ones() as usize];
    sorted.sort_unstable();
    let distinct = |unit: u64| sorted.chunk_by(|a, b| a / unit == b / unit).count() as u64;
    Cost { actual: distinct(SECTOR_BYTES), ideal: (distinct(1) * size).div_ceil(SECTOR_BYTES) }
}
