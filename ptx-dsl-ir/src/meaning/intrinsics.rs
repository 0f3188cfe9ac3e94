//! The integer arithmetic of CUDA's intrinsics, and that with a carry.

use super::Apply;
use super::integer::{extract, fields, join, ones, permute, value};
use crate::Type::{self, *};
use crate::{BytePattern, Op};

/// `ty` is the type of the result.
pub(super) fn meaning<A: Apply>(op: Op, ty: Type, apply: A) -> Option<A::Output> {
    let mask = ty.mask();
    Some(match op {
        Op::Mul24 { high, .. } | Op::Mad24 { high, .. } => {
            let addend = if let Op::Mad24 { .. } = op { mask } else { 0 };
            apply.apply(move |[a, b, c, _]| {
                let ([a], [b]) = (fields(ty, 24, a), fields(ty, 24, b));
                (c & addend).wrapping_add_signed((a * b) >> if high { 16 } else { 0 }) & mask
            })
        }
        Op::Sad { .. } => apply.apply(move |[a, b, c, _]| {
            c.wrapping_add(value(ty, a).abs_diff(value(ty, b)) as u64) & mask
        }),
        Op::Vabsdiff4 { a, b, add, .. } => apply.apply(absolute_differences::<4>([a, b], add)),
        Op::Vabsdiff2 { a, b, add, .. } => apply.apply(absolute_differences::<2>([a, b], add)),
        Op::AddHalves { signed } => apply.apply(by_halves(signed, false, |a, b| a + b)),
        Op::MinHalves { relu, signed } => apply.apply(by_halves(signed, relu, i64::min)),
        Op::MaxHalves { relu, signed } => apply.apply(by_halves(signed, relu, i64::max)),
        Op::MinRelu => apply.apply(|[a, b, ..]| (a as i32).min(b as i32).max(0) as u64),
        Op::MaxRelu => apply.apply(|[a, b, ..]| (a as i32).max(b as i32).max(0) as u64),
        Op::Fns => apply.apply(|[a, b, c, _]| find_nth_one(a as u32, b as u32, c as i32).into()),
        Op::Bmsk { wrap } => {
            apply.apply(move |[a, b, ..]| ones(bit_count(wrap, b)) << bit_count(wrap, a) & mask)
        }
        Op::Szext { wrap, .. } => {
            apply.apply(move |[a, b, ..]| extract(ty, a, 0, bit_count(wrap, b)))
        }
        Op::Cnot { .. } => apply.apply(move |[a, ..]| (a & mask == 0).into()),
        Op::PrmtPattern { pattern } => {
            let selectors = selectors(pattern);
            apply.apply(move |[a, b, c, _]| permute([a, b, selectors[c as usize % 4], 0]))
        }
        _ => return None,
    })
}

fn bit_count(wrap: bool, bits: u64) -> u32 {
    if wrap { bits as u32 % 32 } else { (bits as u32).min(32) }
}

fn by_halves(
    signed: bool,
    relu: bool,
    combine: fn(i64, i64) -> i64,
) -> impl Fn([u64; 4]) -> u64 + Copy {
    let (ty, least) = (if signed { S32 } else { U32 }, if relu { 0 } else { i64::MIN });
    move |[a, b, ..]| {
        let (a, b) = (fields::<2>(ty, 16, a), fields::<2>(ty, 16, b));
        join(&[0, 1].map(|half| combine(a[half], b[half]).max(least) as u64), 16)
    }
}

fn absolute_differences<const N: usize>(
    types: [Type; 2],
    add: bool,
) -> impl Fn([u64; 4]) -> u64 + Copy {
    let bits = 32 / N as u32;
    move |[a, b, c, _]| {
        let (a, b) = (fields::<N>(types[0], bits, a), fields::<N>(types[1], bits, b));
        let gaps: [u64; N] = std::array::from_fn(|index| a[index].abs_diff(b[index]));
        if add { c.wrapping_add(gaps.iter().sum()) & Type::U32.mask() } else { join(&gaps, bits) }
    }
}

fn find_nth_one(bits: u32, start: u32, count: i32) -> u32 {
    let is_set = |place: &u32| bits.unbounded_shr(*place) & 1 == 1;
    let skipped = count.unsigned_abs().saturating_sub(1) as usize;
    let found = match count {
        // As on an H100; the manual says nothing of a count that cannot be negated.
        i32::MIN => Some(0),
        0 => Some(start).filter(is_set),
        1.. => (start..32).filter(is_set).nth(skipped),
        _ => (0..=start.min(31)).rev().filter(is_set).nth(skipped),
    };
    found.unwrap_or(u32::MAX)
}

/// What plain `prmt` would be given, for each value of the selector.
fn selectors(pattern: BytePattern) -> [u64; 4] {
    match pattern {
        BytePattern::Forward => [0x3210, 0x4321, 0x5432, 0x6543],
        BytePattern::Backward => [0x5670, 0x6701, 0x7012, 0x0123],
        BytePattern::RepeatByte => [0x0000, 0x1111, 0x2222, 0x3333],
        BytePattern::ClampLeft => [0x3210, 0x3211, 0x3222, 0x3333],
        BytePattern::ClampRight => [0x0000, 0x1110, 0x2210, 0x3210],
        BytePattern::RepeatHalf => [0x1010, 0x3232, 0x1010, 0x3232],
    }
}

/// The result of an instruction that uses the carry flag, and the flag after it; `None` for others.
///
/// As in the hardware, a difference adds the complement, so its flag is set unless it borrows.
pub fn with_carry(op: Op, [a, b, c]: [u64; 3], flag: bool) -> Option<(u64, bool)> {
    let product = |high: bool, ty: Type| {
        (value(ty, a).wrapping_mul(value(ty, b)) >> if high { ty.bits() } else { 0 }) as u64
    };
    let (ty, terms, carry, sets_flag) = match op {
        Op::AddCc { ty } => (ty, [a, b], false, true),
        Op::Addc { cc, ty } => (ty, [a, b], flag, cc),
        Op::SubCc { ty } => (ty, [a, !b], true, true),
        Op::Subc { cc, ty } => (ty, [a, !b], flag, cc),
        Op::MadCc { high, ty } => (ty, [product(high, ty), c], false, true),
        Op::Madc { high, cc, ty } => (ty, [product(high, ty), c], flag, cc),
        _ => return None,
    };
    let [left, right] = terms.map(|term| u128::from(term & ty.mask()));
    let sum = left + right + u128::from(carry);
    Some((sum as u64 & ty.mask(), if sets_flag { sum >> ty.bits() != 0 } else { flag }))
}
