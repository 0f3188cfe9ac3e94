//! Takes an application's cudarc context, streams and memory as they are.

use crate::argument::{Argument, Encoder};
use crate::backend::{self, StreamHandle};
use crate::error::{Result, require};
use crate::memory::{Allocation, Loan};
use crate::{Buffer, Device, Error, Slice, SliceMut, Stream};
use bytemuck::Pod;
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, CudaView, CudaViewMut};
use cudarc::driver::{DevicePtr, DevicePtrMut};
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
        const PER_THREAD: usize = 2;
        const LEGACY: StreamHandle = StreamHandle(0);
        require!(
            Some(stream.context().cu_ctx().addr()) == self.properties().context,
            "this stream or memory is not of the context of {}; make the device with \
             `Device::from_cudarc`",
            self.name()
        );
        let handle = match stream.cu_stream().expose_provenance() {
            PER_THREAD => LEGACY,
            handle => StreamHandle(handle),
        };
        Ok(self.adopt_stream(handle, || Box::new(Arc::clone(stream))))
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
        work(&CudarcLender { device: self.clone(), loans: RefCell::default() })
    }
}

/// What [`Device::borrow_cudarc`] lends memory through.
pub struct CudarcLender<'a> {
    device: Device,
    loans: RefCell<Vec<Loan<'a>>>,
}

impl<'a> CudarcLender<'a> {
    /// The elements of a `CudaSlice`, `CudaView` or `CudaViewMut`.
    pub fn slice<T: Pod>(&self, memory: &'a impl CudarcMemory<T>) -> Result<Slice<'_, T>> {
        lend(&self.device, memory).map(|lent| self.keep(lent))
    }

    /// The elements of a `CudaSlice` or `CudaViewMut`, for writing.
    pub fn slice_mut<T: Pod>(
        &self,
        memory: &'a mut (impl CudarcMemory<T> + DevicePtrMut<T>),
    ) -> Result<SliceMut<'_, T>> {
        lend_mut(&self.device, memory).map(|lent| self.keep(lent))
    }

    fn keep<T: Pod, A>(&self, (buffer, loan): (Buffer<T>, Loan<'a>)) -> Buffer<T, A> {
        self.loans.borrow_mut().push(loan);
        buffer.part(0..buffer.len())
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

        // SAFETY: it encodes one buffer, whose loan lasts as long as the launch call.
        #[diagnostic::do_not_recommend]
        unsafe impl<T: Pod> Argument<&'static [T]> for &$memory {
            fn encode<'a>(self, encoder: &mut Encoder<'a>) -> Result<()>
            where
                Self: 'a,
            {
                let (buffer, loan) = lend(encoder.device, self)?;
                encoder.loans.push(loan);
                Argument::<&'static [T]>::encode(buffer, encoder)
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
                let (buffer, loan) = lend_mut(encoder.device, self)?;
                encoder.loans.push(loan);
                Argument::<&'static mut [T]>::encode(buffer, encoder)
            }
        }
    )*};
}
mutable_memory!(CudaSlice<T>, CudaViewMut<'_, T>);

fn lend<'a, T: Pod>(
    device: &Device,
    memory: &'a impl DevicePtr<T>,
) -> Result<(Buffer<T>, Loan<'a>)> {
    loan(device, memory.stream(), memory.len(), move |stream| memory.device_ptr(stream).0)
}

fn lend_mut<'a, T: Pod>(
    device: &Device,
    memory: &'a mut impl DevicePtrMut<T>,
) -> Result<(Buffer<T>, Loan<'a>)> {
    let (stream, len) = (Arc::clone(memory.stream()), memory.len());
    loan(device, &stream, len, move |stream| memory.device_ptr_mut(stream).0)
}

/// `announce` tells cudarc of a use on the memory's own stream, and gives its address. Both ends of a
/// loan do that, and the runtime orders its work between the two.
fn loan<'a, T: Pod>(
    device: &Device,
    stream: &Arc<CudaStream>,
    len: usize,
    mut announce: impl FnMut(&CudaStream) -> u64 + 'a,
) -> Result<(Buffer<T>, Loan<'a>)> {
    let (home, stream) = (device.stream_from_cudarc(stream)?, Arc::clone(stream));
    let address = announce(&stream);
    Buffer::<T>::check_foreign(address, len)?;
    let (allocation, loan) = Allocation::lent(home, address, move || _ = announce(&stream));
    Ok((Buffer::whole(allocation, len), loan))
}
