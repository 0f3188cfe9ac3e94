//! The time from a kernel's source to its first result.

use crate::row::Measurement;
use crate::timing::{Round, alternate, gpu};
use crate::{Result, data, peers};
use ptx_dsl::prelude::*;
use ptx_runtime::{Buffer, Device, Grid};
use std::time::Instant;

#[kernel(block = 256)]
fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    let i = global_index();
    if i < y.len() {
        y[i] = a * x[i] + y[i];
    }
}

pub fn measure_saxpy() -> Result<Measurement> {
    const LEN: usize = 1024;
    let run = |x: &Buffer<f32>, y: &mut Buffer<f32>| {
        Ok(x.device().load(saxpy())?.launch(Grid::covering(LEN), (3.0, x, y))?)
    };
    let source = format!(
        "x, y = normal('f32', {LEN}), normal('f32', {LEN})\n\
         def run(): first_launch(saxpy, {LEN} // 256, 3.0, x, y, {LEN}, 256)"
    );
    measure(LEN, 1.0, 4.0, run, &source)
}

pub fn measure_product() -> Result<Measurement> {
    const SIDE: usize = 4096;
    let run = |x: &Buffer<bf16>, y: &mut Buffer<bf16>| {
        let x = x.view([SIDE; 2])?;
        Ok(ptx_kernels::matmul(x.clone(), x.transposed(), y.view_mut([SIDE; 2])?)?)
    };
    let source = format!(
        "x, y = normal('bf16', {SIDE}, {SIDE}), normal('bf16', {SIDE}, {SIDE})\n\
         def run(): first_launch(product_tiles.fn, 512, x, x, y, {SIDE}, {SIDE}, {SIDE}, 128, 256, 64, num_warps=8)"
    );
    measure(SIDE * SIDE, bf16::ONE, SIDE as f64, run, &source)
}

/// `run` gets two buffers of ones, on a device that has compiled nothing yet.
fn measure<T: ptx_runtime::Pod + Into<f64>>(
    len: usize,
    one: T,
    expected: f64,
    run: impl Fn(&Buffer<T>, &mut Buffer<T>) -> Result<()>,
    source: &str,
) -> Result<Measurement> {
    let name = gpu()?.name().into();
    let ours: Round<'_> = Box::new(|| {
        let device = Device::cuda(0)?;
        let (x, mut y) =
            (data::repeated(&device, &[one], len)?, data::repeated(&device, &[one], len)?);
        device.synchronize()?;
        let start = Instant::now();
        run(&x, &mut y)?;
        device.synchronize()?;
        let taken = start.elapsed();
        data::check_sample(&y, |_| expected, 0.0, 1024)?;
        Ok(vec![taken.as_secs_f64() * 1e6])
    });
    let peers = Vec::from_iter(peers::torch("torch", source).map(|(_, round)| ("triton", round)));
    Ok(Measurement { device: name, medians: alternate(ours, peers)?, error: 0.0, resources: None })
}
