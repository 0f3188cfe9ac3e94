//! Copies a factor that neither TMA nor `cp.async` can address to one whose rows are aligned.

use super::product::{Batch, MatmulInput};
use crate::access::{VECTOR_BYTES, store, width};
use bytemuck::{Pod, Zeroable};
use ptx_dsl::prelude::*;
use ptx_runtime::{Device, Error, Grid, LoadedKernel, Slice, SliceMut, Stream};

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

/// Where a factor's copy is in the workspace, in vectors.
#[device]
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Place {
    start: usize,
    end: usize,
    per_row: usize,
}

/// A thread gathers one vector of `y`. One launch for all factors saves small products much of their time.
#[kernel(block = THREADS)]
fn pack_rows<T: TileElement>(
    a: View<T, 3>,
    b: View<T, 3>,
    second: View<T, 3>,
    places: [Place; 3],
    y: &mut [T],
) {
    launch::allow_dependents();
    #[unroll]
    for factor in 0..3 {
        let (x, Place { start, end, per_row }) = ([a, b, second][factor], places[factor]);
        if (start..end).contains(&global_index()) {
            let (line, vector) =
                ((global_index() - start) / per_row, (global_index() - start) % per_row);
            let [matrices, rows, columns] = x.shape();
            let (matrix, row) = (line / rows, line % rows);
            assert!(matrix < matrices);
            let values = Registers::from_fn(width::<T>(), |k| {
                let column = vector * width::<T>() + k;
                if column < columns { x[[matrix, row, column]] } else { T::default() }
            });
            store(y, global_index() * width::<T>(), values);
        }
    }
}

type Any<T> = View<'static, T, 3>;
type Parameters<T> = (Any<T>, Any<T>, Any<T>, [Place; 3], &'static mut [T]);

pub struct Packer<T: 'static>(LoadedKernel<Parameters<T>>);

impl<T: MatmulInput> Packer<T> {
    pub fn new(device: &Device) -> Result<Self, Error> {
        device.load_once((), |()| pack_rows::<T>()).map(Self)
    }

    /// Copies those of the factors that need it to `spare`, and gives views of where they then are.
    pub fn pack<'a>(
        &self,
        stream: &Stream,
        [a, b]: [&Batch<'_, T>; 2],
        second: Option<&Batch<'_, T>>,
        spare: &'a mut SliceMut<'_, T>,
    ) -> Result<[Option<Slice<'a, T>>; 3], Error> {
        let (vector, mut end) = (VECTOR_BYTES / size_of::<T>(), 0);
        let places = [Some(a), Some(b), second].map(|factor| {
            let (start, columns) = (end, factor.map_or(0, |factor| factor.shape()[2]));
            end += factor.map_or(0, len) / vector;
            Place { start, end, per_row: pitch::<T>(columns) / vector }
        });
        let arguments = (a, b, second.unwrap_or(b), places, &mut *spare);
        self.0.launch_on(stream, Grid::covering(end), arguments)?;
        let [a, b, second] = places.map(|Place { start, end, .. }| {
            (start < end).then(|| spare.slice(start * vector..end * vector)).transpose()
        });
        Ok([a?, b?, second?])
    }
}

/// The factor's copy, if it has one.
pub fn or_copy<'a, T: MatmulInput>(
    stored: Batch<'a, T>,
    copy: &'a Option<Slice<'_, T>>,
) -> Result<Batch<'a, T>, Error> {
    let Some(copy) = copy else { return Ok(stored) };
    let ([matrices, rows, columns], pitch) = (stored.shape(), pitch::<T>(stored.shape()[2]));
    // The zeros after a row make it whole vectors, which `cp.async` takes faster.
    let whole = columns.max(1).next_multiple_of(VECTOR_BYTES / size_of::<T>());
    copy.view_strided([matrices, rows, whole], [rows * pitch, pitch, 1])
}

impl<T> Clone for Packer<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
