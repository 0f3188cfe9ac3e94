//! The operators, methods and casts that have one right answer.

// The host's overflow checks are the reference for where a kernel must fail.
#![cfg(debug_assertions)]
#![allow(clippy::all, reason = "each row is compiled for every type, whether it suits or not")]

use super::differential::assert_same;
use super::wire::Wire;
use ptx_dsl::prelude::*;

macro_rules! each_integer {
    ($($rows:tt)*) => {
        assert_same(&cases! {
            <T: [Int<Signed: Wire, Unsigned: Wire>]> in [u8 u16 u32 u64 usize i8 i16 i32 i64 isize]
            $($rows)*
        })
    };
}

#[test]
fn integer_operators() {
    each_integer! {
        |a: T, b: T| a + b;
        |a: T, b: T| a - b;
        |a: T, b: T| a * b;
        |a: T, b: T| (a / b, a % b);
        |a: T, b: T| (a & b, a | b);
        |a: T, b: T| (a ^ b, !a);
        |a: T, n: u32| a << n;
        |a: T, n: u32| a >> n;
        |a: T, b: T| (a == b, a != b);
        |a: T, b: T| (a < b, a <= b);
        |a: T, b: T| (a > b, a >= b);
        |a: T, b: T| (a.min(b), T::max(a, b));
        |a: T, b: T, c: T| a.clamp(b, c);
    }
    assert_same(&cases! {
        <T> in [bool]
        |a: bool, b: bool| (a & b, a | b);
        |a: bool, b: bool| (a ^ b, !a);
        |a: bool, b: bool| (a == b, a != b);
        |a: bool, b: bool| (a < b, a >= b);
    });
}

#[test]
fn shifts_by_any_integer() {
    assert_same(&cases! {
        <T: [Int]> in [u8 u16 u64 usize i8 i16 i32 i64 isize]
        |a: u8, n: T| shift_left(a, n) => a << n;
        |a: i64, n: T| shift_right(a, n) => a >> n;
    });
}

// Generic code cannot name the bound on an amount.
fn shift_left<T: Int, N: Int>(a: T, n: N) -> T {
    T::from_val(a.into_val() << n.into_val())
}

fn shift_right<T: Int, N: Int>(a: T, n: N) -> T {
    T::from_val(a.into_val() >> n.into_val())
}

#[test]
fn integer_methods_for_overflow() {
    each_integer! {
        |a: T, b: T| (a.wrapping_add(b), a.wrapping_sub(b));
        |a: T, b: T| (a.wrapping_mul(b), a.wrapping_neg());
        |a: T, b: T| (a.wrapping_div(b), a.wrapping_rem(b));
        |a: T, n: u32| (a.wrapping_shl(n), a.wrapping_shr(n));
        |a: T, b: T| a.overflowing_add(b);
        |a: T, b: T| a.overflowing_sub(b);
        |a: T, b: T| a.overflowing_mul(b);
        |a: T| a.overflowing_neg();
        |a: T, b: T| a.checked_add(b);
        |a: T, b: T| a.checked_sub(b);
        |a: T, b: T| a.checked_mul(b);
        |a: T, b: T| a.checked_div(b);
        |a: T, b: T| a.checked_rem(b);
        |a: T| a.checked_neg();
        |a: T, n: u32| a.checked_shl(n);
        |a: T, n: u32| a.checked_shr(n);
        |a: T, b: T| (a.saturating_add(b), a.saturating_sub(b));
        |a: T, b: T| a.saturating_mul(b);
    }
}

#[test]
fn integer_powers_and_quotients() {
    each_integer! {
        |a: T, n: u32| a.pow(n);
        |a: T, n: u32| (a.wrapping_pow(n), a.saturating_pow(n));
        |a: T, n: u32| a.checked_pow(n);
        |a: T| a.isqrt();
        |a: T| a.ilog2();
        |a: T| a.checked_ilog2();
        |a: T, b: T| (a.div_euclid(b), a.rem_euclid(b));
        |a: T, b: T| (a.abs_diff(b), a.midpoint(b));
        |a: T, b: T| a.mul_high(b) => ((a as i128).wrapping_mul(b as i128) >> T::BITS) as T;
    }
}

#[test]
fn integer_bits() {
    each_integer! {
        |a: T| (a.count_ones(), a.count_zeros());
        |a: T| (a.leading_zeros(), a.leading_ones());
        |a: T| (a.trailing_zeros(), a.trailing_ones());
        |a: T, n: u32| (a.rotate_left(n), a.rotate_right(n));
        |a: T| (a.reverse_bits(), a.swap_bytes());
        |a: T| (T::from_be_bytes(a.to_le_bytes()), T::from_le_bytes(a.to_be_bytes()));
        |a: T| (a & T::MAX | T::MIN, T::BITS);
    }
    assert_same(&cases! {
        <T> in [u32]
        |a: u8, b: u8| u32::from_le_bytes([a, b, 3, 4]);
        |a: i16| (a.to_le_bytes()[1], i16::to_be_bytes(a)[1]);
        |a: f32, b: u32| (f32::max(a, 1.0), u32::min(b, u32::BITS));
    });
}

#[test]
fn methods_of_one_signedness() {
    assert_same(&cases! {
        <T: [Int<Signed: Wire>]> in [u8 u16 u32 u64 usize]
        |a: T, b: T| a.div_ceil(b);
        |a: T, b: T| a.next_multiple_of(b);
        |a: T, b: T| a.is_multiple_of(b);
        |a: T| (a.is_power_of_two(), a.cast_signed());
        |a: T| a.next_power_of_two();
    });
    assert_same(&cases! {
        <T: [Int<Unsigned: Wire> + std::ops::Neg<Output = T>]> in [i8 i16 i32 i64 isize]
        |a: T| -a;
        |a: T| a.abs();
        |a: T| a.checked_abs();
        |a: T| (a.wrapping_abs(), a.unsigned_abs());
        |a: T| (a.wrapping_abs().is_negative(), a.unsigned_abs().leading_zeros());
        |a: T| (a.saturating_abs(), a.saturating_neg());
        |a: T| (a.signum(), a.cast_unsigned());
        |a: T| (a.is_positive(), a.is_negative());
    });
}

#[test]
fn float_operators() {
    assert_same(&cases! {
        <T: [Float]> in [f16 bf16 f32 f64]
        |a: T, b: T| (a + b, a - b);
        |a: T, b: T| (a * b, a / b);
        |a: T, b: T| (a % b, -a);
        |a: T, b: T, c: T| a * b + c;
        |a: T, b: T| (a == b, a != b);
        |a: T, b: T| (a < b, a <= b);
        |a: T, b: T| (a > b, a >= b);
        |a: T, b: T| (!(a < b), !(a >= b));
        |a: T, b: T| (a.min(b), T::max(a, b));
        |a: T, b: T, c: T| a.clamp(b, c);
        |a: T, b: T| (a.copysign(b), a.signum());
        |a: T| (a.is_nan(), a.is_normal());
        |a: T| (a.is_finite(), a.is_infinite());
        |a: T| (a.is_sign_negative(), a.is_sign_positive());
        |a: T| (a * T::EPSILON + T::MIN_POSITIVE, a + T::NAN);
    });
}

/// The nearest value of a narrower float: found through an `f32` that is odd if it is inexact.
fn rounded<T>(high: f64, low: f64, narrow: fn(f32) -> T) -> T {
    let single = high as f32;
    let error = high - f64::from(single) + low;
    if !single.is_finite() || error == 0.0 || single.to_bits() % 2 == 1 {
        return narrow(single);
    }
    narrow(if error > 0.0 { single.next_up() } else { single.next_down() })
}

fn rounded_integer<T>(value: i128, narrow: fn(f32) -> T) -> T {
    rounded(value as f64, (value - value as f64 as i128) as f64, narrow)
}

fn rounded_sum<T>(a: f64, b: f64, narrow: fn(f32) -> T) -> T {
    let (small, large) = if a.abs() < b.abs() { (a, b) } else { (b, a) };
    rounded(a + b, large - (a + b) + small, narrow)
}

#[test]
fn float_methods() {
    assert_same(&cases! {
        <T: [Float]> in [f32 f64]
        |a: T| (a.floor(), a.ceil());
        |a: T| (a.round(), a.round_ties_even());
        |a: T| (a.trunc(), a.fract());
        |a: T| (a.abs(), a.recip());
        |a: T| a.sqrt();
        |a: T, b: T| (a.rem_euclid(b), a.div_euclid(b));
        |a: T, b: T, c: T| a.mul_add(b, c);
    });
    // The `half` crate lacks these.
    macro_rules! wide {
        ($a:ident.$method:ident()) => {
            T::from_f32($a.to_f32().$method())
        };
    }
    assert_same(&cases! {
        <T: [Float]> in [f16 bf16]
        |a: T| (a.floor(), a.ceil()) => (wide!(a.floor()), wide!(a.ceil()));
        |a: T| (a.round(), a.round_ties_even()) => (wide!(a.round()), wide!(a.round_ties_even()));
        |a: T| (a.trunc(), a.fract()) => (wide!(a.trunc()), wide!(a.fract()));
        |a: T| (a.abs(), a.recip()) => (wide!(a.abs()), wide!(a.recip()));
        |a: T| a.sqrt() => wide!(a.sqrt());
        |a: T, b: T| a.rem_euclid(b) => T::from_f32(a.to_f32().rem_euclid(b.to_f32()));
        |a: T, b: T, c: T| a.mul_add(b, c) => rounded_sum(a.to_f64() * b.to_f64(), c.to_f64(), T::from_f32);
    });
}

#[test]
fn casts() {
    assert_same(&cases! {
        <T: [Number]> in [u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64]
        |a: T| (a as u8, a as i8);
        |a: T| (a as u16, a as i16);
        |a: T| (a as u32, a as i32);
        |a: T| (a as u64, a as i64);
        |a: T| (a as usize, a as isize);
        |a: T| (a as f32, a as f64);
    });
    assert_same(&cases! {
        <T: [Number]> in [u8 u16 u32 u64 usize i8 i16 i32 i64 isize]
        |a: bool| (a as u8).cast::<T>() => a as T;
        |a: T| (a as f16, a as bf16) => (rounded_integer(a as i128, f16::from_f32), rounded_integer(a as i128, bf16::from_f32));
        |a: f16, b: bf16| (a.cast::<T>(), b.cast::<T>()) => (a.to_f64() as T, b.to_f64() as T);
    });
    assert_same(&cases! {
        <T: [Float]> in [f16 bf16]
        |a: T| (a.to_f32(), a.to_f64());
        |a: f32| T::from_f32(a);
        |a: f64| T::from_f64(a) => rounded(a, 0.0, T::from_f32);
        |a: f16, b: bf16| (a.cast::<T>(), b.cast::<T>()) => (T::from_f32(a.into()), T::from_f32(b.into()));
    });
    assert_same(&cases! {
        <T> in [bool]
        |a: bool| (a as i8, a as u64);
        |a: bool| (f32::from(a), f64::from(a));
    });
}

#[test]
fn eight_bit_floats() {
    macro_rules! each {
        ($($fp8:ident)*) => {$(
            assert_same(&cases! {
                <T> in [$fp8]
                |a: $fp8| (a.to_f32(), a.to_f16());
                |a: $fp8| (f64::from(a), $fp8::from_f32(a.to_f32()));
                |a: f32| $fp8::from_f32(a);
                |a: f64| a as $fp8 => rounded(a, 0.0, $fp8::from_f32);
                |a: $fp8| a as i32 => a.to_f32() as i32;
                |a: $fp8, b: $fp8| (a == b, a < b);
                |a: $fp8, n: u8| [a, $fp8::ONE, $fp8::MIN][n as usize % 3];
            });
        )*};
    }
    each!(E4m3 E5m2);
}

#[test]
fn packed_pairs() {
    macro_rules! each {
        ($($pair:ident $lane:ident)*) => {$(
            assert_same(&cases! {
                <T> in [$pair]
                |a: $pair, b: $pair| (a + b, a - b);
                |a: $pair, b: $pair| (a * b, a / b);
                |a: $pair, b: $pair| (a % b, -a);
                |a: $pair, b: $pair| (a == b, a != b);
                |a: $pair, b: $pair| (a.min(b), a.max(b));
                |a: $pair, b: $pair, c: $pair| (a.mul_add(b, c), a.abs());
                |a: $pair| (a.to_array()[0], a.to_array()[1]);
                |a: $lane, b: $lane| ($pair::new(a, b), $pair::splat(a) + $pair::ONE);
                |a: f32, b: f32| $pair::from_f32(a, b);
            });
        )*};
    }
    each!(F16x2 f16 Bf16x2 bf16);
}
