//! Bit operations, comparisons and moves.

use super::*;

macro_rules! logic_rows { ([$next:ident $($rest:ident)*] $($rows:tt)*) => { $next! { [$($rest)*] $($rows)*
    /// a & b.
    And "and" { ty: Type } => binary(ty).types(ty, LOGICAL);
    /// a | b.
    Or "or" { ty: Type } => binary(ty).types(ty, LOGICAL);
    /// a ^ b.
    Xor "xor" { ty: Type } => binary(ty).types(ty, LOGICAL);
    /// !a.
    Not "not" { ty: Type } => unary(ty).types(ty, LOGICAL);
    /// Any function of the bits of a, b and c, given by its truth table.
    Lop3 "lop3.b32" => ternary(B32).operand_if(true, src(B32).literal());
    /// a << b, or 0 if b is the width or more.
    Shl "shl" { ty: Type } => form([dst(ty), src(ty), src(U32)]).types(ty, &[B16, B32, B64]);
    /// a >> b, with b clamped to the width.
    Shr "shr" { ty: Type } => form([dst(ty), src(ty), src(U32)])
        .types(ty, &[B16, B32, B64, U16, U32, U64, S16, S32, S64]);
    /// Shifts the 64 bits b:a by c, and keeps the half that they move towards.
    Shf "shf" { left: bool = "l|r", wrap: bool = "wrap|clamp" => "b32" } =>
        form([dst(B32), src(B32), src(B32), src(U32)]);
    /// The number of ones in a.
    Popc "popc" { ty: Type } => form([dst(U32), src(ty)]).types(ty, &[B32, B64]);
    /// The number of leading zeros in a.
    Clz "clz" { ty: Type } => form([dst(U32), src(ty)]).types(ty, &[B32, B64]);
    /// a with its bits reversed.
    Brev "brev" { ty: Type } => unary(ty).types(ty, &[B32, B64]);
    /// The place of the highest bit of a that is not a sign bit, or all ones.
    Bfind "bfind" { shiftamt: bool, ty: Type } =>
        form([dst(U32), src(ty)]).types(ty, &[U32, U64, S32, S64]);
    /// The c bits of a from bit b up.
    Bfe "bfe" { ty: Type } =>
        form([dst(ty), src(ty), src(U32), src(U32)]).types(ty, &[U32, U64, S32, S64]);
    /// b with its d bits from bit c up taken from a.
    Bfi "bfi" { ty: Type } =>
        form([dst(ty), src(ty), src(ty), src(U32), src(U32)]).types(ty, &[B32, B64]);
    /// The four bytes of b:a that the nibbles of c select.
    Prmt "prmt.b32" => ternary(B32);
    /// Compares a with b, and combines the answer with a predicate c if `combine` is given.
    Setp "setp" { compare: Compare, combine: Option<BoolOp>, ftz: bool, ty: Type } =>
        comparison(dst(Pred), compare, combine, ftz, ty)
            .only(!matches!(ty, F16x2 | Bf16x2), "a pair gives two predicates, `p|q`");
    /// Whether a is in a class of floats.
    Testp "testp" { class: FloatClass, ty: Type } =>
        form([dst(Pred), src(ty)]).types(ty, &[F32, F64]);
    /// a if c, else b.
    Selp "selp" { ty: Type } => binary(ty).operand_if(true, src(Pred)).types(ty, VALUES);
    /// Copies a register, a constant, a special register or the address of a symbol.
    Mov "mov" { ty: Type } => unary(ty).types(ty, if ty == Pred { LOGICAL } else { VALUES });
    /// Joins two halves, the low one first.
    Pack "mov" { ty: Type } => packing(ty, 2, |part| [dst(ty), src(part).times(2)]);
    /// Joins four quarters, the lowest first.
    Pack4 "mov" { ty: Type } => packing(ty, 4, |part| [dst(ty), src(part).times(4)]);
    /// Splits a value into halves, the low one first.
    Unpack "mov" { ty: Type } => packing(ty, 2, |part| [dst(part).times(2).or_sink(), src(ty)]);
    /// Splits a value into quarters, the lowest first.
    Unpack4 "mov" { ty: Type } => packing(ty, 4, |part| [dst(part).times(4).or_sink(), src(ty)]);
}}}
pub(super) use logic_rows;

pub(super) const LOGICAL: &[Type] = &[Pred, B16, B32, B64];
pub(super) const VALUES: &[Type] = &[B16, B32, B64, U16, U32, U64, S16, S32, S64, F32, F64];

pub(super) fn compares(compare: Compare, ty: Type) -> bool {
    use Compare::*;
    match compare {
        Eq | Ne => true,
        Lt | Le | Gt | Ge => !ty.is_untyped(),
        Lo | Ls | Hi | Hs => ty.is_unsigned(),
        Equ | Neu | Ltu | Leu | Gtu | Geu | Num | Nan => ty.is_float(),
    }
}

pub(super) fn packing(ty: Type, parts: u32, operands: impl Fn(Type) -> [Slot; 2]) -> Form {
    let part = Type::untyped(ty.bits() / parts);
    form(operands(part.unwrap_or(ty)))
        .only(ty.is_untyped() && part.is_some(), "it does not take this type")
}
