//! The order that barriers, mbarriers and groups give, and the rules for using them.

mod barrier;
mod cluster;
mod groups;
mod ledger;
mod mbarrier;
mod words;

pub(super) use barrier::Barriers;
pub(super) use cluster::Peers;
pub(super) use groups::Groups;
pub(super) use mbarrier::Ledgers;
pub(crate) use mbarrier::{Arrival, Asked};
