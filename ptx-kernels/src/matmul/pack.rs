//! Copies a factor that neither TMA nor `cp.async` can address to one whose rows are aligned.

use super::product::{Batch, MatmulInput};
use crate::access::{VECTOR_BYTES, store, width};
use ptx_dsl::prelude::*;
use ptx_runtime::{Device, Error, Grid, LoadedKernel, SliceMut, Stream};

const THREADS: usize = 256;

/// The factor with the dimension last that its tiles have contiguous.
pub fn as_stored<'a, T: MatmulInput>(factor: &Batch<'a, T>, is_transposed: bool) -> Batch<'a, T> {
    if is_transposed { factor.clone().transposed() } else { factor.clone() }
}

/// Long rows are read faster if they start on a cache line. One of no elements becomes a row of zeros.
fn pitch<T>(columns: usize) -> usize {
    let bytes = if columns < 256 { 2 * VECTOR_BYTES } else { 8 * VECTOR_BYTES };
    columns.max(1).next_multiple_of(bytes / size_of::<T>())
}

/// The elements of workspace that the factor needs, which are none if it can be read where it is.
pub fn len<T: MatmulInput>(stored: &Batch<'_, T>) -> usize {
    let ([matrices, rows, columns], strides) = (stored.shape(), stored.strides());
    let repeats = (0..2).any(|axis| strides[axis] == 0 && stored.shape()[axis] > 1);
    if stored.has_aligned_rows(VECTOR_BYTES) && columns > 0 && !repeats {
        return 0;
    }
    matrices.saturating_mul(rows).saturating_mul(pitch::<T>(columns))
}

/// A thread gathers one vector of `y`.
#[kernel(block = THREADS)]
fn pack_rows<T: TileElement>(x: View<T, 3>, per_row: usize, y: &mut [T]) {
    launch::allow_dependents();
    let (line, first) = (global_index() / per_row, global_index() % per_row * width::<T>());
    let [matrices, rows, columns] = x.shape();
    let (matrix, row) = (line / rows, line % rows);
    if matrix < matrices {
        let mut values = Registers::from_fn(width::<T>(), |_| T::default());
        // What lies past a row's end is never read, so its last element may stand there again.
        if columns > 0 {
            values = Registers::from_fn(width::<T>(), |k| {
                x[[matrix, row, (first + k).min(columns - 1)]]
            });
        }
        store(y, global_index() * width::<T>(), values);
    }
}

pub struct Packer<T: 'static>(LoadedKernel<(View<'static, T, 3>, usize, &'static mut [T])>);

impl<T: MatmulInput> Packer<T> {
    pub fn new(device: &Device) -> Result<Self, Error> {
        device.load_once((), |()| pack_rows::<T>()).map(Self)
    }

    /// The factor itself if `spare` is empty, and otherwise its copy there.
    pub fn aligned<'a>(
        &self,
        stream: &Stream,
        stored: Batch<'a, T>,
        spare: &'a mut SliceMut<'_, T>,
    ) -> Result<Batch<'a, T>, Error> {
        if spare.is_empty() {
            return Ok(stored);
        }
        let [matrices, rows, columns] = stored.shape();
        let (pitch, vector) = (pitch::<T>(columns), VECTOR_BYTES / size_of::<T>());
        self.0.launch_on(
            stream,
            Grid::covering(spare.len() / vector),
            (stored, pitch / vector, &mut *spare),
        )?;
        spare.view_strided([matrices, rows, columns.max(1)], [rows * pitch, pitch, 1])
    }
}

impl<T> Clone for Packer<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
