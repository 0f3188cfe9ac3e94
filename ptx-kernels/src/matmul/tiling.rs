//! Chooses a product's tiles, by an estimate of the time that each would take.

use ptx_dsl::Target;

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

#[derive(Clone, Copy, Debug)]
pub struct Problem {
    /// M, N and K. With groups, M counts the rows of them all.
    pub shape: [usize; 3],
    /// How many there are in the batch, or how many groups.
    pub matrices: usize,
    /// What a tiling that does not gather has to copy first.
    pub copied_bytes: usize,
}

/// How a product is shared out among blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Tiling {
    /// The rows of a block's sums.
    pub rows: usize,
    /// Their columns. In a pair of products, each has half.
    pub columns: usize,
    /// The blocks, one above the other, that load their right factor together.
    pub sharing: usize,
    /// The blocks that each take a part of K for the same sums.
    pub split: usize,
    /// Whether it multiplies with `wgmma`, and not with `mma.sync`.
    pub uses_wgmma: bool,
    /// Whether it reads the factors an element at a time, where they are, and so needs no workspace.
    pub gathers: bool,
}

/// Rows, columns, sharing and split.
#[rustfmt::skip]
const WGMMA: &[[usize; 4]] = &[
    [128, 256, 2, 1], [128, 256, 1, 1], [128, 192, 2, 1], [128, 128, 2, 1], [128, 128, 1, 1],
    [128, 64, 1, 1], [64, 256, 1, 1], [64, 128, 1, 1], [64, 64, 1, 1],
    [128, 128, 1, 4], [64, 64, 1, 2], [64, 64, 1, 4], [64, 64, 1, 8], [64, 32, 1, 1],
];

const MMA: &[[usize; 4]] = &[[128, 256, 1, 1], [128, 128, 1, 1], [64, 128, 1, 1], [64, 64, 1, 1]];

// Clock cycles and bytes of an H100, fitted to `gemm/tilings` of the benchmarks. Other cards
// differ, but in much the same proportions.
const PRODUCT_BYTES_PER_CYCLE: f64 = 4096.0;
const MMA_SLOWNESS: f64 = 1.6;
const MEMORY_BYTES_PER_CYCLE_AND_SM: f64 = 12.5;
/// For rows that start on cache lines, and for others.
const SM_BYTES_PER_CYCLE: [f64; 2] = [76.0, 50.0];
const L2_BYTES_PER_CYCLE_AND_SM: [f64; 2] = [48.0, 28.0];
const STORED_BYTES_PER_CYCLE: f64 = 32.0;
const CYCLES_PER_TILE: f64 = 500.0;
const CYCLES_TO_SHARE: f64 = 300.0;
/// For each tile that is split in two, and in more.
const CYCLES_TO_SPLIT: [f64; 2] = [2200.0, 3200.0];
/// For the launch that copies factors.
const CYCLES_TO_COPY: f64 = 4000.0;
/// For each 128 bytes of K.
const CYCLES_TO_GATHER: f64 = 3000.0;
const GATHERING_BLOCKS_PER_SM: f64 = 1.5;

impl Tiling {
    /// All that fit the target and the form.
    pub(super) fn candidates(target: Target, form: Form) -> impl Iterator<Item = Self> {
        let uses_wgmma = target.has_wgmma();
        let table = if uses_wgmma { WGMMA } else { MMA };
        (table.iter())
            .map(move |&[rows, columns, sharing, split]| Self {
                rows,
                columns,
                sharing,
                split,
                uses_wgmma,
                gathers: false,
            })
            // Groups may be too small for a cluster, and their number of tiles is known only on the device.
            .filter(move |tiling| !form.is_grouped || tiling.cluster() == 1)
            // Each half of a pair is whole panels, and its sums stay with one block.
            .filter(move |tiling| !form.is_paired || tiling.columns % 128 == 0 && tiling.split == 1)
            .filter(move |tiling| tiling.stages(target, form) >= 3)
            .chain([Self::gathering(form)])
    }

    fn gathering(form: Form) -> Self {
        let columns = if form.is_paired { 128 } else { 64 };
        Self { rows: 64, columns, sharing: 1, split: 1, uses_wgmma: false, gathers: true }
    }

    pub(super) fn cluster(self) -> usize {
        self.sharing * self.split
    }

    /// The columns of the result that a block writes.
    pub(super) fn width(self, form: Form) -> usize {
        if form.is_paired { self.columns / 2 } else { self.columns }
    }

    /// The bytes of K in a stage. Small tiles take more, so that there are fewer barriers to wait for.
    pub(super) fn depth_bytes(self, target: Target) -> usize {
        match self.uses_wgmma {
            true if self.rows + self.columns <= 128 => 256,
            false if !self.gathers && target.limits().shared_per_block < 128 << 10 => 64,
            _ => 128,
        }
    }

    /// The sums of one warpgroup, or of one warp, which has all the columns of a pair.
    pub(super) fn own_shape(self, form: Form) -> [usize; 2] {
        if self.uses_wgmma {
            [64, self.columns]
        } else if self.gathers {
            [16, self.columns / 2]
        } else {
            let columns = if form.is_paired { 64 } else { (self.columns / 2).min(64) };
            [self.rows / 2, columns]
        }
    }

    /// How many warpgroups or warps hold sums.
    pub(super) fn workers(self, form: Form) -> usize {
        self.rows * self.columns / self.own_shape(form).iter().product::<usize>()
    }

    /// The piece of the result that goes through shared memory at once.
    pub(super) fn piece(self, form: Form) -> [usize; 2] {
        let own = self.own_shape(form)[1] * self.width(form) / self.columns / self.split;
        [if self.uses_wgmma { 64 } else { 16 }, own.min(128 / form.output_bytes)]
    }

    /// The pieces that each worker has. A second lets it go on while TMA reads the first.
    pub(super) fn pieces(self) -> usize {
        if self.uses_wgmma && self.split == 1 { 2 } else { 1 }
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
        let most = if self.uses_wgmma {
            8
        } else if self.columns == 128 {
            3
        } else {
            4
        };
        ((target.limits().shared_per_block as usize).saturating_sub(others) / stage).min(most)
    }

    /// How many tiles the clusters take in all. With groups it is a bound.
    pub(super) fn places(self, form: Form, Problem { shape, matrices, .. }: Problem) -> usize {
        let down = shape[0].div_ceil(self.rows * self.sharing);
        let down = if form.is_grouped {
            (down + matrices.saturating_sub(1)).min(shape[0])
        } else {
            down * matrices
        };
        down * shape[1].div_ceil(self.width(form))
    }

    /// How many clusters run at once. Larger ones leave some multiprocessors over.
    fn clusters(self, sm_count: usize) -> usize {
        let usable = if self.cluster() > 2 { sm_count * 10 / 11 } else { sm_count };
        (usable / self.cluster()).max(1)
    }

    /// The blocks to launch. A persistent kernel gets the fewest that need no more rounds.
    pub(super) fn blocks(self, form: Form, problem: Problem, sm_count: usize) -> usize {
        let (places, most) = (self.places(form, problem), self.clusters(sm_count));
        let clusters = match self {
            Self { uses_wgmma: false, .. } | Self { split: 2.., .. } => places,
            _ if form.is_grouped => places.min(most),
            _ => places.div_ceil(places.div_ceil(most).max(1)),
        };
        clusters * self.cluster()
    }

    /// Whether each factor is better kept out of L2, where it would only push out the other. Blocks go
    /// down the result, so each part of the right one is used by neighbours at the same time.
    pub(super) fn streamed(self, form: Form, problem: Problem) -> [bool; 2] {
        // A smaller one may be there already, and a larger one is read more slowly with the hint.
        const BYTES: std::ops::RangeInclusive<usize> = 24 << 20..=256 << 20;
        let Problem { shape: [rows, columns, depth], matrices, .. } = problem;
        let is_large = |side: usize, count: usize| {
            BYTES.contains(&(side * depth * form.input_bytes).saturating_mul(count))
        };
        let lefts = if form.is_grouped { 1 } else { matrices };
        [is_large(rows, lefts) && columns <= self.width(form), is_large(columns, matrices)]
    }

    /// The estimate, in cycles.
    pub(super) fn cost(self, form: Form, problem: Problem, sm_count: usize) -> f64 {
        let Problem { shape: [rows, columns, depth], matrices, copied_bytes } = problem;
        let rows = if form.is_grouped { rows.div_ceil(matrices.max(1)) } else { rows };
        let mut places = self.places(form, problem);
        if form.is_grouped {
            // The last tile of a group is half empty, on average.
            places -= (matrices / 2 * columns.div_ceil(self.width(form))).min(places / 2);
        }
        let rounds = places.div_ceil(self.clusters(sm_count)).max(1);
        let busy = (places * self.cluster()) as f64 / (rounds * sm_count) as f64;
        let depth_bytes =
            ((depth * form.input_bytes).div_ceil(128).div_ceil(self.split) * 128) as f64;

        if self.gathers {
            let waves = (places as f64 / (GATHERING_BLOCKS_PER_SM * sm_count as f64)).max(1.0);
            return waves * (depth_bytes / 128.0).max(1.0) * CYCLES_TO_GATHER;
        }
        let copying = CYCLES_TO_COPY * f64::from(copied_bytes > 0)
            + 3.0 * copied_bytes as f64 / (MEMORY_BYTES_PER_CYCLE_AND_SM * sm_count as f64);

        let slowness = if self.uses_wgmma { 1.0 } else { MMA_SLOWNESS };
        // Narrow tiles wait for shared memory, which they read more of for each product.
        let overhead = if form.input_bytes == 1 { 24 * self.columns.div_ceil(192) } else { 8 };
        let area = (self.rows * (self.columns + overhead).max(self.columns.min(64) + 16)) as f64;
        let multiplying = slowness * area * depth_bytes / PRODUCT_BYTES_PER_CYCLE;
        let own_columns = self.columns.min(columns * self.columns / self.width(form));
        let loaded = (self.rows.min(rows) + own_columns / self.sharing) as f64 * depth_bytes;
        let off_line = usize::from(!(depth * form.input_bytes).is_multiple_of(128));
        let l2_rate = L2_BYTES_PER_CYCLE_AND_SM[off_line];
        let distinct =
            (rows + columns) as f64 * (depth * form.input_bytes) as f64 * matrices as f64;
        let loading = (loaded * (busy / l2_rate).max(1.0 / SM_BYTES_PER_CYCLE[off_line]))
            .max(distinct / (rounds * sm_count) as f64 / MEMORY_BYTES_PER_CYCLE_AND_SM);
        let stored = self.rows.min(rows) * self.width(form) * form.output_bytes;
        let exchanged = if self.split > 1 { self.rows * self.columns * 4 } else { 0 };
        let storing = (stored / self.split + exchanged) as f64 / STORED_BYTES_PER_CYCLE;
        let splitting =
            if self.split > 1 { CYCLES_TO_SPLIT[usize::from(self.split > 2)] } else { 0.0 };
        // The two overlap, but never wholly.
        let steps = multiplying.max(loading) + 0.2 * multiplying.min(loading);
        // Rows past the edge are not read, but their zeros take time to write.
        let filling =
            0.3 * self.rows.saturating_sub(rows) as f64 * depth_bytes / SM_BYTES_PER_CYCLE[0];
        rounds as f64 * (steps + filling + storing + splitting + CYCLES_PER_TILE)
            + (self.sharing - 1) as f64 * CYCLES_TO_SHARE
            + copying
    }
}

/// The one with the least cost, and the first among equals.
pub fn cheapest<T>(options: impl Iterator<Item = T>, cost: impl Fn(&T) -> f64) -> Option<T> {
    let priced = options.map(|option| (cost(&option), option));
    priced.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, option)| option)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: Form = Form {
        input_bytes: 2,
        output_bytes: 2,
        a_is_transposed: false,
        b_is_transposed: false,
        is_paired: false,
        is_scaled: false,
        is_grouped: false,
    };

    fn chosen(shape: [usize; 3]) -> Tiling {
        let cost = |tiling: &Tiling| {
            tiling.cost(PLAIN, Problem { shape, matrices: 1, copied_bytes: 0 }, 132)
        };
        cheapest(Tiling::candidates(Target::Sm90a, PLAIN), cost).unwrap()
    }

    #[test]
    fn large_products_get_large_tiles_and_deep_ones_are_split() {
        let Tiling { rows, columns, split, .. } = chosen([4096; 3]);
        assert_eq!([rows, columns, split], [128, 256, 1]);
        for (shape, wanted) in [
            ([1024; 3], [64, 128]),
            ([128, 4096, 4096], [64, 64]),
            ([3000, 5000, 1000], [128, 256]),
        ] {
            let Tiling { rows, columns, split, .. } = chosen(shape);
            assert_eq!(([rows, columns], split), (wanted, 1), "{shape:?}");
        }
        let Tiling { rows, columns, split, .. } = chosen([16, 8192, 8192]);
        assert_eq!([rows, columns, split], [64, 64, 1]);
        assert!(chosen([8, 4096, 14_336]).split > 1);
        assert!(chosen([64, 64, 16_384]).split > 2);
    }

    #[test]
    fn only_a_small_and_shallow_product_is_gathered() {
        let gathers = |shape: [usize; 3], copied_bytes: usize| {
            let cost =
                |it: &Tiling| it.cost(PLAIN, Problem { shape, matrices: 1, copied_bytes }, 132);
            cheapest(Tiling::candidates(Target::Sm90a, PLAIN), cost).unwrap().gathers
        };
        assert!(gathers([2614, 6, 62], 335_360));
        assert!(!gathers([2614, 6, 64], 0) && !gathers([91, 218, 716], 474_624));
        assert!(!gathers([4000, 4000, 63], 1_024_000));
    }

    #[test]
    fn every_form_has_one_to_fifteen_kernels_on_every_target() {
        for target in [Target::Sm80, Target::Sm86, Target::Sm89, Target::Sm90a, Target::Sm120] {
            for bits in 0..16 {
                let [input_bytes, output_bytes] = [1 + bits % 2, 2 + (bits & 2)];
                let (is_paired, is_grouped) = (bits & 4 > 0, bits & 8 > 0);
                let form = Form { input_bytes, output_bytes, is_paired, is_grouped, ..PLAIN };
                assert!((1..=15).contains(&Tiling::candidates(target, form).count()), "{form:?}");
            }
        }
    }
}
