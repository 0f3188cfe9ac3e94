//! A test at the start of a kernel, with the same outcome for all threads of a block.

use super::polynomial::{Monomial, Polynomial};
use crate::ssa::{
    Arithmetic::*, Block, Class, Definition, Effect, Folder, Function, LocationId, Scope, Symbol,
    Value,
};
use ptx_dsl_ir::{Axis, Compare, Op, Special};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// The most that a size may be. Any two such numbers can be added in 32 bits.
pub(super) const SMALL: u64 = i32::MAX as u64;
/// So many terms of up to this size, and some small ones, can be added without overflow.
const LARGE_TERMS: u32 = 3;
const MOST_TERM: u64 = SMALL * SMALL;
/// How many operations deep a value is followed back to the parameters.
const DEPTH: u32 = 12;

/// One part of the test, about values that [`Premise::hoist`] has given.
pub(super) enum Demand {
    True(Value),
    /// It is at most [`SMALL`].
    Small(Value),
    /// It is at most zero.
    NotPositive(Polynomial),
}

pub(super) struct Premise {
    /// Where the test is computed. Nothing leads to it yet.
    pub block: Block,
    scope: Scope,
    hoisted: FxHashMap<Value, Option<Value>>,
    truths: BTreeSet<Value>,
    small: BTreeSet<Value>,
    /// Each polynomial, plus the number beside it, must be at most zero.
    inequalities: BTreeMap<Polynomial, i64>,
}

impl Premise {
    pub fn new(function: &mut Function) -> Self {
        let mut scope = Scope::default();
        scope.enter();
        let (truths, small) = Default::default();
        let (hoisted, inequalities) = Default::default();
        Self { block: function.add_block(), scope, hoisted, truths, small, inequalities }
    }

    pub fn folder<'a>(&'a mut self, function: &'a mut Function) -> Folder<'a> {
        Folder { function, scope: &mut self.scope, block: self.block, location: LocationId(0) }
    }

    /// The same value at the start of the kernel, if only parameters and the block decide it.
    pub fn hoist(&mut self, function: &mut Function, value: Value) -> Option<Value> {
        self.hoist_within(function, value, DEPTH)
    }

    fn hoist_within(&mut self, function: &mut Function, value: Value, depth: u32) -> Option<Value> {
        let id = match function.values[value].definition {
            Definition::Symbol(Symbol::Special(special), _) => {
                return matches!(special, Special::Ctaid(_) | Special::Nctaid(_)).then_some(value);
            }
            Definition::Constant(_) | Definition::Symbol(..) => return Some(value),
            Definition::Result(id) => id,
            _ => return None,
        };
        if let Some(&known) = self.hoisted.get(&value) {
            return known;
        }
        self.hoisted.insert(value, None);
        let instruction = &function.instructions[id];
        let is_pure = instruction.effect == Effect::Pure;
        let (op, mut args) = function.operation(value).filter(|_| is_pure)?;
        for arg in &mut args {
            *arg = self.hoist_within(function, *arg, depth.checked_sub(1)?)?;
        }
        let class = function.class(value);
        let copy = self.folder(function).op(op, &args, class);
        // What is known of a parameter rests on no branch.
        if matches!(op, Op::Ld { .. }) {
            function.learn(copy, function.values[value].facts);
        }
        function.inherit_name(copy, value);
        self.hoisted.insert(value, Some(copy));
        Some(copy)
    }

    pub fn add(&mut self, demand: Demand) {
        match demand {
            Demand::True(value) => _ = self.truths.insert(value),
            Demand::Small(value) => _ = self.small.insert(value),
            Demand::NotPositive(polynomial) => {
                let (rest, constant) = polynomial.split_constant();
                let strictest = self.inequalities.entry(rest).or_insert(constant);
                *strictest = constant.max(*strictest);
            }
        }
    }

    /// How many comparisons the demands take.
    pub fn parts(&self) -> usize {
        self.truths.len() + self.inequalities.len()
    }

    /// Computes whether all demands are met.
    pub fn finish(mut self, function: &mut Function) -> Value {
        let mut tests: Vec<Value> = self.truths.iter().copied().collect();
        for (polynomial, constant) in std::mem::take(&mut self.inequalities) {
            let none = Monomial::new();
            let terms: Vec<_> = polynomial.terms().chain([(&none, constant)]).collect();
            let mut sides = [(function.constant(Class::B64, 0), 0); 2];
            for &(monomial, coefficient) in terms.iter().filter(|term| term.1 != 0) {
                let term = self.product(function, monomial, coefficient.unsigned_abs());
                let (sum, count) = &mut sides[usize::from(coefficient < 0)];
                *count += 1;
                if *count > LARGE_TERMS {
                    self.small.insert(term);
                }
                *sum = self.folder(function).binary(Add, false, *sum, term);
            }
            tests.push(self.folder(function).compare(Compare::Le, sides[0].0, sides[1].0));
        }
        tests.extend(self.grid_is_small(function));
        let mut small = std::mem::take(&mut self.small);
        small.retain(|&value| function.range(value).1 > SMALL);
        let mut folder = self.folder(function);
        let mut bits = folder.function.constant(Class::B64, 0);
        for value in small {
            let wide = folder.resize(value, Class::B64);
            bits = folder.binary(Or, false, bits, wide);
        }
        let most = folder.function.constant(Class::B64, SMALL);
        // Last, where the passes that learn from the branch look first.
        tests.push(folder.compare(Compare::Le, bits, most));
        let yes = folder.function.constant(Class::Pred, 1);
        tests.into_iter().fold(yes, |all, test| folder.binary(And, false, all, test))
    }

    /// Whether a thread's index in the grid is small, if the kernel asks for its block's. Along the
    /// other axes it always is.
    fn grid_is_small(&mut self, function: &mut Function) -> Option<Value> {
        function.as_special(Special::Ctaid(Axis::X))?;
        let blocks = function.special(self.block, Special::Nctaid(Axis::X), LocationId(0));
        let most = function.constant(Class::B32, SMALL / u64::from(function.block_shape[0]));
        Some(self.folder(function).compare(Compare::Le, blocks, most))
    }

    /// The exact product, which is demanded to be at most [`MOST_TERM`].
    fn product(&mut self, function: &mut Function, factors: &[Value], by: u64) -> Value {
        let by = (by != 1 || factors.is_empty()).then(|| function.constant(Class::B64, by));
        let product = factors.iter().copied().chain(by).reduce(|a, b| {
            self.small.extend([a, b]);
            let mut folder = self.folder(function);
            let [a, b] = [a, b].map(|value| folder.resize(value, Class::B32));
            folder.binary(MulWide, false, a, b)
        });
        let product = product.expect("there is a factor");
        let is_single = factors.len() + usize::from(by.is_some()) == 1;
        if is_single && function.range(product).1 > MOST_TERM {
            self.small.insert(product);
        }
        self.folder(function).resize(product, Class::B64)
    }
}
