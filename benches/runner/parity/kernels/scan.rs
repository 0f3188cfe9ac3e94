//! `N`: inclusive prefix sums of `N` floats, starting afresh in each block.

use crate::Result;
use crate::parity::{Contest, Job, Outcome, Sizes, int, parse, pointer};
use ptx_dsl::prelude::*;

pub const SIZES: Sizes = Sizes { tiny: "1000", small: "2000000", large: "80000000" };

const THREADS: usize = 256;
const WARPS: usize = THREADS / 32;

#[device]
fn warp_scan(mut value: f32, lane: usize) -> f32 {
    for step in 0..5 {
        let distance = 1 << step;
        let below = warp::shuffle_up(value, distance);
        if lane >= distance {
            value += below;
        }
    }
    value
}

#[kernel(block = THREADS, contract = true)]
pub fn scan(x: &[f32], out: &mut [f32]) {
    let totals = shared::<[f32; WARPS]>();
    let (lane, warp) = (thread_index() % 32, thread_index() / 32);
    let i = global_index();
    let mut sum = warp_scan(if i < x.len() { x[i] } else { 0.0 }, lane);
    if lane == 31 {
        totals[warp] = sum;
    }
    sync_threads();
    if warp == 0 {
        let total = warp_scan(if lane < WARPS { totals[lane] } else { 0.0 }, lane);
        if lane < WARPS {
            totals[lane] = total;
        }
    }
    sync_threads();
    if warp > 0 {
        sum += totals[warp - 1];
    }
    if i < x.len() {
        out[i] = sum;
    }
}

pub fn run(contest: &Contest, size: &str) -> Result<Outcome> {
    let [n] = parse(size)?;
    let (host_x, x) = contest.normal(n, 0)?;
    contest.run(Job {
        kernel: scan(),
        blocks: [n.div_ceil(THREADS), 1],
        launch: &|kernel, grid, out| kernel.launch(grid, (&x, out)),
        cuda_inputs: &[int(n), pointer(&x)],
        output_len: n,
        poison: f32::NAN,
        reference: &|i| host_x[i - i % THREADS..=i].iter().copied().map(f64::from).sum(),
        samples: 1 << 18,
        tolerance: 1e-4,
    })
}
