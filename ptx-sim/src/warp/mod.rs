//! The state of one warp.

mod paths;
mod registers;
mod special;
mod spin;

pub(crate) use paths::{Path, Paths, Reason, Waiting};
pub(crate) use registers::{Registers, truth};
pub(crate) use spin::{Poll, Sight, SpinDetector, Watch};

use crate::lanes::{self, WARP_SIZE};
use crate::program::Initial;
use crate::schedule::Grid;

pub(crate) struct Warp<'k> {
    /// Its index in the block.
    pub index: usize,
    pub registers: Registers<'k>,
    pub paths: Paths,
    pub spin: SpinDetector,
}

impl<'k> Warp<'k> {
    /// A warp at the start of the kernel, in the block with this linear index.
    pub fn new(grid: &Grid<'k>, block: u64, index: usize) -> Self {
        let mut values = Vec::with_capacity(grid.kernel.registers.len());
        for initial in &grid.kernel.registers {
            match *initial {
                Initial::Bits(bits) => values.push([bits; WARP_SIZE]),
                Initial::Special(name) => values.push(special::value(name, grid, block, index)),
            }
        }
        let threads = (grid.threads - index * WARP_SIZE).min(WARP_SIZE);
        Self {
            index,
            registers: Registers::new(values, &grid.kernel.constants),
            paths: Paths::new(lanes::ALL_LANES >> (WARP_SIZE - threads)),
            spin: SpinDetector::default(),
        }
    }
}
