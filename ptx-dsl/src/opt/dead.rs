//! Removes instructions and block parameters that nothing observable depends on.

use crate::ssa::{Cfg, Effect, Function, Instruction, Kind, Table, Terminator, Value};
use ptx_dsl_ir::Op;
use std::mem;

pub(super) fn run(function: &mut Function) {
    let cfg = Cfg::new(function);
    let live = live_values(function, &cfg);
    for &block in &cfg.order {
        let mut instructions = mem::take(&mut function.blocks[block].instructions);
        instructions.retain(|&id| {
            let instruction = &mut function.instructions[id];
            let is_used = instruction.results.iter().any(|&result| live[result]);
            if !is_used {
                drop_old_value(instruction);
            }
            is_used || instruction.effect == Effect::Observable
        });
        function.blocks[block].instructions = instructions;
        let keep: Vec<bool> = function.blocks[block].parameters.iter().map(|&p| live[p]).collect();
        function.retain_parameters(block, &cfg.predecessors[block], &keep);
    }
}

/// Turns `atom` into `red`, which does not wait for an answer.
fn drop_old_value(instruction: &mut Instruction) {
    let reduction = match instruction.kind {
        Kind::Op(Op::Atom { semantics, scope, space, operation, noftz, ty }) => {
            Op::Red { semantics, scope, space, operation, noftz, ty }
        }
        Kind::Op(Op::AtomVector { semantics, scope, space, operation, noftz, vector, ty }) => {
            Op::RedVector { semantics, scope, space, operation, noftz, vector, ty }
        }
        _ => return,
    };
    if reduction.form().illegal.is_none() {
        instruction.kind = Kind::Op(reduction);
        instruction.results.clear();
    }
}

fn live_values(function: &Function, cfg: &Cfg) -> Table<Value, bool> {
    let mut roots = Vec::new();
    for &block in &cfg.order {
        for instruction in function.instructions_of(block) {
            if instruction.effect == Effect::Observable {
                roots.extend(instruction.uses());
            }
        }
        match &function.blocks[block].terminator {
            Terminator::Jump { .. } => {}
            other => roots.extend(other.uses()),
        }
    }
    function.dependencies(cfg, roots)
}
