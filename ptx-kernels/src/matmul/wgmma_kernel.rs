//! The kernel for Hopper. A loader keeps a ring full by TMA, from one tile of the result to the next,
//! and each warpgroup multiplies 64 rows of it.

use super::epilogue::{Entry, Extras, side_by_side};
use super::jobs::{Jobs, Sizes, coordinate};
use super::split::Inbox;
use super::variant::Variant;
use super::writer::Writer;
use ptx_dsl::prelude::*;

#[kernel(block = 128 * (variant.workers() + 1), cluster = variant.tiling.cluster(), blocks_per_sm = 1)]
#[allow(clippy::too_many_arguments)]
pub fn multiply_wgmma<T: Factor, U: Float + TileElement>(
    #[comptime] variant: Variant,
    #[comptime] epilogue: impl Fn(Entry) -> f32,
    a: &LoadMap<T, 3>,
    b: &LoadMap<T, 3>,
    second: &LoadMap<T, 3>,
    c_map: Option<&StoreMap<U, 3>>,
    sizes: Sizes,
    group_sizes: &[u32],
    row_scales: &[f32],
    column_scales: &[f32],
    bias: &[U],
    residual: View<U, 3, 2>,
    c: ViewMut<U, 3, 2>,
) {
    let (mut loader, mut workers) = (Role::warpgroups(1), Role::warpgroups(variant.workers()));
    if variant.workers() > 1 {
        (loader, workers) = (loader.registers(40), workers.registers(232));
    }
    if thread_index() == 0 {
        a.prefetch();
        b.prefetch();
    }
    #[comptime]
    let feed = if variant.tiling.sharing > 1 { Feed::Multicast } else { Feed::Tma };
    let stage = || (Tile::<T, 2>::new(host!(variant.a())), Tile::<T, 2>::new(host!(variant.b())));
    let ring = Ring::new(variant.stages(), feed, loader, workers, stage);
    let mut writer = <Writer<U>>::new(variant, workers, (c_map, c), sizes);
    let mut inbox =
        <Inbox>::new(variant.tiling.rows * variant.tiling.columns, variant.tiling.split);
    let extras = Extras::<U> { sizes, row_scales, column_scales, bias, residual };
    let epilogue = |entry: Entry| epilogue(entry);

    let (all_steps, split) =
        (sizes.depth.div_ceil(variant.depth() as u32), variant.tiling.split as u32);
    let part = block_index() as u32 % split;
    let (first_step, last_step) = (all_steps * part / split, all_steps * (part + 1) / split);
    launch::wait_for_prerequisite();

    loader.run(|| {
        let (mut producer, mut jobs) = (ring.producer(), <Jobs>::new(variant, sizes, group_sizes));
        while let Some(job) = jobs.next(variant) {
            for step in first_step..last_step {
                let along = coordinate(step * variant.depth() as u32);
                producer.fill(|fill, stage| {
                    let at = corner(job.a, job.top, along, variant.form.a_is_transposed);
                    load(fill, &mut stage.0, (a, sizes.streams_a), at, false);
                    let at = corner(job.b, job.left, along, variant.form.b_is_transposed);
                    #[unroll]
                    for half in 0..variant.halves() {
                        let map = if half == 0 { b } else { second };
                        let tile = half_of(variant, &mut stage.1, half);
                        load(
                            &mut *fill,
                            tile,
                            (map, sizes.streams_b),
                            at,
                            variant.tiling.sharing > 1,
                        );
                    }
                });
            }
        }
        producer.finish();
    });

    workers.run(|| {
        let (mut consumer, mut jobs) = (ring.consumer(), <Jobs>::new(variant, sizes, group_sizes));
        let (group, steps) = (workers.warpgroup_index(), last_step - first_step);
        while let Some(job) = jobs.next(variant) {
            let sums = multiply(variant, &mut consumer, group, steps);
            let sums = if split > 1 { inbox.total(workers, sums) } else { sums };
            let across = part as usize * variant.tiling.columns / variant.tiling.split;
            let place = (job, [job.top as usize + 64 * group, job.left as usize + across]);
            #[unroll]
            for index in 0..variant.piece_count() {
                let elements = extras.finish_piece(variant, &epilogue, place, sums, index);
                writer.put(variant, place, index, elements);
            }
            // Every cluster has one tile.
            if split > 1 {
                break;
            }
        }
        bulk::wait_sources_read(0);
    });
}

/// Starts loading a factor's tile, or this block's share of it.
#[device]
fn load<T: Factor>(
    fill: &mut Fill,
    tile: &mut Tile<T, 2>,
    (map, streams): (&LoadMap<T, 3>, u32),
    corner: [u32; 3],
    #[comptime] is_shared: bool,
) {
    let start = |fill: &mut Fill, tile: &mut Tile<T, 2>, map: &LoadMap<T, 3>| {
        if is_shared {
            fill.multicast(tile, map, corner)
        } else {
            fill.load(tile.with_rank_mut(), map, corner)
        }
    };
    if streams == 1 {
        start(fill, tile, &map.cached(host!(CacheHint::EVICT_FIRST)));
    } else {
        start(fill, tile, map);
    }
}

/// The coordinates of a factor's tile.
#[device]
fn corner(matrix: u32, side: u32, along: u32, #[comptime] is_transposed: bool) -> [u32; 3] {
    if is_transposed { [matrix, along, side] } else { [matrix, side, along] }
}

/// What a stage has of one right factor, which is that `half` of its tile in a pair.
#[device]
pub fn half_of<T: Factor>(
    #[comptime] variant: Variant,
    tile: &mut Tile<T, 2>,
    half: usize,
) -> &mut Tile<T, 2> {
    let index = if variant.form.b_is_transposed { [0, half] } else { [half, 0] };
    tile.part_mut(host!(variant.b_half().shape), index)
}

/// A stage's factors as `[M, K]` and `[K, N]`.
#[device]
pub fn factors<T: Factor>(
    #[comptime] variant: Variant,
    stage: &(Tile<T, 2>, Tile<T, 2>),
) -> (Tile<T, 2>, Tile<T, 2>) {
    let a = if variant.form.a_is_transposed { *stage.0.transposed() } else { stage.0 };
    let b = if variant.form.b_is_transposed { stage.1 } else { *stage.1.transposed() };
    (a, b)
}

/// The sums of one warpgroup's rows over the next stages.
#[device]
fn multiply<T: Factor>(
    #[comptime] variant: Variant,
    consumer: &mut Consumer<'_, (Tile<T, 2>, Tile<T, 2>)>,
    group: usize,
    steps: u32,
) -> WarpgroupTile<f32> {
    let mut total = WarpgroupTile::<f32>::zeros(variant.own_shape());
    if size_of::<T>() == 1 {
        // Tensor cores keep only some 14 bits of a sum of 8-bit floats, so threads add up the stages.
        // That takes registers twice, so the widest tile goes in halves.
        let parts = variant.tiling.columns.div_ceil(192);
        let columns = variant.tiling.columns / parts;
        let mut totals = [WarpgroupTile::<f32>::zeros([64, columns]); 2];
        for _ in 0..steps {
            let stage = consumer.wait();
            let (a, b) = factors(variant, &stage);
            let a = a.part([64, variant.depth()], [group, 0]);
            let right = |part: usize| *b.part([variant.depth(), columns], [0, part]);
            let mut last = InFlight::<f32>::product(a, &right(0)).finish();
            if parts == 2 {
                totals[0] = totals[0].zip(last, |total, more| total + more);
                let mut sums = last.in_flight();
                sums.set_product(a, &right(1));
                last = sums.finish();
            }
            consumer.release(stage);
            totals[parts - 1] = totals[parts - 1].zip(last, |total, more| total + more);
        }
        total = if parts == 2 { side_by_side(totals[0], totals[1]) } else { totals[0] };
    } else {
        let mut sums = total.in_flight();
        for _ in 0..steps {
            let stage = consumer.wait();
            let (a, b) = factors(variant, &stage);
            sums.add_product(a.part([64, variant.depth()], [group, 0]), &b);
            sums.wait_for_earlier();
            consumer.release_later(stage);
        }
        total = sums.finish();
        consumer.release_kept();
    }
    total
}
