//! Finds the driver, holds a context and turns result codes into errors.

use crate::Error;
use crate::error::Result;
use cudarc::driver::DriverError;
use cudarc::driver::sys::{self, CUresult};
use libloading::Library;
use std::ptr::null_mut;
use std::sync::OnceLock;

/// Calls a driver function, in an `unsafe` block of the caller's.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::backend::cuda::driver::check(
            stringify!($function),
            cudarc::driver::sys::$function($($argument),*),
        )
    };
}
pub(super) use call;

/// Codes after which the driver refuses all work: an uncorrectable memory error, an illegal address,
/// a timeout, a failed device assertion, and the hardware exceptions up to `trap`.
fn is_sticky(code: u32) -> bool {
    matches!(code, 214 | 700 | 702 | 710 | 714..=719)
}

#[inline]
pub(super) fn check(call: &'static str, result: CUresult) -> Result<()> {
    if result == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(error(call, result)) }
}

#[cold]
fn error(call: &'static str, result: CUresult) -> Error {
    let code = result as u32;
    let description = match DriverError(result).error_string() {
        Ok(text) => text.to_string_lossy().into_owned(),
        Err(_) => format!("{result:?}"),
    };
    if is_sticky(code) {
        Error::Fault(format!(
            "a kernel faulted on the GPU: {description} (CUDA error {code}); \
             run it on the simulator to find the cause"
        ))
    } else {
        Error::Driver { call, code, description }
    }
}

/// The driver's library. cudarc panics if it is missing, and its own probe exists only when it is
/// built for dynamic loading, which another crate in the program can switch off.
pub(super) fn library() -> Result<&'static Library> {
    static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
    let name = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
    // SAFETY: the driver's initialisers are made to run when any program loads it.
    let library = LIBRARY.get_or_init(|| unsafe { Library::new(name) }.ok());
    let missing = || Error::NoGpu(format!("found no NVIDIA driver ({name} cannot be loaded)"));
    library.as_ref().ok_or_else(missing)
}

/// Starts the driver, and returns its version as 1000 * major + 10 * minor.
pub(super) fn initialize() -> Result<u32> {
    library()?;
    // SAFETY: the library is present, and every driver has this function.
    match unsafe { sys::cuInit(0) } {
        CUresult::CUDA_ERROR_NO_DEVICE => return Err(Error::NoGpu("found no NVIDIA GPU".into())),
        CUresult::CUDA_ERROR_STUB_LIBRARY => {
            return Err(Error::NoGpu("found no NVIDIA driver, only the toolkit's stub".into()));
        }
        result => check("cuInit", result)?,
    }
    let mut version = 0;
    // SAFETY: the pointer is to a local.
    unsafe { call!(cuDriverGetVersion(&mut version))? };
    Ok(version.unsigned_abs())
}

/// A share in a GPU's primary context, which is the one that other CUDA libraries use.
pub(super) struct Context {
    device: sys::CUdevice,
    handle: sys::CUcontext,
}

// SAFETY: a context may be current on any number of threads.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    pub fn retain(device: sys::CUdevice) -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: the pointer is to a local, and the driver checks the device.
        unsafe { call!(cuDevicePrimaryCtxRetain(&mut handle, device))? };
        Ok(Self { device, handle })
    }

    /// Makes the context current on this thread. If the application had another, it gets that back.
    #[inline]
    pub fn enter(&self) -> Result<Entered> {
        let mut previous = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuCtxGetCurrent(&mut previous))? };
        if previous == self.handle {
            return Ok(Entered { restore: null_mut() });
        }
        // SAFETY: the context is retained.
        unsafe { call!(cuCtxSetCurrent(self.handle))? };
        Ok(Entered { restore: previous })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this matches the retain, and everything made in the context holds this value.
        unsafe { sys::cuDevicePrimaryCtxRelease_v2(self.device) };
    }
}

#[must_use]
pub(super) struct Entered {
    restore: sys::CUcontext,
}

impl Drop for Entered {
    fn drop(&mut self) {
        if !self.restore.is_null() {
            // SAFETY: this context was current on this thread a moment ago.
            unsafe { sys::cuCtxSetCurrent(self.restore) };
        }
    }
}
