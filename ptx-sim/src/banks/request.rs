//! One warp's execution of one memory instruction.

use ptx_dsl_ir::{AtomicOp, Cache, Op, Space, Vector};

use super::MemoryAccess;
use crate::lanes::{self, ALL_LANES, Lanes, Mask};
use crate::program::{Action, Instruction};

/// The kind, space and bytes per lane of a load, a store or an atomic.
#[inline]
pub(super) fn describe(instruction: &Instruction) -> Option<(MemoryAccess, Space, u64)> {
    let Action::Op(op) = instruction.action else { return None };
    let (kind, space, vector, ty) = match op {
        Op::Ld { space, vector, ty, .. } => (MemoryAccess::Load, space, vector, ty),
        Op::St { space, vector, ty, .. } => (MemoryAccess::Store, space, vector, ty),
        Op::Atom { space, ty, operation: AtomicOp::Cas, .. } => {
            (MemoryAccess::CompareAndSwap, space, None, ty)
        }
        Op::Atom { space, ty, .. } | Op::Red { space, ty, .. } => {
            (MemoryAccess::Atomic, space, None, ty)
        }
        Op::AtomVector { space, vector, ty, .. } | Op::RedVector { space, vector, ty, .. } => {
            (MemoryAccess::Atomic, space, Some(vector), ty)
        }
        _ => return None,
    };
    Some((kind, space, u64::from(ty.bytes()) * u64::from(Vector::count(vector))))
}

pub(super) fn copy_kind(instruction: &Instruction) -> MemoryAccess {
    match instruction.action {
        Action::Op(Op::CpAsync { cache: Cache::Cg, .. }) | Action::CopyUnless(Cache::Cg) => {
            MemoryAccess::UncachedCopy
        }
        _ => MemoryAccess::CachedCopy,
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
    /// The same, for those of its lanes that are in a set.
    #[inline]
    pub fn only(self, lanes: Mask) -> Self {
        Self { lanes: self.lanes & lanes, ..self }
    }

    #[inline]
    pub fn first(self) -> u64 {
        self.addresses[lanes::first(self.lanes)]
    }

    /// Whether all lanes take part, each right after the one before.
    #[inline]
    pub fn is_contiguous(self) -> bool {
        let gap = |pair: &[u64]| pair[1].wrapping_sub(pair[0]) ^ self.size;
        self.lanes == ALL_LANES && self.addresses.windows(2).fold(0, |any, at| any | gap(at)) == 0
    }

    /// Whether all its lanes have one address.
    #[inline]
    pub fn is_broadcast(self) -> bool {
        let first = self.first();
        self.lanes & lanes::select(|lane| self.addresses[lane] != first) == 0
    }
}

/// A request to shared memory.
#[derive(Clone, Copy)]
pub(super) struct SharedRequest<'a> {
    pub kind: MemoryAccess,
    pub shared: Request<'a>,
    /// What a copy reads from global memory. Lanes that only write zeros are not in it.
    pub source: Option<Request<'a>>,
}
