//! `sim/add/N` and `sim/gemm/MxNxK`: how long the simulator takes to run a kernel and check it. They
//! need no GPU.

mod add;
mod gemm;

use crate::python::Python;
use crate::row::{Measurement, Resources, parse_sizes};
use crate::timing::{alternate_for, once};
use crate::{Family, Result};
use ptx_dsl::prelude::Target;
use ptx_runtime::{Device, SimulatorOptions};
use std::process::Command;

pub const FAMILY: Family = Family {
    name: "sim",
    description: "The simulator's time for a launch, by the wall clock, with all checks on. These \
                  rows need no GPU, and may come from another machine than the rest. `add` \
                  sums two vectors of that many f32, with a thread for each. `gemm` is \
                  the last step of the [tutorial](tutorial.md). `unchecked` is the simulator with \
                  its checks off. `triton` is Triton's interpreter, which checks nothing: with \
                  blocks of 1,024 for `add`, and with our tiles but in f16 for `gemm`. \
                  Peak memory is the most that is \
                  resident in a process that makes the inputs and runs one launch.",
    listed: || vec!["add/1048576".into(), "add/10485760".into(), "gemm/512x512x512".into()],
    measure,
};

/// The flag that makes this program a child of [`peak_mib`].
pub const PEAK_MEMORY_FLAG: &str = "--peak-memory";

const USAGE: &str = "the id is sim/add/N or sim/gemm/MxNxK";

/// Few, since a round takes seconds.
const ROUNDS: usize = 5;

/// Takes the error of a kernel's result, and a function that runs it again.
type Verified<'a> = &'a mut dyn FnMut(f64, &mut dyn FnMut() -> Result<()>) -> Result<()>;

fn simulator(checks: bool) -> Device {
    let mut options = SimulatorOptions::default();
    options.checks = checks;
    Device::simulator_with(Target::Sm90a, options)
}

/// Runs a row's kernel once, and checks its result.
fn verified(id: &str, checks: bool, then: Verified) -> Result<()> {
    match id.split_once('/') {
        Some(("add", size)) => add::verified(simulator(checks), parse_sizes::<1>(size)?[0], then),
        Some(("gemm", sizes)) => gemm::verified(simulator(checks), parse_sizes(sizes)?, then),
        _ => Err(USAGE.into()),
    }
}

fn measure(segments: &[&str]) -> Result<Measurement> {
    let ([kernel, sizes], id) = (segments, segments.join("/")) else { return Err(USAGE.into()) };
    let script = if *kernel == "add" { include_str!("add.py") } else { include_str!("gemm.py") };
    let mut measured = None;
    verified(&id, true, &mut |error, ours| {
        verified(&id, false, &mut |_, unchecked| {
            let python = Python::start(script, &[sizes.to_string()]);
            let mut peers = vec![("unchecked", once(unchecked))];
            peers.extend(python.iter().map(|python| python.peer("triton")));
            measured = Some((alternate_for(ROUNDS, once(&mut *ours), peers)?, error));
            Ok(())
        })
    })?;
    let (medians, error) = measured.ok_or("nothing was measured")?;
    let resources = Some(Resources {
        cores: rayon::current_num_threads(),
        peak_mib: peak_mib(&id, true)?,
        unchecked_peak_mib: peak_mib(&id, false)?,
    });
    let build = if cfg!(debug_assertions) { ", debug build" } else { "" };
    let device = format!("{}{build}", simulator(true).name());
    Ok(Measurement { device, medians, error, resources })
}

/// In a process of its own, since a peak never falls. Only Linux says.
fn peak_mib(id: &str, checks: bool) -> Result<Option<u64>> {
    if !cfg!(target_os = "linux") {
        return Ok(None);
    }
    let arguments = [PEAK_MEMORY_FLAG.to_owned(), id.to_owned(), checks.to_string()];
    let child = Command::new(std::env::current_exe()?).args(arguments).output()?;
    if !child.status.success() {
        return Err(format!("measuring memory: {}", String::from_utf8_lossy(&child.stderr)).into());
    }
    Ok(Some(String::from_utf8(child.stdout)?.trim().parse()?))
}

pub fn print_peak_mib(id: &str, checks: &str) -> Result<()> {
    verified(id, checks.parse()?, &mut |_, _| Ok(()))?;
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let kib: u64 = peak.ok_or("the system does not say its peak memory")?.trim().parse()?;
    println!("{}", kib.div_ceil(1024));
    Ok(())
}
