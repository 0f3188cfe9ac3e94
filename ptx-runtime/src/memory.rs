//! Device allocations, and the order of the work that touches them.
//!
//! Invariant: work goes on a stream only through [`submit`], which holds the lock of every
//! allocation that it touches. Two pieces of work on one allocation, of which one writes, therefore
//! run in the order they were submitted, whatever their streams and threads. Freeing is a write.

use crate::error::Result;
use crate::queue::Queue;
use crate::{Device, lock};
use std::borrow::Cow;
use std::sync::{Arc, Mutex};

pub(crate) struct Allocation {
    pub device: Device,
    pub address: u64,
    owned: bool,
    /// At most one for each queue.
    uses: Mutex<Vec<Use>>,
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

impl Allocation {
    /// Uninitialised memory, allocated in the order of the default stream.
    pub fn new(device: &Device, bytes: usize) -> Result<Arc<Self>> {
        if bytes == 0 {
            return Ok(Self::foreign(device, 0));
        }
        let queue = device.default_queue();
        let address = device.attempt(|| queue.backend.allocate(queue.handle, bytes))?;
        let ticket = queue.draw_ticket();
        let first = Use { queue: Arc::clone(queue), last: ticket, last_write: ticket };
        let uses = Mutex::new(vec![first]);
        Ok(Arc::new(Self { device: device.clone(), address, owned: true, uses }))
    }

    /// Memory that is not ours to free.
    pub fn foreign(device: &Device, address: u64) -> Arc<Self> {
        let uses = Mutex::new(Vec::with_capacity(1));
        Arc::new(Self { device: device.clone(), address, owned: false, uses })
    }

    fn free(&self) -> Result<()> {
        let uses = lock(&self.uses);
        // Freeing on a stream that still uses the memory holds up no other stream.
        let busy = uses.iter().rfind(|used| !used.queue.has_finished(used.last));
        let queue = busy.map_or(self.device.default_queue(), |used| &used.queue);
        follow(queue, &uses, true)?;
        // SAFETY: no handle is left, and the stream waits for all the work that used the memory.
        unsafe { queue.backend.free(queue.handle, self.address) }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.owned {
            // This fails only if the context is lost, and the memory with it.
            let _ = self.free();
        }
    }
}

#[inline]
fn follow(queue: &Arc<Queue>, uses: &[Use], writes: bool) -> Result<()> {
    for used in uses {
        queue.follow(&used.queue, if writes { used.last } else { used.last_write })?;
    }
    Ok(())
}

/// Orders `queue` after conflicting work, then runs `enqueue`, which returns its ticket.
#[inline]
pub(crate) fn submit(
    queue: &Arc<Queue>,
    touches: &mut [Touch<'_>],
    mut enqueue: impl FnMut() -> Result<u64>,
) -> Result<()> {
    // Locks are taken in one global order, so that threads cannot deadlock.
    touches.sort_unstable_by_key(|touch| Arc::as_ptr(&touch.allocation));
    submit_sorted(queue, touches, &mut enqueue).map(drop)
}

/// Holds the first allocation's lock while it does the same for the rest.
fn submit_sorted(
    queue: &Arc<Queue>,
    touches: &[Touch<'_>],
    enqueue: &mut dyn FnMut() -> Result<u64>,
) -> Result<u64> {
    let Some((first, mut rest)) = touches.split_first() else { return enqueue() };
    let mut writes = first.writes;
    while let [next, after @ ..] = rest
        && Arc::ptr_eq(&next.allocation, &first.allocation)
    {
        writes |= next.writes;
        rest = after;
    }
    let mut uses = lock(&first.allocation.uses);
    follow(queue, &uses, writes)?;
    let ticket = if rest.is_empty() { enqueue()? } else { submit_sorted(queue, rest, enqueue)? };
    let last_write = if writes { ticket } else { 0 };
    match uses.iter_mut().find(|used| Arc::ptr_eq(&used.queue, queue)) {
        Some(used) => (used.last, used.last_write) = (ticket, used.last_write.max(last_write)),
        None => add_use(&mut uses, Use { queue: Arc::clone(queue), last: ticket, last_write }),
    }
    Ok(ticket)
}

#[cold]
fn add_use(uses: &mut Vec<Use>, new: Use) {
    uses.retain(|used| !used.queue.has_finished(used.last));
    uses.push(new);
}
