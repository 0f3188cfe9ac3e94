//! What it costs the host to launch a kernel that is already loaded.

use crate::cublas::Cublas;
use crate::python::Python;
use crate::row::Measurement;
use crate::timing::{Round, alternate_for};
use crate::{Result, data};
use cudarc::driver::result::{self as driver, module};
use cudarc::driver::sys::{CUfunction, CUmodule};
use cudarc::driver::{CudaContext, CudaSlice, LaunchConfig, PushKernelArg};
use ptx_dsl::TileLayout;
use ptx_dsl::prelude::*;
use ptx_runtime::{Buffer, Device, Grid, LoadedKernel};
use std::ffi::CString;
use std::time::Instant;

const LEN: usize = 1024;

/// Few enough that the driver's queue never fills, which would time the GPU instead.
const LAUNCHES: usize = 500;
const SAMPLES_PER_ROUND: usize = 5;
/// A host's speed drifts by more than the difference that is measured, so it takes many.
const TURNS: usize = 40;

#[kernel(block = 256)]
fn add(x: &[f32], y: &[f32], sum: &mut [f32]) {
    let i = global_index();
    if i < sum.len() {
        sum[i] = x[i] + y[i];
    }
}

/// The maps only have to be passed.
#[kernel(block = 256)]
fn add_beside_maps(
    x: &[f32],
    y: &[f32],
    sum: &mut [f32],
    _from: &LoadMap<f32, 1>,
    _to: &StoreMap<f32, 1>,
) {
    let i = global_index();
    if i < sum.len() {
        sum[i] = x[i] + y[i];
    }
}

pub fn measure(has_maps: bool) -> Result<Measurement> {
    let device = Device::cuda(0)?;
    let (host_x, host_y) = (data::normal(LEN, 0), data::normal(LEN, 1));
    let (x, y) = (device.upload(&host_x)?, device.upload(&host_y)?);
    let reference = |index: usize| f64::from(host_x[index]) + f64::from(host_y[index]);
    let tolerance = f32::EPSILON.into();

    let (plain, mut sum) = (device.load(add())?, data::poisoned(&device, LEN)?);
    let with_maps = || -> Result<_> {
        let tile = TileLayout::new([256]);
        let to = device.zeros(LEN)?.view_mut([LEN])?.store_map(tile)?;
        Ok((device.load(add_beside_maps())?, x.view([LEN])?.load_map(tile)?, to))
    };
    let with_maps = has_maps.then(with_maps).transpose()?;
    let launch = |sum: &mut Buffer<f32>| match &with_maps {
        Some((kernel, from, to)) => kernel.launch(Grid::covering(LEN), (&x, &y, sum, from, to)),
        None => plain.launch(Grid::covering(LEN), (&x, &y, sum)),
    };
    launch(&mut sum)?;
    let error = data::check(&sum, reference, tolerance)?;

    let bare_kernel = match &with_maps {
        Some((kernel, ..)) => BareKernel::load(kernel)?,
        None => BareKernel::load(&plain)?,
    };
    let bare_sum = data::poisoned(&device, LEN)?;
    let mut bare = bare_kernel.launcher(&device, [&x, &y, &bare_sum]);
    bare()?;
    data::check(&bare_sum, reference, tolerance)?;

    let sizes = [LEN, LAUNCHES, SAMPLES_PER_ROUND].map(|size| size.to_string());
    let python = (!has_maps).then(|| Python::start(include_str!("peers.py"), &sizes)).flatten();
    let mut peers = vec![("driver", round(&device, bare))];
    peers.extend(python.iter().flat_map(|python| [python.peer("torch"), python.peer("triton")]));
    let ours = round(&device, || Ok(launch(&mut sum)?));
    Ok(Measurement {
        device: device.name().into(),
        medians: alternate_for(TURNS, ours, peers)?,
        error,
        resources: None,
    })
}

/// With cudarc's memory and stream. Once it has made a stream, cudarc records an event for each use.
pub fn measure_cudarc(has_events: bool) -> Result<Measurement> {
    let context = CudaContext::new(0)?;
    let theirs = if has_events { context.new_stream()? } else { context.default_stream() };
    let device = Device::from_cudarc(&context)?;
    let (kernel, stream) = (device.load(add())?, device.stream_from_cudarc(&theirs)?);
    let function = context.load_module(kernel.ptx().into())?.load_function(kernel.name())?;
    let (host_x, host_y) = (data::normal(LEN, 0), data::normal(LEN, 1));
    let (x, y) = (theirs.clone_htod(&host_x)?, theirs.clone_htod(&host_y)?);
    let reference = |index: usize| f64::from(host_x[index]) + f64::from(host_y[index]);

    let ours = |sum: &mut CudaSlice<f32>| -> Result<()> {
        Ok(kernel.launch_on(&stream, Grid::covering(LEN), (&x, &y, sum))?)
    };
    let threads = kernel.block()[0];
    let (grid_dim, block_dim) = ((LEN as u32 / threads, 1, 1), (threads, 1, 1));
    let peer = |sum: &mut CudaSlice<f32>| -> Result<()> {
        let mut launch = theirs.launch_builder(&function);
        launch.arg(&x).arg(&LEN).arg(&y).arg(&LEN).arg(sum).arg(&LEN);
        // SAFETY: a slice is its address and its length.
        unsafe { launch.launch(LaunchConfig { grid_dim, block_dim, shared_mem_bytes: 0 }) }?;
        Ok(())
    };
    let checked = |launch: &dyn Fn(&mut CudaSlice<f32>) -> Result<()>| -> Result<_> {
        let mut sum = theirs.clone_htod(&[f32::NAN; LEN])?;
        launch(&mut sum)?;
        let seen = device.upload(&theirs.clone_dtoh(&sum)?)?;
        Ok((data::check(&seen, reference, f32::EPSILON.into())?, sum))
    };
    let ((error, mut sum), (_, mut other)) = (checked(&ours)?, checked(&peer)?);
    let peers = vec![("cudarc", round(&device, || peer(&mut other)))];
    let medians = alternate_for(TURNS, round(&device, || ours(&mut sum)), peers)?;
    Ok(Measurement { device: device.name().into(), medians, error, resources: None })
}

/// A plain call also finds its kernel and makes its tensor maps.
pub fn measure_product() -> Result<Measurement> {
    const SIDE: usize = 64;
    let device = Device::cuda(0)?;
    let (x, cublas) = (device.upload(&[bf16::ONE; SIDE * SIDE])?, Cublas::new(&device)?);
    let (mut y, mut theirs) = (device.zeros::<bf16>(x.len())?, device.zeros(x.len())?);
    let call = |y: &mut Buffer<bf16>| -> Result<()> {
        let x = x.view([SIDE; 2])?;
        Ok(ptx_kernels::matmul(x.clone(), x.transposed(), y.view_mut([SIDE; 2])?)?)
    };
    call(&mut y)?;
    let error = data::check_sample(&y, |_| SIDE as f64, 0.0, x.len())?;
    let peer = round(&device, || cublas.multiply([SIDE; 3], &x, &x, &mut theirs));
    let medians = alternate_for(TURNS, round(&device, || call(&mut y)), vec![("cublas", peer)])?;
    Ok(Measurement { device: device.name().into(), medians, error, resources: None })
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

/// A kernel with nothing between the caller and the driver.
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
        let mut map = [0u64; 16];
        move || {
            let words = slices.as_flattened_mut().as_mut_ptr();
            let mut pointers: [_; 8] = std::array::from_fn(|index| {
                if index < 6 { words.wrapping_add(index).cast() } else { map.as_mut_ptr().cast() }
            });
            // SAFETY: the three slices stay borrowed, and a kernel that takes maps does not use them.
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
