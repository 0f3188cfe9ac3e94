//! What `for` runs over, and the adapters of iterators.
//!
//! Every sequence knows its length and can give any item, so `rev`, `zip` and `skip` need no state.

use super::compare::{PartialEq, PartialOrd};
use super::consume::Consume;
use super::filtered::Filtered;
use super::option::Option as Maybe;
use crate::memory::cells::read;
use crate::stage::builder::{refuse, with};
use crate::stage::carry::{Leaf, Restore, Saved};
use crate::stage::raw::{Raw, Source};
use crate::stage::variables::Variables;
use crate::{Array, Carry, Int, Number, Val, lit};

/// The position of a loop in its sequence: an index, or for a range the item itself.
#[derive(Clone, Copy)]
pub struct Cursor(pub(crate) Raw);

impl Cursor {
    fn index(self) -> Val<usize> {
        Val::from_raw(self.0)
    }

    /// Lets the loop variable lend its name to the counter, if nothing else was computed for it.
    pub(crate) fn offer_for_naming(self) {
        with(|builder| {
            if let Source::Value(counter) = builder.live(self.0).source {
                builder.latest.get_or_insert(counter);
            }
        });
    }
}

#[diagnostic::do_not_recommend]
impl Carry for Cursor {
    fn save(&self, saved: &mut Saved) {
        saved.0.push(Leaf::Value(self.0));
    }

    fn restore(&mut self, restore: &mut Restore<'_>) {
        if let Leaf::Value(raw) = restore.next() {
            self.0 = *raw;
        }
    }

    fn undefined() -> Self {
        Self(Val::<usize>::undefined().raw())
    }
}

/// What `Iterator` stands for in device code. Each method means what the standard one does.
#[diagnostic::on_unimplemented(
    message = "device code cannot loop over `{Self}`",
    note = "it can loop over ranges, arrays, slices and their adapters, and over a host iterator in `host!(..)`"
)]
#[allow(clippy::len_without_is_empty, reason = "as `ExactSizeIterator`")]
pub trait Sequence: Sized {
    /// What it gives.
    type Item;

    #[doc(hidden)]
    fn length(&self) -> Val<usize>;

    /// The index is below the length, and no index is asked for twice.
    #[doc(hidden)]
    fn item(&mut self, index: Val<usize>) -> Self::Item;

    /// The first position, and whether there is an item at it.
    #[doc(hidden)]
    fn first(&self) -> (Cursor, Val<bool>) {
        (Cursor(lit(0usize).raw()), lit(0).lt(&self.length()))
    }

    #[doc(hidden)]
    fn advance(&self, cursor: Cursor, by: Val<usize>) -> (Cursor, Val<bool>) {
        super::range::Range { start: lit(0), end: self.length() }.advance(cursor, by)
    }

    #[doc(hidden)]
    fn item_at(&mut self, cursor: Cursor) -> Self::Item {
        self.item(cursor.index())
    }

    /// Tells the optimiser what a loop's cursor can be.
    #[doc(hidden)]
    fn describe(&self, cursor: Cursor) {
        super::range::Range { start: lit(0), end: self.length() }.describe(cursor);
    }

    /// Whether the items are in registers, where a constant index is much cheaper.
    #[doc(hidden)]
    fn prefers_unrolling(&self) -> bool {
        false
    }

    /// Shows the loop the variables that the items can change.
    #[doc(hidden)]
    fn show_lent(&mut self, _: &mut Variables) {}

    /// The number of items.
    #[track_caller]
    fn len(&self) -> Val<usize> {
        crate::stage::frames::note_position();
        self.length()
    }

    /// Every `step`-th item. Fails the launch if `step` is 0.
    #[track_caller]
    fn step_by(self, step: Val<usize>) -> StepBy<Self> {
        step.ne(&lit(0)).ensure("`step_by` needs a step that is not 0", &[]);
        StepBy { inner: self, step }
    }

    /// The items from last to first.
    #[track_caller]
    fn rev(self) -> Rev<Self> {
        Rev { length: self.len(), inner: self }
    }

    /// Pairs of items, for as long as both have one.
    #[track_caller]
    fn zip<B: IntoSequence>(self, other: B) -> Zip<Self, B::IntoIter> {
        let second = other.into_iter();
        Zip { length: self.len().min(second.len()), first: self, second }
    }

    /// Each item after its index.
    #[track_caller]
    fn enumerate(self) -> Zip<super::range::RangeFrom<Val<usize>>, Self> {
        Zip { length: self.len(), first: super::range::RangeFrom { start: lit(0) }, second: self }
    }

    /// All but the first `count` items.
    #[track_caller]
    fn skip(self, count: Val<usize>) -> Window<Self> {
        let length = self.len();
        Window { start: count, length: length.wrapping_sub(count.min(length)), inner: self }
    }

    /// At most the first `count` items.
    #[track_caller]
    fn take(self, count: Val<usize>) -> Window<Self> {
        Window { start: lit(0), length: self.len().min(count), inner: self }
    }

    /// What `f` makes of each item. It is called only for the items that are used.
    fn map<U, F: Fn(Self::Item) -> U>(self, f: F) -> Map<Self, F> {
        Map { inner: self, f }
    }

    /// The items for which `keep` holds.
    fn filter(
        self,
        keep: impl Fn(&Self::Item) -> Val<bool>,
    ) -> Filtered<impl Sequence<Item = Maybe<Self::Item>>> {
        self.filter_map(move |value| Maybe { is_some: keep(&value), value })
    }

    /// The values that `f` gives.
    fn filter_map<U, F: Fn(Self::Item) -> Maybe<U>>(self, f: F) -> Filtered<Map<Self, F>> {
        Filtered(self.map(f))
    }

    #[doc(hidden)]
    fn take_while(self, _: impl FnMut(&Self::Item) -> Val<bool>) -> Self
    where
        Self: EndsEarly,
    {
        self
    }

    /// The index of the first item for which `f` holds.
    #[track_caller]
    fn position(self, mut f: impl FnMut(Self::Item) -> Val<bool>) -> Maybe<Val<usize>> {
        self.enumerate().find_map(|(value, item)| Maybe { is_some: f(item), value })
    }

    /// The values that the items point at.
    fn copied<'a, T: Copy + 'a>(self) -> Map<Self, fn(&'a T) -> T>
    where
        Self: Sequence<Item = &'a T>,
    {
        self.map(|reference| read(reference))
    }

    /// The same as [`copied`](Self::copied).
    fn cloned<'a, T: Copy + 'a>(self) -> Map<Self, fn(&'a T) -> T>
    where
        Self: Sequence<Item = &'a T>,
    {
        self.copied()
    }
}

/// Nothing implements it: it is there for its message.
#[diagnostic::on_unimplemented(
    message = "this adapter is not available in device code",
    label = "write a `for` loop with `if` and `break`"
)]
pub trait EndsEarly {}

/// What `IntoIterator` stands for in device code.
#[diagnostic::on_unimplemented(
    message = "device code cannot loop over `{Self}`",
    note = "it can loop over ranges, arrays, slices and their adapters, and over a host iterator in `host!(..)`",
    note = "a `filter` has to be written in the `for` itself"
)]
pub trait IntoSequence {
    /// What the sequence gives.
    type Item;
    /// The sequence.
    type IntoIter: Sequence<Item = Self::Item>;

    /// Makes the sequence.
    fn into_iter(self) -> Self::IntoIter;
}

#[diagnostic::do_not_recommend]
impl<S: Sequence> IntoSequence for S {
    type Item = S::Item;
    type IntoIter = S;

    fn into_iter(self) -> S {
        self
    }
}

/// Forwards the questions about where the items are.
macro_rules! lends_from {
    ($($field:ident),*) => {
        fn prefers_unrolling(&self) -> bool {
            $(self.$field.prefers_unrolling())||*
        }

        fn show_lent(&mut self, variables: &mut Variables) {
            $(self.$field.show_lent(variables);)*
        }
    };
}

/// See [`Sequence::step_by`].
#[derive(Clone, Copy)]
pub struct StepBy<S> {
    inner: S,
    step: Val<usize>,
}

impl<S: Sequence> Sequence for StepBy<S> {
    type Item = S::Item;

    fn length(&self) -> Val<usize> {
        self.inner.length().div_ceil(self.step)
    }

    fn item(&mut self, index: Val<usize>) -> S::Item {
        self.inner.item(index.wrapping_mul(self.step))
    }

    // A loop steps through the inner sequence, and so needs no division.
    fn first(&self) -> (Cursor, Val<bool>) {
        self.inner.first()
    }

    fn advance(&self, cursor: Cursor, by: Val<usize>) -> (Cursor, Val<bool>) {
        if by.range().1.checked_mul(self.step.range().1).is_some() {
            return self.inner.advance(cursor, by.wrapping_mul(self.step));
        }
        let fits = by.le(&(lit(usize::MAX) / self.step));
        let (next, more) = self.inner.advance(cursor, by.wrapping_mul(self.step));
        (next, more & fits)
    }

    fn item_at(&mut self, cursor: Cursor) -> S::Item {
        self.inner.item_at(cursor)
    }

    fn describe(&self, cursor: Cursor) {
        self.inner.describe(cursor);
    }

    lends_from!(inner);
}

/// See [`Sequence::rev`].
#[derive(Clone, Copy)]
pub struct Rev<S> {
    inner: S,
    length: Val<usize>,
}

impl<S: Sequence> Sequence for Rev<S> {
    type Item = S::Item;

    fn length(&self) -> Val<usize> {
        self.length
    }

    fn item(&mut self, index: Val<usize>) -> S::Item {
        self.inner.item(self.length.wrapping_sub(lit(1)).wrapping_sub(index))
    }

    lends_from!(inner);
}

/// See [`Sequence::zip`].
#[derive(Clone, Copy)]
pub struct Zip<A, B> {
    first: A,
    second: B,
    length: Val<usize>,
}

impl<A: Sequence, B: Sequence> Sequence for Zip<A, B> {
    type Item = (A::Item, B::Item);

    fn length(&self) -> Val<usize> {
        self.length
    }

    fn item(&mut self, index: Val<usize>) -> Self::Item {
        (self.first.item(index), self.second.item(index))
    }

    lends_from!(first, second);
}

/// See [`Sequence::skip`] and [`Sequence::take`].
#[derive(Clone, Copy)]
pub struct Window<S> {
    inner: S,
    start: Val<usize>,
    length: Val<usize>,
}

impl<S: Sequence> Sequence for Window<S> {
    type Item = S::Item;

    fn length(&self) -> Val<usize> {
        self.length
    }

    fn item(&mut self, index: Val<usize>) -> S::Item {
        self.inner.item(self.start.wrapping_add(index))
    }

    lends_from!(inner);
}

/// See [`Sequence::map`].
#[derive(Clone, Copy)]
pub struct Map<S, F> {
    inner: S,
    f: F,
}

impl<S: Sequence, U, F: Fn(S::Item) -> U> Sequence for Map<S, F> {
    type Item = U;

    fn length(&self) -> Val<usize> {
        self.inner.length()
    }

    fn item(&mut self, index: Val<usize>) -> U {
        (self.f)(self.inner.item(index))
    }

    fn first(&self) -> (Cursor, Val<bool>) {
        self.inner.first()
    }

    fn advance(&self, cursor: Cursor, by: Val<usize>) -> (Cursor, Val<bool>) {
        self.inner.advance(cursor, by)
    }

    fn item_at(&mut self, cursor: Cursor) -> U {
        (self.f)(self.inner.item_at(cursor))
    }

    fn describe(&self, cursor: Cursor) {
        self.inner.describe(cursor);
    }

    lends_from!(inner);
}

/// The elements of an array, by value.
#[derive(Clone, Copy)]
pub struct ArrayItems<T, const N: usize>(Array<T, N>);

impl<T: Carry + Copy, const N: usize> IntoSequence for Array<T, N> {
    type Item = T;
    type IntoIter = ArrayItems<T, N>;

    fn into_iter(self) -> ArrayItems<T, N> {
        ArrayItems(self)
    }
}

impl<T: Carry + Copy, const N: usize> Sequence for ArrayItems<T, N> {
    type Item = T;

    fn length(&self) -> Val<usize> {
        lit(N)
    }

    fn item(&mut self, index: Val<usize>) -> T {
        *self.0.element(index)
    }

    fn prefers_unrolling(&self) -> bool {
        true
    }
}

/// The items of a host iterator. A loop over them is always unrolled.
pub struct HostItems<T>(Vec<Option<T>>);

impl<T> HostItems<T> {
    /// Runs the iterator.
    #[track_caller]
    pub fn new(items: impl IntoIterator<Item = T>) -> Self {
        let limit = crate::stage::repeat::MAX_UNROLLED as usize;
        let items: Vec<_> = items.into_iter().take(limit + 1).map(Some).collect();
        if items.len() > limit {
            refuse(format!(
                "a loop over a host iterator is unrolled, and may have at most {limit} rounds"
            ));
        }
        Self(items)
    }
}

impl<T> Sequence for HostItems<T> {
    type Item = T;

    fn length(&self) -> Val<usize> {
        lit(self.0.len())
    }

    fn item(&mut self, index: Val<usize>) -> T {
        self.0[index.constant()].take().expect("no index is asked for twice")
    }

    fn prefers_unrolling(&self) -> bool {
        true
    }
}

/// What a `loop` runs over.
pub struct Endless;

impl Sequence for Endless {
    type Item = ();

    fn length(&self) -> Val<usize> {
        lit(usize::MAX)
    }

    fn item(&mut self, _: Val<usize>) {}

    fn advance(&self, cursor: Cursor, _: Val<usize>) -> (Cursor, Val<bool>) {
        (cursor, lit(true))
    }
}
