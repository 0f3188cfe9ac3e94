//! The adapter to `ptx-sim`.
//!
//! Work runs as it is submitted, which is an order that any set of streams allows. A kernel's fault
//! is kept for the calls that would wait for it on a GPU, and no kernel runs after it.

use super::{
    Backend, EventHandle, Program, Properties, Replay, Shape, StreamHandle, TensorMapSpec,
};
use crate::error::Result;
use crate::parameters::Parameters;
use crate::{Class, Error, Finding, Report, Resources, Severity, lock};
use ptx_dsl::abi::{Compiled, FAILURE_CLAIM_SYMBOL, FAILURE_RECORD_SYMBOL, FailureRecord};
use ptx_ir::Target;
use ptx_sim::{Failure, Launch, Options, Simulator};
use std::alloc::{self, Layout};
use std::collections::{BTreeMap, BTreeSet};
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
        let cannot_load = |reason| Error::Load { kernel: compiled.entry.clone(), reason };
        let lacks = |name: &str| cannot_load(format!("its module has no `{name}`"));
        let simulator = &self.machine.simulator;
        let module = simulator.load_kernel(&compiled.ptx, Some(&compiled.entry));
        let module = module.map_err(|error| cannot_load(error.to_string()))?;
        let mut program = SimulatedProgram {
            machine: self.machine.clone(),
            entry: module.entries()[0].clone(),
            module: module.clone(),
            block: compiled.block,
            dynamic_shared_bytes: compiled.dynamic_shared_bytes,
            resources: Resources::bounded_by(compiled, self.target.limits()),
            failure: None,
            history: Arc::default(),
        };
        if !compiled.checks.is_empty() {
            let global =
                |name| module.global(name).map(|global| global.address).ok_or_else(|| lacks(name));
            let (pointer, claim) = (global(FAILURE_RECORD_SYMBOL)?, global(FAILURE_CLAIM_SYMBOL)?);
            let record = simulator.allocate(size_of::<FailureRecord>() as u64).map_err(refusal)?;
            program.failure = Some(FailureAddresses { record, claim });
            simulator.write(pointer, &record.to_le_bytes()).map_err(refusal)?;
        }
        Ok(Box::new(program))
    }
}

struct SimulatedProgram {
    machine: Machine,
    entry: ptx_sim::Entry,
    module: ptx_sim::Module,
    block: [u32; 3],
    dynamic_shared_bytes: u32,
    resources: Resources,
    failure: Option<FailureAddresses>,
    history: Arc<Mutex<History>>,
}

/// What the simulator has said of a kernel's launches.
#[derive(Default)]
struct History {
    last: Option<Report>,
    /// The errors that no call has returned yet.
    errors: Vec<Finding>,
    /// The warnings that have been printed.
    warnings: Vec<Finding>,
}

impl History {
    fn add(&mut self, report: Report) {
        print!("{}", report.output);
        // A bank conflict is a cost, which is for those who ask.
        for finding in report.findings.iter().filter(|found| found.class != Class::BankConflict) {
            let is_error = finding.severity() == Severity::Error;
            let known = if is_error { &mut self.errors } else { &mut self.warnings };
            if known.iter().any(|known| have_one_cause(known, finding)) {
                continue;
            }
            known.push(finding.clone());
            if !is_error {
                eprintln!("{finding}\n");
            }
        }
        self.last = Some(report);
    }
}

/// Whether findings of two launches differ only in their threads and values.
fn have_one_cause(a: &Finding, b: &Finding) -> bool {
    let lines = |finding: &Finding| -> BTreeSet<u32> {
        finding.locations.iter().map(|location| location.site.ptx_line).collect()
    };
    a.class == b.class && lines(a) == lines(b)
}

#[derive(Clone, Copy)]
struct FailureAddresses {
    record: u64,
    claim: u64,
}

impl SimulatedProgram {
    /// The parameters at the offsets that the entry declares.
    fn lay_out(&self, parameters: &Parameters) -> Result<Vec<u8>> {
        let declared = self.entry.parameters();
        let sizes = declared.iter().map(|parameter| parameter.bytes);
        if !sizes.eq(parameters.iter().map(<[u8]>::len)) {
            return Err(Error::Invalid("the arguments do not match the PTX's parameters".into()));
        }
        let mut block = Vec::new();
        for (parameter, bytes) in declared.iter().zip(parameters.iter()) {
            block.resize(parameter.offset, 0);
            block.extend_from_slice(bytes);
        }
        Ok(block)
    }
}

impl Program for SimulatedProgram {
    fn jit_log(&self) -> &str {
        ""
    }

    fn resources(&self) -> Resources {
        self.resources
    }

    unsafe fn launch(
        &self,
        stream: StreamHandle,
        grid: Shape,
        parameters: &Parameters,
    ) -> Result<()> {
        let (parameters, block, shared) =
            (self.lay_out(parameters)?, self.block, self.dynamic_shared_bytes);
        let (entry, history) = (self.entry.clone(), Arc::clone(&self.history));
        self.machine.submit(stream, move |Machine { simulator, fault, .. }, stream| {
            if fault.get().is_some() {
                return Ok(());
            }
            let mut launch = Launch::new(grid.blocks, block, shared, &parameters);
            (launch.stream, launch.is_dependent) = (stream.0 as u64, grid.is_dependent);
            (launch.cluster, launch.is_cooperative) = (grid.cluster, grid.is_cooperative);
            let (report, error) = match simulator.launch(&entry, launch) {
                Ok(report) => (report, None),
                Err(Failure { error, report, .. }) => match error {
                    ptx_sim::Error::InvalidLaunch(_) => return Err(refusal(error)),
                    ptx_sim::Error::Findings(errors) => (report, Some(Error::Findings(errors))),
                    error => (report, Some(Error::Fault(error.to_string()))),
                },
            };
            lock(&history).add(report);
            if let Some(error) = error.filter(Error::is_context_lost) {
                fault.get_or_init(|| error);
            }
            Ok(())
        })
    }

    fn variable(&self, name: &str) -> Result<Option<(u64, usize)>> {
        Ok(self.module.global(name).map(|global| (global.address, global.bytes as usize)))
    }

    fn findings(&self) -> Vec<Finding> {
        lock(&self.history).errors.clone()
    }

    fn report(&self) -> Option<Report> {
        lock(&self.history).last.clone()
    }

    fn failure(&self) -> Option<FailureRecord> {
        let mut record = FailureRecord::default();
        let bytes = bytemuck::bytes_of_mut(&mut record);
        self.machine.simulator.read(self.failure?.record, bytes).ok()?;
        (record.published != 0).then_some(record)
    }

    fn clear_failure(&self) -> Result<()> {
        lock(&self.history).errors.clear();
        let Some(FailureAddresses { record, claim }) = self.failure else { return Ok(()) };
        let simulator = &self.machine.simulator;
        simulator.write(record, bytemuck::bytes_of(&FailureRecord::default())).map_err(refusal)?;
        simulator.write(claim, &0u32.to_le_bytes()).map_err(refusal)
    }
}

impl Drop for SimulatedProgram {
    fn drop(&mut self) {
        if let Some(failure) = self.failure {
            let _ = self.machine.simulator.free(failure.record);
        }
    }
}
