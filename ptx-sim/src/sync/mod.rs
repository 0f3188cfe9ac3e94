//! The synchronisation objects of a cluster and its blocks.

mod barrier;
mod cluster;
mod mbarrier;
mod registers;

pub(crate) use barrier::{Arrival, Barriers, Votes};
pub(crate) use cluster::ClusterBarrier;
pub(crate) use mbarrier::{Arrive, Mbarrier, Mbarriers};
pub(crate) use registers::RegisterPool;
