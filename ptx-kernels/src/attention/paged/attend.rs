//! One query for each head, against one part of a sequence's keys.

use super::join::Joined;
use super::split::{HEADS, KEYS, Split, WARPS};
use crate::attention::softmax::{Softmax, masked};
use ptx_dsl::prelude::*;

const STAGES: usize = 2;

/// sm_120 has TMA too, but too few registers for it.
pub fn uses_tma(target: Target) -> bool {
    matches!(target, Target::Sm90 | Target::Sm90a)
}

/// The keys or the values of one step.
pub fn layout(head: usize) -> TileLayout<2> {
    TileLayout::new([KEYS, head]).swizzled(Swizzle::B128)
}

/// A block takes up to [`HEADS`] query heads of one head of keys. Each warp loads its own keys, and
/// waits for no other until the end. The maps are for TMA, and absent without it or without pages.
///
/// If a sequence is one part, there is an `out` to write. Otherwise this gives the part's mean, and log₂ of its
/// weight.
#[kernel(block = 32 * WARPS, blocks_per_sm = 2)]
#[allow(clippy::too_many_arguments)]
pub fn attend_part<T: Float + Factor>(
    #[comptime] head: usize,
    split: Split,
    scale: f32,
    q: View<T, 3, 16>,
    k: View<T, 4, 16>,
    v: View<T, 4, 16>,
    k_map: Option<&LoadMap<T, 4>>,
    v_map: Option<&LoadMap<T, 4>>,
    page_table: View<u32, 2>,
    lengths: &[u32],
    mut means: ViewMut<f32, 3, 16>,
    mut logarithms: ViewMut<f32, 2>,
    mut out: Option<ViewMut<T, 3, 16>>,
) {
    launch::allow_dependents();
    #[comptime]
    let uses_tma = uses_tma(target());
    if uses_tma
        && thread_index() == 0
        && let (Some(k_map), Some(v_map)) = (k_map, v_map)
    {
        k_map.prefetch();
        v_map.prefetch();
    }
    let (place, key_head) = split.key_heads.divide(block_index() as u32);
    let (place, band) = split.bands.divide(place);
    let (batch, part) = split.parts.divide(place);
    let (batch, band, warp) = (batch as usize, band * HEADS as u32, Role::block().warp_index());
    let (length, capacity) = (lengths[batch], page_table.shape()[1] * k.shape()[2]);
    assert!(
        length as usize <= capacity,
        "sequence {batch} has {length} keys, but its row of the page table holds {capacity}"
    );
    let first = part * split.part_len(length);
    if first >= length && part > 0 {
        return;
    }
    let end = (first + split.part_len(length)).min(length);
    let key_at = |step: u32| first + (step * WARPS as u32 + warp as u32) * KEYS as u32;

    let layout = host!(layout(head));
    let mut keys = Tiles::<T, 2>::new(WARPS * STAGES, layout);
    let mut values = Tiles::<T, 2>::new(WARPS * STAGES, layout);
    let stage_at = |step: u32| warp * STAGES + step as usize % STAGES;
    let landed = Mbarriers::new(if uses_tma { WARPS * STAGES } else { 0 });
    if uses_tma && elect_one() {
        #[unroll]
        for stage in 0..STAGES {
            landed[warp * STAGES + stage].init(1);
        }
    }
    // TMA cannot stop at the end of a sequence.
    let is_mapped = |key: u32| uses_tma && key + KEYS as u32 <= end;
    // Each lane looks up the page of one of the next steps.
    let look_up = |step: u32| {
        let key = key_at(step + lane_index() as u32);
        if key < end { page_table[[batch, split.page_size.divide(key).0 as usize]] } else { 0 }
    };
    let fetch = |keys: &mut Tiles<T, 2>, values: &mut Tiles<T, 2>, pages: u32, step: u32| {
        let (key, stage) = (key_at(step), stage_at(step));
        if key < end {
            let page = [warp::shuffle(pages, step as usize % 32) as usize, key_head as usize];
            // The rest of a page may hold NaN, which a weight of zero would not hide.
            let corner = [split.page_size.divide(key).1 as usize, 0];
            let shape = [KEYS.min((end - key) as usize), head];
            // This checks the page for TMA too, which would give zeros for one that is missing.
            let rows = [k, v].map(|all| all.matrix(page).window(corner, shape).unwrap());
            if !is_mapped(key) {
                copy(&mut keys[stage], rows[0]);
                copy(&mut values[stage], rows[1]);
            } else if elect_one() {
                let corner = [page[0], page[1], corner[0], 0].map(|index| index as u32);
                let (key_tile, value_tile) = (&mut keys[stage], &mut values[stage]);
                fence::proxy_async_shared();
                landed[stage].arrive_expect_tx(2 * key_tile.size_in_bytes());
                let mut load = |k_map: &LoadMap<T, 4>, v_map: &LoadMap<T, 4>| {
                    tma::load(key_tile.with_rank_mut(), k_map, corner, landed[stage]);
                    tma::load(value_tile.with_rank_mut(), v_map, corner, landed[stage]);
                };
                let (k_map, v_map) = (k_map.unwrap(), v_map.unwrap());
                if length <= split.most_hinted {
                    load(
                        &k_map.cached(CacheHint::EVICT_FIRST),
                        &v_map.cached(CacheHint::EVICT_FIRST),
                    );
                } else {
                    load(k_map, v_map);
                }
            }
        }
        cp_async::commit_group();
    };
    let mut pages = look_up(0);
    fetch(&mut keys, &mut values, pages, 0);

    // Rows past the last head repeat it, and are dropped.
    let top = (key_head * split.group + band) as usize;
    let queries = WarpTile::from_fn([HEADS, head], |[row, column]| {
        q.row([batch, (top + row).min(q.shape()[1] - 1)])[..head][column]
    });
    let (mut output, mut softmax) = (WarpTile::zeros([HEADS, head]), Softmax::<1>::new(HEADS));
    let mut step = 0;
    while key_at(step) < end {
        if (step + 1) % 32 == 0 {
            pages = look_up(step + 1);
        }
        sync_warp();
        fetch(&mut keys, &mut values, pages, step + 1);
        if is_mapped(key_at(step)) {
            landed[stage_at(step)].wait_parity(step / STAGES as u32 % 2);
        } else {
            cp_async::wait_group(1);
        }
        sync_warp();
        let mut scores = WarpTile::<f32>::zeros([HEADS, KEYS]);
        scores.add_product(queries, keys[stage_at(step)].transposed());
        let scores = masked(scores, |_| (end - key_at(step)) as i32);
        output = softmax.attend(output, scores, scale, &values[stage_at(step)]);
        step += 1;
    }

    let mut warp_means =
        Tiles::<f32, 2>::new(WARPS, host!(TileLayout::new([HEADS, head]).padded(8)));
    let warp_logarithms = shared::<[[f32; HEADS]; WARPS]>();
    let (factors, weights) = softmax.finish();
    output.zip_rows(factors, |sum, factor| sum * factor).store(&mut warp_means[warp]);
    weights.for_each(|row, weight| warp_logarithms[warp][row] = weight);
    sync_threads();

    let (own_heads, quads) = (HEADS.min((split.group - band) as usize), head / 4);
    #[no_unroll]
    for index in (thread_index()..own_heads * quads).step_by(32 * WARPS) {
        let (own, quad) = (index / quads, index % quads);
        let joined = (0..WARPS).fold(<Joined>::nothing(), |joined, warp| {
            let mean = warp_means[warp].chunk(4, [own, quad]).load_vector::<4>(0);
            joined.and(<Joined>::part(warp_logarithms[warp][own], mean))
        });
        let row = batch * q.shape()[1] + top + own;
        if let Some(out) = &mut out {
            out.store_vector(
                [batch, top + own, 4 * quad],
                joined.mean().map(|mean| mean.cast::<T>()),
            );
        } else {
            means.store_vector([part as usize, row, 4 * quad], joined.mean());
            if quad == 0 {
                logarithms[[row, part as usize]] = joined.logarithm();
            }
        }
    }
}

/// Starts a warp's copy of some rows, with zeros for the rest of the tile.
#[device]
fn copy<T: Element>(tile: &mut Tile<T, 2>, rows: View<T, 2, 16>) {
    let (len, columns) = (16 / size_of::<T>(), tile.shape()[1]);
    let (chunks, height) = (columns / len, 32 * len / columns);
    let (row, chunk) = (lane_index() / chunks, lane_index() % chunks);
    let tile = *tile;
    let start = |band: usize, source: &[T]| {
        let mut tile = tile;
        let destination = tile.chunk_mut(len, [band * height + row, chunk]);
        cp_async::copy_or_zero(destination, source, cp_async::Size::Cg16);
    };
    // Usually all rows are there, and one test stands for those of each.
    if let Some(own) = rows.window([row, chunk * len], [KEYS - height + 1, len]) {
        #[unroll]
        for band in 0..KEYS / height {
            start(band, own.row([band * height]));
        }
    } else {
        #[unroll]
        for band in 0..KEYS / height {
            start(band, rows.row_from([band * height + row, chunk * len]));
        }
    }
}
