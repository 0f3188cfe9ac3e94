use super::assert_refused;
use crate::support::device;
use ptx_dsl::prelude::*;
use ptx_runtime::{Device, Error, Grid};

pub const ONE: Grid = Grid::blocks(1);

/// Reads and writes late, so that work which is not ordered after it gets there first.
#[kernel(block = 1)]
pub fn slow_increment(delay: u32, source: &[u32], target: &mut [u32]) {
    let mut state = 1u32;
    for _ in 0..delay {
        state = state.wrapping_mul(state).wrapping_add(2);
    }
    // The state stays odd, which no compiler works out.
    let index = (1 - (state & 1)) as usize;
    target[index] = source[index] + 1;
}

/// Milliseconds on a GPU. The simulator runs nothing at the same time as anything else.
pub fn delay(device: &Device) -> u32 {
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

#[test]
fn an_event_orders_memory_that_the_runtime_cannot_see() -> Result<(), Error> {
    let device = device();
    let (kernel, first, second) =
        (device.load(slow_increment())?, device.new_stream()?, device.new_stream()?);
    let (a, mut b, mut c) = (device.upload(&[10])?, device.upload(&[0])?, device.zeros(1)?);
    // SAFETY: `b` outlives the work, which the event orders.
    let alias = unsafe { device.buffer_from_raw::<u32>(b.address(), 1)? };
    let start = first.record_event()?;
    kernel.launch_on(&first, ONE, (delay(&device), &a, &mut b))?;
    let end = first.record_event()?;
    second.wait_for(&end)?;
    kernel.launch_on(&second, ONE, (0, &alias, &mut c))?;
    assert_eq!(c.to_vec()?, [12]);
    assert!(end.is_complete()?);
    assert!(end.elapsed_since(&start)? > start.elapsed_since(&end)?);
    assert_refused(Device::simulator(Target::Sm80).default_stream().wait_for(&end), &["another"]);
    Ok(())
}

#[test]
fn the_host_waits_for_pinned_copies_only_when_it_looks() -> Result<(), Error> {
    let device = device();
    let (kernel, up, down) =
        (device.load(slow_increment())?, device.new_stream()?, device.new_stream()?);
    let (mut host, mut a, mut b) = (device.pinned::<u32>(3)?, device.zeros(1)?, device.zeros(1)?);
    assert_eq!(host.as_slice()?, [0; 3]);
    host.as_mut_slice()?[1] = 10;
    // The upload is held up, so it would see the next write if that did not wait.
    kernel.launch_on(&up, ONE, (delay(&device), &b, &mut a))?;
    a.copy_from_pinned_on(&up, &host, 1)?;
    host.as_mut_slice()?[1] = 77;
    kernel.launch(ONE, (delay(&device), &a, &mut b))?;
    b.copy_to_pinned_on(&down, &mut host, 2)?;
    a.copy_from_pinned_on(&up, &host, 2)?;
    assert_eq!((host.as_slice()?, a.to_vec()?), (&[0, 77, 11][..], vec![11]));

    assert_refused(a.copy_from_pinned(&host, 3), &["1 elements from 3 on", "of 3"]);
    assert_refused(a.copy_to_pinned(&mut host, usize::MAX), &["not within"]);
    assert!(device.pinned::<u8>(0)?.as_slice()?.is_empty());
    kernel.launch(ONE, (0, a.slice(..0)?, &mut b))?;
    b.copy_to_pinned(&mut host, 0)?;
    assert!(host.as_slice().unwrap_err().check_failure().is_some());
    Ok(())
}

#[test]
fn a_grid_can_wait_for_itself_if_it_is_resident() -> Result<(), Error> {
    /// In each round, every thread takes over the value of one in another block.
    #[kernel(block = 256)]
    fn rotate(rounds: usize, values: &mut [u32]) {
        for _ in 0..rounds {
            let value = values[(global_index() + block_size()) % global_size()];
            launch::sync_grid();
            values[global_index()] = value + 1;
            launch::sync_grid();
        }
    }
    assert!(rotate().compile(Target::Sm70)?.failure_traps);
    let device = device();
    let kernel = device.load(rotate())?;
    for blocks in [1, 3, kernel.resident_blocks()] {
        let len = 256 * blocks as u32;
        let mut values = device.upload(&Vec::from_iter(0..len))?;
        kernel.launch(Grid::blocks(blocks), (2, &mut values))?;
        assert_eq!(values.to_vec()?, Vec::from_iter((0..len).map(|at| (at + 512) % len + 2)));
        let too_many = Grid::blocks(kernel.resident_blocks() + 1);
        assert_refused(kernel.launch(too_many, (0, &mut values)), &["`rotate`", "resident_blocks"]);
    }
    Ok(())
}
