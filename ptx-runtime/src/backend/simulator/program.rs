//! A kernel on the simulator, and what the checker has said of its launches.

use super::{Machine, refusal};
use crate::backend::{Program, Shape, StreamHandle};
use crate::error::Result;
use crate::parameters::Parameters;
use crate::{Class, Error, Finding, Report, Resources, Severity, lock};
use ptx_dsl::abi::{Compiled, FAILURE_CLAIM_SYMBOL, FAILURE_RECORD_SYMBOL, FailureRecord};
use ptx_dsl_ir::Target;
use ptx_sim::{Failure, Launch};
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

pub(super) fn load(
    machine: &Machine,
    target: Target,
    compiled: &Compiled,
) -> Result<SimulatedProgram> {
    let cannot_load = |reason| Error::Load { kernel: compiled.entry.clone(), reason };
    let lacks = |name: &str| cannot_load(format!("its module has no `{name}`"));
    let simulator = &machine.simulator;
    let module = simulator.load_kernel(&compiled.ptx, Some(&compiled.entry));
    let module = module.map_err(|error| cannot_load(error.to_string()))?;
    let mut program = SimulatedProgram {
        machine: machine.clone(),
        entry: module.entries()[0].clone(),
        module: module.clone(),
        block: compiled.block,
        dynamic_shared_bytes: compiled.dynamic_shared_bytes,
        resources: Resources::bounded_by(compiled, target.limits()),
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
    Ok(program)
}

pub(super) struct SimulatedProgram {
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
