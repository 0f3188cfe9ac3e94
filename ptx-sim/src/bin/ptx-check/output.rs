//! Prints an outcome, and gives its exit code.

use std::io::{self, Write};
use std::process::ExitCode;

use ptx_sim::Severity;

use crate::command::Format;
use crate::json;
use crate::plan::Plan;
use crate::run::Outcome;

const FOUND_AN_ERROR: u8 = 1;
const COULD_NOT_RUN: u8 = 2;

pub fn launch_file(plan: &Plan) -> ExitCode {
    let print = |text: String| io::stdout().write_all(text.as_bytes()).map_err(|it| it.to_string());
    match plan.to_file().and_then(print) {
        Ok(()) => ExitCode::SUCCESS,
        Err(problem) => finish(&Outcome::refused(problem), Format::Text, false),
    }
}

pub fn finish(outcome: &Outcome, format: Format, with_banks: bool) -> ExitCode {
    let (mut out, mut err) = (io::stdout().lock(), io::stderr().lock());
    let printed = match format {
        Format::Text => text(&mut out, outcome, with_banks),
        Format::Json => {
            // What the kernel printed must stay out of the object's way.
            write!(err, "{}", outcome.report.output).ok();
            writeln!(out, "{:#}", json::object(outcome))
        }
    };
    // A reader that has seen enough, such as `head`, does not change the verdict.
    let failed = printed.and_then(|()| out.flush()).err();
    let unprinted = failed.filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
    let unprinted = unprinted.map(|error| format!("cannot print the result: {error}"));
    for note in &outcome.notes {
        writeln!(err, "note: {note}").ok();
    }
    let problem = outcome.problem.as_ref().or(unprinted.as_ref());
    if let Some(problem) = problem {
        writeln!(err, "error: {problem}").ok();
    }
    match (outcome.count(Severity::Error), problem) {
        (0, None) => ExitCode::SUCCESS,
        (0, Some(_)) => COULD_NOT_RUN.into(),
        _ => FOUND_AN_ERROR.into(),
    }
}

fn text(out: &mut impl Write, outcome: &Outcome, with_banks: bool) -> io::Result<()> {
    let report = &outcome.report;
    if !report.output.is_empty() {
        writeln!(out, "{}", report.output.strip_suffix('\n').unwrap_or(&report.output))?;
    }
    for finding in &report.findings {
        writeln!(out, "{finding}\n")?;
    }
    if with_banks && report.steps > 0 {
        writeln!(out, "{}\n", report.banks)?;
    }
    // A count of none would read as a pass.
    if outcome.problem.is_none() {
        let [errors, warnings] = [Severity::Error, Severity::Warning].map(|severity| {
            let count = outcome.count(severity);
            format!("{count} {severity}{}", if count == 1 { "" } else { "s" })
        });
        let scope = outcome.subset.map(|[chosen, all]| format!(" in {chosen} of {all} blocks"));
        writeln!(out, "{errors}, {warnings}{}", scope.unwrap_or_default())?;
    }
    Ok(())
}
