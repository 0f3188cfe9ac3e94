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

/// Its value is finite, and in magnitude below `2^(exponent + 1)`.
#[derive(Clone, Copy)]
pub(super) struct Number {
    /// 1 or -1 for an infinity, and 0 for a NaN.
    pub value: f64,
    /// A subnormal has that of the least normal number.
    pub exponent: i16,
}

impl Number {
    pub const ZERO: Self = Self { value: 0.0, exponent: OF_ZERO };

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

    /// `bits` has nothing above the sign.
    #[inline(always)]
    pub fn decode(self, bits: u32) -> Number {
        let magnitude = bits & (self.sign() - 1);
        let field = (magnitude >> self.fraction_bits).max(1);
        let significand = magnitude - ((field - 1) << self.fraction_bits);
        let exponent = field as i32 - self.bias();
        let (size, exponent) = match magnitude {
            0 => (0.0, OF_ZERO),
            _ if magnitude >= self.first_special() => {
                let is_infinite = magnitude == self.first_special() && self != Self::E4M3;
                (f64::from(u8::from(is_infinite)), OF_SPECIAL)
            }
            _ => {
                let unit = power_of_two(exponent - self.fraction_bits as i32);
                (f64::from(significand) * unit, exponent as i16)
            }
        };
        let sign = u64::from(bits != magnitude) << 63;
        Number { value: f64::from_bits(size.to_bits() | sign), exponent }
    }

    /// What is too large becomes infinite, whatever the rounding.
    #[inline(always)]
    pub fn encode(self, value: f64, rounding: Rounding) -> u32 {
        if value.is_nan() {
            return self.sign() - 1;
        }
        let size = value.abs().min(power_of_two(self.bias() + 1));
        let exponent = exponent_of(size).max(1 - self.bias());
        let units = size * power_of_two(self.fraction_bits as i32 - exponent);
        let units = if rounding == Rounding::Nearest { units.round_ties_even() } else { units };
        let magnitude =
            (((exponent + self.bias() - 1) as u32) << self.fraction_bits) + units as u32;
        if value.is_sign_negative() { magnitude | self.sign() } else { magnitude }
    }

    pub const fn sign(self) -> u32 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    const fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    /// `e4m3` has one NaN of each sign, and no infinity.
    #[inline(always)]
    fn first_special(self) -> u32 {
        self.sign() - if self == Self::E4M3 { 1 } else { 1 << self.fraction_bits }
    }
}

#[inline(always)]
pub(super) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(u64::from((exponent + 1023) as u32) << 52)
}

#[inline(always)]
fn exponent_of(value: f64) -> i32 {
    (value.to_bits() >> 52 & 0x7ff) as i32 - 1023
}

#[cfg(test)]
mod tests {
    use ptx_ir::{Op, Type};

    use super::*;

    #[test]
    fn every_half_decodes_as_cvt_does_and_encodes_to_itself() {
        for bits in 0..=0xffff {
            let value = Format::F16.decode(bits).real();
            let converted = ptx_ir::evaluate(Op::cvt(Type::F64, Type::F16), &[bits.into()]);
            let converted = f64::from_bits(converted.unwrap());
            assert!(value.to_bits() == converted.to_bits() || value.is_nan() && converted.is_nan());
            let expected = if value.is_nan() { 0x7fff } else { bits };
            assert_eq!(Format::F16.encode(value, Rounding::Nearest), expected);
        }
    }
}
