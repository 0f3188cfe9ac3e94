//! `ladder/bf16/MxNxK`: the tutorial's last matrix product beside cuBLAS. `ladder/STEP/MxNxK` is an
//! earlier one.

mod cublas;
#[path = "../../../examples/ladder/steps/mod.rs"]
pub mod steps;

use crate::row::{Measurement, parse_sizes};
use crate::timing::{GpuTimer, alternate, alternate_for};
use crate::{Family, Result, data};
use cublas::Cublas;
use half::bf16;
use ptx_runtime::Device;
use steps::{Problem, STEPS};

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
const TOLERANCE: f64 = 0.005;
const SAMPLES: usize = 2048;

fn measure(segments: &[&str]) -> Result<Measurement> {
    let [name, sizes] = segments else { return Err("the id is ladder/STEP/MxNxK".into()) };
    let step = if *name == LAST { &STEPS[STEPS.len() - 1] } else { steps::named(name)? };
    let shape @ [m, n, k] = parse_sizes(sizes)?;
    let device = Device::cuda(0)?;
    if !device.target().includes(step.needs) {
        return Err(format!("this step needs {}", step.needs).into());
    }
    let normal =
        |len, seed| Vec::from_iter(data::normal(len, seed).into_iter().map(bf16::from_f32));
    let (left, right) = (normal(m * k, 0), normal(n * k, 1));
    let reference = |at: usize| {
        let terms = left[at / n * k..][..k].iter().zip(&right[at % n * k..]);
        terms.map(|(&x, &y)| f64::from(x) * f64::from(y)).sum()
    };
    let (a, b) = (device.upload(&left)?, device.upload(&right)?);
    let poison = vec![bf16::NAN; m * n];
    let (mut c, mut peer_c) = (device.upload(&poison)?, device.upload(&poison)?);

    (step.prepare)(Problem { device: &device, shape, a: &a, b: &b, c: &mut c })?()?;
    let error = data::check_sample(&c, reference, TOLERANCE, SAMPLES)?;
    let cublas = Cublas::new(&device)?;
    cublas.multiply(shape, &a, &b, &mut peer_c)?;
    data::check_sample(&peer_c, reference, 2.0 * TOLERANCE, SAMPLES / 16)?;

    let timer = GpuTimer::new(&device)?;
    let mut launch = (step.prepare)(Problem { device: &device, shape, a: &a, b: &b, c: &mut c })?;
    let ours = timer.round(|| launch().map(drop));
    let peers = vec![("cublas", timer.round(|| cublas.multiply(shape, &a, &b, &mut peer_c)))];
    let is_slow = ["naive", "shared"].contains(name);
    let medians = if is_slow { alternate_for(2, ours, peers)? } else { alternate(ours, peers)? };
    Ok(Measurement { device: device.name().into(), medians, error, resources: None })
}
