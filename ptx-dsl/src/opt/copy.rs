//! Copies instructions and blocks.

use crate::ssa::{Block, Facts, Function, InstructionId, Terminator, Value};
use rustc_hash::FxHashMap;

/// Remembers what stands for each value in one copy of some code.
#[derive(Default)]
pub(super) struct Copier {
    pub values: FxHashMap<Value, Value>,
}

impl Copier {
    /// A copy in which the parameters of `block` are these values.
    pub fn entering(function: &Function, block: Block, args: &[Value]) -> Self {
        let parameters = function.blocks[block].parameters.iter().copied();
        Self { values: parameters.zip(args.iter().copied()).collect() }
    }

    pub fn get(&self, value: Value) -> Value {
        self.values.get(&value).copied().unwrap_or(value)
    }

    pub fn all(&self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|&value| self.get(value)).collect()
    }

    /// A copy that is in no block yet. It keeps its facts, so it must run only where the
    /// original would.
    pub fn instruction(&mut self, function: &mut Function, id: InstructionId) -> InstructionId {
        let mut instruction = function.instructions[id].clone();
        instruction.args.iter_mut().for_each(|arg| *arg = self.get(*arg));
        instruction.guard = instruction.guard.map(|guard| self.get(guard));
        let copy = function.add_copy(instruction);
        let [old, new] = [id, copy].map(|id| function.instructions[id].results.iter().copied());
        self.values.extend(old.zip(new));
        copy
    }

    /// A copy that may also run where the original would not.
    pub fn speculative(&mut self, function: &mut Function, id: InstructionId) -> InstructionId {
        let copy = self.instruction(function, id);
        forget_facts(function, copy);
        copy
    }

    /// Copies blocks that are in reverse postorder. Edges between them lead to the copies.
    pub fn blocks(&mut self, function: &mut Function, blocks: &[Block]) -> FxHashMap<Block, Block> {
        let copies: FxHashMap<_, _> = blocks.iter().map(|&b| (b, function.add_block())).collect();
        for block in blocks {
            let copy = copies[block];
            for parameter in function.blocks[*block].parameters.clone() {
                self.values.insert(parameter, function.add_parameter_like(copy, parameter));
            }
            for id in function.blocks[*block].instructions.clone() {
                let id = self.instruction(function, id);
                function.blocks[copy].instructions.push(id);
            }
            let mut terminator = function.blocks[*block].terminator.clone();
            terminator.uses_mut().iter_mut().for_each(|value| *value = self.get(*value));
            let retarget = |to: &mut Block| *to = copies.get(to).copied().unwrap_or(*to);
            match &mut terminator {
                Terminator::Jump { to, .. } => retarget(to),
                Terminator::Branch { then, otherwise, .. } => {
                    [then, otherwise].into_iter().for_each(retarget);
                }
                Terminator::Fail { .. } | Terminator::Exit | Terminator::Trap => {}
            }
            function.blocks[copy].terminator = terminator;
            function.blocks[copy].stays_rolled = function.blocks[*block].stays_rolled;
            function.blocks[copy].is_fallback = function.blocks[*block].is_fallback;
        }
        copies
    }
}

/// For an instruction that the branches and checks before it no longer protect.
pub(super) fn forget_facts(function: &mut Function, id: InstructionId) {
    for &result in &function.instructions[id].results {
        function.values[result].facts = Facts::any(function.class(result));
    }
}
