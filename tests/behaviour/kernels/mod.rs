//! The operations of `ptx-kernels`.

mod attention;
mod int4;
mod large;
mod map;
mod matmul;
mod reduce;
mod rows;
mod scan;
mod stencil;
mod transpose;

use ptx_dsl::Target;
use ptx_runtime::{Device, Error, SimulatorOptions};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;

fn normal(len: usize, seed: u64) -> Vec<f32> {
    SmallRng::seed_from_u64(seed).sample_iter(StandardNormal).take(len).collect()
}

/// The error is relative where the reference is above 1. Infinities and NaN must match.
#[track_caller]
fn assert_close<T: Copy + Into<f64>>(actual: &[T], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (index, (&value, &wanted)) in actual.iter().zip(expected).enumerate() {
        let value: f64 = value.into();
        let is_same = value == wanted || value.is_nan() && wanted.is_nan();
        let is_close = (value - wanted).abs() / wanted.abs().max(1.0) <= tolerance;
        assert!(
            is_same || is_close,
            "element {index} of {} is {value}, not {wanted}",
            actual.len()
        );
    }
}

/// The words of an [`Error::Invalid`].
#[track_caller]
fn refusal<T>(result: Result<T, Error>) -> String {
    match result {
        Err(error @ Error::Invalid(..)) => error.to_string(),
        Err(error) => panic!("expected a refusal, not: {error}"),
        Ok(_) => panic!("expected a refusal"),
    }
}

/// A simulator of each target but Hopper.
fn other_targets() -> [Device; 4] {
    [Target::Sm80, Target::Sm86, Target::Sm89, Target::Sm120].map(Device::simulator)
}

/// Simulators of Hopper that run blocks and warps in different orders.
fn seeds() -> [Device; 3] {
    [1, 2, 3].map(|seed| {
        let mut options = SimulatorOptions::default();
        options.seed = seed;
        Device::simulator_with(Target::Sm90a, options)
    })
}
