//! Arrays, which are in registers unless they are reached through a reference to memory.

use super::compare::{Matchable, PartialEq};
use crate::stage::carry::{Restore, Saved};
use crate::{Carry, Slice, Val, lit};
use std::ops::{Deref, DerefMut};

/// What `[T; N]` stands for in device code. It has the methods of [`Slice`].
///
/// Indexing an array in registers by a run-time value costs a select per element, so `#[unroll]`
/// the loops over one.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Array<T, const N: usize>(#[doc(hidden)] pub [T; N]);

impl<T, const N: usize> Array<T, N> {
    /// What `f` makes of each element.
    pub fn map<U>(self, f: impl FnMut(T) -> U) -> Array<U, N> {
        Array(self.0.map(f))
    }

    /// The whole array as a slice.
    pub fn as_slice(&self) -> &Slice<T> {
        self
    }

    /// The whole array as a mutable slice.
    pub fn as_mut_slice(&mut self) -> &mut Slice<T> {
        self
    }
}

/// The staged `array::from_fn`.
pub fn from_fn<T, const N: usize, F: FnMut(Val<usize>) -> T>(mut f: F) -> Array<T, N> {
    Array(std::array::from_fn(|index| f(lit(index))))
}

impl<T, const N: usize> Deref for Array<T, N> {
    type Target = Slice<T>;

    fn deref(&self) -> &Slice<T> {
        Slice::of(&self.0)
    }
}

impl<T, const N: usize> DerefMut for Array<T, N> {
    fn deref_mut(&mut self) -> &mut Slice<T> {
        Slice::of_mut(&mut self.0)
    }
}

impl<T: Default, const N: usize> Default for Array<T, N> {
    fn default() -> Self {
        from_fn(|_| T::default())
    }
}

#[diagnostic::do_not_recommend]
impl<T: Carry, const N: usize> Carry for Array<T, N> {
    fn save(&self, saved: &mut Saved) {
        Slice::save(self, saved);
    }

    fn restore(&mut self, restore: &mut Restore<'_>) {
        Slice::restore(self, restore);
    }

    fn undefined() -> Self {
        from_fn(|_| T::undefined())
    }
}

impl<T: Carry, const N: usize> Matchable for Array<T, N> {}

#[diagnostic::do_not_recommend]
impl<T: PartialEq, const N: usize> PartialEq for Array<T, N> {
    #[track_caller]
    fn eq(&self, other: &Self) -> Val<bool> {
        crate::stage::frames::note_position();
        self.0.iter().zip(&other.0).fold(lit(true), |all, (a, b)| all & a.eq(b))
    }
}
