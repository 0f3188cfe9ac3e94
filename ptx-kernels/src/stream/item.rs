//! The types of element that the one-dimensional operations take.

use half::{bf16, f16};
use ptx_dsl::{Element, Number, Scalar, Stage, Staged, Val};
use ptx_runtime::Pod;

/// What [`copy`](crate::copy) and [`map`](crate::map) take: an integer, a float of any width, or a
/// packed pair of floats.
pub trait MapElement: Pod + Scalar + Stage<Staged: Element> {}

impl<T: Pod + Scalar + Stage<Staged: Element>> MapElement for T {}

/// What reductions and scans take: an integer, `f16`, `bf16`, `f32` or `f64`.
pub trait Reducible: Pod + Scalar + Stage<Staged: Number> {
    /// The type that elements are combined in: `f32` for `f16` and `bf16`, else the type itself.
    type Partial: Partial;
}

/// A type that partial results have.
pub trait Partial: Reducible<Partial = Self> + sealed::Arithmetic {}

pub(super) mod sealed {
    use super::{Stage, Staged, Val};

    pub trait Arithmetic: Stage + Sized {
        const LEAST: Self;
        const GREATEST: Self;

        /// Integers wrap.
        fn add(a: Staged<Self>, b: Staged<Self>) -> Staged<Self>;
        fn to_word(value: Staged<Self>) -> Val<u64>;
        fn from_word(word: Val<u64>) -> Staged<Self>;
    }
}

macro_rules! partial {
    ($host:ident, $least:ident..=$greatest:ident, $add:expr, $to_word:expr, $from_word:expr) => {
        impl Reducible for $host {
            type Partial = Self;
        }

        impl Partial for $host {}

        impl sealed::Arithmetic for $host {
            const LEAST: Self = $host::$least;
            const GREATEST: Self = $host::$greatest;

            fn add(a: Val<Self>, b: Val<Self>) -> Val<Self> {
                $add(a, b)
            }

            fn to_word(value: Val<Self>) -> Val<u64> {
                $to_word(value).cast()
            }

            fn from_word(word: Val<u64>) -> Val<Self> {
                $from_word(word.cast())
            }
        }
    };
}

macro_rules! integers {
    ($($host:ident)*) => {$(
        partial!($host, MIN..=MAX, ptx_dsl::Int::wrapping_add, std::convert::identity, std::convert::identity);
    )*};
}
integers!(u8 i8 u16 i16 u32 i32 u64 i64 usize isize);

macro_rules! floats {
    ($($host:ident)*) => {$(
        partial!($host, NEG_INFINITY..=INFINITY, std::ops::Add::add, ptx_dsl::Float::to_bits, <Val<$host> as ptx_dsl::Float>::from_bits);
    )*};
}
floats!(f32 f64);

impl Reducible for f16 {
    type Partial = f32;
}

impl Reducible for bf16 {
    type Partial = f32;
}
