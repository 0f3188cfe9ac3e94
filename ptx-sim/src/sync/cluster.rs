//! A cluster's barrier, at which a warp arrives and waits with two instructions.

use std::collections::BTreeMap;

use crate::report::Fault;

#[derive(Default)]
pub(crate) struct ClusterBarrier {
    /// The warps that have not exited, and have yet to arrive in this round.
    missing: usize,
    round: u64,
    /// For each live warp, the round in which it has arrived and not yet waited.
    warps: BTreeMap<usize, Option<u64>>,
}

impl ClusterBarrier {
    pub fn new(warps: impl Iterator<Item = usize>) -> Self {
        let warps: BTreeMap<_, _> = warps.map(|warp| (warp, None)).collect();
        Self { missing: warps.len(), round: 0, warps }
    }

    /// Returns whether that ends the round.
    pub fn arrive(&mut self, warp: usize) -> Result<bool, Fault> {
        if self.warps.insert(warp, Some(self.round)).flatten().is_some() {
            let problem = "a warp arrives at the cluster's barrier twice, with no wait between";
            return Err(Fault::Barrier(problem.to_owned()));
        }
        Ok(self.count_one())
    }

    /// Stops waiting for a warp that has exited. Returns whether that ends the round.
    pub fn retire(&mut self, warp: usize) -> bool {
        self.warps.remove(&warp).is_some_and(|arrived| arrived != Some(self.round))
            && self.count_one()
    }

    pub fn lets_pass(&self, warp: usize) -> bool {
        self.warps.get(&warp).copied().flatten().is_some_and(|round| round < self.round)
    }

    pub fn pass(&mut self, warp: usize) {
        self.warps.insert(warp, None);
    }

    pub fn describe(&self) -> String {
        let live = self.warps.len();
        format!(
            "the cluster's barrier, at which {} of {live} warps have arrived",
            live - self.missing
        )
    }

    fn count_one(&mut self) -> bool {
        self.missing -= 1;
        let ends = self.missing == 0;
        if ends {
            (self.round, self.missing) = (self.round + 1, self.warps.len());
        }
        ends
    }
}
