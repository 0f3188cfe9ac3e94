//! The buffers that tuned work writes: copying them, and comparing what two candidates left there.

use crate::error::Result;
use crate::{Buffer, Stream};
use bytemuck::Pod;
use half::{bf16, f16};

/// An element whose values the [`Tuner`](super::Tuner) can compare: an integer or a float.
pub trait Comparable: Pod + std::fmt::Debug {
    /// The default tolerance, or `None` for a type whose bits must agree.
    #[doc(hidden)]
    const TOLERANCE: Option<f64> = None;

    #[doc(hidden)]
    fn widen(self) -> f64 {
        0.0
    }
}

macro_rules! comparable {
    ($($integer:ty)*; $($float:ty => $tolerance:literal,)*) => {
        $(impl Comparable for $integer {})*
        $(impl Comparable for $float {
            const TOLERANCE: Option<f64> = Some($tolerance);

            fn widen(self) -> f64 {
                self.into()
            }
        })*
    };
}
comparable! {
    u8 i8 u16 i16 u32 i32 u64 i64 usize isize;
    bf16 => 1e-2, f16 => 2e-3, f32 => 1e-4, f64 => 1e-10,
}

/// What tuned work writes: `&buffer`, or a tuple of two to four of those. Slices serve too.
pub trait TunedOutputs: sealed::TunedOutputs {}

impl<T: sealed::TunedOutputs> TunedOutputs for T {}

pub(super) mod sealed {
    use super::{Result, Stream};

    pub trait TunedOutputs {
        /// Buffers of the same types and lengths.
        type Copies;
        type OnHost;

        fn allocate(&self) -> Result<Self::Copies>;
        /// Gives the copies the values of the originals.
        fn reset(&self, stream: &Stream, copies: &mut Self::Copies) -> Result<()>;
        fn read(stream: &Stream, copies: &Self::Copies) -> Result<Self::OnHost>;
        fn difference(
            found: &Self::OnHost,
            expected: &Self::OnHost,
            tolerance: Option<f64>,
        ) -> Option<String>;
    }
}

impl<T: Comparable, A> sealed::TunedOutputs for &Buffer<T, A> {
    type Copies = Buffer<T>;
    type OnHost = Vec<T>;

    fn allocate(&self) -> Result<Buffer<T>> {
        self.device().scratch(self.len())
    }

    fn reset(&self, stream: &Stream, copy: &mut Buffer<T>) -> Result<()> {
        copy.copy_from_on(stream, self)
    }

    fn read(stream: &Stream, copy: &Buffer<T>) -> Result<Vec<T>> {
        copy.to_vec_on(stream)
    }

    fn difference(found: &Vec<T>, expected: &Vec<T>, tolerance: Option<f64>) -> Option<String> {
        let tolerance = T::TOLERANCE.map(|default| tolerance.unwrap_or(default));
        // A sum that cancels is as wrong as its neighbours, so their size counts too. One huge
        // neighbour would excuse anything, but it does not move the median.
        let mut sizes =
            Vec::from_iter(expected.iter().map(|it| it.widen().abs()).filter(|it| it.is_finite()));
        let middle = sizes.len() / 2;
        let typical = if sizes.is_empty() {
            0.0
        } else {
            *sizes.select_nth_unstable_by(middle, f64::total_cmp).1
        };
        let agree = |a: &T, b: &T| {
            let (x, y) = (a.widen(), b.widen());
            let is_close =
                |tolerance| y.is_finite() && (x - y).abs() <= tolerance * y.abs().max(typical);
            bytemuck::bytes_of(a) == bytemuck::bytes_of(b)
                || x.is_nan() && y.is_nan()
                || tolerance.is_some_and(is_close)
        };
        let index = found.iter().zip(expected).position(|(a, b)| !agree(a, b))?;
        Some(format!("element {index} is {:?}, not {:?}", found[index], expected[index]))
    }
}

macro_rules! tuples {
    ($(($($output:ident $index:tt)*))*) => {$(
        impl<$($output: sealed::TunedOutputs),*> sealed::TunedOutputs for ($($output,)*) {
            type Copies = ($($output::Copies,)*);
            type OnHost = ($($output::OnHost,)*);

            fn allocate(&self) -> Result<Self::Copies> {
                Ok(($(self.$index.allocate()?,)*))
            }

            fn reset(&self, stream: &Stream, copies: &mut Self::Copies) -> Result<()> {
                $(self.$index.reset(stream, &mut copies.$index)?;)*
                Ok(())
            }

            fn read(stream: &Stream, copies: &Self::Copies) -> Result<Self::OnHost> {
                Ok(($($output::read(stream, &copies.$index)?,)*))
            }

            fn difference(found: &Self::OnHost, expected: &Self::OnHost, tolerance: Option<f64>) -> Option<String> {
                None$(.or_else(|| {
                    let difference = $output::difference(&found.$index, &expected.$index, tolerance)?;
                    Some(format!("in output {}, {difference}", $index))
                }))*
            }
        }
    )*};
}
tuples!((A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3));
