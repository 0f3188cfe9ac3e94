//! Jumps whose target each lane has in a register: indexed branches, calls and returns.

use super::{Executor, Flow, Outcome, Step};
use crate::lanes::{self, WARP_SIZE};
use crate::program::{Routine, STACK_BYTES};
use crate::report::Fault;

/// For each thread, so that recursion in a large function cannot fill the host's memory.
const MAX_SAVED_REGISTERS: usize = 1 << 15;

impl<'a> Executor<'_, 'a, '_> {
    pub(super) fn switch(&mut self, step: Step, targets: &[usize]) -> Outcome {
        for (index, lanes) in lanes::by_value(*self.source(step, 0), step.origin.lanes) {
            let Some(&target) = targets.get(index as usize) else {
                let problem = format!("a branch takes target {index} of {}", targets.len());
                return Err(step.origin.lane(lanes::first(lanes)).fault(Fault::Jump(problem)));
            };
            self.warp.paths.resume(target, lanes);
        }
        Ok(Flow::Scatter)
    }

    /// The sources are the function's address, and then those of the results and the arguments.
    pub(super) fn call(&mut self, step: Step<'a>) -> Outcome {
        self.warp.spin.note_effect(step.origin.lanes);
        let routines = self.warp.routines;
        self.warp.frames.resize_with(WARP_SIZE, Default::default);
        self.each_lane(step, |this, step| {
            let address = this.scalar(step, 0);
            let index = routines.binary_search_by_key(&address, |routine| routine.address);
            let index = index.map_err(|_| {
                Fault::Jump(format!(
                    "a call goes to {address:#x}, where the module has no function"
                ))
            })?;
            this.enter(step, &routines[index])?;
            this.warp.frames[lanes::first(step.origin.lanes)].calls.push((index, step.origin.pc));
            Ok(())
        })?;
        Ok(Flow::Leave(step.origin.lanes))
    }

    fn enter(&mut self, step: Step, routine: &Routine) -> Result<(), Fault> {
        let (lanes, count) = (step.origin.lanes, step.instruction.sources.len() - 1);
        let given = Vec::from_iter((1..=count).map(|index| self.scalar(step, index)));
        if count != routine.parameters.len() {
            let problem = "a call's arguments and results are not those of its function";
            return Err(Fault::Jump(problem.to_owned()));
        }
        let (lane, warp) = (lanes::first(lanes), &mut *self.warp);
        let frames = &mut warp.frames[lane];
        frames.bytes = frames.bytes.saturating_add(routine.frame_bytes);
        if frames.bytes > STACK_BYTES || frames.saved.len() > MAX_SAVED_REGISTERS {
            return Err(Fault::Unmodelled(format!(
                "a stack of over {STACK_BYTES} bytes or {MAX_SAVED_REGISTERS} registers, \
                 which a call {} deep needs",
                frames.calls.len() + 1
            )));
        }
        frames
            .saved
            .extend(routine.saved.iter().map(|&register| warp.registers.get(register)[lane]));
        for (&register, address) in routine.parameters.iter().zip(given) {
            warp.registers.write(register, lanes, |_| address);
        }
        warp.paths.resume(routine.entry, lanes);
        Ok(())
    }

    pub(super) fn leave(&mut self, step: Step) -> Outcome {
        let warp = &mut *self.warp;
        for lane in lanes::each(step.origin.lanes) {
            let frames = &mut warp.frames[lane];
            let (index, call) = frames.calls.pop().expect("only a call enters a routine");
            let routine = &warp.routines[index];
            frames.bytes -= routine.frame_bytes;
            let saved = frames.saved.drain(frames.saved.len() - routine.saved.len()..);
            for (&register, value) in routine.saved.iter().zip(saved) {
                warp.registers.write(register, 1 << lane, |_| value);
            }
            warp.paths.resume(call + 1, 1 << lane);
        }
        Ok(Flow::Scatter)
    }
}
