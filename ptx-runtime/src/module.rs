//! A loaded module, the launches of it that may still run, and the failures that they report.
//!
//! A module has one failure record for all its launches, so a failure is posted to every queue with
//! a launch that is not known to have passed. None can then return `Ok` for a launch that failed.

use crate::backend::{Program, Properties};
use crate::error::{Result, SEVERAL_STREAMS, any_is_fatal};
use crate::queue::Queue;
use crate::{CheckFailure, Error, lock};
use ptx_dsl::abi::{Compiled, FailureRecord};
use ptx_dsl_ir::Parameter;
use smallvec::SmallVec;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

/// A graph of no more kernels than this is launched without allocating.
const INLINE_MODULES: usize = 16;

pub(crate) struct Module {
    pub compiled: Compiled,
    /// For a kernel from another compiler, the parameters that its PTX declares.
    pub declared: Vec<Parameter>,
    pub program: Box<dyn Program>,
    /// At most one for each queue.
    pending: Mutex<Vec<Launches>>,
    has_unseen_launches: AtomicBool,
}

/// The tickets between which a queue has launches that are not known to have passed.
struct Launches {
    queue: Arc<Queue>,
    first: u64,
    last: u64,
}

/// Refuses a kernel that the device cannot run, in better words than the driver's.
pub(crate) fn check_fit(compiled: &Compiled, device: &Properties) -> Result<()> {
    let refuse = |reason| Err(Error::Load { kernel: compiled.entry.clone(), reason });
    if let Some(newest) = device.newest_ptx.filter(|&newest| newest < compiled.version) {
        let needed = compiled.version;
        let series = needed.first_driver().map(|series| format!(" ({series} or later)"));
        return refuse(format!(
            "it needs PTX {needed}, but the driver accepts only up to {newest}; install a newer \
             driver{}",
            series.unwrap_or_default()
        ));
    }
    let (fixed, dynamic) = (compiled.static_shared_bytes, compiled.dynamic_shared_bytes);
    let limit = device.shared_bytes_per_block;
    if u64::from(fixed) + u64::from(dynamic) > limit as u64 {
        return refuse(format!(
            "it needs {fixed} bytes of static and {dynamic} bytes of dynamic shared memory, but {} \
             allows {limit} bytes for each block; use smaller tiles or fewer stages",
            device.name
        ));
    }
    Ok(())
}

/// Runs `enqueue`, which launches these modules if any, and returns its ticket.
#[inline]
pub(crate) fn submit(
    queue: &Arc<Queue>,
    modules: &[Arc<Module>],
    enqueue: impl FnOnce() -> Result<()>,
) -> Result<u64> {
    let mut held = SmallVec::<[_; INLINE_MODULES]>::new();
    for module in modules {
        held.push(lock(&module.pending));
    }
    enqueue()?;
    let last = queue.draw_ticket();
    for pending in &mut held {
        match pending.iter_mut().find(|launches| Arc::ptr_eq(&launches.queue, queue)) {
            Some(launches) => launches.last = last,
            None => pending.push(Launches { queue: Arc::clone(queue), first: last, last }),
        }
    }
    Ok(last)
}

impl Module {
    pub fn new(compiled: Compiled, declared: Vec<Parameter>, program: Box<dyn Program>) -> Self {
        Self {
            compiled,
            declared,
            program,
            pending: Mutex::new(Vec::with_capacity(1)),
            has_unseen_launches: false.into(),
        }
    }

    /// For one in an application's graph. Any synchronising call may then be the one to find a failure.
    pub fn expect_unseen_launches(&self) {
        self.has_unseen_launches.store(true, Ordering::Relaxed);
    }

    pub fn is_idle(&self) -> bool {
        lock(&self.pending).is_empty()
    }

    /// Forgets the launches that have finished, or posts their failure. The host has just waited for `waited`.
    pub fn settle(&self, waited: &Arc<Queue>) -> Result<()> {
        let mut pending = lock(&self.pending);
        if self.has_unseen_launches.load(Ordering::Relaxed)
            && !pending.iter().any(|launches| Arc::ptr_eq(&launches.queue, waited))
        {
            pending.push(Launches { queue: Arc::clone(waited), first: 0, last: 0 });
        }
        // What has finished is read before the record, which a running launch may yet publish.
        let finished = |launches: &Launches| launches.queue.has_finished(launches.last);
        let passed: SmallVec<[bool; 8]> = pending.iter().map(finished).collect();
        if !pending.iter().any(|launches| launches.queue.has_finished(launches.first)) {
            return Ok(());
        }
        let Some(error) = self.failure(pending.len() > 1) else {
            let mut passed = passed.into_iter();
            pending.retain(|_| passed.next() == Some(false));
            return Ok(());
        };
        // Until the record is cleared, further failures go unrecorded: wait them all out.
        for Launches { queue, .. } in pending.iter() {
            if !queue.is_capturing()? {
                queue.backend.synchronize(queue.handle)?;
            }
        }
        for launches in pending.drain(..) {
            launches.queue.post_failure(error.clone(), launches.first);
        }
        self.program.clear_failure()
    }

    /// A failed check if there is one, else the checker's errors.
    fn failure(&self, several_streams: bool) -> Option<Error> {
        if let Some(record) = self.program.failure() {
            return Some(self.describe(&record, false, several_streams));
        }
        let mut findings = self.program.findings();
        findings.last_mut()?.notes.extend(several_streams.then(|| SEVERAL_STREAMS.into()));
        Some(Error::Findings(findings))
    }

    /// After a fault: the failed check that ended in it, if it was one of this module's.
    pub fn trapped_check(&self) -> Option<Error> {
        let faulted = || self.compiled.failure_traps || any_is_fatal(&self.program.findings());
        let record = self.program.failure().filter(|_| faulted())?;
        Some(self.describe(&record, true, false))
    }

    fn describe(&self, record: &FailureRecord, context_lost: bool, several_streams: bool) -> Error {
        let kernel = self.compiled.entry.clone();
        let Some(site) = self.compiled.checks.get(record.site as usize) else {
            return Error::Fault(format!("kernel `{kernel}` has a corrupt failure record"));
        };
        Error::Check(Box::new(CheckFailure {
            kernel,
            location: site.location.clone(),
            block: record.block,
            thread: record.thread,
            message: site.describe(&record.values),
            context_lost,
            several_streams,
            findings: self.program.findings(),
        }))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // Launches are left only when the whole device goes, with nobody to hear of a fault.
        for Launches { queue, .. } in lock(&self.pending).iter() {
            let _ = queue.wait();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Device;
    use ptx_dsl::prelude::*;
    use ptx_dsl_ir::Version;

    #[kernel(block = 32)]
    fn fill(out: &mut [u32]) {
        out[thread_index()] = 1;
    }

    fn device_with_driver(newest: Version) -> Properties {
        let simulator = Device::simulator(Target::Sm90a);
        Properties { newest_ptx: Some(newest), ..simulator.properties().clone() }
    }

    #[test]
    fn ptx_that_is_newer_than_the_driver_is_refused() {
        let [ampere, hopper] = [Target::Sm80, Target::Sm90a].map(|t| fill().compile(t).unwrap());
        let [old, new] = [Version::new(7, 8), Version::new(8, 4)].map(device_with_driver);
        for (compiled, device) in [(&ampere, &new), (&hopper, &new), (&ampere, &old)] {
            check_fit(compiled, device).unwrap();
        }
        assert_eq!(
            check_fit(&hopper, &old).unwrap_err().to_string(),
            "cannot load kernel `fill`: it needs PTX 8.0, but the driver accepts only up to 7.8; \
             install a newer driver (525 or later)"
        );
    }

    #[test]
    fn static_and_dynamic_shared_memory_count_together() {
        let device = device_with_driver(Version::new(9, 0));
        let mut compiled = fill().compile(device.target).unwrap();
        (compiled.static_shared_bytes, compiled.dynamic_shared_bytes) = (1024, 231_424);
        check_fit(&compiled, &device).unwrap();
        compiled.dynamic_shared_bytes += 1;
        let message = check_fit(&compiled, &device).unwrap_err().to_string();
        assert!(["1024", "231425", "232448"].iter().all(|n| message.contains(n)), "{message}");
    }
}
