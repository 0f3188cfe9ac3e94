//! Copies of whole slices between global and shared memory, issued by one thread (sm_90).
//!
//! A load signals its bytes on an [`Mbarrier`]. Stores, also those of [`tma`](crate::tma), are
//! waited for in groups, by the thread that issued them.

use super::{cluster, pending_groups, region_in};
use crate::stage::builder::with;
use crate::stage::raw::Raw;
use crate::value::compare::PartialEq;
use crate::value::scalar::Integer;
use crate::{CacheHint, Comptime, Element, Mbarrier, Number, Reduction, Slice, Val, lit};
use ptx_dsl_ir::{Op, Space};

/// The two addresses and the size, all checked.
#[track_caller]
fn operands<T: Element>(destination: (Space, &Slice<T>), source: (Space, &Slice<T>)) -> [Raw; 3] {
    let mut to = region_in(destination.0, destination.1, "the destination of this bulk copy");
    let mut from = region_in(source.0, source.1, "the source of this bulk copy");
    let template = "a bulk copy needs slices of one length, but the destination has {} elements and the source {}";
    destination.1.len().eq(&source.1.len()).ensure(template, &[to.len, from.len]);
    // One side is in shared memory, so the size fits.
    let shared = if destination.0 == Space::Shared { destination.1 } else { source.1 };
    let bytes: Val<u32> = shared.size_in_bytes().cast();
    check_size(bytes);
    with(|builder| {
        builder.check_alignment(&mut to.place, 16, None, "the destination of a bulk copy");
        builder.check_alignment(&mut from.place, 16, None, "the source of a bulk copy");
        [builder.address(&to.place, 0), builder.address(&from.place, 0), bytes.raw()]
    })
}

#[track_caller]
fn check_size(bytes: Val<u32>) {
    (bytes & lit(15))
        .eq(&lit(0))
        .ensure("a bulk copy moves a multiple of 16 bytes, not {}", &[bytes.raw()]);
}

/// Appends an instruction with the hint of its side in global memory.
#[track_caller]
fn issue<T>(op: Op, args: &[Raw], global: &Slice<T>) {
    let hint = global.region().map_or(CacheHint::NONE, |region| region.place.hint());
    with(|builder| builder.hinted_effect(op, args, hint));
}

/// Starts copying from global to shared memory. Some thread must tell `barrier` to expect
/// `destination.size_in_bytes()`; the data is there once that phase has been waited for.
///
/// Fails the launch unless the lengths are equal, and both addresses and the size are multiples of
/// 16 bytes. PTX: `cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes`.
#[track_caller]
pub fn load<T: Element>(destination: &mut Slice<T>, source: &Slice<T>, barrier: Mbarrier) {
    let [to, from, bytes] = operands((Space::Shared, destination), (Space::Global, source));
    let op = Op::BulkLoad { space: Space::SharedCluster, multicast: false, hint: false };
    issue(op, &[to, from, bytes, barrier.address()], source);
}

/// [`load`] to the same place in each block of the cluster whose bit is set in `blocks`. It signals
/// `barrier` in each of them, and each must expect the bytes and have freed the destination.
/// PTX: `cp.async.bulk` with `.multicast::cluster`.
#[track_caller]
pub fn load_multicast<T: Element>(
    destination: &mut Slice<T>,
    source: &Slice<T>,
    barrier: Mbarrier,
    blocks: Val<u16>,
) {
    let [to, from, bytes] = operands((Space::Shared, destination), (Space::Global, source));
    let (op, mask) = (
        Op::BulkLoad { space: Space::SharedCluster, multicast: true, hint: false },
        cluster::checked_mask(blocks),
    );
    issue(op, &[to, from, bytes, barrier.address(), mask], source);
}

/// Starts copying from this block's shared memory to `destination` as the block with another rank
/// has it, under the same rules as [`load`]. It signals that block's `barrier`, and this block must
/// not exit or change the source until that one has waited. Ordinary stores to the source need a
/// [`fence`](crate::fence) first. PTX: `cp.async.bulk.shared::cluster.shared::cta`.
#[track_caller]
pub fn send<T: Element>(
    destination: &mut Slice<T>,
    source: &Slice<T>,
    rank: Val<usize>,
    barrier: Mbarrier,
) {
    send_by(Op::BulkSend, destination, source, rank, barrier);
}

/// Like [`send`], but combines each element with what is there. It takes 32-bit integers, and sums
/// of 64-bit ones. PTX: `cp.reduce.async.bulk.shared::cluster.shared::cta`.
#[track_caller]
pub fn send_reduce<T: Integer>(
    destination: &mut Slice<Val<T>>,
    source: &Slice<Val<T>>,
    reduction: Reduction,
    rank: Val<usize>,
    barrier: Mbarrier,
) where
    Val<T>: Element,
{
    let (operation, ty) = reduction.modifiers(T::TYPE);
    send_by(Op::BulkSendReduce { operation, ty }, destination, source, rank, barrier);
}

#[track_caller]
fn send_by<T: Element>(
    op: Op,
    destination: &Slice<T>,
    source: &Slice<T>,
    rank: Val<usize>,
    barrier: Mbarrier,
) {
    let [to, from, bytes] = operands((Space::Shared, destination), (Space::Shared, source));
    cluster::check_is_other(rank);
    let [to, barrier] = [to, barrier.address()].map(|address| cluster::map(address, rank));
    with(|builder| builder.effect(op, &[to, from, bytes, barrier]));
}

/// Starts copying from shared to global memory, under the same rules as [`load`]. Ordinary stores
/// to the source need a [`fence`](crate::fence) first.
/// PTX: `cp.async.bulk.global.shared::cta.bulk_group`.
#[track_caller]
pub fn store<T: Element>(destination: &mut Slice<T>, source: &Slice<T>) {
    let operands = operands((Space::Global, destination), (Space::Shared, source));
    issue(Op::BulkStore { hint: false }, &operands, destination);
}

/// Like [`store`], but combines each element with the one there, as a relaxed atomic. So any blocks
/// may reduce into the same elements at once. PTX: `cp.reduce.async.bulk.global.shared::cta`.
#[track_caller]
pub fn reduce<T: Element>(destination: &mut Slice<T>, source: &Slice<T>, reduction: Reduction) {
    let op = reduction.op::<T>(false);
    issue(op, &operands((Space::Global, destination), (Space::Shared, source)), destination);
}

/// Starts bringing a slice of global memory into L2. Nothing waits for it.
///
/// Fails the launch unless its address and size are multiples of 16 bytes, and the size is below
/// 4 GiB. PTX: `cp.async.bulk.prefetch.L2`.
#[track_caller]
pub fn prefetch<T: Element>(source: &Slice<T>) {
    let mut place = region_in(Space::Global, source, "the source of a bulk prefetch").place;
    let bytes = source.size_in_bytes();
    (bytes >> lit(32u32))
        .eq(&lit(0))
        .ensure("a bulk prefetch takes less than 4 GiB, not {} bytes", &[bytes.raw()]);
    let bytes: Val<u32> = bytes.cast();
    check_size(bytes);
    let from = with(|builder| {
        builder.check_alignment(&mut place, 16, None, "the source of a bulk prefetch");
        builder.address(&place, 0)
    });
    issue(Op::BulkPrefetch { hint: false }, &[from, bytes.raw()], source);
}

/// Closes this thread's open stores into a group. PTX: `cp.async.bulk.commit_group`.
#[track_caller]
pub fn commit_group() {
    with(|builder| builder.effect(Op::BulkCommitGroup, &[]));
}

/// Waits until all but the newest `pending` groups have been written, and this thread can see it.
/// PTX: `cp.async.bulk.wait_group`.
#[track_caller]
pub fn wait_writes_visible(pending: impl Comptime<usize>) {
    let pending = pending_groups(pending);
    with(|builder| builder.effect(Op::BulkWaitGroup { read: false }, &[pending]));
}

/// Waits until all but the newest `pending` groups have read their sources, which may then be
/// overwritten. Global memory may still be stale. PTX: `cp.async.bulk.wait_group.read`.
#[track_caller]
pub fn wait_sources_read(pending: impl Comptime<usize>) {
    let pending = pending_groups(pending);
    with(|builder| builder.effect(Op::BulkWaitGroup { read: true }, &[pending]));
}
