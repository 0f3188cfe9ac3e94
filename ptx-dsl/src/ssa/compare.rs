//! Learning from comparisons, and deciding them from what has been learned.

use super::arithmetic::greatest;
use super::scope::Bound;
use super::{Arithmetic, Binary, Class, Definition, Facts, Folder, Function, Symbol, Value};
use ptx_dsl_ir::{Compare, Op, Special, Type};
use smallvec::{SmallVec, smallvec};

/// These limits keep each question to a constant amount of work.
const MOST_CONDITIONS: usize = 24;
const MOST_BOUNDS: usize = 8;
const MOST_STEPS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Relation {
    Equal,
    Unequal,
    /// The left side plus this, which is 0 or 1, is at most the right.
    Below(u8),
}

/// A statement about two integers.
#[derive(Clone, Copy)]
pub(crate) struct Comparison {
    pub left: Value,
    pub relation: Relation,
    pub right: Value,
    pub signed: bool,
}

impl Comparison {
    fn negated(self) -> Self {
        let Self { left, right, .. } = self;
        match self.relation {
            Relation::Equal => Self { relation: Relation::Unequal, ..self },
            Relation::Unequal => Self { relation: Relation::Equal, ..self },
            Relation::Below(gap) => {
                Self { left: right, relation: Relation::Below(1 - gap), right: left, ..self }
            }
        }
    }
}

impl Function {
    pub(super) fn comparison_of(&self, op: Op, args: &[Value]) -> Option<Comparison> {
        let (Op::Setp { compare, combine: None, ty, .. }, &[a, b]) = (op, args) else {
            return None;
        };
        if ty.is_float() || self.class(a).is_float() || self.class(b).is_float() {
            return None;
        }
        let (left, relation, right) = match compare {
            Compare::Eq => (a, Relation::Equal, b),
            Compare::Ne => (a, Relation::Unequal, b),
            Compare::Lt | Compare::Lo => (a, Relation::Below(1), b),
            Compare::Le | Compare::Ls => (a, Relation::Below(0), b),
            Compare::Gt | Compare::Hi => (b, Relation::Below(1), a),
            Compare::Ge | Compare::Hs => (b, Relation::Below(0), a),
            _ => return None,
        };
        let signed = ty.is_signed() && matches!(relation, Relation::Below(_));
        Some(Comparison { left, relation, right, signed })
    }

    /// What it says about integers that `predicate` has the value `truth`.
    pub fn as_comparison(&self, predicate: Value, truth: bool) -> Option<Comparison> {
        let (op, args) = self.operation(predicate)?;
        let comparison = self.comparison_of(op, &args)?;
        Some(if truth { comparison } else { comparison.negated() })
    }

    /// The predicates whose values follow from that of this one, itself included.
    pub fn implied(&self, predicate: Value, truth: bool) -> SmallVec<[(Value, bool); 4]> {
        let mut known: SmallVec<[_; 4]> = smallvec![(self.resolve(predicate), truth)];
        for index in 0..MOST_CONDITIONS {
            let Some(&(predicate, truth)) = known.get(index) else { break };
            match (self.operation(predicate), truth) {
                (Some((Op::Not { .. }, args)), _) => known.push((args[0], !truth)),
                (Some((Op::And { .. }, args)), true) | (Some((Op::Or { .. }, args)), false) => {
                    known.extend(args.iter().map(|&arg| (arg, truth)));
                }
                _ => {}
            }
        }
        known
    }
}

impl Folder<'_> {
    /// All that is known here of a value's bits.
    pub fn facts(&self, value: Value) -> Facts {
        let own = self.own_facts(value);
        if !self.scope.is_open() {
            return own;
        }
        self.other_width(value).map_or(own, |other| own.and(self.own_facts(other)))
    }

    fn own_facts(&self, value: Value) -> Facts {
        let facts = self.function.values[value].facts;
        self.scope.refined(value).map_or(facts, |refined| facts.and(refined))
    }

    /// The same number, if the value is a conversion of it that loses nothing.
    fn other_width(&self, value: Value) -> Option<Value> {
        let (source, to, from) = self.function.as_conversion(value)?;
        let facts = self.own_facts(source);
        (facts.fits(from) && facts.fits(to)).then_some(source)
    }

    /// The value that stands for this number at every width.
    pub fn number(&self, value: Value) -> Value {
        let once = self.other_width(value).unwrap_or(value);
        self.other_width(once).unwrap_or(once)
    }

    /// Records facts that hold from here on.
    pub fn refine(&mut self, value: Value, facts: Facts) {
        for value in [self.other_width(value), Some(value)].into_iter().flatten() {
            let known = self.own_facts(value);
            if known.and(facts) != known {
                self.scope.refine(value, known.and(facts));
            }
        }
    }

    /// Records that a predicate has the value `truth` from here on.
    pub fn assume(&mut self, predicate: Value, truth: bool) {
        let mut signed: SmallVec<[Comparison; 4]> = SmallVec::new();
        for (predicate, truth) in self.function.implied(predicate, truth) {
            self.refine(predicate, Facts::exactly(truth.into()));
            if let Some(comparison) = self.function.as_comparison(predicate, truth) {
                self.assume_comparison(comparison);
                signed.extend(comparison.signed.then_some(comparison));
            }
        }
        // `i < n` says more once `i >= 0` is known.
        if signed.len() > 1 {
            signed.into_iter().for_each(|comparison| self.assume_comparison(comparison));
        }
    }

    fn assume_comparison(&mut self, Comparison { left, relation, right, signed }: Comparison) {
        match relation {
            Relation::Equal => {
                self.assume_below(left, 0, right);
                self.assume_below(right, 0, left);
            }
            Relation::Unequal => {
                for (low, high) in [(left, right), (right, left)] {
                    if self.is_below(low, 0, high) {
                        self.assume_below(low, 1, high);
                    }
                }
            }
            Relation::Below(gap) if signed => {
                let ty = self.function.class(left).integer(true);
                if self.facts(left).fits(ty) {
                    self.refine(right, Facts::between(0, greatest(ty)));
                    self.assume_below(left, gap.into(), right);
                }
            }
            Relation::Below(gap) => self.assume_below(left, gap.into(), right),
        }
    }

    /// Records that `low + gap <= high` from here on.
    pub fn assume_below(&mut self, low: Value, gap: u64, high: Value) {
        let (a, b) = (self.facts(low), self.facts(high));
        // Two multiples of 4 that differ are at least 4 apart.
        let gap = gap.next_multiple_of(1 << a.zeros.min(b.zeros).min(32));
        let below = Facts::between(0, b.max.saturating_sub(gap));
        self.refine(low, below);
        self.scope.note_test(self.number(low));
        if let Definition::Symbol(Symbol::Special(Special::Nctaid(axis)), _) =
            self.function.values[low].definition
            && let Some(block) = self.function.as_special(Special::Ctaid(axis))
        {
            self.refine(block, Facts::between(0, below.max.saturating_sub(1)));
        }
        // One test of `a | b | c` bounds them all.
        let mut rest = low;
        for _ in 0..MOST_CONDITIONS {
            let Some(Binary { kind: Arithmetic::Or, left, right, .. }) =
                self.function.as_binary(rest)
            else {
                break;
            };
            [left, right].into_iter().for_each(|part| self.refine(part, below));
            rest = left;
        }
        self.refine(high, Facts::between(a.min.saturating_add(gap), u64::MAX));
        let ((base, offset), limit) = (self.without_offset(low), self.number(high));
        if let Ok(offset) = u64::try_from(offset) {
            self.refine(base, Facts::between(0, below.max.saturating_sub(offset)));
        }
        if self.function.as_constant(limit).is_none() {
            self.scope.bound(base, Bound { limit, gap: i128::from(gap) + offset });
        }
    }

    /// The number as another plus a constant, where that sum does not wrap.
    pub fn without_offset(&self, value: Value) -> (Value, i128) {
        let value = self.number(value);
        let exact = self.function.as_offset(value).filter(|&(base, offset)| {
            let Facts { min, max, .. } = self.facts(base);
            let mask = self.function.class(value).ty().mask();
            i128::from(min) + offset >= 0 && i128::from(max) + offset <= mask.into()
        });
        exact.map_or((value, 0), |(base, offset)| (self.number(base), offset))
    }

    /// Whether `low + gap <= high` is certain, as unsigned numbers.
    pub fn is_below(&self, low: Value, gap: u64, high: Value) -> bool {
        let least = i128::from(self.facts(high).min);
        let (whole, (goal, goal_offset)) = (self.number(high), self.without_offset(high));
        // Each entry is a value that would settle it by being `gap` below `high`.
        let mut candidates: SmallVec<[_; 8]> = smallvec![(self.number(low), i128::from(gap))];
        for index in 0..MOST_STEPS {
            let Some(&(value, gap)) = candidates.get(index) else { break };
            if (value == whole && gap <= 0)
                || (value == goal && gap <= goal_offset)
                || i128::from(self.facts(value).max) + gap <= least
            {
                return true;
            }
            let learned = self.scope.bounds(value).iter().rev().take(MOST_BOUNDS).copied();
            let bounds = learned.chain(self.bounds_by_definition(value));
            candidates.extend(bounds.map(|bound| (bound.limit, gap - bound.gap)));
        }
        false
    }

    fn bounds_by_definition(&self, value: Value) -> SmallVec<[Bound; 2]> {
        use Arithmetic::*;
        let Some(Binary { kind, signed: false, left, right }) = self.function.as_binary(value)
        else {
            return smallvec![];
        };
        let bound = |limit, gap| Bound { limit: self.number(limit), gap };
        let (a, b) = (self.facts(left), self.facts(right));
        let mask = self.function.class(value).ty().mask();
        match kind {
            Min | And => smallvec![bound(left, 0), bound(right, 0)],
            Rem if b.min > 0 => smallvec![bound(left, 0), bound(right, 1)],
            Div if b.min > 0 => smallvec![bound(left, 0)],
            Shr => smallvec![bound(left, 0)],
            Sub if a.min >= b.max => smallvec![bound(left, b.min.into())],
            Add if a.max <= mask - b.max => smallvec![bound(left, -i128::from(b.max))],
            _ => smallvec![],
        }
    }

    /// Whether the comparison holds, if that is certain either way.
    pub(super) fn decide(&self, comparison: Comparison) -> Option<bool> {
        let proves = |Comparison { left, relation, right, signed }| match relation {
            Relation::Equal => left == right,
            Relation::Unequal => self.is_below(left, 1, right) || self.is_below(right, 1, left),
            Relation::Below(gap) if signed && left != right => {
                let class: Class = self.function.class(left);
                let [a, b] = [left, right].map(|value| self.facts(value).read(class, true));
                a.1 + i128::from(gap) <= b.0
            }
            Relation::Below(gap) => self.is_below(left, gap.into(), right),
        };
        [(comparison, true), (comparison.negated(), false)]
            .into_iter()
            .find_map(|(comparison, truth)| proves(comparison).then_some(truth))
    }
}

/// The comparison that is true exactly when this one is false.
pub(super) fn opposite(compare: Compare, ty: Type) -> Option<Compare> {
    use Compare::*;
    let pairs: &[[Compare; 2]] = if ty.is_float() {
        &[[Eq, Neu], [Ne, Equ], [Lt, Geu], [Le, Gtu], [Gt, Leu], [Ge, Ltu], [Num, Nan]]
    } else {
        &[[Eq, Ne], [Lt, Ge], [Le, Gt], [Lo, Hs], [Ls, Hi]]
    };
    let pair = pairs.iter().find(|pair| pair.contains(&compare))?;
    Some(pair[usize::from(pair[0] == compare)])
}

/// The same comparison of integers, with its sides exchanged.
pub(super) fn mirrored(compare: Compare) -> Compare {
    use Compare::*;
    match compare {
        Lt | Lo => Gt,
        Le | Ls => Ge,
        Gt | Hi => Lt,
        Ge | Hs => Le,
        other => other,
    }
}
