//! Integers packed in a word, and atomics on several floats at once.

use super::*;

macro_rules! packed_rows { ([$next:ident $($rest:ident)*] $($rows:tt)*) => { $next! { [$($rest)*] $($rows)*
    /// c plus the products of the four bytes of a and b. The types give the bytes' signedness.
    Dp4a "dp4a" { a: Type, b: Type } => dot_product(a, b);
    /// c plus the products of the halves of a and the two low or high bytes of b.
    Dp2a "dp2a" { high: bool = "hi|lo", a: Type, b: Type } => dot_product(a, b);
    /// Clamps a and b to 16 bits each. a goes to the high half.
    CvtPackHalves "cvt.pack.sat" { signed: bool = "s16|u16" => "s32" } => saturating_pair();
    /// Clamps a and b, and shifts them into the low end of c. b goes lowest.
    CvtPack "cvt.pack.sat" { to: Narrow => "s32.b32" } =>
        saturating_pair().operand_if(true, src(B32));
    /// `atom` on consecutive floats in global memory. Each of them is atomic on its own.
    AtomVector "atom" {
        semantics: Option<Semantics>, scope: Option<Scope>, space: Space, operation: AtomicOp,
        noftz: bool, vector: Vector, ty: Type,
    } => {
        let count = Vector::count(Some(vector));
        let form = form([dst(ty).times(count), address(space), src(ty).times(count)]);
        let allowed = &[Semantics::Acquire, Semantics::Release, Semantics::AcqRel];
        atomic_vector(ordered(form, semantics, scope, allowed), space, operation, noftz, vector, ty)
    };
    /// `red` on consecutive floats in global memory.
    RedVector "red" {
        semantics: Option<Semantics>, scope: Option<Scope>, space: Space, operation: AtomicOp,
        noftz: bool, vector: Vector, ty: Type,
    } => {
        let form = form([address(space), src(ty).times(Vector::count(Some(vector)))]);
        let form = ordered(form, semantics, scope, &[Semantics::Release]);
        atomic_vector(form, space, operation, noftz, vector, ty)
    };
}}}
pub(super) use packed_rows;

pub(super) fn dot_product(a: Type, b: Type) -> Form {
    let sum = if a == U32 { b } else { S32 };
    form([dst(sum), src(a), src(b), src(sum)]).types(a, &[U32, S32]).types(b, &[U32, S32])
}

pub(super) fn saturating_pair() -> Form {
    form([dst(U32), src(S32), src(S32)]).needs(ptx(6, 5).on(Sm75, "clamp and shift"))
}

pub(super) fn atomic_vector(
    form: Form,
    space: Space,
    operation: AtomicOp,
    noftz: bool,
    vector: Vector,
    ty: Type,
) -> Form {
    let types: &[Type] = match operation {
        AtomicOp::Add => &[F16, F16x2, Bf16, Bf16x2, F32],
        AtomicOp::Min | AtomicOp::Max => &[F16, F16x2, Bf16, Bf16x2],
        _ => &[],
    };
    form.types(ty, types)
        .only(vector != Vector::V8 || ty.bytes() == 2, "it updates 16 bytes at most")
        .spaces(space, &[Generic, Global])
        .only(noftz == is_half(ty), NOFTZ)
        .needs(ptx(8, 1).on(Sm90, "update one element at a time"))
        .updates(space)
}
