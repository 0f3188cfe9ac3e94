//! An outcome as JSON. Scripts rely on these keys, so they do not follow the library's fields.

use ptx_sim::{Finding, Location, SharedInstruction, SourceFrame};
use serde_json::{Value, json};

use crate::run::Outcome;

pub fn object(Outcome { report, notes, subset, problem }: &Outcome) -> Value {
    let mut object = json!({
        "findings": Value::from_iter(report.findings.iter().map(finding)),
        "banks": Value::from_iter(report.banks.instructions().iter().map(instruction)),
    });
    if !notes.is_empty() {
        object["notes"] = json!(notes);
    }
    if let Some([chosen, all]) = subset {
        object["blocks"] = json!({ "chosen": chosen, "grid": all });
    }
    if let Some(problem) = problem {
        object["error"] = json!(problem);
    }
    object
}

fn finding(finding: &Finding) -> Value {
    json!({
        "class": finding.class.name(),
        "severity": finding.severity().to_string(),
        "message": finding.message,
        "locations": Value::from_iter(finding.locations.iter().map(location)),
        "notes": finding.notes,
        "help": finding.help,
    })
}

fn location(Location { site, threads, label, .. }: &Location) -> Value {
    let frame = |SourceFrame { file, line, column, .. }: &SourceFrame| json!({ "file": file, "line": line, "column": column });
    json!({
        "line": site.ptx_line,
        "instruction": site.instruction,
        "source": Value::from_iter(site.source.iter().map(frame)),
        "block": site.block,
        "threads": threads,
        "label": label,
    })
}

fn instruction(cost: &SharedInstruction) -> Value {
    json!({
        "line": cost.ptx_line,
        "executions": cost.executions,
        "wavefronts": cost.wavefronts,
        "ideal": cost.ideal,
    })
}
