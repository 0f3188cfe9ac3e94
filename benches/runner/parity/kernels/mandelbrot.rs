//! `HxW`: the number of rounds until each point escapes.

use crate::Result;
use crate::parity::{Contest, Job, Outcome, Sizes, int, parse};
use ptx_dsl::prelude::*;

pub const SIZES: Sizes = Sizes { tiny: "21x37", small: "480x640", large: "4000x6000" };

const SIDE: usize = 16;
const LIMIT: u32 = 256;

// Both sides say where to fuse, since a count depends on every rounding.
#[kernel(block = (SIDE, SIDE), contract = true)]
pub fn mandelbrot(height: usize, width: usize, limit: u32, out: &mut [u32]) {
    let (column, row) = (global_index(), global_index_y());
    if row >= height || column >= width {
        return;
    }
    let cx = 3.0 * column as f32 / width as f32 - 2.0;
    let cy = 2.0 * row as f32 / height as f32 - 1.0;
    let (mut x, mut y, mut count) = (0.0f32, 0.0f32, 0);
    while count < limit && x.mul_add(x, y * y) <= 4.0 {
        (x, y) = (x.mul_add(x, (-y).mul_add(y, cx)), (2.0 * x).mul_add(y, cy));
        count += 1;
    }
    out[row * width + column] = count;
}

pub fn run(contest: &Contest, size: &str) -> Result<Outcome> {
    let [height, width] = parse(size)?;
    let rounds = |i: usize| {
        let cx = 3.0 * (i % width) as f32 / width as f32 - 2.0;
        let cy = 2.0 * (i / width) as f32 / height as f32 - 1.0;
        let step = |&(x, y): &(f32, f32)| {
            Some((x.mul_add(x, (-y).mul_add(y, cx)), (2.0 * x).mul_add(y, cy)))
        };
        let orbit = std::iter::successors(Some((0.0, 0.0)), step).take(LIMIT as usize);
        orbit.take_while(|(x, y)| x.mul_add(*x, y * y) <= 4.0).count() as f64
    };
    contest.run(Job {
        kernel: mandelbrot(),
        blocks: [width.div_ceil(SIDE), height.div_ceil(SIDE)],
        launch: &|kernel, grid, out| kernel.launch(grid, (height, width, LIMIT, out)),
        cuda_inputs: &[int(height), int(width), LIMIT.into()],
        output_len: height * width,
        poison: u32::MAX,
        reference: &rounds,
        samples: 1 << 16,
        tolerance: 0.0,
    })
}
