//! Products with 4-bit weights.

use super::{assert_close, normal, other_targets, refusal, seeds};
use crate::support::device;
use half::{bf16, f16};
use ptx_kernels::{Int4Activation, Int4Matmul, Int4Weights, int4_matmul};
use ptx_runtime::{Device, Error};
use rayon::prelude::*;

trait Half: Int4Activation + Into<f64> + Sync {
    const ROUND: fn(f32) -> Self;
    const TOLERANCE: f64;
}

impl Half for bf16 {
    const ROUND: fn(f32) -> Self = Self::from_f32;
    const TOLERANCE: f64 = 4.2e-3;
}

impl Half for f16 {
    const ROUND: fn(f32) -> Self = Self::from_f32;
    const TOLERANCE: f64 = 7e-4;
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// Dense, with all zeros at 8.
    Plain,
    /// With zeros, gaps between the rows, and scales and a result that are stored by columns.
    Strided,
}

/// Gives the result's bits.
#[track_caller]
fn check<T: Half>(device: &Device, [m, n, k]: [usize; 3], form: Form) -> Result<Vec<u8>, Error> {
    let (is_strided, groups) = (form == Form::Strided, k / 128);
    let (x_pitch, code_pitch) = if is_strided { (k + 8, k / 8 + 4) } else { (k, k / 8) };
    let strides = |[rows, columns]: [usize; 2]| if is_strided { [1, rows] } else { [columns, 1] };
    let (scale_strides, y_strides) = (strides([n, groups]), strides([m, n]));
    let random =
        |len, seed| Vec::from_iter(normal(len, seed).into_iter().map(|x| T::ROUND(x / 8.0)));
    let (mut x, scales) = (random(m * x_pitch, 0), random(n * groups, 1));
    (0..m).for_each(|token| x[token * x_pitch..][k..x_pitch].fill(T::ROUND(f32::NAN)));
    let codes = normal(n * code_pitch, 2);
    let codes = Vec::from_iter(codes.iter().map(|x| x.to_bits().wrapping_mul(0x9e37_79b9)));
    let zeros = (0..n * groups).map(|at| if is_strided { (at * 7 % 251 % 16) as u8 } else { 8 });
    let zeros = Vec::from_iter(zeros);

    let exact = Vec::from_iter(x.iter().map(|&value| value.into()));
    let sums = |row: usize| {
        let weights = Vec::from_iter((0..k).map(|i| {
            let code = f64::from((codes[row * code_pitch + i / 8] >> (i % 8 * 4)) & 15);
            let scale = scales[row * scale_strides[0] + i / 128 * scale_strides[1]];
            (code - f64::from(zeros[row * groups + i / 128])) * scale.into()
        }));
        let dot = |x: &[f64]| x.iter().zip(&weights).map(|(x, weight)| x * weight).sum::<f64>();
        Vec::from_iter((0..m).map(|token| dot(&exact[token * x_pitch..])))
    };
    let mut expected = vec![0.0; m * n];
    for (row, sums) in (0..n).into_par_iter().map(sums).collect::<Vec<_>>().iter().enumerate() {
        (0..m).for_each(|token| expected[token * y_strides[0] + row * y_strides[1]] = sums[token]);
    }

    let (x, scales) = (device.upload(&x)?, device.upload(&scales)?);
    let (codes, zeros) = (device.upload(&codes)?, device.upload(&zeros)?);
    let weights = Int4Weights {
        codes: codes.view_strided([n, k / 8], [code_pitch, 1])?,
        scales: scales.view_strided([n, groups], scale_strides)?,
        zeros: is_strided.then_some(zeros.view([n, groups])?),
    };
    let mut y = device.upload(&vec![T::ROUND(f32::NAN); m * n])?;
    let (x, result) =
        (x.view_strided([m, k], [x_pitch, 1])?, y.view_strided_mut([m, n], y_strides)?);
    int4_matmul(x, weights, result)?;
    let y = y.to_vec()?;
    assert_close(&y, &expected, T::TOLERANCE);
    Ok(bytemuck::cast_slice(&y).to_vec())
}

#[test]
fn weights_are_scaled_by_group() -> Result<(), Error> {
    let device = device();
    for shape in [[1, 70, 128], [8, 64, 1792], [13, 33, 9344], [37, 131, 640]] {
        check::<bf16>(&device, shape, Form::Plain)?;
        check::<f16>(&device, shape, Form::Strided)?;
    }
    for shape in [[0, 5, 128], [3, 0, 128], [3, 5, 0]] {
        check::<bf16>(&device, shape, Form::Plain)?;
    }
    Ok(())
}

/// Multiplies one token of ones by a group of threes in each of two rows.
fn threes<T: Half>(scales: [f32; 2], zeros: [u8; 2]) -> Result<Vec<f64>, Error> {
    let device = device();
    let (x, codes) = (device.upload(&[T::ROUND(1.0); 128])?, device.upload(&[0x3333_3333; 32])?);
    let (scales, zeros) = (device.upload(&scales.map(T::ROUND))?, device.upload(&zeros)?);
    let (codes, scales, zeros) = (codes.view([2, 16])?, scales.view([2, 1])?, zeros.view([2, 1])?);
    let (weights, mut y) = (Int4Weights { codes, scales, zeros: Some(zeros) }, device.zeros(2)?);
    int4_matmul(x.view([1, 128])?, weights, y.view_mut([1, 2])?)?;
    Ok(y.to_vec()?.into_iter().map(T::into).collect())
}

#[test]
fn a_zero_may_be_any_byte() -> Result<(), Error> {
    let expected = [-13.0 * 128.0, -252.0 * 128.0];
    assert_eq!(threes::<bf16>([1.0; 2], [16, 255])?, expected);
    assert_eq!(threes::<f16>([1.0; 2], [16, 255])?, expected);
    Ok(())
}

#[test]
fn an_infinite_scale_stays_in_its_row() -> Result<(), Error> {
    assert_eq!(threes::<f16>([f32::INFINITY, 1.0], [0; 2])?, [f64::INFINITY, 3.0 * 128.0]);
    Ok(())
}

#[test]
fn many_rows_fill_the_card() -> Result<(), Error> {
    let device = device();
    let depth = if device.is_simulator() { 128 } else { 1408 };
    for [tokens, outputs] in [[1, 28_700], [9, 11_000], [17, 4100]] {
        check::<bf16>(&device, [tokens, outputs, depth], Form::Strided)?;
    }
    Ok(())
}

#[test]
fn other_targets_and_orders_agree() -> Result<(), Error> {
    for (device, tokens) in other_targets().iter().zip([3, 9, 20, 33]) {
        check::<bf16>(device, [tokens, 70, 1408], Form::Strided)?;
    }
    let results = seeds().map(|device| check::<f16>(&device, [9, 70, 4224], Form::Plain).unwrap());
    assert!(results.iter().all(|result| *result == results[0]));
    Ok(())
}

#[test]
fn a_plan_runs_on_a_stream_and_refuses_mismatches() -> Result<(), Error> {
    let device = device();
    let (plan, stream) = (Int4Matmul::new(&device)?, device.new_stream()?);
    let (ones, codes) = (device.upload(&[f16::ONE; 512])?, device.upload(&[0xbbbb_bbbb; 64])?);
    let mut y = device.zeros::<f16>(6)?;
    let mut run = |[x, code_shape, scales, y_shape]: [[usize; 2]; 4], x_pitch: usize| {
        let weights = Int4Weights {
            codes: codes.view_strided(code_shape, [16, 1])?,
            scales: ones.view_strided(scales, [1, 1])?,
            zeros: None,
        };
        let result = y.view_strided_mut(y_shape, [y_shape[1], 1])?;
        plan.run(&stream, ones.view_strided(x, [x_pitch, 1])?, weights, result)
    };
    let good @ [x, code_shape, scales, result] = [[2, 128], [3, 16], [3, 1], [2, 3]];
    for (shapes, x_pitch, words) in [
        ([[2, 64], code_shape, scales, result], 128, "whole groups of 128"),
        ([x, [3, 8], scales, result], 128, "`codes` has shape [3, 8]"),
        ([x, code_shape, [3, 2], result], 128, "`scales` has shape [3, 2]"),
        ([x, code_shape, scales, [3, 2]], 128, "`y` has shape [3, 2]"),
        (good, 132, "the rows of `x` must be contiguous and start on 16 bytes"),
        ([[1 << 40, 128], [0, 16], [0, 1], [1 << 40, 0]], 0, "too large"),
    ] {
        let refusal = refusal(run(shapes, x_pitch));
        assert!(refusal.contains(words), "{refusal}");
    }
    run(good, 128)?;
    // All tokens may be the same row.
    run(good, 0)?;
    assert_eq!(y.to_vec()?, [f16::from_f32(3.0 * 128.0); 6]);
    Ok(())
}
