//! Division and remainder: by a constant as a multiplication by its reciprocal, and otherwise in 32
//! bits whenever the numbers turn out to be small.
//!
//! The method for constants is that of Granlund and Montgomery, "Division by Invariant Integers using
//! Multiplication" (1994).

use crate::ssa::Arithmetic::*;
use crate::ssa::{Binary, Cfg, Class, Folder, Function, InstructionId, Kind, Scope, Value};
use ptx_dsl_ir::{Compare, Op};
use std::mem;

pub(super) fn by_constant(folder: &mut Folder<'_>, id: InstructionId) -> Option<Value> {
    let instruction = &folder.function.instructions[id];
    let Kind::Op(op) = instruction.kind else { return None };
    let Binary { kind: kind @ (Div | Rem), signed, left, right } =
        folder.function.binary_of(op, &instruction.args)?
    else {
        return None;
    };
    let class = folder.function.class(left);
    let quotient = match folder.function.as_constant(right) {
        // This lets a quotient and a remainder share one division.
        None if kind == Rem && class == Class::B64 => folder.binary(Div, signed, left, right),
        None | Some(0) => return None,
        Some(divisor) if signed => {
            signed_quotient(folder, left, class.integer(true).extend(divisor) as i64)
        }
        Some(divisor) => unsigned_quotient(folder, left, divisor),
    };
    if kind == Div {
        return Some(quotient);
    }
    let multiple = folder.binary(Mul, false, quotient, right);
    Some(folder.binary(Sub, false, left, multiple))
}

/// A 64-bit division is a long subroutine, which most indices do not need.
pub(super) fn add_narrow_paths(function: &mut Function) {
    for mut block in Cfg::new(function).order {
        let terminator = mem::take(&mut function.blocks[block].terminator);
        for id in mem::take(&mut function.blocks[block].instructions) {
            let instruction = &function.instructions[id];
            if matches!(instruction.kind, Kind::Op(Op::Div { ty }) if ty.bits() == 64) {
                let (scope, location) = (&mut Scope::default(), instruction.location);
                let mut folder = Folder { function, scope, block, location };
                divide_by_size(&mut folder, id);
                block = folder.block;
            } else {
                function.blocks[block].instructions.push(id);
            }
        }
        function.blocks[block].terminator = terminator;
    }
    function.resolve_aliases();
}

fn divide_by_size(folder: &mut Folder<'_>, id: InstructionId) {
    let instruction = folder.function.instructions[id].clone();
    let [left, right] = [0, 1].map(|index| folder.function.resolve(instruction.args[index]));
    let both = folder.binary(Or, false, left, right);
    let most = folder.function.constant(Class::B64, u32::MAX.into());
    let is_small = folder.compare(Compare::Le, both, most);
    let [narrow, wide, join] = [(); 3].map(|()| folder.function.add_block());
    folder.function.branch(folder.block, is_small, narrow, wide);

    folder.block = narrow;
    let [left, right] = [left, right].map(|value| folder.resize(value, Class::B32));
    let quotient = folder.binary(Div, false, left, right);
    let quotient = folder.resize(quotient, Class::B64);
    folder.function.jump(narrow, join, &[quotient]);

    let result = instruction.results[0];
    let copy = folder.function.add_copy(instruction);
    let quotient = folder.function.instructions[copy].results[0];
    folder.function.blocks[wide].instructions.push(copy);
    folder.function.blocks[wide].cold = Some("wide_division");
    folder.function.jump(wide, join, &[quotient]);

    let parameter = folder.function.add_parameter_like(join, result);
    folder.function.replace(result, parameter);
    folder.block = join;
}

fn unsigned_quotient(folder: &mut Folder<'_>, dividend: Value, divisor: u64) -> Value {
    if divisor.is_power_of_two() {
        return folder.with_constant(Shr, dividend, divisor.ilog2().into());
    }
    let width = folder.function.class(dividend).ty().bits();
    let (most, wide_divisor) = (u128::from(folder.facts(dividend).max), u128::from(divisor));
    // A reciprocal that is rounded up serves if its error never adds up to a whole unit.
    for shift in 0..=divisor.ilog2() {
        let one = 1u128 << (width + shift);
        let reciprocal = one.div_ceil(wide_divisor);
        if (reciprocal * wide_divisor - one) * most < one {
            let high = folder.with_constant(MulHigh, dividend, reciprocal as u64);
            return folder.with_constant(Shr, high, shift.into());
        }
    }
    // The reciprocal needs one bit more than a register has, and that bit is added separately.
    let excess = (2u128 << divisor.ilog2()) - wide_divisor;
    let high =
        folder.with_constant(MulHigh, dividend, ((excess << width) / wide_divisor + 1) as u64);
    let difference = folder.binary(Sub, false, dividend, high);
    let half = folder.with_constant(Shr, difference, 1);
    let mean = folder.binary(Add, false, half, high);
    folder.with_constant(Shr, mean, divisor.ilog2().into())
}

fn signed_quotient(folder: &mut Folder<'_>, dividend: Value, divisor: i64) -> Value {
    let class = folder.function.class(dividend);
    let (width, magnitude) = (class.ty().bits(), divisor.unsigned_abs());
    let shift = magnitude.ilog2();
    let sign = shift_signed(folder, dividend, width - 1);
    let quotient = if magnitude.is_power_of_two() {
        // A shift rounds down, so a negative dividend is raised first.
        let bias = folder.with_constant(And, sign, magnitude - 1);
        let raised = folder.binary(Add, false, dividend, bias);
        shift_signed(folder, raised, shift)
    } else {
        // Its top bit is set, so it counts as negative, which adding the dividend makes up for.
        let reciprocal = (1u128 << (width + shift)) / u128::from(magnitude) + 1;
        let reciprocal = folder.function.constant(class, reciprocal as u64);
        let high = folder.binary(MulHigh, true, dividend, reciprocal);
        let scaled = folder.binary(Add, false, high, dividend);
        let floor = shift_signed(folder, scaled, shift);
        folder.binary(Sub, false, floor, sign)
    };
    let zero = folder.function.constant(class, 0);
    if divisor < 0 { folder.binary(Sub, false, zero, quotient) } else { quotient }
}

fn shift_signed(folder: &mut Folder<'_>, value: Value, bits: u32) -> Value {
    let bits = folder.function.constant(Class::B32, bits.into());
    folder.binary(Shr, true, value, bits)
}
