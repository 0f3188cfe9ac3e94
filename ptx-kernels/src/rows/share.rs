//! The skeleton of every row kernel: which pieces of which row a thread has, and passes over them.
//!
//! A row is cut where its output meets multiples of 16 bytes. The threads that share it take the
//! chunks in turn, and the first two also take the ragged ends. A row in registers has no such
//! ends, since its chunks are single elements unless it is all aligned vectors.

use super::element::{Chunk, Stored};
use super::layout::Layout;
use super::piece::Piece;
use crate::access::shift_at;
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
    in_registers: bool,
    #[comptime]
    overflows: bool,
    /// Which of those threads this is.
    rank: usize,
    /// The columns before the first chunk.
    head: usize,
    width: usize,
    /// False for a thread that has no row, and so no pieces. Staged rows are always there.
    is_own: bool,
    /// The slot for the head. That for the tail follows it.
    ends: usize,
}

#[device]
impl<const N: usize> Share<N> {
    /// Cuts a row so that the chunks of `anchor` are aligned.
    pub fn new<T: Stored>(#[comptime] layout: Layout, anchor: &[T], is_own: bool) -> Self {
        let width = anchor.len();
        let head = if layout.in_registers || anchor.is_empty() {
            0
        } else {
            (N - shift_at(anchor, 0)) % N
        };
        Self {
            threads: layout.group * layout.cluster,
            depth: layout.depth,
            in_registers: layout.in_registers,
            overflows: layout.overflows,
            rank: block_index() % layout.cluster * layout.group + thread_index() % layout.group,
            head: head.min(width),
            width,
            is_own: is_own || layout.is_staged,
            ends: layout.block() * layout.depth + thread_index() / layout.group * 2,
        }
    }

    /// Whether this is the first thread of its row.
    pub fn is_first(self) -> bool {
        self.rank == 0
    }

    fn chunks(self) -> usize {
        (self.width - self.head) / N
    }

    fn rounds(self) -> usize {
        if self.is_own {
            (self.chunks() + (self.threads - 1 - self.rank)) / self.threads
        } else {
            0
        }
    }

    /// How many of the thread's chunks are held.
    pub fn held_rounds(self) -> usize {
        self.rounds().min(self.depth)
    }

    /// The columns from one of the thread's chunks to the next.
    pub fn stride(self) -> usize {
        self.threads * N
    }

    pub fn chunk(self, round: usize, is_held: bool) -> Piece<N> {
        let start = self.head + self.rank * N + round * self.stride();
        let slot = if self.in_registers { round } else { round * block_size() + thread_index() };
        Piece::<N> {
            start,
            len: N,
            slot: if is_held { Some(slot) } else { None },
            exists: !self.in_registers || self.is_own & (start + N <= self.width),
            is_aligned: self.in_registers,
        }
    }

    /// One pass over this thread's pieces, always in the same order.
    pub fn fold<A: Carry + Copy>(self, mut state: A, mut f: impl FnMut(A, Piece<N>) -> A) -> A {
        if self.in_registers {
            #[unroll]
            for round in 0..self.depth {
                state = f(state, self.chunk(round, true));
            }
            state
        } else {
            self.fold_from(0, state, f)
        }
    }

    /// A pass in shared memory that leaves out the chunks before round `first`.
    pub fn fold_from<A: Carry + Copy>(
        self,
        first: usize,
        mut state: A,
        mut f: impl FnMut(A, Piece<N>) -> A,
    ) -> A {
        for round in first..self.held_rounds() {
            state = f(state, self.chunk(round, true));
        }
        if self.overflows {
            for round in self.depth..self.rounds() {
                state = f(state, self.chunk(round, false));
            }
        }
        let tail = self.head + self.chunks() * N;
        let (start, end) = if self.rank == 0 { (0, self.head) } else { (tail, self.width) };
        if self.is_own && self.rank < 2 && start < end {
            let (len, slot) = ((end - start) % N, Some(self.ends + self.rank));
            state = f(state, Piece::<N> { start, len, slot, exists: true, is_aligned: false });
        }
        state
    }

    /// A pass that only has effects.
    pub fn for_each(self, mut f: impl FnMut(Piece<N>)) {
        self.fold((), |(), piece| f(piece));
    }

    /// The columns of an operand, checked once for all its pieces.
    pub fn columns<T: Stored>(self, row: &[T]) -> &[T] {
        if self.in_registers && N > 1 { row[..self.width].aligned() } else { &row[..self.width] }
    }

    pub fn columns_mut<T: Stored>(self, row: &mut [T]) -> &mut [T] {
        &mut row[..self.width]
    }

    /// The thread's pieces of a row, or nothing if the layout is not in registers.
    pub fn load_registers<T: Stored>(self, row: &[T]) -> Registers<Chunk<N>> {
        Registers::from_fn(if self.in_registers { self.depth } else { 0 }, |round| {
            let piece = self.chunk(round, true);
            if piece.exists {
                Chunk::<N>::new(row.load_vector::<N>(piece.start))
            } else {
                Chunk::<N>::new([T::ZERO; N])
            }
        })
    }

    /// Starts the held chunks of a row on their way into the L2 cache.
    pub fn prefetch<T: Stored>(self, row: &[T]) {
        #[no_unroll]
        for round in 0..self.held_rounds() {
            prefetch_l2(&row[self.chunk(round, true).start]);
        }
    }
}
