//! Iterators that leave items out, and so do not know their length.

use super::consume::Consume;
use super::option::Option as Maybe;
use super::sequence::Sequence;
use crate::memory::cells::read;
use crate::{Carry, Val, device};

/// See [`Sequence::filter`]. It has the methods here and those of [`Consume`].
// It wraps a sequence of options, which a `for` loop asks for by `slots`.
pub struct Filtered<S>(pub(super) S);

impl<T: Carry, S: Sequence<Item = Maybe<T>>> Filtered<S> {
    /// The values that `f` gives.
    pub fn filter_map<U: Carry>(
        self,
        f: impl Fn(T) -> Maybe<U>,
    ) -> Filtered<impl Sequence<Item = Maybe<U>>> {
        self.0.filter_map(move |slot| slot.and_then(&f))
    }

    /// The items for which `keep` holds.
    pub fn filter(
        self,
        keep: impl Fn(&T) -> Val<bool>,
    ) -> Filtered<impl Sequence<Item = Maybe<T>>> {
        self.0.filter_map(move |slot| slot.filter(&keep))
    }

    /// What `f` makes of each item.
    pub fn map<U: Carry>(self, f: impl Fn(T) -> U) -> Filtered<impl Sequence<Item = Maybe<U>>> {
        self.filter_map(move |item| Maybe::some(f(item)))
    }

    #[doc(hidden)]
    pub fn slots(filtered: Self) -> S {
        filtered.0
    }
}

impl<'a, T: Carry + Copy + 'a, S: Sequence<Item = Maybe<&'a T>>> Filtered<S>
where
    &'a T: Carry,
{
    /// The values that the items point at.
    pub fn copied(self) -> Filtered<impl Sequence<Item = Maybe<T>>> {
        self.map(|reference| read(reference))
    }
}

impl<T: Carry, S: Sequence<Item = Maybe<T>>> Consume for Filtered<S> {
    type Each = T;

    fn fold<B: Carry>(self, initial: B, mut f: impl FnMut(B, T) -> B) -> B {
        self.0.fold(initial, |so_far, slot| fold_slot(so_far, slot, &mut f))
    }

    fn find_map<U: Carry>(self, mut f: impl FnMut(T) -> Maybe<U>) -> Maybe<U> {
        self.0.find_map(|slot| slot.and_then(&mut f))
    }
}

#[device]
fn fold_slot<T, B>(mut so_far: B, slot: Option<T>, f: impl FnOnce(B, T) -> B) -> B {
    if slot.is_some {
        so_far = f(so_far, slot.value);
    }
    so_far
}
