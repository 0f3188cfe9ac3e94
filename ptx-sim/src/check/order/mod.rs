//! Causality order: which accesses each thread is ordered after, and how strongly.

mod by_lane;
mod clock;
mod knowledge;
mod threads;
mod trie;

pub(super) use clock::{Clock, Fact, Stamp, Strand, Ties, Time, Work};
pub(super) use knowledge::{GridKnowledge, Knowledge};
pub(super) use threads::{Event, Reach, Threads, View};
