//! Moves the constants that are buried in an address out to its `[register+offset]`.
//!
//! Accesses that differ by a constant then share one computation. The kernel's own arithmetic
//! stays as it is, for its other uses.

use crate::ssa::{Arithmetic, Binary, Class, Effect, Facts, Folder, InstructionId, Value};
use ptx_dsl_ir::{Shape, Type};

/// How many operations deep a constant is looked for.
const DEPTH: u32 = 7;

/// A value, and a constant to add to it with wrapping.
type Split = (Value, i64);

pub(super) fn split_offsets(folder: &mut Folder<'_>, id: InstructionId) -> Option<Value> {
    let instruction = &folder.function.instructions[id];
    if instruction.effect == Effect::Pure {
        return None;
    }
    for (index, slot) in instruction.arg_slots().into_iter().enumerate() {
        if let Shape::Address(_) = slot.shape {
            let address = folder.function.instructions[id].args[index];
            let (base, offset) = split(folder, address, DEPTH);
            let offsets = &mut folder.function.instructions[id].offsets;
            let earlier = offsets.iter().position(|&(own, _)| usize::from(own) == index);
            let earlier = earlier.map_or(0, |entry| offsets.remove(entry).1);
            let (base, offset) = i32::try_from(offset.saturating_add(earlier.into()))
                .map_or((address, earlier), |offset| (base, offset));
            let base = with_fused_scaling(folder, base).unwrap_or(base);
            let instruction = &mut folder.function.instructions[id];
            instruction.args[index] = base;
            instruction.offsets.extend((offset != 0).then_some((index as u8, offset)));
        }
    }
    None
}

/// Spells `base + index * size` in one of the two ways for which ptxas has fused instructions: with
/// `mul.wide` for a 32-bit index, even where the product was narrowed, and else with a shift.
fn with_fused_scaling(folder: &mut Folder<'_>, address: Value) -> Option<Value> {
    use Arithmetic::*;
    let sum = folder.function.as_binary(address).filter(|sum| sum.kind == Add)?;
    let narrow = folder.function.as_widened(sum.right);
    let product = narrow.unwrap_or(sum.right);
    let Binary { kind: Mul, left, right, .. } = folder.function.as_binary(product)? else {
        return None;
    };
    let scaled = if narrow.is_some() {
        let whole = Facts::apply(MulWide, folder.facts(left), folder.facts(right), Class::B64);
        whole.fits(Type::U32).then(|| folder.binary(MulWide, false, left, right))?
    } else {
        let size = folder.function.as_constant(right).filter(|size| size.is_power_of_two())?;
        let is_wide = folder.function.class(left) == Class::B64;
        is_wide.then(|| folder.with_constant(Shl, left, size.ilog2().into()))?
    };
    Some(folder.binary(Add, false, sum.left, scaled))
}

fn split(folder: &mut Folder<'_>, value: Value, depth: u32) -> Split {
    let ty = folder.function.class(value).integer(true);
    let found = depth.checked_sub(1).and_then(|depth| split_definition(folder, value, depth));
    found.map_or((value, 0), |(base, offset)| (base, ty.extend(offset as u64) as i64))
}

fn split_definition(folder: &mut Folder<'_>, value: Value, depth: u32) -> Option<Split> {
    use Arithmetic::*;
    if let Some((symbol, offset)) = folder.function.as_address(value) {
        return Some((folder.function.address(symbol, 0), offset.into()));
    } else if let Some(narrow) = folder.function.as_widened(value) {
        let (base, offset) = split_exactly(folder, narrow, depth)?;
        return Some((folder.resize(base, Class::B64), offset));
    } else if let Some(wide) = folder.function.as_truncated(value) {
        let (base, offset) = nonzero(split(folder, wide, depth))?;
        return Some((folder.resize(base, Class::B32), offset));
    }
    let Binary { kind, signed: false, left, right } = folder.function.as_binary(value)? else {
        return None;
    };
    match (kind, folder.function.as_constant(right)) {
        (Or, Some(bits)) if 64 - bits.leading_zeros() > folder.facts(left).zeros => None,
        (Add | Sub | Or, Some(bits)) => {
            let (base, offset) = split(folder, left, depth);
            let bits = if kind == Sub { bits.wrapping_neg() } else { bits };
            Some((base, offset.wrapping_add_unsigned(bits)))
        }
        (Add | Sub, None) => {
            let ((a, x), (b, y)) = (split(folder, left, depth), split(folder, right, depth));
            let offset = if kind == Sub { x.wrapping_sub(y) } else { x.wrapping_add(y) };
            (offset != 0).then(|| (folder.binary(kind, false, a, b), offset))
        }
        (Mul | MulWide, Some(factor)) | (Shl, Some(factor @ 0..64)) => {
            let (base, offset) = match kind {
                MulWide => split_exactly(folder, left, depth)?,
                _ => nonzero(split(folder, left, depth))?,
            };
            let factor = if kind == Shl { 1 << factor } else { factor };
            Some((folder.binary(kind, false, base, right), offset.wrapping_mul(factor as i64)))
        }
        _ => None,
    }
}

/// A split whose sum does not wrap, so that it survives widening.
fn split_exactly(folder: &mut Folder<'_>, value: Value, depth: u32) -> Option<Split> {
    let (base, offset) = nonzero(split(folder, value, depth))?;
    let mask = folder.function.class(value).ty().mask();
    let stays = |value, offset| {
        let facts = folder.facts(value);
        facts.min.checked_add_signed(offset).is_some()
            && facts.max.checked_add_signed(offset).is_some_and(|max| max <= mask)
    };
    (stays(base, offset) || stays(value, -offset)).then_some((base, offset))
}

fn nonzero(split: Split) -> Option<Split> {
    (split.1 != 0).then_some(split)
}
