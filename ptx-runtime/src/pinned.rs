//! Host memory that a device copies to and from by itself.

use crate::access::Writable;
use crate::error::{Result, require};
use crate::{Buffer, Device, Event, Stream, lock};
use bytemuck::Pod;
use std::fmt;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

/// Page-locked host memory, from [`Device::pinned`]. Copies to and from it run at the bus's speed,
/// and the host does not wait for them until it looks at the elements or drops the buffer.
pub struct PinnedBuffer<T> {
    device: Device,
    elements: NonNull<[T]>,
    /// The end of the last copy into it, and of each stream's last copy out of it since.
    written: Option<Event>,
    read: Mutex<Vec<Event>>,
}

// SAFETY: it owns its elements, as a `Vec` does.
unsafe impl<T: Send> Send for PinnedBuffer<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for PinnedBuffer<T> {}

impl Device {
    /// Pinned host memory for `len` zeroed elements. It is slow to get, so keep it.
    pub fn pinned<T: Pod>(&self, len: usize) -> Result<PinnedBuffer<T>> {
        const { assert!(align_of::<T>() <= 256, "buffers are aligned to 256 bytes at most") };
        let bytes = Buffer::<T>::byte_size(len)?;
        let start = self.attempt(|| self.backend().allocate_host(bytes.max(1)))?;
        // SAFETY: those bytes are new and ours.
        unsafe { start.write_bytes(0, bytes) };
        let elements = NonNull::slice_from_raw_parts(start.cast(), len);
        Ok(PinnedBuffer { device: self.clone(), elements, written: None, read: Mutex::default() })
    }
}

impl<T: Pod> PinnedBuffer<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.elements.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.elements.is_empty()
    }

    /// Waits for the copies into it, and gives the elements.
    ///
    /// # Errors
    /// As for [`Stream::synchronize`]: the failure of a kernel before such a copy comes back here.
    pub fn as_slice(&self) -> Result<&[T]> {
        self.written.iter().try_for_each(Event::synchronize)?;
        // SAFETY: no copy is writing them, and starting one takes `&mut self`.
        Ok(unsafe { self.elements.as_ref() })
    }

    /// Like [`as_slice`](Self::as_slice), and waits for the copies out of it too.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        self.as_slice()?;
        lock(&self.read).iter().try_for_each(Event::wait)?;
        // SAFETY: no copy is using them, and none can start during the borrow.
        Ok(unsafe { self.elements.as_mut() })
    }

    /// Readies a stream to copy as many elements as `buffer` has, and gives the first of them.
    fn begin_copy<A>(
        &self,
        stream: &Stream,
        start: usize,
        buffer: &Buffer<T, A>,
    ) -> Result<*mut u8> {
        buffer.device().check_owns(&self.device, "pinned buffer")?;
        stream.queue_on(&self.device)?.refuse_in_capture("a copy to or from the host")?;
        let (count, len) = (buffer.len(), self.len());
        require!(
            start <= len && count <= len - start,
            "{count} elements from {start} on are not within a pinned buffer of {len}"
        );
        self.written.iter().try_for_each(|event| stream.wait_for(event))?;
        Ok(self.elements.cast::<T>().as_ptr().wrapping_add(start).cast())
    }

    /// Marks the end of the copy that was just submitted, or else waits for it.
    fn end_copy(&self, stream: &Stream) -> Result<Event> {
        Event::record(&self.device, stream.queue(), false)
            .inspect_err(|_| drop(stream.queue().wait()))
    }
}

impl<T: Pod, A> Buffer<T, A> {
    /// Starts copying all elements to a pinned buffer, from its element `start` on.
    pub fn copy_to_pinned(&self, target: &mut PinnedBuffer<T>, start: usize) -> Result<()> {
        self.copy_to_pinned_on(&self.device().default_stream(), target, start)
    }

    /// [`copy_to_pinned`](Self::copy_to_pinned) on the given stream.
    pub fn copy_to_pinned_on(
        &self,
        stream: &Stream,
        target: &mut PinnedBuffer<T>,
        start: usize,
    ) -> Result<()> {
        let host = target.begin_copy(stream, start, self)?;
        lock(&target.read).iter().try_for_each(|event| stream.wait_for(event))?;
        self.transfer(stream, &mut [self.touch(false)], |backend, stream| {
            // SAFETY: both ranges were checked, and the event keeps the host away until the end.
            unsafe { backend.read(stream, host, self.address(), self.bytes()) }
        })?;
        target.written = Some(target.end_copy(stream)?);
        lock(&target.read).clear();
        Ok(())
    }
}

impl<T: Pod, A: Writable> Buffer<T, A> {
    /// Starts filling this buffer from a pinned one, from its element `start` on.
    pub fn copy_from_pinned(&mut self, source: &PinnedBuffer<T>, start: usize) -> Result<()> {
        self.copy_from_pinned_on(&self.device().default_stream(), source, start)
    }

    /// [`copy_from_pinned`](Self::copy_from_pinned) on the given stream.
    pub fn copy_from_pinned_on(
        &mut self,
        stream: &Stream,
        source: &PinnedBuffer<T>,
        start: usize,
    ) -> Result<()> {
        let host = source.begin_copy(stream, start, self)?;
        // Held throughout, so that the event which stays is the stream's latest.
        let mut read = lock(&source.read);
        self.transfer(stream, &mut [self.touch(true)], |backend, stream| {
            // SAFETY: both ranges were checked, and the event keeps writers away until the end.
            unsafe { backend.write(stream, self.address(), host, self.bytes()) }
        })?;
        let end = source.end_copy(stream)?;
        read.retain(|event| {
            !Arc::ptr_eq(event.queue(), end.queue()) && !event.is_complete().unwrap_or(true)
        });
        read.push(end);
        Ok(())
    }
}

impl<T> Drop for PinnedBuffer<T> {
    fn drop(&mut self) {
        // A wait fails only if the context is lost, and then no copy is running.
        self.written.iter().chain(lock(&self.read).iter()).for_each(|event| drop(event.wait()));
        let bytes = self.elements.len() * size_of::<T>();
        // SAFETY: it is from `allocate_host` with this size, and nothing uses it any more.
        unsafe { self.device.backend().free_host(self.elements.cast(), bytes.max(1)) };
    }
}

impl<T> fmt::Debug for PinnedBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PinnedBuffer([{}; {}])", std::any::type_name::<T>(), self.elements.len())
    }
}
