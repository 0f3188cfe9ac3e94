//! The methods that run an iterator.

use super::compare::PartialOrd;
use super::option::Option as Maybe;
use super::sequence::Sequence;
use crate::memory::cells::read;
use crate::stage::raw::Raw;
use crate::{Carry, Number, Val, device, lit};

/// The methods that run an iterator, filtered or not. Each means what the standard one does.
pub trait Consume: Sized {
    /// What the iterator gives.
    type Each;

    /// Combines the items from first to last.
    #[track_caller]
    fn fold<B: Carry>(self, initial: B, f: impl FnMut(B, Self::Each) -> B) -> B;

    /// The first value that `f` gives. It stops there.
    #[track_caller]
    fn find_map<U: Carry>(self, f: impl FnMut(Self::Each) -> Maybe<U>) -> Maybe<U>;

    /// Calls `f` on each item.
    #[track_caller]
    fn for_each(self, mut f: impl FnMut(Self::Each)) {
        self.fold((), |(), item| f(item));
    }

    /// The number of items.
    #[track_caller]
    fn count(self) -> Val<usize> {
        self.fold(lit(0), |count, _| count + lit(1))
    }

    /// The sum of the items, from first to last.
    #[track_caller]
    fn sum<T: Number>(self) -> T
    where
        Self::Each: Summand<T>,
    {
        // As in the standard library, floats start from -0.0, which changes no sum.
        let ty = Val::<T::Host>::TYPE;
        let zero = if ty.is_float() {
            T::from_val(Val::from_raw(Raw::constant(ty, 1 << (ty.bits() - 1))))
        } else {
            T::ZERO
        };
        self.fold(zero, |sum, item| sum + item.summand())
    }

    /// The product of the items, from first to last.
    #[track_caller]
    fn product<T: Number>(self) -> T
    where
        Self::Each: Summand<T>,
    {
        self.fold(T::ONE, |product, item| product * item.summand())
    }

    /// Combines the items, starting from the first.
    #[track_caller]
    fn reduce(self, mut f: impl FnMut(Self::Each, Self::Each) -> Self::Each) -> Maybe<Self::Each>
    where
        Self::Each: Carry + Copy,
    {
        self.fold(Maybe::none(), |so_far, item| {
            Maybe::some(so_far.map_or(item, |so_far| f(so_far, item)))
        })
    }

    /// The first of the least items.
    #[track_caller]
    fn min(self) -> Maybe<Self::Each>
    where
        Self::Each: Carry + Copy + PartialOrd,
    {
        self.reduce(|least, item| either(item.lt(&least), item, least))
    }

    /// The last of the greatest items.
    #[track_caller]
    fn max(self) -> Maybe<Self::Each>
    where
        Self::Each: Carry + Copy + PartialOrd,
    {
        self.reduce(|greatest, item| either(item.lt(&greatest), greatest, item))
    }

    /// The first item for which `f` holds.
    #[track_caller]
    fn find(self, mut f: impl FnMut(&Self::Each) -> Val<bool>) -> Maybe<Self::Each>
    where
        Self::Each: Carry,
    {
        self.find_map(|value| Maybe { is_some: f(&value), value })
    }

    /// Whether `f` holds for some item. It stops at the first.
    #[track_caller]
    fn any(self, mut f: impl FnMut(Self::Each) -> Val<bool>) -> Val<bool> {
        self.find_map(|item| Maybe { is_some: f(item), value: () }).is_some()
    }

    /// Whether `f` holds for every item. It stops at the first for which it does not.
    #[track_caller]
    fn all(self, mut f: impl FnMut(Self::Each) -> Val<bool>) -> Val<bool> {
        !self.any(|item| !f(item))
    }
}

impl<S: Sequence> Consume for S {
    type Each = S::Item;

    fn fold<B: Carry>(self, initial: B, f: impl FnMut(B, S::Item) -> B) -> B {
        fold(self, initial, f)
    }

    fn find_map<U: Carry>(self, f: impl FnMut(S::Item) -> Maybe<U>) -> Maybe<U> {
        find_map(self, f)
    }
}

#[device]
fn fold<S: Iterator, B>(items: S, initial: B, mut f: impl FnMut(B, S::Item) -> B) -> B {
    let mut accumulator = initial;
    for item in items {
        accumulator = f(accumulator, item);
    }
    accumulator
}

#[device]
fn find_map<S: Iterator, U>(items: S, mut f: impl FnMut(S::Item) -> Option<U>) -> Option<U> {
    for item in items {
        let found = f(item);
        if found.is_some() {
            return found;
        }
    }
    None
}

#[device]
fn either<T: Copy>(condition: bool, then: T, otherwise: T) -> T {
    if condition { then } else { otherwise }
}

/// A number, or a reference to one.
pub trait Summand<T> {
    /// The number.
    fn summand(self) -> T;
}

impl<T: Number> Summand<T> for T {
    fn summand(self) -> T {
        self
    }
}

impl<T: Number> Summand<T> for &T {
    fn summand(self) -> T {
        read(self)
    }
}
