//! The values that special registers start with. Only a delay loop changes any.

use ptx_dsl_ir::Special;

use crate::lanes::{BLOCK_WARPS, Lanes, WARP_SIZE};
use crate::schedule::Grid;

/// What every clock and timer reads.
const TIME: u64 = 1;

pub(super) fn value(special: Special, grid: &Grid, cluster: u64, warp: usize) -> Lanes {
    let (rank, warp) = (warp / BLOCK_WARPS, warp % BLOCK_WARPS);
    let block = grid.block_index(cluster, rank);
    let by_lane = |value: fn(usize) -> u32| std::array::from_fn(|lane| value(lane).into());
    let uniform = match special {
        Special::Tid(axis) => return grid.thread_indices[warp][axis as usize],
        Special::LaneId => return by_lane(|lane| lane as u32),
        Special::LanemaskEq => return by_lane(|lane| 1 << lane),
        Special::LanemaskLt => return by_lane(|lane| !(u32::MAX << lane)),
        Special::LanemaskLe => return by_lane(|lane| !(u32::MAX << lane << 1)),
        Special::LanemaskGe => return by_lane(|lane| u32::MAX << lane),
        Special::LanemaskGt => return by_lane(|lane| u32::MAX << lane << 1),
        Special::Ntid(axis) => grid.launch.block[axis as usize].into(),
        Special::Ctaid(axis) => block[axis as usize].into(),
        Special::Nctaid(axis) => grid.launch.grid[axis as usize].into(),
        Special::ClusterId(axis) => (block[axis as usize] / grid.cluster[axis as usize]).into(),
        Special::NclusterId(axis) => {
            (grid.launch.grid[axis as usize] / grid.cluster[axis as usize]).into()
        }
        Special::ClusterCtaid(axis) => (block[axis as usize] % grid.cluster[axis as usize]).into(),
        Special::ClusterNctaid(axis) => grid.cluster[axis as usize].into(),
        Special::ClusterCtaRank => rank as u64,
        Special::ClusterNctaRank => grid.ranks as u64,
        Special::IsExplicitCluster => {
            grid.launch.cluster.or(grid.kernel.directives.reqnctapercluster).is_some().into()
        }
        Special::Envreg1 => grid.workspace.unwrap_or(0) >> 32,
        Special::Envreg2 => grid.workspace.unwrap_or(0) & u64::from(u32::MAX),
        Special::GridId => 1,
        Special::WarpId => warp as u64,
        Special::NwarpId => u64::from(grid.limits.threads_per_sm) / WARP_SIZE as u64,
        Special::SmId => {
            (cluster * grid.ranks as u64 + rank as u64)
                % u64::from(crate::Simulator::MULTIPROCESSORS)
        }
        Special::NsmId => crate::Simulator::MULTIPROCESSORS.into(),
        Special::Clock | Special::Clock64 | Special::GlobalTimer | Special::GlobalTimerLo => TIME,
        Special::GlobalTimerHi => TIME >> 32,
        Special::DynamicSmemSize => grid.launch.dynamic_shared_bytes.into(),
        Special::TotalSmemSize => grid.shared().end - grid.kernel.layout.static_shared.start,
        Special::ReservedSmemOffset1 => 0,
    };
    [uniform; WARP_SIZE]
}
