//! A norm's weight and bias, which have a value for each column.

use super::element::{Chunk, Stored};
use super::piece::Piece;
use super::share::Share;
use crate::access::{load_padded, shift_at};
use ptx_dsl::prelude::*;

#[device]
#[derive(Clone, Copy)]
pub struct Affine<'a, T, const N: usize> {
    weight: &'a [T],
    bias: Option<&'a [T]>,
    /// Both are empty unless the row is in registers too.
    weights: Registers<Chunk<N>>,
    biases: Registers<Chunk<N>>,
}

#[device]
impl<'a, T: Stored, const N: usize> Affine<'a, T, N> {
    /// Starts them on their way, so that they travel together with the row.
    pub fn load(share: Share<N>, weight: &'a [T], bias: Option<&'a [T]>) -> Self {
        let weights = share.load_registers(weight);
        // A branch here would wait for these loads before those of the row begin.
        let biases = share.load_registers(share.columns(bias.unwrap_or(weight)));
        // Later blocks find them in the cache.
        if weights.is_empty() && block_index() < FIRST_BLOCKS {
            share.prefetch(weight);
            if let Some(bias) = bias {
                share.prefetch(bias);
            }
        }
        Self { weight, bias, weights, biases }
    }

    /// Loads the weights past [`EARLY`] only now. Beside a row and its residual they would spill.
    pub fn with_last_postponed(self, share: Share<N>) -> Self {
        let (early, late) = (self.weights, share.load_registers(self.weight));
        let weights =
            Registers::from_fn(late.len(), |k| if k < EARLY { early[k] } else { late[k] });
        Self { weights, ..self }
    }

    /// A pass that also gives each piece its weights, and its biases or zeros.
    pub fn for_each(self, share: Share<N>, mut f: impl FnMut(Piece<N>, [f32; N], [f32; N])) {
        if !self.weights.is_empty() {
            share.for_each(|piece| {
                let biases =
                    if self.bias.is_some() { piece.pick::<T>(self.biases) } else { [0.0; N] };
                f(piece, piece.pick::<T>(self.weights), biases)
            });
        } else {
            let batches = share.held_rounds() / BATCH;
            #[no_unroll]
            for index in 0..batches {
                let (start, stride) = (share.chunk(index * BATCH, true).start, share.stride());
                let weights = load_batch::<T, N>(self.weight, start, stride);
                let biases = match self.bias {
                    Some(bias) => load_batch::<T, N>(bias, start, stride),
                    None => [Chunk::<N>::new([T::ZERO; N]); BATCH],
                };
                #[unroll]
                for k in 0..BATCH {
                    let piece = share.chunk(index * BATCH + k, true);
                    f(piece, weights[k].widen::<T>(), biases[k].widen::<T>());
                }
            }
            share.fold_from(batches * BATCH, (), |(), piece| {
                let biases = match self.bias {
                    Some(bias) => piece.load(bias),
                    None => [0.0; N],
                };
                f(piece, piece.load(self.weight), biases);
            });
        }
    }
}

/// A chunk at each of `start`, `start + stride` and so on.
#[device]
fn load_batch<T: Stored, const N: usize>(
    vector: &[T],
    start: usize,
    #[comptime] stride: usize,
) -> [Chunk<N>; BATCH] {
    if shift_at(vector, start) == 0 {
        let part = vector[start..][..(BATCH - 1) * stride + N].aligned();
        std::array::from_fn(|k| Chunk::<N>::new(part.load_vector::<N>(k * stride)))
    } else {
        let values = load_padded(vector, start, stride, BATCH, T::ZERO);
        std::array::from_fn(|k| Chunk::<N>::new::<T>(std::array::from_fn(|i| values[k * N + i])))
    }
}

/// The chunks that are in flight together, since they come from as far as the L2 cache.
const BATCH: usize = 4;

/// The chunks of weights that a thread has room for from the start.
const EARLY: usize = 24;

/// Those of the largest cluster, which between them see every column.
const FIRST_BLOCKS: usize = 8;
