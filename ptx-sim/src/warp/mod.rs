//! The state of one warp.

mod paths;
mod registers;
mod special;
mod spin;

pub(crate) use paths::{Path, Paths, Reason, Waiting};
pub(crate) use registers::{Registers, truth};
pub(crate) use spin::{Poll, Sight, SpinDetector, Watch};

use crate::lanes::{self, BLOCK_WARPS, WARP_SIZE};
use crate::memory::RANK_SHIFT;
use crate::program::{Initial, Routine};
use crate::schedule::Grid;

pub(crate) struct Warp<'k> {
    /// Its index in the cluster.
    pub index: usize,
    pub registers: Registers<'k>,
    pub paths: Paths,
    pub spin: SpinDetector,
    pub routines: &'k [Routine],
    /// By lane, once some lane has called a routine.
    pub frames: Vec<Frames>,
}

/// The calls of routines that a thread is in.
#[derive(Default)]
pub(crate) struct Frames {
    /// The index of each routine, and the instruction that called it.
    pub calls: Vec<(usize, usize)>,
    pub saved: Vec<u64>,
    pub bytes: u64,
}

impl<'k> Warp<'k> {
    /// A warp at the start of the kernel, in the cluster with this linear index.
    pub fn new(grid: &Grid<'k>, cluster: u64, index: usize) -> Self {
        let rank = (index / BLOCK_WARPS) as u64;
        let mut values = Vec::with_capacity(grid.kernel.registers.len());
        for initial in &grid.kernel.registers {
            match *initial {
                Initial::Bits(bits) => values.push([bits; WARP_SIZE]),
                Initial::Special(name) => values.push(special::value(name, grid, cluster, index)),
                Initial::Shared(address) => {
                    values.push([address + (rank << RANK_SHIFT); WARP_SIZE])
                }
            }
        }
        let threads = (grid.threads - index % BLOCK_WARPS * WARP_SIZE).min(WARP_SIZE);
        Self {
            index,
            registers: Registers::new(values, &grid.kernel.constants),
            paths: Paths::new(lanes::ALL_LANES >> (WARP_SIZE - threads)),
            spin: SpinDetector::default(),
            routines: &grid.kernel.routines,
            frames: Vec::new(),
        }
    }
}
