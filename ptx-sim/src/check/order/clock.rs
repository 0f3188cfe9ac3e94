//! Vector clocks over the warps of one cluster, which split into lanes only where those differ.

use std::ops::BitOr;

use crate::lanes::{ALL_LANES, BLOCK_WARPS, Mask};
use crate::memory::{Place, Space};

/// Counts a cluster's releases or, for an mbarrier, its phases.
pub(crate) type Time = u64;

/// The kinds of work that a thread does or starts. Work of one kind ends in the order it began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Work {
    Ordinary,
    /// `cp.async`
    Copy,
    /// The two halves of a bulk store.
    BulkRead,
    BulkWrite,
    /// `wgmma`. Its strand is that of a warpgroup's first warp, and its lanes are the four warps.
    Product,
    /// Tensor copies as they read a map in global memory.
    MapRead,
}

/// A sequence of accesses, of which to know one is to know all before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Strand {
    /// The ordinary work of all the threads of the block with this rank.
    Block(u8),
    /// One kind of work of each lane of a warp.
    Warp(Work, u16),
    /// The bulk loads that signal the mbarriers at an address, one after another.
    Mbarrier(u32),
    /// The launch that this one depends on.
    Prerequisite,
}

impl Strand {
    pub fn of(work: Work, warp: usize) -> Self {
        Self::Warp(work, warp as u16)
    }

    #[inline]
    pub fn is_ordinary(self) -> bool {
        matches!(self, Self::Warp(Work::Ordinary, _))
    }

    /// The rank of its block.
    #[inline]
    pub fn rank(self) -> Option<usize> {
        match self {
            Self::Block(rank) => Some(rank.into()),
            Self::Warp(_, warp) => Some(usize::from(warp) / BLOCK_WARPS),
            Self::Mbarrier(_) | Self::Prerequisite => None,
        }
    }

    /// Orders strands as `Ord` does, in one comparison.
    #[inline]
    fn key(self) -> u64 {
        match self {
            Self::Block(rank) => rank.into(),
            Self::Warp(work, warp) => 1 << 32 | (work as u64) << 16 | u64::from(warp),
            Self::Mbarrier(address) => 2 << 32 | u64::from(address),
            Self::Prerequisite => 3 << 32,
        }
    }

    /// Whether the other is a part of it.
    #[inline]
    fn holds(self, other: Self) -> bool {
        matches!(self, Self::Block(_)) && other.is_ordinary() && self.rank() == other.rank()
    }
}

/// When something happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub strand: Strand,
    pub time: Time,
}

/// How strongly something is ordered before the present. Each includes those above it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ties(u32);

impl Ties {
    /// It has happened, as even a relaxed operation or too narrow a scope can tell.
    pub const ENDED: Self = Self(0b1);
    /// It is in causality order.
    pub const VISIBLE: Self = Self(0b11);
    /// A proxy fence for that memory lies on the way. Each block's shared memory has a bit.
    pub const FENCED_GLOBAL: Self = Self(0b111);
    pub const FENCED_SHARED: Self = Self(0b11 | 0xffff << 3);
    /// A release to the tensormap proxy lies on the way: any, or one that other clusters see.
    pub const MAP_RELEASED: Self = Self(0b11 | 1 << 30);
    pub const MAP_RELEASED_WIDELY: Self = Self(0b11 | 0b11 << 30);

    /// What it takes if the earlier access is another cluster's.
    #[inline]
    pub fn across_clusters(self) -> Self {
        if self == Self::MAP_RELEASED { Self::MAP_RELEASED_WIDELY } else { self }
    }

    /// A proxy fence for the memory that a place is in lies on the way.
    #[inline]
    pub fn fenced(place: Place) -> Self {
        if place.space == Space::Shared {
            Self(0b11 | 0b1000 << place.rank())
        } else {
            Self::FENCED_GLOBAL
        }
    }

    #[inline]
    pub fn includes(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl BitOr for Ties {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Says that all that some lanes of a strand did before a time is ordered before the present.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fact {
    pub strand: Strand,
    pub lanes: Mask,
    pub before: Time,
    pub ties: Ties,
}

impl Fact {
    #[inline]
    fn is_as_good_as(&self, other: &Self) -> bool {
        self.before >= other.before && self.ties.includes(other.ties)
    }
}

/// Facts in order of strand, none of which implies another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Clock {
    facts: Vec<Fact>,
    /// That of each fact's strand.
    keys: Vec<u64>,
}

impl Clock {
    pub const EMPTY: Self = Self { facts: Vec::new(), keys: Vec::new() };

    pub fn facts(&self) -> impl Iterator<Item = Fact> {
        self.facts.iter().copied()
    }

    /// The lanes for which a stamp is tied to the present.
    #[inline]
    pub fn lanes(&self, stamp: Stamp, ties: Ties) -> Mask {
        let wanted = Fact { strand: stamp.strand, lanes: 0, before: stamp.time + 1, ties };
        if self.whole_block_implies(&wanted) {
            return ALL_LANES;
        }
        let good =
            self.facts[self.span(stamp.strand)].iter().filter(|fact| fact.is_as_good_as(&wanted));
        good.fold(0, |lanes, fact| lanes | fact.lanes)
    }

    pub fn learn(&mut self, mut new: Fact) {
        let span = self.span(new.strand);
        let better = self.facts[span.clone()].iter().filter(|known| known.is_as_good_as(&new));
        new.lanes = better.fold(new.lanes, |lanes, known| lanes & !known.lanes);
        if new.lanes == 0 || self.whole_block_implies(&new) {
            return;
        }
        let (mut emptied, standard) = (0, new);
        for known in
            self.facts[span.clone()].iter_mut().filter(|known| standard.is_as_good_as(known))
        {
            if known.is_as_good_as(&new) {
                new.lanes |= known.lanes;
            }
            known.lanes &= !new.lanes;
            emptied += usize::from(known.lanes == 0);
        }
        match self.facts[span.clone()].iter_mut().find(|known| known.lanes == 0) {
            Some(replaced) => *replaced = new,
            None => {
                self.facts.insert(span.end, new);
                self.keys.insert(span.end, new.strand.key());
            }
        }
        if emptied > 1 || matches!(new.strand, Strand::Block(_)) {
            let is_implied =
                |known: &Fact| new.strand.holds(known.strand) && new.is_as_good_as(known);
            self.facts.retain(|known| known.lanes != 0 && !is_implied(known));
            self.keys.clear();
            self.keys.extend(self.facts.iter().map(|fact| fact.strand.key()));
        }
    }

    pub fn join(&mut self, other: &Self) {
        if self.facts.is_empty() {
            self.clone_from(other);
        } else {
            other.facts().for_each(|fact| self.learn(fact));
        }
    }

    /// Learns only that what the other knows has happened.
    pub fn join_weakly(&mut self, other: &Self) {
        other.facts().for_each(|fact| self.learn(Fact { ties: Ties::ENDED, ..fact }));
    }

    /// Learns that a proxy fence follows what is visible of these lanes in the other.
    pub fn join_fenced(&mut self, other: &Self, lanes: Mask, fence: Ties) {
        for fact in other.facts().filter(|fact| fact.ties.includes(Ties::VISIBLE)) {
            self.learn(Fact { lanes: fact.lanes & lanes, ties: fact.ties | fence, ..fact });
        }
    }

    #[inline]
    fn whole_block_implies(&self, fact: &Fact) -> bool {
        let mut of_block =
            self.facts.iter().take_while(|known| matches!(known.strand, Strand::Block(_)));
        fact.strand.is_ordinary()
            && of_block.any(|known| known.strand.holds(fact.strand) && known.is_as_good_as(fact))
    }

    #[inline]
    fn span(&self, strand: Strand) -> std::ops::Range<usize> {
        let key = strand.key();
        let start = self.keys.partition_point(|&known| known < key);
        start..start + self.keys[start..].iter().take_while(|&&known| known == key).count()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const STRANDS: [Strand; 4] = [
        Strand::Block(0),
        Strand::Warp(Work::Ordinary, 0),
        Strand::Warp(Work::Ordinary, 33),
        Strand::Warp(Work::Copy, 0),
    ];
    const TIES: [Ties; 4] = [Ties::ENDED, Ties::VISIBLE, Ties::FENCED_SHARED, Ties::FENCED_GLOBAL];

    fn fact() -> impl Strategy<Value = Fact> {
        (0..4usize, 1..16u32, 0..5u64, 0..4usize).prop_map(|(strand, lanes, before, ties)| Fact {
            strand: STRANDS[strand],
            lanes: if strand == 0 { ALL_LANES } else { lanes },
            before,
            ties: TIES[ties],
        })
    }

    proptest! {
        #[test]
        fn a_clock_answers_as_the_list_of_its_facts(facts in prop::collection::vec(fact(), 0..20)) {
            let mut clock = Clock::default();
            facts.iter().for_each(|&fact| clock.learn(fact));
            for (strand, ties) in STRANDS[1..].iter().flat_map(|&s| TIES.map(|ties| (s, ties))) {
                for time in 0..5 {
                    let applies = |fact: &&Fact| {
                        (fact.strand == strand || fact.strand == STRANDS[0] && strand == STRANDS[1])
                            && fact.before > time
                            && fact.ties.includes(ties)
                    };
                    let expected = facts.iter().filter(applies).fold(0, |all, f| all | f.lanes);
                    prop_assert_eq!(clock.lanes(Stamp { strand, time }, ties), expected);
                }
            }
        }
    }
}
