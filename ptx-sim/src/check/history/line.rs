//! The accesses to 128 bytes that a later one could still conflict with.
//!
//! A weak write takes its bytes over from all earlier accesses: whatever is ordered after it is
//! ordered after them, or a race has been reported already. Other accesses pile up, and are thinned
//! out whenever their number has doubled.

use smallvec::SmallVec;

use super::{Bytes, Clash, Deed, Kind, LINE_BYTES, Path, Record, Touch};
use crate::check::order::{Clock, Reach, View};
use crate::lanes::WARP_SIZE;
use crate::memory::Place;

/// What a weak store puts in its bytes of a line.
pub(crate) type Values = [u8; LINE_BYTES];

const FIRST_THINNING: usize = 32;
/// How many unordered stores of one value are remembered.
const MAX_EQUAL_STORES: usize = 64;

/// What a line needs to know of the launch.
pub(crate) struct Context<'a> {
    pub line: Place,
    pub view: &'a View,
    /// Whether a cluster has ended without releasing anything, so that nothing can follow it.
    pub is_sealed: &'a dyn Fn(u64) -> bool,
    pub report: &'a mut dyn FnMut(Clash),
}

/// The records of one kind, oldest first for each thread.
struct Pile {
    kind: Kind,
    /// Those of all its records.
    bytes: Bytes,
    /// Those at which any conflicting access is sure to clash with one of its records.
    sealed: Bytes,
    thin_at: usize,
    records: SmallVec<[Record; 1]>,
}

#[derive(Default)]
pub(crate) struct Line {
    piles: SmallVec<[Pile; 1]>,
    values: Option<Box<Values>>,
    sequence: u32,
}

impl Line {
    pub fn touch(&mut self, touch: &Touch, values: Option<&Values>, context: &mut Context) {
        let Touch { kind, record, is_exchange, .. } = *touch;
        let is_affected = |pile: &Pile| pile.bytes & record.bytes != 0;
        let mut equal = 0;
        for pile in self.piles.iter().filter(|p| is_affected(p) && p.kind.can_conflict(kind)) {
            equal |= self.check(pile, touch, values, context);
        }

        for pile in self.piles.iter_mut().filter(|pile| is_affected(pile)) {
            // An exchange has seen the strong writes before it, so it stands in for them too.
            let is_replaced = (kind.is_weak_write() && pile.kind.deed != Deed::ReadOnly)
                || (is_exchange && pile.kind == kind);
            if is_replaced {
                let keeps_equal = pile.kind == kind && pile.records.len() < MAX_EQUAL_STORES;
                let taken = record.bytes & !if keeps_equal { equal } else { 0 };
                pile.retain(|earlier| earlier.bytes &= !taken);
            }
        }
        if let Some(values) = values {
            let kept = self.values.get_or_insert_with(|| Box::new([0; _]));
            runs(record.bytes).for_each(|run| kept[run.clone()].copy_from_slice(&values[run]));
        }
        self.enter(touch, context.is_sealed);
    }

    /// The host memory that it points at.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        fn spilled<T>(list: &SmallVec<[T; 1]>) -> usize {
            usize::from(list.spilled()) * list.capacity() * size_of::<T>()
        }
        let records: usize = self.piles.iter().map(|pile| spilled(&pile.records)).sum();
        records + spilled(&self.piles) + self.values.as_deref().map_or(0, size_of_val)
    }

    /// The accesses that one by another launch would have to be ordered after.
    pub fn conflicts(&self, touch: &Touch) -> impl Iterator<Item = (Kind, &Record)> {
        let (kind, bytes) = (touch.kind, touch.record.bytes);
        let is_narrow = |kind: Kind| kind.strength.is_some_and(|it| it.reach != Reach::Grid);
        let conflicts = move |other: Kind| {
            other.can_conflict(kind)
                || (is_narrow(kind) && [kind.deed, other.deed].contains(&Deed::Write))
        };
        let piles = self.piles.iter().filter(move |pile| conflicts(pile.kind));
        let records = piles.flat_map(|pile| pile.records.iter().map(|record| (pile.kind, record)));
        records.filter(move |(_, record)| record.bytes & bytes != 0)
    }

    /// Forgets the accesses that every thread is past, also for one that takes the `strictest` path.
    pub fn forget(&mut self, settled: &Clock, strictest: Path, line: Place) {
        for pile in &mut self.piles {
            let ties = pile.kind.needs(Kind::weak(Deed::Read, strictest), line);
            pile.retain(|record| record.lanes &= !settled.lanes(record.stamp, ties));
        }
    }

    /// Reports the clashes with one pile. Returns the bytes at which they are of equal stores.
    fn check(
        &self,
        pile: &Pile,
        touch: &Touch,
        values: Option<&Values>,
        context: &mut Context,
    ) -> Bytes {
        let (later, view) = (&touch.record, context.view);
        let ties = pile.kind.needs(touch.kind, context.line);
        let is_read_only = pile.kind.deed == Deed::ReadOnly || touch.kind.deed == Deed::ReadOnly;
        let (mut equal, mut sightings) = (0, None);
        for earlier in pile.records.iter().filter(|earlier| earlier.bytes & later.bytes != 0) {
            let mut bytes = earlier.bytes & later.bytes;
            if !is_read_only {
                if pile.kind.is_morally_strong(touch.kind, [earlier, later]) {
                    continue;
                }
                bytes = touch.unordered_bytes(earlier, ties, view);
            }
            let is_observable = pile.kind.strength.is_some() && pile.kind.deed == Deed::Write;
            if bytes != 0 && is_observable && !is_read_only && is_generic(touch.kind) {
                let sightings = sightings.get_or_insert_with(|| self.sightings(pile, touch, view));
                let after = sightings.iter().filter(|(sequence, _)| *sequence > earlier.sequence);
                bytes &= !after.fold(0, |all, (_, seen)| all | seen);
            }
            if bytes == 0 {
                continue;
            }
            let values = values.zip(self.values.as_deref()).filter(|_| pile.kind == touch.kind);
            let differing = values.map_or(bytes, |(new, old)| differing(new, old, bytes));
            equal |= if differing == 0 { bytes } else { 0 };
            let shown = if differing == 0 { bytes } else { differing };
            let clash = Clash::new(pile.kind, earlier, touch, shown, differing == 0, context);
            (context.report)(clash);
        }
        equal
    }

    /// When, and at which bytes, strong reads that `touch` is ordered after saw this pile's writes.
    /// A write that such a read saw needs no release to be ordered before `touch`.
    fn sightings(&self, writes: &Pile, touch: &Touch, view: &View) -> Vec<(u32, Bytes)> {
        let reads = Kind { deed: Deed::Read, ..writes.kind };
        let reads = self.piles.iter().filter(|pile| pile.kind == reads).flat_map(|p| &p.records);
        let sighting = |read: &Record| (read.sequence, touch.ordered_bytes(read, view));
        reads.map(sighting).filter(|&(_, bytes)| bytes != 0).collect()
    }

    /// Remembers an access without checking it.
    #[inline]
    pub fn enter(&mut self, touch: &Touch, is_sealed: &dyn Fn(u64) -> bool) {
        let Touch { kind, mut record, .. } = *touch;
        let index = self.piles.iter().position(|pile| pile.kind == kind).unwrap_or_else(|| {
            self.piles.retain(|pile| pile.bytes != 0);
            let records = SmallVec::new();
            self.piles.push(Pile { kind, bytes: 0, sealed: 0, thin_at: FIRST_THINNING, records });
            self.piles.len() - 1
        });
        let pile = &mut self.piles[index];
        if record.bytes & !pile.sealed == 0 {
            return;
        }
        if touch.is_exchange && touch.contested != 0 {
            record.keep_last_lanes();
        }
        self.sequence = self.sequence.saturating_add(1);
        record.sequence = self.sequence;
        pile.bytes |= record.bytes;
        if kind.deed == Deed::ReadOnly {
            pile.sealed = pile.bytes;
        }
        let shape = |r: &Record| (r.cluster, r.stamp.strand, r.lanes, r.bytes, r.size, r.offsets);
        match pile.records.last_mut() {
            Some(last) if shape(last) == shape(&record) => *last = record,
            _ => pile.records.push(record),
        }
        if pile.records.len() >= pile.thin_at {
            pile.thin_out(is_sealed);
        }
    }
}

impl Pile {
    /// Changes each record, and drops those that have nothing left.
    #[inline]
    fn retain(&mut self, mut change: impl FnMut(&mut Record)) {
        self.bytes = 0;
        self.records.retain(|record| {
            change(record);
            let is_left = record.bytes != 0 && record.lanes != 0;
            self.bytes |= if is_left { record.bytes } else { 0 };
            is_left
        });
        self.sealed &= self.bytes;
    }

    /// Keeps each thread's last access to each byte, and one access by a sealed cluster.
    fn thin_out(&mut self, is_sealed: &dyn Fn(u64) -> bool) {
        let author = |record: &Record| (record.cluster, record.stamp.strand);
        self.records.sort_by_key(author);
        // Each strong read is also evidence of what its thread has seen.
        let can_seal = self.kind.strength.is_none() || self.kind.deed == Deed::Write;
        let mut sealed = 0;
        for records in self.records.chunk_by_mut(|a, b| author(a) == author(b)) {
            let is_sealed = can_seal && is_sealed(records[0].cluster);
            let mut covered = [0; WARP_SIZE];
            for record in records.iter_mut().rev() {
                if is_sealed {
                    record.bytes &= !sealed;
                    sealed |= record.bytes;
                } else {
                    record.drop_covered(&mut covered);
                }
            }
        }
        self.retain(|_| ());
        self.sealed |= sealed;
        self.thin_at = FIRST_THINNING + 2 * self.records.len();
    }
}

fn is_generic(kind: Kind) -> bool {
    matches!(kind.path, Path::Ordinary | Path::Copy)
}

/// The ranges of consecutive bytes.
#[inline]
fn runs(mut bytes: Bytes) -> impl Iterator<Item = std::ops::Range<usize>> {
    std::iter::from_fn(move || {
        let start = (bytes != 0).then(|| bytes.trailing_zeros() as usize)?;
        let length = (bytes >> start).trailing_ones() as usize;
        bytes &= !super::bytes_at(start, length);
        Some(start..start + length)
    })
}

fn differing(a: &Values, b: &Values, among: Bytes) -> Bytes {
    runs(among).flatten().fold(0, |bytes, at| bytes | Bytes::from(a[at] != b[at]) << at)
}
