//! Who has accessed each byte, kept by warp and by line of 128 bytes.
//!
//! Invariant: an asynchronous operation makes all its accesses when it is issued, on a strand that
//! nobody knows until a wait observes it. So the moment at which its bytes land decides nothing.

mod clash;
mod global;
mod line;
mod record;
mod shared;

pub(super) use clash::{Clash, Side};
pub(crate) use global::GlobalHistory;
pub(super) use global::Log;
pub(super) use line::Values;
use line::{Context, Line};
pub(super) use record::{Bytes, Deed, Kind, LINE_BYTES, Path, Record, Strength, Touch, bytes_at};
pub(super) use shared::{Needs, SharedHistory};
