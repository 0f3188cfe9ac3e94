//! The kernel for small products, and for those with a few rows or columns, that are not aligned. A
//! few threads share each tiny tile of dot products. Nothing is staged, so it waits for memory once.

use super::epilogue::{Entry, Extras};
use super::jobs::{Job, Jobs, Sizes};
use super::stage::corner;
use super::variant::Variant;
use ptx_dsl::prelude::*;

/// An element of a factor in device code.
#[device]
pub trait Widen: Factor {
    fn widen(self) -> f32;
}

macro_rules! widen {
    ($($factor:ident)*) => {$(
        #[device]
        impl Widen for $factor {
            fn widen(self) -> f32 {
                self.to_f32()
            }
        }
    )*};
}
widen!(bf16 f16 E4m3 E5m2);

#[kernel(block = 32 * variant.workers(), blocks_per_sm = variant.tiling.dot_warps_per_sm() / variant.workers())]
#[allow(clippy::too_many_arguments)]
pub fn multiply_dots<T: Widen, U: Float + TileElement>(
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
    let (split, bits) = (variant.tiling.split, sizes.lane_bits % 8);
    let part = (((warp_index() % split) << bits) + (lane_index() & ((1 << bits) - 1))) as u32;
    let place = ((global_index() / 32 / split * 32 + lane_index()) >> bits) as u32;
    let job = <Jobs>::starting_at(place, sizes, group_sizes).next(variant);

    let own = match job {
        Some(job) => {
            dots(variant, (a, [b, second]), job, part..sizes.depth, (split as u32) << bits)
        }
        None => Registers::from_fn(variant.tiling.rows * variant.tiling.columns, |_| 0.0),
    };
    let sums = total(split, own, bits);
    let Some(job) = job else { return };
    let extras = Extras::<U> { sizes, row_scales, column_scales, bias, residual };
    let (width, [top, left]) = (variant.width(), [job.top as usize, job.left as usize]);
    let size = [job.bottom as usize - top, sizes.columns as usize - left];
    if part == 0
        && let Some(mut own) = c.matrix_mut([job.c as usize]).window_mut([top, left], size)
    {
        #[unroll]
        for at in 0..variant.tiling.rows * width {
            let (row, column) = (at / width, at % width);
            let first = row * variant.tiling.columns + column;
            let pair = [sums[first], sums[first + variant.tiling.columns - width]];
            if (row < size[0]) & (column < size[1]) {
                let entry = extras.entry(variant, job, [top + row, left + column], pair);
                own[[row, column]] = epilogue(entry).cast::<U>();
            }
        }
    }
}

/// The sums of a job's tile, row by row, over every `step`th of these terms.
#[device]
fn dots<T: Widen>(
    #[comptime] variant: Variant,
    (a, rights): (View<T, 3, 2>, [View<T, 3, 2>; 2]),
    job: Job,
    terms: std::ops::Range<u32>,
    step: u32,
) -> Registers<f32> {
    let (rows, columns, width) = (variant.tiling.rows, variant.tiling.columns, variant.width());
    let (batch, depth) = (variant.tiling.batch(), terms.end as usize);
    let mut sums = Registers::from_fn(rows * columns, |_| 0.0f32);
    if depth == 0 {
        return sums;
    }
    let (a, rights) = (a.matrix([job.a as usize]), rights.map(|it| it.matrix([job.b as usize])));
    #[no_unroll]
    for first in terms.step_by((step * batch as u32) as usize) {
        // All loads are in flight before the first is used. Past an edge they read the last element.
        let term = |k: usize| (first + (k % batch) as u32 * step) as usize;
        let left = Registers::from_fn(rows * batch, |k| {
            let at = [job.top as usize + k / batch, term(k)];
            nearest(a, at, depth, variant.form.a_is_transposed)
        });
        let right = Registers::from_fn(columns * batch, |k| {
            let at = [job.left as usize + k / batch % width, term(k)];
            nearest(rights[k / batch / width], at, depth, variant.form.b_is_transposed)
        });
        #[unroll]
        for k in 0..batch {
            sums = Registers::from_fn(rows * columns, |at| {
                let (left, right) =
                    (left[at / columns * batch + k], right[at % columns * batch + k]);
                let more = left.widen().mul_add(right.widen(), sums[at]);
                if term(k) < depth { more } else { sums[at] }
            });
        }
    }
    sums
}

#[device]
fn nearest<T: Widen>(
    factor: View<T, 2, 2>,
    [side, along]: [usize; 2],
    depth: usize,
    #[comptime] is_transposed: bool,
) -> T {
    let [sides, depths] = corner(factor.shape()[0], factor.shape()[1], is_transposed);
    assert!(sides > 0 && depth <= depths);
    let [row, column] = corner(side.min(sides - 1), along.min(depth - 1), is_transposed);
    factor.row([row])[column]
}

/// Adds up the sums of `1 << bits` lanes in each of `split` warps, for the first of them.
#[device]
fn total(#[comptime] split: usize, own: Registers<f32>, bits: u32) -> Registers<f32> {
    let (mut sums, count) = (own, own.len());
    #[no_unroll]
    for bit in 0..bits {
        sums = Registers::from_fn(count, |at| sums[at] + warp::shuffle_xor(sums[at], 1 << bit));
    }
    if split > 1 {
        let all = shared_slice::<f32>(count * block_size());
        #[unroll]
        for at in 0..count {
            all[at * block_size() + thread_index()] = sums[at];
        }
        sync_threads();
        if warp_index() == 0 {
            #[unroll]
            for warp in 1..split {
                let more = |at: usize| all[at * block_size() + 32 * warp + lane_index()];
                sums = Registers::from_fn(count, |at| sums[at] + more(at));
            }
        }
    }
    sums
}
