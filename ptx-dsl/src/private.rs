//! What the macros' expansions call. Not part of the API.

pub use crate::instruction::inline::{InlineOperand, InlinePiece, inline_ptx};
pub use crate::instruction::print::print;
pub use crate::kernel::{Options, kernel};
pub use crate::memory::cells::{Reference, assign, at, current, read, replace, swap, take};
pub use crate::memory::shape::Shape;
pub use crate::memory::shared::{align_of, in_memory, size_of};
pub use crate::memory::unbound::{unbound, unbound_mut};
pub use crate::parameter::declare;
pub use crate::stage::builder::Piece;
pub use crate::stage::carry::{Restore, Saved, no_undefined};
pub use crate::stage::control::{Branch, Captures, Labelled, Rest, completed, end_thread};
pub use crate::stage::frames::{Source, call};
pub use crate::stage::host::{Enter, Host, Returned, Shareable, ToStaged};
pub use crate::stage::mention::Receiver;
pub use crate::stage::naming::{in_field, name_allocations, name_latest};
pub use crate::stage::repeat::Loop;
pub use crate::value::array::from_fn;
pub use crate::value::cast::{Cast, cast, discriminant};
pub use crate::value::compare::{Matchable, PartialEq, PartialOrd, lexicographic};
pub use crate::value::filtered::Filtered;
pub use crate::value::format::{Show, assert, assert_comparison, panic};
pub use crate::value::number::{max, min};
pub use crate::value::option::Option;
pub use crate::value::range::{
    Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive,
};
pub use crate::value::sequence::{HostItems, IntoSequence, Sequence};
pub use crate::{Array, Carry, Slice, Staged, Val, lit};

/// The traits whose methods device code calls.
pub mod methods {
    pub use crate::stage::host::{
        EnterReferent as _, EnterUnchanged as _, ReturnedOther as _, ReturnedScalar as _,
    };
    pub use crate::stage::mention::{
        AccessExclusive as _, AccessShared as _, OwnedReceiver as _, ShowComparable as _,
        ShowRefused as _,
    };
    pub use crate::value::compare::Matchable as _;
    pub use crate::value::consume::Consume as _;
    pub use crate::value::sequence::{IntoSequence as _, Sequence as _};
    pub use crate::{Float as _, Int as _, Number as _};
}

/// A literal, pattern or `from` of a type that has a twin.
#[doc(hidden)]
#[macro_export]
macro_rules! __twin_struct {
    ([$($name:tt)*] ::from) => { <$crate::Staged<$($name)*>>::from };
    ([$($name:tt)*] $($fields:tt)*) => { $crate::Staged::<$($name)*> { $($fields)* } };
}

/// A literal, pattern or `from` of a struct that was staged in place.
#[doc(hidden)]
#[macro_export]
macro_rules! __same_struct {
    ([$($name:tt)*] ::from) => { $($name)*::from };
    ([$($name:tt)*] $($fields:tt)*) => { $($name)* { $($fields)* } };
}
