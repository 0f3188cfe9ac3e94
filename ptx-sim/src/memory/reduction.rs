//! Updates of many elements at once, each of them atomic.

use ptx_dsl_ir::{AtomicOp, Type};

/// One that the instruction table has.
#[derive(Clone, Copy)]
pub(crate) struct Reduction {
    pub operation: AtomicOp,
    pub ty: Type,
    /// Whether a sum of `f32` flushes subnormals.
    pub flushes: bool,
}

impl Reduction {
    pub fn new(operation: AtomicOp, ty: Type) -> Self {
        Self { operation, ty, flushes: false }
    }

    /// Combines each element of `target` with one of `data`.
    pub fn apply(self, target: &mut [u8], data: &[u8]) {
        let Self { operation, ty, flushes } = self;
        let size = ty.bytes() as usize;
        let value =
            |bytes: &[u8]| bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
        for (old, operand) in target.chunks_exact_mut(size).zip(data.chunks_exact(size)) {
            let new = ptx_dsl_ir::bulk_update(operation, ty, flushes, value(old), value(operand));
            old.copy_from_slice(&new.expect("the table has it").to_le_bytes()[..size]);
        }
    }
}
