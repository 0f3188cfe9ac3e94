//! The smallest whole program: `y = a * x + y`.

use ptx_dsl::prelude::*;
use ptx_runtime::{Device, Grid};

#[kernel(block = 256)]
fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    let i = global_index();
    if i < y.len() {
        y[i] = a * x[i] + y[i];
    }
}

fn main() -> Result<(), ptx_runtime::Error> {
    let device = Device::cuda_or_simulator()?; // or Device::cuda(0)?, Device::simulator(Target::Sm90a)
    let x = device.upload(&[1.0f32; 1000])?;
    let mut y = device.upload(&[2.0f32; 1000])?;
    device.load(saxpy())?.launch(Grid::covering(1000), (3.0, &x, &mut y))?;
    assert_eq!(y.to_vec()?, [5.0; 1000]);
    Ok(())
}

#[test]
fn generated_ptx() {
    insta::assert_snapshot!(saxpy().ptx(Target::Sm80).unwrap());
}
