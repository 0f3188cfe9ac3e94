//! The hardware's barriers for some of a block's warps.

use super::thread::block_threads;
use crate::memory::cells::keep;
use crate::memory::index::Bounds;
use crate::stage::builder::{refuse, with};
use crate::stage::carry::{Restore, Saved};
use crate::stage::raw::Raw;
use crate::{Carry, Comptime, Int, Number, Stage, Val, device, lit};
use ptx_dsl_ir::{BarrierReduction, Op, Type};
use std::ops::Index;

/// A block has one more, which is that of `sync_threads`.
const NAMED_BARRIERS: usize = 15;

/// A barrier for some whole warps of a block. It is a handle: copies refer to the same barrier.
///
/// It opens when its count of threads have called [`sync`](Self::sync) or [`arrive`](Self::arrive),
/// from any lines, and can then be used again. All lanes of a warp make the same call together.
#[derive(Clone, Copy)]
pub struct NamedBarrier {
    id: Val<u32>,
    threads: Val<u32>,
}

#[diagnostic::do_not_recommend]
impl Stage for NamedBarrier {
    type Staged = Self;
}

#[diagnostic::do_not_recommend]
impl Carry for NamedBarrier {
    fn save(&self, saved: &mut Saved) {
        (self.id, self.threads).save(saved);
    }

    fn restore(&mut self, restore: &mut Restore<'_>) {
        self.id.restore(restore);
        self.threads.restore(restore);
    }

    fn undefined() -> Self {
        Self { id: Carry::undefined(), threads: Carry::undefined() }
    }
}

/// Several named barriers with one count of threads, indexed as `turns[warpgroup]`.
pub type NamedBarriers = NamedBarrierArray<NamedBarrier>;

/// See [`NamedBarriers`].
#[device]
#[derive(Clone, Copy)]
pub struct NamedBarrierArray<B> {
    first: B,
    #[comptime]
    count: usize,
}

impl NamedBarriers {
    /// Takes `count` of the block's 15 named barriers, each for `threads` threads.
    #[track_caller]
    pub fn new(count: impl Comptime<usize>, threads: impl Comptime<usize>) -> Self {
        let (count, threads) = (count.into_host(), threads.into_host());
        let most = block_threads().next_multiple_of(32);
        if !threads.is_multiple_of(32) || !(32..=most).contains(&threads) {
            refuse(format!(
                "a named barrier counts whole warps of its block, so a multiple of 32 threads from \
                 32 to {most}, not {threads}"
            ));
        }
        let taken = with(|builder| {
            let taken = builder.warps.named_barriers;
            builder.warps.named_barriers = taken.saturating_add(count);
            taken
        });
        if count > NAMED_BARRIERS - taken {
            refuse(format!(
                "a block has {NAMED_BARRIERS} named barriers, and {taken} are taken, so there is no \
                 room for {count} more: use one again, or use an `Mbarrier`"
            ));
        }
        let first = NamedBarrier { id: lit(taken as u32 + 1), threads: lit(threads as u32) };
        Self { first, count: lit(count) }
    }

    /// The number of barriers.
    pub fn count(&self) -> Val<usize> {
        self.count
    }
}

impl Index<Val<usize>> for NamedBarriers {
    type Output = NamedBarrier;

    #[track_caller]
    fn index(&self, index: Val<usize>) -> &NamedBarrier {
        index.check(self.count);
        let id = self.first.id.wrapping_add(index.cast());
        &keep(vec![NamedBarrier { id, ..self.first }])[0]
    }
}

impl NamedBarrier {
    /// Takes one of the block's 15 named barriers, for `threads` threads: those that wait and those
    /// that only arrive, together.
    #[track_caller]
    pub fn new(threads: impl Comptime<usize>) -> Self {
        NamedBarriers::new(1usize, threads).first
    }

    fn operands(self) -> [Raw; 2] {
        [self.id.raw(), self.threads.raw()]
    }

    /// Arrives and waits, which orders memory accesses. PTX: `barrier.sync.aligned`.
    #[track_caller]
    pub fn sync(self) {
        with(|builder| builder.effect(Op::BarSync { aligned: true }, &self.operands()));
    }

    /// Arrives without waiting, and releases this thread's accesses to those that wait. The warp
    /// must not come to this barrier again before it has opened. PTX: `barrier.arrive.aligned`.
    #[track_caller]
    pub fn arrive(self) {
        with(|builder| builder.effect(Op::BarArrive { aligned: true }, &self.operands()));
    }

    /// [`sync`](Self::sync), giving the number of threads in which the condition holds. All the
    /// barrier's threads make the same kind of call. PTX: `barrier.red.popc`.
    #[track_caller]
    pub fn sync_count(self, condition: Val<bool>) -> Val<usize> {
        let op = Op::BarRed { reduction: BarrierReduction::Popc, aligned: true, ty: Type::U32 };
        let [id, threads] = self.operands();
        Val::<u32>::compute(op, &[id, threads, condition.raw()]).cast()
    }

    /// Like [`sync_count`](Self::sync_count), giving whether the condition holds in any thread.
    /// PTX: `barrier.red.or`.
    #[track_caller]
    pub fn sync_any(self, condition: Val<bool>) -> Val<bool> {
        let op = Op::BarRed { reduction: BarrierReduction::Or, aligned: true, ty: Type::Pred };
        let [id, threads] = self.operands();
        Val::compute(op, &[id, threads, condition.raw()])
    }

    /// Like [`sync_count`](Self::sync_count), giving whether the condition holds in every thread.
    /// PTX: `barrier.red.or` of the negation.
    #[track_caller]
    pub fn sync_all(self, condition: Val<bool>) -> Val<bool> {
        !self.sync_any(!condition)
    }
}
