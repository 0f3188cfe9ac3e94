//! Gives a kernel a second body, for the usual case that its sizes are small and its buffers long
//! enough for all that a block could index.
//!
//! That body lacks the checks that one test at the start can stand for, and computes with the sizes
//! in 32 bits. The other body is the whole kernel, so a failure is found and reported exactly as
//! without this pass. All threads of a block take the same one, and so meet at its barriers.

use super::ceiling::demands_for;
use super::copy::Copier;
use super::loops;
use super::premise::{Demand, Premise, SMALL};
use super::simplify;
use crate::ssa::{Block, Buffer, Cfg, Class, Function, Instruction, InstructionId, Kind, Value};
use ptx_dsl_ir::{Compare, Op, Type};
use rustc_hash::FxHashSet;
use std::mem;

/// The test must stand for this many checks more than it has parts.
const LEAST_GAIN: usize = 2;
/// A check in a loop counts as this many.
const LOOP_WEIGHT: usize = 4;
/// A 64-bit division by a size counts as this many.
const DIVISION_WEIGHT: usize = 3;
/// Beyond this many instructions, a second body would cost the driver too much time.
const MOST_INSTRUCTIONS: usize = 4000;

/// Returns whether the graph changed.
pub(super) fn run(function: &mut Function) -> bool {
    let cfg = Cfg::new(function);
    let instructions = || cfg.order.iter().flat_map(|&block| function.instructions_of(block));
    if instructions().count() > MOST_INSTRUCTIONS
        || !instructions().any(Instruction::is_check)
        || !instructions().all(Instruction::is_synchronous)
    {
        return false;
    }
    let mut premise = Premise::new(function);
    let (proven, worth) = prove_checks(function, &cfg, &mut premise);
    let divisors = demand_small_divisors(function, &cfg, &mut premise);
    if worth + DIVISION_WEIGHT * divisors.len() < premise.parts() + LEAST_GAIN {
        return false;
    }
    let fallback = add_fallback(function, &cfg);
    divisors.into_iter().for_each(|divisor| function.assume_range(divisor, 1, SMALL));
    for &block in &cfg.order {
        function.blocks[block].instructions.retain(|id| !proven.contains(id));
    }
    let (entry, test, usual) = (function.entry(), premise.block, function.add_block());
    let holds = premise.finish(function);
    function.name(holds, "usual_sizes");
    function.blocks[usual] = mem::take(&mut function.blocks[entry]);
    function.blocks[entry] = mem::take(&mut function.blocks[test]);
    function.branch(entry, holds, usual, fallback);
    true
}

/// The checks that the premise now stands for, and what they are worth.
fn prove_checks(
    function: &mut Function,
    cfg: &Cfg,
    premise: &mut Premise,
) -> (FxHashSet<InstructionId>, usize) {
    let depths = cfg.loop_depths();
    let (mut proven, mut worth) = (FxHashSet::default(), 0);
    simplify::visit_checks(function, &mut |folder, id| {
        let passes = folder.function.instructions[id].args[0];
        if let Some(demands) = demands_for(folder, premise, passes) {
            demands.into_iter().for_each(|demand| premise.add(demand));
            proven.insert(id);
            worth += if depths[folder.block] > 0 { LOOP_WEIGHT } else { 1 };
        }
    });
    function.resolve_aliases();
    (proven, worth)
}

/// Demands that each divisor which is a size be small and not zero, and gives those.
fn demand_small_divisors(function: &mut Function, cfg: &Cfg, premise: &mut Premise) -> Vec<Value> {
    let instructions = cfg.order.iter().flat_map(|&block| function.instructions_of(block));
    let divisions = instructions.filter(|instruction| {
        matches!(instruction.kind, Kind::Op(Op::Div { ty: Type::U64 } | Op::Rem { ty: Type::U64 }))
            && function.is_computed(instruction.args[1])
    });
    let mut divisors: Vec<_> = divisions.map(|division| division.args[1]).collect();
    divisors.retain(|&divisor| {
        let Some(size) = premise.hoist(function, divisor) else { return false };
        let zero = function.constant(Class::B64, 0);
        let is_positive = premise.folder(function).compare(Compare::Ne, size, zero);
        premise.add(Demand::True(is_positive));
        premise.add(Demand::Small(size));
        true
    });
    divisors
}

/// Copies the whole kernel, and gives the first block of the copy.
fn add_fallback(function: &mut Function, cfg: &Cfg) -> Block {
    let mut copier = Copier::default();
    let copies = copier.blocks(function, &cfg.order);
    cfg.order.iter().for_each(|block| function.blocks[copies[block]].is_fallback = true);
    for found in loops::all(cfg) {
        let has_checks = found.instructions(function).any(Instruction::is_check);
        function.blocks[copies[&found.header]].stays_rolled |= has_checks;
    }
    let copied = |buffer: &Buffer| Buffer { start: copier.get(buffer.start), ..*buffer };
    function.buffers.extend(function.buffers.iter().map(copied).collect::<Vec<_>>());
    copies[&function.entry()]
}
