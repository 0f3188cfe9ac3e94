//! The hardware's approximations of `f32` functions, at one or two instructions each.
//!
//! All but [`tanh`] treat subnormal arguments and results as zero. They are never folded, and the
//! simulator's results are within the same bounds, but are not the GPU's bits.

use crate::{Val, lit};
use ptx_dsl_ir::Type::F32;
use ptx_dsl_ir::{Op, Precision::Approx};
use std::f32::consts::{LN_2, LOG2_E};

macro_rules! instructions {
    ($($(#[$doc:meta])* $name:ident($($arg:ident),*) = $op:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name($($arg: Val<f32>),*) -> Val<f32> {
            Val::compute($op, &[$($arg.raw()),*])
        }
    )*};
}

instructions! {
    /// 2 to the power of `x`, within 2 ulp. PTX: `ex2.approx.ftz`.
    exp2(x) = Op::Ex2 { ftz: true, ty: F32 };
    /// The logarithm to base 2, within 2^-22: absolute for `x` in 0.5..2, else relative.
    /// PTX: `lg2.approx.ftz`.
    log2(x) = Op::Lg2 { ftz: true, ty: F32 };
    /// The sine, within 2^-20.5 for `x` up to 2π, and worse beyond. PTX: `sin.approx.ftz`.
    sin(x) = Op::Sin { ftz: true, ty: F32 };
    /// The cosine, within 2^-20.5 for `x` up to 2π, and worse beyond. PTX: `cos.approx.ftz`.
    cos(x) = Op::Cos { ftz: true, ty: F32 };
    /// The hyperbolic tangent, within a relative 2^-11. PTX: `tanh.approx`.
    tanh(x) = Op::Tanh { ty: F32 };
    /// The square root, within a relative 2^-23. PTX: `sqrt.approx.ftz`.
    sqrt(x) = Op::Sqrt { precision: Approx, ftz: true, ty: F32 };
    /// `1 / sqrt(x)`, within a relative 2^-22.9. PTX: `rsqrt.approx.ftz`.
    rsqrt(x) = Op::Rsqrt { ftz: true, ty: F32 };
    /// `1 / x`, within 1 ulp. PTX: `rcp.approx.ftz`.
    recip(x) = Op::Rcp { precision: Approx, ftz: true, ty: F32 };
    /// `a / b`, within 2 ulp, but zero if `|b|` is above 2^126. PTX: `div.approx.ftz`.
    div(a, b) = Op::DivFloat { precision: Approx, ftz: true, ty: F32 };
}

/// e to the power of `x`, within `2 + 1.2 |x|` ulp. PTX: `mul` and `ex2.approx.ftz`.
#[track_caller]
pub fn exp(x: Val<f32>) -> Val<f32> {
    exp2(x * lit(LOG2_E))
}

/// The natural logarithm, within 2^-21: absolute for `x` in 0.5..2, else relative.
/// PTX: `lg2.approx.ftz` and `mul`.
#[track_caller]
pub fn ln(x: Val<f32>) -> Val<f32> {
    log2(x) * lit(LN_2)
}
