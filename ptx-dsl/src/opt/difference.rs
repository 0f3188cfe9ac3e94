//! Narrows the 64-bit differences of small numbers, which ranges cannot: `x - 2` may wrap, but it
//! is then too large in 32 bits just as in 64.

use crate::ssa::{Arithmetic, Class, Folder, InstructionId, Kind, Value};
use ptx_dsl_ir::{Op, Type};

pub(super) fn narrow(folder: &mut Folder<'_>, id: InstructionId) -> Option<Value> {
    let instruction = folder.function.instructions[id].clone();
    match (instruction.kind, &instruction.args[..]) {
        (Kind::Op(Op::Setp { compare, combine: None, ty: Type::U64, .. }), &[a, b]) => {
            let (a, b) = match (low_half(folder, a), low_half(folder, b)) {
                (Some(a), None) if is_small(folder, b) => (a, folder.resize(b, Class::B32)),
                (None, Some(b)) if is_small(folder, a) => (folder.resize(a, Class::B32), b),
                _ => return None,
            };
            Some(folder.compare(compare, a, b))
        }
        (Kind::Op(op), &[wide]) if op == Op::cvt(Type::U32, Type::U64) => low_half(folder, wide),
        _ => None,
    }
}

fn is_small(folder: &Folder<'_>, value: Value) -> bool {
    folder.facts(value).fits(Type::S32)
}

/// The low half of a difference that is above `-2³¹` and below `2³²`. It is not small if that is
/// negative, and is that otherwise.
fn low_half(folder: &mut Folder<'_>, value: Value) -> Option<Value> {
    let difference = folder.function.as_binary(value).filter(|b| b.kind == Arithmetic::Sub)?;
    let [left, right] = [difference.left, difference.right];
    (folder.facts(left).fits(Type::U32) && is_small(folder, right)).then(|| {
        let [left, right] = [left, right].map(|side| folder.resize(side, Class::B32));
        folder.binary(Arithmetic::Sub, false, left, right)
    })
}
