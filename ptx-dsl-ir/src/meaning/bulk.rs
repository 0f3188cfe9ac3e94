//! What a bulk or tensor reduction leaves in memory.

use super::{atomic_update, evaluate};
use crate::{AtomicOp, Op, Space, Type};

/// The value that a reduction stores where it finds `old`, or `None` if there is no such reduction.
///
/// The manual says that an f32 sum flushes subnormals. An H100 does so only through a tensor map
/// whose type asks for it, which is `flushes`.
pub fn bulk_update(operation: AtomicOp, ty: Type, flushes: bool, old: u64, b: u64) -> Option<u64> {
    match (operation, ty) {
        (AtomicOp::Min, Type::F16 | Type::Bf16) => evaluate(Op::min(ty), &[old, b]),
        (AtomicOp::Max, Type::F16 | Type::Bf16) => evaluate(Op::max(ty), &[old, b]),
        (AtomicOp::Add, _) => {
            evaluate(Op::Add { round: None, ftz: flushes, sat: false, ty }, &[old, b])
        }
        _ => atomic_update(operation, ty, Space::Global, old, b, 0),
    }
}
