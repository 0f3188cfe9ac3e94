//! Thin, typed functions for hardware instructions.

pub(crate) mod atomic;
pub(crate) mod atomic_vector;
pub(crate) mod barrier;
pub mod bulk;
pub mod cluster;
pub mod cp_async;
pub mod fence;
pub(crate) mod inline;
pub mod launch;
pub(crate) mod map_array;
pub(crate) mod mbarrier;
pub mod mma;
pub mod packed;
pub(crate) mod print;
pub(crate) mod reduction;
pub mod registers;
pub(crate) mod tensor_map;
pub(crate) mod thread;
pub mod tma;
mod wait;
pub mod warp;
pub mod wgmma;

use crate::Slice;
use crate::memory::{Place, Region, cells};
use crate::stage::builder::{refuse, with};
use crate::stage::carry::Leaf;
use ptx_dsl_ir::{Space, Type};

/// The memory that a reference points at, unless that is a variable.
#[track_caller]
pub(crate) fn place_of<T>(reference: &T) -> Option<Place> {
    crate::stage::frames::note_position();
    if let Some(Leaf::Memory(region)) = cells::locate(reference) {
        Some(region.place)
    } else {
        None
    }
}

/// The memory of a slice that an instruction needs in `space`.
#[track_caller]
fn region_in<T>(space: Space, slice: &Slice<T>, role: &str) -> Region {
    let name = |space| match space {
        Some(Space::Global) => "global memory",
        Some(Space::Shared) => "shared memory",
        Some(Space::SharedCluster) => "another block's shared memory",
        Some(_) => "local memory",
        None => "registers",
    };
    match slice.region() {
        Some(region) if region.place.space == space => region,
        other => {
            let found = name(other.map(|region| region.place.space));
            refuse(format!("{role} must be in {}, but it is in {found}", name(Some(space))))
        }
    }
}

/// The operand of a `wait_group`.
#[track_caller]
fn pending_groups(count: impl crate::Comptime<usize>) -> crate::stage::raw::Raw {
    match u32::try_from(count.into_host()) {
        Ok(count @ ..64) => crate::stage::raw::Raw::u32(count),
        _ => refuse("a wait can leave at most 63 groups pending"),
    }
}

/// An operand that PTX takes in a register of 16 bits, where ours have 32.
#[track_caller]
fn half_word(value: crate::Val<u16>) -> crate::stage::raw::Raw {
    let narrow = ptx_dsl_ir::Op::cvt(Type::U16, Type::U32);
    with(|builder| builder.op(narrow, Type::B16, &[value.raw()]))
}
