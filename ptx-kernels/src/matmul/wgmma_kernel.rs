//! The kernel for Hopper. A loader keeps a ring full by TMA, from one tile of the result to the next,
//! and each warpgroup multiplies 64 rows of it.

use super::epilogue::{Entry, Extras, side_by_side};
use super::jobs::{Jobs, Sizes};
use super::loader::{Choices, Maps, prefetch_start};
use super::split::Inbox;
use super::stage::factors;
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
    a_strips: Option<&LoadMap<T, 3>>,
    b_strips: Option<&LoadMap<T, 3>>,
    c_map: Option<&StoreMap<U, 3>>,
    a_view: View<T, 3, 16>,
    b_view: View<T, 3, 16>,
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
        let (few, many) = if variant.workers() == 2 { (40, 232) } else { (32, 160) };
        (loader, workers) = (loader.registers(few), workers.registers(many));
    }
    if thread_index() == 0 {
        a.prefetch();
        b.prefetch();
    }
    #[comptime]
    let feed = if variant.tiling.sharing > 1 { Feed::Multicast } else { Feed::Tma };
    let stage = || (Tile::<T, 2>::new(host!(variant.a())), Tile::<T, 2>::new(host!(variant.b())));
    let ring = Ring::new(variant.stages(), feed, loader, workers, stage);
    let mut writer = <Writer<U>>::new(variant, workers, (c_map, c));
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
        let maps = Maps::<T> { a, rights: [b, second], strips: [a_strips, b_strips] };
        let (usual, mut unfilled) = (<Choices>::usual(), variant.stages() as u32);
        let is_usual =
            a_strips.is_none() && b_strips.is_none() && sizes.streams_a + sizes.streams_b == 0;
        while let Some(job) = jobs.next(variant) {
            // A loader that made choices in every step would not keep up with small tiles.
            if is_usual {
                for step in first_step..last_step {
                    producer
                        .fill(|fill, stage| maps.load(variant, fill, stage, (job, step), usual));
                }
            } else {
                for step in first_step..last_step {
                    let choices = <Choices>::of(sizes, unfilled == 0);
                    producer
                        .fill(|fill, stage| maps.load(variant, fill, stage, (job, step), choices));
                    unfilled = unfilled.saturating_sub(1);
                }
            }
        }
        producer.finish();
    });

    workers.run(|| {
        let thread = block_index() * workers.threads() + workers.thread_index();
        prefetch_start(variant, a_view, variant.form.a_is_transposed, thread);
        prefetch_start(variant, b_view, variant.form.b_is_transposed, thread);
        let (mut consumer, mut jobs) = (ring.consumer(), <Jobs>::new(variant, sizes, group_sizes));
        let (group, steps) = (workers.warpgroup_index(), last_step - first_step);
        while let Some(job) = jobs.next(variant) {
            let has_rows = |group: usize| job.top + 64 * (group as u32) < job.bottom;
            // Products of rows past the end would take power, and the other warpgroup's time.
            if variant.workers() > 1 && split == 1 && !has_rows(group) {
                for _ in 0..steps {
                    let stage = consumer.wait();
                    consumer.release(stage);
                }
                continue;
            }
            // The second warpgroup waits here until the first has started its last products.
            let meeting = steps.saturating_sub((group * variant.lead()) as u32);
            let pace = |done: u32| {
                if variant.lead() > 0 && done == meeting && has_rows(1) {
                    workers.sync();
                }
            };
            let sums = multiply(variant, &mut consumer, group, steps, &pace);
            let sums = if split > 1 { inbox.total(workers, sums) } else { sums };
            let across = part as usize * variant.tiling.columns / variant.tiling.split;
            let place = (job, [job.top as usize + 64 * group, job.left as usize + across]);
            let piece = |index: usize| extras.finish_piece(variant, &epilogue, place, sums, index);
            writer.write(variant, place, &piece);
            // Every cluster has one tile.
            if split > 1 {
                break;
            }
        }
        bulk::wait_sources_read(0);
    });
}

/// The sums of one warpgroup's rows over the next stages. With 16-bit factors, `pace` gets the
/// number of steps that have been started, before each and after the last.
#[device]
fn multiply<T: Factor>(
    #[comptime] variant: Variant,
    consumer: &mut Consumer<'_, (Tile<T, 2>, Tile<T, 2>)>,
    group: usize,
    steps: u32,
    pace: &impl Fn(u32),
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
        for step in 0..steps {
            pace(step);
            let stage = consumer.wait();
            let (a, b) = factors(variant, &stage);
            sums.add_product(a.part([64, variant.depth()], [group, 0]), &b);
            sums.wait_for_earlier();
            consumer.release_later(stage);
        }
        pace(steps);
        total = sums.finish();
        consumer.release_kept();
    }
    total
}
