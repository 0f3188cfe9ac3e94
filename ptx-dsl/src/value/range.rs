//! Ranges, for loops, sub-slices and `contains`.

use super::cast::Cast;
use super::compare::{PartialEq, PartialOrd};
use super::scalar::Integer;
use super::sequence::{Cursor, Sequence};
use crate::stage::builder::with;
use crate::{Int, Number, Val, device, lit};

/// `start..end`
#[device]
#[derive(Clone, Copy)]
pub struct Range<T> {
    /// The first value.
    pub start: T,
    /// The value after the last.
    pub end: T,
}

/// `start..=end`
#[device]
#[derive(Clone, Copy)]
pub struct RangeInclusive<T> {
    /// The first value.
    pub start: T,
    /// The last value.
    pub end: T,
}

/// `start..`
#[derive(Clone, Copy)]
pub struct RangeFrom<T> {
    /// The first value.
    pub start: T,
}

/// `..end`
#[derive(Clone, Copy)]
pub struct RangeTo<T> {
    /// The value after the last.
    pub end: T,
}

/// `..=end`
#[derive(Clone, Copy)]
pub struct RangeToInclusive<T> {
    /// The last value.
    pub end: T,
}

/// `..`
#[derive(Clone, Copy)]
pub struct RangeFull {}

impl<T: Number> Range<T> {
    /// Whether the value is in the range.
    #[track_caller]
    pub fn contains(&self, value: &T) -> Val<bool> {
        self.start.le(value) & value.lt(&self.end)
    }

    /// Whether no value is.
    #[track_caller]
    pub fn is_empty(&self) -> Val<bool> {
        !self.start.lt(&self.end)
    }
}

impl<T: Number> RangeInclusive<T> {
    /// Whether the value is in the range.
    #[track_caller]
    pub fn contains(&self, value: &T) -> Val<bool> {
        self.start.le(value) & value.le(&self.end)
    }
}

/// `to - from`, for `from <= to`. It cannot overflow.
fn distance<T: Integer>(from: Val<T>, to: Val<T>) -> Val<usize> {
    to.wrapping_sub(from).cast_to::<T::Unsigned>().cast_to()
}

fn forward<T: Integer>(from: Val<T>, by: Val<usize>) -> Val<T> {
    from.wrapping_add(by.cast_to())
}

/// The bounds of a value that is certainly not negative.
fn natural_range<T: Integer>(value: Val<T>) -> Option<(u64, u64)> {
    Some(value.range()).filter(|&(_, most)| most <= lit(T::MAX).range().1)
}

/// Tells the optimiser that a loop's counter lies between two values, less `short` at the top.
fn assume_between<T: Integer>(cursor: Cursor, start: Val<T>, end: Val<T>, short: u64) {
    if let Some((least, _)) = natural_range(start) {
        let most = natural_range(end)
            .map_or(lit(T::MAX).range().1, |(_, most)| most)
            .saturating_sub(short);
        with(|builder| builder.assume_range(cursor.0, least.min(most), most));
    }
}

impl<T: Integer> Sequence for Range<Val<T>> {
    type Item = Val<T>;

    fn length(&self) -> Val<usize> {
        if self.start.as_constant().is_some() && !Val::<T>::TYPE.is_signed() {
            // This form keeps what is known of the end, such as a `min` that bounds it.
            return distance(self.start, self.end.max(self.start));
        }
        let length = distance(self.start, self.end);
        match length.as_constant() {
            Some(_)
                if self.start.as_constant().is_none()
                    && self
                        .start
                        .range()
                        .1
                        .checked_add(length.range().1)
                        .is_some_and(|end| end <= lit(T::MAX).range().1) =>
            {
                length
            }
            _ => self.start.lt(&self.end).select(length, lit(0)),
        }
    }

    fn item(&mut self, index: Val<usize>) -> Val<T> {
        forward(self.start, index)
    }

    fn first(&self) -> (Cursor, Val<bool>) {
        (Cursor(self.start.raw()), self.start.lt(&self.end))
    }

    fn advance(&self, cursor: Cursor, by: Val<usize>) -> (Cursor, Val<bool>) {
        let current = Val::<T>::from_raw(cursor.0);
        let next = forward(current, by);
        let room = natural_range(self.end).map_or(0, |(_, end)| lit(T::MAX).range().1 - end);
        let cannot_overflow = by.range().1.saturating_sub(1) <= room;
        let more =
            if cannot_overflow { next.lt(&self.end) } else { distance(current, self.end).gt(&by) };
        (Cursor(next.raw()), more)
    }

    fn item_at(&mut self, cursor: Cursor) -> Val<T> {
        Val::from_raw(cursor.0)
    }

    fn describe(&self, cursor: Cursor) {
        assume_between(cursor, self.start, self.end, 1);
    }
}

impl<T: Integer> Sequence for RangeInclusive<Val<T>> {
    type Item = Val<T>;

    fn length(&self) -> Val<usize> {
        let steps = distance(self.start, self.end);
        let any = self.start.le(&self.end);
        (!any | steps.ne(&lit(usize::MAX)))
            .ensure("the range has more items than `usize` can count", &[]);
        any.select(steps.wrapping_add(lit(1)), lit(0))
    }

    fn item(&mut self, index: Val<usize>) -> Val<T> {
        forward(self.start, index)
    }

    fn first(&self) -> (Cursor, Val<bool>) {
        (Cursor(self.start.raw()), self.start.le(&self.end))
    }

    fn advance(&self, cursor: Cursor, by: Val<usize>) -> (Cursor, Val<bool>) {
        let current = Val::<T>::from_raw(cursor.0);
        let more = if by.as_constant() == Some(1) {
            current.lt(&self.end)
        } else {
            distance(current, self.end).ge(&by)
        };
        (Cursor(forward(current, by).raw()), more)
    }

    fn item_at(&mut self, cursor: Cursor) -> Val<T> {
        Val::from_raw(cursor.0)
    }

    fn describe(&self, cursor: Cursor) {
        assume_between(cursor, self.start, self.end, 0);
    }
}

impl<T: Integer> Sequence for RangeFrom<Val<T>> {
    type Item = Val<T>;

    fn length(&self) -> Val<usize> {
        lit(usize::MAX)
    }

    fn item(&mut self, index: Val<usize>) -> Val<T> {
        forward(self.start, index)
    }
}
