//! TMA copies each tile for one instruction of one thread: addresses, swizzle and edges included.

use super::{Launch, Problem};
use ptx_dsl::prelude::*;
use ptx_runtime::{Error, Grid};

const M: usize = 128;
const N: usize = 128;
const K: usize = 64;
const A: TileLayout<2> = TileLayout::new([M, K]).swizzled(Swizzle::B128);
const B: TileLayout<2> = TileLayout::new([N, K]).swizzled(Swizzle::B128);

#[kernel(block = 128)]
pub fn multiply(a: &LoadMap<bf16, 2>, b: &LoadMap<bf16, 2>, mut c: ViewMut<bf16, 2, 4>, k: usize) {
    let mut ring = PrefetchRing::new(3, 2, Feed::Tma, || (Tile::new(A), Tile::new(B)));
    let (top, left) = (block_index() * M, block_index_y() * N);
    let (down, across) = (warp_index() / 2, warp_index() % 2);
    let sums = ring.fold(
        k.div_ceil(K),
        WarpTile::<f32>::zeros([64, 64]),
        |fill, stage, step| {
            fill.load(&mut stage.0, a, [top, step * K]);
            fill.load(&mut stage.1, b, [left, step * K]);
        },
        |mut sums, stage, _| {
            let columns = stage.1.part([64, K], [across, 0]);
            sums.add_product(stage.0.part([64, K], [down, 0]), columns.transposed());
            sums
        },
    );
    sums.cast::<bf16>().store_global(&mut c, [top + 64 * down, left + 64 * across]);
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
