//! The cluster's barrier, and the rule that a block's memory exists only while the block runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use ptx_dsl_ir::{Op, Semantics};

use crate::Class;
use crate::check::order::{Clock, Event, Knowledge, Reach};
use crate::check::{Checker, Reporter};
use crate::lanes::Mask;
use crate::memory::Place;
use crate::stop::Origin;

#[derive(Default)]
pub(crate) struct Peers {
    offered: Knowledge,
    /// What the last round of the barrier released.
    completed: Arc<Knowledge>,
    /// The last access by each set of lanes to each other block, and its address.
    visits: BTreeMap<(usize, usize, Mask), (Event, u64)>,
    /// Where the last thread of each block exited.
    exits: BTreeMap<usize, Origin>,
}

impl Checker<'_> {
    pub fn arrive_in_cluster(&mut self, at: Origin) {
        let is_relaxed = matches!(
            self.op(at),
            Some(Op::ClusterArrive { semantics: Some(Semantics::Relaxed), .. })
        );
        let offered = &mut self.peers.offered;
        if !is_relaxed {
            return self.threads.release(at, offered);
        }
        self.threads.release_weakly(at, offered);
        if let Some(fenced) = self.threads.released_by_fences(at, Reach::Cluster) {
            offered.join(&fenced);
        }
    }

    pub fn end_cluster_round(&mut self) {
        self.peers.completed = Arc::new(std::mem::take(&mut self.peers.offered));
    }

    pub fn pass_cluster_barrier(&mut self, at: Origin) {
        self.threads.acquire(at, &self.peers.completed);
    }

    pub fn note_exit(&mut self, at: Origin) {
        self.peers.exits.insert(at.rank(), at);
    }

    /// Call for each access to shared memory that may be another block's.
    pub(in crate::check) fn visit(&mut self, at: Origin, address: u64) {
        let rank = Place::shared(address).rank();
        if rank == at.rank() {
            return;
        }
        let visit = (self.threads.event(at), address);
        let is_first = self.peers.visits.insert((rank, at.warp, at.lanes), visit).is_none();
        if is_first && !self.threads.knows_of_block(at, rank) {
            self.reporter.absent_block(at, address, None);
        }
    }

    /// `known` is what the threads of a block knew when they exited.
    pub(super) fn check_visits(&mut self, rank: usize, known: &Clock) {
        let visits = self.peers.visits.iter().filter(|((target, ..), _)| *target == rank);
        for (_, &(event, address)) in visits.filter(|(_, (event, _))| !event.is_in(known)) {
            self.reporter.absent_block(event.origin, address, self.peers.exits.get(&rank).copied());
        }
    }
}

impl Reporter<'_> {
    /// Without an exit, the block may not have started.
    fn absent_block(&mut self, at: Origin, address: u64, exit: Option<Origin>) {
        self.add(Class::BlockLifetime, [at.pc, exit.unwrap_or(at).pc], |words| {
            let place = Place::shared(address);
            let (element, owner) = (words.grid.element(place), words.grid.block_name(words.cluster, place.rank()));
            let (state, help) = match exit {
                Some(_) => ("have exited", "have all threads run the cluster's barrier before they exit; a relaxed arrival is enough"),
                None => ("not have started", "call `cluster::sync()` (`barrier.cluster`) before the first access to another block"),
            };
            let message = format!("`{element}` in the shared memory of {owner} is accessed when that block may {state}");
            let mut finding = words.finding(message, help).about(element).at(words.location(at, "accesses it"));
            finding.locations.extend(exit.map(|exit| words.location(exit, "exits, with no order after that")));
            finding.note("a block's shared memory exists only while the block runs")
        });
    }
}
