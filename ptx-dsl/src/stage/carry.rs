//! [`Carry`]: how a value is taken apart before a run-time branch, and put together after it.

use super::builder::{refuse, with};
use super::raw::Raw;
use crate::memory::{Region, cells};
use crate::{Scalar, Val};
use std::any::{Any, type_name};
use std::marker::PhantomData;
use std::rc::Rc;

/// A type whose values can differ from thread to thread, and so can pass through run-time branches
/// and loops.
///
/// Scalars, arrays, tuples, `Option`, references and `#[device]` structs and enums are `Carry`.
/// `#[device]` adds the bound to a generic parameter by itself.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot change under, or result from, run-time control flow",
    label = "this is a host value: it exists once, while the kernel is built",
    note = "mark its type `#[device]`, or compute it outside the branch or loop with `#[comptime] let`"
)]
pub trait Carry {
    #[doc(hidden)]
    const IS_EXCLUSIVE_REFERENCE: bool = false;

    #[doc(hidden)]
    fn save(&self, saved: &mut Saved);

    /// Takes back as many leaves as `save` gave.
    #[doc(hidden)]
    fn restore(&mut self, restore: &mut Restore<'_>);

    /// A value that is never looked at.
    #[doc(hidden)]
    fn undefined() -> Self
    where
        Self: Sized;
}

/// The smallest part of a carried value.
#[derive(Clone)]
pub(crate) enum Leaf {
    Value(Raw),
    /// A constant that must stay one.
    Fixed(Raw),
    /// Host state, which must not depend on a run-time condition.
    Host(Rc<dyn Fact>),
    /// A reference to a variable.
    Address {
        start: *const (),
        len: usize,
        exclusive: bool,
    },
    /// A reference to GPU memory.
    Memory(Region),
    /// A reference that is never followed.
    Nowhere,
}

pub(crate) trait Fact: Any {
    fn equals(&self, other: &dyn Any) -> bool;
}

impl<T: Any + PartialEq> Fact for T {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

impl PartialEq for Leaf {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Value(a), Self::Value(b)) | (Self::Fixed(a), Self::Fixed(b)) => a == b,
            (Self::Host(a), Self::Host(b)) => Fact::equals(&**a, &**b),
            (Self::Address { start, len, .. }, Self::Address { start: other, len: count, .. }) => {
                (start, len) == (other, count)
            }
            (Self::Memory(a), Self::Memory(b)) => a == b,
            (Self::Nowhere, Self::Nowhere) => true,
            _ => false,
        }
    }
}

/// The leaves of a value, in a fixed order.
#[derive(Default)]
pub struct Saved(pub(crate) Vec<Leaf>);

impl Saved {
    pub(crate) fn of<T: Carry + ?Sized>(value: &T) -> Vec<Leaf> {
        let mut saved = Self::default();
        saved.variable(value);
        saved.0
    }

    /// Saves what a reference points at, unless that is GPU memory, which needs no merging.
    pub(crate) fn variable<T: Carry + ?Sized>(&mut self, value: &T) {
        if !cells::is_memory(value) {
            value.save(self);
        }
    }

    /// Saves a comptime scalar.
    #[track_caller]
    pub fn fixed<T: Scalar>(&mut self, value: Val<T>) {
        self.0.push(Leaf::Fixed(with(|builder| builder.live(value.raw()))));
    }

    /// Saves a comptime value of a host type.
    pub fn host<T: Clone + PartialEq + 'static>(&mut self, value: &T) {
        self.0.push(Leaf::Host(Rc::new(value.clone())));
    }
}

/// The leaves that a value is to take on.
pub struct Restore<'a>(std::slice::Iter<'a, Leaf>);

impl<'a> Restore<'a> {
    pub(crate) fn apply<T: Carry + ?Sized>(leaves: &'a [Leaf], value: &mut T) {
        Self(leaves.iter()).variable(value);
    }

    /// The counterpart of [`Saved::variable`].
    pub(crate) fn variable<T: Carry + ?Sized>(&mut self, value: &mut T) {
        if !cells::is_memory(value) {
            value.restore(self);
        }
        cells::after_write(value);
    }

    pub(crate) fn next(&mut self) -> &'a Leaf {
        self.0.next().expect("a value restores the leaves that it saved")
    }

    /// Passes over a comptime leaf.
    pub fn skip(&mut self) {
        self.next();
    }
}

/// Stands for the undefined value of a type that has none.
pub fn no_undefined<Whole: ?Sized, Part>() -> Part {
    refuse(format!(
        "`{}` holds comptime data, so it cannot be the payload of an `Option` or enum, nor the \
         result of a function that never returns",
        type_name::<Whole>()
    ))
}

#[diagnostic::do_not_recommend]
impl<T: Scalar> Carry for Val<T> {
    fn save(&self, saved: &mut Saved) {
        saved.0.push(Leaf::Value(self.raw()));
    }

    fn restore(&mut self, restore: &mut Restore<'_>) {
        if let Leaf::Value(raw) = restore.next() {
            *self = Self::from_raw(*raw);
        }
    }

    fn undefined() -> Self {
        Self::from_raw(Raw::undefined(T::TYPE))
    }
}

macro_rules! tuples {
    ($(($($name:ident $index:tt)*))*) => {$(
        #[allow(unused_variables, clippy::unused_unit)]
        #[diagnostic::do_not_recommend]
        impl<$($name: Carry),*> Carry for ($($name,)*) {
            fn save(&self, saved: &mut Saved) {
                $(self.$index.save(saved);)*
            }

            fn restore(&mut self, restore: &mut Restore<'_>) {
                $(self.$index.restore(restore);)*
            }

            fn undefined() -> Self {
                ($($name::undefined(),)*)
            }
        }
    )*};
}
crate::value::for_tuples!(tuples);

#[diagnostic::do_not_recommend]
impl<T: ?Sized> Carry for PhantomData<T> {
    fn save(&self, _: &mut Saved) {}

    fn restore(&mut self, _: &mut Restore<'_>) {}

    fn undefined() -> Self {
        Self
    }
}

/// What a carried reference can point at.
pub trait Referent: Carry {
    /// The leaf that says where `self` is.
    #[doc(hidden)]
    fn locate(&self, exclusive: bool) -> Location;

    /// A pointer to what `locate` described, perhaps after merging.
    #[doc(hidden)]
    fn point_at(location: &Location) -> *mut Self;
}

/// Where a reference points.
pub struct Location(pub(crate) Leaf);

impl<T: Carry> Referent for T {
    fn locate(&self, exclusive: bool) -> Location {
        let start = std::ptr::from_ref(self).cast();
        Location(cells::locate(self).unwrap_or(Leaf::Address { start, len: 1, exclusive }))
    }

    fn point_at(location: &Location) -> *mut Self {
        match &location.0 {
            Leaf::Address { start, .. } => start.cast_mut().cast(),
            Leaf::Memory(region) => cells::stand_in(region.place.clone()),
            _ => cells::nowhere(),
        }
    }
}

/// Whether this is a variable in registers, and so no stand-in for memory.
pub(crate) fn is_variable<T: Referent + ?Sized>(target: &T) -> bool {
    matches!(target.locate(false).0, Leaf::Address { .. })
}

/// The new target of a reference, if `restore` has one.
fn moved<T: Referent + ?Sized>(target: &T, restore: &mut Restore<'_>) -> Option<*mut T> {
    let new = restore.next();
    (*new != target.locate(false).0).then(|| T::point_at(&Location(new.clone())))
}

#[diagnostic::do_not_recommend]
impl<T: Referent + ?Sized> Carry for &T {
    fn save(&self, saved: &mut Saved) {
        saved.0.push(T::locate(self, false).0);
    }

    fn restore(&mut self, restore: &mut Restore<'_>) {
        if let Some(target) = moved::<T>(self, restore) {
            // SAFETY: it is a stand-in, or the target of another reference of this very type.
            *self = unsafe { &*target };
        }
    }

    fn undefined() -> Self {
        // SAFETY: a stand-in lives for ever.
        unsafe { &*T::point_at(&Location(Leaf::Nowhere)) }
    }
}

#[diagnostic::do_not_recommend]
impl<T: Referent + ?Sized> Carry for &mut T {
    const IS_EXCLUSIVE_REFERENCE: bool = true;

    fn save(&self, saved: &mut Saved) {
        let location = T::locate(self, true).0;
        let is_variable = matches!(location, Leaf::Address { .. });
        saved.0.push(location);
        if is_variable {
            saved.variable::<T>(self);
        }
    }

    fn restore(&mut self, restore: &mut Restore<'_>) {
        if is_variable::<T>(self) {
            // Merging refuses two exclusive references to different variables.
            restore.skip();
            restore.variable::<T>(self);
        } else if let Some(target) = moved::<T>(self, restore) {
            // SAFETY: it is a fresh stand-in for memory, so nothing else refers to it.
            *self = unsafe { &mut *target };
        } else {
            cells::after_write::<T>(self);
        }
    }

    fn undefined() -> Self {
        // SAFETY: as above.
        unsafe { &mut *T::point_at(&Location(Leaf::Nowhere)) }
    }
}
