//! Roots, rounding and the remainder.

use super::real::*;
use crate::value::fast;
use crate::{Val, device};
use ptx_dsl_ir::{Op, Type};

fn hardware_log2(x: Val<f32>) -> Val<f32> {
    Val::compute(Op::Lg2 { ftz: false, ty: Type::F32 }, &[x.raw()])
}

/// The cube root of a positive finite number: an estimate, and one step of Newton's method.
#[device]
fn single_cbrt(x: f32) -> f32 {
    let root = fast::exp2(hardware_log2(x) * (1.0 / 3.0));
    x.mul_add(fast::recip(root * root), -root).mul_add(1.0 / 3.0, root)
}

#[device]
pub fn cbrt<T: Real>(x: T) -> T {
    let root = if T::IS_SINGLE {
        T::from_f32(single_cbrt(x.abs().to_f32()))
    } else {
        let (mantissa, exponent) = split(x.abs());
        let third = exponent / 3;
        let cube = add_to_exponent(mantissa, exponent % 3);
        let rough = single_cbrt(cube.to_f32());
        let slope = T::from_f32(fast::recip(rough * rough * -3.0));
        let improve = |root: T| (root * root).mul_add(root, -cube).mul_add(slope, root);
        add_to_exponent(improve(improve(T::from_f32(rough))), third)
    };
    choose((x != T::ZERO) & x.is_finite(), root.copysign(x), x)
}

#[device]
pub fn hypot<T: Real>(x: T, y: T) -> T {
    // Scaling the greater one to about 1 keeps the squares in range.
    let biased = x.abs().max(y.abs()).words().1 >> T::HIGH_FRACTION;
    let exponent = biased.max(1).min(2 * T::BIAS - 1).wrapping_sub(T::BIAS);
    let factor = power_of_two::<T>(exponent.wrapping_neg());
    let (a, b) = (x * factor, y * factor);
    let length = moderate_sqrt(a.mul_add(a, b * b)) * power_of_two(exponent);
    choose(x.is_infinite() | y.is_infinite(), T::INFINITY, length)
}

/// Adding a half itself would round the number just below a half up to 1.
#[device]
pub fn round<T: Real>(x: T) -> T {
    (x + (k::<T>(0.5) - T::EPSILON * k(0.25)).copysign(x)).trunc()
}

/// `x % y` for positive numbers whose quotient is a float's exact integer. Rounding can make that
/// one too great, and the rest is exact either way.
#[device]
fn short_remainder<T: Real>(x: T, y: T) -> T {
    let rest = (-(x / y).trunc()).mul_add(y, x);
    choose(rest < T::ZERO, rest + y, rest)
}

/// Long division, with as many bits in each step as a quotient can hold.
#[device]
pub fn remainder<T: Real>(x: T, y: T) -> T {
    let step = if T::IS_SINGLE { 22 } else { 51 };
    let (mut rest, divisor) = (x.abs(), y.abs());
    while rest > divisor * power_of_two(step) && rest.is_finite() && divisor > T::ZERO {
        rest = short_remainder(rest, scale(split(divisor).0, split(rest).1.wrapping_sub(step)));
    }
    choose(rest < divisor, rest, short_remainder(rest, divisor)).copysign(x)
}
