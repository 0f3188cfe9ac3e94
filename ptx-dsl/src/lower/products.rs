//! Finds an accumulator that would be copied while `wgmma` updates it.
//!
//! The types keep a kernel from doing that itself. But exchanging two accumulators under a branch or
//! in a loop asks lowering for moves or selects.

use super::registers::Registers;
use crate::Location;
use crate::ssa::{Cfg, Function, Instruction, Kind, LocationId, Table, Terminator, Value};
use ptx_dsl_ir::Op;

pub(crate) const MOVED_IN_FLIGHT: &str = "these sums would have to move to other registers while \
     they are in flight, since a branch or loop exchanges them with others: `finish` them first, or \
     write out two rounds of the loop";

fn is_product(instruction: &Instruction) -> bool {
    matches!(instruction.kind, Kind::Op(Op::Wgmma { .. } | Op::WgmmaFromRegisters { .. }))
}

pub(super) fn has_any(function: &Function) -> bool {
    let cfg = Cfg::new(function);
    cfg.order.iter().flat_map(|&block| function.instructions_of(block)).any(is_product)
}

/// The position of a product whose sums do not stay in their registers until a pin takes them back.
pub(super) fn moved(function: &Function, cfg: &Cfg, registers: &Registers) -> Option<Location> {
    let instructions = || cfg.order.iter().flat_map(|&block| function.instructions_of(block));
    let mut in_flight = Table::<Value, Option<LocationId>>::filled(function.values.len(), None);
    for product in instructions().filter(|&instruction| is_product(instruction)) {
        product.results.iter().for_each(|&sum| in_flight[sum] = Some(product.location));
    }
    let mut copies = Vec::new();
    for &block in &cfg.order {
        if let Terminator::Jump { to, args } = &function.blocks[block].terminator {
            copies.extend(args.iter().copied().zip(function.blocks[*to].parameters.clone()));
        }
    }
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &(from, to) in &copies {
            if in_flight[to].is_none() && in_flight[from].is_some() {
                (in_flight[to], changed) = (in_flight[from], true);
            }
        }
    }
    let holds =
        |instruction: &&Instruction| is_product(instruction) || instruction.kind == Kind::Pin;
    copies.extend(instructions().filter(holds).flat_map(Instruction::ties));
    let moves = copies
        .into_iter()
        .filter(|&(from, to)| registers.representative(from) != registers.representative(to));
    let reads = instructions().filter(|it| !holds(it)).flat_map(Instruction::uses);
    let location = moves.map(|(from, _)| from).chain(reads).find_map(|value| in_flight[value])?;
    Some(function.locations[location.0 as usize].clone())
}
