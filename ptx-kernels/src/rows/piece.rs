//! Reading and writing up to 16 bytes of a row, however the row is aligned.

use super::element::{Chunk, Stored, narrow, widen};
use crate::access::{load_padded, shift_at};
use ptx_dsl::prelude::*;

/// Consecutive columns that one thread works on: a chunk of `N`, or a shorter end of the row.
#[device]
#[derive(Clone, Copy)]
pub struct Piece<const N: usize> {
    pub start: usize,
    pub len: usize,
    /// Its chunk of shared memory or of the thread's registers, if it is held.
    pub slot: Option<usize>,
    /// False for registers past the row's end, which hold zeros.
    pub exists: bool,
    /// Whether it is a whole chunk, which starts on a multiple of its size in every operand.
    #[comptime]
    pub is_aligned: bool,
}

/// Whether the elements are one aligned chunk.
#[device]
pub fn is_chunk<T: Stored, const N: usize>(part: &[T]) -> bool {
    part.len() == N && shift_at(part, 0) == 0
}

#[device]
impl<const N: usize> Piece<N> {
    /// Its elements in a row. All accesses go through such a part, so one bounds check serves them.
    pub fn of<T: Stored>(self, row: &[T]) -> &[T] {
        &row[self.start..][..self.len]
    }

    /// Its elements in a row of global memory, and then zeros. Where the row is aligned otherwise, it
    /// reads the two chunks around them, so no other thread may be writing the row.
    pub fn load<T: Stored>(self, row: &[T]) -> [f32; N] {
        let values = load_padded(row, self.start, 0, 1, 0.0);
        self.padded(std::array::from_fn(|i| values[i]), 0.0)
    }

    /// Like [`load`](Self::load), but reads no other element.
    pub fn load_alone<T: Stored>(self, row: &[T]) -> [f32; N] {
        let part = self.of(row);
        if is_chunk::<T, N>(part) {
            widen(part.load_vector::<N>(0))
        } else {
            std::array::from_fn(|i| if i < part.len() { part[i].cast::<f32>() } else { 0.0 })
        }
    }

    /// Rounds the values, and writes those that it covers to a row of global memory.
    pub fn store<T: Stored>(self, row: &mut [T], values: [f32; N]) {
        self.store_rounded(row, narrow::<T, N>(values));
    }

    pub fn store_rounded<T: Stored>(self, row: &mut [T], values: [T; N]) {
        if self.is_aligned && N > 1 {
            let row = row.aligned_mut();
            if self.exists {
                row.store_vector(self.start, values);
            }
        } else if self.is_aligned {
            if self.exists {
                row.store_vector(self.start, values);
            }
        } else {
            let part = &mut row[self.start..][..self.len];
            if is_chunk::<T, N>(&*part) {
                part.store_vector(0, values);
            } else {
                #[unroll]
                for i in 0..N {
                    if i < part.len() {
                        part[i] = values[i];
                    }
                }
            }
        }
    }

    /// Its values: from `held` if it has a slot there, and otherwise from the row.
    pub fn fetch<T: Stored>(self, held: &[T], row: &[T]) -> [f32; N] {
        match self.slot {
            Some(slot) => widen(held.load_vector::<N>(slot * N)),
            None => self.load_alone(row),
        }
    }

    /// Its values among the thread's registers.
    pub fn pick<T: Stored>(self, registers: Registers<Chunk<N>>) -> [f32; N] {
        registers[self.slot.unwrap()].widen::<T>()
    }

    /// Rounds the values into its slot, if it has one.
    pub fn keep<T: Stored>(self, held: &mut [T], values: [f32; N]) {
        if let Some(slot) = self.slot {
            held.store_vector(slot * N, narrow::<T, N>(values));
        }
    }

    /// The values, with `padding` for those that it does not cover.
    pub fn padded(self, values: [f32; N], padding: f32) -> [f32; N] {
        std::array::from_fn(|i| if self.exists & (i < self.len) { values[i] } else { padding })
    }
}
