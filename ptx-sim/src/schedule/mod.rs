//! Runs the blocks of a launch, in rounds. Those of a cluster run together, and count as one here.
//!
//! In a round, all resident blocks first run in parallel against the same global memory, each
//! keeping its writes to itself, and then commit in seeded order. A block stops short of an atomic
//! or another strong access to global memory, since its order matters to others; it makes it in a turn
//! of its own at the end of the round. Nothing here depends on the number of cores or on timing.

mod cluster;
mod deadlock;
mod grid;
mod names;

use std::sync::LazyLock;

use rayon::prelude::*;

pub(crate) use grid::Grid;
pub use grid::unflatten;

use crate::banks::Tally;
use crate::check::{Findings, GlobalHistory, Prerequisite};
use crate::exec::Turn;
use crate::memory::GlobalMemory;
use crate::seed::Seed;
use crate::{Error, Failure, Finding, Progress, Report, Severity};
use cluster::{Cluster, Status};

/// The steps after which a block ends a parallel turn, and a turn of its own.
const PARALLEL_STEPS: u64 = 1 << 16;
const EXCLUSIVE_STEPS: u64 = 1 << 10;
/// How many blocks are resident at first, as far as they fit in `RESIDENT_BYTES`.
const RESIDENT_BLOCKS: std::ops::RangeInclusive<usize> = 16..=128;
const RESIDENT_BYTES: usize = 256 << 20;
/// After this many rounds in which no block finishes, more start, in case they are being waited for.
const ROUNDS_BEFORE_GROWTH: u64 = 64;
/// A small limit on buffers still leaves the checker this much.
const LEAST_HISTORY_LIMIT: u64 = 64 << 20;
/// As on a GPU, output beyond a buffer's worth is lost.
const MAX_OUTPUT_BYTES: usize = 16 << 20;

/// A pool of our own: the global one may be full of jobs that wait for this simulator.
static POOL: LazyLock<Option<rayon::ThreadPool>> = LazyLock::new(|| {
    rayon::ThreadPoolBuilder::new().thread_name(|index| format!("ptx-sim-{index}")).build().ok()
});

/// Also gives the launch's accesses to global memory.
pub(crate) fn run(
    grid: &Grid,
    memory: &mut GlobalMemory,
    overlapped: &[Prerequisite],
    observe: &(dyn Fn(Progress) + Sync),
) -> (Result<Report, Failure>, GlobalHistory) {
    let fitting = RESIDENT_BYTES / grid.footprint().max(1);
    let mut scheduler = Scheduler {
        grid,
        memory,
        observe,
        step_limit: grid.options.step_limit,
        resident: Vec::new(),
        room: fitting
            .clamp(*RESIDENT_BLOCKS.start(), *RESIDENT_BLOCKS.end())
            .min(most_resident(grid)),
        started: 0,
        results: Results {
            report: Report::default(),
            banks: Tally::new(grid, 0),
            history: GlobalHistory::default(),
            findings: Findings::default(),
            overlapped,
        },
    };
    // A rayon worker that waited for the pool could pick up another launch, and lock the memory twice.
    let pool =
        (grid.clusters > 1 && rayon::current_thread_index().is_none()).then(|| POOL.as_ref());
    let outcome = match pool.flatten() {
        Some(pool) => pool.install(|| scheduler.run(true)),
        None => scheduler.run(false),
    };
    let history = std::mem::take(&mut scheduler.results.history);
    (scheduler.results.conclude(grid, outcome.err()), history)
}

/// The bytes that running blocks may take.
fn resident_limit(grid: &Grid) -> u64 {
    grid.options.memory_limit.max(1 << 30)
}

fn most_resident(grid: &Grid) -> usize {
    let affordable = resident_limit(grid) / grid.footprint().max(1) as u64;
    affordable.min(grid.capacity() as u64) as usize
}

/// What ends a launch early.
enum Halt {
    Finding(Box<Finding>),
    Error(Error),
}

/// What the blocks have committed, besides their writes.
struct Results<'a> {
    report: Report,
    banks: Tally,
    history: GlobalHistory,
    findings: Findings,
    overlapped: &'a [Prerequisite],
}

impl Results<'_> {
    fn conclude(self, grid: &Grid, halt: Option<Halt>) -> Result<Report, Failure> {
        let Self { mut report, banks, findings, .. } = self;
        let (last, error) = match halt {
            Some(Halt::Finding(finding)) => (Some(*finding), None),
            Some(Halt::Error(error)) => (None, Some(error)),
            None => (None, None),
        };
        report.findings = findings.finish(grid, last);
        banks.finish(grid, &mut report);
        let is_error = |finding: &&Finding| finding.severity() == Severity::Error;
        let errors: Vec<_> = report.findings.iter().filter(is_error).cloned().collect();
        match error.or((!errors.is_empty()).then_some(Error::Findings(errors))) {
            Some(error) => Err(Failure { error, report }),
            None => Ok(report),
        }
    }
}

struct Scheduler<'a> {
    grid: &'a Grid<'a>,
    memory: &'a mut GlobalMemory,
    observe: &'a (dyn Fn(Progress) + Sync),
    step_limit: u64,
    resident: Vec<Cluster<'a>>,
    /// How many blocks may be resident.
    room: usize,
    /// Blocks start in index order, as kernels that look back at earlier blocks expect.
    started: u64,
    results: Results<'a>,
}

impl Scheduler<'_> {
    fn run(&mut self, use_pool: bool) -> Result<(), Halt> {
        let (mut round, mut round_of_finish, mut steps_at_finish) = (0, 0, 0);
        if self.grid.launch.is_cooperative && self.grid.clusters > self.grid.capacity() as u64 {
            let most = self.grid.capacity() * self.grid.ranks;
            let problem = format!("a cooperative launch has room for {most} blocks of this shape");
            return Err(Halt::Error(Error::InvalidLaunch(problem)));
        }
        if self.room == 0 {
            return Err(self.out_of_memory());
        }
        while self.admit() {
            round += 1;
            let steps_before = self.results.report.steps;
            self.round(self.grid.seed.part(round), use_pool)?;

            let resident = self.resident.len();
            self.resident.retain(|cluster| cluster.status != Status::Finished);
            let finished_blocks =
                (self.started - self.resident.len() as u64) * self.grid.ranks as u64;
            (self.observe)(Progress { finished_blocks, steps: self.results.report.steps });
            self.check_history()?;
            if self.resident.len() < resident {
                (round_of_finish, steps_at_finish) = (round, self.results.report.steps);
            } else if self.results.report.steps == steps_before {
                self.break_stall()?;
            } else if self.results.report.steps - steps_at_finish >= self.step_limit {
                self.step_limit_error().map_or(Ok(()), |error| Err(Halt::Error(error)))?;
            } else if (round - round_of_finish).is_multiple_of(ROUNDS_BEFORE_GROWTH) {
                self.grow();
            }
        }
        Ok(())
    }

    fn check_history(&self) -> Result<(), Halt> {
        let channels = self.grid.channels.lock().map_or(0, |channels| channels.size());
        let shared: usize = self.resident.iter().map(|cluster| cluster.history_bytes).sum();
        let limit = self.grid.options.memory_limit.max(LEAST_HISTORY_LIMIT);
        let fits = (self.results.history.size() + channels + shared) as u64 <= limit;
        if fits { Ok(()) } else { Err(Halt::Error(Error::HistoryLimit { limit })) }
    }

    /// Starts blocks while there is room. Returns whether any are resident.
    fn admit(&mut self) -> bool {
        while self.resident.len() < self.room && self.started < self.grid.clusters {
            let chosen = self.grid.chosen.as_ref().map(|chosen| chosen[self.started as usize]);
            self.resident.push(Cluster::new(self.grid, chosen.unwrap_or(self.started)));
            self.started += 1;
        }
        !self.resident.is_empty()
    }

    fn round(&mut self, seed: Seed, use_pool: bool) -> Result<(), Halt> {
        seed.order(&mut self.resident, |cluster| cluster.index);
        let (memory, steps) = (&*self.memory, PARALLEL_STEPS.min(self.step_limit));
        let run = |cluster: &mut Cluster| cluster.run(memory, Turn::Parallel, steps);
        if use_pool {
            self.resident.par_iter_mut().for_each(run);
        } else {
            self.resident.iter_mut().for_each(run);
        }
        for cluster in &mut self.resident {
            cluster.commit(self.memory, &mut self.results)?;
        }
        for cluster in
            self.resident.iter_mut().filter(|cluster| cluster.status == Status::NeedsOwnTurn)
        {
            cluster.run(self.memory, Turn::Exclusive, EXCLUSIVE_STEPS.min(self.step_limit));
            cluster.commit(self.memory, &mut self.results)?;
        }
        Ok(())
    }

    /// Finds something that a GPU would still do when no resident thread can run.
    fn break_stall(&mut self) -> Result<(), Halt> {
        let mut landed = false;
        for cluster in &mut self.resident {
            landed |= cluster.drain(self.memory);
            cluster.commit(self.memory, &mut self.results)?;
        }
        if landed || self.grow() {
            return Ok(());
        }
        if self.started < self.grid.clusters && self.room < self.grid.capacity() {
            return Err(self.out_of_memory());
        }
        self.resident.sort_by_key(|cluster| cluster.index);
        let waiters = self.resident.iter().flat_map(Cluster::waiters).collect();
        let blocks_not_started = (self.grid.clusters - self.started) * self.grid.ranks as u64;
        let mut finding = deadlock::finding(waiters, blocks_not_started);
        let subset = "only some of the grid's blocks ran, and they may be waiting for the others";
        finding.notes.extend(self.grid.chosen.as_ref().map(|_| subset.to_owned()));
        Err(Halt::Finding(Box::new(finding)))
    }

    /// Makes room for more blocks, if any are left and a GPU could hold them.
    fn grow(&mut self) -> bool {
        let before = self.room;
        self.room = (before + *RESIDENT_BLOCKS.start()).min(most_resident(self.grid));
        self.room > before && self.started < self.grid.clusters
    }

    fn out_of_memory(&self) -> Halt {
        let (requested, limit) = (self.grid.footprint() as u64, resident_limit(self.grid));
        Halt::Error(Error::OutOfMemory { requested, in_use: requested * self.room as u64, limit })
    }

    /// Names a thread that can run. If none can, the launch may yet turn out to be a deadlock.
    fn step_limit_error(&self) -> Option<Error> {
        let site = self.resident.iter().find_map(Cluster::running_site)?;
        Some(Error::StepLimit { limit: self.step_limit, site: Box::new(site) })
    }
}
