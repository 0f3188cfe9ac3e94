//! The mbarrier instructions.

use ptx_ir::Op;

use super::{Executor, Outcome, Step, unmodelled};
use crate::Fault;
use crate::agents::Signal;
use crate::lanes::{self, WARP_SIZE};
use crate::memory::{Direction, Place, Space, check_alignment};
use crate::program::memory_of;
use crate::stop::{Origin, Stop};
use crate::sync::Arrive;
use crate::warp::{Poll, Sight, Watch};

const OBJECT_BYTES: u64 = 8;

impl<'a> Executor<'_, 'a, '_> {
    /// Executes, for one lane, an instruction that neither waits nor involves agents.
    pub(super) fn mbarrier_update(&mut self, step: Step, op: Op) -> Result<(), Fault> {
        let amount = (step.instruction.sources.len() > 1).then(|| self.scalar(step, 1));
        let amount = amount.unwrap_or(1);
        match op {
            Op::MbarrierInit { space } => {
                let address = self.mbarrier_address(step, 0, space)?;
                self.place.mbarriers.init(address, amount as u32)?;
            }
            Op::MbarrierArrive { expect_tx, no_complete, space, .. }
            | Op::MbarrierArriveDrop { expect_tx, no_complete, space, .. } => {
                let address = self.mbarrier_address(step, 0, space)?;
                let mbarrier = self.place.mbarriers.get(address)?;
                if expect_tx {
                    mbarrier.expect_bytes(amount)?;
                }
                let count = if expect_tx { 1 } else { amount as u32 };
                let drops = matches!(op, Op::MbarrierArriveDrop { .. });
                let token = mbarrier.arrive(Arrive { count, drops, no_complete })?;
                self.set_result(step, 0, token);
            }
            Op::MbarrierExpectTx { space, .. } => {
                let address = self.mbarrier_address(step, 0, space)?;
                self.place.mbarriers.get(address)?.expect_bytes(amount)?;
            }
            Op::MbarrierCompleteTx { space, .. } => {
                let address = self.mbarrier_address(step, 0, space)?;
                self.place.mbarriers.get(address)?.deliver_bytes(amount)?;
            }
            Op::MbarrierPendingCount => {
                let count = self.place.mbarriers.pending_count(self.scalar(step, 0))?;
                self.set_result(step, 0, count.into());
            }
            _ => return Err(unmodelled(op)),
        }
        Ok(())
    }

    pub(super) fn mbarrier_invalidate(
        &mut self,
        step: Step,
        space: ptx_ir::Space,
    ) -> Result<(), Stop> {
        for lane in lanes::each(step.origin.lanes) {
            let origin = step.origin.lane(lane);
            let blame = |fault| origin.fault(fault);
            let address =
                self.mbarrier_address(Step { origin, ..step }, 0, space).map_err(blame)?;
            // This is the last moment at which its agents can signal it.
            let place = &mut *self.place;
            place.agents.land_signalling(
                |at, _| at == address,
                &mut place.memory,
                place.mbarriers,
            )?;
            place.mbarriers.invalidate(address).map_err(blame)?;
        }
        Ok(())
    }

    pub(super) fn mbarrier_wait(
        &mut self,
        step: Step,
        space: ptx_ir::Space,
        by_parity: bool,
    ) -> Outcome {
        let mut poll = Poll::default();
        for (_, same_object) in lanes::by_value(*self.source(step, 0), step.origin.lanes) {
            for (phase_name, lanes) in lanes::by_value(*self.source(step, 1), same_object) {
                let step = Step { origin: Origin { lanes, ..step.origin }, ..step };
                let watch = self.test_phase(step, space, by_parity, phase_name);
                poll.add(watch.map_err(|fault| step.origin.fault(fault))?);
            }
        }
        Ok(self.finish_poll(step, &poll))
    }

    /// Answers lanes that ask the same question.
    fn test_phase(
        &mut self,
        step: Step,
        space: ptx_ir::Space,
        by_parity: bool,
        phase_name: u64,
    ) -> Result<Watch, Fault> {
        let address = self.mbarrier_address(step, 0, space)?;
        let mbarrier = self.place.mbarriers.get(address)?;
        let passed = match by_parity {
            true => mbarrier.test_parity(phase_name)?,
            false => mbarrier.test_token(phase_name)?,
        };
        let sight = Sight::Mbarrier { address, phase: mbarrier.phase() };
        self.set_result(step, 0, passed.into());
        Ok(Watch { pc: step.origin.pc, lanes: step.origin.lanes, sight, failed: !passed })
    }

    /// `cp.async.mbarrier.arrive`
    pub(super) fn arrive_on_copies(
        &mut self,
        step: Step<'a>,
        space: ptx_ir::Space,
        noinc: bool,
    ) -> Result<(), Stop> {
        let mut addresses = [0; WARP_SIZE];
        self.each_lane(step, |this, step| {
            let address = this.mbarrier_address(step, 0, space)?;
            addresses[lanes::first(step.origin.lanes)] = address;
            this.place.mbarriers.get(address)?.promise_arrival(!noinc)
        })?;
        for (address, lanes) in lanes::by_value(addresses, step.origin.lanes) {
            let origin = Origin { lanes, ..step.origin };
            self.place.agents.issue_signalling(origin, address, Signal::Arrive);
        }
        Ok(())
    }

    /// The shared address that a source names in the step's first lane, if an mbarrier can be there.
    pub(super) fn mbarrier_address(
        &self,
        step: Step,
        index: usize,
        space: ptx_ir::Space,
    ) -> Result<u64, Fault> {
        let place =
            Place::resolve(memory_of(space), self.scalar(step, index), step.origin.thread());
        let access = place.access(OBJECT_BYTES, Direction::Write);
        if place.space != Space::Shared {
            return Err(Fault::WrongSpace { access, rule: "an mbarrier lives in shared memory" });
        }
        check_alignment(access, OBJECT_BYTES)?;
        self.place.memory.check(place, OBJECT_BYTES, Direction::Write)?;
        Ok(place.address)
    }
}
