//! Takes an application's cudarc context, streams and memory as they are.

use crate::argument::{Argument, Encoder};
use crate::backend::{self, StreamHandle};
use crate::error::{Result, require};
use crate::memory::{Allocation, Loan};
use crate::{Buffer, Device, Error, Slice, SliceMut, Stream};
use bytemuck::Pod;
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, CudaView, CudaViewMut};
use cudarc::driver::{DevicePtr, DevicePtrMut, SyncOnDrop};
use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

impl Device {
    /// The GPU of an application's context, primary or not, which it keeps alive.
    pub fn from_cudarc(context: &Arc<CudaContext>) -> Result<Self> {
        Self::of_gpu(backend::cuda::adopt(context)?)
    }

    /// An application's stream, which it keeps alive. The application may capture it in a graph.
    ///
    /// The per-thread stream is another one on each host thread. It becomes the legacy stream, whose
    /// work CUDA orders against that of all of them. That stream cannot be captured.
    ///
    /// # Errors
    /// A stream of another context.
    pub fn stream_from_cudarc(&self, stream: &Arc<CudaStream>) -> Result<Stream> {
        Ok(self.adopt_stream(self.handle_of(stream)?, || Box::new(Arc::clone(stream))))
    }

    #[inline]
    fn handle_of(&self, stream: &CudaStream) -> Result<StreamHandle> {
        const PER_THREAD: usize = 2;
        const LEGACY: StreamHandle = StreamHandle(0);
        require!(
            Some(stream.context().cu_ctx().addr()) == self.properties().context,
            "this stream or memory is not of the context of {}; make the device with \
             `Device::from_cudarc`",
            self.name()
        );
        Ok(match stream.cu_stream().expose_provenance() {
            PER_THREAD => LEGACY,
            handle => StreamHandle(handle),
        })
    }

    /// Lets `work` use cudarc's memory as buffers, such as to make views or maps of it. Nothing is
    /// copied, and nothing waits on the host.
    ///
    /// The work is ordered after cudarc's earlier uses of that memory and before its later ones. Maps
    /// and graphs of it are refused once this call has returned.
    pub fn borrow_cudarc<'a, R, E: From<Error>>(
        &self,
        work: impl FnOnce(&CudarcLender<'a>) -> Result<R, E>,
    ) -> Result<R, E> {
        work(&CudarcLender { device: self.clone(), borrows: RefCell::default() })
    }
}

/// What [`Device::borrow_cudarc`] lends memory through.
pub struct CudarcLender<'a> {
    device: Device,
    borrows: RefCell<Vec<Borrow<'a>>>,
}

impl<'a> CudarcLender<'a> {
    /// The elements of a `CudaSlice`, `CudaView` or `CudaViewMut`.
    pub fn slice<T: Pod>(&self, memory: &'a impl CudarcMemory<T>) -> Result<Slice<'_, T>> {
        self.keep(Announced::reading(memory))
    }

    /// The elements of a `CudaSlice` or `CudaViewMut`, for writing.
    pub fn slice_mut<T: Pod>(
        &self,
        memory: &'a mut (impl CudarcMemory<T> + DevicePtrMut<T>),
    ) -> Result<SliceMut<'_, T>> {
        self.keep(Announced::writing(memory))
    }

    fn keep<T: Pod, A>(&self, memory: Announced<'a>) -> Result<Buffer<T, A>> {
        let (buffer, borrow) = memory.lend::<T>(&self.device)?;
        self.borrows.borrow_mut().push(borrow);
        Ok(buffer.part(0..buffer.len()))
    }
}

impl fmt::Debug for CudarcLender<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CudarcLender").field(&self.device.name()).finish()
    }
}

/// `CudaSlice`, `CudaView` or `CudaViewMut`.
pub trait CudarcMemory<T>: DevicePtr<T> + sealed::Sealed {}

mod sealed {
    pub trait Sealed {}
}

macro_rules! memory {
    ($($memory:ty),*) => {$(
        impl<T> sealed::Sealed for $memory {}
        impl<T> CudarcMemory<T> for $memory {}

        // SAFETY: it encodes one slice, which is borrowed for as long as the launch call.
        #[diagnostic::do_not_recommend]
        unsafe impl<T: Pod> Argument<&'static [T]> for &$memory {
            fn encode<'a>(self, encoder: &mut Encoder<'a>) -> Result<()>
            where
                Self: 'a,
            {
                Announced::reading(self).encode::<T, &[T]>(encoder)
            }
        }
    )*};
}
memory!(CudaSlice<T>, CudaView<'_, T>, CudaViewMut<'_, T>);

macro_rules! mutable_memory {
    ($($memory:ty),*) => {$(
        // SAFETY: as for reading, and the argument's type holds the exclusive borrow.
        #[diagnostic::do_not_recommend]
        unsafe impl<T: Pod> Argument<&'static mut [T]> for &mut $memory {
            fn encode<'a>(self, encoder: &mut Encoder<'a>) -> Result<()>
            where
                Self: 'a,
            {
                Announced::writing(self).encode::<T, &mut [T]>(encoder)
            }
        }
    )*};
}
mutable_memory!(CudaSlice<T>, CudaViewMut<'_, T>);

/// A use of memory on its own stream, which cudarc has made to wait for the earlier ones.
struct Announced<'a> {
    home: Cow<'a, Arc<CudaStream>>,
    address: u64,
    len: usize,
    end: SyncOnDrop<'a>,
}

/// Dropping this has the memory's stream follow our work, and then tells cudarc that the use is over.
pub(crate) struct Borrow<'a> {
    _loan: Option<Loan>,
    _end: SyncOnDrop<'a>,
}

impl<'a> Announced<'a> {
    #[inline]
    fn reading<T>(memory: &'a impl CudarcMemory<T>) -> Self {
        let (home, len) = (memory.stream(), memory.len());
        let (address, end) = memory.device_ptr(home);
        Self { home: Cow::Borrowed(home), address, len, end }
    }

    #[inline]
    fn writing<T>(memory: &'a mut (impl CudarcMemory<T> + DevicePtrMut<T>)) -> Self {
        let (home, len) = (Arc::clone(memory.stream()), memory.len());
        // SAFETY: the memory keeps its stream alive while it is borrowed.
        let (address, end) = memory.device_ptr_mut(unsafe { &*Arc::as_ptr(&home) });
        Self { home: Cow::Owned(home), address, len, end }
    }

    /// A buffer whose uses on other streams the runtime orders.
    fn lend<T: Pod>(self, device: &Device) -> Result<(Buffer<T>, Borrow<'a>)> {
        let home = device.stream_from_cudarc(&self.home)?;
        Buffer::<T>::check_foreign(self.address, self.len)?;
        let (allocation, loan) = Allocation::lent(home, self.address);
        Ok((Buffer::whole(allocation, self.len), Borrow { _loan: Some(loan), _end: self.end }))
    }

    /// `P` is a slice of `T`.
    #[inline]
    fn encode<T: Pod, P>(self, encoder: &mut Encoder<'a>) -> Result<()>
    where
        Buffer<T>: Argument<P>,
    {
        if encoder.device.handle_of(&self.home)? != encoder.stream {
            let (buffer, borrow) = self.lend::<T>(encoder.device)?;
            encoder.borrows.push(borrow);
            return buffer.encode(encoder);
        }
        // On its own stream there is nothing to order.
        Buffer::<T>::check_foreign(self.address, self.len)?;
        encoder.borrows.push(Borrow { _loan: None, _end: self.end });
        encoder.raw_slice(self.address, self.len)
    }
}
