//! Lets the checker see each use of a register that some `wgmma` has, at no cost to other kernels.

use ptx_dsl_ir::Op;
use rustc_hash::FxHashSet;

use super::{Action, Instruction, Operand, Register, Routine, Value};

impl Instruction {
    /// The accumulator of a `wgmma.mma_async`, and the registers of A that it takes.
    pub fn wgmma_registers(&self) -> Option<(&[Register], impl Iterator<Item = Register> + Clone)> {
        let held = match self.action {
            Action::Op(Op::Wgmma { .. }) => 0,
            Action::Op(Op::WgmmaFromRegisters { product, .. }) => product.a_fragment().registers(),
            _ => return None,
        };
        let a = self.sources[self.results.len()..][..held as usize].iter();
        Some((&self.results, a.filter_map(|operand| operand.register())))
    }
}

impl Operand {
    pub fn register(self) -> Option<Register> {
        if let Value::Register(register) = self.value { Some(register) } else { None }
    }
}

/// Puts an [`Action::Watch`] before each other instruction that has such registers, and returns them.
pub(super) fn insert_watches(
    code: &mut Vec<Instruction>,
    routines: &mut [Routine],
) -> FxHashSet<Register> {
    let of_products = code.iter().filter_map(Instruction::wgmma_registers);
    let watched: FxHashSet<_> = of_products.flat_map(|(d, a)| a.chain(d.iter().copied())).collect();
    if watched.is_empty() {
        return watched;
    }
    let mut starts = Vec::with_capacity(code.len());
    for instruction in std::mem::take(code) {
        starts.push(code.len());
        let is_watched =
            |operand: &Operand| operand.register().is_some_and(|it| watched.contains(&it));
        let watch = Instruction {
            action: Action::Watch,
            results: instruction
                .results
                .iter()
                .copied()
                .filter(|it| watched.contains(it))
                .collect(),
            sources: instruction.sources.iter().copied().filter(is_watched).collect(),
            ..instruction
        };
        if watch.results.len() + watch.sources.len() > 0 && instruction.wgmma_registers().is_none()
        {
            code.push(watch);
        }
        code.push(instruction);
    }
    let targets = code.iter_mut().flat_map(|instruction| instruction.action.targets_mut());
    for target in targets.chain(routines.iter_mut().map(|routine| &mut routine.entry)) {
        *target = starts[*target];
    }
    watched
}
