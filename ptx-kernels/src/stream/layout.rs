//! How each operation divides its elements among threads. It depends on no device, so neither does
//! the order in which values combine.

use crate::access::VECTOR_BYTES;

/// A warp's stores start on a cache line, so that no two warps share one.
pub const LINE_BYTES: usize = 128;

pub const MAP_THREADS: usize = 256;

/// Up to this many elements of a map have a thread each, which starts sooner.
const SHORT_MAP: usize = 1 << 15;

/// The vectors that a thread of a reduction has in flight.
pub const REDUCE_ROUNDS: usize = 4;

/// One block combines up to this much, which is faster than a second launch.
const ONE_BLOCK_BYTES: usize = 128 << 10;

/// Enough blocks to keep every SM busy to the end, and few enough for one block to finish.
const MOST_PARTIALS: usize = 8192;

pub const SCAN_THREADS: usize = 256;

/// The most consecutive vectors of a scan's thread. An odd number keeps the lanes in different banks.
pub const SCAN_ROUNDS: usize = 13;

/// A scan's tiles grow beyond a vector for each thread once there are this many.
const SMALL_SCAN_TILES: usize = 256;

/// The block that scans a very short input, and each thread's elements.
pub const SHORT_SCAN_THREADS: usize = 512;
pub const SHORT_SCAN_RUN: usize = 4;

/// A scan's block starts the tile this far ahead on its way into L2. Twice as far is slower.
pub const PREFETCH_TILES: usize = 80;

/// The totals of a scan form a tree in which a node has a child for each lane of a warp.
pub const FAN_BITS: usize = 5;

/// Where a buffer starts, and the size of its elements.
#[derive(Clone, Copy)]
pub struct Start {
    pub address: u64,
    pub element_bytes: usize,
}

impl Start {
    /// How many elements it is past the start of a cache line.
    pub fn lag(self) -> usize {
        (self.address % LINE_BYTES as u64) as usize / self.element_bytes
    }

    fn is_aligned_at(self, index: usize) -> bool {
        (self.lag() + index).is_multiple_of(VECTOR_BYTES / self.element_bytes)
    }
}

/// A thread of a map takes enough elements to fill an access of the narrowest type.
pub fn map_run(element_bytes: impl IntoIterator<Item = usize>) -> usize {
    element_bytes.into_iter().map(|bytes| VECTOR_BYTES / bytes).fold(1, usize::max)
}

/// The elements of a map: `head` single ones, then `runs` runs, then single ones again.
#[derive(Debug, PartialEq)]
pub struct MapLayout {
    pub head: usize,
    pub runs: usize,
    /// Whether the runs of some input start off a boundary.
    pub is_shifted: bool,
    pub threads: usize,
}

impl MapLayout {
    pub fn new(len: usize, inputs: &[Start], output: Start) -> Self {
        let run = map_run(inputs.iter().chain([&output]).map(|start| start.element_bytes));
        let line = LINE_BYTES / output.element_bytes;
        let head = (line - output.lag()) % line;
        let is_shifted = inputs.iter().any(|input| !input.is_aligned_at(head));
        // A shifted load reaches past its run on both sides.
        let margin = if is_shifted { run } else { 0 };
        let head = if head < margin { head + line } else { head };
        let runs = if len <= SHORT_MAP { 0 } else { len.saturating_sub(head + margin) / run };
        Self { head, runs, is_shifted, threads: runs.next_multiple_of(32) + (len - runs * run) }
    }
}

/// How a block of a reduction reads its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reader {
    pub threads: usize,
    /// How many each thread reads singly. With none, it reads tiles of vectors.
    pub singles: usize,
}

impl Reader {
    /// For a short input, where every instruction counts.
    const SHORT: [Self; 3] = [
        Self { threads: 256, singles: 4 },
        Self { threads: 512, singles: 8 },
        Self { threads: 1024, singles: 16 },
    ];
    pub const AMONG_MANY: Self = Self { threads: 512, singles: 0 };

    /// Numbers the readers of a block that works alone, from the shortest input on.
    pub fn rung(len: usize) -> usize {
        Self::SHORT.partition_point(|reader| reader.threads * reader.singles < len)
    }

    pub fn alone(rung: usize, element_bytes: usize) -> Self {
        // A vector of bytes takes too many registers for the largest block.
        let long = Self { threads: 512 * element_bytes.min(2), singles: 0 };
        Self::SHORT.get(rung).copied().unwrap_or(long)
    }

    pub fn tiles(self, len: usize, element_bytes: usize) -> usize {
        len.div_ceil(self.threads * REDUCE_ROUNDS * VECTOR_BYTES / element_bytes)
    }
}

/// The first launch of a reduction. If it has several blocks, a second combines their results.
#[derive(Debug, PartialEq)]
pub struct ReduceLayout {
    pub blocks: usize,
    pub tiles_per_block: usize,
}

impl ReduceLayout {
    pub fn new(len: usize, element_bytes: usize) -> Self {
        if Self::most_partials(len, element_bytes) == 0 {
            let tiles_per_block =
                Reader::alone(Reader::rung(len), element_bytes).tiles(len, element_bytes);
            return Self { blocks: 1, tiles_per_block };
        }
        let tiles = Reader::AMONG_MANY.tiles(len, element_bytes);
        let tiles_per_block = tiles.div_ceil(MOST_PARTIALS);
        Self { blocks: tiles.div_ceil(tiles_per_block), tiles_per_block }
    }

    /// The most partial results that any length up to `len` leaves in memory.
    pub fn most_partials(len: usize, element_bytes: usize) -> usize {
        if len <= ONE_BLOCK_BYTES / element_bytes {
            0
        } else {
            Reader::AMONG_MANY.tiles(len, element_bytes).min(MOST_PARTIALS)
        }
    }
}

/// The tiles of a scan whose first starts `lag` elements before the output.
pub struct ScanLayout {
    pub tiles: usize,
    pub rounds: usize,
}

impl ScanLayout {
    pub fn new(len: usize, lag: usize, element_bytes: usize) -> Self {
        let all = scan_rounds(len.saturating_add(lag), element_bytes);
        let rounds = if all <= SCAN_ROUNDS { all } else { all.div_ceil(SMALL_SCAN_TILES) };
        let rounds = (rounds | 1).min(SCAN_ROUNDS);
        Self { tiles: all.div_ceil(rounds), rounds }
    }

    /// The most tiles that any length up to `len` has, wherever it starts.
    pub fn most_tiles(len: usize, element_bytes: usize) -> usize {
        let all = scan_rounds(len.saturating_add(LINE_BYTES / element_bytes - 1), element_bytes);
        if all <= SCAN_ROUNDS {
            1
        } else {
            all.min(SMALL_SCAN_TILES).max(all.div_ceil(SCAN_ROUNDS))
        }
    }
}

/// The vectors that each thread would have, if one block took all the elements.
fn scan_rounds(len: usize, element_bytes: usize) -> usize {
    len.div_ceil(SCAN_THREADS * VECTOR_BYTES / element_bytes)
}

/// The 64-bit words through which tiles talk: a counter, and one for each 32 bits of each total.
pub fn scan_words(tiles: usize, partial_bytes: usize) -> usize {
    let levels =
        std::iter::successors(Some(tiles), |&nodes| (nodes > 0).then_some(nodes >> FAN_BITS));
    if tiles <= 1 { 0 } else { 1 + levels.sum::<usize>() * partial_bytes.div_ceil(4) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_runs_of_a_map_are_aligned_and_their_loads_stay_inside() {
        for (from, to) in [(1, 8), (2, 4), (4, 4), (8, 1)] {
            for (skip, lag, len) in
                (0..4000).map(|case| (case % 17, case % 131, SHORT_MAP + 1 + case / 7))
            {
                let input = Start { address: (skip * from) as u64, element_bytes: from };
                let output = Start { address: (lag * to) as u64, element_bytes: to };
                let MapLayout { head, runs, is_shifted, threads } =
                    MapLayout::new(len, &[input], output);
                let run = map_run([from, to]);
                let singles = threads - runs.next_multiple_of(32);
                assert_eq!(singles + runs * run, len);
                assert!(singles < LINE_BYTES + 3 * run);
                assert!(output.is_aligned_at(head));
                let reach = if is_shifted { VECTOR_BYTES / from } else { 0 };
                assert!(runs == 0 || head >= reach && head + runs * run + reach <= len);
            }
        }
    }

    #[test]
    fn small_inputs_take_one_launch_and_no_workspace() {
        assert_eq!(ReduceLayout::new(32_768, 4).blocks, 1);
        assert_eq!(ReduceLayout::most_partials(32_768, 4), 0);
        assert_eq!(scan_words(ScanLayout::most_tiles(11_000, 4), 4), 0);
    }

    #[test]
    fn a_workspace_serves_every_shorter_length() {
        let longest = 8193 * 8192;
        for len in [32_769, longest - 8192, longest] {
            assert!(ReduceLayout::new(len, 4).blocks <= ReduceLayout::most_partials(longest, 4));
        }
        for len in (1..4000).map(|step| step * 1021) {
            assert!(ScanLayout::new(len, 31, 4).tiles <= ScanLayout::most_tiles(len, 4));
            assert!(ScanLayout::most_tiles(len, 4) <= ScanLayout::most_tiles(len + 1021, 4));
        }
        assert_eq!(scan_words(1025, 8), 1 + 2 * (1025 + 32 + 1));
    }
}
