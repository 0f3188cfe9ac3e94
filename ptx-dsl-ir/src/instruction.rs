//! Instructions and their operands.

use crate::{
    FunctionId, Label, Op, ParameterId, PositionId, Register, Role, Shape, Slot, Special, Type,
    VariableId,
};

/// A name that stands for an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// One of [`Module::variables`](crate::Module::variables).
    Module(VariableId),
    /// One of [`Function::variables`](crate::Function::variables), in any space.
    Local(VariableId),
    /// One of [`Function::parameters`](crate::Function::parameters).
    Parameter(ParameterId),
    /// One of [`Function::returns`](crate::Function::returns).
    Return(ParameterId),
    /// A function.
    Function(FunctionId),
}

/// What an address is counted from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    /// The value of a register.
    Register(Register),
    /// The address of a variable or a parameter.
    Symbol(Symbol),
    /// Nothing: the offset is the address.
    Zero,
}

/// One operand of an instruction.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// A register.
    Register(Register),
    /// `!p`
    Not(Register),
    /// The bits of a constant at the type of its [`Slot`]. Higher bits are ignored, and the parser
    /// leaves them zero.
    Immediate(u64),
    /// A special register.
    Special(Special),
    /// The address of a symbol in its own space, plus an offset.
    Symbol(Symbol, i64),
    /// The target of a branch.
    Label(Label),
    /// `_`: a result that is thrown away.
    Sink,
    /// `d|p`, or `_|p`.
    Pair(Option<Register>, Register),
    /// `{a, b}`
    Vector(Vec<Operand>),
    /// `[base+offset]`
    Address {
        /// What it is counted from.
        base: Base,
        /// Bytes to add; with a register or a symbol as base, this must fit an `i32`.
        offset: i64,
    },
    /// `[map, {x, y}]`
    Tensor {
        /// The generic address of the tensor map.
        map: Base,
        /// Innermost first.
        coordinates: Vec<Operand>,
    },
    /// `(a, b)`: the results or the arguments of a call, or the targets of an indexed branch.
    List(Vec<Operand>),
}

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

impl Operand {
    /// The variable, parameter or function whose address it is, or is counted from.
    pub fn symbol(&self) -> Option<Symbol> {
        match *self {
            Self::Symbol(symbol, _)
            | Self::Address { base: Base::Symbol(symbol), .. }
            | Self::Tensor { map: Base::Symbol(symbol), .. } => Some(symbol),
            _ => None,
        }
    }

    /// Calls `visit` on each register in it.
    pub fn for_each_register(&self, visit: &mut impl FnMut(Register)) {
        match self {
            Self::Register(register)
            | Self::Not(register)
            | Self::Address { base: Base::Register(register), .. } => visit(*register),
            Self::Pair(value, predicate) => value.iter().chain([predicate]).for_each(|r| visit(*r)),
            Self::Vector(items) | Self::List(items) => {
                items.iter().for_each(|item| item.for_each_register(visit));
            }
            Self::Tensor { map, coordinates } => {
                if let Base::Register(register) = map {
                    visit(*register);
                }
                coordinates.iter().for_each(|item| item.for_each_register(visit));
            }
            _ => {}
        }
    }

    /// This value as the base and offset of an address.
    fn into_address(self) -> Option<(Base, i64)> {
        match self {
            Self::Register(register) => Some((Base::Register(register), 0)),
            Self::Symbol(symbol, offset) => Some((Base::Symbol(symbol), offset)),
            Self::Immediate(address) => Some((Base::Zero, address as i64)),
            Self::Address { base, offset } => Some((base, offset)),
            _ => None,
        }
    }

    /// Takes from `values` what one operand in `slot` holds.
    fn gather(slot: Slot, values: &mut impl Iterator<Item = Self>) -> Option<Self> {
        let mut several = |count: u8| (0..count).map(|_| values.next()).collect::<Option<Vec<_>>>();
        match slot.shape {
            Shape::Vector(count) => several(count).map(Self::Vector),
            Shape::Address(_) => {
                values.next()?.into_address().map(|(base, offset)| Self::Address { base, offset })
            }
            Shape::Tensor(rank) => {
                let mut coordinates = several(rank + 1)?;
                let (map, offset) = coordinates.remove(0).into_address()?;
                (offset == 0).then_some(Self::Tensor { map, coordinates })
            }
            Shape::Pair => match (values.next()?, values.next()) {
                (Self::Register(only), None) if slot.sink => Some(Self::Pair(None, only)),
                (only, None) => Some(only),
                (Self::Register(d), Some(Self::Register(p))) => Some(Self::Pair(Some(d), p)),
                _ => None,
            },
            Shape::Scalar | Shape::Label | Shape::Function | Shape::List => values.next(),
        }
    }
}

/// The operands of one instruction.
pub type Operands = Vec<Operand>;

/// `@p` or `@!p`
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Guard {
    /// The predicate.
    pub register: Register,
    /// The instruction runs where the predicate is false.
    pub negated: bool,
}

/// An instruction of the table, with its operands.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Instruction {
    /// The predicate that it runs under.
    pub guard: Option<Guard>,
    /// What it does.
    pub op: Op,
    /// In the order of [`Form::operands`](crate::Form::operands).
    pub operands: Operands,
    /// Where the source program has it.
    pub position: Option<PositionId>,
    /// Its line in the PTX text, from 1; 0 if it was not parsed.
    pub line: u32,
    /// The integer type that the exact result must fit, with the sources read at the signedness of
    /// that type. It may be narrower than the instruction. Carried in a structured comment.
    pub must_fit: Option<Type>,
    /// A free comment at the end of its line.
    pub comment: Option<Box<str>>,
}

impl Instruction {
    /// An instruction with no guard, position or marks.
    pub fn new(op: Op, operands: impl IntoIterator<Item = Operand>) -> Self {
        let operands = operands.into_iter().collect();
        Self { guard: None, op, operands, position: None, line: 0, must_fit: None, comment: None }
    }

    /// Groups flat lists of values into the operands that `op` takes, or gives `None` if they do
    /// not fit.
    ///
    /// A vector takes its elements, a tensor its map and coordinates, and an address one value,
    /// which may already be an [`Operand::Address`]. A destination that may be `_` can be left out.
    /// A tied operand is listed among the destinations only.
    pub fn from_flat(op: Op, destinations: &[Operand], sources: &[Operand]) -> Option<Self> {
        let form = op.form();
        let is_source = |slot: &&Slot| slot.role == Role::Source;
        let compulsory = form.operands.iter().filter(|slot| !slot.optional);
        let needed: usize = compulsory.clone().filter(is_source).map(|slot| slot.width()).sum();
        let count = compulsory.count() + sources.len().checked_sub(needed)?;
        let (mut results, mut sources) = (destinations.iter().cloned(), sources.iter().cloned());
        let gather = |slot: Slot| match slot.role {
            Role::Source => Operand::gather(slot, &mut sources),
            _ if slot.sink && destinations.is_empty() => Some(Operand::Sink),
            _ => Operand::gather(slot, &mut results),
        };
        let operands = form.slots_for(count).map(gather).collect::<Option<Operands>>()?;
        (results.len() + sources.len() == 0).then(|| Self::new(op, operands))
    }
}

/// A part of an [`Opaque`] instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    /// PTX that is printed as it stands.
    Text(String),
    /// A register, label or symbol, which follows any renaming.
    Operand(Operand),
}

/// An instruction that the table lacks. It may read and write any register that it names.
#[derive(Clone, Debug, PartialEq)]
pub struct Opaque {
    /// The predicate that it runs under.
    pub guard: Option<Guard>,
    /// The mnemonic with its modifiers.
    pub opcode: String,
    /// What stands between the opcode and the semicolon.
    pub pieces: Vec<Piece>,
    /// Where the source program has it.
    pub position: Option<PositionId>,
    /// Its line in the PTX text, from 1; 0 if it was not parsed.
    pub line: u32,
}
