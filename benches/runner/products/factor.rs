//! The inputs of products.

use crate::timing::gpu;
use crate::{Result, data};
use half::bf16;
use ptx_runtime::{Buffer, Pod};

/// Rows of K elements, which repeat after a prime number so that the host need not draw them all.
pub struct Factor<T> {
    pub buffer: Buffer<T>,
    period: Vec<T>,
    widened: Vec<f64>,
    depth: usize,
}

impl<T: Pod> Factor<T> {
    pub fn new(
        rows: usize,
        depth: usize,
        seed: u64,
        round: fn(f32) -> T,
        widen: fn(T) -> f32,
    ) -> Result<Self> {
        let period = Vec::from_iter(data::normal(1_000_003, seed).into_iter().map(round));
        let buffer = data::repeated(&gpu()?, &period, rows * depth)?;
        let widened = period.iter().map(|&x| widen(x).into()).collect();
        Ok(Self { buffer, period, widened, depth })
    }

    pub fn period(&self) -> &[u8] {
        bytemuck::cast_slice(&self.period)
    }

    pub fn at(&self, row: usize, k: usize) -> f64 {
        self.widened[(row * self.depth + k) % self.widened.len()]
    }

    pub fn dot(&self, row: usize, other: &Self, other_row: usize) -> f64 {
        (0..self.depth).map(|k| self.at(row, k) * other.at(other_row, k)).sum()
    }
}

pub fn halves(rows: usize, depth: usize, seed: u64) -> Result<Factor<bf16>> {
    Factor::new(rows, depth, seed, bf16::from_f32, bf16::to_f32)
}
