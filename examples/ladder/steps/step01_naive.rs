//! One thread for each element of C, which reads its row of A and its row of B from global memory.

use super::{Launch, Problem};
use ptx_dsl::prelude::*;
use ptx_runtime::{Error, Grid};

#[kernel(block = (16, 16))]
pub fn multiply(a: View<bf16, 2>, b: View<bf16, 2>, mut c: ViewMut<bf16, 2>) {
    let (row, column) = (global_index_y(), global_index());
    if row < c.shape()[0] && column < c.shape()[1] {
        let mut sum = 0.0;
        for k in 0..a.shape()[1] {
            sum = (a[[row, k]] as f32).mul_add(b[[column, k]] as f32, sum);
        }
        c[[row, column]] = sum as bf16;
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
