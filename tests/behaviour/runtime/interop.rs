use super::assert_refused;
use super::streams::{ONE, delay, slow_increment};
use cudarc::driver::CudaContext;
use cudarc::driver::sys::{self, CUgraphInstantiate_flags, CUstreamCaptureMode};
use ptx_runtime::{Device, Stream, Target};
use std::sync::Arc;

type Outcome = Result<(), Box<dyn std::error::Error>>;

const FLAGS: CUgraphInstantiate_flags =
    CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;

/// cudarc synchronises the whole context at times, which would spoil the captures of other tests.
pub fn alone(test: impl FnOnce() -> Outcome) {
    crate::support::in_child_process(|| test().unwrap());
}

/// One that is not primary, which cudarc makes only for some versions of CUDA.
fn other_context() -> Result<Arc<CudaContext>, Box<dyn std::error::Error>> {
    type Create = unsafe extern "C" fn(*mut sys::CUcontext, u32, sys::CUdevice) -> sys::CUresult;
    let (device, mut context) = (CudaContext::new(0)?.cu_device(), std::ptr::null_mut());
    // SAFETY: that is the signature in cuda.h, and the new context is of that device.
    unsafe {
        sys::culib().get::<Create>(b"cuCtxCreate_v2")?(&mut context, 0, device).result()?;
        Ok(CudaContext::from_raw_context(0, device, context)?)
    }
}

#[test]
#[ignore = "needs a GPU"]
fn cudarc_memory_is_an_argument_and_stays_ordered_on_any_stream() {
    alone(|| {
        for context in [CudaContext::new(0)?, other_context()?] {
            let device = Device::from_cudarc(&context)?;
            let kernel = device.load(slow_increment())?;
            for theirs in
                [context.default_stream(), context.per_thread_stream(), context.new_stream()?]
            {
                for stream in [device.stream_from_cudarc(&theirs)?, device.new_stream()?] {
                    let (mut x, mut y) =
                        (theirs.clone_htod(&[10u32, 20])?, theirs.alloc_zeros::<u32>(2)?);
                    kernel.launch_on(&stream, ONE, (delay(&device), &x, &mut y))?;
                    kernel.launch_on(
                        &stream,
                        ONE,
                        (delay(&device), &x.slice(1..), &mut y.slice_mut(1..)),
                    )?;
                    theirs.memset_zeros(&mut x)?;
                    assert_eq!(context.new_stream()?.clone_dtoh(&y)?, [11, 21]);
                }
            }
            let x = context.default_stream().alloc_zeros::<u32>(1)?;
            let simulator = Device::simulator(Target::Sm80);
            let elsewhere =
                simulator.load(slow_increment())?.launch(ONE, (0, &x, &mut simulator.zeros(1)?));
            assert_refused(elsewhere, &["argument `source`", "from_cudarc"]);
        }
        Ok(())
    });
}

/// As in candle, cudarc has no other stream here, and so records no events of its own.
#[test]
#[ignore = "needs a GPU"]
fn memory_of_the_per_thread_stream_stays_ordered_on_each_thread() {
    alone(|| {
        let context = CudaContext::new(0)?;
        let (device, theirs) = (Device::from_cudarc(&context)?, context.per_thread_stream());
        let kernel = device.load(slow_increment())?;
        let run = |stream: &Stream| -> Outcome {
            let (ten, mut ballast) =
                (theirs.clone_htod(&[10u32])?, theirs.alloc_zeros::<u8>(1 << 30)?);
            let (mut x, mut y) = (theirs.alloc_zeros::<u32>(1)?, theirs.alloc_zeros::<u32>(1)?);
            // Their write is late, and then our read and write are.
            for delay in [0, delay(&device)] {
                (0..20).try_for_each(|_| theirs.memset_zeros(&mut ballast))?;
                theirs.memcpy_dtod(&ten, &mut x)?;
                kernel.launch_on(stream, ONE, (delay, &x, &mut y))?;
                theirs.memset_zeros(&mut x)?;
                assert_eq!(theirs.clone_dtoh(&y)?, [11], "on {stream:?}, with a delay of {delay}");
                theirs.memset_zeros(&mut y)?;
            }
            Ok(stream.synchronize()?)
        };
        for stream in [device.stream_from_cudarc(&theirs)?, device.new_stream()?] {
            run(&stream)?;
            std::thread::scope(|scope| scope.spawn(|| run(&stream).unwrap()).join().unwrap());
        }
        Ok(())
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_capture_of_the_per_thread_stream_is_refused_and_unharmed() {
    alone(|| {
        let context = CudaContext::new(0)?;
        let (device, theirs) = (Device::from_cudarc(&context)?, context.per_thread_stream());
        let (kernel, stream) =
            (device.load(slow_increment())?, device.stream_from_cudarc(&theirs)?);
        let (mut x, mut y) = (theirs.clone_htod(&[10u32])?, theirs.alloc_zeros::<u32>(1)?);
        theirs.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
        assert_refused(kernel.launch_on(&stream, ONE, (0, &x, &mut y)), &["context.new_stream()"]);
        theirs.memset_zeros(&mut x)?;
        let graph = theirs.end_capture(FLAGS)?.ok_or("nothing was captured")?;
        graph.launch()?;
        kernel.launch_on(&stream, ONE, (0, &x, &mut y))?;
        assert_eq!(theirs.clone_dtoh(&y)?, [1]);
        Ok(())
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_launch_leaves_the_thread_its_context() {
    alone(|| {
        let device = Device::cuda(0)?;
        let (kernel, x, mut y) =
            (device.load(slow_increment())?, device.upload(&[1])?, device.zeros(1)?);
        let other = other_context()?;
        other.bind_to_thread()?;
        kernel.launch(ONE, (0, &x, &mut y))?;
        assert_eq!(y.to_vec()?, [2]);
        assert_eq!(cudarc::driver::result::ctx::get_current()?, Some(other.cu_ctx()));
        Ok(())
    });
}

#[test]
#[ignore = "needs a GPU"]
fn borrowed_memory_serves_the_library_and_cannot_be_used_afterwards() {
    alone(|| {
        let context = CudaContext::new(0)?;
        let (device, theirs) = (Device::from_cudarc(&context)?, context.new_stream()?);
        let (x, mut y) =
            (theirs.clone_htod(&[1u32, 2, 3, 4, 5, 6])?, theirs.alloc_zeros::<u32>(6)?);
        let graph = device.borrow_cudarc(|lender| {
            let (x, mut y) = (lender.slice(&x)?, lender.slice_mut(&mut y)?);
            ptx_kernels::transpose(x.view([2, 3])?, y.view_mut([3, 2])?)?;
            device.capture(|stream| y.zero_on(stream))
        })?;
        assert_refused(graph.launch(), &["gone back to cudarc"]);
        assert_eq!(theirs.clone_dtoh(&y)?, [1, 4, 2, 5, 3, 6]);
        Ok(())
    });
}

#[test]
#[ignore = "needs a GPU"]
fn launches_join_a_capture_that_the_application_began() {
    alone(capture_in_the_application);
}

fn capture_in_the_application() -> Outcome {
    let context = CudaContext::new(0)?;
    // SAFETY: cudarc gets one stream. Its own events cannot cross into a capture.
    unsafe { context.disable_event_tracking() };
    let (device, theirs) = (Device::from_cudarc(&context)?, context.new_stream()?);
    let (stream, mut total) = (device.stream_from_cudarc(&theirs)?, theirs.clone_htod(&[10u32])?);
    let mut earlier = device.zeros::<u32>(1)?;
    earlier.zero_on(&stream)?;
    let mut capture = |len: usize| -> Result<_, Box<dyn std::error::Error>> {
        theirs.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
        // All of this is made and dropped while the capture goes on.
        let (kernel, mut spare) = (device.load(slow_increment())?, device.zeros(1)?);
        earlier = device.zeros(1)?;
        kernel.launch_on(&stream, ONE, (0, &total, &mut spare))?;
        kernel.launch_on(&stream, ONE, (0, spare.slice(..len)?, &mut total))?;
        drop((kernel, spare));
        assert_refused(stream.synchronize(), &["capture"]);
        device.synchronize()?;
        Ok(theirs.end_capture(FLAGS)?.ok_or("nothing was captured")?)
    };
    let (graph, failing) = (capture(1)?, capture(0)?);
    device.synchronize()?;
    assert_eq!(theirs.clone_dtoh(&total)?, [10]);
    graph.launch()?;
    graph.launch()?;
    stream.synchronize()?;
    assert_eq!(theirs.clone_dtoh(&total)?, [14]);
    failing.launch()?;
    assert!(stream.synchronize().unwrap_err().check_failure().is_some());
    Ok(stream.synchronize()?)
}
