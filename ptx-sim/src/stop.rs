//! How a block tells the scheduler that the launch must end.

use crate::lanes::{self, Mask};
use crate::report::Fault;

/// Lanes of a warp at an instruction.
#[derive(Clone, Copy)]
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

    /// The index in the block of the first lane's thread.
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
