//! The adapter to the NVIDIA driver. Beside it, only `interop` names cudarc's types.

mod driver;
mod graph;
mod program;
mod tensor_map;

use super::{Backend, EventHandle, Program, Properties, Replay, StreamHandle, TensorMapSpec};
use crate::Error;
use crate::error::{Result, require};
use cudarc::driver::CudaContext;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use driver::{Context, call, check};
use ptx_dsl::abi::Compiled;
use ptx_dsl_ir::{Target, Version};
use std::ffi::CStr;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;
use std::time::Duration;

/// CUDA 11.8 brought the last of the functions that are called without a probe.
const OLDEST_DRIVER: u32 = 11_080;

pub(crate) struct Cuda {
    context: Arc<Context>,
    has_memory_pools: bool,
    threads_per_sm: u32,
}

/// A GPU, in its primary context.
pub(crate) fn open(ordinal: usize) -> Result<(Cuda, Properties)> {
    describe(ordinal, Context::retain)
}

pub(crate) fn adopt(context: &Arc<CudaContext>) -> Result<(Cuda, Properties)> {
    describe(context.ordinal(), |_| Ok(Context::share(context)))
}

fn describe(
    ordinal: usize,
    context: impl FnOnce(sys::CUdevice) -> Result<Context>,
) -> Result<(Cuda, Properties)> {
    let driver_version = driver::initialize()?;
    require!(
        driver_version >= OLDEST_DRIVER,
        "the NVIDIA driver is older than CUDA 11.8; install a newer driver (520 or later)"
    );
    let device = find_device(ordinal)?;
    let attribute = |attribute| {
        let mut value = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuDeviceGetAttribute(&mut value, attribute, device)) }
            .map(|()| value.unsigned_abs())
    };
    let name = device_name(device)?;
    let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let target = Target::for_compute_capability(major, minor).ok_or_else(|| {
        Error::Invalid(format!(
            "{name} has compute capability {major}.{minor}, and kernels need 7.0 or later; \
             use the simulator (PTX_DEVICE=sim)"
        ))
    })?;
    let shared = attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
    let context = Arc::new(context(device)?);
    let properties = Properties {
        name,
        context: Some(context.address()),
        target,
        max_grid: target.limits().grid,
        multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
        shared_bytes_per_block: shared as usize,
        newest_ptx: Version::newest_for_driver(driver_version),
    };
    let has_memory_pools = attribute(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0;
    let threads_per_sm = attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
    Ok((Cuda { context, has_memory_pools, threads_per_sm }, properties))
}

fn find_device(ordinal: usize) -> Result<sys::CUdevice> {
    let (mut count, mut device) = (0, 0);
    // SAFETY: the pointer is to a local.
    unsafe { call!(cuDeviceGetCount(&mut count))? };
    if count == 0 {
        return Err(Error::NoGpu("found no NVIDIA GPU".into()));
    }
    require!(
        ordinal < count as usize,
        "there is no GPU {ordinal}: this machine has {count}, numbered from 0"
    );
    // SAFETY: the pointer is to a local.
    unsafe { call!(cuDeviceGet(&mut device, ordinal as i32))? };
    Ok(device)
}

fn device_name(device: sys::CUdevice) -> Result<String> {
    let mut name = [0u8; 256];
    // SAFETY: the buffer has the length given.
    unsafe { call!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, device))? };
    Ok(c_text(&name))
}

fn c_text(bytes: &[u8]) -> String {
    let text = CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes);
    String::from_utf8_lossy(text).trim_end().to_owned()
}

fn raw(stream: StreamHandle) -> sys::CUstream {
    std::ptr::with_exposed_provenance_mut(stream.0)
}

fn raw_event(event: EventHandle) -> sys::CUevent {
    std::ptr::with_exposed_provenance_mut(event.0)
}

fn is_out_of_memory(error: &Error) -> bool {
    matches!(error, Error::Driver { code, .. } if *code == CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32)
}

impl Backend for Cuda {
    fn create_stream(&self) -> Result<StreamHandle> {
        let _entered = self.context.enter()?;
        let mut stream = null_mut();
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuStreamCreate(&mut stream, flags))? };
        Ok(StreamHandle(stream.expose_provenance()))
    }

    fn destroy_stream(&self, stream: StreamHandle) {
        let Ok(_entered) = self.context.enter() else { return };
        // SAFETY: the stream's one owner calls this once.
        unsafe { sys::cuStreamDestroy_v2(raw(stream)) };
    }

    fn synchronize(&self, stream: StreamHandle) -> Result<()> {
        let _entered = self.context.enter()?;
        // SAFETY: the stream is alive.
        unsafe { call!(cuStreamSynchronize(raw(stream))) }
    }

    fn record_event(&self, stream: StreamHandle, is_timed: bool) -> Result<EventHandle> {
        let (_entered, mut event) = (self.context.enter()?, null_mut());
        let flags = if is_timed { 0 } else { sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32 };
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuEventCreate(&mut event, flags))? };
        let handle = EventHandle(event.expose_provenance());
        // SAFETY: the event and the stream are alive.
        let result = unsafe { call!(cuEventRecord(event, raw(stream))) };
        result.map(|()| handle).inspect_err(|_| self.destroy_event(handle))
    }

    fn destroy_event(&self, event: EventHandle) {
        let Ok(_entered) = self.context.enter() else { return };
        // SAFETY: its one owner calls this once, and the driver keeps it until it has happened.
        unsafe { sys::cuEventDestroy_v2(raw_event(event)) };
    }

    fn follow_event(&self, stream: StreamHandle, event: EventHandle) -> Result<()> {
        let _entered = self.context.enter()?;
        // SAFETY: the event and the stream are alive.
        unsafe { call!(cuStreamWaitEvent(raw(stream), raw_event(event), 0)) }
    }

    fn wait_for_event(&self, event: EventHandle) -> Result<()> {
        let _entered = self.context.enter()?;
        // SAFETY: the event is alive.
        unsafe { call!(cuEventSynchronize(raw_event(event))) }
    }

    fn has_happened(&self, event: EventHandle) -> Result<bool> {
        let _entered = self.context.enter()?;
        // SAFETY: the event is alive.
        match unsafe { sys::cuEventQuery(raw_event(event)) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            result => check("cuEventQuery", result).map(|()| true),
        }
    }

    fn time_between(&self, start: EventHandle, end: EventHandle) -> Result<Duration> {
        type Measure = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> CUresult;
        const MEASURE: &str = "cuEventElapsedTime";
        let (_entered, mut milliseconds) = (self.context.enter()?, 0.0);
        // SAFETY: that is the signature in cuda.h, both events are alive, and the pointer is to a local.
        unsafe {
            let measure = driver::function::<Measure>(MEASURE)?;
            check(MEASURE, measure(&mut milliseconds, raw_event(start), raw_event(end)))?;
        }
        Ok(Duration::from_secs_f64(f64::from(milliseconds).max(0.0) / 1e3))
    }

    fn begin_capture(&self, stream: StreamHandle) -> Result<()> {
        let _entered = self.context.enter()?;
        graph::begin(stream)
    }

    fn end_capture(&self, stream: StreamHandle) -> Result<Box<dyn Replay>> {
        let _entered = self.context.enter()?;
        Ok(Box::new(graph::end(&self.context, stream)?))
    }

    fn is_capturing(&self, stream: StreamHandle) -> Result<bool> {
        let _entered = self.context.enter()?;
        graph::is_capturing(stream)
    }

    fn keep_with_capture(&self, stream: StreamHandle, kept: Box<dyn Send>) -> Result<()> {
        let _entered = self.context.enter()?;
        graph::keep(stream, kept)
    }

    fn allocate_host(&self, bytes: usize) -> Result<NonNull<u8>> {
        let (_entered, mut memory) = (self.context.enter()?, null_mut());
        // SAFETY: the pointer is to a local.
        match unsafe { call!(cuMemHostAlloc(&mut memory, bytes, 0)) } {
            Err(error) if !is_out_of_memory(&error) => Err(error),
            _ => NonNull::new(memory.cast()).ok_or_else(|| Error::no_host_memory(bytes)),
        }
    }

    unsafe fn free_host(&self, memory: NonNull<u8>, _: usize) {
        let Ok(_entered) = self.context.enter() else { return };
        // SAFETY: it is from `allocate_host`, and the caller has waited for its copies.
        unsafe { sys::cuMemFreeHost(memory.as_ptr().cast()) };
    }

    fn allocate(&self, stream: StreamHandle, bytes: usize) -> Result<u64> {
        let _entered = self.context.enter()?;
        let mut address = 0;
        // SAFETY: the pointer is to a local, and the stream is alive.
        let result = unsafe {
            if self.has_memory_pools {
                call!(cuMemAllocAsync(&mut address, bytes, raw(stream)))
            } else {
                call!(cuMemAlloc_v2(&mut address, bytes))
            }
        };
        match result {
            Err(error) if is_out_of_memory(&error) => Err(Error::OutOfMemory { bytes }),
            result => result.map(|()| address),
        }
    }

    unsafe fn free(&self, stream: StreamHandle, address: u64) -> Result<()> {
        let _entered = self.context.enter()?;
        // SAFETY: the address is from `allocate`, and its last use is on this stream.
        unsafe {
            if self.has_memory_pools {
                return call!(cuMemFreeAsync(address, raw(stream)));
            }
            self.synchronize(stream)?;
            call!(cuMemFree_v2(address))
        }
    }

    unsafe fn zero(&self, stream: StreamHandle, address: u64, bytes: usize) -> Result<()> {
        let _entered = self.context.enter()?;
        // SAFETY: the caller vouches for the range.
        unsafe { call!(cuMemsetD8Async(address, 0, bytes, raw(stream))) }
    }

    unsafe fn copy(&self, stream: StreamHandle, to: u64, from: u64, bytes: usize) -> Result<()> {
        let _entered = self.context.enter()?;
        // SAFETY: the caller vouches for both ranges.
        unsafe { call!(cuMemcpyDtoDAsync_v2(to, from, bytes, raw(stream))) }
    }

    unsafe fn write(
        &self,
        stream: StreamHandle,
        to: u64,
        from: *const u8,
        bytes: usize,
    ) -> Result<()> {
        let _entered = self.context.enter()?;
        // SAFETY: the caller vouches for both ranges.
        unsafe { call!(cuMemcpyHtoDAsync_v2(to, from.cast(), bytes, raw(stream))) }
    }

    unsafe fn read(
        &self,
        stream: StreamHandle,
        to: *mut u8,
        from: u64,
        bytes: usize,
    ) -> Result<()> {
        let _entered = self.context.enter()?;
        // SAFETY: the caller vouches for both ranges.
        unsafe { call!(cuMemcpyDtoHAsync_v2(to.cast(), from, bytes, raw(stream))) }
    }

    fn encode_tensor_map(&self, map: &TensorMapSpec) -> Result<[u8; 128]> {
        let _entered = self.context.enter()?;
        tensor_map::encode(map)
    }

    fn load(&self, compiled: &Compiled, needs_log: bool) -> Result<Box<dyn Program>> {
        let mut program = program::load(&self.context, compiled)?;
        program.inspect(compiled, self.threads_per_sm, needs_log)?;
        Ok(Box::new(program))
    }
}
