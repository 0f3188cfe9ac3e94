//! `softmax/TYPE/RxC`, and the same for the other operations on rows.

use crate::row::{Measurement, parse_sizes};
use crate::timing::{GpuTimer, alternate, gpu};
use crate::{Family, Result, data, peers};
use half::{bf16, f16};
use ptx_kernels::{CrossEntropyOptions, RowElement};
use ptx_kernels::{cross_entropy, layer_norm, log_softmax, rms_norm, softmax};
use ptx_runtime::Buffer;

const SOFTMAX_SHAPES: [&str; 4] = ["32768x4096", "4096x32768", "2048x131072", "1024x262144"];

pub const SOFTMAX: Family = Family {
    name: "softmax",
    description: "The softmax of each row of an R x C matrix.",
    listed: || listed(&SOFTMAX_SHAPES),
    measure: |segments| measure(Operation::Softmax, segments),
};

pub const LOG_SOFTMAX: Family = Family {
    name: "log_softmax",
    description: "The logarithm of the same.",
    listed: || listed(&["4096x50257"]),
    measure: |segments| measure(Operation::LogSoftmax, segments),
};

pub const RMS_NORM: Family = Family {
    name: "rmsnorm",
    description: "The RMS norm of each row of an R x C matrix, with a weight.",
    listed: || listed(&["32768x4096", "2048x131072"]),
    measure: |segments| measure(Operation::RmsNorm, segments),
};

pub const RESIDUAL_RMS_NORM: Family = Family {
    name: "residual_rmsnorm",
    description: "The same of a residual, to which the input is first added in place.",
    listed: || listed(&["32768x4096"]),
    measure: |segments| measure(Operation::ResidualRmsNorm, segments),
};

pub const LAYER_NORM: Family = Family {
    name: "layernorm",
    description: "The layer norm of each row, with a weight and a bias.",
    listed: || listed(&["32768x4096", "2048x131072"]),
    measure: |segments| measure(Operation::LayerNorm, segments),
};

pub const CROSS_ENTROPY: Family = Family {
    name: "cross_entropy",
    description: "The losses of R rows of C logits, and their gradient.",
    listed: || listed(&["4096x131072"]),
    measure: |segments| measure(Operation::CrossEntropy, segments),
};

const EPSILON: f32 = 1e-5;
/// The input repeats after this many rows, which spares the host drawing a gigabyte.
const PERIOD: usize = 7;

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    Softmax,
    LogSoftmax,
    RmsNorm,
    ResidualRmsNorm,
    LayerNorm,
    CrossEntropy,
}

impl Operation {
    /// One row of the output.
    fn reference(self, x: &[f64], weight: &[f64], target: usize) -> Vec<f64> {
        let mean_of =
            |f: &dyn Fn(f64) -> f64| x.iter().map(|&x| f(x)).sum::<f64>() / x.len() as f64;
        let normalised = |scale: f64, mean: f64| {
            let root = (mean_of(&|x| (scale * x - mean).powi(2)) + f64::from(EPSILON)).sqrt();
            x.iter().zip(weight).map(move |(x, weight)| (scale * x - mean) / root * weight)
        };
        let sum: f64 = x.iter().map(|x| x.exp()).sum();
        let probabilities = x.iter().map(|x| x.exp() / sum);
        match self {
            Self::Softmax => probabilities.collect(),
            Self::LogSoftmax => probabilities.map(f64::ln).collect(),
            Self::RmsNorm => normalised(1.0, 0.0).collect(),
            Self::ResidualRmsNorm => normalised(2.0, 0.0).collect(),
            Self::LayerNorm => {
                let biases = weight.iter().rev();
                normalised(1.0, mean_of(&|x| x)).zip(biases).map(|(x, bias)| x + bias).collect()
            }
            Self::CrossEntropy => {
                probabilities.enumerate().map(|(i, p)| p - f64::from(i == target)).collect()
            }
        }
    }

    /// The error is relative down to this. Only results that cancel nothing are exact far below 1.
    fn floor(self) -> f64 {
        let cancels = matches!(self, Self::LogSoftmax | Self::LayerNorm);
        if cancels { 1.0 } else { f16::MIN_POSITIVE.into() }
    }

    fn python(self, dtype: &str, [rows, width]: [usize; 2]) -> String {
        let rest = match self {
            Self::Softmax => "def run(): return x.softmax(-1)".into(),
            Self::RmsNorm => format!(
                "w = normal('{dtype}', {width})\n\
                 def run(): return F.rms_norm(x, [{width}], w, {EPSILON})"
            ),
            Self::LogSoftmax => "def run(): return x.log_softmax(-1)".into(),
            Self::ResidualRmsNorm => format!(
                "w, r = normal('{dtype}', {width}), torch.randn_like(x)\n\
                 def run(): return F.rms_norm(r.add_(x), [{width}], w, {EPSILON})"
            ),
            Self::LayerNorm => format!(
                "w, b = normal('{dtype}', {width}), normal('{dtype}', {width})\n\
                 def run(): return F.layer_norm(x, [{width}], w, b, {EPSILON})"
            ),
            Self::CrossEntropy => format!(
                "t = torch.randint({width}, [{rows}], device='cuda')\n\
                 loss = lambda x: F.cross_entropy(x, t, reduction='sum')\n\
                 def run(): return torch.func.grad_and_value(loss)(x)"
            ),
        };
        format!("x = normal('{dtype}', {rows}, {width})\n{rest}")
    }
}

fn listed(shapes: &[&str]) -> Vec<String> {
    shapes.iter().map(|shape| format!("bf16/{shape}")).collect()
}

fn measure(operation: Operation, segments: &[&str]) -> Result<Measurement> {
    let &[dtype, shape] = segments else { return Err("the id ends in TYPE/RxC".into()) };
    let shape = parse_sizes(shape)?;
    let python = operation.python(dtype, shape);
    match dtype {
        "f32" => contest(operation, shape, &python, |value| value, 1e-5),
        "f16" => contest(operation, shape, &python, f16::from_f32, 5e-4),
        "bf16" => contest(operation, shape, &python, bf16::from_f32, 4e-3),
        _ => Err("the type is f32, f16 or bf16".into()),
    }
}

fn contest<T: RowElement + Into<f64>>(
    operation: Operation,
    shape @ [rows, width]: [usize; 2],
    python: &str,
    round: fn(f32) -> T,
    tolerance: f64,
) -> Result<Measurement> {
    let device = gpu()?;
    let random = |len, seed| Vec::from_iter(data::normal(len, seed).into_iter().map(round));
    let (sample, weights) = (random(PERIOD * width, 0), random(width, 1));
    let (x, weight) = (data::repeated(&device, &sample, rows * width)?, device.upload(&weights)?);
    let target = |row: usize| row % PERIOD * width / PERIOD;
    let targets = device.upload(&Vec::from_iter((0..rows).map(|row| target(row) as i64)))?;
    let mut y = data::repeated(&device, &[round(f32::NAN)], rows * width)?;
    let mut losses = data::poisoned(&device, rows)?;
    let has_residual = operation == Operation::ResidualRmsNorm;
    // The checked run doubles the input, which rounds nothing.
    let mut residual =
        data::repeated(&device, &sample, if has_residual { rows * width } else { 0 })?;
    let bias = device.upload(&Vec::from_iter(weights.iter().copied().rev()))?;
    let mut run = |y: &mut Buffer<T>| {
        let (x, y) = (x.view(shape)?, y.view_mut(shape)?);
        match operation {
            Operation::Softmax => softmax(x, y),
            Operation::RmsNorm => rms_norm(x, None, &weight, EPSILON, y),
            Operation::LogSoftmax => log_softmax(x, y),
            Operation::ResidualRmsNorm => {
                rms_norm(x, Some(residual.view_mut(shape)?), &weight, EPSILON, y)
            }
            Operation::LayerNorm => layer_norm(x, None, &weight, Some(&bias), EPSILON, y),
            Operation::CrossEntropy => {
                cross_entropy(x, &targets, CrossEntropyOptions::default(), &mut losses, Some(y))
            }
        }
    };

    run(&mut y)?;
    let widen = |values: &[T]| Vec::from_iter(values.iter().map(|&value| value.into()));
    let mut error = 0.0f64;
    // The first rows, some in the middle, and the last.
    for row in [0, rows / 2, rows.saturating_sub(2)].into_iter().flat_map(|row| (row..rows).take(2))
    {
        let input = widen(&sample[row % PERIOD * width..][..width]);
        let expected = operation.reference(&input, &widen(&weights), target(row));
        let actual = widen(&y.slice(row * width..(row + 1) * width)?.to_vec()?);
        error = error.max(relative_error(&actual, &expected, operation.floor(), tolerance)?);
    }

    let timer = GpuTimer::new(&device)?;
    let traffic = if has_residual { 4 } else { 2 } * rows * width * size_of::<T>();
    let mut peers = peers::memcpy_and_torch(&device, &timer, traffic, python)?;
    if operation == Operation::Softmax && SOFTMAX_SHAPES.contains(&&*format!("{rows}x{width}")) {
        peers.extend(peers::torch("triton", python));
    }
    let medians = alternate(timer.round(|| run(&mut y)), peers)?;
    Ok(Measurement { device: device.name().into(), medians, error, resources: None })
}

fn relative_error(actual: &[f64], expected: &[f64], floor: f64, tolerance: f64) -> Result<f64> {
    actual.iter().zip(expected).try_fold(0.0f64, |largest, (value, wanted)| {
        match (value - wanted).abs() / wanted.abs().max(floor) {
            error if error <= tolerance => Ok(largest.max(error)),
            _ => Err(format!("wrong result: {value}, not {wanted}").into()),
        }
    })
}
