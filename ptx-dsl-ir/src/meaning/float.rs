//! Floating-point arithmetic.

use super::Apply;
use super::exact::Format;
use super::integer::join;
use crate::Type::{self, *};
use crate::{Op, Precision, Round};
use std::hint::black_box;

pub(super) fn meaning<A: Apply>(op: Op, ty: Type, apply: A) -> Option<A::Output> {
    use Round::Rn;
    // The host's arithmetic is exact for rounding to nearest, and far quicker.
    macro_rules! native {
        (|$sources:pat_param| $single:expr, $double:expr) => {
            match ty {
                F32 => Some(apply.apply(|sources| {
                    let $sources = sources.map(|bits| f32::from_bits(bits as u32));
                    single($single)
                })),
                F64 => Some(apply.apply(|sources| {
                    let $sources = sources.map(f64::from_bits);
                    double($double)
                })),
                _ => general(op, ty, apply),
            }
        };
        (|$sources:pat_param| $either:expr) => {
            native!(|$sources| $either, $either)
        };
    }
    match op {
        Op::Add { round: None | Some(Rn), ftz: false, sat: false, .. } => {
            native!(|[a, b, ..]| a + b)
        }
        Op::Sub { round: None | Some(Rn), ftz: false, sat: false, .. } => {
            native!(|[a, b, ..]| a - b)
        }
        Op::MulFloat { round: None | Some(Rn), ftz: false, sat: false, .. } => {
            native!(|[a, b, ..]| a * b)
        }
        Op::Fma { round: Rn, ftz: false, sat: false, relu: false, .. } => {
            native!(|[a, b, c, _]| libm::fmaf(a, b, c), libm::fma(a, b, c))
        }
        Op::DivFloat { precision: Precision::Rn | Precision::Full, ftz: false, .. } => {
            native!(|[a, b, ..]| a / b)
        }
        Op::Rcp { precision: Precision::Rn, ftz: false, .. } => native!(|[a, ..]| 1.0 / a),
        Op::Sqrt { precision: Precision::Rn, ftz: false, .. } => {
            // Without `black_box`, LLVM drops the test for NaN after a root, and the host's NaN shows.
            native!(|[a, ..]| black_box(libm::sqrtf(a)), black_box(libm::sqrt(a)))
        }
        Op::Min { ftz: false, nan: false, .. } => {
            native!(|[a, b, ..]| if takes_lesser(a.into(), b.into()) { a } else { b }, {
                if takes_lesser(a, b) { a } else { b }
            })
        }
        Op::Max { ftz: false, nan: false, .. } => {
            native!(|[a, b, ..]| if takes_lesser((-a).into(), (-b).into()) { a } else { b }, {
                if takes_lesser(-a, -b) { a } else { b }
            })
        }
        Op::Abs { ftz, .. } | Op::Neg { ftz, .. } => {
            let (format, negate) = (Format::of(ty), matches!(op, Op::Neg { .. }));
            Some(specialise!(apply, ty in [F32, F64], |sources| {
                each_element(ty, sources, |[a, ..]| {
                    let a = format.flush(ftz, a);
                    if negate { a ^ format.sign() } else { format.magnitude(a) }
                })
            }))
        }
        Op::Copysign { .. } => {
            let format = Format::of(ty);
            Some(apply.apply(move |[a, b, ..]| a & format.sign() | format.magnitude(b)))
        }
        _ => general(op, ty, apply),
    }
}

#[inline]
pub(super) fn single(value: f32) -> u64 {
    if value.is_nan() { Format::of(F32).nan() } else { value.to_bits().into() }
}

#[inline]
pub(super) fn double(value: f64) -> u64 {
    if value.is_nan() { Format::of(F64).nan() } else { value.to_bits() }
}

/// Whether `min` gives `a`: it skips a NaN, and puts -0 below +0.
#[inline]
fn takes_lesser(a: f64, b: f64) -> bool {
    b.is_nan() || a < b || (a == b && a.is_sign_negative())
}

/// Applies `f` to a scalar, or to each half of a pair.
#[inline]
fn each_element(ty: Type, sources: [u64; 4], f: impl Fn([u64; 4]) -> u64) -> u64 {
    match ty {
        F16x2 | Bf16x2 => join(&[f(sources), f(sources.map(|bits| bits >> 16))], 16),
        _ => f(sources),
    }
}

/// The modifiers that act on a result after it is rounded.
#[derive(Clone, Copy)]
pub(super) struct Finish {
    pub ftz: bool,
    pub sat: bool,
    pub relu: bool,
}

impl Finish {
    pub fn apply(self, format: Format, bits: u64) -> u64 {
        let nan = bits == format.nan();
        let negative = !nan && bits & format.sign() != 0;
        if (self.sat && nan) || ((self.sat || self.relu) && negative) {
            0
        } else if self.sat {
            format.flush(self.ftz, bits).min(format.encode(1.0, Round::Rn))
        } else {
            format.flush(self.ftz, bits)
        }
    }
}

/// One element of a result, from the values of the sources' elements.
type Rule = fn(Format, [f64; 3], Round) -> u64;

/// Any type, rounding mode and modifier, behind one closure.
fn general<A: Apply>(op: Op, ty: Type, apply: A) -> Option<A::Output> {
    let (rule, (round, finish)) = (rule(op)?, modifiers(op));
    Some(apply.apply(move |sources| compute(rule, round, finish, ty, sources)))
}

#[inline(never)]
fn compute(rule: Rule, round: Round, finish: Finish, ty: Type, sources: [u64; 4]) -> u64 {
    let format = Format::of(ty);
    each_element(ty, sources, |[a, b, c, _]| {
        let values = [a, b, c].map(|bits| format.decode(format.flush(finish.ftz, bits)));
        finish.apply(format, format.flushing(finish.ftz, |format| rule(format, values, round)))
    })
}

fn modifiers(op: Op) -> (Round, Finish) {
    let (round, ftz, sat) = match op {
        Op::Add { round, ftz, sat, .. }
        | Op::Sub { round, ftz, sat, .. }
        | Op::MulFloat { round, ftz, sat, .. } => (round, ftz, sat),
        Op::Fma { round, ftz, sat, .. } => (Some(round), ftz, sat),
        Op::DivFloat { precision, ftz, .. }
        | Op::Sqrt { precision, ftz, .. }
        | Op::Rcp { precision, ftz, .. } => (Round::from_name(precision.name()), ftz, false),
        Op::Rsqrt { ftz, .. }
        | Op::Ex2 { ftz, .. }
        | Op::Lg2 { ftz, .. }
        | Op::Sin { ftz, .. }
        | Op::Cos { ftz, .. }
        | Op::Min { ftz, .. }
        | Op::Max { ftz, .. }
        | Op::MinMagnitude { ftz, .. }
        | Op::MaxMagnitude { ftz, .. } => (None, ftz, false),
        _ => (None, false, false),
    };
    let relu = matches!(op, Op::Fma { relu: true, .. });
    (round.unwrap_or(Round::Rn), Finish { ftz, sat, relu })
}

fn rule(op: Op) -> Option<Rule> {
    macro_rules! rounded {
        (|$values:pat_param| $value:expr) => {
            |format, $values, round| format.encode($value, round)
        };
    }
    Some(match op {
        Op::Add { .. } => |format, [a, b, _], round| format.fma(a, 1.0, b, round),
        Op::Sub { .. } => |format, [a, b, _], round| format.fma(a, 1.0, -b, round),
        Op::MulFloat { .. } => |format, [a, b, _], round| format.multiply(a, b, round),
        Op::Fma { .. } => |format, [a, b, c], round| format.fma(a, b, c, round),
        // It multiplies by a reciprocal, which is zero where it would be subnormal.
        Op::DivFloat { precision: Precision::Approx, .. } => rounded!(|[a, b, _]| {
            if b.abs() * f64::from(f32::MIN_POSITIVE) > 1.0 { a * 0f64.copysign(b) } else { a / b }
        }),
        Op::DivFloat { .. } => |format, [a, b, _], round| format.divide(a, b, round),
        Op::Sqrt { .. } => |format, [a, ..], round| format.sqrt(a, round),
        Op::Rcp { ftz: true, ty: F64, .. } => rounded!(|[a, ..]| high_word(1.0 / high_word(a))),
        Op::Rcp { .. } => |format, [a, ..], round| format.divide(1.0, a, round),
        Op::Rsqrt { ftz: true, ty: F64 } => {
            rounded!(|[a, ..]| high_word(1.0 / libm::sqrt(high_word(a))))
        }
        Op::Rsqrt { .. } => rounded!(|[a, ..]| 1.0 / libm::sqrt(a)),
        Op::Ex2 { .. } => rounded!(|[a, ..]| libm::exp2(a)),
        Op::Lg2 { .. } => rounded!(|[a, ..]| libm::log2(a)),
        Op::Sin { .. } => rounded!(|[a, ..]| libm::sin(a)),
        Op::Cos { .. } => rounded!(|[a, ..]| libm::cos(a)),
        Op::Tanh { .. } => rounded!(|[a, ..]| libm::tanh(a)),
        Op::Min { nan: false, .. } => rounded!(|[a, b, _]| if takes_lesser(a, b) { a } else { b }),
        Op::Max { nan: false, .. } => {
            rounded!(|[a, b, _]| if takes_lesser(-a, -b) { a } else { b })
        }
        Op::Min { .. } => rounded!(|[a, b, _]| keep_nan(a, b, takes_lesser(a, b))),
        Op::Max { .. } => rounded!(|[a, b, _]| keep_nan(a, b, takes_lesser(-a, -b))),
        Op::MinMagnitude { nan: false, .. } => rounded!(|[a, b, _]| magnitude(a, b, false, false)),
        Op::MinMagnitude { .. } => rounded!(|[a, b, _]| magnitude(a, b, false, true)),
        Op::MaxMagnitude { nan: false, .. } => rounded!(|[a, b, _]| magnitude(a, b, true, false)),
        Op::MaxMagnitude { .. } => rounded!(|[a, b, _]| magnitude(a, b, true, true)),
        _ => return None,
    })
}

fn magnitude(a: f64, b: f64, is_greater: bool, keeps_nan: bool) -> f64 {
    let is_negative = a.is_sign_negative() != b.is_sign_negative();
    let (a, b) = (a.abs(), b.abs());
    let first = if is_greater { takes_lesser(-a, -b) } else { takes_lesser(a, b) };
    let chosen = if keeps_nan {
        keep_nan(a, b, first)
    } else if first {
        a
    } else {
        b
    };
    if is_negative { -chosen } else { chosen }
}

fn keep_nan(a: f64, b: f64, first: bool) -> f64 {
    if a.is_nan() || (first && !b.is_nan()) { a } else { b }
}

/// The coarse f64 approximations read and write only the high 32 bits.
fn high_word(value: f64) -> f64 {
    f64::from_bits(value.to_bits() >> 32 << 32)
}
