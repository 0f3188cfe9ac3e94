//! Arithmetic that only CUDA's intrinsics and inline assembly ask for.

use super::*;

macro_rules! intrinsic_rows { ([$next:ident $($rest:ident)*] $($rows:tt)*) => { $next! { [$($rest)*] $($rows)*
    /// a + b, which sets the carry flag.
    AddCc "add.cc" { ty: Type } => carried(binary(ty), ty);
    /// a + b plus the carry flag, which `cc` sets anew.
    Addc "addc" { cc: bool, ty: Type } => carried(binary(ty), ty);
    /// a - b, which sets the carry flag.
    SubCc "sub.cc" { ty: Type } => carried(binary(ty), ty);
    /// a - b less the borrow in the carry flag, which `cc` sets anew.
    Subc "subc" { cc: bool, ty: Type } => carried(binary(ty), ty);
    /// Half of a * b, plus c, which sets the carry flag.
    MadCc "mad" { high: bool = "hi|lo" => "cc", ty: Type } => carried(ternary(ty), ty);
    /// Half of a * b, plus c and the carry flag, which `cc` sets anew.
    Madc "madc" { high: bool = "hi|lo", cc: bool, ty: Type } => carried(ternary(ty), ty);

    /// The high or low 32 of the 48 bits of a * b, where each has 24.
    Mul24 "mul24" { high: bool = "hi|lo", ty: Type } => binary(ty).types(ty, WORDS);
    /// The same plus c.
    Mad24 "mad24" { high: bool = "hi|lo", ty: Type } => ternary(ty).types(ty, WORDS);
    /// |a - b| + c.
    Sad "sad" { ty: Type } => ternary(ty).types(ty, INTEGERS);
    /// |a - b| for each byte or, with `add`, c plus the sum of those.
    Vabsdiff4 "vabsdiff4" { to: Type, a: Type, b: Type, add: bool } => video(to, a, b);
    /// The same for each half.
    Vabsdiff2 "vabsdiff2" { to: Type, a: Type, b: Type, add: bool } => video(to, a, b);
    /// a + b for each half.
    AddHalves "add" { signed: bool = "s16x2|u16x2" } => halves();
    /// The lesser of a and b for each half. `relu` raises it to 0.
    MinHalves "min" { relu: bool, signed: bool = "s16x2|u16x2" } => halves().only(signed || !relu, RELU);
    /// The greater of a and b for each half. `relu` raises it to 0.
    MaxHalves "max" { relu: bool, signed: bool = "s16x2|u16x2" } => halves().only(signed || !relu, RELU);
    /// The lesser of a and b, raised to 0.
    MinRelu "min.relu.s32" => binary(S32).needs(DYNAMIC_PROGRAMMING);
    /// The greatest of a, b and 0.
    MaxRelu "max.relu.s32" => binary(S32).needs(DYNAMIC_PROGRAMMING);
    /// The lesser of |a| and |b|, with the sign of a * b.
    MinMagnitude "min" { ftz: bool, nan: bool = "NaN" => "xorsign.abs", ty: Type } => magnitude(ftz, nan, ty);
    /// The greater of |a| and |b|, with the sign of a * b.
    MaxMagnitude "max" { ftz: bool, nan: bool = "NaN" => "xorsign.abs", ty: Type } => magnitude(ftz, nan, ty);

    /// The place of the c-th one in a from bit b on, downwards if c is negative, or all ones.
    Fns "fns.b32" => form([dst(B32), src(B32), src(U32), src(S32)]);
    /// b ones from bit a up.
    Bmsk "bmsk" { wrap: bool = "wrap|clamp" => "b32" } => binary(B32).needs(ptx(7, 6));
    /// Extends the low b bits of a.
    Szext "szext" { wrap: bool = "wrap|clamp", ty: Type } =>
        form([dst(ty), src(ty), src(U32)]).types(ty, WORDS).needs(ptx(7, 6));
    /// 1 if a is 0, else 0.
    Cnot "cnot" { ty: Type } => unary(ty).types(ty, &[B16, B32, B64]);
    /// The four bytes of b:a in a pattern that the low two bits of c select.
    PrmtPattern "prmt.b32" { pattern: BytePattern } => ternary(B32);
    /// a if c >= 0, else b.
    Slct "slct" { ftz: bool, ty: Type, by: Type } =>
        flushing(binary(ty).operand_if(true, src(by)), ftz, by).types(ty, VALUES).types(by, &[S32, F32]);
    /// Like `setp`, but true is 1.0 in a float and all ones in an integer. Pairs compare by halves.
    Set "set" { compare: Compare, combine: Option<BoolOp>, ftz: bool, to: Type, ty: Type } =>
        comparison(dst(to), compare, combine, ftz, ty)
            .types(to, match ty {
                F16 => &[F16, Bf16, U16, S16, U32, S32],
                Bf16 => &[Bf16, U16, S16, U32, S32],
                F16x2 => &[F16x2, U32, S32],
                Bf16x2 => &[Bf16x2, U32, S32],
                _ => &[U32, S32, F16, Bf16, F32],
            })
            .only(!(ftz && to == Bf16), "bf16 refuses `.ftz`")
            .needs_if(to == Bf16, HOPPER_BF16)
            .needs_if(is_half(ty) && to != ty, ptx(6, 5));
    /// `p|q, a, b{, c}`: like `setp`, and q is for the opposite comparison or for the high halves.
    SetpBoth "setp" { compare: Compare, combine: Option<BoolOp>, ftz: bool, ty: Type } =>
        comparison(dst(Pred).shaped(Shape::Pair).or_sink(), compare, combine, ftz, ty)
            .only(!matches!(ty, F16 | Bf16), "one 16-bit float gives one predicate");
}}}
pub(super) use intrinsic_rows;

pub(super) const WORDS: &[Type] = &[U32, S32];
pub(super) const RELU: &str = "`.relu` needs a signed type";
pub(super) const DYNAMIC_PROGRAMMING: Requirement = ptx(8, 0).on(Sm90, "take one step at a time");

/// The flag is an operand that is not written, so nothing may be merged or dropped.
pub(super) fn carried(form: Form, ty: Type) -> Form {
    form.types(ty, &[U32, S32, U64, S64]).volatile()
}

pub(super) fn magnitude(ftz: bool, nan: bool, ty: Type) -> Form {
    extreme(ftz, nan, ty)
        .types(ty, &[F16, F16x2, Bf16, Bf16x2, F32])
        .needs(ptx(7, 2).on(Target::Sm86, "use `abs` and `copysign`"))
}

pub(super) fn halves() -> Form {
    form([dst(B32), src(B32), src(B32)].map(Slot::in_register)).needs(DYNAMIC_PROGRAMMING)
}

pub(super) fn comparison(
    result: Slot,
    compare: Compare,
    combine: Option<BoolOp>,
    ftz: bool,
    ty: Type,
) -> Form {
    flushing(form([result, src(ty), src(ty)]), ftz, ty)
        .operand_if(combine.is_some(), src(Pred))
        .types(ty, if is_half(ty) { FLOATS } else { VALUES })
        .only(compares(compare, ty), "this type does not take this comparison")
        .needs_if(is_brain(ty), HOPPER_BF16)
}

pub(super) fn video(to: Type, a: Type, b: Type) -> Form {
    let form = form([dst(to), src(a), src(b), src(to)].map(Slot::in_register));
    form.types(to, WORDS).types(a, WORDS).types(b, WORDS)
}
