//! Attention with `cp.async` and `mma.sync`, for every target without `wgmma`.

use super::config::Config;
use super::softmax::{Softmax, masked};
use super::work::Problem;
use ptx_dsl::prelude::*;

#[kernel(block = 128 * config.groups, blocks_per_sm = config.blocks_per_sm)]
pub fn attention_mma<T: Float + Factor>(
    #[comptime] config: Config,
    problem: Problem,
    q: View<T, 4, 16>,
    k: View<T, 4, 16>,
    v: View<T, 4, 16>,
    mut out: ViewMut<T, 4, 16>,
    mut log_sum_exp: Option<ViewMut<f32, 3>>,
) {
    let tile = |rows: usize| Tile::<T, 2>::new(host!(config.layout(rows.constant())));
    let mut queries = tile(config.block_rows());
    let stage = || (tile(config.keys), tile(config.keys));
    let mut ring = PrefetchRing::new(config.stages, config.stages - 1, Feed::Threads, stage);
    let group = Role::block().warpgroup_index();

    let mut round = 0;
    while let Some(work) = problem.next(config, &mut round) {
        let own_head = [work.batch as usize, work.head as usize];
        let key_head = [work.batch as usize, work.key_head as usize];
        let (k, v) = (k.matrix(key_head), v.matrix(key_head));
        let top = work.top + (group * config.rows) as u32;
        // The queries land with the first keys.
        sync_threads();
        cp_async::load_tile(&mut queries, &q.matrix(own_head), [work.top as usize, 0]);
        let own_queries = queries.part([config.rows, config.head], [group, 0]);

        let (output, softmax) = ring.fold(
            work.steps as usize,
            (WarpgroupTile::zeros([config.rows, config.head]), Softmax::<4>::new(config.rows)),
            |_, stage, step| {
                cp_async::load_tile(&mut stage.0, &k, [step * config.keys, 0]);
                cp_async::load_tile(&mut stage.1, &v, [step * config.keys, 0]);
            },
            |(output, mut softmax), stage, step| {
                let first_key = (step * config.keys) as u32;
                let mut scores = WarpgroupTile::<f32>::zeros([config.rows, config.keys]);
                scores.add_product(own_queries, stage.0.transposed());
                let scores = masked(scores, |row| problem.visible(top + row as u32, first_key));
                (softmax.attend(output, scores, problem.scale, &stage.1), softmax)
            },
        );

        let (factors, logarithms) = softmax.finish();
        let means = output.zip_rows(factors, |sum, factor| (sum * factor).cast::<T>());
        means.store_global(&mut out.matrix_mut(own_head), [top as usize, 0]);
        work.store_logarithms(&mut log_sum_exp, top, logarithms);
    }
}
