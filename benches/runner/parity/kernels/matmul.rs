//! `MxNxK`: a product of row-major matrices, straight from global memory.

use crate::Result;
use crate::parity::{Contest, Outcome, Sizes};
use ptx_dsl::prelude::*;

pub const SIZES: Sizes = super::sgemm::SIZES;

const SIDE: usize = 16;

#[kernel(block = (SIDE, SIDE), contract = true)]
pub fn matmul(m: usize, n: usize, k: usize, a: &[f32], b: &[f32], c: &mut [f32]) {
    let (row, column) = (global_index_y(), global_index());
    if row < m && column < n {
        let mut sum = 0.0;
        for i in 0..k {
            sum += a[row * k + i] * b[i * n + column];
        }
        c[row * n + column] = sum;
    }
}

pub fn run(contest: &Contest, size: &str) -> Result<Outcome> {
    super::sgemm::multiply(contest, size, matmul(), SIDE)
}
