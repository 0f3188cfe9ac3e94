//! One query for each head: warps take parts of a sequence's keys, and a second kernel joins them.

use super::split::{HEADS, KEYS, Split};
use crate::attention::softmax::{Softmax, masked};
use ptx_dsl::prelude::*;

/// The features that one warp of [`join_parts`] takes, four to a lane.
pub const JOINED: usize = 16;

/// The block is one warp, which takes up to [`HEADS`] query heads of one head of keys. It gives the
/// mean over its part of the keys, and log₂ of the part's weight.
#[kernel(block = 32)]
pub fn attend_part<T: Float + Factor>(
    #[comptime] head: usize,
    split: Split,
    scale: f32,
    q: View<T, 3, 16>,
    k: View<T, 4, 16>,
    v: View<T, 4, 16>,
    page_table: View<u32, 2>,
    lengths: &[u32],
    mut means: ViewMut<f32, 3, 16>,
    mut logarithms: ViewMut<f32, 2>,
) {
    launch::allow_dependents();
    let (place, key_head) = split.key_heads.divide(block_index() as u32);
    let (place, band) = split.bands.divide(place);
    let (batch, part) = split.parts.divide(place);
    let (batch, band) = (batch as usize, band * HEADS as u32);
    let (length, capacity) = (lengths[batch], page_table.shape()[1] * k.shape()[2]);
    assert!(
        length as usize <= capacity,
        "sequence {batch} has {length} keys, but its row of the page table holds {capacity}"
    );
    let first = part * split.part_len(length);
    if first >= length {
        return;
    }
    let count = split.part_len(length).min(length - first);

    let top = (key_head * split.group + band) as usize;
    let tile = || Tile::<T, 2>::new(host!(TileLayout::new([KEYS, head]).swizzled(Swizzle::B128)));
    // The queries land with the first keys.
    let mut queries = tile();
    cp_async::load_tile(&mut queries, &q.matrix([batch]), [top, 0]);
    let mut ring = PrefetchRing::new(2, 1, Feed::Threads, || (tile(), tile()));
    let (output, softmax) = ring.fold(
        (count as usize).div_ceil(KEYS),
        (WarpTile::zeros([HEADS, head]), Softmax::<1>::new(HEADS)),
        |_, stage, step| {
            let key = first + (step * KEYS) as u32;
            let (entry, row) = split.page_size.divide(key);
            let page = [page_table[[batch, entry as usize]] as usize, key_head as usize];
            // The rest of a page may hold NaN, which a weight of zero would not hide.
            let (corner, shape) = ([row as usize, 0], [KEYS.min((length - key) as usize), head]);
            cp_async::load_tile(
                &mut stage.0,
                &k.matrix(page).window(corner, shape).unwrap(),
                [0, 0],
            );
            cp_async::load_tile(
                &mut stage.1,
                &v.matrix(page).window(corner, shape).unwrap(),
                [0, 0],
            );
        },
        |(output, mut softmax), stage, step| {
            let mut scores = WarpTile::<f32>::zeros([HEADS, KEYS]);
            scores.add_product(&queries, stage.0.transposed());
            let scores = masked(scores, |_| count as i32 - (step * KEYS) as i32);
            (softmax.attend(output, scores, scale, &stage.1), softmax)
        },
    );

    let (factors, weights) = softmax.finish();
    let (own_heads, top) = ((split.group - band) as usize, batch * q.shape()[1] + top);
    let destination = |row: usize| if row < own_heads { top + row } else { usize::MAX };
    let own_means = output.zip_rows(factors, |sum, factor| sum * factor);
    own_means.scatter_rows(&mut means.matrix_mut([part as usize]), destination, 0);
    weights.for_each(|row, weight| {
        if row < own_heads {
            logarithms[[top + row, part as usize]] = weight;
        }
    });
}

/// Each warp takes [`JOINED`] features of one head, and eight parts at a time, in a fixed order.
#[kernel(block = 32 * head / JOINED, max_registers = 128, blocks_per_sm = 1)]
pub fn join_parts<T: Float>(
    #[comptime] head: usize,
    split: Split,
    lengths: &[u32],
    means: View<f32, 3, 16>,
    logarithms: View<f32, 2>,
    mut out: ViewMut<T, 3, 16>,
) {
    let (row, heads) = (block_index(), out.shape()[1] as u32);
    let (batch, own_head) = ((row as u32 / heads) as usize, (row as u32 % heads) as usize);
    let feature = warp_index() * JOINED + lane_index() % 4 * 4;
    launch::wait_for_prerequisite();
    let parts = lengths[batch].div_ceil(split.part_len(lengths[batch])) as usize;
    let own_parts = (lane_index()..parts).step_by(32);
    let base = warp::max(own_parts.fold(f32::MIN, |base, part| base.max(logarithms[[row, part]])));

    let (mut total, mut sums) = (0.0f32, [0.0f32; 4]);
    for first in (lane_index() / 4..parts).step_by(64) {
        // Parts past the end read the last, so that all loads are on their way together.
        #[unroll]
        for turn in 0..8usize {
            let part = (first + 8 * turn).min(parts - 1);
            let weight = fast::exp2(logarithms[[row, part]] - base);
            let weight = if first + 8 * turn < parts { weight } else { 0.0 };
            let mean = means.load_vector::<4>([part, row, feature]);
            sums = std::array::from_fn(|at| mean[at].mul_add(weight, sums[at]));
            total += weight;
        }
    }
    for lanes in [4, 8, 16] {
        total += warp::shuffle_xor(total, lanes);
        sums = sums.map(|sum| sum + warp::shuffle_xor(sum, lanes));
    }
    if lane_index() < 4 {
        let factor = if total == 0.0 { 0.0 } else { fast::recip(total) };
        out.store_vector([batch, own_head, feature], sums.map(|sum| (sum * factor).cast::<T>()));
    }
}
