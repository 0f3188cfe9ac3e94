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
use ptx_ir::Op;
use rustc_hash::{FxHashMap, FxHashSet};
use std::mem;

/// What a pending check would report takes up registers, so a group has at most this many.
const GROUP_LIMIT: usize = 16;

/// Returns the sites that the failure record can name, and the function that writes it.
pub(super) fn lower(function: &mut Function, traps: bool) -> (Vec<CheckSite>, Option<Function>) {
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

    let mut guard = Guard::new(function.constant(Class::Pred, 1));
    let mut folder =
        Folder { function, scope: &mut Scope::default(), block, location: LocationId(0) };
    let mut pending = Vec::new();
    for id in early {
        guard.append(&mut folder, id);
        pending.extend(failures.report_of(folder.function, id).map(|report| (guard.ok, report)));
    }
    folder.function.branch(block, guard.ok, passed, failed);

    folder.block = failed;
    let (_, mut report) = pending.pop().expect("a group starts with a check");
    for (ok, earlier) in pending.into_iter().rev() {
        report = Report::select(&mut folder, ok, &report, &earlier);
    }
    let location = folder.location;
    failures.add(function, failed, report, location);
    passed
}

/// What a value is if a check has failed without being tested yet.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Spoiled {
    /// Computed with zeros in place of loads, by operations that zeros cannot make overflow.
    Zeroed,
    Arbitrary,
}

/// Appends instructions that may follow a failure.
pub(super) struct Guard {
    /// Whether every check so far has passed.
    pub ok: Value,
    spoiled: FxHashMap<Value, Spoiled>,
}

impl Guard {
    pub fn new(ok: Value) -> Self {
        Self { ok, spoiled: FxHashMap::default() }
    }

    pub fn append(&mut self, folder: &mut Folder<'_>, id: InstructionId) {
        let instruction = &mut folder.function.instructions[id];
        let Kind::Op(op) = instruction.kind else {
            folder.location = instruction.location;
            let passes = instruction.args[0];
            self.ok = folder.binary(Arithmetic::And, false, self.ok, passes);
            return folder.function.name(self.ok, "ok");
        };
        instruction.guard = (instruction.effect == Effect::Load).then_some(self.ok);
        let inherited =
            instruction.args.iter().filter_map(|arg| self.spoiled.get(arg)).max().copied();
        let spoiled = match op {
            _ if instruction.guard.is_some() => Some(Spoiled::Zeroed),
            Op::Div { .. } | Op::Rem { .. } => Some(Spoiled::Arbitrary),
            Op::Add { .. } | Op::Mul { .. } | Op::Cvt { .. } => inherited,
            _ => inherited.map(|_| Spoiled::Arbitrary),
        };
        // The simulator would report an overflow that only follows from the real failure.
        instruction.must_fit = instruction.must_fit.filter(|_| spoiled != Some(Spoiled::Arbitrary));
        self.spoiled
            .extend(instruction.results.iter().filter_map(|&result| Some((result, spoiled?))));
        folder.function.blocks[folder.block].instructions.push(id);
    }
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
