//! The synchronisation objects of a block.

mod barrier;
mod mbarrier;

pub(crate) use barrier::{Arrival, Barriers, Votes};
pub(crate) use mbarrier::{Arrive, Mbarrier, Mbarriers};
