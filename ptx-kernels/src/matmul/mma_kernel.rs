//! The kernel for cards without `wgmma`. The warps that multiply also copy the stages ahead.

use super::epilogue::{Entry, Extras, write_piece};
use super::jobs::{Jobs, Sizes};
use super::variant::Variant;
use super::wgmma_kernel::factors;
use ptx_dsl::prelude::*;

#[kernel(block = 32 * variant.workers())]
#[allow(clippy::too_many_arguments)]
pub fn multiply_mma<T: Factor, U: Float + TileElement>(
    #[comptime] variant: Variant,
    #[comptime] epilogue: impl Fn(Entry) -> f32,
    a: View<T, 3, 16>,
    b: View<T, 3, 16>,
    second: View<T, 3, 16>,
    sizes: Sizes,
    group_sizes: &[u32],
    row_scales: &[f32],
    column_scales: &[f32],
    bias: &[U],
    residual: View<U, 3, 2>,
    mut c: ViewMut<U, 3, 2>,
) {
    let stage = || (Tile::<T, 2>::new(host!(variant.a())), Tile::<T, 2>::new(host!(variant.b())));
    let mut ring = PrefetchRing::new(variant.stages(), variant.stages() - 1, Feed::Threads, stage);
    let mut pieces = Tiles::new(host!(variant.piece()), variant.workers());
    launch::wait_for_prerequisite();
    let Some(job) = <Jobs>::new(variant, sizes, group_sizes).next(variant) else { return };
    let (a, b, second) =
        (a.matrix([job.a as usize]), b.matrix([job.b as usize]), second.matrix([job.b as usize]));
    let (top, left) = (job.top as usize, job.left as usize);

    let ([rows, columns], depth) = (variant.own_shape(), variant.depth());
    let halves = if variant.form.is_paired { 2 } else { 1 };
    let (down, across) = (warp_index() % 2, warp_index() / 2);
    let zeros = WarpTile::<f32>::zeros([rows, columns / halves]);
    let [sums, seconds] = ring.fold(
        (sizes.depth as usize).div_ceil(depth),
        [zeros; 2],
        |_, stage, step| {
            let corner = |side: usize, is_transposed: bool| {
                if is_transposed { [step * depth, side] } else { [side, step * depth] }
            };
            cp_async::load_tile(&mut stage.0, &a, corner(top, variant.form.a_is_transposed));
            #[unroll]
            for half in 0..halves {
                let is_transposed = variant.form.b_is_transposed;
                let index = if is_transposed { [0, half] } else { [half, 0] };
                let tile = stage.1.part_mut(host!(variant.b_half().shape), index);
                cp_async::load_tile(
                    tile,
                    &if half == 0 { b } else { second },
                    corner(left, is_transposed),
                );
            }
        },
        |mut sums, stage, _| {
            let (a, b) = factors(variant, &*stage);
            #[unroll]
            for half in 0..halves {
                let part = half * variant.workers() / 2 + across;
                let b = b.part([depth, columns / halves], [0, part]);
                sums[half].add_product(a.part([rows, depth], [down, 0]), b);
            }
            sums
        },
    );

    let sums = if variant.form.is_paired { side_by_side(sums, seconds) } else { sums };
    let extras = Extras::<U> { sizes, row_scales, column_scales, bias, residual };
    let origin = [top + down * rows, left + across * columns / halves];
    let piece = &mut pieces[warp_index()];
    extras.for_each_piece(
        variant,
        &|entry: Entry| epilogue(entry),
        (job, origin),
        sums,
        |_, corner, elements| {
            elements.store(&mut *piece);
            sync_warp();
            write_piece((lane_index(), 32), &*piece, sizes, (job, corner), &mut c);
        },
    );
}

#[device]
fn side_by_side(left: WarpTile<f32>, right: WarpTile<f32>) -> WarpTile<f32> {
    let [rows, columns] = left.shape();
    let (per_row, halves) = (columns / 4, [left.words(), right.words()]);
    let word = |k: usize| halves[k / per_row % 2][k / (2 * per_row) * per_row + k % per_row];
    WarpTile::from_words([rows, 2 * columns], Registers::from_fn(2 * left.words().len(), word))
}
