//! How the keys of a sequence are shared among blocks.

use crate::divisor::Divisor;
use bytemuck::{Pod, Zeroable};
use ptx_dsl::prelude::*;

/// The keys of one step, which lie in one page.
pub const KEYS: usize = 16;

/// The query heads that a block can take: the rows of one `mma.sync`.
pub const HEADS: usize = 16;

/// The warps of a block, which take its steps in turn.
pub const WARPS: usize = 4;

/// Sequences are cut until there are this many blocks, about one for each SM of the largest GPUs. It is
/// the same for all, so that results are.
pub const BLOCKS: usize = 128;

/// The parts that a thread joins. A warp has enough lanes for the most that there can be.
pub const TURNS: usize = 8;
const _: () = assert!(BLOCKS <= 32 * TURNS);

/// A shorter part would not repay its start and its joining.
const LEAST_KEYS: usize = 256;

/// A launch that reads up to this many bytes has them leave L2 first, which spares what else is there.
/// A longer stream is slower for it.
const HINTED_BYTES: usize = 256 << 20;

/// The host does not know the lengths, so it gives the most parts, and each block finds its own.
#[device]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Split {
    pub parts: Divisor,
    pub key_heads: Divisor,
    /// The query heads of one head of keys, and the blocks that they take in each part.
    pub group: u32,
    pub bands: Divisor,
    pub page_size: Divisor,
    /// The lanes that join the parts of the same features: a power of two.
    pub joiners: u32,
    /// The length at which a whole batch has [`HINTED_BYTES`].
    pub most_hinted: u32,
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
    pub fn new(
        [batch, heads, key_heads, head]: [usize; 4],
        page_size: usize,
        capacity: usize,
    ) -> Self {
        let group = heads / key_heads;
        let bands = group.div_ceil(HEADS).max(1);
        let streams = batch.saturating_mul(key_heads * bands).max(1);
        // Small heads take two blocks on an SM to keep as many bytes in flight, but no second wave.
        let doubled = if head < 128 { BLOCKS.min(2 * BLOCKS / streams) } else { 0 };
        let wanted = BLOCKS.div_ceil(streams).max(doubled);
        let most_hinted = (HINTED_BYTES / (2 * head * size_of::<u16>()) / streams) as u32;
        let parts = wanted.min(capacity.div_ceil(LEAST_KEYS)).max(1);
        let joiners = parts.div_ceil(TURNS).next_power_of_two() as u32;
        let [parts, key_heads, bands, page_size] =
            [parts, key_heads, bands, page_size].map(Divisor::new);
        Self { parts, key_heads, group: group as u32, bands, page_size, joiners, most_hinted }
    }

    /// The parts whose results pass through the workspace. A single one goes straight to the output.
    pub fn stored_parts(self) -> usize {
        if self.parts.value > 1 { self.parts.value as usize } else { 0 }
    }

    /// The most that those can be in all, for up to this many sequences and query heads.
    pub fn most_rows(batch: usize, heads: usize) -> usize {
        BLOCKS * batch.saturating_mul(heads).min(2 * heads.min(HEADS))
    }

    /// The blocks of each sequence.
    pub fn blocks(self) -> usize {
        [self.parts, self.key_heads, self.bands].iter().map(|count| count.value as usize).product()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_workspace_holds_every_split() {
        for (batch, heads) in (1..140).flat_map(|batch| (1..140).map(move |heads| (batch, heads))) {
            for key_heads in (1..=heads).filter(|key_heads| heads % key_heads == 0) {
                for head in [64, 128] {
                    let split = Split::new([batch, heads, key_heads, head], KEYS, 1 << 29);
                    assert!(split.stored_parts() * batch * heads <= Split::most_rows(batch, heads));
                }
            }
        }
    }
}
