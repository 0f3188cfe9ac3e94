use super::assert_refused;
use crate::support::device;
use ptx_dsl::prelude::*;
use ptx_runtime::{Absent, Buffer, Device, Error, Grid, LoadedKernel};

#[kernel(block = 256)]
fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    let i = global_index();
    if i < y.len() {
        y[i] = a * x[i] + y[i];
    }
}

#[test]
fn a_loaded_kernel_has_a_nameable_type_that_crosses_threads() -> Result<(), Error> {
    let device = device();
    let kernel: LoadedKernel<(f32, &'static [f32], &'static mut [f32])> = device.load(saxpy())?;
    assert!(kernel.ptx().contains(".entry saxpy"));
    let x = device.upload(&[1.0f32; 1000])?;
    let mut y = device.upload(&[2.0f32; 1000])?;
    let clone = kernel.clone();
    let run = move || clone.launch(Grid::covering(1000), (3.0, &x, &mut y)).map(|()| y);
    assert_eq!(std::thread::spawn(run).join().unwrap()?.to_vec()?, [5.0; 1000]);
    Ok(())
}

#[test]
fn one_launch_reads_and_writes_parts_of_one_buffer() -> Result<(), Error> {
    let device = device();
    let mut buffer = device.upload(&[1.0f32, 2.0, 10.0, 20.0, 30.0])?;
    let (x, mut rest) = buffer.split_at_mut(2)?;
    device.load(saxpy())?.launch(Grid::covering(2), (2.0, &x, rest.slice_mut(..2)?))?;
    assert_eq!(buffer.to_vec()?, [1.0, 2.0, 12.0, 24.0, 30.0]);
    Ok(())
}

#[test]
fn empty_grids_and_slices_change_nothing() -> Result<(), Error> {
    let device = device();
    let kernel = device.load(saxpy())?;
    let (x, mut y) = (device.upload(&[1.0f32])?, device.upload(&[2.0f32])?);
    assert_refused(
        kernel.launch(Grid::covering(0), (3.0, &x, &mut y)),
        &["`saxpy`", "[0, 1, 1] blocks is empty", "add `.allow_empty()`"],
    );
    kernel.launch(Grid::covering(0).allow_empty(), (3.0, &x, &mut y))?;
    kernel.launch(Grid::blocks(2), (3.0, &device.zeros(0)?, y.slice_mut(1..)?))?;
    assert_eq!(y.to_vec()?, [2.0]);
    Ok(())
}

#[test]
fn bad_launches_are_refused_by_name() -> Result<(), Error> {
    let device = device();
    let kernel = device.load(saxpy())?;
    let other = Device::simulator(Target::Sm80);
    let (x, mut y) = (device.zeros(1)?, device.zeros(1)?);
    let foreign = kernel.launch(Grid::blocks(1), (3.0, &other.zeros(1)?, &mut y));
    assert_refused(foreign, &["`saxpy`", "argument `x`", "another `Device`"]);
    let stream = kernel.launch_on(&other.default_stream(), Grid::blocks(1), (3.0, &x, &mut y));
    assert_refused(stream, &["`saxpy`", "stream"]);
    assert_refused(
        kernel.launch(Grid::blocks(1 << 31), (3.0, &x, &mut y)),
        &[
            "`saxpy`",
            "2147483648 blocks along x",
            "limit is 2147483647",
            "give each block more work",
        ],
    );
    device.synchronize()
}

#[test]
fn raw_memory_and_streams_are_used_but_not_owned() -> Result<(), Error> {
    let device = device();
    let (x, y) = (device.upload(&[1.0f32; 4])?, device.upload(&[2.0f32; 4])?);
    let owner = device.new_stream()?;
    // SAFETY: `y` and `owner` outlive the launch, and nothing else uses `y` until it has ended.
    let (mut raw, stream) = unsafe {
        (device.buffer_from_raw::<f32>(y.address() + 4, 2)?, device.stream_from_raw(owner.as_raw()))
    };
    device.load(saxpy())?.launch_on(&stream, Grid::covering(2), (3.0, &x, &mut raw))?;
    drop((raw, stream));
    owner.synchronize()?;
    assert_eq!(y.to_vec()?, [2.0, 5.0, 5.0, 2.0]);
    Ok(())
}

#[kernel(block = 1)]
fn values(flag: bool, byte: u8, wide: f64, short: i16, triple: [u32; 3], out: &mut [f64]) {
    out[0] = if flag { 1.0 } else { 0.0 };
    out[1] = byte as f64;
    out[2] = wide;
    out[3] = short as f64;
    out[4] = triple[2] as f64;
}

#[test]
fn values_of_mixed_alignment_arrive_intact() -> Result<(), Error> {
    let device = device();
    let mut out = device.zeros(5)?;
    device.load(values())?.launch(Grid::blocks(1), (true, 200, 0.1, -7, [4, 5, 6], &mut out))?;
    assert_eq!(out.to_vec()?, [1.0, 200.0, 0.1, -7.0, 6.0]);
    Ok(())
}

#[kernel(block = 1)]
fn add_options(values: Option<&[u32]>, value: Option<u32>, out: &mut [u32]) {
    out[0] = 0;
    if let Some(values) = values {
        out[0] += values[0];
    }
    if let Some(value) = value {
        out[0] += value;
    }
}

#[test]
fn options_may_be_present_or_absent() -> Result<(), Error> {
    let device = device();
    let kernel = device.load(add_options())?;
    let (values, mut out) = (device.upload(&[10u32])?, device.upload(&[99u32; 4])?);
    let (grid, none) = (Grid::blocks(1), None::<&Buffer<u32>>);
    kernel.launch(grid, (Some(&values), Some(1), out.slice_mut(0..)?))?;
    kernel.launch(grid, (Some(values.slice(..)?), Absent, out.slice_mut(1..)?))?;
    kernel.launch(grid, (none, Some(1), out.slice_mut(2..)?))?;
    kernel.launch(grid, (Absent, None::<u32>, out.slice_mut(3..)?))?;
    assert_eq!(out.to_vec()?, [11, 10, 1, 0]);
    Ok(())
}

#[kernel(block = 1)]
fn copy_twice(source: View<u32, 2>, mut left: ViewMut<u32, 2>, mut right: ViewMut<u32, 2, 8>) {
    for row in 0..2 {
        for column in 0..2 {
            left[[row, column]] = source[[row, column]];
            right[[row, column]] = source[[row, column]] * 10;
        }
    }
}

#[test]
fn one_launch_writes_interleaved_views_of_one_buffer() -> Result<(), Error> {
    let device = device();
    let (source, mut out) = (device.upload(&[1, 2, 3, 4])?, device.zeros(8)?);
    let transposed = source.view_strided([2, 2], [1, 2])?;
    let (left, mut right) = out.view_mut([2, 4])?.split_at(1, 2)?;
    device.load(copy_twice())?.launch(Grid::blocks(1), (&transposed, left, &mut right))?;
    assert_eq!(out.to_vec()?, [1, 3, 10, 30, 2, 4, 20, 40]);
    Ok(())
}

#[test]
fn a_view_must_have_the_alignment_that_the_kernel_declares() -> Result<(), Error> {
    let device = device();
    let kernel = device.load(copy_twice())?;
    let (source, mut left, mut right) = (device.zeros(4)?, device.zeros(4)?, device.zeros(9)?);
    let mut launch = |start: usize, strides| {
        let mut right = right.slice_mut(start..)?;
        let right = right.view_strided_mut([2, 2], strides)?;
        kernel.launch(Grid::blocks(1), (source.view([2, 2])?, left.view_mut([2, 2])?, right))
    };
    assert_refused(launch(1, [4, 1]), &["argument `right`", "starts 4 bytes past"]);
    assert_refused(launch(0, [3, 1]), &["argument `right`", "pitch of 12 bytes"]);
    assert_refused(launch(0, [4, 2]), &["argument `right`", "contiguous"]);
    launch(2, [4, 1])?;
    device.synchronize()
}
