//! The ways to share a product out among blocks.

use MatmulMethod::{Dots, Gathering, Mma, Wgmma, WordMma};
use ptx_dsl::Target;

/// TMA's coordinates and the numbers of tiles have 31 bits.
pub const MOST: usize = 1 << 30;

/// The parts of a tile's rows. Of a factor that is lower than its tile, only some are loaded.
pub const STRIPS: usize = 4;

/// The rows of tiles that are gone down before the next column, so that a wave of blocks shares its
/// factors in L2.
pub const BAND: usize = 16;

/// What a kernel is compiled for, whatever the sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Form {
    pub input_bytes: usize,
    pub output_bytes: usize,
    /// Whether the factor is contiguous along M or N, and not along K.
    pub a_is_transposed: bool,
    pub b_is_transposed: bool,
    pub is_paired: bool,
    pub is_scaled: bool,
    pub is_grouped: bool,
}

#[cfg(test)]
impl Form {
    pub const PLAIN: Self = Self {
        input_bytes: 2,
        output_bytes: 2,
        a_is_transposed: false,
        b_is_transposed: false,
        is_paired: false,
        is_scaled: false,
        is_grouped: false,
    };
}

#[derive(Clone, Copy, Debug)]
pub struct Problem {
    /// M, N and K. With groups, M counts the rows of them all.
    pub shape: [usize; 3],
    /// How many there are in the batch, or how many groups.
    pub matrices: usize,
    /// What a method that needs aligned rows has to copy first.
    pub copied_bytes: usize,
    /// The bytes on which the rows of all factors start, as they are stored, up to four. It is also 1 if
    /// they are not contiguous.
    pub row_alignment: usize,
    /// Whether the right factor, unless it is copied, has rows that start within a sector of 32 bytes.
    pub splits_sectors: bool,
    /// Whether there is a bias or a residual.
    pub has_addends: bool,
}

/// The kind of kernel that a [`Tiling`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MatmulMethod {
    /// TMA and `wgmma`.
    Wgmma,
    /// `cp.async` and `mma.sync`.
    Mma,
    /// The same, copying four bytes at a time. It needs no workspace.
    WordMma,
    /// Ordinary loads and `mma.sync`. It needs no workspace.
    Gathering,
    /// Ordinary loads and `fma`, with a tile for each few threads. It needs no workspace.
    Dots,
}

impl MatmulMethod {
    /// Whether factors that are not aligned have to be copied for it.
    pub(super) fn needs_aligned_rows(self) -> bool {
        matches!(self, Wgmma | Mma)
    }
}

/// How a product is shared out among blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Tiling {
    /// Which kernel it is.
    pub method: MatmulMethod,
    /// The rows of a tile of sums.
    pub rows: usize,
    /// Their columns. In a pair of products, each has half.
    pub columns: usize,
    /// The blocks that load their right factor together, whenever their tiles are in one column.
    pub sharing: usize,
    /// The blocks, or with `Dots` the warps, that each take a part of K for the same sums.
    pub split: usize,
}

/// Rows, columns, sharing and split.
#[rustfmt::skip]
const WGMMA: &[[usize; 4]] = &[
    [128, 256, 2, 1], [128, 224, 2, 1], [128, 192, 2, 1], [128, 160, 2, 1], [128, 128, 2, 1],
    [192, 192, 2, 1], [128, 256, 1, 1], [128, 192, 1, 1], [128, 128, 1, 1],
    [128, 64, 1, 1], [64, 256, 1, 1], [64, 128, 1, 1], [64, 64, 1, 1], [64, 32, 1, 1],
    [128, 128, 1, 4], [64, 64, 1, 2], [64, 64, 1, 4], [64, 64, 1, 8],
];

const MMA: &[[usize; 4]] = &[[128, 256, 1, 1], [128, 128, 1, 1], [64, 128, 1, 1], [64, 64, 1, 1]];
const WORD_MMA: &[[usize; 4]] = &[[64, 64, 1, 1], [32, 32, 1, 1]];
const GATHERING: &[[usize; 4]] = &[[64, 64, 1, 1], [64, 128, 1, 1]];
const DOTS: &[[usize; 4]] =
    &[[2, 2, 1, 1], [2, 2, 1, 4], [2, 2, 1, 16], [4, 4, 1, 1], [1, 4, 1, 4], [4, 1, 1, 4]];

impl Tiling {
    /// All that fit the target and the form.
    pub(super) fn candidates(target: Target, form: Form) -> impl Iterator<Item = Self> {
        let aligned = if target.has_wgmma() { (Wgmma, WGMMA) } else { (Mma, MMA) };
        let tables =
            [aligned, (WordMma, WORD_MMA), (Gathering, GATHERING), (Dots, DOTS)].into_iter();
        let all = tables.flat_map(|(method, table)| {
            table.iter().map(move |&[rows, columns, sharing, split]| Self {
                method,
                rows,
                columns,
                sharing,
                split,
            })
        });
        all.filter(move |tiling| tiling.suits(target, form))
    }

    fn suits(self, target: Target, form: Form) -> bool {
        // A split needs a cluster for each tile, and only the device knows how many tiles groups have.
        // Their last tiles are half empty, so they are not made higher either.
        let suits_groups = !form.is_grouped || self.cluster() == self.sharing && self.rows <= 128;
        // Each half of a pair is whole panels, and its sums stay with one block.
        let suits_pairs = !form.is_paired || self.columns.is_multiple_of(128) && self.split == 1;
        // Three warpgroups have too few registers for scales, or to hold sums of 8-bit floats twice.
        let has_registers = self.rows <= 128 || form.input_bytes > 1 && !form.is_scaled;
        match self.method {
            Wgmma | Mma | WordMma => {
                has_registers && suits_groups && suits_pairs && self.stages(target, form) >= 3
            }
            Gathering => suits_pairs,
            Dots => self.width(form) > 0,
        }
    }

    /// Whether it takes this problem, with a copy of the factors if need be.
    pub(super) fn takes(self, form: Form, problem: Problem) -> bool {
        let has_rows = problem.row_alignment >= if self.method == WordMma { 4 } else { 2 };
        self.method.needs_aligned_rows() || has_rows && self.places(form, problem) <= MOST
    }

    /// The workspace that it needs.
    pub(super) fn copied_bytes(self, problem: Problem) -> usize {
        if self.method.needs_aligned_rows() { problem.copied_bytes } else { 0 }
    }

    pub(super) fn cluster(self) -> usize {
        if self.method == Wgmma { self.sharing * self.split } else { 1 }
    }

    /// Whether its kernel can load each factor in strips.
    pub(super) fn has_strips(self, form: Form) -> [bool; 2] {
        let is_alone = self.method == Wgmma && self.sharing == 1;
        [
            is_alone && !form.a_is_transposed && !form.is_grouped,
            is_alone && !form.b_is_transposed && !form.is_paired && self.columns <= 128,
        ]
    }

    /// Whether it does so in this problem.
    pub(super) fn uses_strips(self, form: Form, problem: Problem) -> [bool; 2] {
        let ([a, b], [rows, columns, depth]) = (self.has_strips(form), problem.shape);
        // Each stage is loaded whole once.
        let is_deep = depth * form.input_bytes > 512;
        [
            a && rows + self.rows / STRIPS <= self.rows,
            b && columns + self.columns / STRIPS <= self.columns,
        ]
        .map(|it| it && is_deep)
    }

    /// The columns of the result that a block writes.
    pub(super) fn width(self, form: Form) -> usize {
        if form.is_paired { self.columns / 2 } else { self.columns }
    }

    /// The bytes of K in a stage. Small tiles take more, so that there are fewer barriers to wait for.
    pub(super) fn depth_bytes(self, target: Target) -> usize {
        match self.method {
            Wgmma if self.rows + self.columns <= 128 => 256,
            Mma | WordMma if target.limits().shared_per_block < 128 << 10 => 64,
            Gathering if self.columns > 64 => 64,
            _ => 128,
        }
    }

    /// The sums of one warpgroup, warp or thread, which has all the columns of a pair.
    pub(super) fn own_shape(self, form: Form) -> [usize; 2] {
        match self.method {
            Wgmma => [64, self.columns],
            Mma | WordMma => {
                [self.rows / 2, if form.is_paired { 64 } else { (self.columns / 2).min(64) }]
            }
            Gathering => [self.rows / 4, self.columns / 2],
            Dots => [self.rows, self.columns],
        }
    }

    /// How many warpgroups or warps hold sums.
    pub(super) fn workers(self, form: Form) -> usize {
        if self.method == Dots {
            return self.split.max(4);
        }
        self.rows * self.columns / self.own_shape(form).iter().product::<usize>()
    }

    /// With `Dots`, the terms of a sum that a thread loads at once.
    pub(super) fn batch(self) -> usize {
        32 / (self.rows + self.columns)
    }

    /// With `Dots`, the lanes of each warp that share a tile: enough to need few batches.
    pub(super) fn lanes(self, form: Form, problem: Problem) -> usize {
        let [rows, columns, depth] = problem.shape;
        let lanes = depth.div_ceil(self.batch() * self.split).next_power_of_two().min(32);
        // Many tiles keep the card busy as they are, but a load should still fill its sectors.
        let is_across = if rows > columns { form.a_is_transposed } else { form.b_is_transposed };
        let busy = (1 << 17) / self.places(form, problem).saturating_mul(self.split).max(1);
        lanes.min(1 << busy.max(if is_across { 1 } else { 16 }).ilog2())
    }

    /// With `Dots`, as many as leave each thread the registers for a whole batch.
    pub(super) fn dot_warps_per_sm(self) -> usize {
        if self.rows * self.columns > 4 { 16 } else { 20 }
    }

    /// The piece of the result that goes through shared memory at once.
    pub(super) fn piece(self, form: Form) -> [usize; 2] {
        let own = self.own_shape(form)[1] * self.width(form) / self.columns / self.split;
        [
            if self.method == Wgmma { 64 } else { 16 },
            (128 / form.output_bytes).min(1 << own.trailing_zeros()),
        ]
    }

    /// The pieces that each worker has. A second lets it go on while TMA reads the first, but
    /// would cost three warpgroups a stage.
    pub(super) fn pieces(self) -> usize {
        if self.method == Wgmma && self.split == 1 && self.rows <= 128 { 2 } else { 1 }
    }

    /// As many as fit.
    pub(super) fn stages(self, target: Target, form: Form) -> usize {
        const BARRIERS_AND_ALIGNMENT: usize = 2048;
        let piece = self.piece(form).iter().product::<usize>() * form.output_bytes;
        let partial_sums = if self.split > 1 { self.rows * self.columns * 4 } else { 0 };
        let others =
            self.workers(form) * self.pieces() * piece + partial_sums + BARRIERS_AND_ALIGNMENT;
        let stage = (self.rows + self.columns) * self.depth_bytes(target);
        // Without a producer, a second block on the multiprocessor hides more than a longer ring.
        let most = match (self.method, self.columns) {
            (Wgmma, _) => 8,
            (_, 32) => 6,
            (_, 128) => 3,
            _ => 4,
        };
        ((target.limits().shared_per_block as usize).saturating_sub(others) / stage).min(most)
    }

    /// How many tiles the clusters take in all. With groups it is a bound.
    pub(super) fn places(self, form: Form, Problem { shape, matrices, .. }: Problem) -> usize {
        let down = shape[0].div_ceil(self.rows);
        let down = if form.is_grouped {
            (down + matrices.saturating_sub(1)).min(shape[0])
        } else {
            down.saturating_mul(matrices)
        };
        down.saturating_mul(shape[1].div_ceil(self.width(form))).div_ceil(self.sharing)
    }

    /// How many clusters run at once. Larger ones leave some multiprocessors over.
    pub(super) fn clusters(self, sm_count: usize) -> usize {
        let usable = if self.cluster() > 2 { sm_count * 10 / 11 } else { sm_count };
        (usable / self.cluster()).max(1)
    }

    /// The blocks to launch. A persistent kernel gets the fewest that need no more rounds.
    pub(super) fn blocks(self, form: Form, problem: Problem, sm_count: usize) -> usize {
        let (places, most) = (self.places(form, problem), self.clusters(sm_count));
        let clusters = match self {
            Self { method: Dots, .. } => {
                places.div_ceil(self.workers(form) / self.split * 32 / self.lanes(form, problem))
            }
            Self { method: Mma | WordMma | Gathering, .. } | Self { split: 2.., .. } => places,
            _ if form.is_grouped => places.min(most),
            _ => places.div_ceil(places.div_ceil(most).max(1)),
        };
        clusters * self.cluster()
    }

    /// Whether each factor is better kept out of L2, where it would only push out the other. Blocks go
    /// down a band, so each part of the right one is used by neighbours at the same time.
    pub(super) fn streamed(self, form: Form, problem: Problem) -> [bool; 2] {
        // A smaller one may be there already, and a larger one is read more slowly with the hint.
        const BYTES: std::ops::RangeInclusive<usize> = 24 << 20..=256 << 20;
        let Problem { shape: [rows, columns, depth], matrices, .. } = problem;
        let is_large = |side: usize, count: usize| {
            BYTES.contains(&(side * depth * form.input_bytes).saturating_mul(count))
        };
        let lefts = if form.is_grouped { 1 } else { matrices };
        let is_one_band = rows.saturating_mul(lefts) / matrices.max(1) <= BAND * self.rows;
        [
            is_large(rows, lefts) && columns <= self.width(form),
            is_large(columns, matrices) && is_one_band,
        ]
    }
}
