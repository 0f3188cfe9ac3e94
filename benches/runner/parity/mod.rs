//! `parity/NAME/SIZE`: an everyday kernel, beside the same algorithm in CUDA C++.

mod contest;
mod kernels;
mod nvcc;

use crate::row::Measurement;
use crate::{Family, Result};
use contest::{Contest, Job, Outcome, parse};
use kernels::CASES;
use nvcc::{int, pointer};
use ptx_dsl::{BuildError, Target};
use ptx_runtime::Device;
use std::sync::LazyLock;

pub const FAMILY: Family = Family {
    name: "parity",
    description: "Everyday kernels, written the plain way in Rust and in CUDA C++, with the same \
                  algorithm, launch shape and float contraction. Ours has `usize` indices and \
                  bounds checks. `nvcc` has `-O3`, `__restrict__` and `int` indices.",
    listed: || {
        let ids = |Case { name, sizes, .. }: &Case| {
            [sizes.small, sizes.large].map(|size| format!("{name}/{size}"))
        };
        CASES.iter().flat_map(ids).collect()
    },
    measure,
};

/// What code is built for where there is no GPU to ask.
const OFFLINE_TARGET: Target = Target::Sm90a;

/// One kernel in both languages.
struct Case {
    /// Also the name of the CUDA kernel.
    name: &'static str,
    cuda: &'static str,
    sizes: Sizes,
    ptx: fn(Target) -> std::result::Result<String, BuildError>,
    run: fn(&Contest, &str) -> Result<Outcome>,
}

/// Last segments of an id.
struct Sizes {
    /// For the simulator. It is not a multiple of the tile.
    tiny: &'static str,
    small: &'static str,
    large: &'static str,
}

fn measure(segments: &[&str]) -> Result<Measurement> {
    // Making a context takes longer than most rows do.
    static GPU: LazyLock<std::result::Result<Device, String>> =
        LazyLock::new(|| Device::cuda(0).map_err(|error| error.to_string()));

    let [name, size] = segments else { return Err("the id is parity/NAME/SIZE".into()) };
    let case = find(name)?;
    let device = GPU.clone()?;
    let cubin = Some(nvcc::cubin(case)?);
    let Outcome { error, medians } = (case.run)(&Contest { device: &device, case, cubin }, size)?;
    let medians = medians.ok_or("the kernel was not timed")?;
    Ok(Measurement { device: device.name().into(), medians, error, resources: None })
}

/// Checks each of our kernels on the simulator, at a tiny size.
pub fn simulate() -> Result<()> {
    let device = Device::simulator(OFFLINE_TARGET);
    for case in CASES {
        let id = format!("parity/{}/{}", case.name, case.sizes.tiny);
        let outcome = (case.run)(&Contest { device: &device, case, cubin: None }, case.sizes.tiny);
        println!("{id}: error {:.1e}", outcome.map_err(|error| format!("{id}: {error}"))?.error);
    }
    Ok(())
}

pub fn names() -> impl Iterator<Item = &'static str> {
    CASES.iter().map(|case| case.name)
}

pub fn ptx(name: &str, target: Target) -> Result<String> {
    Ok((find(name)?.ptx)(target)?)
}

/// Prints our PTX for `parity/NAME`.
pub fn print_ptx(id: &str) -> Result<()> {
    print!("{}", (find_by_id(id)?.ptx)(OFFLINE_TARGET)?);
    Ok(())
}

/// Prints nvcc's PTX for `parity/NAME`.
pub fn print_nvcc_ptx(id: &str) -> Result<()> {
    let ptx = nvcc::compile(find_by_id(id)?, "--ptx", &OFFLINE_TARGET.to_string())?;
    print!("{}", String::from_utf8(ptx)?);
    Ok(())
}

fn find_by_id(id: &str) -> Result<&'static Case> {
    find(id.strip_prefix("parity/").ok_or("name the kernel as parity/NAME")?)
}

fn find(name: &str) -> Result<&'static Case> {
    let case = CASES.iter().find(|case| case.name == name);
    Ok(case.ok_or(format!("there is no kernel `{name}`; see --list"))?)
}
