//! Folds every instruction again, now with the branches, checks and computations that dominate it.

use super::induction::Induction;
use crate::ssa::{
    Block, Cfg, Class, Emit, Facts, Folder, Function, Id, InstructionId, Kind, LocationId, Scope,
    Table, Terminator, Value, Values, Visit,
};
use ptx_dsl_ir::{Op, Type};
use rustc_hash::FxHashMap;
use std::mem;

/// An extra rule, tried first. It may change the instruction, or give a value for its result.
pub(super) type Rule = fn(&mut Folder<'_>, InstructionId) -> Option<Value>;

type Visitor<'a> = &'a mut dyn FnMut(&mut Folder<'_>, InstructionId);

/// Returns whether another run may find more.
pub(super) fn run(function: &mut Function, narrow: bool) -> bool {
    rewrite(function, narrow, |_, _| None)
}

/// Simplifies with one more rule.
pub(super) fn rewrite(function: &mut Function, narrow: bool, rule: Rule) -> bool {
    walk(function, narrow, rule, None)
}

/// Shows each check to the visitor, with what branches and loops say there but not other checks.
pub(super) fn visit_checks(function: &mut Function, visitor: Visitor<'_>) {
    walk(function, false, |_, _| None, Some(visitor));
}

fn walk(function: &mut Function, narrow: bool, rule: Rule, visitor: Option<Visitor<'_>>) -> bool {
    let cfg = Cfg::new(function);
    let mut scope = Scope::default();
    scope.narrows = narrow;
    let mut walk = Walk {
        cfg: &cfg,
        rule,
        visitor,
        visited: Table::filled(function.values.len(), false),
        incoming: FxHashMap::default(),
        narrowed: false,
        folder: Folder {
            block: function.entry(),
            function,
            scope: &mut scope,
            location: LocationId(0),
        },
    };
    for &visit in &cfg.walk {
        match visit {
            Visit::Enter(block) => walk.enter(block),
            Visit::Leave(_) => walk.folder.scope.leave(),
        }
    }
    walk.narrowed
}

struct Walk<'a, 'b> {
    folder: Folder<'a>,
    cfg: &'a Cfg,
    rule: Rule,
    visitor: Option<Visitor<'b>>,
    /// For the values older than the walk: whether it has passed their definition.
    visited: Table<Value, bool>,
    /// For each block parameter, what holds for its arguments on the jumps passed so far.
    incoming: FxHashMap<Value, Facts>,
    narrowed: bool,
}

impl Walk<'_, '_> {
    fn enter(&mut self, block: Block) {
        self.folder.scope.enter();
        self.folder.block = block;
        let instructions = mem::take(&mut self.folder.function.blocks[block].instructions);
        if let Some(&first) = instructions.first() {
            self.folder.location = self.folder.function.instructions[first].location;
        }
        let dominator = &self.folder.function.blocks[self.cfg.dominator[block]];
        if let Terminator::Branch { condition, then, otherwise } = dominator.terminator
            && (block == then || block == otherwise)
        {
            self.folder.assume(condition, block == then);
        }
        self.parameters(block);
        for id in instructions {
            self.folder.location = self.folder.function.instructions[id].location;
            match self.folder.function.instructions[id].kind {
                Kind::Op(_) => self.operation(id),
                Kind::Check(_) => self.check(id),
                Kind::Pin => self.pin(id),
            }
        }
        self.terminator(block);
    }

    fn mark_visited(&mut self, values: &[Value]) {
        let known = self.visited.len();
        for &value in values.iter().filter(|value| value.index() < known) {
            self.visited[value] = true;
        }
    }

    fn parameters(&mut self, block: Block) {
        let parameters = self.folder.function.blocks[block].parameters.clone();
        if parameters.is_empty() {
            return;
        }
        let induction = Induction::new(self.folder.function, self.cfg, block, &self.visited);
        for (index, &parameter) in parameters.iter().enumerate() {
            induction.learn(&mut self.folder, index, self.incoming[&parameter]);
        }
        self.mark_visited(&parameters);
        for (index, parameter) in parameters.into_iter().enumerate() {
            if self.folder.scope.narrows
                && self.folder.function.class(parameter) == Class::B64
                && self.folder.facts(parameter).fits(Type::U32)
            {
                self.narrow(block, index);
            }
        }
    }

    /// Passes a 64-bit parameter in 32 bits. The next run folds the truncations that this adds.
    fn narrow(&mut self, block: Block, index: usize) {
        let function = &mut *self.folder.function;
        let narrow = function.add_block_parameter(block, Class::B32);
        let wide = function.blocks[block].parameters.swap_remove(index);
        function.learn(narrow, function.values[wide].facts);
        function.inherit_name(narrow, wide);
        for &from in &self.cfg.predecessors[block] {
            let mut args = Values::from(function.jump_args(from));
            let truncation = function.add_instruction(Emit {
                op: Op::cvt(Type::U32, Type::U64),
                args: &[function.resolve(args[index])],
                results: &[Class::B32],
                must_fit: None,
                location: self.folder.location,
            });
            function.blocks[from].instructions.push(truncation);
            args[index] = function.instructions[truncation].results[0];
            function.jump(from, block, &args);
        }
        let widened = self.folder.resize(narrow, Class::B64);
        self.folder.function.values[wide].name = None;
        self.folder.function.replace(wide, widened);
        self.narrowed = true;
    }

    fn operation(&mut self, id: InstructionId) {
        self.update_args(id);
        let results = self.folder.function.instructions[id].results.clone();
        self.mark_visited(&results);
        let by_rule = (self.rule)(&mut self.folder, id).map(|value| Values::from_slice(&[value]));
        let replacements = by_rule.or_else(|| self.folder.place(id)).unwrap_or_default();
        for (old, new) in results.into_iter().zip(replacements) {
            self.folder.refine(new, self.folder.function.values[old].facts);
            self.folder.function.replace(old, new);
        }
    }

    fn pin(&mut self, id: InstructionId) {
        self.update_args(id);
        let results = self.folder.function.instructions[id].results.clone();
        self.mark_visited(&results);
        self.folder.function.blocks[self.folder.block].instructions.push(id);
    }

    fn check(&mut self, id: InstructionId) {
        self.update_args(id);
        let function = &mut *self.folder.function;
        let mut args = mem::take(&mut function.instructions[id].args);
        // Widening can wait until the check has failed.
        args.iter_mut().for_each(|arg| *arg = function.as_widened(*arg).unwrap_or(*arg));
        let ok = args[0];
        function.instructions[id].args = args;
        if function.as_constant(ok) != Some(1) {
            function.blocks[self.folder.block].instructions.push(id);
            match &mut self.visitor {
                Some(visitor) => visitor(&mut self.folder, id),
                None => self.folder.assume(ok, true),
            }
        }
    }

    fn update_args(&mut self, id: InstructionId) {
        let mut args = mem::take(&mut self.folder.function.instructions[id].args);
        args.iter_mut().for_each(|arg| *arg = self.folder.current(*arg));
        self.folder.function.instructions[id].args = args;
        if let Some(guard) = self.folder.function.instructions[id].guard.take() {
            let guard = self.folder.current(guard);
            self.folder.restrict(id, guard);
        }
    }

    fn terminator(&mut self, block: Block) {
        let mut terminator = mem::take(&mut self.folder.function.blocks[block].terminator);
        match &mut terminator {
            Terminator::Branch { condition, then, otherwise } => {
                *condition = self.folder.current(*condition);
                if let Some((Op::Not { .. }, args)) = self.folder.function.operation(*condition) {
                    *condition = args[0];
                    mem::swap(then, otherwise);
                }
            }
            Terminator::Jump { to, args } => {
                let parameters = self.folder.function.blocks[*to].parameters.clone();
                for (arg, parameter) in args.iter_mut().zip(parameters) {
                    *arg = self.folder.function.resolve(*arg);
                    let facts = self.folder.facts(*arg);
                    let known = self.incoming.entry(parameter).or_insert(facts);
                    *known = known.or(facts);
                    // A constant flag lets the jump be threaded; a constant number only costs a move.
                    if self.folder.function.class(*arg) == Class::Pred && *arg != parameter {
                        *arg = self.folder.current(*arg);
                    }
                }
            }
            Terminator::Fail { values, .. } => {
                values.iter_mut().for_each(|value| *value = self.folder.current(*value));
            }
            Terminator::Exit | Terminator::Trap => {}
        }
        self.folder.function.blocks[block].terminator = terminator;
    }
}
