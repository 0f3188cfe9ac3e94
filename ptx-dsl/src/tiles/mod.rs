//! Register tiles and their products. All of it is device code on the public API.

pub(crate) mod fill;
mod global;
mod in_flight;
mod product;
mod register;
mod rules;
mod shared;
mod spread;
mod vector;

pub use in_flight::InFlight;
pub use product::{LeftFactor, RightFactor, TransposedTile};
pub use register::{RegisterTile, WarpTile, WarpgroupTile};
pub use vector::{PerColumn, PerRow, TileVector};
