//! Finds the instructions that may compute with an mbarrier's token.
//!
//! It ignores control flow, so the interpreter looks at their operands to be sure.

use ptx_dsl_ir::Op;
use rustc_hash::FxHashSet;

use super::{Action, Instruction, Register, Value};

pub(super) fn mark_uses(code: &mut [Instruction]) {
    let arrives = |instruction: &&Instruction| {
        matches!(
            instruction.action,
            Action::Op(Op::MbarrierArrive { .. } | Op::MbarrierArriveDrop { .. })
        )
    };
    let mut tokens: FxHashSet<Register> =
        code.iter().filter(arrives).flat_map(|arrival| arrival.results.clone()).collect();
    let (mut is_stored, mut count) = (false, 0);
    while count < tokens.len() + usize::from(is_stored) {
        count = tokens.len() + usize::from(is_stored);
        for instruction in code.iter() {
            let passes_one_on = match &instruction.action {
                Action::Pure(computation) => computation.is_copy && takes(instruction, &tokens),
                Action::Op(Op::Ld { ty, .. }) => is_stored && ty.bits() == 64,
                Action::Op(Op::St { .. }) => {
                    is_stored |= takes(instruction, &tokens);
                    false
                }
                _ => false,
            };
            if passes_one_on {
                tokens.extend(&instruction.results);
            }
        }
    }
    for instruction in code.iter_mut().filter(|instruction| takes(instruction, &tokens)) {
        if let Action::Pure(computation) = &mut instruction.action {
            computation.may_take_token = !computation.is_copy;
        }
    }
}

fn takes(instruction: &Instruction, tokens: &FxHashSet<Register>) -> bool {
    let is_token = |value| matches!(value, Value::Register(register) if tokens.contains(&register));
    instruction.sources.iter().any(|source| is_token(source.value))
}
