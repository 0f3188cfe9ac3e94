//! Devices, buffers and launches for ptx-dsl kernels, on a GPU or the simulator.
//!
//! A [`Device`] makes [`Buffer`]s and [`Stream`]s and loads kernels. A [`LoadedKernel`] is launched
//! over a [`Grid`] with a tuple of [`Argument`]s. Launches return at once; what goes wrong in a
//! kernel is an [`Error`] from the next synchronising call.
//!
//! ```
//! use ptx_runtime::Device;
//!
//! let device = Device::cuda_or_simulator()?;
//! let source = device.upload(&[1, 2, 3, 4])?;
//! let mut target = device.zeros::<i32>(3)?;
//! target.slice_mut(1..)?.copy_from(&source.slice(2..)?)?;
//! assert_eq!(target.to_vec()?, [0, 3, 4]);
//! # Ok::<(), ptx_runtime::Error>(())
//! ```

pub mod access;
pub mod argument;
mod backend;
mod buffer;
mod cache;
mod device;
mod environment;
mod error;
mod event;
mod foreign;
mod graph;
mod grid;
mod interop;
mod kernel;
mod memory;
mod module;
mod parameters;
mod pinned;
mod queue;
mod resources;
mod save;
mod stream;
mod strided;
mod submit;
mod tensor_map;
mod timer;
mod tune;
mod warning;

pub use argument::{Absent, Argument, Arguments};
pub use buffer::{Buffer, Slice, SliceMut};
pub use bytemuck::{Pod, Zeroable};
pub use cudarc;
pub use device::Device;
pub use error::{CheckFailure, Error};
pub use event::Event;
pub use foreign::{Foreign, ForeignArgument, ForeignKernel, ForeignPtx};
pub use graph::Graph;
pub use grid::Grid;
pub use interop::{CudarcLender, CudarcMemory};
pub use kernel::LoadedKernel;
pub use pinned::PinnedBuffer;
pub use ptx_dsl_ir::Target;
pub use ptx_sim::{
    BankReport, Class, Conflict, Element as FindingElement, Finding, GlobalLine,
    Location as FindingLocation, MemoryAccess, Options as SimulatorOptions, Report, Severity,
    SharedInstruction, SharedLine, Site, SourceFrame,
};
pub use resources::Resources;
pub use stream::Stream;
pub use strided::Strided;
pub use tensor_map::{
    Im2colLoadTensorMap, Im2colStoreTensorMap, LoadTensorMap, StoreTensorMap, TensorMap,
    TensorMapArray, Window,
};
pub use timer::Timer;
pub use tune::{Comparable, TrialOutcome, TunedOutputs, Tuner, Tuning};
pub use warning::{JitWarning, JitWarningKind};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No lock here guards an update that a panic could leave half done, so poison means nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
