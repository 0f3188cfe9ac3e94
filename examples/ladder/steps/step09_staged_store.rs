//! The result leaves through shared memory, and TMA writes it while the next tile is multiplied.

use super::{Launch, Problem, fewest};
use ptx_dsl::prelude::*;
use ptx_runtime::{Error, Grid};

const M: usize = 128;
const N: usize = 256;
const K: usize = 64;
const A: TileLayout<2> = TileLayout::new([M, K]).swizzled(Swizzle::B128);
const B: TileLayout<2> = TileLayout::new([N, K]).swizzled(Swizzle::B128);
const C: TileLayout<2> = TileLayout::new([64, 64]).swizzled(Swizzle::B128);

#[kernel(block = 384)]
pub fn multiply(
    a: &LoadMap<bf16, 2>,
    b: &LoadMap<bf16, 2>,
    c: &StoreMap<bf16, 2>,
    [m, n, k]: [usize; 3],
) {
    let loader = Role::warpgroups(1).registers(40);
    let workers = Role::warpgroups(2).registers(232);
    let ring = Ring::new(4, Feed::Tma, loader, workers, || (Tile::new(A), Tile::new(B)));
    let mut outgoing = Tiles::new(4, C);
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
            store(sums, &mut outgoing, workers, c, [row * M + 64 * group, column * N]);
        }
        bulk::wait_sources_read(0);
    });
}

/// Sends a warpgroup's sums to C in pieces, through its two tiles in turn.
#[device]
fn store(
    sums: WarpgroupTile<f32>,
    outgoing: &mut Tiles<bf16, 2>,
    workers: Role,
    c: &StoreMap<bf16, 2>,
    [top, left]: [usize; 2],
) {
    let own = workers.per_warpgroup();
    #[unroll]
    for piece in 0..N / 64 {
        let tile = &mut outgoing[2 * workers.warpgroup_index() + piece % 2];
        bulk::wait_sources_read(1);
        own.sync();
        sums.part([64, 64], [0, piece]).cast::<bf16>().store(tile);
        fence::proxy_async_shared();
        own.sync();
        if own.elect_one() {
            tma::store(c, [top, left + 64 * piece], tile);
            bulk::commit_group();
        }
    }
}

pub fn prepare(Problem { device, shape: [m, n, k], a, b, c }: Problem) -> Result<Launch, Error> {
    let kernel = device.load(multiply())?;
    let (a, b) = (a.view([m, k])?.load_map(A)?, b.view([n, k])?.load_map(B)?);
    let c = c.view_mut([m, n])?.store_map(C)?;
    let grid = Grid::blocks(fewest(m.div_ceil(M) * n.div_ceil(N), device.sm_count()));
    Ok(Box::new(move || {
        kernel.launch(grid, (&a, &b, &c, [m, n, k]))?;
        Ok(kernel.report())
    }))
}
