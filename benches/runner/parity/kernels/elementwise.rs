//! `N`: a scaled sum of two vectors, clipped at zero.

use crate::Result;
use crate::parity::{Contest, Job, Outcome, Sizes, int, parse, pointer};
use ptx_dsl::prelude::*;

pub const SIZES: Sizes = Sizes { tiny: "1000", small: "2500000", large: "80000000" };

const THREADS: usize = 256;

#[kernel(block = THREADS, contract = true)]
pub fn elementwise(a: f32, x: &[f32], y: &[f32], out: &mut [f32]) {
    let i = global_index();
    if i < out.len() {
        out[i] = (a * x[i] + y[i]).max(0.0);
    }
}

pub fn run(contest: &Contest, size: &str) -> Result<Outcome> {
    let [n] = parse(size)?;
    let a = 1.5f32;
    let ((host_x, x), (host_y, y)) = (contest.normal(n, 0)?, contest.normal(n, 1)?);
    contest.run(Job {
        kernel: elementwise(),
        blocks: [n.div_ceil(THREADS), 1],
        launch: &|kernel, grid, out| kernel.launch(grid, (a, &x, &y, out)),
        cuda_inputs: &[int(n), a.to_bits().into(), pointer(&x), pointer(&y)],
        output_len: n,
        poison: f32::NAN,
        reference: &|i| (f64::from(a) * f64::from(host_x[i]) + f64::from(host_y[i])).max(0.0),
        samples: 1 << 22,
        tolerance: 1e-6,
    })
}
