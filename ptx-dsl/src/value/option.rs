//! The `Option` of device code: a flag beside a payload.

use super::compare::{Matchable, PartialEq};
use crate::stage::builder::{Message, Piece, with};
use crate::stage::carry::{Restore, Saved};
use crate::{Carry, Val, device, lit};

/// What `Option` stands for in device code. Each method means what the standard one does.
#[derive(Clone, Copy)]
pub struct Option<T> {
    #[doc(hidden)]
    pub is_some: Val<bool>,
    #[doc(hidden)]
    pub value: T,
}

impl<T> Option<T> {
    #[doc(hidden)]
    pub fn some(value: T) -> Self {
        Self { is_some: lit(true), value }
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn none() -> Self
    where
        T: Carry,
    {
        crate::stage::frames::note_position();
        Self { is_some: lit(false), value: T::undefined() }
    }

    /// Whether it holds a value.
    pub fn is_some(&self) -> Val<bool> {
        self.is_some
    }

    /// Whether it holds none.
    #[track_caller]
    pub fn is_none(&self) -> Val<bool> {
        !self.is_some
    }

    /// The value. Fails the launch if there is none.
    #[track_caller]
    pub fn unwrap(self) -> T {
        self.expect("called `Option::unwrap()` on a `None` value")
    }

    /// The value. Fails the launch, with this message, if there is none.
    #[track_caller]
    pub fn expect(self, message: &str) -> T {
        with(|builder| {
            builder.check(self.is_some.raw(), || Message(vec![Piece::Text(message.into())]))
        });
        self.value
    }

    /// An option of a reference to the value.
    pub fn as_ref(&self) -> Option<&T> {
        Option { is_some: self.is_some, value: &self.value }
    }

    /// Both values, if there are both.
    #[track_caller]
    pub fn zip<U>(self, other: Option<U>) -> Option<(T, U)> {
        Option { is_some: self.is_some & other.is_some, value: (self.value, other.value) }
    }

    /// `other` if this holds a value, else `None`.
    #[track_caller]
    pub fn and<U>(self, other: Option<U>) -> Option<U> {
        Option { is_some: self.is_some & other.is_some, ..other }
    }
}

#[device]
impl<T> Option<T> {
    /// The value, or else `default`.
    pub fn unwrap_or(self, default: T) -> T {
        if self.is_some { self.value } else { default }
    }

    /// The value, or else what `default` gives.
    pub fn unwrap_or_else(self, default: impl FnOnce() -> T) -> T {
        if self.is_some { self.value } else { default() }
    }

    /// The value, or else the type's default.
    pub fn unwrap_or_default(self) -> T
    where
        T: Default,
    {
        self.unwrap_or(T::default())
    }

    /// What `f` makes of the value, if there is one.
    pub fn map<U>(self, f: impl FnOnce(T) -> U) -> Option<U> {
        if self.is_some { Some(f(self.value)) } else { None }
    }

    /// What `f` makes of the value, or else `default`.
    pub fn map_or<U>(self, default: U, f: impl FnOnce(T) -> U) -> U {
        if self.is_some { f(self.value) } else { default }
    }

    /// What `f` makes of the value, or else what `default` gives.
    pub fn map_or_else<U>(self, default: impl FnOnce() -> U, f: impl FnOnce(T) -> U) -> U {
        if self.is_some { f(self.value) } else { default() }
    }

    /// What `f` makes of the value, or else `None`.
    pub fn and_then<U>(self, f: impl FnOnce(T) -> Option<U>) -> Option<U> {
        if self.is_some { f(self.value) } else { None }
    }

    /// Whether there is a value and `f` holds for it.
    pub fn is_some_and(self, f: impl FnOnce(T) -> bool) -> bool {
        self.is_some && f(self.value)
    }

    /// Whether there is no value or `f` holds for it.
    pub fn is_none_or(self, f: impl FnOnce(T) -> bool) -> bool {
        !self.is_some || f(self.value)
    }

    /// The value if `keep` holds for it.
    pub fn filter(self, keep: impl FnOnce(&T) -> bool) -> Self {
        let is_some = self.is_some && keep(&self.value);
        Self { is_some, ..self }
    }

    /// This if it holds a value, else `other`.
    pub fn or(self, other: Self) -> Self {
        if self.is_some { self } else { other }
    }

    /// This if it holds a value, else what `other` gives.
    pub fn or_else(self, other: impl FnOnce() -> Self) -> Self {
        if self.is_some { self } else { other() }
    }

    /// Takes the value out, and leaves `None`.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, None)
    }

    /// Puts a value in, and gives the old one.
    pub fn replace(&mut self, value: T) -> Self {
        std::mem::replace(self, Some(value))
    }
}

#[device]
impl<T: Copy> Option<&T> {
    /// The value that the reference points at.
    pub fn copied(self) -> Option<T> {
        self.map(|reference| *reference)
    }
}

#[device]
impl bool {
    /// `Some(value)` if this is true.
    pub fn then_some<T>(self, value: T) -> Option<T> {
        Some(value).filter(|_| self)
    }

    /// `Some` of what `f` gives if this is true.
    pub fn then<T>(self, f: impl FnOnce() -> T) -> Option<T> {
        if self { Some(f()) } else { None }
    }
}

#[device]
impl<T: PartialEq> PartialEq for Option<T> {
    fn eq(&self, other: &Self) -> bool {
        self.is_some == other.is_some && (!self.is_some || PartialEq::eq(&self.value, &other.value))
    }
}

impl<T: Carry> Default for Option<T> {
    fn default() -> Self {
        Self::none()
    }
}

#[diagnostic::do_not_recommend]
impl<T: Carry> Carry for Option<T> {
    fn save(&self, saved: &mut Saved) {
        self.is_some.save(saved);
        self.value.save(saved);
    }

    fn restore(&mut self, restore: &mut Restore<'_>) {
        self.is_some.restore(restore);
        self.value.restore(restore);
    }

    fn undefined() -> Self {
        Self { is_some: Carry::undefined(), value: T::undefined() }
    }
}

impl<T: Carry> Matchable for Option<T> {}
