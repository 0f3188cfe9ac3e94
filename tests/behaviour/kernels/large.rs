//! Sizes whose offsets do not fit 32 bits.

use super::assert_close;
use ptx_dsl::prelude::*;
use ptx_kernels::{Boundary, CrossEntropyOptions, Neighbours, StencilOptions};
use ptx_kernels::{cross_entropy, inclusive_scan, operator, rms_norm, softmax, stencil, transpose};
use ptx_runtime::{Buffer, Device, Error};

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_maps_scans_copies_and_sums_more_than_2_to_the_32_elements() -> Result<(), Error> {
    let (device, len) = (Device::cuda(0)?, (1 << 32) + 100_003);
    let (mut x, mut y) = (device.zeros::<u8>(len)?, device.zeros::<u8>(len)?);
    ptx_kernels::map(device_closure!(|zero: u8| zero + 1), &y, &mut x)?;
    inclusive_scan(operator::add(), &x, &mut y)?;
    ptx_kernels::copy(&y.slice(1..)?, &mut x.slice_mut(..len - 1)?)?;
    for start in [0, (1 << 31) - 500, (1 << 32) - 500, len - 1001] {
        let expected = Vec::from_iter((start..start + 1000).map(|i| (i + 2) as u8));
        assert_eq!(x.slice(start..start + 1000)?.to_vec()?, expected);
    }
    let mut total = device.zeros(1)?;
    ptx_kernels::sum(&y, &mut total)?;
    assert_eq!(total.to_vec()?, [(1..=len % 512).sum::<usize>() as u8]);
    Ok(())
}

/// Each byte is its index plus one.
fn counting(device: &Device, len: usize) -> Result<Buffer<u8>, Error> {
    let (mut ones, mut bytes) = (device.zeros::<u8>(len)?, device.zeros::<u8>(len)?);
    ptx_kernels::map(device_closure!(|zero: u8| zero + 1), &bytes, &mut ones)?;
    inclusive_scan(operator::add(), &ones, &mut bytes)?;
    Ok(bytes)
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_transposes_and_steps_a_grid_of_more_than_2_to_the_32_elements() -> Result<(), Error> {
    let device = Device::cuda(0)?;
    for shape @ [rows, columns] in [[65_537, 65_539], [65_552, 65_584]] {
        let (x, mut y) = (counting(&device, rows * columns)?, device.zeros(rows * columns)?);
        let cell = |row: usize, column: usize| (row * columns + column + 1) as u8;
        transpose(x.view(shape)?, y.view_mut([columns, rows])?)?;
        let last = y.slice((columns - 1) * rows..)?.to_vec()?;
        assert!(last.into_iter().eq((0..rows).map(|row| cell(row, columns - 1))));

        let options = StencilOptions { radius: 1, boundary: Boundary::Clamp, steps: 2 };
        let from_above = device_closure!(|n: Neighbours<u8>| n.at(-1, 0));
        stencil(options, from_above, x.view(shape)?, y.view_mut(shape)?)?;
        let last = y.slice((rows - 1) * columns..)?.to_vec()?;
        assert!(last.into_iter().eq((0..columns).map(|column| cell(rows - 3, column))));
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_reduces_rows_of_more_than_2_to_the_32_elements_in_all() -> Result<(), Error> {
    let device = Device::cuda(0)?;
    for width in [4096, 50_257] {
        let shape @ [rows, _] = [(1 << 32) / width + 3, width];
        let (mut x, mut y) = (device.zeros::<bf16>(rows * width)?, device.zeros(rows * width)?);
        let (last, ones) = ((rows - 1) * width.., vec![bf16::ONE; width]);
        x.slice_mut(last.clone())?.copy_from_host(&ones)?;
        rms_norm(x.view(shape)?, None, &device.upload(&ones)?, 0.0, y.view_mut(shape)?)?;
        assert_eq!(y.slice(last.clone())?.to_vec()?, ones);

        softmax(x.view(shape)?, y.view_mut(shape)?)?;
        let share = bf16::from_f32(1.0 / width as f32);
        assert_eq!(y.slice(last)?.to_vec()?, vec![share; width]);

        let (targets, mut losses) = (device.zeros(rows)?, device.zeros(rows)?);
        cross_entropy(x.view(shape)?, &targets, CrossEntropyOptions::default(), &mut losses, None)?;
        assert_close(&losses.slice(rows - 1..)?.to_vec()?, &[(width as f64).ln()], 1e-5);
    }
    Ok(())
}
