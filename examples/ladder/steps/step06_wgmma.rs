//! Warpgroups multiply straight from shared memory, and go on while a product is in flight.

use super::{Launch, Problem};
use ptx_dsl::prelude::*;
use ptx_runtime::{Error, Grid};

const M: usize = 128;
const N: usize = 256;
const K: usize = 64;
const A: TileLayout<2> = TileLayout::new([M, K]).swizzled(Swizzle::B128);
const B: TileLayout<2> = TileLayout::new([N, K]).swizzled(Swizzle::B128);

#[kernel(block = 256)]
pub fn multiply(a: &LoadMap<bf16, 2>, b: &LoadMap<bf16, 2>, mut c: ViewMut<bf16, 2, 4>, k: usize) {
    // Two stages are being filled, one is multiplied, and one may still be being read.
    let mut ring = PrefetchRing::new(4, 2, Feed::Tma, || (Tile::new(A), Tile::new(B)));
    let (top, left, group) = (block_index() * M, block_index_y() * N, warpgroup_index());
    let sums = ring.fold(
        k.div_ceil(K),
        WarpgroupTile::<f32>::zeros([64, N]).in_flight(),
        |fill, stage, step| {
            fill.load(&mut stage.0, a, [top, step * K]);
            fill.load(&mut stage.1, b, [left, step * K]);
        },
        |mut sums, stage, _| {
            sums.add_product(stage.0.part([64, K], [group, 0]), stage.1.transposed());
            sums.wait_for_earlier();
            sums
        },
    );
    sums.finish().cast::<bf16>().store_global(&mut c, [top + 64 * group, left]);
}

pub fn prepare(Problem { device, shape: [m, n, k], a, b, c }: Problem) -> Result<Launch, Error> {
    let kernel = device.load(multiply())?;
    let (a, b) = (a.view([m, k])?.load_map(A)?, b.view([n, k])?.load_map(B)?);
    let grid = Grid::blocks_2d(m.div_ceil(M), n.div_ceil(N));
    Ok(Box::new(move || {
        kernel.launch(grid, (&a, &b, c.view_mut([m, n])?, k))?;
        Ok(kernel.report())
    }))
}
