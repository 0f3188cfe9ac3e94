//! The kernel for shallow products whose factors are not aligned. It reads them where they are, an
//! element at a time, which takes less time than a launch that copies them.

use super::epilogue::{Entry, Extras};
use super::jobs::{Jobs, Sizes};
use super::mma_kernel::{Fragments, finish, no_sums};
use super::runs::{RUN, gather, own_runs};
use super::stage::{corner, half_of};
use super::variant::Variant;
use ptx_dsl::prelude::*;

#[kernel(block = 32 * variant.workers(), blocks_per_sm = 2)]
#[allow(clippy::too_many_arguments)]
pub fn multiply_gathering<T: Factor, U: Float + TileElement>(
    #[comptime] variant: Variant,
    #[comptime] epilogue: impl Fn(Entry) -> f32,
    a: View<T, 3, 2>,
    b: View<T, 3, 2>,
    second: View<T, 3, 2>,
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

    let mut sums = no_sums(variant);
    #[no_unroll]
    for along in (0..sizes.depth as usize).step_by(variant.depth()) {
        // All loads are in flight before the first is stored.
        let at = corner(job.top as usize, along, variant.form.a_is_transposed);
        let left = gather(a, at, stage.0.shape());
        let at = corner(job.left as usize, along, variant.form.b_is_transposed);
        let right = rights.map(|factor| gather(factor, at, host!(variant.b_half().shape)));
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

#[device]
fn scatter<T: Factor>(values: Registers<T>, tile: &mut Tile<T, 2>) {
    let [row, column, step] = own_runs(tile.shape()[1]);
    #[unroll]
    for run in 0..values.len() / RUN {
        let chunk = tile.chunk_mut(RUN, [row + run * step, column / RUN]);
        chunk.store_vector::<RUN>(0, std::array::from_fn(|k| values[run * RUN + k]));
    }
}
