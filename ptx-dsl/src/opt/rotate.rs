//! Turns a `while` loop into a test and a loop that tests at its end, as a `for` loop is built.
//!
//! That saves a jump per round, and is the only form that the other loop passes know.

use super::copy::Copier;
use super::loops::{self, Loop};
use super::repair::{self, Duplicated};
use crate::ssa::{Cfg, Function, Instruction, Terminator};

/// The most instructions that a condition may take.
const COPY_LIMIT: usize = 16;

/// Returns whether the graph changed.
pub(super) fn run(function: &mut Function) -> bool {
    let cfg = Cfg::new(function);
    let chosen: Vec<_> = loops::all(&cfg).filter(|l| tests_first(function, &cfg, l)).collect();
    let duplicated: Vec<_> = chosen.iter().filter_map(|found| rotate(function, found)).collect();
    if !duplicated.is_empty() {
        repair::run(function, &cfg, &duplicated);
    }
    !duplicated.is_empty()
}

fn tests_first(function: &Function, cfg: &Cfg, found: &Loop) -> bool {
    found.last_test(function, cfg).is_none()
        && found.test_in(function, found.header).is_some()
        && function.blocks[found.header].instructions.len() <= COPY_LIMIT
        && function.instructions_of(found.header).all(Instruction::is_plain)
}

fn rotate(function: &mut Function, &Loop { header, latch, .. }: &Loop) -> Option<Duplicated> {
    let Terminator::Branch { condition, then, otherwise } = function.blocks[header].terminator
    else {
        return None;
    };
    let mut copier = Copier::entering(function, header, function.jump_args(latch));
    for id in function.blocks[header].instructions.clone() {
        let copy = copier.instruction(function, id);
        function.blocks[latch].instructions.push(copy);
    }
    for (block, condition) in [(header, condition), (latch, copier.get(condition))] {
        let [then, otherwise] = [then, otherwise].map(|to| function.add_edge_block(to));
        function.branch(block, condition, then, otherwise);
    }
    let values = function.values_of(header);
    Some(Duplicated { original: header, copies: vec![(latch, copier.all(&values))], values })
}
