//! References to memory that outlive their borrow, for the value of a branch.

use crate::stage::builder::refuse;
use crate::stage::carry::{Referent, is_variable};

/// Ends a borrow early, so that the other side of a branch can borrow the same memory.
#[track_caller]
pub fn unbound<'a, T: Referent + ?Sized>(reference: &T) -> &'a T {
    require_memory(reference);
    // SAFETY: a stand-in for memory lasts as long as the build.
    unsafe { &*std::ptr::from_ref(reference) }
}

/// See [`unbound`].
#[track_caller]
pub fn unbound_mut<'a, T: Referent + ?Sized>(reference: &mut T) -> &'a mut T {
    require_memory(reference);
    // SAFETY: as in `unbound`, and the branch keeps the value of one side only.
    unsafe { &mut *std::ptr::from_mut(reference) }
}

#[track_caller]
fn require_memory<T: Referent + ?Sized>(reference: &T) {
    if is_variable(reference) {
        refuse(
            "the value of a branch cannot be a `&mut` to a variable: choose an index, or assign in each side",
        );
    }
}
