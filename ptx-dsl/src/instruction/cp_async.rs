//! Per-thread copies of 4, 8 or 16 bytes from global to shared memory (sm_80).
//!
//! The data is there once a wait has covered the copy, and only for the thread that waited: other
//! threads need a barrier after that.

use super::{pending_groups, region_in};
use crate::memory::Region;
use crate::stage::builder::{refuse, with};
use crate::stage::raw::Raw;
use crate::value::compare::{PartialEq, PartialOrd};
use crate::value::option::Option as Maybe;
use crate::{Comptime, Element, Int, Mbarrier, Number, Slice, Val, lit};
use ptx_dsl_ir::{Cache, Op, Space};

pub use crate::tiles::fill::{gather_rows, load_tile};

/// The size of a copy, and where it is cached on the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Size {
    /// 4 bytes, cached in L1 and L2: `cp.async.ca`.
    Ca4,
    /// 8 bytes, cached in L1 and L2: `cp.async.ca`.
    Ca8,
    /// 16 bytes, cached in L1 and L2: `cp.async.ca`.
    Ca16,
    /// 16 bytes, cached in L2 only: `cp.async.cg`. The choice for data that is read once.
    Cg16,
}

impl Size {
    /// The number of bytes.
    pub const fn bytes(self) -> usize {
        match self {
            Self::Ca4 => 4,
            Self::Ca8 => 8,
            Self::Ca16 | Self::Cg16 => 16,
        }
    }
}

/// Starts copying the first bytes of `source` to the start of `destination`.
///
/// Fails the launch if either is shorter than the copy, or not aligned to its size.
/// PTX: `cp.async.ca` or `cp.async.cg`.
#[track_caller]
pub fn copy<T: Element>(destination: &mut Slice<T>, source: &Slice<T>, size: Size) {
    issue(destination, source, size, Zeros::Never);
}

/// Like [`copy`], but where `source` is shorter than the copy, or empty, the rest becomes zero.
/// PTX: `cp.async.ca` or `cp.async.cg`, with a source size.
#[track_caller]
pub fn copy_or_zero<T: Element>(destination: &mut Slice<T>, source: &Slice<T>, size: Size) {
    issue(destination, source, size, Zeros::PastTheEnd);
}

/// Like [`copy`], but with no `source` it writes zeros. That takes fewer instructions than [`copy_or_zero`].
#[track_caller]
pub(crate) fn copy_if_some<T: Element>(
    destination: &mut Slice<T>,
    source: Maybe<&Slice<T>>,
    size: Size,
) {
    issue(destination, source.value, size, Zeros::If(!source.is_some));
}

/// When a copy writes zeros instead of reading.
#[derive(Clone, Copy)]
enum Zeros {
    Never,
    PastTheEnd,
    If(Val<bool>),
}

#[track_caller]
fn issue<T: Element>(destination: &Slice<T>, source: &Slice<T>, size: Size, zeros: Zeros) {
    let (bytes, element) = (size.bytes(), T::shape().bytes() as usize);
    if !bytes.is_multiple_of(element) {
        refuse(format!(
            "a copy of {bytes} bytes is not a whole number of elements of {element} bytes"
        ));
    }
    let count = lit(bytes / element);
    let check_length = |slice: &Slice<T>, role: &str| {
        let template =
            format!("the {role} of `cp.async` needs {} elements, but has {{}}", bytes / element);
        slice.len().ge(&count).ensure(&template, &[slice.len().raw()]);
    };
    let Region { place: mut to, .. } =
        region_in(Space::Shared, destination, "the destination of `cp.async`");
    let Region { place: mut from, .. } =
        region_in(Space::Global, source, "the source of `cp.async`");
    crate::stage::frames::note_position();
    check_length(destination, "destination");
    if !matches!(zeros, Zeros::PastTheEnd) {
        check_length(source, "source");
    }
    let (operand, reads_nothing) = match zeros {
        Zeros::Never => (None, None),
        Zeros::PastTheEnd => {
            let read = source.len().min(count).cast::<Val<u32>>().wrapping_mul(lit(element as u32));
            (Some(read.raw()), Some(read.eq(&lit(0)).raw()))
        }
        Zeros::If(is_missing) => (Some(is_missing.raw()), Some(is_missing.raw())),
    };
    let hint = from.hint();
    let (to, from) = with(|builder| {
        builder.check_alignment(&mut to, bytes as u32, None, "the destination of `cp.async`");
        builder.check_alignment(&mut from, bytes as u32, reads_nothing, "the source of `cp.async`");
        (builder.address(&to, 0), Val::<u64>::from_raw(builder.address(&from, 0)))
    });
    // The hardware wants an aligned address even when it reads nothing there.
    let from = if operand.is_some() { from & lit(!(bytes as u64 - 1)) } else { from };
    let args: Vec<Raw> =
        [to, from.raw(), Raw::u32(bytes as u32)].into_iter().chain(operand).collect();
    let cache = if size == Size::Cg16 { Cache::Cg } else { Cache::Ca };
    with(|builder| {
        builder.hinted_effect(Op::CpAsync { cache, hint: false, prefetch: None }, &args, hint)
    });
}

/// Closes this thread's open copies into a group, which may be empty. PTX: `cp.async.commit_group`.
#[track_caller]
pub fn commit_group() {
    with(|builder| builder.effect(Op::CpAsyncCommitGroup, &[]));
}

/// Waits until at most the newest `pending` groups of this thread are unfinished.
/// PTX: `cp.async.wait_group`.
#[track_caller]
pub fn wait_group(pending: impl Comptime<usize>) {
    let pending = pending_groups(pending);
    with(|builder| builder.effect(Op::CpAsyncWaitGroup, &[pending]));
}

/// Waits for all copies of this thread, committed or not. PTX: `cp.async.wait_all`.
#[track_caller]
pub fn wait_all() {
    with(|builder| builder.effect(Op::CpAsyncWaitAll, &[]));
}

/// Holds the barrier's phase open until this thread's earlier copies have landed. It is not one of
/// the arrivals that `init` counts, so call it before the thread's own `arrive`.
/// PTX: `cp.async.mbarrier.arrive`.
#[track_caller]
pub fn arrive(barrier: Mbarrier) {
    with(|builder| {
        builder.effect(
            Op::CpAsyncMbarrierArrive { noinc: false, space: Space::Shared },
            &[barrier.address()],
        )
    });
}

/// Arrives when this thread's earlier copies have landed, as one of the arrivals that `init`
/// counts. It does not release the thread's ordinary stores. PTX: `cp.async.mbarrier.arrive.noinc`.
#[track_caller]
pub fn arrive_noinc(barrier: Mbarrier) {
    with(|builder| {
        builder.effect(
            Op::CpAsyncMbarrierArrive { noinc: true, space: Space::Shared },
            &[barrier.address()],
        )
    });
}
