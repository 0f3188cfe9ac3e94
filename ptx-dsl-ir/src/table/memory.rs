//! Loads, stores, atomics and fences.

use super::*;

macro_rules! memory_rows { ([$next:ident $($rest:ident)*] $($rows:tt)*) => { $next! { [$($rest)*] $($rows)*
    /// Loads from `[a]`. `nc` goes through the read-only cache; `hint` adds a cache policy operand.
    Ld "ld" {
        semantics: Option<Semantics>, scope: Option<Scope>, space: Space, cache: Option<Cache>,
        nc: bool, eviction: Option<Eviction>, hint: bool = "L2::cache_hint",
        prefetch: Option<Prefetch>, vector: Option<Vector>, ty: Type,
    } => Access { semantics, scope, space, cache, eviction, hint, vector, ty }.load(nc, prefetch);
    /// Stores b to `[a]`.
    St "st" {
        semantics: Option<Semantics>, scope: Option<Scope>, space: Space, cache: Option<Cache>,
        eviction: Option<Eviction>, hint: bool = "L2::cache_hint", vector: Option<Vector>, ty: Type,
    } => Access { semantics, scope, space, cache, eviction, hint, vector, ty }.store();
    /// Updates `[a]` with b and gives the old value; `cas` stores c if it finds b. Relaxed at
    /// `.gpu` unless told otherwise. 16-bit floats need `noftz`.
    Atom "atom" {
        semantics: Option<Semantics>, scope: Option<Scope>, space: Space, operation: AtomicOp,
        noftz: bool, ty: Type,
    } => {
        // ptxas 13.0 crashes on a bf16 atomic whose result is `_`.
        let old = if is_brain(ty) { dst(ty) } else { dst(ty).or_sink() };
        let form = form([old, address(space), src(ty)])
            .operand_if(operation == AtomicOp::Cas, src(ty))
            .needs_if(ty == B16, ptx(6, 3));
        let allowed = &[Semantics::Acquire, Semantics::Release, Semantics::AcqRel];
        atomic(ordered(form, semantics, scope, allowed), space, operation, noftz, ty)
    };
    /// An atomic update of `[a]` with b that gives nothing back.
    Red "red" {
        semantics: Option<Semantics>, scope: Option<Scope>, space: Space, operation: AtomicOp,
        noftz: bool, ty: Type,
    } => {
        let form = form([address(space), src(ty)])
            .only(!matches!(operation, AtomicOp::Cas | AtomicOp::Exch), "only `atom` exchanges");
        atomic(ordered(form, semantics, scope, &[Semantics::Release]), space, operation, noftz, ty)
    };
    /// Orders this thread's accesses; `acq_rel` unless told otherwise.
    Fence "fence" { semantics: Option<Semantics>, scope: Scope } => {
        let one_sided = matches!(semantics, Some(Semantics::Acquire | Semantics::Release));
        let two_sided = matches!(semantics, None | Some(Semantics::AcqRel | Semantics::Sc));
        fence()
            .only(one_sided || two_sided, ORDERING)
            .needs_if(one_sided, ptx(8, 6).on(Sm90, "use `fence.acq_rel`"))
            .needs_if(scope == Scope::Cluster, CLUSTERS)
    };
    /// The same as `fence.sc.cta`.
    MembarCta "membar.cta" => fence();
    /// The same as `fence.sc.gpu`.
    MembarGl "membar.gl" => fence();
    /// The same as `fence.sc.sys`.
    MembarSys "membar.sys" => fence();
    /// Orders the generic and async proxies, in one space or, with `Generic`, in all.
    FenceProxyAsync "fence.proxy.async" { space: Space = "shared::cta" } =>
        fence()
            .needs(ptx(8, 0).on(Sm90, "leave it out: only bulk copies and wgmma need it"))
            .spaces(space, &[Generic, Global, Shared, SharedCluster]);
    /// Releases this thread's earlier `mbarrier.init` to the cluster.
    FenceMbarrierInit "fence.mbarrier_init.release.cluster" =>
        fence().needs(ptx(8, 0).on(Sm90, "publish the mbarrier with a block barrier"));
}}}
pub(super) use memory_rows;

pub(super) const ORDERING: &str = "it does not take this memory ordering";
pub(super) const NOFTZ: &str = "16-bit floats need `.noftz`, and other types refuse it";
pub(super) const CACHE_HINTS: Requirement = ptx(7, 4).on(Sm80, "leave out the cache hint");

pub(super) fn fence() -> Form {
    form([]).synchronises()
}

/// An operation that takes `.relaxed` or one of `allowed`.
pub(super) fn ordered(
    form: Form,
    semantics: Option<Semantics>,
    scope: Option<Scope>,
    allowed: &[Semantics],
) -> Form {
    let form = form.needs_if(scope == Some(Scope::Cluster), CLUSTERS);
    match semantics {
        None | Some(Semantics::Relaxed) => form,
        Some(semantics) => form.only(allowed.contains(&semantics), ORDERING).synchronises(),
    }
}

pub(super) fn prefetching(form: Form, prefetch: Option<Prefetch>) -> Form {
    form.needs_if(prefetch.is_some(), ptx(7, 4).on(Sm75, CACHE_HINTS.alternative))
        .needs_if(prefetch == Some(Prefetch::Bytes256), CACHE_HINTS)
}

pub(super) fn hinted(form: Form, hint: bool) -> Form {
    form.operand_if(hint, src(B64)).needs_if(hint, CACHE_HINTS)
}

pub(super) fn atomic(form: Form, space: Space, operation: AtomicOp, noftz: bool, ty: Type) -> Form {
    let types: &[Type] = match operation {
        AtomicOp::Add => &[U32, S32, U64, F16, F16x2, Bf16, Bf16x2, F32, F64],
        AtomicOp::Min | AtomicOp::Max => &[U32, S32, U64, S64],
        AtomicOp::And | AtomicOp::Or | AtomicOp::Xor | AtomicOp::Exch => &[B32, B64],
        AtomicOp::Inc | AtomicOp::Dec => &[U32],
        AtomicOp::Cas => &[B16, B32, B64],
    };
    form.types(ty, types)
        .spaces(space, &[Generic, Global, Shared, SharedCluster])
        .only(noftz == is_half(ty), NOFTZ)
        .needs_if(ty == F16x2, ptx(6, 2))
        .needs_if(ty == F16, ptx(6, 3))
        .needs_if(is_brain(ty), ptx(7, 8).on(Sm90, "loop on a compare-and-swap"))
        .updates(space)
}

/// The modifiers that loads and stores share.
#[derive(Clone, Copy)]
pub(super) struct Access {
    pub semantics: Option<Semantics>,
    pub scope: Option<Scope>,
    pub space: Space,
    pub cache: Option<Cache>,
    pub eviction: Option<Eviction>,
    pub hint: bool,
    pub vector: Option<Vector>,
    pub ty: Type,
}

const GLOBAL_ONLY: &str = "cache hints are for global memory";

impl Access {
    pub fn load(self, nc: bool, prefetch: Option<Prefetch>) -> Form {
        use Cache::*;
        let value = dst(self.ty).times(Vector::count(self.vector)).widening();
        let value = if self.vector.is_some() { value.or_sink() } else { value };
        let form = form([value, address(self.space)]).reads(self.space);
        let caches: &[Cache] = if nc { &[Ca, Cg, Cs] } else { &[Ca, Cg, Cs, Lu, Cv] };
        let form = if self.cache == Some(Cv) { form.volatile() } else { form };
        prefetching(self.check(form, Semantics::Acquire, caches), prefetch)
            .only(
                !nc || (self.space == Global && self.semantics.is_none()),
                "`.nc` is for plain global loads",
            )
            .only(prefetch.is_none() || matches!(self.space, Generic | Global), GLOBAL_ONLY)
    }

    pub fn store(self) -> Form {
        let value = src(self.ty).times(Vector::count(self.vector)).widening();
        let form = form([address(self.space), value]).writes(self.space);
        self.check(form, Semantics::Release, &[Cache::Wb, Cache::Cg, Cache::Cs, Cache::Wt])
            .only(self.space != Space::Const, "constant memory cannot be written")
    }

    fn check(self, form: Form, one_sided: Semantics, caches: &[Cache]) -> Form {
        let Self { semantics, scope, space, cache, eviction, hint, vector, ty } = self;
        let weak = matches!(semantics, None | Some(Semantics::Weak));
        let volatile = semantics == Some(Semantics::Volatile);
        let form = if weak { form } else { form.volatile() };
        let ordering = semantics.filter(|_| !weak && !volatile);
        let tuned = eviction.is_some() || hint;
        hinted(ordered(form, ordering, scope, &[one_sided]), hint)
            .types(ty, &[B8, B16, B32, B64, U8, U16, U32, U64, S8, S16, S32, S64, F32, F64])
            .only(ty.bytes() * u32::from(Vector::count(vector)) <= 16, "it moves 16 bytes at most")
            .only(vector != Some(Vector::V8), "it moves four values at most")
            .only(scope.is_some() == ordering.is_some(), "an ordering and a scope go together")
            .only(weak || matches!(space, Generic | Global | Shared | SharedCluster), ORDERING)
            .only(
                cache.is_none_or(|cache| weak && eviction.is_none() && caches.contains(&cache)),
                "it does not take this cache operator",
            )
            .only(!tuned || matches!(space, Generic | Global), GLOBAL_ONLY)
            .only(!tuned || !volatile, "volatile accesses take no cache hints")
            .needs_if(eviction.is_some(), ptx(7, 4))
            .needs_if(space == SharedCluster, CLUSTERS)
    }
}
