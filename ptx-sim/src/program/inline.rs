//! Replaces calls by the bodies of their functions, so that the interpreter needs no call stack.
//!
//! All copies of a function share its registers and variables, which is sound without recursion.
//! A recursive call stays a call, and is reported as unmodelled if it is reached.

use ptx_ir::{
    Base, Function, FunctionId, Instruction, Linkage, Module, Name, Op, Operand, Parameter, Space,
    Statement, Symbol, Type, Variable, VariableId,
};
use rustc_hash::FxHashMap;

use crate::Error;

/// Calls nest no deeper, and a kernel grows to no more statements, than this.
const MAX_DEPTH: usize = 64;
const MAX_STATEMENTS: usize = 1 << 24;

pub(crate) fn inline_calls(module: &Module, kernel: &Function) -> Result<Function, Error> {
    let mut inliner =
        Inliner { module, flat: kernel.clone(), storage: FxHashMap::default(), active: Vec::new() };
    for statement in std::mem::take(&mut inliner.flat.statements) {
        inliner.append(statement)?;
    }
    Ok(inliner.flat)
}

/// Where a function's registers, variables and parameters start among the kernel's.
#[derive(Clone, Copy)]
struct Storage {
    registers: u32,
    variables: u32,
    parameters: u32,
}

/// What the names in one copy of a function stand for.
struct Renaming {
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
}

impl Inliner<'_> {
    fn append(&mut self, statement: Statement) -> Result<(), Error> {
        if self.flat.statements.len() > MAX_STATEMENTS {
            let name = &self.flat.name;
            return Err(Error::InvalidPtx(format!(
                "`{name}` has over {MAX_STATEMENTS} statements with its calls inlined"
            )));
        }
        if let Statement::Instruction(call @ Instruction { op: Op::Call { .. }, .. }) = &statement
            && let [
                Operand::List(results),
                Operand::Symbol(Symbol::Function(id), _),
                Operand::List(arguments),
            ] = &call.operands[..]
            && self.module.functions[id.index()].linkage != Linkage::Extern
            && results.iter().all(|result| matches!(result, Operand::Symbol(..)))
            && !self.active.contains(id)
            && self.active.len() < MAX_DEPTH
        {
            return self.inline(call, *id, results, arguments);
        }
        self.flat.statements.push(statement);
        Ok(())
    }

    fn storage_of(&mut self, id: FunctionId) -> Storage {
        let (flat, callee) = (&mut self.flat, &self.module.functions[id.index()]);
        *self.storage.entry(id).or_insert_with(|| {
            let (registers, variables) = (flat.registers.len() as u32, flat.variables.len() as u32);
            flat.registers.extend_from_slice(&callee.registers);
            flat.variables.extend_from_slice(&callee.variables);
            let variable = |parameter: &Parameter| {
                let mut variable =
                    Variable::new(&parameter.name, Space::Param, parameter.ty, parameter.length);
                variable.align = parameter.align;
                variable
            };
            let parameters = flat.variables.len() as u32;
            flat.variables.extend(callee.parameters.iter().map(variable));
            Storage { registers, variables, parameters }
        })
    }

    fn inline(
        &mut self,
        call: &Instruction,
        id: FunctionId,
        results: &[Operand],
        arguments: &[Operand],
    ) -> Result<(), Error> {
        let (callee, storage) = (&self.module.functions[id.index()], self.storage_of(id));
        let at_call = |op: Op, operands: Vec<Operand>| {
            let mut instruction = call.clone();
            (instruction.op, instruction.operands, instruction.guard) = (op, operands, None);
            instruction
        };
        let end = self.flat.add_label("");
        let leave = || (Op::Bra { uni: false }, vec![Operand::Label(end)]);
        if let Some(mut guard) = call.guard {
            let mut skip = at_call(leave().0, leave().1);
            guard.negated = !guard.negated;
            skip.guard = Some(guard);
            self.flat.push(skip);
        }
        let mut parameters = Vec::new();
        for ((index, argument), parameter) in (0..).zip(arguments).zip(&callee.parameters) {
            parameters.push(if let Operand::Symbol(variable, _) = argument {
                *variable
            } else {
                let own = Symbol::Local(VariableId(storage.parameters + index));
                let address = Operand::Address { base: Base::Symbol(own), offset: 0 };
                let ty = Type::untyped(parameter.ty.bits()).unwrap_or(parameter.ty);
                self.flat.push(at_call(Op::st(Space::Param, ty), vec![address, argument.clone()]));
                own
            });
        }
        let returns = results.iter().filter_map(super::layout::symbol_of).collect();
        let renaming =
            Renaming { storage, labels: self.flat.labels.len() as u32, parameters, returns };
        self.flat.labels.extend_from_slice(&callee.labels);
        self.active.push(id);
        for mut statement in callee.statements.iter().cloned() {
            statement.rename(&mut |name| renaming.apply(name));
            if let Statement::Instruction(instruction @ Instruction { op: Op::Ret, .. }) =
                &mut statement
            {
                (instruction.op, instruction.operands) = leave();
            }
            self.append(statement)?;
        }
        self.active.pop();
        self.flat.statements.push(Statement::Label(end));
        Ok(())
    }
}

impl Renaming {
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
