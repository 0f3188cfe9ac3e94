//! Writes out small loops whose number of rounds is known.
//!
//! Their counters become constants, and with them indices, offsets and many checks.

use super::copy::Copier;
use super::loops::{self, Loop, Test};
use crate::ssa::{
    Block, Cfg, Class, Definition, Effect, Facts, Folder, Function, Instruction, Kind, LocationId,
    Scope, Terminator, Value,
};
use ptx_dsl_ir::Op;
use rustc_hash::FxHashSet;

const MOST_ROUNDS: usize = 32;
/// The most [`weight`] that unrolling one loop may add.
const MOST_WORK: usize = 4800;

/// How many instructions unrolling may add to this kernel in all, which keeps its growth linear.
pub(super) fn budget(function: &Function) -> usize {
    20_000 + 4 * function.instructions.len()
}

/// Returns whether the graph changed.
pub(super) fn run(function: &mut Function, budget: &mut usize) -> bool {
    let cfg = Cfg::new(function);
    let mut unrolled = FxHashSet::default();
    for found in loops::all(&cfg) {
        // The loop around one that has changed is left for the next run.
        if !found.inner_headers(&cfg).any(|inner| unrolled.contains(&inner))
            && unroll(function, &cfg, &found, budget).is_some()
        {
            unrolled.insert(found.header);
        }
    }
    !unrolled.is_empty()
}

fn unroll(function: &mut Function, cfg: &Cfg, found: &Loop, budget: &mut usize) -> Option<()> {
    let test = found.last_test(function, cfg)?;
    let blocks = with_dead_ends(function, cfg, found, test)?;
    let rounds = count_rounds(function, cfg, found, test)?;
    let work: usize = found.instructions(function).map(|i| weight(function, i)).sum();
    // Even a fallback is too slow with a register array that is indexed by choices.
    let chooses = |i: &Instruction| matches!(i.kind, Kind::Op(Op::Selp { .. }));
    if (rounds - 1) * work > MOST_WORK
        || !found.instructions(function).all(Instruction::is_synchronous)
        || function.blocks[found.header].stays_rolled
        || (function.blocks[found.header].is_fallback && !found.instructions(function).any(chooses))
        || !found.inner_headers(cfg).all(|inner| gets_a_count(function, cfg, found, inner))
    {
        return None;
    }
    let size: usize = blocks.iter().map(|&b| function.blocks[b].instructions.len() + 1).sum();
    *budget = budget.checked_sub((rounds - 1) * size)?;

    // The original is the last round, so the code after the loop still finds its values.
    let mut from = found.preheader;
    for _ in 1..rounds {
        let copies = Copier::default().blocks(function, &blocks);
        function.redirect(from, copies[&found.header]);
        from = copies[&found.latch];
        function.jump(copies[&test.block], from, &[]);
    }
    function.redirect(from, found.header);
    function.jump(test.block, test.exit, &[]);
    Some(())
}

/// The loop's blocks and those that end the thread from it, unless it has another way out.
fn with_dead_ends(function: &Function, cfg: &Cfg, found: &Loop, last: Test) -> Option<Vec<Block>> {
    let tests = found.blocks.iter().filter_map(|&block| found.test_in(function, block));
    let exits: Vec<_> = tests.map(|test| test.exit).filter(|&exit| exit != last.exit).collect();
    let ends = |&exit: &Block| {
        cfg.predecessors[exit].len() == 1
            && function.blocks[exit].terminator.successors().is_empty()
            && function.instructions_of(exit).all(Instruction::is_plain)
    };
    exits.iter().all(ends).then(|| [&found.blocks[..], &exits].concat())
}

/// Choices and comparisons are mostly those of a register array's index or of a check, and most
/// integer arithmetic is on indices. Unrolling folds them.
fn weight(function: &Function, instruction: &Instruction) -> usize {
    let class = instruction.results.first().map(|&result| function.class(result));
    match (instruction.kind, class) {
        (Kind::Op(Op::Selp { .. }), _) | (_, Some(Class::Pred)) => 0,
        (_, Some(Class::B32 | Class::B64)) if instruction.effect == Effect::Pure => 1,
        _ => 4,
    }
}

/// Whether an inner loop's test rests on nothing but constants and the counters of the nest.
fn gets_a_count(function: &Function, cfg: &Cfg, outer: &Loop, inner: Block) -> bool {
    let test = Loop::find(cfg, inner).and_then(|inner| inner.last_test(function, cfg));
    test.is_some_and(|test| {
        let inside: FxHashSet<_> = outer.values(function).into_iter().collect();
        sources(function, cfg, &inside, test.condition).into_iter().all(|value| {
            match function.values[value].definition {
                Definition::Constant(_) => true,
                Definition::Result(id) if function.instructions[id].effect != Effect::Pure => false,
                _ => inside.contains(&value),
            }
        })
    })
}

/// What a value is computed from, followed back as far as the values that are not `inside`.
fn sources(
    function: &Function,
    cfg: &Cfg,
    inside: &FxHashSet<Value>,
    value: Value,
) -> FxHashSet<Value> {
    let (mut seen, mut work) = (FxHashSet::default(), vec![value]);
    while let Some(value) = work.pop() {
        match function.values[value].definition {
            _ if !seen.insert(value) || !inside.contains(&value) => {}
            Definition::Result(id) => work.extend(function.instructions[id].uses()),
            Definition::Parameter(block) => {
                let index = function.blocks[block].parameters.iter().position(|&p| p == value);
                let args = cfg.predecessors[block].iter().map(|&from| function.jump_args(from));
                work.extend(args.filter_map(|args| args.get(index?)));
            }
            _ => {}
        }
    }
    seen
}

/// Runs the loop on ranges, for as long as they decide its test.
fn count_rounds(function: &mut Function, cfg: &Cfg, found: &Loop, test: Test) -> Option<usize> {
    let Terminator::Jump { args: nexts, .. } = function.blocks[found.latch].terminator.clone()
    else {
        return None;
    };
    let sources =
        sources(function, cfg, &found.values(function).into_iter().collect(), test.condition);
    let results = found.instructions(function).flat_map(|i| i.results.iter().copied());
    let steps: Vec<Value> = results.filter(|result| sources.contains(result)).collect();
    let parameters = function.blocks[found.header].parameters.clone();
    let firsts = function.jump_args(found.preheader).iter();
    let mut state: Vec<Facts> = firsts.map(|&first| function.values[first].facts).collect();

    let (scope, block) = (&mut Scope::default(), found.header);
    let mut folder = Folder { function, scope, block, location: LocationId(0) };
    for round in 1..=MOST_ROUNDS {
        folder.scope.enter();
        for (&parameter, &facts) in parameters.iter().zip(&state) {
            folder.refine(parameter, facts);
        }
        steps.iter().for_each(|&value| folder.predict(value));
        if (folder.facts(test.condition).constant()? != 0) != test.repeats_if {
            return Some(round);
        }
        state = nexts.iter().map(|&next| folder.facts(next)).collect();
        folder.scope.leave();
    }
    None
}
