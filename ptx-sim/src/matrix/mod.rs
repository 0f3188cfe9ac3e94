//! The tensor cores: their arithmetic, and the products that warpgroups have in flight.

mod number;
mod operand;
mod product;
mod shared;
mod warpgroup;

pub(crate) use operand::{Operand, each_element};
pub(crate) use product::Multiplier;
pub(crate) use shared::{PIECE_BYTES, SharedMatrix, Sources};
pub(crate) use warpgroup::{GROUP_WARPS, Pending, Warpgroups, members};

/// The rows of A and D that belong to each warp of a warpgroup.
pub(crate) const WARP_ROWS: u32 = 16;
