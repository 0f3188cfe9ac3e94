//! What a launch may pass for each kind of kernel parameter.
//!
//! | Parameter | Argument |
//! |---|---|
//! | a `Pod` type or `bool` | a value of that type |
//! | `&[T]` | `&buffer`, or a [`Slice`](crate::Slice) |
//! | `&mut [T]` | `&mut buffer`, or a [`SliceMut`](crate::SliceMut) |
//! | the same two | a reference to cudarc's `CudaSlice`, `CudaView` or `CudaViewMut` |
//! | `View<T, RANK, ALIGN>` | a [`Strided`] from `view`, or a reference to one |
//! | `ViewMut<T, RANK, ALIGN>` | a [`Strided`] from `view_mut`, or a mutable reference to one |
//! | `&LoadMap<T, RANK>`, `&StoreMap<T, RANK>` | `&map` |
//! | `&Im2colLoadMap<T, RANK>`, `&Im2colStoreMap<T, RANK>` | `&map` |
//! | `&MapArray<M>`, `&mut MapArray<M>` | a reference to a [`TensorMapArray`] |
//! | `Option<P>` | an `Option` of an argument for `P`, or [`Absent`] |

use crate::access::{Exclusive, Loads, Stores, Writable};
use crate::backend::StreamHandle;
use crate::error::{Result, require};
use crate::interop::Borrow;
use crate::memory::{INLINE_TOUCHES, Touch};
use crate::parameters::Parameters;
use crate::{
    Buffer, Device, Im2colLoadTensorMap, Im2colStoreTensorMap, LoadTensorMap, StoreTensorMap,
    Strided, TensorMap, TensorMapArray,
};
use bytemuck::{NoUninit, Pod};
use ptx_dsl::abi::ParameterInfo;
use ptx_dsl::{
    Im2colLoadMap, Im2colStoreMap, LoadMap, MapArray, StoreMap, TileLayout, View, ViewMut,
};
use sealed::Parameter;
use smallvec::SmallVec;
use std::marker::PhantomData;

/// A value that can be passed for a kernel parameter of type `P`.
///
/// `Kind` is inferred. It only keeps the implementations for values and for options apart.
///
/// ```
/// use ptx_runtime::argument::{Argument, Encoder};
/// use ptx_runtime::{Buffer, Error};
///
/// struct Weights(Buffer<f32>);
///
/// // SAFETY: this encodes exactly one argument for `&[f32]`.
/// unsafe impl Argument<&'static [f32]> for &Weights {
///     fn encode<'a>(self, encoder: &mut Encoder<'a>) -> Result<(), Error>
///     where
///         Self: 'a,
///     {
///         Argument::<&'static [f32]>::encode(&self.0, encoder)
///     }
/// }
/// ```
///
/// # Safety
/// If `encode` returns `Ok`, it has called `encode` of exactly one other `Argument<P>`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed for a kernel parameter of type `{P}`",
    label = "the kernel takes `{P}`",
    note = "pass `&buffer` for `&[T]`, `&mut buffer` for `&mut [T]`, and `&map` for a tensor map",
    note = "pass `buffer.view(shape)?` for a `View`, and `buffer.view_mut(shape)?` for a `ViewMut`",
    note = "a value must have exactly the parameter's type, which must be `Pod` or `bool`"
)]
pub unsafe trait Argument<P, Kind = ()> {
    /// Checks the value and adds it to a launch.
    fn encode<'a>(self, encoder: &mut Encoder<'a>) -> Result<()>
    where
        Self: 'a;
}

/// A tuple of up to 16 [`Argument`]s, one for each type in the tuple `P`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not match the kernel's parameters `{P}`",
    label = "expected a tuple with one argument for each parameter",
    note = "a single argument is written `(x,)`, and `#[comptime]` parameters take none here"
)]
pub trait Arguments<P, Kinds>: sealed::Tuple<P, Kinds> {}

// With one implementation, rustc does not list every size of tuple under a wrong argument.
impl<P, Kinds, T: sealed::Tuple<P, Kinds>> Arguments<P, Kinds> for T {}

/// `None` for any optional parameter. A bare `None` has no type that rustc could infer.
#[derive(Clone, Copy, Debug)]
pub struct Absent;

/// The kind of an argument that is passed by value.
#[derive(Debug)]
pub enum ByValue {}

/// The kind of an optional argument.
#[derive(Debug)]
pub struct Optional<Kind>(PhantomData<Kind>);

/// Collects the arguments of one launch.
pub struct Encoder<'a> {
    pub(crate) device: &'a Device,
    pub(crate) stream: StreamHandle,
    /// The current parameter, and those after it.
    remaining: &'a [ParameterInfo],
    pub(crate) parameters: Parameters,
    pub(crate) touches: SmallVec<[Touch<'a>; INLINE_TOUCHES]>,
    /// The application's memory, which goes back once the launch is on its stream.
    pub(crate) borrows: SmallVec<[Borrow<'a>; INLINE_TOUCHES]>,
}

impl<'a> Encoder<'a> {
    #[inline(always)]
    pub(crate) fn new(
        device: &'a Device,
        stream: StreamHandle,
        parameters: &'a [ParameterInfo],
    ) -> Self {
        Self {
            device,
            stream,
            remaining: parameters,
            parameters: Parameters::new(),
            touches: SmallVec::new(),
            borrows: SmallVec::new(),
        }
    }

    #[inline(always)]
    fn next<P, K>(&mut self, argument: impl Argument<P, K> + 'a) -> Result<()> {
        let (current, rest) = self.remaining.split_first().expect("`P` lists the parameters");
        argument
            .encode(self)
            .map_err(|error| error.about(format_args!("argument `{}`", current.name)))?;
        self.remaining = rest;
        Ok(())
    }

    #[inline(always)]
    fn value<T: NoUninit>(&mut self, value: T) -> Result<()> {
        self.parameters.push(bytemuck::bytes_of(&value), align_of::<T>())
    }

    fn zero_words(&mut self, count: usize) -> Result<()> {
        (0..count).try_for_each(|_| self.value(0u64))
    }

    #[inline(always)]
    fn touch(&mut self, touch: Touch<'a>) -> Result<()> {
        self.device.check_owns(&touch.allocation.device, "memory")?;
        self.touches.push(touch);
        Ok(())
    }

    #[inline(always)]
    fn slice<T: Pod, A>(&mut self, buffer: &Buffer<T, A>) -> Result<()> {
        self.raw_slice(buffer.address(), buffer.len())
    }

    #[inline(always)]
    pub(crate) fn raw_slice(&mut self, address: u64, len: usize) -> Result<()> {
        self.value(address)?;
        self.value(len as u64)
    }

    fn view<T: Pod, const RANK: usize, A>(
        &mut self,
        view: &Strided<T, RANK, A>,
        alignment: usize,
    ) -> Result<()> {
        if alignment > 1 {
            view.check_rows(alignment)?;
        }
        // The kernel counts on aligned rows even outside the view, where a copy of no bytes may point.
        let is_empty = view.shape.contains(&0);
        let address = view.span.address();
        self.value(if is_empty { address - address % alignment as u64 } else { address })?;
        let strides = (view.shape.iter().zip(view.strides))
            .map(|(&extent, stride)| if is_empty || extent == 1 { 0 } else { stride });
        view.shape.into_iter().chain(strides).try_for_each(|number| self.value(number as u64))
    }

    fn map<T, const RANK: usize, D, const TILE_RANK: usize>(
        &mut self,
        map: &TensorMap<T, RANK, D, TILE_RANK>,
    ) -> Result<()> {
        self.check_tile(map.tile())?;
        self.map_bytes(&map.encoded)
    }

    /// `stores` is whether copies write the tensors.
    fn map_array<T, const RANK: usize, D>(
        &mut self,
        array: &'a TensorMapArray<T, RANK, D>,
        stores: bool,
    ) -> Result<()> {
        self.check_tile(array.tile())?;
        self.touches.extend(array.touches(stores));
        self.slice(&array.maps)
    }

    fn check_tile<const RANK: usize>(&self, given: TileLayout<RANK>) -> Result<()> {
        if let Some(needed) = self.remaining.first().and_then(|current| current.tile.as_ref()) {
            require!(
                needed.shape == given.shape && needed.swizzle == given.swizzle,
                "the map has tile {:?} with Swizzle::{:?}, but the kernel copies tile {:?} with \
                 Swizzle::{:?}; give both the same `TileLayout`",
                given.shape,
                given.swizzle,
                needed.shape,
                needed.swizzle
            );
        }
        Ok(())
    }

    #[inline]
    fn map_bytes(&mut self, bytes: &[u8; 128]) -> Result<()> {
        self.parameters.push(bytes, 64)
    }
}

// SAFETY: the type is the parameter's own, and it has no padding to leak.
#[diagnostic::do_not_recommend]
unsafe impl<T: NoUninit> Argument<T, ByValue> for T {
    #[inline(always)]
    fn encode<'a>(self, encoder: &mut Encoder<'a>) -> Result<()>
    where
        Self: 'a,
    {
        encoder.value(self)
    }
}

/// Each row: generics, argument and parameter; then how it is laid out, and what it touches.
macro_rules! memory_arguments {
    ($(
        [$($generics:tt)*] $argument:ty => $parameter:ty,
        |$this:ident $(: $reborrowed:ty)?| $layout:ident($($extra:expr)?), $touch:expr;
    )*) => {$(
        // SAFETY: the row lays out this parameter, and the argument's type holds the borrow.
        #[diagnostic::do_not_recommend]
        unsafe impl<T: Pod, $($generics)*> Argument<$parameter> for $argument {
            #[inline(always)]
            fn encode<'a>(self, encoder: &mut Encoder<'a>) -> Result<()>
            where
                Self: 'a,
            {
                let $this $(: $reborrowed)? = self;
                encoder.$layout(&$this $(, $extra)?)?;
                encoder.touch($touch)
            }
        }
    )*};
}

memory_arguments! {
    [A] &Buffer<T, A> => &'static [T], |buffer| slice(), buffer.touch(false);
    [A] Buffer<T, A> => &'static [T], |buffer| slice(), buffer.into_touch(false);
    [A: Writable] &mut Buffer<T, A> => &'static mut [T], |buffer| slice(), buffer.touch(true);
    [A: Writable] Buffer<T, A> => &'static mut [T], |buffer| slice(), buffer.into_touch(true);

    [const RANK: usize, const ALIGN: usize, A]
        &Strided<T, RANK, A> => View<'static, T, RANK, ALIGN>,
        |view| view(ALIGN), view.span.touch(false);
    [const RANK: usize, const ALIGN: usize, A]
        Strided<T, RANK, A> => View<'static, T, RANK, ALIGN>,
        |view| view(ALIGN), view.span.into_touch(false);
    [const RANK: usize, const ALIGN: usize]
        &mut Strided<T, RANK, Exclusive<'_>> => ViewMut<'static, T, RANK, ALIGN>,
        |view| view(ALIGN), view.span.touch(true);
    [const RANK: usize, const ALIGN: usize]
        Strided<T, RANK, Exclusive<'_>> => ViewMut<'static, T, RANK, ALIGN>,
        |view| view(ALIGN), view.span.into_touch(true);

    [const RANK: usize]
        &LoadTensorMap<T, RANK> => &'static LoadMap<T, RANK>, |map| map(), map.touch(false);
    [const RANK: usize]
        &StoreTensorMap<T, RANK> => &'static StoreMap<T, RANK>, |map| map(), map.touch(true);
    [const RANK: usize]
        &Im2colLoadTensorMap<T, RANK> => &'static Im2colLoadMap<T, RANK>,
        |map| map(), map.touch(false);
    [const RANK: usize]
        &Im2colStoreTensorMap<T, RANK> => &'static Im2colStoreMap<T, RANK>,
        |map| map(), map.touch(true);

    [const RANK: usize]
        &TensorMapArray<T, RANK, Loads> => &'static MapArray<LoadMap<T, RANK>>,
        |array| map_array(false), array.maps.touch(false);
    [const RANK: usize]
        &TensorMapArray<T, RANK, Stores> => &'static MapArray<StoreMap<T, RANK>>,
        |array| map_array(true), array.maps.touch(false);
    [const RANK: usize]
        &mut TensorMapArray<T, RANK, Loads> => &'static mut MapArray<LoadMap<T, RANK>>,
        |array: &_| map_array(false), array.maps.touch(true);
    [const RANK: usize]
        &mut TensorMapArray<T, RANK, Stores> => &'static mut MapArray<StoreMap<T, RANK>>,
        |array: &_| map_array(true), array.maps.touch(true);
}

// SAFETY: a flag, then the parameters of `P` either way.
#[diagnostic::do_not_recommend]
unsafe impl<P: Parameter<K>, K, A: Argument<P, K>> Argument<Option<P>, Optional<K>> for Option<A> {
    fn encode<'a>(self, encoder: &mut Encoder<'a>) -> Result<()>
    where
        Self: 'a,
    {
        let Some(argument) = self else {
            return Argument::<Option<P>, Optional<K>>::encode(Absent, encoder);
        };
        encoder.value(true)?;
        argument.encode(encoder)
    }
}

// SAFETY: with the flag at zero, the kernel does not look at the rest.
#[diagnostic::do_not_recommend]
unsafe impl<P: Parameter<K>, K> Argument<Option<P>, Optional<K>> for Absent {
    fn encode<'a>(self, encoder: &mut Encoder<'a>) -> Result<()>
    where
        Self: 'a,
    {
        <Option<P> as Parameter<Optional<K>>>::encode_zeros(encoder)
    }
}

macro_rules! parameters {
    ($([$($generics:tt)*] $parameter:ty, $kind:ty, |$encoder:ident| $zeros:expr;)*) => {$(
        impl<$($generics)*> Parameter<$kind> for $parameter {
            fn encode_zeros($encoder: &mut Encoder<'_>) -> Result<()> {
                $zeros
            }
        }
    )*};
}

parameters! {
    [T: NoUninit + bytemuck::Zeroable] T, ByValue, |encoder| encoder.value(T::zeroed());
    [T] &'static [T], (), |encoder| encoder.zero_words(2);
    [T] &'static mut [T], (), |encoder| encoder.zero_words(2);
    [T, const RANK: usize, const ALIGN: usize]
        View<'static, T, RANK, ALIGN>, (), |encoder| encoder.zero_words(1 + 2 * RANK);
    [T, const RANK: usize, const ALIGN: usize]
        ViewMut<'static, T, RANK, ALIGN>, (), |encoder| encoder.zero_words(1 + 2 * RANK);
    [T, const RANK: usize] &'static LoadMap<T, RANK>, (), |encoder| encoder.map_bytes(&[0; 128]);
    [T, const RANK: usize] &'static StoreMap<T, RANK>, (), |encoder| encoder.map_bytes(&[0; 128]);
    [T, const RANK: usize]
        &'static Im2colLoadMap<T, RANK>, (), |encoder| encoder.map_bytes(&[0; 128]);
    [T, const RANK: usize]
        &'static Im2colStoreMap<T, RANK>, (), |encoder| encoder.map_bytes(&[0; 128]);
    [M] &'static MapArray<M>, (), |encoder| encoder.zero_words(2);
    [M] &'static mut MapArray<M>, (), |encoder| encoder.zero_words(2);
    [P: Parameter<K>, K] Option<P>, Optional<K>, |encoder| {
        encoder.value(false)?;
        P::encode_zeros(encoder)
    };
}

macro_rules! tuples {
    () => { tuples!(@one); };
    ($argument:ident $parameter:ident $kind:ident $($rest:ident)*) => {
        tuples!(@one $argument $parameter $kind $($rest)*);
        tuples!($($rest)*);
    };
    (@one $($argument:ident $parameter:ident $kind:ident)*) => {
        impl<$($argument: Argument<$parameter, $kind>, $parameter, $kind),*>
            sealed::Tuple<($($parameter,)*), ($($kind,)*)> for ($($argument,)*)
        {
            #[allow(non_snake_case, unused_variables)]
            #[inline]
            fn encode_all<'a>(self, encoder: &mut Encoder<'a>) -> Result<()>
            where
                Self: 'a,
            {
                let ($($argument,)*) = self;
                $(encoder.next($argument)?;)*
                Ok(())
            }
        }
    };
}

tuples! {
    A16 P16 K16 A15 P15 K15 A14 P14 K14 A13 P13 K13 A12 P12 K12 A11 P11 K11 A10 P10 K10 A9 P9 K9
    A8 P8 K8 A7 P7 K7 A6 P6 K6 A5 P5 K5 A4 P4 K4 A3 P3 K3 A2 P2 K2 A1 P1 K1
}

mod sealed {
    use super::{Encoder, Result};

    pub trait Parameter<Kind> {
        /// Adds this type's PTX parameters, all zero.
        fn encode_zeros(encoder: &mut Encoder<'_>) -> Result<()>;
    }

    pub trait Tuple<P, Kinds> {
        fn encode_all<'a>(self, encoder: &mut Encoder<'a>) -> Result<()>
        where
            Self: 'a;
    }
}
