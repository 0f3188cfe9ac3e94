//! Reductions and scans over the threads of a cluster.

use super::block;
use super::warp::Context;
use crate::prelude::*;

/// Exchanges the blocks' totals. It is safe at any point, as the first or last thing in a kernel too.
#[device]
fn among_blocks<T: Element>(total: T, combine: &impl Fn(T, T) -> T) -> Context<T> {
    #[comptime]
    let blocks = cluster::size().constant();
    if host!(blocks == 1) {
        Context { before: total, is_first: true, total }
    } else {
        assert!(
            Role::current().threads() == Role::block().threads(),
            "a role cannot speak for its block in a cluster"
        );
        let block_total = shared_slice::<T>(1);
        if thread_rank() == 0 {
            block_total[0] = total;
        }
        cluster::sync();
        let totals = cluster::peer(block_total, lane_index().min(blocks - 1))[0];
        // No block may write it again, or exit, until all have read it.
        cluster::sync();
        Context::new(blocks, totals, cluster::rank(), combine)
    }
}

/// As [`block::reduce`], over the cluster. It takes two of the cluster's barriers, unless the cluster
/// is one block: then it works on every target.
/// PTX: the block's, then `mapa` and `ld.shared::cluster` between two `barrier.cluster`.
#[device]
#[must_use]
pub fn reduce<T: Element>(value: T, combine: impl Fn(T, T) -> T) -> T {
    among_blocks(block::reduce(value, &combine), &combine).total
}

/// As [`block::scan`], over the cluster, with its blocks in the order of their ranks.
/// PTX: the block's, then `mapa` and `ld.shared::cluster` between two `barrier.cluster`.
#[device]
#[must_use]
pub fn scan<T: Element>(value: T, combine: impl Fn(T, T) -> T) -> T {
    let (in_block, total) = block::scan_with_total(value, &combine);
    among_blocks(total, &combine).extend(in_block, &combine)
}

/// As [`block::exclusive_scan`], over the cluster.
/// PTX: the block's, then `mapa` and `ld.shared::cluster` between two `barrier.cluster`.
#[device]
#[must_use]
pub fn exclusive_scan<T: Element>(value: T, identity: T, combine: impl Fn(T, T) -> T) -> (T, T) {
    let (in_block, total) = block::exclusive_scan(value, identity, &combine);
    let context = among_blocks(total, &combine);
    (context.extend(in_block, &combine), context.total)
}
