//! Assertions, panics and their messages.

use super::compare::PartialEq;
use crate::memory::cells::read;
use crate::stage::builder::{Message, Piece, refuse, with};
use crate::stage::carry::{Leaf, Saved};
use crate::stage::raw::Raw;
use crate::{Carry, Scalar, Val};

/// An argument of a format string in device code.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be formatted in device code",
    note = "numbers, `bool` and comptime strings can: format the fields one by one"
)]
pub trait Show {
    /// The piece of the message, for what follows the `:` in the format string.
    fn piece(&self, specification: &str) -> Piece;
}

impl<T: Scalar> Show for Val<T> {
    #[track_caller]
    fn piece(&self, specification: &str) -> Piece {
        match specification {
            "" | "?" => Piece::Value(read(self).widened()),
            _ => Piece::Formatted(read(self).widened(), specification.into()),
        }
    }
}

impl Show for str {
    #[track_caller]
    fn piece(&self, specification: &str) -> Piece {
        match specification {
            "" => Piece::Text(self.into()),
            "?" => Piece::Text(format!("{self:?}")),
            _ => refuse(format!(
                "text cannot be formatted with `:{specification}` here: use `host!(format!(..))`"
            )),
        }
    }
}

impl Show for String {
    fn piece(&self, specification: &str) -> Piece {
        self.as_str().piece(specification)
    }
}

impl<T: Show + ?Sized> Show for &T {
    #[track_caller]
    fn piece(&self, specification: &str) -> Piece {
        T::piece(self, specification)
    }
}

impl Val<bool> {
    /// Fails the launch unless this holds. Each `{}` in the template shows the next value.
    #[track_caller]
    pub(crate) fn ensure(self, template: &str, values: &[Raw]) {
        with(|builder| builder.check(self.raw(), || Message::new(template, values)));
    }
}

/// `panic!`
#[track_caller]
pub fn panic(pieces: &[Piece]) {
    with(|builder| builder.fail(&Message(pieces.to_vec())));
}

/// `assert!`, given the text of its condition.
#[track_caller]
pub fn assert(condition: Val<bool>, text: &str) {
    let message = || Message(vec![Piece::Text(format!("assertion failed: {text}"))]);
    with(|builder| builder.check(condition.raw(), message));
}

/// `assert_eq!` or `assert_ne!`
#[track_caller]
pub fn assert_comparison<T: PartialEq + Carry>(left: &T, right: &T, equal: bool) {
    let (holds, operator) = if equal { (left.eq(right), "==") } else { (left.ne(right), "!=") };
    let failed = format!("assertion `left {operator} right` failed");
    match (&Saved::of(left)[..], &Saved::of(right)[..]) {
        ([Leaf::Value(left)], [Leaf::Value(right)]) => {
            holds.ensure(&format!("{failed}: left is {{}} and right is {{}}"), &[*left, *right]);
        }
        _ => holds.ensure(&failed, &[]),
    }
}
