//! `silu(gate) * up` as one candle op, on candle's own memory and stream.

use candle_core::cuda::cudarc::driver::CudaView;
use candle_core::{CpuStorage, CudaDevice, CudaStorage, CustomOp2, Layout, Shape, Tensor};
use candle_core::{Error, Result, bail};
use ptx_dsl::prelude::*;
use ptx_runtime::{Device, Grid, LoadedKernel, Stream};

#[kernel(block = 256)]
fn swiglu(gate: &[f32], up: &[f32], out: &mut [f32]) {
    let i = global_index();
    if i < out.len() {
        out[i] = gate[i] / (1.0 + (-gate[i]).exp()) * up[i];
    }
}

/// The op for one of candle's devices. Making it compiles the kernel, so keep it.
struct SwiGlu {
    device: CudaDevice,
    stream: Stream,
    kernel: LoadedKernel<(&'static [f32], &'static [f32], &'static mut [f32])>,
}

impl SwiGlu {
    fn new(candle: &CudaDevice) -> std::result::Result<Self, ptx_runtime::Error> {
        let stream = candle.cuda_stream();
        let device = Device::from_cudarc(stream.context())?;
        let (stream, kernel) = (device.stream_from_cudarc(&stream)?, device.load(swiglu())?);
        Ok(Self { device: candle.clone(), stream, kernel })
    }
}

fn elements<'a>(storage: &'a CudaStorage, layout: &Layout) -> Result<CudaView<'a, f32>> {
    let Some((start, end)) = layout.contiguous_offsets() else {
        bail!("swiglu needs contiguous tensors")
    };
    Ok(storage.as_cuda_slice()?.slice(start..end))
}

impl CustomOp2 for SwiGlu {
    fn name(&self) -> &'static str {
        "swiglu"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        bail!("swiglu needs tensors on the GPU")
    }

    fn cuda_fwd(
        &self,
        gate: &CudaStorage,
        gate_layout: &Layout,
        up: &CudaStorage,
        up_layout: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        let shape = gate_layout.shape();
        if shape != up_layout.shape() {
            bail!("swiglu needs equal shapes, not {shape:?} and {:?}", up_layout.shape())
        }
        let (gate, up) = (elements(gate, gate_layout)?, elements(up, up_layout)?);
        // SAFETY: the kernel writes every element.
        let mut out = unsafe { self.device.alloc::<f32>(gate.len())? };
        let grid = Grid::covering(gate.len()).allow_empty();
        self.kernel.launch_on(&self.stream, grid, (&gate, &up, &mut out)).map_err(Error::wrap)?;
        Ok((CudaStorage::wrap_cuda_slice(out, self.device.clone()), shape.clone()))
    }
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let device = candle_core::Device::new_cuda(0)?;
    let op = SwiGlu::new(device.as_cuda_device()?)?;

    // The halves of one tensor, so that the second starts at an offset.
    let both = Tensor::randn(0f32, 3.0, (2, 777, 1000), &device)?;
    let (gate, up) = (both.get(0)?, both.get(1)?);
    let ours = gate.apply_op2_no_bwd(&up, &op)?.flatten_all()?.to_vec1::<f32>()?;
    let candles = (gate.silu()? * &up)?.flatten_all()?.to_vec1::<f32>()?;
    // candle knows nothing of the kernel's checks, so a failed one would show here.
    op.stream.synchronize()?;

    assert_eq!(ours.len(), candles.len());
    for (at, (ours, candles)) in ours.iter().zip(&candles).enumerate() {
        assert!((ours - candles).abs() <= 1e-6 * candles.abs(), "{ours} is not {candles}, at {at}");
    }
    assert!(gate.t()?.apply_op2_no_bwd(&up.t()?, &op).is_err(), "a transposed tensor is refused");
    println!("All {} results are within a millionth of candle's own.", ours.len());
    Ok(())
}
