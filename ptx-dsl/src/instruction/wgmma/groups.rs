//! What the code so far says about an accumulator's products. Where it cannot tell, as across the
//! rounds of a loop, each answer is the one that waits longer.

use crate::ssa::{Cfg, Definition, InstructionId, Kind, Value};
use crate::stage::builder::Builder;
use crate::stage::raw::Raw;
use ptx_ir::Op;

impl Builder {
    fn definer(&self, value: Value) -> Option<InstructionId> {
        match self.function.values[value].definition {
            Definition::Result(id) => Some(id),
            _ => None,
        }
    }

    /// How many groups are certainly committed after the one with the last product into these
    /// registers. `None` if that product is not certainly in a group yet.
    pub(super) fn groups_after(&mut self, registers: &[Raw]) -> Option<usize> {
        let values: Vec<Value> = registers.iter().map(|&raw| self.value(raw)).collect();
        let definers: Option<Vec<_>> = values.iter().map(|&value| self.definer(value)).collect();
        let is_product = |&id: &InstructionId| {
            let kind = self.function.instructions[id].kind;
            matches!(kind, Kind::Op(Op::Wgmma { .. } | Op::WgmmaFromRegisters { .. }))
        };
        let Some(last) = definers.and_then(|all| all.into_iter().filter(is_product).max()) else {
            return Some(0);
        };
        let cfg = Cfg::new(&self.function);
        let on_every_path = cfg.order.iter().filter(|&&block| cfg.dominates(block, self.block));
        let since = on_every_path.flat_map(|&block| &self.function.blocks[block].instructions);
        let commits = since.filter(|&&id| {
            id > last && self.function.instructions[id].kind == Kind::Op(Op::WgmmaCommitGroup)
        });
        commits.count().checked_sub(1)
    }

    /// Whether products from before a join or a loop's head may be in flight in these registers.
    pub(super) fn may_carry_products(&mut self, registers: &[Raw]) -> bool {
        registers.iter().any(|&raw| {
            let mut value = self.value(raw);
            while let Some(id) = self.definer(value) {
                let instruction = &self.function.instructions[id];
                let position = instruction.results.iter().position(|&result| result == value);
                match (instruction.kind, position) {
                    (Kind::Pin, _) => return false,
                    (Kind::Op(Op::Wgmma { .. } | Op::WgmmaFromRegisters { .. }), Some(at)) => {
                        value = instruction.args[at];
                    }
                    _ => break,
                }
            }
            true
        })
    }
}
