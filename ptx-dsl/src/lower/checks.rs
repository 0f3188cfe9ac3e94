//! Turns check nodes into branches to the failure path.
//!
//! The checks between two observable instructions form a group and share one branch, since a branch
//! per load would stop ptxas from batching the loads. Until that branch a thread may compute with
//! nonsense, but it touches memory only under a predicate that says that all has gone well so far.

use super::carried;
use super::failure::{Failures, Report};
use crate::abi::CheckSite;
use crate::ssa::{
    Arithmetic, Block, Cfg, Class, Effect, Folder, Function, InstructionId, Kind, LocationId,
    Scope, Terminator, Value,
};
use rustc_hash::FxHashSet;
use std::mem;

/// What a pending check would report takes up registers, so a group has at most this many.
const GROUP_LIMIT: usize = 16;

/// Returns the sites that the failure record can name.
pub(super) fn lower(function: &mut Function, traps: bool) -> Vec<CheckSite> {
    let cfg = Cfg::new(function);
    let mut failures = Failures::default();
    for &block in &cfg.order {
        if !carried::lower(function, &cfg, block, &mut failures) {
            lower_block(function, block, &mut failures);
        }
    }
    failures.finish(function, traps)
}

fn lower_block(function: &mut Function, mut block: Block, failures: &mut Failures) {
    let instructions = mem::take(&mut function.blocks[block].instructions);
    let terminator = mem::take(&mut function.blocks[block].terminator);
    let mut rest = &instructions[..];
    while let Some(first) = rest.iter().position(|&id| is_check(function, id)) {
        function.blocks[block].instructions.extend(&rest[..first]);
        let group;
        (group, rest) = rest[first..].split_at(group_length(function, &rest[first..]));
        block = lower_group(function, block, group, failures);
    }
    function.blocks[block].instructions.extend(rest);
    if let Terminator::Fail { check, values, location } = terminator {
        let report = failures.report(function, check, &values);
        failures.add(function, block, report, location);
    } else {
        function.blocks[block].terminator = terminator;
    }
}

pub(super) fn is_check(function: &Function, id: InstructionId) -> bool {
    matches!(function.instructions[id].kind, Kind::Check(_))
}

fn group_length(function: &Function, instructions: &[InstructionId]) -> usize {
    let mut checks = 0;
    let ends = |&id: &InstructionId| {
        if is_check(function, id) {
            checks += 1;
            return checks > GROUP_LIMIT;
        }
        function.instructions[id].effect == Effect::Observable
    };
    instructions.iter().position(ends).unwrap_or(instructions.len())
}

/// Appends a group and its branch to `block`, and returns the block in which the kernel goes on.
fn lower_group(
    function: &mut Function,
    block: Block,
    group: &[InstructionId],
    failures: &mut Failures,
) -> Block {
    let (mut early, mut late) = partition(function, group, false);
    // If the branch must wait for a load, the other loads had better be under way by then.
    if early.iter().any(|&id| function.instructions[id].effect == Effect::Load) {
        (early, late) = partition(function, group, true);
    }
    let (passed, failed) = (function.add_block(), function.add_block());
    function.blocks[passed].instructions = late;

    let mut ok = function.constant(Class::Pred, 1);
    let mut folder =
        Folder { function, scope: &mut Scope::default(), block, location: LocationId(0) };
    let mut pending = Vec::new();
    for id in early {
        ok = append_guarded(&mut folder, id, ok);
        pending.extend(failures.report_of(folder.function, id).map(|report| (ok, report)));
    }
    folder.function.branch(block, ok, passed, failed);

    folder.block = failed;
    let (_, mut report) = pending.pop().expect("a group starts with a check");
    for (ok, earlier) in pending.into_iter().rev() {
        report = Report::select(&mut folder, ok, &report, &earlier);
    }
    let location = folder.location;
    failures.add(function, failed, report, location);
    passed
}

/// Appends an instruction that may follow a failure, where `ok` says that none has happened.
/// Returns that predicate as it is afterwards.
pub(super) fn append_guarded(folder: &mut Folder<'_>, id: InstructionId, ok: Value) -> Value {
    let instruction = &mut folder.function.instructions[id];
    if let Kind::Op(_) = instruction.kind {
        instruction.guard = (instruction.effect == Effect::Load).then_some(ok);
        folder.function.blocks[folder.block].instructions.push(id);
        return ok;
    }
    folder.location = instruction.location;
    let passes = instruction.args[0];
    let ok = folder.binary(Arithmetic::And, false, ok, passes);
    folder.function.name(ok, "ok");
    ok
}

/// The checks, perhaps the loads, and all that these need; then what can wait for the branch.
fn partition(
    function: &Function,
    group: &[InstructionId],
    with_loads: bool,
) -> (Vec<InstructionId>, Vec<InstructionId>) {
    let mut needed = FxHashSet::default();
    let (mut early, mut late): (Vec<_>, Vec<_>) = group.iter().rev().partition(|&&id| {
        let instruction = &function.instructions[id];
        let is_early = is_check(function, id)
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
