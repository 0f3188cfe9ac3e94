//! `sim/add/N`: how long the simulator takes to run a kernel and check it. It needs no GPU.

use crate::python::Python;
use crate::row::{Measurement, Resources, parse_sizes};
use crate::timing::{alternate_for, once};
use crate::{Family, Result, data};
use ptx_dsl::prelude::*;
use ptx_runtime::{Device, Grid, SimulatorOptions};
use std::process::Command;

pub const FAMILY: Family = Family {
    name: "sim",
    description: "The simulator's time for a launch, by the wall clock, with all checks on. `add` \
                  sums two vectors of that many f32, with a thread for each. `unchecked` is the \
                  simulator with its checks off. `triton` is Triton's interpreter with blocks of \
                  1,024, which checks nothing and uses one core. Peak memory is the most that is \
                  resident in a process that makes the inputs and runs one launch.",
    listed: || vec!["add/1048576".into(), "add/10485760".into()],
    measure,
};

/// The flag that makes this program a child of [`peak_mib`].
pub const PEAK_MEMORY_FLAG: &str = "--peak-memory";

/// Few, since a round takes seconds.
const ROUNDS: usize = 5;

#[kernel(block = 256)]
fn add(x: &[f32], y: &[f32], sum: &mut [f32]) {
    let i = global_index();
    if i < sum.len() {
        sum[i] = x[i] + y[i];
    }
}

fn simulator(checks: bool) -> Device {
    let mut options = SimulatorOptions::default();
    options.checks = checks;
    Device::simulator_with(Target::Sm90a, options)
}

/// Runs the kernel once. Gives the error of its result, and a function that runs it again.
fn verified(device: Device, len: usize) -> Result<(f64, impl FnMut() -> Result<()>)> {
    let (host_x, host_y) = (data::normal(len, 0), data::normal(len, 1));
    let (x, y) = (device.upload(&host_x)?, device.upload(&host_y)?);
    let (kernel, mut sum) = (device.load(add())?, data::poisoned(&device, len)?);
    kernel.launch(Grid::covering(len), (&x, &y, &mut sum))?;
    let reference = |index: usize| f64::from(host_x[index]) + f64::from(host_y[index]);
    let error = data::check(&sum, reference, f32::EPSILON.into())?;
    Ok((error, move || {
        kernel.launch(Grid::covering(len), (&x, &y, &mut sum))?;
        Ok(device.synchronize()?)
    }))
}

fn measure(segments: &[&str]) -> Result<Measurement> {
    let ["add", size] = segments else { return Err("the id is sim/add/N".into()) };
    let [len] = parse_sizes(size)?;
    let device = simulator(true);
    let build = if cfg!(debug_assertions) { ", debug build" } else { "" };
    let name = format!("{}{build}", device.name());
    let ((error, ours), (_, unchecked)) =
        (verified(device, len)?, verified(simulator(false), len)?);

    let python = Python::start(include_str!("peers.py"), &[len.to_string()]);
    let mut peers = vec![("unchecked", once(unchecked))];
    peers.extend(python.iter().map(|python| python.peer("triton")));
    let medians = alternate_for(ROUNDS, once(ours), peers)?;
    let resources = Some(Resources {
        cores: rayon::current_num_threads(),
        peak_mib: peak_mib(len, true)?,
        unchecked_peak_mib: peak_mib(len, false)?,
    });
    Ok(Measurement { device: name, medians, error, resources })
}

/// In a process of its own, since a peak never falls. Only Linux says.
fn peak_mib(len: usize, checks: bool) -> Result<Option<u64>> {
    if !cfg!(target_os = "linux") {
        return Ok(None);
    }
    let arguments = [PEAK_MEMORY_FLAG.to_owned(), len.to_string(), checks.to_string()];
    let child = Command::new(std::env::current_exe()?).args(arguments).output()?;
    if !child.status.success() {
        return Err(format!("measuring memory: {}", String::from_utf8_lossy(&child.stderr)).into());
    }
    Ok(Some(String::from_utf8(child.stdout)?.trim().parse()?))
}

pub fn print_peak_mib(len: &str, checks: &str) -> Result<()> {
    drop(verified(simulator(checks.parse()?), len.parse()?)?);
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let kib: u64 = peak.ok_or("the system does not say its peak memory")?.trim().parse()?;
    println!("{}", kib.div_ceil(1024));
    Ok(())
}
