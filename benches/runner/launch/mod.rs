//! `launch/steady`: what it costs the host to launch a kernel that is already loaded.

use crate::python::Python;
use crate::row::Measurement;
use crate::timing::{Round, alternate};
use crate::{Family, Result, data};
use cudarc::driver::result::{self as driver, module};
use cudarc::driver::sys::{CUfunction, CUmodule};
use ptx_dsl::prelude::*;
use ptx_runtime::{Buffer, Device, Grid, LoadedKernel};
use std::ffi::CString;
use std::time::Instant;

pub const FAMILY: Family = Family {
    name: "launch",
    description: "The host's time for each launch in a run of small additions, by the wall clock. \
                  `driver` is a bare `cuLaunchKernel` of the same PTX.",
    listed: || vec!["steady".into()],
    measure,
};

const LEN: usize = 1024;

/// Few enough that the driver's queue never fills, which would time the GPU instead.
const LAUNCHES: usize = 500;
const SAMPLES_PER_ROUND: usize = 5;

#[kernel(block = 256)]
fn add(x: &[f32], y: &[f32], sum: &mut [f32]) {
    let i = global_index();
    if i < sum.len() {
        sum[i] = x[i] + y[i];
    }
}

fn measure(segments: &[&str]) -> Result<Measurement> {
    let ["steady"] = segments else { return Err("there is no such row; see --list".into()) };
    let device = Device::cuda(0)?;
    let (host_x, host_y) = (data::normal(LEN, 0), data::normal(LEN, 1));
    let (x, y) = (device.upload(&host_x)?, device.upload(&host_y)?);
    let reference = |index: usize| f64::from(host_x[index]) + f64::from(host_y[index]);
    let tolerance = f32::EPSILON.into();

    let kernel = device.load(add())?;
    let mut sum = data::poisoned(&device, LEN)?;
    kernel.launch(Grid::covering(LEN), (&x, &y, &mut sum))?;
    let error = data::check(&sum, reference, tolerance)?;

    let bare_kernel = BareKernel::load(&kernel)?;
    let bare_sum = data::poisoned(&device, LEN)?;
    let mut bare = bare_kernel.launcher(&device, [&x, &y, &bare_sum]);
    bare()?;
    data::check(&bare_sum, reference, tolerance)?;

    let sizes = [LEN, LAUNCHES, SAMPLES_PER_ROUND].map(|size| size.to_string());
    let python = Python::start(include_str!("peers.py"), &sizes);
    let mut peers = vec![("driver", round(&device, bare))];
    peers.extend(python.iter().flat_map(|python| [python.peer("torch"), python.peer("triton")]));
    let ours = round(&device, || Ok(kernel.launch(Grid::covering(LEN), (&x, &y, &mut sum))?));
    Ok(Measurement {
        device: device.name().into(),
        medians: alternate(ours, peers)?,
        error,
        resources: None,
    })
}

fn round<'a>(device: &'a Device, mut launch: impl FnMut() -> Result<()> + 'a) -> Round<'a> {
    let mut sample = move || {
        let start = Instant::now();
        (0..LAUNCHES).try_for_each(|_| launch())?;
        let elapsed = start.elapsed();
        device.synchronize()?;
        Ok(elapsed.as_secs_f64() * 1e6 / LAUNCHES as f64)
    };
    Box::new(move || (0..SAMPLES_PER_ROUND).map(|_| sample()).collect())
}

/// [`add`], with nothing between the caller and the driver.
struct BareKernel {
    module: CUmodule,
    function: CUfunction,
    threads: u32,
}

impl BareKernel {
    fn load<P>(kernel: &LoadedKernel<P>) -> Result<Self> {
        let (ptx, name) = (CString::new(kernel.ptx())?, CString::new(kernel.name())?);
        // SAFETY: the text ends in a zero, and the runtime has made its context current.
        let module = unsafe { module::load_data(ptx.as_ptr().cast()) }?;
        // SAFETY: the module is loaded.
        let function = unsafe { module::get_function(module, name) }?;
        Ok(Self { module, function, threads: kernel.block()[0] })
    }

    fn launcher<'a>(
        &'a self,
        device: &Device,
        buffers: [&'a Buffer<f32>; 3],
    ) -> impl FnMut() -> Result<()> + 'a {
        let stream = device.default_stream().as_raw().cast();
        let mut slices = buffers.map(|buffer| [buffer.address(), buffer.len() as u64]);
        let (grid, block) = ((LEN as u32 / self.threads, 1, 1), (self.threads, 1, 1));
        move || {
            let words = slices.as_flattened_mut().as_mut_ptr();
            let mut pointers = [0, 1, 2, 3, 4, 5].map(|index| words.wrapping_add(index).cast());
            // SAFETY: these are the three slices that the kernel takes, and they stay borrowed.
            unsafe { driver::launch_kernel(self.function, grid, block, 0, stream, &mut pointers) }?;
            Ok(())
        }
    }
}

impl Drop for BareKernel {
    fn drop(&mut self) {
        // SAFETY: this value owns the module, and every round has waited for its launches.
        let _ = unsafe { module::unload(self.module) };
    }
}
