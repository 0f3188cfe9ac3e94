//! Random matrices on a device, and the check of their product.

use super::steps::Problem;
use crate::{Result, data};
use half::bf16;
use ptx_runtime::{Buffer, Device};

pub struct Inputs {
    device: Device,
    shape: [usize; 3],
    host: [Vec<bf16>; 2],
    pub a: Buffer<bf16>,
    pub b: Buffer<bf16>,
}

impl Inputs {
    pub fn new(device: &Device, shape @ [m, n, k]: [usize; 3]) -> Result<Self> {
        let normal =
            |len, seed| Vec::from_iter(data::normal(len, seed).into_iter().map(bf16::from_f32));
        let host = [normal(m * k, 0), normal(n * k, 1)];
        let (a, b) = (device.upload(&host[0])?, device.upload(&host[1])?);
        Ok(Self { device: device.clone(), shape, host, a, b })
    }

    /// A result full of NaN.
    pub fn poisoned(&self) -> Result<Buffer<bf16>> {
        Ok(self.device.upload(&vec![bf16::NAN; self.shape[0] * self.shape[1]])?)
    }

    pub fn problem<'a>(&'a self, c: &'a mut Buffer<bf16>) -> Problem<'a> {
        Problem { device: &self.device, shape: self.shape, a: &self.a, b: &self.b, c }
    }

    /// The element of the product at this index.
    pub fn reference(&self, at: usize) -> f64 {
        let ([left, right], [_, n, k]) = (&self.host, self.shape);
        let terms = left[at / n * k..][..k].iter().zip(&right[at % n * k..]);
        terms.map(|(&x, &y)| f64::from(x) * f64::from(y)).sum()
    }
}
