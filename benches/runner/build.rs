//! `build/NAME`, `build/unrolled/ROUNDS`: making a kernel's PTX, beside the driver's JIT of it.

use crate::row::{Measurement, parse_sizes};
use crate::timing::{alternate, once};
use crate::{Family, Result, parity};
use cudarc::driver::result::module;
use ptx_dsl::prelude::*;
use ptx_runtime::Device;
use std::ffi::CString;

pub const FAMILY: Family = Family {
    name: "build",
    description: "The host's time to make a kernel's PTX, by the wall clock, in a release build. \
                  `jit` is the driver's time to compile that PTX, with its cache off. `unrolled` \
                  repeats a loop body with checks, branches and an exit that many times.",
    listed: || {
        let unrolled = ["unrolled/12", "unrolled/120"].map(String::from);
        parity::names().map(String::from).chain(unrolled).collect()
    },
    measure,
};

#[kernel(block = 128)]
fn unrolled(#[comptime] rounds: usize, indices: &[u32], x: &[f32], y: &mut [f32]) {
    let i = global_index();
    let (mut sum, mut largest) = (0.0, 0.0f32);
    #[unroll]
    for round in 0..rounds {
        let value = x[indices[i + round] as usize];
        if value < 0.0 {
            y[i * rounds + round] = sum / largest;
            continue;
        }
        if value > 100.0 {
            break;
        }
        for k in 0..indices[round] as usize {
            sum += value * x[k];
        }
        largest = largest.max(value);
    }
    y[i] = sum + largest;
}

fn measure(segments: &[&str]) -> Result<Measurement> {
    // This also makes the context current, which loading needs.
    let device = Device::cuda(0)?;
    device.synchronize()?;
    let build = || match *segments {
        ["unrolled", rounds] => {
            Ok(unrolled(parse_sizes::<1>(rounds)?[0]).compile(device.target())?.ptx)
        }
        [name] => parity::ptx(name, device.target()),
        _ => Err("the id is build/NAME or build/unrolled/ROUNDS".into()),
    };
    let ptx = CString::new(build()?)?;
    // SAFETY: the text is PTX that ends in a NUL, and nothing else has the module.
    let jit = || Ok(unsafe { module::unload(module::load_data(ptx.as_ptr().cast())?) }?);
    let medians = alternate(once(build), vec![("jit", once(jit))])?;
    Ok(Measurement { device: device.name().into(), medians, error: 0.0, resources: None })
}
