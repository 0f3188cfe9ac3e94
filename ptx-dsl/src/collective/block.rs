//! Reductions and scans over the threads of a block or, inside [`Role::run`], of that role.
//!
//! All those threads make the same call, and they must be whole warps. Each call that is
//! written takes one `T` of shared memory for each warp, and two barriers. `combine` must be
//! associative. The order is fixed, so floats always round alike.

use super::warp::{Context, shifted};
use crate::prelude::*;

/// Exchanges the warps' totals, which their last lanes have.
#[device]
fn among_warps<T: Element>(total: T, combine: &impl Fn(T, T) -> T) -> Context<T> {
    let role = Role::current();
    #[comptime]
    let warps = role.threads().constant() / 32;
    #[comptime]
    let all_warps = Role::block().threads().constant() / 32;
    // Each warpgroup of a divided role has a part of its own.
    let warp_totals = shared_slice::<T>(all_warps);
    let first = if warps == all_warps { 0 } else { warp_index() - role.warp_index() };
    if lane_index() == 31 {
        warp_totals[warp_index()] = total;
    }
    role.sync();
    let totals = warp_totals[(first + lane_index().min(warps - 1)).min(all_warps - 1)];
    // The next round of a loop writes them again.
    role.sync();
    Context::new(warps, totals, role.warp_index(), combine)
}

/// Combines the values of all threads, and gives each the result. `combine` must be commutative too.
/// PTX: `shfl.sync`, and the barrier of [`Role::sync`] twice.
#[device]
#[must_use]
pub fn reduce<T: Element>(value: T, combine: impl Fn(T, T) -> T) -> T {
    among_warps(warp::reduce(value, &combine), &combine).total
}

/// Combines the values of the threads up to and including this one.
/// PTX: `shfl.sync`, and the barrier of [`Role::sync`] twice.
#[device]
#[must_use]
pub fn scan<T: Element>(value: T, combine: impl Fn(T, T) -> T) -> T {
    scan_with_total(value, &combine).0
}

#[device]
pub(super) fn scan_with_total<T: Element>(value: T, combine: &impl Fn(T, T) -> T) -> (T, T) {
    let in_warp = warp::scan(value, combine);
    let context = among_warps(in_warp, combine);
    (context.extend(in_warp, combine), context.total)
}

/// Like [`scan`], without this thread's own value, so the first gets `identity`. Also gives the total.
/// PTX: `shfl.sync`, and the barrier of [`Role::sync`] twice.
#[device]
#[must_use]
pub fn exclusive_scan<T: Element>(value: T, identity: T, combine: impl Fn(T, T) -> T) -> (T, T) {
    let in_warp = warp::scan(value, &combine);
    let context = among_warps(in_warp, &combine);
    (context.extend(shifted(in_warp, identity), &combine), context.total)
}
