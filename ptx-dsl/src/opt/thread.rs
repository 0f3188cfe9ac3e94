//! Jump threading: a jump whose arguments decide its target's branch goes straight to the outcome.
//!
//! This turns exit codes, `Option` tags and the results of `&&` back into control flow.

use super::repair::{self, Duplicated};
use crate::ssa::{Block, Cfg, Effect, Emit, Function, Kind, Terminator, Value, Values};
use smallvec::SmallVec;

/// The most instructions that are copied for one jump.
const COPY_LIMIT: usize = 6;

/// Returns whether the graph changed.
pub(super) fn run(function: &mut Function) -> bool {
    let cfg = Cfg::new(function);
    let duplicated: Vec<_> =
        cfg.order.iter().filter_map(|&join| thread_through(function, &cfg, join)).collect();
    if !duplicated.is_empty() {
        repair::run(function, &cfg, &duplicated);
    }
    !duplicated.is_empty()
}

fn thread_through(function: &mut Function, cfg: &Cfg, join: Block) -> Option<Duplicated> {
    let data = &function.blocks[join];
    let Terminator::Branch { condition, then, otherwise } = data.terminator else { return None };
    // Entering a loop past its header would make the graph irreducible.
    if data.parameters.is_empty()
        || cfg.is_loop_header(join)
        || data.instructions.len() > COPY_LIMIT
        || function.instructions_of(join).any(|i| i.effect != Effect::Pure)
    {
        return None;
    }
    let values = function.values_of(join);
    let decider = values.iter().position(|&value| value == condition)?;

    let mut copies = Vec::new();
    for &from in &cfg.predecessors[join] {
        let length = function.blocks[from].instructions.len();
        let copy = copy_into(function, join, &values, from);
        match function.as_constant(copy[decider]) {
            Some(bit) => {
                function.jump(from, if bit != 0 { then } else { otherwise }, &[]);
                copies.push((from, copy));
            }
            None => function.blocks[from].instructions.truncate(length),
        }
    }
    if copies.is_empty() {
        return None;
    }
    let (then, otherwise) = (function.add_edge_block(then), function.add_edge_block(otherwise));
    function.branch(join, condition, then, otherwise);
    Some(Duplicated { original: join, values, copies })
}

/// Appends the instructions of `join` to `from`, and returns what stands for each of `values`.
fn copy_into(function: &mut Function, join: Block, values: &[Value], from: Block) -> Vec<Value> {
    let mut copy = function.jump_args(from).to_vec();
    for id in function.blocks[join].instructions.clone() {
        let instruction = function.instructions[id].clone();
        let Kind::Op(op) = instruction.kind else { unreachable!("checks are not pure") };
        let copied = |&arg: &Value| values.iter().position(|&v| v == arg).map_or(arg, |i| copy[i]);
        let args: Values = instruction.args.iter().map(copied).collect();
        let results: SmallVec<[_; 4]> =
            instruction.results.iter().map(|&result| function.class(result)).collect();
        let (must_fit, location) = (instruction.must_fit, instruction.location);
        let emit = Emit { op, args: &args, results: &results, must_fit, location };
        copy.extend(function.emit(from, emit));
    }
    copy
}
