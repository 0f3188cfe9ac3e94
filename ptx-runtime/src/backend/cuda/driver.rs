//! Finds the driver, holds a context and turns result codes into errors.

use crate::Error;
use crate::error::Result;
use cudarc::driver::sys::{self, CUresult, CUstreamCaptureMode as CaptureMode};
use cudarc::driver::{CudaContext, DriverError};
use libloading::{Library, Symbol};
use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};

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
fn library() -> Result<&'static Library> {
    static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
    let name = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
    // SAFETY: the driver's initialisers are made to run when any program loads it.
    let library = LIBRARY.get_or_init(|| unsafe { Library::new(name) }.ok());
    let missing = || Error::NoGpu(format!("found no NVIDIA driver ({name} cannot be loaded)"));
    library.as_ref().ok_or_else(missing)
}

/// A function that cudarc declares only for some versions of CUDA.
///
/// # Safety
/// `F` is its type.
pub(super) unsafe fn function<F>(name: &str) -> Result<Symbol<'static, F>> {
    // SAFETY: the caller's promise.
    let found = unsafe { library()?.get(name.as_bytes()) };
    found.map_err(|_| {
        Error::Invalid(format!("the NVIDIA driver has no `{name}`; install a newer one"))
    })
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

/// A share in a context.
pub(super) struct Context {
    handle: sys::CUcontext,
    owner: Owner,
}

enum Owner {
    /// It is this GPU's primary context, which is the one that other CUDA libraries use.
    Driver(sys::CUdevice),
    Application {
        _kept: Arc<CudaContext>,
    },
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
        Ok(Self { handle, owner: Owner::Driver(device) })
    }

    pub fn share(context: &Arc<CudaContext>) -> Self {
        Self { handle: context.cu_ctx(), owner: Owner::Application { _kept: Arc::clone(context) } }
    }

    pub fn address(&self) -> usize {
        self.handle.addr()
    }

    /// Makes the context current on this thread, and allows calls that would otherwise spoil a capture
    /// of the application's. The thread gets back what it had.
    pub fn enter(&self) -> Result<Entered> {
        let (mut previous, mut mode) = (null_mut(), CaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED);
        // SAFETY: the pointers are to locals, and the context is alive.
        unsafe {
            call!(cuCtxGetCurrent(&mut previous))?;
            if previous == self.handle {
                previous = null_mut();
            } else {
                call!(cuCtxSetCurrent(self.handle))?;
            }
            let result = call!(cuThreadExchangeStreamCaptureMode(&mut mode));
            let entered = Entered { previous, mode: result.is_ok().then_some(mode) };
            result.map(|()| entered)
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if let Owner::Driver(device) = self.owner {
            // SAFETY: this matches the retain, and everything made in the context holds this value.
            unsafe { sys::cuDevicePrimaryCtxRelease_v2(device) };
        }
    }
}

#[must_use]
pub(super) struct Entered {
    /// Null if there is none to go back to.
    previous: sys::CUcontext,
    mode: Option<CaptureMode>,
}

impl Drop for Entered {
    fn drop(&mut self) {
        // SAFETY: the thread had both a moment ago.
        unsafe {
            if let Some(mode) = &mut self.mode {
                sys::cuThreadExchangeStreamCaptureMode(mode);
            }
            if !self.previous.is_null() {
                sys::cuCtxSetCurrent(self.previous);
            }
        }
    }
}
