//! What the code so far says about an accumulator's products. Where it cannot tell, as across the
//! rounds of a loop, each answer is the one that waits longer.

use crate::ssa::{Block, Definition, InstructionId, Kind, Value};
use crate::stage::builder::Builder;
use crate::stage::raw::Raw;
use ptx_dsl_ir::Op;
use rustc_hash::FxHashSet;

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
        let blocks = &self.function.blocks;
        let home = blocks.iter().find(|(_, data)| data.instructions.contains(&last))?.0;
        if !self.leads_here(home, None) {
            return Some(0);
        }
        let is_later_commit = |&&id: &&InstructionId| {
            id > last && self.function.instructions[id].kind == Kind::Op(Op::WgmmaCommitGroup)
        };
        let commits = blocks
            .iter()
            .map(|(block, data)| (block, data.instructions.iter().filter(is_later_commit).count()))
            .filter(|&(block, count)| count > 0 && !self.leads_here(home, Some(block)));
        commits.map(|(_, count)| count).sum::<usize>().checked_sub(1)
    }

    /// Whether the jumps so far lead from a block to the current one, other than through `avoided`.
    /// The loops around it have no way in yet, so this cannot start from the kernel's entry.
    fn leads_here(&self, from: Block, avoided: Option<Block>) -> bool {
        let (mut work, mut seen) = (vec![from], FxHashSet::from_iter(avoided));
        while let Some(block) = work.pop() {
            if seen.insert(block) {
                if block == self.block {
                    return true;
                }
                work.extend(self.function.blocks[block].terminator.successors());
            }
        }
        false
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
