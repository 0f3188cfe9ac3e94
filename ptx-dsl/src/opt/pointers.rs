//! Strength reduction: an address that moves in a line becomes a pointer that each round advances.
//!
//! This is for the loops that [`version`] leaves alone, such as those with
//! barriers. With no test before the loop, ranges must show that no 32-bit part of an index wraps.

use super::affine::{Extension, Progress};
use super::loops::{self, Loop};
use super::version;
use crate::ssa::{
    Arithmetic, Cfg, Class, Folder, Function, Instruction, Kind, Scope, Value, greatest,
};
use ptx_dsl_ir::{Op, Type};
use rustc_hash::FxHashSet;

/// Each takes two registers for the whole loop.
const MOST_POINTERS: usize = 8;

pub(super) fn run(function: &mut Function, versions: bool) {
    let cfg = Cfg::new(function);
    for found in loops::all(&cfg) {
        if !function.blocks[found.header].is_fallback
            && found.instructions(function).all(|it| it.is_synchronous() || is_prefetch(it))
            && !(versions && version::candidate(function, &cfg, &found).is_some())
        {
            reduce(function, &cfg, &found);
        }
    }
}

fn is_prefetch(instruction: &Instruction) -> bool {
    matches!(instruction.kind, Kind::Op(Op::Prefetch { .. }))
}

fn reduce(function: &mut Function, cfg: &Cfg, found: &Loop) {
    let body = found.instruction_ids(function);
    let wide_address = |function: &Function, id| {
        let instruction: &Instruction = &function.instructions[id];
        instruction.plain_address().filter(|&address| function.class(address) == Class::B64)
    };
    let Some(&access) = body.iter().find(|&&id| wide_address(function, id).is_some()) else {
        return;
    };
    let always = found.blocks.iter().filter(|&&block| cfg.dominates(block, found.latch));
    let always: FxHashSet<Value> = always.flat_map(|&block| function.values_of(block)).collect();
    let last = found.last_test(function, cfg).map_or(found.latch, |test| test.block);
    let (block, location) = (found.preheader, function.instructions[access].location);
    let mut folder = Folder { function, scope: &mut Scope::default(), block, location };
    let progress = Progress::new(&mut folder, found, &body);

    // Facts hold only in the rounds that compute the value.
    let never_wraps = |folder: &Folder<'_>, &(narrow, signed): &Extension| {
        let value = folder.facts(narrow);
        let stride = progress.affine(narrow).map(|affine| folder.facts(affine.stride));
        let has_room = stride.is_some_and(|stride| {
            stride.fits(Type::S32) && value.max + stride.max <= greatest(Class::B32.integer(signed))
        });
        always.contains(&narrow) && (value.fits(Type::S32) || has_room)
    };
    folder.block = last;
    let mut pointers: Vec<(Value, Value)> = Vec::new();
    for id in body {
        let Some(address) = wide_address(folder.function, id) else { continue };
        if let Some(affine) = progress.affine(address)
            && pointers.len() < MOST_POINTERS
            && pointers.iter().all(|&(known, _)| known != address)
            && folder.function.operation(address).is_some()
            && affine.extensions.iter().all(|extension| never_wraps(&folder, extension))
        {
            let pointer = folder.function.add_block_parameter(found.header, Class::B64);
            folder.function.name(pointer, "pointer");
            let next = folder.binary(Arithmetic::Add, false, pointer, affine.stride);
            folder.function.append_arg(found.preheader, progress.first(address));
            folder.function.append_arg(found.latch, next);
            pointers.push((address, pointer));
        }
        if let Some(&(_, pointer)) = pointers.iter().find(|&&(known, _)| known == address) {
            folder.function.instructions[id].args[0] = pointer;
        }
    }
}
