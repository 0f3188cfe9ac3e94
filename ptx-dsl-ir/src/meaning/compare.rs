//! Comparisons and tests, which give predicates.

use super::Apply;
use super::exact::Format;
use super::integer::{join, order_key};
use crate::Type::{self, Bf16x2, F16x2, F32, F64};
use crate::{BoolOp, Compare, FloatClass, Op, Round};

const LESS: u64 = 1;
const EQUAL: u64 = 2;
const GREATER: u64 = 4;
const UNORDERED: u64 = 8;

pub(super) fn meaning<A: Apply>(op: Op, apply: A) -> Option<A::Output> {
    Some(match op {
        Op::Setp { compare, combine, ftz, ty } => {
            let answer = answer(compare, combine);
            if !ty.is_float() {
                let key = order_key(ty);
                return Some(apply.apply(move |[a, b, c, _]| answer(order(key(a), key(b)), c)));
            }
            specialise!(apply, ty in [F32, F64], |[a, b, c, _]| {
                let value = |bits| Format::of(ty).decode(Format::of(ty).flush(ftz, bits));
                answer(order(value(a), value(b)), c)
            })
        }
        Op::SetpBoth { compare, combine, ftz, ty } => {
            let (answer, plain) = (answer(compare, combine), answer(compare, None));
            let opposite = self::answer(Compare::Eq, combine);
            apply.apply(move |[a, b, c, _]| {
                let order = |shift| order_as(ty, ftz, a >> shift, b >> shift);
                let second = match ty {
                    F16x2 | Bf16x2 => answer(order(16), c),
                    _ => opposite(if plain(order(0), 0) == 0 { EQUAL } else { LESS }, c),
                };
                answer(order(0), c) | second << 1
            })
        }
        Op::Set { compare, combine, ftz, to, ty } => {
            let answer = answer(compare, combine);
            let truth =
                if to.is_float() { Format::of(to).encode(1.0, Round::Rn) } else { to.mask() };
            apply.apply(move |[a, b, c, _]| {
                let result = |shift| truth * answer(order_as(ty, ftz, a >> shift, b >> shift), c);
                if matches!(ty, F16x2 | Bf16x2) {
                    join(&[0, 16].map(result), 16)
                } else {
                    result(0)
                }
            })
        }
        Op::Slct { ftz, ty, by } => apply.apply(move |[a, b, c, _]| {
            (if order_as(by, ftz, c, 0) & (EQUAL | GREATER) != 0 { a } else { b }) & ty.mask()
        }),
        Op::Testp { class, ty } => apply.apply(move |[a, ..]| {
            let format = Format::of(ty);
            let (value, subnormal) = (format.decode(a), format.flush(true, a) != a & ty.mask());
            u64::from(match class {
                FloatClass::Finite => value.is_finite(),
                FloatClass::Infinite => value.is_infinite(),
                FloatClass::Number => !value.is_nan(),
                FloatClass::NotANumber => value.is_nan(),
                // PTX counts zeros as normal.
                FloatClass::Normal => value.is_finite() && !subnormal,
                FloatClass::Subnormal => subnormal,
            })
        }),
        _ => return None,
    })
}

#[inline]
fn order<T: PartialOrd>(a: T, b: T) -> u64 {
    let when = |holds: bool, outcome: u64| u64::from(holds) * outcome;
    let ordered = when(a < b, LESS) | when(a == b, EQUAL) | when(a > b, GREATER);
    ordered | when(ordered == 0, UNORDERED)
}

/// The [`order`] of two values of any type, or of the low halves of two pairs.
fn order_as(ty: Type, ftz: bool, a: u64, b: u64) -> u64 {
    if !ty.is_float() {
        return order(order_key(ty)(a), order_key(ty)(b));
    }
    let value = |bits| Format::of(ty).decode(Format::of(ty).flush(ftz, bits));
    order(value(a), value(b))
}

/// The result, from the sources' [`order`] and the further predicate.
fn answer(compare: Compare, combine: Option<BoolOp>) -> impl Fn(u64, u64) -> u64 + Copy {
    use Compare::*;
    let ordered = match compare {
        Eq | Equ => EQUAL,
        Ne | Neu => LESS | GREATER,
        Lt | Lo | Ltu => LESS,
        Le | Ls | Leu => LESS | EQUAL,
        Gt | Hi | Gtu => GREATER,
        Ge | Hs | Geu => GREATER | EQUAL,
        Num => LESS | EQUAL | GREATER,
        Nan => 0,
    };
    let unordered = matches!(compare, Equ | Neu | Ltu | Leu | Gtu | Geu | Nan);
    let accepted = if unordered { ordered | UNORDERED } else { ordered };
    let (if_false, if_true) = match combine {
        None => (accepted, accepted),
        Some(BoolOp::And) => (0, accepted),
        Some(BoolOp::Or) => (accepted, u64::MAX),
        Some(BoolOp::Xor) => (accepted, !accepted),
    };
    move |order, c| u64::from(order & (if c & 1 == 1 { if_true } else { if_false }) != 0)
}
