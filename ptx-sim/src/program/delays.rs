//! Lets time pass in a loop that waits for nothing else.
//!
//! Timers stand still everywhere else, so that a watchdog never fires in place of a deadlock's report.

use ptx_dsl_ir::{Op, Space, Special};

use super::pure::Computation;
use super::{Action, Initial, Instruction};

pub(super) fn start_timers(code: &mut [Instruction], registers: &[Initial]) {
    let timer = |instruction: &Instruction| {
        let register = instruction.sources.first()?.register()?;
        let Initial::Special(special) = registers[register as usize] else { return None };
        use Special::{Clock, Clock64, GlobalTimer, GlobalTimerLo};
        matches!(special, Clock | Clock64 | GlobalTimer | GlobalTimerLo)
            .then_some((register, special.ty().mask()))
    };
    // Where the latest stretch of code that involves no other thread starts, and its reads of timers.
    let (mut start, mut reads) = (0, Vec::new());
    for pc in 0..code.len() {
        match &code[pc].action {
            Action::Pure(computation) if computation.is_copy => {
                reads.extend(timer(&code[pc]).map(|timer| (pc, timer)));
            }
            &Action::Branch { target } if (start..=pc).contains(&target) => {
                while let Some((read, (timer, mask))) = reads.pop_if(|(read, _)| *read >= target) {
                    code[read].action = Action::Pure(Computation::tick(mask));
                    code[read].results.push(timer);
                }
            }
            Action::Pure(_) | Action::Branch { .. } | Action::Op(Op::Nanosleep) => {}
            Action::Op(Op::Ld { space: Space::Local, .. } | Op::St { space: Space::Local, .. }) => {
            }
            _ => start = pc + 1,
        }
    }
}
