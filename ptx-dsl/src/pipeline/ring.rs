//! A ring of stages between a producer and its consumers.

use super::cursor::{Cursor, known_below};
use super::fill::{Feed, Fill, require};
use crate::stage::builder::with;
use crate::stage::duties::DutyId;
use crate::{
    Loan, Mbarriers, Role, Stages, cluster, device, elect_one, fence, lane_index, sync_warp, target,
};

pub(super) const RING_IN_LOOP: &str =
    "a ring is made once, outside any loop: its phases run on by themselves";
const SECOND_PRODUCER: &str = "this producer would start again from the first stage: make it once, \
     outside any loop, and pass it on";
const SECOND_CONSUMER: &str = "this consumer would start again from the first stage: make it once, \
     outside any loop, and pass it on";
const NOT_FINISHED: &str = "this producer can end without `finish()`, and the block with it, while \
     its copies or the consumers' releases are on their way";
const STILL_KEPT: &str = "the stage that is kept here is not released on every path: call \
     `release_kept()` after the loop";

/// A ring of stages in shared memory, which one [`Role`] fills and another uses, in the same order.
///
/// It owns the stages, their mbarriers, the phases, the byte counts and the proxy fences. Its two
/// ends, the [`Producer`] and the [`Consumer`], keep their places from one tile of a persistent
/// kernel to the next. Every stage that is filled must be waited for and released.
///
/// ```
/// use ptx_dsl::prelude::*;
///
/// #[kernel(block = 160)]
/// fn column_sums(rows: &[f32], sums: &mut [f32]) {
///     let (adders, loader) = (Role::warps(4), Role::warps(1));
///     let ring = Ring::new(3, Feed::Tma, loader, adders, || shared_slice::<f32>(128));
///     loader.run(|| {
///         let mut producer = ring.producer();
///         for row in rows.chunks_exact(128) {
///             producer.fill(|fill, stage| fill.load_slice(stage, row));
///         }
///         producer.finish();
///     });
///     adders.run(|| {
///         let (mut consumer, mut sum) = (ring.consumer(), 0.0);
///         for _ in 0..rows.len() / 128 {
///             let stage = consumer.wait();
///             sum += stage[adders.thread_index()];
///             consumer.release(stage);
///         }
///         sums[adders.thread_index()] = sum;
///     });
/// }
///
/// column_sums().ptx(Target::Sm90)?;
/// # Ok::<(), ptx_dsl::BuildError>(())
/// ```
#[device]
pub struct Ring<S> {
    stages: Stages<S>,
    full: Mbarriers,
    empty: Mbarriers,
    producers: Role,
    consumers: Role,
    #[comptime]
    feed: Feed,
    /// How many blocks share each stage's fate.
    #[comptime]
    blocks: usize,
}

/// The end of a [`Ring`] that fills it. All threads of the producing role make the same calls.
#[device]
#[must_use = "a producer must be finished"]
pub struct Producer<'a, S> {
    ring: &'a Ring<S>,
    next: Cursor,
    #[comptime]
    finishing: DutyId,
}

/// The end of a [`Ring`] that uses its stages. All lanes of a warp make the same calls together.
#[device]
pub struct Consumer<'a, S> {
    ring: &'a Ring<S>,
    next: Cursor,
    keeps: bool,
    kept: u32,
    #[comptime]
    releasing: DutyId,
}

pub(super) fn only_once<S>(stages: &Stages<S>, complaint: &'static str) {
    let role = Role::current();
    with(|builder| builder.only_once(complaint, stages.id, role));
}

fn new_duty(complaint: &'static str) -> DutyId {
    with(|builder| builder.new_duty(complaint))
}

fn incur(duty: DutyId) {
    with(|builder| builder.incur(duty));
}

fn meet(duty: DutyId) {
    with(|builder| builder.meet(duty));
}

/// Mbarriers that findings call `ring.field`.
pub(super) fn mbarriers(field: &'static str, count: crate::Val<usize>) -> Mbarriers {
    let barriers = Mbarriers::new(count);
    with(|builder| builder.put_latest_in_field(field));
    barriers
}

#[device]
impl<S> Ring<S> {
    /// Allocates the ring, as [`Stages::new`] does with `stage`. All threads of the block call this,
    /// and wait for each other; with [`Feed::Multicast`], all threads of the cluster do.
    ///
    /// The two roles may be the same. If `consumers` is [`per_warpgroup`](Role::per_warpgroup), each
    /// stage goes to one warpgroup, and the others [`skip`](Consumer::skip) it.
    /// PTX: `mbarrier.init`, and the barrier of the block or cluster.
    pub fn new(
        #[comptime] stages: usize,
        #[comptime] feed: Feed,
        producers: Role,
        consumers: Role,
        stage: impl FnOnce() -> S,
    ) -> Self {
        let stages = Stages::new(stages, stage);
        host!(only_once(&stages, RING_IN_LOOP));
        let (full, empty) = (mbarriers("full", stages.count()), mbarriers("empty", stages.count()));
        let everyone = Role::current();
        let fillers = if host!(feed == Feed::Threads) { producers.threads() / 32 } else { 1 };
        let blocks = if host!(feed == Feed::Multicast) { cluster::size() } else { 1 };
        if everyone.thread_index() == 0 {
            #[unroll]
            for stage in 0..stages.count() {
                full[stage].init(fillers);
                empty[stage].init(blocks * consumers.threads() / 32);
            }
        }
        if blocks > 1 {
            host!(require(everyone == Role::block(), "make a multicast ring outside any role"));
            fence::mbarrier_init();
            cluster::arrive_relaxed();
            cluster::wait();
        } else {
            everyone.sync();
        }
        Ring { stages, full, empty, producers, consumers, feed, blocks }
    }

    /// The end that fills the ring. Call it once, in the producing role.
    pub fn producer(&self) -> Producer<'_, S> {
        self.producers.require_running("this ring's producer");
        host!(only_once(&self.stages, SECOND_PRODUCER));
        #[comptime]
        let finishing = new_duty(NOT_FINISHED);
        incur(finishing);
        Producer { ring: self, next: Cursor::new(self.stages.count()), finishing }
    }

    /// The end that uses the stages. Each consuming thread calls it once, in its role.
    pub fn consumer(&self) -> Consumer<'_, S> {
        self.consumers.require_running("this ring's consumer");
        host!(only_once(&self.stages, SECOND_CONSUMER));
        let next = Cursor::new(self.stages.count());
        Consumer { ring: self, next, keeps: false, kept: 0, releasing: host!(new_duty(STILL_KEPT)) }
    }

    /// Whether this warp is one that fills stages. All its lanes wait, not only the elected one, so
    /// that ptxas can keep the cursor in uniform registers.
    fn fills(&self) -> bool {
        host!(self.feed == Feed::Threads) || self.producers.warp_index() == 0
    }

    /// The first lap finds every stage free, since the phase before the first counts as complete.
    fn wait_until_free(&self, cursor: Cursor) {
        let (empty, parity) = (self.empty[cursor.stage()], cursor.parity ^ 1);
        if self.blocks > 1 && self.stages.mixes_proxies() {
            empty.wait_parity_acquiring(parity);
        } else {
            empty.wait_parity(parity);
        }
    }

    /// Makes this warp's one arrival for a stage in each block, if `is_due`.
    fn free(&self, stage: usize, is_due: bool) {
        self.stages.require_idle();
        sync_warp();
        if is_due & (lane_index() < self.blocks) {
            let (empty, rank) = (self.empty[stage], lane_index() % self.blocks);
            if self.blocks == 1 {
                empty.arrive();
            } else if self.stages.mixes_proxies() {
                empty.in_block(rank).arrive_releasing();
            } else {
                empty.in_block(rank).arrive();
            }
        }
    }
}

#[device]
impl<S> Producer<'_, S> {
    /// Waits for the next stage to be free, and has `copies` start filling it. The consumers get it
    /// when all of those have landed. `copies` runs in the threads that the [`Feed`] says.
    /// PTX: a wait on one mbarrier, the copies, and `mbarrier.arrive` with their bytes on another.
    pub fn fill(&mut self, copies: impl FnOnce(&mut Fill, &mut S)) {
        let (ring, next) = (self.ring, self.next);
        if ring.fills() {
            ring.wait_until_free(next);
            let (full, together) = (ring.full[next.stage()], host!(ring.feed == Feed::Threads));
            if together || elect_one() {
                let fill = Fill::new(host!(ring.feed), Some(full), ring.producers);
                let bytes = fill.run(&ring.stages, next.stage(), copies);
                // The bytes may land before they are expected: the arrival holds the phase open.
                if together {
                    if host!(target().has_tma()) && bytes != 0 {
                        full.expect_tx(bytes);
                    }
                    sync_warp();
                    if lane_index() == 0 {
                        full.arrive();
                    }
                } else {
                    full.arrive_expect_tx(bytes);
                }
            }
        }
        self.next.advance();
    }

    /// Waits until every stage has been released, so that nothing is on its way to or from this block
    /// when it exits. The build fails if a path leaves this out.
    /// PTX: [`wait_parity`](crate::Mbarrier::wait_parity) for each stage.
    pub fn finish(self) {
        let (ring, mut next) = (self.ring, self.next);
        if ring.fills() {
            for _ in 0..ring.stages.count() {
                ring.wait_until_free(next);
                next.advance();
            }
        }
        host!(meet(self.finishing));
    }
}

#[device]
impl<S> Consumer<'_, S> {
    /// Waits for the next stage to be full. The build fails unless every path releases it.
    /// PTX: that of [`wait_parity`](crate::Mbarrier::wait_parity).
    pub fn wait(&mut self) -> Loan<S> {
        let next = self.next;
        self.ring.full[next.stage()].wait_parity(next.parity);
        self.next.advance();
        self.ring.stages.lend(next.stage())
    }

    /// Lets the producer fill the stage again, once every consuming warp has done the same. The build
    /// fails if a `wgmma` may still be reading it.
    /// PTX: `bar.warp.sync`, and one `mbarrier.arrive` for each warp and block.
    pub fn release(&self, stage: Loan<S>) {
        let index = Loan::index(&stage);
        self.ring.stages.give_back(stage);
        self.ring.free(index, true);
    }

    /// Keeps a stage that a `wgmma` is still reading, and releases the one that was kept before. So a
    /// loop keeps one product in flight; [`release_kept`](Self::release_kept) follows it.
    /// PTX: as for [`release`](Self::release).
    pub fn release_later(&mut self, stage: Loan<S>) {
        self.release_kept();
        self.kept = Loan::index(&stage) as u32;
        self.keeps = true;
        self.ring.stages.give_back(stage);
        host!(incur(self.releasing));
    }

    /// Releases the stage that [`release_later`](Self::release_later) kept, if there is one.
    /// PTX: as for [`release`](Self::release).
    pub fn release_kept(&mut self) {
        let kept = known_below(self.kept, self.ring.stages.count() as u32);
        self.ring.free(kept as usize, self.keeps);
        self.keeps = false;
        host!(meet(self.releasing));
    }

    /// Passes over stages that another warpgroup takes. A wait tells only two laps apart, so before
    /// the next one a barrier must show that the other warpgroup has waited for all of these.
    pub fn skip(&mut self, stages: usize) {
        self.next.skip(stages);
    }
}
