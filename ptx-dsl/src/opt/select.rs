//! If-conversion: a branch whose two sides only compute a little becomes a choice of values.

use crate::ssa::{
    Block, Cfg, Definition, Effect, Facts, Folder, Function, Id, Instruction, Kind, LocationId,
    Scope, Terminator, Values,
};
use ptx_ir::Op;
use std::mem;

/// The most instructions, selects included, that are worth running to avoid a branch.
const BUDGET: usize = 12;

/// Returns whether the graph changed.
pub(super) fn run(function: &mut Function) -> bool {
    // Inner branches come first, and may leave a block that is the side of an outer one.
    let order = Cfg::new(function).order;
    order.into_iter().rev().fold(false, |changed, block| convert(function, block) | changed)
}

fn convert(function: &mut Function, block: Block) -> bool {
    let Terminator::Branch { condition, then, otherwise } = function.blocks[block].terminator
    else {
        return false;
    };
    let (Terminator::Jump { to: join, args: yes }, Terminator::Jump { to, args: no }) =
        (function.blocks[then].terminator.clone(), function.blocks[otherwise].terminator.clone())
    else {
        return false;
    };
    let work = || function.instructions_of(then).chain(function.instructions_of(otherwise));
    let selects = yes.iter().zip(&no).filter(|(a, b)| a != b).count();
    if join != to || !work().all(is_cheap) || work().count() + selects > BUDGET {
        return false;
    }
    speculate(function, then, block);
    speculate(function, otherwise, block);

    let location = match function.values[condition].definition {
        Definition::Result(id) => function.instructions[id].location,
        _ => function.instructions_of(block).last().map_or(LocationId(0), |last| last.location),
    };
    let parameters = function.blocks[join].parameters.clone();
    let mut folder = Folder { function, scope: &mut Scope::default(), block, location };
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

fn is_cheap(instruction: &Instruction) -> bool {
    use Op::{Div, DivFloat, Rcp, Rem, Sqrt};
    instruction.effect == Effect::Pure
        && !matches!(
            instruction.kind,
            Kind::Op(Div { .. } | Rem { .. } | DivFloat { .. } | Sqrt { .. } | Rcp { .. })
        )
}

/// Moves instructions to where their branch no longer protects their marks and facts.
fn speculate(function: &mut Function, from: Block, to: Block) {
    for id in mem::take(&mut function.blocks[from].instructions) {
        function.blocks[to].instructions.push(id);
        function.instructions[id].must_fit = None;
        for &result in &function.instructions[id].results {
            function.values[result].facts = Facts::any(function.class(result));
        }
    }
}
