//! Integer instructions seen as algebra, without the modifiers that do not matter to it.

use super::{Class, Function, Value};
use ptx_dsl_ir::{MulMode, Op, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Sub,
    Mul,
    /// The whole product, at twice the width.
    MulWide,
    MulHigh,
    Div,
    Rem,
    Min,
    Max,
    And,
    Or,
    Xor,
    Shl,
    Shr,
}

impl Arithmetic {
    /// The instruction for sources of this class.
    pub fn op(self, class: Class, signed: bool) -> Op {
        let (ty, bits) = (class.integer(signed), class.ty());
        match self {
            Self::Add => Op::add(ty),
            Self::Sub => Op::sub(ty),
            Self::Mul => Op::mul_lo(ty),
            Self::MulWide => Op::mul_wide(ty),
            Self::MulHigh => Op::mul_hi(ty),
            Self::Div => Op::div(ty),
            Self::Rem => Op::Rem { ty },
            Self::Min => Op::min(ty),
            Self::Max => Op::max(ty),
            Self::And => Op::And { ty: bits },
            Self::Or => Op::Or { ty: bits },
            Self::Xor => Op::Xor { ty: bits },
            Self::Shl => Op::Shl { ty: bits },
            Self::Shr => Op::Shr { ty },
        }
    }

    pub fn commutes(self) -> bool {
        !matches!(self, Self::Sub | Self::Div | Self::Rem | Self::Shl | Self::Shr)
    }

    /// Whether the low bits of the result depend only on the low bits of the sources, so that
    /// neither their sign nor their width matters.
    pub fn is_modular(self) -> bool {
        use Arithmetic::*;
        matches!(self, Add | Sub | Mul | And | Or | Xor | Shl)
    }
}

/// An integer or predicate operation on two values.
#[derive(Clone, Copy)]
pub(crate) struct Binary {
    pub kind: Arithmetic,
    /// Never set where it makes no difference.
    pub signed: bool,
    pub left: Value,
    pub right: Value,
}

impl Function {
    pub fn binary_of(&self, op: Op, args: &[Value]) -> Option<Binary> {
        use Arithmetic::*;
        let (kind, ty) = match op {
            Op::Add { sat: false, ty, .. } => (Add, ty),
            Op::Sub { sat: false, ty, .. } => (Sub, ty),
            Op::Mul { mode: MulMode::Lo, ty } => (Mul, ty),
            Op::Mul { mode: MulMode::Wide, ty } => (MulWide, ty),
            Op::Mul { mode: MulMode::Hi, ty } => (MulHigh, ty),
            Op::Div { ty } => (Div, ty),
            Op::Rem { ty } => (Rem, ty),
            Op::Min { ty, .. } => (Min, ty),
            Op::Max { ty, .. } => (Max, ty),
            Op::And { ty } => (And, ty),
            Op::Or { ty } => (Or, ty),
            Op::Xor { ty } => (Xor, ty),
            Op::Shl { ty } => (Shl, ty),
            Op::Shr { ty } => (Shr, ty),
            _ => return None,
        };
        let &[left, right] = args else { return None };
        let on_floats =
            ty.is_float() || self.class(left).is_float() || self.class(right).is_float();
        let signed = ty.is_signed() && !kind.is_modular();
        (!on_floats).then_some(Binary { kind, signed, left, right })
    }

    /// The operation that defines the value.
    pub fn as_binary(&self, value: Value) -> Option<Binary> {
        let (op, args) = self.operation(value)?;
        self.binary_of(op, &args)
    }

    /// The value as another plus a constant, which wraps and is negative for a difference.
    pub fn as_offset(&self, value: Value) -> Option<(Value, i128)> {
        let Binary { kind, left, right, .. } = self.as_binary(value)?;
        let constant = i128::from(self.as_constant(right)?);
        match kind {
            Arithmetic::Add => Some((left, constant)),
            Arithmetic::Sub => Some((left, -constant)),
            _ => None,
        }
    }

    /// The source of a conversion between integers, with the types converted to and from.
    pub fn as_conversion(&self, value: Value) -> Option<(Value, Type, Type)> {
        let (op, args) = self.operation(value)?;
        integer_conversion(op).map(|(to, from)| (args[0], to, from))
    }

    /// The `B32` value that this one is with zeros above.
    pub fn as_widened(&self, value: Value) -> Option<Value> {
        let (source, to, from) = self.as_conversion(value)?;
        (to.bits() == 64 && from == Type::U32 && self.class(source) == Class::B32).then_some(source)
    }

    /// The `B64` value that this one is the low half of.
    pub fn as_truncated(&self, value: Value) -> Option<Value> {
        let (source, to, from) = self.as_conversion(value)?;
        (to.bits() == 32 && from.bits() == 64 && self.class(value) == Class::B32).then_some(source)
    }
}

/// The types that `op` converts to and from, if it only extends or truncates.
pub(super) fn integer_conversion(op: Op) -> Option<(Type, Type)> {
    match op {
        Op::Cvt { sat: false, to, from, .. } if to.is_integer() && from.is_integer() => {
            Some((to, from))
        }
        _ => None,
    }
}

/// The greatest value of an integer type.
pub(crate) fn greatest(ty: Type) -> u64 {
    ty.mask() >> u32::from(ty.is_signed())
}
