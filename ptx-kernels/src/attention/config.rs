//! The tiles of a kernel, and how a launch shares them out.

use super::work::Problem;
use crate::divisor::Divisor;
use ptx_dsl::{Swizzle, Target, TileLayout};

/// What a kernel of [`attention`](super::attention) is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Config {
    pub uses_wgmma: bool,
    /// The features of a head.
    pub head: usize,
    /// The warpgroups that compute, and the queries of each.
    pub groups: usize,
    pub rows: usize,
    /// The keys of one step.
    pub keys: usize,
    pub stages: usize,
    pub blocks_per_sm: usize,
}

/// The extents of the operands.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub batch: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub queries: usize,
    pub keys: usize,
}

impl Config {
    /// All that [`choose`](Self::choose) may give. The tallest tiles are last.
    pub fn all(target: Target, head: usize) -> Vec<Self> {
        let uses_wgmma = target.has_wgmma();
        let base =
            Self { uses_wgmma, head, groups: 2, rows: 64, keys: 128, stages: 2, blocks_per_sm: 1 };
        // With 32 queries, a warp reads each key from shared memory half as often.
        let tall = Self { groups: 1, rows: 128, keys: 4096 / head, blocks_per_sm: 2, ..base };
        if uses_wgmma && head == 64 {
            // The softmax takes longer than the products, so a third warpgroup finds room.
            vec![Self { stages: 3, ..base }, Self { groups: 3, ..base }]
        } else if uses_wgmma {
            vec![base]
        } else if 2 * tall.portable_shared_bytes() < target.limits().shared_per_block as usize {
            vec![tall]
        } else {
            vec![Self { keys: 64, ..base }]
        }
    }

    /// The tallest tiles are a quarter faster, unless more than that is lost to rows past the end or
    /// to the causal mask.
    pub fn choose(target: Target, head: usize, sizes: Sizes, causal: bool) -> Self {
        let all = Self::all(target, head);
        let (short, tall) = (all[0], all[all.len() - 1]);
        let padded = |config: Self| sizes.queries.next_multiple_of(config.block_rows());
        let wastes = 4 * padded(tall) > 5 * padded(short) || causal && sizes.keys <= 1024;
        if wastes { short } else { tall }
    }

    fn portable_shared_bytes(self) -> usize {
        (self.block_rows() + 2 * self.stages * self.keys) * self.head * 2
    }

    /// Whether there are registers for the queries, which saves reading them in every step.
    pub fn holds_queries(self) -> bool {
        self.groups == 2
    }

    pub fn block_rows(self) -> usize {
        self.groups * self.rows
    }

    pub fn layout(self, rows: usize) -> TileLayout<2> {
        TileLayout::new([rows, self.head]).swizzled(Swizzle::B128)
    }

    /// Of a thread that loads, and of one that computes.
    pub fn registers(self) -> [usize; 2] {
        if self.groups == 2 { [24, 240] } else { [32, 160] }
    }

    /// The kernel's parameter and its number of blocks. No size is zero, and all fit 30 bits.
    pub fn launch(self, sizes: Sizes, causal: bool, scale: f32, sms: usize) -> (Problem, usize) {
        let (all_heads, tiles) =
            (sizes.batch * sizes.heads, sizes.queries.div_ceil(self.block_rows()));
        let blocks = (sms * self.blocks_per_sm).clamp(1, all_heads * tiles);
        let section = if causal { section(tiles, blocks).min(all_heads) } else { all_heads };
        let rounds = |heads: usize| (heads * tiles).div_ceil(blocks);
        let (last_section, last_heads) = (all_heads / section - 1, section + all_heads % section);
        let all_rounds = last_section * rounds(section) + rounds(last_heads);
        let keys = sizes.keys as i32;
        let problem = Problem {
            scale,
            keys,
            reach: if causal { keys - sizes.queries as i32 + 1 } else { keys },
            heads: Divisor::new(sizes.heads),
            group: Divisor::new(sizes.heads / sizes.key_heads),
            tiles: Divisor::new(tiles),
            section: Divisor::new(section),
            rounds: Divisor::new(rounds(section)),
            last_section: last_section as u32,
            last_heads: Divisor::new(last_heads),
            all_rounds: all_rounds as u32,
        };
        (problem, blocks)
    }
}

/// The heads in a causal section. Long and short tiles even out over each two full rounds, so it has
/// two if heads fill those well, and else enough that the ragged end has only short tiles.
fn section(tiles: usize, blocks: usize) -> usize {
    let heads = 2 * blocks / tiles;
    if 20 * heads * tiles >= 19 * 2 * blocks { heads } else { (6 * blocks / tiles).max(1) }
}
