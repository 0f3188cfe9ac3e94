//! Logarithms and powers.

use super::exponential::exp_of_sum;
use super::real::*;
use super::tables::{ATANH, LN, LN_2, LOG10_2, TWELFTH};
use crate::{Val, device, lit};
use std::f64::consts;

/// `2 f / (2 + f)` as a sum. Then `ln(1 + f)` is `2 atanh` of half of it.
#[device]
fn atanh_argument<T: Real>(f: T) -> (T, T) {
    let inverse = (f + k(2.0)).normal_recip();
    let u = (f + f) * inverse;
    (u, (-u).mul_add(f, (f - u) * k(2.0)) * inverse)
}

/// `ln(1 + f)`, where `1 + f` is between √½ and √2.
#[device]
fn ln_near_one<T: Real>(f: T) -> T {
    if T::IS_SINGLE {
        (polynomial(f, LN) * f).mul_add(f, f)
    } else {
        let (u, u_tail) = atanh_argument(f);
        let square = u * u;
        let factor = polynomial(square, ATANH).mul_add(square, part(TWELFTH, 0));
        u + (factor * square).mul_add(u, u_tail)
    }
}

/// `usual` if `x` is positive and finite, else the logarithm of `x` to any base.
#[device]
fn unless_special<T: Real>(x: T, usual: T) -> T {
    let special = choose(x == T::ZERO, T::NEG_INFINITY, x.mul_add(T::INFINITY, T::INFINITY));
    choose((x > T::ZERO) & (x < T::INFINITY), usual, special)
}

/// `(ln m, e)` with `x = m * 2^e`.
#[device]
fn ln_and_exponent<T: Real>(x: T) -> (T, T) {
    let (mantissa, exponent) = split(x);
    (ln_near_one(mantissa - T::ONE), exponent.cast())
}

#[device]
pub fn ln<T: Real>(x: T) -> T {
    let (ln, exponent) = ln_and_exponent(x);
    unless_special(x, exponent.mul_add(k(consts::LN_2), ln))
}

#[device]
pub fn log2<T: Real>(x: T) -> T {
    let (ln, exponent) = ln_and_exponent(x);
    unless_special(x, ln.mul_add(k(consts::LOG2_E), exponent))
}

#[device]
pub fn log10<T: Real>(x: T) -> T {
    let (ln, exponent) = ln_and_exponent(x);
    let small = ln.mul_add(k(consts::LOG10_E), exponent * part(LOG10_2, 1));
    unless_special(x, exponent.mul_add(part(LOG10_2, 0), small))
}

#[device]
pub fn ln_1p<T: Real>(x: T) -> T {
    let sum = x + T::ONE;
    let (_, exponent) = split_normal(sum);
    // The mantissa comes from `x` itself, since the sum has lost its low bits.
    let factor = power_of_two::<T>(2i32.wrapping_sub(exponent)) * k(0.25);
    let ln = ln_near_one(x.mul_add(factor, factor - T::ONE));
    unless_special(sum, exponent.cast::<T>().mul_add(k(consts::LN_2), ln).copysign(x))
}

/// `a * b`, and what its rounding lost.
#[device]
fn exact_product<T: Real>(a: T, b: T) -> (T, T) {
    let product = a * b;
    (product, a.mul_add(b, -product))
}

/// `ln x` as a sum with ten more bits, which a power needs since its exponent magnifies the error.
#[device]
fn extended_ln<T: Real>(x: T) -> (T, T) {
    let (mantissa, exponent) = split(x);
    let (u, u_tail) = atanh_argument(mantissa - T::ONE);
    let (square, square_tail) = exact_product(u, u);
    let (cube, cube_tail) = exact_product(square, u);
    let (series, twelfth) = (polynomial(square, ATANH), part::<T>(TWELFTH, 0));
    let factor = series.mul_add(square, twelfth);
    let factor_tail = series.mul_add(square, twelfth - factor) + part(TWELFTH, 1);
    let head = cube.mul_add(factor, u);
    let tail = cube.mul_add(factor, u - head) + (square * k(0.25)).mul_add(u_tail, u_tail);
    let tail = square_tail.mul_add(u, cube_tail).mul_add(factor, cube.mul_add(factor_tail, tail));

    let exponent = exponent.cast::<T>();
    let whole = exponent * part(LN_2, 0);
    let sum = whole + head;
    (sum, exponent.mul_add(part(LN_2, 1), whole - sum + head + tail))
}

/// `|x|^(y + y_tail)`
#[device]
fn power_of_magnitude<T: Real>(x: T, y: T, y_tail: Option<T>) -> T {
    let x = x.abs();
    if (x > T::ZERO) & (x < T::INFINITY) & y.is_finite() {
        let (ln, ln_tail) = extended_ln(x);
        let (product, tail) = exact_product(y, ln);
        let tail = y.mul_add(ln_tail, tail);
        exp_of_sum(product, y_tail.map_or(tail, |y_tail| y_tail.mul_add(ln, tail)))
    } else {
        let extreme = choose((x > T::ONE) == (y > T::ZERO), T::INFINITY, T::ZERO);
        let extreme = choose(x.is_nan() | y.is_nan(), T::NAN, extreme);
        choose((x == T::ONE) | (y == T::ZERO), T::ONE, extreme)
    }
}

#[device]
pub fn powf<T: Real>(x: T, y: T) -> T {
    let magnitude = power_of_magnitude(x, y, None);
    if x.is_sign_positive() {
        magnitude
    } else if y.trunc() == y {
        let half = y * k(0.5);
        choose(half.trunc() == half, magnitude, -magnitude)
    } else {
        choose((x < T::ZERO) & x.is_finite(), T::NAN, magnitude)
    }
}

/// Multiplies out the constant powers for which that is accurate enough.
pub fn powi<T: Real>(x: T, n: Val<i32>) -> T {
    match n.as_constant() {
        Some(0) => T::ONE,
        Some(1) => x,
        Some(2) => x * x,
        Some(3) => x * x * x,
        Some(4) => powi(x * x, lit(2)),
        Some(-2..0) => powi(x.recip(), -n),
        _ => any_integer_power(x, n),
    }
}

#[device]
fn any_integer_power<T: Real>(x: T, n: i32) -> T {
    let y = n.cast::<T>();
    let y_tail = if T::IS_SINGLE { Some(n.wrapping_sub(y.cast()).cast()) } else { None };
    let magnitude = power_of_magnitude(x, y, y_tail);
    choose(n & 1 == 1, magnitude.copysign(x), magnitude)
}
