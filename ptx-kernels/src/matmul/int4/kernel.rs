//! A block takes some bands of the weights. A loader keeps one ring full of codes and activations, and
//! other warps fill a second with scales. Each worker multiplies one band, for its share of the groups.

use super::activation::{Half, UNIT};
use super::config::{BAND, Config, GROUP, HELPERS, MOST_TILES, PER_WORD, Sizes, TILE};
use super::factors::{self, Factors};
use super::group::{LINES, QUAD, Totals, add_group, token_of};
use ptx_dsl::prelude::*;

/// The maps are for TMA, and absent without it or if K is zero.
#[kernel(block = 32 * (config.workers() + HELPERS), blocks_per_sm = config.blocks_per_sm)]
#[allow(clippy::too_many_arguments)]
pub fn multiply_int4<T: Half>(
    #[comptime] config: Config,
    sizes: Sizes,
    x_map: Option<&LoadMap<T, 2>>,
    code_map: Option<&LoadMap<u32, 2>>,
    x: View<T, 2, 16>,
    codes: View<u32, 2, 16>,
    scales: View<T, 2>,
    zeros: Option<View<u8, 2>>,
    mut y: ViewMut<T, 2>,
) {
    let (workers, loader) = (Role::warps(config.workers()), Role::warps(config.loaders()));
    let scalers = Role::warps(HELPERS - config.loaders());
    if config.uses_tma
        && thread_index() == workers.threads()
        && let (Some(x_map), Some(code_map)) = (x_map, code_map)
    {
        code_map.prefetch();
        x_map.prefetch();
    }
    let (block, height) = (block_index() as u32, sizes.bands * BAND as u32);
    let first_token = (block % sizes.token_blocks) as usize * config.tokens();
    let top = block / sizes.token_blocks * height;
    let rows = (sizes.outputs - top).min(height);
    // The first scales would otherwise queue behind a whole ring of weights.
    if thread_index() < rows as usize
        && let Some(scale) = scales.get([top as usize + thread_index(), 0])
    {
        prefetch_l2(scale);
    }

    #[comptime]
    let feed = if config.uses_tma { Feed::Tma } else { Feed::Threads };
    let ring = Ring::new(config.stages, feed, loader, workers, || {
        (Tile::<u32, 2>::new(host!(config.codes())), Tile::<T, 2>::new(host!(config.activations())))
    });
    let factor_ring = Ring::new(2, Feed::Threads, scalers, workers, || Factors::<T>::new(config));
    let parts = shared_slice::<f32>(config.across * config.tokens() * config.part_pitch());
    let part = |column: usize, token: usize, row: usize| {
        (column * config.tokens() + token) * config.part_pitch() + row
    };
    let steps = sizes.groups.div_ceil(config.width() as u32) as usize;
    let round = config.span() / config.width();

    loader.run(|| {
        let mut producer = ring.producer();
        for step in 0..steps {
            let along = step * config.width() * GROUP;
            producer.fill(|fill, stage| {
                #[unroll]
                for band in 0..config.bands {
                    let tile: &mut _ = stage.0.part_mut(host!(config.band().shape), [band, 0]);
                    let origin = [top as usize + band * BAND, along / PER_WORD];
                    if band * BAND < rows as usize {
                        if config.uses_tma {
                            // Weights are read once, so they should push nothing else out of L2.
                            let map = code_map.unwrap().cached(CacheHint::EVICT_FIRST);
                            fill.load(tile, &map, corner(origin));
                        } else {
                            cp_async::load_tile(tile, &codes, origin);
                        }
                    }
                }
                if config.uses_tma {
                    fill.load(&mut stage.1, x_map.unwrap(), corner([first_token, along]));
                } else {
                    cp_async::load_tile(&mut stage.1, &x, [first_token, along]);
                }
            });
        }
        producer.finish();
    });

    scalers.run(|| {
        let mut producer = factor_ring.producer();
        for first in (0..sizes.groups).step_by(config.span()) {
            let (origin, ends) = ([top, first], [rows, sizes.groups]);
            factors::fetch(config, &mut producer, (scales, zeros), origin, ends);
        }
        producer.finish();
    });

    workers.run(|| {
        let (mut stages, mut rounds) = (ring.consumer(), factor_ring.consumer());
        let (band, column) =
            (workers.warp_index() / config.across, workers.warp_index() % config.across);
        let (line, quarter) = (lane_index() / QUAD, lane_index() % QUAD);
        let mut totals: Totals = [[[0.0; 2]; LINES]; MOST_TILES];
        for first in (0..steps).step_by(round) {
            let factors = rounds.wait();
            #[no_unroll]
            for step in 0..round.min(steps - first) {
                let stage = stages.wait();
                if band * BAND < rows as usize {
                    #[unroll]
                    for turn in 0..config.turns {
                        let group = column * config.turns + turn;
                        let own = factors.of(band, line, step * config.width() + group);
                        totals = add_group(totals, &stage.0, &stage.1, [band, group], own);
                    }
                }
                stages.release(stage);
            }
            rounds.release(factors);
        }

        #[unroll]
        for k in 0..config.tiles * LINES * 2 {
            let (tile, row, half) = (k / (2 * LINES), k / 2 % LINES, k % 2);
            let token = TILE * tile + token_of(2 * quarter + half);
            parts[part(column, token, band * BAND + 8 * row + line)] = totals[tile][row][half];
        }
    });

    sync_threads();
    let count = (y.shape()[0] - first_token).min(config.tokens()) * config.height();
    #[no_unroll]
    for index in (thread_index()..count).step_by(block_size()) {
        let (token, row) = (index / config.height(), index % config.height());
        let sum = |column: usize| parts[part(column, token, row)];
        let total = (1..config.across).fold(sum(0), |total, column| total + sum(column));
        if row < rows as usize {
            y[[first_token + token, top as usize + row]] = (total * (1.0 / UNIT)).cast::<T>();
        }
    }
}

/// TMA's coordinates. The mask saves their checks.
#[device]
fn corner(origin: [usize; 2]) -> [u32; 2] {
    origin.map(|index| index as u32 & i32::MAX as u32)
}
