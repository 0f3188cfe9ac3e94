//! What `atom` and `red` leave in memory.

use super::evaluate;
use crate::{AtomicOp, Op, Space, Type};

/// The value that `atom` or `red` stores where it finds `old`, or `None` if PTX has no such atomic.
///
/// `c` matters only to `cas`. `space` is the memory that the address reaches, once a generic one is
/// resolved: an f32 sum flushes subnormals in global memory alone.
pub fn atomic_update(
    operation: AtomicOp,
    ty: Type,
    space: Space,
    old: u64,
    b: u64,
    c: u64,
) -> Option<u64> {
    // Only the vector forms take the least or the greatest of floats.
    let is_extreme = matches!(operation, AtomicOp::Min | AtomicOp::Max);
    let in_vectors =
        is_extreme && matches!(ty, Type::F16 | Type::F16x2 | Type::Bf16 | Type::Bf16x2);
    if !in_vectors && Op::atom(Space::Generic, operation, ty).form().illegal.is_some() {
        return None;
    }
    let [old, b, c] = [old, b, c].map(|bits| bits & ty.mask());
    let op = match operation {
        AtomicOp::Add => {
            Op::Add { round: None, ftz: ty == Type::F32 && space == Space::Global, sat: false, ty }
        }
        AtomicOp::Min => Op::min(ty),
        AtomicOp::Max => Op::max(ty),
        AtomicOp::And => Op::And { ty },
        AtomicOp::Or => Op::Or { ty },
        AtomicOp::Xor => Op::Xor { ty },
        AtomicOp::Inc => return Some(if old >= b { 0 } else { old + 1 }),
        AtomicOp::Dec => return Some(if old == 0 || old > b { b } else { old - 1 }),
        AtomicOp::Exch => return Some(b),
        AtomicOp::Cas => return Some(if old == b { c } else { old }),
    };
    evaluate(op, &[old, b])
}
