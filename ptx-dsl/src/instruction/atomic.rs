//! Atomic operations on global and shared memory, and the fences that go with them.

use super::wait::spin_until;
use crate::memory::Place;
use crate::memory::shape::Shape;
use crate::stage::builder::{refuse, with};
use crate::stage::raw::{Raw, bits_type};
use crate::value::packed::is_pair;
use crate::value::scalar::{Calculable, Integer, Numeric};
use crate::{Bf16x2, F16x2, Number, Val};
use half::{bf16, f16};
use ptx_dsl_ir::{AtomicOp, Op, Semantics, Space, Type};
use smallvec::SmallVec;
use std::marker::PhantomData;
use std::sync::atomic::Ordering;

/// The threads for which an atomic operation or a fence holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scope {
    /// Those of this block.
    Block,
    /// Those of this cluster (sm_90).
    Cluster,
    /// Those on this GPU.
    Device,
    /// Those of the host and of other GPUs too.
    System,
}

impl Scope {
    pub(super) fn ptx(self) -> ptx_dsl_ir::Scope {
        match self {
            Self::Block => ptx_dsl_ir::Scope::Cta,
            Self::Cluster => ptx_dsl_ir::Scope::Cluster,
            Self::Device => ptx_dsl_ir::Scope::Gpu,
            Self::System => ptx_dsl_ir::Scope::Sys,
        }
    }
}

/// A number with atomic operations.
#[diagnostic::on_unimplemented(
    message = "there are no atomic operations on `{Self}`",
    note = "they exist for floats and packed pairs of them, and for integers of 32 and 64 bits"
)]
pub trait HasAtomics: Calculable {}

macro_rules! has_atomics {
    ($($host:ty)*) => {$(impl HasAtomics for $host {})*};
}
has_atomics!(u32 i32 u64 i64 usize isize f16 bf16 f32 f64 F16x2 Bf16x2);

/// Atomic access to numbers in memory. See [`atomic`] and [`atomic_vector`](crate::atomic_vector).
///
/// Each method means what the one of `AtomicU32` does, and gives the value from before. Where that
/// is unused and PTX allows it, `atom` becomes `red`. `Ordering::SeqCst` puts a `fence.sc` first.
#[must_use = "only its methods access the memory"]
pub struct Atomic<'a, T> {
    pub(super) place: Place,
    scope: Scope,
    borrow: PhantomData<&'a mut T>,
}

/// Atomic access to a number in global or shared memory, as in
/// `atomic(&mut bins[b]).fetch_add(1, Ordering::Relaxed)`.
///
/// Its scope is the device for global memory and, for shared memory, the cluster or else the block.
#[track_caller]
pub fn atomic<T: HasAtomics>(place: &mut Val<T>) -> Atomic<'_, Val<T>> {
    Atomic::at(super::place_of(place))
}

impl<T> Atomic<'_, T> {
    #[track_caller]
    pub(super) fn at(place: Option<Place>) -> Self {
        let Some(place) = place.filter(|place| {
            matches!(place.space, Space::Global | Space::Shared | Space::SharedCluster)
        }) else {
            refuse(
                "an atomic operation needs an element of global or shared memory, not a variable",
            );
        };
        let scope = match place.space {
            Space::Global => Scope::Device,
            _ if super::cluster::size().constant() > 1 => Scope::Cluster,
            _ => Scope::Block,
        };
        Atomic { place, scope, borrow: PhantomData }
    }

    /// The part of its memory that starts `offset` bytes in.
    pub(super) fn part(&self, offset: u64, shape: &Shape) -> Self {
        Self { place: self.place.part(offset, shape), ..*self }
    }

    /// The same, for other threads than the default.
    pub fn scope(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    /// Issues one access. Sequential consistency is a fence, then the strongest other ordering.
    #[track_caller]
    pub(super) fn access(
        &self,
        ordering: Ordering,
        strongest: Semantics,
        op: impl FnOnce(Option<Semantics>, Option<ptx_dsl_ir::Scope>, Space) -> Op,
        args: &[Raw],
        results: &[Type],
    ) -> SmallVec<[Raw; 4]> {
        let semantics = match ordering {
            Ordering::Relaxed => Semantics::Relaxed,
            Ordering::Acquire => Semantics::Acquire,
            Ordering::Release => Semantics::Release,
            Ordering::AcqRel => Semantics::AcqRel,
            _ => {
                super::fence::memory(Ordering::SeqCst, self.scope);
                strongest
            }
        };
        if strongest != Semantics::AcqRel
            && semantics != Semantics::Relaxed
            && semantics != strongest
        {
            let access = if strongest == Semantics::Acquire { "load" } else { "store" };
            refuse(format!("an atomic {access} cannot be `Ordering::{ordering:?}`"));
        }
        with(|builder| {
            let operands = [&[builder.address(&self.place, 0)], args].concat();
            let op = op(Some(semantics), Some(self.scope.ptx()), self.place.space);
            let results = builder.emit(op, &operands, results, None);
            builder.memory.note_store(self.place.origin);
            results
        })
    }

    #[track_caller]
    pub(super) fn update_raw(&self, operation: AtomicOp, args: &[Raw], ordering: Ordering) -> Raw {
        let value = args[0].ty;
        let ty = match operation {
            AtomicOp::Add if value == Type::S64 => Type::U64,
            AtomicOp::Add | AtomicOp::Min | AtomicOp::Max => value,
            _ => bits_type(value),
        };
        let noftz = matches!(ty, Type::F16 | Type::Bf16) || is_pair(ty);
        let op =
            |semantics, scope, space| Op::Atom { semantics, scope, space, operation, noftz, ty };
        self.access(ordering, Semantics::AcqRel, op, args, &[value])[0]
    }
}

impl<T: HasAtomics> Atomic<'_, Val<T>> {
    #[track_caller]
    fn update(&self, operation: AtomicOp, args: &[Val<T>], ordering: Ordering) -> Val<T> {
        let args: Vec<Raw> = args.iter().map(|arg| arg.raw()).collect();
        Val::from_raw(self.update_raw(operation, &args, ordering))
    }

    /// PTX: `ld.relaxed` or `ld.acquire`.
    #[track_caller]
    pub fn load(&self, ordering: Ordering) -> Val<T> {
        let op =
            |semantics, scope, space| Op::load(semantics, scope, space, None, bits_type(T::TYPE));
        Val::from_raw(self.access(ordering, Semantics::Acquire, op, &[], &[T::TYPE])[0])
    }

    /// PTX: `st.relaxed` or `st.release`.
    #[track_caller]
    pub fn store(&self, value: Val<T>, ordering: Ordering) {
        let op =
            |semantics, scope, space| Op::store(semantics, scope, space, None, bits_type(T::TYPE));
        self.access(ordering, Semantics::Release, op, &[value.raw()], &[]);
    }

    /// For 32 and 64 bits. PTX: `atom.exch`.
    #[track_caller]
    pub fn swap(&self, value: Val<T>, ordering: Ordering) -> Val<T> {
        self.update(AtomicOp::Exch, &[value], ordering)
    }

    /// Stores `new` if the bits there are those of `current`. PTX: `atom.cas`.
    #[track_caller]
    pub fn compare_and_swap(&self, current: Val<T>, new: Val<T>, ordering: Ordering) -> Val<T> {
        self.update(AtomicOp::Cas, &[current, new], ordering)
    }

    /// Integers wrap. In global memory an `f32` sum flushes subnormals to zero; `bf16` needs sm_90.
    /// The lanes of a packed pair are atomic each on its own. PTX: `atom.add`.
    #[track_caller]
    pub fn fetch_add(&self, value: Val<T>, ordering: Ordering) -> Val<T> {
        self.update(AtomicOp::Add, &[value], ordering)
    }

    /// Adds the negative, as [`fetch_add`](Self::fetch_add) does. PTX: `atom.add`.
    #[track_caller]
    pub fn fetch_sub(&self, value: Val<T>, ordering: Ordering) -> Val<T> {
        let negative =
            with(|builder| builder.negate(crate::value::arithmetic::Overflow::Wraps, value.raw()));
        self.fetch_add(Val::from_raw(negative), ordering)
    }

    /// Replaces the value by what `f` makes of it. `f` runs again whenever another thread got in
    /// between. PTX: a loop on `atom.cas`.
    #[track_caller]
    pub fn fetch_update(&self, ordering: Ordering, f: impl Fn(Val<T>) -> Val<T>) -> Val<T> {
        let same_bits = |a: Val<T>, b: Val<T>| {
            Val::compute(Op::setp(ptx_dsl_ir::Compare::Eq, bits_type(T::TYPE)), &[a.raw(), b.raw()])
        };
        retry(self.load(Ordering::Relaxed), |old| {
            let found = self.compare_and_swap(old, f(old), ordering);
            (found, same_bits(found, old))
        })
    }

    /// Loads with `Acquire` until `done` holds for the value. Unlike a loop of your own, it fails
    /// the launch when the kernel's watchdog runs out. PTX: a loop on `ld.acquire`.
    #[track_caller]
    pub fn wait_until(&self, done: impl Fn(Val<T>) -> Val<bool>) {
        let cause =
            "no thread stored the value that it waits for, or that thread's block cannot start";
        spin_until("a flag", cause, || done(self.load(Ordering::Acquire)));
    }
}

impl<T: HasAtomics + Numeric> Atomic<'_, Val<T>> {
    /// PTX: `atom.min`, or for a float a loop on `atom.cas`.
    #[track_caller]
    pub fn fetch_min(&self, value: Val<T>, ordering: Ordering) -> Val<T> {
        if T::TYPE.is_float() {
            self.fetch_update(ordering, |old| old.min(value))
        } else {
            self.update(AtomicOp::Min, &[value], ordering)
        }
    }

    /// PTX: `atom.max`, or for a float a loop on `atom.cas`.
    #[track_caller]
    pub fn fetch_max(&self, value: Val<T>, ordering: Ordering) -> Val<T> {
        if T::TYPE.is_float() {
            self.fetch_update(ordering, |old| old.max(value))
        } else {
            self.update(AtomicOp::Max, &[value], ordering)
        }
    }
}

#[crate::device]
fn retry<T: Copy>(first: T, attempt: impl Fn(T) -> (T, bool)) -> T {
    let mut expected = first;
    loop {
        let (found, succeeded) = attempt(expected);
        if succeeded {
            return found;
        }
        expected = found;
    }
}

macro_rules! bitwise {
    ($($method:ident $operation:ident $ptx:literal)*) => {
        impl<T: HasAtomics + Integer> Atomic<'_, Val<T>> {$(
            #[doc = concat!("PTX: `atom.", $ptx, "`.")]
            #[track_caller]
            pub fn $method(&self, value: Val<T>, ordering: Ordering) -> Val<T> {
                self.update(AtomicOp::$operation, &[value], ordering)
            }
        )*}
    };
}
bitwise!(fetch_and And "and" fetch_or Or "or" fetch_xor Xor "xor");
