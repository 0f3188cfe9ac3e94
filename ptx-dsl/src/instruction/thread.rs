//! Where a thread is, and the barriers of its block and warp.

use crate::stage::builder::{refuse, with};
use crate::stage::raw::Raw;
use crate::value::compare::PartialEq;
use crate::{Int, Number, Target, Val, lit};
use ptx_dsl_ir::{Axis, BarrierReduction, Op, Special, Type};

pub(crate) const ALL_LANES: Raw = Raw::u32(u32::MAX);

#[track_caller]
pub(crate) fn special(special: Special) -> Val<u32> {
    Val::from_raw(with(|builder| builder.special(special)))
}

macro_rules! positions {
    ($($what:literal, $x:ident $y:ident $z:ident, |$axis:ident| $value:expr;)*) => {$(
        positions!($what, "x", $x, X, |$axis| $value);
        positions!($what, "y", $y, Y, |$axis| $value);
        positions!($what, "z", $z, Z, |$axis| $value);
    )*};
    ($what:literal, $letter:literal, $name:ident, $variant:ident, |$axis:ident| $value:expr) => {
        #[doc = concat!($what, ", along ", $letter, ".")]
        #[track_caller]
        pub fn $name() -> Val<usize> {
            let $axis = Axis::$variant;
            $value
        }
    };
}

#[track_caller]
fn index(register: Special) -> Val<usize> {
    special(register).cast()
}

positions! {
    "This thread's index in its block (`%tid`)", thread_index thread_index_y thread_index_z,
        |axis| index(Special::Tid(axis));
    "This block's index in the grid (`%ctaid`)", block_index block_index_y block_index_z,
        |axis| index(Special::Ctaid(axis));
    "The number of threads in a block, a comptime value", block_size block_size_y block_size_z,
        |axis| index(Special::Ntid(axis));
    "The number of blocks in the grid (`%nctaid`)", block_count block_count_y block_count_z,
        |axis| index(Special::Nctaid(axis));
    "This thread's index in the grid (from `%ctaid` and `%tid`)", global_index global_index_y global_index_z,
        |axis| index(Special::Ctaid(axis)).wrapping_mul(index(Special::Ntid(axis))).wrapping_add(index(Special::Tid(axis)));
    "The number of threads in the grid (from `%nctaid`)", global_size global_size_y global_size_z,
        |axis| index(Special::Nctaid(axis)).wrapping_mul(index(Special::Ntid(axis)));
}

/// This thread's index in its block, counting through all three dimensions, x fastest.
/// PTX: from `%tid`.
#[track_caller]
pub fn thread_rank() -> Val<usize> {
    let inner = |rank: Val<u32>, axis| {
        rank.wrapping_mul(special(Special::Ntid(axis))).wrapping_add(special(Special::Tid(axis)))
    };
    [Axis::Y, Axis::X].into_iter().fold(special(Special::Tid(Axis::Z)), inner).cast()
}

/// This thread's index in its warp, from 0 to 31. PTX: from `%tid`.
#[track_caller]
pub fn lane_index() -> Val<usize> {
    thread_rank() % lit(32)
}

/// The index of this thread's warp in the block. PTX: from `%tid`.
#[track_caller]
pub fn warp_index() -> Val<usize> {
    thread_rank() / lit(32)
}

/// Like [`warp_index`], but ptxas knows that all lanes agree on it. So what follows from it can live
/// in uniform registers, as the operands of TMA and `wgmma` must. PTX: one `shfl.sync` at the start.
#[track_caller]
pub fn uniform_warp_index() -> Val<usize> {
    if let Some(known) = with(|builder| builder.warps.uniform_index) {
        return Val::from_raw(known);
    }
    // Before anything else, all lanes are still there and together.
    let (resume, later) = with(|builder| {
        let entry = builder.function.entry();
        let later = std::mem::take(&mut builder.function.blocks[entry].instructions);
        (std::mem::replace(&mut builder.block, entry), later)
    });
    let warp = super::warp::shuffle(warp_index().cast::<Val<u32>>(), lit(0));
    let last = (block_threads() as u64 - 1) / 32;
    with(|builder| builder.assume_range(warp.raw(), 0, last));
    let warp: Val<usize> = warp.cast();
    with(|builder| {
        builder.function.blocks[builder.block].instructions.extend(later);
        (builder.block, builder.warps.uniform_index) = (resume, Some(warp.raw()));
    });
    warp
}

/// The index of this thread's warpgroup of four warps in the block, as uniform as
/// [`uniform_warp_index`]. PTX: one `shfl.sync` at the start.
#[track_caller]
pub fn warpgroup_index() -> Val<usize> {
    uniform_warp_index() / lit(4)
}

/// The threads of a block, in all dimensions.
#[track_caller]
pub(crate) fn block_threads() -> usize {
    with(|builder| builder.function.block_shape.iter().product::<u32>() as usize)
}

/// The number of the block's own barrier.
#[track_caller]
fn block_barrier() -> Raw {
    if with(|builder| builder.warps.running.is_some()) {
        refuse(
            "this barrier is for the whole block, but only one role gets here: use the role's \
             `sync()`, or a `NamedBarrier` between roles",
        );
    }
    Raw::u32(0)
}

/// The target that the kernel is being built for. Ask it in `host!` or `#[comptime] let`, as in
/// `if host!(target().has_tma())`.
pub fn target() -> Target {
    with(|builder| builder.target)
}

/// Waits for all threads of the block, and orders their memory accesses. It completes no
/// asynchronous copy. PTX: `barrier.sync.aligned 0`.
#[track_caller]
pub fn sync_threads() {
    let barrier = block_barrier();
    with(|builder| builder.effect(Op::BarSync { aligned: true }, &[barrier]));
}

/// [`sync_threads`], giving the number of threads in which the condition holds.
/// PTX: `barrier.red.popc`.
#[track_caller]
pub fn sync_threads_count(condition: Val<bool>) -> Val<usize> {
    let op = Op::BarRed { reduction: BarrierReduction::Popc, aligned: true, ty: Type::U32 };
    Val::<u32>::compute(op, &[block_barrier(), condition.raw()]).cast()
}

/// [`sync_threads`], giving whether the condition holds in any thread. PTX: `barrier.red.or`.
#[track_caller]
pub fn sync_threads_any(condition: Val<bool>) -> Val<bool> {
    let op = Op::BarRed { reduction: BarrierReduction::Or, aligned: true, ty: Type::Pred };
    Val::compute(op, &[block_barrier(), condition.raw()])
}

/// [`sync_threads`], giving whether the condition holds in every thread.
/// PTX: `barrier.red.or` of the negation.
#[track_caller]
pub fn sync_threads_all(condition: Val<bool>) -> Val<bool> {
    !sync_threads_any(!condition)
}

/// Waits for all lanes of the warp, and orders their memory accesses. PTX: `bar.warp.sync`.
#[track_caller]
pub fn sync_warp() {
    with(|builder| builder.effect(Op::BarWarpSync, &[ALL_LANES]));
}

/// True in one lane of the warp, always the same. All lanes must call it together.
///
/// Bulk copies are cheapest when issued under this. PTX: `elect.sync`, or before sm_90 a test for
/// lane 0.
#[track_caller]
pub fn elect_one() -> Val<bool> {
    if !target().includes(Target::Sm90) {
        return lane_index().eq(&lit(0));
    }
    Val::from_raw(with(|builder| {
        builder.emit(Op::Elect, &[ALL_LANES], &[Type::U32, Type::Pred], None)[1]
    }))
}
