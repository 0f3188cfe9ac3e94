//! Conversions between types.

use super::Apply;
use super::exact::Format;
use super::float::{Finish, double, single};
use super::integer::{clamp, join, value};
use crate::Type::{self, *};
use crate::{Op, Round};

pub(super) fn meaning<A: Apply>(op: Op, apply: A) -> Option<A::Output> {
    let Op::Cvt { round, ftz, sat, satfinite, relu, to, from } = op else { return None };
    let plain = !(ftz || sat || satfinite || relu) && matches!(round, None | Some(Round::Rn));
    // Against the manual, ptxas drops `.ftz` from a conversion to f16.
    let flushes = ftz && from == F32 && to != F16;
    let source = move |bits| Format::of(from).decode(Format::of(from).flush(flushes, bits));
    Some(match (to, from) {
        _ if to.is_integer() && from.is_float() => {
            apply.apply(move |[a, ..]| widen(to, truncate(to, from, whole(source(a), round))))
        }
        _ if to.is_integer() && sat => {
            apply.apply(move |[a, ..]| widen(to, clamp(to, value(from, a))))
        }
        _ if to.is_integer() && to.bits() < 32 => {
            apply.apply(move |[a, ..]| widen(to, from.extend(a)))
        }
        _ if to.is_integer() => {
            let mask = to.mask();
            specialise!(apply, from in [U32, S32, U64, S64], |[a, ..]| from.extend(a) & mask)
        }
        (F32, U32) if plain => apply.apply(|[a, ..]| single(a as u32 as f32)),
        (F32, S32) if plain => apply.apply(|[a, ..]| single(a as i32 as f32)),
        (F32, F16 | Bf16 | F64) if plain => {
            specialise!(apply, from in [F16, Bf16], |[a, ..]| single(Format::of(from).decode(a) as f32))
        }
        (F64, F32) if plain => apply.apply(|[a, ..]| double(Format::of(F32).decode(a))),
        _ => {
            let finish = Finish { ftz: ftz && to == F32, sat, relu };
            let result = FloatResult { round, satfinite, finish, to };
            let (to_width, from_width) = (Format::of(to).bits(), Format::of(from).bits());
            apply.apply(move |[a, b, ..]| {
                let convert = |bits| result.of_float(source(bits));
                match (to, from) {
                    _ if from.is_integer() => result.of_integer(value(from, a)),
                    (F16x2 | Bf16x2 | E4m3x2 | E5m2x2, F32) => join(&[b, a].map(convert), to_width),
                    (F16x2 | E4m3x2 | E5m2x2, _) => {
                        join(&[a, a >> from_width].map(convert), to_width)
                    }
                    (Tf32, _) if round == Some(Round::Rna) && source(a).is_nan() => {
                        // ptxas cuts the payload and, for `.satfinite`, steps down as from infinity.
                        (a & 0xffff_e000) - if satfinite { 0x2000 } else { 0 }
                    }
                    (Tf32, _) => convert(a) << (32 - to_width),
                    _ => convert(a),
                }
            })
        }
    })
}

/// Narrow integers live in 32-bit registers, extended by their sign.
#[inline]
fn widen(to: Type, bits: u64) -> u64 {
    to.extend(bits) & (to.mask() | B32.mask())
}

/// Rounds to a whole number if the mode asks for that.
#[inline]
fn whole(value: f64, round: Option<Round>) -> f64 {
    match round {
        Some(Round::Rni) => libm::rint(value),
        Some(Round::Rzi) => libm::trunc(value),
        Some(Round::Rmi) => libm::floor(value),
        Some(Round::Rpi) => libm::ceil(value),
        _ => value,
    }
}

#[inline]
fn truncate(to: Type, from: Type, value: f64) -> u64 {
    if value.is_nan() && (from == F64 || to.bits() == 64) {
        1 << (to.bits() - 1)
    } else {
        clamp(to, value as i128)
    }
}

/// How a value becomes one element of a float type.
#[derive(Clone, Copy)]
struct FloatResult {
    round: Option<Round>,
    satfinite: bool,
    finish: Finish,
    to: Type,
}

impl FloatResult {
    fn mode(self) -> Round {
        self.round.filter(|round| !round.is_integral()).unwrap_or(Round::Rn)
    }

    fn of_integer(self, value: i128) -> u64 {
        let format = Format::of(self.to);
        self.finish.apply(format, format.round(value.into(), self.mode()))
    }

    fn of_float(self, value: f64) -> u64 {
        let format = Format::of(self.to);
        let round = |format: Format| format.encode(whole(value, self.round), self.mode());
        let mut bits = format.flushing(self.finish.ftz, round);
        if self.satfinite && !value.is_nan() {
            bits = bits & format.sign() | format.magnitude(bits).min(format.greatest());
        }
        self.finish.apply(format, bits)
    }
}
