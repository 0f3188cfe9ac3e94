//! [`Float`]: the methods of floating-point numbers.

use super::scalar::Floating;
use crate::stage::builder::with;
use crate::{Number, Val, lit};
use ptx_ir::{Op, Type};
use std::ops::Neg;

/// A float of device code. Each method means what the standard one of its name does.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a floating-point number")]
pub trait Float: Number<Host: Floating> + Neg<Output = Self> {
    /// Positive infinity.
    const INFINITY: Self;
    /// Negative infinity.
    const NEG_INFINITY: Self;

    /// The nearest value to an `f32`.
    #[track_caller]
    fn from_f32(value: Val<f32>) -> Self {
        value.cast()
    }

    /// The nearest `f32`.
    #[track_caller]
    fn to_f32(self) -> Val<f32> {
        self.cast()
    }

    /// The float with these bits.
    #[track_caller]
    fn from_bits(bits: Val<<Self::Host as Floating>::Bits>) -> Self {
        Self::from_val(bits.reinterpret())
    }

    /// Its bits.
    #[track_caller]
    fn to_bits(self) -> Val<<Self::Host as Floating>::Bits> {
        self.into_val().reinterpret()
    }

    /// `self * a + b`, rounded once. PTX: `fma.rn`.
    #[must_use]
    #[track_caller]
    fn mul_add(self, a: Self, b: Self) -> Self {
        let args = [self, a, b].map(|value| value.into_val().raw());
        Self::from_val(Val::compute(Op::fma(args[0].ty), &args))
    }

    /// The square root, correctly rounded. PTX: `sqrt.rn`.
    #[must_use]
    #[track_caller]
    fn sqrt(self) -> Self {
        let raw = self.into_val().raw();
        Self::from_val(Val::from_raw(with(|builder| match raw.ty {
            Type::F32 | Type::F64 => builder.op(Op::sqrt(raw.ty), raw.ty, &[raw]),
            _ => builder.through_f32(&[raw], |builder, wide| {
                builder.op(Op::sqrt(Type::F32), Type::F32, wide)
            }),
        })))
    }

    /// `1 / sqrt(self)`, within 2 ulp. PTX: `rsqrt.approx`.
    #[must_use]
    #[track_caller]
    fn rsqrt(self) -> Self {
        let raw = self.into_val().raw();
        Self::from_val(Val::from_raw(with(|builder| match raw.ty {
            ty @ (Type::F32 | Type::F64) => builder.op(Op::Rsqrt { ftz: false, ty }, ty, &[raw]),
            _ => builder.through_f32(&[raw], |builder, wide| {
                builder.op(Op::Rsqrt { ftz: false, ty: Type::F32 }, Type::F32, wide)
            }),
        })))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Floating> Float for Val<T> {
    const INFINITY: Self = lit(T::INFINITY);
    const NEG_INFINITY: Self = lit(T::NEG_INFINITY);
}
