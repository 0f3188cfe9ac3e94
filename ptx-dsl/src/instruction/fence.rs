//! Fences between ordinary accesses and those of bulk and tensor copies (sm_90).
//!
//! Those copies go through the *async proxy*, and a barrier alone does not order them with ordinary
//! loads and stores. Each thread that touched the bytes runs a fence, then comes the barrier, then
//! the copy.

use crate::stage::builder::with;
use ptx_ir::{Op, Space};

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
