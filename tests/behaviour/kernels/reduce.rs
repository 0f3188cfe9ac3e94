//! `sum`, `minimum`, `maximum` and `reduce`.

use super::{assert_close, normal, other_targets, refusal, seeds};
use crate::support::device;
use ptx_dsl::prelude::*;
use ptx_kernels::{Operator, Reduce, Reducible, maximum, minimum, operator, reduce, sum};
use ptx_runtime::{Device, Error};

/// The sum, minimum and maximum of values that start `offset` elements into a buffer.
fn all_three<T: Reducible>(device: &Device, values: &[T], offset: usize) -> Result<Vec<T>, Error> {
    let buffer = device.upload(&[&vec![values[0]; offset], values, &values[..1]].concat())?;
    let (x, mut y) = (buffer.slice(offset..offset + values.len())?, device.zeros(3)?);
    sum(&x, &mut y.slice_mut(0..1)?)?;
    minimum(&x, &mut y.slice_mut(1..2)?)?;
    maximum(&x, &mut y.slice_mut(2..3)?)?;
    y.to_vec()
}

fn reference<T: Copy + Into<f64>>(values: &[T]) -> [f64; 3] {
    let all = || values.iter().map(|&value| value.into());
    [all().sum(), all().fold(f64::MAX, f64::min), all().fold(f64::MIN, f64::max)]
}

#[test]
fn floats_match_the_reference_and_do_not_depend_on_alignment() -> Result<(), Error> {
    let device = device();
    for len in [1, 5, 1025, 8192, 16_384, 25_003, 50_001] {
        let values = normal(len, len as u64);
        let aligned = all_three(&device, &values, 0)?;
        assert_close(&aligned, &reference(&values), 1e-4);
        assert_eq!(all_three(&device, &values, 3)?, aligned);
    }
    Ok(())
}

#[test]
fn halves_are_summed_in_f32_and_integers_wrap() -> Result<(), Error> {
    let device = device();
    let halves = Vec::from_iter(normal(40_001, 0).iter().map(|x| bf16::from_f32(x + 1.0)));
    assert_close(&all_three(&device, &halves, 5)?, &reference(&halves), 0.004);
    assert_eq!(all_three(&device, &[-100i8, -100, -3], 1)?, [53, -100, -3]);
    let longs = Vec::from_iter((1..=9001u64).map(|i| i << 33));
    assert_eq!(all_three(&device, &longs, 1)?, [longs.iter().sum(), 1 << 33, 9001 << 33]);
    Ok(())
}

#[test]
fn nan_wins_wherever_it_is_and_infinities_are_values() -> Result<(), Error> {
    let device = device();
    for place in [0, 9000, 17_000] {
        let mut values = normal(17_001, 0);
        values[place] = f32::NAN;
        assert_close(&all_three(&device, &values, 0)?, &[f64::NAN; 3], 0.0);
        let doubles = Vec::from_iter(values.into_iter().map(f64::from));
        assert_close(&all_three(&device, &doubles, 0)?, &[f64::NAN; 3], 0.0);
    }
    for infinity in [f32::INFINITY, f32::NEG_INFINITY] {
        assert_eq!(all_three(&device, &[infinity; 3], 0)?, [infinity; 3]);
    }
    Ok(())
}

#[test]
fn every_seed_and_target_gives_the_same_bits() -> Result<(), Error> {
    let values = normal(60_000, 0);
    let sum_on = |device: &Device| {
        let mut y = device.zeros(1)?;
        sum(&device.upload(&values)?, &mut y)?;
        y.to_vec()
    };
    let expected = sum_on(&device())?;
    for device in seeds().iter().chain(&other_targets()) {
        assert_eq!(sum_on(device)?, expected);
    }
    Ok(())
}

#[test]
fn a_plan_runs_a_users_operator_over_its_range() -> Result<(), Error> {
    let device = device();
    let product = Operator::new(1, device_closure!(|a: u32, b: u32| a.wrapping_mul(b)));
    let plan = Reduce::<u32>::new(&device, product, 0..=60_000)?;
    let mut workspace = device.upload(&vec![0xff; plan.workspace_bytes()])?;
    let (stream, x, mut y) = (device.new_stream()?, device.upload(&[3; 60_000])?, device.zeros(1)?);
    for len in [60_000, 20_000, 5000, 2000, 0, 77] {
        plan.run(&stream, &x.slice(..len)?, &mut y, &mut workspace)?;
        assert_eq!(y.to_vec()?, [3u32.wrapping_pow(len as u32)]);
    }
    reduce(product, &x.slice(..4)?, &mut y)?;
    assert_eq!(y.to_vec()?, [81]);
    Ok(())
}

#[test]
fn mismatches_are_refused_and_nothing_sums_to_zero() -> Result<(), Error> {
    let device = device();
    let (x, mut y) = (device.zeros::<f32>(60_000)?, device.upload(&[7.0f32])?);
    let plan = Reduce::<f32>::new(&device, operator::add(), 10..=60_000)?;
    let (stream, mut tiny) = (device.default_stream(), device.zeros(4)?);
    for (result, words) in [
        (sum(&x, &mut device.zeros(2)?), "the output has 2"),
        (minimum(&x.slice(..0)?, &mut y), "no minimum"),
        (maximum(&x.slice(..0)?, &mut y), "no maximum"),
        (plan.run(&stream, &x.slice(..9)?, &mut y, &mut tiny), "10..=60000 elements, not 9"),
        (plan.run(&stream, &x, &mut y, &mut tiny), "has 4 bytes, but needs 32"),
    ] {
        let message = refusal(result);
        assert!(message.contains(words), "{message}");
    }
    assert_eq!(y.to_vec()?, [7.0]);
    sum(&x.slice(..0)?, &mut y)?;
    assert_eq!(y.to_vec()?, [0.0]);
    Ok(())
}
