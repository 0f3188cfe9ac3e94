//! The SSA form of a kernel: what staging builds, the passes improve and lowering turns into PTX.
//!
//! Instructions are those of the [`ptx_dsl_ir`] table. Integers of up to 32 bits live in 32-bit values,
//! extended as their Rust type says. Shared addresses are 32-bit values, global ones 64-bit.
//!
//! Blocks take parameters in place of phis. Only jumps pass arguments: from the first pass on, each
//! target of a branch has no other predecessor, so every edge has a block to put moves in and a
//! branch's condition is known wherever its target dominates. The graph is reducible.

mod arithmetic;
mod build;
mod cfg;
mod compare;
mod edit;
mod facts;
mod fold;
mod guard;
mod identities;
mod memory;
mod scope;
mod table;

pub(crate) use arithmetic::{Arithmetic, Binary, greatest};
pub(crate) use cfg::{Cfg, Visit, reverse_postorder};
pub(crate) use compare::{Comparison, Relation};
pub(crate) use facts::Facts;
pub(crate) use fold::Folder;
pub(crate) use guard::{Buffer, Guard};
pub(crate) use memory::{Allocation, Memory};
pub(crate) use scope::Scope;
pub(crate) use table::{Id, Table};

use crate::Location;
use crate::abi::CheckSite;
use ptx_dsl_ir::{Op, Special, Type};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::rc::Rc;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(pub u32);

        impl Id for $name {
            fn new(index: usize) -> Self {
                Self(index as u32)
            }

            fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// A constant, an instruction's result or a block's parameter.
    Value,
    /// A basic block.
    Block,
    /// An entry of [`Function::locations`].
    LocationId,
    /// An entry of [`Function::checks`].
    CheckId,
    /// An entry of [`Function::parameters`].
    ParameterId,
    /// An entry of [`Function::instructions`].
    InstructionId,
    /// An entry of [`Memory::shared`].
    SharedId,
    /// An entry of [`Memory::local`].
    LocalId,
    /// An entry of [`Memory::data`].
    DataId
}

/// The kind of register that holds a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Class {
    Pred,
    B16,
    B32,
    B64,
    F32,
    F64,
}

impl Class {
    /// The type that its registers are declared, moved and selected with.
    pub fn ty(self) -> Type {
        match self {
            Self::Pred => Type::Pred,
            Self::B16 => Type::B16,
            Self::B32 => Type::B32,
            Self::B64 => Type::B64,
            Self::F32 => Type::F32,
            Self::F64 => Type::F64,
        }
    }

    /// The integer type of the same width.
    pub fn integer(self, signed: bool) -> Type {
        Type::integer(self.ty().bits(), signed).unwrap_or(Type::Pred)
    }

    fn is_float(self) -> bool {
        self.ty().is_float()
    }
}

pub(crate) type Values = SmallVec<[Value; 4]>;

/// A request to append one instruction of the table.
pub(crate) struct Emit<'a> {
    pub op: Op,
    /// The source operands in PTX order, flattened: a vector gives its elements, an address its
    /// base, and a tensor operand its map and then its coordinates. A tied operand is listed both
    /// here and among the results.
    pub args: &'a [Value],
    /// The destinations, flattened likewise. Empty for a destination that may be `_`.
    pub results: &'a [Class],
    /// The Rust type (such as `U8`) at which the exact result must fit. The GPU wraps if it does
    /// not, so this is a mark for the simulator and never a fact to optimise with.
    pub must_fit: Option<Type>,
    pub location: LocationId,
}

/// One `.param` of the entry.
pub(crate) struct Parameter {
    pub name: String,
    /// `None` for an array of bytes.
    pub scalar: Option<Type>,
    pub bytes: u32,
    pub align: u32,
    /// What it points at.
    pub buffer: Option<ptx_dsl_ir::Buffer>,
}

/// Something whose value only ptxas or the hardware knows, and which is available everywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Symbol {
    Special(Special),
    Parameter(ParameterId),
    Shared(SharedId),
    Local(LocalId),
    Data(DataId),
    /// See [`FAILURE_RECORD_SYMBOL`](crate::abi::FAILURE_RECORD_SYMBOL).
    FailureRecord,
    /// See [`FAILURE_CLAIM_SYMBOL`](crate::abi::FAILURE_CLAIM_SYMBOL).
    FailureClaim,
    /// The function that reports a failure and does not return. It is the first argument of a call.
    Reporter,
    /// The driver's `vprintf`, likewise.
    Print,
    /// An entry of [`Function::snippets`], likewise. Such a call is written out in place.
    Snippet(usize),
}

/// The user's own PTX.
pub(crate) struct Snippet {
    pub body: ptx_dsl_ir::Function,
    /// Its registers for the arguments and the results of its call.
    pub inputs: Vec<ptx_dsl_ir::Register>,
    pub outputs: Vec<ptx_dsl_ir::Register>,
    /// What it needs beyond the floors of the instructions that the table knows.
    pub version: Option<ptx_dsl_ir::Version>,
}

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Definition {
    /// Bits above the width of the class are zero.
    Constant(u64),
    Undefined,
    /// With a byte offset, if the symbol is an address.
    Symbol(Symbol, i32),
    Result(InstructionId),
    Parameter(Block),
    /// Replaced by another value. Passes leave no use of an alias behind.
    Alias(Value),
}

pub(crate) struct ValueData {
    pub class: Class,
    pub definition: Definition,
    /// These hold wherever the value is available. They may rest on the branches and checks that
    /// lead to its definition, so a pass that moves the definition must forget them.
    pub facts: Facts,
    pub name: Option<Rc<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Op(Op),
    /// Fails unless the first argument is true, and reports the others.
    Check(CheckId),
    /// Gives each argument back in the same register, and emits nothing. The arguments are computed
    /// before this point and the results are used after it, which is how registers are handed to an
    /// asynchronous instruction and taken back.
    Pin,
}

/// How freely an instruction may be treated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// It may be removed, merged, copied and run where the program would not have run it.
    Pure,
    /// A weak load, which may be removed if its results are unused.
    Load,
    /// Anything else, checks and convergent instructions included. It stays where it is.
    Observable,
}

#[derive(Clone)]
pub(crate) struct Instruction {
    pub kind: Kind,
    pub effect: Effect,
    pub args: Values,
    pub results: Values,
    /// For an argument that is an address, by its index: bytes to add to it.
    pub offsets: SmallVec<[(u8, i32); 2]>,
    /// Where this is false, nothing happens and the results are zero.
    pub guard: Option<Value>,
    /// For a load: it is harmless even after a check has failed.
    pub cannot_fault: bool,
    pub must_fit: Option<Type>,
    pub location: LocationId,
}

impl Instruction {
    pub fn uses(&self) -> impl Iterator<Item = Value> {
        self.args.iter().copied().chain(self.guard)
    }

    pub fn is_check(&self) -> bool {
        matches!(self.kind, Kind::Check(_))
    }

    /// Whether it only computes, checks, or accesses its first argument without ordering anything.
    /// Such an instruction may be copied, and an access may be guarded.
    pub fn is_plain(&self) -> bool {
        match self.kind {
            Kind::Op(Op::Ld { .. }) => self.effect != Effect::Observable,
            Kind::Op(
                op @ (Op::St { .. }
                | Op::Red { .. }
                | Op::Atom { .. }
                | Op::RedVector { .. }
                | Op::AtomVector { .. }),
            ) => !op.form().effects.synchronises,
            Kind::Op(_) => self.effect == Effect::Pure,
            Kind::Check(_) => true,
            Kind::Pin => false,
        }
    }

    /// What a plain access accesses.
    pub fn plain_address(&self) -> Option<Value> {
        (self.effect != Effect::Pure && !self.is_check() && self.is_plain()).then(|| self.args[0])
    }

    /// Whether it is no part of an asynchronous pipeline, whose author decides its shape. It may be
    /// copied if all threads of a block take the same copy.
    pub fn is_synchronous(&self) -> bool {
        self.is_plain()
            || matches!(self.kind, Kind::Op(op)
                if op.form().convergent && !op.form().effects.asynchronous)
    }

    /// Whether it takes many machine instructions.
    pub fn is_slow(&self) -> bool {
        use Op::{Div, DivFloat, Rcp, Rem, Sqrt};
        matches!(
            self.kind,
            Kind::Op(Div { .. } | Rem { .. } | DivFloat { .. } | Sqrt { .. } | Rcp { .. })
        )
    }
}

#[derive(Clone, Default)]
pub(crate) enum Terminator {
    Jump {
        to: Block,
        args: Values,
    },
    Branch {
        condition: Value,
        then: Block,
        otherwise: Block,
    },
    /// Reports a failure.
    Fail {
        check: CheckId,
        values: Values,
        location: LocationId,
    },
    Exit,
    /// Also ends each block that has been given no terminator.
    #[default]
    Trap,
}

impl Terminator {
    pub fn successors(&self) -> SmallVec<[Block; 2]> {
        match *self {
            Self::Jump { to, .. } => smallvec![to],
            Self::Branch { then, otherwise, .. } => smallvec![then, otherwise],
            Self::Fail { .. } | Self::Exit | Self::Trap => smallvec![],
        }
    }

    pub fn uses(&self) -> &[Value] {
        match self {
            Self::Jump { args: values, .. } | Self::Fail { values, .. } => values,
            Self::Branch { condition, .. } => std::slice::from_ref(condition),
            Self::Exit | Self::Trap => &[],
        }
    }

    pub fn uses_mut(&mut self) -> &mut [Value] {
        match self {
            Self::Jump { args: values, .. } | Self::Fail { values, .. } => values,
            Self::Branch { condition, .. } => std::slice::from_mut(condition),
            Self::Exit | Self::Trap => &mut [],
        }
    }
}

#[derive(Default)]
pub(crate) struct BlockData {
    pub parameters: Vec<Value>,
    pub instructions: Vec<InstructionId>,
    pub terminator: Terminator,
    /// For a block that hardly ever runs: the stem of its label.
    pub cold: Option<&'static str>,
    /// For the header of a loop that is not worth ptxas's unrolling.
    pub stays_rolled: bool,
    /// For the body of a kernel that only unusual sizes take. Its checks are kept compact, since
    /// the registers that it needs are taken from the other body too.
    pub is_fallback: bool,
}

/// A kernel in SSA form.
pub(crate) struct Function {
    pub parameters: Vec<Parameter>,
    pub locations: Vec<Location>,
    pub checks: Vec<CheckSite>,
    pub snippets: Vec<Snippet>,
    /// The one shape of thread block that it runs with.
    pub block_shape: [u32; 3],
    pub memory: Memory,
    pub buffers: Vec<Buffer>,
    /// Nothing is ever deleted from these three; what counts is what the entry reaches.
    pub values: Table<Value, ValueData>,
    pub instructions: Table<InstructionId, Instruction>,
    pub blocks: Table<Block, BlockData>,
    /// Constants, symbols and undefined values exist once each, so equal ones have equal ids.
    interned: FxHashMap<(Class, Definition), Value>,
}
