//! The history of one mbarrier, and whether every legal schedule would give it the same phases.
//!
//! That holds if nobody touches a phase without knowing that the one before has ended, and if a
//! phase cannot end before all waits for the one before have passed.

use super::words::Trouble;
use crate::check::Reporter;
use crate::check::order::{Clock, Event, Fact, Knowledge, Stamp, Strand, Threads, Ties, Time};
use crate::lanes::ALL_LANES;
use crate::stop::Origin;

/// What was done in one phase.
#[derive(Default)]
pub(super) struct Phase {
    pub arrivals: Vec<Event>,
    /// What the arrivals knew.
    pub arrived: Clock,
    /// What makes it wait for more, without arriving.
    pub claims: Vec<Event>,
    pub expectations: Vec<(Origin, u64)>,
    pub deliveries: Vec<(Origin, u64)>,
    /// Whether it ends at a moment that no thread decides.
    pub has_agents: bool,
}

impl Phase {
    /// The bytes that it expects, and those that are on their way or have come.
    pub fn bytes(&self) -> [u64; 2] {
        [&self.expectations, &self.deliveries].map(|list| list.iter().map(|entry| entry.1).sum())
    }
}

pub(super) struct Ledger {
    pub address: u64,
    /// The time of phase 0, which is after all the phases of earlier mbarriers.
    start: Time,
    pub count: u32,
    pub inits: Vec<Event>,
    pub uses: Latest,
    /// The number of the current phase.
    pub number: u64,
    pub current: Phase,
    /// The two before it, latest first.
    ended: [Phase; 2],
    /// A `fence.mbarrier_init` after those.
    pub publication: Option<Event>,
    /// What has been released to it within its block, and that the rest has happened.
    pub offered: Knowledge,
    /// What has been released to it at cluster scope.
    pub offered_widely: Option<Knowledge>,
    /// Those two as they were when the last phase ended.
    pub completed: (Knowledge, Option<Knowledge>),
    /// The waits that have passed since the last phase ended.
    pub waits: Latest,
    /// How many phases some wait has seen end.
    pub observed: u64,
    /// The last bulk load, and the phase that it signals.
    pub last_load: Option<(Origin, u64)>,
    /// The last wait that passed again, and the phase that was current.
    pub repeated_wait: Option<(Origin, u64)>,
    /// After one finding, its phases mean little.
    is_broken: bool,
}

/// The last event of each set of lanes.
#[derive(Default)]
pub(super) struct Latest(pub Vec<Event>);

impl Latest {
    /// Returns whether those lanes had one already.
    pub fn put(&mut self, event: Event) -> bool {
        let who = |event: &Event| (event.origin.warp, event.origin.lanes);
        let known = self.0.iter_mut().find(|known| who(known) == who(&event));
        let is_known = known.map(|known| *known = event).is_some();
        self.0.extend((!is_known).then_some(event));
        is_known
    }
}

impl Ledger {
    pub fn new(address: u64, start: Time, count: u32, init: Event) -> Self {
        Self {
            address,
            start,
            count,
            inits: vec![init],
            uses: Latest::default(),
            number: 0,
            current: Phase::default(),
            ended: Default::default(),
            offered: Knowledge::default(),
            offered_widely: None,
            publication: None,
            completed: Default::default(),
            waits: Latest::default(),
            observed: 0,
            last_load: None,
            repeated_wait: None,
            is_broken: false,
        }
    }

    /// The stamp of the loads that signal a phase.
    pub fn stamp(&self, phase: u64) -> Stamp {
        Stamp { strand: Strand::Mbarrier(self.address as u32), time: self.start + phase }
    }

    /// An `init` while it is live.
    pub fn restart(&mut self, start: Time, count: u32, init: Event) {
        *self = Self { is_broken: self.is_broken, ..Self::new(self.address, start, count, init) };
    }

    /// The last arrival by some of these lanes, unless that is long past.
    pub fn last_arrival(&self, by: Origin) -> Option<Origin> {
        let phases = [&self.current, &self.ended[0]].into_iter();
        let mut origins =
            phases.flat_map(|phase| phase.arrivals.iter().rev()).map(|event| event.origin);
        origins.find(|origin| origin.warp == by.warp && origin.lanes & by.lanes != 0)
    }

    pub fn report(&mut self, trouble: Trouble, reporter: &mut Reporter) {
        if !self.is_broken && !reporter.grid.options.allows(trouble.class()) {
            self.is_broken = true;
            reporter.mbarrier_trouble(self, trouble);
        }
    }

    /// Ends phases until this one is current.
    pub fn catch_up(&mut self, number: u64, reporter: &mut Reporter) {
        while self.number < number {
            self.check_bytes(reporter);
            let Phase { arrivals, arrived, claims, .. } = &self.current;
            let last = arrivals.last().map(|event| event.origin);
            let is_late = |claim: &&Event| {
                claim.origin.lanes & !arrived.lanes(claim.stamp(), Ties::ENDED) != 0
            };
            let claim = claims.iter().find(is_late);
            let wait = self.waits.0.iter().find(|wait| !wait.is_in(&self.offered.clock));
            let trouble = last.and_then(|arrival| {
                let late = claim.map(|claim| Trouble::LateClaim { claim: claim.origin, arrival });
                late.or(wait.map(|wait| Trouble::MissedPhase { wait: wait.origin, arrival }))
            });
            trouble.into_iter().for_each(|trouble| self.report(trouble, reporter));

            self.number += 1;
            let Stamp { strand, time: before } = self.stamp(self.number);
            self.offered.clock.learn(Fact {
                strand,
                lanes: ALL_LANES,
                before,
                ties: Ties::VISIBLE,
            });
            self.completed = (self.offered.clone(), self.offered_widely.clone());
            self.ended.swap(0, 1);
            self.ended[0] = std::mem::take(&mut self.current);
            self.waits.0.clear();
        }
    }

    /// Call once the current phase has all its arrivals.
    pub fn check_bytes(&mut self, reporter: &mut Reporter) {
        let [expected, delivered] = self.current.bytes();
        if delivered > expected {
            self.report(Trouble::SurplusBytes, reporter);
        }
    }

    /// If lanes do not know that the phase `back` before the current one has ended: that phase, and
    /// one of its arrivals or copies.
    pub fn unknown_end(
        &self,
        back: u64,
        at: Origin,
        threads: &Threads,
    ) -> Option<(&Phase, Option<Origin>)> {
        let stamp = self.stamp(self.number.checked_sub(back)?);
        if threads.has_ended(at, stamp, ALL_LANES) {
            return None;
        }
        let phase = &self.ended[back as usize - 1];
        let arrival = phase.arrivals.iter().find(|&&arrival| !threads.follows(at, arrival));
        let copy = phase.deliveries.last().map(|delivery| delivery.0);
        let witness = arrival.map(|event| event.origin).or(copy);
        let last = phase.arrivals.last().map(|event| event.origin);
        (phase.has_agents || arrival.is_some()).then_some((phase, witness.or(last)))
    }

    /// Checks that nothing can signal it any more.
    pub fn close(&mut self, reporter: &mut Reporter) {
        if let Some((load, phase)) = self.last_load.filter(|&(_, phase)| phase >= self.observed) {
            let stale = self.repeated_wait.filter(|&(_, current)| current == self.observed);
            let trouble = match stale {
                Some((wait, _)) => Trouble::StaleWait { wait, load, phase },
                None => Trouble::UnobservedLoad { load, phase },
            };
            self.report(trouble, reporter);
        }
    }
}
