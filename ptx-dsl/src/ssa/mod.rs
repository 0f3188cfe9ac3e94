//! The SSA form of a kernel: what staging builds, the passes improve and lowering turns into PTX.
//!
//! Instructions are those of the [`ptx_ir`] table. Integers of up to 32 bits live in 32-bit values,
//! extended as their Rust type says. Shared addresses are 32-bit values, global ones 64-bit.

use crate::Location;
use crate::abi::CheckSite;
use ptx_ir::{Op, Type};
use smallvec::SmallVec;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(pub u32);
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
    ParameterId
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

pub(crate) type Values = SmallVec<[Value; 4]>;

/// A request to append one instruction of the table.
pub(crate) struct Emit<'a> {
    pub op: Op,
    /// The source operands in PTX order, flattened: a vector gives its elements, an address its
    /// base, and a tensor operand its map and then its coordinates.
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
}

/// A kernel in SSA form.
pub(crate) struct Function {
    pub parameters: Vec<Parameter>,
    pub locations: Vec<Location>,
    pub checks: Vec<CheckSite>,
}
