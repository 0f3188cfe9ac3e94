//! Softmax, the norms and cross-entropy.

use super::{assert_close, normal, other_targets, refusal, seeds};
use crate::support::{device, printed_by};
use half::{bf16, f16};
use ptx_kernels::{
    CrossEntropyOptions, RmsNorm, RowElement, Softmax, cross_entropy, layer_norm, log_softmax,
    rms_norm, softmax,
};
use ptx_runtime::access::{Exclusive, Shared};
use ptx_runtime::{Buffer, Device, Error, Strided};

const EPSILON: f32 = 1e-5;
/// What lies around the rows, and must stay.
const GUARD: f32 = 77.0;

trait Real: RowElement + Into<f64> {
    const TOLERANCE: f64;
    const ROUND: fn(f32) -> Self;
}

impl Real for f32 {
    const TOLERANCE: f64 = 1e-5;
    const ROUND: fn(f32) -> Self = |value| value;
}

impl Real for f16 {
    const TOLERANCE: f64 = 5e-4;
    const ROUND: fn(f32) -> Self = f16::from_f32;
}

impl Real for bf16 {
    const TOLERANCE: f64 = 4e-3;
    const ROUND: fn(f32) -> Self = bf16::from_f32;
}

/// Rows in a buffer, with `gap` guards before each.
struct Matrix<T> {
    buffer: Buffer<T>,
    shape: [usize; 2],
    gap: usize,
}

impl<T: Real> Matrix<T> {
    fn new(device: &Device, shape: [usize; 2], gap: usize, values: &[f32]) -> Result<Self, Error> {
        let [rows, width] = shape;
        let row = |row: usize| [&vec![GUARD; gap], &values[row * width..][..width]].concat();
        let all = (0..rows).flat_map(row).chain(vec![GUARD; gap]).map(T::ROUND);
        Ok(Self { buffer: device.upload(&Vec::from_iter(all))?, shape, gap })
    }

    /// The shape and strides of a view that has the guards too.
    fn padded(&self) -> ([usize; 2], [usize; 2]) {
        let [rows, width] = self.shape;
        ([rows, self.gap + width], [self.gap + width, 1])
    }

    fn view(&self) -> Result<Strided<T, 2, Shared<'_>>, Error> {
        let (shape, strides) = self.padded();
        Ok(self.buffer.view_strided(shape, strides)?.split_at(1, self.gap)?.1)
    }

    fn view_mut(&mut self) -> Result<Strided<T, 2, Exclusive<'_>>, Error> {
        let (shape, strides) = self.padded();
        Ok(self.buffer.view_strided_mut(shape, strides)?.split_at(1, self.gap)?.1)
    }

    fn rows(&self) -> Result<Vec<Vec<f64>>, Error> {
        let all: Vec<f64> = self.buffer.to_vec()?.into_iter().map(Into::into).collect();
        let ([rows, pitch], _) = self.padded();
        for row in 0..=rows {
            assert_eq!(all[row * pitch..][..self.gap], vec![f64::from(GUARD); self.gap]);
        }
        Ok((0..rows).map(|row| all[row * pitch..][self.gap..pitch].to_vec()).collect())
    }
}

/// An input, and the gaps of the operands that go with it.
struct Case<T> {
    x: Matrix<T>,
    output_gap: usize,
}

impl<T: Real> Case<T> {
    fn random(device: &Device, shape: [usize; 2], gaps: [usize; 2]) -> Result<Self, Error> {
        let values = Vec::from_iter(normal(shape[0] * shape[1], 0).iter().map(|x| 2.0 * x + 1.0));
        Ok(Self { x: Matrix::new(device, shape, gaps[0], &values)?, output_gap: gaps[1] })
    }

    fn output(&self) -> Result<Matrix<T>, Error> {
        let shape = self.x.shape;
        Matrix::new(
            self.x.buffer.device(),
            shape,
            self.output_gap,
            &vec![GUARD; shape[0] * shape[1]],
        )
    }

    fn check_softmax(&self) -> Result<(), Error> {
        let mut y = self.output()?;
        softmax(self.x.view()?, y.view_mut()?)?;
        let expected = self.x.rows()?.into_iter().flat_map(log_probabilities).map(f64::exp);
        assert_probabilities::<T>(&y.rows()?.concat(), &Vec::from_iter(expected));
        Ok(())
    }

    fn check_log_softmax(&self) -> Result<(), Error> {
        let mut y = self.output()?;
        log_softmax(self.x.view()?, y.view_mut()?)?;
        let expected = self.x.rows()?.into_iter().flat_map(log_probabilities);
        assert_close(&y.rows()?.concat(), &Vec::from_iter(expected), T::TOLERANCE);
        Ok(())
    }

    /// The third row is ignored, and the fourth has a target that is no class.
    fn check_cross_entropy(&self) -> Result<(), Error> {
        let (device, [rows, width]) = (self.x.buffer.device(), self.x.shape);
        let last = width as i64 - 1;
        let targets = Vec::from_iter([last, last / 2, 0, last + 1].into_iter().cycle().take(rows));
        let options = CrossEntropyOptions { ignored_index: 0, gradient_scale: 0.5 };
        let (mut wanted_losses, mut wanted_gradient) = (Vec::new(), Vec::new());
        for (row, &target) in self.x.rows()?.into_iter().zip(&targets) {
            let logs = log_probabilities(row);
            let chosen = logs.get(target as usize);
            wanted_losses.push(if target == 0 { 0.0 } else { -chosen.unwrap_or(&f64::NAN) });
            wanted_gradient.extend((0..).zip(&logs).map(|(class, log)| match (target, chosen) {
                (0, _) => 0.0,
                (_, None) => f64::NAN,
                _ => 0.5 * (log.exp() - f64::from(class == target)),
            }));
        }
        let (targets, mut gradient) = (device.upload(&targets)?, self.output()?);
        for gradient in [Some(gradient.view_mut()?), None] {
            let mut losses = device.upload(&vec![GUARD; rows])?;
            cross_entropy(self.x.view()?, &targets, options, &mut losses, gradient)?;
            assert_close(&losses.to_vec()?, &wanted_losses, f32::TOLERANCE);
        }
        let mut gradient = gradient.rows()?.concat();
        assert_close(&gradient, &wanted_gradient, T::TOLERANCE);
        // At a target, 1 is taken from the probability, which leaves only an absolute precision.
        for (value, wanted) in gradient.iter_mut().zip(&wanted_gradient).filter(|it| *it.1 < 0.0) {
            *value = *wanted;
        }
        assert_probabilities::<T>(&gradient, &wanted_gradient);
        Ok(())
    }

    fn check_norm(&self, centred: bool, adds: bool) -> Result<(), Error> {
        let (device, shape @ [rows, width]) = (self.x.buffer.device(), self.x.shape);
        let [weight, bias] = [1, 2].map(|seed| normal(width, seed).into_iter().map(T::ROUND));
        let (weight, bias) = (Vec::from_iter(weight), Vec::from_iter(bias));
        let mut residual = Matrix::<T>::new(device, shape, self.x.gap, &normal(rows * width, 3))?;
        let mut sums = self.x.rows()?;
        if adds {
            for (sum, old) in sums.iter_mut().flatten().zip(residual.rows()?.concat()) {
                *sum = T::ROUND((*sum + old) as f32).into();
            }
        }

        let (x, mut y) = (self.x.view()?, self.output()?);
        let added = adds.then_some(residual.view_mut()?);
        let affine = (&device.upload(&weight)?, Some(&device.upload(&bias)?));
        if centred {
            layer_norm(x, added, affine.0, affine.1, EPSILON, y.view_mut()?)?;
        } else {
            rms_norm(x, added, affine.0, EPSILON, y.view_mut()?)?;
        }

        let mut expected = Vec::new();
        for row in &sums {
            let mean = if centred { row.iter().sum::<f64>() / width as f64 } else { 0.0 };
            let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / width as f64;
            let deviation = (variance + f64::from(EPSILON)).sqrt();
            expected.extend(row.iter().zip(&weight).zip(&bias).map(|((x, &weight), &bias)| {
                (x - mean) / deviation * weight.into() + if centred { bias.into() } else { 0.0 }
            }));
        }
        assert_close(&y.rows()?.concat(), &expected, T::TOLERANCE);
        if adds {
            assert_close(&residual.rows()?.concat(), &sums.concat(), 0.0);
        }
        Ok(())
    }

    fn check_all(&self) -> Result<(), Error> {
        self.check_softmax()?;
        self.check_log_softmax()?;
        self.check_cross_entropy()?;
        for (centred, adds) in [(false, false), (false, true), (true, false), (true, true)] {
            self.check_norm(centred, adds)?;
        }
        Ok(())
    }
}

fn log_probabilities(row: Vec<f64>) -> Vec<f64> {
    let peak = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let log = row.iter().map(|x| (x - peak).exp()).sum::<f64>().ln();
    row.iter().map(|x| x - peak - log).collect()
}

/// Small numbers are held to a relative error too, down to where `f16` has none.
#[track_caller]
fn assert_probabilities<T: Real>(actual: &[f64], expected: &[f64]) {
    let scaled = |values: &[f64]| Vec::from_iter(values.iter().map(|value| value * 16384.0));
    assert_close(&scaled(actual), &scaled(expected), T::TOLERANCE);
}

#[test]
fn narrow_rows_of_any_width_and_alignment() -> Result<(), Error> {
    let device = device();
    for shape in [[0, 5], [3, 0], [4, 1], [70, 7], [9, 8], [37, 18], [9, 39]] {
        for gaps in [[0, 0], [3, 2]] {
            Case::<bf16>::random(&device, shape, gaps)?.check_all()?;
        }
    }
    Case::<f16>::random(&device, [5, 776], [0, 8])?.check_all()?;
    Case::<f32>::random(&device, [3, 1100], [4, 0])?.check_all()?;
    Case::<f16>::random(&device, [9, 301], [1, 4])?.check_all()?;
    Case::<f32>::random(&device, [5, 511], [2, 1])?.check_all()
}

#[test]
fn rows_of_a_block_and_of_a_cluster() -> Result<(), Error> {
    let device = device();
    Case::<bf16>::random(&device, [3, 4099], [0, 0])?.check_all()?;
    Case::<bf16>::random(&device, [3, 16_499], [0, 0])?.check_all()?;
    Case::<f32>::random(&device, [2, 16_501], [1, 2])?.check_all()?;
    Case::<f32>::random(&device, [1, 70_001], [1, 1])?.check_softmax()
}

#[test]
fn other_targets_read_the_rest_of_a_wide_row_again() -> Result<(), Error> {
    let [sm80, sm86, sm89, sm120] = other_targets();
    let case = |device| Case::<f32>::random(device, [1, 18_501], [1, 2]);
    case(&sm80)?.check_norm(true, true)?;
    case(&sm86)?.check_cross_entropy()?;
    case(&sm89)?.check_softmax()?;
    case(&sm120)?.check_norm(false, false)
}

#[test]
fn widths_up_to_and_beyond_a_vocabulary() -> Result<(), Error> {
    let device = device();
    let widths: &[usize] = if device.is_simulator() {
        &[150]
    } else {
        &[150, 1000, 2048, 8191, 16_384, 32_768, 50_257, 131_072, 151_936, 524_288, 600_001]
    };
    for &width in widths {
        Case::<bf16>::random(&device, [2, width], [0, 0])?.check_all()?;
    }
    Ok(())
}

#[test]
fn a_large_unaligned_matrix_is_held_otherwise() -> Result<(), Error> {
    let device = device();
    let case = Case::<bf16>::random(&device, [4201, 501], [0, 2])?;
    case.check_softmax()?;
    if device.is_simulator() { case.check_norm(true, true) } else { case.check_all() }
}

#[test]
fn a_thread_takes_several_tiny_rows_of_a_large_matrix() -> Result<(), Error> {
    let device = device();
    Case::<f16>::random(&device, [131_075, 1], [0, 0])?.check_all()?;
    Case::<f32>::random(&device, [26_301, 5], [0, 0])?.check_all()?;
    Case::<bf16>::random(&device, [8_741, 15], [0, 0])?.check_all()
}

#[test]
fn infinities_and_nan_are_treated_as_in_pytorch() -> Result<(), Error> {
    [37, 40, 16_401].into_iter().try_for_each(check_infinities)
}

fn check_infinities(width: usize) -> Result<(), Error> {
    let device = device();
    let mut values = normal(8 * width, 0);
    let rows: Vec<&mut [f32]> = values.chunks_mut(width).collect();
    let [masked, empty, _, _, infinite, undefined, large, _] = rows.try_into().unwrap();
    masked[..30].fill(f32::NEG_INFINITY);
    empty.fill(f32::NEG_INFINITY);
    (infinite[9], undefined[36]) = (f32::INFINITY, f32::NAN);
    large.iter_mut().for_each(|value| *value *= 1e4);
    Case { x: Matrix::<f32>::new(&device, [8, width], 0, &values)?, output_gap: 0 }.check_all()
}

#[test]
fn the_order_of_warps_and_blocks_changes_no_bit() -> Result<(), Error> {
    let results = seeds().map(|device| {
        let case = Case::<f32>::random(&device, [1, 16_501], [0, 0])?;
        let mut y = case.output()?;
        softmax(case.x.view()?, y.view_mut()?)?;
        y.rows()
    });
    let results = results.into_iter().collect::<Result<Vec<_>, Error>>()?;
    assert!(results.iter().all(|result| *result == results[0]));
    Ok(())
}

#[test]
fn a_plan_takes_its_range_of_widths_on_any_stream() -> Result<(), Error> {
    let device = device();
    let (plan, stream) = (Softmax::<f32>::new(&device, 4..=64)?, device.new_stream()?);
    let run = |width| {
        let (x, mut y) = (device.zeros(width)?, device.zeros(width)?);
        plan.run(&stream, x.view([1, width])?, y.view_mut([1, width])?)?;
        y.to_vec()
    };
    assert_eq!(run(4)?, [0.25; 4]);
    assert_eq!(run(64)?, [1.0 / 64.0; 64]);
    assert!(refusal(run(65)).contains("the plan is for widths 4..=64"));
    Ok(())
}

/// Only a GPU's driver can tell.
#[test]
fn the_deepest_rows_in_registers_do_not_spill() {
    let printed = printed_by(|| {
        RmsNorm::<f16>::new(&device(), 8191..=8193).unwrap();
    });
    assert!(printed.iter().all(|printed| !printed.contains("out of registers")), "{printed:?}");
}

#[test]
fn mismatches_are_refused_before_anything_is_written() -> Result<(), Error> {
    let device = device();
    let (input, mut y) = (device.upload(&[1.0f32; 6])?, device.zeros::<f32>(6)?);
    let (x, weight) = (input.view([2, 3])?, input.slice(..3)?);
    let says = |result, words: &str| assert!(refusal(result).contains(words), "{words}");
    says(softmax(x.clone(), y.view_mut([3, 2])?), "`y` has shape [3, 2]");
    says(softmax(input.view_strided([2, 3], [1, 2])?, y.view_mut([2, 3])?), "contiguous");
    says(rms_norm(x.clone(), None, &input, EPSILON, y.view_mut([2, 3])?), "`weight`");
    let affine = (&weight, Some(&input.slice(..2)?));
    says(layer_norm(x.clone(), None, affine.0, affine.1, EPSILON, y.view_mut([2, 3])?), "`bias`");
    let (targets, options) = (device.zeros(2)?, CrossEntropyOptions::default());
    says(cross_entropy(x, &targets, options, &mut y, None), "`losses`");
    assert_eq!(y.to_vec()?, [0.0; 6]);
    Ok(())
}
