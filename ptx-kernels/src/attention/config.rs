//! The tiles of a kernel, and how a launch shares them out.

use super::divisor::Divisor;
use super::work::Problem;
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
    /// The blocks that share their loads of keys and values.
    pub cluster: usize,
    pub blocks_per_sm: usize,
    pub ping_pong: bool,
    pub quick: bool,
    pub holds_queries: bool,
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
    pub fn choose(target: Target, head: usize) -> Self {
        let base = Self {
            uses_wgmma: target.has_wgmma(),
            head,
            groups: 2,
            rows: 64,
            keys: 128,
            stages: 2,
            cluster: 1,
            blocks_per_sm: 1,
            ping_pong: true,
            quick: true,
            holds_queries: false,
        };
        // With 32 queries, a warp reads each key from shared memory half as often.
        let tall = Self { groups: 1, rows: 128, keys: 4096 / head, blocks_per_sm: 2, ..base };
        if base.uses_wgmma {
            base
        } else if 2 * tall.portable_shared_bytes() < target.limits().shared_per_block as usize {
            tall
        } else {
            Self { keys: 64, ..base }
        }
    }

    fn portable_shared_bytes(self) -> usize {
        (self.block_rows() + 2 * self.stages * self.keys) * self.head * 2
    }

    pub fn query_stages(self) -> usize {
        if self.keys > 128 && self.head == 128 { 1 } else { 2 }
    }

    pub fn block_rows(self) -> usize {
        self.groups * self.rows
    }

    pub fn tile_rows(self) -> usize {
        self.cluster * self.block_rows()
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
            (sizes.batch * sizes.heads, sizes.queries.div_ceil(self.tile_rows()));
        let clusters = (sms * self.blocks_per_sm / self.cluster).clamp(1, all_heads * tiles);
        let section = if causal { section(tiles, clusters).min(all_heads) } else { all_heads };
        let rounds = |heads: usize| (heads * tiles).div_ceil(clusters);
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
        (problem, clusters * self.cluster)
    }
}

/// The heads in a causal section. Long and short tiles even out over each two full rounds, so it has
/// two if heads fill those well, and else enough that the ragged end has only short tiles.
fn section(tiles: usize, clusters: usize) -> usize {
    let heads = 2 * clusters / tiles;
    if 20 * heads * tiles >= 19 * 2 * clusters { heads } else { (6 * clusters / tiles).max(1) }
}
