//! The interpreter: runs one warp for one turn, 32 lanes to a step.

mod access;
mod barrier;
mod call;
mod cluster;
mod collective;
mod copy;
mod footprint;
mod matrix;
mod mbarrier;
mod print;
mod printf;
mod tensor;
mod wgmma;
mod wmma;

use ptx_dsl_ir::Op;

use crate::Report;
use crate::agents::{Agents, GroupKind, Stage};
use crate::banks::Tally;
use crate::check::{Checker, Manner};
use crate::lanes::{self, BLOCK_WARPS, Lanes, Mask};
use crate::matrix::Warpgroups;
use crate::memory::MemoryView;
use crate::program::{Action, Instruction};
use crate::report::Fault;
use crate::stop::{Origin, Stop};
use crate::sync::{Barriers, ClusterBarrier, Mbarriers, RegisterPool};
use crate::warp::{Path, Poll, Reason, Sight, Waiting, Warp, Watch, truth};

/// The steps after which a warp gives way, at its next backward branch.
const WARP_TURN_STEPS: u64 = 1024;

/// Whether other blocks are running too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Turn {
    Parallel,
    Exclusive,
}

/// What the warps of a cluster share.
pub(crate) struct Workplace<'a, 'k> {
    pub code: &'a [Instruction],
    pub memory: MemoryView<'a>,
    /// These two by rank.
    pub barriers: &'a mut [Barriers],
    pub registers: &'a mut [RegisterPool],
    pub cluster_barrier: &'a mut ClusterBarrier,
    pub mbarriers: &'a mut Mbarriers,
    pub agents: &'a mut Agents,
    pub warpgroups: &'a mut Warpgroups,
    pub report: &'a mut Report,
    pub banks: &'a mut Tally,
    pub checker: Option<&'a mut Checker<'k>>,
    pub stops_at_overflow: bool,
}

/// An instruction, and the lanes that execute it.
#[derive(Clone, Copy)]
struct Step<'a> {
    instruction: &'a Instruction,
    origin: Origin,
}

impl Step<'_> {
    fn path(self) -> Path {
        Path { pc: self.origin.pc, lanes: self.origin.lanes }
    }
}

/// Where the lanes that executed an instruction go.
enum Flow {
    Next,
    Jump(usize),
    /// They have been resumed, perhaps further back, so this may be a loop.
    Scatter,
    /// These have exited, are waiting or have been resumed; the rest go on.
    Leave(Mask),
    /// Nothing happened: the instruction needs an exclusive turn.
    Defer,
}

type Outcome = Result<Flow, Stop>;

pub(crate) struct Executor<'e, 'a, 'k> {
    place: &'e mut Workplace<'a, 'k>,
    warp: &'e mut Warp<'k>,
    turn: Turn,
    /// Whether it has made, or stopped short of, an access that needs an exclusive turn.
    communicates: bool,
}

impl<'e, 'a, 'k> Executor<'e, 'a, 'k> {
    pub fn new(place: &'e mut Workplace<'a, 'k>, warp: &'e mut Warp<'k>, turn: Turn) -> Self {
        Self { place, warp, turn, communicates: false }
    }

    /// Runs until the warp cannot, or its turn is over. Returns whether it communicates.
    pub fn run(mut self) -> Result<bool, Stop> {
        self.wake_pollers();
        let deadline = self.place.report.steps + WARP_TURN_STEPS;
        while let Some((path, rejoin)) = self.warp.paths.take_next() {
            if !self.run_path(path, rejoin, deadline)? {
                break;
            }
        }
        Ok(self.communicates)
    }

    /// Runs lanes while they stay together and are behind `rejoin`. Returns whether the turn goes on.
    #[inline]
    fn run_path(&mut self, path: Path, rejoin: usize, deadline: u64) -> Result<bool, Stop> {
        let Path { mut pc, lanes } = path;
        while pc < rejoin {
            let instruction = &self.place.code[pc];
            let active = instruction.guard.map_or(lanes, |guard| {
                let truth = truth(self.warp.registers.get(guard.register));
                lanes & if guard.negated { !truth } else { truth }
            });
            let origin = Origin { warp: self.warp.index, lanes: active, pc };
            let flow = if active == 0 { Flow::Next } else { self.step(instruction, origin)? };
            self.place.report.steps += u64::from(!matches!(flow, Flow::Defer));
            let paths = &mut self.warp.paths;
            match flow {
                Flow::Next => pc += 1,
                Flow::Jump(target) => {
                    let is_preempted = target <= pc && self.place.report.steps >= deadline;
                    if active == lanes && !is_preempted {
                        pc = target;
                        continue;
                    }
                    paths.resume(target, active);
                    paths.resume(pc + 1, lanes & !active);
                    if is_preempted {
                        paths.note_preemption(active);
                    }
                    return Ok(!is_preempted);
                }
                Flow::Scatter => {
                    paths.resume(pc + 1, lanes & !active);
                    let is_preempted = self.place.report.steps >= deadline;
                    if is_preempted {
                        paths.note_preemption(active);
                    }
                    return Ok(!is_preempted);
                }
                Flow::Leave(left) => {
                    paths.resume(pc + 1, lanes & !left);
                    return Ok(true);
                }
                Flow::Defer => {
                    paths.resume(pc, lanes);
                    return Ok(false);
                }
            }
        }
        self.warp.paths.resume(pc, lanes);
        Ok(true)
    }

    #[inline]
    fn step(&mut self, instruction: &'a Instruction, origin: Origin) -> Outcome {
        let Warp { registers, spin, .. } = &mut *self.warp;
        if spin.is_probing() {
            spin.note_step(origin.lanes, &instruction.results, registers);
        }
        let step = Step { instruction, origin };
        match &instruction.action {
            Action::Pure(computation) => {
                if computation.may_take_token {
                    self.look_for_tokens(step);
                }
                let (registers, stops) = (&mut self.warp.registers, self.place.stops_at_overflow);
                computation.run(instruction, origin, registers, stops).map(|()| Flow::Next)
            }
            Action::Branch { target } => Ok(Flow::Jump(*target)),
            Action::Op(op) => self.dispatch(*op, step),
            Action::CopyUnless(_) => self.with_effect(step, |this| this.cp_async(step, true)),
            Action::Print => self.with_effect(step, |this| this.print(step)),
            Action::FailAssertion => Err(self.fail_assertion(step)),
            Action::Switch(targets) => self.switch(step, targets),
            Action::Call => self.call(step),
            Action::Return => self.leave(step),
            Action::Watch => {
                self.check(|checker| checker.touch_registers(origin));
                Ok(Flow::Next)
            }
            Action::Unmodelled(what) => Err(origin.fault(Fault::Unmodelled(what.clone()))),
        }
    }

    /// Executes what may be part of a spin that changes nothing, and hands on the rest.
    fn dispatch(&mut self, op: Op, step: Step<'a>) -> Outcome {
        if let Some(manner) = Manner::of(op) {
            return self.access(step, op, manner);
        }
        if let Some(operand) = mbarrier::live_operand(op) {
            return self.use_mbarrier(step, op, operand);
        }
        match op {
            _ if collective::is_collective(op) => self.join_collective(step, op),
            _ if matrix::is_matrix(op) => self.join_matrix(step, op),
            Op::Activemask => {
                let lanes = step.origin.lanes;
                self.warp.registers.write(step.instruction.results[0], lanes, |_| lanes.into());
                Ok(Flow::Next)
            }
            // Every access takes effect at once and in program order, so these change no result.
            Op::Fence { .. }
            | Op::MembarCta
            | Op::MembarGl
            | Op::MembarSys
            | Op::FenceProxyAsync { .. }
            | Op::FenceTensormapRelease { .. }
            | Op::FenceMbarrierInit => {
                self.check(|checker| checker.fence(step.origin, op));
                Ok(Flow::Next)
            }
            Op::DependencyWait => {
                self.check(|checker| checker.wait_for_prerequisite(step.origin));
                Ok(Flow::Next)
            }
            Op::LaunchDependents => {
                self.check(|checker| checker.allow_dependents(step.origin));
                Ok(Flow::Next)
            }
            Op::Prefetch { .. }
            | Op::PrefetchUniform
            | Op::PrefetchTensormap { .. }
            | Op::Nanosleep => Ok(Flow::Next),
            // There are no caches, so any policy will do.
            _ if op.creates_policy() => {
                self.set_result(step, 0, 0);
                Ok(Flow::Next)
            }
            Op::Ret | Op::Exit => self.exit(step.origin),
            Op::Trap => Err(step.origin.fault(Fault::Trap)),
            _ => self.with_effect(step, |this| this.dispatch_effect(op, step)),
        }
    }

    fn dispatch_effect(&mut self, op: Op, step: Step<'a>) -> Result<(), Stop> {
        match op {
            Op::CpAsync { .. } => self.cp_async(step, false),
            Op::CpAsyncCommitGroup => self.commit_group(step, GroupKind::CpAsync),
            Op::CpAsyncWaitGroup => self.wait_group(step, GroupKind::CpAsync, Stage::Complete),
            Op::CpAsyncWaitAll => {
                self.commit_group(step, GroupKind::CpAsync)?;
                self.wait_group(step, GroupKind::CpAsync, Stage::Complete)
            }
            Op::BulkStore { .. }
            | Op::BulkReduce { .. }
            | Op::TensorStore { .. }
            | Op::Im2colStore { .. }
            | Op::TensorReduce { .. } => self.issue_stores(step, op),
            Op::BulkPrefetch { .. } => self.each_lane(step, Self::bulk_prefetch),
            Op::TensorPrefetch { .. } => {
                self.each_lane(step, |this, step| this.tensor_transfer(step, op).map(drop))
            }
            Op::TensormapReplace { field, space, ty } => {
                self.each_lane(step, |this, step| this.replace_field(step, field, space, ty))
            }
            Op::FenceTensormapAcquire { .. } => {
                self.acquire_maps(step).map_err(|fault| step.origin.fault(fault))
            }
            Op::BulkCommitGroup => self.commit_group(step, GroupKind::Bulk),
            Op::BulkWaitGroup { read } => {
                let stage = if read { Stage::SourceRead } else { Stage::Complete };
                self.wait_group(step, GroupKind::Bulk, stage)
            }
            Op::MbarrierInit { space } => self.init_mbarriers(step, space),
            Op::MbarrierPendingCount => self.each_lane(step, Self::pending_count),
            _ => Err(step.origin.fault(unmodelled(op))),
        }
    }

    /// Runs an instruction that changes more than registers, so that its lanes are not spinning.
    #[inline]
    fn with_effect(
        &mut self,
        step: Step,
        execute: impl FnOnce(&mut Self) -> Result<(), Stop>,
    ) -> Outcome {
        self.warp.spin.note_effect(step.origin.lanes);
        execute(self).map(|()| Flow::Next)
    }

    #[inline]
    fn check(&mut self, tell: impl FnOnce(&mut Checker<'k>)) {
        if let Some(checker) = &mut self.place.checker {
            tell(checker);
        }
    }

    /// Executes an instruction for one lane after another.
    fn each_lane(
        &mut self,
        step: Step<'a>,
        mut execute: impl FnMut(&mut Self, Step<'a>) -> Result<(), Fault>,
    ) -> Result<(), Stop> {
        lanes::each(step.origin.lanes).try_for_each(|lane| {
            let origin = step.origin.lane(lane);
            execute(self, Step { origin, ..step }).map_err(|fault| origin.fault(fault))
        })
    }

    fn source(&self, step: Step, index: usize) -> &Lanes {
        self.warp.registers.read(step.instruction.sources[index])
    }

    /// A source's value in the step's first lane, with its offset if it is an address.
    fn scalar(&self, step: Step, index: usize) -> u64 {
        let lane = lanes::first(step.origin.lanes);
        self.warp.registers.address(step.instruction.sources[index], lane)
    }

    /// Sets a result, if the instruction has it, to one value in the step's lanes.
    fn set_result(&mut self, step: Step, index: usize, value: u64) {
        if let Some(&register) = step.instruction.results.get(index) {
            self.warp.registers.write(register, step.origin.lanes, |_| value);
        }
    }

    fn exit(&mut self, at: Origin) -> Outcome {
        self.warp.paths.live &= !at.lanes;
        if self.warp.paths.live == 0 {
            self.place.warpgroups.retire(at).map_err(|fault| at.fault(fault))?;
            let barriers = &mut self.place.barriers[at.rank()];
            let known = barriers.opened.len();
            barriers.retire(at.warp_in_block());
            self.check_openings(at.rank(), known);
            let ends_round = self.place.cluster_barrier.retire(at.warp);
            self.end_cluster_round(ends_round);
            self.check(|checker| checker.note_exit(at));
        }
        self.complete_collectives().map(|()| Flow::Leave(at.lanes))
    }

    /// Puts the lanes to sleep that would only repeat this poll.
    fn finish_poll(&mut self, step: Step, poll: &Poll) -> Flow {
        let Warp { registers, spin, paths, .. } = &mut *self.warp;
        let Some((lanes, watches)) = spin.note_poll(step.origin.pc, poll, registers) else {
            return Flow::Next;
        };
        paths.wait(Path { lanes, ..step.path() }, Reason::Change(watches));
        Flow::Leave(lanes)
    }

    fn wake_pollers(&mut self) {
        let (place, warp) = (&*self.place, self.warp.index);
        let has_changed = |watch: &Watch| match watch.sight {
            Sight::Memory { place: at, size, value } => {
                place.memory.read_value(at, size) != Ok(value)
            }
            Sight::Mbarrier { address, phase } => {
                place.mbarriers.find(address).is_none_or(|mbarrier| mbarrier.phase() != phase)
            }
        };
        self.warp.paths.wake(|Waiting { reason, .. }| match reason {
            Reason::Change(watches) => watches.iter().any(has_changed),
            Reason::Init(address) => place.mbarriers.find(*address).is_some(),
            Reason::ClusterBarrier => place.cluster_barrier.lets_pass(warp),
            Reason::Registers(count) => place.registers[warp / BLOCK_WARPS].free() >= *count,
            Reason::Warpgroup(newest) => place.warpgroups.laggards(warp, *newest).next().is_none(),
            Reason::Peers(_) | Reason::Barrier(_) => false,
        });
    }
}

fn unmodelled(op: Op) -> Fault {
    Fault::Unmodelled(format!("`{op}`"))
}
