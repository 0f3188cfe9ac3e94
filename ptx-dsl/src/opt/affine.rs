//! The values of a loop that change by the same amount in each round, and what can be
//! said about all rounds before the first.

use super::copy::Copier;
use super::loops::Loop;
use crate::ssa::{
    Arithmetic::*, Binary, Class, Comparison, Effect, Folder, Function, InstructionId, Relation,
    Value, greatest,
};
use ptx_dsl_ir::{Compare, Op, Type};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Numbers up to this survive adding a 32-bit stride times a 31-bit count without wrapping.
const MOST_EXACT: u64 = 1 << 62;

/// A 32-bit value that is extended to 64 bits, with its sign or without.
pub(super) type Extension = (Value, bool);

/// A value that grows by `stride` per round, with wrapping.
#[derive(Clone)]
pub(super) struct Affine {
    pub stride: Value,
    /// That is true only for as long as none of these wraps.
    pub extensions: SmallVec<[Extension; 2]>,
}

/// Each method appends its computations to the folder's block, which must come before the loop.
pub(super) struct Progress {
    /// The loop's values in its first round, where they need no memory.
    first: Copier,
    /// The loop's values that are not the same in each round.
    varying: FxHashMap<Value, Option<Affine>>,
}

impl Progress {
    pub fn new(folder: &mut Folder<'_>, found: &Loop, body: &[InstructionId]) -> Self {
        let function = &*folder.function;
        let parameters = function.blocks[found.header].parameters.clone();
        let nexts = function.jump_args(found.latch).to_vec();
        let joined = found.blocks.iter().flat_map(|&block| &function.blocks[block].parameters);
        let mut progress = Self {
            first: Copier::entering(function, found.header, function.jump_args(found.preheader)),
            varying: joined.map(|&parameter| (parameter, None)).collect(),
        };
        body.iter().for_each(|&id| progress.compute_first(folder, id));
        for (parameter, next) in parameters.into_iter().zip(nexts) {
            let stride = progress.step(folder, parameter, next);
            let affine = stride.map(|stride| Affine { stride, extensions: SmallVec::new() });
            progress.varying.insert(parameter, affine);
        }
        for &id in body {
            if let [result] = folder.function.instructions[id].results[..]
                && !progress.is_invariant(result)
            {
                let affine = progress.derive(folder, result);
                progress.varying.insert(result, affine);
            }
        }
        progress
    }

    fn compute_first(&mut self, folder: &mut Folder<'_>, id: InstructionId) {
        let instruction = folder.function.instructions[id].clone();
        let is_pure = instruction.effect == Effect::Pure;
        if !is_pure || !instruction.args.iter().all(|&arg| self.is_invariant(arg)) {
            self.varying.extend(instruction.results.iter().map(|&result| (result, None)));
        }
        let is_known =
            |&arg: &Value| self.is_invariant(arg) || self.first.values.contains_key(&arg);
        if is_pure && instruction.args.iter().all(is_known) {
            let copy = self.first.speculative(folder.function, id);
            folder.function.instructions[copy].must_fit = None;
            let simpler = folder.place(copy).unwrap_or_default();
            self.first.values.extend(instruction.results.into_iter().zip(simpler));
        }
    }

    pub fn is_invariant(&self, value: Value) -> bool {
        !self.varying.contains_key(&value)
    }

    /// For a value that does change.
    pub fn affine(&self, value: Value) -> Option<&Affine> {
        self.varying.get(&value)?.as_ref()
    }

    /// An invariant integer counts too, with a stride of zero.
    pub fn affine_or_fixed(&self, function: &mut Function, value: Value) -> Option<Affine> {
        match function.class(value) {
            class @ (Class::B32 | Class::B64) if self.is_invariant(value) => {
                Some(Affine { stride: function.constant(class, 0), extensions: SmallVec::new() })
            }
            _ => self.affine(value).cloned(),
        }
    }

    pub fn first(&self, value: Value) -> Value {
        self.first.get(value)
    }

    /// An affine value in the round with this `B32` number.
    pub fn at(&self, folder: &mut Folder<'_>, value: Value, round: Value) -> Value {
        let Some(affine) = self.affine(value) else { return self.first(value) };
        let round = folder.resize(round, folder.function.class(value));
        let growth = folder.binary(Mul, false, round, affine.stride);
        folder.binary(Add, false, self.first(value), growth)
    }

    /// Whether a number that starts at `first` and has the stride of `value` can neither fall nor
    /// wrap, so that its last round is the only one to test.
    pub fn only_rises(&self, folder: &Folder<'_>, value: Value, first: Value) -> bool {
        folder.facts(first).max <= MOST_EXACT
            && self.affine(value).is_some_and(|affine| folder.facts(affine.stride).fits(Type::S32))
    }

    /// Whether [`Requirements::require_always`] can deal with this predicate.
    pub fn can_require(&self, function: &mut Function, predicate: Value) -> bool {
        if self.is_invariant(predicate) {
            return true;
        } else if let Some(Binary { kind: And, left, right, .. }) = function.as_binary(predicate) {
            return [left, right].into_iter().all(|part| self.is_linear(function, part));
        }
        self.is_linear(function, predicate)
    }

    fn is_linear(&self, function: &mut Function, predicate: Value) -> bool {
        match function.as_comparison(predicate, true) {
            _ if self.is_invariant(predicate) => true,
            Some(Comparison { left, relation: Relation::Below(_), right, signed: false }) => {
                [left, right].iter().all(|&v| self.affine_or_fixed(function, v).is_some())
            }
            _ => false,
        }
    }

    /// What a parameter gains on the back edge, perhaps by way of 64 bits.
    fn step(&self, folder: &mut Folder<'_>, parameter: Value, next: Value) -> Option<Value> {
        let function = &*folder.function;
        let class =
            Some(function.class(parameter)).filter(|c| [Class::B32, Class::B64].contains(c));
        let sum = function.as_binary(function.as_truncated(next).unwrap_or(next))?;
        let is_own = |value| value == parameter || function.as_widened(value) == Some(parameter);
        let by = match sum.kind {
            Add | Sub if is_own(sum.left) => sum.right,
            Add if is_own(sum.right) => sum.left,
            _ => return None,
        };
        let by = folder.resize(self.is_invariant(by).then(|| self.first(by))?, class?);
        let zero = folder.function.constant(class?, 0);
        Some(folder.binary(sum.kind, false, zero, by))
    }

    fn derive(&self, folder: &mut Folder<'_>, value: Value) -> Option<Affine> {
        if let Some((source, to, from)) = folder.function.as_conversion(value) {
            let affine = self.affine(source)?.clone();
            return match (to.bits(), from.bits(), folder.function.class(source)) {
                (64, 32, Class::B32) => Some(extended(folder, affine, (source, from.is_signed()))),
                (32, 64, _) if folder.function.class(value) == Class::B32 => {
                    Some(Affine { stride: folder.resize(affine.stride, Class::B32), ..affine })
                }
                _ => None,
            };
        }
        let Binary { kind, signed, mut left, mut right } = folder.function.as_binary(value)?;
        if kind.commutes() && self.is_invariant(left) {
            (left, right) = (right, left);
        }
        let mut affine = self.affine_or_fixed(folder.function, left)?;
        let by = match kind {
            Add | Sub => {
                let other = self.affine_or_fixed(folder.function, right)?;
                let is_new = |extension: &&Extension| !affine.extensions.contains(extension);
                let added: Vec<_> = other.extensions.iter().filter(is_new).copied().collect();
                affine.extensions.extend(added);
                other.stride
            }
            Mul | Shl if self.is_invariant(right) => self.first(right),
            MulWide if self.is_invariant(right) && folder.function.class(left) == Class::B32 => {
                let affine = extended(folder, affine, (left, signed));
                let factor = extend(folder, self.first(right), signed);
                return Some(Affine {
                    stride: folder.binary(Mul, false, affine.stride, factor),
                    ..affine
                });
            }
            _ => return None,
        };
        Some(Affine { stride: folder.binary(kind, false, affine.stride, by), ..affine })
    }
}

fn extend(folder: &mut Folder<'_>, value: Value, signed: bool) -> Value {
    match folder.function.class(value) {
        Class::B32 if signed => folder.op(Op::cvt(Type::S64, Type::S32), &[value], Class::B64),
        _ => folder.resize(value, Class::B64),
    }
}

/// A stride is always extended with its sign, so that values may fall as well as rise.
fn extended(folder: &mut Folder<'_>, mut affine: Affine, extension: Extension) -> Affine {
    affine.extensions.push(extension);
    Affine { stride: extend(folder, affine.stride, true), ..affine }
}

/// Collects one test, made before the loop, of what must hold in all its rounds.
///
/// A value that moves in a line, and is in bounds at both ends, is in bounds in between.
pub(super) struct Requirements<'a> {
    pub progress: &'a Progress,
    /// The number of the last round: a `B32` below 2³¹.
    pub last: Value,
    pub met: Value,
    extensions: Vec<Extension>,
}

impl<'a> Requirements<'a> {
    pub fn new(function: &mut Function, progress: &'a Progress, last: Value) -> Self {
        Self { progress, last, met: function.constant(Class::Pred, 1), extensions: Vec::new() }
    }

    pub fn require(&mut self, folder: &mut Folder<'_>, predicate: Value) {
        self.met = folder.binary(And, false, self.met, predicate);
    }

    fn require_at_most(&mut self, folder: &mut Folder<'_>, value: Value, most: u64) {
        let most = folder.function.constant(Class::B64, most);
        let holds = folder.compare(Compare::Le, value, most);
        self.require(folder, holds);
    }

    fn require_within(&mut self, folder: &mut Folder<'_>, wide: Value, ty: Type) {
        let bias = if ty.is_signed() { greatest(ty) + 1 } else { 0 };
        let biased = folder.with_constant(Add, wide, bias);
        self.require_at_most(folder, biased, ty.mask());
    }

    /// Whether the requirements so far make this an affine value.
    pub fn covers(&self, value: Value) -> bool {
        let is_required = |extension| self.extensions.contains(extension);
        self.progress.affine(value).is_some_and(|affine| affine.extensions.iter().all(is_required))
    }

    /// Requires that a value keeps to its stride.
    pub fn require_affine(&mut self, folder: &mut Folder<'_>, value: Value) {
        let Some(affine) = self.progress.affine(value) else { return };
        // An extension comes after those that it rests on.
        for &(narrow, signed) in &affine.extensions {
            if !self.extensions.contains(&(narrow, signed)) {
                self.extensions.push((narrow, signed));
                let [_, last] = self.ends(folder, narrow, signed);
                self.require_within(folder, last, Class::B32.integer(signed));
            }
        }
    }

    /// A value in the first round, and in the last if nothing wrapped, both in 64 bits.
    pub fn ends(&mut self, folder: &mut Folder<'_>, value: Value, signed: bool) -> [Value; 2] {
        self.require_affine(folder, value);
        let first = extend(folder, self.progress.first(value), signed);
        let Some(affine) = self.progress.affine(value) else { return [first; 2] };
        let stride = extend(folder, affine.stride, true);
        if stride == affine.stride {
            self.require_within(folder, stride, Type::S32);
        }
        let growth = match folder.function.as_constant(stride) {
            Some(1) => folder.resize(self.last, Class::B64),
            _ => {
                let stride = folder.resize(affine.stride, Class::B32);
                folder.binary(MulWide, true, self.last, stride)
            }
        };
        [first, folder.binary(Add, false, first, growth)]
    }

    /// Requires that a predicate of the loop is true in each round.
    pub fn require_always(&mut self, folder: &mut Folder<'_>, predicate: Value) {
        if self.progress.is_invariant(predicate) {
            return self.require(folder, self.progress.first(predicate));
        }
        let Some(Comparison { left, relation, right, .. }) =
            folder.function.as_comparison(predicate, true)
        else {
            let both = folder.function.as_binary(predicate).expect("`can_require` comes first");
            self.require_always(folder, both.left);
            return self.require_always(folder, both.right);
        };
        let compare = if relation == Relation::Below(0) { Compare::Le } else { Compare::Lt };
        let most = folder.function.class(left).ty().mask().min(MOST_EXACT);
        let [lows, highs] = [left, right].map(|side| self.ends(folder, side, false));
        let only_rises =
            self.progress.is_invariant(right) && self.progress.only_rises(folder, left, lows[0]);
        for (low, high) in lows.into_iter().zip(highs).skip(only_rises.into()) {
            let holds = folder.compare(compare, low, high);
            self.require(folder, holds);
            self.require_at_most(folder, high, most);
        }
    }
}
