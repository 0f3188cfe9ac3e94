//! Filling one stage.

use crate::stage::builder::refuse;
use crate::{
    Carry, Element, Int, LoadMap, Loan, Mbarrier, Role, Stages, Tile, bulk, cluster, cp_async,
    device, tma,
};

/// Who fills the stages of a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Feed {
    /// One elected thread, with TMA and bulk copies (sm_90).
    Tma,
    /// Like `Tma`, but a part of a stage may go to all blocks of the cluster. Those blocks fill and
    /// release the same number of stages, and keep in step.
    Multicast,
    /// All the producing threads, with `cp.async` or ordinary stores. In a [`Ring`](crate::Ring)
    /// each may also issue bulk copies of its own, as a gather does.
    Threads,
}

/// What starts the copies into one stage, and counts their bytes.
///
/// `cp.async` and ordinary stores need not go through this: the compiler sees them.
/// Write the type as `Fill`, with no argument.
#[device]
pub struct Fill<B = Mbarrier> {
    /// Where bulk copies report, if they can.
    barrier: B,
    #[comptime]
    has_barrier: bool,
    bytes: usize,
    has_multicast: bool,
    thread: usize,
    #[comptime]
    threads: usize,
    #[comptime]
    feed: Feed,
}

const NEEDS_BARRIER: &str = "a `PrefetchRing` needs `Feed::Tma` for bulk and TMA copies";

pub(super) fn require(holds: bool, message: &str) {
    if !holds {
        refuse(message);
    }
}

/// The mask of a whole cluster.
#[device]
fn all_of(blocks: usize) -> u16 {
    u16::MAX >> (16 - blocks)
}

#[device]
impl Fill<Mbarrier> {
    pub(super) fn new(#[comptime] feed: Feed, barrier: Option<Mbarrier>, role: Role) -> Self {
        let (has_barrier, barrier) = (barrier.is_some(), barrier.unwrap_or(Carry::undefined()));
        let (thread, threads) = if host!(feed == Feed::Threads) {
            (role.thread_index(), role.threads())
        } else {
            (0, 1)
        };
        Fill { barrier, has_barrier, bytes: 0, has_multicast: false, thread, threads, feed }
    }

    /// Runs `copies` on a free stage, and gives the bytes that the barrier must still be told of.
    pub(super) fn run<S>(
        mut self,
        stages: &Stages<S>,
        index: usize,
        copies: impl FnOnce(&mut Self, &mut S),
    ) -> usize {
        let mut stage = stages.lend(index);
        copies(&mut self, &mut stage);
        if self.has_barrier && Loan::uses_cp_async(&stage) {
            cp_async::arrive(self.barrier);
        }
        if host!(self.feed == Feed::Multicast) && !self.has_multicast {
            self.keep_in_step();
        }
        stages.give_back(stage);
        self.bytes
    }

    /// A block that waited for nothing from the others could release a stage twice before they had
    /// seen it once. So each reports a byte to the others, as a multicast would.
    fn keep_in_step(&mut self) {
        #[unroll]
        for distance in 1..cluster::size() {
            let other = (cluster::rank() + distance) % cluster::size();
            self.expecting(1).in_block(other).complete_tx(1);
        }
    }

    /// This thread's index among those that fill the stage.
    pub fn thread_index(&self) -> usize {
        self.thread
    }

    /// How many threads fill the stage, a constant. Unless the feed is [`Feed::Threads`], it is 1.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Counts `bytes` more for this stage, and gives the barrier that they must be reported to. This
    /// is for copies that have no method here.
    pub fn expecting(&mut self, bytes: usize) -> Mbarrier {
        self.bytes += bytes;
        host!(require(self.has_barrier.constant(), NEEDS_BARRIER));
        self.barrier
    }

    /// Starts a [`tma::load`]. PTX: `cp.async.bulk.tensor`.
    pub fn load<T: Element, const RANK: usize>(
        &mut self,
        tile: &mut Tile<T, RANK>,
        map: &LoadMap<T, RANK>,
        coordinates: [impl Int; RANK],
    ) {
        let barrier = self.expecting(tile.size_in_bytes());
        tma::load(tile, map, coordinates, barrier);
    }

    /// Like [`load`](Self::load), for a tile that all blocks of the cluster load into this stage. Each
    /// copies an equal share of its rows for all of them, and `map` is for the
    /// [`part`](crate::TileLayout::part) that such a share is.
    ///
    /// The tile is a matrix of the tensor's last two dimensions. If the tensor has more, the map is
    /// for that part [`with_rank`](crate::TileLayout::with_rank).
    /// PTX: `cp.async.bulk.tensor` with `.multicast::cluster`.
    pub fn multicast<T: Element, const RANK: usize>(
        &mut self,
        tile: &mut Tile<T, 2>,
        map: &LoadMap<T, RANK>,
        mut coordinates: [impl Int; RANK],
    ) {
        let (blocks, [rows, columns]) = (self.start_sharing(), tile.shape());
        if blocks == 1 {
            self.load(tile.with_rank_mut(), map, coordinates);
        } else {
            let (rank, barrier) = (cluster::rank(), self.expecting(tile.size_in_bytes()));
            let share = tile.part_mut([rows.div_ceil(blocks), columns], [rank, 0]);
            let top = coordinates[RANK - 2];
            coordinates[RANK - 2] = top.wrapping_add((rank * (rows / blocks)).cast());
            tma::load_multicast(share.with_rank_mut(), map, coordinates, barrier, all_of(blocks));
        }
    }

    /// Starts a [`bulk::load`]. PTX: `cp.async.bulk`.
    pub fn load_slice<T: Element>(&mut self, destination: &mut [T], source: &[T]) {
        let barrier = self.expecting(destination.size_in_bytes());
        bulk::load(destination, source, barrier);
    }

    /// Like [`load_slice`](Self::load_slice), for a slice that all blocks of the cluster load into
    /// this stage. Each copies an equal share, a multiple of 16 bytes, for all of them.
    /// PTX: `cp.async.bulk` with `.multicast::cluster`.
    pub fn multicast_slice<T: Element>(&mut self, destination: &mut [T], source: &[T]) {
        let (blocks, length) = (self.start_sharing(), destination.len());
        if blocks == 1 {
            self.load_slice(destination, source);
        } else {
            assert!(
                source.len() == length && length % blocks == 0,
                "a multicast needs slices of one length that {blocks} blocks can share, not {length} and {}",
                source.len()
            );
            let barrier = self.expecting(destination.size_in_bytes());
            let (start, share) = (cluster::rank() * (length / blocks), length / blocks);
            let (to, from) = (&mut destination[start..][..share], &source[start..][..share]);
            bulk::load_multicast(to, from, barrier, all_of(blocks));
        }
    }

    fn start_sharing(&mut self) -> usize {
        self.has_multicast = true;
        host!(require(self.feed == Feed::Multicast, "this needs a `Ring` with `Feed::Multicast`"));
        cluster::size()
    }

    /// Starts this thread's share of a copy by `cp.async`, which all the filling threads call. Where
    /// `source` is shorter, the rest becomes zero. Both start on 16 bytes, and `destination` ends so.
    /// PTX: `cp.async.cg`.
    pub fn copy_slice<T: Element>(&self, destination: &mut [T], source: &[T]) {
        let piece = 16usize.div_ceil(size_of::<T>());
        let length = destination.len();
        for round in 0..length.div_ceil(piece * self.threads) {
            let start = (round * self.threads + self.thread) * piece;
            if start < length {
                let rest = &source[start.min(source.len())..];
                cp_async::copy_or_zero(&mut destination[start..], rest, cp_async::Size::Cg16);
            }
        }
    }
}
