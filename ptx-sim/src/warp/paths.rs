//! Independent thread scheduling: where each lane of a warp is, and which lanes run next.
//!
//! The lanes that are furthest behind run first, and lanes at one instruction merge, so a warp
//! reconverges where its branches join. Lanes that keep others waiting for long give way.

use smallvec::SmallVec;

use super::Watch;
use crate::lanes::Mask;

/// How many turns in a row some lanes may use up while others could run.
const PATIENCE: u32 = 4;

/// Lanes that are at the same instruction.
#[derive(Clone, Copy)]
pub(crate) struct Path {
    pub pc: usize,
    pub lanes: Mask,
}

/// Lanes that have executed an instruction, and cannot yet go past it.
pub(crate) struct Waiting {
    pub path: Path,
    pub reason: Reason,
}

#[derive(Clone)]
pub(crate) enum Reason {
    /// For the rest of these lanes to reach the same operation.
    Peers(Mask),
    /// For this block barrier to open.
    Barrier(u32),
    /// For the mbarrier at this address to be initialised. They have yet to execute the instruction.
    Init(u64),
    /// Likewise, for the cluster's barrier to end its round.
    ClusterBarrier,
    /// Likewise, for this many of the block's registers to be free.
    Registers(u32),
    /// Likewise, for the rest of the warpgroup to start all but this many groups of products.
    Warpgroup(u64),
    /// For any of these locations to change.
    Change(Vec<Watch>),
}

pub(crate) struct Paths {
    /// The lanes that have not exited.
    pub live: Mask,
    /// Ordered by instruction, with at most one at each.
    ready: SmallVec<[Path; 4]>,
    pub waiting: Vec<Waiting>,
    /// Lanes that run only when no others can.
    giving_way: Mask,
    turns_hogged: u32,
}

impl Paths {
    pub fn new(lanes: Mask) -> Self {
        let ready = SmallVec::from_slice(&[Path { pc: 0, lanes }]);
        Self { live: lanes, ready, waiting: Vec::new(), giving_way: 0, turns_hogged: 0 }
    }

    /// Takes the path to run next, with the instruction at which it would catch up with another.
    #[inline]
    pub fn take_next(&mut self) -> Option<(Path, usize)> {
        if self.ready.len() == 1 {
            self.turns_hogged = 0;
        }
        if self.ready.iter().all(|path| path.lanes & !self.giving_way == 0) {
            self.giving_way = 0;
        }
        let index = self.ready.iter().position(|path| path.lanes & !self.giving_way != 0)?;
        let path = self.ready.remove(index);
        Some((path, self.ready.get(index).map_or(usize::MAX, |next| next.pc)))
    }

    /// Makes lanes ready to run from `pc`.
    #[inline]
    pub fn resume(&mut self, pc: usize, lanes: Mask) {
        if lanes != 0 {
            match self.ready.binary_search_by_key(&pc, |path| path.pc) {
                Ok(index) => self.ready[index].lanes |= lanes,
                Err(index) => self.ready.insert(index, Path { pc, lanes }),
            }
        }
    }

    /// Notes that these lanes ran until the end of the warp's turn.
    pub fn note_preemption(&mut self, lanes: Mask) {
        self.turns_hogged += 1;
        if self.turns_hogged >= PATIENCE {
            self.turns_hogged = 0;
            self.giving_way |= lanes;
        }
    }

    pub fn wait(&mut self, path: Path, reason: Reason) {
        self.waiting.push(Waiting { path, reason });
    }

    /// Lets the waiting paths that `is_over` selects go on, and returns them.
    pub fn wake(&mut self, is_over: impl Fn(&Waiting) -> bool) -> SmallVec<[Path; 2]> {
        let woken = self.waiting.extract_if(.., |waiting| is_over(waiting));
        let is_done = |waiting: &Waiting| {
            !matches!(
                waiting.reason,
                Reason::Init(_)
                    | Reason::ClusterBarrier
                    | Reason::Registers(_)
                    | Reason::Warpgroup(_)
            )
        };
        let woken: SmallVec<[_; 2]> =
            woken.map(|waiting| (waiting.path, is_done(&waiting))).collect();
        for &(path, is_done) in &woken {
            self.resume(path.pc + usize::from(is_done), path.lanes);
        }
        woken.into_iter().map(|(path, _)| path).collect()
    }

    pub fn first_ready(&self) -> Option<Path> {
        self.ready.first().copied()
    }
}
