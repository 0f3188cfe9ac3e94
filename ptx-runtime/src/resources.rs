//! What a loaded kernel takes of a multiprocessor.

use ptx_dsl::abi::Compiled;
use ptx_dsl_ir::Limits;
use std::fmt;

const WARP_SIZE: u32 = 32;

/// From [`LoadedKernel::resources`](crate::LoadedKernel::resources).
///
/// Registers and spills are decided by the driver's JIT, so the simulator cannot know them.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Resources {
    /// The registers that each thread starts with. `None` on the simulator.
    pub registers: Option<u32>,
    /// Each thread's local arrays and spilled registers. `None` on the simulator.
    pub local_bytes: Option<u32>,
    /// Each block's static and dynamic shared memory.
    pub shared_bytes: u32,
    /// How many blocks one multiprocessor runs at once. On the simulator it is an upper bound, from
    /// threads and shared memory alone.
    pub blocks_per_sm: u32,
    /// The share of a multiprocessor's warps that those blocks fill, from 0 to 1.
    pub occupancy: f64,
}

impl Resources {
    pub(crate) fn new(compiled: &Compiled, blocks_per_sm: u32, threads_per_sm: u32) -> Self {
        Self {
            registers: None,
            local_bytes: None,
            shared_bytes: compiled.static_shared_bytes + compiled.dynamic_shared_bytes,
            blocks_per_sm,
            occupancy: f64::from(blocks_per_sm * threads(compiled)) / f64::from(threads_per_sm),
        }
    }

    /// What can be said without machine code.
    pub(crate) fn bounded_by(compiled: &Compiled, limits: Limits) -> Self {
        let reserved = limits.shared_per_sm - limits.shared_per_block;
        let shared = compiled.static_shared_bytes + compiled.dynamic_shared_bytes + reserved;
        let blocks = (limits.threads_per_sm / threads(compiled))
            .min(limits.shared_per_sm / shared.max(1))
            .min(limits.blocks_per_sm);
        Self::new(compiled, blocks, limits.threads_per_sm)
    }
}

/// A block takes whole warps.
fn threads(compiled: &Compiled) -> u32 {
    compiled.block.iter().product::<u32>().next_multiple_of(WARP_SIZE)
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { shared_bytes, blocks_per_sm, .. } = self;
        let mut bound = "at most ";
        if let Some((registers, local)) = self.registers.zip(self.local_bytes) {
            write!(f, "{registers} registers, {local} bytes local, ")?;
            bound = "";
        }
        let (percent, plural) =
            (100.0 * self.occupancy, if *blocks_per_sm == 1 { "" } else { "s" });
        write!(
            f,
            "{shared_bytes} bytes shared, {bound}{blocks_per_sm} block{plural} per SM \
             ({percent:.0}% occupancy)"
        )
    }
}
