//! The shape of the control-flow graph: order, predecessors and dominators.

use super::{Block, Function, Table};
use smallvec::SmallVec;

const UNREACHABLE: u32 = u32::MAX;

/// A snapshot of the reachable blocks. Any change to an edge makes it stale.
pub(crate) struct Cfg {
    /// Reverse postorder, with the `then` side of a branch before the other.
    pub order: Vec<Block>,
    /// Sorted as in [`Cfg::order`], so back edges come last.
    pub predecessors: Table<Block, SmallVec<[Block; 2]>>,
    /// The immediate dominator. The entry is its own.
    pub dominator: Table<Block, Block>,
    position: Table<Block, u32>,
    /// The first and last index in [`Cfg::walk`] that belong to the block.
    span: Table<Block, (u32, u32)>,
    /// A depth-first walk of the dominator tree, in which a block follows all its predecessors
    /// except those on back edges.
    pub walk: Vec<Visit>,
}

/// One step of [`Cfg::walk`].
#[derive(Clone, Copy)]
pub(crate) enum Visit {
    Enter(Block),
    Leave(Block),
}

impl Cfg {
    pub fn new(function: &Function) -> Self {
        let blocks = function.blocks.len();
        let mut cfg = Self {
            order: reverse_postorder(function, |block| {
                function.blocks[block].terminator.successors()
            }),
            predecessors: Table::filled(blocks, SmallVec::new()),
            dominator: Table::filled(blocks, function.entry()),
            position: Table::filled(blocks, UNREACHABLE),
            span: Table::filled(blocks, (0, 0)),
            walk: Vec::new(),
        };
        for (position, &block) in (0..).zip(&cfg.order) {
            cfg.position[block] = position;
            for successor in function.blocks[block].terminator.successors() {
                cfg.predecessors[successor].push(block);
            }
        }
        cfg.find_dominators();
        cfg.walk_dominators();
        cfg
    }

    /// Whether every path to `block` passes `dominator`. A block dominates itself.
    pub fn dominates(&self, dominator: Block, block: Block) -> bool {
        let (first, last) = self.span[dominator];
        self.position[block] != UNREACHABLE && (first..=last).contains(&self.span[block].0)
    }

    /// Puts blocks in reverse postorder.
    pub fn sort(&self, blocks: &mut [Block]) {
        blocks.sort_by_key(|&block| self.position[block]);
    }

    pub fn is_back_edge(&self, from: Block, to: Block) -> bool {
        self.position[from] >= self.position[to]
    }

    pub fn is_loop_header(&self, block: Block) -> bool {
        self.predecessors[block].last().is_some_and(|&last| self.is_back_edge(last, block))
    }

    /// The sources of the back edges into `header`.
    pub fn latches(&self, header: Block) -> impl Iterator<Item = Block> {
        let predecessors = self.predecessors[header].iter().copied();
        predecessors.filter(move |&from| self.is_back_edge(from, header))
    }

    /// For each block, the number of loops that contain it.
    pub fn loop_depths(&self) -> Table<Block, u32> {
        let mut depths = Table::filled(self.position.len(), 0);
        let mut counted_for = Table::filled(self.position.len(), None);
        for &header in &self.order {
            let mut work: Vec<Block> = self.latches(header).collect();
            while let Some(block) = work.pop() {
                if counted_for[block].replace(header) != Some(header) {
                    depths[block] += 1;
                    if block != header {
                        work.extend(&self.predecessors[block]);
                    }
                }
            }
        }
        depths
    }

    /// For each block, the joins at which its dominance ends.
    pub fn frontiers(&self) -> Table<Block, SmallVec<[Block; 2]>> {
        let mut frontiers = Table::filled(self.position.len(), SmallVec::new());
        for &join in &self.order {
            for &(mut block) in &self.predecessors[join] {
                while block != self.dominator[join] && frontiers[block].last() != Some(&join) {
                    frontiers[block].push(join);
                    block = self.dominator[block];
                }
            }
        }
        frontiers
    }

    /// One sweep is enough, because back edges of a reducible graph do not affect dominance.
    fn find_dominators(&mut self) {
        for &block in &self.order[1..] {
            // Latest first, so that a chain of early exits is climbed once and not once per exit.
            let predecessors = self.predecessors[block].iter().rev().copied();
            let forward = predecessors.filter(|&from| !self.is_back_edge(from, block));
            let common = forward.reduce(|mut a, mut b| {
                while a != b {
                    if self.position[a] > self.position[b] {
                        a = self.dominator[a];
                    } else {
                        b = self.dominator[b];
                    }
                }
                a
            });
            self.dominator[block] = common.expect("a reachable block has a forward edge");
        }
    }

    fn walk_dominators(&mut self) {
        let mut children = Table::filled(self.position.len(), SmallVec::<[Block; 3]>::new());
        for &block in self.order[1..].iter().rev() {
            children[self.dominator[block]].push(block);
        }
        let mut stack = vec![Visit::Enter(self.order[0])];
        while let Some(visit) = stack.pop() {
            let index = self.walk.len() as u32;
            self.walk.push(visit);
            match visit {
                Visit::Enter(block) => {
                    self.span[block].0 = index;
                    stack.push(Visit::Leave(block));
                    stack.extend(children[block].iter().copied().map(Visit::Enter));
                }
                Visit::Leave(block) => self.span[block].1 = index,
            }
        }
    }
}

/// The reachable blocks, each before its successors (back edges apart), which keep their order.
pub(crate) fn reverse_postorder(
    function: &Function,
    successors: impl Fn(Block) -> SmallVec<[Block; 2]>,
) -> Vec<Block> {
    let mut seen = Table::filled(function.blocks.len(), false);
    let mut order = Vec::new();
    let mut stack = vec![(function.entry(), successors(function.entry()))];
    seen[function.entry()] = true;
    while let Some((block, unvisited)) = stack.last_mut() {
        match unvisited.pop() {
            Some(next) if std::mem::replace(&mut seen[next], true) => {}
            Some(next) => stack.push((next, successors(next))),
            None => {
                order.push(*block);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}
