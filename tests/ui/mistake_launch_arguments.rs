use ptx_dsl::prelude::*;

use ptx_runtime::{Device, Error, Grid};

#[kernel(block = 32)]
fn k(x: &[f32], y: &mut [f32]) {
    y[0] = x[0];
}

fn main() -> Result<(), Error> {
    let device = Device::simulator(Target::Sm80);
    let (x, mut y) = (device.upload(&[1.0f32])?, device.upload(&[1.0f32])?);
    let kernel = device.load(k())?;
    kernel.launch(Grid::blocks(1), (&x, &y))?;
    kernel.launch(Grid::blocks(1), (&mut y,))
}
