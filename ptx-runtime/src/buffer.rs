//! Typed device memory, and contiguous parts of it.

use crate::access::{Exclusive, Owned, Shared, Writable};
use crate::backend::{Backend, StreamHandle};
use crate::error::{Result, require};
use crate::memory::{Allocation, Touch};
use crate::{Device, Error, Stream};
use bytemuck::Pod;
use ptx_dsl::abi::MAX_LENGTH;
use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

/// Elements in a device's memory, from [`Device::upload`] or [`Device::zeros`].
///
/// Pass `&buffer` for a kernel's `&[T]`, and `&mut buffer` for its `&mut [T]`. A buffer may be
/// dropped at any time: its memory is freed after the work that uses it.
///
/// `A` tells a whole buffer from a [`Slice`] or [`SliceMut`] of one, which have the same methods.
pub struct Buffer<T, A = Owned> {
    allocation: Arc<Allocation>,
    address: u64,
    len: usize,
    marker: PhantomData<(T, A)>,
}

/// A range of a buffer, borrowed for reading.
pub type Slice<'a, T> = Buffer<T, Shared<'a>>;

/// A range of a buffer, borrowed for reading and writing.
pub type SliceMut<'a, T> = Buffer<T, Exclusive<'a>>;

impl<T: Pod> Buffer<T> {
    /// The size of `len` elements, if a kernel could be given that many.
    pub(crate) fn byte_size(len: usize) -> Result<usize> {
        let bytes = len.checked_mul(size_of::<T>());
        bytes.filter(|&bytes| (bytes.max(len) as u64) < MAX_LENGTH).ok_or_else(|| {
            Error::Invalid(format!(
                "a buffer of {len} elements is too large: the limit is 2^48 bytes"
            ))
        })
    }

    /// For memory that someone else has allocated.
    pub(crate) fn check_foreign(address: u64, len: usize) -> Result<()> {
        Self::byte_size(len)?;
        let alignment = align_of::<T>();
        require!(
            address.is_multiple_of(alignment as u64),
            "address {address:#x} is not on the {alignment} bytes that its elements need"
        );
        Ok(())
    }

    pub(crate) fn uninitialized(device: &Device, len: usize) -> Result<Self> {
        const { assert!(align_of::<T>() <= 256, "buffers are aligned to 256 bytes at most") };
        Ok(Self::whole(Allocation::new(device, Self::byte_size(len)?)?, len))
    }

    pub(crate) fn whole(allocation: Arc<Allocation>, len: usize) -> Self {
        Self { address: allocation.address, allocation, len, marker: PhantomData }
    }
}

impl<T: Pod, A> Buffer<T, A> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.allocation.device
    }

    /// The device address of the first element, for other CUDA libraries. The runtime knows nothing
    /// of what is done with it, so synchronise before and after.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Borrows a range of elements.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Slice<'_, T>> {
        Ok(self.part(self.resolve(range)?))
    }

    /// The same bytes as elements of another type, whose size and alignment they must suit.
    pub fn cast<U: Pod>(self) -> Result<Buffer<U, A>> {
        const { assert!(size_of::<U>() > 0, "bytes cannot be counted in a type of no size") };
        let (bytes, size, align) = (self.bytes(), size_of::<U>(), align_of::<U>());
        require!(
            bytes.is_multiple_of(size),
            "{bytes} bytes are not whole elements of {size} bytes"
        );
        let Self { allocation, address, .. } = self;
        require!(
            address.is_multiple_of(align as u64),
            "the memory must start on a multiple of {align} bytes; slice it from one"
        );
        Ok(Buffer { allocation, address, len: bytes / size, marker: PhantomData })
    }

    /// Copies the elements to the host. This synchronises the default stream.
    ///
    /// # Errors
    /// As for [`Stream::synchronize`]: a kernel's failure comes back here.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.to_vec_on(&self.device().default_stream())
    }

    /// [`to_vec`](Self::to_vec) on the given stream, which it synchronises.
    pub fn to_vec_on(&self, stream: &Stream) -> Result<Vec<T>> {
        stream.queue().refuse_in_capture("a copy to or from the host")?;
        let mut host: Vec<T> =
            bytemuck::try_zeroed_vec(self.len).map_err(|()| Error::no_host_memory(self.bytes()))?;
        self.transfer(stream, &mut [self.touch(false)], |backend, stream| {
            // SAFETY: `transfer` keeps this buffer alive, and the copy ends before the closure does.
            unsafe { backend.read(stream, host.as_mut_ptr().cast(), self.address, self.bytes())? };
            backend.synchronize(stream)
        })?;
        stream.synchronize()?;
        Ok(host)
    }

    fn resolve(&self, range: impl RangeBounds<usize>) -> Result<Range<usize>> {
        // Saturating is exact enough: no buffer has `usize::MAX` elements.
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len,
        };
        let len = self.len;
        require!(
            start <= end && end <= len,
            "{start}..{end} is not a range within a buffer of {len} elements"
        );
        Ok(start..end)
    }

    /// Another handle to a range within this one. The caller chooses access that is not wider.
    pub(crate) fn part<B>(&self, range: Range<usize>) -> Buffer<T, B> {
        Buffer {
            allocation: Arc::clone(&self.allocation),
            address: self.address + (range.start * size_of::<T>()) as u64,
            len: range.len(),
            marker: PhantomData,
        }
    }

    pub(crate) fn touch(&self, writes: bool) -> Touch<'_> {
        Touch { allocation: Cow::Borrowed(&self.allocation), writes }
    }

    pub(crate) fn into_touch(self, writes: bool) -> Touch<'static> {
        Touch { allocation: Cow::Owned(self.allocation), writes }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.len * size_of::<T>()
    }

    /// Submits a copy or fill of as many bytes as this buffer has, unless that is none.
    pub(crate) fn transfer(
        &self,
        stream: &Stream,
        touches: &mut [Touch<'_>],
        mut enqueue: impl FnMut(&dyn Backend, StreamHandle) -> Result<()>,
    ) -> Result<()> {
        let queue = stream.queue_on(self.device())?;
        if self.bytes() == 0 {
            return Ok(());
        }
        self.device().submit(queue, touches, &[], || enqueue(&*queue.backend, queue.handle))
    }
}

impl<T: Pod, A: Writable> Buffer<T, A> {
    /// Borrows a range of elements for writing.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<SliceMut<'_, T>> {
        Ok(self.part(self.resolve(range)?))
    }

    /// Borrows the elements before `index` and the rest, so that one launch can write both.
    pub fn split_at_mut(&mut self, index: usize) -> Result<(SliceMut<'_, T>, SliceMut<'_, T>)> {
        Ok((self.part(self.resolve(..index)?), self.part(index..self.len)))
    }

    /// Sets every byte to zero, without waiting.
    pub fn zero(&mut self) -> Result<()> {
        self.zero_on(&self.device().default_stream())
    }

    /// [`zero`](Self::zero) on the given stream.
    pub fn zero_on(&mut self, stream: &Stream) -> Result<()> {
        self.transfer(stream, &mut [self.touch(true)], |backend, stream| {
            // SAFETY: the range is this buffer's, and `transfer` keeps it alive.
            unsafe { backend.zero(stream, self.address, self.bytes()) }
        })
    }

    /// Copies a buffer of the same length and device into this one, without waiting.
    pub fn copy_from<B>(&mut self, source: &Buffer<T, B>) -> Result<()> {
        self.copy_from_on(&self.device().default_stream(), source)
    }

    /// [`copy_from`](Self::copy_from) on the given stream.
    pub fn copy_from_on<B>(&mut self, stream: &Stream, source: &Buffer<T, B>) -> Result<()> {
        self.device().check_owns(source.device(), "source buffer")?;
        self.check_source_len(source.len)?;
        self.transfer(stream, &mut [self.touch(true), source.touch(false)], |backend, stream| {
            // SAFETY: the ranges are the two buffers', and `transfer` keeps them alive.
            unsafe { backend.copy(stream, self.address, source.address, self.bytes()) }
        })
    }

    /// Copies a slice of the same length into this buffer, and waits for the copy.
    pub fn copy_from_host(&mut self, source: &[T]) -> Result<()> {
        self.copy_from_host_on(&self.device().default_stream(), source)
    }

    /// [`copy_from_host`](Self::copy_from_host) on the given stream.
    pub fn copy_from_host_on(&mut self, stream: &Stream, source: &[T]) -> Result<()> {
        self.check_source_len(source.len())?;
        stream.queue().refuse_in_capture("a copy to or from the host")?;
        self.transfer(stream, &mut [self.touch(true)], |backend, stream| {
            // SAFETY: `transfer` keeps this buffer alive, and the copy ends before the closure does.
            unsafe { backend.write(stream, self.address, source.as_ptr().cast(), self.bytes())? };
            backend.synchronize(stream)
        })
    }

    fn check_source_len(&self, source: usize) -> Result<()> {
        let len = self.len;
        require!(
            source == len,
            "cannot copy {source} elements into a buffer of {len}; slice the longer of the two"
        );
        Ok(())
    }
}

impl<T: Pod> Clone for Slice<'_, T> {
    fn clone(&self) -> Self {
        self.part(0..self.len)
    }
}

impl<T, A> fmt::Debug for Buffer<T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (element, device) = (std::any::type_name::<T>(), self.allocation.device.name());
        write!(f, "Buffer([{element}; {}] on {device})", self.len)
    }
}
