//! Float formats, and arithmetic that is rounded once, in any mode, to any of them.
//!
//! An `f64` holds every value of every format, so sources are passed as `f64`.

use crate::{Round, Type};

/// The layout of one float.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Format {
    exponent_bits: u32,
    fraction_bits: u32,
}

impl Format {
    const E4M3: Self = Self::of(Type::E4m3x2);
    const F16: Self = Self::of(Type::F16);
    const BF16: Self = Self::of(Type::Bf16);
    const F32: Self = Self::of(Type::F32);
    const F64: Self = Self::of(Type::F64);

    /// The format of a float type's elements. That of `tf32` lacks the 13 unused bits.
    #[inline]
    pub const fn of(ty: Type) -> Self {
        let (exponent_bits, fraction_bits) = match ty {
            Type::E4m3x2 => (4, 3),
            Type::E5m2x2 => (5, 2),
            Type::F16 | Type::F16x2 => (5, 10),
            Type::Bf16 | Type::Bf16x2 => (8, 7),
            Type::Tf32 => (8, 10),
            Type::F32 => (8, 23),
            _ => (11, 52),
        };
        Self { exponent_bits, fraction_bits }
    }

    #[inline]
    pub fn bits(self) -> u32 {
        1 + self.exponent_bits + self.fraction_bits
    }

    #[inline]
    pub fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    #[inline]
    pub fn magnitude(self, bits: u64) -> u64 {
        bits & (self.sign() - 1)
    }

    /// The bits of the greatest finite value. E4M3 has no infinity, and so a longer range.
    pub fn greatest(self) -> u64 {
        self.sign() - 1 - if self == Self::E4M3 { 1 } else { 1 << self.fraction_bits }
    }

    /// The NaN that the hardware makes.
    #[inline]
    pub fn nan(self) -> u64 {
        if self == Self::F64 { 0xfff8 << 48 } else { self.sign() - 1 }
    }

    /// The exponent of the least normal value.
    fn least_exponent(self) -> i32 {
        2 - (1 << (self.exponent_bits - 1))
    }

    /// Drops any higher bits and, with `ftz`, makes a subnormal a zero of its sign.
    #[inline]
    pub fn flush(self, ftz: bool, bits: u64) -> u64 {
        let magnitude = self.magnitude(bits);
        bits & self.sign() | if ftz && magnitude >> self.fraction_bits == 0 { 0 } else { magnitude }
    }

    /// What `round` gives for this format. With `ftz`, a result that is normal only because
    /// subnormals have fewer digits is zero too.
    pub fn flushing(self, ftz: bool, round: impl Fn(Self) -> u64) -> u64 {
        let (bits, least) = (round(self), 1 << self.fraction_bits);
        let wider = Self { exponent_bits: self.exponent_bits + 1, ..self };
        let is_tiny = ftz
            && self != Self::F64
            && self.magnitude(bits) == least
            && wider.magnitude(round(wider)) < wider.encode(self.decode(least), Round::Rn);
        if is_tiny { bits & self.sign() } else { bits }
    }

    /// The value of these bits. `tf32` is never a source.
    #[inline]
    pub fn decode(self, bits: u64) -> f64 {
        let half = |bits: u64| half::f16::from_bits(bits as u16).to_f64();
        match self {
            Self::F64 => f64::from_bits(bits),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::BF16 => f32::from_bits((bits as u32) << 16).into(),
            Self::F16 => half(bits),
            Self::E4M3 if self.magnitude(bits) == self.nan() => f64::NAN,
            // Laid over an f16, whose exponent's bias is greater by 8.
            Self::E4M3 => half((bits & 0x80) << 8 | self.magnitude(bits) << 7) * 256.0,
            _ => half(bits << 8),
        }
    }

    /// The bits of `value`, rounded.
    pub fn encode(self, value: f64, round: Round) -> u64 {
        if value.is_nan() {
            self.nan()
        } else if value.is_infinite() {
            self.signed(value < 0.0, self.greatest() + 1)
        } else {
            self.round(value.into(), round)
        }
    }

    fn signed(self, negative: bool, magnitude: u64) -> u64 {
        if negative { self.sign() | magnitude } else { magnitude }
    }

    pub fn round(self, number: Exact, round: Round) -> u64 {
        let Exact { negative, digits, exponent } = number;
        let Some(top) = digits.checked_ilog2() else { return self.signed(negative, 0) };
        let binade = (exponent + top as i32).max(self.least_exponent());
        let quarters = shift(digits, exponent - binade + self.fraction_bits as i32 + 2) as u64;
        let (kept, rest) = (quarters >> 2, quarters & 3);
        let outwards = round == if negative { Round::Rm } else { Round::Rp };
        let (up, may_overflow) = match round {
            Round::Rn => (rest + (kept & 1) > 2, true),
            Round::Rna => (rest >= 2, true),
            _ => (outwards && rest > 0, outwards),
        };
        // The leading one of `kept`, and any carry out of it, count into the exponent.
        let base = ((binade - self.least_exponent()) as u64) << self.fraction_bits;
        let limit = self.greatest() + u64::from(may_overflow);
        self.signed(negative, (base + kept + u64::from(up)).min(limit))
    }

    /// a * b + c
    pub fn fma(self, a: f64, b: f64, c: f64, round: Round) -> u64 {
        if !(a.is_finite() && b.is_finite()) {
            self.encode(a * b + c, round)
        } else if !c.is_finite() {
            self.encode(c, round)
        } else {
            self.round(Exact::from(a).times(b.into()).plus(c.into(), round), round)
        }
    }

    pub fn multiply(self, a: f64, b: f64, round: Round) -> u64 {
        if a.is_finite() && b.is_finite() {
            self.round(Exact::from(a).times(b.into()), round)
        } else {
            self.encode(a * b, round)
        }
    }

    pub fn divide(self, a: f64, b: f64, round: Round) -> u64 {
        if !(a.is_finite() && b.is_finite()) || a == 0.0 || b == 0.0 {
            return self.encode(a / b, round);
        }
        let (a, b) = (Exact::from(a).widened(), Exact::from(b));
        let digits = (a.digits / b.digits) | u128::from(a.digits % b.digits != 0);
        let (negative, exponent) = (a.negative != b.negative, a.exponent - b.exponent);
        self.round(Exact { negative, digits, exponent }, round)
    }

    pub fn sqrt(self, a: f64, round: Round) -> u64 {
        if !a.is_finite() || a <= 0.0 {
            return self.encode(std::hint::black_box(libm::sqrt(a)), round);
        }
        let a = Exact::from(a).widened();
        let square = a.digits << (a.exponent & 1);
        let root = square.isqrt();
        let digits = root | u128::from(root * root != square);
        self.round(Exact { negative: false, digits, exponent: a.exponent >> 1 }, round)
    }
}

/// ±`digits` * 2^`exponent`. Where digits were lost, the last one is set; there are then enough of
/// them that the number rounds as the true one does.
#[derive(Clone, Copy)]
pub(super) struct Exact {
    negative: bool,
    digits: u128,
    exponent: i32,
}

/// The value must be finite.
impl From<f64> for Exact {
    fn from(value: f64) -> Self {
        let biased = (value.abs().to_bits() >> 52) as i32;
        let digits = value.to_bits() & ((1 << 52) - 1) | u64::from(biased > 0) << 52;
        let negative = value.is_sign_negative();
        Self { negative, digits: digits.into(), exponent: biased.max(1) - 1075 }
    }
}

impl From<i128> for Exact {
    fn from(value: i128) -> Self {
        Self { negative: value < 0, digits: value.unsigned_abs(), exponent: 0 }
    }
}

impl Exact {
    /// The same number with as many digits as leave room for a sum.
    fn widened(self) -> Self {
        let by = self.digits.leading_zeros() - 2;
        Self { digits: self.digits << by, exponent: self.exponent - by as i32, ..self }
    }

    fn times(self, other: Self) -> Self {
        Self {
            negative: self.negative != other.negative,
            digits: self.digits * other.digits,
            exponent: self.exponent + other.exponent,
        }
    }

    /// `round` decides only the sign of a zero.
    fn plus(self, other: Self, round: Round) -> Self {
        let terms = [self.widened(), other.widened()];
        let exponents = terms.iter().filter(|term| term.digits != 0).map(|term| term.exponent);
        let exponent = exponents.max().unwrap_or(0);
        let [a, b] = terms.map(|term| {
            let aligned = shift(term.digits, term.exponent - exponent) as i128;
            if term.negative { -aligned } else { aligned }
        });
        let negative = match a + b {
            0 if self.negative == other.negative => self.negative,
            0 => round == Round::Rm,
            sum => sum < 0,
        };
        Self { negative, digits: (a + b).unsigned_abs(), exponent }
    }
}

/// `digits` * 2^`by`, with the last digit set if any was lost.
fn shift(digits: u128, by: i32) -> u128 {
    if by >= 0 {
        return digits.unbounded_shl(by as u32);
    }
    digits.unbounded_shr(by.unsigned_abs())
        | u128::from(digits != 0 && digits.trailing_zeros() < by.unsigned_abs())
}
