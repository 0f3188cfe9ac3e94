//! Keeps the four warps of each warpgroup to the same `wgmma` instructions, and holds their products
//! until a wait needs them.
//!
//! Invariant: a product ends only once all four warps have started it. It reads shared memory when
//! the first of them waits for it, and a warp's registers when that warp does.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::{Multiplier, Sources};
use crate::lanes::BLOCK_WARPS;
use crate::report::Fault;
use crate::stop::Origin;

pub(crate) const GROUP_WARPS: usize = 4;

/// The warps of the warpgroup that this one is in.
pub(crate) fn members(warp: usize) -> Range<usize> {
    let first = warp - warp % GROUP_WARPS;
    first..first + GROUP_WARPS
}

/// One warp's part of a product in flight.
pub(crate) struct Pending {
    pub origin: Origin,
    pub multiplier: Multiplier,
    pub accumulates: bool,
    pub sources: Arc<Sources>,
}

/// A `wgmma` instruction of any kind that some of the four warps have yet to run.
struct Entry {
    first: Origin,
    sources: Option<Arc<Sources>>,
}

#[derive(Default)]
struct Member {
    /// How many `wgmma` instructions of any kind it has run.
    reached: u64,
    exit: Option<Origin>,
    committed: u64,
    /// Oldest first, each with the number of its group and the `reached` that it left.
    pending: VecDeque<(Pending, u64, u64)>,
}

#[derive(Default)]
struct Warpgroup {
    members: [Member; GROUP_WARPS],
    /// Starts after what all have run.
    log: VecDeque<Entry>,
}

pub(crate) struct Warpgroups {
    groups: Vec<Warpgroup>,
    block_warps: usize,
}

impl Warpgroups {
    pub fn new(block_warps: usize) -> Self {
        Self { groups: Vec::new(), block_warps }
    }

    /// What another warp found for the `wgmma.mma_async` that this one is about to run, and where.
    pub fn sources(&self, at: Origin) -> Option<(Arc<Sources>, Origin)> {
        let entry = self.groups.get(at.warp / GROUP_WARPS)?.next_of(at.warp)?;
        Some((entry.sources.clone().filter(|_| entry.first.pc == at.pc)?, entry.first))
    }

    /// Notes that a warp runs a `wgmma` instruction of any kind.
    pub fn reach(&mut self, at: Origin, sources: Option<&Arc<Sources>>) -> Result<(), Fault> {
        if members(at.warp % BLOCK_WARPS).end > self.block_warps {
            return Err(Fault::warpgroup("is incomplete: the block ends within it", None));
        }
        let group = self.group(at.warp);
        match group.next_of(at.warp) {
            Some(entry) if entry.first.pc != at.pc => {
                let other = (entry.first, "runs this instead");
                return Err(Fault::warpgroup("runs different `wgmma` instructions", Some(other)));
            }
            Some(_) => {}
            None => {
                if let Some(exit) = group.members.iter().find_map(|member| member.exit) {
                    return Err(Fault::warpgroup(SKIPS, Some((exit, "has exited here"))));
                }
                group.log.push_back(Entry { first: at, sources: sources.cloned() });
            }
        }
        let common = group.common();
        group.members[at.warp % GROUP_WARPS].reached += 1;
        if group.common() > common {
            group.log.pop_front();
        }
        Ok(())
    }

    /// Call after [`Self::reach`].
    pub fn issue(&mut self, product: Pending) {
        let member = self.member(product.origin.warp);
        member.pending.push_back((product, member.committed, member.reached));
    }

    pub fn commit(&mut self, warp: usize) {
        self.member(warp).committed += 1;
    }

    /// The warps that have yet to start some product outside this warp's `newest` groups.
    pub fn laggards(&self, warp: usize, newest: u64) -> impl Iterator<Item = usize> {
        let group = self.groups.get(warp / GROUP_WARPS);
        let needed = group.and_then(|group| {
            let member = &group.members[warp % GROUP_WARPS];
            Some(member.pending[member.due(newest).checked_sub(1)?].2)
        });
        let reached = move |other: usize| group.map(|it| it.members[other % GROUP_WARPS].reached);
        members(warp).filter(move |&other| needed.is_some() && reached(other) < needed)
    }

    /// Takes a warp's products outside its `newest` groups.
    pub fn take_due(&mut self, warp: usize, newest: u64) -> Vec<Pending> {
        let member = self.member(warp);
        member.pending.drain(..member.due(newest)).map(|(product, ..)| product).collect()
    }

    /// Notes that the last lanes of a warp exit.
    pub fn retire(&mut self, at: Origin) -> Result<(), Fault> {
        let group = self.group(at.warp);
        group.members[at.warp % GROUP_WARPS].exit = Some(at);
        let skipped = group.next_of(at.warp).map(|entry| (entry.first, "has run this"));
        skipped.map_or(Ok(()), |other| Err(Fault::warpgroup(SKIPS, Some(other))))
    }

    fn group(&mut self, warp: usize) -> &mut Warpgroup {
        let index = warp / GROUP_WARPS;
        if self.groups.len() <= index {
            self.groups.resize_with(index + 1, Warpgroup::default);
        }
        &mut self.groups[index]
    }

    fn member(&mut self, warp: usize) -> &mut Member {
        &mut self.group(warp).members[warp % GROUP_WARPS]
    }
}

const SKIPS: &str = "has a warp that exits without running a `wgmma` instruction of the others";

impl Warpgroup {
    /// How many instructions all its warps have run.
    fn common(&self) -> u64 {
        self.members.iter().map(|member| member.reached).min().unwrap_or(0)
    }

    /// What a warp must run next, if another is ahead of it.
    fn next_of(&self, warp: usize) -> Option<&Entry> {
        self.log.get((self.members[warp % GROUP_WARPS].reached - self.common()) as usize)
    }
}

impl Member {
    /// How many of its products are outside the `newest` groups.
    fn due(&self, newest: u64) -> usize {
        self.pending.partition_point(|&(_, group, _)| self.committed - group > newest)
    }
}
