//! The skeleton of every row kernel: which pieces of which row a thread has, and passes over them.
//!
//! A row is cut where its output meets multiples of 16 bytes. The threads that share it take the
//! chunks in turn, and the first two also take the ragged ends. A thread holds its pieces in shared
//! memory, which it can fill with no registers, and never touches those of another.

use super::element::Stored;
use super::layout::Layout;
use super::piece::{Piece, is_chunk, skew};
use ptx_dsl::prelude::*;

/// This thread's part of a row, in chunks of `N` elements.
#[device]
#[derive(Clone, Copy)]
pub struct Share<const N: usize> {
    /// The threads that share the row, in all blocks.
    #[comptime]
    threads: usize,
    #[comptime]
    depth: usize,
    #[comptime]
    overflows: bool,
    /// Which of those threads this is.
    rank: usize,
    /// The columns before the first chunk.
    head: usize,
    /// Zero for a thread that has no row.
    width: usize,
    /// The slot for the head. That for the tail follows it.
    ends: usize,
}

/// This thread's row, and whether it is its own. Spare threads of the last block get the last row,
/// since they must still take part in shuffles.
#[device]
pub fn own_row(#[comptime] layout: Layout, rows: usize) -> (usize, bool) {
    let row = cluster::index() * layout.rows_per_block() + thread_index() / layout.group;
    (row.min(rows - 1), row < rows)
}

#[device]
impl<const N: usize> Share<N> {
    /// Cuts a row so that the chunks of `anchor` are aligned.
    pub fn new<T: Stored>(#[comptime] layout: Layout, anchor: &[T], is_own: bool) -> Self {
        let width = if is_own { anchor.len() } else { 0 };
        let head = if anchor.is_empty() { 0 } else { (N - skew(&anchor[0])) % N };
        Self {
            threads: layout.group * layout.cluster,
            depth: layout.depth,
            overflows: layout.overflows,
            rank: cluster::rank() * layout.group + thread_index() % layout.group,
            head: head.min(width),
            width,
            ends: layout.block() * layout.depth + thread_index() / layout.group * 2,
        }
    }

    /// Whether this is the first thread of its row.
    pub fn is_first(self) -> bool {
        self.rank == 0
    }

    /// One pass over this thread's pieces, always in the same order.
    pub fn fold<A: Carry + Copy>(self, mut state: A, mut f: impl FnMut(A, Piece<N>) -> A) -> A {
        let chunks = (self.width - self.head) / N;
        let rounds = (chunks + (self.threads - 1 - self.rank)) / self.threads;
        let first = self.head + self.rank * N;
        for round in 0..rounds.min(self.depth) {
            let slot = Some(round * block_size() + thread_index());
            let start = first + round * self.threads * N;
            state = f(state, Piece::<N> { start, len: N, slot });
        }
        if self.overflows {
            for round in self.depth..rounds {
                let start = first + round * self.threads * N;
                state = f(state, Piece::<N> { start, len: N, slot: None });
            }
        }
        let tail = self.head + chunks * N;
        let (start, end) = if self.rank == 0 { (0, self.head) } else { (tail, self.width) };
        if self.rank < 2 && start < end {
            let (len, slot) = ((end - start) % N, Some(self.ends + self.rank));
            state = f(state, Piece::<N> { start, len, slot });
        }
        state
    }

    /// A pass that only has effects.
    pub fn for_each(self, mut f: impl FnMut(Piece<N>)) {
        self.fold((), |(), piece| f(piece));
    }

    /// Starts to bring this thread's pieces of a row into `held`. `cp_async::wait_all` ends that.
    pub fn start_loading<T: Stored>(self, held: &mut [T], row: &[T]) {
        self.for_each(|piece| {
            if let Some(slot) = piece.slot {
                let source = piece.of(row);
                if is_chunk::<T, N>(source) {
                    cp_async::copy(&mut held[slot * N..], source, cp_async::Size::Cg16);
                } else {
                    piece.keep(&mut *held, piece.load(row));
                }
            }
        });
    }
}

/// The shared memory that holds a block's pieces.
#[device]
pub fn holding<'a, T: Stored, const N: usize>(#[comptime] layout: Layout) -> &'a mut [T] {
    shared_slice::<T>(layout.slots() * N)
}
