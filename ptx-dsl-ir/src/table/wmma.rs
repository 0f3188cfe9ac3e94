//! A warp's products of matrices that it loads and stores whole.

use super::*;

macro_rules! wmma_rows { ([$next:ident $($rest:ident)*] $($rows:tt)*) => { $next! { [$($rest)*] $($rows)*
    /// `{d}, [a]{, stride}` loads a matrix. The stride counts elements, and is dense by default.
    WmmaLoad "wmma.load" {
        matrix: WmmaMatrix => "sync.aligned", by_columns: bool = "col|row", shape: WmmaShape,
        space: Space, ty: WmmaElement,
    } => {
        let fragment = WmmaFragment { shape, matrix, ty };
        moving([whole(dst, fragment), address(space)], fragment, space).reads(space)
    };
    /// `[a], {d}{, stride}` stores the sums.
    WmmaStore "wmma.store.d.sync.aligned" {
        by_columns: bool = "col|row", shape: WmmaShape, space: Space, ty: WmmaElement,
    } => {
        let fragment = WmmaFragment { shape, matrix: WmmaMatrix::C, ty };
        moving([address(space), whole(src, fragment)], fragment, space).writes(space)
    };
    /// `{d}, {a}, {b}, {c}` is `D = A * B + C`, with the layouts that A and B were loaded in.
    WmmaMma "wmma.mma.sync.aligned" {
        a_by_columns: bool = "col|row", b_by_columns: bool = "col|row", product: WmmaProduct,
        round: Option<Round>, satfinite: bool,
    } => {
        let [a, b, c] = [WmmaMatrix::A, WmmaMatrix::B, WmmaMatrix::C].map(|it| product.fragment(it));
        let form = form([whole(dst, c), whole(src, a), whole(src, b), whole(src, c)]);
        multiplying(form, product.product(), satfinite, round).needs(wmma_requirement(a))
    };
}}}
pub(super) use wmma_rows;

pub(super) fn whole(role: fn(Type) -> Slot, fragment: WmmaFragment) -> Slot {
    let ty = match fragment.ty {
        WmmaElement::F16 => F16x2,
        WmmaElement::F32 => F32,
        WmmaElement::F64 => F64,
        _ => B32,
    };
    role(ty).in_register().shaped(Shape::Vector(fragment.registers() as u8))
}

pub(super) fn moving(operands: [Slot; 2], fragment: WmmaFragment, space: Space) -> Form {
    form(operands)
        .operand_if(true, src(U32).optional())
        .only(fragment.exists(), "it does not have this shape for this type")
        .spaces(space, &[Generic, Global, Shared])
        .needs(wmma_requirement(fragment))
        .convergent()
}

pub(super) fn wmma_requirement(WmmaFragment { shape, ty, .. }: WmmaFragment) -> Requirement {
    match (shape, ty) {
        (WmmaShape::OfTf32 | WmmaShape::OfF64, _) | (_, WmmaElement::Bf16) => {
            ptx(7, 0).on(Sm80, "multiply factors of `f16`")
        }
        (_, WmmaElement::F16 | WmmaElement::F32) => ptx(6, 3),
        _ => ptx(6, 3).on(Sm75, "multiply with `dp4a`"),
    }
}
