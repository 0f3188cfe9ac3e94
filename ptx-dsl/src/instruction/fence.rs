//! Fences among ordinary accesses, and between those and bulk or tensor copies.
//!
//! Such copies (sm_90) go through the *async proxy*, and a barrier alone does not order them with ordinary
//! loads and stores. Each thread that touched the bytes runs a fence, then comes the barrier, then
//! the copy.

use crate::Scope;
use crate::stage::builder::{refuse, with};
use ptx_dsl_ir::{Op, Semantics, Space};
use std::sync::atomic::Ordering;

/// `std::sync::atomic::fence`, for the threads of `scope`. PTX: `fence.acq_rel` or `fence.sc`.
#[track_caller]
pub fn memory(ordering: Ordering, scope: Scope) {
    let semantics = match ordering {
        Ordering::Relaxed => refuse("a fence cannot be `Ordering::Relaxed`"),
        Ordering::SeqCst => Semantics::Sc,
        _ => Semantics::AcqRel,
    };
    with(|builder| {
        builder.effect(Op::Fence { semantics: Some(semantics), scope: scope.ptx() }, &[])
    });
}

/// Lets even a relaxed arrival at the cluster's barrier publish this thread's earlier
/// [`Mbarrier::init`](crate::Mbarrier::init) (sm_90). PTX: `fence.mbarrier_init.release.cluster`.
#[track_caller]
pub fn mbarrier_init() {
    with(|builder| builder.effect(Op::FenceMbarrierInit, &[]));
}

#[track_caller]
fn proxy(space: Space) {
    with(|builder| builder.effect(Op::FenceProxyAsync { space }, &[]));
}

/// For all memory. PTX: `fence.proxy.async`.
#[track_caller]
pub fn proxy_async() {
    proxy(Space::Generic);
}

/// For this block's shared memory, which is the cheapest. PTX: `fence.proxy.async.shared::cta`.
#[track_caller]
pub fn proxy_async_shared() {
    proxy(Space::Shared);
}

/// For the shared memory of the whole cluster. PTX: `fence.proxy.async.shared::cluster`.
#[track_caller]
pub fn proxy_async_shared_cluster() {
    proxy(Space::SharedCluster);
}

/// For global memory. PTX: `fence.proxy.async.global`.
#[track_caller]
pub fn proxy_async_global() {
    proxy(Space::Global);
}

/// Releases this thread's edits of tensor maps to whoever then
/// [acquires](crate::MapArray::acquire) them. PTX: `fence.proxy.tensormap::generic.release.gpu`.
#[track_caller]
pub fn release_tensor_maps() {
    with(|builder| {
        builder.effect(Op::FenceTensormapRelease { scope: ptx_dsl_ir::Scope::Gpu }, &[])
    });
}
