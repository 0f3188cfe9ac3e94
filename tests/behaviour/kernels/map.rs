//! `copy` and `map`.

use super::{assert_close, normal, other_targets, refusal};
use crate::support::device;
use ptx_dsl::prelude::*;
use ptx_kernels::{Map, MapElement, copy, map};
use ptx_runtime::{Device, Error};

/// Copies between parts of buffers, and sees that nothing around the output changes.
fn check_copies<T: MapElement>(device: &Device, lengths: &[usize]) -> Result<(), Error> {
    for &len in lengths {
        let random = normal(2 * (len + 40), len as u64);
        let host = &bytemuck::pod_collect_to_vec::<_, T>(&random)[..len + 40];
        let x = device.upload(host)?;
        for (from, to) in [(0, 0), (1, 1), (1, 0), (0, 1), (7, 1), (18, 31)] {
            let mut y = device.zeros::<T>(len + 40)?;
            copy(&x.slice(from..from + len)?, &mut y.slice_mut(to..to + len)?)?;
            let mut expected = vec![T::zeroed(); len + 40];
            expected[to..to + len].copy_from_slice(&host[from..from + len]);
            let [actual, expected] = [y.to_vec()?, expected];
            let is_same =
                bytemuck::cast_slice::<T, u8>(&actual) == bytemuck::cast_slice::<T, u8>(&expected);
            assert!(is_same, "{len} elements from {from} to {to}");
        }
    }
    Ok(())
}

#[test]
fn a_copy_keeps_every_bit_at_any_length_and_alignment() -> Result<(), Error> {
    let (device, lengths) = (device(), [0, 1, 4099, 33_024, 36_867]);
    check_copies::<u8>(&device, &lengths)?;
    check_copies::<bf16>(&device, &lengths)?;
    check_copies::<f32>(&device, &lengths)?;
    check_copies::<f64>(&device, &lengths)
}

#[test]
fn a_copy_runs_on_every_target() -> Result<(), Error> {
    other_targets().iter().try_for_each(|device| check_copies::<f32>(device, &[33_069]))
}

#[test]
fn inputs_differ_in_type_and_alignment() -> Result<(), Error> {
    let (device, len) = (device(), 34_269);
    let mut a = normal(len + 3, 0);
    (a[3], a[700], a[len]) = (f32::INFINITY, f32::NAN, f32::NEG_INFINITY);
    let b = Vec::from_iter(normal(len + 5, 1).into_iter().map(bf16::from_f32));
    let c = Vec::from_iter((0..len).map(|i| i as u8));
    let buffers = (device.upload(&a)?, device.upload(&b)?, device.upload(&c)?);
    let mut y = device.zeros::<f64>(len + 1)?;
    map(
        device_closure!(|a: f32, b: bf16, c: u8| a as f64 * b.to_f64() + c as f64),
        (&buffers.0.slice(3..)?, &buffers.1.slice(5..)?, &buffers.2),
        &mut y.slice_mut(1..)?,
    )?;
    let expected = (0..len).map(|i| f64::from(a[i + 3]) * b[i + 5].to_f64() + f64::from(c[i]));
    assert_close(&y.to_vec()?[1..], &Vec::from_iter(expected), 0.0);
    Ok(())
}

#[test]
fn a_closure_sees_no_element_from_outside_its_inputs() -> Result<(), Error> {
    let device = device();
    let x = device.upload(&Vec::from_iter((0..202u32).map(|i| i % 201)))?;
    let mut y = device.zeros::<u32>(200)?;
    let inverse = device_closure!(|x: u32| 1000 / x);
    map(inverse, &x.slice(1..201)?, &mut y)?;
    assert_eq!(y.to_vec()?, Vec::from_iter((1..201).map(|x| 1000 / x)));

    map(inverse, &x.slice(..200)?, &mut y)?;
    assert!(y.to_vec().unwrap_err().check_failure().is_some());
    Ok(())
}

#[test]
fn plans_keep_what_their_closures_capture() -> Result<(), Error> {
    let device = device();
    let (stream, x, mut y) = (device.new_stream()?, device.upload(&[2; 99])?, device.zeros(99)?);
    for scale in [3, 5] {
        let function = device_closure!(move |a: i32, b: i32, c: i32, d: i32| {
            (a + b * c - d) * host!(scale)
        });
        Map::<(i32, i32, i32, i32), i32>::new(&device, function)?.run(
            &stream,
            (&x, &x, &x, &x),
            &mut y,
        )?;
        assert_eq!(y.to_vec()?, [4 * scale; 99]);
    }
    Map::copy(&device)?.run(&stream, &x, &mut y)?;
    assert_eq!(y.to_vec()?, [2; 99]);
    Ok(())
}

#[test]
fn unequal_lengths_are_refused() -> Result<(), Error> {
    let device = device();
    let (x, mut y) = (device.upload(&[1.0f32; 5])?, device.zeros::<f32>(4)?);
    let add = device_closure!(|a: f32, b: f32| a + b);
    let message = refusal(map(add, (&x.slice(..4)?, &x), &mut y));
    assert!(message.contains("an input has 5 elements, but the output has 4"), "{message}");
    assert_eq!(y.to_vec()?, [0.0; 4]);
    Ok(())
}
