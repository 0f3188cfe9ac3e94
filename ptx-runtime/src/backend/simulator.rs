//! The adapter to `ptx-sim`.
//!
//! Work runs as it is submitted, which is an order that any set of streams allows. A kernel's fault
//! is kept for the calls that would wait for it on a GPU, and no kernel runs after it.

use super::{Backend, Program, Properties, Shape, StreamHandle, TensorMapSpec};
use crate::error::Result;
use crate::parameters::Parameters;
use crate::{Class, Error, Finding, Report, Resources, Severity, lock};
use ptx_dsl::abi::{Compiled, FAILURE_CLAIM_SYMBOL, FAILURE_RECORD_SYMBOL, FailureRecord};
use ptx_ir::Target;
use ptx_sim::{Failure, Launch, Options, Simulator};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

pub(crate) const DEFAULT_STREAM: StreamHandle = StreamHandle(0);

/// Few, so that a grid sized by this count is quick to run and each block of it gets several tiles.
const MULTIPROCESSORS: usize = 4;

pub(crate) struct Simulated {
    machine: Machine,
    target: Target,
    last_stream: AtomicUsize,
}

#[derive(Clone)]
struct Machine {
    simulator: Simulator,
    fault: Arc<OnceLock<Error>>,
}

impl Machine {
    /// Only a launch can overlap the launch before it.
    fn end_launches(&self, stream: StreamHandle) {
        self.simulator.synchronize(stream.0 as u64);
    }
}

pub(crate) fn open(target: Target, options: Options) -> (Simulated, Properties) {
    let machine = Machine { simulator: Simulator::new(target, options), fault: Arc::default() };
    let properties = Properties {
        name: format!("simulator ({target})"),
        is_simulator: true,
        target,
        max_grid: target.limits().grid,
        multiprocessors: MULTIPROCESSORS,
        shared_bytes_per_block: target.limits().shared_per_block as usize,
        newest_ptx: None,
    };
    (Simulated { machine, target, last_stream: AtomicUsize::new(DEFAULT_STREAM.0) }, properties)
}

fn refusal(error: ptx_sim::Error) -> Error {
    match error {
        ptx_sim::Error::OutOfMemory { requested, .. } => {
            Error::OutOfMemory { bytes: requested as usize }
        }
        error => Error::Invalid(error.to_string()),
    }
}

impl Backend for Simulated {
    fn create_stream(&self) -> Result<StreamHandle> {
        Ok(StreamHandle(self.last_stream.fetch_add(1, Ordering::Relaxed) + 1))
    }

    fn destroy_stream(&self, _: StreamHandle) {}

    fn order(&self, _: StreamHandle, _: StreamHandle) -> Result<()> {
        Ok(())
    }

    fn synchronize(&self, stream: StreamHandle) -> Result<()> {
        self.machine.end_launches(stream);
        self.machine.fault.get().cloned().map_or(Ok(()), Err)
    }

    fn allocate(&self, _: StreamHandle, bytes: usize) -> Result<u64> {
        self.machine.simulator.allocate(bytes as u64).map_err(refusal)
    }

    unsafe fn free(&self, _: StreamHandle, address: u64) -> Result<()> {
        self.machine.simulator.free(address).map_err(refusal)
    }

    unsafe fn zero(&self, stream: StreamHandle, address: u64, bytes: usize) -> Result<()> {
        self.machine.end_launches(stream);
        self.machine.simulator.write(address, &vec![0; bytes]).map_err(refusal)
    }

    unsafe fn copy(&self, stream: StreamHandle, to: u64, from: u64, bytes: usize) -> Result<()> {
        self.machine.end_launches(stream);
        let (simulator, mut data) = (&self.machine.simulator, vec![0; bytes]);
        simulator.read(from, &mut data).and_then(|()| simulator.write(to, &data)).map_err(refusal)
    }

    unsafe fn write(&self, stream: StreamHandle, to: u64, from: &[u8]) -> Result<()> {
        self.synchronize(stream)?;
        self.machine.simulator.write(to, from).map_err(refusal)
    }

    unsafe fn read(&self, stream: StreamHandle, to: &mut [u8], from: u64) -> Result<()> {
        self.synchronize(stream)?;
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
            history: Mutex::default(),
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
    history: Mutex<History>,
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
        let Machine { simulator, fault } = &self.machine;
        if fault.get().is_some() {
            return Ok(());
        }
        let parameters = self.lay_out(parameters)?;
        let mut launch =
            Launch::new(grid.blocks, self.block, self.dynamic_shared_bytes, &parameters);
        (launch.stream, launch.is_dependent) = (stream.0 as u64, grid.is_dependent);
        (launch.cluster, launch.is_cooperative) = (grid.cluster, grid.is_cooperative);
        let (report, error) = match simulator.launch(&self.entry, launch) {
            Ok(report) => (report, None),
            Err(Failure { error, report, .. }) => match error {
                ptx_sim::Error::InvalidLaunch(_) => return Err(refusal(error)),
                ptx_sim::Error::Findings(errors) => (report, Some(Error::Findings(errors))),
                error => (report, Some(Error::Fault(error.to_string()))),
            },
        };
        lock(&self.history).add(report);
        if let Some(error) = error.filter(Error::is_context_lost) {
            fault.get_or_init(|| error);
        }
        Ok(())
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
