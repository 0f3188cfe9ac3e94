//! How a cluster tells the scheduler that the launch must end.

use crate::lanes::{self, BLOCK_WARPS, Mask};
use crate::report::Fault;

/// Lanes of a warp at an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Origin {
    pub warp: usize,
    pub lanes: Mask,
    pub pc: usize,
}

impl Origin {
    /// The same, for one lane.
    #[inline]
    pub fn lane(self, lane: usize) -> Self {
        Self { lanes: 1 << lane, ..self }
    }

    /// Its block's rank in the cluster.
    #[inline]
    pub fn rank(self) -> usize {
        self.warp / BLOCK_WARPS
    }

    #[inline]
    pub fn warp_in_block(self) -> usize {
        self.warp % BLOCK_WARPS
    }

    /// The index in the cluster of the first lane's thread.
    #[inline]
    pub fn thread(self) -> u32 {
        lanes::thread_of(self.warp, lanes::first(self.lanes))
    }

    #[cold]
    pub fn fault(self, fault: Fault) -> Stop {
        Box::new(Culprit { origin: self, fault })
    }
}

/// Boxed, so that the result of every instruction stays small.
pub(crate) type Stop = Box<Culprit>;

pub(crate) struct Culprit {
    pub origin: Origin,
    pub fault: Fault,
}
