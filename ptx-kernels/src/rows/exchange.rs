//! Combining a value over the threads that share a row.

use super::layout::Layout;
use ptx_dsl::prelude::*;

/// Gets a cluster ready for this many calls of [`reduce`]. It waits for the other blocks to start,
/// so it is best called once loads are under way.
#[device]
pub fn prepare<V: Element>(#[comptime] layout: Layout, #[comptime] rounds: usize) -> Mbarriers {
    let landed = Mbarriers::new(rounds);
    if layout.cluster > 1 {
        if thread_index() == 0 {
            #[unroll]
            for round in 0..rounds {
                landed[round].init(1);
                let warps = layout.cluster * layout.group / 32;
                landed[round].arrive_expect_tx(warps * std::mem::size_of::<V>());
            }
            fence::mbarrier_init();
        }
        sync_threads();
        cluster::arrive_relaxed();
        cluster::wait();
    }
    landed
}

/// Gives each thread of a row the combination of all their values, in a fixed order. `combine` must
/// be commutative to the last bit, and in a cluster each call needs its own barrier from [`prepare`].
///
/// Each warp sends its total to every block, which needs no barrier of the cluster. A block cannot
/// exit under a sender, because it waits for all that is sent to it.
#[device]
pub fn reduce<V: Element>(
    #[comptime] layout: Layout,
    landed: Mbarrier,
    value: V,
    combine: impl Fn(V, V) -> V,
) -> V {
    let own = among_lanes(layout.group.min(32), value, &combine);
    #[comptime]
    let warps = layout.cluster * layout.group / 32;
    if warps <= 1 {
        own
    } else {
        let totals = shared_slice::<V>(warps);
        let place = cluster::rank() * (layout.group / 32) + warp_index();
        if layout.cluster > 1 {
            if lane_index() < layout.cluster {
                cluster::send(&mut totals[place], own, lane_index(), landed);
            }
            landed.wait_parity(0);
        } else {
            if lane_index() == 0 {
                totals[place] = own;
            }
            sync_threads();
        }
        let mut total = totals[lane_index() % warps];
        #[unroll]
        for round in 1..warps / 32 {
            total = combine(total, totals[round * 32 + lane_index()]);
        }
        among_lanes(warps.min(32), total, &combine)
    }
}

/// Combines within each aligned group of this many lanes.
#[device]
fn among_lanes<V: Element>(
    #[comptime] lanes: usize,
    mut value: V,
    combine: &impl Fn(V, V) -> V,
) -> V {
    #[unroll]
    for bit in 0..host!(lanes.ilog2() as usize) {
        value = combine(value, warp::shuffle_xor(value, 1 << bit));
    }
    value
}
