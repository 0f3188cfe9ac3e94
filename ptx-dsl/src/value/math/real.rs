//! [`Real`]: what differs between `f32` and `f64`, and the steps that all functions share.

use crate::stage::builder::with;
use crate::value::fast;
pub(super) use crate::value::number::choose;
use crate::{Float, Number, Val, device, lit};
use ptx_dsl_ir::{Op, Precision, Type};
use std::f64::consts::FRAC_1_SQRT_2;

/// Numbers that were derived for each width.
#[derive(Clone, Copy)]
pub struct Table {
    pub single: &'static [f32],
    pub double: &'static [f64],
}

/// `f32` or `f64`.
pub trait Real: Float {
    const IS_SINGLE: bool;
    /// How many bits of the fraction are in the high word.
    const HIGH_FRACTION: u32;
    /// The bias of the exponent.
    const BIAS: i32;
    /// Adding this rounds to an integer, and leaves that in the low word.
    const ROUNDER: Self;

    /// The low and the high 32 bits, which are the same for `f32`.
    fn words(self) -> (Val<i32>, Val<i32>);

    fn with_high_word(self, high: Val<i32>) -> Self;

    fn numbers(table: Table) -> Vec<Self>;

    /// `1 / self` within 1 ulp, if both are normal.
    fn normal_recip(self) -> Self;

    /// `1 / sqrt(self)` within 2 ulp, if `self` is normal.
    fn normal_rsqrt(self) -> Self;
}

impl Real for Val<f32> {
    const IS_SINGLE: bool = true;
    const HIGH_FRACTION: u32 = 23;
    const BIAS: i32 = 127;
    const ROUNDER: Self = lit(1.5 / f32::EPSILON);

    fn words(self) -> (Val<i32>, Val<i32>) {
        let bits = self.reinterpret();
        (bits, bits)
    }

    fn with_high_word(self, high: Val<i32>) -> Self {
        high.reinterpret()
    }

    fn numbers(table: Table) -> Vec<Self> {
        table.single.iter().copied().map(lit).collect()
    }

    fn normal_recip(self) -> Self {
        fast::recip(self)
    }

    fn normal_rsqrt(self) -> Self {
        fast::rsqrt(self)
    }
}

impl Real for Val<f64> {
    const IS_SINGLE: bool = false;
    const HIGH_FRACTION: u32 = 20;
    const BIAS: i32 = 1023;
    const ROUNDER: Self = lit(1.5 / f64::EPSILON);

    fn words(self) -> (Val<i32>, Val<i32>) {
        let (op, bits) = (Op::Unpack { ty: Type::B64 }, self.to_bits().raw());
        let words = with(|builder| builder.emit(op, &[bits], &[Type::S32; 2], None));
        (Val::from_raw(words[0]), Val::from_raw(words[1]))
    }

    fn with_high_word(self, high: Val<i32>) -> Self {
        let words = [self.words().0.raw(), high.raw()];
        Self::from_bits(Val::compute(Op::Pack { ty: Type::B64 }, &words))
    }

    fn numbers(table: Table) -> Vec<Self> {
        table.double.iter().copied().map(lit).collect()
    }

    // The hardware gives about 20 bits, and one step of third order triples them.
    fn normal_recip(self) -> Self {
        let op = Op::Rcp { precision: Precision::Approx, ftz: true, ty: Type::F64 };
        let rough = Self::compute(op, &[self.raw()]);
        let error = (-self).mul_add(rough, Self::ONE);
        rough.mul_add(error.mul_add(error, error), rough)
    }

    fn normal_rsqrt(self) -> Self {
        let rough = Self::compute(Op::Rsqrt { ftz: true, ty: Type::F64 }, &[self.raw()]);
        let error = (-self * rough).mul_add(rough, Self::ONE);
        (rough * error).mul_add(error.mul_add(lit(0.375), lit(0.5)), rough)
    }
}

/// A constant, rounded to the width.
pub fn k<T: Real>(value: Val<f64>) -> T {
    value.cast()
}

/// One of two constants, by the width.
pub fn by_width<T: Real>(single: Val<f64>, double: Val<f64>) -> T {
    k(if T::IS_SINGLE { single } else { double })
}

/// One part of a constant that is kept as a sum.
pub fn part<T: Real>(sum: Table, index: Val<usize>) -> T {
    T::numbers(sum)[index.constant()]
}

pub fn polynomial<T: Real>(x: T, table: Table) -> T {
    either_polynomial(lit(true), x, table, table)
}

/// One of two polynomials. Choosing coefficients is cheaper than a warp's taking both branches.
pub fn either_polynomial<T: Real>(condition: Val<bool>, x: T, then: Table, otherwise: Table) -> T {
    let tables = [then, otherwise].map(T::numbers);
    let coefficient = |power: usize| {
        let [then, otherwise] = [0, 1].map(|side| tables[side].get(power).copied());
        choose(condition, then.unwrap_or(T::ZERO), otherwise.unwrap_or(T::ZERO))
    };
    let highest_first = (0..tables[0].len().max(tables[1].len())).rev().map(coefficient);
    highest_first.reduce(|sum, next| sum.mul_add(x, next)).unwrap_or(T::ZERO)
}

/// `x + x³ P(x²)`
#[device]
pub fn odd_polynomial<T: Real>(x: T, #[comptime] table: Table) -> T {
    let square = x * x;
    (polynomial(square, table) * square).mul_add(x, x)
}

/// The integer nearest to `x * factor`, which must be small, as a float and as an integer.
#[device]
pub fn nearest_integer<T: Real>(x: T, factor: T) -> (T, i32) {
    let shifted = x.mul_add(factor, T::ROUNDER);
    (shifted - T::ROUNDER, shifted.words().0.wrapping_sub(T::ROUNDER.words().0))
}

/// 2^n, which must be normal.
#[device]
pub fn power_of_two<T: Real>(n: i32) -> T {
    T::with_high_word(T::ZERO, n.wrapping_add(T::BIAS) << T::HIGH_FRACTION)
}

/// `x * 2^n`, where both are normal.
#[device]
pub fn add_to_exponent<T: Real>(x: T, n: i32) -> T {
    x.with_high_word(x.words().1.wrapping_add(n << T::HIGH_FRACTION))
}

/// `x * 2^n`, rounded once, for `x` near 1 and `n` up to nearly twice the range of exponents.
#[device]
pub fn scale<T: Real>(x: T, n: i32) -> T {
    x * power_of_two(n >> 1) * power_of_two(n.wrapping_sub(n >> 1))
}

/// `(m, e)` with `x = m * 2^e` and `m` between √½ and √2, for a positive normal `x`.
#[device]
pub fn split_normal<T: Real>(x: T) -> (T, i32) {
    let least = k::<T>(FRAC_1_SQRT_2).words().1;
    let exponent = x.words().1.wrapping_sub(least) >> T::HIGH_FRACTION;
    (x.with_high_word(x.words().1.wrapping_sub(exponent << T::HIGH_FRACTION)), exponent)
}

/// The same for any positive finite `x`.
#[device]
pub fn split<T: Real>(x: T) -> (T, i32) {
    let is_subnormal = x < T::MIN_POSITIVE;
    let (mantissa, exponent) = split_normal(choose(is_subnormal, x * power_of_two(60), x));
    (mantissa, choose(is_subnormal, exponent.wrapping_sub(60), exponent))
}

/// The square root of zero, or of a number far from the ends of the range, with no slow path.
#[device]
pub fn moderate_sqrt<T: Real>(x: T) -> T {
    let inverse = (x + T::MIN_POSITIVE).normal_rsqrt();
    let root = x * inverse;
    (-root).mul_add(root, x).mul_add(inverse * k(0.5), root)
}

/// `x`, or `limit` if that is less. NaN stays NaN.
#[device]
pub fn at_most<T: Real>(x: T, limit: T) -> T {
    choose(x > limit, limit, x)
}
