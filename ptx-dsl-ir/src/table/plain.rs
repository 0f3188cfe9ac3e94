//! Short constructors for the usual forms.

use super::*;

/// `.rn` on a float also stops ptxas from fusing the operation with its neighbour.
const fn nearest(ty: Type) -> Option<Round> {
    if ty.is_float() { Some(Round::Rn) } else { None }
}

impl Op {
    /// A wrapping integer sum, or a float sum that is never fused.
    pub const fn add(ty: Type) -> Self {
        Self::Add { round: nearest(ty), ftz: false, sat: false, ty }
    }

    /// A wrapping integer difference, or a float difference that is never fused.
    pub const fn sub(ty: Type) -> Self {
        Self::Sub { round: nearest(ty), ftz: false, sat: false, ty }
    }

    /// A wrapping integer product, or a float product that is never fused.
    pub const fn mul(ty: Type) -> Self {
        if ty.is_float() {
            Self::MulFloat { round: nearest(ty), ftz: false, sat: false, ty }
        } else {
            Self::mul_lo(ty)
        }
    }

    /// `mul.lo`
    pub const fn mul_lo(ty: Type) -> Self {
        Self::Mul { mode: MulMode::Lo, ty }
    }

    /// `mul.hi`
    pub const fn mul_hi(ty: Type) -> Self {
        Self::Mul { mode: MulMode::Hi, ty }
    }

    /// `mul.wide`, whose sources have type `ty`.
    pub const fn mul_wide(ty: Type) -> Self {
        Self::Mul { mode: MulMode::Wide, ty }
    }

    /// `mad.lo`
    pub const fn mad_lo(ty: Type) -> Self {
        Self::Mad { mode: MulMode::Lo, ty }
    }

    /// `fma.rn`
    pub const fn fma(ty: Type) -> Self {
        Self::Fma { round: Round::Rn, ftz: false, sat: false, relu: false, ty }
    }

    /// An integer quotient, or a correctly rounded float one.
    pub const fn div(ty: Type) -> Self {
        if ty.is_float() {
            Self::DivFloat { precision: Precision::Rn, ftz: false, ty }
        } else {
            Self::Div { ty }
        }
    }

    /// `sqrt.rn`
    pub const fn sqrt(ty: Type) -> Self {
        Self::Sqrt { precision: Precision::Rn, ftz: false, ty }
    }

    /// `abs`
    pub const fn abs(ty: Type) -> Self {
        Self::Abs { ftz: false, ty }
    }

    /// `neg`
    pub const fn neg(ty: Type) -> Self {
        Self::Neg { ftz: false, ty }
    }

    /// `min`
    pub const fn min(ty: Type) -> Self {
        Self::Min { ftz: false, nan: false, ty }
    }

    /// `max`
    pub const fn max(ty: Type) -> Self {
        Self::Max { ftz: false, nan: false, ty }
    }

    /// `setp`
    pub const fn setp(compare: Compare, ty: Type) -> Self {
        Self::Setp { compare, combine: None, ftz: false, ty }
    }

    /// A conversion that rounds as Rust's `as` does: towards zero into an integer, else to nearest.
    pub const fn cvt(to: Type, from: Type) -> Self {
        let exact = from.is_float() && (to.bits() > from.bits() || to as u8 == from as u8);
        let round = match (to.is_float(), from.is_float()) {
            (false, true) => Some(Round::Rzi),
            (true, _) if !exact => Some(Round::Rn),
            _ => None,
        };
        Self::cvt_rounding(round, to, from)
    }

    /// A conversion with this rounding mode.
    pub const fn cvt_rounding(round: Option<Round>, to: Type, from: Type) -> Self {
        Self::Cvt { round, ftz: false, sat: false, satfinite: false, relu: false, to, from }
    }

    /// A weak load of one value.
    pub const fn ld(space: Space, ty: Type) -> Self {
        Self::load(None, None, space, None, ty)
    }

    /// A weak load of a vector.
    pub const fn ld_vector(space: Space, vector: Option<Vector>, ty: Type) -> Self {
        Self::load(None, None, space, vector, ty)
    }

    /// A load with no cache modifiers.
    pub const fn load(
        semantics: Option<Semantics>,
        scope: Option<Scope>,
        space: Space,
        vector: Option<Vector>,
        ty: Type,
    ) -> Self {
        let (cache, nc, eviction, hint, prefetch) = (None, false, None, false, None);
        Self::Ld { semantics, scope, space, cache, nc, eviction, hint, prefetch, vector, ty }
    }

    /// A weak store of one value.
    pub const fn st(space: Space, ty: Type) -> Self {
        Self::store(None, None, space, None, ty)
    }

    /// A weak store of a vector.
    pub const fn st_vector(space: Space, vector: Option<Vector>, ty: Type) -> Self {
        Self::store(None, None, space, vector, ty)
    }

    /// A store with no cache modifiers.
    pub const fn store(
        semantics: Option<Semantics>,
        scope: Option<Scope>,
        space: Space,
        vector: Option<Vector>,
        ty: Type,
    ) -> Self {
        Self::St { semantics, scope, space, cache: None, eviction: None, hint: false, vector, ty }
    }

    /// A relaxed atomic at `.gpu` scope.
    pub const fn atom(space: Space, operation: AtomicOp, ty: Type) -> Self {
        let noftz = matches!(ty, F16 | F16x2 | Bf16 | Bf16x2);
        Self::Atom { semantics: None, scope: None, space, operation, noftz, ty }
    }

    /// `mbarrier.arrive.shared.b64`, with or without `.expect_tx`.
    pub const fn mbarrier_arrive(expect_tx: bool) -> Self {
        let (semantics, scope) = (None, None);
        Self::MbarrierArrive { expect_tx, no_complete: false, semantics, scope, space: Shared }
    }
}
