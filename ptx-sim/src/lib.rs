//! Runs PTX text on the CPU, and reports its races, missing fences and misused barriers as [`Finding`]s.
//!
//! ```
//! use ptx_sim::{Launch, Options, Simulator, Target};
//!
//! let simulator = Simulator::new(Target::Sm80, Options::default());
//! let module = simulator.load(
//!     ".version 7.0
//!      .target sm_80
//!      .address_size 64
//!      .visible .entry count(.param .u64 counter) {
//!          .reg .u64 %counter;
//!          ld.param.u64 %counter, [counter];
//!          red.global.add.u32 [%counter], 1;
//!          ret;
//!      }",
//! )?;
//! let counter = simulator.allocate(4)?;
//! let entry = module.entry("count").expect("the module defines it");
//! simulator.launch(entry, Launch::new([3, 1, 1], [64, 1, 1], 0, &counter.to_le_bytes()))?;
//!
//! let mut bytes = [0; 4];
//! simulator.read(counter, &mut bytes)?;
//! assert_eq!(u32::from_le_bytes(bytes), 192);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # How it differs from a GPU
//!
//! It makes mistakes visible where hardware would often hide them.
//!
//! - Results and errors depend on [`Options::seed`] alone, even if the kernel races.
//! - An asynchronous copy moves no bytes until a wait needs it or its block ends.
//! - Registers, shared and local memory start as NaN patterns.
//! - Timers stand still, except in a loop that waits for nothing else. A thread that repeats a failed
//!   poll with unchanged registers sleeps until the location changes, and all threads asleep is
//!   a [`Class::Deadlock`].
//! - An instruction that it does not model is an error once a thread reaches it.

mod agents;
mod banks;
mod check;
mod exec;
mod lanes;
mod matrix;
mod memory;
mod module;
mod program;
mod report;
mod schedule;
mod seed;
mod simulator;
mod stop;
mod sync;
mod tensor_map;
mod warp;

pub use banks::{BankReport, Conflict, GlobalLine, MemoryAccess, SharedInstruction, SharedLine};
pub use module::{Entry, Global, Module, Parameter};
pub use ptx_dsl_ir::Target;
pub use report::{
    Class, Element, Error, Failure, Finding, Location, Report, Severity, Site, SourceFrame,
    UnknownClass,
};
// For `ptx-check` only.
#[doc(hidden)]
pub use schedule::unflatten;
pub use simulator::{Launch, Options, Progress, Simulator};
pub use tensor_map::{TensorElement, TensorMap};
