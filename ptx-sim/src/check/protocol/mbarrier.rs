//! What each mbarrier instruction releases, acquires and relies on.

use std::borrow::Cow;
use std::collections::BTreeMap;

use ptx_dsl_ir::{Op, Semantics};

use super::ledger::Ledger;
use super::words::Trouble;
use crate::agents::Signal;
use crate::check::history::{Deed, Kind, Path};
use crate::check::order::{Knowledge, Reach, Threads, Work};
use crate::check::{Checker, Reporter};
use crate::lanes::{self, ALL_LANES};
use crate::memory::{Place, Space};
use crate::stop::Origin;
use crate::sync::Mbarrier;
use crate::{Class, Location};

/// By address.
#[derive(Default)]
pub(crate) struct Ledgers {
    live: BTreeMap<u64, Ledger>,
    started: u64,
}

/// Lanes that arrive in one phase.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub origin: Origin,
    pub address: u64,
    pub phase: u64,
    /// The sum of their `expect_tx`.
    pub bytes: Option<u64>,
}

/// A wait's question and its answer.
#[derive(Clone, Copy)]
pub(crate) struct Asked {
    pub by_parity: bool,
    pub passed: bool,
}

/// An mbarrier that some lanes use, in the phase in which they do.
struct Use<'c, 'k> {
    ledger: &'c mut Ledger,
    threads: &'c mut Threads,
    reporter: &'c mut Reporter<'k>,
    at: Origin,
}

impl Use<'_, '_> {
    fn report(&mut self, trouble: Trouble) {
        self.ledger.report(trouble, self.reporter);
    }

    /// Checks that the lanes could not have counted towards the phase before.
    fn check_phase(&mut self, is_copy: bool) {
        if let Some((phase, earlier)) = self.ledger.unknown_end(1, self.at, self.threads) {
            let (at, bytes) = (self.at, phase.bytes()[0]);
            self.report(match is_copy && bytes > 0 {
                true => Trouble::StrayCopy { copy: at, earlier, bytes },
                false => Trouble::EarlySignal { signal: at, earlier },
            });
        }
    }

    fn expect(&mut self, bytes: u64) {
        self.ledger.current.expectations.push((self.at, bytes));
    }

    /// `releases` is the reach of its own release, unless it is relaxed.
    fn arrive(&mut self, releases: Option<Reach>) {
        let Ledger { address, current, offered, offered_widely, .. } = self.ledger;
        current.arrivals.push(self.threads.event(self.at));
        let mut released = Knowledge::default();
        self.threads.release(self.at, &mut released);
        current.arrived.join_weakly(&released.clock);
        let at_reach = |reach| match releases >= Some(reach) {
            true => Some(Cow::Borrowed(&released)),
            false => self.threads.released_by_fences(self.at, reach).map(Cow::Owned),
        };
        let is_local = Place::shared(*address).rank() == self.at.rank();
        if let Some(knowledge) = at_reach(Reach::Block).filter(|_| is_local) {
            offered.join(&knowledge);
        }
        if !is_local || releases.is_none() {
            offered.join_weakly(&released);
        }
        if let Some(knowledge) = at_reach(Reach::Cluster).filter(|_| !is_local) {
            offered_widely.get_or_insert_default().join(&knowledge);
        }
    }
}

impl<'k> Checker<'k> {
    pub fn init_mbarrier(&mut self, at: Origin, address: u64, count: u32) {
        let (init, start) = (self.threads.event(at), self.ledgers.started << u32::BITS);
        self.ledgers.started += 1;
        let mut rival = (at.lanes.count_ones() > 1).then_some(at);
        if let Some(ledger) = self.ledgers.live.get_mut(&address) {
            let first = ledger.inits[0];
            let is_unordered = self.threads.unordered(at, first).is_some();
            if is_unordered && ledger.uses.0.is_empty() && ledger.count == count {
                rival = rival.or(Some(first.origin));
                ledger.inits.push(init);
            } else {
                let unordered = ledger.uses.0.iter().find(|&&used| !self.threads.follows(at, used));
                let trouble = match unordered {
                    Some(used) => Trouble::BeforeInit { at: used.origin, init: at },
                    None => Trouble::InitOfLive { init: at, first: first.origin },
                };
                ledger.report(trouble, &mut self.reporter);
                ledger.restart(start, count, init);
            }
        } else {
            self.write_mbarrier_bytes(at, address);
            self.shared.mark_mbarrier(address, true);
            self.ledgers.live.insert(address, Ledger::new(address, start, count, init));
        }
        if let Some(rival) = rival {
            self.reporter.repeated_init(address, at, rival);
        }
    }

    pub fn invalidate_mbarrier(&mut self, at: Origin, mbarrier: &Mbarrier) {
        let address = mbarrier.address();
        let Some(using) = self.using(at, address, mbarrier.phase()) else { return };
        let Use { ledger, threads, reporter, .. } = using;
        let is_in_flight =
            |&(_, phase): &(Origin, u64)| !threads.has_ended(at, ledger.stamp(phase), ALL_LANES);
        let load = ledger.last_load.filter(is_in_flight).map(|(load, _)| load);
        let used = ledger.uses.0.iter().find(|&&used| !threads.follows(at, used));
        if let Some(user) = used.map(|used| used.origin).or(load) {
            ledger.report(Trouble::AfterInvalidation { at: user, invalidation: at }, reporter);
        }
        self.ledgers.live.remove(&address);
        self.shared.mark_mbarrier(address, false);
        self.write_mbarrier_bytes(at, address);
        self.shared.mark_mbarrier(address, false);
    }

    pub fn arrive(&mut self, arrival: Arrival) {
        self.note_release(arrival.origin);
        let releases = self.ordering(arrival.origin);
        let Some(mut using) = self.using(arrival.origin, arrival.address, arrival.phase) else {
            return;
        };
        using.check_phase(false);
        arrival.bytes.into_iter().for_each(|bytes| using.expect(bytes));
        using.arrive(releases);
    }

    /// `mbarrier.expect_tx`
    pub fn expect_bytes(&mut self, at: Origin, mbarrier: &Mbarrier, bytes: u64) {
        let Some(mut using) = self.using(at, mbarrier.address(), mbarrier.phase()) else { return };
        using.check_phase(false);
        // Bytes that this warp has asked for and nobody has sent yet hold the phase open.
        let current = &mut using.ledger.current;
        let [expected, delivered] = current.bytes();
        let has_asked = current.expectations.iter().any(|(origin, _)| origin.warp == at.warp);
        if !has_asked || expected <= delivered {
            current.claims.push(using.threads.event(at));
        }
        using.expect(bytes);
    }

    /// `mbarrier.complete_tx`
    pub fn complete_bytes(&mut self, at: Origin, mbarrier: &Mbarrier, bytes: u64) {
        self.send_bytes(at, mbarrier, bytes);
    }

    /// An operation that writes bytes, and then reports them to an mbarrier.
    pub fn start_signalling(&mut self, at: Origin, mbarrier: &Mbarrier, signal: &Signal) {
        let maps_read = self.maps_read_by(at);
        let Some(ledger) = self.send_bytes(at, mbarrier, signal.bytes()) else { return };
        maps_read.into_iter().for_each(|fact| ledger.offered.clock.learn(fact));
        ledger.last_load = Some((at, ledger.number));
        let stamp = ledger.stamp(ledger.number);
        match signal {
            Signal::Load(transfer) => self.enter_bulk_load(at, transfer, stamp),
            Signal::Send(parcel) => self.enter_parcel(at, parcel, stamp),
            Signal::Arrive => {}
        }
    }

    fn send_bytes(&mut self, at: Origin, mbarrier: &Mbarrier, bytes: u64) -> Option<&mut Ledger> {
        let mut using = self.using(at, mbarrier.address(), mbarrier.phase())?;
        using.check_phase(true);
        let ledger = using.ledger;
        ledger.current.deliveries.push((at, bytes));
        ledger.current.has_agents = true;
        using.threads.release_weakly(at, &mut ledger.offered);
        Some(ledger)
    }

    /// `fence.mbarrier_init`: after it, even a relaxed operation publishes the earlier `init`s.
    pub(in crate::check) fn publish_mbarriers(&mut self, at: Origin) {
        for ledger in self.ledgers.live.values_mut().filter(|ledger| ledger.publication.is_none()) {
            let follows = |&lane: &usize| {
                ledger
                    .inits
                    .iter()
                    .all(|&init| self.threads.unordered(at.lane(lane), init).is_none())
            };
            let lanes = lanes::each(at.lanes).filter(follows).fold(0, |all, lane| all | 1 << lane);
            ledger.publication = (lanes != 0).then(|| self.threads.event(Origin { lanes, ..at }));
        }
    }

    /// `cp.async.mbarrier.arrive`. It releases the lanes' copies, and not their other work.
    pub fn arrive_on_copies(&mut self, at: Origin, mbarrier: &Mbarrier, is_counted: bool) {
        let Some(mut using) = self.using(at, mbarrier.address(), mbarrier.phase()) else { return };
        using.check_phase(false);
        if is_counted {
            using.arrive(None);
        } else {
            using.ledger.current.claims.push(using.threads.event(at));
        }
        using.ledger.current.has_agents = true;
        using.ledger.offered.clock.learn(using.threads.done(Work::Copy, at));
    }

    /// Call after an instruction has changed an mbarrier.
    pub fn review_mbarrier(&mut self, at: Origin, mbarrier: &Mbarrier) {
        let Some(ledger) = self.ledgers.live.get_mut(&mbarrier.address()) else { return };
        if mbarrier.is_overbooked() {
            ledger.report(Trouble::SurplusArrivals { at }, &mut self.reporter);
        }
        ledger.catch_up(mbarrier.phase(), &mut self.reporter);
        if mbarrier.lacks_only_agents() {
            ledger.check_bytes(&mut self.reporter);
        }
    }

    pub fn wait_on_mbarrier(&mut self, at: Origin, mbarrier: &Mbarrier, asked: Asked) {
        let acquires = self.ordering(at);
        let Some(mut using) = self.using(at, mbarrier.address(), mbarrier.phase()) else { return };
        let back = 1 + u64::from(asked.passed);
        if asked.by_parity
            && let Some((_, earlier)) = using.ledger.unknown_end(back, at, using.threads)
        {
            let phase = using.ledger.number - back;
            using.report(Trouble::EarlyWait { wait: at, earlier, phase });
        }
        if !asked.passed {
            return;
        }
        let Use { ledger, threads, .. } = using;
        if ledger.waits.put(threads.event(at)) {
            ledger.repeated_wait = Some((at, ledger.number));
        }
        ledger.observed = ledger.number;
        let (near, wide) = &ledger.completed;
        for (reach, offered) in [(Reach::Block, Some(near)), (Reach::Cluster, wide.as_ref())] {
            match offered {
                Some(offered) if acquires >= Some(reach) => threads.acquire(at, offered),
                Some(offered) => threads.observe(at, offered, reach),
                None => {}
            }
        }
    }

    /// An instruction other than a copy of it takes the token of this mbarrier.
    pub fn compute_with_token(&mut self, at: Origin, address: u64) {
        if let Some(ledger) = self.ledgers.live.get_mut(&address) {
            ledger.report(Trouble::Token { at }, &mut self.reporter);
        }
    }

    /// What has been done in an mbarrier's current phase, for the report of a deadlock.
    pub fn mbarrier_history(&self, mbarrier: &Mbarrier) -> Vec<Location> {
        let ledger = self.ledgers.live.get(&mbarrier.address());
        let ledger = ledger.filter(|ledger| ledger.number == mbarrier.phase());
        ledger.map_or_else(Vec::new, |ledger| self.reporter.wording(Class::Deadlock).phase(ledger))
    }

    pub(in crate::check) fn access_to_mbarrier(&mut self, at: Origin, address: u64) {
        if let Some((_, ledger)) = self.ledgers.live.range_mut(..=address).next_back() {
            ledger.report(Trouble::AccessAsData { at }, &mut self.reporter);
        }
    }

    pub(super) fn close_ledgers(&mut self) {
        self.ledgers.live.values_mut().for_each(|ledger| ledger.close(&mut self.reporter));
    }

    fn using(&mut self, at: Origin, address: u64, phase: u64) -> Option<Use<'_, 'k>> {
        self.visit(at, address);
        let Self { ledgers, threads, reporter, .. } = self;
        let ledger = ledgers.live.get_mut(&address)?;
        if let Some((at, init)) = ledger.inits.iter().find_map(|&init| threads.unordered(at, init))
            && !ledger.publication.is_some_and(|fence| threads.follows(at, fence))
        {
            ledger.report(Trouble::BeforeInit { at, init }, reporter);
        }
        ledger.uses.put(threads.event(at));
        ledger.catch_up(phase, reporter);
        Some(Use { ledger, threads, reporter, at })
    }

    /// So that a race with what else the bytes hold, before or after, is found.
    fn write_mbarrier_bytes(&mut self, at: Origin, address: u64) {
        let at = at.lane(lanes::first(at.lanes));
        let (kind, stamp) =
            (Kind::weak(Deed::Write, Path::Ordinary), self.threads.stamp(Work::Ordinary, at.warp));
        self.enter_ranges(
            at,
            Space::Shared,
            [(address, size_of::<u64>())].into_iter(),
            kind,
            stamp,
        );
    }

    /// The reach of an arrival's release or a wait's acquire, unless it is relaxed.
    fn ordering(&self, at: Origin) -> Option<Reach> {
        let Some(
            Op::MbarrierArrive { semantics, scope, .. }
            | Op::MbarrierArriveDrop { semantics, scope, .. }
            | Op::MbarrierTestWait { semantics, scope, .. }
            | Op::MbarrierTryWait { semantics, scope, .. },
        ) = self.op(at)
        else {
            return None;
        };
        (semantics != Some(Semantics::Relaxed)).then(|| scope.map_or(Reach::Block, Reach::of))
    }
}
