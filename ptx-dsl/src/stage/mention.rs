//! Classifies, by its type, a variable that a branch or loop mentions.
//!
//! Method lookup does the choosing. It tries `Exclusive` or `Shared` first, and moves on through
//! `Deref` to the next wrapper if the type lacks that one's bound.

use super::builder::{refuse, with};
use super::carry::{Carry, Leaf, Restore, Saved};
use super::raw::{Raw, Source};
use super::variables::Variables;
use std::ops::Deref;

/// Chosen for a `&mut T`, which it reborrows.
pub trait AccessExclusive {
    /// Wraps the variable.
    fn __access(&mut self) -> Exclusive<'_, Self> {
        Exclusive(self)
    }

    /// A `&mut` to the variable, or to its target if it is one itself.
    fn __reborrow(&mut self) -> &mut Self {
        self
    }
}

impl<T: ?Sized> AccessExclusive for T {}

/// Chosen for anything else.
pub trait AccessShared {
    /// Wraps the variable.
    fn __access(&self) -> Shared<'_, Self> {
        Shared(Unchanging(self))
    }
}

impl<T: ?Sized> AccessShared for T {}

/// A variable that may be written.
pub struct Exclusive<'a, T: ?Sized>(&'a mut T);

impl<T: Carry + ?Sized> Exclusive<'_, T> {
    /// Carries it.
    #[track_caller]
    pub fn show(self, scope: &mut Variables, name: &str) {
        scope.carry(name, self.0);
    }

    /// Loads the parts of it that are still in memory.
    pub fn settle(self) {
        let mut leaves = Saved::of(self.0);
        for leaf in &mut leaves {
            if let Leaf::Value(raw @ Raw { source: Source::Unread { .. }, .. }) = leaf {
                *raw = with(|builder| builder.settle(*raw));
            }
        }
        Restore::apply(&leaves, self.0);
    }
}

/// Host data that can at least be compared.
pub trait ShowComparable {
    /// Checks that it stays the same.
    fn show(self, scope: &mut Variables, name: &str);
}

impl<T: Clone + PartialEq + 'static> ShowComparable for Exclusive<'_, T> {
    #[track_caller]
    fn show(self, scope: &mut Variables, name: &str) {
        scope.watch(name, &|| {
            let mut saved = Saved::default();
            saved.host(&*self.0);
            saved.0
        });
    }
}

/// Anything else that may be written.
pub trait ShowRefused<T: ?Sized> {
    /// Does not compile, with the message of [`Carry`].
    fn show(&self, _: &mut Variables, _: &str)
    where
        T: Carry,
    {
    }

    /// Has nothing to load.
    fn settle(&self) {}
}

impl<T: ?Sized> ShowRefused<T> for Exclusive<'_, T> {}

/// A variable that is only read.
pub struct Shared<'a, T: ?Sized>(Unchanging<'a, T>);

impl<T: Carry + ?Sized> Shared<'_, T> {
    /// Checks that it stays the same.
    #[track_caller]
    pub fn show(&self, scope: &mut Variables, name: &str) {
        scope.watch(name, &|| Saved::of(self.0.0));
    }

    /// Lets the code that follows move it, which must not take a variable's `&mut` out of sight.
    #[track_caller]
    pub fn release(&self, scope: &mut Variables, name: &str) {
        let lends = |leaf: &Leaf| matches!(leaf, Leaf::Address { exclusive: true, .. });
        if scope.is_active() && Saved::of(self.0.0).iter().any(lends) {
            if name.starts_with("scrutinee_") {
                refuse(
                    "this holds a `&mut` to a variable, and is matched at run time: test the \
                     condition with `if`, then borrow the variable or its element",
                );
            }
            refuse(format!(
                "`{name}` holds a `&mut` to a variable, and may be moved under run-time control \
                 flow: declare it as `let {name}: &mut _`, or use it as `&mut *{name}` or `&mut {name}`"
            ));
        }
    }

    /// Like `release`, for the receiver of a method that only reads if it is a reference.
    #[track_caller]
    pub fn release_receiver(&self, scope: &mut Variables, name: &str) {
        if !T::IS_EXCLUSIVE_REFERENCE {
            self.release(scope, name);
        }
    }
}

impl<'a, T: ?Sized> Deref for Shared<'a, T> {
    type Target = Unchanging<'a, T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// Host data that is only read.
pub struct Unchanging<'a, T: ?Sized>(&'a T);

/// Host data that a shared reference cannot change.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used under run-time control flow",
    label = "it could change, and it exists only once, while the kernel is built",
    note = "create it inside the branch or loop, or use a `mut` variable of a `#[device]` type"
)]
pub trait Immutable {}

#[diagnostic::do_not_recommend]
impl<T: Sync + ?Sized> Immutable for T {}

impl<T: ?Sized> Unchanging<'_, T> {
    /// Has nothing to check at this point.
    pub fn show(&self, scope: &mut Variables, _: &str)
    where
        T: Immutable,
    {
        scope.skip();
    }

    /// Has nothing to check.
    pub fn release_receiver(&self, _: &mut Variables, _: &str) {}

    /// Only a `Copy` value certainly holds no `&mut`.
    pub fn release(&self, _: &mut Variables, _: &str)
    where
        T: Copy,
    {
    }
}

/// The variable that a method is called on.
pub struct Receiver<'a, T>(pub &'a T);

macro_rules! references {
    ($($reference:ty),*) => {$(
        impl<T: ?Sized> Receiver<'_, $reference> {
            /// Notes that the reference is alive, so no store since it was made touched its target.
            pub fn __in_use(self) {
                crate::memory::cells::note_in_use::<T>(self.0);
            }
        }
    )*};
}
references!(&T, &mut T);

/// For a receiver that is no reference.
pub trait OwnedReceiver {
    /// Has nothing to note.
    fn __in_use(&self) {}
}

impl<T> OwnedReceiver for Receiver<'_, T> {}
