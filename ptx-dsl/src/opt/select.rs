//! If-conversion: a branch whose two sides only compute a little becomes a choice of values, and
//! later, one whose sides also check and access memory becomes guards.

use super::copy::forget_facts;
use super::loops;
use crate::ssa::{
    Arithmetic, Block, Cfg, Definition, Effect, Folder, Function, Id, Instruction, LocationId,
    Scope, Terminator, Value, Values,
};
use rustc_hash::FxHashSet;
use std::mem;

/// The most instructions, selects included, that are worth running to avoid a branch.
const BUDGET: usize = 12;
/// The same, where the branch would keep loads from being under way together.
const ACCESS_BUDGET: usize = 32;

/// Returns whether the graph changed.
pub(super) fn run(function: &mut Function) -> bool {
    let computes = |_: &Function, sides: &Sides<'_>| {
        sides.cost <= BUDGET && sides.work.iter().all(|i| i.effect == Effect::Pure)
    };
    convert_all(function, &Cfg::new(function), computes)
}

/// ptxas guards accesses by itself, unless there is a check among them. In a loop they are guarded
/// anyway, which makes it one block. Returns whether the graph changed.
pub(super) fn guard_accesses(function: &mut Function) -> bool {
    let cfg = Cfg::new(function);
    let plain = loops::all(&cfg).filter(|found| found.is_plain(function, &cfg));
    let in_loops: FxHashSet<Block> = plain.flat_map(|found| found.blocks).collect();
    convert_all(function, &cfg, |function, sides| {
        sides.cost <= ACCESS_BUDGET
            && sides.work.iter().all(|i| i.is_plain())
            && (in_loops.contains(&sides.join) || sides.work.iter().any(|i| i.is_check()))
            && !function.is_end(sides.join)
            && !function.blocks[sides.join].is_fallback
    })
}

/// The two sides of a branch.
struct Sides<'a> {
    work: Vec<&'a Instruction>,
    cost: usize,
    join: Block,
}

fn convert_all(
    function: &mut Function,
    cfg: &Cfg,
    is_worth_it: impl Fn(&Function, &Sides<'_>) -> bool,
) -> bool {
    // Inner branches come first, and may leave a block that is the side of an outer one.
    let blocks = cfg.order.iter().rev();
    blocks.fold(false, |changed, &block| convert(function, block, &is_worth_it) | changed)
}

fn convert(
    function: &mut Function,
    block: Block,
    is_worth_it: impl Fn(&Function, &Sides<'_>) -> bool,
) -> bool {
    let Terminator::Branch { condition, then, otherwise } = function.blocks[block].terminator
    else {
        return false;
    };
    let (Terminator::Jump { to: join, args: yes }, Terminator::Jump { to, args: no }) =
        (function.blocks[then].terminator.clone(), function.blocks[otherwise].terminator.clone())
    else {
        return false;
    };
    let work: Vec<_> =
        [then, otherwise].iter().flat_map(|&b| function.instructions_of(b)).collect();
    let cost = work.len() + yes.iter().zip(&no).filter(|(a, b)| a != b).count();
    if join != to
        || work.iter().any(|instruction| instruction.is_slow())
        || !is_worth_it(function, &Sides { work, cost, join })
    {
        return false;
    }

    let location = match function.values[condition].definition {
        Definition::Result(id) => function.instructions[id].location,
        _ => function.instructions_of(block).last().map_or(LocationId(0), |last| last.location),
    };
    let parameters = function.blocks[join].parameters.clone();
    let mut folder = Folder { function, scope: &mut Scope::default(), block, location };
    speculate(&mut folder, then, condition, true);
    speculate(&mut folder, otherwise, condition, false);
    let mut args = Values::new();
    for ((a, b), parameter) in yes.into_iter().zip(no).zip(parameters) {
        let older = folder.function.values.len();
        let choice = folder.select(condition, a, b);
        if choice.index() >= older && folder.function.is_computed(choice) {
            folder.function.learn(choice, folder.function.values[parameter].facts);
        }
        args.push(choice);
    }
    function.jump(block, join, &args);
    true
}

/// Moves the side on which `condition` is `truth` to where its branch no longer protects it.
fn speculate(folder: &mut Folder<'_>, side: Block, condition: Value, truth: bool) {
    let is = |folder: &mut Folder<'_>, truth| if truth { condition } else { folder.not(condition) };
    for id in mem::take(&mut folder.function.blocks[side].instructions) {
        let instruction = &mut folder.function.instructions[id];
        instruction.must_fit = None;
        if instruction.is_check() {
            let (passes, skipped) = (instruction.args[0], is(folder, !truth));
            folder.function.instructions[id].args[0] =
                folder.binary(Arithmetic::Or, false, skipped, passes);
        } else if instruction.effect != Effect::Pure {
            let taken = is(folder, truth);
            folder.restrict(id, taken);
        }
        forget_facts(folder.function, id);
        folder.function.blocks[folder.block].instructions.push(id);
    }
}
