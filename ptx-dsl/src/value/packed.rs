//! Two 16-bit floats in one register, on which one instruction computes both results.

use super::scalar::{Calculable, Plain, Signed, scalar};
use crate::stage::builder::{Builder, with};
use crate::stage::raw::Raw;
use crate::{Array, Val};
use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};
use ptx_dsl_ir::{Compare, Op, Round, Type};
use std::ops;

pub(crate) fn is_pair(ty: Type) -> bool {
    matches!(ty, Type::F16x2 | Type::Bf16x2)
}

/// Rounds two `f32`, the high one first, to the nearest pair of type `to`.
pub(crate) fn narrowing(to: Type, satfinite: bool, relu: bool) -> Op {
    Op::Cvt { round: Some(Round::Rn), ftz: false, sat: false, satfinite, relu, to, from: Type::F32 }
}

impl Builder {
    /// The halves of a pair, the low one first.
    pub fn lanes(&mut self, pair: Raw) -> [Raw; 2] {
        let lane = if pair.ty == Type::F16x2 { Type::F16 } else { Type::Bf16 };
        let lanes = self.emit(Op::Unpack { ty: Type::B32 }, &[pair], &[lane; 2], None);
        [lanes[0], lanes[1]]
    }

    pub fn pair(&mut self, lanes: [Raw; 2]) -> Raw {
        let pair = if lanes[0].ty == Type::F16 { Type::F16x2 } else { Type::Bf16x2 };
        self.op(Op::Pack { ty: Type::B32 }, pair, &lanes)
    }

    pub fn compare_pairs(&mut self, compare: Compare, a: Raw, b: Raw) -> Raw {
        let combine = match compare {
            Compare::Eq => Op::And { ty: Type::Pred },
            Compare::Ne => Op::Or { ty: Type::Pred },
            _ => self.refuse("packed pairs have no order: compare the lanes of `to_array()`"),
        };
        let (a, b) = (self.lanes(a), self.lanes(b));
        let answers = [0, 1].map(|lane| self.compare(compare, a[lane], b[lane]));
        self.op(combine, Type::Pred, &answers)
    }
}

macro_rules! host_operators {
    ($name:ident: $($operator:ident $method:ident $assign:ident $assign_method:ident)*) => {$(
        impl ops::$operator for $name {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self([0, 1].map(|lane| ops::$operator::$method(self.0[lane], other.0[lane])))
            }
        }

        impl ops::$assign for $name {
            fn $assign_method(&mut self, other: Self) {
                *self = ops::$operator::$method(*self, other);
            }
        }
    )*};
}

/// Methods that are one instruction, whose meaning the host borrows.
macro_rules! instructions {
    ($name:ident: $($(#[$doc:meta])* $method:ident($($arg:ident),*) = $op:path;)*) => {
        impl $name {$(
            $(#[$doc])*
            #[must_use]
            pub fn $method(self $(, $arg: Self)*) -> Self {
                let sources = [self $(, $arg)*].map(|pair| pair.to_bits().into());
                let bits = ptx_dsl_ir::evaluate($op(Type::$name), &sources);
                Self::from_bits(bits.expect("the instruction is exact") as u32)
            }
        )*}

        impl Val<$name> {$(
            $(#[$doc])*
            #[must_use]
            #[track_caller]
            pub fn $method(self $(, $arg: Self)*) -> Self {
                Self::compute($op(Type::$name), &[self.raw() $(, $arg.raw())*])
            }
        )*}
    };
}

/// Conversions from two `f32` that clamp, whose meaning the host borrows too.
macro_rules! conversions {
    ($name:ident: $($(#[$doc:meta])* $method:ident = $satfinite:literal, $relu:literal;)*) => {
        impl $name {$(
            $(#[$doc])*
            pub fn $method(low: f32, high: f32) -> Self {
                let sources = [high, low].map(|value| value.to_bits().into());
                let bits = ptx_dsl_ir::evaluate(narrowing(Type::$name, $satfinite, $relu), &sources);
                Self::from_bits(bits.expect("the instruction is exact") as u32)
            }
        )*}

        impl Val<$name> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(low: Val<f32>, high: Val<f32>) -> Self {
                Self::compute(narrowing(Type::$name, $satfinite, $relu), &[high.raw(), low.raw()])
            }
        )*}
    };
}

macro_rules! packed {
    ($(#[$doc:meta])* $name:ident of $lane:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
        #[repr(C, align(4))]
        pub struct $name([$lane; 2]);

        scalar!($name, $name, |bits| $name::from_bits(bits as u32));
        impl Plain for $name {}
        impl Calculable for $name {}
        impl Signed for $name {}

        impl $name {
            /// 0 in both lanes.
            pub const ZERO: Self = Self::splat($lane::ZERO);
            /// 1 in both lanes.
            pub const ONE: Self = Self::splat($lane::ONE);

            /// The pair of these. `low` is the first in memory.
            pub const fn new(low: $lane, high: $lane) -> Self {
                Self([low, high])
            }

            /// The same value in both lanes.
            pub const fn splat(value: $lane) -> Self {
                Self([value; 2])
            }

            /// The pair of the nearest values to these.
            pub fn from_f32(low: f32, high: f32) -> Self {
                Self([low, high].map($lane::from_f32))
            }

            /// Its lanes, the low one first.
            pub const fn to_array(self) -> [$lane; 2] {
                self.0
            }

            /// The pair with these bits.
            pub fn from_bits(bits: u32) -> Self {
                bytemuck::cast(bits)
            }

            /// Its bits.
            pub fn to_bits(self) -> u32 {
                bytemuck::cast(self)
            }
        }

        /// The host's functions, in device code.
        impl Val<$name> {
            /// The pair of these. PTX: `mov.b32`.
            #[track_caller]
            pub fn new(low: Val<$lane>, high: Val<$lane>) -> Self {
                Self::from_raw(with(|builder| builder.pair([low.raw(), high.raw()])))
            }

            /// The same value in both lanes. PTX: `mov.b32`.
            #[track_caller]
            pub fn splat(value: Val<$lane>) -> Self {
                Self::new(value, value)
            }

            /// The pair of the nearest values to these. PTX: one `cvt.rn`.
            #[track_caller]
            pub fn from_f32(low: Val<f32>, high: Val<f32>) -> Self {
                Self::compute(narrowing(Type::$name, false, false), &[high.raw(), low.raw()])
            }

            /// Its lanes, the low one first. PTX: `mov.b32`.
            #[track_caller]
            pub fn to_array(self) -> Array<Val<$lane>, 2> {
                Array(with(|builder| builder.lanes(self.raw())).map(Val::from_raw))
            }

            /// The pair with these bits.
            pub fn from_bits(bits: Val<u32>) -> Self {
                Self::from_raw(bits.raw())
            }

            /// Its bits.
            pub fn to_bits(self) -> Val<u32> {
                Val::from_raw(self.raw())
            }
        }

        instructions! {
            $name:
            /// `self * a + b` in each lane, rounded once. PTX: `fma.rn`.
            mul_add(a, b) = Op::fma;
            /// The lesser value in each lane. A NaN is skipped. PTX: `min`.
            min(other) = Op::min;
            /// The greater value in each lane. A NaN is skipped. PTX: `max`.
            max(other) = Op::max;
            /// The magnitude of each lane. PTX: `abs`.
            abs() = Op::abs;
        }

        conversions! {
            $name:
            /// The pair of the nearest finite values. A NaN stays one. PTX: `cvt.rn.satfinite`.
            from_f32_saturating = true, false;
            /// The pair of the nearest values, with zero for a negative one. PTX: `cvt.rn.relu`.
            from_f32_relu = false, true;
        }

        host_operators! {
            $name:
            Add add AddAssign add_assign
            Sub sub SubAssign sub_assign
            Mul mul MulAssign mul_assign
            Div div DivAssign div_assign
            Rem rem RemAssign rem_assign
        }

        impl ops::Neg for $name {
            type Output = Self;

            fn neg(self) -> Self {
                Self(self.0.map(|lane| -lane))
            }
        }
    };
}

packed! {
    /// Two `f16` in one register. Operators work on each lane.
    F16x2 of f16
}

packed! {
    /// Two `bf16` in one register. Operators work on each lane.
    Bf16x2 of bf16
}
