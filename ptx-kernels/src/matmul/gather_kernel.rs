//! The kernel for shallow products whose factors are not aligned. It reads them where they are, an
//! element at a time, which takes less time than a launch that copies them.

use super::epilogue::{Entry, Extras};
use super::jobs::{Jobs, Sizes};
use super::mma_kernel::{Fragments, finish, no_sums};
use super::variant::Variant;
use super::wgmma_kernel::half_of;
use ptx_dsl::prelude::*;

#[kernel(block = 32 * variant.workers(), blocks_per_sm = 2)]
#[allow(clippy::too_many_arguments)]
pub fn multiply_gathering<T: Factor, U: Float + TileElement>(
    #[comptime] variant: Variant,
    #[comptime] epilogue: impl Fn(Entry) -> f32,
    a: View<T, 3>,
    b: View<T, 3>,
    second: View<T, 3>,
    sizes: Sizes,
    group_sizes: &[u32],
    row_scales: &[f32],
    column_scales: &[f32],
    bias: &[U],
    residual: View<U, 3, 2>,
    mut c: ViewMut<U, 3, 2>,
) {
    let mut stage = (Tile::<T, 2>::new(host!(variant.a())), Tile::<T, 2>::new(host!(variant.b())));
    let Some(job) = <Jobs>::new(variant, sizes, group_sizes).next(variant) else { return };
    let a = a.matrix([job.a as usize]);
    let rights = [b, second].map(|factor| factor.matrix([job.b as usize]));
    let (a_is_transposed, b_is_transposed) =
        (variant.form.a_is_transposed, variant.form.b_is_transposed);

    let mut sums = no_sums(variant);
    #[no_unroll]
    for along in (0..sizes.depth as usize).step_by(variant.depth()) {
        let corner = |side: u32, is_transposed: bool| {
            if is_transposed { [along, side as usize] } else { [side as usize, along] }
        };
        // All loads are in flight before the first is stored.
        let left = gather(a, corner(job.top, a_is_transposed), stage.0.shape());
        let right = rights
            .map(|it| gather(it, corner(job.left, b_is_transposed), host!(variant.b_half().shape)));
        scatter(left, &mut stage.0);
        #[unroll]
        for half in 0..variant.halves() {
            scatter(right[half], half_of(variant, &mut stage.1, half));
        }
        sync_threads();
        #[unroll]
        for turn in 0..variant.turns() {
            sums = <Fragments<T>>::load(variant, &stage, turn).added_to(variant, sums);
        }
        sync_threads();
    }
    let extras = Extras::<U> { sizes, row_scales, column_scales, bias, residual };
    finish(variant, &|entry: Entry| epilogue(entry), extras, job, sums, &mut c);
}

/// This thread's elements of a box, with zeros for those outside the view. A warp takes a band of
/// rows, and its lanes their columns.
#[device]
fn gather<T: Factor>(
    view: View<T, 2>,
    [top, left]: [usize; 2],
    #[comptime] shape: [usize; 2],
) -> Registers<T> {
    let (columns, [all_rows, all_columns]) = (host!(shape[1]), view.shape());
    let (height, rounds) = (host!(shape[0]) / (block_size() / 32), columns / 32);
    let (top, left) = (top + warp_index() * height, left + lane_index());
    let down = all_rows.saturating_sub(top).min(height);
    let across = all_columns.saturating_sub(left).min(columns);
    match view.window([top, left], [down, across]) {
        Some(own) => Registers::from_fn(height * rounds, |k| {
            let (row, column) = (k / rounds, k % rounds * 32);
            if (row < down) & (column < across) { own[[row, column]] } else { T::default() }
        }),
        None => Registers::from_fn(height * rounds, |_| T::default()),
    }
}

#[device]
fn scatter<T: Factor>(values: Registers<T>, tile: &mut Tile<T, 2>) {
    let (columns, rounds) = (tile.shape()[1], tile.shape()[1] / 32);
    let band = tile.part_mut([values.len() / rounds, columns], [warp_index(), 0]);
    #[unroll]
    for k in 0..values.len() {
        band[[k / rounds, k % rounds * 32 + lane_index()]] = values[k];
    }
}
