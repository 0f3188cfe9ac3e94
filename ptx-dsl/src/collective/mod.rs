//! Reductions and scans over a warp, a block and a cluster, in ordinary device code.

pub mod block;
pub(crate) mod cluster;
pub(crate) mod warp;
