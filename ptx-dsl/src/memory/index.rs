//! Indexing of slices, with its bounds checks.

use crate::value::compare::PartialOrd;
use crate::value::range::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};
use crate::{Carry, Int, Slice, Val, lit};
use std::ops::{Index, IndexMut};
use std::ptr::NonNull;

/// A `usize`, or a range of them.
#[diagnostic::on_unimplemented(
    message = "a slice cannot be indexed by `{Self}`",
    note = "an index is a `usize` or a range of them: convert with `as usize`"
)]
pub trait SliceIndex<T>: Bounds {
    /// An element or a slice.
    type Output: ?Sized;

    #[doc(hidden)]
    fn locate(self, slice: NonNull<Slice<T>>, exclusive: bool) -> *mut Self::Output;
}

/// The checks of an index.
pub trait Bounds: Copy {
    fn is_within(self, len: Val<usize>) -> Val<bool>;

    fn check(self, len: Val<usize>);
}

impl Bounds for Val<usize> {
    #[track_caller]
    fn is_within(self, len: Self) -> Val<bool> {
        self.lt(&len)
    }

    #[track_caller]
    fn check(self, len: Self) {
        self.is_within(len).ensure(
            "index out of bounds: the len is {} but the index is {}",
            &[len.raw(), self.raw()],
        );
    }
}

#[diagnostic::do_not_recommend]
impl<T: Carry> SliceIndex<T> for Val<usize> {
    type Output = T;

    #[track_caller]
    fn locate(self, slice: NonNull<Slice<T>>, exclusive: bool) -> *mut T {
        crate::stage::frames::note_position();
        // SAFETY: the pointer comes from a reference.
        unsafe { slice.as_ref() }.locate_element(self, exclusive.then_some(slice.cast()))
    }
}

macro_rules! ranges {
    ($($range:ty, |$own:ident, $len:ident| $start:expr, $end:expr, $within:expr;)*) => {$(
        #[allow(unused_variables)]
        impl Bounds for $range {
            #[track_caller]
            fn is_within(self, $len: Val<usize>) -> Val<bool> {
                let $own = self;
                $within
            }

            #[track_caller]
            fn check(self, $len: Val<usize>) {
                let $own = self;
                let shown: [Val<usize>; 3] = [$start, $end, $len];
                self.is_within($len).ensure("range {}..{} is out of bounds for a slice of length {}", &shown.map(Val::raw));
            }
        }

        #[diagnostic::do_not_recommend]
        #[allow(unused_variables)]
        impl<T: Carry> SliceIndex<T> for $range {
            type Output = Slice<T>;

            #[track_caller]
            fn locate(self, slice: NonNull<Slice<T>>, _: bool) -> *mut Slice<T> {
                crate::stage::frames::note_position();
                // SAFETY: the pointer comes from a reference.
                let ($own, $len) = (self, unsafe { slice.as_ref() }.len());
                let (start, end): (Val<usize>, Val<usize>) = ($start, $end);
                Slice::part(slice, start, end.wrapping_sub(start))
            }
        }
    )*};
}

ranges! {
    Range<Val<usize>>, |range, len| range.start, range.end, range.start.le(&range.end) & range.end.le(&len);
    RangeInclusive<Val<usize>>, |range, len| range.start, range.end.wrapping_add(lit(1)),
        range.end.lt(&len) & range.start.le(&range.end.wrapping_add(lit(1)));
    RangeFrom<Val<usize>>, |range, len| range.start, len, range.start.le(&len);
    RangeTo<Val<usize>>, |range, len| lit(0), range.end, range.end.le(&len);
    RangeToInclusive<Val<usize>>, |range, len| lit(0), range.end.wrapping_add(lit(1)), range.end.lt(&len);
    RangeFull, |range, len| lit(0), len, lit(true);
}

impl<T: Carry, I: SliceIndex<T>> Index<I> for Slice<T> {
    type Output = I::Output;

    #[track_caller]
    fn index(&self, index: I) -> &I::Output {
        index.check(self.len());
        // SAFETY: it was just checked.
        unsafe { self.get_unchecked(index) }
    }
}

impl<T: Carry, I: SliceIndex<T>> IndexMut<I> for Slice<T> {
    #[track_caller]
    fn index_mut(&mut self, index: I) -> &mut I::Output {
        index.check(self.len());
        // SAFETY: it was just checked.
        unsafe { self.get_unchecked_mut(index) }
    }
}
