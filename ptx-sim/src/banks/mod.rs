//! What memory accesses cost: wavefronts in shared memory, and sectors in global memory.
//!
//! Costs come from addresses alone, by rules that were fitted to an H100. A [`Tally`] applies them
//! while a kernel runs, and keeps each instruction's worst execution to be explained afterwards.

mod cause;
mod display;
mod picture;
mod report;
mod request;
mod rule;
mod summary;
mod tally;
mod uncached;

pub use report::{BankReport, Conflict, GlobalLine, MemoryAccess, SharedInstruction, SharedLine};
pub(crate) use tally::Tally;
