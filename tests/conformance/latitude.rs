//! Where PTX leaves a result open, and how far the two sides may then differ.

use crate::values::Format;
use ptx_dsl_ir::Type::{self, *};
use ptx_dsl_ir::{Op, Precision};
use std::f64::consts::PI;

/// Whether each element has the same bits on both sides, or is a NaN on both.
pub fn same_but_for_nans(ty: Type, ours: u64, theirs: u64) -> bool {
    agree_by_element(ty, ours, theirs, |_, _, _| false)
}

/// The same, or `close(index, ours, theirs)` holds.
fn agree_by_element(
    ty: Type,
    ours: u64,
    theirs: u64,
    close: impl Fn(u32, f64, f64) -> bool,
) -> bool {
    let Some(format) = Format::of(ty) else { return ours == theirs };
    (0..ty.bits() / format.bits()).all(|index| {
        let bits = [ours, theirs].map(|bits| format.element(bits, index));
        let [a, b] = bits.map(|bits| format.decode(bits));
        bits[0] == bits[1] || (a.is_nan() && b.is_nan()) || close(index, a, b)
    })
}

/// Whether PTX allows both of two different results of a pure instruction.
pub fn allows(op: Op, sources: [u64; 4], ours: u64, theirs: u64) -> bool {
    let form = op.form();
    let ty = form.operands[0].ty;
    match (op, Format::of(ty)) {
        (Op::Div { .. } | Op::Rem { .. }, _) => sources[1] & ty.mask() == 0,
        (Op::Fns, _) => sources[1] as u32 > 31,
        (Op::Mov { .. } | Op::Selp { .. } | Op::Slct { .. }, _) | (_, None) => false,
        (_, Some(format)) if form.approximate => {
            agree_by_element(ty, ours, theirs, |index, ours, theirs| {
                let source = format.decode(format.element(sources[0], index));
                is_close(op, format, source, ours, theirs)
            })
        }
        _ => same_but_for_nans(ty, ours, theirs),
    }
}

/// The simulator rounds an approximation's exact result, so it is half an ulp from that.
fn is_close(op: Op, format: Format, x: f64, ours: f64, theirs: f64) -> bool {
    if matches!(op, Op::Sin { .. } | Op::Cos { .. }) && x.is_finite() && x.abs() > 100.0 * PI {
        return true;
    }
    // An error may carry a result past the greatest float, or below the least normal one.
    let limit = 2.0 * (2.0 / format.least_normal());
    let [ours, theirs] = [ours, theirs].map(|value| value.clamp(-limit, limit));
    let gap =
        if flushes(op) && (ours == 0.0 || theirs == 0.0) { format.least_normal() } else { 0.0 };
    let ulp = format.ulp(ours);
    ours != theirs && (ours - theirs).abs() - gap <= bound(op, x, ours.abs(), ulp) + ulp / 2.0
}

fn flushes(op: Op) -> bool {
    matches!(
        op,
        Op::DivFloat { ftz: true, .. } | Op::Rcp { ftz: true, .. } | Op::Ex2 { ftz: true, .. }
    )
}

/// The manual's bound on the absolute error for the source `x` and a result of this size.
fn bound(op: Op, x: f64, size: f64, ulp: f64) -> f64 {
    let power = f64::exp2;
    match op {
        // The manual gives none for f64. With `.ftz`, only 20 bits of the fraction are kept.
        Op::Rcp { ty: F64, .. } | Op::Rsqrt { ftz: true, ty: F64 } => size * power(-19.0),
        Op::Rsqrt { ty: F64, .. } | Op::DivFloat { .. } | Op::Ex2 { ty: F32, .. } => 2.0 * ulp,
        Op::Rcp { .. } => ulp,
        Op::Sqrt { precision: Precision::Approx, .. } => size * power(-23.0),
        Op::Rsqrt { .. } => size * power(-22.9),
        Op::Ex2 { ty: F16 | F16x2, .. } => (size * power(-9.9)).max(ulp),
        Op::Ex2 { .. } => size * power(-7.0),
        Op::Lg2 { .. } => size.max(1.0) * power(-22.0),
        Op::Sin { .. } | Op::Cos { .. } => power(if x.abs() <= 2.0 * PI { -20.5 } else { -14.7 }),
        Op::Tanh { ty: F32 } => size * power(-11.0),
        Op::Tanh { ty: F16 | F16x2 } => power(-10.987),
        Op::Tanh { .. } => power(-8.0),
        _ => panic!("`{op}` is approximate, but has no bound"),
    }
}
