//! Ten matrix products, from a naive one to one that keeps up with cuBLAS. Each step adds one idea;
//! docs/tutorial.md walks through them.
//!
//! `cargo run --example ladder [STEP]...` runs the steps named, or all, and checks their results.

mod steps;

use ptx_dsl::prelude::*;
use ptx_runtime::{Device, Error, Report};
use steps::{Problem, STEPS, Step};

/// No tile divides these. TMA and `cp.async` need rows that are multiples of 16 bytes.
const RAGGED: [usize; 3] = [300, 264, 328];

/// Multiples of 1/4, whose sums are exact in any order.
fn matrix(len: usize, seed: usize) -> Vec<bf16> {
    let number = |at: usize| ((at + seed).wrapping_mul(0x9E37_79B9) >> 16) % 9;
    (0..len).map(|at| bf16::from_f32(number(at * at) as f32 / 4.0 - 1.0)).collect()
}

/// Runs the step, and panics unless every element is right. The simulator also gives its report.
fn check(step: &Step, device: &Device, shape: [usize; 3]) -> Result<Option<Report>, Error> {
    let [m, n, k] = shape;
    let (a, b) = (matrix(m * k, 1), matrix(n * k, 2));
    let inputs = (device.upload(&a)?, device.upload(&b)?);
    let mut c = device.upload(&vec![bf16::NAN; m * n])?;
    let problem = Problem { device, shape, a: &inputs.0, b: &inputs.1, c: &mut c };
    let report = (step.prepare)(problem)?()?;

    let [a, b] = [a, b].map(|matrix| Vec::from_iter(matrix.into_iter().map(f32::from)));
    for (at, found) in c.to_vec()?.into_iter().enumerate() {
        let (left, right) = (&a[at / n * k..][..k], &b[at % n * k..][..k]);
        let sum: f32 = left.iter().zip(right).map(|(x, y)| x * y).sum();
        assert_eq!(found, bf16::from_f32(sum), "{}: element {:?}", step.name, [at / n, at % n]);
    }
    Ok(report)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let names: Vec<String> = std::env::args().skip(1).collect();
    let chosen: Result<Vec<&Step>, String> = match names.is_empty() {
        true => Ok(STEPS.iter().collect()),
        false => names.iter().map(|name| steps::named(name)).collect(),
    };
    let own = Device::cuda_or_simulator()?;
    for step in chosen? {
        let suits = own.target().includes(step.needs);
        let device = if suits { own.clone() } else { Device::simulator(step.needs) };
        check(step, &device, RAGGED)?;
        println!("{:>12}: right at {RAGGED:?} on {}", step.name, device.name());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_step_is_right_and_clean_wherever_it_builds() {
        for target in [Target::Sm80, Target::Sm90a, Target::Sm100, Target::Sm120] {
            for step in STEPS.iter().filter(|step| target.includes(step.needs)) {
                // Rows of A and B that straddle lines of 128 bytes would cost `cp.async` conflicts.
                let report = check(step, &Device::simulator(target), [136, 40, 320]).unwrap();
                let findings = report.unwrap().findings;
                assert!(findings.is_empty(), "{} on {target}: {findings:?}", step.name);
            }
        }
    }

    #[test]
    fn every_step_is_right_when_no_size_is_a_multiple_of_a_tile() {
        for step in &STEPS {
            check(step, &Device::simulator(step.needs), [70, 264, 72]).unwrap();
        }
    }

    #[test]
    fn a_step_with_wgmma_names_the_alternative_elsewhere() {
        let error =
            check(steps::named("wgmma").unwrap(), &Device::simulator(Target::Sm100), RAGGED);
        let message = error.unwrap_err().to_string();
        assert!(message.contains("needs sm_90a") && message.contains("`mma.sync`"), "{message}");
    }

    #[test]
    fn persistent_blocks_take_several_tiles_each() {
        let device = Device::simulator(Target::Sm90a);
        let rows = 128 * device.sm_count() + 8;
        for name in ["persistent", "staged_store", "multicast"] {
            let report = check(steps::named(name).unwrap(), &device, [rows, 8, 72]).unwrap();
            assert!(report.unwrap().findings.is_empty(), "{name}");
        }
    }
}
