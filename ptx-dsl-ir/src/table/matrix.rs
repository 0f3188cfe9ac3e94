//! The tensor cores, and the loads and stores of their fragments.

use super::*;

macro_rules! matrix_rows { ([$next:ident $($rest:ident)*] $($rows:tt)*) => { $next! { [$($rest)*] $($rows)*
    /// `{d}, [row]` loads matrices of 8 by 8 16-bit values. Lane `8m + i` names row i of matrix m.
    Ldmatrix "ldmatrix.sync.aligned.m8n8" { matrices: Matrices, trans: bool, space: Space => "b16" } =>
        form([dst(B32).shaped(Shape::Vector(matrices.count())), address(space)])
            .spaces(space, LOCAL)
            .needs(ptx(6, 5).on(Sm75, "load each element with `ld.shared`"))
            .reads(Shared)
            .convergent();
    /// `[row], {a}` stores what `ldmatrix` loads.
    Stmatrix "stmatrix.sync.aligned.m8n8" { matrices: Matrices, trans: bool, space: Space => "b16" } =>
        form([address(space), src(B32).in_register().shaped(Shape::Vector(matrices.count()))])
            .spaces(space, LOCAL)
            .needs(ptx(7, 8).on(Sm90, "store each pair with `st.shared`"))
            .writes(Shared)
            .convergent();
    /// `d, a` transposes a matrix of 8 by 8 16-bit values.
    Movmatrix "movmatrix.sync.aligned.m8n8.trans.b16" =>
        form([dst(B32), src(B32).in_register()])
            .needs(ptx(7, 8).on(Sm75, "transpose with shuffles"))
            .convergent();
    /// `{d}, {a}, {b}, {c}` is a warp's `D = A * B + C`.
    Mma "mma.sync.aligned" { product: Product = "row.col", satfinite: bool, round: Option<Round> } =>
        mma(product, satfinite, round);

    /// `{d}, a, b, accumulate{, sign_a, sign_b{, transpose_a, transpose_b}}` starts a warpgroup's
    /// `D = A * B + D`, with a descriptor for each of A and B. A sign is 1 or -1, and a transpose
    /// 0 or 1; see [`Product::has_signs`] and [`Product::has_transposes`].
    Wgmma "wgmma.mma_async.sync.aligned" { product: Product, satfinite: bool } =>
        wgmma(product, satfinite, src(B64)).operand_if(product.has_transposes(), FLAG);
    /// The same with `{a}` in registers, and so with no `transpose_a`.
    WgmmaFromRegisters "wgmma.mma_async.sync.aligned" { product: Product, satfinite: bool } =>
        wgmma(product, satfinite, held(src(B32).in_register(), product.a_fragment()));
    /// Orders earlier accesses to registers before the `wgmma`s that follow.
    WgmmaFence "wgmma.fence.sync.aligned" => warpgroup(form([]));
    /// Closes this warp's open `wgmma`s into a group.
    WgmmaCommitGroup "wgmma.commit_group.sync.aligned" => warpgroup(form([]));
    /// Waits for all but this many of the newest groups.
    WgmmaWaitGroup "wgmma.wait_group.sync.aligned" =>
        warpgroup(form([src(U32).literal()])).synchronises();
}}}
pub(super) use matrix_rows;

/// A sign or a transpose.
pub(super) const FLAG: Slot = src(S32).literal();

pub(super) fn held(slot: Slot, fragment: Fragment) -> Slot {
    slot.shaped(Shape::Vector(fragment.registers() as u8))
}

/// The type of the registers of C and D.
fn sums(product: Product) -> Type {
    if product.d == F16 { F16x2 } else { product.d }
}

pub(super) fn multiplying(
    form: Form,
    product: Product,
    satfinite: bool,
    round: Option<Round>,
) -> Form {
    let rounds = |round| product.a == Factor::F64 && round <= Round::Rp;
    form.only(product.types_agree(), "it does not take these types together")
        .only(!satfinite || product.a.is_integer(), "`.satfinite` is for integers")
        .only(round.is_none_or(rounds), "only `.f64` rounds, with `.rn`, `.rz`, `.rm` or `.rp`")
        .convergent()
}

pub(super) fn mma(product: Product, satfinite: bool, round: Option<Round>) -> Form {
    let factor = match product.a {
        Factor::F64 => src(F64),
        Factor::F16 => src(F16x2),
        _ => src(B32).in_register(),
    };
    let form = form([
        held(dst(sums(product)), product.d_fragment()),
        held(factor, product.a_fragment()),
        held(factor, product.b_fragment()),
        held(src(sums(product)), product.d_fragment()),
    ]);
    multiplying(form, product, satfinite, round)
        .only(product.is_for_warp(), "it does not have this shape for these types")
        .needs(mma_requirement(product))
}

fn mma_requirement(Product { m, k, d, a, .. }: Product) -> Requirement {
    match (a, m, k) {
        (Factor::F16, _, 8) | (Factor::S8 | Factor::U8, 8, _) => {
            ptx(6, 5).on(Sm75, "multiply with `fma` or `mad`")
        }
        (Factor::F64, 16, _) => ptx(7, 8).on(Sm90, "use the shape m8n8k4"),
        _ if a.is_fp8() => {
            let minor = if k == 16 || d == F16 { 7 } else { 4 };
            ptx(8, minor).on(Sm89, "convert the factors to `f16`")
        }
        _ => ptx(7, 0).on(Sm80, "use m16n8k8 with `f16`, or m8n8k16 with integers"),
    }
}

pub(super) fn warpgroup(form: Form) -> Form {
    form.needs(ptx(8, 0).on(Target::Sm90a, "multiply with `mma.sync`")).volatile().convergent()
}

pub(super) fn wgmma(product: Product, satfinite: bool, a: Slot) -> Form {
    let d = held(Slot::new(Role::Tied, Shape::Scalar, sums(product)), product.d_fragment());
    let form = form([d, a, src(B64), src(Pred)])
        .operand_if(product.has_signs(), FLAG)
        .operand_if(product.has_signs(), FLAG)
        .operand_if(product.has_transposes(), FLAG);
    warpgroup(multiplying(form, product, satfinite, None))
        .only(product.is_for_warpgroup(), "it does not have this shape for these types")
        .needs_if(product.a.is_integer() && product.a != product.b, ptx(8, 4))
        .reads(Shared)
        .asynchronous()
}
