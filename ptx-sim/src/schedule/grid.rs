//! What all the blocks of a launch have in common.

use std::ops::Range;
use std::sync::Mutex;

use ptx_ir::{Limits, Target};

use crate::check::Channels;
use crate::lanes::{self, Lanes, WARP_SIZE};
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
    pub blocks: u64,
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
        let blocks = launch.grid.into_iter().map(u64::from).product();
        let (limits, seed) = (target.limits(), Seed(options.seed));
        Self {
            kernel,
            launch,
            limits,
            options,
            seed,
            allocations,
            channels: Mutex::default(),
            blocks,
            threads,
            thread_indices,
        }
    }

    /// Warps in a block.
    pub fn warps(&self) -> usize {
        self.thread_indices.len()
    }

    /// The addresses of a block's shared memory.
    pub fn shared(&self) -> Range<u64> {
        let fixed = &self.kernel.layout.static_shared;
        fixed.start..fixed.end + u64::from(self.launch.dynamic_shared_bytes)
    }

    pub fn block_index(&self, block: u64) -> [u32; 3] {
        unflatten(block, self.launch.grid)
    }

    pub fn site(&self, block: u64, origin: Origin) -> Site {
        let thread = unflatten(origin.thread().into(), self.launch.block);
        self.kernel.site(origin.pc, self.block_index(block), thread)
    }

    /// The most blocks that a GPU could run at once.
    pub fn capacity(&self) -> usize {
        let by_threads = self.limits.threads_per_sm as usize / (self.warps() * WARP_SIZE);
        let by_shared = u64::from(self.limits.shared_per_sm) / self.shared().end.max(1);
        let per_sm =
            by_threads.min(by_shared as usize).clamp(1, self.limits.blocks_per_sm as usize);
        per_sm * Simulator::MULTIPROCESSORS as usize
    }

    /// Roughly how much host memory a running block takes.
    pub fn block_footprint(&self) -> usize {
        let registers = self.kernel.registers.len() * size_of::<u64>();
        (registers + self.kernel.layout.local_bytes) * self.warps() * WARP_SIZE
            + self.shared().end as usize
    }
}

/// The coordinates of a linear index, with x varying fastest.
fn unflatten(index: u64, shape: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = shape.map(u64::from);
    [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
}
