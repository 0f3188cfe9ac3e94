//! NVIDIA kernels in stable Rust, lowered to PTX.

pub mod abi;
mod error;
mod kernel;
mod layout;
mod location;
mod lower;
mod opt;
mod parameter;
mod ssa;

pub use error::BuildError;
pub use kernel::Kernel;
pub use layout::{Swizzle, TileLayout};
pub use location::{Frame, Location};
pub use parameter::{LoadMap, StoreMap, View, ViewMut};
