//! Trigonometric functions and their inverses.

use super::real::*;
use super::tables::{ASIN, ATAN, COS, HALF_PI, SIN, TAN, TWO_OVER_PI};
use crate::device;
use std::f64::consts::FRAC_2_PI;

/// `(r, n)` with `x = r + n π/2` and `|r|` at most about π/4. Only the low two bits of `n` count.
#[device]
fn reduce<T: Real>(x: T) -> (T, i32) {
    if x.abs() > by_width(65_536.0, 1e9) {
        let (r, quadrant) = reduce_huge(x.to_f64());
        // Infinity becomes NaN.
        (x.mul_add(T::ZERO, T::from_f64(r)), quadrant)
    } else {
        let (n, quadrant) = nearest_integer(x, k(FRAC_2_PI));
        let subtract = |r: T, index: usize| n.mul_add(-part::<T>(HALF_PI, index), r);
        (subtract(subtract(subtract(x, 0), 1), 2), quadrant)
    }
}

/// Payne and Hanek's reduction: of 2/π, only 192 bits bear on the product's last two integer bits
/// and on its fraction, of which no `f64` cancels more than 62 bits.
#[device]
fn reduce_huge(x: f64) -> (f64, i32) {
    let bits = x.to_bits();
    let mantissa = bits & ((1 << 52) - 1) | 1 << 52;
    let start = ((bits >> 52) as u32 & 0x7FF).wrapping_sub(1013);
    let (word, shift) = ((start / 64).min(16) as usize, start % 64);
    let window = |index: usize| {
        TWO_OVER_PI[word + index] << shift | TWO_OVER_PI[word + index + 1] >> 1 >> (shift ^ 63)
    };
    let (first, second, third) = (window(0), window(1), window(2));
    let (low, carry) = mantissa.wrapping_mul(second).overflowing_add(mantissa.mul_high(third));
    let high = mantissa.wrapping_mul(first).wrapping_add(mantissa.mul_high(second));
    let high = high.wrapping_add(carry as u64);

    let quadrant = (high.wrapping_add(1 << 61) >> 62) as i32;
    let fraction = (high << 2 | low >> 62) as i64;
    let (head, unit) = (fraction as f64, power_of_two::<f64>(-64));
    let tail = ((low << 2) as f64).mul_add(unit, fraction.wrapping_sub(head as i64) as f64);
    let half_pi = part::<f64>(HALF_PI, 0);
    let r = head.mul_add(half_pi, tail.mul_add(half_pi, head * part::<f64>(HALF_PI, 1))) * unit;
    (choose(x < 0.0, -r, r), choose(x < 0.0, quadrant.wrapping_neg(), quadrant))
}

/// The cosine or the sine of a reduced argument.
#[device]
fn wave<T: Real>(r: T, is_cosine: bool) -> T {
    let (square, first) = (r * r, choose(is_cosine, T::ONE, r));
    // Adding zero makes the product +0 for -0, so that the sine keeps that sign.
    let factor = choose(is_cosine, square, square.mul_add(r, T::ZERO));
    either_polynomial(is_cosine, square, COS, SIN).mul_add(factor, first)
}

#[device]
fn negate_if<T: Real>(negate: bool, x: T) -> T {
    choose(negate, -x, x)
}

/// `sin(x + quarters π/2)`
#[device]
fn shifted_sin<T: Real>(x: T, quarters: i32) -> T {
    let (r, quadrant) = reduce(x);
    let quadrant = quadrant.wrapping_add(quarters);
    let is_odd = quadrant & 1 != 0;
    // In `f32`, both polynomials cost less than choosing their coefficients.
    let value =
        if T::IS_SINGLE { choose(is_odd, wave(r, true), wave(r, false)) } else { wave(r, is_odd) };
    negate_if(quadrant & 2 != 0, value)
}

#[device]
pub fn sin<T: Real>(x: T) -> T {
    shifted_sin(x, 0)
}

#[device]
pub fn cos<T: Real>(x: T) -> T {
    shifted_sin(x, 1)
}

#[device]
pub fn sin_cos<T: Real>(x: T) -> (T, T) {
    let (r, quadrant) = reduce(x);
    let (sin, cos, is_odd) = (wave(r, false), wave(r, true), quadrant & 1 != 0);
    (
        negate_if(quadrant & 2 != 0, choose(is_odd, cos, sin)),
        negate_if(quadrant.wrapping_add(1) & 2 != 0, choose(is_odd, sin, cos)),
    )
}

#[device]
pub fn tan<T: Real>(x: T) -> T {
    let (r, quadrant) = reduce(x);
    let square = r * r;
    let factor = polynomial(square, TAN) * square;
    let tangent = factor.mul_add(r, r);
    if quadrant & 1 == 0 {
        tangent
    } else {
        // One step takes out the errors of both the reciprocal and the tangent's last rounding.
        let (inverse, tail) = ((-tangent).normal_recip(), factor.mul_add(r, r - tangent));
        inverse.mul_add(tail.mul_add(inverse, tangent.mul_add(inverse, T::ONE)), inverse)
    }
}

/// `quarters π/2 - angle`
#[device]
fn complement<T: Real>(quarters: T, angle: T) -> T {
    quarters.mul_add(part(HALF_PI, 0), quarters.mul_add(part(HALF_PI, 1), -angle))
}

/// Whether `|x|` is near 1; then `acos |x| / 2`, and otherwise `asin |x|`.
#[device]
fn arc<T: Real>(x: T) -> (bool, T) {
    let is_steep = x.abs() > k(0.57);
    let half_chord = moderate_sqrt(x.abs().mul_add(k(-0.5), k(0.5)));
    (is_steep, odd_polynomial(choose(is_steep, half_chord, x.abs()), ASIN))
}

#[device]
pub fn asin<T: Real>(x: T) -> T {
    let (is_steep, angle) = arc(x);
    choose(is_steep, complement(T::ONE, angle + angle), angle).copysign(x)
}

#[device]
pub fn acos<T: Real>(x: T) -> T {
    let (is_steep, angle) = arc(x);
    let steep = choose(x < T::ZERO, complement(k(2.0), angle + angle), angle + angle);
    choose(is_steep, steep, complement(T::ONE, angle.copysign(x)))
}

/// The angle whose tangent, or if it is steep whose cotangent, is `ratio` in `0..=1`.
#[device]
fn angle_of<T: Real>(ratio: T, is_steep: bool) -> T {
    let angle = odd_polynomial(ratio, ATAN);
    choose(is_steep, complement(T::ONE, angle), angle)
}

#[device]
pub fn atan<T: Real>(x: T) -> T {
    let is_steep = x.abs() > T::ONE;
    let inverse = x.abs().min(k(1e30)).normal_recip();
    angle_of(choose(is_steep, inverse, x.abs()), is_steep).copysign(x)
}

#[device]
pub fn atan2<T: Real>(y: T, x: T) -> T {
    let is_steep = y.abs() > x.abs();
    let (less, more) = (choose(is_steep, x.abs(), y.abs()), choose(is_steep, y.abs(), x.abs()));
    // Two zeros and two infinities have no quotient.
    let ratio = if less == more { choose(more == T::ZERO, T::ZERO, T::ONE) } else { less / more };
    let angle = angle_of(ratio, is_steep);
    choose(x.is_sign_negative(), complement(k(2.0), angle), angle).copysign(y)
}
