//! Each warp keeps a tile of C in its registers, and tensor cores add products of tiles to it.

use super::{Launch, Problem};
use ptx_dsl::prelude::*;
use ptx_runtime::{Error, Grid};

const M: usize = 128;
const N: usize = 128;
const K: usize = 64;
const A: TileLayout<2> = TileLayout::new([M, K]).swizzled(Swizzle::B128);
const B: TileLayout<2> = TileLayout::new([N, K]).swizzled(Swizzle::B128);

#[kernel(block = 128)]
pub fn multiply(a: View<bf16, 2, 16>, b: View<bf16, 2, 16>, mut c: ViewMut<bf16, 2, 4>) {
    let (mut a_tile, mut b_tile) = (Tile::new(A), Tile::new(B));
    let (top, left) = (block_index() * M, block_index_y() * N);
    let (down, across) = (warp_index() / 2, warp_index() % 2);
    let mut sums = WarpTile::<f32>::zeros([64, 64]);
    for step in 0..a.shape()[1].div_ceil(K) {
        cp_async::load_tile(&mut a_tile, &a, [top, step * K]);
        cp_async::load_tile(&mut b_tile, &b, [left, step * K]);
        cp_async::wait_all();
        sync_threads();
        let (rows, columns) = (a_tile.part([64, K], [down, 0]), b_tile.part([64, K], [across, 0]));
        sums.add_product(rows, columns.transposed());
        sync_threads();
    }
    sums.cast::<bf16>().store_global(&mut c, [top + 64 * down, left + 64 * across]);
}

pub fn prepare(Problem { device, shape: [m, n, k], a, b, c }: Problem) -> Result<Launch, Error> {
    let kernel = device.load(multiply())?;
    let grid = Grid::blocks_2d(m.div_ceil(M), n.div_ceil(N));
    Ok(Box::new(move || {
        kernel.launch(grid, (a.view([m, k])?, b.view([n, k])?, c.view_mut([m, n])?))?;
        Ok(kernel.report())
    }))
}
