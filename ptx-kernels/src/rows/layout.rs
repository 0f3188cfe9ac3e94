//! Chooses how many threads share a row, and how much of it each holds.

use crate::access::VECTOR_BYTES;
use ptx_dsl::Target;
use std::ops::RangeInclusive;

/// How rows are spread over threads. All its numbers are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The threads of a block that share a row: at least two, and either within a warp or all.
    pub group: usize,
    /// The blocks that share a row.
    pub cluster: usize,
    /// The chunks that each thread holds in shared memory.
    pub depth: usize,
    /// Whether a row may be wider than what is held. Each pass reads the rest again.
    pub overflows: bool,
}

/// Group, cluster and depth, from narrow to wide. A block stays at 32 KiB for as long as the cluster
/// can grow: with several on a multiprocessor, some always load while the others compute.
const LADDER: [[usize; 3]; 13] = [
    [2, 1, 2],
    [4, 1, 4],
    [8, 1, 8],
    [16, 1, 8],
    [32, 1, 8],
    [64, 1, 8],
    [64, 1, 16],
    [128, 1, 16],
    [128, 2, 16],
    [128, 4, 16],
    [128, 8, 16],
    [256, 8, 16],
    [512, 8, 16],
];

/// The widest layout where there are no clusters.
const LARGE_BLOCK: [usize; 3] = [256, 1, 16];

impl Layout {
    /// The threads of a block.
    pub fn block(self) -> usize {
        if self.group > 32 { self.group } else { 128 }
    }

    /// A thread's registers. Left alone, the assembler takes so many that they, and not shared memory,
    /// limit the blocks on a multiprocessor.
    pub fn registers(self) -> usize {
        if self.overflows { 128 } else { 96 }
    }

    /// The rows that a block works on.
    pub fn rows_per_block(self) -> usize {
        self.block() / self.group
    }

    /// The chunks in a block's shared memory: those of its threads, then both ends of each row.
    pub fn slots(self) -> usize {
        self.block() * self.depth + 2 * self.rows_per_block()
    }

    /// The blocks that a launch needs.
    pub fn blocks(self, rows: usize) -> usize {
        rows.div_ceil(self.rows_per_block()) * self.cluster
    }

    /// Whether it can take rows of this many bytes. Their ragged ends have slots of their own.
    pub fn takes(self, bytes: usize) -> bool {
        self.overflows || bytes / VECTOR_BYTES <= self.group * self.cluster * self.depth
    }

    /// The layouts for rows of these sizes in bytes. A row gets the first that takes it.
    pub fn covering(target: Target, bytes: RangeInclusive<usize>) -> Vec<Self> {
        let limits = target.limits();
        let mut ladder: Vec<Self> = (LADDER.into_iter())
            .chain((!target.has_clusters()).then_some(LARGE_BLOCK))
            .map(|[group, cluster, depth]| Self { group, cluster, depth, overflows: false })
            .filter(|layout| layout.cluster <= limits.blocks_per_cluster as usize)
            .filter(|layout| layout.slots() * VECTOR_BYTES < limits.shared_per_block as usize)
            .collect();
        ladder.extend(ladder.last().map(|&widest| Self { overflows: true, ..widest }));
        let rung = |bytes| ladder.partition_point(|layout| !layout.takes(bytes));
        ladder[rung(*bytes.start())..=rung(*bytes.end())].to_vec()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(target: Target, bytes: usize) -> Layout {
        let [layout] = Layout::covering(target, bytes..=bytes)[..] else { panic!("one is enough") };
        layout
    }

    #[test]
    fn hopper_holds_a_megabyte_and_ampere_what_one_block_can() {
        assert!(!chosen(Target::Sm90a, 1 << 20).overflows);
        assert!(chosen(Target::Sm90a, 2 << 20).overflows);
        assert!(!chosen(Target::Sm80, 64 << 10).overflows);
        assert_eq!(chosen(Target::Sm80, usize::MAX).cluster, 1);
    }

    #[test]
    fn a_range_gives_each_row_the_layout_that_it_would_get_alone() {
        for target in [Target::Sm80, Target::Sm86, Target::Sm90a, Target::Sm120] {
            let all = Layout::covering(target, 0..=usize::MAX);
            for bytes in (0..24).flat_map(|power| [1 << power, (1 << power) + VECTOR_BYTES]) {
                let first = all.iter().find(|layout| layout.takes(bytes));
                assert_eq!(first, Some(&chosen(target, bytes)));
            }
        }
    }
}
