//! The adapter to `ptx-sim`.
//!
//! Work runs as it is submitted, which is an order that any set of streams allows. A kernel's fault
//! is kept for the calls that would wait for it on a GPU, and no kernel runs after it.

mod program;

use super::{Backend, EventHandle, Program, Properties, Replay, StreamHandle, TensorMapSpec};
use crate::error::Result;
use crate::{Error, lock};
use ptx_dsl::abi::Compiled;
use ptx_dsl_ir::Target;
use ptx_sim::{Options, Simulator};
use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

pub(crate) const DEFAULT_STREAM: StreamHandle = StreamHandle(0);

/// Few, so that a grid sized by this count is quick to run and each block of it gets several tiles.
const MULTIPROCESSORS: usize = 4;

pub(crate) struct Simulated {
    machine: Machine,
    target: Target,
    last_stream: AtomicUsize,
    /// An event is the nanoseconds since then.
    opened: Instant,
}

#[derive(Clone)]
struct Machine {
    simulator: Simulator,
    fault: Arc<OnceLock<Error>>,
    /// By the number of their streams.
    captures: Arc<Mutex<BTreeMap<usize, Steps>>>,
}

#[derive(Default)]
struct Steps(Vec<Box<dyn Fn(StreamHandle) -> Result<()> + Send>>);

impl Replay for Steps {
    unsafe fn launch(&mut self, stream: StreamHandle) -> Result<()> {
        self.0.iter().try_for_each(|step| step(stream))
    }
}

impl Machine {
    /// Does the work now, unless the stream is being captured.
    fn submit(
        &self,
        stream: StreamHandle,
        work: impl Fn(&Self, StreamHandle) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        if let Some(steps) = lock(&self.captures).get_mut(&stream.0) {
            let machine = self.clone();
            steps.0.push(Box::new(move |stream| work(&machine, stream)));
            return Ok(());
        }
        work(self, stream)
    }

    /// Only a launch can overlap the launch before it.
    fn end_launches(&self, stream: StreamHandle) {
        self.simulator.synchronize(stream.0 as u64);
    }
}

pub(crate) fn open(target: Target, options: Options) -> (Simulated, Properties) {
    let machine = Machine {
        simulator: Simulator::new(target, options),
        fault: Arc::default(),
        captures: Arc::default(),
    };
    let properties = Properties {
        name: format!("simulator ({target})"),
        context: None,
        target,
        max_grid: target.limits().grid,
        multiprocessors: MULTIPROCESSORS,
        shared_bytes_per_block: target.limits().shared_per_block as usize,
        newest_ptx: None,
    };
    (
        Simulated {
            machine,
            target,
            last_stream: AtomicUsize::new(DEFAULT_STREAM.0),
            opened: Instant::now(),
        },
        properties,
    )
}

fn refusal(error: ptx_sim::Error) -> Error {
    match error {
        ptx_sim::Error::OutOfMemory { requested, .. } => {
            Error::OutOfMemory { bytes: requested as usize }
        }
        error => Error::Invalid(error.to_string()),
    }
}

fn host_layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes, 256).expect("a buffer has less than 2^48 bytes")
}

impl Backend for Simulated {
    fn create_stream(&self) -> Result<StreamHandle> {
        Ok(StreamHandle(self.last_stream.fetch_add(1, Ordering::Relaxed) + 1))
    }

    fn destroy_stream(&self, _: StreamHandle) {}

    fn synchronize(&self, stream: StreamHandle) -> Result<()> {
        self.machine.end_launches(stream);
        self.machine.fault.get().cloned().map_or(Ok(()), Err)
    }

    fn record_event(&self, _: StreamHandle, _: bool) -> Result<EventHandle> {
        Ok(EventHandle(self.opened.elapsed().as_nanos() as usize))
    }

    fn destroy_event(&self, _: EventHandle) {}

    fn follow_event(&self, _: StreamHandle, _: EventHandle) -> Result<()> {
        Ok(())
    }

    fn wait_for_event(&self, _: EventHandle) -> Result<()> {
        self.machine.fault.get().cloned().map_or(Ok(()), Err)
    }

    fn has_happened(&self, event: EventHandle) -> Result<bool> {
        self.wait_for_event(event).map(|()| true)
    }

    fn time_between(&self, start: EventHandle, end: EventHandle) -> Result<Duration> {
        Ok(Duration::from_nanos(end.0.saturating_sub(start.0) as u64))
    }

    fn begin_capture(&self, stream: StreamHandle) -> Result<()> {
        lock(&self.machine.captures).insert(stream.0, Steps::default());
        Ok(())
    }

    fn end_capture(&self, stream: StreamHandle) -> Result<Box<dyn Replay>> {
        Ok(Box::new(lock(&self.machine.captures).remove(&stream.0).unwrap_or_default()))
    }

    fn is_capturing(&self, _: StreamHandle) -> Result<bool> {
        Ok(false)
    }

    fn keep_with_capture(&self, _: StreamHandle, _: Box<dyn Send>) -> Result<()> {
        unreachable!("an application cannot capture the simulator's streams")
    }

    fn allocate_host(&self, bytes: usize) -> Result<NonNull<u8>> {
        // SAFETY: the size is not zero.
        NonNull::new(unsafe { alloc::alloc(host_layout(bytes)) })
            .ok_or_else(|| Error::no_host_memory(bytes))
    }

    unsafe fn free_host(&self, memory: NonNull<u8>, bytes: usize) {
        // SAFETY: it is from `allocate_host` with this size.
        unsafe { alloc::dealloc(memory.as_ptr(), host_layout(bytes)) }
    }

    fn allocate(&self, _: StreamHandle, bytes: usize) -> Result<u64> {
        self.machine.simulator.allocate(bytes as u64).map_err(refusal)
    }

    unsafe fn free(&self, _: StreamHandle, address: u64) -> Result<()> {
        self.machine.simulator.free(address).map_err(refusal)
    }

    unsafe fn zero(&self, stream: StreamHandle, address: u64, bytes: usize) -> Result<()> {
        self.machine.submit(stream, move |machine, stream| {
            machine.end_launches(stream);
            machine.simulator.write(address, &vec![0; bytes]).map_err(refusal)
        })
    }

    unsafe fn copy(&self, stream: StreamHandle, to: u64, from: u64, bytes: usize) -> Result<()> {
        self.machine.submit(stream, move |machine, stream| {
            machine.end_launches(stream);
            let (simulator, mut data) = (&machine.simulator, vec![0; bytes]);
            simulator
                .read(from, &mut data)
                .and_then(|()| simulator.write(to, &data))
                .map_err(refusal)
        })
    }

    unsafe fn write(
        &self,
        stream: StreamHandle,
        to: u64,
        from: *const u8,
        bytes: usize,
    ) -> Result<()> {
        self.machine.end_launches(stream);
        // SAFETY: the caller vouches for the range.
        let from = unsafe { std::slice::from_raw_parts(from, bytes) };
        self.machine.simulator.write(to, from).map_err(refusal)
    }

    unsafe fn read(
        &self,
        stream: StreamHandle,
        to: *mut u8,
        from: u64,
        bytes: usize,
    ) -> Result<()> {
        self.machine.end_launches(stream);
        // SAFETY: the caller vouches for the range.
        let to = unsafe { std::slice::from_raw_parts_mut(to, bytes) };
        self.machine.simulator.read(from, to).map_err(refusal)
    }

    fn encode_tensor_map(&self, spec: &TensorMapSpec) -> Result<[u8; 128]> {
        Ok(spec.map.encode())
    }

    fn load(&self, compiled: &Compiled, _: bool) -> Result<Box<dyn Program>> {
        Ok(Box::new(program::load(&self.machine, self.target, compiled)?))
    }
}
