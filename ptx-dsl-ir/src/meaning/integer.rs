//! Integer arithmetic, bit operations and moves. `ty` is the type of the result.

use super::Apply;
use crate::Type::{self, *};
use crate::{MulMode, Op};

pub(super) fn arithmetic<A: Apply>(op: Op, ty: Type, apply: A) -> Option<A::Output> {
    let mask = ty.mask();
    Some(match op {
        Op::Add { sat: false, .. } => apply.apply(move |[a, b, ..]| a.wrapping_add(b) & mask),
        Op::Sub { sat: false, .. } => apply.apply(move |[a, b, ..]| a.wrapping_sub(b) & mask),
        Op::Add { .. } => apply.apply(|[a, b, ..]| clamp(S32, value(S32, a) + value(S32, b))),
        Op::Sub { .. } => apply.apply(|[a, b, ..]| clamp(S32, value(S32, a) - value(S32, b))),
        Op::Mul { mode, ty } => multiply_add(mode, ty, 0, mask, apply),
        Op::Mad { mode, ty } => multiply_add(mode, ty, u64::MAX, mask, apply),
        Op::Div { .. } => specialise!(apply, ty in [U32, S32], |[a, b, ..]| divide(ty, a, b).0),
        Op::Rem { .. } => specialise!(apply, ty in [U32, S32], |[a, b, ..]| divide(ty, a, b).1),
        Op::Neg { .. } => apply.apply(move |[a, ..]| a.wrapping_neg() & mask),
        Op::Abs { .. } => {
            specialise!(apply, ty in [S32], |[a, ..]| (ty.extend(a) as i64).unsigned_abs())
        }
        Op::Min { .. } => {
            let key = order_key(ty);
            apply.apply(move |[a, b, ..]| key(key(a).min(key(b))))
        }
        Op::Max { .. } => {
            let key = order_key(ty);
            apply.apply(move |[a, b, ..]| key(key(a).max(key(b))))
        }
        Op::Dp4a { a: left, b: right } => {
            apply.apply(move |[a, b, c, _]| dot(fields::<4>(left, 8, a), fields(right, 8, b), c))
        }
        Op::Dp2a { high, a: left, b: right } => apply.apply(move |[a, b, c, _]| {
            dot(fields::<2>(left, 16, a), fields(right, 8, if high { b >> 16 } else { b }), c)
        }),
        Op::CvtPackHalves { signed } => apply.apply(move |sources| pack(16, signed, sources)),
        Op::CvtPack { to } => apply.apply(move |sources| pack(to.bits(), to.is_signed(), sources)),
        _ => return bitwise(op, ty, apply),
    })
}

/// The `N` lowest fields of a word, with the signedness of `ty`.
#[inline]
pub(super) fn fields<const N: usize>(ty: Type, width: u32, word: u64) -> [i64; N] {
    let field = |index: usize| extract(ty, word, index as u32 * width, width);
    std::array::from_fn(|index| ty.extend(field(index)) as i64)
}

#[inline]
fn dot<const N: usize>(a: [i64; N], b: [i64; N], c: u64) -> u64 {
    c.wrapping_add_signed((0..N).map(|index| a[index] * b[index]).sum()) & B32.mask()
}

#[inline]
fn pack(width: u32, signed: bool, [a, b, c, _]: [u64; 4]) -> u64 {
    let least = -i32::from(signed) << (width - 1);
    let clamped = [b, a].map(|bits| (bits as i32).clamp(least, least + ones(width) as i32) as u64);
    (c << (2 * width) | join(&clamped, width)) & B32.mask()
}

/// The number that these bits stand for.
#[inline]
pub(super) fn value(ty: Type, bits: u64) -> i128 {
    if ty.is_signed() { (ty.extend(bits) as i64).into() } else { ty.extend(bits).into() }
}

/// The bits of the value of `ty` that is nearest to `number`.
#[inline]
pub(super) fn clamp(ty: Type, number: i128) -> u64 {
    let greatest = i128::from(ty.mask() >> u32::from(ty.is_signed()));
    let least = if ty.is_signed() { -greatest - 1 } else { 0 };
    number.clamp(least, greatest) as u64 & ty.mask()
}

/// Maps values of `ty` to unsigned numbers in the same order, and back again.
pub(super) fn order_key(ty: Type) -> impl Fn(u64) -> u64 + Copy {
    let (mask, sign) = (ty.mask(), u64::from(ty.is_signed()) << (ty.bits() - 1));
    move |bits| (bits ^ sign) & mask
}

/// Here `ty` is the factors' type. `addend` masks the third source, and `mask` the result.
fn multiply_add<A: Apply>(mode: MulMode, ty: Type, addend: u64, mask: u64, apply: A) -> A::Output {
    let finish = move |product: u64, c: u64| product.wrapping_add(c & addend) & mask;
    match mode {
        MulMode::Lo => apply.apply(move |[a, b, c, _]| finish(a.wrapping_mul(b), c)),
        MulMode::Wide => specialise!(apply, ty in [U32, S32], |[a, b, c, _]| {
            finish(ty.extend(a).wrapping_mul(ty.extend(b)), c)
        }),
        MulMode::Hi => specialise!(apply, ty in [U32, S32, U64], |[a, b, c, _]| {
            finish((value(ty, a).wrapping_mul(value(ty, b)) >> ty.bits()) as u64, c)
        }),
    }
}

/// The quotient and the remainder.
#[inline]
fn divide(ty: Type, a: u64, b: u64) -> (u64, u64) {
    let (a, b) = (ty.extend(a), ty.extend(b));
    let (quotient, remainder) = if b == 0 {
        (u64::MAX, u64::MAX)
    } else if ty.is_signed() {
        ((a as i64).wrapping_div(b as i64) as u64, (a as i64).wrapping_rem(b as i64) as u64)
    } else {
        (a / b, a % b)
    };
    (quotient & ty.mask(), remainder & ty.mask())
}

pub(super) fn bitwise<A: Apply>(op: Op, ty: Type, apply: A) -> Option<A::Output> {
    let mask = ty.mask();
    Some(match op {
        Op::Mov { .. } => apply.apply(move |[a, ..]| a & mask),
        Op::Selp { .. } => apply.apply(move |[a, b, c, _]| (if c & 1 == 1 { a } else { b }) & mask),
        Op::And { .. } => apply.apply(move |[a, b, ..]| a & b & mask),
        Op::Or { .. } => apply.apply(move |[a, b, ..]| (a | b) & mask),
        Op::Xor { .. } => apply.apply(move |[a, b, ..]| (a ^ b) & mask),
        Op::Not { .. } => apply.apply(move |[a, ..]| !a & mask),
        Op::Lop3 => apply.apply(look_up),
        Op::Shl { .. } => apply.apply(move |[a, b, ..]| a.unbounded_shl(b as u32) & mask),
        Op::Shr { .. } if ty.is_signed() => specialise!(apply, ty in [S32, S64], |[a, b, ..]| {
            (ty.extend(a) as i64).unbounded_shr(b as u32) as u64 & ty.mask()
        }),
        Op::Shr { .. } => apply.apply(move |[a, b, ..]| (a & mask).unbounded_shr(b as u32)),
        Op::Shf { left, wrap } => apply.apply(move |[a, b, c, _]| {
            let by = if wrap { c as u32 % 32 } else { (c as u32).min(32) };
            join(&[a, b], 32) >> (if left { 32 - by } else { by }) & B32.mask()
        }),
        Op::Popc { ty } => apply.apply(move |[a, ..]| (a & ty.mask()).count_ones().into()),
        Op::Clz { ty } => {
            apply.apply(move |[a, ..]| ((a & ty.mask()).leading_zeros() - (64 - ty.bits())).into())
        }
        Op::Brev { .. } => apply.apply(move |[a, ..]| a.reverse_bits() >> (64 - ty.bits())),
        Op::Bfind { shiftamt, ty } => apply.apply(move |[a, ..]| find_top_bit(ty, shiftamt, a)),
        Op::Bfe { .. } => {
            apply.apply(move |[a, b, c, _]| extract(ty, a, field(ty, b), field(ty, c)))
        }
        Op::Bfi { .. } => apply.apply(move |[a, b, start, length]| {
            let place = |bits: u64| bits.unbounded_shl(field(ty, start));
            let taken = place(ones(field(ty, length)));
            (place(a) & taken | b & !taken) & mask
        }),
        Op::Prmt => apply.apply(permute),
        Op::Pack { .. } => apply.apply(move |[a, b, ..]| join(&[a, b], ty.bits() / 2)),
        Op::Pack4 { .. } => apply.apply(move |parts| join(&parts, ty.bits() / 4)),
        _ => return super::intrinsics::meaning(op, ty, apply),
    })
}

#[inline]
pub(super) fn ones(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}

/// Joins parts of `width` bits, the lowest first.
#[inline]
pub(super) fn join(parts: &[u64], width: u32) -> u64 {
    parts.iter().rev().fold(0, |joined, part| joined << width | part & ones(width))
}

#[inline]
fn look_up([a, b, c, table]: [u64; 4]) -> u64 {
    let matching = |bits: u64, wanted: u32| if wanted == 0 { !bits } else { bits };
    let rows = (0..8).filter(|row| table >> row & 1 == 1);
    let terms = rows.map(|row| matching(a, row & 4) & matching(b, row & 2) & matching(c, row & 1));
    terms.fold(0, |all, term| all | term) & B32.mask()
}

fn find_top_bit(ty: Type, as_shift: bool, a: u64) -> u64 {
    let significant = if value(ty, a) < 0 { !a } else { a } & ty.mask();
    let place = significant.checked_ilog2();
    place.map_or(u32::MAX, |place| if as_shift { ty.bits() - 1 - place } else { place }).into()
}

/// The start or the length of a field. Above 255, which the manual rules out, the hardware reads
/// the low byte, but the code that ptxas makes for 64 bits reads it all.
#[inline]
fn field(ty: Type, bits: u64) -> u32 {
    if ty.bits() == 64 { bits as u32 } else { (bits as u8).into() }
}

#[inline]
pub(super) fn extract(ty: Type, a: u64, start: u32, length: u32) -> u64 {
    // Past its top, a signed source repeats its sign.
    let shifted = value(ty, a).unbounded_shr(start) as u64;
    let length = length.min(64);
    let negative = ty.is_signed() && length > 0 && shifted >> (length - 1) & 1 == 1;
    (if negative { shifted | !ones(length) } else { shifted & ones(length) }) & ty.mask()
}

#[inline]
pub(super) fn permute([a, b, selectors, _]: [u64; 4]) -> u64 {
    let bytes = join(&[a, b], 32).to_le_bytes();
    let pick = |shift: u32| {
        let selector = (selectors >> shift) as usize;
        let byte = bytes[selector & 7];
        if selector & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
    };
    u32::from_le_bytes([0, 4, 8, 12].map(pick)).into()
}
