//! Loads the file and launches its kernel.

use std::fmt::Display;
use std::path::Path;

use ptx_sim::{Entry, Error, Failure, Launch, Module, Report, Severity, Simulator};

use crate::argument::{Argument, Buffers, Packer};
use crate::command::Command;
use crate::plan::{Plan, Written};
use crate::progress::Meter;
use crate::signature::Signature;
use crate::{blocks, file};

#[derive(Default)]
pub struct Outcome {
    pub report: Report,
    /// What may be wrong with the launch rather than with the kernel.
    pub notes: Vec<String>,
    /// If only some blocks were to run: how many, and how many the grid has.
    pub subset: Option<[u64; 2]>,
    /// Why the kernel did not start or did not finish, unless a finding says so.
    pub problem: Option<String>,
}

impl Outcome {
    pub fn refused(problem: String) -> Self {
        Self { problem: Some(problem), ..Self::default() }
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.report.findings.iter().filter(|finding| finding.severity() == severity).count()
    }
}

pub fn run(command: &Command) -> Outcome {
    launch(command).unwrap_or_else(Outcome::refused)
}

fn launch(command: &Command) -> Result<Outcome, String> {
    let stored = command.launch.as_deref().map(Plan::read).transpose()?;
    let plan = &command.plan.clone().over(stored.unwrap_or_default());
    let path = plan.ptx.as_ref().ok_or("give the PTX file, here or as `ptx` in the launch file")?;
    let (simulator, module) = load(path, plan, !command.no_checks)?;
    let (entry, names) = (&module.entries()[0], Vec::from_iter(module.kernel_names()));
    let signature = Signature::new(entry, &names);

    let block = plan.block.map(|block| block.0).or(entry.directives().reqntid);
    let (given, needed) = (plan.args.len(), entry.parameters().len());
    let (Some(grid), Some(block), true) = (plan.grid, block, given == needed) else {
        let missing = [
            plan.grid.is_none().then(|| "`--grid` is missing".to_owned()),
            block.is_none().then(|| "`--block` is missing".to_owned()),
            (given != needed).then(|| {
                format!("expected {needed} `--arg`, one for each parameter, but got {given}")
            }),
        ];
        let missing = Vec::from_iter(missing.into_iter().flatten()).join("; ");
        return Err(signature.explain(&missing, plan));
    };
    let only_blocks = plan.only_blocks.as_ref().map(|it| it.value.within(grid.0)).transpose()?;

    let mut outcome = Outcome::default();
    if plan.shared.is_none() && entry.has_dynamic_shared() {
        outcome
            .notes
            .push("the kernel has dynamic shared memory, but `--shared` is missing".into());
    }
    if !plan.cooperative && entry.may_sync_grid() {
        outcome
            .notes
            .push("the kernel uses its grid's group, whose `sync()` needs `--cooperative`".into());
    }
    let arguments = Arguments { plan, entry, signature };
    let (parameters, buffers) = arguments.prepare(&simulator, &module, &mut outcome.notes)?;
    let mut launch = Launch::new(grid.0, block, plan.shared.unwrap_or(0), &parameters);
    launch.cluster = plan.cluster.map(|cluster| cluster.0);
    launch.is_cooperative = plan.cooperative;
    launch.only_blocks = only_blocks.as_deref();
    let blocks = entry.blocks_to_run(&launch);
    outcome.subset = only_blocks.is_some().then_some([blocks, blocks::volume(grid.0)]);

    let meter = Meter::start(blocks);
    match simulator.launch_with_progress(entry, launch, &|progress| meter.show(progress)) {
        Ok(report) => outcome.report = report,
        Err(Failure { error: error @ Error::InvalidLaunch(_), .. }) => {
            return Err(error.to_string());
        }
        Err(Failure { error, report, .. }) => {
            (outcome.report, outcome.problem) = (report, problem(error));
        }
    }
    let unsaved = buffers.save().err().map(|problem| format!("cannot save {problem}"));
    outcome.problem = outcome.problem.or(unsaved);
    Ok(outcome)
}

fn load(path: &Path, plan: &Plan, checks: bool) -> Result<(Simulator, Module), String> {
    const BINARIES: [&[u8]; 2] = [b"\x7fELF", b"\x50\xed\x55\xba"];
    let bytes = file::bytes(path, ptx_dsl_ir::MAX_TEXT_BYTES)?;
    let in_file = |problem: &dyn Display| format!("{}: {problem}", path.display());
    if BINARIES.iter().any(|magic| bytes.starts_with(magic)) {
        return Err(in_file(&"it is not text; give PTX, as `nvcc -ptx` writes, not a cubin"));
    }
    if path.extension().is_some_and(|it| it == "cu") {
        return Err(in_file(&"give the PTX that `nvcc -ptx -lineinfo` makes of it"));
    }
    let text = file::text(&bytes);
    let target = match &plan.target {
        Some(target) => target.value,
        None => ptx_dsl_ir::parse_target(&text)
            .map_err(|error| in_file(&Error::InvalidPtx(error.to_string())))?,
    };
    let mut options = plan.options();
    options.checks = checks;
    let simulator = Simulator::new(target, options);
    match simulator.load_kernel(&text, plan.kernel.as_deref()) {
        Ok(module) => Ok((simulator, module)),
        Err(Error::KernelName(problem)) => Err(format!("`--kernel`: {problem}")),
        Err(Error::OutOfMemory { limit, .. }) => Err(in_file(&format!(
            "there is no room for its variables in {limit} bytes; raise `--memory-limit`"
        ))),
        Err(other) => Err(in_file(&other)),
    }
}

/// As many arguments as the kernel has parameters.
struct Arguments<'a> {
    plan: &'a Plan,
    entry: &'a Entry,
    signature: Signature<'a>,
}

impl<'a> Arguments<'a> {
    /// Makes and fills the buffers, sets the variables, and gives the bytes of the parameters.
    fn prepare(
        &self,
        simulator: &'a Simulator,
        module: &Module,
        notes: &mut Vec<String>,
    ) -> Result<(Vec<u8>, Buffers<'a>), String> {
        let Self { plan, entry, signature } = self;
        let mut packer = Packer::new(simulator);
        for (index, argument) in plan.args.iter().enumerate() {
            packer.allocate(&argument.value, &signature.label(index)).map_err(about(argument))?;
        }
        for buffer in &plan.buffers {
            let allocated = name(buffer).and_then(|name| match buffer.value.is_buffer() {
                true => packer.allocate(&buffer.value, name),
                false => Err("`--buffer` takes `buf` or `npy`".to_owned()),
            });
            allocated.map_err(about(buffer))?;
        }
        for variable in &plan.variables {
            let global = name(variable).and_then(|name| {
                let global = module.global(name);
                global.ok_or_else(|| format!("the PTX has no `.const` or `.global` `{name}`"))
            });
            let placed = global.and_then(|global| packer.place(&variable.value, global));
            placed.map_err(about(variable))?;
        }

        let mut packed = vec![0; entry.parameter_bytes()];
        for (index, (argument, parameter)) in plan.args.iter().zip(entry.parameters()).enumerate() {
            let bytes =
                packer.parameter(&argument.value, &parameter.declared).map_err(about(argument))?;
            let (text, given, needed) = (&argument.text, bytes.len(), parameter.bytes);
            if given != needed {
                let label = signature.label(index);
                let problem = format!("`{text}` has {given} bytes, but `{label}` takes {needed}");
                return Err(signature.explain(&problem, plan));
            }
            packed[parameter.offset..][..needed].copy_from_slice(&bytes);
            notes.extend(signature.doubt(index, packer.given(&argument.value)));
        }
        Ok((packed, packer.finish()?))
    }
}

fn name(argument: &Written<Argument>) -> Result<&str, String> {
    argument.value.name().ok_or_else(|| "it needs a name, as in x=buf:256".to_owned())
}

fn about(argument: &Written<Argument>) -> impl Fn(String) -> String {
    |problem| format!("`{}`: {problem}", argument.text)
}

fn problem(error: Error) -> Option<String> {
    match error {
        Error::Findings(_) => None,
        Error::StepLimit { limit, site } => Some(format!(
            "no block finished in {limit} steps; if the kernel is not in an endless loop, \
             raise `--step-limit`\n{site}"
        )),
        Error::OutOfMemory { requested, limit, .. } => Some(format!(
            "a running block or cluster takes {requested} bytes, and those that must run together \
             pass the limit of {limit}; raise `--memory-limit`"
        )),
        Error::HistoryLimit { limit } => Some(format!(
            "the checker's history of accesses has passed {limit} bytes; run a part of the grid with \
             `--only-blocks`, or raise `--memory-limit`"
        )),
        other => Some(other.to_string()),
    }
}
