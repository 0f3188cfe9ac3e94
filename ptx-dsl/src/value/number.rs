//! [`Number`]: what integers and floats have in common.

use super::arithmetic::Overflow;
use super::cast::Cast;
use super::compare::PartialOrd;
use super::scalar::Numeric;
use crate::stage::builder::with;
use crate::stage::raw::operation_type;
use crate::{Element, Val, lit};
use ptx_dsl_ir::{Op, Target, Type};
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Rem, RemAssign, Sub, SubAssign};

/// An integer or float of device code. As a bound, it lets generic code do arithmetic.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a number")]
pub trait Number:
    Element
    + Cast
    + Default
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
    + RemAssign
{
    #[doc(hidden)]
    type Host: Numeric;

    /// 0
    const ZERO: Self;
    /// 1
    const ONE: Self;
    /// The least finite value.
    const MIN: Self;
    /// The greatest finite value.
    const MAX: Self;

    #[doc(hidden)]
    fn into_val(self) -> Val<Self::Host>;

    #[doc(hidden)]
    fn from_val(value: Val<Self::Host>) -> Self;

    /// `self as U`, for generic code and 16-bit floats.
    #[track_caller]
    fn cast<U: Number>(self) -> U {
        U::from_val(self.cast_to())
    }

    /// The lesser of the two. A NaN is skipped. PTX: `min`.
    #[must_use]
    #[track_caller]
    fn min(self, other: Self) -> Self {
        binary(self, other, Op::min(operation_type(Val::<Self::Host>::TYPE)))
    }

    /// The greater of the two. A NaN is skipped. PTX: `max`.
    #[must_use]
    #[track_caller]
    fn max(self, other: Self) -> Self {
        binary(self, other, Op::max(operation_type(Val::<Self::Host>::TYPE)))
    }

    /// Like [`min`](Self::min), but NaN if either is. PTX: `min.NaN`, for `f32` from sm_80 on.
    #[must_use]
    #[track_caller]
    fn minimum(self, other: Self) -> Self {
        let op = Op::Min { ftz: false, nan: true, ty: Type::F32 };
        keeping_nan(self, other, op, Self::min)
    }

    /// Like [`max`](Self::max), but NaN if either is. PTX: `max.NaN`, for `f32` from sm_80 on.
    #[must_use]
    #[track_caller]
    fn maximum(self, other: Self) -> Self {
        let op = Op::Max { ftz: false, nan: true, ty: Type::F32 };
        keeping_nan(self, other, op, Self::max)
    }

    /// The nearest value in `min..=max`; NaN stays NaN. Fails the launch unless `min <= max`.
    #[must_use]
    #[track_caller]
    fn clamp(self, min: Self, max: Self) -> Self {
        let (value, low, high) = (self.into_val(), min.into_val(), max.into_val());
        low.le(&high)
            .ensure("`clamp` needs min <= max, but they are {} and {}", &[low.raw(), high.raw()]);
        if Val::<Self::Host>::TYPE.is_integer() {
            return self.max(min).min(max);
        }
        let raised = value.lt(&low).select(low, value);
        Self::from_val(raised.gt(&high).select(high, raised))
    }

    /// The magnitude.
    #[must_use]
    #[track_caller]
    fn abs(self) -> Self {
        let magnitude = with(|builder| builder.abs(Overflow::IsAFault, self.into_val().raw()));
        Self::from_val(Val::from_raw(magnitude))
    }
}

/// `then` or `otherwise`, never by a branch.
#[track_caller]
pub(crate) fn choose<T: Number>(condition: Val<bool>, then: T, otherwise: T) -> T {
    T::from_val(condition.select(then.into_val(), otherwise.into_val()))
}

#[track_caller]
fn binary<T: Number>(a: T, b: T, op: Op) -> T {
    T::from_val(Val::compute(op, &[a.into_val().raw(), b.into_val().raw()]))
}

#[track_caller]
fn keeping_nan<T: Number>(a: T, b: T, for_f32: Op, skipping: fn(T, T) -> T) -> T {
    if Val::<T::Host>::TYPE == Type::F32 && crate::target().includes(Target::Sm80) {
        return binary(a, b, for_f32);
    }
    choose(a.le(&a), choose(b.le(&b), skipping(a, b), b), a)
}

#[diagnostic::do_not_recommend]
impl<T: Numeric> Number for Val<T> {
    type Host = T;

    const ZERO: Self = lit(T::ZERO);
    const ONE: Self = lit(T::ONE);
    const MIN: Self = lit(T::MIN);
    const MAX: Self = lit(T::MAX);

    fn into_val(self) -> Self {
        self
    }

    fn from_val(value: Self) -> Self {
        value
    }
}

/// The staged `cmp::min`.
#[track_caller]
pub fn min<T: crate::Int>(a: T, b: T) -> T {
    a.min(b)
}

/// The staged `cmp::max`.
#[track_caller]
pub fn max<T: crate::Int>(a: T, b: T) -> T {
    a.max(b)
}
