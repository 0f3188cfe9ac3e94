//! How an asynchronous reduction combines what it brings with what is there.

use crate::stage::raw::bits_type;
use ptx_ir::{AtomicOp, Type};

/// The operation of an asynchronous reduction. Each element is updated by a relaxed atomic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum. Integers wrap.
    Add,
    /// The lesser.
    Min,
    /// The greater.
    Max,
    /// For integers.
    And,
    /// For integers.
    Or,
    /// For integers.
    Xor,
}

impl Reduction {
    /// The modifiers of an instruction that reduces elements of this type.
    pub(super) fn modifiers(self, ty: Type) -> (AtomicOp, Type) {
        match self {
            Self::Add => (AtomicOp::Add, if ty == Type::S64 { Type::U64 } else { ty }),
            Self::Min => (AtomicOp::Min, ty),
            Self::Max => (AtomicOp::Max, ty),
            Self::And => (AtomicOp::And, bits_type(ty)),
            Self::Or => (AtomicOp::Or, bits_type(ty)),
            Self::Xor => (AtomicOp::Xor, bits_type(ty)),
        }
    }
}
