//! Finds loops, for the passes that change them.

use crate::ssa::{Block, Cfg, Function, Instruction, InstructionId, Kind, Terminator, Value};
use ptx_dsl_ir::Op;
use rustc_hash::FxHashSet;

/// A loop with one way in and one back edge.
pub(super) struct Loop {
    pub header: Block,
    pub preheader: Block,
    pub latch: Block,
    /// In reverse postorder.
    pub blocks: Vec<Block>,
    members: FxHashSet<Block>,
}

/// A branch that either stays in a loop or leaves it.
#[derive(Clone, Copy)]
pub(super) struct Test {
    pub block: Block,
    pub condition: Value,
    /// The value of the condition that stays.
    pub repeats_if: bool,
    pub exit: Block,
}

/// The loops of a function, each after those inside it and after those that follow it.
pub(super) fn all(cfg: &Cfg) -> impl Iterator<Item = Loop> {
    cfg.order.iter().rev().filter_map(|&header| Loop::find(cfg, header))
}

impl Loop {
    pub fn find(cfg: &Cfg, header: Block) -> Option<Self> {
        let &[preheader, latch] = &cfg.predecessors[header][..] else { return None };
        if !cfg.is_back_edge(latch, header) {
            return None;
        }
        let (mut members, mut work) = (FxHashSet::from_iter([header]), vec![latch]);
        while let Some(block) = work.pop() {
            if members.insert(block) {
                work.extend(&cfg.predecessors[block]);
            }
        }
        let mut blocks: Vec<_> = members.iter().copied().collect();
        cfg.sort(&mut blocks);
        Some(Self { header, preheader, latch, blocks, members })
    }

    pub fn contains(&self, block: Block) -> bool {
        self.members.contains(&block)
    }

    pub fn instructions<'a>(
        &self,
        function: &'a Function,
    ) -> impl Iterator<Item = &'a Instruction> {
        self.blocks.iter().flat_map(|&block| function.instructions_of(block))
    }

    pub fn instruction_ids(&self, function: &Function) -> Vec<InstructionId> {
        self.blocks
            .iter()
            .flat_map(|&block| &function.blocks[block].instructions)
            .copied()
            .collect()
    }

    /// All that it defines.
    pub fn values(&self, function: &Function) -> Vec<Value> {
        self.blocks.iter().flat_map(|&block| function.values_of(block)).collect()
    }

    pub fn inner_headers(&self, cfg: &Cfg) -> impl Iterator<Item = Block> {
        self.blocks[1..].iter().copied().filter(|&block| cfg.is_loop_header(block))
    }

    /// The test that ends `block`, if it ends in one.
    pub fn test_in(&self, function: &Function, block: Block) -> Option<Test> {
        let Terminator::Branch { condition, then, otherwise } = function.blocks[block].terminator
        else {
            return None;
        };
        let repeats_if = self.contains(then);
        let exit = if repeats_if { otherwise } else { then };
        (!self.contains(exit)).then_some(Test { block, condition, repeats_if, exit })
    }

    /// The test at the end of a round. All that follows it is the passing of values to the next:
    /// conversions, and the choices that write an element of a register array.
    pub fn last_test(&self, function: &Function, cfg: &Cfg) -> Option<Test> {
        let &[block] = &cfg.predecessors[self.latch][..] else { return None };
        let passes = |i: &Instruction| {
            matches!(i.kind, Kind::Op(Op::Cvt { .. } | Op::Selp { .. } | Op::Setp { .. }))
        };
        self.test_in(function, block).filter(|_| function.instructions_of(self.latch).all(passes))
    }

    /// Whether it has no inner loop, and nothing that involves other threads.
    pub fn is_plain(&self, function: &Function, cfg: &Cfg) -> bool {
        self.inner_headers(cfg).next().is_none()
            && self.instructions(function).all(Instruction::is_plain)
    }
}
