//! The adapter to the NVIDIA driver. No other module names a type of cudarc's.

mod driver;
mod program;
mod tensor_map;

use super::{Backend, Program, Properties, StreamHandle, TensorMapSpec};
use crate::Error;
use crate::error::{Result, require};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use driver::{Context, call};
use ptx_dsl::abi::Compiled;
use ptx_ir::{Target, Version};
use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::Arc;

/// CUDA 11.2 brought the last of the functions that are called without a probe.
const OLDEST_DRIVER: u32 = 11_020;

pub(crate) struct Cuda {
    context: Arc<Context>,
    has_memory_pools: bool,
    threads_per_sm: u32,
}

pub(crate) fn open(ordinal: usize) -> Result<(Cuda, Properties)> {
    let driver_version = driver::initialize()?;
    require!(
        driver_version >= OLDEST_DRIVER,
        "the NVIDIA driver is older than CUDA 11.2; install a newer driver"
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
    let properties = Properties {
        name,
        is_simulator: false,
        target,
        max_grid: target.limits().grid,
        multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
        shared_bytes_per_block: shared as usize,
        newest_ptx: Version::newest_for_driver(driver_version),
    };
    let has_memory_pools = attribute(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0;
    let threads_per_sm = attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
    let context = Arc::new(Context::retain(device)?);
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

    fn order(&self, first: StreamHandle, then: StreamHandle) -> Result<()> {
        let _entered = self.context.enter()?;
        let mut event = null_mut();
        // SAFETY: both streams are alive, and the driver keeps a destroyed event until it has fired.
        unsafe {
            call!(cuEventCreate(&mut event, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32))?;
            let result = call!(cuEventRecord(event, raw(first)))
                .and_then(|()| call!(cuStreamWaitEvent(raw(then), event, 0)));
            sys::cuEventDestroy_v2(event);
            result
        }
    }

    fn synchronize(&self, stream: StreamHandle) -> Result<()> {
        let _entered = self.context.enter()?;
        // SAFETY: the stream is alive.
        unsafe { call!(cuStreamSynchronize(raw(stream))) }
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
            Err(Error::Driver { code, .. })
                if code == CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32 =>
            {
                Err(Error::OutOfMemory { bytes })
            }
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

    unsafe fn write(&self, stream: StreamHandle, to: u64, from: &[u8]) -> Result<()> {
        let _entered = self.context.enter()?;
        // SAFETY: the caller vouches for the device range. The slice may be pinned memory, which
        // is read after this call returns, so it stays borrowed until the stream is idle.
        unsafe { call!(cuMemcpyHtoDAsync_v2(to, from.as_ptr().cast(), from.len(), raw(stream)))? };
        self.synchronize(stream)
    }

    unsafe fn read(&self, stream: StreamHandle, to: &mut [u8], from: u64) -> Result<()> {
        let _entered = self.context.enter()?;
        // SAFETY: as for `write`.
        unsafe {
            call!(cuMemcpyDtoHAsync_v2(to.as_mut_ptr().cast(), from, to.len(), raw(stream)))?
        };
        self.synchronize(stream)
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
