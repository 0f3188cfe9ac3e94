//! `transpose/TYPE/RxC` and `stencil/f32/RxCxSTEPS`.

use crate::row::{Measurement, parse_sizes};
use crate::timing::{GpuTimer, alternate, gpu};
use crate::{Family, Result, data, peers};
use ptx_dsl::prelude::*;
use ptx_kernels::{Boundary, MapElement, Neighbours, Stencil, StencilOptions, transpose};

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

/// The input repeats after this many elements: a prime, so that it is never in step with a row.
const PERIOD: usize = 100_003;

fn measure_transpose(segments: &[&str]) -> Result<Measurement> {
    let &[dtype, sizes] = segments else { return Err("the id is transpose/TYPE/RxC".into()) };
    match dtype {
        "f32" => transpose_as(dtype, parse_sizes(sizes)?, |value| value),
        "f16" => transpose_as(dtype, parse_sizes(sizes)?, f16::from_f32),
        "bf16" => transpose_as(dtype, parse_sizes(sizes)?, bf16::from_f32),
        _ => Err("the type is f32, f16 or bf16".into()),
    }
}

fn transpose_as<T: MapElement + Into<f64>>(
    dtype: &str,
    [rows, columns]: [usize; 2],
    narrow: fn(f32) -> T,
) -> Result<Measurement> {
    let (device, len) = (gpu()?, rows * columns);
    let sample = Vec::from_iter(data::normal(PERIOD, 0).into_iter().map(narrow));
    let x = data::repeated(&device, &sample, len)?;
    let mut y = data::repeated(&device, &[narrow(f32::NAN)], len)?;
    transpose(x.view([rows, columns])?, y.view_mut([columns, rows])?)?;
    let reference = |i: usize| sample[(i % rows * columns + i / rows) % PERIOD].into();
    let error = data::check_sample(&y, reference, 0.0, 1 << 20)?;

    let timer = GpuTimer::new(&device)?;
    let ours = timer.round(|| transpose(x.view([rows, columns])?, y.view_mut([columns, rows])?));
    let source = format!(
        "x = normal('{dtype}', {rows}, {columns})\n\
         def run(): return x.t().clone(memory_format=torch.contiguous_format)"
    );
    let peers = peers::memcpy_and_torch(&device, &timer, 2 * len * size_of::<T>(), &source)?;
    let medians = alternate(ours, peers)?;
    Ok(Measurement { device: device.name().into(), medians, error, resources: None })
}

#[device]
fn mean(n: Neighbours<f32>) -> f32 {
    0.2 * (n.at(0, 0) + n.at(-1, 0) + n.at(1, 0) + n.at(0, -1) + n.at(0, 1))
}

/// One cell's last value, from the patch that it depends on.
fn mean_reference(sample: &[f32], [rows, columns, steps]: [usize; 3], index: usize) -> f64 {
    let near = |at: usize, len: usize| at.saturating_sub(steps)..(at + steps + 1).min(len);
    let (row, column) = (index / columns, index % columns);
    let (down, across) = (near(row, rows), near(column, columns));
    let patch_row =
        |r: usize| across.clone().map(|c| sample[(r * columns + c) % PERIOD].into()).collect();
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
    let (device, shape) = (gpu()?, [rows, columns]);
    let (sample, len) = (data::normal(PERIOD, 0), rows * columns);
    let (x, mut y) = (data::repeated(&device, &sample, len)?, data::poisoned(&device, len)?);
    let plan = Stencil::new(
        &device,
        StencilOptions { radius: 1, boundary: Boundary::Fixed, steps },
        mean,
    )?;
    let (stream, mut workspace) =
        (device.default_stream(), device.scratch(plan.workspace_bytes(shape))?);
    plan.run(&stream, x.view(shape)?, y.view_mut(shape)?, &mut workspace)?;
    let error = data::check_sample(&y, |i| mean_reference(&sample, sizes, i), 1e-5, 1 << 12)?;

    let timer = GpuTimer::new(&device)?;
    let ours =
        timer.round(|| plan.run(&stream, x.view(shape)?, y.view_mut(shape)?, &mut workspace));
    let source = format!("x, steps = normal('f32', {rows}, {columns}), {steps}{TORCH_STEPS}");
    let medians = alternate(ours, peers::memcpy_and_torch(&device, &timer, 8 * len, &source)?)?;
    Ok(Measurement { device: device.name().into(), medians, error, resources: None })
}
