//! The types that rows are made of.

use ptx_dsl::Stage;
use ptx_dsl::prelude::*;
use ptx_runtime::Pod;

/// An element of the row operations: `f32`, `f16` or `bf16`. They compute in `f32`.
pub trait RowElement: Pod + Stage<Staged: Stored> {}

impl RowElement for f32 {}
impl RowElement for f16 {}
impl RowElement for bf16 {}

/// A [`RowElement`] in device code.
#[device]
pub trait Stored: Float {
    /// Rounds two numbers, which is one instruction for the 16-bit types.
    fn round_pair(low: f32, high: f32) -> [Self; 2];

    /// As many of the two as fit a register.
    fn pack(low: Self, high: Self) -> u32;

    /// The reverse, as `f32`s.
    fn unpack(word: u32) -> [f32; 2];
}

#[device]
impl Stored for f32 {
    fn round_pair(low: f32, high: f32) -> [Self; 2] {
        [low, high]
    }

    fn pack(low: Self, _high: Self) -> u32 {
        low.to_bits()
    }

    fn unpack(word: u32) -> [f32; 2] {
        [f32::from_bits(word), 0.0]
    }
}

#[device]
impl Stored for f16 {
    fn round_pair(low: f32, high: f32) -> [Self; 2] {
        F16x2::from_f32(low, high).to_array()
    }

    fn pack(low: Self, high: Self) -> u32 {
        F16x2::new(low, high).to_bits()
    }

    fn unpack(word: u32) -> [f32; 2] {
        F16x2::from_bits(word).to_array().map(|half| half.cast::<f32>())
    }
}

#[device]
impl Stored for bf16 {
    fn round_pair(low: f32, high: f32) -> [Self; 2] {
        Bf16x2::from_f32(low, high).to_array()
    }

    fn pack(low: Self, high: Self) -> u32 {
        Bf16x2::new(low, high).to_bits()
    }

    fn unpack(word: u32) -> [f32; 2] {
        [f32::from_bits(word << 16), f32::from_bits(word & 0xffff_0000)]
    }
}

/// `N` elements, packed. Unpacked, each would take a register, and a move wherever branches join.
#[device]
#[derive(Clone, Copy)]
pub struct Chunk<const N: usize> {
    /// Those that are not needed are zero, and take no register.
    words: [u32; N],
}

#[device]
impl<const N: usize> Chunk<N> {
    pub fn new<T: Stored>(values: [T; N]) -> Self {
        let words = std::array::from_fn(|k| {
            if k * 4 >= N * size_of::<T>() {
                0
            } else if N == 1 && size_of::<T>() == 2 {
                values[0].to_bits().cast::<u32>()
            } else {
                let first = k * 4 / size_of::<T>();
                T::pack(values[first], values[(first + 1) % N])
            }
        });
        Self { words }
    }

    pub fn widen<T: Stored>(self) -> [f32; N] {
        let per_word = 4 / size_of::<T>();
        std::array::from_fn(|i| T::unpack(self.words[i / per_word])[i % per_word])
    }
}

#[device]
pub fn widen<T: Stored, const N: usize>(values: [T; N]) -> [f32; N] {
    Chunk::<N>::new(values).widen::<T>()
}

#[device]
pub fn narrow<T: Stored, const N: usize>(values: [f32; N]) -> [T; N] {
    std::array::from_fn(|i| T::round_pair(values[i & !1], values[(i | 1) % N])[i % 2])
}
