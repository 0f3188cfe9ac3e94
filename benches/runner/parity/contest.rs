//! Gives both sides the same inputs, launch shape, output and check, and then times them.

use super::{Case, nvcc};
use crate::row::parse_sizes;
use crate::timing::{GpuTimer, Medians, alternate};
use crate::{Result, data};
use bytemuck::Pod;
use ptx_dsl::Kernel;
use ptx_runtime::{Buffer, Device, Error, Grid, LoadedKernel};
use rand::distr::Uniform;
use rand::distr::uniform::SampleUniform;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use std::ops::RangeInclusive;

/// Leaves an `int` index room to step past the end.
const MAX_LEN: usize = 1 << 30;

pub struct Contest<'a> {
    pub device: &'a Device,
    pub case: &'a Case,
    /// The peer. Without one, our result is checked and nothing is timed.
    pub cubin: Option<&'a [u8]>,
}

type Launch<'a, P, T> =
    &'a dyn Fn(&LoadedKernel<P>, Grid, &mut Buffer<T>) -> std::result::Result<(), Error>;

/// One kernel at one size, with one output of `T`.
pub struct Job<'a, P, T> {
    /// Its block shape is the CUDA kernel's too.
    pub kernel: Kernel<P>,
    /// Along x and y.
    pub blocks: [usize; 2],
    pub launch: Launch<'a, P, T>,
    /// The CUDA kernel's arguments but for the last, which is the output.
    pub cuda_inputs: &'a [nvcc::Argument],
    pub output_len: usize,
    /// What the output holds before a checked launch.
    pub poison: T,
    pub reference: &'a dyn Fn(usize) -> f64,
    /// About how many elements to compare with the reference.
    pub samples: usize,
    pub tolerance: f64,
}

pub struct Outcome {
    pub error: f64,
    pub medians: Option<Medians>,
}

/// Reads the last segment of an id.
pub fn parse<const N: usize>(size: &str) -> Result<[usize; N]> {
    let sizes = parse_sizes(size)?;
    sizes.into_iter().try_for_each(fits_int)?;
    Ok(sizes)
}

fn fits_int(len: usize) -> Result<()> {
    if len > MAX_LEN {
        return Err(format!("{len} elements are too many for `int` indices; use {MAX_LEN}").into());
    }
    Ok(())
}

impl Contest<'_> {
    /// Normal random numbers, on the host and on the device.
    pub fn normal(&self, len: usize, seed: u64) -> Result<(Vec<f32>, Buffer<f32>)> {
        fits_int(len)?;
        self.upload(data::normal(len, seed))
    }

    /// Uniform random numbers, on the host and on the device.
    pub fn uniform<T: Pod + SampleUniform>(
        &self,
        len: usize,
        range: RangeInclusive<T>,
        seed: u64,
    ) -> Result<(Vec<T>, Buffer<T>)> {
        fits_int(len)?;
        let uniform =
            Uniform::new_inclusive(range.start(), range.end()).map_err(|e| e.to_string())?;
        self.upload(SmallRng::seed_from_u64(seed).sample_iter(uniform).take(len).collect())
    }

    pub fn upload<T: Pod>(&self, host: Vec<T>) -> Result<(Vec<T>, Buffer<T>)> {
        let buffer = self.device.upload(&host)?;
        Ok((host, buffer))
    }

    pub fn run<P, T: Pod + Into<f64>>(&self, job: Job<P, T>) -> Result<Outcome> {
        fits_int(job.output_len)?;
        let check = |output: &Buffer<T>| {
            data::check_sample(output, job.reference, job.tolerance, job.samples)
        };
        let poison = vec![job.poison; job.output_len];
        let mut output = self.device.upload(&poison)?;
        let kernel = self.device.load(job.kernel)?;
        let grid = Grid::blocks_2d(job.blocks[0], job.blocks[1]);
        (job.launch)(&kernel, grid, &mut output)?;
        let error = check(&output)?;
        let Some(cubin) = self.cubin else { return Ok(Outcome { error, medians: None }) };

        let peer = nvcc::Kernel::load(self.device, cubin, self.case.name)?;
        let arguments = [job.cuda_inputs, &[nvcc::pointer(&output)]].concat();
        // SAFETY: a job lists its CUDA kernel's arguments, whose buffers outlive `peer`.
        let launch_peer = || unsafe { peer.launch(job.blocks, kernel.block(), &arguments) };
        output.copy_from_host(&poison)?;
        launch_peer()?;
        self.device.synchronize()?;
        check(&output).map_err(|error| format!("nvcc's kernel: {error}"))?;

        let timer = GpuTimer::new(self.device)?;
        let ours = timer.round(|| (job.launch)(&kernel, grid, &mut output));
        let medians = alternate(ours, vec![("nvcc", timer.round(launch_peer))])?;
        Ok(Outcome { error, medians: Some(medians) })
    }
}
