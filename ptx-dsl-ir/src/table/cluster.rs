//! Clusters, their distributed shared memory, and what else Hopper has for sharing out the GPU.

use super::*;

macro_rules! cluster_rows { ([$next:ident $($rest:ident)*] $($rows:tt)*) => { $next! { [$($rest)*] $($rows)*
    /// Arrives at the cluster's barrier. It releases unless it is `.relaxed`.
    ClusterArrive "barrier.cluster.arrive" { semantics: Option<Semantics>, aligned: bool } =>
        cluster_barrier(semantics, &[Semantics::Release, Semantics::Relaxed]);
    /// Waits until all the cluster's live threads have arrived, and acquires.
    ClusterWait "barrier.cluster.wait" { semantics: Option<Semantics>, aligned: bool } =>
        cluster_barrier(semantics, &[Semantics::Acquire]);
    /// `d, a, rank` gives the address in another block of what is at a in this one's shared memory.
    Mapa "mapa" { space: Space, ty: Type } => cluster_address(form([dst(ty), src(ty), src(U32)]), space, ty);
    /// The rank of the block whose shared memory an address is in.
    Getctarank "getctarank" { space: Space, ty: Type } => cluster_address(form([dst(U32), src(ty)]), space, ty);

    /// `[a], b, [barrier]` stores to a block of the cluster, and signals an mbarrier of that block.
    StAsync "st.async" {
        weak: bool, space: Space => "mbarrier::complete_tx::bytes", vector: Option<Vector>, ty: Type,
    } => send(src(ty).times(Vector::count(vector)), space)
        .types(ty, &[B32, B64, U32, U64, S32, S64, F32, F64])
        .only(ty.bytes() * u32::from(Vector::count(vector)) <= 16, "it moves 16 bytes at most");
    /// Like `st.async`, but updates `[a]` in another block atomically.
    RedAsync "red.async.relaxed.cluster" {
        space: Space => "mbarrier::complete_tx::bytes", operation: AtomicOp, ty: Type,
    } => send(src(ty), space).types(ty, peer_reduction_types(operation));
    /// `[peer], [shared], bytes, [barrier]` copies to another block, and signals an mbarrier there.
    BulkSend "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes" => bulk_send();
    /// The same, with each element updated atomically.
    BulkSendReduce "cp.reduce.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes" {
        operation: AtomicOp, ty: Type,
    } => bulk_send().types(ty, peer_reduction_types(operation));

    /// Changes the registers of each of a warpgroup's threads to this many. `increases` waits until
    /// others of the block have given up enough.
    Setmaxnreg "setmaxnreg" { increases: bool = "inc|dec" => "sync.aligned.u32" } =>
        form([src(U32).literal()])
            .needs(ptx(8, 0).on(Target::Sm90a, "give all warps the same number of registers"))
            .synchronises()
            .convergent();
    /// Lets a dependent launch begin, once every block has run it or exited.
    LaunchDependents "griddepcontrol.launch_dependents" => fence().needs(DEPENDENT_LAUNCH);
    /// Waits until the launch before has ended, and its writes are visible.
    DependencyWait "griddepcontrol.wait" => fence().needs(DEPENDENT_LAUNCH);
}}}
pub(super) use cluster_rows;

pub(super) const DEPENDENT_LAUNCH: Requirement =
    ptx(7, 8).on(Sm90, "launch the kernels in the ordinary way");

pub(super) fn cluster_barrier(semantics: Option<Semantics>, allowed: &[Semantics]) -> Form {
    barrier([])
        .needs(CLUSTERS)
        .only(semantics.is_none_or(|semantics| allowed.contains(&semantics)), ORDERING)
        .needs_if(semantics.is_some(), ptx(8, 0))
}

pub(super) fn cluster_address(form: Form, space: Space, ty: Type) -> Form {
    form.needs(CLUSTERS)
        .spaces(space, &[Generic, SharedCluster])
        .types(ty, if space == Generic { &[U64] } else { &[U32, U64] })
}

pub(super) fn send(value: Slot, space: Space) -> Form {
    form([address(space), value, address(space)])
        .needs(CLUSTERS)
        .needs(ptx(8, 1))
        .spaces(space, &[Generic, SharedCluster])
        .updates(SharedCluster)
        .asynchronous()
}

pub(super) fn bulk_send() -> Form {
    let form = form([address(SharedCluster), address(Shared), src(U32), address(SharedCluster)]);
    copy(form.needs(CLUSTERS).needs(ptx(8, 0)), SharedCluster, Shared)
}

pub(super) fn peer_reduction_types(operation: AtomicOp) -> &'static [Type] {
    match operation {
        AtomicOp::Add => &[U32, S32, U64],
        AtomicOp::Min | AtomicOp::Max => &[U32, S32],
        AtomicOp::Inc | AtomicOp::Dec => &[U32],
        AtomicOp::And | AtomicOp::Or | AtomicOp::Xor => &[B32],
        AtomicOp::Exch | AtomicOp::Cas => &[],
    }
}
