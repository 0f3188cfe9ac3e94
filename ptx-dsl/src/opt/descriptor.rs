//! Gives `wgmma`'s descriptors their own copy of where shared memory starts.
//!
//! ptxas derives every shared address from that value, and so keeps it in an ordinary register. A
//! descriptor that is made from it then costs two `R2UR` in each product. The bits that a descriptor
//! keeps, taken at the start of the kernel, are another value, and get a uniform register.

use crate::ssa::{
    Arithmetic, Binary, Block, Cfg, Class, Emit, Function, Kind, LocationId, SharedId, Symbol,
    Table, Value,
};
use ptx_dsl_ir::MatrixDescriptor;
use std::mem;

pub(super) fn run(function: &mut Function) {
    let (offsets, _) = function.memory.shared_layout();
    let mut low_bits = None;
    for block in Cfg::new(function).order {
        for id in mem::take(&mut function.blocks[block].instructions) {
            let instruction = &function.instructions[id];
            if let Kind::Op(op) = instruction.kind
                && let Some(masking) = function.binary_of(op, &instruction.args)
                && let Some([start, distance]) = masked_sum(function, &offsets, masking)
            {
                let (entry, at) = (function.entry(), instruction.location);
                let low_bits = *low_bits.get_or_insert_with(|| {
                    let mask = MatrixDescriptor::ADDRESS_MASK.next_power_of_two() - 1;
                    let mask = function.constant(Class::B32, mask.into());
                    append(function, entry, Arithmetic::And, [start, mask], at)
                });
                let sum = append(function, block, Arithmetic::Add, [low_bits, distance], at);
                function.instructions[id].args[0] = sum;
            }
            function.blocks[block].instructions.push(id);
        }
    }
}

/// The start of shared memory and what is added to it, if this takes a descriptor's bits of the sum.
fn masked_sum(
    function: &Function,
    offsets: &Table<SharedId, u32>,
    Binary { kind, left, right, .. }: Binary,
) -> Option<[Value; 2]> {
    let masks = kind == Arithmetic::And
        && function.as_constant(right) == Some(MatrixDescriptor::ADDRESS_MASK.into());
    let sum = function.as_binary(left).filter(|sum| masks && sum.kind == Arithmetic::Add)?;
    [[sum.left, sum.right], [sum.right, sum.left]].into_iter().find(|&[start, _]| {
        matches!(function.as_address(start), Some((Symbol::Shared(id), 0)) if offsets[id] == 0)
    })
}

/// Folding would undo the work.
fn append(
    function: &mut Function,
    block: Block,
    kind: Arithmetic,
    args: [Value; 2],
    location: LocationId,
) -> Value {
    let op = kind.op(Class::B32, false);
    let emit = Emit { op, args: &args, results: &[Class::B32], must_fit: None, location };
    let id = function.add_instruction(emit);
    function.blocks[block].instructions.push(id);
    function.instructions[id].results[0]
}
