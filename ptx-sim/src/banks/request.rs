//! One warp's execution of one memory instruction.

use ptx_ir::{Cache, Op, Space, Vector};

use crate::lanes::{self, ALL_LANES, Lanes, Mask};
use crate::program::{Action, Instruction};

/// What an instruction does with memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Operation {
    Load,
    Store,
    Atomic,
    CopyCached,
    CopyUncached,
}

/// The operation, space and bytes per lane of a load, a store or an atomic.
#[inline]
pub(super) fn describe(instruction: &Instruction) -> Option<(Operation, Space, u64)> {
    let Action::Op(op) = instruction.action else { return None };
    let (operation, space, vector, ty) = match op {
        Op::Ld { space, vector, ty, .. } => (Operation::Load, space, vector, ty),
        Op::St { space, vector, ty, .. } => (Operation::Store, space, vector, ty),
        Op::Atom { space, ty, .. } | Op::Red { space, ty, .. } => {
            (Operation::Atomic, space, None, ty)
        }
        _ => return None,
    };
    Some((operation, space, u64::from(ty.bytes()) * u64::from(Vector::count(vector))))
}

pub(super) fn copy_operation(instruction: &Instruction) -> Operation {
    match instruction.action {
        Action::Op(Op::CpAsync { cache: Cache::Cg, .. }) | Action::CopyUnless(Cache::Cg) => {
            Operation::CopyUncached
        }
        _ => Operation::CopyCached,
    }
}

/// Some lanes, each with `size` bytes at an address. The addresses of the others mean nothing.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub lanes: Mask,
    pub size: u64,
    pub addresses: &'a Lanes,
}

impl Request<'_> {
    pub fn first(self) -> u64 {
        self.addresses[lanes::first(self.lanes)]
    }

    /// Whether all lanes take part, each `stride` bytes after the one before.
    #[inline]
    pub fn has_stride(self, stride: u64) -> bool {
        let step = |pair: &[u64]| pair[1].wrapping_sub(pair[0]) ^ stride;
        self.lanes == ALL_LANES && self.addresses.windows(2).fold(0, |odd, at| odd | step(at)) == 0
    }
}
