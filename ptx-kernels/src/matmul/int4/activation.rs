//! The 16-bit types, and how codes become them without a conversion.
//!
//! The bits of a byte, read as such a float, are that many times the least subnormal. So a mask and one
//! `mul_add` make two codes into `(code - zero) * UNIT`, exactly.

use half::{bf16, f16};
use ptx_dsl::Stage;
use ptx_dsl::prelude::*;
use ptx_runtime::Pod;

/// An activation or a scale: `bf16` or `f16`.
pub trait Int4Activation: Pod + Stage<Staged: Half> {}

impl Int4Activation for bf16 {}
impl Int4Activation for f16 {}

/// What a code of 1 becomes. The factor for a greater one would not fit an `f16`.
pub const UNIT: f32 = 1.0 / 512.0;

/// An [`Int4Activation`] in device code.
#[device]
pub trait Half: Float + Factor {
    fn join(low: Self, high: Self) -> Self::Word;

    /// Codes `index` and `index + 4` of a word, times [`UNIT`], plus `offset`.
    fn decode(word: u32, index: usize, offset: Self) -> Self::Word;
}

macro_rules! half {
    ($($half:ident $pair:ident)*) => {$(
        #[device]
        impl Half for $half {
            fn join(low: Self, high: Self) -> $pair {
                $pair::new(low, high)
            }

            fn decode(word: u32, index: usize, offset: Self) -> $pair {
                let place = 4 * (index % 2);
                let codes = $pair::from_bits((word >> (8 * (index / 2))) & (0x000f_000f << place));
                let factor = host!($half::from_f32(UNIT / $half::from_bits(1 << place.constant()).to_f32()));
                codes.mul_add($pair::splat(factor), $pair::splat(offset))
            }
        }
    )*};
}
half!(bf16 Bf16x2 f16 F16x2);
