//! An array in registers whose length is a comptime value.

use super::compare::Matchable;
use crate::memory::cells::keep;
use crate::stage::carry::{Restore, Saved, no_undefined};
use crate::{Carry, Comptime, Slice, Val, lit};
use std::ops::Deref;
use std::ptr::NonNull;

/// Like `[T; N]`, but the length is a comptime value rather than part of the type. It has the
/// methods of a slice that only read; to change it, make another.
pub struct Registers<T>(NonNull<[T]>);

impl<T: Carry + 'static> Registers<T> {
    /// What `f` gives for each index, which is a constant.
    #[track_caller]
    pub fn from_fn(len: impl Comptime<usize>, f: impl FnMut(Val<usize>) -> T) -> Self {
        (0..len.into_host()).map(lit).map(f).collect()
    }

    /// The elements.
    pub fn as_slice(&self) -> &Slice<T> {
        self
    }
}

impl<T> Registers<T> {
    pub(crate) fn on_host(&self) -> &[T] {
        // SAFETY: `keep` made it, so it lives for ever, and nothing writes it.
        unsafe { self.0.as_ref() }
    }
}

impl<T: Carry + 'static> FromIterator<T> for Registers<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Self(keep(values.into_iter().collect()).into())
    }
}

impl<T> Deref for Registers<T> {
    type Target = Slice<T>;

    fn deref(&self) -> &Slice<T> {
        Slice::of(self.on_host())
    }
}

impl<T> Clone for Registers<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Registers<T> {}

#[diagnostic::do_not_recommend]
impl<T: Carry + Copy + 'static> Carry for Registers<T> {
    fn save(&self, saved: &mut Saved) {
        saved.fixed(lit(self.0.len()));
        self.on_host().iter().for_each(|value| value.save(saved));
    }

    fn restore(&mut self, restore: &mut Restore<'_>) {
        restore.skip();
        let mut values = self.on_host().to_vec();
        values.iter_mut().for_each(|value| value.restore(restore));
        *self = values.into_iter().collect();
    }

    fn undefined() -> Self {
        no_undefined::<Self, _>()
    }
}

impl<T: Carry + Copy + 'static> Matchable for Registers<T> {}
