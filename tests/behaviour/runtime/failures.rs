use crate::support::{device, in_child_process};
use ptx_dsl::prelude::*;
use ptx_runtime::{Class, Error, Grid};

const ONE: Grid = Grid::blocks(1);
const LINE_OF_THE_LOAD: u32 = line!() + 6;

#[kernel(block = 32)]
fn copy(source: &[u32], target: &mut [u32]) {
    let i = global_index();
    if i < target.len() {
        target[i] = source[i];
    }
}

#[track_caller]
fn assert_check_failed<T: std::fmt::Debug>(result: Result<T, Error>) {
    assert!(matches!(result, Err(Error::Check(_))), "expected a failed check: {result:?}");
}

#[test]
fn a_failed_check_names_its_place_and_leaves_the_device_usable() -> Result<(), Error> {
    let device = device();
    let kernel = device.load(copy())?;
    let source = device.upload(&[7; 100])?;
    // Twice, with different numbers, since the record must be made ready again.
    for (len, block, thread) in [(69, 2, 5), (40, 1, 8)] {
        let mut target = device.zeros(len + 1)?;
        kernel.launch(Grid::covering(len + 1), (source.slice(..len)?, &mut target))?;
        let error = target.to_vec().unwrap_err();
        let failure = error.check_failure().expect("a failed check");
        let frame = failure.location.user_frame();
        assert_eq!(
            (&*frame.file, frame.line),
            ("tests/behaviour/runtime/failures.rs", LINE_OF_THE_LOAD)
        );
        assert_eq!((failure.block, failure.thread), ([block, 0, 0], [thread, 0, 0]));
        assert_eq!(
            failure.message.matches(&len.to_string()).count(),
            2,
            "index and length: {error}"
        );
        assert!(!error.is_context_lost() && !failure.several_streams);
        assert_eq!(format!("{error:?}"), error.to_string());

        kernel.launch(Grid::covering(len + 1), (&source, &mut target))?;
        assert_eq!(target.to_vec()?, vec![7; len + 1]);
    }
    Ok(())
}

#[test]
fn a_failure_outlives_its_kernel_and_its_stream() -> Result<(), Error> {
    let device = device();
    let (short, mut target) = (device.zeros(1)?, device.zeros(2)?);
    device.load(copy())?.launch_on(&device.new_stream()?, ONE, (&short, &mut target))?;
    device.load(copy())?;
    assert_check_failed(device.synchronize());
    device.synchronize()
}

#[test]
fn an_unrelated_stream_does_not_hear_of_a_failure() -> Result<(), Error> {
    let device = device();
    let (kernel, guilty, innocent) =
        (device.load(copy())?, device.new_stream()?, device.new_stream()?);
    let (source, mut long, mut short) = (device.zeros(1)?, device.zeros(2)?, device.zeros(1)?);
    kernel.launch_on(&innocent, ONE, (&source, &mut short))?;
    innocent.synchronize()?;
    kernel.launch_on(&guilty, ONE, (&source, &mut long))?;
    device.load(copy())?.launch_on(&innocent, ONE, (&source, &mut short))?;
    innocent.synchronize()?;
    source.to_vec()?;
    assert_check_failed(guilty.synchronize());
    device.synchronize()
}

#[test]
fn another_stream_of_the_same_kernel_cannot_take_the_failure_away() -> Result<(), Error> {
    let device = device();
    let (kernel, guilty, other) =
        (device.load(copy())?, device.new_stream()?, device.new_stream()?);
    let (source, mut long, mut short) = (device.zeros(1)?, device.zeros(2)?, device.zeros(1)?);
    kernel.launch_on(&guilty, ONE, (&source, &mut long))?;
    kernel.launch_on(&other, ONE, (&source, &mut short))?;
    // On a GPU this launch may pass before the other has failed.
    if let Err(error) = other.synchronize() {
        assert!(error.check_failure().is_some_and(|failure| failure.several_streams), "{error}");
    }
    assert_check_failed(guilty.synchronize());
    device.synchronize()
}

#[test]
fn the_device_reports_a_failure_once_and_its_stream_still_does() -> Result<(), Error> {
    let device = device();
    let (source, mut target, stream) = (device.zeros(1)?, device.zeros(2)?, device.new_stream()?);
    device.load(copy())?.launch_on(&stream, ONE, (&source, &mut target))?;
    assert_check_failed(device.synchronize());
    device.synchronize()?;
    assert_check_failed(stream.synchronize());
    stream.synchronize()
}

#[test]
fn a_failure_reaches_whoever_reads_what_came_of_it() -> Result<(), Error> {
    let device = device();
    let (guilty, next) = (device.new_stream()?, device.new_stream()?);
    let (source, mut middle, mut end) = (device.zeros(1)?, device.zeros(2)?, device.zeros(2)?);
    device.load(copy())?.launch_on(&guilty, ONE, (&source, &mut middle))?;
    end.copy_from_on(&next, &middle)?;
    assert_check_failed(end.to_vec());
    assert_check_failed(guilty.synchronize());
    device.synchronize()
}

#[test]
fn a_fault_comes_from_the_next_synchronising_call_and_every_later_one() {
    in_child_process(|| {
        let device = device();
        let (kernel, mut target) = (device.load(copy()).unwrap(), device.zeros(1).unwrap());
        // SAFETY: the address is wrong on purpose. Nothing is mapped there, so the read faults.
        let wild = unsafe { device.buffer_from_raw(256, 1) }.unwrap();
        kernel.launch(ONE, (&wild, &mut target)).unwrap();
        let error = target.to_vec().unwrap_err();
        match error.findings() {
            [] => assert!(matches!(error, Error::Fault(_)) && !device.is_simulator(), "{error}"),
            found => assert_eq!(found[0].class, Class::OutOfBounds),
        }
        assert!(error.is_context_lost(), "{error}");
        assert!(error.to_string().contains("the context is lost"), "{error}");
        assert_eq!(device.zeros::<u8>(1).unwrap_err().to_string(), error.to_string());
    });
}

/// The other warps would wait for ever for a thread that merely left.
#[kernel(block = 256)]
fn meet_after_loading(source: &[u32], target: &mut [u32]) {
    let barrier = Mbarrier::new();
    if thread_index() == 0 {
        barrier.init(256);
    }
    sync_threads();
    target[global_index()] = source[global_index()];
    barrier.wait(barrier.arrive());
}

#[test]
fn a_check_that_traps_is_still_named_and_loses_the_context_for_every_stream() {
    in_child_process(|| {
        let device = device();
        let (kernel, stream) =
            (device.load(meet_after_loading()).unwrap(), device.new_stream().unwrap());
        let (empty, mut target) = (device.zeros(0).unwrap(), device.zeros(1024).unwrap());
        // Every thread fails, and none may trap before the one that reports has done so.
        kernel.launch_on(&stream, Grid::blocks(4), (&empty, &mut target)).unwrap();
        let error = device.synchronize().unwrap_err();
        assert!(error.check_failure().is_some_and(|failure| failure.context_lost), "{error}");
        assert!(error.to_string().contains("failures.rs:"), "{error}");
        assert_eq!(error.findings(), []);
        assert!(error.to_string().contains("the context is lost"), "{error}");
        assert!(error.to_string().contains("restart the process"), "{error}");
        for later in [stream.synchronize(), kernel.launch(ONE, (&empty, &mut target))] {
            assert_eq!(later.unwrap_err().check_failure(), error.check_failure());
        }
    });
}
