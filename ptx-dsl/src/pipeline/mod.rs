//! Rings of stages, the roles of the warps around them, and the order of a persistent kernel's tiles.

mod chain;
mod cursor;
mod fill;
mod prefetch;
mod ring;
pub(crate) mod role;
mod schedule;

pub use fill::{Feed, Fill};
pub use prefetch::PrefetchRing;
pub use ring::{Consumer, Producer, Ring};
pub use role::Role;
pub use schedule::{TileSchedule, TileScheduleStaged};
