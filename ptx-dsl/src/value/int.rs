//! [`Int`]: the methods of integers.

use super::arithmetic::{Arithmetic, Overflow};
use super::scalar::Integer;
use crate::{Number, Val};
use std::ops::{
    BitAnd, BitAndAssign, BitOr, BitOrAssign, BitXor, BitXorAssign, Not, Shl, ShlAssign, Shr,
    ShrAssign,
};

/// An integer of device code. Each method means what the standard one of its name does.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an integer")]
pub trait Int:
    Number<Host: Integer>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Not<Output = Self>
    + Shl<Val<u32>, Output = Self>
    + Shr<Val<u32>, Output = Self>
    + BitAndAssign
    + BitOrAssign
    + BitXorAssign
    + ShlAssign<Val<u32>>
    + ShrAssign<Val<u32>>
{
    /// `self + other`, modulo the type's range.
    #[must_use]
    #[track_caller]
    fn wrapping_add(self, other: Self) -> Self {
        wrapping(Arithmetic::Add, self, other)
    }

    /// `self - other`, modulo the type's range.
    #[must_use]
    #[track_caller]
    fn wrapping_sub(self, other: Self) -> Self {
        wrapping(Arithmetic::Sub, self, other)
    }

    /// `self * other`, modulo the type's range.
    #[must_use]
    #[track_caller]
    fn wrapping_mul(self, other: Self) -> Self {
        wrapping(Arithmetic::Mul, self, other)
    }

    /// The quotient, rounded up.
    #[must_use]
    #[track_caller]
    fn div_ceil(self, other: Self) -> Self {
        let (quotient, remainder) = (self / other, self % other);
        let rounded_down = remainder.ne(&Self::ZERO) & (remainder ^ other).ge(&Self::ZERO);
        quotient.wrapping_add(Self::from_val(super::cast::cast(rounded_down)))
    }
}

#[track_caller]
fn wrapping<T: Int>(kind: Arithmetic, a: T, b: T) -> T {
    T::from_val(a.into_val().arithmetic(kind, Overflow::Wraps, b.into_val()))
}

#[diagnostic::do_not_recommend]
impl<T: Integer> Int for Val<T> {}
