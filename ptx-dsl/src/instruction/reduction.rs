//! How an asynchronous reduction combines what it brings with what is there.

use crate::Element;
use crate::stage::builder::refuse;
use crate::stage::raw::bits_type;
use ptx_dsl_ir::{AtomicOp, Op, Type};

/// The operation of an asynchronous reduction. Each element is updated by a relaxed atomic.
///
/// The types are those for global memory. Another block takes only 32-bit integers, and 64-bit sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// For floats, and integers of 32 and 64 bits, which wrap.
    Add,
    /// For `f16`, `bf16`, and integers of 32 and 64 bits. A NaN loses to a number.
    Min,
    /// For the same types as `Min`.
    Max,
    /// For integers of 32 and 64 bits.
    And,
    /// For integers of 32 and 64 bits.
    Or,
    /// For integers of 32 and 64 bits.
    Xor,
    /// For `u32`: `if old >= new { 0 } else { old + 1 }`.
    Increment,
    /// For `u32`: `if old == 0 || old > new { new } else { old - 1 }`.
    Decrement,
}

impl Reduction {
    pub(super) fn ptx(self) -> AtomicOp {
        match self {
            Self::Add => AtomicOp::Add,
            Self::Min => AtomicOp::Min,
            Self::Max => AtomicOp::Max,
            Self::And => AtomicOp::And,
            Self::Or => AtomicOp::Or,
            Self::Xor => AtomicOp::Xor,
            Self::Increment => AtomicOp::Inc,
            Self::Decrement => AtomicOp::Dec,
        }
    }

    /// The modifiers of an instruction that reduces elements of this type.
    pub(super) fn modifiers(self, ty: Type) -> (AtomicOp, Type) {
        let ty = match self {
            Self::Add if ty == Type::S64 => Type::U64,
            Self::And | Self::Or | Self::Xor if ty.is_integer() && ty.bits() >= 32 => bits_type(ty),
            _ => ty,
        };
        (self.ptx(), ty)
    }

    /// The bulk reduction of such elements into global memory, or a refusal. A map has its own type.
    #[track_caller]
    pub(super) fn op<T: Element>(self, through_map: bool) -> Op {
        let ty =
            T::shape().as_scalar().map(|ty| if through_map { ty } else { self.modifiers(ty).1 });
        let op = ty.map(|ty| Op::bulk_reduce(self.ptx(), ty, false));
        op.filter(|op| op.form().illegal.is_none()).unwrap_or_else(|| {
            let types = match self {
                Self::Increment | Self::Decrement => "u32",
                Self::Min | Self::Max => "u32, i32, u64, i64, f16 or bf16",
                Self::Add if through_map => "u32, i32, u64, f16, bf16, f32 or f64",
                Self::Add => "u32, i32, u64, i64, f16, bf16, f32 or f64",
                _ if through_map => "u32, i32 or u64",
                _ => "u32, i32, u64 or i64",
            };
            refuse(format!("`Reduction::{self:?}` needs elements of type {types} here"))
        })
    }
}
