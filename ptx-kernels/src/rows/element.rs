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
}

#[device]
impl Stored for f32 {
    fn round_pair(low: f32, high: f32) -> [Self; 2] {
        [low, high]
    }
}

#[device]
impl Stored for f16 {
    fn round_pair(low: f32, high: f32) -> [Self; 2] {
        F16x2::from_f32(low, high).to_array()
    }
}

#[device]
impl Stored for bf16 {
    fn round_pair(low: f32, high: f32) -> [Self; 2] {
        Bf16x2::from_f32(low, high).to_array()
    }
}

#[device]
pub fn widen<T: Stored, const N: usize>(values: [T; N]) -> [f32; N] {
    values.map(|value| value.cast::<f32>())
}

#[device]
pub fn narrow<T: Stored, const N: usize>(values: [f32; N]) -> [T; N] {
    std::array::from_fn(|i| T::round_pair(values[i & !1], values[i | 1])[i % 2])
}
