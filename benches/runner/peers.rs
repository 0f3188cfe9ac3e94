//! The peers of the memory-bound rows: the driver's copy, and PyTorch.

use crate::Result;
use crate::python::Python;
use crate::timing::{FLUSH_BYTES, GpuTimer, Round, SAMPLES_PER_ROUND};
use ptx_runtime::Device;
use std::rc::Rc;

type Peer<'a> = (&'static str, Round<'a>);

thread_local! {
    /// One process serves every row, since importing PyTorch takes seconds.
    static PYTORCH: Option<Rc<Python>> = {
        let arguments = [FLUSH_BYTES, SAMPLES_PER_ROUND].map(|number| number.to_string());
        Python::start(include_str!("peers.py"), &arguments).map(Rc::new)
    };
}

/// `memcpy` for a job that reads and writes `traffic` bytes in all, and PyTorch's `run()`.
///
/// `source` is Python that makes the inputs and defines `run`. It can use `torch`, `F` and
/// `normal("bf16", rows, columns)`. With `PTX_BENCH_COMPILE=1`, `torch.compile(run)` is a peer too.
pub fn memcpy_and_torch<'a>(
    device: &Device,
    timer: &'a GpuTimer,
    traffic: usize,
    source: &str,
) -> Result<Vec<Peer<'a>>> {
    let mut peers = vec![memcpy(device, timer, traffic.div_ceil(2))?];
    peers.extend(torch("torch", source));
    if std::env::var_os("PTX_BENCH_COMPILE").is_some_and(|value| value == "1") {
        peers.extend(torch("compile", source));
    }
    Ok(peers)
}

fn memcpy<'a>(device: &Device, timer: &'a GpuTimer, bytes: usize) -> Result<Peer<'a>> {
    // Repeating a sample is quicker than drawing a gigabyte, and draws as much power.
    let sample: Vec<u8> = bytemuck::cast_slice(&crate::data::normal(1 << 16, 0)).to_vec();
    let source = device.upload(&sample.repeat(bytes.div_ceil(sample.len()))[..bytes])?;
    let mut destination = device.zeros::<u8>(bytes)?;
    Ok(("memcpy", timer.round(move || destination.copy_from(&source))))
}

fn torch(name: &'static str, source: &str) -> Option<Peer<'static>> {
    let python = PYTORCH.with(Clone::clone)?;
    let request = serde_json::json!([name, source]).to_string();
    Some((name, Box::new(move || python.round(&request))))
}
