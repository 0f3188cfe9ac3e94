//! What each thread of a cluster knows, and how fences and waits change that.
//!
//! What a lane knows of its own work is kept apart from the rest, so that lanes which differ in
//! nothing else share one [`Knowledge`].

use std::sync::Arc;

use ptx_dsl_ir::Scope;

use super::by_lane::ByLane;
use super::{Clock, Fact, Knowledge, Stamp, Strand, Ties, Time, Work};
use crate::lanes::{ALL_LANES, BLOCK_WARPS, Mask};
use crate::stop::Origin;

/// The knowledge of some lanes of a warp.
#[derive(Clone)]
pub(crate) struct View {
    pub known: Arc<Knowledge>,
    /// Each of its facts is known to each of that fact's lanes, and about that lane alone.
    pub own: Arc<Clock>,
}

impl PartialEq for View {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.known, &other.known) && Arc::ptr_eq(&self.own, &other.own)
    }
}

impl View {
    fn offer(&self, lanes: Mask, to: &mut Knowledge) {
        to.join(&self.known);
        offer_own(&self.own, lanes, &mut to.clock);
    }
}

fn offer_own(own: &Clock, lanes: Mask, to: &mut Clock) {
    own.facts().for_each(|fact| to.learn(Fact { lanes: fact.lanes & lanes, ..fact }));
}

/// The threads that a scope holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    Block,
    Cluster,
    Grid,
}

impl Reach {
    pub const ALL: [Self; 3] = [Self::Block, Self::Cluster, Self::Grid];

    pub fn of(scope: Scope) -> Self {
        match scope {
            Scope::Cta => Self::Block,
            Scope::Cluster => Self::Cluster,
            Scope::Gpu | Scope::Sys => Self::Grid,
        }
    }

    fn and_narrower(self) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(move |&reach| reach <= self)
    }
}

/// Something that lanes did, which is not an access.
#[derive(Clone, Copy)]
pub(crate) struct Event {
    pub origin: Origin,
    time: Time,
}

impl Event {
    pub fn stamp(self) -> Stamp {
        Stamp { strand: Strand::of(Work::Ordinary, self.origin.warp), time: self.time }
    }

    /// Whether a clock knows that it has happened. Lanes that did it together count as one.
    pub fn is_in(self, clock: &Clock) -> bool {
        clock.lanes(self.stamp(), Ties::ENDED) & self.origin.lanes != 0
    }
}

struct WarpKnowledge {
    known: ByLane<Arc<Knowledge>>,
    own: Arc<Clock>,
    /// What a strong write would release, as of the last fence of each reach.
    fenced: [ByLane<View>; Reach::ALL.len()],
    /// What a fence of each reach would acquire, from the strong reads so far.
    observed: [ByLane<Arc<Knowledge>>; Reach::ALL.len()],
}

pub(crate) struct Threads {
    warps: Vec<WarpKnowledge>,
    now: Time,
}

impl Threads {
    pub fn new(warps: usize) -> Self {
        let (nothing, own) = (Arc::<Knowledge>::default(), Arc::<Clock>::default());
        let warp = |_| {
            let mut known = ByLane::default();
            known.set(ALL_LANES, Arc::clone(&nothing));
            let (fenced, observed) = Default::default();
            WarpKnowledge { known, own: Arc::clone(&own), fenced, observed }
        };
        Self { warps: (0..warps).map(warp).collect(), now: 0 }
    }

    /// The stamp of work that begins now.
    #[inline]
    pub fn stamp(&self, work: Work, warp: usize) -> Stamp {
        Stamp { strand: Strand::of(work, warp), time: self.now }
    }

    pub fn event(&self, origin: Origin) -> Event {
        Event { origin, time: self.now }
    }

    /// A time after all that has begun, and before all that has not.
    pub fn tick(&mut self) -> Time {
        self.now += 1;
        self.now
    }

    /// Splits lanes by what they know.
    #[inline]
    pub fn views(&self, at: Origin) -> impl Iterator<Item = (Mask, View)> {
        let warp = &self.warps[at.warp];
        let view = |known| View { known: Arc::clone(known), own: Arc::clone(&warp.own) };
        warp.known.parts(at.lanes).map(move |(lanes, known)| (lanes, view(known)))
    }

    /// Whether lanes know that something has ended. Lanes that run together count as one.
    pub fn has_ended(&self, at: Origin, stamp: Stamp, of: Mask) -> bool {
        let is_own = stamp.strand == Strand::of(Work::Ordinary, at.warp) && at.lanes & of != 0;
        let mut parts = self.warps[at.warp].known.parts(at.lanes);
        is_own || parts.any(|(_, known)| known.clock.lanes(stamp, Ties::ENDED) & of != 0)
    }

    /// Whether lanes know of anything that the block with this rank has done.
    pub fn knows_of_block(&self, at: Origin, rank: usize) -> bool {
        let mut parts = self.warps[at.warp].known.parts(at.lanes);
        parts.all(|(_, known)| known.clock.facts().any(|fact| fact.strand.rank() == Some(rank)))
    }

    pub fn follows(&self, at: Origin, event: Event) -> bool {
        self.has_ended(at, event.stamp(), event.origin.lanes)
    }

    /// Lanes of `at` and of the event that have no causality order, if there are any.
    pub fn unordered(&self, at: Origin, event: Event) -> Option<(Origin, Origin)> {
        self.warps[at.warp].known.parts(at.lanes).find_map(|(mut lanes, known)| {
            let unknown = event.origin.lanes & !known.clock.lanes(event.stamp(), Ties::VISIBLE);
            if at.warp == event.origin.warp && unknown.count_ones() == 1 {
                lanes &= !unknown;
            }
            let pair = (Origin { lanes, ..at }, Origin { lanes: unknown, ..event.origin });
            (lanes != 0 && unknown != 0).then_some(pair)
        })
    }

    /// Adds all that lanes know and have done.
    pub fn release(&mut self, at: Origin, to: &mut Knowledge) {
        self.release_known(at, to, None);
        to.clock.learn(self.done(Work::Ordinary, at));
    }

    /// Adds what lanes know, unless that is `added` already. Returns some of what it added.
    pub fn release_known(
        &self,
        at: Origin,
        to: &mut Knowledge,
        mut added: Option<Arc<Knowledge>>,
    ) -> Option<Arc<Knowledge>> {
        let warp = &self.warps[at.warp];
        for (_, known) in warp.known.parts(at.lanes) {
            if !added.as_ref().is_some_and(|added| Arc::ptr_eq(added, known)) {
                to.join(known);
                added = Some(Arc::clone(known));
            }
        }
        offer_own(&warp.own, at.lanes, &mut to.clock);
        added
    }

    /// Adds only that all this has happened.
    pub fn release_weakly(&mut self, at: Origin, to: &mut Knowledge) {
        let mut released = Knowledge::default();
        self.release(at, &mut released);
        to.join_weakly(&released);
    }

    /// What the lanes' earlier fences of this reach release through a strong write, if any.
    pub fn released_by_fences(&self, at: Origin, reach: Reach) -> Option<Knowledge> {
        let mut released = None;
        for (lanes, view) in self.warps[at.warp].fenced[reach as usize].parts(at.lanes) {
            view.offer(lanes, released.get_or_insert_default());
        }
        released
    }

    pub fn has_fenced(&self, at: Origin) -> bool {
        self.warps[at.warp].fenced[Reach::Block as usize].parts(at.lanes).next().is_some()
    }

    pub fn acquire(&mut self, at: Origin, offered: &Knowledge) {
        join_into(&mut self.warps[at.warp].known, at.lanes, offered);
    }

    /// All the lanes learn a fact, whoever's work it is about.
    pub fn learn(&mut self, at: Origin, fact: Fact) {
        let mut offered = Knowledge::default();
        offered.clock.learn(fact);
        self.acquire(at, &offered);
    }

    pub fn acquire_weakly(&mut self, at: Origin, offered: &Knowledge) {
        self.acquire(at, &offered.weakened());
    }

    /// Acquires what includes all that the lanes know.
    pub fn adopt(&mut self, at: Origin, offered: &Arc<Knowledge>) {
        self.warps[at.warp].known.set(at.lanes, Arc::clone(offered));
    }

    /// Sees a release without acquiring it, which a later fence of this reach would do.
    pub fn observe(&mut self, at: Origin, offered: &Knowledge, reach: Reach) {
        self.acquire_weakly(at, offered);
        join_into(&mut self.warps[at.warp].observed[reach as usize], at.lanes, offered);
    }

    pub fn acquire_fence(&mut self, at: Origin, reach: Reach) {
        let WarpKnowledge { known, observed, .. } = &mut self.warps[at.warp];
        for reach in reach.and_narrower() {
            let observed = &mut observed[reach as usize];
            observed.parts(at.lanes).for_each(|(lanes, offered)| join_into(known, lanes, offered));
            observed.clear(at.lanes);
        }
    }

    pub fn release_fence(&mut self, at: Origin, reach: Reach) {
        self.note_own(at, Work::Ordinary, None);
        for (lanes, view) in self.views(at).collect::<Vec<_>>() {
            for reach in reach.and_narrower() {
                self.warps[at.warp].fenced[reach as usize].set(lanes, view.clone());
            }
        }
    }

    pub fn proxy_fence(&mut self, at: Origin, fence: Ties) {
        self.note_own(at, Work::Ordinary, None);
        let WarpKnowledge { known, own, .. } = &mut self.warps[at.warp];
        let before = Arc::clone(own);
        Arc::make_mut(own).join_fenced(&before, at.lanes, fence);
        known
            .update(at.lanes, |known| Arc::new(known.map(|k| k.fenced(fence)).unwrap_or_default()));
    }

    /// Each lane learns that its own work has ended: all so far, or what began before a time.
    pub fn note_own(&mut self, at: Origin, work: Work, before: Option<Time>) {
        let mut fact = self.done(work, at);
        fact.before = before.unwrap_or(fact.before);
        Arc::make_mut(&mut self.warps[at.warp].own).learn(fact);
    }

    /// The fact that all such work which these lanes have begun has ended.
    pub fn done(&mut self, work: Work, at: Origin) -> Fact {
        let strand = Strand::of(work, at.warp);
        Fact { strand, lanes: at.lanes, before: self.tick(), ties: Ties::VISIBLE }
    }

    /// What at least one thread of a block knows.
    pub fn known_to_any(&self, rank: usize) -> Clock {
        let (mut all, mut added) = (Knowledge::default(), None);
        for warp in (rank * BLOCK_WARPS..self.warps.len()).take(BLOCK_WARPS) {
            added = self.release_known(Origin { warp, lanes: ALL_LANES, pc: 0 }, &mut all, added);
        }
        all.clock
    }
}

fn join_into(known: &mut ByLane<Arc<Knowledge>>, lanes: Mask, offered: &Knowledge) {
    known.update(lanes, |known| {
        let mut joined = known.map(|known| Knowledge::clone(known)).unwrap_or_default();
        joined.join(offered);
        known.filter(|known| ***known == joined).cloned().unwrap_or_else(|| Arc::new(joined))
    });
}
