//! Recognises the loads that compilers and CUDA's own headers make without relying on their value.

use ptx_dsl_ir::{AtomicOp, Op, Space};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Action, Instruction, Kernel, Operand, Register, Value};
use crate::lanes::Lanes;

/// How many instructions after its load the store of a bit-field may come, and that of a copy.
const BIT_FIELD_REACH: usize = 6;
const COPY_REACH: usize = 256;

impl Kernel {
    /// The store that is the first to use a load's value, with no jump before it.
    pub fn store_of_copy(&self, pc: usize) -> Option<usize> {
        let loaded = &self.code[pc].results;
        let is_loaded = |source: &Operand| source.register().is_some_and(|it| loaded.contains(&it));
        let goes_on = |it: &Instruction| {
            matches!(it.action, Action::Pure(_) | Action::Op(Op::Ld { .. } | Op::St { .. }))
        };
        let later = (pc + 1..).zip(&self.code[pc + 1..]).take(COPY_REACH);
        let mut straight = later.take_while(|(_, it)| goes_on(it));
        let (at, user) = straight.find(|(_, it)| it.sources.iter().any(is_loaded))?;
        let stores_it = matches!(user.action, Action::Op(Op::St { .. })) && user.guard.is_none();
        (stores_it && !is_loaded(&user.sources[0])).then_some(at)
    }

    /// Whether a load only fetches the neighbours of a bit-field, to store them back with it.
    pub fn sets_bit_field(&self, pc: usize) -> bool {
        let (load, later) = (&self.code[pc], self.code[pc + 1..].iter().take(BIT_FIELD_REACH));
        let masks = |it: &Instruction| {
            matches!(&it.action, Action::Pure(computation) if computation.is_mask)
                && it.sources[0].register() == load.results.first().copied()
                && it.sources[1].register().is_none()
        };
        let stores_back = |it: &Instruction| {
            matches!(it.action, Action::Op(Op::St { .. })) && it.sources[0] == load.sources[0]
        };
        let after_mask = later.skip_while(|it| !masks(it));
        matches!(load.action, Action::Op(Op::Ld { .. }))
            && after_mask
                .filter(|it| !matches!(it.action, Action::Pure(_)))
                .take(1)
                .any(stores_back)
    }
}

/// Where a value rests on its way from one instruction to another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Register(Register),
    /// The argument of an inlined call.
    Local(u64),
}

/// The loads whose value reaches the operand that an `atom.cas` compares with, whatever the control
/// flow. A stale value only costs the loop around it another round.
pub(super) fn guesses(code: &[Instruction], constants: &[Lanes]) -> FxHashSet<usize> {
    let held = |operand: Operand| operand.register().map(Holder::Register);
    let compared = |it: &Instruction| match it.action {
        Action::Op(Op::Atom { operation: AtomicOp::Cas, .. }) => held(it.sources[1]),
        _ => None,
    };
    let mut pending = Vec::from_iter(code.iter().filter_map(compared));
    let mut loads = FxHashSet::default();
    if pending.is_empty() {
        return loads;
    }
    let local = |it: &Instruction| match (&it.action, it.sources.first()?.value) {
        (
            Action::Op(Op::Ld { space: Space::Local, .. } | Op::St { space: Space::Local, .. }),
            Value::Constant(index),
        ) => Some(Holder::Local(constants[index as usize][0])),
        _ => None,
    };
    let mut writers = FxHashMap::<Holder, Vec<usize>>::default();
    for (pc, it) in code.iter().enumerate() {
        let stored = local(it).filter(|_| it.results.is_empty());
        for holder in it.results.iter().copied().map(Holder::Register).chain(stored) {
            writers.entry(holder).or_default().push(pc);
        }
    }
    while let Some(holder) = pending.pop() {
        for pc in writers.remove(&holder).unwrap_or_default() {
            let it = &code[pc];
            match (&it.action, &it.sources[..], local(it)) {
                (Action::Op(Op::Ld { .. }), _, None) => _ = loads.insert(pc),
                (Action::Op(Op::Ld { .. }), _, argument) => pending.extend(argument),
                (Action::Op(Op::St { .. }), &[_, source], _) | (Action::Pure(_), &[source], _) => {
                    pending.extend(held(source));
                }
                _ => {}
            }
        }
    }
    loads
}
