//! [`Int`]: the methods of integers.

use super::arithmetic::Arithmetic;
use super::bits::{self, Bytes};
use super::number::choose;
use super::overflow::{checked_division, division_overflows, power, saturate, sign_fill, unless};
use super::scalar::Integer;
use crate::{Number, Val, device};
use std::ops::{
    BitAnd, BitAndAssign, BitOr, BitOrAssign, BitXor, BitXorAssign, Not, Shl, ShlAssign, Shr,
    ShrAssign,
};

/// An integer of device code. Each method means what the standard one of its name does.
#[device]
#[diagnostic::on_unimplemented(message = "`{Self}` is not an integer")]
pub trait Int:
    Number<Host: Integer>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Not<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
    + BitAndAssign
    + BitOrAssign
    + BitXorAssign
    + ShlAssign<u32>
    + ShrAssign<u32>
{
    /// The signed integer of its size.
    type Signed: Int;
    /// The unsigned integer of its size.
    type Unsigned: Int;
    /// The array of its bytes.
    type Bytes: Bytes;

    /// Its size in bits.
    const BITS: u32;

    /// `self + other`, modulo the type's range.
    #[must_use]
    fn wrapping_add(self, other: Self) -> Self {
        bits::wrapping(Arithmetic::Add, self, other)
    }

    /// `self - other`, modulo the type's range.
    #[must_use]
    fn wrapping_sub(self, other: Self) -> Self {
        bits::wrapping(Arithmetic::Sub, self, other)
    }

    /// `self * other`, modulo the type's range.
    #[must_use]
    fn wrapping_mul(self, other: Self) -> Self {
        bits::wrapping(Arithmetic::Mul, self, other)
    }

    /// `self / other`, where `MIN / -1` is `MIN`.
    #[must_use]
    fn wrapping_div(self, other: Self) -> Self {
        self / choose(division_overflows(self, other), Self::ONE, other)
    }

    /// `self % other`, where `MIN % -1` is 0.
    #[must_use]
    fn wrapping_rem(self, other: Self) -> Self {
        self % choose(division_overflows(self, other), Self::ONE, other)
    }

    /// `-self`, modulo the type's range.
    #[must_use]
    fn wrapping_neg(self) -> Self {
        Self::wrapping_sub(Self::ZERO, self)
    }

    /// The magnitude, where that of `MIN` is `MIN`.
    #[must_use]
    fn wrapping_abs(self) -> Self {
        bits::wrapping_abs(self)
    }

    /// `self << (n % BITS)`
    #[must_use]
    fn wrapping_shl(self, n: u32) -> Self {
        bits::wrapping_shift(true, self, n)
    }

    /// `self >> (n % BITS)`
    #[must_use]
    fn wrapping_shr(self, n: u32) -> Self {
        bits::wrapping_shift(false, self, n)
    }

    /// The power, modulo the type's range.
    #[must_use]
    fn wrapping_pow(self, exponent: u32) -> Self {
        power(self, exponent, |a, b| (a.wrapping_mul(b), false)).0
    }

    /// The wrapped sum, and whether it overflowed.
    fn overflowing_add(self, other: Self) -> (Self, bool) {
        let sum = self.wrapping_add(other);
        (sum, (sum < self) != other.is_negative())
    }

    /// The wrapped difference, and whether it overflowed.
    fn overflowing_sub(self, other: Self) -> (Self, bool) {
        let difference = self.wrapping_sub(other);
        (difference, (self < other) != difference.is_negative())
    }

    /// The wrapped product, and whether it overflowed.
    fn overflowing_mul(self, other: Self) -> (Self, bool) {
        let low = self.wrapping_mul(other);
        (low, self.mul_high(other) != sign_fill(low))
    }

    /// The wrapped negation, and whether it overflowed.
    fn overflowing_neg(self) -> (Self, bool) {
        Self::overflowing_sub(Self::ZERO, self)
    }

    /// The wrapped power, and whether it overflowed.
    fn overflowing_pow(self, exponent: u32) -> (Self, bool) {
        power(self, exponent, Self::overflowing_mul)
    }

    /// The sum, unless it overflows.
    fn checked_add(self, other: Self) -> Option<Self> {
        unless(self.overflowing_add(other))
    }

    /// The difference, unless it overflows.
    fn checked_sub(self, other: Self) -> Option<Self> {
        unless(self.overflowing_sub(other))
    }

    /// The product, unless it overflows.
    fn checked_mul(self, other: Self) -> Option<Self> {
        unless(self.overflowing_mul(other))
    }

    /// The quotient, unless `other` is 0 or it overflows.
    fn checked_div(self, other: Self) -> Option<Self> {
        checked_division(self, other).map(|both| both.0)
    }

    /// The remainder, unless `other` is 0 or the quotient overflows.
    fn checked_rem(self, other: Self) -> Option<Self> {
        checked_division(self, other).map(|both| both.1)
    }

    /// The negation, unless it overflows.
    fn checked_neg(self) -> Option<Self> {
        unless(self.overflowing_neg())
    }

    /// The magnitude, unless it overflows.
    fn checked_abs(self) -> Option<Self> {
        let magnitude = self.wrapping_abs();
        unless((magnitude, magnitude.is_negative()))
    }

    /// `self << n`, if `n` is below `BITS`.
    fn checked_shl(self, n: u32) -> Option<Self> {
        unless((self.wrapping_shl(n), n >= Self::BITS))
    }

    /// `self >> n`, if `n` is below `BITS`.
    fn checked_shr(self, n: u32) -> Option<Self> {
        unless((self.wrapping_shr(n), n >= Self::BITS))
    }

    /// The power, unless it overflows.
    fn checked_pow(self, exponent: u32) -> Option<Self> {
        unless(self.overflowing_pow(exponent))
    }

    /// `ilog2`, if `self` is positive.
    fn checked_ilog2(self) -> Option<u32> {
        unless(((Self::BITS - 1).wrapping_sub(self.leading_zeros()), self <= Self::ZERO))
    }

    /// The value nearest to the sum.
    #[must_use]
    fn saturating_add(self, other: Self) -> Self {
        saturate(self.overflowing_add(other), other.is_negative())
    }

    /// The value nearest to the difference.
    #[must_use]
    fn saturating_sub(self, other: Self) -> Self {
        saturate(self.overflowing_sub(other), !other.is_negative())
    }

    /// The value nearest to the product.
    #[must_use]
    fn saturating_mul(self, other: Self) -> Self {
        saturate(self.overflowing_mul(other), (self ^ other).is_negative())
    }

    /// The value nearest to the negation.
    #[must_use]
    fn saturating_neg(self) -> Self {
        Self::saturating_sub(Self::ZERO, self)
    }

    /// The value nearest to the magnitude.
    #[must_use]
    fn saturating_abs(self) -> Self {
        self.checked_abs().unwrap_or(Self::MAX)
    }

    /// The value nearest to the power.
    #[must_use]
    fn saturating_pow(self, exponent: u32) -> Self {
        saturate(self.overflowing_pow(exponent), self.is_negative() & (exponent & 1 == 1))
    }

    /// `self` to the power of `exponent`. A constant exponent is multiplied out.
    #[must_use]
    fn pow(self, exponent: u32) -> Self {
        power(self, exponent, |a, b| (a * b, false)).0
    }

    /// The upper half of the double-width product. PTX: `mul.hi`.
    #[must_use]
    fn mul_high(self, other: Self) -> Self {
        bits::mul_high(self, other)
    }

    /// The distance between the two.
    fn abs_diff(self, other: Self) -> Self::Unsigned {
        self.max(other).wrapping_sub(self.min(other)).cast_unsigned()
    }

    /// The magnitude, which always fits.
    fn unsigned_abs(self) -> Self::Unsigned {
        self.wrapping_abs().cast_unsigned()
    }

    /// -1, 0 or 1.
    #[must_use]
    fn signum(self) -> Self {
        self.min(Self::ONE).max(sign_fill(self))
    }

    /// Whether it is below 0.
    fn is_negative(self) -> bool {
        self < Self::ZERO
    }

    /// Whether it is above 0.
    fn is_positive(self) -> bool {
        self > Self::ZERO
    }

    /// The average, rounded towards zero.
    #[must_use]
    fn midpoint(self, other: Self) -> Self {
        let floor = (self & other).wrapping_add((self ^ other) >> 1);
        floor.wrapping_add(sign_fill(floor) & (self ^ other) & Self::ONE)
    }

    /// The quotient that goes with `rem_euclid`.
    #[must_use]
    fn div_euclid(self, other: Self) -> Self {
        let quotient = self / other;
        choose((self % other).is_negative(), quotient.wrapping_sub(other.signum()), quotient)
    }

    /// The remainder that is not negative.
    #[must_use]
    fn rem_euclid(self, other: Self) -> Self {
        let rest = self % other;
        choose(rest.is_negative(), rest.wrapping_add(other.wrapping_abs()), rest)
    }

    /// The quotient, rounded up.
    #[must_use]
    fn div_ceil(self, other: Self) -> Self {
        let (quotient, rest) = (self / other, self % other);
        let rounded_down = (rest != Self::ZERO) & !(rest ^ other).is_negative();
        quotient.wrapping_add((rounded_down as u32).cast())
    }

    /// The first multiple of `other` from `self` on, in the direction of `other`'s sign.
    #[must_use]
    fn next_multiple_of(self, other: Self) -> Self {
        let rest = self.wrapping_rem(other);
        let is_past = (rest != Self::ZERO) & !(rest ^ other).is_negative();
        self + choose(is_past, other, Self::ZERO).wrapping_sub(rest)
    }

    /// Whether it is `other` times an integer.
    fn is_multiple_of(self, other: Self) -> bool {
        let (value, other) = (self.unsigned_abs(), other.unsigned_abs());
        value.checked_rem(other).unwrap_or(value) == Default::default()
    }

    /// Whether it is 1, 2, 4 and so on.
    fn is_power_of_two(self) -> bool {
        self.is_positive() & (self.count_ones() == 1)
    }

    /// The least power of two that is not below it.
    #[must_use]
    fn next_power_of_two(self) -> Self {
        let below = self.wrapping_sub(Self::ONE).leading_zeros();
        let ones = (!Self::ZERO).cast_unsigned().wrapping_shr(below).cast();
        choose(self > Self::ONE, ones, Self::ZERO) + Self::ONE
    }

    /// The logarithm to base 2, rounded down. Fails the launch unless `self` is positive.
    fn ilog2(self) -> u32 {
        self.checked_ilog2().expect("argument of integer logarithm must be positive")
    }

    /// The square root, rounded down. Fails the launch if `self` is negative.
    #[must_use]
    fn isqrt(self) -> Self {
        assert!(!self.is_negative(), "argument of integer square root cannot be negative");
        let estimate: Self = if Self::BITS == 64 {
            self.cast::<f64>().sqrt().cast()
        } else {
            self.cast::<f32>().sqrt().cast()
        };
        // Rounding can make the estimate one too great, never too small.
        let root = estimate.min((Self::ONE << (Self::BITS / 2)) - Self::ONE);
        choose(root.wrapping_mul(root) > self, root.wrapping_sub(Self::ONE), root)
    }

    /// How many bits are set. PTX: `popc`.
    fn count_ones(self) -> u32 {
        bits::count_ones(self)
    }

    /// How many bits are clear.
    fn count_zeros(self) -> u32 {
        (!self).count_ones()
    }

    /// How many clear bits it starts with. PTX: `clz`.
    fn leading_zeros(self) -> u32 {
        bits::leading_zeros(self)
    }

    /// How many set bits it starts with.
    fn leading_ones(self) -> u32 {
        (!self).leading_zeros()
    }

    /// How many clear bits it ends with.
    fn trailing_zeros(self) -> u32 {
        self.reverse_bits().leading_zeros()
    }

    /// How many set bits it ends with.
    fn trailing_ones(self) -> u32 {
        (!self).trailing_zeros()
    }

    /// Shifts left, and brings the lost bits in from the right.
    #[must_use]
    fn rotate_left(self, n: u32) -> Self {
        bits::rotate_left(self, n)
    }

    /// Shifts right, and brings the lost bits in from the left.
    #[must_use]
    fn rotate_right(self, n: u32) -> Self {
        self.rotate_left(n.wrapping_neg())
    }

    /// Its bits in the opposite order. PTX: `brev`.
    #[must_use]
    fn reverse_bits(self) -> Self {
        bits::reverse_bits(self)
    }

    /// Its bytes in the opposite order. PTX: `prmt`.
    #[must_use]
    fn swap_bytes(self) -> Self {
        bits::swap_bytes(self)
    }

    /// The same bits, with a sign.
    fn cast_signed(self) -> Self::Signed {
        self.cast()
    }

    /// The same bits, without a sign.
    fn cast_unsigned(self) -> Self::Unsigned {
        self.cast()
    }

    /// Its bytes, the lowest first.
    fn to_le_bytes(self) -> Self::Bytes {
        Bytes::of(self)
    }

    /// Its bytes, the highest first.
    fn to_be_bytes(self) -> Self::Bytes {
        self.swap_bytes().to_le_bytes()
    }

    /// The integer with these bytes, the lowest first.
    fn from_le_bytes(bytes: Self::Bytes) -> Self {
        bytes.join()
    }

    /// The integer with these bytes, the highest first.
    fn from_be_bytes(bytes: Self::Bytes) -> Self {
        Self::from_le_bytes(bytes).swap_bytes()
    }
}

#[diagnostic::do_not_recommend]
impl<T: Integer> Int for Val<T> {
    type Signed = Val<T::Signed>;
    type Unsigned = Val<T::Unsigned>;
    type Bytes = T::Bytes;

    const BITS: u32 = T::TYPE.bits();
}
