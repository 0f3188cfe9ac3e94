//! `HEIGHTxWIDTH`: applies a 5 x 5 filter to an image that is zero beyond its edges.

use crate::Result;
use crate::parity::{Contest, Job, Outcome, Sizes, int, parse, pointer};
use ptx_dsl::prelude::*;

pub const SIZES: Sizes = Sizes { tiny: "21x45", small: "1000x1500", large: "8000x8000" };

const BLOCK_WIDTH: usize = 32;
const BLOCK_HEIGHT: usize = 8;
const RADIUS: usize = 2;
const SIDE: usize = 2 * RADIUS + 1;

#[kernel(block = (BLOCK_WIDTH, BLOCK_HEIGHT), contract = true)]
pub fn convolution(height: usize, width: usize, image: &[f32], filter: &[f32], out: &mut [f32]) {
    let (x, y) = (global_index(), global_index_y());
    if x >= width || y >= height {
        return;
    }
    let mut sum = 0.0;
    for j in 0..SIDE {
        for i in 0..SIDE {
            // Before the first row or column, these wrap to beyond the last.
            let (row, column) = ((y + j).wrapping_sub(RADIUS), (x + i).wrapping_sub(RADIUS));
            if row < height && column < width {
                sum += filter[j * SIDE + i] * image[row * width + column];
            }
        }
    }
    out[y * width + x] = sum;
}

pub fn run(contest: &Contest, size: &str) -> Result<Outcome> {
    let [height, width] = parse(size)?;
    let (host_image, image) = contest.normal(height * width, 0)?;
    let (host_filter, filter) = contest.normal(SIDE * SIDE, 1)?;
    let term = |pixel: usize, tap: usize| {
        let row = (pixel / width + tap / SIDE).checked_sub(RADIUS).filter(|&row| row < height)?;
        let column = (pixel % width + tap % SIDE).checked_sub(RADIUS).filter(|&x| x < width)?;
        Some(f64::from(host_filter[tap]) * f64::from(host_image[row * width + column]))
    };
    contest.run(Job {
        kernel: convolution(),
        blocks: [width.div_ceil(BLOCK_WIDTH), height.div_ceil(BLOCK_HEIGHT)],
        launch: &|kernel, grid, out| kernel.launch(grid, (height, width, &image, &filter, out)),
        cuda_inputs: &[int(height), int(width), pointer(&image), pointer(&filter)],
        output_len: height * width,
        poison: f32::NAN,
        reference: &|pixel| (0..SIDE * SIDE).filter_map(|tap| term(pixel, tap)).sum(),
        samples: 1 << 18,
        tolerance: 1e-4,
    })
}
