//! The blocks of a cluster (sm_90): they run at the same time, and can reach each other's shared
//! memory.
//!
//! `#[kernel(cluster = ..)]` gives the shape. Without it each block is a cluster of its own, and the
//! functions that only tell positions work on every target.
//!
//! A block's shared memory exists only while the block runs. So call [`sync`] before the first
//! access to another block, and again before exiting.

use super::mbarrier::{checked_count, handle};
use super::region_in;
use super::thread::special;
use crate::memory::{Place, Region};
use crate::stage::builder::{refuse, with};
use crate::stage::carry::{Leaf, Saved};
use crate::stage::raw::Raw;
use crate::value::compare::{PartialEq, PartialOrd};
use crate::value::scalar::Integer;
use crate::{Array, Element, Int, Mbarrier, Number, Reduction, Slice, Val, lit};
use ptx_dsl_ir::{Axis, Op, Scope, Semantics, Space, Special, Type};

pub use crate::collective::cluster::{exclusive_scan, reduce, scan};

fn extents() -> [usize; 3] {
    with(|builder| builder.options.cluster_shape().map(|extent| extent as usize))
}

/// The blocks of a cluster along x, y and z, which are comptime values.
///
/// ```
/// use ptx_dsl::prelude::*;
///
/// #[kernel(block = 32, cluster = (4, 2))]
/// fn wide() {
///     let [x, y, z] = cluster::shape();
///     host!(assert_eq!([x, y, z].map(|extent| extent.constant()), [4, 2, 1]));
/// }
///
/// wide().ptx(Target::Sm90)?;
/// # Ok::<(), ptx_dsl::BuildError>(())
/// ```
pub fn shape() -> Array<Val<usize>, 3> {
    Array(extents().map(lit))
}

/// The number of blocks in a cluster, a comptime value.
pub fn size() -> Val<usize> {
    lit(extents().iter().product::<usize>())
}

#[track_caller]
fn along(
    register: fn(Axis) -> Special,
    change: fn(Val<u32>, Val<u32>) -> Val<u32>,
) -> [Val<usize>; 3] {
    let shape = extents();
    Axis::ALL.map(|axis| change(special(register(axis)), lit(shape[axis as usize] as u32)).cast())
}

#[track_caller]
fn flatten([x, y, z]: [Val<usize>; 3], [width, height, _]: [Val<usize>; 3]) -> Val<usize> {
    z.wrapping_mul(height).wrapping_add(y).wrapping_mul(width).wrapping_add(x)
}

/// This block's index in its cluster, along x, y and z. PTX: from `%ctaid`.
#[track_caller]
pub fn position() -> Array<Val<usize>, 3> {
    Array(along(Special::Ctaid, |index, extent| index % extent))
}

/// This block's index in its cluster, counting through all three dimensions, x fastest.
/// PTX: from `%ctaid`.
#[track_caller]
pub fn rank() -> Val<usize> {
    flatten(position().0, shape().0)
}

#[track_caller]
fn counts() -> [Val<usize>; 3] {
    along(Special::Nctaid, |count, extent| count / extent)
}

/// This cluster's index in the grid, counting through all three dimensions, x fastest.
/// PTX: from `%ctaid` and `%nctaid`.
#[track_caller]
pub fn index() -> Val<usize> {
    flatten(along(Special::Ctaid, |index, extent| index / extent), counts())
}

/// The number of clusters in the grid. PTX: from `%nctaid`.
#[track_caller]
pub fn count() -> Val<usize> {
    let [x, y, z] = counts();
    x.wrapping_mul(y).wrapping_mul(z)
}

/// Waits for all threads of the cluster, and orders their memory accesses.
/// PTX: `barrier.cluster.arrive` and `barrier.cluster.wait`.
#[track_caller]
pub fn sync() {
    arrive();
    wait();
}

/// The first half of [`sync`]: releases this thread's accesses. A whole warp calls it, once for each
/// [`wait`]. PTX: `barrier.cluster.arrive`.
#[track_caller]
pub fn arrive() {
    with(|builder| builder.effect(Op::ClusterArrive { semantics: None, aligned: true }, &[]));
}

/// [`arrive`] without the release, which is much cheaper. It is enough to say that a block has
/// started or may exit and, after [`fence::mbarrier_init`](crate::fence::mbarrier_init), to publish
/// mbarriers. PTX: `barrier.cluster.arrive.relaxed`.
#[track_caller]
pub fn arrive_relaxed() {
    let op = Op::ClusterArrive { semantics: Some(Semantics::Relaxed), aligned: true };
    with(|builder| builder.effect(op, &[]));
}

/// The second half of [`sync`]: waits until all live threads of the cluster have arrived.
/// PTX: `barrier.cluster.wait`.
#[track_caller]
pub fn wait() {
    with(|builder| builder.effect(Op::ClusterWait { semantics: None, aligned: true }, &[]));
}

/// The address in the block with this rank. Fails the launch if there is none.
#[track_caller]
pub(super) fn map(address: Raw, rank: Val<usize>) -> Raw {
    let template = format!("the cluster has {} blocks, but the rank is {{}}", size().constant());
    rank.lt(&size()).ensure(&template, &[rank.raw()]);
    let (op, rank) =
        (Op::Mapa { space: Space::SharedCluster, ty: Type::U32 }, rank.cast::<Val<u32>>());
    with(|builder| builder.op(op, Type::U32, &[address, rank.raw()]))
}

#[track_caller]
fn in_block(place: Place, rank: Val<usize>) -> Place {
    Place { space: Space::SharedCluster, base: map(place.base, rank), ..place }
}

#[track_caller]
fn peer_slice<'a, T: Element>(slice: &Slice<T>, rank: Val<usize>) -> &'a mut Slice<T> {
    let Region { place, len } = region_in(Space::Shared, slice, "what another block has too");
    Slice::handle(Some(Region { place: in_block(place, rank), len }))
}

/// The same part of shared memory, in the block with this rank. PTX: `mapa`.
#[track_caller]
pub fn peer<T: Element>(slice: &Slice<T>, rank: Val<usize>) -> &Slice<T> {
    peer_slice(slice, rank)
}

/// Like [`peer`], for writing and for atomics. PTX: `mapa`.
#[track_caller]
pub fn peer_mut<T: Element>(slice: &mut Slice<T>, rank: Val<usize>) -> &mut Slice<T> {
    peer_slice(slice, rank)
}

/// Fails the launch if the rank is this block's own.
#[track_caller]
pub(super) fn check_is_other(other: Val<usize>) {
    other
        .ne(&rank())
        .ensure("this must go to another block, but {} is this one's rank", &[other.raw()]);
}

/// The place that a reference has in another block, and that block's `barrier`.
#[track_caller]
fn addressee<T>(destination: &T, rank: Val<usize>, barrier: Mbarrier) -> (Place, Raw) {
    if size().constant() == 1 {
        refuse("sending needs a cluster of two blocks or more: add `cluster = ..` to `#[kernel]`");
    }
    let Some(place) = super::place_of(destination).filter(|place| place.space == Space::Shared)
    else {
        refuse("the destination of a send must be in shared memory");
    };
    (in_block(place, rank), map(barrier.address(), rank))
}

/// Starts storing `value` to `destination` as the block with this rank has it, and reports the bytes
/// to that block's `barrier`, which must expect them. It needs no fence and no release.
///
/// `T` consists of 32-bit and 64-bit words. PTX: `st.async`.
#[track_caller]
pub fn send<T: Element>(destination: &mut T, value: T, rank: Val<usize>, barrier: Mbarrier) {
    let (place, barrier) = addressee(destination, rank, barrier);
    let scalar = |leaf| if let Leaf::Value(raw) = leaf { Some(raw) } else { None };
    let values: Vec<Raw> = Saved::of(&value).into_iter().filter_map(scalar).collect();
    with(|builder| {
        builder.store_by(&place, 0, &values, |builder, vector, ty, args| {
            if ty.bytes() < 4 {
                builder.refuse("a send moves whole, aligned words of 32 or 64 bits");
            }
            let op = Op::StAsync { weak: false, space: Space::SharedCluster, vector, ty };
            builder.effect(op, &[args, &[barrier]].concat());
        });
    });
}

/// Like [`send`], but combines `value` with what the block with another rank has there.
///
/// It takes 32-bit integers, and sums of 64-bit ones. PTX: `red.async`.
#[track_caller]
pub fn send_reduce<T: Integer>(
    destination: &mut Val<T>,
    value: Val<T>,
    reduction: Reduction,
    rank: Val<usize>,
    barrier: Mbarrier,
) {
    let (place, barrier) = addressee(destination, rank, barrier);
    check_is_other(rank);
    let (operation, ty) = reduction.modifiers(T::TYPE);
    with(|builder| {
        let args = [builder.address(&place, 0), value.raw(), barrier];
        builder.effect(Op::RedAsync { space: Space::SharedCluster, operation, ty }, &args);
    });
}

handle! {
    /// An [`Mbarrier`] of a block of the cluster, from [`Mbarrier::in_block`]. Only its own block can
    /// wait on it.
    RemoteMbarrier(u32)
}

impl Mbarrier {
    /// This mbarrier as the block with this rank has it (sm_90). That block must have initialised
    /// it, with the cluster's barrier after that. PTX: `mapa`.
    #[track_caller]
    pub fn in_block(self, rank: Val<usize>) -> RemoteMbarrier {
        RemoteMbarrier(Val::from_raw(map(self.address(), rank)))
    }
}

impl RemoteMbarrier {
    #[track_caller]
    fn signal(self, scope: Option<Scope>, bytes: Option<Raw>) {
        let op = Op::MbarrierArrive {
            expect_tx: bytes.is_some(),
            no_complete: false,
            semantics: scope.map(|_| Semantics::Release),
            scope,
            space: Space::SharedCluster,
        };
        let args: Vec<Raw> = [self.0.raw()].into_iter().chain(bytes).collect();
        with(|builder| builder.effect(op, &args));
    }

    /// Arrives, but shows the other block none of this thread's ordinary accesses. That is enough to
    /// free what only `wgmma` or a bulk copy has read. PTX: `mbarrier.arrive.shared::cluster`.
    #[track_caller]
    pub fn arrive(self) {
        self.signal(None, None);
    }

    /// Arrives, and releases this thread's accesses to those who wait with
    /// [`Mbarrier::wait_parity_acquiring`]. It costs a GPU-wide memory barrier.
    /// PTX: `mbarrier.arrive.release.cluster`.
    #[track_caller]
    pub fn arrive_releasing(self) {
        self.signal(Some(Scope::Cluster), None);
    }

    /// [`arrive`](Self::arrive), and makes the phase wait for `bytes` more bytes.
    /// PTX: `mbarrier.arrive.expect_tx.shared::cluster`.
    #[track_caller]
    pub fn arrive_expect_tx(self, bytes: Val<usize>) {
        self.signal(None, Some(checked_count(bytes, 0, "the bytes that an mbarrier expects")));
    }

    /// Reports bytes as landed, though none were sent.
    #[track_caller]
    pub(crate) fn complete_tx(self, bytes: Val<u32>) {
        let (semantics, scope) = (Some(Semantics::Relaxed), Some(Scope::Cluster));
        let op = Op::MbarrierCompleteTx { semantics, scope, space: Space::SharedCluster };
        with(|builder| builder.effect(op, &[self.0.raw(), bytes.raw()]));
    }
}

/// A multicast's mask as an operand. Fails the launch unless its blocks exist.
#[track_caller]
pub(super) fn checked_mask(blocks: Val<u16>) -> Raw {
    let size = size().constant();
    let template = format!("the cluster has {size} blocks, but the multicast mask is {{}}");
    blocks.cast::<Val<u32>>().lt(&lit(1 << size)).ensure(&template, &[blocks.raw()]);
    super::half_word(blocks)
}
