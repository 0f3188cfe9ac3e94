//! Comparisons, which give a run-time `bool`, and the tests that patterns are made of.

use crate::memory::cells::read;
use crate::stage::builder::{Builder, with};
use crate::stage::carry::{Leaf, Saved};
use crate::stage::raw::{Raw, Source, operation_type};
use crate::{Carry, Scalar, Val, lit};
use ptx_dsl_ir::{Compare, Op, Type};

impl Builder {
    pub fn compare(&mut self, compare: Compare, a: Raw, b: Raw) -> Raw {
        let through = match a.ty {
            Type::Pred if compare == Compare::Ne => {
                return self.op(Op::Xor { ty: Type::Pred }, Type::Pred, &[a, b]);
            }
            Type::Pred => Type::U32,
            Type::F16x2 | Type::Bf16x2 => return self.compare_pairs(compare, a, b),
            ty if self.lacks_arithmetic(ty) => Type::F32,
            ty => ty,
        };
        let (a, b) = (self.cast(a, through), self.cast(b, through));
        // Rust's `!=` holds for NaN.
        let compare =
            if through.is_float() && compare == Compare::Ne { Compare::Neu } else { compare };
        self.op(Op::setp(compare, operation_type(through)), Type::Pred, &[a, b])
    }
}

/// `==` and `!=` in device code. `#[device] impl PartialEq` implements this one.
#[diagnostic::on_unimplemented(
    message = "cannot compare `{Self}` with `{Rhs}`",
    note = "both sides must have the same type; a struct or enum needs `#[derive(PartialEq)]` below its `#[device]`"
)]
pub trait PartialEq<Rhs: ?Sized = Self> {
    /// `self == other`
    fn eq(&self, other: &Rhs) -> Val<bool>;

    /// `self != other`
    #[track_caller]
    fn ne(&self, other: &Rhs) -> Val<bool> {
        !self.eq(other)
    }
}

/// `<`, `<=`, `>` and `>=` in device code. `#[device] impl PartialOrd` implements this one.
#[diagnostic::on_unimplemented(
    message = "cannot order `{Self}` and `{Rhs}`",
    note = "both sides must have the same type: convert one with `as`"
)]
pub trait PartialOrd<Rhs: ?Sized = Self>: PartialEq<Rhs> {
    /// `self < other`
    fn lt(&self, other: &Rhs) -> Val<bool>;

    /// `self <= other`
    #[track_caller]
    fn le(&self, other: &Rhs) -> Val<bool> {
        self.lt(other) | self.eq(other)
    }

    /// `self > other`
    fn gt(&self, other: &Rhs) -> Val<bool>;

    /// `self >= other`
    #[track_caller]
    fn ge(&self, other: &Rhs) -> Val<bool> {
        self.gt(other) | self.eq(other)
    }
}

macro_rules! methods {
    (|$a:ident, $b:ident, $compare:ident| $body:expr; $($method:ident $variant:ident)*) => {$(
        #[track_caller]
        fn $method(&self, $b: &Self) -> Val<bool> {
            let ($a, $compare) = (self, Compare::$variant);
            $body
        }
    )*};
}

#[track_caller]
fn compare<T: Scalar>(compare: Compare, a: &Val<T>, b: &Val<T>) -> Val<bool> {
    let (a, b) = (read(a).widened(), read(b).widened());
    Val::from_raw(with(|builder| builder.compare(compare, a, b)))
}

#[diagnostic::do_not_recommend]
impl<T: Scalar> PartialEq for Val<T> {
    methods!(|a, b, kind| compare(kind, a, b); eq Eq ne Ne);
}

#[diagnostic::do_not_recommend]
impl<T: Scalar> PartialOrd for Val<T> {
    methods!(|a, b, kind| compare(kind, a, b); lt Lt le Le gt Gt ge Ge);
}

macro_rules! through_references {
    ($name:ident: $($method:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl<A: $name<B> + ?Sized, B: ?Sized> $name<&B> for &A {$(
            #[track_caller]
            fn $method(&self, other: &&B) -> Val<bool> {
                A::$method(self, other)
            }
        )*}
    };
}
through_references!(PartialEq: eq ne);
through_references!(PartialOrd: lt le gt ge);

/// Whether one value is less than another, given for each field whether it is less, and equal.
#[track_caller]
pub fn lexicographic(fields: &[(Val<bool>, Val<bool>)]) -> Val<bool> {
    crate::stage::frames::note_position();
    fields.iter().rfold(lit(false), |rest, &(less, equal)| less | equal & rest)
}

macro_rules! tuples {
    ($(($($name:ident $index:tt)*))*) => {$(
        #[diagnostic::do_not_recommend]
        #[allow(unused_variables)]
        impl<$($name: PartialEq),*> PartialEq for ($($name,)*) {
            #[track_caller]
            fn eq(&self, other: &Self) -> Val<bool> {
                lit(true) $(& self.$index.eq(&other.$index))*
            }
        }

        #[diagnostic::do_not_recommend]
        #[allow(unused_variables)]
        impl<$($name: PartialOrd),*> PartialOrd for ($($name,)*) {
            #[track_caller]
            fn lt(&self, other: &Self) -> Val<bool> {
                lexicographic(&[$((self.$index.lt(&other.$index), self.$index.eq(&other.$index))),*])
            }

            #[track_caller]
            fn gt(&self, other: &Self) -> Val<bool> {
                PartialOrd::lt(other, self)
            }
        }

        impl<$($name: Carry),*> Matchable for ($($name,)*) {}
    )*};
}
super::for_tuples!(tuples);

/// What a constant pattern can be tested against. References are not, so that lookup follows them.
pub trait Matchable: Carry + Sized {
    /// Whether `self` agrees with the constant wherever that is defined.
    #[track_caller]
    fn __is(&self, constant: &Self) -> Val<bool> {
        let mut own = Saved::default();
        self.save(&mut own);
        let mut all = lit(true);
        for pair in own.0.into_iter().zip(Saved::of(constant)) {
            if let (Leaf::Value(own) | Leaf::Fixed(own), Leaf::Value(wanted) | Leaf::Fixed(wanted)) =
                pair
                && wanted.source != Source::Undefined
            {
                all &= Val::from_raw(with(|builder| builder.compare(Compare::Eq, own, wanted)));
            }
        }
        all
    }
}

impl<T: Scalar> Matchable for Val<T> {
    #[track_caller]
    fn __is(&self, constant: &Self) -> Val<bool> {
        compare(Compare::Eq, self, constant)
    }
}

#[doc(hidden)]
impl<T: Scalar> Val<T> {
    #[track_caller]
    pub fn __at_least(&self, bound: Self) -> Val<bool> {
        compare(Compare::Ge, self, &bound)
    }

    #[track_caller]
    pub fn __at_most(&self, bound: Self) -> Val<bool> {
        compare(Compare::Le, self, &bound)
    }

    #[track_caller]
    pub fn __below(&self, bound: Self) -> Val<bool> {
        compare(Compare::Lt, self, &bound)
    }
}
