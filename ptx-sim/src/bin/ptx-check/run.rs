//! Loads the file and launches its kernel.

use ptx_sim::{Entry, Error, Failure, Launch, Module, Report, Severity, Simulator};

use crate::argument;
use crate::command::Command;
use crate::progress::Meter;

pub struct Outcome {
    pub report: Report,
    /// Why the kernel did not start or did not finish, unless a finding says so.
    pub problem: Option<String>,
}

impl Outcome {
    pub fn refused(problem: String) -> Self {
        Self { report: Report::default(), problem: Some(problem) }
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.report.findings.iter().filter(|finding| finding.severity() == severity).count()
    }
}

pub fn run(command: &Command) -> Outcome {
    launch(command).unwrap_or_else(Outcome::refused)
}

fn launch(command: &Command) -> Result<Outcome, String> {
    let (simulator, module) =
        load(command).map_err(|error| format!("{}: {error}", command.file.display()))?;
    let entry = choose(&module, command.kernel.as_deref())?;
    let parameters = argument::pack(&command.arguments, entry, &simulator)?;
    let mut launch = Launch::new(command.grid, command.block, command.shared, &parameters);
    launch.cluster = command.cluster;
    let meter = Meter::start(command.grid);
    Ok(match simulator.launch_with_progress(entry, launch, &|progress| meter.show(progress)) {
        Ok(report) => Outcome { report, problem: None },
        Err(Failure { error, report, .. }) => Outcome { report, problem: problem(error) },
    })
}

fn load(command: &Command) -> Result<(Simulator, Module), Box<dyn std::error::Error>> {
    let bytes = std::fs::read(&command.file)?;
    let text = String::from_utf8(bytes).or(Err("it is not text; give PTX, not a cubin"))?;
    let target = match command.target {
        Some(target) => target,
        None => ptx_ir::parse(&text).map_err(|error| Error::InvalidPtx(error.to_string()))?.target,
    };
    let simulator = Simulator::new(target, command.options());
    let module = simulator.load(&text)?;
    Ok((simulator, module))
}

fn choose<'a>(module: &'a Module, name: Option<&str>) -> Result<&'a Entry, String> {
    let names = Vec::from_iter(module.entries().iter().map(Entry::name)).join(", ");
    match (name, module.entries()) {
        (_, []) => Err("the file has no `.entry`".to_owned()),
        (None, [only]) => Ok(only),
        (None, _) => Err(format!("choose one of the file's kernels with `--kernel`: {names}")),
        (Some(name), _) => module
            .entry(name)
            .ok_or_else(|| format!("there is no kernel `{name}`; the file has {names}")),
    }
}

fn problem(error: Error) -> Option<String> {
    match error {
        Error::Findings(_) => None,
        Error::StepLimit { limit, site } => Some(format!(
            "no block finished in {limit} steps; if the kernel is not in an endless loop, \
             raise `--step-limit`\n{site}"
        )),
        other => Some(other.to_string()),
    }
}
