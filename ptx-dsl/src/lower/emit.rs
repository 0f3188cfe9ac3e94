//! Writes a function's statements.

use super::declarations::Body;
use super::layout::{Destination, Placed};
use super::names::{derived, identifier};
use super::registers::{Move, Registers};
use crate::ssa::{Block, Class, Definition, Effect, Function, Instruction, Kind, Snippet, Value};
use ptx_dsl_ir::{
    Base, FunctionKind, Guard, Label, Name, Op, Operand, PositionId, Register, Role, Shape,
    Statement,
};
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) fn body(
    function: &Function,
    registers: &Registers,
    placed: &[Placed],
    out: &mut Body<'_>,
) {
    let mut emitter = Emitter {
        function,
        registers,
        names: register_names(function, registers, placed),
        declared: FxHashMap::default(),
        labels: labels(function, placed, out),
        position: None,
        out,
    };
    for block in placed {
        emitter.block(block);
    }
}

/// For each register, the first name among its values, or failing that a derived one.
fn register_names(
    function: &Function,
    registers: &Registers,
    placed: &[Placed],
) -> FxHashMap<Value, String> {
    let mut values = Vec::new();
    let mut addresses = FxHashSet::default();
    for &Placed { block, .. } in placed {
        values.extend(&function.blocks[block].parameters);
        for instruction in function.instructions_of(block) {
            values.extend(&instruction.results);
            if instruction.effect != Effect::Pure {
                let slots = instruction.args.iter().zip(instruction.arg_slots());
                addresses.extend(
                    slots
                        .filter(|(_, slot)| matches!(slot.shape, Shape::Address(_)))
                        .map(|(&arg, _)| arg),
                );
            }
        }
    }
    let given =
        values.iter().map(|&v: &Value| (v, function.values[v].name.as_deref().map(str::to_owned)));
    let made_up = values.iter().map(|&v| (v, derived(function, v, addresses.contains(&v))));
    let mut names = FxHashMap::default();
    for (value, name) in given.chain(made_up) {
        if let Some(name) = name {
            names.entry(registers.representative(value)).or_insert(name);
        }
    }
    names
}

/// A label for each block that is branched to.
fn labels(function: &Function, placed: &[Placed], out: &mut Body<'_>) -> FxHashMap<Block, Label> {
    let mut branches_to: FxHashMap<Block, Vec<usize>> = FxHashMap::default();
    for (index, block) in placed.iter().enumerate() {
        for destination in [block.conditional.map(|branch| branch.2), block.otherwise] {
            if let Some(Destination::Block(target)) = destination {
                branches_to.entry(target).or_default().push(index);
            }
        }
    }
    let mut labels = FxHashMap::default();
    for (index, &Placed { block, .. }) in placed.iter().enumerate() {
        let Some(sources) = branches_to.get(&block) else { continue };
        let stem = match function.blocks[block].cold {
            Some(stem) => stem,
            None if function.blocks[block].is_fallback && sources == &[0] => "unusual_sizes",
            None if sources.last() >= Some(&index) => "loop",
            None if sources.len() == 1 && placed[index - 1].otherwise.is_some() => "else",
            None => "join",
        };
        labels.insert(block, out.function.add_label(out.names.unique(&format!("${stem}"))));
    }
    labels
}

struct Emitter<'a, 'b> {
    function: &'a Function,
    registers: &'a Registers,
    out: &'a mut Body<'b>,
    names: FxHashMap<Value, String>,
    declared: FxHashMap<Value, Register>,
    labels: FxHashMap<Block, Label>,
    /// That of the latest instruction, which moves and branches share.
    position: Option<PositionId>,
}

impl Emitter<'_, '_> {
    fn block(&mut self, placed: &Placed) {
        if let Some(&label) = self.labels.get(&placed.block) {
            self.out.function.statements.push(Statement::Label(label));
        }
        if self.function.blocks[placed.block].stays_rolled {
            self.out.function.statements.push(Statement::Pragma("nounroll".into()));
        }
        for instruction in self.function.instructions_of(placed.block) {
            self.instruction(instruction);
        }
        let mut spare = None;
        for step in &placed.moves {
            match *step {
                Move::Copy { to, from } => self.copy(to, from),
                Move::Save(from) => {
                    let class = self.function.class(from);
                    let (register, from) = (self.temporary(class), self.operand(from));
                    self.mov(class, *spare.insert(register), from);
                }
                Move::Restore(to) => {
                    let (class, to) = (self.function.class(to), self.register(to));
                    self.mov(class, to, spare.expect("a save comes first").into());
                }
            }
        }
        if let Some((condition, truth, destination)) = placed.conditional {
            let guard = Guard { register: self.register(condition), negated: !truth };
            self.go(destination, Some(guard));
        }
        if let Some(destination) = placed.otherwise {
            self.go(destination, None);
        }
    }

    fn instruction(&mut self, instruction: &Instruction) {
        self.position = self.out.position(instruction.location);
        let op = match instruction.kind {
            Kind::Op(op) => op,
            Kind::Pin => return self.tie(instruction),
            Kind::Check(_) => unreachable!("checks have been lowered"),
        };
        if let Some(snippet) = self.function.snippet_of(instruction) {
            return self.snippet(snippet, instruction);
        }
        let mut sources: Vec<_> = instruction.args.iter().map(|&arg| self.operand(arg)).collect();
        for &(index, extra) in &instruction.offsets {
            let (base, offset) = match sources[usize::from(index)] {
                Operand::Register(register) => (Base::Register(register), 0),
                Operand::Symbol(symbol, offset) => (Base::Symbol(symbol), offset),
                _ => unreachable!("an address is a register or a symbol"),
            };
            sources[usize::from(index)] =
                Operand::Address { base, offset: offset + i64::from(extra) };
        }
        if !instruction.ties().is_empty() {
            self.tie(instruction);
            let mut slots = instruction.arg_slots().into_iter();
            sources.retain(|_| slots.next().is_some_and(|slot| slot.role != Role::Tied));
        }
        let mut results: Vec<Operand> =
            instruction.results.iter().map(|&r| self.operand(r)).collect();
        if let Op::Call { .. } = op {
            sources = vec![sources.remove(0), Operand::List(sources)];
            results = vec![Operand::List(results)];
        }
        let mut lowered = ptx_dsl_ir::Instruction::from_flat(op, &results, &sources)
            .unwrap_or_else(|| panic!("`{op}` was emitted with the wrong number of operands"));
        lowered.must_fit = instruction.must_fit;
        if let Some(guard) = instruction.guard {
            // Otherwise ptxas keeps the old contents alive, which chains the rounds of a loop.
            for &result in &instruction.results {
                let register = self.register(result);
                self.mov(self.function.class(result), register, Operand::Immediate(0));
            }
            lowered.guard = Some(Guard { register: self.register(guard), negated: false });
        }
        self.push(lowered);
    }

    /// Puts each tied argument in the register of its result, if it is not there already.
    fn tie(&mut self, instruction: &Instruction) {
        for (arg, result) in instruction.ties() {
            if self.function.values[arg].definition != Definition::Undefined {
                self.copy(result, arg);
            }
        }
    }

    /// Writes out the user's PTX, on registers of its own, so that it can overwrite any of them.
    fn snippet(&mut self, snippet: &Snippet, call: &Instruction) {
        let Body { function, names, .. } = &mut *self.out;
        let (registers, labels) = (function.registers.len() as u32, function.labels.len() as u32);
        for register in &snippet.body.registers {
            function.add_register(
                names.unique(&format!("%{}", identifier(register.name.trim_start_matches('%')))),
                register.ty,
            );
        }
        for label in &snippet.body.labels {
            function.add_label(names.unique(&format!("${}", identifier(label))));
        }
        let own = |register: &Register| Register(registers + register.0);
        for (register, &argument) in snippet.inputs.iter().zip(&call.args[1..]) {
            let from = self.operand(argument);
            self.mov(self.function.class(argument), own(register), from);
        }
        for mut statement in snippet.body.statements.iter().cloned() {
            statement.rename(&mut |name| match name {
                Name::Register(register) => *register = own(register),
                Name::Label(label) => label.0 += labels,
                Name::Symbol(_) => {}
            });
            match &mut statement {
                Statement::Instruction(instruction) => instruction.position = self.position,
                Statement::Opaque(opaque) => opaque.position = self.position,
                _ => {}
            }
            self.out.function.statements.push(statement);
        }
        for (register, &result) in snippet.outputs.iter().zip(&call.results) {
            let to = self.register(result);
            self.mov(self.function.class(result), to, own(register).into());
        }
    }

    fn go(&mut self, destination: Destination, guard: Option<Guard>) {
        let (op, label) = match destination {
            Destination::Block(block) => (Op::Bra { uni: false }, Some(self.labels[&block])),
            Destination::Exit if self.out.function.kind == FunctionKind::Func => (Op::Exit, None),
            Destination::Exit => (Op::Ret, None),
            Destination::Trap => (Op::Trap, None),
        };
        let mut instruction = ptx_dsl_ir::Instruction::new(op, label.map(Operand::Label));
        instruction.guard = guard;
        self.push(instruction);
    }

    fn copy(&mut self, to: Value, from: Value) {
        let (register, from) = (self.register(to), self.operand(from));
        if from != register.into() {
            self.mov(self.function.class(to), register, from);
        }
    }

    fn mov(&mut self, class: Class, to: Register, from: Operand) {
        self.push(ptx_dsl_ir::Instruction::new(Op::Mov { ty: class.ty() }, [to.into(), from]));
    }

    fn push(&mut self, mut instruction: ptx_dsl_ir::Instruction) {
        instruction.position = self.position;
        self.out.function.push(instruction);
    }

    fn operand(&mut self, value: Value) -> Operand {
        match self.function.values[value].definition {
            Definition::Constant(bits) => Operand::Immediate(bits),
            Definition::Undefined => Operand::Immediate(0),
            Definition::Symbol(symbol, offset) => self.out.symbol(symbol, offset),
            Definition::Result(_) | Definition::Parameter(_) => self.register(value).into(),
            Definition::Alias(_) => unreachable!("passes leave no use of an alias"),
        }
    }

    fn register(&mut self, value: Value) -> Register {
        let value = self.registers.representative(value);
        if let Some(&register) = self.declared.get(&value) {
            return register;
        }
        let class = self.function.class(value);
        let register = match self.names.get(&value) {
            Some(name) => {
                let name = self.out.names.unique(&format!("%{}", identifier(name)));
                self.out.function.add_register(name, class.ty())
            }
            None => self.temporary(class),
        };
        self.declared.insert(value, register);
        register
    }

    fn temporary(&mut self, class: Class) -> Register {
        self.out.function.add_register(self.out.names.temporary(class), class.ty())
    }
}
