//! The kernel for Hopper. A loader keeps a ring full by TMA, from one tile of the result to the next,
//! and each warpgroup multiplies 64 rows of it.

use super::epilogue::{Entry, Extras, write_piece};
use super::jobs::{Job, Jobs, Sizes};
use super::split::Inbox;
use super::variant::Variant;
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
    mut c: ViewMut<U, 3, 2>,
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
    let mut pieces =
        Tiles::new(host!(variant.piece()), variant.workers() * variant.tiling.pieces());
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
                let along = (step * variant.depth() as u32) & (u32::MAX >> 1);
                producer.fill(|fill, stage| {
                    let corner = corner(job.a, job.top, along, variant.form.a_is_transposed);
                    fill.load(stage.0.with_rank_mut::<3>(), a, corner);
                    load_right(variant, fill, &mut stage.1, 0, b, (job, along));
                    if variant.form.is_paired {
                        load_right(variant, fill, &mut stage.1, 1, second, (job, along));
                    }
                });
            }
        }
        producer.finish();
    });

    workers.run(|| {
        let (mut consumer, mut jobs) = (ring.consumer(), <Jobs>::new(variant, sizes, group_sizes));
        let (group, own) = (workers.warpgroup_index(), workers.per_warpgroup());
        while let Some(job) = jobs.next(variant) {
            let sums = multiply(variant, &mut consumer, group, last_step - first_step);
            let mut origin = [job.top as usize + 64 * group, job.left as usize];
            let sums = if split > 1 {
                origin[1] += part as usize * variant.tiling.columns / variant.tiling.split;
                inbox.total(workers, sums)
            } else {
                sums
            };
            extras.for_each_piece(
                variant,
                &epilogue,
                (job, origin),
                sums,
                |index, [top, left], elements| {
                    let count = variant.tiling.pieces();
                    let piece = &mut pieces[group * count + index % count];
                    // After an odd number of pieces, the first has the tile of the latest.
                    if index == 0 {
                        bulk::wait_sources_read(0);
                    } else {
                        bulk::wait_sources_read(count - 1);
                    }
                    own.sync();
                    elements.store(piece);
                    fence::proxy_async_shared();
                    own.sync();
                    let is_own = !variant.form.is_grouped || top + 64 <= job.bottom as usize;
                    if is_own && let Some(map) = c_map {
                        if own.elect_one() {
                            tma::store(map, [job.c as usize, top, left], piece.with_rank::<3>());
                        }
                    } else {
                        write_piece(
                            (own.thread_index(), 128),
                            piece,
                            sizes,
                            (job, [top, left]),
                            &mut c,
                        );
                    }
                    bulk::commit_group();
                },
            );
            // Every cluster has one tile.
            if split > 1 {
                break;
            }
        }
        bulk::wait_sources_read(0);
    });
}

/// The coordinates of a factor's tile.
#[device]
fn corner(matrix: u32, side: u32, along: u32, #[comptime] is_transposed: bool) -> [u32; 3] {
    if is_transposed { [matrix, along, side] } else { [matrix, side, along] }
}

/// Starts this block's share of one right factor, which is that `half` of the tile in a pair.
#[device]
fn load_right<T: Factor>(
    #[comptime] variant: Variant,
    fill: &mut Fill,
    tile: &mut Tile<T, 2>,
    #[comptime] half: usize,
    map: &LoadMap<T, 3>,
    (job, along): (Job, u32),
) {
    let is_transposed = variant.form.b_is_transposed;
    let tile = tile
        .part_mut(host!(variant.b_half().shape), if is_transposed { [0, half] } else { [half, 0] });
    let [matrix, row, column] = corner(job.b, job.left, along, is_transposed);
    let barrier = fill.expecting(tile.size_in_bytes());
    if variant.tiling.sharing == 1 {
        tma::load(tile.with_rank_mut::<3>(), map, [matrix, row, column], barrier);
    } else {
        let share = tile.part_mut(host!(variant.b_share().shape), [cluster::rank(), 0]);
        let row = row + (cluster::rank() * share.shape()[0]) as u32;
        let everyone = (1u16 << variant.tiling.sharing) - 1;
        tma::load_multicast(
            share.with_rank_mut::<3>(),
            map,
            [matrix, row, column],
            barrier,
            everyone,
        );
    }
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
        for _ in 0..steps {
            let stage = consumer.wait();
            let (a, b) = factors(variant, &stage);
            let sums =
                InFlight::<f32>::product(a.part([64, variant.depth()], [group, 0]), &b).finish();
            consumer.release(stage);
            total = total.zip(sums, |total, more| total + more);
        }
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
