//! A position in a ring.

use crate::stage::builder::with;
use crate::{Val, device};

/// A stage, and the parity of the lap. It steps without dividing.
#[device]
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    stage: u32,
    pub parity: u32,
    #[comptime]
    stages: u32,
}

/// A loop forgets the range of what it carries, which would leave a check at each use of a stage.
pub(super) fn known_below(value: Val<u32>, count: Val<u32>) -> Val<u32> {
    let last = u64::from(count.constant()) - 1;
    with(|builder| builder.assume_range(value.raw(), 0, last));
    value
}

#[device]
impl Cursor {
    pub fn new(stages: usize) -> Self {
        Cursor { stage: 0, parity: 0, stages: stages as u32 }
    }

    pub fn stage(&self) -> usize {
        known_below(self.stage, self.stages) as usize
    }

    pub fn advance(&mut self) {
        let next = self.stage() as u32 + 1;
        let wraps = next == self.stages;
        self.stage = if wraps { 0 } else { next };
        self.parity = known_below(self.parity, 2) ^ wraps as u32;
    }

    pub fn skip(&mut self, steps: usize) {
        let position = self.stage() as u32 + (steps % (2 * self.stages as usize)) as u32;
        self.stage = position % self.stages;
        self.parity = (self.parity ^ (position / self.stages)) & 1;
    }
}
