//! Bringing a thread's pieces of a row to where the passes read them.

use super::element::{Chunk, Stored, narrow};
use super::exchange;
use super::layout::Layout;
use super::piece::{Piece, is_chunk};
use super::share::Share;
use ptx_dsl::prelude::*;

/// A row that a thread has read its pieces of. It never touches those of another thread.
#[device]
#[derive(Clone, Copy)]
pub struct Held<'a, T, const N: usize> {
    registers: Registers<Chunk<N>>,
    shared: &'a [T],
    /// Has the pieces that did not fit.
    row: &'a [T],
}

#[device]
impl<'a, T: Stored, const N: usize> Held<'a, T, N> {
    /// Reads `row`. With a `residual`, it adds the row to the one of that `index` there, and holds the
    /// rounded sum instead. Also gives the barriers for this many `exchanges` of a `V`.
    pub fn load<V: Element>(
        #[comptime] layout: Layout,
        #[comptime] exchanges: usize,
        share: Share<N>,
        row: &'a [T],
        residual: &mut Option<ViewMut<T, 2, 2>>,
        index: usize,
    ) -> (Self, Mbarriers) {
        let mut registers = share.load_registers(row);
        let (shared, landed) = if layout.in_registers {
            if let Some(residual) = &mut *residual {
                registers = add_in_registers(
                    share,
                    registers,
                    share.columns_mut(residual.row_mut([index])),
                );
            }
            (&row[..0], exchange::prepare::<V>(layout, exchanges))
        } else {
            let shared = shared_slice::<T>(layout.slots() * N);
            start_loading(share, &mut *shared, row);
            let landed = exchange::prepare::<V>(layout, exchanges);
            match &mut *residual {
                Some(residual) => add_in_shared(
                    share,
                    &mut *shared,
                    row,
                    share.columns_mut(residual.row_mut([index])),
                ),
                None => cp_async::wait_all(),
            }
            (&*shared, landed)
        };
        (Self { registers, shared, row }, landed)
    }

    /// Takes the pieces that did not fit from another row.
    pub fn backed_by(self, row: &'a [T]) -> Self {
        Self { row, ..self }
    }

    pub fn fetch(self, piece: Piece<N>) -> [f32; N] {
        if self.registers.is_empty() {
            piece.fetch(self.shared, self.row)
        } else {
            piece.pick::<T>(self.registers)
        }
    }
}

/// Shared memory can be filled with no registers. `cp_async::wait_all` ends that.
#[device]
fn start_loading<T: Stored, const N: usize>(share: Share<N>, shared: &mut [T], row: &[T]) {
    share.for_each(|piece| {
        if let Some(slot) = piece.slot {
            let source = piece.of(row);
            if is_chunk::<T, N>(source) {
                cp_async::copy(&mut shared[slot * N..], source, cp_async::Size::Cg16);
            } else {
                piece.keep(&mut *shared, piece.load(row));
            }
        }
    });
}

#[device]
fn add_in_registers<T: Stored, const N: usize>(
    share: Share<N>,
    new: Registers<Chunk<N>>,
    residual: &mut [T],
) -> Registers<Chunk<N>> {
    let old = share.load_registers(share.columns(&*residual));
    let sums = Registers::from_fn(new.len(), |round| {
        let (new, old) = (new[round].widen::<T>(), old[round].widen::<T>());
        narrow::<T, N>(std::array::from_fn(|i| new[i] + old[i]))
    });
    share.for_each(|piece| piece.store_rounded(&mut *residual, sums[piece.slot.unwrap()]));
    Registers::from_fn(new.len(), |round| Chunk::<N>::new(sums[round]))
}

/// `row` is still on its way into `shared`.
#[device]
fn add_in_shared<T: Stored, const N: usize>(
    share: Share<N>,
    shared: &mut [T],
    row: &[T],
    residual: &mut [T],
) {
    const BATCH: usize = 4;
    let sums = |shared: &[T], piece: Piece<N>, old: [f32; N]| -> [f32; N] {
        let new = piece.fetch(shared, row);
        std::array::from_fn(|i| new[i] + old[i])
    };
    // Even a batch of loads is too few for main memory.
    share.prefetch(&*residual);
    cp_async::wait_all();
    let rounds = share.held_rounds();
    let is_aligned = rounds > 0 && is_chunk::<T, N>(share.chunk(0, true).of(&*residual));
    let (batches, stride) = (if is_aligned { rounds / BATCH } else { 0 }, share.stride());
    #[no_unroll]
    for batch in 0..batches {
        let start = share.chunk(batch * BATCH, true).start;
        let part = residual[start..][..(BATCH - 1) * stride + N].aligned_mut();
        let old: [Chunk<N>; BATCH] =
            std::array::from_fn(|k| Chunk::<N>::new(part.load_vector::<N>(k * stride)));
        #[unroll]
        for k in 0..BATCH {
            let piece = share.chunk(batch * BATCH + k, true);
            let sums = sums(&*shared, piece, old[k].widen::<T>());
            piece.keep(&mut *shared, sums);
            part.store_vector(k * stride, narrow::<T, N>(sums));
        }
    }
    share.fold_from(batches * BATCH, (), |(), piece| {
        let sums = sums(&*shared, piece, piece.load_alone(&*residual));
        piece.keep(&mut *shared, sums);
        piece.store(&mut *residual, sums);
    });
}
