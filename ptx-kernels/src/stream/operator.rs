//! How a reduction or a scan combines two values.

use super::item::Partial;
use ptx_dsl::Staged;
use ptx_dsl::prelude::*;

/// A `device_closure!` of two values of type `W` that gives a third.
pub trait Combine<W: Partial>:
    Fn(Staged<W>, Staged<W>) -> Staged<W> + Clone + Send + Sync + 'static
{
}

impl<W: Partial, F> Combine<W> for F where
    F: Fn(Staged<W>, Staged<W>) -> Staged<W> + Clone + Send + Sync + 'static
{
}

/// An associative function with its identity.
#[derive(Clone, Copy)]
pub struct Operator<W, F> {
    pub(super) identity: W,
    pub(super) combine: F,
}

impl<W: Partial, F: Combine<W>> Operator<W, F> {
    /// `combine` must leave a value as it is when the other is `identity`, on either side.
    ///
    /// A scan gives it the earlier value first. A reduction needs it to be commutative too.
    pub fn new(identity: W, combine: F) -> Self {
        Self { identity, combine }
    }
}

/// Addition. Integers wrap.
pub fn add<W: Partial>() -> Operator<W, impl Combine<W>> {
    Operator::new(W::zeroed(), W::add)
}

/// The lesser value, or NaN if either is.
pub fn min<W: Partial>() -> Operator<W, impl Combine<W>> {
    Operator::new(W::GREATEST, lesser::<Staged<W>>)
}

/// The greater value, or NaN if either is.
pub fn max<W: Partial>() -> Operator<W, impl Combine<W>> {
    Operator::new(W::LEAST, greater::<Staged<W>>)
}

#[device]
fn lesser<T: Number>(a: T, b: T) -> T {
    a.minimum(b)
}

#[device]
fn greater<T: Number>(a: T, b: T) -> T {
    a.maximum(b)
}
