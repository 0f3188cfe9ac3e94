//! The one boundary between the runtime and what runs its kernels.
//!
//! Everything that crosses it is plain data that has been validated. A backend neither checks
//! arguments nor orders streams, so both devices accept and refuse the same programs.

pub(crate) mod cuda;
pub(crate) mod simulator;

use crate::error::Result;
use crate::parameters::Parameters;
use crate::{Finding, Report, Resources};
use ptx_dsl::abi::{Compiled, FailureRecord};
use ptx_dsl_ir::{Target, Version};
use std::ptr::NonNull;
use std::time::Duration;

/// A stream, in the backend's own numbering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StreamHandle(pub usize);

/// An event, in the backend's own numbering.
#[derive(Clone, Copy)]
pub(crate) struct EventHandle(pub usize);

/// The grid of one launch.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub blocks: [u32; 3],
    /// The shape of a cluster, unless the PTX gives it.
    pub cluster: Option<[u32; 3]>,
    /// Whether it may overlap the launch before.
    pub is_dependent: bool,
    /// Whether all its blocks must run at once.
    pub is_cooperative: bool,
}

/// What a device is and what it allows.
#[derive(Clone, Debug)]
pub(crate) struct Properties {
    pub name: String,
    /// The address of a GPU's context. The simulator has none.
    pub context: Option<usize>,
    pub target: Target,
    pub max_grid: [u32; 3],
    pub multiprocessors: usize,
    pub shared_bytes_per_block: usize,
    /// The newest PTX that the driver accepts, where there is a driver.
    pub newest_ptx: Option<Version>,
}

/// A device. Once a kernel has faulted, calls that wait for it say that the context is lost.
///
/// The unsafe methods take addresses, which must name live memory of the size given until
/// the stream has done the work.
pub(crate) trait Backend: Send + Sync {
    fn create_stream(&self) -> Result<StreamHandle>;
    /// Work that is already on the stream still runs.
    fn destroy_stream(&self, stream: StreamHandle);
    fn synchronize(&self, stream: StreamHandle) -> Result<()>;

    /// A new event, which happens after the work that is on the stream now.
    fn record_event(&self, stream: StreamHandle, is_timed: bool) -> Result<EventHandle>;
    /// Streams that follow it still do.
    fn destroy_event(&self, event: EventHandle);
    /// Makes later work on the stream wait for the event.
    fn follow_event(&self, stream: StreamHandle, event: EventHandle) -> Result<()>;
    fn wait_for_event(&self, event: EventHandle) -> Result<()>;
    fn has_happened(&self, event: EventHandle) -> Result<bool>;
    /// Both are timed, and have happened.
    fn time_between(&self, start: EventHandle, end: EventHandle) -> Result<Duration>;

    /// From now on, work on the stream is recorded and not run.
    fn begin_capture(&self, stream: StreamHandle) -> Result<()>;
    fn end_capture(&self, stream: StreamHandle) -> Result<Box<dyn Replay>>;
    /// Whether the application is capturing a stream of its own.
    fn is_capturing(&self, stream: StreamHandle) -> Result<bool>;
    /// Keeps a value until the graph that the application is capturing can run no more.
    fn keep_with_capture(&self, stream: StreamHandle, kept: Box<dyn Send>) -> Result<()>;

    /// At least one byte of pinned host memory, aligned to 256.
    fn allocate_host(&self, bytes: usize) -> Result<NonNull<u8>>;
    unsafe fn free_host(&self, memory: NonNull<u8>, bytes: usize);

    /// At least one byte, aligned to 256, usable by later work on the stream.
    fn allocate(&self, stream: StreamHandle, bytes: usize) -> Result<u64>;
    /// Frees an allocation after the work that is on the stream.
    unsafe fn free(&self, stream: StreamHandle, address: u64) -> Result<()>;
    unsafe fn zero(&self, stream: StreamHandle, address: u64, bytes: usize) -> Result<()>;
    unsafe fn copy(&self, stream: StreamHandle, to: u64, from: u64, bytes: usize) -> Result<()>;
    unsafe fn write(
        &self,
        stream: StreamHandle,
        to: u64,
        from: *const u8,
        bytes: usize,
    ) -> Result<()>;
    unsafe fn read(&self, stream: StreamHandle, to: *mut u8, from: u64, bytes: usize)
    -> Result<()>;

    fn encode_tensor_map(&self, map: &TensorMapSpec) -> Result<[u8; 128]>;
    /// Loads a module, and connects its failure record if it has checks. With `needs_log`, no
    /// cache may hide a warning.
    fn load(&self, compiled: &Compiled, needs_log: bool) -> Result<Box<dyn Program>>;
}

/// The work of a capture.
pub(crate) trait Replay: Send {
    /// # Safety
    /// The memory and the programs that it uses stay alive until the stream has done the work.
    unsafe fn launch(&mut self, stream: StreamHandle) -> Result<()>;
}

/// A loaded module. It must not be dropped while it runs.
pub(crate) trait Program: Send + Sync {
    fn jit_log(&self) -> &str;
    fn resources(&self) -> Resources;
    /// # Safety
    /// The parameters are those that the entry declares, and what they point to stays alive.
    unsafe fn launch(
        &self,
        stream: StreamHandle,
        grid: Shape,
        parameters: &Parameters,
    ) -> Result<()>;
    /// The address and size of the `.const` or `.global` variable with this name.
    fn variable(&self, name: &str) -> Result<Option<(u64, usize)>>;
    /// The record, if a thread has published one. This works after a fault too.
    fn failure(&self) -> Option<FailureRecord>;
    /// The errors that a checker has found since the last `clear_failure`.
    fn findings(&self) -> Vec<Finding> {
        Vec::new()
    }
    /// What a simulator said of the last launch.
    fn report(&self) -> Option<Report> {
        None
    }
    /// Makes ready for the next failure. Neither a launch nor `failure` may be running.
    fn clear_failure(&self) -> Result<()>;
}

/// A tensor map as the hardware counts: innermost dimension first.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TensorMapSpec {
    pub map: ptx_sim::TensorMap,
    /// How many bytes a miss brings into L2: 64, 128 or 256, or 0 for no more than it needs.
    pub l2_prefetch: usize,
}
