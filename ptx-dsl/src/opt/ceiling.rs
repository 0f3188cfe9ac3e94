//! Upper bounds on indices in terms of the kernel's parameters, from the branches and loops that
//! lead to them: under `row < height && column < width`, `row * width + column` is at most
//! `height * width - 1`.
//!
//! A sum or product that wraps only gets smaller, so it needs no proof that it does not.

use super::polynomial::Polynomial;
use super::premise::{Demand, Premise, SMALL};
use crate::ssa::{
    Arithmetic::*, Binary, Class, Comparison, Definition, Effect, Folder, Relation, Value,
};

/// How many values are looked at for one check.
const FUEL: u32 = 96;
const MOST_TERMS: usize = 8;
/// A range no wider than this is taken to be used to its end, as that of a thread's index is.
const MOST_EXHAUSTED: u64 = 1 << 16;

/// The demands that together make a predicate true where the folder is.
pub(super) fn demands_for(
    folder: &mut Folder<'_>,
    premise: &mut Premise,
    predicate: Value,
) -> Option<Vec<Demand>> {
    let mut search = Search { folder, premise, demands: Vec::new(), fuel: FUEL };
    search.prove(predicate)?;
    Some(search.demands)
}

struct Search<'a, 'b> {
    folder: &'a mut Folder<'b>,
    premise: &'a mut Premise,
    demands: Vec<Demand>,
    fuel: u32,
}

impl Search<'_, '_> {
    fn hoist(&mut self, value: Value) -> Option<Value> {
        self.premise.hoist(self.folder.function, value)
    }

    fn prove(&mut self, predicate: Value) -> Option<()> {
        self.fuel = self.fuel.checked_sub(1)?;
        let function = &*self.folder.function;
        let (comparison, both) =
            (function.as_comparison(predicate, true), function.as_binary(predicate));
        if let Some(Comparison { left, relation: Relation::Below(gap), right, signed: false }) =
            comparison
            && (self.folder.function.as_constant(left).is_some() || self.hoist(left).is_none())
        {
            return self.prove_below(left, gap, right);
        } else if let Some(hoisted) = self.hoist(predicate) {
            self.demands.push(Demand::True(hoisted));
            return Some(());
        }
        let both = both.filter(|both| both.kind == And)?;
        self.prove(both.left).and_then(|()| self.prove(both.right))
    }

    fn prove_below(&mut self, low: Value, gap: u8, high: Value) -> Option<()> {
        // `start <= start + length`, as in a range, holds unless the sum wraps.
        if let Some(Binary { kind: Add, left, right, .. }) = self.folder.function.as_binary(high)
            && gap == 0
            && [left, right].contains(&low)
            && self.folder.function.class(high) != Class::B16
        {
            let sum = self.ceiling(left)?.plus(self.ceiling(right)?)?;
            return self.demand_small(sum).map(drop);
        }
        let high = self.folder.number(high);
        let limit = match self.folder.function.as_constant(high) {
            Some(limit) => Polynomial::constant(limit)?,
            None => Polynomial::variable(self.hoist(high)?),
        };
        let excess = self.ceiling(low)?.plus(Polynomial::constant(gap)?)?.minus(limit)?;
        // Without a variable it always holds, which other passes find, or never.
        excess.terms().any(|(factors, _)| !factors.is_empty()).then_some(())?;
        self.demands.push(Demand::NotPositive(excess));
        Some(())
    }

    fn demand_small(&mut self, bound: Polynomial) -> Option<Polynomial> {
        self.demands.push(Demand::NotPositive(bound.clone().minus(Polynomial::constant(SMALL)?)?));
        Some(bound)
    }

    /// A size is demanded to be small, which also lets the kernel compute with it in 32 bits.
    fn variable(&mut self, hoisted: Value) -> Polynomial {
        self.demands.push(Demand::Small(hoisted));
        Polynomial::variable(hoisted)
    }

    fn ceiling(&mut self, value: Value) -> Option<Polynomial> {
        self.fuel = self.fuel.checked_sub(1)?;
        let value = self.folder.number(value);
        if let Some(constant) = self.folder.function.as_constant(value) {
            return Polynomial::constant(constant);
        } else if let Some(hoisted) = self.hoist(value) {
            // A sum of sizes stays whole, or its products would have many terms.
            let is_short =
                |bound: &Polynomial| bound.clone().split_constant().0.terms().count() < 2;
            return self
                .structural(value)
                .filter(is_short)
                .or_else(|| Some(self.variable(hoisted)));
        }
        self.tested(value).or_else(|| self.structural(value)).or_else(|| self.by_range(value))
    }

    /// The latest limit that the premise can compute and the value stays at least `least_gap`
    /// below: its hoisted form, itself, and the gap.
    fn uniform_limit(&mut self, value: Value, least_gap: i128) -> Option<(Value, Value, i128)> {
        let limits = self.folder.scope.limits(value);
        let limits: Vec<_> = limits.filter(|&(_, gap)| gap >= least_gap).collect();
        limits.into_iter().find_map(|(limit, gap)| Some((self.hoist(limit)?, limit, gap)))
    }

    /// What the latest branch or loop to test the value allows.
    fn tested(&mut self, value: Value) -> Option<Polynomial> {
        let facts = self.folder.facts(value);
        match self.uniform_limit(value, i128::MIN) {
            // A counter that takes steps of 16 stops short of its limit.
            Some((hoisted, _, gap @ 0..=0xffff)) if (1..16).contains(&facts.zeros) => {
                let mut folder = self.premise.folder(self.folder.function);
                let last = folder.with_constant(Sub, hoisted, gap as u64);
                let last = folder.with_constant(And, last, u64::MAX << facts.zeros);
                self.demands.push(Demand::Small(hoisted));
                Some(self.variable(last))
            }
            Some((_, limit, gap)) => self.ceiling(limit)?.minus(Polynomial::constant(gap)?),
            None if facts.max < self.folder.function.range(value).1.min(SMALL) => {
                Polynomial::constant(facts.max)
            }
            // A loop to a limit of its own, such as `0..i`.
            None if matches!(
                self.folder.function.values[value].definition,
                Definition::Parameter(_)
            ) =>
            {
                let (limit, gap) = self.folder.scope.limits(value).next()?;
                self.ceiling(limit)?.minus(Polynomial::constant(gap)?)
            }
            None => None,
        }
    }

    fn structural(&mut self, value: Value) -> Option<Polynomial> {
        if let Some((source, to, from)) = self.folder.function.as_conversion(value) {
            return match to.bits().min(from.bits()) {
                ..32 => None,
                _ if from.is_signed() && to.bits() > from.bits() => {
                    let ceiling = self.ceiling(source)?;
                    self.demand_small(ceiling)
                }
                _ => self.ceiling(source),
            };
        }
        let Binary { kind, signed, left, right } = self.folder.function.as_binary(value)?;
        let class = self.folder.function.class(left);
        let is_natural = self.folder.facts(left).fits(class.integer(true));
        match (kind, self.folder.function.as_constant(right)) {
            // A variable is small, and so not negative.
            (Min, _) if !signed || is_natural => {
                let hoisted = self.hoist(right).filter(|_| class != Class::B16)?;
                let constant = self.folder.function.as_constant(hoisted);
                match constant {
                    Some(constant) => Polynomial::constant(constant).filter(|_| constant <= SMALL),
                    None => Some(self.variable(hoisted)),
                }
            }
            _ if signed => None,
            (Add, _) => self.sum(value, [left, right]),
            (Mul | MulWide, _) => self.ceiling(left)?.times(&self.ceiling(right)?),
            (Shl, Some(bits @ ..31)) => {
                self.ceiling(left)?.times(&Polynomial::constant(1 << bits)?)
            }
            (Sub, Some(less)) if self.folder.facts(left).min >= less => {
                self.ceiling(left)?.minus(Polynomial::constant(less)?)
            }
            (Div | Shr, _) => {
                let Some(factors) = self.extent(value) else {
                    let most = self.uniform_ceiling(value)?;
                    return Some(self.variable(most));
                };
                let one = Polynomial::constant(1)?;
                let times = |product: Polynomial, factor| product.times(&self.ceiling(factor)?);
                factors.into_iter().try_fold(one.clone(), times)?.minus(one)
            }
            (Rem, None) => {
                let divisor = self.hoist(right)?;
                let divisor = self.variable(divisor);
                let one = Polynomial::constant(1)?;
                self.demands.push(Demand::NotPositive(one.clone().minus(divisor.clone())?));
                divisor.minus(one)
            }
            _ => None,
        }
    }

    /// Sizes whose product the value is below: under `i < height * width`, `i / width` is below `height`.
    fn extent(&mut self, value: Value) -> Option<Vec<Value>> {
        self.fuel = self.fuel.checked_sub(1)?;
        let value = self.folder.number(value);
        if let Some(Binary { kind: Div, signed: false, left, right }) =
            self.folder.function.as_binary(value)
        {
            let (mut factors, divisor) = (self.extent(left)?, self.folder.number(right));
            factors.remove(factors.iter().position(|&factor| factor == divisor)?);
            return Some(factors);
        }
        let (_, limit, _) = self.uniform_limit(value, 1)?;
        let (mut factors, mut index) = (vec![limit], 0);
        while index < factors.len() && factors.len() < MOST_TERMS {
            match self.folder.function.as_binary(factors[index]) {
                Some(Binary { kind: Mul | MulWide, signed: false, left, right }) => {
                    factors[index] = self.folder.number(left);
                    factors.push(self.folder.number(right));
                }
                _ => index += 1,
            }
        }
        Some(factors)
    }

    /// A bound that the premise computes, in 32 bits, for a quotient of something that was tested.
    fn uniform_ceiling(&mut self, value: Value) -> Option<Value> {
        self.fuel = self.fuel.checked_sub(1)?;
        let value = self.folder.number(value);
        let uniform = self.uniform_limit(value, i128::MIN);
        let (kind, left, right) = match (uniform, self.folder.function.as_binary(value)) {
            (Some((limit, _, gap @ 0..=0xffff)), _) => {
                let class = self.folder.function.class(limit);
                (Sub, limit, self.folder.function.constant(class, gap as u64))
            }
            (_, Some(Binary { kind: kind @ (Div | Shr), signed: false, left, right })) => {
                (kind, self.uniform_ceiling(left)?, self.hoist(right)?)
            }
            _ => return None,
        };
        for side in [left, right] {
            match self.folder.function.class(side) {
                Class::B32 => {}
                Class::B64 => self.demands.push(Demand::Small(side)),
                _ => return None,
            }
        }
        // With a divisor of zero the bound means nothing, but the division's own check fails first.
        let mut folder = self.premise.folder(self.folder.function);
        let [left, right] = [left, right].map(|side| folder.resize(side, Class::B32));
        Some(folder.binary(kind, false, left, right))
    }

    /// A test of `b + c` also bounds `(a + b) + c`.
    fn sum(&mut self, value: Value, [left, right]: [Value; 2]) -> Option<Polynomial> {
        let class = self.folder.function.class(value);
        let (mut terms, mut total) = (self.terms(value, Some(class)), None);
        for tested in self.folder.scope.lately_tested() {
            if terms.len() < 3 {
                break;
            }
            let own = self.folder.function.class(tested);
            let wraps = Some(own).filter(|own| own.ty().bits() >= class.ty().bits());
            let (parts, mut rest) = (self.terms(tested, wraps), terms.clone());
            let take =
                |part: &Value| rest.iter().position(|term| term == part).map(|at| rest.remove(at));
            if parts.len() > 1
                && parts.iter().map(take).all(|taken| taken.is_some())
                && let Some(bound) = self.tested(tested)
            {
                (terms, total) = (rest, Some(bound.plus(total.unwrap_or_default())?));
            }
        }
        match total {
            Some(total) => {
                terms.into_iter().try_fold(total, |sum, term| sum.plus(self.ceiling(term)?))
            }
            None => self.ceiling(left)?.plus(self.ceiling(right)?),
        }
    }

    /// The numbers whose sum is the value: exactly, but for wrapping at the width of `wraps`.
    fn terms(&self, value: Value, wraps: Option<Class>) -> Vec<Value> {
        let mut terms = vec![value];
        let mut index = 0;
        while index < terms.len() && terms.len() < MOST_TERMS {
            let class = self.folder.function.class(terms[index]);
            let sum = self.folder.function.as_binary(terms[index]).filter(|sum| {
                let [a, b] = [sum.left, sum.right].map(|side| self.folder.facts(side).max);
                sum.kind == Add && (Some(class) == wraps || a <= class.ty().mask() - b)
            });
            match sum {
                Some(Binary { left, right, .. }) => {
                    terms[index] = self.folder.number(left);
                    terms.push(self.folder.number(right));
                }
                None => index += 1,
            }
        }
        terms
    }

    /// Not for what comes from memory: a table need not have an entry for every byte.
    fn by_range(&mut self, value: Value) -> Option<Polynomial> {
        let function = &*self.folder.function;
        let is_loaded = matches!(function.values[value].definition,
            Definition::Result(id) if function.instructions[id].effect != Effect::Pure);
        let most = self.folder.facts(value).max;
        Polynomial::constant(most).filter(|_| most <= MOST_EXHAUSTED && !is_loaded)
    }
}
