//! Turns check nodes into branches to the failure path.
//!
//! The checks between two instructions that involve other threads form a group and share one branch,
//! since a branch per access would stop ptxas from batching the loads. A [`Guard`] keeps the
//! accesses before that branch from doing harm.

use super::failure::{Failures, Report};
use crate::abi::CheckSite;
use crate::ssa::{
    Block, Cfg, Class, Effect, Folder, Function, Guard, InstructionId, LocationId, Scope, Table,
    Terminator,
};
use rustc_hash::FxHashSet;
use std::mem;

/// What a pending check would report takes up registers, so a group has at most this many.
const GROUP_LIMIT: usize = 8;

/// Returns the sites that the failure record can name, and the function that writes it.
pub(super) fn lower(function: &mut Function, traps: bool) -> (Vec<CheckSite>, Option<Function>) {
    let mut failures = Failures::default();
    let cfg = Cfg::new(function);
    let depths = cfg.loop_depths();
    let mut before_loop = Table::filled(function.blocks.len(), false);
    for &block in cfg.order.iter().rev() {
        let successors = function.blocks[block].terminator.successors();
        before_loop[block] = successors.iter().any(|&next| depths[next] > 0 || before_loop[next]);
    }
    for &block in &cfg.order {
        // After a branch that never comes back, ptxas stops using uniform registers, which slows a
        // loop that follows. Coming back keeps more registers alive across the call.
        let rejoins = !traps && depths[block] == 0 && before_loop[block];
        lower_block(function, block, rejoins, &mut failures);
    }
    failures.finish(function, traps)
}

fn lower_block(function: &mut Function, mut block: Block, rejoins: bool, failures: &mut Failures) {
    let instructions = mem::take(&mut function.blocks[block].instructions);
    let terminator = mem::take(&mut function.blocks[block].terminator);
    let mut rest = &instructions[..];
    while let Some(first) = rest.iter().position(|&id| is_check(function, id)) {
        function.blocks[block].instructions.extend(&rest[..first]);
        let end = first + group_length(function, &rest[first..]);
        let ok = function.constant(Class::Pred, 1);
        let guard = Guard::new(function, ok, &rest[..end]);
        block = lower_group(function, block, &rest[first..end], guard, rejoins, failures);
        rest = &rest[end..];
    }
    function.blocks[block].instructions.extend(rest);
    if let Terminator::Fail { check, values, location } = terminator {
        let report = failures.report(function, check, &values);
        failures.add(function, block, report, location);
    } else {
        function.blocks[block].terminator = terminator;
    }
}

fn is_check(function: &Function, id: InstructionId) -> bool {
    function.instructions[id].is_check()
}

/// A group goes on after its last check for as long as nothing is written.
fn group_length(function: &Function, instructions: &[InstructionId]) -> usize {
    let all = || instructions.iter().map(|&id| &function.instructions[id]);
    let plain = all().take_while(|instruction| instruction.is_plain());
    let checks = plain.enumerate().filter(|(_, instruction)| instruction.is_check());
    let end = checks.take(GROUP_LIMIT).last().map_or(0, |(last, _)| last + 1);
    end + all().skip(end).take_while(|i| i.is_plain() && i.effect != Effect::Observable).count()
}

/// Appends a group and its branch to `block`, and returns the block in which the kernel goes on.
fn lower_group(
    function: &mut Function,
    block: Block,
    group: &[InstructionId],
    mut guard: Guard,
    rejoins: bool,
    failures: &mut Failures,
) -> Block {
    let (mut early, mut late) = partition(function, group, false);
    // If the branch must follow an access, the other loads had better be under way by then.
    if early
        .iter()
        .any(|&id| function.instructions[id].effect != Effect::Pure && !is_check(function, id))
    {
        (early, late) = partition(function, group, true);
    }
    let (passed, failed) = (function.add_block(), function.add_block());
    function.blocks[passed].instructions = late;

    let mut folder =
        Folder { function, scope: &mut Scope::default(), block, location: LocationId(0) };
    let mut pending = Vec::new();
    for id in early {
        guard.append(&mut folder, id);
        pending.extend(failures.report_of(folder.function, id).map(|report| (guard.ok, report)));
    }
    let edge = if rejoins { folder.function.add_edge_block(passed) } else { passed };
    folder.function.branch(block, guard.ok, edge, failed);
    if rejoins {
        folder.function.jump(failed, passed, &[]);
    }

    folder.block = failed;
    let (_, mut report) = pending.pop().expect("a group starts with a check");
    for (ok, earlier) in pending.into_iter().rev() {
        report = Report::select(&mut folder, ok, &report, &earlier);
    }
    let location = folder.location;
    failures.add(function, failed, report, location);
    passed
}

/// The checks, the writes, perhaps the loads, and all that these need; then what can wait for the branch.
fn partition(
    function: &Function,
    group: &[InstructionId],
    with_loads: bool,
) -> (Vec<InstructionId>, Vec<InstructionId>) {
    let mut needed = FxHashSet::default();
    let (mut early, mut late): (Vec<_>, Vec<_>) = group.iter().rev().partition(|&&id| {
        let instruction = &function.instructions[id];
        let is_early = instruction.effect == Effect::Observable
            || (with_loads && instruction.effect == Effect::Load)
            || instruction.results.iter().any(|result| needed.contains(result));
        if is_early {
            needed.extend(instruction.uses());
        }
        is_early
    });
    early.reverse();
    late.reverse();
    (early, late)
}
