//! Inputs, and the check that comes before any timing.

use crate::Result;
use ptx_runtime::{Buffer, Device, Pod};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;

/// Normal random numbers. Zeros would draw less power and flatter every contender.
pub fn normal(len: usize, seed: u64) -> Vec<f32> {
    SmallRng::seed_from_u64(seed).sample_iter(StandardNormal).take(len).collect()
}

/// A buffer that repeats the sample, made by doubling it on the device.
pub fn repeated<T: Pod>(device: &Device, sample: &[T], len: usize) -> Result<Buffer<T>> {
    let (mut buffer, mut filled) = (device.zeros(len)?, sample.len().min(len));
    buffer.slice_mut(..filled)?.copy_from_host(&sample[..filled])?;
    while filled < len {
        let count = filled.min(len - filled);
        let (done, mut rest) = buffer.split_at_mut(filled)?;
        rest.slice_mut(..count)?.copy_from(&done.slice(..count)?)?;
        filled += count;
    }
    Ok(buffer)
}

/// An output full of NaN, in which an element that is never written fails the check.
pub fn poisoned(device: &Device, len: usize) -> Result<Buffer<f32>> {
    repeated(device, &[f32::NAN], len)
}

/// The largest error, relative where the reference is above 1, if it is within `tolerance`.
pub fn check(
    output: &Buffer<f32>,
    reference: impl Fn(usize) -> f64,
    tolerance: f64,
) -> Result<f64> {
    check_sample(output, reference, tolerance, output.len())
}

/// [`check`] on about `samples` scattered elements. The others only have to be finite.
pub fn check_sample<T: Pod + Into<f64>>(
    output: &Buffer<T>,
    reference: impl Fn(usize) -> f64,
    tolerance: f64,
    samples: usize,
) -> Result<f64> {
    let is_sampled = sampler(output.len(), samples);
    let mut largest = 0.0f64;
    for (index, value) in output.to_vec()?.into_iter().enumerate() {
        let value: f64 = value.into();
        if value.is_finite() && !is_sampled(&index) {
            continue;
        }
        let expected = reference(index);
        let error = (value - expected).abs() / expected.abs().max(1.0);
        if error.is_nan() || error > tolerance {
            return Err(format!("wrong result: element {index} is {value}, not {expected}").into());
        }
        largest = largest.max(error);
    }
    Ok(largest)
}

/// Tells which of `len` indices are among about `samples`.
pub fn sampler(len: usize, samples: usize) -> impl Fn(&usize) -> bool {
    // Multiples of the golden ratio spread evenly, and never fall in step with a tile.
    let threshold = u64::MAX / len.div_ceil(samples.max(1)).max(1) as u64;
    move |&index| (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) <= threshold
}
