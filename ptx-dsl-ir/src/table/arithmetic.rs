//! Integer and floating-point arithmetic.

use super::*;

macro_rules! arithmetic_rows { ([$next:ident $($rest:ident)*] $($rows:tt)*) => { $next! { [$($rest)*] $($rows)*
    /// a + b. Without a rounding mode, ptxas may fuse a float sum with a product.
    Add "add" { round: Option<Round>, ftz: bool, sat: bool, ty: Type } => sum(round, ftz, sat, ty);
    /// a - b.
    Sub "sub" { round: Option<Round>, ftz: bool, sat: bool, ty: Type } => sum(round, ftz, sat, ty);
    /// a * b on integers.
    Mul "mul" { mode: MulMode, ty: Type } => product(mode, ty);
    /// a * b + c on integers.
    Mad "mad" { mode: MulMode, ty: Type } =>
        product(mode, ty).operand_if(true, src(product_type(mode, ty)));
    /// a * b on floats.
    MulFloat "mul" { round: Option<Round>, ftz: bool, sat: bool, ty: Type } =>
        sum(round, ftz, sat, ty).types(ty, FLOATS);
    /// a * b + c on floats, rounded once.
    Fma "fma" { round: Round, ftz: bool, sat: bool, relu: bool, ty: Type } =>
        float(ternary(ty), Some(round), ftz, sat, ty)
            .types(ty, FLOATS)
            .only(!relu || (is_half(ty) && !sat), "`.relu` is for 16-bit floats, without `.sat`")
            .needs_if(relu || is_brain(ty), AMPERE_FLOATS);
    /// a / b on integers, rounded towards zero.
    Div "div" { ty: Type } => binary(ty).types(ty, INTEGERS);
    /// The remainder of a / b, with the sign of a.
    Rem "rem" { ty: Type } => binary(ty).types(ty, INTEGERS);
    /// a / b on floats.
    DivFloat "div" { precision: Precision, ftz: bool, ty: Type } =>
        inexact(binary(ty), precision, ftz, ty);
    /// The square root of a.
    Sqrt "sqrt" { precision: Precision, ftz: bool, ty: Type } =>
        inexact(unary(ty), precision, ftz, ty).only(precision != Precision::Full, FULL);
    /// 1 / a.
    Rcp "rcp" { precision: Precision, ftz: bool, ty: Type } => match (precision, ftz, ty) {
        (Precision::Approx, true, F64) => unary(ty).approximate_if(true),
        _ => inexact(unary(ty), precision, ftz, ty).only(precision != Precision::Full, FULL),
    };
    /// 1 / sqrt(a).
    Rsqrt "rsqrt.approx" { ftz: bool, ty: Type } => approximation(ty, &[F32, F64]);
    /// 2 to the power of a.
    Ex2 "ex2.approx" { ftz: bool, ty: Type } =>
        approximation(ty, &[F32, F16, F16x2, Bf16, Bf16x2])
            .only(!is_half(ty) || ftz == is_brain(ty), "bf16 needs `.ftz`, and f16 refuses it")
            .needs_if(is_half(ty), TURING_FLOATS)
            .needs_if(is_brain(ty), HOPPER_BF16);
    /// The logarithm of a to base 2.
    Lg2 "lg2.approx" { ftz: bool, ty: Type } => approximation(ty, &[F32]);
    /// The sine of a.
    Sin "sin.approx" { ftz: bool, ty: Type } => approximation(ty, &[F32]);
    /// The cosine of a.
    Cos "cos.approx" { ftz: bool, ty: Type } => approximation(ty, &[F32]);
    /// The hyperbolic tangent of a.
    Tanh "tanh.approx" { ty: Type } =>
        approximation(ty, &[F32, F16, F16x2, Bf16, Bf16x2])
            .needs(TURING_FLOATS)
            .needs_if(is_brain(ty), HOPPER_BF16);
    /// The magnitude of a.
    Abs "abs" { ftz: bool, ty: Type } => sign(ftz, ty).needs_if(is_half(ty), ptx(6, 5));
    /// -a.
    Neg "neg" { ftz: bool, ty: Type } => sign(ftz, ty);
    /// The lesser of a and b. A NaN is skipped unless `nan` is set.
    Min "min" { ftz: bool, nan: bool = "NaN", ty: Type } => extreme(ftz, nan, ty);
    /// The greater of a and b. A NaN is skipped unless `nan` is set.
    Max "max" { ftz: bool, nan: bool = "NaN", ty: Type } => extreme(ftz, nan, ty);
    /// b with the sign of a.
    Copysign "copysign" { ty: Type } => binary(ty).types(ty, &[F32, F64]);
}}}
pub(super) use arithmetic_rows;

pub(super) const INTEGERS: &[Type] = &[U16, U32, U64, S16, S32, S64];
pub(super) const FLOATS: &[Type] = &[F16, F16x2, Bf16, Bf16x2, F32, F64];
pub(super) const FULL: &str = "`.full` is for division only";
pub(super) const TURING_FLOATS: Requirement = ptx(7, 0).on(Sm75, "compute it from `ex2` in f32");
pub(super) const AMPERE_FLOATS: Requirement = ptx(7, 0).on(Sm80, "compute in f32");
pub(super) const HOPPER_BF16: Requirement = ptx(7, 8).on(Sm90, "compute in f32, or use `fma`");

pub(super) fn is_brain(ty: Type) -> bool {
    matches!(ty, Bf16 | Bf16x2)
}

pub(super) fn is_half(ty: Type) -> bool {
    matches!(ty, F16 | F16x2) || is_brain(ty)
}

pub(super) fn flushing(form: Form, ftz: bool, ty: Type) -> Form {
    form.only(!ftz || matches!(ty, F32 | F16 | F16x2), "`.ftz` is for f32 and f16")
}

pub(super) fn float(form: Form, round: Option<Round>, ftz: bool, sat: bool, ty: Type) -> Form {
    let rounds = match round {
        None => true,
        Some(Round::Rn) => ty.is_float(),
        Some(Round::Rz | Round::Rm | Round::Rp) => matches!(ty, F32 | F64),
        Some(_) => false,
    };
    flushing(form, ftz, ty)
        .only(rounds, "this type does not take this rounding mode")
        .only(!sat || matches!(ty, S32 | F32 | F16 | F16x2), "`.sat` is for s32, f32 and f16")
}

fn numeric(form: Form, ty: Type) -> Form {
    form.types(ty, if ty.is_float() { FLOATS } else { INTEGERS })
}

pub(super) fn sum(round: Option<Round>, ftz: bool, sat: bool, ty: Type) -> Form {
    float(numeric(binary(ty), ty), round, ftz, sat, ty).needs_if(is_brain(ty), HOPPER_BF16)
}

pub(super) fn product_type(mode: MulMode, ty: Type) -> Type {
    let wide = Type::integer(2 * ty.bits(), ty.is_signed());
    wide.filter(|_| mode == MulMode::Wide).unwrap_or(ty)
}

pub(super) fn product(mode: MulMode, ty: Type) -> Form {
    form([dst(product_type(mode, ty)), src(ty), src(ty)])
        .types(ty, INTEGERS)
        .only(mode != MulMode::Wide || ty.bits() < 64, "`.wide` is for 16 and 32 bits")
}

pub(super) fn inexact(form: Form, precision: Precision, ftz: bool, ty: Type) -> Form {
    let approximate = matches!(precision, Precision::Approx | Precision::Full);
    flushing(form, ftz, ty)
        .types(ty, if approximate { &[F32] } else { &[F32, F64] })
        .approximate_if(approximate)
}

pub(super) fn approximation(ty: Type, allowed: &[Type]) -> Form {
    unary(ty).types(ty, allowed).approximate_if(true)
}

pub(super) fn sign(ftz: bool, ty: Type) -> Form {
    flushing(numeric(unary(ty), ty), ftz, ty)
        .only(!ty.is_unsigned(), "it needs a signed type")
        .needs_if(is_brain(ty), AMPERE_FLOATS)
}

pub(super) fn extreme(ftz: bool, nan: bool, ty: Type) -> Form {
    flushing(numeric(binary(ty), ty), ftz, ty)
        .only(!nan || ty == F32 || is_half(ty), "`.NaN` is for f32 and 16-bit floats")
        .needs_if(nan || is_half(ty), AMPERE_FLOATS)
}
