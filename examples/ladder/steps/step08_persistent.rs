//! One block on each multiprocessor takes tile after tile, so loading never pauses.

use super::{Launch, Problem, fewest};
use ptx_dsl::prelude::*;
use ptx_runtime::{Error, Grid};

const M: usize = 128;
const N: usize = 256;
const K: usize = 64;
const A: TileLayout<2> = TileLayout::new([M, K]).swizzled(Swizzle::B128);
const B: TileLayout<2> = TileLayout::new([N, K]).swizzled(Swizzle::B128);

#[kernel(block = 384)]
pub fn multiply(a: &LoadMap<bf16, 2>, b: &LoadMap<bf16, 2>, mut c: ViewMut<bf16, 2, 4>, k: usize) {
    let loader = Role::warpgroups(1).registers(40);
    let workers = Role::warpgroups(2).registers(232);
    let ring = Ring::new(4, Feed::Tma, loader, workers, || (Tile::new(A), Tile::new(B)));
    let [m, n] = c.shape();
    let schedule = TileSchedule::new([m.div_ceil(M), n.div_ceil(N)], 16);
    let steps = k.div_ceil(K);

    loader.run(|| {
        let mut producer = ring.producer();
        for [row, column] in schedule.tiles() {
            for step in 0..steps {
                producer.fill(|fill, stage| {
                    fill.load(&mut stage.0, a, [row * M, step * K]);
                    fill.load(&mut stage.1, b, [column * N, step * K]);
                });
            }
        }
        producer.finish();
    });

    workers.run(|| {
        let (mut consumer, group) = (ring.consumer(), workers.warpgroup_index());
        for [row, column] in schedule.tiles() {
            let mut sums = WarpgroupTile::<f32>::zeros([64, N]).in_flight();
            for _ in 0..steps {
                let stage = consumer.wait();
                sums.add_product(stage.0.part([64, K], [group, 0]), stage.1.transposed());
                sums.wait_for_earlier();
                consumer.release_later(stage);
            }
            let sums = sums.finish();
            consumer.release_kept();
            sums.cast::<bf16>().store_global(&mut c, [row * M + 64 * group, column * N]);
        }
    });
}

pub fn prepare(Problem { device, shape: [m, n, k], a, b, c }: Problem) -> Result<Launch, Error> {
    let kernel = device.load(multiply())?;
    let (a, b) = (a.view([m, k])?.load_map(A)?, b.view([n, k])?.load_map(B)?);
    let grid = Grid::blocks(fewest(m.div_ceil(M) * n.div_ceil(N), device.sm_count()));
    Ok(Box::new(move || {
        kernel.launch(grid, (&a, &b, c.view_mut([m, n])?, k))?;
        Ok(kernel.report())
    }))
}
