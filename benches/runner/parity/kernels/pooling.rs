//! `PxHxW`: the greatest of each 3 x 3 window, two apart, in `P` planes. Indices are flat.

use crate::Result;
use crate::parity::{Contest, Job, Outcome, Sizes, int, parse, pointer};
use ptx_dsl::prelude::*;

pub const SIZES: Sizes = Sizes { tiny: "3x13x18", small: "512x55x55", large: "8192x112x112" };

const THREADS: usize = 256;

#[kernel(block = THREADS, contract = true)]
pub fn pooling(planes: usize, height: usize, width: usize, images: &[f32], out: &mut [f32]) {
    let (out_height, out_width) = (height.div_ceil(2), width.div_ceil(2));
    let i = global_index();
    if i >= planes * out_height * out_width {
        return;
    }
    let (column, row) = (i % out_width, i / out_width % out_height);
    let plane = i / out_width / out_height;
    let mut greatest = f32::NEG_INFINITY;
    for y in 2 * row..(2 * row + 3).min(height) {
        for x in 2 * column..(2 * column + 3).min(width) {
            greatest = greatest.max(images[(plane * height + y) * width + x]);
        }
    }
    out[i] = greatest;
}

pub fn run(contest: &Contest, size: &str) -> Result<Outcome> {
    let [planes, height, width] = parse(size)?;
    let (host, images) = contest.normal(planes * height * width, 0)?;
    let (out_height, out_width) = (height.div_ceil(2), width.div_ceil(2));
    let greatest = |i: usize| {
        let plane = &host[i / (out_height * out_width) * height * width..];
        let rows = plane.chunks(width).take(height).skip(i / out_width % out_height * 2).take(3);
        let window = rows.flat_map(|row| row.iter().skip(i % out_width * 2).take(3));
        window.copied().map(f64::from).fold(f64::NEG_INFINITY, f64::max)
    };
    let output_len = planes * out_height * out_width;
    contest.run(Job {
        kernel: pooling(),
        blocks: [output_len.div_ceil(THREADS), 1],
        launch: &|kernel, grid, out| kernel.launch(grid, (planes, height, width, &images, out)),
        cuda_inputs: &[int(planes), int(height), int(width), pointer(&images)],
        output_len,
        poison: f32::NAN,
        reference: &greatest,
        samples: 1 << 16,
        tolerance: 0.0,
    })
}
