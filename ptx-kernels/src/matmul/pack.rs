//! Copies a factor that neither TMA nor `cp.async` can address to one whose rows are aligned.

use super::product::{Batch, MatmulInput};
use super::runs::{RUN, gather, own_runs};
use crate::access::VECTOR_BYTES;
use crate::divisor::Divisor;
use bytemuck::{Pod, Zeroable};
use ptx_dsl::prelude::*;
use ptx_runtime::{Device, Error, Grid, LoadedKernel, Slice, SliceMut, Stream};

const BOX_ROWS: usize = 64;
const BOX_COLUMNS: usize = 128;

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

/// The blocks that copy a factor, and where its copy is in the workspace, in runs.
#[device]
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Place {
    start: usize,
    per_row: u32,
    first_block: u32,
    /// The boxes down a matrix and across it.
    down: Divisor,
    across: Divisor,
}

/// A block copies one box. One launch for all factors saves small products much of their time.
#[kernel(block = 256, blocks_per_sm = 3)]
fn pack_rows<T: TileElement>(
    a: View<T, 3>,
    b: View<T, 3>,
    second: View<T, 3>,
    places: [Place; 3],
    y: &mut [T],
) {
    launch::allow_dependents();
    let (mut x, mut place) = (a, places[0]);
    #[unroll]
    for factor in 1..3 {
        if block_index() as u32 >= places[factor].first_block {
            (x, place) = ([a, b, second][factor], places[factor]);
        }
    }
    let (band, across) = place.across.divide(block_index() as u32 - place.first_block);
    let (matrix, down) = place.down.divide(band);
    let [top, left] = [down as usize * BOX_ROWS, across as usize * BOX_COLUMNS];
    let values = gather(x.matrix([matrix as usize]), [top, left], host!([BOX_ROWS, BOX_COLUMNS]));

    let ([_, rows, _], [row, column, step]) = (x.shape(), own_runs(BOX_COLUMNS));
    let ([top, left], per_row) = ([top + row, (left + column) / RUN], place.per_row as usize);
    let first = place.start + (matrix as usize * rows + top) * per_row + left;
    let height = if left < per_row { rows.saturating_sub(top).min(BOX_ROWS) } else { 0 };
    let y = y.aligned_mut();
    #[unroll]
    for run in 0..values.len() / RUN {
        if run * step < height {
            let values = std::array::from_fn(|k| values[run * RUN + k]);
            y.store_vector::<RUN>((first + run * step * per_row) * RUN, values);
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
        let (factors, mut start, mut blocks) = ([Some(a), Some(b), second], 0, 0);
        let lens = factors.map(|factor| factor.map_or(0, len));
        let places: [Place; 3] = std::array::from_fn(|index| {
            let shape = factors[index].filter(|_| lens[index] > 0).map(Batch::shape);
            let [matrices, rows, columns] = shape.unwrap_or([0, 1, 1]);
            let (pitch, first_block) = (pitch::<T>(columns), blocks as u32);
            let boxes = [rows.div_ceil(BOX_ROWS), pitch.div_ceil(BOX_COLUMNS)];
            (start, blocks) = (start + lens[index], blocks + matrices * boxes[0] * boxes[1]);
            let [down, across] = boxes.map(Divisor::new);
            let (start, per_row) = ((start - lens[index]) / RUN, (pitch / RUN) as u32);
            Place { start, per_row, first_block, down, across }
        });
        let arguments = (a, b, second.unwrap_or(b), places, &mut *spare);
        self.0.launch_on(stream, Grid::blocks(blocks), arguments)?;
        let [a, b, second] = std::array::from_fn(|index| {
            let (start, len) = (places[index].start * RUN, lens[index]);
            (len > 0).then(|| spare.slice(start..start + len)).transpose()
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
