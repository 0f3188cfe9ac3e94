//! Device allocations, and the order of the work that touches them.
//!
//! Invariant: work goes on a stream only through [`submit`], which holds the lock of every
//! allocation that it touches. Two pieces of work on one allocation, of which one writes, therefore
//! run in the order they were submitted, whatever their streams and threads. Freeing is a write.

use crate::error::{Result, require};
use crate::queue::Queue;
use crate::{Device, Stream, lock};
use smallvec::SmallVec;
use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

pub(crate) struct Allocation {
    pub device: Device,
    pub address: u64,
    /// Allocations that are ours to free are numbered in the order of their making.
    number: Option<u64>,
    state: Mutex<State>,
}

static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);

struct State {
    /// At most one for each queue.
    uses: Vec<Use>,
    /// Whether it was a [`Loan`] that has ended.
    is_returned: bool,
}

/// The tickets of a queue's last work on an allocation. Ticket 0 is always finished.
struct Use {
    queue: Arc<Queue>,
    last: u64,
    last_write: u64,
}

/// An allocation that a piece of work reads, and may write.
pub(crate) struct Touch<'a> {
    pub allocation: Cow<'a, Arc<Allocation>>,
    pub writes: bool,
}

/// Work that touches no more than this is submitted without allocating.
pub(crate) const INLINE_TOUCHES: usize = 16;

impl Touch<'_> {
    /// Its place in the order in which locks are taken.
    #[inline]
    pub fn order(&self) -> *const Allocation {
        Arc::as_ptr(&self.allocation)
    }
}

impl Allocation {
    /// Uninitialised memory, allocated in the order of the default stream.
    pub fn new(device: &Device, bytes: usize) -> Result<Arc<Self>> {
        let number = Some(NEXT_NUMBER.fetch_add(1, Ordering::Relaxed));
        if bytes == 0 {
            return Ok(Self::with(device, 0, number, None));
        }
        let queue = device.default_queue();
        let address = device.attempt(|| queue.backend.allocate(queue.handle, bytes))?;
        Ok(Self::with(device, address, number, Some(queue)))
    }

    /// Memory that is not ours to free.
    pub fn foreign(device: &Device, address: u64) -> Arc<Self> {
        Self::with(device, address, None, None)
    }

    /// The same until the loan is dropped, for memory whose owner uses it on `home`. From then on, that
    /// stream follows all our work.
    pub fn lent(home: Stream, address: u64) -> (Arc<Self>, Loan) {
        let allocation = Self::with(home.device(), address, None, Some(home.queue()));
        (Arc::clone(&allocation), Loan { allocation, home })
    }

    /// The work that is on `writer` now counts as writing it.
    fn with(
        device: &Device,
        address: u64,
        number: Option<u64>,
        writer: Option<&Arc<Queue>>,
    ) -> Arc<Self> {
        let mut uses = Vec::with_capacity(1);
        uses.extend(writer.map(|queue| {
            let ticket = queue.draw_ticket();
            Use { queue: Arc::clone(queue), last: ticket, last_write: ticket }
        }));
        let state = Mutex::new(State { uses, is_returned: false });
        Arc::new(Self { device: device.clone(), address, number, state })
    }

    pub fn next_number() -> u64 {
        NEXT_NUMBER.load(Ordering::Relaxed)
    }

    pub fn is_owned_since(&self, first: u64) -> bool {
        self.number.is_some_and(|number| number >= first)
    }

    /// Blocks until the conflicting work on other queues is over.
    pub fn wait_for_others(&self, queue: &Arc<Queue>, writes: bool) -> Result<()> {
        let state = lock(&self.state);
        state.check_is_there()?;
        wait_for_others(queue, &state.uses, writes)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.number.is_some() && self.address != 0 {
            let uses = std::mem::take(&mut lock(&self.state).uses);
            let memory = Unfreed { address: self.address, uses };
            // If the context is lost, so is the memory.
            if memory.free(self.device.default_queue()).is_err_and(|error| !error.is_context_lost())
            {
                self.device.free_later(memory);
            }
        }
    }
}

impl State {
    #[inline]
    fn check_is_there(&self) -> Result<()> {
        require!(
            !self.is_returned,
            "this map or graph is of memory that has gone back to cudarc; make it and use it within \
             one `borrow_cudarc`"
        );
        Ok(())
    }

    #[inline]
    fn note_use(&mut self, queue: &Arc<Queue>, last: u64, writes: bool) {
        let last_write = if writes { last } else { 0 };
        match self.uses.iter_mut().find(|used| Arc::ptr_eq(&used.queue, queue)) {
            Some(used) => (used.last, used.last_write) = (last, used.last_write.max(last_write)),
            None => add_use(&mut self.uses, Use { queue: Arc::clone(queue), last, last_write }),
        }
    }
}

/// Memory to which no handle is left.
pub(crate) struct Unfreed {
    address: u64,
    uses: Vec<Use>,
}

impl Unfreed {
    pub fn free(&self, default: &Arc<Queue>) -> Result<()> {
        // Freeing on a stream that still uses the memory holds up no other stream.
        let busy = self.uses.iter().rfind(|used| !used.queue.has_finished(used.last));
        let queue = busy.map_or(default, |used| &used.queue);
        queue.refuse_in_capture("freeing a buffer")?;
        follow(queue, &self.uses, true)?;
        // SAFETY: no handle is left, and the stream waits for all the work that used the memory.
        unsafe { queue.backend.free(queue.handle, self.address) }
    }
}

/// The application's memory, which the runtime may use until this is dropped.
pub(crate) struct Loan {
    allocation: Arc<Allocation>,
    home: Stream,
}

impl Drop for Loan {
    fn drop(&mut self) {
        let (mut state, home) = (lock(&self.allocation.state), self.home.queue());
        state.is_returned = true;
        let is_elsewhere = state.uses.iter().any(|used| !Arc::ptr_eq(&used.queue, home));
        let on_device =
            || home.refuse_in_capture("a wait").and_then(|()| follow(home, &state.uses, true));
        if is_elsewhere && on_device().is_err() {
            // If this fails too, the context is lost and no work is running.
            let _ = wait_for_others(home, &state.uses, true);
        }
    }
}

impl Use {
    /// The ticket that a read or a write has to follow.
    fn conflict(&self, writes: bool) -> u64 {
        if writes { self.last } else { self.last_write }
    }
}

fn wait_for_others(queue: &Arc<Queue>, uses: &[Use], writes: bool) -> Result<()> {
    for used in uses.iter().filter(|used| !Arc::ptr_eq(&used.queue, queue)) {
        if !used.queue.has_finished(used.conflict(writes)) {
            used.queue.wait()?;
        }
    }
    Ok(())
}

#[inline]
fn follow(queue: &Arc<Queue>, uses: &[Use], writes: bool) -> Result<()> {
    for used in uses {
        queue.follow(&used.queue, used.conflict(writes))?;
    }
    Ok(())
}

/// Orders `queue` after conflicting work, then runs `enqueue`, which returns its ticket.
#[inline]
pub(crate) fn submit(
    queue: &Arc<Queue>,
    touches: &mut [Touch<'_>],
    enqueue: impl FnOnce() -> Result<u64>,
) -> Result<()> {
    // Locks are taken in one global order, so that threads cannot deadlock.
    touches.sort_unstable_by_key(Touch::order);
    let mut held = SmallVec::<[_; INLINE_TOUCHES]>::new();
    for same in touches.chunk_by(|a, b| a.order() == b.order()) {
        let state = lock(&same[0].allocation.state);
        let writes = same.iter().any(|touch| touch.writes);
        state.check_is_there()?;
        follow(queue, &state.uses, writes)?;
        held.push((state, writes));
    }
    let ticket = enqueue()?;
    for (state, writes) in &mut held {
        state.note_use(queue, ticket, *writes);
    }
    Ok(())
}

#[cold]
fn add_use(uses: &mut Vec<Use>, new: Use) {
    uses.retain(|used| !used.queue.has_finished(used.last));
    uses.push(new);
}
