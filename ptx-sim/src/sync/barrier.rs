//! A block's sixteen hardware barriers. They count whole warps.

use crate::lanes::WARP_SIZE;
use crate::report::Fault;

const BARRIERS: usize = 16;

/// The predicates that `bar.red` reduces.
#[derive(Clone, Copy, Default)]
pub(crate) struct Votes {
    pub cast: u32,
    pub in_favour: u32,
}

/// One warp's arrival at a barrier.
pub(crate) struct Arrival {
    pub id: u32,
    /// How many threads take part, if not the whole block.
    pub threads: Option<u32>,
    pub votes: Votes,
    pub waits: bool,
}

/// A round that has ended.
#[derive(Clone, Copy)]
pub(crate) struct Opening {
    pub id: u32,
    pub votes: Votes,
    /// A bit for each warp that waits for it.
    pub waiters: u32,
}

/// One use of a barrier, from its first arrival until it opens.
#[derive(Clone, Copy, Default)]
struct Round {
    /// A bit for each warp that has come.
    warps: u32,
    waiters: u32,
    arrived: u32,
    expected: u32,
    votes: Votes,
}

#[derive(Default)]
pub(crate) struct Barriers {
    rounds: [Round; BARRIERS],
    /// The block's size, rounded up to whole warps.
    block_threads: u32,
    /// A bit for each warp that has not exited.
    live_warps: u32,
    /// Barriers that have opened, and whose waiting warps the scheduler has yet to wake.
    pub opened: Vec<Opening>,
}

impl Barriers {
    pub fn new(warps: usize) -> Self {
        let (block_threads, live_warps) = ((warps * WARP_SIZE) as u32, u32::MAX >> (32 - warps));
        Self { block_threads, live_warps, ..Self::default() }
    }

    pub fn arrive(&mut self, warp: usize, arrival: Arrival) -> Result<(), Fault> {
        let Arrival { id, threads, votes, waits } = arrival;
        let expected = threads.unwrap_or(self.block_threads);
        let refuse = |problem| Err(Fault::Barrier(format!("barrier {id} {problem}")));
        let Some(round) = self.rounds.get_mut(id as usize) else {
            return refuse(format!("does not exist: a block has barriers 0 to {}", BARRIERS - 1));
        };
        if expected == 0 || !expected.is_multiple_of(WARP_SIZE as u32) {
            return refuse(format!("is given {expected} threads, not a positive multiple of 32"));
        }
        if round.arrived > 0 && round.expected != expected {
            let earlier = round.expected;
            return refuse(format!("is given {expected} threads, but another warp gave {earlier}"));
        }
        if round.arrived > 0 && (round.votes.cast == 0) != (votes.cast == 0) {
            return refuse("is met by some warps with a reduction and by some without".to_owned());
        }
        round.warps |= 1 << warp;
        round.waiters |= u32::from(waits) << warp;
        round.arrived += WARP_SIZE as u32;
        round.expected = expected;
        round.votes.cast += votes.cast;
        round.votes.in_favour += votes.in_favour;
        self.open_if_complete(id);
        Ok(())
    }

    /// Stops waiting for a warp whose threads have all exited.
    pub fn retire(&mut self, warp: usize) {
        self.live_warps &= !(1 << warp);
        (0..BARRIERS as u32).for_each(|id| self.open_if_complete(id));
    }

    pub fn describe(&self, id: u32) -> String {
        let Round { arrived, expected, .. } = self.rounds[id as usize];
        format!("barrier {id}, which has {arrived} of {expected} threads")
    }

    fn open_if_complete(&mut self, id: u32) {
        let round = &mut self.rounds[id as usize];
        let lacks_only_exited =
            self.live_warps & !round.warps == 0 && round.expected <= self.block_threads;
        if round.arrived > 0 && (round.arrived == round.expected || lacks_only_exited) {
            let Round { votes, waiters, .. } = std::mem::take(round);
            self.opened.push(Opening { id, votes, waiters });
        }
    }
}
