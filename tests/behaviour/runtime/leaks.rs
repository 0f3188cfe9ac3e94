//! Each test has a process of its own, whose memory it reads from Linux.
#![cfg(target_os = "linux")]

use super::streams::{ONE, slow_increment};
use crate::support::in_child_process;
use ptx_runtime::{Device, Error};
use rayon::prelude::*;

/// The process's resident bytes. A leaked module, event or stream takes some of those too.
fn resident_bytes() -> usize {
    let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
    pages.split(' ').nth(1).unwrap().parse::<usize>().unwrap() * 4096
}

/// Allows 16 MiB for `rounds` on eight threads, after a tenth as many have filled the driver's pools.
fn assert_steady(rounds: usize, round: impl Fn(&Device) -> Result<(), Error> + Sync) {
    let device = Device::cuda(0).unwrap();
    let threads = rayon::ThreadPoolBuilder::new().num_threads(8).build().unwrap();
    let run = |count: usize| {
        threads.install(|| (0..count).into_par_iter().try_for_each(|_| round(&device))).unwrap();
        device.synchronize().unwrap();
        resident_bytes()
    };
    let (before, after) = (run(rounds / 10), run(rounds));
    assert!(after < before + (16 << 20), "{before} bytes became {after}");
}

#[test]
#[ignore = "needs a GPU"]
fn a_million_launches_leak_nothing() {
    in_child_process(|| {
        assert_steady(1000, |device| {
            // If these stayed, they would be more than any card has.
            let (kernel, mut x, mut y) = (
                device.load_once((), |()| slow_increment())?,
                device.scratch(64 << 20)?,
                device.zeros(1)?,
            );
            let stream = device.new_stream()?;
            for _ in 0..500 {
                kernel.launch_on(&stream, ONE, (0, &y, &mut x))?;
                kernel.launch_on(&stream, ONE, (0, &x, &mut y))?;
            }
            assert_eq!(y.to_vec()?, [1000]);
            Ok(())
        })
    });
}

#[test]
#[ignore = "needs a GPU"]
fn ten_thousand_loads_leak_nothing() {
    in_child_process(|| {
        assert_steady(10_000, |device| {
            let (x, mut y) = (device.upload(&[1])?, device.zeros(1)?);
            let kernel = device.load(slow_increment())?;
            device.capture(|stream| kernel.launch_on(stream, ONE, (0, &x, &mut y)))?.launch()?;
            assert_eq!(y.to_vec()?, [2]);
            Ok(())
        })
    });
}
