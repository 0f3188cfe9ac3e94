//! Chooses how many threads share a row, and how much of it each holds.

use crate::access::VECTOR_BYTES;
use ptx_dsl::Target;
use std::ops::RangeInclusive;

/// How rows are spread over threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The elements in a chunk: one, or 16 bytes of them.
    pub chunk: usize,
    /// The threads of a block that share a row: a power of two, and either within a warp or all.
    pub group: usize,
    /// The blocks that share a row.
    pub cluster: usize,
    /// The chunks that each thread holds.
    pub depth: usize,
    /// The rows that those threads take, one after another.
    pub turns: usize,
    /// Whether a block's rows pass through shared memory together.
    pub is_staged: bool,
    /// Whether it holds them in registers, and not in shared memory. Such a kernel has no loops and
    /// no ragged ends, so it starts sooner, but it keeps fewer bytes in flight.
    pub in_registers: bool,
    /// Whether a row may be wider than what is held. Each pass reads the rest again.
    pub overflows: bool,
}

/// What a layout is chosen for.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    pub count: usize,
    pub width: usize,
    pub element_bytes: usize,
    /// Whether each row of every operand starts on 16 bytes.
    pub is_aligned: bool,
    /// Whether every operand starts on 16 bytes and has no gaps between its rows.
    pub is_dense: bool,
    /// Whether there is a vector with a value for each column.
    pub has_weights: bool,
}

/// Group and depth in registers, for rows that are whole, aligned vectors.
#[rustfmt::skip]
const VECTORS: &[[usize; 2]] = &[
    [1, 1], [2, 1], [2, 2], [4, 2], [8, 2], [16, 2], [32, 2], [32, 3], [64, 2], [64, 3],
    [128, 2], [128, 3], [256, 2], [256, 3], [512, 2], [512, 3], [512, 4],
];

/// The same for narrow rows, an element at a time.
#[rustfmt::skip]
const NARROW: &[[usize; 2]] = &[
    [1, 1], [1, 2], [1, 4], [2, 4], [4, 4], [4, 6], [8, 4], [8, 6], [8, 8], [16, 6], [16, 8],
    [32, 6], [32, 8],
];

/// For wider rows in a small matrix, where starting is most of the time.
const SHALLOW: &[[usize; 2]] = &[[128, 4], [256, 4], [512, 4], [1024, 4], [1024, 8], [512, 32]];

/// For wider rows whose weights, in shared memory, would be shifted at too great a cost.
#[rustfmt::skip]
const DEEP: &[[usize; 2]] = &[
    [32, 12], [32, 16], [64, 12], [64, 16], [128, 12], [128, 16], [256, 12], [256, 16],
    [512, 12], [256, 32],
];

/// Group, cluster and depth in shared memory. A block stays at 32 KiB for as long as the cluster can
/// grow: with several on a multiprocessor, some always load while the others compute.
#[rustfmt::skip]
const SHARED: &[[usize; 3]] = &[
    [8, 1, 8], [16, 1, 8], [32, 1, 8], [64, 1, 8], [64, 1, 16], [128, 1, 16],
    [128, 2, 16], [128, 4, 16], [128, 8, 16], [256, 8, 16], [512, 8, 16],
];

/// The widest layout where there are no clusters.
const LARGE_BLOCK: [usize; 3] = [256, 1, 16];

/// The most elements that a row has in registers, as vectors.
const WIDEST_IN_VECTORS: usize = 8192;

/// The most elements of a small matrix.
const SMALL: usize = 1 << 21;

/// Narrower rows are staged, in a dense matrix of more than that many elements.
const TINY: usize = 16;
const LEAST_STAGED: usize = 1 << 17;

impl Layout {
    /// The threads of a block.
    pub fn block(self) -> usize {
        match self.group {
            33.. => self.group,
            _ if self.is_staged => 256,
            // Blocks with less work would end faster than others can start.
            _ if self.depth * self.chunk <= 2 => 512,
            _ => 128,
        }
    }

    /// A thread's registers. Left alone, the assembler takes so many that they, and not shared memory,
    /// limit the blocks on a multiprocessor. `in_shared` is the fewest with which the kernel does not spill.
    pub fn registers(self, in_shared: usize) -> usize {
        match self {
            Self { in_registers: true, depth: 17.., .. } => 128,
            Self { in_registers: true, depth: 13.., .. } => 96,
            Self { is_staged: true, .. } => 80,
            Self { in_registers: true, .. } => 64,
            Self { overflows: true, .. } => 128,
            _ => in_shared,
        }
    }

    /// The rows that a block works on at once.
    pub fn rows_per_block(self) -> usize {
        self.block() / self.group
    }

    /// The chunks in a block's shared memory: those of its threads, then both ends of each row.
    pub fn slots(self) -> usize {
        self.block() * self.depth + 2 * self.rows_per_block()
    }

    /// The blocks that a launch needs.
    pub fn blocks(self, rows: usize) -> usize {
        rows.div_ceil(self.rows_per_block() * self.turns) * self.cluster
    }

    /// The widest row that it holds. In shared memory, ragged ends have slots of their own.
    fn capacity(self) -> usize {
        let ragged = if self.in_registers { 0 } else { self.chunk - 1 };
        self.group * self.cluster * self.depth * self.chunk + ragged
    }

    fn in_registers(chunk: usize, ladder: &[[usize; 2]]) -> impl Iterator<Item = Self> {
        let (cluster, turns, in_registers, overflows) = (1, 1, true, false);
        (ladder.iter())
            .map(move |&[group, depth]| Self {
                chunk,
                group,
                cluster,
                depth,
                turns,
                is_staged: false,
                in_registers,
                overflows,
            })
            .filter(move |layout| chunk == 1 || layout.capacity() <= WIDEST_IN_VECTORS)
    }

    /// For rows of just this width.
    fn staged(depth: usize) -> Self {
        let layout = Self::in_registers(1, &[[1, depth]]).next().expect("there is one rung");
        Self { turns: TINY.div_ceil(depth), is_staged: true, ..layout }
    }

    fn in_shared(target: Target, chunk: usize) -> impl Iterator<Item = Self> {
        let (limits, in_registers, overflows) = (target.limits(), false, false);
        (SHARED.iter().copied().chain((!target.has_clusters()).then_some(LARGE_BLOCK)))
            .map(move |[group, cluster, depth]| Self {
                chunk,
                group,
                cluster,
                depth,
                turns: 1,
                is_staged: false,
                in_registers,
                overflows,
            })
            .filter(move |layout| layout.cluster <= limits.blocks_per_cluster as usize)
            .filter(move |layout| layout.slots() * VECTOR_BYTES < limits.shared_per_block as usize)
    }

    pub fn choose(target: Target, rows: Rows) -> Self {
        let Rows { count, width, element_bytes, is_aligned, is_dense, has_weights } = rows;
        let vector = VECTOR_BYTES / element_bytes;
        let chunk =
            if is_aligned && width > 0 && width.is_multiple_of(vector) { vector } else { 1 };
        if is_dense && chunk == 1 && width < TINY && width.saturating_mul(count) > LEAST_STAGED {
            return Self::staged(width);
        }
        let is_small = width.saturating_mul(count) <= SMALL;
        let ladders = match chunk {
            1 if is_small => [NARROW, SHALLOW],
            1 if has_weights => [NARROW, DEEP],
            1 => [NARROW, &[]],
            _ => [VECTORS, &[]],
        };
        let fits = |layout: &Self| width <= layout.capacity();
        let mut in_registers =
            ladders.into_iter().flat_map(|ladder| Self::in_registers(chunk, ladder));
        // Any more of a row, its weights and its biases would not fit a thread's registers.
        let has_room = |layout: &Self| layout.depth * element_bytes <= 64;
        if let Some(layout) = in_registers.find(fits).filter(has_room) {
            return layout;
        }
        // A few rows finish sooner on more threads. Aligned rows keep their bits in any company instead.
        let rungs = if is_small && chunk == 1 { 2 } else { 1 };
        Self::in_shared(target, vector).filter(fits).take(rungs).last().unwrap_or_else(|| {
            let widest = Self::in_shared(target, vector).last().expect("a warp's rows always fit");
            Self { overflows: true, ..widest }
        })
    }

    /// Every layout that is chosen for some matrix with one of these widths.
    pub fn covering(
        target: Target,
        widths: &RangeInclusive<usize>,
        element_bytes: usize,
        has_weights: bool,
    ) -> Vec<Self> {
        let vector = VECTOR_BYTES / element_bytes;
        let all =
            ([NARROW, SHALLOW, DEEP].into_iter().flat_map(|ladder| Self::in_registers(1, ladder)))
                .chain(Self::in_registers(vector, VECTORS))
                .chain((1..TINY).map(Self::staged))
                .chain(Self::in_shared(target, vector));
        // The choice changes only just past a capacity, and between whole vectors and other widths.
        let firsts = all.map(|layout| layout.capacity() + 1).chain([*widths.start()]);
        let mut layouts = Vec::new();
        for width in firsts.flat_map(|first| first..=first.saturating_add(vector)) {
            let kinds = [
                (1, true, false),
                (1, false, false),
                (usize::MAX, false, false),
                (usize::MAX, false, true),
            ];
            for (count, is_aligned, is_dense) in kinds {
                let rows = Rows { count, width, element_bytes, is_aligned, is_dense, has_weights };
                let layout = Self::choose(target, rows);
                if widths.contains(&width) && !layouts.contains(&layout) {
                    layouts.push(layout);
                }
            }
        }
        layouts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(target: Target, count: usize, width: usize) -> Layout {
        Layout::choose(
            target,
            Rows {
                count,
                width,
                element_bytes: 2,
                is_aligned: true,
                is_dense: true,
                has_weights: true,
            },
        )
    }

    #[test]
    fn hopper_holds_a_megabyte_and_ampere_what_one_block_can() {
        assert!(!chosen(Target::Sm90a, 1, 1 << 19).overflows);
        assert!(chosen(Target::Sm90a, 1, 1 << 20).overflows);
        assert!(!chosen(Target::Sm80, 1, 32 << 10).overflows);
        assert_eq!(chosen(Target::Sm80, 1, usize::MAX).cluster, 1);
    }

    #[test]
    fn the_number_of_aligned_rows_does_not_change_their_layout() {
        for width in (8..40_000).step_by(8) {
            assert_eq!(chosen(Target::Sm90a, 1, width), chosen(Target::Sm90a, 1 << 30, width));
        }
    }

    #[test]
    fn a_range_covers_every_matrix_in_it() {
        let ranges = [0..=300, 1021..=1030, 4000..=70_000, 524_000..=525_000];
        for (target, element_bytes) in [(Target::Sm80, 4), (Target::Sm90a, 2), (Target::Sm120, 4)] {
            for widths in &ranges {
                let has_weights = element_bytes == 2;
                let all = Layout::covering(target, widths, element_bytes, has_weights);
                for (width, count) in
                    widths.clone().flat_map(|width| [(width, 3), (width, 1 << 20)])
                {
                    let rows = Rows {
                        count,
                        width,
                        element_bytes,
                        is_aligned: width % 3 > 0,
                        is_dense: width % 2 > 0,
                        has_weights,
                    };
                    assert!(all.contains(&Layout::choose(target, rows)), "{rows:?}");
                }
            }
        }
    }
}
