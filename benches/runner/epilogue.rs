//! `epilogue/FORM/ROWSxCOLUMNS`: one form of the example `epilogue`, beside the staged form.

#[path = "../../examples/epilogue/forms.rs"]
mod forms;
#[path = "../../examples/epilogue/kernels.rs"]
mod kernels;

use crate::row::{Measurement, parse_sizes};
use crate::timing::{GpuTimer, alternate};
use crate::{Family, Result, data};
use forms::Form;
use half::bf16;
use ptx_runtime::Device;

pub const FAMILY: Family = Family {
    name: "epilogue",
    description: "A `bf16` product of depth 64, whose time is mostly that of storing a result of that \
                  many rows and columns, in each of the ways of `examples/epilogue`. `staged` is the \
                  way that every target has; `memset` only writes as many bytes.",
    listed: || Form::ALL.iter().map(|form| format!("{}/16384x16384", form.name())).collect(),
    measure,
};

fn measure(segments: &[&str]) -> Result<Measurement> {
    let [name, sizes] = segments else { return Err("the id is epilogue/FORM/ROWSxCOLUMNS".into()) };
    let form = Form::ALL.into_iter().find(|form| form.name() == *name);
    let form = form.ok_or("there is no such form; see --list")?;
    let [rows, columns] = parse_sizes(sizes)?;

    let device = Device::cuda(0)?;
    let [queries, keys] = [(rows, 0), (columns, 1)].map(|(count, seed)| {
        Vec::from_iter(data::normal(count * kernels::DEPTH, seed).into_iter().map(bf16::from_f32))
    });
    let factors = [&device.upload(&queries)?, &device.upload(&keys)?];
    let mut scores = device.upload(&vec![bf16::NAN; rows * columns])?;
    form.prepare(&device, factors, &mut scores)?()?;
    let reference = |index| forms::reference(&queries, &keys, index);
    let error = data::check_sample(&scores, reference, 0.004, 100_000)?;

    let (mut staged, mut zeroed) =
        (device.zeros(scores.len())?, device.zeros::<bf16>(scores.len())?);
    let timer = GpuTimer::new(&device)?;
    let ours = timer.round(form.prepare(&device, factors, &mut scores)?);
    let mut peers = vec![("memset", timer.round(|| zeroed.zero()))];
    if form != Form::Staged {
        peers.push(("staged", timer.round(Form::Staged.prepare(&device, factors, &mut staged)?)));
    }
    let medians = alternate(ours, peers)?;
    Ok(Measurement { device: device.name().into(), medians, error, resources: None })
}
