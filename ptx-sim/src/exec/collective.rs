//! Operations that the lanes of a warp make together.
//!
//! Lanes wait at one until every live lane of its member mask has reached the same operation with
//! the same mask, though not necessarily at the same instruction.

use std::mem::discriminant;

use ptx_dsl_ir::{AtomicOp, Op, ShuffleMode, Type, VoteMode};
use smallvec::SmallVec;

use super::{Executor, Flow, Outcome, Step, unmodelled};
use crate::lanes::{self, ALL_LANES, Lanes, Mask, WARP_SIZE};
use crate::memory::POISON;
use crate::program::{Action, Instruction};
use crate::report::Fault;
use crate::stop::{Origin, Stop};
use crate::warp::{Path, Reason, Waiting, truth};

/// The lanes that take part in one operation, by the instruction that they are at.
pub(super) struct Meeting<'a> {
    pub parties: SmallVec<[(Op, Step<'a>); 2]>,
    pub lanes: Mask,
}

impl<'a> Executor<'_, 'a, '_> {
    pub(super) fn join_collective(&mut self, step: Step<'a>, op: Op) -> Outcome {
        if !has_member_mask(op) {
            self.warp.spin.note_effect(step.origin.lanes);
            self.warp.paths.wait(step.path(), Reason::Peers(ALL_LANES));
        } else {
            let masks = *self.source(step, step.instruction.sources.len() - 1);
            for (members, lanes) in lanes::by_value(masks, step.origin.lanes) {
                let members = members as Mask;
                if let Some(lane) = lanes::each(lanes & !members).next() {
                    return Err(step.origin.lane(lane).fault(Fault::NotAMember { lane, members }));
                }
                self.warp.paths.wait(Path { lanes, ..step.path() }, Reason::Peers(members));
            }
        }
        self.complete_collectives().map(|()| Flow::Leave(step.origin.lanes))
    }

    /// Carries out each operation that all its lanes have reached.
    pub(super) fn complete_collectives(&mut self) -> Result<(), Stop> {
        while let Some(meeting) = self.take_complete_meeting() {
            let (op, first) = meeting.parties[0];
            let refusal = || first.origin.fault(unmodelled(op));
            self.warp.spin.note_collective(meeting.lanes);
            match op {
                _ if super::matrix::is_matrix(op) => {
                    self.meet_at_matrix(&meeting)?;
                    continue;
                }
                Op::Shfl { mode } => self.shuffle(&meeting, mode),
                Op::Vote { mode, .. } => self.vote(&meeting, mode),
                Op::Redux { operation, ty } => {
                    self.reduce(&meeting, operation, ty).ok_or_else(refusal)?
                }
                Op::MatchAny { .. } => self.find_equals(&meeting, false),
                Op::MatchAll { .. } => self.find_equals(&meeting, true),
                Op::Elect => self.elect(&meeting),
                Op::BarWarpSync => self.check(|checker| {
                    checker.sync_lanes(Origin { lanes: meeting.lanes, ..first.origin })
                }),
                _ if is_block_barrier(op) => {
                    self.enter_barrier(&meeting)?;
                    continue;
                }
                _ if self.act_as_warp(&meeting)? => {}
                _ => continue,
            }
            for (_, Step { origin, .. }) in meeting.parties {
                self.warp.paths.resume(origin.pc + 1, origin.lanes);
            }
        }
        Ok(())
    }

    fn take_complete_meeting(&mut self) -> Option<Meeting<'a>> {
        let (code, warp, paths) = (self.place.code, self.warp.index, &mut self.warp.paths);
        let purpose = |waiting: &Waiting| match (&waiting.reason, &code[waiting.path.pc].action) {
            (&Reason::Peers(members), &Action::Op(op)) => Some((members, op)),
            _ => None,
        };
        let lanes = paths.waiting.iter().filter_map(purpose).find_map(|(members, op)| {
            let agrees = |other: &&Waiting| {
                purpose(other).is_some_and(|other| other.0 == members && can_meet(op, other.1))
            };
            let present = paths.waiting.iter().filter(agrees).fold(0, |all, w| all | w.path.lanes);
            (members & paths.live == present).then_some(present)
        })?;
        let party = |waiting: Waiting| {
            let Path { pc, lanes } = waiting.path;
            let step = Step { instruction: &code[pc], origin: Origin { warp, lanes, pc } };
            purpose(&waiting).map(|(_, op)| (op, step))
        };
        let members = paths.waiting.extract_if(.., |waiting| waiting.path.lanes & lanes != 0);
        Some(Meeting { parties: members.filter_map(party).collect(), lanes })
    }

    /// Each lane's value of a source. Absent lanes give poison.
    pub(super) fn gather(&self, meeting: &Meeting, index: impl Fn(&Instruction) -> usize) -> Lanes {
        let mut values = [POISON & Type::B32.mask(); WARP_SIZE];
        for &(_, step) in &meeting.parties {
            let source = self.source(step, index(step.instruction));
            lanes::blend(&mut values, step.origin.lanes, source);
        }
        values
    }

    fn scatter(&mut self, meeting: &Meeting, index: usize, value: impl Fn(usize) -> u64) {
        for (_, step) in &meeting.parties {
            if let Some(&register) = step.instruction.results.get(index) {
                self.warp.registers.write(register, step.origin.lanes, &value);
            }
        }
    }

    fn shuffle(&mut self, meeting: &Meeting, mode: ShuffleMode) {
        let [values, selectors, controls] = [0, 1, 2].map(|index| self.gather(meeting, |_| index));
        let from = |lane: usize| shuffle_source(mode, lane, selectors[lane], controls[lane]);
        self.scatter(meeting, 0, |lane| values[from(lane).unwrap_or(lane)]);
        self.scatter(meeting, 1, |lane| from(lane).is_some().into());
        if meeting.lanes == ALL_LANES {
            return;
        }
        for &(_, step) in &meeting.parties {
            let absent = |lane| from(lane).map_or(0, |source| 1 << source & !meeting.lanes);
            let lanes = step.origin.lanes & lanes::select(|lane| absent(lane) != 0);
            if lanes != 0 {
                let sources = lanes::each(lanes).fold(0, |all, lane| all | absent(lane));
                let (at, members) = (Origin { lanes, ..step.origin }, self.scalar(step, 3) as Mask);
                self.check(|checker| checker.shuffle_from_absent(at, sources, members));
            }
        }
    }

    fn vote(&mut self, meeting: &Meeting, mode: VoteMode) {
        let ballot = truth(&self.gather(meeting, |_| 0)) & meeting.lanes;
        let result = match mode {
            VoteMode::All => (ballot == meeting.lanes).into(),
            VoteMode::Any => (ballot != 0).into(),
            VoteMode::Uni => (ballot == 0 || ballot == meeting.lanes).into(),
            VoteMode::Ballot => ballot.into(),
        };
        self.scatter(meeting, 0, |_| result);
    }

    fn reduce(&mut self, meeting: &Meeting, operation: AtomicOp, ty: Type) -> Option<()> {
        let values = self.gather(meeting, |_| 0);
        let combine =
            |a, b| ptx_dsl_ir::atomic_update(operation, ty, ptx_dsl_ir::Space::Shared, a, b, 0);
        let mut values = lanes::each(meeting.lanes).map(|lane| values[lane]);
        let result = values.next().and_then(|first| values.try_fold(first, combine))?;
        self.scatter(meeting, 0, |_| result);
        Some(())
    }

    fn find_equals(&mut self, meeting: &Meeting, all_or_none: bool) {
        let values = self.gather(meeting, |_| 0);
        let equals = |lane: usize| {
            let found = meeting.lanes & lanes::select(|other| values[other] == values[lane]);
            if all_or_none && found != meeting.lanes { 0 } else { found }
        };
        self.scatter(meeting, 0, |lane| equals(lane).into());
        self.scatter(meeting, 1, |lane| (equals(lane) != 0).into());
    }

    fn elect(&mut self, meeting: &Meeting) {
        let leader = lanes::first(meeting.lanes);
        self.scatter(meeting, 0, |_| leader as u64);
        self.scatter(meeting, 1, |lane| (lane == leader).into());
    }
}

pub(super) fn is_collective(op: Op) -> bool {
    has_member_mask(op)
        || is_block_barrier(op)
        || matches!(
            op,
            Op::ClusterArrive { .. }
                | Op::ClusterWait { .. }
                | Op::TensormapPublish { .. }
                | Op::Setmaxnreg { .. }
        )
}

fn is_block_barrier(op: Op) -> bool {
    matches!(op, Op::BarSync { .. } | Op::BarArrive { .. } | Op::BarRed { .. })
}

/// The others need all the warp's live lanes.
fn has_member_mask(op: Op) -> bool {
    matches!(
        op,
        Op::Shfl { .. }
            | Op::Vote { .. }
            | Op::Redux { .. }
            | Op::MatchAny { .. }
            | Op::MatchAll { .. }
            | Op::Elect
            | Op::BarWarpSync
    )
}

fn can_meet(a: Op, b: Op) -> bool {
    a == b || (is_block_barrier(a) && discriminant(&a) == discriminant(&b))
}

/// The lane that `lane` reads, unless that is outside its segment.
fn shuffle_source(mode: ShuffleMode, lane: usize, selector: u64, control: u64) -> Option<usize> {
    let five_bits = |bits: u64| bits as usize % WARP_SIZE;
    let (selector, segment) = (five_bits(selector), five_bits(control >> 8));
    let limit = lane & segment | five_bits(control) & !segment;
    let source = match mode {
        ShuffleMode::Up => return lane.checked_sub(selector).filter(|&source| source >= limit),
        ShuffleMode::Down => lane + selector,
        ShuffleMode::Bfly => lane ^ selector,
        ShuffleMode::Idx => lane & segment | selector & !segment,
    };
    (source <= limit).then_some(source)
}
