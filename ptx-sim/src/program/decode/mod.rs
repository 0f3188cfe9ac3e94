//! Turns a verified kernel into the form that the interpreter runs.

mod calls;

use std::sync::Arc;

use ptx_dsl_ir as ir;
use ptx_dsl_ir::{Base, Op, Role, Shape, Space, Statement, Symbol, Target, Type};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::pure::Computation;
use super::routines::{Linked, function_address};
use super::{
    Action, Guard, Initial, Instruction, Kernel, Layout, Operand, Register, Routine, Source, Value,
    memory_of,
};
use crate::Error;
use crate::lanes::{Lanes, WARP_SIZE};
use crate::memory::POISON;

/// What the simulator lacks to run an instruction.
type Lacking = String;

impl Kernel {
    /// `globals` is as for [`Layout::new`].
    pub fn decode(
        module: &ir::Module,
        linked: &Linked,
        globals: [&[Option<u64>]; 2],
        source: &Arc<Source>,
        device: Target,
    ) -> Result<Self, Error> {
        let function = &linked.function;
        let layout = Layout::new(module, linked, globals, device)?;
        let mut decoder = Decoder {
            module,
            function,
            linked,
            carry: None,
            layout: &layout,
            code: Vec::new(),
            registers: Vec::new(),
            declared: FxHashMap::default(),
            specials: FxHashMap::default(),
            own_addresses: device.has_clusters().then(FxHashMap::default),
            constants: Vec::new(),
            constant_indices: FxHashMap::default(),
        };
        let mut routines = decoder.body();
        let Decoder { mut code, registers, constants, declared, .. } = decoder;
        super::tokens::mark_uses(&mut code);
        super::delays::start_timers(&mut code, &registers);
        let watched = super::watch::insert_watches(&mut code, &mut routines);
        let wgmma_names = (declared.into_iter().filter(|(_, register)| watched.contains(register)))
            .map(|(written, register)| (register, function.registers[written.index()].name.clone()))
            .collect();
        let uses_async_proxy = function.instructions().any(|instruction| {
            let op = instruction.op;
            op.form().effects.asynchronous
                && !matches!(
                    op,
                    Op::CpAsync { .. }
                        | Op::CpAsyncMbarrierArrive { .. }
                        | Op::StAsync { .. }
                        | Op::RedAsync { .. }
                )
        });
        let guesses = super::idioms::guesses(&code, &constants);
        let (name, directives) = (function.name.clone(), function.directives);
        let source = Arc::clone(source);
        Ok(Self {
            name,
            directives,
            layout,
            code,
            routines,
            registers,
            constants,
            uses_async_proxy,
            wgmma_names,
            guesses,
            source,
        })
    }
}

struct Decoder<'a> {
    module: &'a ir::Module,
    function: &'a ir::Function,
    linked: &'a Linked,
    /// The register that holds the carry flag.
    carry: Option<Register>,
    layout: &'a Layout,
    code: Vec<Instruction>,
    /// Only those that are used, since every warp pays to initialise each.
    registers: Vec<Initial>,
    declared: FxHashMap<ir::Register, Register>,
    specials: FxHashMap<ir::Special, Register>,
    /// On a device with clusters, shared addresses differ from block to block.
    own_addresses: Option<FxHashMap<u64, Register>>,
    constants: Vec<Lanes>,
    constant_indices: FxHashMap<u64, u32>,
}

impl Decoder<'_> {
    fn body(&mut self) -> Vec<Routine> {
        let mut label_pcs = vec![0; self.function.labels.len()];
        for statement in &self.function.statements {
            match statement {
                Statement::Label(label) => label_pcs[label.index()] = self.code.len(),
                Statement::Instruction(written) => {
                    let at = self.context(written.guard, written.line, written.position);
                    if let Err(lacking) = self.instruction(written, at) {
                        self.code.push(at.does(Action::Unmodelled(lacking)));
                    }
                }
                Statement::Opaque(declaration) if declaration.opcode.starts_with('.') => {}
                Statement::Opaque(opaque) => {
                    let at = self.context(opaque.guard, opaque.line, opaque.position);
                    self.code.push(at.does(Action::Unmodelled(name_of(opaque))));
                }
                Statement::Pragma(_) | Statement::Comment(_) => {}
            }
        }
        let end = self.context(None, self.code.last().map_or(0, |last| last.line), None);
        self.code.push(end.does(Action::Op(Op::Exit)));
        for target in self.code.iter_mut().flat_map(|it| it.action.targets_mut()) {
            *target = label_pcs[*target];
        }
        self.linked.routines.iter().map(|linked| self.routine(linked, &label_pcs)).collect()
    }

    fn instruction(&mut self, written: &ir::Instruction, at: Context) -> Result<(), Lacking> {
        let op = self.with_actual_space(written);
        match (op, &written.operands[..]) {
            (Op::Bra { .. }, [ir::Operand::Label(label)]) => {
                self.code.push(at.does(Action::Branch { target: label.index() }));
                return Ok(());
            }
            (Op::Brx { .. }, [index, ir::Operand::List(labels)]) => {
                let targets = labels.iter().filter_map(|target| match target {
                    ir::Operand::Label(label) => Some(label.index()),
                    _ => None,
                });
                let mut switch = at.does(Action::Switch(targets.collect()));
                switch.sources.push(self.scalar(index, Type::U32, at)?.into());
                self.code.push(switch);
                return Ok(());
            }
            (Op::Ret, _) if !self.linked.routines.is_empty() => {
                self.code.push(at.does(Action::Return));
                return Ok(());
            }
            (Op::Call { .. }, operands) => return self.call(operands, at),
            _ => {}
        }
        let form = op.form();
        let mut decoded = at.does(Action::Op(op));
        for (slot, operand) in form.slots_for(written.operands.len()).zip(&written.operands) {
            if slot.role != Role::Source {
                self.destination(operand, &mut decoded);
            }
            if slot.role != Role::Destination {
                self.source(operand, slot, at, &mut decoded.sources)?;
            }
            if slot.or_predicate
                && self.is_predicate(operand)
                && let Op::CpAsync { cache, .. } = op
            {
                decoded.action = Action::CopyUnless(cache);
            }
        }
        if op == (Op::Isspacep { space: Space::Shared }) {
            decoded.sources.push(self.address_in(Space::Shared, 0).into());
        }
        if let Op::Isspacep { space: space @ (Space::Const | Space::Global) } = op {
            let constants = self.layout.constants.clone();
            decoded.action =
                Action::Pure(Computation::is_in_space(space == Space::Const, constants));
        } else if ir::with_carry(op, [0; 3], false).is_some() {
            let carry = self.carry.unwrap_or_else(|| self.fresh(Initial::Bits(0)));
            decoded.results.push(*self.carry.insert(carry));
            decoded.action = Action::Pure(Computation::with_carry(op));
        } else if form.is_pure() && !op.creates_policy() && op != Op::MbarrierPendingCount {
            let computation = Computation::new(op, written.must_fit, decoded.result_mask)?;
            decoded.action = Action::Pure(computation);
        }
        self.code.push(decoded);
        Ok(())
    }

    /// The arguments of calls are written as parameters, but live in local memory.
    fn with_actual_space(&self, written: &ir::Instruction) -> Op {
        let mut op = written.op;
        if let Op::Ld { space, .. } | Op::St { space, .. } = &mut op
            && let Some(symbol @ Symbol::Local(_)) =
                written.operands.iter().find_map(ir::Operand::symbol)
            && (*space == Space::Param || self.linked.pointers.contains_key(&symbol))
        {
            *space = Space::Local;
        }
        op
    }

    fn destination(&mut self, operand: &ir::Operand, decoded: &mut Instruction) {
        match operand {
            ir::Operand::Register(register) => {
                decoded.result_mask = self.function.registers[register.index()].ty.mask();
                decoded.results.push(self.register(*register));
            }
            ir::Operand::Vector(items) => {
                items.iter().for_each(|item| self.destination(item, decoded));
            }
            ir::Operand::Pair(value, predicate) => {
                self.destination(&value.map_or(ir::Operand::Sink, Into::into), decoded);
                decoded.results.push(self.register(*predicate));
            }
            _ => decoded.results.push(self.fresh(Initial::Bits(0))),
        }
    }

    fn source(
        &mut self,
        operand: &ir::Operand,
        slot: ir::Slot,
        at: Context,
        sources: &mut SmallVec<[Operand; 4]>,
    ) -> Result<(), Lacking> {
        let scalars = match operand {
            ir::Operand::Address { base, offset } => {
                let is_generic = slot.shape == Shape::Address(Space::Generic);
                sources.push(self.address(*base, *offset, is_generic)?);
                &[]
            }
            ir::Operand::Tensor { map, coordinates } => {
                sources.push(self.address(*map, 0, true)?);
                &coordinates[..]
            }
            ir::Operand::Vector(items) => items,
            scalar => std::slice::from_ref(scalar),
        };
        for scalar in scalars {
            sources.push(self.scalar(scalar, slot.ty, at)?.into());
        }
        Ok(())
    }

    fn scalar(&mut self, operand: &ir::Operand, ty: Type, at: Context) -> Result<Value, Lacking> {
        Ok(match *operand {
            ir::Operand::Register(register) => Value::Register(self.register(register)),
            ir::Operand::Immediate(bits) => self.constant(bits & ty.mask()),
            ir::Operand::Not(register) => {
                let not = Computation::new(Op::Not { ty: Type::Pred }, None, Type::Pred.mask())?;
                let predicate = Value::Register(self.register(register));
                self.emit(at, Action::Pure(not), [predicate])
            }
            ir::Operand::Special(special) => {
                if !self.specials.contains_key(&special) {
                    let register = self.fresh(Initial::Special(special));
                    self.specials.insert(special, register);
                }
                Value::Register(self.specials[&special])
            }
            ir::Operand::Symbol(symbol, offset) if self.linked.pointers.contains_key(&symbol) => {
                let pointer = Value::Register(self.register(self.linked.pointers[&symbol]));
                let add = Computation::new(Op::add(Type::U64), None, u64::MAX)?;
                let offset = self.constant(offset.cast_unsigned());
                self.emit(at, Action::Pure(add), [pointer, offset])
            }
            ir::Operand::Symbol(symbol, offset) => {
                let (space, address) = self.symbol(symbol)?;
                self.address_in(space, address.wrapping_add_signed(offset) & ty.mask())
            }
            _ => return Err("this kind of operand".to_owned()),
        })
    }

    fn address(&mut self, base: Base, offset: i64, is_generic: bool) -> Result<Operand, Lacking> {
        let (space, base) = match base {
            Base::Register(register) => {
                let value = Value::Register(self.register(register));
                return Ok(Operand { value, offset: offset as i32 });
            }
            Base::Symbol(symbol) if self.linked.pointers.contains_key(&symbol) => {
                return self.address(Base::Register(self.linked.pointers[&symbol]), offset, false);
            }
            Base::Symbol(symbol) => {
                let (space, address) = self.symbol(symbol)?;
                (
                    space,
                    address
                        + memory_of(space).filter(|_| is_generic).map_or(0, |space| space.window()),
                )
            }
            Base::Zero => (Space::Generic, 0),
        };
        Ok(self.address_in(space, base.wrapping_add_signed(offset)).into())
    }

    fn address_in(&mut self, space: Space, address: u64) -> Value {
        let Some(known) = self.own_addresses.as_mut().filter(|_| space == Space::Shared) else {
            return self.constant(address);
        };
        Value::Register(*known.entry(address).or_insert_with(|| {
            self.registers.push(Initial::Shared(address));
            (self.registers.len() - 1) as Register
        }))
    }

    fn symbol(&self, symbol: Symbol) -> Result<(Space, u64), Lacking> {
        match symbol {
            Symbol::Function(id) => Ok((Space::Generic, function_address(id))),
            _ => self.layout.address(symbol).ok_or_else(|| "this use of a variable".to_owned()),
        }
    }

    fn is_predicate(&self, operand: &ir::Operand) -> bool {
        matches!(operand, ir::Operand::Register(register) | ir::Operand::Not(register)
            if self.function.registers[register.index()].ty == Type::Pred)
    }

    /// Adds an instruction and gives its result.
    fn emit(
        &mut self,
        at: Context,
        action: Action,
        sources: impl IntoIterator<Item = Value>,
    ) -> Value {
        let (mut instruction, result) = (at.does(action), self.fresh(Initial::Bits(0)));
        instruction.results.push(result);
        instruction.sources.extend(sources.into_iter().map(Operand::from));
        self.code.push(instruction);
        Value::Register(result)
    }

    fn register(&mut self, register: ir::Register) -> Register {
        if let Some(&known) = self.declared.get(&register) {
            return known;
        }
        let poison = POISON & self.function.registers[register.index()].ty.mask();
        let fresh = self.fresh(Initial::Bits(poison));
        self.declared.insert(register, fresh);
        fresh
    }

    fn fresh(&mut self, initial: Initial) -> Register {
        self.registers.push(initial);
        (self.registers.len() - 1) as Register
    }

    fn constant(&mut self, bits: u64) -> Value {
        Value::Constant(*self.constant_indices.entry(bits).or_insert_with(|| {
            self.constants.push([bits; WARP_SIZE]);
            (self.constants.len() - 1) as u32
        }))
    }

    fn context(
        &mut self,
        guard: Option<ir::Guard>,
        line: u32,
        position: Option<ir::PositionId>,
    ) -> Context {
        let guard = guard
            .map(|guard| Guard { register: self.register(guard.register), negated: guard.negated });
        Context { guard, line, position }
    }
}

/// Its opcode or, if that is only a move, the special register that it reads.
fn name_of(opaque: &ir::Opaque) -> Lacking {
    let special = match opaque.pieces.last() {
        Some(ir::Piece::Text(text)) if !opaque.opcode.contains("b128") => {
            text.trim_start_matches([',', ' ']).strip_prefix('%')
        }
        _ => None,
    };
    match special {
        Some(name) => format!("`%{name}`"),
        None => format!("`{}`", opaque.opcode),
    }
}

/// What all the instructions that one statement becomes have in common.
#[derive(Clone, Copy)]
struct Context {
    guard: Option<Guard>,
    line: u32,
    position: Option<ir::PositionId>,
}

impl Context {
    fn does(self, action: Action) -> Instruction {
        let Self { guard, line, position } = self;
        let (results, sources) = (SmallVec::new(), SmallVec::new());
        Instruction { action, guard, results, result_mask: u64::MAX, sources, line, position }
    }
}

impl From<Value> for Operand {
    fn from(value: Value) -> Self {
        Self { value, offset: 0 }
    }
}
