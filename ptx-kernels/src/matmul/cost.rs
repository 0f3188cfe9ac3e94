//! Estimates the time that a tiling would take, so that the fastest is chosen without a GPU.

use super::tiling::MatmulMethod::{Dots, Gathering, Mma, Wgmma, WordMma};
use super::tiling::{Form, Problem, STRIPS, Tiling};
use ptx_dsl::Target;

// Clock cycles and bytes of an H100 and an H200, fitted to `gemm/tilings` of the benchmarks. Other
// cards differ, but in much the same proportions.
const PRODUCT_BYTES_PER_CYCLE: f64 = 4096.0;
const MMA_SLOWNESS: f64 = 1.6;
const MEMORY_BYTES_PER_CYCLE_AND_SM: f64 = 14.0;
/// For rows that start on sectors, and for others.
const SM_BYTES_PER_CYCLE: [f64; 2] = [76.0, 51.0];
const L2_BYTES_PER_CYCLE_AND_SM: [f64; 2] = [52.0, 33.0];
/// TMA's zeros for rows past the edge.
const ZERO_BYTES_PER_CYCLE_AND_SM: f64 = 10.7;
/// For rows of the result that end on 16 bytes, and for others.
const STORED_BYTES_PER_CYCLE: [f64; 2] = [32.0, 10.0];
const EXCHANGED_BYTES_PER_CYCLE: f64 = 16.0;
const CYCLES_TO_START: f64 = 1950.0;
const CYCLES_PER_TILE: f64 = 440.0;
const LEAST_CYCLES_PER_STAGE: f64 = 360.0;
/// For each row of a factor that ends within a stage.
const CYCLES_PER_PARTIAL_ROW: f64 = 4.5;
const CYCLES_TO_SHARE: f64 = 360.0;
const CYCLES_TO_SPLIT: f64 = 1500.0;
/// For the launch that copies factors.
const CYCLES_TO_COPY: f64 = 3700.0;

impl Tiling {
    /// The candidate with the least cost.
    pub(super) fn best(target: Target, form: Form, problem: Problem, sm_count: usize) -> Self {
        let able = Self::candidates(target, form).filter(|tiling| tiling.takes(form, problem));
        // Three warpgroups would spill what the epilogue loads.
        let able = able.filter(|tiling| tiling.rows <= 128 || !problem.has_addends);
        let best = cheapest(able, |tiling| tiling.cost(form, problem, sm_count));
        best.expect("every form has a tiling that copies its factors")
    }

    /// The estimate, in cycles.
    pub(super) fn cost(self, form: Form, problem: Problem, sm_count: usize) -> f64 {
        match self.method {
            Wgmma | Mma => self.staged_cost(form, problem, sm_count),
            WordMma => self.word_cost(form, problem, sm_count),
            Gathering => self.gathering_cost(form, problem, sm_count),
            Dots => self.dots_cost(form, problem, sm_count),
        }
    }

    /// A step waits for memory, or for the many small copies of a multiprocessor's blocks.
    fn word_cost(self, form: Form, problem: Problem, sm_count: usize) -> f64 {
        let steps = (problem.shape[2] * form.input_bytes).div_ceil(self.depth_bytes(Target::Sm80));
        let blocks = self.places(form, problem).div_ceil(sm_count) as f64;
        let (waiting, copying) = (470.0, 6.25 * blocks * (self.rows + self.columns) as f64);
        let step = copying.max(waiting) + 0.17 * copying.min(waiting);
        let storing = 0.5 * blocks * (self.rows * self.columns) as f64;
        1100.0 + (steps as f64 * step).max(reading(form, problem, sm_count)) + storing
    }

    /// Each step waits for memory, and the two blocks of a multiprocessor overlap only a little.
    fn gathering_cost(self, form: Form, problem: Problem, sm_count: usize) -> f64 {
        let [rows, columns, depth] = problem.shape;
        let steps = (depth * form.input_bytes).div_ceil(self.depth_bytes(Target::Sm80));
        let step = 1800.0 + 3.1 * (self.rows.min(rows) + self.columns.min(columns)) as f64;
        let tile = steps as f64 * step + 0.13 * (self.rows * self.columns) as f64;
        630.0 + tile * (0.78 * self.places(form, problem).div_ceil(sm_count) as f64).max(1.0)
    }

    /// Instructions or bytes bound it, and each batch also waits for memory.
    fn dots_cost(self, form: Form, problem: Problem, sm_count: usize) -> f64 {
        let (lanes, sums) = (self.lanes(form, problem), (self.rows * self.columns) as f64);
        let batches = problem.shape[2].div_ceil(self.batch() * self.split * lanes) as f64;
        let warps = self.blocks(form, problem, sm_count).div_ceil(sm_count) * self.workers(form);
        let shuffles = f64::from(lanes.ilog2());
        let issuing = warps as f64 * (sums * (10.0 + shuffles) + 78.0 * batches);
        let joining = 29.0 * shuffles * sums.sqrt() + if self.split > 1 { 290.0 } else { 0.0 };
        let storing = 0.3 * sums * self.places(form, problem) as f64 / sm_count as f64;
        640.0 + issuing.max(reading(form, problem, sm_count)) + 650.0 * batches + joining + storing
    }

    fn staged_cost(self, form: Form, problem: Problem, sm_count: usize) -> f64 {
        let Problem { shape: [rows, columns, depth], matrices, copied_bytes, .. } = problem;
        let rows = if form.is_grouped { rows.div_ceil(matrices.max(1)) } else { rows };
        let mut places = self.places(form, problem);
        if form.is_grouped {
            // The last tile of a group is half empty, on average.
            places -=
                (matrices / 2 * columns.div_ceil(self.width(form)) / self.sharing).min(places / 2);
        }
        let rounds = places.div_ceil(self.clusters(sm_count)).max(1);
        let busy = (places * self.cluster()) as f64 / (rounds * sm_count) as f64;
        let depth_bytes =
            ((depth * form.input_bytes).div_ceil(128).div_ceil(self.split) * 128) as f64;

        let slowness = if self.method == Wgmma { 1.0 } else { MMA_SLOWNESS };
        // Narrow tiles wait for shared memory, which they read more of for each product.
        let overhead = if form.input_bytes == 1 { 24 * self.columns.div_ceil(192) } else { 8 };
        let area = (self.rows * (self.columns + overhead).max(self.columns.min(64) + 16)) as f64;
        let multiplying = slowness * area * depth_bytes / PRODUCT_BYTES_PER_CYCLE;

        let own_columns = self.columns.min(columns * self.columns / self.width(form));
        // In a column with an odd number of tiles, one has no partner.
        let down = rows.div_ceil(self.rows).max(1);
        let own_share = down.div_ceil(self.sharing) as f64 / down as f64;
        let loaded_rows = self.rows.min(rows) as f64 + own_columns as f64 * own_share;
        let kind = usize::from(problem.splits_sectors);
        let per_byte = (loaded_rows
            * (busy / L2_BYTES_PER_CYCLE_AND_SM[kind]).max(1.0 / SM_BYTES_PER_CYCLE[kind]))
        .max(self.zero_rows(form, problem) as f64 * busy / ZERO_BYTES_PER_CYCLE_AND_SM)
        .max(LEAST_CYCLES_PER_STAGE / self.depth_bytes(Target::Sm90a) as f64);
        let loading =
            (per_byte * depth_bytes).max(reading(form, problem, sm_count) / rounds as f64);
        // Large clusters crowd into parts of the card.
        let loading = if self.split > 2 { 1.3 * loading } else { loading };
        let is_partial = !(depth * form.input_bytes).is_multiple_of(128);
        let ending =
            f64::from(is_partial) * CYCLES_PER_PARTIAL_ROW * loaded_rows / self.split as f64;
        // The two overlap, but never wholly.
        let steps = multiplying.max(loading) + 0.2 * multiplying.min(loading) + ending;

        let stored = self.rows.min(rows) * self.width(form) * form.output_bytes / self.split;
        let is_ragged = !(columns * form.output_bytes).is_multiple_of(16);
        let narrowness = if self.columns.is_multiple_of(64) { 1.0 } else { 1.4 };
        let storing = narrowness * stored as f64 / STORED_BYTES_PER_CYCLE[usize::from(is_ragged)];
        let exchanging =
            CYCLES_TO_SPLIT + (self.rows * self.columns * 4) as f64 / EXCHANGED_BYTES_PER_CYCLE;
        let tile = steps + storing + f64::from(self.split > 1) * exchanging + CYCLES_PER_TILE;

        let copying = CYCLES_TO_COPY * f64::from(copied_bytes > 0)
            + 2.3 * copied_bytes as f64 / (MEMORY_BYTES_PER_CYCLE_AND_SM * sm_count as f64);
        CYCLES_TO_START
            + (self.sharing - 1) as f64 * CYCLES_TO_SHARE
            + copying
            + rounds as f64 * tile
    }

    /// The rows of a stage that TMA fills with zeros in every step.
    fn zero_rows(self, form: Form, problem: Problem) -> usize {
        let ([a, b], [rows, columns, _]) = (self.uses_strips(form, problem), problem.shape);
        let zeros = |side: usize, tile: usize, uses_strips: bool| {
            if uses_strips {
                side.next_multiple_of(tile / STRIPS) - side
            } else {
                tile.saturating_sub(side)
            }
        };
        let all = zeros(rows, self.rows, a) + zeros(columns, self.width(form), b);
        if self.method == Wgmma { all } else { 0 }
    }
}

/// The cycles that it takes to read the factors once.
fn reading(form: Form, problem: Problem, sm_count: usize) -> f64 {
    let Problem { shape: [rows, columns, depth], matrices, .. } = problem;
    let lefts = if form.is_grouped { 1 } else { matrices };
    let lines = rows as f64 * lefts as f64 + columns as f64 * matrices as f64;
    lines * (depth * form.input_bytes) as f64 / (MEMORY_BYTES_PER_CYCLE_AND_SM * sm_count as f64)
}

/// The one with the least cost, and the first among equals.
pub fn cheapest<T>(options: impl Iterator<Item = T>, cost: impl Fn(&T) -> f64) -> Option<T> {
    let priced = options.map(|option| (cost(&option), option));
    priced.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, option)| option)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    /// Factors without gaps, which are copied unless K is a multiple of eight.
    fn dense(shape @ [m, n, k]: [usize; 3]) -> Problem {
        Problem {
            shape,
            matrices: 1,
            copied_bytes: if k % 8 == 0 { 0 } else { (m + n) * k.next_multiple_of(16) * 2 },
            row_alignment: if k % 2 == 0 { 4 } else { 2 },
            splits_sectors: k % 16 == 8,
            has_addends: false,
        }
    }

    fn chosen_on(target: Target, form: Form, shape: [usize; 3]) -> Tiling {
        Tiling::best(target, form, dense(shape), 132)
    }

    fn chosen(shape: [usize; 3]) -> Tiling {
        chosen_on(Target::Sm90a, Form::PLAIN, shape)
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
        assert!(chosen([8, 1024, 14_336]).split > 1);
        assert!(chosen([64, 64, 16_384]).split > 2);
    }

    #[test]
    fn the_highest_tile_is_only_for_an_epilogue_that_loads_nothing() {
        let problem = dense([1500, 3000, 2040]);
        let rows = |form, problem| Tiling::best(Target::Sm90a, form, problem, 132).rows;
        assert_eq!(rows(Form::PLAIN, problem), 192);
        assert_eq!(rows(Form::PLAIN, Problem { has_addends: true, ..problem }), 128);
        assert_eq!(rows(Form { is_scaled: true, ..Form::PLAIN }, problem), 128);
    }

    #[test]
    fn factors_that_are_not_aligned_are_copied_only_for_much_work() {
        for (shape, method) in [
            ([6, 3, 134], Dots),
            ([1, 8191, 8191], Dots),
            ([381, 8197, 19], Gathering),
            ([7708, 50, 11_438], WordMma),
            ([91, 218, 715], Wgmma),
            ([1695, 2708, 498], Wgmma),
            ([4000, 4000, 255], Wgmma),
        ] {
            assert_eq!(chosen(shape).method, method, "{shape:?}");
        }
    }

    #[test]
    fn a_large_product_with_a_vector_loads_it_for_four_sums_at_once() {
        for (shape, wanted) in
            [([1, 8191, 8191], [1, 4]), ([8191, 1, 8191], [4, 1]), ([2, 8191, 8191], [2, 2])]
        {
            let Tiling { rows, columns, .. } = chosen(shape);
            assert_eq!([rows, columns], wanted, "{shape:?}");
        }
    }

    #[test]
    fn every_m_up_to_4096_takes_at_most_sixteen_kernels() {
        let sides = [1, 35, 236, 528, 1220, 1839, 2104, 4096, 9491, 14_336];
        for target in [Target::Sm80, Target::Sm90a] {
            for [n, k] in sides.iter().flat_map(|&n| sides.map(|k| [n, k])) {
                let used: HashSet<_> =
                    (1..=4096).map(|m| chosen_on(target, Form::PLAIN, [m, n, k])).collect();
                let copier = usize::from(k % 8 > 0);
                assert!(used.len() + copier <= 16, "{n} x {k}: {used:?}");
            }
        }
    }

    #[test]
    fn every_form_has_a_tiling_for_any_strides_on_every_target() {
        let problem = Problem { row_alignment: 1, ..dense([9; 3]) };
        for target in [Target::Sm80, Target::Sm86, Target::Sm89, Target::Sm90a, Target::Sm120] {
            for bits in 0..16 {
                let [input_bytes, output_bytes] = [1 + bits % 2, 2 + (bits & 2)];
                let (is_paired, is_grouped) = (bits & 4 > 0, bits & 8 > 0);
                let form = Form { input_bytes, output_bytes, is_paired, is_grouped, ..Form::PLAIN };
                assert!(Tiling::best(target, form, problem, 132).method.needs_aligned_rows());
            }
        }
    }
}
