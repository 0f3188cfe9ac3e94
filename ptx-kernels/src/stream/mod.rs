//! Operations on a buffer as one long run of elements.

pub mod item;
pub mod layout;
mod look_back;
pub mod map;
pub mod operator;
pub mod reduce;
pub mod scan;
mod scan_kernels;
