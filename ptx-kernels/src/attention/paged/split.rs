//! How the keys of a sequence are shared among warps.

use crate::attention::divisor::Divisor;
use bytemuck::{Pod, Zeroable};
use ptx_dsl::prelude::*;

/// The keys of one step, which lie in one page.
pub const KEYS: usize = 16;

/// The query heads that a warp can take: the rows of one `mma.sync`.
pub const HEADS: usize = 16;

/// About as many warps as the largest GPUs hold at once. It is the same for all, so that results are.
pub const WARPS: usize = 1024;

/// A shorter part would not repay its start and its joining.
const LEAST_KEYS: usize = 128;

/// The host does not know the lengths, so it gives the most parts, and each warp finds its own.
#[device]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Split {
    pub parts: Divisor,
    pub key_heads: Divisor,
    /// The query heads of one head of keys, and the warps that they take in each part.
    pub group: u32,
    pub bands: Divisor,
    pub page_size: Divisor,
}

#[device]
impl Split {
    /// The keys in each part but the last. Later parts may be empty.
    pub fn part_len(&self, length: u32) -> u32 {
        let (steps, _) = self.parts.divide(length.div_ceil(KEYS as u32) + self.parts.value - 1);
        (steps * KEYS as u32).max(LEAST_KEYS as u32)
    }
}

impl Split {
    /// For sequences of at most `capacity` keys.
    pub fn new([batch, heads, key_heads]: [usize; 3], page_size: usize, capacity: usize) -> Self {
        let group = heads / key_heads;
        let bands = group.div_ceil(HEADS).max(1);
        let wanted = WARPS / (batch * key_heads * bands).max(1);
        let parts = wanted.min(capacity.div_ceil(LEAST_KEYS)).max(1);
        let [parts, key_heads, bands, page_size] =
            [parts, key_heads, bands, page_size].map(Divisor::new);
        Self { parts, key_heads, group: group as u32, bands, page_size }
    }

    /// The warps of each sequence.
    pub fn warps(self) -> usize {
        [self.parts, self.key_heads, self.bands].iter().map(|count| count.value as usize).product()
    }
}
