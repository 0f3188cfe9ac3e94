//! `map/copy/TYPE/N`, `map/add/TYPE/N`, `sum/TYPE/N` and the other one-dimensional operations of
//! `ptx-kernels`. `N+K` starts the inputs `K` elements into their buffer.

use crate::row::{Measurement, parse_sizes};
use crate::timing::{GpuTimer, alternate, gpu};
use crate::{Family, Result, data, peers};
use ptx_dsl::Staged;
use ptx_dsl::prelude::*;
use ptx_kernels::{Reducible, operator};
use ptx_runtime::Buffer;

pub const MAP: Family = Family {
    name: "map",
    description: "`ptx_kernels::copy`, and `map` with the sum of two inputs, of that many elements. \
                  With `+1`, the inputs start one element past where the output does.",
    listed: || {
        ["copy/f32/268435456", "copy/f32/268435456+1", "add/f32/268435456"].map(String::from).into()
    },
    measure: |segments| match segments {
        ["copy", rest @ ..] => measure(Operation::Copy, rest),
        ["add", rest @ ..] => measure(Operation::Add, rest),
        _ => Err("the id is map/copy/TYPE/N or map/add/TYPE/N".into()),
    },
};

pub const SUM: Family = Family {
    name: "sum",
    description: "`ptx_kernels::sum` of that many elements. `memcpy` copies half of them.",
    listed: || vec!["f32/268435456".into()],
    measure: |segments| measure(Operation::Sum, segments),
};

pub const MINIMUM: Family = Family {
    name: "minimum",
    description: "The same for `ptx_kernels::minimum`.",
    listed: || vec!["bf16/268435456".into()],
    measure: |segments| measure(Operation::Minimum, segments),
};

pub const MAXIMUM: Family = Family {
    name: "maximum",
    description: "The same for `ptx_kernels::maximum`.",
    listed: || vec!["f32/268435456".into()],
    measure: |segments| measure(Operation::Maximum, segments),
};

pub const SCAN: Family = Family {
    name: "scan",
    description: "`ptx_kernels::inclusive_scan` with addition, of that many elements.",
    listed: || vec!["f32/268435456".into()],
    measure: |segments| measure(Operation::Scan, segments),
};

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    Copy,
    Add,
    Sum,
    Minimum,
    Maximum,
    Scan,
}

/// The input repeats after this prime number of elements, so that the host need not draw them all.
const PERIOD: usize = 1_000_003;

struct Case<'a> {
    operation: Operation,
    dtype: &'a str,
    len: usize,
    offset: usize,
}

fn measure(operation: Operation, segments: &[&str]) -> Result<Measurement> {
    let [dtype, size] = *segments else { return Err("the id ends in TYPE/N or TYPE/N+K".into()) };
    let (len, offset) = size.split_once('+').unwrap_or((size, "0"));
    let case = Case { operation, dtype, len: parse_sizes::<1>(len)?[0], offset: offset.parse()? };
    match dtype {
        "f32" => case.measure(|x| x, 2e-3),
        "bf16" => case.measure(bf16::from_f32, 8e-3),
        "f16" => case.measure(f16::from_f32, 2e-3),
        _ => Err("the type is f32, f16 or bf16".into()),
    }
}

/// Their mean is so near zero that many periods of them add up to less than `f16` can hold.
fn centred(len: usize) -> Vec<f32> {
    let values = data::normal(len, 0);
    let mean = values.iter().map(|&value| f64::from(value)).sum::<f64>() / PERIOD as f64;
    values.into_iter().map(|value| value - mean as f32).collect()
}

#[device]
fn add<T: Number>(a: T, b: T) -> T {
    a + b
}

impl Case<'_> {
    fn measure<T: Reducible + Into<f64>>(
        &self,
        narrow: fn(f32) -> T,
        tolerance: f64,
    ) -> Result<Measurement> {
        let (device, &Self { operation, dtype, len, offset }) = (gpu()?, self);
        let period = Vec::from_iter(centred(PERIOD.min(len)).into_iter().map(narrow));
        let place = || -> Result<Buffer<T>> {
            let mut buffer = device.zeros(offset + len)?;
            buffer.slice_mut(offset..)?.copy_from(&data::repeated(&device, &period, len)?)?;
            Ok(buffer)
        };
        let (a, b) = (place()?, place()?);
        let (a, b) = (a.slice(offset..)?, b.slice(offset..)?);
        let reduces = matches!(operation, Operation::Sum | Operation::Minimum | Operation::Maximum);
        let mut y = data::repeated(&device, &[narrow(f32::NAN)], if reduces { 1 } else { len })?;
        let run = |y: &mut Buffer<T>| match operation {
            Operation::Copy => ptx_kernels::copy(&a, y),
            Operation::Add => ptx_kernels::map(add::<Staged<T>>, (&a, &b), y),
            Operation::Sum => ptx_kernels::sum(&a, y),
            Operation::Minimum => ptx_kernels::minimum(&a, y),
            Operation::Maximum => ptx_kernels::maximum(&a, y),
            Operation::Scan => ptx_kernels::inclusive_scan(operator::add(), &a, y),
        };
        run(&mut y)?;
        let error = self.check(&y, &period, tolerance)?;

        let (arrays, call) = match operation {
            Operation::Copy => (2, "y.copy_(a)"),
            Operation::Add => (3, "a + b"),
            Operation::Sum => (1, "a.sum()"),
            Operation::Minimum => (1, "a.min()"),
            Operation::Maximum => (1, "a.max()"),
            Operation::Scan => (2, "a.cumsum(0)"),
        };
        let source = format!(
            "a, b = (normal('{dtype}', {offset} + {len})[{offset}:] for _ in range(2))\n\
             y = normal('{dtype}', {len})\n\
             def run(): return {call}"
        );
        let timer = GpuTimer::new(&device)?;
        let peers =
            peers::memcpy_and_torch(&device, &timer, arrays * len * size_of::<T>(), &source)?;
        let medians = alternate(timer.round(|| run(&mut y)), peers)?;
        Ok(Measurement { device: device.name().into(), medians, error, resources: None })
    }

    /// Checks both ends of the output, and stretches all through it.
    fn check<T: Reducible + Into<f64>>(
        &self,
        y: &Buffer<T>,
        period: &[T],
        tolerance: f64,
    ) -> Result<f64> {
        const STRETCH: usize = 4096;
        let mut sums = vec![0.0];
        period.iter().for_each(|&value| sums.push(sums[sums.len() - 1] + value.into()));
        let cycle = period.len();
        let sum_of = |len: usize| (len / cycle) as f64 * sums[cycle] + sums[len % cycle];
        let values = || period.iter().map(|&value| value.into());
        let reference = |index: usize| match self.operation {
            Operation::Copy => period[index % cycle].into(),
            Operation::Add => 2.0 * period[index % cycle].into(),
            Operation::Sum => sum_of(self.len),
            Operation::Minimum => values().fold(f64::INFINITY, f64::min),
            Operation::Maximum => values().fold(f64::NEG_INFINITY, f64::max),
            Operation::Scan => sum_of(index + 1),
        };
        let is_exact = !matches!(self.operation, Operation::Sum | Operation::Scan);
        // A total near zero has passed through partial sums the size of the root of the length.
        let tolerance = if is_exact { 0.0 } else { tolerance + 1e-6 * (self.len as f64).sqrt() };
        let mut stretch = y.device().zeros::<T>(STRETCH.min(y.len()))?;
        let (len, mut largest) = (stretch.len(), 0.0f64);
        for start in (0..=64).map(|step| (y.len() - len) * step / 64) {
            stretch.copy_from(&y.slice(start..start + len)?)?;
            let error = data::check_sample(&stretch, |i| reference(start + i), tolerance, len)?;
            largest = largest.max(error);
        }
        Ok(largest)
    }
}
