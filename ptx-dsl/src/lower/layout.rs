//! Orders the blocks and decides which branches, moves and labels they need.

use super::registers::{self, Move, Registers};
use crate::ssa::{Block, Cfg, Function, Table, Terminator, Value, reverse_postorder};
use std::cmp::Reverse;
use std::mem;

/// The most moves that are made before a branch to save its edge a block.
const HOIST_LIMIT: usize = 4;

/// Where control goes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Destination {
    Block(Block),
    Exit,
    Trap,
}

/// A block as it is printed: its instructions, then these.
pub(super) struct Placed {
    pub block: Block,
    pub moves: Vec<Move>,
    /// Taken if the predicate has the given value.
    pub conditional: Option<(Value, bool, Destination)>,
    /// `None` to fall through.
    pub otherwise: Option<Destination>,
}

pub(super) fn place(function: &Function, cfg: &Cfg, registers: &Registers) -> Vec<Placed> {
    let mut moves = Table::new();
    for (block, _) in function.blocks.iter() {
        let reachable = cfg.dominates(function.entry(), block);
        moves.push(if reachable { registers::moves(function, registers, block) } else { vec![] });
    }
    for &block in &cfg.order {
        hoist_moves(function, cfg, registers, block, &mut moves);
    }
    let destinations = destinations(function, cfg, &moves);
    let mut order = order(function, cfg);
    order.retain(|&block| destinations[block] == Destination::Block(block));

    let mut placed = Vec::new();
    for (index, &block) in order.iter().enumerate() {
        let next = order.get(index + 1).copied().map(Destination::Block);
        let (conditional, last) = match function.blocks[block].terminator {
            Terminator::Jump { to, .. } => (None, destinations[to]),
            Terminator::Branch { condition, then, otherwise } => {
                let (then, otherwise) = (destinations[then], destinations[otherwise]);
                if then == otherwise {
                    (None, then)
                } else if Some(then) == next
                    || (then == Destination::Exit && Some(otherwise) != next)
                {
                    (Some((condition, false, otherwise)), then)
                } else {
                    (Some((condition, true, then)), otherwise)
                }
            }
            Terminator::Exit => (None, Destination::Exit),
            Terminator::Trap | Terminator::Fail { .. } => (None, Destination::Trap),
        };
        let otherwise = Some(last).filter(|_| Some(last) != next);
        placed.push(Placed { block, moves: mem::take(&mut moves[block]), conditional, otherwise });
    }
    placed
}

/// Empties a block that only makes moves for one side of a branch, if the other side cannot tell.
fn hoist_moves(
    function: &Function,
    cfg: &Cfg,
    registers: &Registers,
    block: Block,
    moves: &mut Table<Block, Vec<Move>>,
) {
    let Terminator::Branch { then, otherwise, .. } = function.blocks[block].terminator else {
        return;
    };
    let harmless = |step: &Move| match *step {
        Move::Copy { to, .. } => registers.is_free_at_end(to, block),
        Move::Save(_) | Move::Restore(_) => false,
    };
    // The way into a loop is reached by falling through, so its moves cost no branch.
    let enters_loop = |edge: Block| {
        matches!(function.blocks[edge].terminator, Terminator::Jump { to, .. }
            if cfg.is_loop_header(to) && !cfg.is_back_edge(edge, to))
    };
    let edge = [otherwise, then].into_iter().filter(|&edge| !enters_loop(edge)).find(|&edge| {
        function.blocks[edge].instructions.is_empty()
            && function.blocks[edge].cold.is_none()
            && (1..=HOIST_LIMIT).contains(&moves[edge].len())
            && moves[edge].iter().all(harmless)
    });
    if let Some(edge) = edge {
        moves[block] = mem::take(&mut moves[edge]);
    }
}

/// Where going to each block leads, once blocks with nothing to print are skipped.
fn destinations(
    function: &Function,
    cfg: &Cfg,
    moves: &Table<Block, Vec<Move>>,
) -> Table<Block, Destination> {
    let mut destinations = Table::new();
    for (block, _) in function.blocks.iter() {
        destinations.push(Destination::Block(block));
    }
    for &block in cfg.order[1..].iter().rev() {
        let data = &function.blocks[block];
        if data.instructions.is_empty() && moves[block].is_empty() && !cfg.is_loop_header(block) {
            destinations[block] = match data.terminator {
                Terminator::Jump { to, .. } => destinations[to],
                Terminator::Exit => Destination::Exit,
                Terminator::Trap => Destination::Trap,
                _ => continue,
            };
        }
    }
    destinations
}

/// Source order, except that each loop is in one piece and cold blocks come last.
fn order(function: &Function, cfg: &Cfg) -> Vec<Block> {
    let depths = cfg.loop_depths();
    let mut order = reverse_postorder(function, |block| {
        let mut successors = function.blocks[block].terminator.successors();
        successors.sort_by_key(|&successor| Reverse(depths[successor]));
        successors
    });
    order[1..].sort_by_key(|&block| function.blocks[block].cold.is_some());
    order
}
