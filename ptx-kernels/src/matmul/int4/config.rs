//! The shape of a block, and how a launch shares out the weights.

use bytemuck::{Pod, Zeroable};
use ptx_dsl::prelude::*;

/// The weights that share a scale.
pub const GROUP: usize = 128;
pub const PER_WORD: usize = 8;
/// The rows of weights that a warp takes.
pub const BAND: usize = 32;
/// The rows of activations in one `mma.sync`, and how many such a warp has registers for.
pub const TILE: usize = 8;
pub const MOST_TILES: usize = 4;
/// The warps of a block that load.
pub const HELPERS: usize = 4;

/// `[tiles, bands, across, turns, stages, blocks_per_sm]`, the fastest on an H100. A deeper ring is slower.
const LARGE: &[[usize; 6]] = &[
    [1, 1, 4, 2, 3, 2],
    [1, 4, 2, 2, 3, 1],
    [1, 8, 1, 4, 2, 1],
    [2, 1, 8, 1, 4, 1],
    [2, 4, 2, 2, 3, 1],
    [2, 8, 1, 4, 2, 1],
    [4, 1, 4, 1, 4, 1],
    [4, 4, 2, 1, 4, 1],
    [4, 8, 1, 2, 3, 1],
];

/// The same within 99 KiB of shared memory.
const SMALL: &[[usize; 6]] =
    &[[1, 1, 4, 1, 4, 1], [1, 4, 2, 1, 3, 1], [2, 1, 4, 1, 3, 1], [2, 4, 2, 1, 2, 1]];

/// What the kernel is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Config {
    pub uses_tma: bool,
    /// The tiles of activations, and the most bands of weights, in a block.
    pub tiles: usize,
    pub bands: usize,
    /// The warps that share a band, and the groups that each takes from a stage.
    pub across: usize,
    pub turns: usize,
    pub stages: usize,
    pub blocks_per_sm: usize,
}

/// The sizes of a launch.
#[device]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Sizes {
    /// The blocks that take the same weights, for different activations.
    pub token_blocks: u32,
    /// The bands in each block.
    pub bands: u32,
    pub outputs: u32,
    pub groups: u32,
}

impl Config {
    /// All that [`choose`](Self::choose) may give, by rising tiles and then bands.
    pub fn all(target: Target) -> Vec<Self> {
        let is_large = target.limits().shared_per_block >= Target::Sm90.limits().shared_per_block;
        let config = |&[tiles, bands, across, turns, stages, blocks_per_sm]: &[usize; 6]| Self {
            uses_tma: target.has_tma(),
            tiles,
            bands,
            across,
            turns,
            stages,
            blocks_per_sm,
        };
        if is_large { LARGE } else { SMALL }.iter().map(config).collect()
    }

    /// The smallest with which one block on each SM does it all, or else the largest.
    pub fn choose(target: Target, sms: usize, shape @ [tokens, ..]: [usize; 3]) -> Self {
        let all = Self::all(target);
        let first = |configs: &[Self], is_enough: &dyn Fn(Self) -> bool| {
            configs.iter().copied().find(|&it| is_enough(it)).unwrap_or(configs[configs.len() - 1])
        };
        let tiles = first(&all, &|config| config.tokens() >= tokens).tiles;
        let suited = Vec::from_iter(all.into_iter().filter(|config| config.tiles == tiles));
        first(&suited, &|config| config.bands >= config.bands_per_sm(sms, shape))
    }

    fn bands_per_sm(self, sms: usize, [tokens, outputs, _]: [usize; 3]) -> usize {
        (tokens.div_ceil(self.tokens()) * outputs.div_ceil(BAND)).div_ceil(sms)
    }

    /// The kernel's parameter and its number of blocks, which come in even waves. Only K may be zero,
    /// and all sides fit 31 bits.
    pub fn launch(
        self,
        sms: usize,
        shape @ [tokens, outputs, depth]: [usize; 3],
    ) -> (Sizes, usize) {
        let per_sm = self.bands_per_sm(sms, shape);
        let bands = per_sm.div_ceil(per_sm.div_ceil(self.bands));
        let token_blocks = tokens.div_ceil(self.tokens());
        let blocks = token_blocks * outputs.div_ceil(bands * BAND);
        let [token_blocks, bands, outputs, groups] =
            [token_blocks, bands, outputs, depth / GROUP].map(|count| count as u32);
        (Sizes { token_blocks, bands, outputs, groups }, blocks)
    }

    pub fn tokens(self) -> usize {
        self.tiles * TILE
    }

    pub fn height(self) -> usize {
        self.bands * BAND
    }

    /// The groups in a stage.
    pub fn width(self) -> usize {
        self.across * self.turns
    }

    pub fn workers(self) -> usize {
        self.bands * self.across
    }

    /// The helpers that load codes and activations. The others load scales.
    pub fn loaders(self) -> usize {
        if self.uses_tma { 1 } else { 2 }
    }

    /// The groups whose scales are loaded together.
    pub fn span(self) -> usize {
        (64 / self.bands).min(32)
    }

    /// The padding keeps the groups that a warp stores together in different banks.
    pub fn factor_pitch(self) -> usize {
        self.height() + 32 / self.span()
    }

    /// The same for the tokens of the workers' sums.
    pub fn part_pitch(self) -> usize {
        self.height() + 8
    }

    pub fn codes(self) -> TileLayout<2> {
        TileLayout::new([self.height(), self.width() * GROUP / PER_WORD]).swizzled(Swizzle::B128)
    }

    pub fn band(self) -> TileLayout<2> {
        self.codes().part([BAND, self.codes().shape[1]])
    }

    pub fn activations(self) -> TileLayout<2> {
        TileLayout::new([self.tokens(), self.width() * GROUP]).swizzled(Swizzle::B128)
    }
}
