//! Polynomials in run-time numbers that are not negative.

use crate::ssa::Value;
use smallvec::{SmallVec, smallvec};
use std::collections::BTreeMap;

/// These limits keep each operation to a constant amount of work, and far from overflow.
const MOST_TERMS: usize = 8;
const MOST_DEGREE: usize = 5;
const MOST_COEFFICIENT: i64 = 1 << 31;

/// Sorted factors. The constant term has none.
pub(super) type Monomial = SmallVec<[Value; 3]>;

/// An operation whose result would be too large gives `None`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Polynomial(BTreeMap<Monomial, i64>);

impl Polynomial {
    pub fn constant(value: impl TryInto<i64>) -> Option<Self> {
        Self::default().plus_terms([(Monomial::new(), value.try_into().ok()?)])
    }

    pub fn variable(value: Value) -> Self {
        Self(BTreeMap::from([(smallvec![value], 1)]))
    }

    pub fn terms(&self) -> impl Iterator<Item = (&Monomial, i64)> {
        self.0.iter().map(|(monomial, &coefficient)| (monomial, coefficient))
    }

    pub fn plus(self, other: Self) -> Option<Self> {
        self.plus_terms(other.0)
    }

    pub fn minus(self, other: Self) -> Option<Self> {
        self.plus_terms(other.0.into_iter().map(|(monomial, coefficient)| (monomial, -coefficient)))
    }

    pub fn times(&self, other: &Self) -> Option<Self> {
        let pairs = self.terms().flat_map(|a| other.terms().map(move |b| (a, b)));
        Self::default().plus_terms(pairs.map(|((a, x), (b, y))| {
            let mut factors: Monomial = a.iter().chain(b).copied().collect();
            factors.sort();
            (factors, x * y)
        }))
    }

    /// The other terms, and the constant one.
    pub fn split_constant(mut self) -> (Self, i64) {
        let constant = self.0.remove(&Monomial::new()).unwrap_or(0);
        (self, constant)
    }

    fn plus_terms(mut self, terms: impl IntoIterator<Item = (Monomial, i64)>) -> Option<Self> {
        for (monomial, coefficient) in terms {
            let sum = self.0.entry(monomial).or_default();
            *sum = sum.checked_add(coefficient)?;
        }
        self.0.retain(|_, coefficient| *coefficient != 0);
        let is_modest = |(monomial, coefficient): (&Monomial, i64)| {
            monomial.len() <= MOST_DEGREE
                && (-MOST_COEFFICIENT..=MOST_COEFFICIENT).contains(&coefficient)
        };
        (self.0.len() <= MOST_TERMS && self.terms().all(is_modest)).then_some(self)
    }
}
