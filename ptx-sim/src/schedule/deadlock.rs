//! Says who waits for what when nothing can run.

use super::Grid;
use crate::check::Checker;
use crate::lanes::{self, Mask};
use crate::memory::Place;
use crate::report::numbered;
use crate::stop::Origin;
use crate::sync::{Barriers, ClusterBarrier, Mbarriers};
use crate::warp::{Reason, Sight, Waiting, Warp};
use crate::{Class, Element, Finding, Location};

/// How many groups of waiting threads a finding shows.
const SHOWN: usize = 8;

/// What a thread can wait for. An address is an mbarrier's.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Awaited {
    Init(u64),
    Phase(u64),
    /// The lanes that have not come.
    Lanes(Mask),
    Change(Place, u64),
    Barrier(u32),
    ClusterBarrier,
    Registers(u32),
    Warpgroup,
}

/// Threads of one block that wait at one instruction for one thing.
pub(super) struct Waiter {
    awaited: Awaited,
    location: Location,
    /// What they wait for, and what is missing.
    description: String,
    element: Option<Element>,
    history: Vec<Location>,
}

/// A cluster in which nothing can run.
pub(super) struct Stalled<'a> {
    pub grid: &'a Grid<'a>,
    pub cluster: u64,
    pub barriers: &'a [Barriers],
    pub cluster_barrier: &'a ClusterBarrier,
    pub mbarriers: &'a Mbarriers,
    pub checker: Option<&'a Checker<'a>>,
}

impl Stalled<'_> {
    pub fn waiters(&self, warps: &[Warp]) -> Vec<Waiter> {
        let mut groups: Vec<(Awaited, Vec<Origin>)> = Vec::new();
        for warp in warps {
            for (origin, awaited) in warp.paths.waiting.iter().flat_map(|w| causes(warp, w)) {
                match groups.iter_mut().find(|group| {
                    group.0 == awaited
                        && (group.1[0].pc, group.1[0].rank()) == (origin.pc, origin.rank())
                }) {
                    Some(group) => group.1.push(origin),
                    None => groups.push((awaited, vec![origin])),
                }
            }
        }
        groups.iter().map(|(awaited, origins)| self.waiter(*awaited, origins)).collect()
    }

    fn waiter(&self, awaited: Awaited, origins: &[Origin]) -> Waiter {
        let element = match awaited {
            Awaited::Init(address) | Awaited::Phase(address) => {
                Some(self.grid.element(Place::shared(address)))
            }
            Awaited::Change(place, _) => Some(self.grid.element(place)),
            _ => None,
        };
        let name = element.as_ref().map_or_else(String::new, |element| format!("`{element}`"));
        let mbarrier = match awaited {
            Awaited::Phase(address) => self.mbarriers.find(address),
            _ => None,
        };
        let description = match (awaited, mbarrier) {
            (_, Some(mbarrier)) => mbarrier.describe(&name),
            (Awaited::Init(_) | Awaited::Phase(_), None) => {
                format!("the mbarrier {name}, which is not initialised, or no longer")
            }
            (Awaited::Lanes(missing), _) => {
                let lanes: Vec<u32> = lanes::each(missing).map(|lane| lane as u32).collect();
                format!("{} of the warp to reach the same operation", numbered("lane", &lanes))
            }
            (Awaited::Change(_, value), _) => format!("{name} to change from {value}"),
            (Awaited::Barrier(id), _) => self.barriers[origins[0].rank()].describe(id),
            (Awaited::ClusterBarrier, _) => self.cluster_barrier.describe(),
            (Awaited::Warpgroup, _) => "the rest of the warpgroup to start a `wgmma`".to_owned(),
            (Awaited::Registers(count), _) => {
                format!("other warps to give up {count} registers for each thread")
            }
        };
        let location =
            self.grid.location(self.cluster, origins, &format!("waits for {description}"));
        let history = self.checker.zip(mbarrier).map(|(checker, it)| checker.mbarrier_history(it));
        Waiter { awaited, location, description, element, history: history.unwrap_or_default() }
    }
}

/// The instructions at which a path's lanes wait, and for what.
fn causes(warp: &Warp, Waiting { path, reason }: &Waiting) -> Vec<(Origin, Awaited)> {
    let awaited = match reason {
        Reason::Barrier(id) => Awaited::Barrier(*id),
        Reason::ClusterBarrier => Awaited::ClusterBarrier,
        Reason::Registers(count) => Awaited::Registers(*count),
        Reason::Warpgroup(_) => Awaited::Warpgroup,
        Reason::Init(address) => Awaited::Init(*address),
        Reason::Peers(members) => {
            let here = warp.paths.waiting.iter().filter(|other| other.path.pc == path.pc);
            let present = here.fold(0, |lanes, other| lanes | other.path.lanes);
            Awaited::Lanes(members & warp.paths.live & !present)
        }
        Reason::Change(watches) => {
            let causes = watches.iter().filter(|watch| watch.failed).map(|watch| {
                let awaited = match watch.sight {
                    Sight::Mbarrier { address, .. } => Awaited::Phase(address),
                    Sight::Memory { place, value, .. } => Awaited::Change(place, value),
                };
                (
                    Origin { warp: warp.index, lanes: watch.lanes & path.lanes, pc: watch.pc },
                    awaited,
                )
            });
            return causes.collect();
        }
    };
    vec![(Origin { warp: warp.index, lanes: path.lanes, pc: path.pc }, awaited)]
}

/// `waiters` is not empty.
pub(super) fn finding(mut waiters: Vec<Waiter>, blocks_not_started: u64) -> Finding {
    // Threads at a barrier mostly wait for those that wait for something else.
    waiters.sort_by_key(|waiter| match waiter.awaited {
        Awaited::Init(_) | Awaited::Registers(_) => 0,
        Awaited::Phase(_) | Awaited::Change(..) => 1,
        Awaited::Lanes(_) | Awaited::Warpgroup => 2,
        Awaited::Barrier(_) => 3,
        Awaited::ClusterBarrier => 4,
    });
    let mut places = std::collections::HashSet::new();
    let groups = waiters.len();
    waiters.retain(|waiter| {
        places.insert((waiter.location.site.ptx_line, waiter.description.clone()))
    });
    waiters.truncate(SHOWN);

    let first = &waiters[0];
    let (class, help) = match first.awaited {
        Awaited::Init(_) => (
            Class::MbarrierLifetime,
            "let one thread run `init`, then call `sync_threads()` (`bar.sync`) before any other uses it",
        ),
        Awaited::Phase(_) => (
            Class::Deadlock,
            "make the count that of the arrivals in a phase, and expect exactly the bytes that are \
             copied; `expect_tx` alone does not arrive, `arrive_expect_tx` does",
        ),
        Awaited::ClusterBarrier => {
            (Class::Deadlock, "have every thread of the cluster arrive, and then wait")
        }
        Awaited::Warpgroup => {
            (Class::WarpgroupDivergence, "have all four warps run each `wgmma` instruction")
        }
        Awaited::Registers(_) => (
            Class::RegisterBudget,
            "make the warpgroups' budgets add up to no more than they have at entry",
        ),
        Awaited::Change(..) => (Class::Deadlock, "make sure that a thread which can run writes it"),
        Awaited::Lanes(_) => {
            (Class::Deadlock, "have all the lanes of the mask run it, with the same mask")
        }
        Awaited::Barrier(_) => {
            (Class::Deadlock, "have as many threads arrive as the barrier counts")
        }
    };
    let message = format!("no thread can go on: some wait for {}", first.description);
    let mut finding =
        Finding { element: first.element.clone(), ..Finding::new(class, message, help) };
    finding.locations.extend(waiters.iter().map(|waiter| waiter.location.clone()));
    for location in waiters.iter().flat_map(|waiter| &waiter.history) {
        if finding.locations.iter().all(|known| known.site.ptx_line != location.site.ptx_line) {
            finding.locations.push(location.clone());
        }
    }
    if groups > waiters.len() {
        finding
            .notes
            .push(format!("this shows {} of {groups} groups of waiting threads", waiters.len()));
    }
    if blocks_not_started > 0 {
        let note = format!(
            "{blocks_not_started} blocks cannot start, because those that wait fill the GPU"
        );
        finding.notes.push(note);
    }
    finding
}
