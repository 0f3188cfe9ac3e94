//! The iterators of slices.

use crate::stage::variables::Variables;
use crate::value::compare::{PartialEq, PartialOrd};
use crate::value::sequence::{IntoSequence, Sequence};
use crate::{Array, Carry, Int, Number, Slice, Val, lit};
use std::marker::PhantomData;
use std::ptr::NonNull;

/// See [`Slice::iter`].
pub struct Iter<'a, T>(pub(super) &'a Slice<T>);

impl<T> Clone for Iter<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Iter<'_, T> {}

impl<'a, T: Carry> Sequence for Iter<'a, T> {
    type Item = &'a T;

    fn length(&self) -> Val<usize> {
        self.0.len()
    }

    fn item(&mut self, index: Val<usize>) -> &'a T {
        self.0.element(index)
    }

    fn prefers_unrolling(&self) -> bool {
        self.0.region().is_none()
    }
}

/// See [`Slice::iter_mut`].
pub struct IterMut<'a, T> {
    slice: NonNull<Slice<T>>,
    borrow: PhantomData<&'a mut T>,
}

impl<'a, T> IterMut<'a, T> {
    pub(super) fn new(slice: &'a mut Slice<T>) -> Self {
        Self { slice: slice.into(), borrow: PhantomData }
    }

    fn slice(&self) -> &Slice<T> {
        // SAFETY: it is borrowed for `'a`, and the loop asks only between two items.
        unsafe { self.slice.as_ref() }
    }
}

impl<'a, T: Carry> Sequence for IterMut<'a, T> {
    type Item = &'a mut T;

    fn length(&self) -> Val<usize> {
        self.slice().len()
    }

    fn item(&mut self, index: Val<usize>) -> &'a mut T {
        // SAFETY: no index is asked for twice.
        unsafe { &mut *self.slice().locate_element(index, Some(self.slice.cast())) }
    }

    fn prefers_unrolling(&self) -> bool {
        self.slice().region().is_none()
    }

    fn show_lent(&mut self, variables: &mut Variables) {
        // SAFETY: as in `slice`.
        variables.carry("", unsafe { self.slice.as_mut() });
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cut {
    Chunks,
    ExactChunks,
    Windows,
}

/// The sub-slices of [`Slice::chunks`], [`Slice::windows`] and their kin. `R` is their type.
pub struct Pieces<'a, T, R> {
    whole: IterMut<'a, T>,
    size: Val<usize>,
    count: Val<usize>,
    cut: Cut,
    piece: PhantomData<R>,
}

impl<T: Carry, R> Pieces<'_, T, R> {
    #[track_caller]
    pub(super) fn new(slice: NonNull<Slice<T>>, size: Val<usize>, cut: Cut) -> Self {
        PartialEq::ne(&size, &lit(0)).ensure("the size of a chunk or window must not be 0", &[]);
        let whole = IterMut { slice, borrow: PhantomData };
        let len = whole.length();
        let count = match cut {
            Cut::Chunks => len.div_ceil(size),
            Cut::ExactChunks => len / size,
            Cut::Windows => {
                size.le(&len).select(len.wrapping_sub(size).wrapping_add(lit(1)), lit(0))
            }
        };
        Self { whole, size, count, cut, piece: PhantomData }
    }

    fn piece(&self, index: Val<usize>) -> *mut Slice<T> {
        let start = if self.cut == Cut::Windows { index } else { index.wrapping_mul(self.size) };
        let rest = || self.whole.length().wrapping_sub(start);
        Slice::part(
            self.whole.slice,
            start,
            if self.cut == Cut::Chunks { self.size.min(rest()) } else { self.size },
        )
    }
}

impl<'a, T: Carry> Sequence for Pieces<'a, T, &'a Slice<T>> {
    type Item = &'a Slice<T>;

    fn length(&self) -> Val<usize> {
        self.count
    }

    fn item(&mut self, index: Val<usize>) -> Self::Item {
        // SAFETY: it is part of a slice that is borrowed for `'a`.
        unsafe { &*self.piece(index) }
    }

    fn prefers_unrolling(&self) -> bool {
        self.whole.prefers_unrolling()
    }
}

impl<'a, T: Carry> Sequence for Pieces<'a, T, &'a mut Slice<T>> {
    type Item = &'a mut Slice<T>;

    fn length(&self) -> Val<usize> {
        self.count
    }

    fn item(&mut self, index: Val<usize>) -> Self::Item {
        // SAFETY: chunks do not overlap, and no index is asked for twice.
        unsafe { &mut *self.piece(index) }
    }

    fn prefers_unrolling(&self) -> bool {
        self.whole.prefers_unrolling()
    }

    fn show_lent(&mut self, variables: &mut Variables) {
        self.whole.show_lent(variables);
    }
}

macro_rules! by_reference {
    ($([$($generics:tt)*] $collection:ty;)*) => {$(
        impl<'a, T: Carry, $($generics)*> IntoSequence for &'a $collection {
            type Item = &'a T;
            type IntoIter = Iter<'a, T>;

            fn into_iter(self) -> Iter<'a, T> {
                self.iter()
            }
        }

        impl<'a, T: Carry, $($generics)*> IntoSequence for &'a mut $collection {
            type Item = &'a mut T;
            type IntoIter = IterMut<'a, T>;

            fn into_iter(self) -> IterMut<'a, T> {
                self.iter_mut()
            }
        }
    )*};
}

by_reference! {
    [] Slice<T>;
    [const N: usize] Array<T, N>;
}
