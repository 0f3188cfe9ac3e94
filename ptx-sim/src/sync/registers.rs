//! The registers that `setmaxnreg` moves between the warps of a block.

use ptx_dsl_ir::{Directives, Limits};

use crate::lanes::WARP_SIZE;
use crate::report::Fault;
use crate::stop::{Origin, Stop};

const WARPGROUP: usize = 4;
const GRANULE: u32 = 8;

/// It counts registers for each thread.
pub(crate) struct RegisterPool {
    /// What each thread starts with. Without a bound, ptxas ignores `setmaxnreg`.
    at_entry: Option<u32>,
    free: u32,
    /// The changes that each warp has made, each with the count that it led to.
    changes: Vec<Vec<(Origin, u32)>>,
}

impl RegisterPool {
    pub fn new(directives: Directives, limits: Limits, warps: usize) -> Self {
        let bound = directives.reqntid.or(directives.maxntid).zip(directives.minnctapersm);
        let by_threads = bound.map(|(shape, blocks)| {
            let threads = shape.iter().product::<u32>().next_multiple_of(WARP_SIZE as u32);
            limits.registers_per_block / threads.saturating_mul(blocks).max(1) / GRANULE * GRANULE
        });
        let at_entry = directives.maxnreg.into_iter().chain(by_threads).min();
        let at_entry =
            at_entry.map(|count| count.min(limits.registers_per_thread).next_multiple_of(GRANULE));
        Self { at_entry, free: 0, changes: vec![Vec::new(); warps] }
    }

    pub fn free(&self) -> u32 {
        self.free
    }

    /// Gives a warp `count` registers, or says how many must be free first.
    pub fn set(&mut self, by: Origin, count: u32, increases: bool) -> Result<Option<u32>, Fault> {
        let changes = &mut self.changes[by.warp_in_block()];
        let Some(held) = changes.last().map(|change| change.1).or(self.at_entry) else {
            return Ok(None);
        };
        if count != held && (count > held) != increases {
            let verb = if increases { "raises" } else { "lowers" };
            let problem = format!("`setmaxnreg` {verb} a warp's registers from {held} to {count}");
            return Err(Fault::Registers(problem));
        }
        let Some(free) = (self.free + held).checked_sub(count) else {
            return Ok(Some(count - held));
        };
        self.free = free;
        changes.push((by, count));
        Ok(None)
    }

    /// Checks that each warpgroup has acted as one.
    pub fn finish(&self) -> Result<(), Stop> {
        for group in self.changes.chunks(WARPGROUP) {
            let is_shared = |index: usize, at: Origin| {
                let does_too = |other: &Vec<(Origin, u32)>| {
                    other.get(index).is_some_and(|it| it.0.pc == at.pc)
                };
                group.len() == WARPGROUP && group.iter().all(does_too)
            };
            let mut changes = group.iter().flat_map(|changes| changes.iter().enumerate());
            if let Some((_, (at, _))) = changes.find(|(index, change)| !is_shared(*index, change.0))
            {
                let problem = "only some of the four warps of a warpgroup run this `setmaxnreg`";
                return Err(at.fault(Fault::Registers(problem.to_owned())));
            }
        }
        Ok(())
    }
}
