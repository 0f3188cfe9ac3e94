//! `N`: sums `N` floats to one for each block, by a grid-stride loop and then shuffles.

use crate::Result;
use crate::parity::{Contest, Job, Outcome, Sizes, int, parse, pointer};
use ptx_dsl::prelude::*;

pub const SIZES: Sizes = Sizes { tiny: "300001", small: "6000000", large: "240000000" };

const THREADS: usize = 256;
const WARPS: usize = THREADS / 32;
const MAX_BLOCKS: usize = 1024;

#[device]
fn warp_sum(mut value: f32) -> f32 {
    for step in 0..5 {
        value += warp::shuffle_down(value, 16 >> step);
    }
    value
}

#[kernel(block = THREADS, contract = true)]
pub fn reduction(x: &[f32], sums: &mut [f32]) {
    let warp_sums = shared::<[f32; WARPS]>();
    let (lane, warp) = (thread_index() % 32, thread_index() / 32);
    let mut sum = 0.0;
    for i in (global_index()..x.len()).step_by(global_size()) {
        sum += x[i];
    }
    sum = warp_sum(sum);
    if lane == 0 {
        warp_sums[warp] = sum;
    }
    sync_threads();
    if warp == 0 {
        let total = warp_sum(if lane < WARPS { warp_sums[lane] } else { 0.0 });
        if lane == 0 {
            sums[block_index()] = total;
        }
    }
}

pub fn run(contest: &Contest, size: &str) -> Result<Outcome> {
    let [n] = parse(size)?;
    let (host_x, x) = contest.normal(n, 0)?;
    let blocks = n.div_ceil(THREADS).min(MAX_BLOCKS);
    let mut expected = vec![0.0; blocks];
    for (index, chunk) in host_x.chunks(THREADS).enumerate() {
        expected[index % blocks] += chunk.iter().copied().map(f64::from).sum::<f64>();
    }
    contest.run(Job {
        kernel: reduction(),
        blocks: [blocks, 1],
        launch: &|kernel, grid, sums| kernel.launch(grid, (&x, sums)),
        cuda_inputs: &[int(n), pointer(&x)],
        output_len: blocks,
        poison: f32::NAN,
        reference: &|block| expected[block],
        samples: blocks,
        // Rounding grows with the length of a thread's sum.
        tolerance: 1e-5 * (n.div_ceil(blocks * THREADS) + 10) as f64,
    })
}
