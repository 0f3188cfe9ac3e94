//! PTX as typed data.
//!
//! Each instruction is declared once, as a variant of [`Op`]. Its [`Form`] says what operands it
//! takes, where it is available and what effects it has. A [`Module`] is PTX as written, with
//! mutable registers.

mod form;
mod instruction;
mod kernel_name;
mod launch;
mod matrix;
mod meaning;
mod modifier;
mod module;
mod parse;
mod print;
mod rename;
mod requirement;
mod special;
mod table;
mod target;
mod types;
mod verify;

pub use form::{Effects, Form, Requirement, Role, Shape, Slot, Spaces};
pub use instruction::{Base, Guard, Instruction, Opaque, Operand, Operands, Piece, Symbol};
pub use kernel_name::{choose_kernel, demangle};
pub use launch::c_struct;
pub use matrix::{
    Factor, Fragment, Major, Matrices, MatrixDescriptor, Product, WmmaElement, WmmaFragment,
    WmmaMatrix, WmmaProduct, WmmaShape,
};
pub use meaning::{Apply, atomic_update, bulk_update, evaluate, meaning, with_carry};
pub use modifier::{
    AtomicOp, BarrierReduction, BoolOp, BytePattern, Cache, CacheLevel, Compare, Eviction,
    FloatClass, MapField, MulMode, Narrow, Precision, Prefetch, Priority, Rank, Round, Scope,
    Semantics, ShuffleMode, Vector, VoteMode,
};
pub use module::{
    Buffer, Directives, File, FileId, Function, FunctionId, FunctionKind, InitialAddress, Label,
    Length, Linkage, Module, Parameter, ParameterId, Position, PositionId, Region, Register,
    RegisterDeclaration, Statement, Variable, VariableId,
};
pub use parse::{
    MAX_TEXT_BYTES, ParseError, parse, parse_statements, parse_target, without_file_marks,
};
pub use rename::Name;
pub use special::{Axis, Special};
pub use table::Op;
pub use target::{Limits, Target, UnknownTarget, Version};
pub use types::{Space, Type};
pub use verify::{VerifyError, verify};
