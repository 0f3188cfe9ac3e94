//! The GPU's side, straight on the driver.

use super::case::{Case, Source};
use super::machine::{Ending, Machine, Side};
use cudarc::driver::CudaContext;
use cudarc::driver::sys::{self, CUjit_option, CUresult};
use ptx_dsl_ir::Target;
use std::ffi::{CString, c_void};
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A kernel that takes longer is taken to hang.
const PATIENCE: Duration = Duration::from_secs(5);

fn check(result: CUresult) -> Result<(), String> {
    if result == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(format!("{result:?}")) }
}

/// The first GPU, on the thread that opened it. Memory and modules last as long as the process.
pub(super) struct Gpu(Arc<CudaContext>);

impl Gpu {
    pub fn open() -> Self {
        Self(CudaContext::new(0).expect("there should be a GPU"))
    }

    pub fn runs(&self, target: Target) -> bool {
        let (major, minor) = self.0.compute_capability().expect("the GPU should describe itself");
        target.runs_on(major.unsigned_abs(), minor.unsigned_abs())
    }

    /// Whether no kernel has faulted or is still running.
    pub fn is_usable(&self) -> bool {
        state() == CUresult::CUDA_SUCCESS
    }
}

fn state() -> CUresult {
    // SAFETY: the null stream always exists.
    unsafe { sys::cuStreamQuery(null_mut()) }
}

fn compile(source: &Source) -> Result<sys::CUfunction, String> {
    let c_string = |text: &str| CString::new(text).map_err(|error| error.to_string());
    let (text, entry) = (c_string(&source.text)?, c_string(&source.entry)?);
    let mut log = vec![0u8; 2048];
    let mut options =
        [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast(), without_provenance_mut(log.len())];
    let (mut module, mut function) = (null_mut(), null_mut());
    // SAFETY: both strings end in a zero, and the log has the size given.
    unsafe {
        let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
        check(sys::cuModuleLoadDataEx(&mut module, text.as_ptr().cast(), 2, options, values))
            .and_then(|()| check(sys::cuModuleGetFunction(&mut function, module, entry.as_ptr())))
    }
    .map(|()| function)
    .map_err(|code| format!("{code} {}", String::from_utf8_lossy(&log).trim_end_matches('\0')))
}

impl Machine for Gpu {
    const SIDE: Side = Side::Gpu;

    fn upload(&self, bytes: &[u8]) -> Result<u64, String> {
        let mut address = 0;
        // SAFETY: the new memory holds all that is copied.
        unsafe {
            check(sys::cuMemAlloc_v2(&mut address, bytes.len().max(1)))?;
            check(sys::cuMemcpyHtoD_v2(address, bytes.as_ptr().cast(), bytes.len()))?;
        }
        Ok(address)
    }

    fn download(&self, address: u64, bytes: &mut [u8]) -> Result<(), String> {
        // SAFETY: `bytes` holds all that is copied, and the driver checks the source.
        check(unsafe { sys::cuMemcpyDtoH_v2(bytes.as_mut_ptr().cast(), address, bytes.len()) })
    }

    fn launch(&self, case: &Case, source: &Source, values: &[Vec<u8>]) -> Result<Ending, String> {
        let kernel = compile(source)?;
        let ([gx, gy, gz], [x, y, z], shared) = (case.grid, case.block, case.dynamic_shared_bytes);
        let mut pointers: Vec<*mut c_void> = values.iter().map(|v| v.as_ptr() as *mut _).collect();
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the simulator has found that the values fit the parameters.
        unsafe {
            let (values, none) = (pointers.as_mut_ptr(), null_mut());
            check(sys::cuFuncSetAttribute(kernel, limit, shared.cast_signed()))?;
            check(sys::cuLaunchKernel(
                kernel,
                gx,
                gy,
                gz,
                x,
                y,
                z,
                shared,
                null_mut(),
                values,
                none,
            ))?;
        }
        let start = Instant::now();
        loop {
            match state() {
                CUresult::CUDA_ERROR_NOT_READY if start.elapsed() < PATIENCE => {
                    std::thread::sleep(Duration::from_micros(200));
                }
                CUresult::CUDA_ERROR_NOT_READY => return Err("it does not finish".into()),
                CUresult::CUDA_ERROR_LAUNCH_FAILED => return Ok(Ending::Trapped),
                result => return check(result).map(|()| Ending::Finished),
            }
        }
    }
}
