//! Exponentials, and the functions that are made of them.

use super::real::*;
use super::tables::{ERF, ERFC, EXP, LN_2, LOG2_E, SINH, TANH};
use crate::value::fast;
use crate::{Val, device};
use ptx_dsl_ir::{Op, Round, Type};
use std::f64::consts;

/// `a * b + c`, clamped to `0..=1`.
fn saturating_mul_add(a: Val<f32>, b: Val<f32>, c: Val<f32>) -> Val<f32> {
    let op = Op::Fma { round: Round::Rn, ftz: false, sat: true, relu: false, ty: Type::F32 };
    Val::compute(op, &[a.raw(), b.raw(), c.raw()])
}

fn hardware_exp2(x: Val<f32>) -> Val<f32> {
    Val::compute(Op::Ex2 { ftz: false, ty: Type::F32 }, &[x.raw()])
}

/// `(r, n)` with `x = r + n ln 2` and `r` small.
#[device]
fn reduce<T: Real>(x: T) -> (T, i32) {
    let (n, integer) = nearest_integer(x, k(consts::LOG2_E));
    (n.mul_add(-part::<T>(LN_2, 1), n.mul_add(-part::<T>(LN_2, 0), x)), integer)
}

/// `exp(r)` for a small `r`.
#[device]
fn exp_small<T: Real>(r: T) -> T {
    polynomial(r, EXP).mul_add(r, T::ONE).mul_add(r, T::ONE)
}

/// `exp(r) * 2^n`, which is about `exp(x)`. Where that is far out of range, only `x` counts.
#[device]
fn assemble<T: Real>(x: T, r: T, n: i32) -> T {
    let mantissa = exp_small(r);
    if x.abs() < by_width(86.0, 707.0) {
        add_to_exponent(mantissa, n)
    } else if x.abs() < by_width(110.0, 750.0) {
        scale(mantissa, n)
    } else {
        choose(x < T::ZERO, T::ZERO, x + T::INFINITY)
    }
}

/// `exp(x + tail)`, for a tail that is far below 1.
#[device]
pub fn exp_of_sum<T: Real>(x: T, tail: T) -> T {
    let (r, n) = reduce(x);
    assemble(x, r + tail, n)
}

#[device]
pub fn exp<T: Real>(x: T) -> T {
    if T::IS_SINGLE {
        // Takes out the nearest normal power of two. The hardware handles all that is left, so
        // overflow, underflow and NaN need no test.
        let x = x.to_f32();
        let slope = k::<f32>(consts::LOG2_E / 253.0);
        let share = saturating_mul_add(x, slope, 126.0 / 253.0);
        let rounder = T::ROUNDER.to_f32();
        let biased = share.mul_add(253.0, rounder + 1.0);
        let minus_n = (rounder + 127.0) - biased;
        let rest = x.mul_add(part(LOG2_E, 1), x.mul_add(part(LOG2_E, 0), minus_n));
        T::from_f32(fast::exp2(rest) * f32::from_bits(biased.to_bits() << 23))
    } else {
        let (r, n) = reduce(x);
        assemble(x, r, n)
    }
}

/// `2^x`, which must be normal.
#[device]
fn normal_exp2<T: Real>(x: T) -> T {
    if T::IS_SINGLE {
        T::from_f32(fast::exp2(x.to_f32()))
    } else {
        let (n, integer) = nearest_integer(x, T::ONE);
        exp_small((x - n) * k(consts::LN_2)) * power_of_two(integer)
    }
}

#[device]
pub fn exp2<T: Real>(x: T) -> T {
    if T::IS_SINGLE {
        T::from_f32(hardware_exp2(x.to_f32()))
    } else {
        let (n, integer) = nearest_integer(x, T::ONE);
        assemble(x * k(consts::LN_2), (x - n) * k(consts::LN_2), integer)
    }
}

#[device]
pub fn exp_m1<T: Real>(x: T) -> T {
    let (r, n) = reduce(at_most(choose(x < k(-40.0), k(-40.0), x), by_width(89.0, 710.0)));
    let small = (polynomial(r, EXP) * r).mul_add(r, r);
    // Half of 2^n is finite even where 2^n is not.
    let half = power_of_two::<T>(n.wrapping_sub(1));
    let halved = small.mul_add(half, half - k(0.5));
    choose(n == 0, small, halved + halved).copysign(x)
}

/// `(exp(|x|) + sign * exp(-|x|)) / 2`
#[device]
fn hyperbolic<T: Real>(x: T, sign: T) -> T {
    // The hardware's exponential is too coarse for a difference. Scaling in two steps keeps the
    // half finite where the whole is not.
    let (r, n) = reduce(at_most(x.abs(), by_width(90.0, 711.0)));
    let half = exp_small(r) * power_of_two(n.wrapping_sub(4)) * k(8.0);
    // The hardware's reciprocal of infinity is 0, but refining it would give NaN.
    let finite = if T::IS_SINGLE { half } else { half.min(k(1e30)) };
    finite.normal_recip().mul_add(sign * k(0.25), half)
}

#[device]
pub fn sinh<T: Real>(x: T) -> T {
    if x.abs() < k(1.5) { odd_polynomial(x, SINH) } else { hyperbolic(x, -T::ONE).copysign(x) }
}

#[device]
pub fn cosh<T: Real>(x: T) -> T {
    hyperbolic(x, T::ONE)
}

#[device]
pub fn tanh<T: Real>(x: T) -> T {
    let magnitude = if x.abs() >= k(0.6) {
        let growth = normal_exp2(x.abs().min(k(20.0)) * k(2.0 * consts::LOG2_E));
        (growth + T::ONE).normal_recip().mul_add(k(-2.0), T::ONE)
    } else {
        odd_polynomial(x, TANH)
    };
    magnitude.copysign(x)
}

#[device]
pub fn erf<T: Real>(x: T) -> T {
    let is_large = x.abs() >= T::ONE;
    let excess = x.abs().min(by_width(4.0, 6.0)) - T::ONE;
    let value = either_polynomial(is_large, choose(is_large, excess, x * x), ERFC, ERF);
    if is_large { (T::ONE - normal_exp2(value)).copysign(x) } else { value.mul_add(x, x) }
}
