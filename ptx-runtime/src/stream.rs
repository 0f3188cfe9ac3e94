//! A sequence of work on a device.

use crate::Device;
use crate::error::Result;
use crate::queue::Queue;
use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

/// Work on one stream runs in order. Clones are the same stream.
///
/// Work on different streams may overlap, except that two uses of one buffer, of which one writes,
/// run in the order they were submitted. The runtime adds those waits itself.
#[derive(Clone)]
pub struct Stream {
    device: Device,
    queue: Arc<Queue>,
}

impl Stream {
    pub(crate) fn new(device: Device, queue: Arc<Queue>) -> Self {
        Self { device, queue }
    }

    /// The device that it belongs to.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Waits for the work on this stream.
    ///
    /// # Errors
    /// The first failure of a kernel on this stream since its last synchronising call. Otherwise,
    /// a failure that nobody has heard of yet on a stream whose results this one used.
    pub fn synchronize(&self) -> Result<()> {
        self.device.synchronize_queue(&self.queue)
    }

    /// The `CUstream`, for other CUDA libraries. On the simulator it is only a number.
    pub fn as_raw(&self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.queue.handle.0)
    }

    pub(crate) fn queue(&self) -> &Arc<Queue> {
        &self.queue
    }

    /// The queue, if the stream is one of `device`'s.
    #[inline]
    pub(crate) fn queue_on(&self, device: &Device) -> Result<&Arc<Queue>> {
        device.check_owns(&self.device, "stream")?;
        Ok(&self.queue)
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stream").field(&self.device.name()).field(&self.as_raw()).finish()
    }
}
