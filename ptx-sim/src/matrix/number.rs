//! Floats as a tensor core sees them: a value, and the exponent by which it is aligned.

/// The exponent of zero, which never decides an alignment.
const OF_ZERO: i16 = -2000;
/// The exponent of infinities and NaNs.
const OF_SPECIAL: i16 = 10_000;

/// Whether a number with this exponent, or a product with this sum of two, is infinite or NaN.
#[inline]
pub(super) fn is_special(exponent: i16) -> bool {
    exponent >= OF_SPECIAL + OF_ZERO
}

/// Whether the product of two factors with such exponents is exact in an `f32`, and is zero or above
/// `2^-100`. No factor has more than 11 bits.
#[inline(always)]
pub(super) fn is_moderate(exponent: i16) -> bool {
    (exponent == OF_ZERO) | (exponent.unsigned_abs() <= 40)
}

/// A float in which a sum's terms are counted in whole units. Twice as many `f32`s fit a vector.
pub(super) trait Term: Copy + Default + std::ops::Mul<Output = Self> {
    /// It may stop at the type's limits: past them, all terms that the type is used for are zero or
    /// far below a unit.
    fn power_of_two(exponent: i32) -> Self;
    fn from_factor(value: f64) -> Self;

    /// # Safety
    /// It is finite, and its whole part fits.
    unsafe fn whole(self) -> i32;
}

macro_rules! terms {
    ($($float:ty, $power:expr;)*) => {$(
        impl Term for $float {
            #[inline(always)]
            fn power_of_two(exponent: i32) -> Self {
                $power(exponent)
            }

            #[inline(always)]
            fn from_factor(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            unsafe fn whole(self) -> i32 {
                // SAFETY: the caller's promise.
                unsafe { self.to_int_unchecked() }
            }
        }
    )*};
}

terms! {
    f64, power_of_two;
    f32, |exponent: i32| f32::from_bits((exponent.clamp(-126, 127).wrapping_add(127) as u32) << 23);
}

/// Its value is finite, and in magnitude below `2^(exponent + 1)`.
#[derive(Clone, Copy)]
pub(super) struct Number {
    /// 1 or -1 for an infinity, and 0 for a NaN.
    pub value: f64,
    /// A subnormal has that of the least normal number.
    pub exponent: i16,
}

impl Number {
    pub fn real(self) -> f64 {
        if is_special(self.exponent) { self.value * f64::INFINITY } else { self.value }
    }

    /// The same number in a format where it is not subnormal.
    pub fn normalised(self) -> Self {
        let is_plain = self.value != 0.0 && !is_special(self.exponent);
        if is_plain { Self { exponent: exponent_of(self.value) as i16, ..self } } else { self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Format {
    exponent_bits: u32,
    fraction_bits: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rounding {
    Nearest,
    TowardZero,
}

impl Format {
    pub const E4M3: Self = Self { exponent_bits: 4, fraction_bits: 3 };
    pub const E5M2: Self = Self { exponent_bits: 5, fraction_bits: 2 };
    pub const F16: Self = Self { exponent_bits: 5, fraction_bits: 10 };
    pub const BF16: Self = Self { exponent_bits: 8, fraction_bits: 7 };
    pub const TF32: Self = Self { exponent_bits: 8, fraction_bits: 10 };
    pub const F32: Self = Self { exponent_bits: 8, fraction_bits: 23 };

    /// `bits` has nothing above the sign. Written without branches, so that it vectorises.
    #[inline(always)]
    pub fn decode(self, bits: u32) -> Number {
        let (negative, bits) = (bits >= self.sign(), (bits & (self.sign() - 1)) as i32);
        let field = (bits >> self.fraction_bits).max(1);
        let exponent = field.wrapping_sub(self.bias());
        let is_special = bits >= self.first_special();
        let is_infinite = (bits == self.first_special()) & (self != Self::E4M3);
        let significand = bits.wrapping_sub(field.wrapping_sub(1) << self.fraction_bits);
        let significand = if is_special { is_infinite.into() } else { significand };
        let unit = if is_special { 0 } else { exponent.wrapping_sub(self.fraction_bits as i32) };
        let exponent = if bits == 0 { OF_ZERO.into() } else { exponent };
        let exponent = if is_special { OF_SPECIAL.into() } else { exponent } as i16;
        let signed = if negative { significand.wrapping_neg() } else { significand };
        Number { value: f64::from(signed) * power_of_two(unit), exponent }
    }

    /// What is too large becomes infinite, whatever the rounding, and no zero is negative.
    #[inline(always)]
    pub fn encode(self, value: f64, rounding: Rounding) -> u32 {
        let limit = power_of_two(self.bias() + 1);
        let size = if value.abs() < limit { value.abs() } else { limit };
        let field = exponent_of(size).wrapping_add(self.bias()).max(1);
        let units =
            size * power_of_two((self.fraction_bits as i32 + self.bias()).wrapping_sub(field));
        let units = if rounding == Rounding::Nearest { units.round_ties_even() } else { units };
        // SAFETY: `size` is finite and below twice the power of its field, so this is at most 2^24.
        let units: i32 = unsafe { units.to_int_unchecked() };
        let magnitude = (field.wrapping_sub(1) << self.fraction_bits).wrapping_add(units) as u32;
        let sign = if (value < 0.0) & (magnitude != 0) { self.sign() } else { 0 };
        if value.is_nan() { self.sign() - 1 } else { magnitude | sign }
    }

    const fn sign(self) -> u32 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    const fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    /// `e4m3` has one NaN of each sign, and no infinity.
    #[inline(always)]
    fn first_special(self) -> i32 {
        (self.sign() - if self == Self::E4M3 { 1 } else { 1 << self.fraction_bits }) as i32
    }
}

#[inline(always)]
pub(super) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(u64::from(exponent.wrapping_add(1023) as u32) << 52)
}

#[inline(always)]
fn exponent_of(value: f64) -> i32 {
    ((value.to_bits() >> 52 & 0x7ff) as i32).wrapping_sub(1023)
}

#[cfg(test)]
mod tests {
    use ptx_dsl_ir::{Op, Type};

    use super::*;

    #[test]
    fn every_half_decodes_as_cvt_does_and_encodes_to_itself() {
        for bits in 0..=0xffff {
            let value = Format::F16.decode(bits).real();
            let converted = ptx_dsl_ir::evaluate(Op::cvt(Type::F64, Type::F16), &[bits.into()]);
            let converted = f64::from_bits(converted.unwrap());
            assert!(value == converted || value.is_nan() && converted.is_nan());
            let expected = if value.is_nan() {
                0x7fff
            } else if value == 0.0 {
                0
            } else {
                bits
            };
            assert_eq!(Format::F16.encode(value, Rounding::Nearest), expected);
        }
    }
}
