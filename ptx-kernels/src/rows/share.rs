//! The skeleton of every row kernel: which pieces of which row a thread has, and passes over them.
//!
//! A row is cut where its output meets multiples of 16 bytes. The threads that share it take the
//! chunks in turn, and the first two also take the ragged ends. A thread holds its pieces in shared
//! memory, which it can fill with no registers, and never touches those of another.

use super::element::Stored;
use super::layout::Layout;
use super::piece::{Piece, is_chunk};
use crate::access::{load_padded, shift_at};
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
        let head = if anchor.is_empty() { 0 } else { (N - shift_at(anchor, 0)) % N };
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

    fn chunks(self) -> usize {
        (self.width - self.head) / N
    }

    fn rounds(self) -> usize {
        (self.chunks() + (self.threads - 1 - self.rank)) / self.threads
    }

    fn chunk(self, round: usize, is_held: bool) -> Piece<N> {
        let slot = if is_held { Some(round * block_size() + thread_index()) } else { None };
        Piece::<N> { start: self.head + (round * self.threads + self.rank) * N, len: N, slot }
    }

    /// One pass over this thread's pieces, always in the same order.
    pub fn fold<A: Carry + Copy>(self, state: A, f: impl FnMut(A, Piece<N>) -> A) -> A {
        self.fold_from(0, state, f)
    }

    fn fold_from<A: Carry + Copy>(
        self,
        first: usize,
        mut state: A,
        mut f: impl FnMut(A, Piece<N>) -> A,
    ) -> A {
        for round in first..self.rounds().min(self.depth) {
            state = f(state, self.chunk(round, true));
        }
        if self.overflows {
            for round in self.depth..self.rounds() {
                state = f(state, self.chunk(round, false));
            }
        }
        let tail = self.head + self.chunks() * N;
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

    /// A pass that also gives each piece its columns of two vectors, or zeros for a missing one.
    /// Those of `batch` chunks are in flight together, since they come from as far as the L2 cache.
    pub fn for_each_with<T: Stored>(
        self,
        #[comptime] batch: usize,
        (first, second): (&[T], Option<&[T]>),
        mut f: impl FnMut(Piece<N>, [f32; N], [f32; N]),
    ) {
        let batches = self.rounds().min(self.depth) / batch;
        #[no_unroll]
        for index in 0..batches {
            let (start, stride) = (self.chunk(index * batch, true).start, self.threads * N);
            let firsts = load_padded(first, start, stride, batch, 0.0);
            let seconds = match second {
                Some(second) => load_padded(second, start, stride, batch, 0.0),
                None => Registers::from_fn(batch * N, |_| 0.0),
            };
            #[unroll]
            for k in 0..batch {
                let part = |all: Registers<f32>| std::array::from_fn(|i| all[k * N + i]);
                f(self.chunk(index * batch + k, true), part(firsts), part(seconds));
            }
        }
        self.fold_from(batches * batch, (), |(), piece| {
            let seconds = match second {
                Some(second) => piece.load(second),
                None => [0.0; N],
            };
            f(piece, piece.load(first), seconds);
        });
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
