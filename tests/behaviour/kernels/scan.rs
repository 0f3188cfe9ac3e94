//! `inclusive_scan` and `exclusive_scan`.

use super::{assert_close, normal, other_targets, refusal, seeds};
use crate::support::device;
use ptx_dsl::prelude::*;
use ptx_kernels::{Operator, Reducible, Scan, exclusive_scan, inclusive_scan, operator};
use ptx_runtime::{Device, Error};

/// The most elements of 4 bytes in a block's tile.
const TILE: usize = 13_312;

/// Inclusive sums between parts of buffers that start at these offsets.
fn sums<T: Reducible>(
    device: &Device,
    values: &[T],
    [from, to]: [usize; 2],
) -> Result<Vec<T>, Error> {
    let x = device.upload(&[&vec![T::zeroed(); from], values].concat())?;
    let (mut y, end) = (device.zeros::<T>(to + values.len() + 9)?, to + values.len());
    inclusive_scan(operator::add(), &x.slice(from..)?, &mut y.slice_mut(to..end)?)?;
    let all = y.to_vec()?;
    let around = [&all[..to], &all[end..]].concat();
    assert!(bytemuck::cast_slice::<T, u8>(&around).iter().all(|&byte| byte == 0));
    Ok(all[to..end].to_vec())
}

fn running<T: Copy, U: Copy>(values: &[T], first: U, step: impl Fn(U, T) -> U) -> Vec<U> {
    let advance = |total: &mut U, &value: &T| {
        *total = step(*total, value);
        Some(*total)
    };
    values.iter().scan(first, advance).collect()
}

fn reference<T: Copy + Into<f64>>(values: &[T]) -> Vec<f64> {
    running(values, 0.0, |total, value| total + value.into())
}

#[test]
fn sums_match_the_reference_at_any_length_and_alignment() -> Result<(), Error> {
    let device = device();
    for len in [0, 1, 37, 2048, 2049, TILE, 2 * TILE + 5] {
        let values = normal(len, len as u64);
        for offsets in [[0, 0], [3, 0], [1, 31]] {
            assert_close(&sums(&device, &values, offsets)?, &reference(&values), 1e-4);
        }
    }
    Ok(())
}

#[test]
fn narrow_and_wide_elements_cross_tiles() -> Result<(), Error> {
    let device = device();
    let random = normal(4 * TILE + 999, 0);
    let halves = Vec::from_iter(random.iter().map(|&x| f16::from_f32(x)));
    assert_close(&sums(&device, &halves, [5, 2])?, &reference(&halves), 1e-3);
    let doubles = Vec::from_iter(random.iter().map(|&x| f64::from(x) / 3.0));
    assert_close(&sums(&device, &doubles, [1, 0])?, &reference(&doubles), 1e-12);
    let bytes = Vec::from_iter(random.iter().map(|x| x.to_bits() as i8));
    assert_eq!(sums(&device, &bytes, [11, 0])?, running(&bytes, 0, i8::wrapping_add));
    Ok(())
}

#[test]
fn infinities_and_nan_reach_only_later_elements() -> Result<(), Error> {
    let device = device();
    let mut values = normal(2 * TILE + 9, 0);
    (values[101], values[TILE + 2]) = (f32::INFINITY, f32::NEG_INFINITY);
    assert_close(&sums(&device, &values, [0, 0])?, &reference(&values), 1e-4);

    values[TILE + 6] = f32::NAN;
    let mut y = device.zeros(values.len())?;
    exclusive_scan(operator::min(), &device.upload(&values)?, &mut y)?;
    let least = running(&values, f64::INFINITY, |least, value| {
        if least.is_nan() || least < value.into() { least } else { value.into() }
    });
    assert_close(&y.to_vec()?, &[&[f64::INFINITY], &least[..values.len() - 1]].concat(), 0.0);
    Ok(())
}

#[test]
fn every_seed_and_target_gives_the_same_bits() -> Result<(), Error> {
    for (tiles, devices) in [(4, &seeds()[..]), (2, &other_targets()[..])] {
        let values = normal(tiles * TILE + 1, 0);
        let expected = sums(&device(), &values, [0, 0])?;
        assert_close(&expected, &reference(&values), 1e-3);
        for device in devices {
            assert!(sums(device, &values, [0, 0])? == expected);
        }
    }
    Ok(())
}

#[test]
fn a_plan_keeps_the_order_of_an_operator_that_does_not_commute() -> Result<(), Error> {
    // The halves of a word are the `a` and `b` of `a x + b`, and such functions compose.
    macro_rules! compose {
        ($make:ident) => {
            $make!(|f: u32, g: u32| {
                (((f >> 16) * (g >> 16)) << 16)
                    | (((g >> 16) * (f & 0xffff) + (g & 0xffff)) & 0xffff)
            })
        };
    }
    macro_rules! on_host {
        ($closure:expr) => {
            $closure
        };
    }
    let device = device();
    // Totals get a level of their own at 32 tiles, and another at 1,024. Tiles grow beyond 256.
    let longest = if device.is_simulator() { 21 * TILE } else { 2100 * TILE };
    let values = Vec::from_iter(normal(longest, 0).iter().map(|x| x.to_bits() | (1 << 16)));
    let operator = Operator::new(1 << 16, compose!(device_closure));
    let plan = Scan::<u32>::exclusive(&device, operator, 1..=longest)?;
    let mut workspace = device.upload(&vec![0xff; plan.workspace_bytes()])?;
    let (stream, x) = (device.new_stream()?, device.upload(&values)?);
    for (from, len) in [(0, longest), (7, TILE + 3), (1, 1)] {
        let mut y = device.zeros(len)?;
        plan.run(&stream, &x.slice(from..from + len)?, &mut y, &mut workspace)?;
        let part = running(&values[from..from + len - 1], 1 << 16, compose!(on_host));
        assert!(y.to_vec()? == [vec![1 << 16], part].concat(), "{len} elements");
    }
    Ok(())
}

#[test]
fn mismatches_are_refused() -> Result<(), Error> {
    let device = device();
    let (x, mut y) = (device.upload(&[1.0f32; 9])?, device.zeros::<f32>(9)?);
    let (stream, mut workspace) = (device.default_stream(), device.zeros(128)?);
    let plan = |lengths| Scan::<f32>::inclusive(&device, operator::add(), lengths);
    let wide = plan(0..=TILE + 1)?;
    for (result, words) in [
        (inclusive_scan(operator::add(), &x.slice(1..)?, &mut y), "an input has 8 elements"),
        (plan(0..=8)?.run(&stream, &x, &mut y, &mut workspace), "0..=8 elements, not 9"),
        (wide.run(&stream, &x, &mut y, &mut workspace.slice_mut(..8)?), "but needs 120"),
        (wide.run(&stream, &x, &mut y, &mut workspace.slice_mut(4..)?), "multiple of 8 bytes"),
    ] {
        let message = refusal(result);
        assert!(message.contains(words), "{message}");
    }
    assert_eq!(y.to_vec()?, [0.0; 9]);
    Ok(())
}
