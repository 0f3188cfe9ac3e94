//! Judges a run by its happens-before relation under the PTX memory model.
//!
//! The interpreter tells a cluster's [`Checker`] of every access and every synchronising operation.
//! `order` keeps what each thread is ordered after, `history` who accessed each byte, and `protocol`
//! the rules of barriers, mbarriers and groups. Nothing here changes what the kernel does.
//!
//! It sees one execution, so it misses what only other inputs or other outcomes of atomics would
//! reach. It takes no order from `fence.sc` beyond that of `fence.acq_rel`, since which of two
//! comes first is luck.

mod access;
mod dependent;
mod findings;
mod history;
mod local;
mod maps;
mod order;
mod protocol;
mod strong;
mod wgmma;

use ptx_dsl_ir::{Op, Semantics, Space};

pub(crate) use access::{Lanewise, Manner};
pub(crate) use dependent::{Prerequisite, Trigger};
pub(crate) use findings::Findings;
pub(crate) use history::GlobalHistory;
pub(crate) use protocol::{Arrival, Asked};
pub(crate) use strong::Channels;

use crate::lanes::{self, Mask};
use crate::memory::Place;
use crate::program::Action;
use crate::report::numbered;
use crate::schedule::Grid;
use crate::stop::Origin;
use crate::{Class, Finding, Location};
use history::{Log, Path, SharedHistory};
use order::{Reach, Threads, Ties};
use protocol::{Barriers, Groups, Ledgers, Peers};

pub(crate) struct Checker<'k> {
    threads: Threads,
    shared: SharedHistory,
    log: Log,
    local: local::LocalHistory,
    /// Those in shared memory.
    channels: Channels,
    /// Whether another cluster could be ordered after some of this one's work.
    has_released: bool,
    barriers: Barriers,
    ledgers: Ledgers,
    groups: Groups,
    products: wgmma::Products,
    peers: Peers,
    maps: maps::Acquisitions,
    /// Whether it waits for the launch before, and only then lets the next begin. `None` until it
    /// does either.
    holds_dependents_back: Option<bool>,
    reporter: Reporter<'k>,
}

/// A cluster's findings, and what it takes to word them.
struct Reporter<'k> {
    grid: &'k Grid<'k>,
    cluster: u64,
    findings: Findings,
}

impl<'k> Reporter<'k> {
    fn add(&mut self, class: Class, pcs: [usize; 2], word: impl FnOnce(&Wording) -> Finding) {
        let wording = self.wording(class);
        self.findings.add(class, pcs, || word(&wording));
    }

    fn wording(&self, class: Class) -> Wording<'k> {
        Wording { grid: self.grid, cluster: self.cluster, class }
    }
}

struct Wording<'k> {
    grid: &'k Grid<'k>,
    cluster: u64,
    class: Class,
}

impl Wording<'_> {
    fn finding(&self, message: impl Into<String>, help: impl Into<String>) -> Finding {
        Finding::new(self.class, message, help)
    }

    fn location(&self, origin: Origin, deed: &str) -> Location {
        self.grid.location(self.cluster, &[origin], deed)
    }
}

impl<'k> Checker<'k> {
    pub fn new(grid: &'k Grid<'k>, cluster: u64) -> Self {
        let strictest =
            if grid.kernel.uses_async_proxy { Path::AsyncProxy } else { Path::Ordinary };
        Self {
            threads: Threads::new(grid.thread_span().div_ceil(lanes::WARP_SIZE)),
            shared: SharedHistory::new(grid.ranks, strictest),
            log: Log::default(),
            local: local::LocalHistory::default(),
            channels: Channels::default(),
            has_released: false,
            barriers: Barriers::default(),
            ledgers: Ledgers::default(),
            groups: Groups::default(),
            products: wgmma::Products::default(),
            peers: Peers::default(),
            maps: maps::Acquisitions::default(),
            holds_dependents_back: None,
            reporter: Reporter { grid, cluster, findings: Findings::default() },
        }
    }

    /// Roughly how much host memory waits for [`Self::commit`].
    pub fn uncommitted_bytes(&self) -> usize {
        self.log.size()
    }

    /// Roughly how much host memory the history of shared memory takes. This visits all of it.
    pub fn history_bytes(&self) -> usize {
        self.shared.size() + self.channels.size()
    }

    /// Checks the accesses to global memory since the last commit, and hands over all findings.
    pub fn commit(
        &mut self,
        history: &mut GlobalHistory,
        overlapped: &[Prerequisite],
        findings: &mut Findings,
        is_last: bool,
    ) {
        findings.absorb(&mut self.reporter.findings);
        history.replay(&mut self.log, self.reporter.grid, overlapped, findings);
        if is_last && !self.has_released {
            history.seal(self.reporter.cluster);
        }
    }

    /// Any kind of fence.
    pub fn fence(&mut self, at: Origin, op: Op) {
        let (semantics, reach) = match op {
            Op::Fence { semantics, scope } => (semantics, Reach::of(scope)),
            Op::MembarCta => (None, Reach::Block),
            Op::MembarGl | Op::MembarSys => (None, Reach::Grid),
            Op::FenceProxyAsync { space } => {
                let ties = match space {
                    Space::Generic => Ties::FENCED_SHARED | Ties::FENCED_GLOBAL,
                    Space::Global => Ties::FENCED_GLOBAL,
                    Space::Shared => Ties::fenced(Place::shared(0).in_block(at.rank())),
                    _ => Ties::FENCED_SHARED,
                };
                return self.threads.proxy_fence(at, ties);
            }
            Op::FenceTensormapRelease { scope } => return self.release_maps(at, scope),
            Op::FenceMbarrierInit => return self.publish_mbarriers(at),
            _ => return,
        };
        if semantics != Some(Semantics::Release) {
            self.threads.acquire_fence(at, reach);
        }
        if semantics != Some(Semantics::Acquire) {
            self.threads.release_fence(at, reach);
        }
    }

    /// The lanes of `at` take their result from lanes that are not at the shuffle.
    pub fn shuffle_from_absent(&mut self, at: Origin, absent: Mask, members: Mask) {
        self.reporter.add(Class::AbsentLane, [at.pc; 2], |words| {
            let sources: Vec<u32> = lanes::each(absent).map(|lane| lane as u32).collect();
            let sources = numbered("lane", &sources);
            let cause = match absent & members {
                0 => format!("the member mask {members:#010x} leaves the source out"),
                _ => "the source has exited, or the block has no such thread".to_owned(),
            };
            let help = "keep all the lanes running with a neutral value, or read only from members";
            words
                .finding(format!("a shuffle reads from {sources}, absent from it"), help)
                .at(words.location(at, "gets an undefined value"))
                .note(cause)
        });
    }

    /// Reports something that the interpreter found, and that the kernel survives.
    pub fn report(&mut self, at: Origin, fault: crate::report::Fault) {
        let Reporter { grid, cluster, findings } = &mut self.reporter;
        findings.add(fault.class(), [at.pc; 2], || fault.finding(grid, *cluster, at));
    }

    fn op(&self, at: Origin) -> Option<Op> {
        match self.reporter.grid.kernel.code[at.pc].action {
            Action::Op(op) => Some(op),
            _ => None,
        }
    }
}
