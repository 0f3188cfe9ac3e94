//! Links a kernel whose calls cannot be inlined: they are recursive, indirect or too many.
//!
//! Each function appears once, as a routine. Its local variables lie on a stack in local memory, and
//! its parameters are the caller's variables, so a register points at each.

use std::ops::Range;

use ptx_dsl_ir::{
    Function, FunctionId, FunctionKind, Instruction, Label, Linkage, Module, Op, Operand, Position,
    Register, Space, Statement, Symbol, Type, Variable, VariableId,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::inline::{Renaming, Storage, inline_calls};
use super::layout::reserve;

/// Each thread's stack. A GPU gives 1 KiB unless the host asks for more.
pub(crate) const STACK_BYTES: u64 = 16 << 10;
const STACK_ALIGNMENT: u32 = 256;

/// A kernel with all that it calls, as one function.
pub(crate) struct Linked {
    pub function: Function,
    pub routines: Vec<LinkedRoutine>,
    /// The register that points at each variable of a routine.
    pub pointers: FxHashMap<Symbol, Register>,
}

pub(crate) struct LinkedRoutine {
    pub id: FunctionId,
    pub entry: Label,
    /// They point at its results, and then at its arguments.
    pub parameters: Vec<Register>,
    /// What a call must leave unchanged: these, and the stack pointer.
    pub registers: Range<u32>,
    pub stack_pointer: Register,
    pub frame_bytes: u64,
}

/// Where a function seems to be. No memory lies there.
pub(crate) fn function_address(id: FunctionId) -> u64 {
    0x6400_0000_0000 + 16 * u64::from(id.0)
}

pub(crate) fn link(module: &Module, kernel: &Function, positions: &mut Vec<Position>) -> Linked {
    let (routines, pointers) = Default::default();
    if let Some(function) = inline_calls(module, kernel, positions) {
        return Linked { function, routines, pointers };
    }
    let mut linked = Linked { function: kernel.clone(), routines, pointers };
    let flat = &mut linked.function;
    let (body, start) = (std::mem::take(&mut flat.statements), flat.add_label(""));
    let mut stack =
        Variable::new("stack", Space::Local, Type::B8, ptx_dsl_ir::Length::Array(STACK_BYTES));
    stack.align = STACK_ALIGNMENT;
    let stack = Operand::Symbol(Symbol::Local(flat.add_variable(stack)), 0);
    let stack_pointer = flat.add_register("", Type::U64);
    flat.push(Instruction::new(Op::Mov { ty: Type::U64 }, [stack_pointer.into(), stack]));
    // The lanes that are furthest behind run first, so with the routines at the top, lanes that have
    // returned wait for the others.
    flat.push(Instruction::new(Op::Bra { uni: false }, [Operand::Label(start)]));
    for id in reachable(module, kernel) {
        linked.add_routine(id, &module.functions[id.index()], stack_pointer);
    }
    linked.function.statements.push(Statement::Label(start));
    // From here on, `ret` is that of a routine.
    linked.function.statements.extend(body.into_iter().map(|mut statement| {
        if let Statement::Instruction(Instruction { op: op @ Op::Ret, .. }) = &mut statement {
            *op = Op::Exit;
        }
        statement
    }));
    linked
}

impl Linked {
    fn add_routine(&mut self, id: FunctionId, callee: &Function, stack_pointer: Register) {
        let flat = &mut self.function;
        let (storage, entry) = (Storage::add(flat, callee), flat.add_label(""));
        flat.statements.push(Statement::Label(entry));
        let own = |index| Symbol::Local(VariableId(index));
        let mut pointer = |flat: &mut Function, index| {
            *self.pointers.entry(own(index)).or_insert_with(|| flat.add_register("", Type::U64))
        };
        let above_top = |target: Register, bytes| {
            let operands = [target.into(), stack_pointer.into(), Operand::Immediate(bytes)];
            Instruction::new(Op::add(Type::U64), operands)
        };
        let mut frame_bytes = 0;
        for (index, variable) in (storage.variables..).zip(&callee.variables) {
            if matches!(variable.space, Space::Local | Space::Param) {
                let offset = reserve(&mut frame_bytes, variable.bytes(), variable.align);
                let pointer = pointer(flat, index);
                flat.push(above_top(pointer, offset));
            }
        }
        // Even an empty frame takes room, so that endless recursion ends.
        reserve(&mut frame_bytes, 1, 1);
        reserve(&mut frame_bytes, 0, 16);
        flat.push(above_top(stack_pointer, frame_bytes));

        let first_passed = flat.variables.len() as u32;
        let passed = callee.returns.iter().chain(&callee.parameters);
        flat.variables
            .extend(passed.map(|it| Variable::new(&it.name, Space::Param, it.ty, it.length)));
        let indices = first_passed..flat.variables.len() as u32;
        let parameters = indices.clone().map(|index| pointer(flat, index)).collect();
        let mut results = Vec::from_iter(indices.map(own));
        let arguments = results.split_off(callee.returns.len());
        let renaming = Renaming::new(flat, callee, storage, arguments, results);
        flat.statements.extend(callee.statements.iter().map(|statement| renaming.copy(statement)));
        flat.push(Instruction::new(Op::Ret, []));
        let registers = storage.registers..flat.registers.len() as u32;
        self.routines.push(LinkedRoutine {
            id,
            entry,
            parameters,
            registers,
            stack_pointer,
            frame_bytes,
        });
    }
}

/// The functions with a body that the kernel names, or an initialiser, or one of those in turn.
fn reachable(module: &Module, kernel: &Function) -> Vec<FunctionId> {
    let in_initialisers = |variables: &[Variable]| -> Vec<Symbol> {
        variables.iter().flat_map(|it| &it.addresses).map(|address| address.symbol).collect()
    };
    let named_by = |function: &Function| {
        let operands = function.instructions().flat_map(|instruction| &instruction.operands);
        Vec::from_iter(
            operands.filter_map(Operand::symbol).chain(in_initialisers(&function.variables)),
        )
    };
    let mut pending = [named_by(kernel), in_initialisers(&module.variables)].concat();
    let mut found = FxHashSet::default();
    while let Some(symbol) = pending.pop() {
        if let Symbol::Function(id) = symbol
            && let function = &module.functions[id.index()]
            && function.kind == FunctionKind::Func
            && function.linkage != Linkage::Extern
            && found.insert(id)
        {
            pending.extend(named_by(function));
        }
    }
    let mut found = Vec::from_iter(found);
    found.sort_unstable();
    found
}
