use crate::support::device;
use ptx_dsl::prelude::*;
use ptx_runtime::{Error, Grid};

/// Passes values between two threads through both ends of a small and a large shared array.
#[kernel(block = 2)]
fn both_ends(#[comptime] large_bytes: usize, out: &mut [u8]) {
    let (small, large) = (shared::<[u8; 1024]>(), shared_slice::<u8>(large_bytes));
    let (own, other) = (thread_index(), 1 - thread_index());
    small[own * 1023] = 1 + own as u8;
    large[own * (large_bytes - 1)] = 10 + 10 * own as u8;
    sync_threads();
    out[own] = small[other * 1023] + large[other * (large_bytes - 1)];
}

#[test]
fn shared_memory_works_up_to_the_limit_and_is_refused_past_it() -> Result<(), Error> {
    let device = device();
    let most = device.target().limits().shared_per_block as usize - 1024;
    for bytes in [48_128, 48_129, 49_152, 49_153, most] {
        let mut out = device.zeros(2)?;
        device.load(both_ends(bytes))?.launch(Grid::blocks(1), (&mut out,))?;
        assert_eq!(out.to_vec()?, [22, 11], "with {bytes} bytes");
    }
    let message = device.load(both_ends(most + 1)).unwrap_err().to_string();
    for bytes in [most + 1, most + 1025, most + 1024] {
        assert!(message.contains(&bytes.to_string()), "{bytes} is not in: {message}");
    }
    assert!(message.contains("use smaller tiles or fewer stages"), "{message}");
    Ok(())
}

#[test]
fn load_once_builds_once_for_each_device_and_key() -> Result<(), ptx_runtime::Error> {
    use std::sync::atomic::AtomicUsize;
    static BUILDS: AtomicUsize = AtomicUsize::new(0);
    #[kernel(block = 1)]
    fn write(#[comptime] value: u32, output: &mut [u32]) {
        output[0] = value;
    }
    let make = |value| {
        BUILDS.fetch_add(1, Ordering::Relaxed);
        write(value)
    };
    for device in [device(), device()] {
        let mut output = device.zeros(1)?;
        for value in [3, 4, 3] {
            device.load_once(value, make)?.launch(ptx_runtime::Grid::blocks(1), (&mut output,))?;
            assert_eq!(output.to_vec()?, [value]);
        }
    }
    assert_eq!(BUILDS.load(Ordering::Relaxed), 4);
    Ok(())
}

#[test]
fn load_all_warms_what_load_once_finds() -> Result<(), Error> {
    static BUILDS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
    #[kernel(block = threads)]
    fn idle(#[comptime] threads: usize) {
        host!(BUILDS.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
    }
    let (device, builds) = (device(), || BUILDS.load(std::sync::atomic::Ordering::Relaxed));
    let kernels = device.load_all([32, 64, 32], idle)?;
    assert_eq!(Vec::from_iter(kernels.iter().map(|kernel| kernel.block()[0])), [32, 64, 32]);
    let warmed = builds();
    device.load_once(64, idle)?;
    assert_eq!(builds(), warmed);
    assert!(matches!(device.load_all([96, 2048], idle), Err(Error::Build(_))));
    Ok(())
}
