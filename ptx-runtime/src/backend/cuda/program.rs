//! A module that the driver's JIT has compiled, and its failure record.

use super::driver::{Context, call};
use super::{c_text, raw};
use crate::backend::{Program, Shape, StreamHandle};
use crate::error::Result;
use crate::parameters::Parameters;
use crate::{Error, Resources, warning};
use cudarc::driver::sys::{self, CUjit_option};
use ptx_dsl::abi::{Compiled, FAILURE_CLAIM_SYMBOL, FAILURE_RECORD_SYMBOL, FailureRecord};
use std::ffi::{CString, c_void};
use std::hash::{BuildHasher, RandomState};
use std::ptr::{NonNull, null_mut, without_provenance_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

const LOG_BYTES: usize = 16 << 10;

pub(super) struct CudaProgram {
    context: Arc<Context>,
    module: sys::CUmodule,
    function: sys::CUfunction,
    /// Host memory that the GPU writes. Null if the kernel has no checks.
    record: *mut FailureRecord,
    block: [u32; 3],
    dynamic_shared_bytes: u32,
    log: String,
    resources: Resources,
}

// SAFETY: driver handles belong to no thread, and the record is read only once it is published.
unsafe impl Send for CudaProgram {}
// SAFETY: as above.
unsafe impl Sync for CudaProgram {}

pub(super) fn load(context: &Arc<Context>, compiled: &Compiled) -> Result<CudaProgram> {
    let _entered = context.enter()?;
    let (module, log) = jit(compiled, "")?;
    // From here on, dropping this undoes whatever has been done.
    let mut program = CudaProgram {
        context: Arc::clone(context),
        module,
        function: null_mut(),
        record: null_mut(),
        block: compiled.block,
        dynamic_shared_bytes: compiled.dynamic_shared_bytes,
        log,
        resources: Resources::new(compiled, 0, 1),
    };
    let entry = c_string(&compiled.entry)?;
    // SAFETY: the module is loaded, and the pointers are to locals.
    unsafe { call!(cuModuleGetFunction(&mut program.function, module, entry.as_ptr()))? };
    // The default allowance is 48 KiB less the static size. Always asking needs no such sum.
    if compiled.dynamic_shared_bytes > 0 {
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        let bytes = compiled.dynamic_shared_bytes.cast_signed();
        // SAFETY: the function is loaded.
        unsafe { call!(cuFuncSetAttribute(program.function, limit, bytes))? };
    }
    if !compiled.checks.is_empty() {
        program.connect_record()?;
    }
    Ok(program)
}

fn is_about_context(error: &Error) -> bool {
    use sys::CUresult::{CUDA_ERROR_INVALID_CONTEXT, CUDA_ERROR_INVALID_HANDLE};
    let codes = [CUDA_ERROR_INVALID_CONTEXT as u32, CUDA_ERROR_INVALID_HANDLE as u32];
    matches!(error, Error::Driver { code, .. } if codes.contains(code))
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::Invalid("PTX cannot contain a zero byte".into()))
}

/// Returns the module and the JIT's info log.
fn jit(compiled: &Compiled, suffix: &str) -> Result<(sys::CUmodule, String)> {
    let ptx = c_string(&format!("{}{suffix}", compiled.ptx))?;
    let (mut info, mut errors) = (vec![0u8; LOG_BYTES], vec![0u8; LOG_BYTES]);
    let (mut options, mut values): (Vec<CUjit_option>, Vec<*mut c_void>) = [
        (CUjit_option::CU_JIT_INFO_LOG_BUFFER, info.as_mut_ptr().cast()),
        (CUjit_option::CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, without_provenance_mut(LOG_BYTES)),
        (CUjit_option::CU_JIT_ERROR_LOG_BUFFER, errors.as_mut_ptr().cast()),
        (CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, without_provenance_mut(LOG_BYTES)),
        (CUjit_option::CU_JIT_LOG_VERBOSE, without_provenance_mut(1)),
    ]
    .into_iter()
    .unzip();
    let mut module = null_mut();
    // SAFETY: the text ends in a zero, and each option has its value, with buffers of the size given.
    let result = unsafe {
        call!(cuModuleLoadDataEx(
            &mut module,
            ptx.as_ptr().cast(),
            options.len() as u32,
            options.as_mut_ptr(),
            values.as_mut_ptr(),
        ))
    };
    match result {
        Ok(()) => Ok((module, c_text(&info))),
        Err(error @ Error::Driver { .. }) => {
            let reason = format!("{error}\n{}\n{}", c_text(&errors), c_text(&info));
            Err(Error::Load { kernel: compiled.entry.clone(), reason: reason.trim_end().into() })
        }
        Err(error) => Err(error),
    }
}

impl CudaProgram {
    /// Learns what the JIT made of the kernel.
    pub(super) fn inspect(
        &mut self,
        compiled: &Compiled,
        threads_per_sm: u32,
        needs_log: bool,
    ) -> Result<()> {
        use sys::CUfunction_attribute::{
            CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES as LOCAL_BYTES,
            CU_FUNC_ATTRIBUTE_NUM_REGS as REGISTERS,
        };
        let _entered = self.context.enter()?;
        let threads = compiled.block.iter().product::<u32>().cast_signed();
        let (function, shared) = (self.function, compiled.dynamic_shared_bytes as usize);
        let [mut registers, mut local, mut blocks] = [0; 3];
        // SAFETY: the function is loaded, and the pointers are to locals.
        unsafe {
            call!(cuFuncGetAttribute(&mut registers, REGISTERS, function))?;
            call!(cuFuncGetAttribute(&mut local, LOCAL_BYTES, function))?;
            call!(cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &mut blocks,
                function,
                threads,
                shared
            ))?;
        }
        let [registers, local, blocks] = [registers, local, blocks].map(i32::unsigned_abs);
        self.resources = Resources {
            registers: Some(registers),
            local_bytes: Some(local),
            ..Resources::new(compiled, blocks, threads_per_sm)
        };
        // Code from the driver's cache has no log, and only a text that it has never seen misses.
        if needs_log && self.log.is_empty() && warning::is_possible(&compiled.ptx, local) {
            let unique = format!("\n// {:x}\n", RandomState::new().hash_one(()));
            let (twin, log) = jit(compiled, &unique)?;
            self.log = log;
            // SAFETY: nothing else knows this module.
            unsafe { call!(cuModuleUnload(twin))? };
        }
        Ok(())
    }

    /// Launches from whatever context the thread has.
    ///
    /// # Safety
    /// As for [`Program::launch`].
    #[inline(always)]
    unsafe fn launch_here(
        &self,
        stream: StreamHandle,
        shape: Shape,
        parameters: &Parameters,
    ) -> Result<()> {
        use sys::CUlaunchAttributeID::{
            CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION as CLUSTER,
            CU_LAUNCH_ATTRIBUTE_COOPERATIVE as COOPERATIVE,
            CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION as OVERLAP,
        };
        // SAFETY: they are plain data, and zero is the attribute that means nothing.
        let mut attributes: [sys::CUlaunchAttribute; 3] = unsafe { std::mem::zeroed() };
        let (grid, mut count) = (shape.blocks, 0);
        if shape.is_dependent {
            attributes[count].id = OVERLAP;
            attributes[count].value.programmaticStreamSerializationAllowed = 1;
            count += 1;
        }
        if shape.is_cooperative {
            attributes[count].id = COOPERATIVE;
            attributes[count].value.cooperative = 1;
            count += 1;
        }
        if let Some([x, y, z]) = shape.cluster {
            attributes[count].id = CLUSTER;
            attributes[count].value.clusterDim.x = x;
            attributes[count].value.clusterDim.y = y;
            attributes[count].value.clusterDim.z = z;
            count += 1;
        }
        let config = sys::CUlaunchConfig {
            gridDimX: grid[0],
            gridDimY: grid[1],
            gridDimZ: grid[2],
            blockDimX: self.block[0],
            blockDimY: self.block[1],
            blockDimZ: self.block[2],
            sharedMemBytes: self.dynamic_shared_bytes,
            hStream: raw(stream),
            attrs: attributes.as_mut_ptr(),
            numAttrs: count as u32,
        };
        // SAFETY: the caller vouches for the parameters, and the driver copies all before it returns.
        parameters.with_pointers(|pointers| unsafe {
            call!(cuLaunchKernelEx(&config, self.function, pointers, null_mut()))
        })
    }

    fn connect_record(&mut self) -> Result<()> {
        let (mut host, mut address) = (null_mut(), 0);
        // SAFETY: the pointers are to locals, and the new memory has the record's size.
        unsafe {
            let flags = sys::CU_MEMHOSTALLOC_DEVICEMAP;
            call!(cuMemHostAlloc(&mut host, size_of::<FailureRecord>(), flags))?;
            self.record = host.cast();
            self.record.write(FailureRecord::default());
            call!(cuMemHostGetDevicePointer_v2(&mut address, host, 0))?;
        }
        self.write_global(FAILURE_RECORD_SYMBOL, &address.to_le_bytes())
    }

    /// Uses a stream of its own, so that it waits for nobody's kernels.
    fn write_global(&self, name: &str, value: &[u8]) -> Result<()> {
        let name = c_string(name)?;
        let (mut address, mut stream) = (0, null_mut());
        // SAFETY: the ABI fixes the global's size, and `value` is borrowed until the copy is done.
        unsafe {
            call!(cuModuleGetGlobal_v2(&mut address, null_mut(), self.module, name.as_ptr()))?;
            call!(cuStreamCreate(&mut stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?;
            let result =
                call!(cuMemcpyHtoDAsync_v2(address, value.as_ptr().cast(), value.len(), stream))
                    .and_then(|()| call!(cuStreamSynchronize(stream)));
            sys::cuStreamDestroy_v2(stream);
            result
        }
    }
}

impl Program for CudaProgram {
    fn jit_log(&self) -> &str {
        &self.log
    }

    fn resources(&self) -> Resources {
        self.resources
    }

    unsafe fn launch(
        &self,
        stream: StreamHandle,
        grid: Shape,
        parameters: &Parameters,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let launch = || unsafe { self.launch_here(stream, grid, parameters) };
        // Asking for the thread's context would take much of a launch's budget. With another context or
        // none, the driver refuses and does nothing.
        launch().or_else(|error| {
            if is_about_context(&error) {
                self.context.enter().and_then(|_entered| launch())
            } else {
                Err(error)
            }
        })
    }

    fn variable(&self, name: &str) -> Result<Option<(u64, usize)>> {
        const NOT_FOUND: u32 = sys::CUresult::CUDA_ERROR_NOT_FOUND as u32;
        let (_entered, name) = (self.context.enter()?, c_string(name)?);
        let (mut address, mut bytes) = (0, 0);
        // SAFETY: the module is loaded, and the pointers are to locals.
        let result = unsafe {
            call!(cuModuleGetGlobal_v2(&mut address, &mut bytes, self.module, name.as_ptr()))
        };
        match result {
            Err(Error::Driver { code: NOT_FOUND, .. }) => Ok(None),
            result => result.map(|()| Some((address, bytes))),
        }
    }

    fn failure(&self) -> Option<FailureRecord> {
        let record = NonNull::new(self.record)?.as_ptr();
        // SAFETY: the record lives as long as `self`, and the GPU writes no more once it is published.
        unsafe {
            let published = AtomicU32::from_ptr(&raw mut (*record).published);
            (published.load(Ordering::Acquire) != 0).then(|| record.read_volatile())
        }
    }

    fn clear_failure(&self) -> Result<()> {
        let Some(record) = NonNull::new(self.record) else { return Ok(()) };
        let _entered = self.context.enter()?;
        // SAFETY: neither a launch nor `failure` is running.
        unsafe { record.write_volatile(FailureRecord::default()) };
        self.write_global(FAILURE_CLAIM_SYMBOL, &0u32.to_le_bytes())
    }
}

impl Drop for CudaProgram {
    fn drop(&mut self) {
        let Ok(_entered) = self.context.enter() else { return };
        // SAFETY: both were made by `load`, and no launch is running.
        unsafe {
            sys::cuModuleUnload(self.module);
            if !self.record.is_null() {
                sys::cuMemFreeHost(self.record.cast());
            }
        }
    }
}
