//! A ring that its consumers fill themselves, some steps ahead.

use super::cursor::Cursor;
use super::fill::{Feed, Fill, require};
use super::ring::{RING_IN_LOOP, mbarriers, only_once};
use crate::{Mbarriers, Role, Stages, cp_async, device};

/// A ring of stages with no producer: the threads that use a stage also start the copies for one
/// that is `depth` steps ahead. They meet at one barrier in each step.
///
/// With [`Feed::Threads`] it needs only sm_80, and no mbarrier.
///
/// ```
/// use ptx_dsl::prelude::*;
///
/// #[kernel(block = 128)]
/// fn column_sums(rows: &[f32], sums: &mut [f32]) {
///     let mut ring = PrefetchRing::new(3, 2, Feed::Threads, || shared_slice::<f32>(128));
///     sums[thread_index()] = ring.fold(
///         rows.len().div_ceil(128),
///         0.0,
///         |fill, stage, step| fill.copy_slice(stage, &rows[step * 128..]),
///         |sum, stage, _| sum + stage[thread_index()],
///     );
/// }
///
/// column_sums().ptx(Target::Sm80)?;
/// # Ok::<(), ptx_dsl::BuildError>(())
/// ```
#[device]
pub struct PrefetchRing<S> {
    stages: Stages<S>,
    /// There are none for `Feed::Threads`.
    full: Mbarriers,
    /// The next stage to be used. Between folds it is also the next to be filled.
    next: Cursor,
    role: Role,
    #[comptime]
    depth: usize,
    #[comptime]
    feed: Feed,
}

#[device]
impl<S> PrefetchRing<S> {
    /// Allocates the ring, as [`Stages::new`] does with `stage`, for the [current](Role::current)
    /// role. `depth` is at most `stages - 1`, or `stages - 2` to keep a `wgmma` in flight.
    /// PTX: `mbarrier.init` for [`Feed::Tma`].
    pub fn new(
        #[comptime] stages: usize,
        #[comptime] depth: usize,
        #[comptime] feed: Feed,
        stage: impl FnOnce() -> S,
    ) -> Self {
        host!({
            let rule =
                format!("the depth of a ring of {stages} stages is in 1..{stages}, not {depth}");
            require((1..stages).contains(&depth), &rule);
            require(feed != Feed::Multicast, "multicast needs a `Ring`, with a producer");
        });
        let (stages, role) = (Stages::new(stages, stage), Role::current());
        let full = mbarriers("full", if host!(feed == Feed::Tma) { stages.count() } else { 0 });
        if host!(feed == Feed::Tma) {
            host!(only_once(&stages, RING_IN_LOOP));
            // That thread also starts the copies, and the others wait only after a step's barrier.
            if role.elect_one() {
                #[unroll]
                for stage in 0..stages.count() {
                    full[stage].init(1);
                }
            }
        }
        let next = Cursor::new(stages.count());
        PrefetchRing { stages, full, next, role, depth, feed }
    }

    /// Runs `steps` steps, which may be none. For each, `copies` starts filling a stage, in the threads
    /// that the [`Feed`] says, and later `combine` uses it, in all of them. Both get the step's number.
    ///
    /// All threads of the role call this with the same `steps`, as often as they like.
    /// PTX: in each step a barrier, and `cp.async.wait_group` or a wait on an mbarrier.
    pub fn fold<A>(
        &mut self,
        steps: usize,
        initial: A,
        copies: impl Fn(&mut Fill, &mut S, usize),
        mut combine: impl FnMut(A, &mut S, usize) -> A,
    ) -> A {
        self.fold_in_parts(
            steps,
            1,
            initial,
            |fill, stage, step, _| copies(fill, stage, step),
            |accumulator, stage, step, _| combine(accumulator, stage, step),
        )
    }

    /// Like [`fold`](Self::fold), but in each step `copies` and `combine` take `parts` turns, and also
    /// get the turn's number. Copies that are spread among the work hold it up less. More than one
    /// part needs [`Feed::Threads`]. PTX: as for `fold`.
    pub fn fold_in_parts<A>(
        &mut self,
        steps: usize,
        #[comptime] parts: usize,
        initial: A,
        copies: impl Fn(&mut Fill, &mut S, usize, usize),
        mut combine: impl FnMut(A, &mut S, usize, usize) -> A,
    ) -> A {
        self.role.require_running("this ring");
        host!(require(
            parts == 1 || parts > 1 && self.feed == Feed::Threads,
            "a step has one part, or with `Feed::Threads` more",
        ));
        let (mut next, mut ahead, mut accumulator) = (self.next, self.next, initial);
        let ring = &*self;
        // These stages were free by the last barrier of an earlier fold.
        #[unroll]
        for step in 0..ring.depth {
            #[unroll]
            for part in 0..parts {
                ring.fetch(ahead, [step, steps], [part, parts], &copies);
            }
            ahead.advance();
        }
        for step in 0..steps {
            if host!(ring.feed == Feed::Threads) {
                cp_async::wait_group(ring.depth - 1);
            }
            ring.role.sync();
            let later = step.wrapping_add(ring.depth);
            if host!(ring.feed == Feed::Tma) {
                ring.fetch(ahead, [later, steps], [0, 1], &copies);
                ring.full[next.stage()].wait_parity(next.parity);
            }
            let mut stage = ring.stages.lend(next.stage());
            #[unroll]
            for part in 0..parts {
                // A loan may begin with a fence, which should not have new copies to wait for.
                if host!(ring.feed == Feed::Threads) {
                    ring.fetch(ahead, [later, steps], [part, parts], &copies);
                }
                accumulator = combine(accumulator, &mut stage, step, part);
            }
            // The next step refills this stage, or with a stage to spare, the one before it.
            ring.stages.require_idle();
            ring.stages.give_back(stage);
            if ring.depth + 1 == ring.stages.count() {
                ring.stages.require_idle();
            }
            next.advance();
            ahead.advance();
        }
        self.next = next;
        accumulator
    }

    fn fetch(
        &self,
        at: Cursor,
        [step, steps]: [usize; 2],
        [part, parts]: [usize; 2],
        copies: &impl Fn(&mut Fill, &mut S, usize, usize),
    ) {
        let together = host!(self.feed == Feed::Threads);
        if step < steps && (together || self.role.elect_one()) {
            let full = if together { None } else { Some(self.full[at.stage()]) };
            let fill = Fill::new(host!(self.feed), full, self.role);
            let bytes =
                fill.run(&self.stages, at.stage(), |fill, stage| copies(fill, stage, step, part));
            if let Some(full) = full {
                full.arrive_expect_tx(bytes);
            }
        }
        // Even an empty group counts, so that a wait's constant stays right at the end.
        if together && part + 1 == parts {
            cp_async::commit_group();
        }
    }
}
