//! Makes one `if .. else if ..` of the runs of several roles.
//!
//! No warp goes from one role's code into another's, but ptxas cannot tell. If it sees such a path, it
//! takes the second role's lanes to have diverged, and keeps what they share in vector registers.

use super::Role;
use crate::ssa::{Block, Effect};
use crate::stage::builder::Builder;

/// Runs of roles that have no warp in common, with only arithmetic between them.
pub(super) struct Chain {
    /// The block that tests for the first role, and the one after the latest run.
    start: Block,
    join: Block,
    /// Where each run ends.
    pub ends: Vec<(Role, Block)>,
}

impl Builder {
    /// The chain that a run which begins here goes on with, or else a new one.
    pub(super) fn chain_to(&mut self, role: Role) -> Chain {
        let (block, function) = (self.block, &mut self.function);
        let goes_on = |chain: &Chain| {
            chain.join == block
                && chain.ends.iter().all(|(earlier, _)| !earlier.overlaps(role))
                && function.instructions_of(block).all(|it| it.effect == Effect::Pure)
        };
        let Some(chain) = self.warps.chain.take().filter(goes_on) else {
            return Chain { start: block, join: block, ends: Vec::new() };
        };
        // The earlier roles will skip this block, but may need its values afterwards.
        let between = std::mem::take(&mut function.blocks[block].instructions);
        function.blocks[chain.start].instructions.extend(between);
        chain
    }

    /// Sends all the chain's runs to the block after the latest.
    pub(super) fn end_chain(&mut self, chain: Chain) {
        for &(_, end) in &chain.ends {
            self.function.redirect(end, self.block);
        }
        self.warps.chain = Some(Chain { join: self.block, ..chain });
    }
}
