//! Barriers in shared memory that count arrivals and, on sm_90, bytes.

use super::wait::spin_until;
use crate::memory::cells::keep;
use crate::memory::index::Bounds;
use crate::memory::shape::Shape;
use crate::stage::builder::with;
use crate::stage::raw::Raw;
use crate::value::compare::PartialOrd;
use crate::{Comptime, Int, Number, Target, Val, device, lit};
use ptx_dsl_ir::{Op, Scope, Semantics, Space, Type};
use std::ops::Index;

/// Counts of arrivals and of bytes have 20 bits.
const MAX_COUNT: usize = (1 << 20) - 1;

/// Declares a handle that exists only in device code, so that its name is its staged type.
macro_rules! handle {
    ($(#[$attribute:meta])* $name:ident($field:ty)) => {
        $(#[$attribute])*
        #[derive(Clone, Copy)]
        pub struct $name(pub(crate) Val<$field>);

        #[diagnostic::do_not_recommend]
        impl $crate::Stage for $name {
            type Staged = Self;
        }

        #[diagnostic::do_not_recommend]
        impl $crate::Carry for $name {
            fn save(&self, saved: &mut $crate::stage::carry::Saved) {
                self.0.save(saved);
            }

            fn restore(&mut self, restore: &mut $crate::stage::carry::Restore<'_>) {
                self.0.restore(restore);
            }

            fn undefined() -> Self {
                Self($crate::Carry::undefined())
            }
        }
    };
}
pub(super) use handle;

handle! {
    /// An mbarrier in shared memory (sm_80). It is a handle: copies refer to the same barrier.
    ///
    /// A phase completes when it has had its arrivals and all the bytes that it expects; the next
    /// phase then begins. One thread calls [`init`](Self::init), and a block barrier must follow
    /// before any other uses it.
    Mbarrier(u32)
}

handle! {
    /// What an arrival gives: a name for the phase that it arrived in. It has no bits to look at.
    Token(u64)
}

/// Consecutive mbarriers, such as one for each stage of a pipeline, indexed as `full[stage]`.
pub type Mbarriers = MbarrierArray<Mbarrier>;

/// See [`Mbarriers`].
#[device]
#[derive(Clone, Copy)]
pub struct MbarrierArray<B> {
    first: B,
    #[comptime]
    count: usize,
}

impl Mbarriers {
    /// Allocates `count` mbarriers, uninitialised.
    #[track_caller]
    pub fn new(count: impl Comptime<usize>) -> Self {
        let count = count.into_host();
        let place = with(|builder| builder.allocate_shared(Shape::scalar(Type::U64), count, 8));
        Self { first: Mbarrier(Val::from_raw(place.base)), count: lit(count) }
    }

    /// The number of mbarriers.
    pub fn count(&self) -> Val<usize> {
        self.count
    }
}

impl Index<Val<usize>> for Mbarriers {
    type Output = Mbarrier;

    #[track_caller]
    fn index(&self, index: Val<usize>) -> &Mbarrier {
        index.check(self.count);
        let address = self.first.0.wrapping_add(index.cast::<Val<u32>>().wrapping_mul(lit(8)));
        &keep(vec![Mbarrier(address)])[0]
    }
}

/// The count as an operand. Fails the launch unless it is in `least..=MAX_COUNT`.
#[track_caller]
pub(super) fn checked_count(count: Val<usize>, least: usize, what: &str) -> Raw {
    let template = format!("{what} must be in {least}..={MAX_COUNT}, but it is {{}}");
    (count.ge(&lit(least)) & count.le(&lit(MAX_COUNT))).ensure(&template, &[count.raw()]);
    count.cast::<Val<u32>>().raw()
}

/// A phase to wait for.
#[derive(Clone, Copy)]
enum Phase {
    Token(Token),
    Parity(Val<u32>),
    /// A parity, with an acquire at cluster scope.
    AcrossCluster(Val<u32>),
}

impl Mbarrier {
    /// Allocates an mbarrier, uninitialised.
    #[track_caller]
    #[allow(clippy::new_without_default, reason = "a default should not allocate shared memory")]
    pub fn new() -> Self {
        Mbarriers::new(1usize).first
    }

    pub(crate) fn address(self) -> Raw {
        self.0.raw()
    }

    /// Starts phase 0, with `arrivals` needed in each phase. PTX: `mbarrier.init`.
    #[track_caller]
    pub fn init(self, arrivals: Val<usize>) {
        let arrivals = checked_count(arrivals, 1, "an mbarrier's count of arrivals");
        with(|builder| {
            builder.effect(Op::MbarrierInit { space: Space::Shared }, &[self.address(), arrivals])
        });
    }

    /// Ends it, which must come before another `init`. PTX: `mbarrier.inval`.
    #[track_caller]
    pub fn invalidate(self) {
        with(|builder| {
            builder.effect(Op::MbarrierInval { space: Space::Shared }, &[self.address()])
        });
    }

    #[track_caller]
    fn arrival(self, op: Op, count: Option<Raw>) -> Token {
        let args: Vec<Raw> = [self.address()].into_iter().chain(count).collect();
        Token(Val::compute(op, &args))
    }

    /// Arrives, and releases this thread's earlier accesses. PTX: `mbarrier.arrive`.
    #[track_caller]
    pub fn arrive(self) -> Token {
        self.arrival(Op::mbarrier_arrive(false), None)
    }

    /// Arrives `count` times (sm_90). PTX: `mbarrier.arrive` with a count.
    #[track_caller]
    pub fn arrive_many(self, count: Val<usize>) -> Token {
        with(|builder| {
            builder.require(
                &"`mbarrier.arrive` with a count",
                Target::Sm90,
                "call `arrive` once for each",
            )
        });
        self.arrival(
            Op::mbarrier_arrive(false),
            Some(checked_count(count, 1, "a count of arrivals")),
        )
    }

    /// Arrives, and is no longer waited for in later phases. PTX: `mbarrier.arrive_drop`.
    #[track_caller]
    pub fn arrive_and_drop(self) -> Token {
        let op = Op::MbarrierArriveDrop {
            expect_tx: false,
            no_complete: false,
            semantics: None,
            scope: None,
            space: Space::Shared,
        };
        self.arrival(op, None)
    }

    /// Makes this phase wait for `bytes` more bytes of bulk copies, and arrives (sm_90).
    /// PTX: `mbarrier.arrive.expect_tx`.
    #[track_caller]
    pub fn arrive_expect_tx(self, bytes: Val<usize>) -> Token {
        self.arrival(
            Op::mbarrier_arrive(true),
            Some(checked_count(bytes, 0, "the bytes that an mbarrier expects")),
        )
    }

    /// Like [`arrive_expect_tx`](Self::arrive_expect_tx), but does not arrive (sm_90).
    /// PTX: `mbarrier.expect_tx`.
    #[track_caller]
    pub fn expect_tx(self, bytes: Val<usize>) {
        let bytes = checked_count(bytes, 0, "the bytes that an mbarrier expects");
        let op = Op::MbarrierExpectTx { semantics: None, scope: None, space: Space::Shared };
        with(|builder| builder.effect(op, &[self.address(), bytes]));
    }

    #[track_caller]
    fn poll(self, phase: Phase, may_sleep: bool) -> Val<bool> {
        let (parity, operand) = match phase {
            Phase::Token(token) => (false, token.0.raw()),
            Phase::Parity(parity) | Phase::AcrossCluster(parity) => (true, parity.raw()),
        };
        let scope = matches!(phase, Phase::AcrossCluster(_)).then_some(Scope::Cluster);
        let (semantics, space) = (scope.map(|_| Semantics::Acquire), Space::Shared);
        let op = if may_sleep && super::thread::target().includes(Target::Sm90) {
            Op::MbarrierTryWait { parity, semantics, scope, space }
        } else {
            Op::MbarrierTestWait { parity, semantics, scope, space }
        };
        Val::compute(op, &[self.address(), operand])
    }

    /// Whether the token's phase is complete; if so, it acquires. PTX: `mbarrier.test_wait`.
    #[track_caller]
    #[must_use = "it does not wait"]
    pub fn test(self, token: Token) -> Val<bool> {
        self.poll(Phase::Token(token), false)
    }

    /// Like [`test`](Self::test), by the low bit of the phase's number.
    /// PTX: `mbarrier.test_wait.parity`.
    #[track_caller]
    #[must_use = "it does not wait"]
    pub fn test_parity(self, phase: impl Int) -> Val<bool> {
        self.poll(Phase::Parity(parity_of(phase)), false)
    }

    /// Waits until the token's phase is complete, and acquires what its arrivals released. Fails the
    /// launch when the kernel's watchdog runs out.
    ///
    /// PTX: a loop on `mbarrier.try_wait`, or before sm_90 on `mbarrier.test_wait`.
    #[track_caller]
    pub fn wait(self, token: Token) {
        self.wait_for(Phase::Token(token));
    }

    /// Like [`wait`](Self::wait), by the low bit of the phase's number: the k-th use of the barrier,
    /// counted from 0, waits for `k`. Only the current phase and the one before can be told apart,
    /// and on a new barrier a wait for 1 passes at once.
    /// PTX: a loop on `mbarrier.try_wait.parity`, or before sm_90 on `mbarrier.test_wait.parity`.
    #[track_caller]
    pub fn wait_parity(self, phase: impl Int) {
        self.wait_for(Phase::Parity(parity_of(phase)));
    }

    /// [`wait_parity`](Self::wait_parity) that also acquires what other blocks of the cluster released
    /// with [`arrive_releasing`](crate::RemoteMbarrier::arrive_releasing) (sm_90).
    /// PTX: a loop on `mbarrier.try_wait.parity.acquire.cluster`.
    #[track_caller]
    pub fn wait_parity_acquiring(self, phase: impl Int) {
        self.wait_for(Phase::AcrossCluster(parity_of(phase)));
    }

    #[track_caller]
    fn wait_for(self, phase: Phase) {
        spin_until("an mbarrier", "an arrival or some bytes are missing", || {
            self.poll(phase, true)
        });
    }
}

#[track_caller]
fn parity_of(phase: impl Int) -> Val<u32> {
    phase.cast::<Val<u32>>() & lit(1)
}
