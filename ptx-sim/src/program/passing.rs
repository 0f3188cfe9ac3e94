//! Makes calls pass everything in `.param` variables, so that linking has one case to handle.

use ptx_dsl_ir::{
    Base, Function, Instruction, Length, Linkage, Module, Op, Operand, Register, Space, Statement,
    Symbol, Type, Variable,
};

pub(crate) fn pass_in_memory(module: &mut Module) {
    let has_body = Vec::from_iter(module.functions.iter().map(|it| it.linkage != Linkage::Extern));
    for function in &mut module.functions {
        adapt_calls(function, &has_body);
        adapt_parameters(function);
    }
}

/// The functions that the driver provides take registers as they are.
fn adapt_calls(function: &mut Function, has_body: &[bool]) {
    let is_value = |operand: &Operand| !matches!(operand, Operand::Symbol(..));
    let passes_values = |call: &Instruction| match (call.op, &call.operands[..]) {
        (_, [_, Operand::Symbol(Symbol::Function(id), _), _]) if !has_body[id.index()] => false,
        (Op::Call { .. }, [Operand::List(results), _, Operand::List(arguments)]) => {
            results.iter().chain(arguments).any(is_value)
        }
        _ => false,
    };
    if !function.instructions().any(passes_values) {
        return;
    }
    // One call ends before the next begins, so they share these.
    let mut variables = Vec::new();
    for statement in std::mem::take(&mut function.statements) {
        let mut call = match statement {
            Statement::Instruction(call) if passes_values(&call) => call,
            other => {
                function.statements.push(other);
                continue;
            }
        };
        let (site, mut loads) = (call.clone(), Vec::new());
        let [Operand::List(results), _, Operand::List(arguments)] = &mut call.operands[..] else {
            unreachable!("it passes values");
        };
        let result_count = results.len();
        let operands = results.iter_mut().chain(arguments).enumerate();
        for (index, operand) in operands.filter(|(_, operand)| is_value(operand)) {
            variables.resize_with(variables.len().max(index + 1), || {
                let variable = Variable::new("argument", Space::Param, Type::B64, Length::Scalar);
                Symbol::Local(function.add_variable(variable))
            });
            let variable = variables[index];
            match std::mem::replace(operand, Operand::Symbol(variable, 0)) {
                Operand::Register(result) if index < result_count => {
                    loads.push(beside(&site, load(function, result, variable)));
                }
                argument => function.push(beside(&site, store(variable, Type::B64, argument))),
            }
        }
        function.push(call);
        loads.into_iter().for_each(|load| function.push(load));
    }
}

fn adapt_parameters(function: &mut Function) {
    let (mut loads, mut stores) = (Vec::new(), Vec::new());
    for (symbol, register) in function.passed_registers() {
        match (symbol, register) {
            (Symbol::Return(_), Some(result)) => {
                stores.push(store(symbol, stored_type(function, result), result.into()));
            }
            (_, Some(parameter)) => loads.push(load(function, parameter, symbol)),
            (_, None) => {}
        }
    }
    if loads.is_empty() && stores.is_empty() {
        return;
    }
    let end = function.add_label("");
    for statement in &mut function.statements {
        if let Statement::Instruction(exit @ Instruction { op: Op::Ret, .. }) = statement {
            (exit.op, exit.operands) = (Op::Bra { uni: false }, vec![Operand::Label(end)]);
        }
    }
    function.statements.splice(..0, loads.into_iter().map(Statement::Instruction));
    function.statements.push(Statement::Label(end));
    stores.into_iter().for_each(|store| function.push(store));
}

fn stored_type(function: &Function, register: Register) -> Type {
    Type::untyped(function.registers[register.index()].ty.bits()).unwrap_or(Type::B8)
}

fn load(function: &Function, register: Register, variable: Symbol) -> Instruction {
    let op = Op::ld(Space::Param, stored_type(function, register));
    Instruction::new(op, [register.into(), address(variable)])
}

fn store(variable: Symbol, ty: Type, value: Operand) -> Instruction {
    Instruction::new(Op::st(Space::Param, ty), [address(variable), value])
}

fn address(variable: Symbol) -> Operand {
    Operand::Address { base: Base::Symbol(variable), offset: 0 }
}

fn beside(call: &Instruction, mut access: Instruction) -> Instruction {
    (access.guard, access.line, access.position) = (call.guard, call.line, call.position);
    access
}
