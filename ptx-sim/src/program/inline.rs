//! Replaces calls by the bodies of their functions, so that the interpreter needs no call stack.
//!
//! All copies of a function share its registers and variables, which is sound without recursion.

use ptx_dsl_ir::{
    Function, FunctionId, Guard, Instruction, Linkage, Module, Name, Op, Opaque, Operand, Position,
    PositionId, Statement, Symbol, VariableId,
};
use rustc_hash::FxHashMap;

/// Calls are inlined no deeper than this, and into no more statements.
const MAX_DEPTH: usize = 64;
const MAX_STATEMENTS: usize = 1 << 20;
const MAX_POSITIONS: usize = 1 << 24;

/// `None` if a call is indirect, recursive, too deep or too large. `positions` gains those of the copies.
pub(super) fn inline_calls(
    module: &Module,
    kernel: &Function,
    positions: &mut Vec<Position>,
) -> Option<Function> {
    let (storage, active, nested) = Default::default();
    let mut inliner = Inliner {
        module,
        flat: kernel.clone(),
        storage,
        active,
        positions,
        nested,
        needs_stack: false,
    };
    for statement in std::mem::take(&mut inliner.flat.statements) {
        inliner.append(statement);
    }
    (!inliner.needs_stack).then_some(inliner.flat)
}

/// Where a function's registers and variables start among the kernel's.
#[derive(Clone, Copy)]
pub(super) struct Storage {
    pub registers: u32,
    pub variables: u32,
}

impl Storage {
    pub fn add(flat: &mut Function, callee: &Function) -> Self {
        let (registers, variables) = (flat.registers.len() as u32, flat.variables.len() as u32);
        flat.registers.extend_from_slice(&callee.registers);
        flat.variables.extend_from_slice(&callee.variables);
        Self { registers, variables }
    }
}

/// What the names in one copy of a function stand for.
pub(super) struct Renaming {
    storage: Storage,
    labels: u32,
    parameters: Vec<Symbol>,
    returns: Vec<Symbol>,
}

struct Inliner<'a> {
    module: &'a Module,
    flat: Function,
    storage: FxHashMap<FunctionId, Storage>,
    active: Vec<FunctionId>,
    needs_stack: bool,
    positions: &'a mut Vec<Position>,
    /// What each position becomes when it is inlined at a call.
    nested: FxHashMap<(PositionId, PositionId), PositionId>,
}

impl Inliner<'_> {
    fn append(&mut self, statement: Statement) {
        if let Statement::Instruction(call @ Instruction { op: Op::Call { .. }, .. }) = &statement {
            match &call.operands[..] {
                [_, Operand::Symbol(Symbol::Function(id), _), _]
                    if self.module.functions[id.index()].linkage == Linkage::Extern => {}
                [
                    Operand::List(results),
                    Operand::Symbol(Symbol::Function(id), _),
                    Operand::List(arguments),
                ] if !self.needs_stack
                    && !self.active.contains(id)
                    && self.flat.statements.len() < MAX_STATEMENTS
                    && self.active.len() < MAX_DEPTH =>
                {
                    return self.inline(call, *id, results, arguments);
                }
                _ => self.needs_stack = true,
            }
        }
        self.flat.statements.push(statement);
    }

    /// The innermost `frames` of a position, with `caller` outside them.
    fn nest(
        &mut self,
        position: Option<PositionId>,
        caller: PositionId,
        frames: usize,
    ) -> PositionId {
        let has_room = frames > 0 && self.positions.len() < MAX_POSITIONS;
        let Some(position) = position.filter(|_| has_room) else { return caller };
        if let Some(&known) = self.nested.get(&(position, caller)) {
            return known;
        }
        let inner = self.positions[position.index()];
        let inlined_at = Some(self.nest(inner.inlined_at, caller, frames - 1));
        let id = PositionId(self.positions.len() as u32);
        self.positions.push(Position { inlined_at, ..inner });
        self.nested.insert((position, caller), id);
        id
    }

    fn inline(
        &mut self,
        call: &Instruction,
        id: FunctionId,
        results: &[Operand],
        arguments: &[Operand],
    ) {
        let callee = &self.module.functions[id.index()];
        let storage =
            *self.storage.entry(id).or_insert_with(|| Storage::add(&mut self.flat, callee));
        let end = self.flat.add_label("");
        let leave = || (Op::Bra { uni: false }, vec![Operand::Label(end)]);
        if let Some(guard) = call.guard {
            let mut skip = call.clone();
            (skip.op, skip.operands) = leave();
            skip.guard = Some(Guard { negated: !guard.negated, ..guard });
            self.flat.push(skip);
        }
        let [parameters, returns] =
            [arguments, results].map(|list| list.iter().filter_map(Operand::symbol).collect());
        let renaming = Renaming::new(&mut self.flat, callee, storage, parameters, returns);
        self.active.push(id);
        for mut statement in callee.statements.iter().map(|statement| renaming.copy(statement)) {
            if let Statement::Instruction(instruction @ Instruction { op: Op::Ret, .. }) =
                &mut statement
            {
                (instruction.op, instruction.operands) = leave();
            }
            if let Statement::Instruction(Instruction { position, .. })
            | Statement::Opaque(Opaque { position, .. }) = &mut statement
                && let Some(caller) = call.position
            {
                *position = Some(self.nest(*position, caller, MAX_DEPTH));
            }
            self.append(statement);
        }
        self.active.pop();
        self.flat.statements.push(Statement::Label(end));
    }
}

impl Renaming {
    /// Adds the labels of a copy to `flat`.
    pub fn new(
        flat: &mut Function,
        callee: &Function,
        storage: Storage,
        parameters: Vec<Symbol>,
        returns: Vec<Symbol>,
    ) -> Self {
        let labels = flat.labels.len() as u32;
        flat.labels.extend_from_slice(&callee.labels);
        Self { storage, labels, parameters, returns }
    }

    pub fn copy(&self, statement: &Statement) -> Statement {
        let mut copy = statement.clone();
        copy.rename(&mut |name| self.apply(name));
        copy
    }

    fn apply(&self, name: Name<'_>) {
        match name {
            Name::Register(register) => register.0 += self.storage.registers,
            Name::Label(label) => label.0 += self.labels,
            Name::Symbol(symbol) => match *symbol {
                Symbol::Local(id) => {
                    *symbol = Symbol::Local(VariableId(self.storage.variables + id.0))
                }
                Symbol::Parameter(id) => *symbol = self.parameters[id.index()],
                Symbol::Return(id) => *symbol = self.returns[id.index()],
                Symbol::Module(_) | Symbol::Function(_) => {}
            },
        }
    }
}
