use crate::support::device;
use ptx_dsl::prelude::*;
use ptx_runtime::{Device, Error, Grid};

const ONE: Grid = Grid::blocks(1);

/// Reads and writes late, so that work which is not ordered after it gets there first.
#[kernel(block = 1)]
fn slow_increment(delay: u32, source: &[u32], target: &mut [u32]) {
    let mut state = 1u32;
    for _ in 0..delay {
        state = state.wrapping_mul(state).wrapping_add(2);
    }
    // The state stays odd, which no compiler works out.
    let index = (1 - (state & 1)) as usize;
    target[index] = source[index] + 1;
}

/// Milliseconds on a GPU. The simulator runs nothing at the same time as anything else.
fn delay(device: &Device) -> u32 {
    if device.is_simulator() { 1 } else { 2_000_000 }
}

#[test]
fn a_read_waits_for_a_write_on_another_stream() -> Result<(), Error> {
    let device = device();
    let (kernel, first, second) =
        (device.load(slow_increment())?, device.new_stream()?, device.new_stream()?);
    let (a, mut b, mut c) = (device.upload(&[10])?, device.zeros(1)?, device.zeros(1)?);
    kernel.launch_on(&first, ONE, (delay(&device), &a, &mut b))?;
    kernel.launch_on(&second, ONE, (0, &b, &mut c))?;
    assert_eq!(c.to_vec()?, [12]);
    Ok(())
}

#[test]
fn a_write_waits_for_reads_and_writes_on_other_streams() -> Result<(), Error> {
    let device = device();
    let (kernel, stream) = (device.load(slow_increment())?, device.new_stream()?);
    let (mut a, mut b) = (device.upload(&[10])?, device.zeros(1)?);
    kernel.launch_on(&stream, ONE, (delay(&device), &a, &mut b))?;
    a.copy_from_host(&[20])?;
    assert_eq!(b.to_vec()?, [11]);
    kernel.launch_on(&stream, ONE, (delay(&device), &a, &mut b))?;
    b.zero()?;
    device.synchronize()?;
    assert_eq!(b.to_vec()?, [0]);
    Ok(())
}

#[test]
fn what_a_launch_uses_may_be_dropped_while_it_runs() -> Result<(), Error> {
    let device = device();
    let mut out = device.zeros(1)?;
    {
        let (kernel, stream) = (device.load(slow_increment())?, device.new_stream()?);
        kernel.launch_on(&stream, ONE, (delay(&device), &device.upload(&[10])?, &mut out))?;
    }
    // These would be given the input's memory, and unload the kernel, if those were free already.
    let _others: Vec<_> = (0..8).map(|_| device.upload(&[77u32])).collect::<Result<_, _>>()?;
    device.default_stream().synchronize()?;
    drop(device);
    assert_eq!(out.to_vec()?, [11]);
    Ok(())
}

#[test]
fn eight_threads_share_a_device_a_kernel_and_an_input() -> Result<(), Error> {
    let device = device();
    let (kernel, input) = (device.load(slow_increment())?, device.upload(&[100])?);
    let count = |rounds: u32| {
        let streams = [device.new_stream()?, device.new_stream()?];
        let (mut a, mut b) = (device.zeros(1)?, device.zeros(1)?);
        kernel.launch_on(&streams[0], ONE, (0, &input, &mut a))?;
        for _ in 0..rounds {
            kernel.launch_on(&streams[1], ONE, (100, &a, &mut b))?;
            kernel.launch_on(&streams[0], ONE, (100, &b, &mut a))?;
        }
        a.to_vec_on(&streams[1])
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (20..28).map(|n| (n, scope.spawn(move || count(n)))).collect();
        for (rounds, thread) in threads {
            assert_eq!(thread.join().unwrap()?, [101 + 2 * rounds]);
        }
        Ok(())
    })
}
