//! Runs the warps of one cluster, in sweeps that give each a turn.

use super::deadlock::{Stalled, Waiter};
use super::{Grid, Halt, MAX_OUTPUT_BYTES, Results};
use crate::agents::Agents;
use crate::banks::Tally;
use crate::check::Checker;
use crate::exec::{Executor, Turn, Workplace};
use crate::lanes::BLOCK_WARPS;
use crate::matrix::Warpgroups;
use crate::memory::{ClusterMemory, GlobalMemory, MemoryView};
use crate::report::Fault;
use crate::stop::{Origin, Stop};
use crate::sync::{Barriers, ClusterBarrier, Mbarrier, Mbarriers, RegisterPool};
use crate::warp::Warp;
use crate::{Class, Error, Report, Site};

/// A cluster ends its turn once it holds this many bytes of accesses to global memory, or of output.
const MAX_UNCOMMITTED_BYTES: usize = 1 << 20;
/// It measures its history after this many steps.
const MEASURING_STEPS: u64 = 1 << 14;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    NotStarted,
    /// It can run, or waits for global memory to change.
    Unfinished,
    NeedsOwnTurn,
    Finished,
}

pub(super) struct Cluster<'k> {
    grid: &'k Grid<'k>,
    /// Its linear index in the grid.
    pub index: u64,
    pub status: Status,
    warps: Vec<Warp<'k>>,
    memory: ClusterMemory,
    /// These two by rank.
    barriers: Vec<Barriers>,
    registers: Vec<RegisterPool>,
    cluster_barrier: ClusterBarrier,
    mbarriers: Mbarriers,
    agents: Agents,
    warpgroups: Warpgroups,
    sweeps: u64,
    /// Its steps and output since the last commit.
    report: Report,
    banks: Tally,
    checker: Option<Box<Checker<'k>>>,
    /// The size of the checker's history, and the steps since that was measured.
    pub history_bytes: usize,
    unmeasured_steps: u64,
    stop: Option<Stop>,
}

impl<'k> Cluster<'k> {
    /// Allocates nothing, so that the core which runs it does that.
    pub fn new(grid: &'k Grid<'k>, index: u64) -> Self {
        Self {
            grid,
            index,
            status: Status::NotStarted,
            warps: Vec::new(),
            memory: ClusterMemory::default(),
            barriers: Vec::new(),
            registers: Vec::new(),
            cluster_barrier: ClusterBarrier::default(),
            mbarriers: Mbarriers::new(grid.seed),
            agents: Agents::default(),
            warpgroups: Warpgroups::new(grid.warps()),
            sweeps: 0,
            report: Report::default(),
            banks: Tally::new(grid, index),
            checker: None,
            history_bytes: 0,
            unmeasured_steps: 0,
            stop: None,
        }
    }

    /// Runs for about `steps`, or until it cannot. An error waits for [`Self::commit`].
    pub fn run(&mut self, global: &GlobalMemory, turn: Turn, steps: u64) {
        let grid = self.grid;
        if self.status == Status::NotStarted {
            self.warps =
                grid.cluster_warps().map(|warp| Warp::new(grid, self.index, warp)).collect();
            let pool = |_| RegisterPool::new(grid.kernel.directives, grid.limits, grid.warps());
            self.registers = (0..grid.ranks).map(pool).collect();
            self.barriers = (0..grid.ranks).map(|_| Barriers::new(grid.warps())).collect();
            self.cluster_barrier = ClusterBarrier::new(grid.cluster_warps());
            let local_bytes = grid.kernel.layout.local_bytes;
            self.memory =
                ClusterMemory::new(grid.ranks, grid.shared(), local_bytes, grid.thread_span());
            self.checker = grid.options.checks.then(|| Box::new(Checker::new(grid, self.index)));
        }
        match self.sweep_until_done(global, turn, steps) {
            Ok(status) => self.status = status,
            Err(stop) => self.stop = Some(stop),
        }
        self.unmeasured_steps += self.report.steps;
        if self.unmeasured_steps >= MEASURING_STEPS {
            self.unmeasured_steps = 0;
            self.history_bytes = self.checker.as_deref().map_or(0, Checker::history_bytes);
        }
        if self.status == Status::Finished {
            self.warps = Vec::new();
            self.memory.release();
        }
    }

    /// Lands all its agents. Returns whether there were any.
    pub fn drain(&mut self, global: &GlobalMemory) -> bool {
        let (mut place, _) = self.split(global);
        let landed = place.agents.drain(&mut place.memory, place.mbarriers);
        landed.map_err(|stop| self.stop = Some(stop)).unwrap_or(true)
    }

    /// Publishes what it has done since the last commit, including any error.
    pub fn commit(
        &mut self,
        global: &mut GlobalMemory,
        Results { report, banks, history, findings, overlapped }: &mut Results,
    ) -> Result<(), Halt> {
        if let Some(checker) = &mut self.checker {
            checker.commit(history, overlapped, findings, self.status == Status::Finished);
        }
        banks.absorb(&mut self.banks);
        self.memory.overlay.commit(global);
        let Report { output, steps, .. } = std::mem::take(&mut self.report);
        report.steps += steps;
        if report.output.len() < MAX_OUTPUT_BYTES {
            report.output += &output;
        }
        let Some(stop) = self.stop.take() else { return Ok(()) };
        Err(match stop.fault {
            Fault::Unmodelled(what) => {
                let site = Box::new(self.grid.site(self.index, stop.origin));
                Halt::Error(Error::Unmodelled { what, site })
            }
            fault => Halt::Finding(Box::new(fault.finding(self.grid, self.index, stop.origin))),
        })
    }

    pub fn running_site(&self) -> Option<Site> {
        self.warps.iter().find_map(|warp| {
            let path = warp.paths.first_ready()?;
            let origin = Origin { warp: warp.index, lanes: path.lanes, pc: path.pc };
            Some(self.grid.site(self.index, origin))
        })
    }

    pub fn waiters(&self) -> Vec<Waiter> {
        let Self { grid, barriers, cluster_barrier, mbarriers, .. } = self;
        let checker = self.checker.as_deref();
        Stalled { grid, cluster: self.index, barriers, cluster_barrier, mbarriers, checker }
            .waiters(&self.warps)
    }

    fn sweep_until_done(
        &mut self,
        global: &GlobalMemory,
        turn: Turn,
        steps: u64,
    ) -> Result<Status, Stop> {
        let mut order: smallvec::SmallVec<[usize; 32]> = (0..self.warps.len()).collect();
        loop {
            self.sweeps += 1;
            let seed = self.grid.seed.part(self.index).part(self.sweeps);
            seed.order(&mut order, |&warp| warp as u64);
            let steps_before = self.report.steps;
            let (mut place, warps) = self.split(global);
            let communicates = sweep(&mut place, warps, &order, turn)?;

            if warps.iter().all(|warp| warp.paths.live == 0) {
                place.agents.drain(&mut place.memory, place.mbarriers)?;
                place.registers.iter().try_for_each(RegisterPool::finish)?;
                place.checker.into_iter().for_each(Checker::exit);
                return Ok(Status::Finished);
            }
            // Agents land for a waiter only now, after every other warp has had its chance to see
            // stale bytes, and only if that ends the wait or nothing else can happen.
            let is_idle = place.report.steps == steps_before && !communicates;
            let due = |_, mbarrier: &Mbarrier| {
                mbarrier.is_awaited() && (is_idle || mbarrier.lacks_only_agents())
            };
            let landed = place.agents.land_signalling(due, &mut place.memory, place.mbarriers)?;

            let uncommitted = self.memory.overlay.size()
                + self.report.output.len()
                + self.checker.as_ref().map_or(0, |checker| checker.uncommitted_bytes());
            let is_spent = self.report.steps >= steps || uncommitted > MAX_UNCOMMITTED_BYTES;
            let is_over = if is_idle { !landed } else { is_spent };
            match (turn, communicates) {
                (Turn::Parallel, true) => return Ok(Status::NeedsOwnTurn),
                (Turn::Exclusive, false) => return Ok(Status::Unfinished),
                _ if is_over => return Ok(Status::Unfinished),
                _ => {}
            }
        }
    }

    fn split<'a>(
        &'a mut self,
        global: &'a GlobalMemory,
    ) -> (Workplace<'a, 'k>, &'a mut [Warp<'k>]) {
        let (parameters, options) = (self.grid.launch.parameters, self.grid.options);
        let place = Workplace {
            code: &self.grid.kernel.code,
            memory: MemoryView { global, parameters, own: &mut self.memory },
            barriers: &mut self.barriers,
            cluster_barrier: &mut self.cluster_barrier,
            registers: &mut self.registers,
            mbarriers: &mut self.mbarriers,
            agents: &mut self.agents,
            warpgroups: &mut self.warpgroups,
            report: &mut self.report,
            banks: &mut self.banks,
            checker: self.checker.as_deref_mut(),
            stops_at_overflow: options.checks && !options.allows(Class::Overflow),
        };
        (place, &mut self.warps)
    }
}

/// Gives each warp a turn. Returns whether any made, or stopped short of, an access that other
/// blocks must see in order.
fn sweep<'k>(
    place: &mut Workplace<'_, 'k>,
    warps: &mut [Warp<'k>],
    order: &[usize],
    turn: Turn,
) -> Result<bool, Stop> {
    let mut communicates = false;
    for &index in order {
        communicates |= Executor::new(place, &mut warps[index], turn).run()?;
        let rank = warps[index].index / BLOCK_WARPS;
        for opening in std::mem::take(&mut place.barriers[rank].opened) {
            let of_block = warps.iter_mut().filter(|warp| warp.index / BLOCK_WARPS == rank);
            for (warp, _) in of_block.zip(0..).filter(|(_, bit)| opening.waiters >> bit & 1 == 1) {
                Executor::new(place, warp, turn).leave_barrier(opening.id, opening.votes);
            }
        }
    }
    Ok(communicates)
}
