//! Reading and changing a function that has been built.

use super::*;
use ptx_dsl_ir::{Role, Slot};

impl Function {
    pub fn instructions_of(&self, block: Block) -> impl Iterator<Item = &Instruction> {
        self.blocks[block].instructions.iter().map(|&id| &self.instructions[id])
    }

    /// A block's parameters, and then the results of its instructions.
    pub fn values_of(&self, block: Block) -> Vec<Value> {
        let results = self.instructions_of(block).flat_map(|i| i.results.iter().copied());
        self.blocks[block].parameters.iter().copied().chain(results).collect()
    }

    /// Whether the block does nothing but end the thread.
    pub fn is_end(&self, block: Block) -> bool {
        let data = &self.blocks[block];
        data.instructions.is_empty() && matches!(data.terminator, Terminator::Exit)
    }

    /// Adds an argument to a block's jump.
    pub fn append_arg(&mut self, from: Block, arg: Value) {
        if let Terminator::Jump { args, .. } = &mut self.blocks[from].terminator {
            args.push(arg);
        }
    }

    /// Sends a block's jump elsewhere, with the same arguments.
    pub fn redirect(&mut self, from: Block, to: Block) {
        let args = Values::from(self.jump_args(from));
        self.jump(from, to, &args);
    }

    /// What a block passes to its successor; nothing unless it ends in a jump.
    pub fn jump_args(&self, from: Block) -> &[Value] {
        match &self.blocks[from].terminator {
            Terminator::Jump { args, .. } => args,
            _ => &[],
        }
    }

    /// Whether the value has a place in the code, unlike a constant or a symbol.
    pub fn is_computed(&self, value: Value) -> bool {
        matches!(self.values[value].definition, Definition::Result(_) | Definition::Parameter(_))
    }

    /// The operation that gives this value as its only result, and its arguments.
    pub fn operation(&self, value: Value) -> Option<(Op, Values)> {
        let Definition::Result(id) = self.values[value].definition else { return None };
        let instruction = &self.instructions[id];
        let Kind::Op(op) = instruction.kind else { return None };
        let args = instruction.args.iter().map(|&arg| self.resolve(arg));
        (instruction.results.len() == 1).then(|| (op, args.collect()))
    }

    /// Marks the values in `work` and all that they are computed from.
    pub fn dependencies(&self, cfg: &Cfg, mut work: Vec<Value>) -> Table<Value, bool> {
        let mut position = Table::filled(self.values.len(), 0);
        for &block in &cfg.order {
            for (index, &parameter) in self.blocks[block].parameters.iter().enumerate() {
                position[parameter] = index;
            }
        }
        let mut needed = Table::filled(self.values.len(), false);
        while let Some(value) = work.pop() {
            match self.values[value].definition {
                _ if std::mem::replace(&mut needed[value], true) => {}
                Definition::Result(id) => work.extend(self.instructions[id].uses()),
                Definition::Parameter(block) => {
                    let predecessors = cfg.predecessors[block].iter();
                    work.extend(predecessors.map(|&from| self.jump_args(from)[position[value]]));
                }
                _ => {}
            }
        }
        needed
    }

    /// Follows replacements.
    pub fn resolve(&self, mut value: Value) -> Value {
        while let Definition::Alias(other) = self.values[value].definition {
            value = other;
        }
        value
    }

    /// Makes `old` an alias of `new`.
    pub fn replace(&mut self, old: Value, new: Value) {
        // The failure path has nothing to say about what a value is to the kernel.
        let definition = self.values[old].definition;
        if !matches!(definition, Definition::Parameter(block) if self.blocks[block].cold.is_some())
        {
            self.inherit_name(new, old);
        }
        self.values[old].definition = Definition::Alias(new);
    }

    pub fn inherit_name(&mut self, heir: Value, from: Value) {
        if let Some(name) = self.values[from].name.clone() {
            self.name(heir, &name);
        }
    }

    /// Adds to what is known of a value everywhere.
    pub fn learn(&mut self, value: Value, facts: Facts) {
        let known = &mut self.values[value].facts;
        *known = known.and(facts);
    }

    /// Passes each value that the block uses through `rewrite`.
    pub fn rewrite_uses(&mut self, block: Block, mut rewrite: impl FnMut(&Self, Value) -> Value) {
        for index in 0..self.blocks[block].instructions.len() {
            let id = self.blocks[block].instructions[index];
            for arg in 0..self.instructions[id].args.len() {
                self.instructions[id].args[arg] = rewrite(self, self.instructions[id].args[arg]);
            }
            self.instructions[id].guard = self.instructions[id].guard.map(|p| rewrite(self, p));
        }
        let mut terminator = std::mem::take(&mut self.blocks[block].terminator);
        terminator.uses_mut().iter_mut().for_each(|value| *value = rewrite(self, *value));
        self.blocks[block].terminator = terminator;
    }

    /// Replaces every use of an alias.
    pub fn resolve_aliases(&mut self) {
        for block in (0..self.blocks.len()).map(Block::new) {
            self.rewrite_uses(block, Self::resolve);
        }
    }

    /// Removes the parameters for which `keep` is false, and the arguments that they receive.
    pub fn retain_parameters(&mut self, block: Block, predecessors: &[Block], keep: &[bool]) {
        if !keep.contains(&false) {
            return;
        }
        let kept = |values: &[Value]| -> Vec<Value> {
            values.iter().zip(keep).filter_map(|(&value, &keep)| keep.then_some(value)).collect()
        };
        self.blocks[block].parameters = kept(&self.blocks[block].parameters);
        for &from in predecessors {
            let args = kept(self.jump_args(from));
            self.jump(from, block, &args);
        }
    }

    /// A new block that only jumps to `to`.
    pub fn add_edge_block(&mut self, to: Block) -> Block {
        let edge = self.add_block();
        self.jump(edge, to, &[]);
        edge
    }

    /// Gives each branch targets of its own.
    pub fn split_edges(&mut self) {
        let cfg = Cfg::new(self);
        for &block in &cfg.order {
            if let Terminator::Branch { condition, then, otherwise } = self.blocks[block].terminator
            {
                let [then, otherwise] = [then, otherwise].map(|to| {
                    if cfg.predecessors[to].len() > 1 { self.add_edge_block(to) } else { to }
                });
                self.branch(block, condition, then, otherwise);
            }
        }
    }
}

impl Instruction {
    /// The slot of the table that each argument belongs to. Empty for a check.
    pub fn arg_slots(&self) -> SmallVec<[Slot; 8]> {
        let Kind::Op(op) = self.kind else { return SmallVec::new() };
        let form = op.form();
        if let (Op::Call { .. }, [_, callee, argument]) = (op, &form.operands[..]) {
            return std::iter::once(*callee)
                .chain(self.args[1..].iter().map(|_| *argument))
                .collect();
        }
        let is_read = |slot: &Slot| slot.role != Role::Destination;
        let compulsory = form.operands.iter().copied().filter(|slot| !slot.optional);
        let needed: usize = compulsory.clone().filter(is_read).map(Slot::width).sum();
        let slots = form.slots_for(compulsory.count() + self.args.len().saturating_sub(needed));
        slots.filter(is_read).flat_map(|slot| std::iter::repeat_n(slot, slot.width())).collect()
    }

    /// Each argument that is updated in place, with the result that it becomes. Tied operands are
    /// the last destinations.
    pub fn ties(&self) -> Vec<(Value, Value)> {
        if self.effect == Effect::Pure {
            return Vec::new();
        } else if self.kind == Kind::Pin {
            return self.args.iter().copied().zip(self.results.iter().copied()).collect();
        }
        let args = self.args.iter().zip(self.arg_slots());
        let tied: Vec<Value> =
            args.filter_map(|(&arg, slot)| (slot.role == Role::Tied).then_some(arg)).collect();
        let results = &self.results[self.results.len() - tied.len()..];
        tied.into_iter().zip(results.iter().copied()).collect()
    }
}
