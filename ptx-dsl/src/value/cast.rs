//! `as`, `From` and reinterpretation.

use super::arithmetic::integer_limits;
use super::packed::is_pair;
use crate::stage::builder::{Builder, with};
use crate::stage::raw::{Raw, bits_type, class_of, operation_type};
use crate::{E4m3, E5m2, Scalar, Val};
use half::{bf16, f16};
use ptx_dsl_ir::{Compare, Op, Round, Type};

impl Builder {
    /// Rust's `as`.
    pub fn cast(&mut self, raw: Raw, to: Type) -> Raw {
        let from = raw.ty;
        let is_half = |ty| matches!(ty, Type::F16 | Type::Bf16);
        match (from, to) {
            _ if from == to => raw,
            _ if is_pair(from) || is_pair(to) => {
                self.refuse("a packed pair is not one number: use `to_array`, `splat` or `new`")
            }
            (_, Type::Pred) => self.refuse("`as` cannot make a `bool`: compare with zero"),
            (Type::Pred, _) if to.is_integer() => {
                self.select(raw, Raw::constant(to, 1), Raw::constant(to, 0))
            }
            (Type::Pred, _) => {
                let integer = self.cast(raw, Type::U32);
                self.cast(integer, to)
            }
            _ if from.is_integer() && to.is_integer() => self.resize(raw, to),
            _ if (is_half(from) || is_half(to)) && from != Type::F32 && to != Type::F32 => {
                let single = self.round_to_odd(raw);
                self.cast(single, to)
            }
            _ if to.is_integer() => self.saturate_float(raw, to),
            _ => self.op(Op::cvt(to, operation_type(from)), to, &[raw]),
        }
    }

    fn resize(&mut self, raw: Raw, to: Type) -> Raw {
        let from = raw.ty;
        match (from.bits() == 64, to.bits() == 64) {
            (true, true) => raw.retyped(to),
            (false, true) if from.is_signed() => self.op(Op::cvt(Type::S64, Type::S32), to, &[raw]),
            (false, true) => self.op(Op::cvt(Type::U64, Type::U32), to, &[raw]),
            (true, false) => {
                let low = self.op(Op::cvt(Type::U32, Type::U64), Type::U32, &[raw]);
                self.wrap_to(low, to)
            }
            (false, false) => {
                let ((least, most), (min, max)) = (integer_limits(from), integer_limits(to));
                if min <= least && most <= max { raw.retyped(to) } else { self.wrap_to(raw, to) }
            }
        }
    }

    /// An `f32` that rounds to fewer bits as `raw` itself would: truncated, and odd if that lost bits.
    fn round_to_odd(&mut self, raw: Raw) -> Raw {
        if raw.ty.bits() <= 16 || raw.ty == Type::F32 || is_pair(raw.ty) {
            return self.cast(raw, Type::F32);
        }
        let from = operation_type(raw.ty);
        let truncated =
            self.op(Op::cvt_rounding(Some(Round::Rz), Type::F32, from), Type::F32, &[raw]);
        let back = self.op(Op::cvt(from, Type::F32), from, &[truncated]);
        let inexact = self.op(Op::setp(Compare::Ne, from), Type::Pred, &[back, raw]);
        let (bits, sticky) =
            (self.reinterpret(truncated, Type::U32), self.cast(inexact, Type::U32));
        let odd = self.op(Op::Or { ty: Type::B32 }, Type::U32, &[bits, sticky]);
        self.reinterpret(odd, Type::F32)
    }

    fn saturate_float(&mut self, raw: Raw, to: Type) -> Raw {
        let wide = operation_type(to);
        let mut result = self.op(Op::cvt(wide, raw.ty), wide, &[raw]);
        // Only f32 to 32 bits turns NaN into 0 by itself.
        if raw.ty == Type::F64 || to.bits() == 64 {
            let is_number = self.op(Op::setp(Compare::Num, raw.ty), Type::Pred, &[raw, raw]);
            result = self.select(is_number, result, Raw::constant(wide, 0));
        }
        if to != wide {
            let (min, max) = integer_limits(to);
            result = self.op(Op::min(wide), wide, &[result, Raw::constant(wide, max as u64)]);
            result = self.op(Op::max(wide), wide, &[result, Raw::constant(wide, min as u64)]);
        }
        result.retyped(to)
    }

    /// The same bits as another type of that size.
    pub fn reinterpret(&mut self, raw: Raw, to: Type) -> Raw {
        use crate::ssa::Class::B16;
        match (class_of(raw.ty), class_of(to)) {
            (from, class) if from == class => self.wrap_to(raw, to),
            (B16, _) => {
                let wide = self.op(Op::cvt(Type::U32, Type::U16), Type::U32, &[raw]);
                self.wrap_to(wide, to)
            }
            (_, B16) => self.op(Op::cvt(Type::U16, Type::U32), to, &[raw]),
            _ => self.op(Op::Mov { ty: bits_type(to) }, to, &[raw]),
        }
    }
}

/// What `as` applies to.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be cast with `as`",
    note = "a reference needs a `*` first"
)]
pub trait Cast {
    /// The converted value.
    fn cast_to<T: Scalar>(self) -> Val<T>;
}

impl<S: Scalar> Cast for Val<S> {
    #[track_caller]
    fn cast_to<T: Scalar>(self) -> Val<T> {
        let number = self.widened();
        Val::from_raw(match T::FP8 {
            Some(format) => format.encode(with(|builder| builder.round_to_odd(number))),
            None => with(|builder| builder.cast(number, T::TYPE)),
        })
    }
}

/// What `as` can give.
#[diagnostic::on_unimplemented(
    message = "`as` cannot give `{Self}`",
    note = "in generic code, write `value.cast::<T>()`"
)]
pub trait CastTarget {
    /// The converted value.
    fn cast_from(value: impl Cast) -> Self;
}

impl<T: Scalar> CastTarget for Val<T> {
    #[track_caller]
    fn cast_from(value: impl Cast) -> Self {
        value.cast_to()
    }
}

/// `value as T`.
#[track_caller]
pub fn cast<T: CastTarget>(value: impl Cast) -> T {
    T::cast_from(value)
}

/// The discriminant of the variant with this tag.
#[track_caller]
pub fn discriminant<T: Scalar>(tag: Val<u32>, discriminants: &[i64]) -> Val<T> {
    if discriminants.iter().copied().eq(0..discriminants.len() as i64) {
        return tag.cast_to();
    }
    let candidates: Vec<Raw> = discriminants.iter().map(|&value| crate::lit(value).raw()).collect();
    let index = tag.cast_to::<usize>();
    Val::<i64>::from_raw(with(|builder| builder.pick(&candidates, index.raw()))).cast_to()
}

impl<S: Scalar> Val<S> {
    /// The value in a type that PTX has: an 8-bit float becomes an `f16`.
    #[track_caller]
    pub(crate) fn widened(self) -> Raw {
        match S::FP8 {
            Some(format) => format.decode(self.raw()),
            None => self.raw(),
        }
    }

    #[track_caller]
    pub(crate) fn reinterpret<T: Scalar>(self) -> Val<T> {
        Val::from_raw(with(|builder| builder.reinterpret(self.raw(), T::TYPE)))
    }
}

macro_rules! lossless {
    ($($from:ty => $($to:ty),*;)*) => {$($(
        impl From<Val<$from>> for Val<$to> {
            #[track_caller]
            fn from(value: Val<$from>) -> Self {
                value.cast_to()
            }
        }
    )*)*};
}

lossless! {
    bool => u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64;
    u8 => u16, u32, u64, usize, i16, i32, i64, isize, f16, bf16, f32, f64;
    u16 => u32, u64, usize, i32, i64, f32, f64;
    u32 => u64, i64, f64;
    i8 => i16, i32, i64, isize, f16, bf16, f32, f64;
    i16 => i32, i64, isize, f32, f64;
    i32 => i64, f64;
    E4m3 => f16, f32, f64;
    E5m2 => f16, f32, f64;
    f16 => f32, f64;
    bf16 => f32, f64;
    f32 => f64;
}
