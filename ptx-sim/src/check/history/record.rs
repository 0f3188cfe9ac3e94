//! What one instruction did to one line of memory.

use crate::check::order::{Reach, Stamp, Strand, Ties, View, Work};
use crate::lanes::{self, ALL_LANES, Mask, WARP_SIZE};
use crate::memory::{Place, Space};
use crate::stop::Origin;

pub(crate) const LINE_BYTES: usize = 128;

/// A bit for each byte of a line.
pub(crate) type Bytes = u128;

#[inline]
pub(crate) fn bytes_at(offset: usize, length: usize) -> Bytes {
    Bytes::MAX.unbounded_shr((LINE_BYTES - length) as u32) << offset
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deed {
    Read,
    /// `ld.global.nc`
    ReadOnly,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Path {
    Ordinary,
    /// As for `cp.async` and `st.async`: asynchronous, but in the generic proxy.
    Copy,
    AsyncProxy,
    /// The proxy through which a copy reads its tensor map.
    TensorMap,
}

/// What makes strong accesses morally strong towards each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Strength {
    pub reach: Reach,
    /// The first warp of those that a narrow scope holds, and its cluster.
    pub home: (u64, u16),
    pub element_bytes: u8,
}

/// All about an access that decides which others it conflicts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Kind {
    pub deed: Deed,
    pub path: Path,
    pub strength: Option<Strength>,
}

impl Kind {
    pub const fn weak(deed: Deed, path: Path) -> Self {
        Self { deed, path, strength: None }
    }

    #[inline]
    pub fn is_weak_write(self) -> bool {
        self.deed == Deed::Write && self.strength.is_none()
    }

    /// Whether some accesses of these kinds need an order.
    #[inline]
    pub fn can_conflict(self, other: Self) -> bool {
        (self.deed == Deed::Write || other.deed == Deed::Write)
            && (self.strength.is_none()
                || self.strength != other.strength
                || self.is_in_async_proxy() != other.is_in_async_proxy())
    }

    /// Whether accesses of these kinds by these records' threads need no order.
    pub fn is_morally_strong(self, other: Self, [ours, theirs]: [&Record; 2]) -> bool {
        let Some((a, b)) = self.strength.zip(other.strength) else { return false };
        let distance = match ours.cluster == theirs.cluster {
            true if ours.origin(0).rank() == theirs.origin(0).rank() => Reach::Block,
            true => Reach::Cluster,
            false => Reach::Grid,
        };
        self.is_in_async_proxy() == other.is_in_async_proxy()
            && a.element_bytes == b.element_bytes
            && distance <= a.reach.min(b.reach)
    }

    #[inline]
    fn is_in_async_proxy(self) -> bool {
        self.path == Path::AsyncProxy
    }

    /// How it must be tied to a later access.
    #[inline]
    pub fn needs(self, later: Self, line: Place) -> Ties {
        match (self.path, later.path, self.deed) {
            (Path::Ordinary | Path::Copy, Path::AsyncProxy, _) => Ties::fenced(line),
            (_, Path::TensorMap, _) => Ties::MAP_RELEASED,
            (Path::TensorMap, ..) => Ties::ENDED,
            // Once a wait has seen a read end, or a copy land that only another overwrites, no cache matters.
            (Path::Copy | Path::AsyncProxy, _, Deed::Read) => Ties::ENDED,
            (Path::AsyncProxy, Path::AsyncProxy, _)
                if later.is_weak_write() && line.space == Space::Shared =>
            {
                Ties::ENDED
            }
            _ => Ties::VISIBLE,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Record {
    /// Those that no later write has taken over.
    pub bytes: Bytes,
    /// Where each lane's bytes start; 0 for the other lanes.
    pub offsets: [u8; WARP_SIZE],
    /// The bytes of each lane, or 0 if one lane has them all.
    pub size: u8,
    pub cluster: u64,
    pub warp: u16,
    pub lanes: Mask,
    pub pc: u32,
    pub stamp: Stamp,
    /// Counts the accesses to its line.
    pub sequence: u32,
}

impl Record {
    /// A record with no bytes yet.
    #[inline]
    pub fn new(cluster: u64, origin: Origin, stamp: Stamp, size: usize) -> Self {
        let (warp, lanes, pc) = (origin.warp as u16, origin.lanes, origin.pc as u32);
        let (offsets, size) = ([0; WARP_SIZE], size as u8);
        Self { bytes: 0, offsets, size, cluster, warp, lanes, pc, stamp, sequence: 0 }
    }

    pub fn origin(&self, lanes: Mask) -> Origin {
        let (warp, pc) = (self.warp.into(), self.pc as usize);
        match self.stamp.strand {
            Strand::Warp(Work::Product, _) => {
                Origin { warp: warp + lanes::first(lanes), lanes: ALL_LANES, pc }
            }
            _ => Origin { warp, lanes, pc },
        }
    }

    #[inline]
    pub fn bytes_of(&self, lane: usize) -> Bytes {
        match self.size {
            _ if !lanes::contains(self.lanes, lane) => 0,
            0 => self.bytes,
            size => self.bytes & bytes_at(self.offsets[lane].into(), size.into()),
        }
    }

    /// The lanes that have some of these bytes.
    pub fn lanes_at(&self, bytes: Bytes) -> Mask {
        lanes::select(|lane| self.bytes_of(lane) & bytes != 0)
    }

    /// Keeps only the lanes that add to what they have in `covered`, and adds that.
    pub fn drop_covered(&mut self, covered: &mut [Bytes; WARP_SIZE]) {
        let (mut lanes, mut bytes) = (0, 0);
        for lane in lanes::each(self.lanes) {
            let own = self.bytes_of(lane);
            if own & !covered[lane] != 0 {
                (lanes, bytes) = (lanes | 1 << lane, bytes | own);
                covered[lane] |= own;
            }
        }
        (self.lanes, self.bytes) = (lanes, bytes);
    }

    /// Keeps the highest lane at each address.
    pub fn keep_last_lanes(&mut self) {
        let mut taken = 0;
        for lane in (0..WARP_SIZE).rev() {
            let own = self.bytes_of(lane);
            self.lanes &= !(Mask::from(own & taken != 0) << lane);
            taken |= own;
        }
    }
}

/// An access that has yet to be checked and entered in the history.
#[derive(Clone, Copy)]
pub(crate) struct Touch {
    /// The address of its line.
    pub line: u64,
    pub kind: Kind,
    pub record: Record,
    /// The bytes that several of its lanes access.
    pub contested: Bytes,
    /// Whether it is an `atom`, which reads what it replaces.
    pub is_exchange: bool,
}

impl Touch {
    /// Cuts ranges, each an address and a length, into lines. `record` has no bytes yet.
    #[inline]
    pub fn each_line(
        kind: Kind,
        record: Record,
        ranges: impl Iterator<Item = (u64, usize)>,
        mut visit: impl FnMut(&Self),
    ) {
        let mut touch = Self { line: 0, kind, record, contested: 0, is_exchange: false };
        for (mut address, mut length) in ranges {
            while length > 0 {
                let offset = address as usize % LINE_BYTES;
                let (line, count) = (address - offset as u64, length.min(LINE_BYTES - offset));
                if line != touch.line && touch.record.bytes != 0 {
                    visit(&touch);
                    touch.record.bytes = 0;
                }
                touch.line = line;
                touch.record.bytes |= bytes_at(offset, count);
                (address, length) = (address + count as u64, length - count);
            }
        }
        if touch.record.bytes != 0 {
            visit(&touch);
        }
    }

    /// The lanes of an earlier record that are ordered before all of this one's, and the further
    /// lanes that are ordered before themselves.
    #[inline]
    pub fn follows(&self, earlier: &Record, ties: Ties, view: &View) -> (Mask, Mask) {
        let stamp = earlier.stamp;
        if earlier.cluster != self.record.cluster {
            return (view.known.grid.lanes(earlier.cluster, stamp, ties.across_clusters()), 0);
        }
        let known = view.known.clock.lanes(stamp, ties);
        let own = match stamp.strand {
            _ if earlier.warp != self.record.warp || earlier.lanes & !known == 0 => 0,
            _ if matches!(self.record.stamp.strand, Strand::Warp(Work::Product, _)) => 0,
            Strand::Block(_) | Strand::Mbarrier(_) | Strand::Prerequisite => 0,
            strand if strand.is_ordinary() && Ties::VISIBLE.includes(ties) => ALL_LANES,
            _ => view.own.lanes(stamp, ties),
        };
        (known, own)
    }

    /// The bytes at which some lane of an earlier record lacks these ties to a lane of this one.
    #[inline]
    pub fn unordered_bytes(&self, earlier: &Record, ties: Ties, view: &View) -> Bytes {
        let later = &self.record;
        let (known, own) = self.follows(earlier, ties, view);
        let unknown = earlier.lanes & !known;
        let is_same_shape = || {
            (earlier.lanes, earlier.size, earlier.offsets)
                == (later.lanes, later.size, later.offsets)
        };
        if unknown == 0 || (unknown & !own == 0 && self.contested == 0 && is_same_shape()) {
            return 0;
        }
        let of_others = |lane| match lanes::contains(own, lane) {
            true => later.bytes & !later.bytes_of(lane) | self.contested,
            false => later.bytes,
        };
        lanes::each(unknown).fold(0, |bytes, lane| bytes | earlier.bytes_of(lane) & of_others(lane))
    }

    /// The bytes at which some lane of an earlier record is visible to this one.
    pub fn ordered_bytes(&self, earlier: &Record, view: &View) -> Bytes {
        let (known, own) = self.follows(earlier, Ties::VISIBLE, view);
        let seen = |lane| match lanes::contains(known, lane) {
            true => self.record.bytes,
            false => self.record.bytes_of(lane) & !self.contested,
        };
        lanes::each(known | own).fold(0, |bytes, lane| bytes | earlier.bytes_of(lane) & seen(lane))
    }
}
