//! Stream capture, and the graphs that come of it.

use super::driver::{Context, call, check, function};
use super::raw;
use crate::backend::{Replay, StreamHandle};
use crate::error::{Result, require};
use cudarc::driver::sys::{self, CUresult, CUstreamCaptureStatus as Status};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

pub(super) struct CudaGraph {
    context: Arc<Context>,
    executable: sys::CUgraphExec,
}

// SAFETY: a graph belongs to no thread.
unsafe impl Send for CudaGraph {}

pub(super) fn begin(stream: StreamHandle) -> Result<()> {
    // In this mode, the thread may still load kernels and make buffers.
    let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: the stream is alive.
    unsafe { call!(cuStreamBeginCapture_v2(raw(stream), mode)) }
}

pub(super) fn end(context: &Arc<Context>, stream: StreamHandle) -> Result<CudaGraph> {
    let (mut graph, mut executable) = (null_mut(), null_mut());
    // SAFETY: the pointers are to locals, and an executable needs its graph no longer.
    unsafe {
        call!(cuStreamEndCapture(raw(stream), &mut graph))?;
        let result = call!(cuGraphInstantiateWithFlags(&mut executable, graph, 0));
        sys::cuGraphDestroy(graph);
        result.map(|()| CudaGraph { context: Arc::clone(context), executable })
    }
}

pub(super) fn is_capturing(stream: StreamHandle) -> Result<bool> {
    let mut status = Status::CU_STREAM_CAPTURE_STATUS_NONE;
    // SAFETY: the stream is alive, and the pointer is to a local.
    let result = unsafe { sys::cuStreamIsCapturing(raw(stream), &mut status) };
    // Only the legacy stream gives this, and asking leaves the capture unharmed.
    require!(
        result != CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
        "CUDA's default streams cannot be used while a per-thread or other blocking stream is \
         captured; capture one from `context.new_stream()`, or in candle make the device with \
         `new_cuda_with_stream`"
    );
    check("cuStreamIsCapturing", result)?;
    Ok(status != Status::CU_STREAM_CAPTURE_STATUS_NONE)
}

pub(super) fn keep(stream: StreamHandle, kept: Box<dyn Send>) -> Result<()> {
    type Ask = unsafe extern "C" fn(
        sys::CUstream,
        *mut Status,
        *mut u64,
        *mut sys::CUgraph,
        *mut c_void,
        *mut usize,
    ) -> CUresult;
    const ASK: &str = "cuStreamGetCaptureInfo_v2";
    const WITHOUT_WAITING: u32 = sys::CUuserObject_flags::CU_USER_OBJECT_NO_DESTRUCTOR_SYNC as u32;
    let (mut status, mut graph, mut object) =
        (Status::CU_STREAM_CAPTURE_STATUS_NONE, null_mut(), null_mut());
    // SAFETY: that is the signature in cuda.h, the pointers are to locals or optional, and the object
    // owns the box.
    unsafe {
        let ask = function::<Ask>(ASK)?;
        check(ASK, ask(raw(stream), &mut status, null_mut(), &mut graph, null_mut(), null_mut()))?;
        let kept = Box::into_raw(Box::new(kept));
        call!(cuUserObjectCreate(&mut object, kept.cast(), Some(release), 1, WITHOUT_WAITING))
            .inspect_err(|_| drop(Box::from_raw(kept)))?;
        let result = call!(cuGraphRetainUserObject(graph, object, 1, 0));
        sys::cuUserObjectRelease(object, 1);
        result
    }
}

/// The driver calls this once the graph, its copies and their launches are all gone.
unsafe extern "C" fn release(kept: *mut c_void) {
    // SAFETY: `keep` made the pointer from such a box.
    let kept = unsafe { Box::from_raw(kept.cast::<Box<dyn Send>>()) };
    // This thread must not call the driver, as freeing a buffer does.
    rayon::spawn(move || drop(kept));
}

impl Replay for CudaGraph {
    unsafe fn launch(&mut self, stream: StreamHandle) -> Result<()> {
        let _entered = self.context.enter()?;
        // SAFETY: the caller vouches for what the work uses.
        unsafe { call!(cuGraphLaunch(self.executable, raw(stream))) }
    }
}

impl Drop for CudaGraph {
    fn drop(&mut self) {
        let Ok(_entered) = self.context.enter() else { return };
        // SAFETY: this value owns it, and the driver lets its launches finish.
        unsafe { sys::cuGraphExecDestroy(self.executable) };
    }
}
