//! What becomes of the sums: scales, the user's function, and the way to global memory.

use super::jobs::{Job, Sizes};
use super::variant::Variant;
use crate::access::{VECTOR_BYTES, load, store, width};
use ptx_dsl::Staged;
use ptx_dsl::prelude::*;

/// What an epilogue knows of one element of the result. What the [`Product`](super::Product) lacks is
/// zero, and what the epilogue does not use is never loaded.
#[device]
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Entry {
    /// The element of the product, times its scales.
    pub sum: f32,
    /// That of the second product of a pair, times the same scales.
    pub second: f32,
    /// The bias of its column.
    pub bias: f32,
    /// The element of the residual.
    pub residual: f32,
    /// Its row in the result.
    pub row: usize,
    /// Its column in the result.
    pub column: usize,
}

/// The epilogue of a plain product.
#[device]
pub fn sum_only(entry: Entry) -> f32 {
    entry.sum
}

/// The epilogue of SwiGLU, for a pair of the gate and the other projection.
#[device]
pub fn gated(entry: Entry) -> f32 {
    entry.sum * fast::recip(1.0 + fast::exp(-entry.sum)) * entry.second
}

/// A `device_closure!` or `#[device]` function from a [`Entry`] to an element of the result.
///
/// It also runs past the result's edges, on sums of zeros, so it must not fail on any values.
pub trait Epilogue: Fn(Staged<Entry>) -> Staged<f32> + Clone + Send + Sync + 'static {}

impl<F: Fn(Staged<Entry>) -> Staged<f32> + Clone + Send + Sync + 'static> Epilogue for F {}

/// What an entry is made from. Those that the product lacks are empty.
#[device]
#[derive(Clone, Copy)]
pub struct Extras<'a, U> {
    pub sizes: Sizes,
    pub row_scales: &'a [f32],
    pub column_scales: &'a [f32],
    pub bias: &'a [U],
    pub residual: View<'a, U, 3, 2>,
}

#[device]
impl<U: Float + TileElement> Extras<'_, U> {
    /// Where a column's value is among `len`, which may be those of every group.
    fn column_index(self, job: Job, len: usize, column: usize) -> usize {
        let columns = self.sizes.columns as usize;
        if len > columns { job.b as usize * columns + column } else { column }
    }

    /// What the epilogue is told of a single element.
    pub fn entry(
        self,
        #[comptime] variant: Variant,
        job: Job,
        [row, column]: [usize; 2],
        sums: [f32; 2],
    ) -> Entry {
        let index = |len: usize| self.column_index(job, len, column);
        let down = scales(variant, self.row_scales, row, 1, &|_: usize| 0);
        let across =
            scales(variant, self.column_scales, index(self.column_scales.len()), 1, &|_: usize| 0);
        let scale = if variant.form.is_scaled { down[0] * across[0] } else { 1.0 };
        let residual = or_zero(self.residual.row_from([job.c as usize, row, column]), 0);
        entry(
            variant,
            sums,
            scale,
            [or_zero(self.bias, index(self.bias.len())), residual],
            [row, column],
        )
    }

    /// The finished elements for sums whose corner is at `[top, left]` of the job's matrix.
    fn finish<const WARPS: usize>(
        self,
        #[comptime] variant: Variant,
        epilogue: &impl Fn(Entry) -> f32,
        (job, [top, left]): (Job, [usize; 2]),
        [sums, seconds]: [RegisterTile<f32, WARPS>; 2],
    ) -> RegisterTile<U, WARPS> {
        let (first, second) = (sums.elements(), seconds.elements());
        // With the thread's own first place in each slice's start, all indices are constants.
        let [top, left] = [top + sums.position(0)[0], left + sums.position(0)[1]];
        let (per_row, start) =
            (sums.shape()[1] / 4, |len: usize| self.column_index(job, len, left));
        let (below, right) = (|own: usize| 8 * own, |own: usize| own / 2 * 8 + own % 2);
        let along = |line: &[U]| Registers::from_fn(per_row, |own| or_zero(line, right(own)));
        let biases = along(near(self.bias, start(self.bias.len())));
        // A thread has two rows of a piece.
        let residuals = [0, 1].map(|own| {
            along(near(self.residual.row_from([job.c as usize, top + below(own), left]), 0))
        });
        let down = scales(variant, self.row_scales, top, 2, &below);
        let across =
            scales(variant, self.column_scales, start(self.column_scales.len()), per_row, &right);

        let results = Registers::from_fn(first.len(), |at| {
            let (own_row, own_column) = (at / per_row, at % per_row);
            let scale =
                if variant.form.is_scaled { down[own_row] * across[own_column] } else { 1.0 };
            let added = [biases[own_column], residuals[own_row][own_column]];
            let place = [top + below(own_row), left + right(own_column)];
            epilogue(entry(variant, [first[at], second[at]], scale, added, place)).cast::<U>()
        });
        RegisterTile::from_words(sums.shape(), U::pack(results.as_slice()))
    }

    /// The finished elements of one piece of a warp's or a warpgroup's sums, whose corner is at `origin`.
    /// In a pair, the second product's sums are the right half. The index need not be constant.
    pub fn finish_piece<const WARPS: usize>(
        self,
        #[comptime] variant: Variant,
        epilogue: &impl Fn(Entry) -> f32,
        (job, origin): (Job, [usize; 2]),
        sums: RegisterTile<f32, WARPS>,
        index: usize,
    ) -> RegisterTile<U, WARPS> {
        #[comptime]
        let shape = variant.piece().shape;
        let across = variant.pieces_across();
        let pair = |own: usize| {
            [0, variant.halves() - 1]
                .map(|half| sums.part(shape, [own / across, own % across + half * across]))
        };
        let mut chosen = pair(0);
        #[unroll]
        for own in 1..variant.piece_count() {
            if index == own {
                chosen = pair(own);
            }
        }
        self.finish(variant, epilogue, (job, piece_corner(variant, origin, index)), chosen)
    }
}

#[device]
fn entry(
    #[comptime] variant: Variant,
    [sum, second]: [f32; 2],
    scale: f32,
    [bias, residual]: [f32; 2],
    [row, column]: [usize; 2],
) -> Entry {
    let scaled = |sum: f32| if variant.form.is_scaled { sum * scale } else { sum };
    let second = if variant.form.is_paired { scaled(second) } else { 0.0 };
    Entry { sum: scaled(sum), second, bias, residual, row, column }
}

#[device]
pub fn piece_corner(
    #[comptime] variant: Variant,
    [top, left]: [usize; 2],
    index: usize,
) -> [usize; 2] {
    let ([rows, columns], across) = (host!(variant.piece().shape), variant.pieces_across());
    [top + index / across * rows, left + index % across * columns]
}

/// The elements from `start` on, as far as a piece reaches, so that 32 bits count them.
#[device]
fn near<T: Element>(values: &[T], start: usize) -> &[T] {
    let rest = &values[start.min(values.len())..];
    &rest[..rest.len().min(256)]
}

#[device]
fn or_zero<U: Float>(values: &[U], index: usize) -> f32 {
    let bits = if index < values.len() { values[index].to_bits().cast::<u32>() } else { 0 };
    U::from_bits(bits.cast()).cast::<f32>()
}

/// Those at these small offsets from `start`. The first stands in past the end, and so for all if it is alone.
#[device]
fn scales(
    #[comptime] variant: Variant,
    all: &[f32],
    start: usize,
    #[comptime] count: usize,
    offset: &impl Fn(usize) -> usize,
) -> Registers<f32> {
    let (count, first) = if variant.form.is_scaled { (count, all[0]) } else { (0, 1.0) };
    let rest = near(all, start);
    Registers::from_fn(
        count,
        |own| if offset(own) < rest.len() { rest[offset(own)] } else { first },
    )
}

/// Some threads copy a piece to the result, as far as that and the job's rows go. `thread` counts
/// them, in whole warps.
#[device]
pub fn write_piece<U: TileElement>(
    (thread, threads): (usize, usize),
    piece: &Tile<U, 2>,
    (job, [top, left]): (Job, [usize; 2]),
    c: &mut ViewMut<U, 3, 2>,
) {
    let ([rows, columns], width) = (piece.shape(), width::<U>());
    let height = (job.bottom as usize).saturating_sub(top).min(rows);
    // No check here may depend on the thread, or ptxas takes the main loop out of uniform registers.
    let mut c = c.matrix_mut([job.c as usize]);
    if let Some(mut aligned) = c.aligned_rows_mut::<VECTOR_BYTES>()
        && let Some(mut own) = aligned.window_mut([top, left], [height, columns])
    {
        let per_row = columns / width;
        #[no_unroll]
        for row in (thread / per_row..height).step_by(threads / per_row) {
            let values = load(piece.chunk(width, [row, thread % per_row]), 0, width);
            store(own.row_mut([row]), thread % per_row * width, values);
        }
    } else {
        let (lanes, rounds) = (columns.min(32), columns.div_ceil(32));
        // A thread takes several rows at a time, so that it seldom waits for shared memory.
        let (batch, column) = ((rows * lanes / threads).min(8), thread % lanes);
        let across = c.shape()[1].saturating_sub(left).min(columns);
        #[no_unroll]
        for band in (thread / lanes..rows / batch).step_by(threads / lanes) {
            let size =
                [height.saturating_sub(band * batch).min(batch), across.saturating_sub(column)];
            let (own, place) = (piece.part([batch, columns], [band, 0]), |k: usize| {
                [k / rounds, k % rounds * lanes]
            });
            let values =
                Registers::from_fn(batch * rounds, |k| own[[place(k)[0], column + place(k)[1]]]);
            if let Some(mut own) = c.window_mut([top + band * batch, left + column], size) {
                #[unroll]
                for k in 0..values.len() {
                    if (place(k)[0] < size[0]) & (place(k)[1] < size[1]) {
                        own[place(k)] = values[k];
                    }
                }
            }
        }
    }
    sync_warp();
}

/// One tile with the columns of both.
#[device]
pub fn side_by_side<const WARPS: usize>(
    left: RegisterTile<f32, WARPS>,
    right: RegisterTile<f32, WARPS>,
) -> RegisterTile<f32, WARPS> {
    let [rows, columns] = left.shape();
    let (per_row, halves) = (columns / 4, [left.words(), right.words()]);
    let word = |k: usize| halves[k / per_row % 2][k / (2 * per_row) * per_row + k % per_row];
    RegisterTile::from_words([rows, 2 * columns], Registers::from_fn(2 * left.words().len(), word))
}
