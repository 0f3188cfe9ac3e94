//! Prefetches and cache policies, none of which changes a result.

use super::*;

macro_rules! cache_rows { ([$next:ident $($rest:ident)*] $($rows:tt)*) => { $next! { [$($rest)*] $($rows)*
    /// Brings the line at `[a]` into a cache.
    Prefetch "prefetch" { space: Space, level: CacheLevel } => {
        let has_priority = level > CacheLevel::L2;
        form([address(space)])
            .spaces(space, if has_priority { &[Generic, Global] } else { &[Generic, Global, Space::Local] })
            .needs_if(has_priority, CACHE_HINTS)
            .volatile()
    };
    /// Brings the line at `[a]` into the cache for uniform loads.
    PrefetchUniform "prefetchu.L1" => form([address(Generic)]).volatile();
    /// `[global], bytes{, policy}` brings a multiple of 16 bytes into L2.
    BulkPrefetch "cp.async.bulk.prefetch.L2.global" { hint: bool = "L2::cache_hint" } =>
        bulk_prefetch(form([address(Global), src(U32)]), hint);
    /// `[map, {coordinates}]{, {offsets}}{, policy}` brings what a load would read into L2.
    TensorPrefetch "cp.async.bulk.prefetch.tensor" {
        rank: Rank => "L2.global", im2col: bool, hint: bool = "L2::cache_hint",
    } => {
        let form = form([tensor(rank)]).operand_if(im2col, filter_offsets(rank));
        of_images(bulk_prefetch(form, hint), rank, im2col)
    };

    /// `policy{, fraction}` gives that share of the accesses the first priority, and the rest the
    /// second.
    PolicyOfFraction "createpolicy.fractional" { primary: Priority, secondary: Option<Priority> => "b64" } =>
        policy(form([dst(B64), src(F32).optional()]), secondary);
    /// `policy, [a], first, total` gives the first bytes at a the first priority, and those around
    /// them the second.
    PolicyOfRange "createpolicy.range" { space: Space, primary: Priority, secondary: Option<Priority> => "b64" } =>
        policy(form([dst(B64), address(space), src(U32), src(U32)]), secondary)
            .spaces(space, &[Generic, Global]);
    /// The policy for an access property of CUDA's.
    PolicyOfProperty "createpolicy.cvt.L2.b64" => policy(unary(B64), None);
}}}
pub(super) use cache_rows;

pub(super) fn bulk_prefetch(form: Form, hint: bool) -> Form {
    hinted(form.needs(ptx(8, 0).on(Sm90, "prefetch line by line")), hint).volatile()
}

pub(super) fn policy(form: Form, secondary: Option<Priority>) -> Form {
    form.needs(CACHE_HINTS).only(
        matches!(secondary, None | Some(Priority::First | Priority::Unchanged)),
        "the second priority is `evict_first` or `evict_unchanged`",
    )
}

impl Op {
    /// Its `.L2::cache_hint` flag, if it can take a policy.
    pub const fn cache_hint_mut(&mut self) -> Option<&mut bool> {
        match self {
            Self::Ld { hint, .. }
            | Self::St { hint, .. }
            | Self::CpAsync { hint, .. }
            | Self::BulkLoad { hint, .. }
            | Self::BulkStore { hint }
            | Self::BulkReduce { hint, .. }
            | Self::BulkPrefetch { hint }
            | Self::TensorLoad { hint, .. }
            | Self::TensorStore { hint, .. }
            | Self::TensorReduce { hint, .. }
            | Self::TensorPrefetch { hint, .. }
            | Self::Im2colLoad { hint, .. }
            | Self::Im2colStore { hint, .. } => Some(hint),
            _ => None,
        }
    }

    /// Whether it is a `createpolicy`, whose result means something to the hardware alone.
    pub const fn creates_policy(self) -> bool {
        matches!(
            self,
            Self::PolicyOfFraction { .. } | Self::PolicyOfRange { .. } | Self::PolicyOfProperty
        )
    }
}
