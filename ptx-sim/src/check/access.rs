//! Cuts the accesses of threads and of copies into lines, and enters them in the history.

use ptx_dsl_ir::{Cache, Op, Scope, Semantics};

use super::history::{
    Bytes, Clash, Deed, Kind, LINE_BYTES, Path, Record, Side, Strength, Touch, Values, bytes_at,
};
use super::order::{Reach, Stamp, View, Work};
use super::{Checker, Reporter};
use crate::Class;
use crate::agents::{Parcel, Payload, Transfer};
use crate::lanes::{self, Lanes, WARP_SIZE};
use crate::memory::{Place, Space};
use crate::stop::Origin;

/// An access by which each lane reaches `size` aligned bytes of one space.
#[derive(Clone, Copy)]
pub(crate) struct Lanewise<'a> {
    pub origin: Origin,
    pub space: Space,
    pub addresses: &'a Lanes,
    pub size: usize,
    /// What a store writes, lane after lane.
    pub stored: Option<&'a [u8]>,
}

/// What a load, a store or an atomic means in the memory model.
#[derive(Clone, Copy)]
pub(crate) struct Manner {
    pub(super) reads: bool,
    pub(super) writes: bool,
    pub(super) is_update: bool,
    pub(super) acquires: bool,
    pub(super) releases: bool,
    is_read_only: bool,
    /// Its scope, if it is strong.
    pub(super) scope: Option<Scope>,
    element_bytes: u8,
}

impl Manner {
    /// Gives `None` for other instructions.
    #[inline]
    pub fn of(op: Op) -> Option<Self> {
        let (reads, writes, semantics, scope, ty) =
            match op {
                Op::Ld { semantics, scope, ty, .. } => (true, false, semantics, scope, ty),
                Op::St { semantics, scope, ty, .. } => (false, true, semantics, scope, ty),
                Op::Atom { semantics, scope, ty, .. }
                | Op::AtomVector { semantics, scope, ty, .. } => (true, true, semantics, scope, ty),
                Op::Red { semantics, scope, ty, .. }
                | Op::RedVector { semantics, scope, ty, .. } => (false, true, semantics, scope, ty),
                _ => return None,
            };
        let is_update = !matches!(op, Op::Ld { .. } | Op::St { .. });
        let is_volatile = semantics == Some(Semantics::Volatile)
            || matches!(op, Op::Ld { cache: Some(Cache::Cv), .. });
        Some(Self {
            reads,
            writes,
            is_update,
            acquires: matches!(semantics, Some(Semantics::Acquire | Semantics::AcqRel)),
            releases: matches!(semantics, Some(Semantics::Release | Semantics::AcqRel)),
            is_read_only: matches!(op, Op::Ld { nc: true, .. }),
            scope: scope.or(is_update.then_some(Scope::Gpu)).or(is_volatile.then_some(Scope::Sys)),
            element_bytes: ty.bytes() as u8,
        })
    }

    /// Whether other threads are meant to see it, or it them, while they run.
    pub fn is_strong(self) -> bool {
        self.scope.is_some()
    }
}

impl Checker<'_> {
    /// A load, a store or an atomic that has succeeded.
    #[inline]
    pub fn access(&mut self, access: Lanewise, manner: Manner) {
        if self.local.is_copying() {
            self.end_copies(access);
        }
        match access.space {
            Space::Param => {}
            Space::Local => self.access_local(access, manner),
            Space::Shared if self.reporter.grid.ranks > 1 => self.access_in_cluster(access, manner),
            _ if manner.is_strong() => self.access_strongly(access, manner),
            _ => self.enter(access, manner),
        }
    }

    fn access_in_cluster(&mut self, access: Lanewise, manner: Manner) {
        let ranks = access.addresses.map(|address| Place::shared(address).rank() as u64);
        for (_, lanes) in lanes::by_value(ranks, access.origin.lanes) {
            self.visit(Origin { lanes, ..access.origin }, access.addresses[lanes::first(lanes)]);
        }
        if manner.is_strong() {
            self.access_strongly(access, manner)
        } else {
            self.enter(access, manner)
        }
    }

    /// The reaches that differ for a space, narrowest first.
    pub(super) fn reaches(&self, space: Space) -> &'static [Reach] {
        match (space, self.reporter.grid.ranks) {
            (Space::Shared, 1) => &[Reach::Block],
            (Space::Shared, _) => &[Reach::Block, Reach::Cluster],
            (_, 1) => &[Reach::Block, Reach::Grid],
            _ => &Reach::ALL,
        }
    }

    pub(super) fn strength(
        &self,
        at: Origin,
        space: Space,
        scope: Scope,
        element_bytes: u8,
    ) -> Strength {
        let within = self.reaches(space).iter().rfind(|&&reach| reach <= Reach::of(scope));
        let reach = within.copied().unwrap_or(Reach::Block);
        let home = match reach {
            Reach::Block => (self.reporter.cluster, (at.warp - at.warp_in_block()) as u16),
            Reach::Cluster => (self.reporter.cluster, 0),
            Reach::Grid => (0, 0),
        };
        Strength { reach, home, element_bytes }
    }

    #[inline]
    pub(super) fn enter(&mut self, access: Lanewise, manner: Manner) {
        let deed = match manner {
            Manner { writes: true, .. } => Deed::Write,
            Manner { is_read_only: true, .. } => Deed::ReadOnly,
            _ => Deed::Read,
        };
        let strength = manner
            .scope
            .map(|scope| self.strength(access.origin, access.space, scope, manner.element_bytes));
        let kind = Kind { deed, path: Path::Ordinary, strength };
        let stored = access.stored.filter(|_| strength.is_none());
        let stamp = self.threads.stamp(Work::Ordinary, access.origin.warp);
        self.enter_lanes(Lanewise { stored, ..access }, kind, stamp, manner.reads && manner.writes);
    }

    /// Both sides of a warp's `cp.async`.
    pub fn copy(&mut self, origin: Origin, transfer: &Transfer) {
        let [mut shared, mut global, mut read] = [[0; WARP_SIZE]; 3];
        let mut size = 0;
        for piece in &transfer.pieces {
            let lane = usize::from(piece.lane);
            (shared[lane], global[lane], read[lane]) =
                (piece.shared, piece.global, piece.bytes.into());
            size = (piece.bytes + piece.zeros) as usize;
        }
        let stamp = self.begin(origin, self.threads.stamp(Work::Copy, origin.warp));
        let side = |origin, space, addresses, size| Lanewise {
            origin,
            space,
            addresses,
            size,
            stored: None,
        };
        for (size, lanes) in lanes::by_value(read, origin.lanes).filter(|&(size, _)| size > 0) {
            let source = side(Origin { lanes, ..origin }, Space::Global, &global, size as usize);
            self.enter_lanes(source, Kind::weak(Deed::Read, Path::Copy), stamp, false);
        }
        let destination = side(origin, Space::Shared, &shared, size);
        self.enter_lanes(destination, Kind::weak(Deed::Write, Path::Copy), stamp, false);
    }

    /// One thread's bulk or tensor store.
    pub fn bulk_store(&mut self, origin: Origin, transfer: &Transfer) {
        let read = self.begin(origin, self.threads.stamp(Work::BulkRead, origin.warp));
        let write = self.threads.stamp(Work::BulkWrite, origin.warp);
        let kind = |deed| Kind::weak(deed, Path::AsyncProxy);
        self.enter_ranges(origin, Space::Shared, transfer.shared_ranges(), kind(Deed::Read), read);
        if transfer.is_repeat {
            return;
        }
        let strength = transfer.reduction.map(|reduction| {
            self.strength(origin, Space::Global, Scope::Gpu, reduction.ty.bytes() as u8)
        });
        let kind = Kind { strength, ..kind(Deed::Write) };
        self.enter_ranges(origin, Space::Global, transfer.global_ranges(), kind, write);
    }

    pub(super) fn enter_bulk_load(&mut self, origin: Origin, transfer: &Transfer, stamp: Stamp) {
        let kind = |deed| Kind::weak(deed, Path::AsyncProxy);
        self.enter_ranges(origin, Space::Global, transfer.global_ranges(), kind(Deed::Read), stamp);
        self.enter_ranges(
            origin,
            Space::Shared,
            transfer.shared_ranges(),
            kind(Deed::Write),
            stamp,
        );
    }

    pub(super) fn enter_parcel(&mut self, origin: Origin, parcel: &Parcel, stamp: Stamp) {
        let range = |address| [(address, parcel.bytes() as usize)].into_iter();
        let mut kind = Kind::weak(Deed::Write, Path::Copy);
        if let Payload::Shared { address, .. } = parcel.payload {
            kind.path = Path::AsyncProxy;
            self.begin(origin, stamp);
            self.enter_ranges(
                origin,
                Space::Shared,
                range(address),
                Kind { deed: Deed::Read, ..kind },
                stamp,
            );
        }
        let strength = |(_, ty): (_, ptx_dsl_ir::Type)| {
            self.strength(origin, Space::Shared, Scope::Cluster, ty.bytes() as u8)
        };
        kind.strength = parcel.reduction.map(strength);
        self.enter_ranges(origin, Space::Shared, range(parcel.to), kind, stamp);
    }

    /// One thread's access to ranges, each an address and a length.
    pub(super) fn enter_ranges(
        &mut self,
        origin: Origin,
        space: Space,
        ranges: impl Iterator<Item = (u64, usize)>,
        kind: Kind,
        stamp: Stamp,
    ) {
        let Some((_, view)) = self.threads.views(origin).next() else { return };
        self.enter_ranges_knowing(&view, origin, space, ranges, kind, stamp);
    }

    pub(super) fn enter_ranges_knowing(
        &mut self,
        view: &View,
        origin: Origin,
        space: Space,
        ranges: impl Iterator<Item = (u64, usize)>,
        kind: Kind,
        stamp: Stamp,
    ) {
        let record = Record::new(self.reporter.cluster, origin, stamp, 0);
        Touch::each_line(kind, record, ranges, |touch| self.touch(space, touch, None, view));
    }

    #[inline]
    fn enter_lanes(&mut self, access: Lanewise, kind: Kind, stamp: Stamp, is_exchange: bool) {
        let Lanewise { origin, space, addresses, size, stored } = access;
        let views: smallvec::SmallVec<[_; 2]> = self.threads.views(origin).collect();
        let lines = addresses.map(|address| address & !(LINE_BYTES as u64 - 1));
        let (mut values, first_bytes) = ([0; LINE_BYTES], bytes_at(0, size));
        for (lanes, view) in &views {
            for (line, lanes) in lanes::by_value(lines, *lanes) {
                let mut record =
                    Record::new(self.reporter.cluster, Origin { lanes, ..origin }, stamp, size);
                let mut contested = 0;
                for lane in lanes::each(lanes) {
                    let offset = addresses[lane] as usize % LINE_BYTES;
                    let bytes = first_bytes << offset;
                    record.offsets[lane] = offset as u8;
                    contested |= record.bytes & bytes;
                    record.bytes |= bytes;
                }
                let touch = Touch { line, kind, record, contested, is_exchange };
                if let Some(stored) = stored {
                    put_values(&record, stored, &mut values);
                }
                if contested != 0 && kind.is_weak_write() {
                    self.reporter.clash_within(space, &touch, stored, &values);
                }
                self.touch(space, &touch, stored.map(|_| &values), view);
            }
        }
    }

    #[inline]
    pub(super) fn touch(
        &mut self,
        space: Space,
        touch: &Touch,
        values: Option<&Values>,
        view: &View,
    ) {
        if space == Space::Global {
            return self.log.push(touch, values, view);
        }
        let Reporter { grid, findings, .. } = &mut self.reporter;
        let report = &mut |clash| self.products.report(&clash, view, grid, findings);
        let misuse = self.shared.touch(touch, values, view, report);
        if misuse.mbarriers != 0 {
            let (origin, place) = culprit(touch, misuse.mbarriers);
            self.access_to_mbarrier(origin, place.address);
        } else if misuse.uninitialised != 0
            && (touch.kind.deed != Deed::Write || touch.is_exchange)
            && !self.reporter.grid.kernel.sets_bit_field(touch.record.pc as usize)
        {
            let (origin, place) = culprit(touch, misuse.uninitialised);
            self.reporter.uninitialised(origin, place);
        }
    }
}

#[inline]
fn put_values(record: &Record, stored: &[u8], values: &mut Values) {
    fn sized<const N: usize>(record: &Record, stored: &[u8], values: &mut Values) {
        for lane in lanes::each(record.lanes) {
            values[record.offsets[lane].into()..][..N].copy_from_slice(&stored[lane * N..][..N]);
        }
    }
    match record.size {
        1 => sized::<1>(record, stored, values),
        2 => sized::<2>(record, stored, values),
        4 => sized::<4>(record, stored, values),
        8 => sized::<8>(record, stored, values),
        _ => sized::<16>(record, stored, values),
    }
}

/// The lanes at the first of some bytes of shared memory, and its place.
fn culprit(touch: &Touch, bytes: Bytes) -> (Origin, Place) {
    let offset = bytes.trailing_zeros();
    let origin = touch.record.origin(touch.record.lanes_at(1 << offset));
    (origin, Place::shared(touch.line + u64::from(offset)))
}

impl Reporter<'_> {
    /// Several lanes of one instruction write the same bytes, which are left with `values`.
    #[cold]
    fn clash_within(
        &mut self,
        space: Space,
        touch: &Touch,
        stored: Option<&[u8]>,
        values: &Values,
    ) {
        let (record, size) = (&touch.record, usize::from(touch.record.size));
        let contestants = record.lanes_at(touch.contested);
        let is_overwritten = |&lane: &usize| {
            let left = &values[record.offsets[lane].into()..][..size];
            stored.is_none_or(|stored| stored[lane * size..][..size] != *left)
        };
        let loser = lanes::each(contestants).find(is_overwritten);
        let first = loser.unwrap_or(lanes::first(contestants));
        let last = record.lanes_at(record.bytes_of(first)).ilog2() as usize;
        let address = touch.line + u64::from(record.offsets[first]);
        let clash = Clash {
            place: Place { space, address, owner: 0 },
            earlier: Side::new(touch.kind, record, first),
            later: Side::new(touch.kind, record, last),
            ties: None,
            is_same_value: loser.is_none(),
        };
        self.findings.add_clash(self.grid, &clash);
    }

    #[cold]
    pub(super) fn uninitialised(&mut self, origin: Origin, place: Place) {
        self.add(Class::UninitialisedRead, [origin.pc; 2], |words| {
            let element = words.grid.element(place);
            let message = format!(
                "`{element}` in {} memory is read before anything writes it",
                element.space
            );
            words
                .finding(message, "write it first or, if the value is never used, allow this class")
                .about(element)
                .at(words.location(origin, "reads it"))
                .note("on a GPU it holds whatever an earlier block left there")
        });
    }
}
