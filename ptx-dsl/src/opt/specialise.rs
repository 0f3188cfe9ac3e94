//! Gives a kernel a second body, for the usual case that its sizes are small and its buffers long
//! enough for all that a block could index.
//!
//! That body lacks the checks that one test at the start can stand for, and computes with the sizes
//! in 32 bits. The other body is the whole kernel, so a failure is found and reported exactly as
//! without this pass. All threads of a block take the same one, and so meet at its barriers.

use super::ceiling::demands_for;
use super::copy::Copier;
use super::premise::Premise;
use super::simplify;
use crate::ssa::{Buffer, Cfg, Function, Instruction, InstructionId};
use rustc_hash::FxHashSet;
use std::mem;

/// The test costs about as much as this many checks. One check in a loop is worth it too.
const LEAST_CHECKS: usize = 4;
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
    let depths = cfg.loop_depths();
    let mut premise = Premise::new(function);
    let (mut proven, mut worth) = (FxHashSet::<InstructionId>::default(), 0);
    simplify::visit_checks(function, &mut |folder, id| {
        let passes = folder.function.instructions[id].args[0];
        if let Some(demands) = demands_for(folder, &mut premise, passes) {
            demands.into_iter().for_each(|demand| premise.add(demand));
            proven.insert(id);
            worth += if depths[folder.block] > 0 { LEAST_CHECKS } else { 1 };
        }
    });
    function.resolve_aliases();
    if worth < LEAST_CHECKS {
        return false;
    }

    let mut copier = Copier::default();
    let copies = copier.blocks(function, &cfg.order);
    for block in &cfg.order {
        function.blocks[*block].instructions.retain(|id| !proven.contains(id));
        function.blocks[copies[block]].is_fallback = true;
    }
    let copied = |buffer: &Buffer| Buffer { start: copier.get(buffer.start), ..*buffer };
    function.buffers.extend(function.buffers.iter().map(copied).collect::<Vec<_>>());

    let (entry, test, usual) = (function.entry(), premise.block, function.add_block());
    let holds = premise.finish(function);
    function.name(holds, "usual_sizes");
    function.blocks[usual] = mem::take(&mut function.blocks[entry]);
    function.blocks[entry] = mem::take(&mut function.blocks[test]);
    function.branch(entry, holds, usual, copies[&entry]);
    true
}
