//! Removes instructions and block parameters that nothing observable depends on.

use crate::ssa::{Cfg, Effect, Function, Table, Terminator, Value};
use std::mem;

pub(super) fn run(function: &mut Function) {
    let cfg = Cfg::new(function);
    let live = live_values(function, &cfg);
    for &block in &cfg.order {
        let mut instructions = mem::take(&mut function.blocks[block].instructions);
        instructions.retain(|&id| {
            let instruction = &function.instructions[id];
            instruction.effect == Effect::Observable
                || instruction.results.iter().any(|&result| live[result])
        });
        function.blocks[block].instructions = instructions;
        let keep: Vec<bool> = function.blocks[block].parameters.iter().map(|&p| live[p]).collect();
        function.retain_parameters(block, &cfg.predecessors[block], &keep);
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
