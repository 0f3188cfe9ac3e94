//! `MxNxK`: a product of row-major matrices through tiles in shared memory, one result a thread.

use crate::Result;
use crate::parity::{Contest, Job, Outcome, Sizes, int, parse, pointer};
use ptx_dsl::prelude::*;

pub const SIZES: Sizes = Sizes { tiny: "37x45x70", small: "300x300x300", large: "2048x2048x2048" };

const TILE: usize = 32;

#[kernel(block = (TILE, TILE), contract = true)]
pub fn sgemm(m: usize, n: usize, k: usize, a: &[f32], b: &[f32], c: &mut [f32]) {
    let a_tile = shared::<[[f32; TILE]; TILE]>();
    let b_tile = shared::<[[f32; TILE]; TILE]>();
    let (tx, ty) = (thread_index(), thread_index_y());
    let (row, column) = (block_index_y() * TILE + ty, block_index() * TILE + tx);
    let mut sum = 0.0;
    for start in (0..k).step_by(TILE) {
        a_tile[ty][tx] = if row < m && start + tx < k { a[row * k + start + tx] } else { 0.0 };
        b_tile[ty][tx] =
            if start + ty < k && column < n { b[(start + ty) * n + column] } else { 0.0 };
        sync_threads();
        for i in 0..TILE {
            sum += a_tile[ty][i] * b_tile[i][tx];
        }
        sync_threads();
    }
    if row < m && column < n {
        c[row * n + column] = sum;
    }
}

pub fn run(contest: &Contest, size: &str) -> Result<Outcome> {
    multiply(contest, size, sgemm(), TILE)
}

type Product = Kernel<(usize, usize, usize, &'static [f32], &'static [f32], &'static mut [f32])>;

/// Runs a kernel whose blocks are squares with this side.
pub fn multiply(contest: &Contest, size: &str, kernel: Product, side: usize) -> Result<Outcome> {
    let [m, n, k] = parse(size)?;
    let ((host_a, a), (host_b, b)) = (contest.normal(m * k, 0)?, contest.normal(k * n, 1)?);
    let term = |row: usize, column: usize, i: usize| {
        f64::from(host_a[row * k + i]) * f64::from(host_b[i * n + column])
    };
    contest.run(Job {
        kernel,
        blocks: [n.div_ceil(side), m.div_ceil(side)],
        launch: &|kernel, grid, c| kernel.launch(grid, (m, n, k, &a, &b, c)),
        cuda_inputs: &[int(m), int(n), int(k), pointer(&a), pointer(&b)],
        output_len: m * n,
        poison: f32::NAN,
        reference: &|index| (0..k).map(|i| term(index / n, index % n, i)).sum(),
        samples: 1 << 12,
        // Rounding grows with the length of the sum.
        tolerance: 1e-6 * k as f64,
    })
}
