//! Groups of asynchronous copies, and the copies that nothing waits for.

use std::collections::{BTreeMap, VecDeque};

use crate::Class;
use crate::agents::{GroupKind, Stage};
use crate::check::Checker;
use crate::check::order::{Clock, Stamp, Strand, Ties, Time, Work};
use crate::lanes::{self, Mask, WARP_SIZE};
use crate::stop::Origin;

#[derive(Default)]
pub(crate) struct Groups {
    /// When each lane of a warp committed those groups of a kind that may be in flight.
    commits: BTreeMap<(usize, GroupKind), [VecDeque<Time>; WARP_SIZE]>,
    /// The last work on each strand that each set of lanes began.
    begun: BTreeMap<(Strand, usize, Mask), (Origin, Stamp)>,
}

impl Checker<'_> {
    /// Notes work that must be waited for before the block exits.
    pub(in crate::check) fn begin(&mut self, origin: Origin, stamp: Stamp) -> Stamp {
        self.groups.begun.insert((stamp.strand, origin.warp, origin.lanes), (origin, stamp));
        stamp
    }

    pub fn commit_group(&mut self, at: Origin, kind: GroupKind) {
        let (time, commits) = (self.threads.tick(), self.groups.commits.entry((at.warp, kind)));
        let commits = commits.or_default();
        lanes::each(at.lanes).for_each(|lane| commits[lane].push_back(time));
    }

    /// The lanes have waited for all but their `newest` groups to reach `stage`.
    pub fn wait_groups(&mut self, at: Origin, kind: GroupKind, newest: usize, stage: Stage) {
        let Some(commits) = self.groups.commits.get_mut(&(at.warp, kind)) else { return };
        let mut ended = [0; WARP_SIZE];
        for lane in lanes::each(at.lanes) {
            let count = commits[lane].len().saturating_sub(newest);
            ended[lane] = count.checked_sub(1).map_or(0, |last| commits[lane][last]);
            if stage == Stage::Complete {
                commits[lane].drain(..count);
            }
        }
        let works: &[Work] = match (kind, stage) {
            (GroupKind::CpAsync, _) => &[Work::Copy],
            (GroupKind::Bulk, Stage::SourceRead) => &[Work::BulkRead],
            (GroupKind::Bulk, Stage::Complete) => &[Work::BulkRead, Work::BulkWrite],
        };
        for (before, lanes) in lanes::by_value(ended, at.lanes).filter(|&(time, _)| time > 0) {
            let reads_maps = kind == GroupKind::Bulk && self.maps.exist();
            for &work in works.iter().chain(reads_maps.then_some(&Work::MapRead)) {
                self.threads.note_own(Origin { lanes, ..at }, work, Some(before));
            }
        }
    }

    /// Call once all the cluster's threads have exited.
    pub fn exit(&mut self) {
        self.close_ledgers();
        self.close_products();
        self.finish_trigger();
        let ranks = self.reporter.grid.ranks;
        if ranks == 1 && self.groups.begun.is_empty() {
            return;
        }
        for rank in 0..ranks {
            let known = self.threads.known_to_any(rank);
            self.check_visits(rank, &known);
            self.check_in_flight(rank, &known);
        }
    }

    /// `known` is what the threads of a block knew when they exited.
    fn check_in_flight(&mut self, rank: usize, known: &Clock) {
        for &(origin, stamp) in self.groups.begun.values().filter(|begun| begun.0.rank() == rank) {
            let lanes = origin.lanes & !known.lanes(stamp, Ties::ENDED);
            if lanes == 0 {
                continue;
            }
            let (what, help) = match stamp.strand {
                Strand::Mbarrier(_) => (
                    "a copy to another block may still be reading",
                    "have that block wait for it, and then run the cluster's barrier",
                ),
                Strand::Warp(Work::Copy, _) => (
                    "a `cp.async` may still be writing",
                    "call `cp_async::wait_all()` (`cp.async.wait_all`) before the thread exits",
                ),
                _ => (
                    "a bulk store may still be reading",
                    "commit its group, and call `bulk::wait_sources_read(0)` \
                     (`cp.async.bulk.wait_group.read 0`) before the thread exits",
                ),
            };
            self.reporter.add(Class::InFlightAtExit, [origin.pc; 2], |words| {
                words
                    .finding(format!("{what} shared memory when its block exits"), help)
                    .at(words
                        .location(Origin { lanes, ..origin }, "starts it, and no wait covers it"))
                    .note("the next block can be given that memory at once")
            });
        }
    }
}
