//! What memory accesses cost: wavefronts in shared memory, and sectors in global memory.

mod report;
mod request;
mod rule;
mod tally;

pub use report::{BankReport, SharedInstruction};
pub(crate) use tally::Tally;
