//! The steps that several methods of integers share.

use super::bits;
use super::number::choose;
use crate::{Int, Val, device, lit};

#[device]
fn is_signed<T: Int>() -> bool {
    T::MIN < T::ZERO
}

/// All ones if `x` is negative, else 0.
#[device]
pub(super) fn sign_fill<T: Int>(x: T) -> T {
    if is_signed::<T>() { x >> (T::BITS - 1) } else { T::ZERO }
}

#[device]
pub(super) fn unless<T>((value, overflowed): (T, bool)) -> Option<T> {
    (!overflowed).then_some(value)
}

#[device]
pub(super) fn saturate<T: Int>((value, overflowed): (T, bool), downwards: bool) -> T {
    choose(overflowed, choose(downwards, T::MIN, T::MAX), value)
}

#[device]
pub(super) fn division_overflows<T: Int>(a: T, b: T) -> bool {
    is_signed::<T>() && b == !T::ZERO && a == T::MIN
}

#[device]
pub(super) fn checked_division<T: Int>(a: T, b: T) -> Option<(T, T)> {
    let fails = (b == T::ZERO) | division_overflows(a, b);
    unless((bits::divide_unchecked(a, choose(fails, T::ONE, b)), fails))
}

/// How many bits the exponent has if it is a constant, else 0.
fn constant_bits(exponent: Val<u32>) -> Val<u32> {
    lit(exponent.as_constant().map_or(0, |exponent| u32::BITS - exponent.leading_zeros()))
}

/// A power by repeated squaring, and whether any step says that it overflowed.
#[device]
pub(super) fn power<T: Int>(
    base: T,
    exponent: u32,
    multiply: impl Fn(T, T) -> (T, bool),
) -> (T, bool) {
    // A factor that is not needed becomes 1, so that only a needed step can overflow.
    let step = |(result, base, exponent, overflowed): (T, T, u32, bool)| {
        let (result, first) = multiply(result, choose(exponent & 1 == 1, base, T::ONE));
        let (base, second) = multiply(base, choose(exponent > 1, base, T::ONE));
        (result, base, exponent >> 1, overflowed | first | second)
    };
    let mut state = (T::ONE, base, exponent, false);
    #[unroll]
    for _ in 0..constant_bits(exponent) {
        state = step(state);
    }
    // Without this test a loop would be built, and the result would no longer be a constant.
    if state.2 != 0 {
        while state.2 != 0 {
            state = step(state);
        }
    }
    (state.0, state.3)
}
