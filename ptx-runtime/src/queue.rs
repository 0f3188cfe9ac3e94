//! What the host knows of one stream: how far it has got, whom it waits for, and what failed on it.
//!
//! Work is numbered by tickets. A ticket is drawn *after* its work is on the stream, so an event or
//! a wait that follows reading the count covers every ticket up to it. That is why work on one
//! stream needs no event: one is recorded only when another stream turns out to depend on it.

use crate::backend::{Backend, StreamHandle};
use crate::error::{Result, require};
use crate::graph::Recording;
use crate::{Error, lock};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

pub(crate) struct Queue {
    pub backend: Arc<dyn Backend>,
    pub handle: StreamHandle,
    pub owner: Owner,
    submitted: AtomicU64,
    finished: AtomicU64,
    /// The last ticket of each other queue that this one waits for, directly or not.
    upstream: Mutex<Vec<(Weak<Queue>, u64)>>,
    failure: Mutex<Option<Failure>>,
}

pub(crate) enum Owner {
    Runtime,
    /// The stream is for one capture, which has ended once there is no recording.
    Capture(Mutex<Option<Recording>>),
    /// With whatever keeps the stream alive.
    Application {
        _kept: Box<dyn Send + Sync>,
    },
}

/// The tickets that a wait or an event covers: its own queue's first, then those upstream.
pub(crate) struct Frontier(Vec<(Arc<Queue>, u64)>);

impl Frontier {
    pub fn own(&self) -> &Arc<Queue> {
        &self.0[0].0
    }

    pub fn queues(&self) -> impl Iterator<Item = &Arc<Queue>> {
        self.0.iter().map(|(queue, _)| queue)
    }

    /// For one that the host has waited for.
    pub fn mark_finished(&self) {
        for (queue, ticket) in &self.0 {
            queue.finished.fetch_max(*ticket, Ordering::AcqRel);
        }
    }
}

/// A failed check, or findings, that the queue's own synchronising call has yet to return.
struct Failure {
    error: Error,
    ticket: u64,
    /// Whether a call on another stream has returned a copy.
    echoed: bool,
}

impl Queue {
    pub fn create(backend: &Arc<dyn Backend>) -> Result<Arc<Self>> {
        Ok(Self::new(backend, backend.create_stream()?, Owner::Runtime))
    }

    pub fn new(backend: &Arc<dyn Backend>, handle: StreamHandle, owner: Owner) -> Arc<Self> {
        Arc::new(Self {
            backend: Arc::clone(backend),
            handle,
            owner,
            submitted: AtomicU64::new(0),
            finished: AtomicU64::new(0),
            upstream: Mutex::default(),
            failure: Mutex::default(),
        })
    }

    /// Numbers the work that has just been put on the stream.
    #[inline]
    pub fn draw_ticket(&self) -> u64 {
        self.submitted.fetch_add(1, Ordering::AcqRel) + 1
    }

    pub fn has_finished(&self, ticket: u64) -> bool {
        ticket <= self.finished.load(Ordering::Acquire)
    }

    #[inline]
    pub fn is_capturing(&self) -> Result<bool> {
        match self.owner {
            Owner::Runtime => Ok(false),
            Owner::Capture(_) => Ok(true),
            Owner::Application { .. } => self.backend.is_capturing(self.handle),
        }
    }

    pub fn refuse_in_capture(&self, what: &str) -> Result<()> {
        require!(
            !self.is_capturing()?,
            "{what} cannot be part of a graph's capture; put it before or after, on a stream that runs"
        );
        Ok(())
    }

    /// What a wait or an event that begins now will cover.
    pub fn frontier(self: &Arc<Self>) -> Frontier {
        let own = (Arc::clone(self), self.submitted.load(Ordering::Acquire));
        let upstream = lock(&self.upstream);
        let others =
            upstream.iter().filter_map(|(queue, ticket)| Some((queue.upgrade()?, *ticket)));
        Frontier(std::iter::once(own).chain(others).collect())
    }

    /// Makes later work on this queue wait for a ticket of another, unless it does already.
    #[inline]
    pub fn follow(self: &Arc<Self>, other: &Arc<Self>, ticket: u64) -> Result<()> {
        if Arc::ptr_eq(self, other) || other.has_finished(ticket) {
            return Ok(());
        }
        self.follow_unfinished(other, ticket)
    }

    #[cold]
    fn follow_unfinished(self: &Arc<Self>, other: &Arc<Self>, ticket: u64) -> Result<()> {
        let covers = |(queue, last): &(Weak<Self>, u64)| is(queue, other) && *last >= ticket;
        if lock(&self.upstream).iter().any(covers) {
            return Ok(());
        }
        require!(
            !other.is_capturing()?,
            "this memory was last used on a stream that is now being captured; synchronise that \
             stream before its capture begins"
        );
        let frontier = other.frontier();
        let event = self.backend.record_event(other.handle, false)?;
        let result = self.backend.follow_event(self.handle, event);
        self.backend.destroy_event(event);
        result.map(|()| self.note_upstream(&frontier))
    }

    /// For tickets that later work on this queue has been made to wait for.
    pub fn note_upstream(self: &Arc<Self>, frontier: &Frontier) {
        let mut upstream = lock(&self.upstream);
        for (queue, ticket) in frontier.0.iter().filter(|(queue, _)| !Arc::ptr_eq(queue, self)) {
            match upstream.iter_mut().find(|(known, _)| is(known, queue)) {
                Some((_, last)) => *last = (*last).max(*ticket),
                None => upstream.push((Arc::downgrade(queue), *ticket)),
            }
        }
    }

    /// Blocks until the stream is idle, and gives what is then known to have finished.
    pub fn wait(self: &Arc<Self>) -> Result<Frontier> {
        self.refuse_in_capture("a wait for the stream")?;
        let frontier = self.frontier();
        self.backend.synchronize(self.handle)?;
        frontier.mark_finished();
        Ok(frontier)
    }

    /// Forgets the queues upstream that have nothing more to tell this one.
    pub fn forget_finished_upstream(&self) {
        lock(&self.upstream).retain(|(queue, ticket)| {
            queue.upgrade().is_some_and(|queue| {
                !queue.has_finished(*ticket)
                    || lock(&queue.failure).as_ref().is_some_and(|failure| !failure.echoed)
            })
        });
    }

    /// Of several failures the earliest is kept, since the later ones may be its effects.
    pub fn post_failure(&self, error: Error, ticket: u64) {
        let mut failure = lock(&self.failure);
        match &mut *failure {
            Some(earlier) if earlier.ticket < ticket => earlier.echoed = false,
            _ => *failure = Some(Failure { error, ticket, echoed: false }),
        }
    }

    /// For this queue's own synchronising calls, which alone may clear a failure.
    pub fn take_failure(&self) -> Option<Error> {
        lock(&self.failure).take().map(|failure| failure.error)
    }

    /// For the first call on another stream that has waited for this one.
    pub fn echo_failure(&self) -> Option<Error> {
        let mut failure = lock(&self.failure);
        let failure = failure.as_mut().filter(|failure| !failure.echoed)?;
        failure.echoed = true;
        Some(failure.error.clone())
    }
}

fn is(weak: &Weak<Queue>, queue: &Arc<Queue>) -> bool {
    std::ptr::eq(weak.as_ptr(), Arc::as_ptr(queue))
}

impl Drop for Queue {
    fn drop(&mut self) {
        if !matches!(self.owner, Owner::Application { .. }) {
            self.backend.destroy_stream(self.handle);
        }
    }
}

/// The simulator cannot show a missing wait, or a needless one, so these look at the waits.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Device, Stream, Target};

    /// The last ticket of `other` that `stream` waits for.
    fn awaited(stream: &Stream, other: &Stream) -> Option<u64> {
        let [queue, other] = [stream, other].map(|s| s.queue_on(s.device()).unwrap());
        lock(&queue.upstream).iter().find(|(known, _)| is(known, other)).map(|&(_, last)| last)
    }

    #[test]
    fn only_conflicts_between_streams_make_waits() -> Result<()> {
        let device = Device::simulator(Target::Sm80);
        let [mut shared, mut a, mut b] = [(); 3].map(|()| device.zeros::<u8>(4).unwrap());
        let [first, second, third] = [(); 3].map(|()| device.new_stream().unwrap());
        device.synchronize()?;

        a.copy_from_on(&first, &shared)?;
        a.zero_on(&first)?;
        b.copy_from_on(&second, &shared)?;
        assert_eq!(awaited(&first, &device.default_stream()), None, "finished work");
        assert_eq!(awaited(&second, &first), None, "read after read");

        b.copy_from_on(&second, &a)?;
        assert_eq!(awaited(&second, &first), Some(2), "read after write");
        a.copy_from_on(&first, &shared)?;
        assert_eq!(awaited(&first, &second), Some(2), "write after read");
        b.copy_from_on(&second, &shared)?;
        assert_eq!(awaited(&second, &first), Some(2), "no new conflict");

        shared.zero_on(&third)?;
        assert_eq!([awaited(&third, &first), awaited(&third, &second)], [Some(3), Some(3)]);
        Ok(())
    }

    #[test]
    fn memory_is_freed_after_all_its_readers() -> Result<()> {
        let device = Device::simulator(Target::Sm80);
        let [shared, mut a, mut b] = [(); 3].map(|()| device.zeros::<u8>(4).unwrap());
        let (first, second) = (device.new_stream()?, device.new_stream()?);
        a.copy_from_on(&first, &shared)?;
        b.copy_from_on(&second, &shared)?;
        drop(shared);
        assert_eq!(awaited(&second, &first), Some(1));
        Ok(())
    }
}
