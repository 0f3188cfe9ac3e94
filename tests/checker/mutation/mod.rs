//! Breaks correct kernels one instruction at a time. Every mutant is reported under every seed,
//! unless its subject names what keeps it correct; then it never is.

#[path = "../../../benches/runner/copy/kernels.rs"]
#[allow(dead_code, reason = "only the kernels are needed, not their launches")]
mod copy;
mod mutants;
#[path = "../../behaviour/pipelines/kernels.rs"]
mod rings;
mod subjects;
mod tiles;

use std::collections::BTreeMap;

use ptx_runtime::{Buffer, Device};
use ptx_sim::{Class, Error, Failure};

use crate::check::{Check, SEEDS, is_error, listed, run};
use crate::program::Program;
use mutants::{Kind, points};

// What the benchmark's file asks of its parent.
type Launch<'a> = Box<dyn FnMut() -> Result<(), ptx_runtime::Error> + 'a>;
type Prepare =
    for<'a> fn(&Device, &'a Buffer<f32>, &'a mut Buffer<f32>) -> crate::Result<Launch<'a>>;

/// A correct kernel.
struct Subject {
    name: &'static str,
    program: Program,
    /// The start of a mutant's name, and the happens-before path that keeps it correct.
    harmless: Vec<(&'static str, &'static str)>,
}

fn subject(name: &'static str, kernel: impl Check) -> Subject {
    Subject { name, program: kernel.to_program(), harmless: Vec::new() }
}

impl Subject {
    fn survives(mut self, mutant: &'static str, because: &'static str) -> Self {
        self.harmless.push((mutant, because));
        self
    }

    fn with(&self, ptx: String) -> Program {
        Program { ptx, ..self.program.clone() }
    }

    fn reaches(&self, probe: String) -> bool {
        let mut program = self.with(probe);
        program.options.checks = false;
        matches!(program.run().0, Err(Failure { error: Error::Findings(errors), .. })
            if errors[0].class == Class::Trap)
    }

    /// Adds to the counts, and gives the complaints.
    fn mutate(&self, counts: &mut BTreeMap<Kind, Counts>) -> Vec<String> {
        let mut complaints = Vec::new();
        let mut unused = self.harmless.clone();
        for point in points(&self.program.ptx) {
            if !self.reaches(point.probe) {
                continue;
            }
            for mutant in point.mutants {
                let name = format!("{} {}", point.name, mutant.change);
                let program = self.with(mutant.ptx);
                let findings = SEEDS.map(|seed| (seed, run(&program, seed).0));
                let (reported, missed): (Vec<_>, Vec<_>) =
                    findings.partition(|(_, findings)| findings.iter().any(is_error));
                let excuse = self.harmless.iter().find(|(start, _)| name.starts_with(start));
                unused.retain(|entry| Some(entry) != excuse);
                let counts = counts.entry(mutant.kind).or_default();
                counts.mutants += 1;
                match (excuse, reported.first()) {
                    (Some(_), None) => counts.harmless += 1,
                    (Some((_, because)), Some((seed, findings))) => complaints.push(format!(
                        "`{name}` is correct, as {because}, but seed {seed} gives{}",
                        listed(findings)
                    )),
                    (None, _) if missed.is_empty() => counts.reported += 1,
                    (None, _) => {
                        let seeds = Vec::from_iter(missed.iter().map(|(seed, _)| seed));
                        complaints.push(format!("`{name}` is missed under seeds {seeds:?}"));
                    }
                }
            }
        }
        complaints.extend(unused.iter().map(|(start, _)| format!("there is no mutant `{start}`")));
        complaints.iter().map(|complaint| format!("{}: {complaint}", self.name)).collect()
    }
}

#[derive(Default)]
struct Counts {
    mutants: u32,
    reported: u32,
    harmless: u32,
}

#[test]
fn every_mutant_is_reported_or_known_to_be_correct() {
    let mut counts = BTreeMap::new();
    let mut complaints = Vec::new();
    for subject in subjects::all() {
        subject.program.is_clean();
        complaints.extend(subject.mutate(&mut counts));
    }
    println!("{:14}{:>9}{:>9}{:>9}", "Kind", "Mutants", "Reported", "Correct");
    for (kind, Counts { mutants, reported, harmless }) in &counts {
        println!("{:14}{mutants:9}{reported:9}{harmless:9}", format!("{kind:?}"));
    }
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
    assert_eq!(counts.len(), Kind::Scope as usize + 1, "each kind should have mutants");
}
