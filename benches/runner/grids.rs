//! `transpose/f32/RxC` and `stencil/f32/RxCxSTEPS`.

use crate::row::{Measurement, parse_sizes};
use crate::timing::{GpuTimer, alternate};
use crate::{Family, Result, data, peers};
use ptx_dsl::prelude::*;
use ptx_kernels::{Boundary, Neighbours, Stencil, StencilOptions, transpose};
use ptx_runtime::Device;

pub const TRANSPOSE: Family = Family {
    name: "transpose",
    description: "The transpose of a row-major matrix.",
    listed: || vec!["f32/16384x16384".into()],
    measure: measure_transpose,
};

pub const STENCIL: Family = Family {
    name: "stencil",
    description: "That many steps of a five-point mean, with fixed edges. `memcpy` copies the grid once.",
    listed: || vec!["f32/16384x16384x8".into()],
    measure: measure_stencil,
};

/// Repeats a sample, whose length is a prime so that it is never in step with a row.
fn input(len: usize) -> Vec<f32> {
    let sample = data::normal(100_003, 0);
    let mut values = sample.repeat(len.div_ceil(sample.len()));
    values.truncate(len);
    values
}

fn measure_transpose(segments: &[&str]) -> Result<Measurement> {
    let ["f32", sizes] = segments else { return Err("the id is transpose/f32/RxC".into()) };
    let [rows, columns] = parse_sizes(sizes)?;
    let device = Device::cuda(0)?;
    let input = input(rows * columns);
    let (x, mut y) = (device.upload(&input)?, data::poisoned(&device, input.len())?);
    transpose(x.view([rows, columns])?, y.view_mut([columns, rows])?)?;
    let error =
        data::check_sample(&y, |i| input[i % rows * columns + i / rows].into(), 0.0, 1 << 20)?;

    let timer = GpuTimer::new(&device)?;
    let ours = timer.round(|| transpose(x.view([rows, columns])?, y.view_mut([columns, rows])?));
    let source =
        format!("x = normal('f32', {rows}, {columns})\ndef run(): return x.t().contiguous()");
    let medians =
        alternate(ours, peers::memcpy_and_torch(&device, &timer, 8 * input.len(), &source)?)?;
    Ok(Measurement { device: device.name().into(), medians, error, resources: None })
}

#[device]
fn mean(n: Neighbours<f32>) -> f32 {
    0.2 * (n.at(0, 0) + n.at(-1, 0) + n.at(1, 0) + n.at(0, -1) + n.at(0, 1))
}

/// One cell's last value, from the patch that it depends on.
fn mean_reference(input: &[f32], [rows, columns, steps]: [usize; 3], index: usize) -> f64 {
    let near = |at: usize, len: usize| at.saturating_sub(steps)..(at + steps + 1).min(len);
    let (row, column) = (index / columns, index % columns);
    let (down, across) = (near(row, rows), near(column, columns));
    let patch_row =
        |r: usize| input[r * columns..][across.clone()].iter().map(|&v| v.into()).collect();
    let mut patch: Vec<Vec<f64>> = down.clone().map(patch_row).collect();
    for _ in 0..steps {
        let old = patch.clone();
        for r in 1..down.len() - 1 {
            for c in 1..across.len() - 1 {
                patch[r][c] = 0.2
                    * (old[r][c] + old[r - 1][c] + old[r + 1][c] + old[r][c - 1] + old[r][c + 1]);
            }
        }
    }
    patch[row - down.start][column - across.start]
}

const TORCH_STEPS: &str = "
def run():
    a = x
    for _ in range(steps):
        b = a.clone()
        b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])
        a = b
    return a";

fn measure_stencil(segments: &[&str]) -> Result<Measurement> {
    let ["f32", sizes] = segments else { return Err("the id is stencil/f32/RxCxSTEPS".into()) };
    let sizes @ [rows, columns, steps] = parse_sizes(sizes)?;
    let (device, shape) = (Device::cuda(0)?, [rows, columns]);
    let input = input(rows * columns);
    let (x, mut y) = (device.upload(&input)?, data::poisoned(&device, input.len())?);
    let plan = Stencil::new(
        &device,
        StencilOptions { radius: 1, boundary: Boundary::Fixed, steps },
        mean,
    )?;
    let (stream, mut workspace) =
        (device.default_stream(), device.scratch(plan.workspace_bytes(shape))?);
    plan.run(&stream, x.view(shape)?, y.view_mut(shape)?, &mut workspace)?;
    let error = data::check_sample(&y, |i| mean_reference(&input, sizes, i), 1e-5, 1 << 12)?;

    let timer = GpuTimer::new(&device)?;
    let ours =
        timer.round(|| plan.run(&stream, x.view(shape)?, y.view_mut(shape)?, &mut workspace));
    let source = format!("x, steps = normal('f32', {rows}, {columns}), {steps}{TORCH_STEPS}");
    let medians =
        alternate(ours, peers::memcpy_and_torch(&device, &timer, 8 * input.len(), &source)?)?;
    Ok(Measurement { device: device.name().into(), medians, error, resources: None })
}
