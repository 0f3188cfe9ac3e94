//! Tidies the control-flow graph. Every pass that changes it relies on this one to finish the job.

use crate::ssa::{Block, Cfg, Function, Kind, Terminator, Value, Values};
use std::mem;

/// Returns whether the graph changed.
pub(super) fn run(function: &mut Function) -> bool {
    let mut changed = false;
    for block in Cfg::new(function).order {
        changed |= settle_outcome(function, block);
    }
    let cfg = Cfg::new(function);
    // A sweep frees the loop around those that it settles, so this repeats once per nesting level.
    while remove_trivial_parameters(function, &cfg) {
        changed = true;
    }
    changed |= merge_chains(function, &cfg);
    function.resolve_aliases();
    changed | bypass_empty_joins(function, &Cfg::new(function))
}

/// Ends a block at a check that always fails, or takes the branch that is always taken.
fn settle_outcome(function: &mut Function, block: Block) -> bool {
    let doomed = function.instructions_of(block).enumerate().find_map(|(index, instruction)| {
        let Kind::Check(check) = instruction.kind else { return None };
        let location = instruction.location;
        (function.as_constant(instruction.args[0]) == Some(0)).then(|| {
            (index, Terminator::Fail { check, values: instruction.args[1..].into(), location })
        })
    });
    if let Some((index, fail)) = doomed {
        function.blocks[block].instructions.truncate(index);
        function.blocks[block].terminator = fail;
        return true;
    }
    if let Terminator::Branch { condition, then, otherwise } = function.blocks[block].terminator
        && let Some(bit) = function.as_constant(condition)
    {
        function.jump(block, if bit != 0 { then } else { otherwise }, &[]);
        return true;
    }
    false
}

/// Replaces each parameter that only ever receives one value other than itself.
fn remove_trivial_parameters(function: &mut Function, cfg: &Cfg) -> bool {
    let mut changed = false;
    for &block in &cfg.order {
        let predecessors = &cfg.predecessors[block];
        let mut keep = Vec::new();
        for (index, parameter) in function.blocks[block].parameters.clone().into_iter().enumerate()
        {
            let source = only_source(function, predecessors, parameter, index);
            keep.push(source.is_none());
            if let Some(source) = source {
                function.replace(parameter, source);
                changed = true;
            }
        }
        function.retain_parameters(block, predecessors, &keep);
    }
    changed
}

fn only_source(
    function: &Function,
    predecessors: &[Block],
    parameter: Value,
    index: usize,
) -> Option<Value> {
    let args = predecessors.iter().map(|&from| function.resolve(function.jump_args(from)[index]));
    let mut others = args.filter(|&arg| arg != parameter);
    let first = others.next()?;
    others.all(|other| other == first).then_some(first)
}

/// Appends each block to its only predecessor, if that jumps to it.
fn merge_chains(function: &mut Function, cfg: &Cfg) -> bool {
    let mut changed = false;
    for &block in &cfg.order {
        while let Terminator::Jump { to, .. } = function.blocks[block].terminator
            && cfg.predecessors[to].len() == 1
        {
            let tail = mem::take(&mut function.blocks[to]);
            let head = &mut function.blocks[block];
            head.instructions.extend(tail.instructions);
            head.terminator = tail.terminator;
            changed = true;
        }
    }
    changed
}

/// Sends jumps past a join that only passes values on to another join.
fn bypass_empty_joins(function: &mut Function, cfg: &Cfg) -> bool {
    let mut changed = false;
    // Last first, so that a chain of them is crossed in one step.
    for &join in cfg.order.iter().rev() {
        let data = &function.blocks[join];
        let Terminator::Jump { to, args } = data.terminator.clone() else { continue };
        // Then `join` dominates nothing, and its parameters have no other use.
        let leads_to_join = cfg.predecessors[to].len() > 1 && !cfg.is_loop_header(to);
        if !leads_to_join || !data.instructions.is_empty() || cfg.predecessors[join].len() < 2 {
            continue;
        }
        let parameters = data.parameters.clone();
        for &from in &cfg.predecessors[join] {
            let passed = function.jump_args(from);
            let through = |&arg: &Value| {
                parameters.iter().position(|&p| p == arg).map_or(arg, |index| passed[index])
            };
            let args: Values = args.iter().map(through).collect();
            function.jump(from, to, &args);
        }
        changed = true;
    }
    changed
}
