//! Device code in a crate of its own, and of an older edition, for the tests to use.

use bytemuck::{Pod, Zeroable};
use ptx_dsl::prelude::*;
use std::ops::{Add, Mul};

/// A way to combine values.
#[device]
pub trait Monoid: Copy {
    /// The value that changes nothing.
    fn identity() -> Self;

    /// The two values combined.
    fn combine(self, other: Self) -> Self;

    /// All the values combined, from first to last.
    fn combine_all(values: &[Self]) -> Self {
        values.iter().fold(Self::identity(), |all, &value| all.combine(value))
    }
}

/// A complex number.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct Complex {
    /// The real part.
    pub re: f32,
    /// The imaginary part.
    pub im: f32,
}

#[device]
impl Complex {
    /// A real number.
    pub fn real(re: f32) -> Self {
        Self { re, im: 0.0 }
    }
}

#[device]
impl Add for Complex {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

#[device]
impl Mul for Complex {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self {
            re: self.re * other.re - self.im * other.im,
            im: self.re * other.im + self.im * other.re,
        }
    }
}

#[device]
impl Monoid for Complex {
    fn identity() -> Self {
        Self::real(1.0)
    }

    fn combine(self, other: Self) -> Self {
        self * other
    }
}

/// The last `N` values that were pushed.
#[device]
pub struct Window<T, const N: usize> {
    values: [T; N],
    pushed: usize,
}

#[device]
impl<T: Monoid, const N: usize> Window<T, N> {
    /// A window of identities.
    pub fn empty() -> Self {
        Self { values: [T::identity(); N], pushed: 0 }
    }

    /// Replaces the oldest value.
    pub fn push(&mut self, value: T) {
        self.values[self.pushed % N] = value;
        self.pushed += 1;
    }

    /// The values combined, and then put through `epilogue`.
    pub fn finish<U>(self, epilogue: impl Fn(T) -> U) -> U {
        epilogue(T::combine_all(&self.values))
    }
}

/// Combines each run of `N` inputs by way of shared memory, with a thread for each input.
#[kernel(block = N)]
pub fn combine_runs<T: Monoid + Element, const N: usize>(offset: T, input: &[T], output: &mut [T]) {
    let staging = shared::<[T; N]>();
    staging[thread_index()] = input[global_index()];
    sync_threads();
    if thread_index() == 0 {
        output[block_index()] = T::combine_all(staging).combine(offset);
    }
}
