//! Two peers that many rows have: the driver's copy, and PyTorch.

use crate::Result;
use crate::python::Python;
use crate::timing::{FLUSH_BYTES, GpuTimer, Round, SAMPLES_PER_ROUND};
use ptx_runtime::Device;
use std::rc::Rc;

pub type Peer<'a> = (&'static str, Round<'a>);

thread_local! {
    /// One process serves all of a thread's rows, since importing PyTorch takes seconds.
    static PYTORCH: Option<Rc<Python>> = {
        let numbers = [FLUSH_BYTES, SAMPLES_PER_ROUND, std::process::id() as usize];
        let arguments = numbers.map(|number| number.to_string());
        Python::start(include_str!("peers.py"), &arguments).map(Rc::new)
    };
}

/// `memcpy` for a job that reads and writes `traffic` bytes in all, and PyTorch's `run()`.
///
/// `source` is Python that makes the inputs and defines `run`. It can use `F` and all that peers.py
/// defines, such as `normal("bf16", rows, columns)`. `torch.compile(run)` is a peer too, unless `PTX_BENCH_COMPILE=0`.
pub fn memcpy_and_torch<'a>(
    device: &Device,
    timer: &'a GpuTimer,
    traffic: usize,
    source: &str,
) -> Result<Vec<Peer<'a>>> {
    let mut peers = vec![memcpy(device, timer, traffic.div_ceil(2))?];
    peers.extend(torch("torch", source));
    if std::env::var_os("PTX_BENCH_COMPILE").is_none_or(|value| value != "0") {
        peers.extend(torch("compile", source));
    }
    Ok(peers)
}

fn memcpy<'a>(device: &Device, timer: &'a GpuTimer, bytes: usize) -> Result<Peer<'a>> {
    let sample = crate::data::normal(1 << 16, 0);
    let source = crate::data::repeated::<u8>(device, bytemuck::cast_slice(&sample), bytes)?;
    let mut destination = device.zeros::<u8>(bytes)?;
    Ok(("memcpy", timer.round(move || destination.copy_from(&source))))
}

/// `torch`, `cublas` or `cudnn`, which time `run()`; `compile`; or `triton`, a softmax of the source's `x`.
pub fn torch(name: &'static str, source: &str) -> Option<Peer<'static>> {
    let python = PYTORCH.with(Clone::clone)?;
    let request = serde_json::json!([name, source]).to_string();
    Some((name, Box::new(move || python.round(&request))))
}
