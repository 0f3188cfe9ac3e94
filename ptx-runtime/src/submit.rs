//! The one way by which work gets on a stream, whether that runs it or captures it.

use crate::backend::Shape;
use crate::error::Result;
use crate::graph::Recording;
use crate::memory::{self, Touch};
use crate::module::{self, Module};
use crate::parameters::Parameters;
use crate::queue::{Owner, Queue};
use crate::{Device, Error, lock};
use std::sync::Arc;

impl Device {
    /// Launches a module's kernel, unless there is no grid. Every signature shares this code.
    ///
    /// # Safety
    /// The parameters are those that the entry declares, and point only into what is touched.
    pub(crate) unsafe fn launch(
        &self,
        queue: &Arc<Queue>,
        module: &Arc<Module>,
        grid: Option<Shape>,
        parameters: &Parameters,
        touches: &mut [Touch<'_>],
    ) -> Result<()> {
        let Some(grid) = grid else { return self.attempt(|| Ok(())) };
        // SAFETY: the caller's promise, and `submit` keeps that memory alive and ordered.
        let launch = || unsafe { module.program.launch(queue.handle, grid, parameters) };
        self.submit(queue, touches, std::slice::from_ref(module), launch)
    }

    /// Has `enqueue` put work on the queue, which uses this memory and these modules. The modules are
    /// in the order of their addresses.
    #[inline]
    pub(crate) fn submit(
        &self,
        queue: &Arc<Queue>,
        touches: &mut [Touch<'_>],
        modules: &[Arc<Module>],
        mut enqueue: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        self.attempt(|| {
            if queue.is_capturing()? {
                return capture(queue, touches, modules, &mut enqueue);
            }
            memory::submit(queue, touches, || module::submit(queue, modules, enqueue))
        })
    }
}

#[cold]
fn capture(
    queue: &Arc<Queue>,
    touches: &[Touch<'_>],
    modules: &[Arc<Module>],
    enqueue: &mut dyn FnMut() -> Result<()>,
) -> Result<()> {
    if let Owner::Capture(recording) = &queue.owner {
        let mut recording = lock(recording);
        let ended = || Error::Invalid("this stream's capture has ended; use another stream".into());
        recording.as_mut().ok_or_else(ended)?.add(touches, modules);
        return enqueue();
    }
    // The application launches its graph unseen. So earlier work must be over, and the graph itself
    // has to keep what it uses.
    touches.iter().try_for_each(|touch| touch.allocation.wait_for_others(queue, touch.writes))?;
    let mut recording = Recording::default();
    recording.add(touches, modules);
    modules.iter().for_each(|module| module.expect_unseen_launches());
    queue.backend.keep_with_capture(queue.handle, Box::new(recording))?;
    enqueue()
}
