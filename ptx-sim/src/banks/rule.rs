//! How many wavefronts and sectors a request takes.
//!
//! A wavefront is one pass through the 32 banks, in which each gives or takes one word. Accesses are
//! aligned, so two of one size share all their banks or none, and the first word stands for the rest.

use super::request::{Request, SharedRequest};
use super::{MemoryAccess, uncached};
use crate::lanes::{self, ALL_LANES, Mask, WARP_SIZE};

pub(super) const BANKS: usize = 32;
pub(super) const WORD_BYTES: u64 = 4;
/// One word of each bank, and a cache line.
pub(super) const LINE_BYTES: u64 = 128;
pub(super) const SECTOR_BYTES: u64 = 32;

/// Wavefronts or sectors.
#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    pub actual: u64,
    pub ideal: u64,
}

impl Cost {
    pub fn excess(self) -> u64 {
        self.actual - self.ideal
    }
}

impl std::ops::AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.actual += other.actual;
        self.ideal += other.ideal;
    }
}

#[inline]
pub(super) fn bank(address: u64) -> usize {
    (address / WORD_BYTES) as usize % BANKS
}

#[inline]
pub(super) fn wavefronts(request: SharedRequest) -> Cost {
    let SharedRequest { kind, shared, source } = request;
    if matches!(kind, MemoryAccess::Load | MemoryAccess::Store) {
        let is_narrow = shared.size <= WORD_BYTES;
        if shared.is_contiguous() || is_narrow && shared.is_broadcast() {
            let ideal = shared.size.div_ceil(WORD_BYTES);
            return Cost { actual: ideal, ideal };
        }
    }
    let mut actual = 0;
    each_wavefront(request, |_| actual += 1);
    if source.is_some_and(|source| source.lanes != shared.lanes) {
        // Zeros go through the banks too.
        let store = SharedRequest { kind: MemoryAccess::Store, shared, source: None };
        actual = actual.max(wavefronts(store).actual);
    }
    // No layout helps atomics on one address, so their turns are not conflicts.
    let fewest = |group| if kind.is_atomic() { contention(shared.only(group)) } else { 1 };
    let ideal = groups(request).map(fewest).sum::<u64>().min(actual);
    let passes = if kind == MemoryAccess::CompareAndSwap { 2 } else { 1 };
    Cost { actual: actual * passes, ideal: ideal * passes }
}

/// Gives the lanes that each wavefront serves.
#[inline]
pub(super) fn each_wavefront(request: SharedRequest, mut visit: impl FnMut(Mask)) {
    let SharedRequest { kind, shared, source } = request;
    match source {
        Some(source) if kind == MemoryAccess::UncachedCopy => {
            uncached::each_wavefront(source, shared.addresses, visit);
        }
        // The bytes come out of L1, which has the same banks.
        Some(source) => groups(request).for_each(|group| {
            split(shared.only(group), Repeats::TakeTurns, |lanes| {
                split(source.only(lanes), Repeats::TakeTurns, &mut visit);
            });
        }),
        None => {
            let repeats = if kind.is_atomic() { Repeats::TakeTurns } else { Repeats::Share };
            groups(request).for_each(|group| split(shared.only(group), repeats, &mut visit));
        }
    }
}

/// The sets of neighbouring lanes that can be served together, leaving out idle ones.
#[inline]
pub(super) fn groups(request: SharedRequest) -> impl Iterator<Item = Mask> {
    let shared = request.shared;
    let mut width = WARP_SIZE >> shared.size.div_ceil(WORD_BYTES).ilog2();
    if request.kind == MemoryAccess::Load && width < WARP_SIZE && is_paired(shared) {
        width *= 2;
    }
    let (lanes, first) = (shared.lanes, ALL_LANES >> (WARP_SIZE - width));
    (0..WARP_SIZE).step_by(width).map(move |start| lanes & first << start).filter(|&set| set != 0)
}

/// Whether the whole warp forms pairs of lanes, one or two apart, that each need a single address.
fn is_paired(Request { lanes, addresses, .. }: Request) -> bool {
    [1, 2].into_iter().any(|distance| {
        lanes::each(lanes).all(|lane| {
            let other = lane ^ distance;
            !lanes::contains(lanes, other) || addresses[other] == addresses[lane]
        })
    })
}

/// What lanes that need the same word do.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Repeats {
    Share,
    TakeTurns,
}

/// Cuts a request into sets that need one word of each bank, serving the lowest lanes first.
#[inline]
fn split(request: Request, repeats: Repeats, mut visit: impl FnMut(Mask)) {
    let mut waiting = request.lanes;
    while waiting != 0 {
        let (mut words, mut taken, mut served) = ([0; BANKS], 0u32, 0);
        for lane in lanes::each(waiting) {
            let address = request.addresses[lane];
            let (word, bank) = ((address / WORD_BYTES) as u32, bank(address));
            if taken >> bank & 1 == 0 {
                (words[bank], taken) = (word, taken | 1 << bank);
                served |= 1 << lane;
            } else if repeats == Repeats::Share && words[bank] == word {
                served |= 1 << lane;
            }
        }
        visit(served);
        waiting &= !served;
    }
}

/// The most lanes that need one word.
fn contention(request: Request) -> u64 {
    let words = request.addresses.map(|address| address / WORD_BYTES);
    let crowds = lanes::by_value(words, request.lanes).map(|(_, lanes)| lanes.count_ones());
    crowds.max().unwrap_or(0).into()
}

/// The sectors that a request touches, against the fewest that could hold as many bytes.
#[inline]
pub(super) fn sectors(request: Request) -> Cost {
    let Request { lanes, size, addresses } = request;
    if request.is_contiguous() {
        // A sector has as many bytes as a warp has lanes.
        let straddles = !addresses[0].is_multiple_of(SECTOR_BYTES);
        return Cost { actual: size + u64::from(straddles), ideal: size };
    }
    if request.is_broadcast() {
        return Cost { actual: 1, ideal: 1 };
    }
    let mut sorted = [0; WARP_SIZE];
    sorted.iter_mut().zip(lanes::each(lanes)).for_each(|(slot, lane)| *slot = addresses[lane]);
    let sorted = &mut sorted[..lanes.count_ones() as usize];
    sorted.sort_unstable();
    let distinct =
        |unit: u64| 1 + sorted.windows(2).filter(|pair| pair[0] ^ pair[1] >= unit).count() as u64;
    Cost { actual: distinct(SECTOR_BYTES), ideal: (distinct(size) * size).div_ceil(SECTOR_BYTES) }
}
