//! A block copies tiles of A and B to shared memory, and all its threads use each element.

use super::{Launch, Problem};
use ptx_dsl::prelude::*;
use ptx_runtime::{Error, Grid};

const SIDE: usize = 32;
/// With the padding, the threads that read down a column of B use different banks.
const TILE: TileLayout<2> = TileLayout::new([SIDE, SIDE]).padded(1);

#[kernel(block = (SIDE, SIDE))]
pub fn multiply(a: View<bf16, 2>, b: View<bf16, 2>, mut c: ViewMut<bf16, 2>) {
    let (mut a_tile, mut b_tile) = (Tile::<f32, 2>::new(TILE), Tile::<f32, 2>::new(TILE));
    let (top, left) = (block_index_y() * SIDE, block_index() * SIDE);
    let (y, x) = (thread_index_y(), thread_index());
    let mut sum = 0.0;
    for start in (0..a.shape()[1]).step_by(SIDE) {
        a_tile[[y, x]] = a.get([top + y, start + x]).map_or(0.0, |&value| value as f32);
        b_tile[[y, x]] = b.get([left + y, start + x]).map_or(0.0, |&value| value as f32);
        sync_threads();
        for k in 0..SIDE {
            sum = a_tile[[y, k]].mul_add(b_tile[[x, k]], sum);
        }
        sync_threads();
    }
    if top + y < c.shape()[0] && left + x < c.shape()[1] {
        c[[top + y, left + x]] = sum as bf16;
    }
}

pub fn prepare(Problem { device, shape: [m, n, k], a, b, c }: Problem) -> Result<Launch, Error> {
    let kernel = device.load(multiply())?;
    let grid = Grid::covering_2d(n, m);
    Ok(Box::new(move || {
        kernel.launch(grid, (a.view([m, k])?, b.view([n, k])?, c.view_mut([m, n])?))?;
        Ok(kernel.report())
    }))
}
