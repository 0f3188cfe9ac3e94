//! All that is ordered before one point of one cluster's execution.

use super::trie::Trie;
use super::{Clock, Stamp, Ties};
use crate::lanes::{ALL_LANES, Mask};

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Knowledge {
    /// Of the cluster's own threads and mbarriers.
    pub clock: Clock,
    pub grid: GridKnowledge,
}

/// Knowledge of any clusters. To weaken or fence it moves whole tries, and touches no clock.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct GridKnowledge {
    /// Counts only as having ended.
    ended: Trie,
    visible: Trie,
    /// What is visible in it is also behind a proxy fence for global memory.
    fenced: Trie,
}

impl Knowledge {
    pub fn join(&mut self, other: &Self) {
        self.clock.join(&other.clock);
        self.grid.join(&other.grid);
    }

    /// Learns only that what the other knows has happened.
    pub fn join_weakly(&mut self, other: &Self) {
        self.clock.join_weakly(&other.clock);
        self.grid.join_weakly(&other.grid);
    }

    pub fn weakened(&self) -> Self {
        let mut weakened = Self::default();
        weakened.join_weakly(self);
        weakened
    }

    /// The same knowledge after a proxy fence.
    pub fn fenced(&self, fence: Ties) -> Self {
        let mut fenced = self.clone();
        fenced.clock.join_fenced(&self.clock, ALL_LANES, fence);
        if fence.includes(Ties::FENCED_GLOBAL) {
            fenced.grid.fenced.join(&self.grid.visible);
        }
        fenced
    }

    /// The form in which other clusters can learn it.
    pub fn export(&self, cluster: u64) -> GridKnowledge {
        let mut grid = self.grid.clone();
        grid.visible.join(&Trie::of(cluster, self.clock.clone()));
        grid
    }

    pub fn import(grid: &GridKnowledge, cluster: u64) -> Self {
        let mut clock = grid.visible.get(cluster).clone();
        clock.join_weakly(grid.ended.get(cluster));
        clock.join_fenced(grid.fenced.get(cluster), ALL_LANES, Ties::FENCED_GLOBAL);
        Self { clock, grid: grid.clone() }
    }
}

impl GridKnowledge {
    pub fn join(&mut self, other: &Self) {
        self.ended.join(&other.ended);
        self.visible.join(&other.visible);
        self.fenced.join(&other.fenced);
    }

    pub fn join_weakly(&mut self, other: &Self) {
        self.ended.join(&other.ended);
        self.ended.join(&other.visible);
    }

    /// As [`Clock::lanes`].
    pub fn lanes(&self, cluster: u64, stamp: Stamp, ties: Ties) -> Mask {
        self.visible.get(cluster).lanes(stamp, ties)
            | match ties {
                Ties::ENDED => self.ended.get(cluster).lanes(stamp, ties),
                Ties::FENCED_GLOBAL => self.fenced.get(cluster).lanes(stamp, Ties::VISIBLE),
                _ => 0,
            }
    }
}
