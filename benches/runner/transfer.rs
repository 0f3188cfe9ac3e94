//! `transfer/DIRECTION/N`: N bytes over the bus, to or from pinned memory.

use crate::row::{Measurement, parse_sizes};
use crate::timing::{GpuTimer, alternate, gpu};
use crate::{Family, Result, data, peers};

pub const FAMILY: Family = Family {
    name: "transfer",
    description: "A copy between a buffer and pinned host memory, beside the same in PyTorch.",
    listed: || ["to_device", "to_host"].map(|direction| format!("{direction}/268435456")).into(),
    measure,
};

fn measure(segments: &[&str]) -> Result<Measurement> {
    let &[direction @ ("to_device" | "to_host"), bytes] = segments else {
        return Err("the id is transfer/to_device/N or transfer/to_host/N".into());
    };
    let (device, len) = (gpu()?, parse_sizes::<1>(bytes)?[0] / size_of::<f32>());
    let sample = data::normal(100_003, 0);
    let (mut buffer, mut pinned) = (data::poisoned(&device, len)?, device.pinned(len)?);
    data::repeated(&device, &sample, len)?.copy_to_pinned(&mut pinned, 0)?;
    buffer.copy_from_pinned(&pinned, 0)?;
    let error = data::check(&buffer, |index| sample[index % sample.len()].into(), 0.0)?;

    let (timer, is_upload) = (GpuTimer::new(&device)?, direction == "to_device");
    let ours = timer.round(|| {
        if is_upload {
            buffer.copy_from_pinned(&pinned, 0)
        } else {
            buffer.copy_to_pinned(&mut pinned, 0)
        }
    });
    let source = format!(
        "x = normal('f32', {len})\nhost = x.cpu().pin_memory()\ndef run(): {}, non_blocking=True)",
        if is_upload { "x.copy_(host" } else { "host.copy_(x" }
    );
    let medians = alternate(ours, Vec::from_iter(peers::torch("torch", &source)))?;
    Ok(Measurement { device: device.name().into(), medians, error, resources: None })
}
