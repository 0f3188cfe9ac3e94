//! Runs a kernel under several seeds, and asserts on what the checker says.

use std::ops::{Range, RangeBounds};
use std::path::Path;

use ptx_sim::{Class, Error, Finding, Location, Severity};

use crate::case::{Case, text};
use crate::program::Program;

pub const SEEDS: Range<u64> = 0..8;

/// The findings other than bank conflicts, and the output.
#[track_caller]
pub fn run(program: &Program, seed: u64) -> (Vec<Finding>, Vec<u32>) {
    let mut program = program.clone();
    program.options.seed = seed;
    program.options.step_limit = 2_000_000;
    let (outcome, output) = program.run();
    let failed = outcome.is_err();
    let mut findings = match outcome {
        Ok(report) => report.findings,
        Err(failure) if matches!(failure.error, Error::Findings(_)) => failure.report.findings,
        Err(failure) => panic!("seed {seed}: {failure}"),
    };
    assert_eq!(failed, findings.iter().any(is_error), "only an error fails a launch");
    findings.retain(|finding| finding.class != Class::BankConflict);
    (findings, output)
}

pub fn is_error(finding: &Finding) -> bool {
    finding.severity() == Severity::Error
}

pub fn listed(findings: &[Finding]) -> String {
    findings.iter().map(|finding| format!("\n{finding}")).collect()
}

pub trait Check {
    fn to_program(&self) -> Program;

    /// The same kernel with some of its PTX replaced.
    #[track_caller]
    fn replacing(&self, from: &str, to: &str) -> Program {
        let program = self.to_program();
        assert!(program.ptx.contains(from), "no `{from}` in\n{}", program.ptx);
        Program { ptx: program.ptx.replace(from, to), ..program }
    }

    fn allowing(&self, class: Class) -> Program {
        let program = self.to_program();
        Program { options: program.options.allow(class), ..program }
    }

    /// Asserts that there is no finding, and how the output starts.
    #[track_caller]
    fn cleanly_gives(&self, expected: impl IntoIterator<Item = u32>) {
        let (program, expected) = (self.to_program(), Vec::from_iter(expected));
        for seed in SEEDS {
            let (findings, output) = run(&program, seed);
            assert!(findings.is_empty(), "seed {seed}: a false alarm:{}", listed(&findings));
            assert_eq!(output[..expected.len()], expected, "seed {seed}");
        }
    }

    #[track_caller]
    fn is_clean(&self) {
        self.cleanly_gives([]);
    }

    /// Asserts that there is exactly one finding.
    #[track_caller]
    fn reports(&self, class: Class) -> Found {
        Found::new(self.to_program(), class, |classes| classes.len() == 1)
    }

    /// Asserts the class of the first finding, where the fault has further consequences.
    #[track_caller]
    fn leads_with(&self, class: Class) -> Found {
        Found::new(self.to_program(), class, |classes| classes[0] == class)
    }

    /// Asserts that some finding has this class, where the fault breaks several rules.
    #[track_caller]
    fn includes(&self, class: Class) -> Found {
        Found::new(self.to_program(), class, |_| true)
    }
}

impl Check for Program {
    fn to_program(&self) -> Program {
        self.clone()
    }
}

impl Check for Case {
    fn to_program(&self) -> Program {
        self.program()
    }
}

/// The first finding of a class under each seed.
pub struct Found {
    ptx: String,
    findings: Vec<Finding>,
}

impl Found {
    #[track_caller]
    fn new(program: Program, class: Class, is_expected: impl Fn(&[Class]) -> bool) -> Self {
        let mut firsts = Vec::new();
        for seed in SEEDS {
            let (findings, _) = run(&program, seed);
            let classes = Vec::from_iter(findings.iter().map(|finding| finding.class));
            let found = findings.iter().find(|it| it.class == class && is_expected(&classes));
            let complaint = || format!("expected {class:?}, got {classes:?}{}", listed(&findings));
            firsts.push(found.unwrap_or_else(|| panic!("seed {seed}: {}", complaint())).clone());
        }
        Self { ptx: program.ptx, findings: firsts }
    }

    #[track_caller]
    fn assert(self, what: &str, holds: impl Fn(&Self, &Finding) -> bool) -> Self {
        for (seed, finding) in SEEDS.zip(&self.findings) {
            assert!(holds(&self, finding), "seed {seed}: it should name {what}:\n{finding}");
        }
        self
    }

    /// The line of Rust, or of PTX if there is no source.
    fn line(&self, Location { site, .. }: &Location) -> String {
        let nth = |text: &str, line: u32| text.lines().nth(line as usize - 1).unwrap().to_owned();
        let Some(frame) = site.source.first() else { return nth(&self.ptx, site.ptx_line) };
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(&frame.file);
        nth(&std::fs::read_to_string(path).unwrap(), frame.line)
    }

    /// Asserts that it names a line which holds `code`, and only such threads at that line.
    #[track_caller]
    pub fn at(self, code: &str, threads: impl RangeBounds<u32> + std::fmt::Debug) -> Self {
        self.assert(&format!("`{code}` in threads {threads:?}"), |found, finding| {
            finding.locations.iter().any(|location| {
                found.line(location).contains(code)
                    && !location.threads.is_empty()
                    && location.threads.iter().all(|thread| threads.contains(thread))
            })
        })
    }

    #[track_caller]
    pub fn in_blocks(self, blocks: &[u32]) -> Self {
        self.assert(&format!("blocks {blocks:?}"), |_, finding| {
            let named = |&block| finding.locations.iter().any(|at| at.site.block[0] == block);
            blocks.iter().all(named)
        })
    }

    #[track_caller]
    pub fn about(self, buffer: &str, indices: Range<i64>) -> Self {
        self.assert(&format!("{buffer}[{indices:?}]"), |_, finding| {
            let element = finding.element.as_ref();
            element.is_some_and(|at| at.buffer == buffer && indices.contains(&at.index))
        })
    }

    #[track_caller]
    pub fn saying(self, words: &str) -> Self {
        self.assert(&format!("`{words}`"), |_, finding| text(finding).contains(words))
    }

    /// The whole message under the default seed.
    pub fn rendered(&self) -> String {
        self.findings[0].to_string()
    }
}
