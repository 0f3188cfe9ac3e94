//! The addresses of one warp's access, and how its lanes' values lie in memory.

use std::ops::Range;

use crate::lanes::{self, ALL_LANES, Lanes, Mask};
use crate::memory::{Place, Space};

/// The addresses of one instruction, each of `size` bytes.
pub(super) struct Footprint {
    pub space: Option<Space>,
    /// Idle lanes repeat an active one's, so that loops over all lanes need no mask.
    pub addresses: Lanes,
    pub size: usize,
    pub warp: usize,
}

/// Neighbouring lanes that access neighbouring bytes.
pub(super) struct Run {
    pub place: Place,
    pub lanes: Range<usize>,
}

/// The smallest range of memory that holds all of an access.
pub(super) struct Span {
    pub place: Place,
    pub bytes: usize,
    /// The address of `place` as the instruction writes it.
    pub start: u64,
}

impl Footprint {
    #[inline]
    pub fn place(&self, lane: usize) -> Place {
        Place::resolve(self.space, self.addresses[lane], lanes::thread_of(self.warp, lane))
    }

    /// Calls `visit` for each space, with the lanes that reach it and their addresses in it.
    #[inline]
    pub fn by_space(&self, lanes: Mask, mut visit: impl FnMut(Space, Mask, &Lanes)) {
        if self.space == Some(Space::Global) {
            return visit(Space::Global, lanes, &self.addresses);
        }
        let addresses = std::array::from_fn(|lane| self.place(lane).address);
        if let Some(space) = self.space {
            return visit(space, lanes, &addresses);
        }
        let spaces = std::array::from_fn(|lane| self.place(lane).space as u64);
        for (_, lanes) in lanes::by_value(spaces, lanes) {
            visit(self.place(lanes::first(lanes)).space, lanes, &addresses);
        }
    }

    /// Gives `None` if an address is misaligned, or if each lane has memory of its own there.
    #[inline]
    pub fn span(&self) -> Option<Span> {
        let widen =
            |(low, high, bits): (u64, u64, u64), &at: &u64| (low.min(at), high.max(at), bits | at);
        let (start, last, bits) = self.addresses.iter().fold((u64::MAX, 0, 0), widen);
        let place = Place::resolve(self.space, start, 0);
        let bytes = usize::try_from(last - start).ok()?.checked_add(self.size)?;
        let is_aligned = bits & (self.size as u64 - 1) == 0;
        (is_aligned && place.space != Space::Local).then_some(Span { place, bytes, start })
    }

    /// Cuts an access into runs. A coalesced one is a single run.
    #[inline]
    pub fn runs(&self, mut lanes: Mask) -> impl Iterator<Item = Run> {
        std::iter::from_fn(move || {
            let start = (lanes != 0).then(|| lanes::first(lanes))?;
            let place = self.place(start);
            let follows = |pair: &&[u64]| pair[1].wrapping_sub(pair[0]) == self.size as u64;
            let active = (lanes >> start).trailing_ones() as usize;
            let neighbours = self.addresses[start..start + active].windows(2).take_while(follows);
            let end = start + 1 + if place.space == Space::Local { 0 } else { neighbours.count() };
            lanes &= ALL_LANES.unbounded_shl(end as u32);
            Some(Run { place, lanes: start..end })
        })
    }
}

/// Reads an element of `size` bytes for each lane, from `offset(lane)` in `bytes`.
#[inline]
pub(super) fn gather(bytes: &[u8], size: u32, offset: impl Fn(usize) -> usize, values: &mut Lanes) {
    fn sized<const N: usize>(bytes: &[u8], offset: impl Fn(usize) -> usize, values: &mut Lanes) {
        for (lane, value) in values.iter_mut().enumerate() {
            let element = &bytes[offset(lane)..][..N];
            *value =
                u64::from_le_bytes(std::array::from_fn(|i| if i < N { element[i] } else { 0 }));
        }
    }
    match size {
        1 => sized::<1>(bytes, offset, values),
        2 => sized::<2>(bytes, offset, values),
        4 => sized::<4>(bytes, offset, values),
        _ => sized::<8>(bytes, offset, values),
    }
}

/// Writes the low `size` bytes of some lanes' values, each at `offset(lane)` in `bytes`.
#[inline]
pub(super) fn scatter(
    bytes: &mut [u8],
    size: u32,
    offset: impl Fn(usize) -> usize,
    values: &Lanes,
    lanes: Mask,
) {
    fn sized<const N: usize>(bytes: &mut [u8], elements: impl Iterator<Item = (usize, u64)>) {
        for (offset, value) in elements {
            bytes[offset..][..N].copy_from_slice(&value.to_le_bytes()[..N]);
        }
    }
    let elements = lanes::each(lanes).map(|lane| (offset(lane), values[lane]));
    match size {
        1 => sized::<1>(bytes, elements),
        2 => sized::<2>(bytes, elements),
        4 => sized::<4>(bytes, elements),
        _ => sized::<8>(bytes, elements),
    }
}
