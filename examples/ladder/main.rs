//! Ten matrix products, from a naive one to one that keeps up with cuBLAS. Each step adds one idea;
//! docs/tutorial.md walks through them.
//!
//! `cargo run --example ladder [STEP]...` runs the steps named, or all, and checks their results.
//! With `--ptx` it prints their PTX instead.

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
    let (flags, names): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|it| it == "--ptx");
    let chosen: Result<Vec<&Step>, String> = match names.is_empty() {
        true => Ok(STEPS.iter().collect()),
        false => names.iter().map(|name| steps::named(name)).collect(),
    };
    let own = Device::cuda_or_simulator()?;
    for step in chosen? {
        if !flags.is_empty() {
            println!("{}", (step.ptx)(step.needs)?);
            continue;
        }
        let suits = own.target().includes(step.needs);
        let device = if suits { own.clone() } else { Device::simulator(step.needs) };
        check(step, &device, RAGGED)?;
        println!("{:>12}: right at {RAGGED:?} on {}", step.name, device.name());
    }
    Ok(())
}

#[cfg(test)]
mod tests;
