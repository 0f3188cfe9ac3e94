//! `copy/KERNEL/BYTES`: a kernel that copies a buffer, beside the driver's own copy.

mod kernels;

use crate::row::{Measurement, parse_sizes};
use crate::timing::{GpuTimer, alternate};
use crate::{Family, Result, data};
use kernels::KERNELS;
use ptx_runtime::{Buffer, Device, Error};

pub const FAMILY: Family = Family {
    name: "copy",
    description: "A kernel copies one buffer of that many bytes to another. `memcpy` is the \
                  driver's device-to-device copy.",
    listed: || KERNELS.iter().map(|(name, _)| format!("{name}/{}", 1 << 30)).collect(),
    measure,
};

/// Puts one copy on the default stream.
type Launch<'a> = Box<dyn FnMut() -> std::result::Result<(), Error> + 'a>;

/// Loads a kernel and makes what it needs to copy the first buffer to the second.
type Prepare = for<'a> fn(&Device, &'a Buffer<f32>, &'a mut Buffer<f32>) -> Result<Launch<'a>>;

fn measure(segments: &[&str]) -> Result<Measurement> {
    let [name, bytes] = segments else { return Err("the id is copy/KERNEL/BYTES".into()) };
    let kernel = KERNELS.iter().find(|(known, _)| known == name);
    let (_, prepare) = kernel.ok_or("there is no such kernel; see --list")?;
    let [bytes] = parse_sizes(bytes)?;
    if !bytes.is_multiple_of(16) {
        return Err("the size must be a multiple of 16 bytes".into());
    }

    let device = Device::cuda(0)?;
    let input = data::normal(bytes / size_of::<f32>(), 0);
    let source = device.upload(&input)?;
    let mut output = data::poisoned(&device, input.len())?;
    prepare(&device, &source, &mut output)?()?;
    let error = data::check(&output, |index| input[index].into(), 0.0)?;

    let mut peer_output = device.zeros(input.len())?;
    let timer = GpuTimer::new(&device)?;
    let ours = timer.round(prepare(&device, &source, &mut output)?);
    let memcpy = timer.round(|| peer_output.copy_from(&source));
    let medians = alternate(ours, vec![("memcpy", memcpy)])?;
    Ok(Measurement { device: device.name().into(), medians, error, resources: None })
}
