//! [`Val`], and the host types that it can hold.

use super::bits::Bytes;
use crate::Array;
use crate::stage::builder::{refuse, try_with, with};
use crate::stage::raw::{Raw, Source};
use half::{bf16, f16};
use ptx_dsl_ir::{Op, Type};
use std::fmt;
use std::marker::PhantomData;

pub(crate) mod sealed {
    use crate::value::fp8::Format;
    use ptx_dsl_ir::Type;

    /// # Safety
    /// The type has 1, 2, 4 or 8 bytes and no padding.
    pub unsafe trait Sealed {
        const TYPE: Type;
        /// PTX has no type for one 8-bit float, so these are all `b8`, and differ here.
        const FP8: Option<Format> = None;

        fn from_bits(bits: u64) -> Self;
    }
}

/// A host type that fits in one register: `bool`, an integer, a float or a packed pair of floats.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a scalar of device code")]
pub trait Scalar: sealed::Sealed + Copy + fmt::Debug + Send + Sync + 'static {}

/// A scalar for which any bits are a value, which is all but `bool`.
pub trait Plain: Scalar {}

/// A scalar with `+`, `-`, `*`, `/` and `%`: a number, or a packed pair of them.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a number")]
pub trait Calculable: Plain {}

/// An integer, or a float with arithmetic.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a number")]
pub trait Numeric: Calculable {
    const ZERO: Self;
    const ONE: Self;
    const MIN: Self;
    const MAX: Self;
}

/// An integer type.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an integer")]
pub trait Integer: Numeric + Bitwise {
    type Signed: Integer;
    type Unsigned: Integer;
    type Bytes: Bytes;
}

/// A floating-point type.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a floating-point number")]
pub trait Floating: Numeric + Signed {
    type Bits: Integer;
    const INFINITY: Self;
    const NEG_INFINITY: Self;
    const NAN: Self;
    const EPSILON: Self;
    const MIN_POSITIVE: Self;
}

/// A scalar with `-`.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot be negated")]
pub trait Signed: Calculable {}

/// A scalar with `&`, `|`, `^` and `!`.
#[diagnostic::on_unimplemented(message = "`{Self}` has no bitwise operators")]
pub trait Bitwise: Scalar {}

macro_rules! scalar {
    ($host:ty, $ty:ident, $from_bits:expr $(, $format:expr)?) => {
        // SAFETY: it is a primitive, or a transparent wrapper of one.
        unsafe impl $crate::value::scalar::sealed::Sealed for $host {
            const TYPE: ptx_dsl_ir::Type = ptx_dsl_ir::Type::$ty;
            $(const FP8: Option<$crate::value::fp8::Format> = Some($format);)?

            fn from_bits(bits: u64) -> Self {
                $from_bits(bits)
            }
        }

        impl $crate::Scalar for $host {}

        #[diagnostic::do_not_recommend]
        impl $crate::Stage for $host {
            type Staged = $crate::Val<Self>;
        }
    };
}

pub(crate) use scalar;

macro_rules! numeric {
    ($host:ty, $zero:expr, $one:expr) => {
        impl Plain for $host {}
        impl Calculable for $host {}

        impl Numeric for $host {
            const ZERO: Self = $zero;
            const ONE: Self = $one;
            const MIN: Self = <$host>::MIN;
            const MAX: Self = <$host>::MAX;
        }
    };
}

macro_rules! integers {
    ($($unsigned:ident $unsigned_ty:ident, $signed:ident $signed_ty:ident;)*) => {$(
        integers!($unsigned, $unsigned_ty, $signed, $unsigned);
        integers!($signed, $signed_ty, $signed, $unsigned);
        impl Signed for $signed {}
    )*};
    ($host:ident, $ty:ident, $signed:ident, $unsigned:ident) => {
        scalar!($host, $ty, |bits| bits as $host);
        numeric!($host, 0, 1);
        impl Bitwise for $host {}

        impl Integer for $host {
            type Signed = $signed;
            type Unsigned = $unsigned;
            type Bytes = Array<Val<u8>, { size_of::<$host>() }>;
        }
    };
}

macro_rules! floats {
    ($($host:ident $ty:ident $bits:ident, $zero:expr, $one:expr;)*) => {$(
        scalar!($host, $ty, |bits| $host::from_bits(bits as $bits));
        numeric!($host, $zero, $one);
        impl Signed for $host {}

        impl Floating for $host {
            type Bits = $bits;
            const INFINITY: Self = $host::INFINITY;
            const NEG_INFINITY: Self = $host::NEG_INFINITY;
            const NAN: Self = $host::NAN;
            const EPSILON: Self = $host::EPSILON;
            const MIN_POSITIVE: Self = $host::MIN_POSITIVE;
        }
    )*};
}

scalar!(bool, Pred, |bits| bits != 0);
impl Bitwise for bool {}

integers! {
    u8 U8, i8 S8;
    u16 U16, i16 S16;
    u32 U32, i32 S32;
    u64 U64, i64 S64;
    usize U64, isize S64;
}

floats! {
    f16 F16 u16, f16::ZERO, f16::ONE;
    bf16 Bf16 u16, bf16::ZERO, bf16::ONE;
    f32 F32 u32, 0.0, 1.0;
    f64 F64 u64, 0.0, 1.0;
}

const _: () =
    assert!(size_of::<usize>() == 8, "a kernel's `usize` has 64 bits, and so must the host's");

/// A scalar of device code: a constant, or a value that each thread computes.
///
/// Where device code says `f32`, rustc sees `Val<f32>`, which is why it shows up in messages.
#[repr(transparent)]
pub struct Val<T>(Raw, PhantomData<T>);

/// The constant with this value.
pub const fn lit<T: Scalar>(value: T) -> Val<T> {
    // SAFETY: the sizes agree, and a scalar has no padding.
    let bits = unsafe {
        match size_of::<T>() {
            1 => std::mem::transmute_copy::<T, u8>(&value) as u64,
            2 => std::mem::transmute_copy::<T, u16>(&value) as u64,
            4 => std::mem::transmute_copy::<T, u32>(&value) as u64,
            _ => std::mem::transmute_copy::<T, u64>(&value),
        }
    };
    Val(Raw::constant(T::TYPE, bits), PhantomData)
}

impl<T: Scalar> Val<T> {
    pub(crate) const TYPE: Type = T::TYPE;

    pub(crate) fn raw(self) -> Raw {
        self.0
    }

    pub(crate) fn from_raw(raw: Raw) -> Self {
        Self(raw.retyped(T::TYPE), PhantomData)
    }

    /// The result of one instruction.
    #[track_caller]
    pub(crate) fn compute(op: Op, args: &[Raw]) -> Self {
        Self::from_raw(with(|builder| builder.op(op, T::TYPE, args)))
    }

    /// The value, if it is known while the kernel is built.
    pub fn as_constant(self) -> Option<T> {
        match self.0.source {
            Source::Constant(bits) => Some(T::from_bits(bits)),
            _ => try_with(|builder| builder.as_constant(self.0))?.map(T::from_bits),
        }
    }

    /// The value on the host, for use in `host!`. The build fails if only the kernel knows it.
    #[track_caller]
    pub fn constant(self) -> T {
        match self.as_constant() {
            Some(value) => value,
            None => refuse(
                "this value is not known until the kernel runs, but a comptime value is needed: \
                 make it a `#[comptime]` parameter, or `#[unroll]` the loop that it comes from",
            ),
        }
    }

    /// The least and greatest bit patterns that it can have.
    pub(crate) fn range(self) -> (u64, u64) {
        with(|builder| builder.range(self.0))
    }
}

impl Val<bool> {
    /// `then` if this is true, else `otherwise`, without a branch.
    #[track_caller]
    pub fn select<T: Scalar>(self, then: Val<T>, otherwise: Val<T>) -> Val<T> {
        Val::from_raw(with(|builder| builder.select(self.0, then.0, otherwise.0)))
    }
}

impl<T> Clone for Val<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Val<T> {}

impl<T: Scalar> Default for Val<T> {
    fn default() -> Self {
        Self::from_raw(Raw::constant(T::TYPE, 0))
    }
}

impl<T: Scalar> fmt::Debug for Val<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.source {
            Source::Constant(bits) => T::from_bits(bits).fmt(f),
            _ => write!(f, "<run-time {}>", std::any::type_name::<T>()),
        }
    }
}
