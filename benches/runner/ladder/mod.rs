//! `ladder/bf16/MxNxK`: the tutorial's last matrix product beside cuBLAS. `ladder/STEP/MxNxK` is an
//! earlier one.

mod inputs;
#[path = "../../../examples/ladder/steps/mod.rs"]
#[allow(dead_code, reason = "the benchmarks print no PTX")]
pub mod steps;

use crate::cublas::Cublas;
use crate::row::{Measurement, parse_sizes};
use crate::timing::{GpuTimer, alternate, alternate_for};
use crate::{Family, Result, data};
pub use inputs::Inputs;
use ptx_runtime::Device;
use steps::STEPS;

pub const FAMILY: Family = Family {
    name: "ladder",
    description: "C = A Bᵀ in `bf16`, by the kernels of the [tutorial](tutorial.md). `bf16` is its \
                  last step, and the others are the steps before. `cublas` is `cublasGemmEx`.",
    listed: || {
        let earlier = STEPS[..STEPS.len() - 1].iter().map(|step| step.name);
        earlier.chain([LAST]).map(|name| format!("{name}/4096x4096x4096")).collect()
    },
    measure,
};

/// What stands for the last step in an id.
const LAST: &str = "bf16";
/// Rounding to `bf16` alone can be off by 2⁻⁸.
pub const TOLERANCE: f64 = 0.005;
pub const SAMPLES: usize = 2048;

fn measure(segments: &[&str]) -> Result<Measurement> {
    let [name, sizes] = segments else { return Err("the id is ladder/STEP/MxNxK".into()) };
    let step = if *name == LAST { &STEPS[STEPS.len() - 1] } else { steps::named(name)? };
    let shape = parse_sizes(sizes)?;
    let device = Device::cuda(0)?;
    if !device.target().includes(step.needs) {
        return Err(format!("this step needs {}", step.needs).into());
    }
    let inputs = Inputs::new(&device, shape)?;
    let (Inputs { a, b, .. }, reference) = (&inputs, |at| inputs.reference(at));
    let (mut c, mut peer_c) = (inputs.poisoned()?, inputs.poisoned()?);

    (step.prepare)(inputs.problem(&mut c))?()?;
    let error = data::check_sample(&c, reference, TOLERANCE, SAMPLES)?;
    let cublas = Cublas::new(&device)?;
    cublas.multiply(shape, a, b, &mut peer_c)?;
    data::check_sample(&peer_c, reference, 2.0 * TOLERANCE, SAMPLES / 16)?;

    let timer = GpuTimer::new(&device)?;
    let mut launch = (step.prepare)(inputs.problem(&mut c))?;
    let ours = timer.round(|| launch().map(drop));
    let peers = vec![("cublas", timer.round(|| cublas.multiply(shape, a, b, &mut peer_c)))];
    let is_slow = ["naive", "shared"].contains(name);
    let medians = if is_slow { alternate_for(2, ours, peers)? } else { alternate(ours, peers)? };
    Ok(Measurement { device: device.name().into(), medians, error, resources: None })
}
