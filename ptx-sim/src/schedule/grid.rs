//! What all the blocks of a launch have in common.

use std::ops::Range;
use std::sync::Mutex;

use ptx_dsl_ir::{Limits, Target};

use crate::check::{Channels, Trigger};
use crate::lanes::{self, BLOCK_WARPS, Lanes, WARP_SIZE};
use crate::memory::Allocations;
use crate::program::Kernel;
use crate::seed::Seed;
use crate::stop::Origin;
use crate::{Launch, Options, Simulator, Site};

pub(crate) struct Grid<'k> {
    pub kernel: &'k Kernel,
    pub launch: Launch<'k>,
    pub limits: Limits,
    pub options: Options,
    pub seed: Seed,
    pub allocations: Allocations,
    /// What strong accesses to global memory have released.
    pub channels: Mutex<Channels>,
    pub trigger: Mutex<Trigger>,
    /// A cluster's shape in blocks. Without one, each block is a cluster of its own.
    pub cluster: [u32; 3],
    /// Blocks in a cluster.
    pub ranks: usize,
    /// How many run.
    pub clusters: u64,
    /// Their indices, unless all run.
    pub chosen: Option<Vec<u64>>,
    /// The address of the grid's barrier, in a cooperative launch.
    pub workspace: Option<u64>,
    target: Target,
    /// Threads in a block.
    pub threads: usize,
    /// `%tid` for each warp of a block.
    pub thread_indices: Vec<[Lanes; 3]>,
}

impl<'k> Grid<'k> {
    /// The launch must have passed its checks.
    pub fn new(
        kernel: &'k Kernel,
        launch: Launch<'k>,
        target: Target,
        options: Options,
        allocations: Allocations,
    ) -> Self {
        let threads = launch.block.iter().product::<u32>() as usize;
        let of_warp = |warp| {
            let index = |lane| unflatten(lanes::thread_of(warp, lane).into(), launch.block);
            [0, 1, 2].map(|axis| std::array::from_fn(|lane| index(lane)[axis].into()))
        };
        let thread_indices = (0..threads.div_ceil(WARP_SIZE)).map(of_warp).collect();
        let cluster = launch.cluster_shape(kernel);
        let ranks = cluster.iter().product::<u32>() as usize;
        let all = launch.grid.into_iter().map(u64::from).product::<u64>() / ranks as u64;
        let chosen = launch.chosen_clusters(cluster);
        let clusters = chosen.as_ref().map_or(all, |chosen| chosen.len() as u64);
        let (limits, seed) = (target.limits(), Seed(options.seed));
        Self {
            kernel,
            launch,
            limits,
            options,
            seed,
            allocations,
            channels: Mutex::default(),
            trigger: Mutex::default(),
            cluster,
            ranks,
            clusters,
            chosen,
            workspace: None,
            target,
            threads,
            thread_indices,
        }
    }

    /// That of another launch on the same device.
    pub fn of_another<'o>(&self, kernel: &'o Kernel, launch: Launch<'o>) -> Grid<'o> {
        Grid::new(kernel, launch, self.target, self.options, self.allocations.clone())
    }

    /// The indices of a cluster's warps.
    pub fn cluster_warps(&self) -> impl Iterator<Item = usize> {
        (0..self.ranks)
            .flat_map(|rank| (0..self.warps()).map(move |warp| rank * BLOCK_WARPS + warp))
    }

    /// One more than the highest index of a thread in a cluster.
    pub fn thread_span(&self) -> usize {
        (self.ranks - 1) * BLOCK_WARPS * WARP_SIZE + self.threads
    }

    /// Warps in a block.
    pub fn warps(&self) -> usize {
        self.thread_indices.len()
    }

    /// The addresses of a block's shared memory.
    pub fn shared(&self) -> Range<u64> {
        let layout = &self.kernel.layout;
        layout.first_shared..layout.static_shared.end + u64::from(self.launch.dynamic_shared_bytes)
    }

    pub fn block_index(&self, cluster: u64, rank: usize) -> [u32; 3] {
        let clusters = std::array::from_fn(|axis| self.launch.grid[axis] / self.cluster[axis]);
        let (outer, inner) = (unflatten(cluster, clusters), unflatten(rank as u64, self.cluster));
        std::array::from_fn(|axis| outer[axis] * self.cluster[axis] + inner[axis])
    }

    pub fn site(&self, cluster: u64, origin: Origin) -> Site {
        let thread = lanes::thread_of(origin.warp_in_block(), lanes::first(origin.lanes));
        let thread = unflatten(thread.into(), self.launch.block);
        self.kernel.site(origin.pc, self.block_index(cluster, origin.rank()), thread)
    }

    /// The most clusters that a GPU could run at once.
    pub fn capacity(&self) -> usize {
        let by_threads = self.limits.threads_per_sm as usize / (self.warps() * WARP_SIZE);
        let by_shared = u64::from(self.limits.shared_per_sm) / self.shared().end.max(1);
        let per_sm =
            by_threads.min(by_shared as usize).clamp(1, self.limits.blocks_per_sm as usize);
        per_sm * Simulator::MULTIPROCESSORS as usize / self.ranks
    }

    /// Roughly how much host memory a running cluster takes.
    pub fn footprint(&self) -> usize {
        let registers = self.kernel.registers.len() * size_of::<u64>();
        let of_threads = (registers + self.kernel.layout.local_bytes) * self.warps() * WARP_SIZE;
        (of_threads + self.shared().end as usize) * self.ranks
    }
}

/// The coordinates of a linear index, with x varying fastest.
pub fn unflatten(index: u64, shape: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = shape.map(u64::from);
    [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
}
