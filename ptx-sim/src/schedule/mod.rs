//! Runs the blocks of a launch, in rounds.
//!
//! In a round, all resident blocks first run in parallel against the same global memory, each
//! keeping its writes to itself, and then commit in seeded order. A block stops short of an atomic
//! or another strong access to global memory, since its order matters to others; it makes it in a turn
//! of its own at the end of the round. Nothing here depends on the number of cores or on timing.

mod block;
mod deadlock;
mod grid;
mod names;

use std::sync::LazyLock;

use ptx_ir::Target;
use rayon::prelude::*;

pub(crate) use grid::Grid;

use crate::banks::Tally;
use crate::check::{Findings, GlobalHistory};
use crate::exec::Turn;
use crate::memory::GlobalMemory;
use crate::program::Kernel;
use crate::seed::Seed;
use crate::{Error, Failure, Finding, Launch, Options, Progress, Report, Severity};
use block::{Block, Status};

/// The steps after which a block ends a parallel turn, and a turn of its own.
const PARALLEL_STEPS: u64 = 1 << 16;
const EXCLUSIVE_STEPS: u64 = 1 << 10;
/// How many blocks are resident at first, as far as they fit in `RESIDENT_BYTES`.
const RESIDENT_BLOCKS: std::ops::RangeInclusive<usize> = 16..=128;
const RESIDENT_BYTES: usize = 256 << 20;
/// After this many rounds in which no block finishes, more start, in case they are being waited for.
const ROUNDS_BEFORE_GROWTH: u64 = 64;
/// As on a GPU, output beyond a buffer's worth is lost.
const MAX_OUTPUT_BYTES: usize = 16 << 20;

/// A pool of our own: the global one may be full of jobs that wait for this simulator.
static POOL: LazyLock<Option<rayon::ThreadPool>> = LazyLock::new(|| {
    rayon::ThreadPoolBuilder::new().thread_name(|index| format!("ptx-sim-{index}")).build().ok()
});

pub(crate) fn run(
    kernel: &Kernel,
    launch: Launch,
    target: Target,
    options: Options,
    memory: &mut GlobalMemory,
    observe: &(dyn Fn(Progress) + Sync),
) -> Result<Report, Failure> {
    let grid = Grid::new(kernel, launch, target, options, memory.allocations());
    let fitting = RESIDENT_BYTES / grid.block_footprint().max(1);
    let mut scheduler = Scheduler {
        grid: &grid,
        memory,
        observe,
        step_limit: options.step_limit,
        resident: Vec::new(),
        room: fitting.clamp(*RESIDENT_BLOCKS.start(), *RESIDENT_BLOCKS.end()).min(grid.capacity()),
        started: 0,
        results: Results {
            report: Report::default(),
            banks: Tally::new(&grid, 0),
            history: GlobalHistory::default(),
            findings: Findings::default(),
        },
    };
    // A rayon worker that waited for the pool could pick up another launch, and lock the memory twice.
    let pool = (grid.blocks > 1 && rayon::current_thread_index().is_none()).then(|| POOL.as_ref());
    let outcome = match pool.flatten() {
        Some(pool) => pool.install(|| scheduler.run(true)),
        None => scheduler.run(false),
    };
    scheduler.results.conclude(&grid, outcome.err())
}

/// What ends a launch early.
enum Halt {
    Finding(Box<Finding>),
    Error(Error),
}

/// What the blocks have committed, besides their writes.
struct Results {
    report: Report,
    banks: Tally,
    history: GlobalHistory,
    findings: Findings,
}

impl Results {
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
    resident: Vec<Block<'a>>,
    /// How many blocks may be resident.
    room: usize,
    /// Blocks start in index order, as kernels that look back at earlier blocks expect.
    started: u64,
    results: Results,
}

impl Scheduler<'_> {
    fn run(&mut self, use_pool: bool) -> Result<(), Halt> {
        let (mut round, mut round_of_finish, mut steps_at_finish) = (0, 0, 0);
        while self.admit() {
            round += 1;
            let steps_before = self.results.report.steps;
            self.round(self.grid.seed.part(round), use_pool)?;

            let resident = self.resident.len();
            self.resident.retain(|block| block.status != Status::Finished);
            let finished_blocks = self.started - self.resident.len() as u64;
            (self.observe)(Progress { finished_blocks, steps: self.results.report.steps });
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

    /// Starts blocks while there is room. Returns whether any are resident.
    fn admit(&mut self) -> bool {
        while self.resident.len() < self.room && self.started < self.grid.blocks {
            self.resident.push(Block::new(self.grid, self.started));
            self.started += 1;
        }
        !self.resident.is_empty()
    }

    fn round(&mut self, seed: Seed, use_pool: bool) -> Result<(), Halt> {
        seed.order(&mut self.resident, |block| block.index);
        let (memory, steps) = (&*self.memory, PARALLEL_STEPS.min(self.step_limit));
        let run = |block: &mut Block| block.run(memory, Turn::Parallel, steps);
        if use_pool {
            self.resident.par_iter_mut().for_each(run);
        } else {
            self.resident.iter_mut().for_each(run);
        }
        for block in &mut self.resident {
            block.commit(self.memory, &mut self.results)?;
        }
        for block in self.resident.iter_mut().filter(|block| block.status == Status::NeedsOwnTurn) {
            block.run(self.memory, Turn::Exclusive, EXCLUSIVE_STEPS.min(self.step_limit));
            block.commit(self.memory, &mut self.results)?;
        }
        Ok(())
    }

    /// Finds something that a GPU would still do when no resident thread can run.
    fn break_stall(&mut self) -> Result<(), Halt> {
        let mut landed = false;
        for block in &mut self.resident {
            landed |= block.drain(self.memory);
            block.commit(self.memory, &mut self.results)?;
        }
        if landed || self.grow() {
            return Ok(());
        }
        self.resident.sort_by_key(|block| block.index);
        let waiters = self.resident.iter().flat_map(Block::waiters).collect();
        let blocks_not_started = self.grid.blocks - self.started;
        Err(Halt::Finding(Box::new(deadlock::finding(waiters, blocks_not_started))))
    }

    /// Makes room for more blocks, if any are left and a GPU could hold them.
    fn grow(&mut self) -> bool {
        let before = self.room;
        self.room = (before + *RESIDENT_BLOCKS.start()).min(self.grid.capacity());
        self.room > before && self.started < self.grid.blocks
    }

    /// Names a thread that can run. If none can, the launch may yet turn out to be a deadlock.
    fn step_limit_error(&self) -> Option<Error> {
        let site = self.resident.iter().find_map(Block::running_site)?;
        Some(Error::StepLimit { limit: self.step_limit, site: Box::new(site) })
    }
}
