//! A point in a stream's work.

use crate::backend::EventHandle;
use crate::error::Result;
use crate::queue::{Frontier, Queue};
use crate::{Device, Stream};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// Marks all the work that a stream had been given at [`Stream::record_event`].
pub struct Event {
    device: Device,
    handle: EventHandle,
    frontier: Frontier,
}

impl Event {
    pub(crate) fn record(device: &Device, queue: &Arc<Queue>, is_timed: bool) -> Result<Self> {
        queue.refuse_in_capture("an event")?;
        let frontier = queue.frontier();
        let handle = device.attempt(|| queue.backend.record_event(queue.handle, is_timed))?;
        Ok(Self { device: device.clone(), handle, frontier })
    }

    pub(crate) fn queue(&self) -> &Arc<Queue> {
        self.frontier.own()
    }

    /// Whether that work has ended. It never waits, and says nothing of failed checks.
    pub fn is_complete(&self) -> Result<bool> {
        self.device.attempt(|| self.device.backend().has_happened(self.handle))
    }

    /// Waits for that work.
    ///
    /// # Errors
    /// As for [`Stream::synchronize`].
    pub fn synchronize(&self) -> Result<()> {
        self.wait()?;
        self.device.report_failure(&self.frontier)
    }

    /// Waits, and leaves any failure for another call to return.
    pub(crate) fn wait(&self) -> Result<()> {
        self.device.attempt(|| self.device.backend().wait_for_event(self.handle))
    }

    /// Waits for both events, and gives the time from `start` to this one, or zero if this came
    /// first. On the simulator it is the host's time.
    ///
    /// # Errors
    /// As for [`Stream::synchronize`].
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        self.device.check_owns(&start.device, "event")?;
        self.synchronize()?;
        start.synchronize()?;
        self.device.attempt(|| self.device.backend().time_between(start.handle, self.handle))
    }
}

impl Stream {
    /// Marks the work that this stream has been given so far.
    pub fn record_event(&self) -> Result<Event> {
        Event::record(self.device(), self.queue(), true)
    }

    /// Makes later work on this stream wait for the event. The host goes on.
    ///
    /// Work on one buffer needs no such call: the runtime orders that itself.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        let queue = self.queue_on(&event.device)?;
        queue.refuse_in_capture("a wait for an event")?;
        self.device().attempt(|| queue.backend.follow_event(queue.handle, event.handle))?;
        queue.note_upstream(&event.frontier);
        Ok(())
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        self.device.backend().destroy_event(self.handle);
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Event").field(&self.device.name()).finish()
    }
}
