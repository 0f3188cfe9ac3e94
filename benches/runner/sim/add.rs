//! `sim/add/N`

use super::Verified;
use crate::{Result, data};
use ptx_dsl::prelude::*;
use ptx_runtime::{Device, Grid};

#[kernel(block = 256)]
fn add(x: &[f32], y: &[f32], sum: &mut [f32]) {
    let i = global_index();
    if i < sum.len() {
        sum[i] = x[i] + y[i];
    }
}

pub fn verified(device: Device, len: usize, then: Verified) -> Result<()> {
    let (host_x, host_y) = (data::normal(len, 0), data::normal(len, 1));
    let (x, y) = (device.upload(&host_x)?, device.upload(&host_y)?);
    let (kernel, mut sum) = (device.load(add())?, data::poisoned(&device, len)?);
    kernel.launch(Grid::covering(len), (&x, &y, &mut sum))?;
    let reference = |index: usize| f64::from(host_x[index]) + f64::from(host_y[index]);
    let error = data::check(&sum, reference, f32::EPSILON.into())?;
    then(error, &mut || {
        kernel.launch(Grid::covering(len), (&x, &y, &mut sum))?;
        Ok(device.synchronize()?)
    })
}
