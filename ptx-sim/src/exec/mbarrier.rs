//! The mbarrier instructions.

use ptx_dsl_ir::{Op, Vector};

use super::{Executor, Flow, Outcome, Step, unmodelled};
use crate::agents::{Signal, Transfer};
use crate::check::{Arrival, Asked};
use crate::lanes;
use crate::memory::{Direction, Place, Space, check_alignment};
use crate::report::Fault;
use crate::stop::{Origin, Stop};
use crate::sync::Arrive;
use crate::warp::{Poll, Reason, Sight, Watch};

const OBJECT_BYTES: u64 = 8;

/// Lanes of a step, by the address of the mbarrier that they use.
type Users<'a> = smallvec::SmallVec<[(u64, Step<'a>); 1]>;

/// The source that is an mbarrier which must be live, and its space.
pub(super) fn live_operand(op: Op) -> Option<(usize, ptx_dsl_ir::Space)> {
    match op {
        Op::MbarrierInval { space }
        | Op::MbarrierArrive { space, .. }
        | Op::MbarrierArriveDrop { space, .. }
        | Op::MbarrierExpectTx { space, .. }
        | Op::MbarrierCompleteTx { space, .. }
        | Op::MbarrierTestWait { space, .. }
        | Op::MbarrierTryWait { space, .. }
        | Op::CpAsyncMbarrierArrive { space, .. } => Some((0, space)),
        Op::BulkLoad { space, .. } => Some((3, space)),
        Op::BulkSend | Op::BulkSendReduce { .. } => Some((3, ptx_dsl_ir::Space::SharedCluster)),
        Op::StAsync { space, vector, .. } => Some((1 + usize::from(Vector::count(vector)), space)),
        Op::RedAsync { space, .. } => Some((2, space)),
        Op::TensorLoad { rank, space, .. } | Op::Im2colLoad { rank, space, .. } => {
            Some((usize::from(rank.count()) + 2, space))
        }
        _ => None,
    }
}

impl<'a> Executor<'_, 'a, '_> {
    /// Executes an instruction with such an operand.
    ///
    /// Lanes that come before the `init` wait for it. That is one legal schedule, and in it the
    /// checker can name both.
    pub(super) fn use_mbarrier(
        &mut self,
        step: Step<'a>,
        op: Op,
        operand: (usize, ptx_dsl_ir::Space),
    ) -> Outcome {
        let mut users = self.by_mbarrier(step, op, operand)?;
        if let Op::BulkLoad { multicast: true, .. } | Op::TensorLoad { multicast: true, .. } = op {
            users = self.spread(&users, operand.0 + 1)?;
        } else if let Op::Im2colLoad { rank, multicast: true, .. } = op {
            users = self.spread(&users, operand.0 + usize::from(rank.count()) - 1)?;
        }
        if let Some(&(address, _)) =
            users.iter().find(|user| self.place.mbarriers.find(user.0).is_none())
        {
            self.warp.paths.wait(step.path(), Reason::Init(address));
            return Ok(Flow::Leave(step.origin.lanes));
        }
        if let Op::MbarrierTestWait { parity, .. } | Op::MbarrierTryWait { parity, .. } = op {
            return self.wait_on_mbarriers(step, &users, parity);
        }
        self.warp.spin.note_effect(step.origin.lanes);
        for (address, step) in users {
            match op {
                Op::MbarrierInval { .. } => {
                    self.invalidate_mbarrier(step, address)?;
                    continue;
                }
                Op::MbarrierArrive { .. } | Op::MbarrierArriveDrop { .. } => {
                    self.arrive(step, op, address)?
                }
                Op::CpAsyncMbarrierArrive { noinc, .. } => {
                    self.arrive_on_copies(step, address, noinc)?
                }
                _ => self.each_lane(step, |this, step| this.signal_bytes(step, op, address))?,
            }
            if let (Some(checker), Some(mbarrier)) =
                (&mut self.place.checker, self.place.mbarriers.find(address))
            {
                checker.review_mbarrier(step.origin, mbarrier);
            }
        }
        Ok(Flow::Next)
    }

    pub(super) fn init_mbarriers(
        &mut self,
        step: Step<'a>,
        space: ptx_dsl_ir::Space,
    ) -> Result<(), Stop> {
        for (address, step) in self.by_mbarrier(step, Op::MbarrierInit { space }, (0, space))? {
            self.land_signals(address)?;
            for (count, lanes) in lanes::by_value(*self.source(step, 1), step.origin.lanes) {
                let origin = Origin { lanes, ..step.origin };
                self.place
                    .mbarriers
                    .init(address, count as u32)
                    .map_err(|fault| origin.fault(fault))?;
                self.check(|checker| checker.init_mbarrier(origin, address, count as u32));
            }
        }
        Ok(())
    }

    pub(super) fn pending_count(&mut self, step: Step) -> Result<(), Fault> {
        let count = self.place.mbarriers.pending_count(self.scalar(step, 0))?;
        self.set_result(step, 0, count.into());
        Ok(())
    }

    /// Tells the checker if a source of an instruction that computes is a token.
    pub(super) fn look_for_tokens(&mut self, step: Step) {
        let Some(checker) = &mut self.place.checker else { return };
        for &source in &step.instruction.sources {
            let values = *self.warp.registers.read(source);
            for (value, lanes) in lanes::by_value(values, step.origin.lanes) {
                if let Some(address) = self.place.mbarriers.issuer_of(value, step.origin.rank()) {
                    checker.compute_with_token(Origin { lanes, ..step.origin }, address);
                }
            }
        }
    }

    fn invalidate_mbarrier(&mut self, step: Step, address: u64) -> Result<(), Stop> {
        self.land_signals(address)?;
        if let (Some(mbarrier), Some(checker)) =
            (self.place.mbarriers.remove(address), &mut self.place.checker)
        {
            checker.invalidate_mbarrier(step.origin, &mbarrier);
        }
        Ok(())
    }

    fn arrive(&mut self, step: Step, op: Op, address: u64) -> Result<(), Stop> {
        let (Op::MbarrierArrive { expect_tx, no_complete, .. }
        | Op::MbarrierArriveDrop { expect_tx, no_complete, .. }) = op
        else {
            return Err(step.origin.fault(unmodelled(op)));
        };
        let drops = matches!(op, Op::MbarrierArriveDrop { .. });
        let mut arrivals = smallvec::SmallVec::<[Arrival; 1]>::new();
        for lane in lanes::each(step.origin.lanes) {
            let step = Step { origin: step.origin.lane(lane), ..step };
            let blame = |fault| step.origin.fault(fault);
            let amount = if step.instruction.sources.len() > 1 { self.scalar(step, 1) } else { 1 };
            // An arrival that this phase has no room for is meant for the next.
            if self.place.mbarriers.find(address).is_some_and(|it| it.lacks_only_bytes()) {
                self.land_signals(address)?;
            }
            let mbarrier = self.place.mbarriers.get(address).map_err(blame)?;
            let (phase, bytes) = (mbarrier.phase(), expect_tx.then_some(amount));
            bytes.map_or(Ok(()), |bytes| mbarrier.expect_bytes(bytes)).map_err(blame)?;
            let count = if expect_tx { 1 } else { amount as u32 };
            let token = mbarrier.arrive(Arrive { count, drops, no_complete }).map_err(blame)?;
            self.set_result(step, 0, token);
            match arrivals.last_mut() {
                Some(last) if last.phase == phase => {
                    last.origin.lanes |= step.origin.lanes;
                    last.bytes = last.bytes.map(|sum| sum + amount);
                }
                _ => arrivals.push(Arrival { origin: step.origin, address, phase, bytes }),
            }
        }
        self.check(|checker| arrivals.into_iter().for_each(|arrival| checker.arrive(arrival)));
        Ok(())
    }

    /// Executes, for one lane, an instruction that expects or sends bytes.
    fn signal_bytes(&mut self, step: Step, op: Op, address: u64) -> Result<(), Fault> {
        let (at, amount) = (step.origin, self.scalar(step, 1));
        let aim = |load: Transfer, is_multicast: bool| {
            let (rank, first) = (Place::shared(address).rank(), load.pieces.first());
            if is_multicast || first.is_none_or(|piece| Place::shared(piece.shared).rank() == rank)
            {
                return Ok(Some(Signal::Load(if is_multicast {
                    load.in_block(rank)
                } else {
                    load
                })));
            }
            Err(Fault::InvalidCopy("its mbarrier is not in the block that it writes to".to_owned()))
        };
        let signal = match op {
            Op::BulkLoad { multicast, .. } => aim(self.bulk_load(step)?, multicast)?,
            Op::TensorLoad { multicast, .. } | Op::Im2colLoad { multicast, .. } => {
                aim(self.tensor_transfer(step, op)?, multicast)?
            }
            Op::MbarrierExpectTx { .. } | Op::MbarrierCompleteTx { .. } => None,
            _ => Some(Signal::Send(self.parcel(step, op, address)?)),
        };
        let place = &mut *self.place;
        let mbarrier = place.mbarriers.get(address)?;
        let expects = matches!(op, Op::MbarrierExpectTx { .. });
        match (&mut place.checker, &signal) {
            (Some(checker), Some(signal)) => checker.start_signalling(at, mbarrier, signal),
            (Some(checker), None) if expects => checker.expect_bytes(at, mbarrier, amount),
            (Some(checker), None) => checker.complete_bytes(at, mbarrier, amount),
            (None, _) => {}
        }
        match signal {
            Some(signal) => place.agents.issue_signalling(at, address, signal),
            None if expects => mbarrier.expect_bytes(amount)?,
            None => mbarrier.deliver_bytes(amount)?,
        }
        Ok(())
    }

    /// Repeats each lane for every block in its multicast mask, which is the source `mask`.
    fn spread(&self, users: &Users<'a>, mask: usize) -> Result<Users<'a>, Stop> {
        let (mut spread, ranks) = (Users::new(), self.place.registers.len());
        for &(address, step) in users {
            for (targets, lanes) in lanes::by_value(*self.source(step, mask), step.origin.lanes) {
                let step = Step { origin: Origin { lanes, ..step.origin }, ..step };
                if targets >> ranks != 0 {
                    let problem = format!(
                        "its multicast mask is {targets:#b}, but the cluster's size is {ranks}"
                    );
                    return Err(step.origin.fault(Fault::InvalidCopy(problem)));
                }
                let in_block = |rank| (Place::shared(address).in_block(rank).address, step);
                spread.extend(lanes::each(targets as u32).map(in_block));
            }
        }
        Ok(spread)
    }

    /// `cp.async.mbarrier.arrive`
    fn arrive_on_copies(&mut self, step: Step, address: u64, noinc: bool) -> Result<(), Stop> {
        let (place, blame) = (&mut *self.place, |fault| step.origin.fault(fault));
        let mbarrier = place.mbarriers.get(address).map_err(blame)?;
        mbarrier.promise_arrivals(step.origin.lanes.count_ones(), !noinc).map_err(blame)?;
        if let Some(checker) = &mut place.checker {
            checker.arrive_on_copies(step.origin, mbarrier, noinc);
        }
        place.agents.issue_signalling(step.origin, address, Signal::Arrive);
        Ok(())
    }

    fn wait_on_mbarriers(&mut self, step: Step, users: &[(u64, Step)], by_parity: bool) -> Outcome {
        let mut poll = Poll::default();
        for &(address, user) in users {
            for (phase_name, lanes) in lanes::by_value(*self.source(step, 1), user.origin.lanes) {
                let origin = Origin { lanes, ..step.origin };
                let blame = |fault| origin.fault(fault);
                let mbarrier = self.place.mbarriers.get(address).map_err(blame)?;
                let passed = match by_parity {
                    true => mbarrier.test_parity(phase_name).map_err(blame)?,
                    false => mbarrier.test_token(phase_name).map_err(blame)?,
                };
                if let Some(checker) = &mut self.place.checker {
                    checker.wait_on_mbarrier(origin, mbarrier, Asked { by_parity, passed });
                }
                let sight = Sight::Mbarrier { address, phase: mbarrier.phase() };
                self.set_result(Step { origin, ..step }, 0, passed.into());
                poll.add(Watch { pc: origin.pc, lanes, sight, failed: !passed });
            }
        }
        Ok(self.finish_poll(step, &poll))
    }

    /// Lands the agents that signal an mbarrier.
    fn land_signals(&mut self, address: u64) -> Result<(), Stop> {
        let (place, due) = (&mut *self.place, |at, _: &_| at == address);
        place.agents.land_signalling(due, &mut place.memory, place.mbarriers).map(drop)
    }

    /// Splits lanes by the shared address that a source names, if an mbarrier can be there.
    fn by_mbarrier(
        &self,
        step: Step<'a>,
        op: Op,
        (index, space): (usize, ptx_dsl_ir::Space),
    ) -> Result<Users<'a>, Stop> {
        let is_local = matches!(
            op,
            Op::MbarrierInit { .. }
                | Op::MbarrierInval { .. }
                | Op::MbarrierTestWait { .. }
                | Op::MbarrierTryWait { .. }
                | Op::CpAsyncMbarrierArrive { .. }
        );
        let address = |step: Step| {
            let place = self.place_of(step, index, space)?;
            let access = place.access(OBJECT_BYTES, Direction::Write);
            if place.space != Space::Shared {
                return Err(Fault::WrongSpace {
                    access,
                    rule: "an mbarrier lives in shared memory",
                });
            }
            check_alignment(access, OBJECT_BYTES)?;
            self.place.memory.check(place, OBJECT_BYTES, Direction::Write)?;
            Ok(if is_local { self.own(step.origin, place)? } else { place }.address)
        };
        let user = |(_, lanes)| {
            let step = Step { origin: Origin { lanes, ..step.origin }, ..step };
            address(step).map(|address| (address, step)).map_err(|fault| step.origin.fault(fault))
        };
        lanes::by_value(*self.source(step, index), step.origin.lanes).map(user).collect()
    }
}
