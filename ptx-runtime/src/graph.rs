//! Work that is recorded once and launched as a whole.

use crate::backend::Replay;
use crate::error::Result;
use crate::memory::Touch;
use crate::module::Module;
use crate::queue::{Owner, Queue};
use crate::{Device, Error, Stream, lock};
use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, Mutex};

/// A CUDA graph, from [`Device::capture`]. It keeps its buffers and kernels alive, and holds no borrow.
pub struct Graph {
    device: Device,
    /// The driver lets one thread at a time launch a graph.
    inner: Mutex<(Box<dyn Replay>, Recording)>,
}

/// What captured work uses. Both lists are in the order in which their locks are taken.
#[derive(Default)]
pub(crate) struct Recording {
    pub touches: Vec<Touch<'static>>,
    modules: Vec<Arc<Module>>,
}

impl Recording {
    pub fn add(&mut self, touches: &[Touch<'_>], modules: &[Arc<Module>]) {
        for touch in touches {
            match self.touches.binary_search_by_key(&touch.order(), Touch::order) {
                Ok(index) => self.touches[index].writes |= touch.writes,
                Err(index) => {
                    let allocation = Cow::Owned(Arc::clone(&touch.allocation));
                    self.touches.insert(index, Touch { allocation, writes: touch.writes });
                }
            }
        }
        for module in modules {
            if let Err(index) = self.modules.binary_search_by_key(&Arc::as_ptr(module), Arc::as_ptr)
            {
                self.modules.insert(index, Arc::clone(module));
            }
        }
    }
}

/// Ends the capture even if the user's closure fails or panics.
struct Capture(Stream);

impl Capture {
    fn end(&self) -> Option<Result<(Box<dyn Replay>, Recording)>> {
        let queue = self.0.queue();
        let Owner::Capture(recording) = &queue.owner else { return None };
        let recording = lock(recording).take()?;
        Some(queue.backend.end_capture(queue.handle).map(|replay| (replay, recording)))
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        self.end();
    }
}

impl Device {
    /// Records the launches, fills and copies between buffers that `work` puts on its stream, and runs
    /// none of them. The work of other libraries on [`Stream::as_raw`] is recorded too.
    ///
    /// Calls on other streams, and so all those that take none, run at once.
    ///
    /// # Errors
    /// That of `work`. Its stream refuses events, copies to or from the host, and synchronising.
    pub fn capture<E: From<Error>>(
        &self,
        work: impl FnOnce(&Stream) -> Result<(), E>,
    ) -> Result<Graph, E> {
        let queue = self.attempt(|| {
            let owner = Owner::Capture(Mutex::new(Some(Recording::default())));
            let queue = Queue::new(self.backend(), self.backend().create_stream()?, owner);
            queue.backend.begin_capture(queue.handle).map(|()| queue)
        })?;
        let capture = Capture(Stream::new(self.clone(), queue));
        work(&capture.0)?;
        let inner = self.attempt(|| capture.end().expect("only this function ends it"))?;
        Ok(Graph { device: self.clone(), inner: Mutex::new(inner) })
    }
}

impl Graph {
    /// Puts all the recorded work on the default stream, without waiting for it. It is ordered
    /// against other uses of its buffers, and its failures are reported, as those of a launch are.
    pub fn launch(&self) -> Result<()> {
        self.launch_on(&self.device.default_stream())
    }

    /// [`launch`](Self::launch) on the given stream.
    pub fn launch_on(&self, stream: &Stream) -> Result<()> {
        let queue = stream.queue_on(&self.device)?;
        queue.refuse_in_capture("the launch of a graph")?;
        let (replay, Recording { touches, modules }) = &mut *lock(&self.inner);
        // SAFETY: the recording keeps alive all that the work uses, and `submit` orders it.
        self.device.submit(queue, touches, modules, || unsafe { replay.launch(queue.handle) })
    }

    /// Looks at the memory that it uses.
    pub(crate) fn with_touches<R>(&self, look: impl FnOnce(&[Touch<'_>]) -> R) -> R {
        look(&lock(&self.inner).1.touches)
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Graph").field(&self.device.name()).finish()
    }
}
