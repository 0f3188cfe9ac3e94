//! What a host needs to know to launch a compiled kernel.
//!
//! | Parameter | PTX parameters, in order |
//! |---|---|
//! | a scalar, array or `#[repr(C)]` struct | one, with the host's size and alignment; `bool` is a byte |
//! | `&[T]`, `&mut [T]` | `u64` address, `u64` length in elements |
//! | `View<T, RANK, ALIGN>`, `ViewMut<..>` | `u64` address, `RANK` `u64` extents, `RANK` `u64` strides in elements |
//! | `&LoadMap<T, RANK>` and the other maps | the 128 bytes of the tensor map, aligned to 64 |
//! | `&MapArray<M>`, `&mut MapArray<M>` | `u64` address of the maps, aligned to 128; `u64` number of maps |
//! | `Option<P>` | a `u8` that is 1 for `Some`, then those of `P`, zeroed for `None` |
//!
//! The kernel relies on the host for these: addresses are aligned for `T`; lengths, extents and
//! strides are below [`MAX_LENGTH`]; and during the launch nothing but the kernel's own store maps
//! writes to the memory of a `&[T]` or `View`.

use crate::parameter::{ParameterKind, Slot};
use crate::{Location, Swizzle};

/// Every length, extent and stride that a kernel is given is below this.
pub const MAX_LENGTH: u64 = 1 << 48;

/// A kernel's PTX and the conditions for launching it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Compiled {
    /// The name of the `.entry`.
    pub entry: String,
    /// The module's text.
    pub ptx: String,
    /// What it was compiled for.
    pub target: crate::Target,
    /// The lowest PTX version that can express it.
    pub version: ptx_dsl_ir::Version,
    /// The one block shape that it runs with.
    pub block: [u32; 3],
    /// The shape of its clusters, which the grid's is a multiple of.
    pub cluster: [u32; 3],
    /// Whether a launch must state that shape. The DSL's PTX requires it by itself.
    pub launch_states_cluster: bool,
    /// Whether it is launched so that its whole grid can synchronise.
    pub is_cooperative: bool,
    /// Whether it waits for the launch before it, and so can be launched as a dependent.
    pub waits_for_prerequisite: bool,
    /// Shared memory that the module declares with a size.
    pub static_shared_bytes: u32,
    /// Shared memory that the launch must ask for.
    pub dynamic_shared_bytes: u32,
    /// One for each parameter of the Rust function that is not `#[comptime]`.
    pub parameters: Vec<ParameterInfo>,
    /// The run-time checks, by [`FailureRecord::site`]. If empty, the module has no failure globals.
    pub checks: Vec<CheckSite>,
    /// Whether a failed check ends in `trap`, which costs the process its GPU context.
    pub failure_traps: bool,
}

impl Compiled {
    /// A kernel from another compiler, where `ptx` is the text of `module`. It has no checks, no
    /// Rust parameters, and until those fields are set, no clusters and no shared memory.
    pub fn unchecked(
        entry: String,
        ptx: String,
        module: &ptx_dsl_ir::Module,
        block: [u32; 3],
    ) -> Self {
        Self {
            entry,
            ptx,
            target: module.target,
            version: module.version,
            block,
            cluster: [1; 3],
            launch_states_cluster: false,
            is_cooperative: false,
            // Its author decides, and the simulator reports a missing wait.
            waits_for_prerequisite: true,
            static_shared_bytes: 0,
            dynamic_shared_bytes: 0,
            parameters: Vec::new(),
            checks: Vec::new(),
            failure_traps: false,
        }
    }
}

/// One parameter of a kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ParameterInfo {
    /// Its name in the Rust source.
    pub name: &'static str,
    /// For a tensor map that the kernel uses: the tile that the map must have been built for.
    pub tile: Option<TileInfo>,
    /// A function, since only an export asks, and a shape cannot cross threads.
    pub(crate) kind: fn() -> ParameterKind,
    pub(crate) slots: Vec<Slot>,
}

/// A [`TileLayout`](crate::TileLayout) of any rank.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TileInfo {
    /// Outermost first.
    pub shape: Vec<usize>,
    /// The order of the bytes in shared memory.
    pub swizzle: Swizzle,
}

impl TileInfo {
    /// As [`TileLayout::box_shape`](crate::TileLayout::box_shape).
    pub(crate) fn box_shape(&self, element_bytes: usize) -> Vec<usize> {
        let mut shape = self.shape.clone();
        self.swizzle.narrow_to_panel(&mut shape, element_bytes);
        shape
    }
}

/// A condition that the kernel tests as it runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct CheckSite {
    /// Where it is in the source.
    pub location: Location,
    /// What went wrong if it fails.
    pub message: Vec<MessagePart>,
}

/// A piece of a failed check's message.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MessagePart {
    /// Shown as it is.
    Text(String),
    /// One of [`FailureRecord::values`], as a `u64`.
    Unsigned(usize),
    /// One of [`FailureRecord::values`], as an `i64`.
    Signed(usize),
    /// One of [`FailureRecord::values`], as a `bool`.
    Bool(usize),
    /// One of [`FailureRecord::values`], as the bits of an `f32`.
    F32(usize),
    /// One of [`FailureRecord::values`], as the bits of an `f64`.
    F64(usize),
}

impl CheckSite {
    /// The message, filled in with the values that the failing thread recorded.
    pub fn describe(&self, values: &[u64; FAILURE_VALUES]) -> String {
        let part = |part: &MessagePart| match *part {
            MessagePart::Text(ref text) => text.clone(),
            MessagePart::Unsigned(index) => values[index].to_string(),
            MessagePart::Signed(index) => values[index].cast_signed().to_string(),
            MessagePart::Bool(index) => (values[index] != 0).to_string(),
            MessagePart::F32(index) => f32::from_bits(values[index] as u32).to_string(),
            MessagePart::F64(index) => f64::from_bits(values[index]).to_string(),
        };
        self.message.iter().map(part).collect()
    }
}

/// The module's `.global .u64` in which the host stores the device address of a zeroed, host-mapped
/// [`FailureRecord`]. While it is 0, a failed check traps.
pub const FAILURE_RECORD_SYMBOL: &str = "ptx_dsl_failure_record";

/// The module's `.global .u32` that failing threads compete for. The host zeroes it, and the
/// record, to hear of the next failure.
pub const FAILURE_CLAIM_SYMBOL: &str = "ptx_dsl_failure_claim";

/// How many values a failed check can report.
pub const FAILURE_VALUES: usize = 3;

/// What the first thread to fail a check tells the host.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct FailureRecord {
    /// Becomes 1 after the other fields are written.
    pub published: u32,
    /// An index into [`Compiled::checks`].
    pub site: u32,
    /// The block's index in the grid.
    pub block: [u32; 3],
    /// The thread's index in the block.
    pub thread: [u32; 3],
    /// The numbers in the message, such as an index and a length.
    pub values: [u64; FAILURE_VALUES],
}
