//! Attention with TMA and `wgmma`.
//!
//! One warp loads. Each other warpgroup has 64 queries, and in each step starts two products: the
//! scores of the next keys, and the values under the weights of the step before. It takes the softmax
//! of the first while the second runs, and then while the next warpgroup's two do. The values stay one
//! step behind even from one tile of queries to the next, so the tensor cores never drain.

use super::config::Config;
use super::softmax::{Softmax, masked};
use super::work::Problem;
use ptx_dsl::prelude::*;

#[kernel(block = 128 * (config.groups + 1))]
pub fn attention_wgmma<T: Float + Factor>(
    #[comptime] config: Config,
    problem: Problem,
    q: &LoadMap<T, 4>,
    k: &LoadMap<T, 4>,
    v: &LoadMap<T, 4>,
    out: &StoreMap<T, 4>,
    mut log_sum_exp: Option<ViewMut<f32, 3>>,
) {
    let loader = Role::warpgroups(1).registers(host!(config.registers()[0]));
    let workers = Role::warpgroups(config.groups).registers(host!(config.registers()[1]));
    let tile = |rows: usize| Tile::<T, 2>::new(host!(config.layout(rows.constant())));
    let query_ring = Ring::new(2, Feed::Tma, loader, workers, || tile(config.block_rows()));
    let key_ring = Ring::new(config.stages, Feed::Tma, loader, workers, || tile(config.keys));
    let value_ring = Ring::new(config.stages, Feed::Tma, loader, workers, || tile(config.keys));
    let mut outgoing = tile(config.block_rows());
    let turns = NamedBarriers::new(config.groups, 256);

    loader.run(|| {
        let mut queries = query_ring.producer();
        let (mut keys, mut values) = (key_ring.producer(), value_ring.producer());
        // The first step has no weights yet, and any values will do.
        let (mut behind, mut round) = ([0; 3], 0);
        while let Some(work) = problem.next(config, &mut round) {
            let first = corner([work.batch, work.head, work.top]);
            queries.fill(|fill, tile| fill.load(tile.with_rank_mut(), q, first));
            for step in (0..work.steps).rev() {
                let next = [work.batch, work.key_head, step * config.keys as u32];
                keys.fill(|fill, tile| fill.load(tile.with_rank_mut(), k, corner(next)));
                values.fill(|fill, tile| fill.load(tile.with_rank_mut(), v, corner(behind)));
                behind = next;
            }
        }
        values.fill(|fill, tile| fill.load(tile.with_rank_mut(), v, corner(behind)));
        queries.finish();
        keys.finish();
        values.finish();
    });

    workers.run(|| {
        let mut queries = query_ring.consumer();
        let (mut keys, mut values) = (key_ring.consumer(), value_ring.consumer());
        let group = workers.warpgroup_index();
        let outgoing = outgoing.part_mut([64, config.head], [group, 0]);
        let (own_turn, next_turn) = (turns[group], turns[(group + 1) % config.groups]);
        if group == config.groups - 1 {
            next_turn.arrive();
        }

        let mut weights = WarpgroupTile::<T>::zeros([64, config.keys]);
        let mut output = WarpgroupTile::<f32>::zeros([64, config.head]);
        // What the first step finishes lies outside the output, so TMA drops it.
        let (mut behind, mut factors) = ([u32::MAX, 0, 0], PerRow::splat(64, 0.0f32));
        let mut round = 0;
        while let Some(work) = problem.next(config, &mut round) {
            let (top, mut softmax) = (work.top + 64 * group as u32, Softmax::<4>::new(64));
            let query_tile = queries.wait();
            let own_queries = query_tile.part([64, config.head], [group, 0]);
            let mut held = WarpgroupTile::zeros([64, config.head]);
            if config.holds_queries() {
                held = WarpgroupTile::load(own_queries);
            }
            let mut own_factors = factors;
            for step in (0..work.steps).rev() {
                let key_tile = keys.wait();
                own_turn.sync();
                let scores = if config.holds_queries() {
                    InFlight::<f32>::product(held, key_tile.transposed())
                } else {
                    InFlight::product(own_queries, key_tile.transposed())
                };
                let value_tile = values.wait();
                let mut sums = output.in_flight();
                sums.add_product(weights, &*value_tile);
                next_turn.arrive();

                let scores = scores.finish();
                keys.release(key_tile);
                let first_key = step * config.keys as u32;
                let scores = masked(scores, |row| problem.visible(top + row as u32, first_key));
                let next_weights = softmax.weigh(scores, problem.scale);
                // Without a branch here, ptxas would move the wait below to before the softmax.
                if step == 0 {
                    let (new_factors, logarithms) = softmax.finish();
                    work.store_logarithms(&mut log_sum_exp, top, logarithms);
                    own_factors = new_factors;
                }
                output = sums.finish();
                values.release(value_tile);
                weights = next_weights.map(|weight| weight.cast::<T>());

                // A tile's first step has finished the sums of the tile before.
                if step + 1 < work.steps {
                    output = softmax.rebase(output);
                } else {
                    store(output, factors, outgoing, out, behind);
                    output = WarpgroupTile::zeros([64, config.head]);
                }
            }
            queries.release(query_tile);
            (behind, factors) = ([work.batch, work.head, top], own_factors);
        }

        if group == 0 {
            own_turn.sync();
        }
        let (value_tile, mut sums) = (values.wait(), output.in_flight());
        sums.add_product(weights, &*value_tile);
        store(sums.finish(), factors, outgoing, out, behind);
        values.release(value_tile);
        bulk::wait_sources_read(0);
    });
}

/// TMA's coordinates for a batch, head and position. The mask saves their checks: one that only an
/// elected lane makes has ptxas keep the whole role's descriptors in vector registers.
#[device]
fn corner([batch, head, position]: [u32; 3]) -> [u32; 4] {
    [batch, head, position, 0].map(|index| index & i32::MAX as u32)
}

/// Turns a warpgroup's sums into means. Each warp sends its own 16 rows, and waits for no other.
#[device]
fn store<T: Float + Factor>(
    sums: WarpgroupTile<f32>,
    factors: PerRow<f32, 4>,
    outgoing: &mut Tile<T, 2>,
    out: &StoreMap<T, 4>,
    [batch, head, top]: [u32; 3],
) {
    bulk::wait_sources_read(0);
    sync_warp();
    sums.zip_rows(factors, |sum, factor| (sum * factor).cast::<T>()).store(outgoing);
    fence::proxy_async_shared();
    sync_warp();
    let warp = Role::current().warp_index() % 4;
    let first = corner([batch, head, top + 16 * warp as u32]);
    if elect_one() {
        tma::store(out, first, outgoing.part([16, sums.shape()[1]], [warp, 0]).with_rank());
        bulk::commit_group();
    }
    // The lanes meet here, or ptxas would take what the caller does next to differ between them.
    sync_warp();
}
