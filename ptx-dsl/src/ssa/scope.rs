//! What is known at one point of a walk down the dominator tree, beyond each value's own facts.

use super::{Class, Facts, InstructionId, Value, Values};
use ptx_dsl_ir::Op;
use rustc_hash::FxHashMap;

const MOST_RECALLED: usize = 8;

/// A pure operation, its arguments and the class of its first result.
pub(super) type Key = (Op, Values, Class);

/// Some value plus `gap` is at most `limit`, as unsigned numbers that do not wrap.
#[derive(Clone, Copy)]
pub(super) struct Bound {
    pub limit: Value,
    pub gap: i128,
}

enum Undo {
    Numbered(Key, Option<InstructionId>),
    Refined(Value, Option<Facts>),
    Bounded(Value),
    Tested,
}

/// The default knows nothing, which is the scope of an instruction that is being built.
#[derive(Default)]
pub(crate) struct Scope {
    /// Whether to do 64-bit arithmetic in 32 bits where ranges allow.
    pub narrows: bool,
    numbers: FxHashMap<Key, InstructionId>,
    refined: FxHashMap<Value, Facts>,
    bounds: FxHashMap<Value, Vec<Bound>>,
    tested: Vec<Value>,
    log: Vec<Undo>,
    marks: Vec<usize>,
}

impl Scope {
    pub fn enter(&mut self) {
        self.marks.push(self.log.len());
    }

    /// Forgets what was learned since the matching [`Scope::enter`].
    pub fn leave(&mut self) {
        let mark = self.marks.pop().unwrap_or(0);
        for undo in self.log.drain(mark..).rev() {
            match undo {
                Undo::Numbered(key, Some(old)) => _ = self.numbers.insert(key, old),
                Undo::Numbered(key, None) => _ = self.numbers.remove(&key),
                Undo::Refined(value, Some(old)) => _ = self.refined.insert(value, old),
                Undo::Refined(value, None) => _ = self.refined.remove(&value),
                Undo::Bounded(value) => _ = self.bounds.entry(value).or_default().pop(),
                Undo::Tested => _ = self.tested.pop(),
            }
        }
    }

    /// Whether a walk is under way, so that what is recorded can be found again.
    pub(super) fn is_open(&self) -> bool {
        !self.marks.is_empty()
    }

    pub(super) fn numbered(&self, key: &Key) -> Option<InstructionId> {
        self.numbers.get(key).copied()
    }

    pub(super) fn number(&mut self, key: Key, id: InstructionId) {
        let old = self.numbers.insert(key.clone(), id);
        self.log.push(Undo::Numbered(key, old));
    }

    pub(super) fn refined(&self, value: Value) -> Option<Facts> {
        self.refined.get(&value).copied()
    }

    pub(super) fn refine(&mut self, value: Value, facts: Facts) {
        let old = self.refined.insert(value, facts);
        self.log.push(Undo::Refined(value, old));
    }

    /// The latest few values that a branch or a loop has said something about.
    pub fn lately_tested(&self) -> Vec<Value> {
        self.tested.iter().rev().take(MOST_RECALLED).copied().collect()
    }

    pub(super) fn note_test(&mut self, value: Value) {
        self.tested.push(value);
        self.log.push(Undo::Tested);
    }

    /// The latest few values that this one stays below, and by how much.
    pub fn limits(&self, value: Value) -> impl Iterator<Item = (Value, i128)> {
        self.bounds(value).iter().rev().take(MOST_RECALLED).map(|bound| (bound.limit, bound.gap))
    }

    /// Oldest first.
    pub(super) fn bounds(&self, value: Value) -> &[Bound] {
        self.bounds.get(&value).map_or(&[], Vec::as_slice)
    }

    pub(super) fn bound(&mut self, value: Value, bound: Bound) {
        self.bounds.entry(value).or_default().push(bound);
        self.log.push(Undo::Bounded(value));
    }
}
