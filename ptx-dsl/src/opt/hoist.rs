//! Moves the computation of addresses out of loops, and out of the short sides of branches.
//!
//! The second lets the conditional accesses of a stencil share their rows' addresses.

use super::copy::forget_facts;
use crate::ssa::{Block, Cfg, Definition, Effect, Function, Kind, Table, Terminator, Value};
use ptx_dsl_ir::Op;
use std::mem;

/// How many dominators up an instruction may go.
const MOST_STEPS: usize = 16;

/// Returns whether anything moved.
pub(super) fn run(function: &mut Function) -> bool {
    let cfg = Cfg::new(function);
    let depths = cfg.loop_depths();
    let addresses = addresses(function, &cfg);
    let mut homes = Table::filled(function.values.len(), function.entry());
    let mut moved = false;
    for &block in &cfg.order {
        function.values_of(block).into_iter().for_each(|value| homes[value] = block);
        for id in mem::take(&mut function.blocks[block].instructions) {
            let instruction = &function.instructions[id];
            let mut home = block;
            if let [result] = instruction.results[..]
                && addresses[result]
                && instruction.must_fit.is_none()
                && !function.blocks[block].is_fallback
            {
                let has_args = |to| instruction.uses().all(|arg| cfg.dominates(homes[arg], to));
                home = best_home(function, &cfg, &depths, block, has_args);
                homes[result] = home;
            }
            if home != block {
                forget_facts(function, id);
                moved = true;
            }
            function.blocks[home].instructions.push(id);
        }
    }
    moved
}

/// The addresses of plain accesses, the operands of `cp.async`, and the cheap arithmetic that leads to them.
fn addresses(function: &Function, cfg: &Cfg) -> Table<Value, bool> {
    let instructions = cfg.order.iter().flat_map(|&block| function.instructions_of(block));
    let mut work = Vec::new();
    for instruction in instructions {
        match instruction.kind {
            Kind::Op(Op::CpAsync { .. }) => work.extend(instruction.uses()),
            _ => work.extend(instruction.plain_address()),
        }
    }
    let mut found = Table::filled(function.values.len(), false);
    while let Some(value) = work.pop() {
        if let Definition::Result(id) = function.values[value].definition
            && let instruction = &function.instructions[id]
            && instruction.effect == Effect::Pure
            && !instruction.is_slow()
            && !mem::replace(&mut found[value], true)
        {
            work.extend(instruction.uses());
        }
    }
    found
}

fn best_home(
    function: &Function,
    cfg: &Cfg,
    depths: &Table<Block, u32>,
    block: Block,
    has_args: impl Fn(Block) -> bool,
) -> Block {
    let dominators = std::iter::successors(Some(block), |&block| Some(cfg.dominator[block]));
    let candidates = dominators.take(MOST_STEPS).take_while(|&to| has_args(to));
    let home = candidates.min_by_key(|&to| depths[to]).unwrap_or(block);
    let above = cfg.dominator[home];
    let rejoins = matches!(function.blocks[home].terminator, Terminator::Jump { to, .. }
        if !cfg.is_loop_header(to) && !function.is_end(to));
    if rejoins
        && cfg.predecessors[home].len() == 1
        && depths[above] == depths[home]
        && has_args(above)
    {
        above
    } else {
        home
    }
}
