//! Several copies of one set of shared allocations, which threads borrow and give back.

use super::index::Bounds;
use super::loans::{Question, Record};
use crate::ssa::{Id, SharedId, Symbol, Value};
use crate::stage::builder::{Builder, refuse, with};
use crate::stage::carry::{Leaf, Restore, Saved, no_undefined};
use crate::stage::raw::Raw;
use crate::{Carry, Comptime, Int, Number, Val, device, fence, lit, target};
use ptx_dsl_ir::Type;
use std::ops::{Deref, DerefMut};

const NOT_A_STAGE: &str = "a stage consists of constants and of whole allocations that its closure \
     makes, such as `Tile::new(..)` and `shared_slice(..)`: take parts of them later";

/// The stages of a pipeline: copies of an `S`, which is any value made of shared memory.
///
/// [`Ring`](crate::Ring) and [`PrefetchRing`](crate::PrefetchRing) are built on this. It orders
/// nothing between threads, but the compiler follows what is done with each [`Loan`]. It places the
/// proxy fences between one loan and the next, and refuses a loan that is not given back on every
/// path, or whose memory is touched afterwards.
pub struct Stages<S> {
    first: S,
    pub(crate) id: usize,
    count: usize,
    /// The number of the first allocation, and for each the bytes from one stage to the next.
    first_allocation: usize,
    strides: Vec<u32>,
}

/// One of [`Stages`], which it dereferences to.
#[must_use = "a stage must be released"]
pub struct Loan<S> {
    stage: S,
    index: Val<usize>,
    id: usize,
}

impl Builder {
    /// Makes room for `count` of each allocation from `first` on, and gives their strides.
    fn multiply_allocations(&mut self, first: usize, count: usize) -> Vec<u32> {
        let mut strides = Vec::new();
        for id in (first..self.function.memory.shared.len()).map(SharedId::new) {
            let allocation = &mut self.function.memory.shared[id];
            let stride = allocation.bytes.next_multiple_of(allocation.align);
            allocation.bytes = stride.saturating_mul(count.try_into().unwrap_or(u32::MAX));
            strides.push(stride);
        }
        let (total, limit) = (self.function.shared_bytes(), self.target.limits().shared_per_block);
        if total > limit {
            self.refuse(format!(
                "{count} stages of {} bytes bring shared memory to {total} bytes, but a block on {} \
                 has at most {limit}: use smaller tiles or fewer stages",
                strides.iter().sum::<u32>(),
                self.target
            ));
        }
        strides
    }
}

/// The part of a leaf that may differ between stages.
#[track_caller]
fn address_in(leaf: &mut Leaf) -> Option<&mut Raw> {
    let is_constant = |raw| with(|builder| builder.as_constant(raw)).is_some();
    match leaf {
        Leaf::Value(raw) => (!is_constant(*raw)).then_some(raw),
        Leaf::Memory(region) if is_constant(region.len) => Some(&mut region.place.base),
        Leaf::Fixed(_) | Leaf::Host(_) => None,
        _ => refuse(NOT_A_STAGE),
    }
}

impl<S: Carry> Stages<S> {
    /// Allocates `count` stages, uninitialised. `allocate` runs once, and makes one of them: a tile,
    /// a shared array, or a tuple or `#[device]` struct of those.
    #[track_caller]
    pub fn new(count: impl Comptime<usize>, allocate: impl FnOnce() -> S) -> Self {
        let count = count.into_host();
        if count == 0 {
            refuse("a pipeline needs at least one stage");
        }
        let first_allocation = with(|builder| builder.function.memory.shared.len());
        let first = allocate();
        let (id, strides) = with(|builder| {
            builder.memory.loans.stages += 1;
            (builder.memory.loans.stages, builder.multiply_allocations(first_allocation, count))
        });
        if std::mem::needs_drop::<S>() {
            refuse(NOT_A_STAGE);
        }
        let stages = Self { first, id, count, first_allocation, strides };
        for leaf in &mut Saved::of(&stages.first) {
            if let Some(address) = address_in(leaf) {
                stages.allocation_of(*address);
            }
        }
        stages
    }

    #[track_caller]
    fn allocation_of(&self, address: Raw) -> usize {
        let symbol = with(|builder| {
            let value = builder.value(address);
            builder.function.as_address(value)
        });
        match symbol {
            Some((Symbol::Shared(id), _)) if id.index() >= self.first_allocation => {
                id.index() - self.first_allocation
            }
            _ => refuse(NOT_A_STAGE),
        }
    }

    /// The number of stages, a constant.
    pub fn count(&self) -> Val<usize> {
        lit(self.count)
    }

    /// Borrows a stage. If `wgmma` or a bulk store will read what another loan wrote in the ordinary
    /// way, this is a proxy fence: call it after the barrier that hands the stage over.
    /// PTX: `fence.proxy.async.shared::cta`, or nothing.
    #[track_caller]
    pub fn lend(&self, index: Val<usize>) -> Loan<S> {
        index.check(self.count());
        let mut leaves = Saved::of(&self.first);
        let mut addresses = Vec::new();
        for leaf in &mut leaves {
            let Some(address) = address_in(leaf) else { continue };
            let allocation = self.allocation_of(*address);
            let offset = index.cast::<Val<u32>>().wrapping_mul(lit(self.strides[allocation]));
            *address = Val::<u32>::from_raw(*address).wrapping_add(offset).raw();
            addresses.push((address, allocation));
        }
        let id = with(|builder| {
            let values: Vec<Value> =
                addresses.iter().map(|(raw, _)| builder.value(**raw)).collect();
            let (from, start) = (builder.block, builder.mark());
            builder.function.jump(from, start.block, &values);
            let mut own = Vec::new();
            for ((address, allocation), value) in addresses.into_iter().zip(values) {
                let parameter = builder.function.add_parameter_like(start.block, value);
                *address = builder.wrap(Type::U32, parameter);
                own.push((parameter, allocation));
            }
            let records = &mut builder.memory.loans.records;
            records.push(Record { stages: self.id, start, end: None, addresses: own });
            records.len() - 1
        });
        // SAFETY: an `S` has no destructor. Its references are to memory, and each is replaced by a
        // fresh one before anything can follow it.
        let mut stage = unsafe { std::ptr::read(&raw const self.first) };
        Restore::apply(&leaves, &mut stage);
        fence_if(Question::FencesBefore(id));
        with(|builder| builder.latest = None);
        Loan { stage, index, id }
    }

    /// Ends a loan. If a bulk or TMA copy fills memory that the loan accessed in the ordinary way,
    /// this is a proxy fence: call it before the barrier that hands the stage over.
    /// PTX: `fence.proxy.async.shared::cta`, or nothing.
    #[track_caller]
    #[allow(clippy::needless_pass_by_value, reason = "the loan must not be used again")]
    pub fn give_back(&self, loan: Loan<S>) {
        with(|builder| {
            let end = builder.mark().block;
            let record = &mut builder.memory.loans.records[loan.id];
            record.end = Some(end);
            if record.stages != self.id {
                builder.refuse("this stage belongs to another ring");
            }
        });
        fence_if(Question::FencesAfter(loan.id));
    }

    /// Fails the build if, at this point, a `wgmma` may still be reading a stage that was given back.
    #[track_caller]
    pub fn require_idle(&self) {
        with(|builder| {
            let mark = builder.mark();
            builder.memory.loans.idle.push((self.id, mark));
        });
    }

    /// Whether any loan in the kernel makes ordinary accesses to memory that bulk or TMA copies fill.
    /// A branch on this costs nothing, but both of its sides are built.
    #[track_caller]
    pub fn mixes_proxies(&self) -> Val<bool> {
        ask(Question::AnyFencesAfter(self.id))
    }
}

#[track_caller]
fn ask(question: Question) -> Val<bool> {
    Val::from_raw(with(|builder| builder.ask(question)))
}

#[device]
fn fence_if(#[comptime] question: Question) {
    if host!(target().has_tma()) && ask(question) {
        fence::proxy_async_shared();
    }
}

impl<S> Loan<S> {
    /// Which of the stages this is. It is no method, so as not to hide one of `S`.
    pub fn index(loan: &Self) -> Val<usize> {
        loan.index
    }

    /// Whether `cp.async` writes to this loan, before or after the call. A branch on this costs
    /// nothing, but both of its sides are built.
    #[track_caller]
    pub fn uses_cp_async(loan: &Self) -> Val<bool> {
        ask(Question::UsesCpAsync(loan.id))
    }
}

impl<S> Deref for Loan<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.stage
    }
}

impl<S> DerefMut for Loan<S> {
    fn deref_mut(&mut self) -> &mut S {
        &mut self.stage
    }
}

/// Nothing in it ever changes, so loops need not carry its addresses.
#[diagnostic::do_not_recommend]
impl<S> Carry for Stages<S> {
    fn save(&self, saved: &mut Saved) {
        saved.host(&self.id);
    }

    fn restore(&mut self, restore: &mut Restore<'_>) {
        restore.skip();
    }

    fn undefined() -> Self {
        no_undefined::<Self, _>()
    }
}

#[diagnostic::do_not_recommend]
impl<S: Carry> Carry for Loan<S> {
    fn save(&self, saved: &mut Saved) {
        saved.host(&self.id);
        self.index.save(saved);
        self.stage.save(saved);
    }

    fn restore(&mut self, restore: &mut Restore<'_>) {
        restore.skip();
        self.index.restore(restore);
        self.stage.restore(restore);
    }

    fn undefined() -> Self {
        no_undefined::<Self, _>()
    }
}
