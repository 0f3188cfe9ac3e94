//! Compares cases bit for bit, with each parameter a run-time value and a constant.

use super::case::{Case, Inputs, Outputs, Trial, run};
use super::{is_full, report, targets};
use crate::support::device;
use ptx_dsl::Target;
use rand::prelude::*;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::panic;
use std::sync::Once;

const TRIALS_PER_KERNEL: usize = 128;

/// What the host gives, or what it panics with.
fn on_host(case: &Case, inputs: Inputs) -> Result<Outputs, String> {
    thread_local!(static IS_EXPECTED: Cell<bool> = const { Cell::new(false) });
    static QUIETEN: Once = Once::new();
    QUIETEN.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_EXPECTED.get() {
                usual(info);
            }
        }));
    });
    let host = case.host;
    IS_EXPECTED.set(true);
    let outcome = panic::catch_unwind(|| host(inputs));
    IS_EXPECTED.set(false);
    outcome
        .map_err(|payload| payload.downcast_ref::<&str>().unwrap_or(&"a bad argument").to_string())
}

/// Whether a release build would have wrapped, as the GPU does.
fn is_wrapping(panic: &str) -> bool {
    panic.ends_with("with overflow") && !panic.contains("divide") && !panic.contains("remainder")
}

fn agree(case: &Case, expected: Outputs, actual: Outputs) -> bool {
    let either_zero = case.name.contains("min") || case.name.contains("max");
    let same = |(a, b): (&f64, f64)| {
        a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan()) || (either_zero && *a == b)
    };
    case.results.iter().zip(expected.into_iter().zip(actual)).all(|(kind, (a, b))| {
        a == b || {
            let floats = (kind.floats)(a);
            !floats.is_empty() && floats.iter().zip((kind.floats)(b)).all(same)
        }
    })
}

/// Combinations of the parameters' edge values: all of them if there are at most `limit`.
fn combinations(case: &Case, limit: usize, random: &mut SmallRng) -> Vec<Inputs> {
    let edges: Vec<Vec<u64>> = case.parameters.iter().map(|(_, kind)| (kind.edges)()).collect();
    let count = edges.iter().map(Vec::len).product();
    let combination = |mut number: usize| {
        let mut inputs = [0; 3];
        for (input, edges) in inputs.iter_mut().zip(&edges) {
            (*input, number) = (edges[number % edges.len()], number / edges.len());
        }
        inputs
    };
    rand::seq::index::sample(random, count, limit.min(count)).into_iter().map(combination).collect()
}

/// Trials whose inputs the host accepts, and trials of one input that it panics on.
#[derive(Default)]
struct Plan<'a> {
    passing: Vec<Trial<'a>>,
    failing: Vec<(Trial<'a>, String)>,
    expected: BTreeMap<&'a str, BTreeMap<Inputs, Outputs>>,
}

impl<'a> Plan<'a> {
    fn add(&mut self, case: &'a Case, random: &mut SmallRng) {
        let (limit, constants, failures) = if is_full() { (5000, 16, 4) } else { (700, 3, 1) };
        let (mut good, mut bad) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        let expected = self.expected.entry(&case.name).or_default();
        for inputs in combinations(case, limit, random) {
            match on_host(case, inputs) {
                Ok(outputs) => {
                    expected.insert(inputs, outputs);
                    good.push(inputs);
                }
                Err(panic) => bad.entry(panic).or_default().push(inputs),
            }
        }
        let trial = |is_constant, inputs| Trial { case, is_constant, inputs };
        self.passing.push(trial([false; 3], good.clone()));
        for (round, &inputs) in good.iter().take(constants).enumerate() {
            self.passing.push(trial([true; 3], vec![inputs]));
            if case.parameters.len() > 1 {
                let at = (round + 1) % case.parameters.len();
                let alike = good.iter().copied().filter(|other| other[at] == inputs[at]);
                self.passing.push(trial([0, 1, 2].map(|index| index == at), alike.collect()));
            }
        }
        for (panic, all) in bad {
            for &inputs in all.iter().take(failures) {
                for is_constant in [[false; 3], [true; 3]] {
                    self.failing.push((trial(is_constant, vec![inputs]), panic.clone()));
                }
            }
        }
    }

    /// The first disagreement of each trial. A launch that fails is halved until the cause is alone.
    fn mismatches(&self, target: Target, trials: &[Trial]) -> Vec<String> {
        let outputs = match (run(target, false, trials), trials) {
            (Ok(outputs), _) => outputs,
            (Err(error), [trial]) => {
                return vec![format!(
                    "{} and others: {error}",
                    trial.describe(target, trial.inputs[0])
                )];
            }
            (Err(_), _) => {
                let halves = trials.chunks(trials.len().div_ceil(2));
                return halves.flat_map(|half| self.mismatches(target, half)).collect();
            }
        };
        let first = |(trial, outputs): (&Trial, Vec<Outputs>)| {
            let (case, expected) = (trial.case, &self.expected[&trial.case.name[..]]);
            let mut rows = trial.inputs.iter().zip(outputs);
            let (inputs, actual) =
                rows.find(|&(inputs, actual)| !agree(case, expected[inputs], actual))?;
            let [host, kernel] =
                [expected[inputs], actual].map(|outputs| case.show_outputs(outputs));
            Some(format!(
                "{}: the host gives {host}, the kernel {kernel}",
                trial.describe(target, *inputs)
            ))
        };
        trials.iter().zip(outputs).filter_map(first).collect()
    }

    fn missed_panics(&self, target: Target) -> Vec<String> {
        let reports_overflow = device().is_simulator();
        let missed = |(trial, panic): &(Trial, String)| {
            if is_wrapping(panic) && !reports_overflow {
                return None;
            }
            let outcome = match run(target, false, std::slice::from_ref(trial)) {
                Ok(outputs) => format!("gives {}", trial.case.show_outputs(outputs[0][0])),
                Err(ptx_runtime::Error::Build(_) | ptx_runtime::Error::Check(_)) => return None,
                Err(error) if error.to_string().contains("integer overflow") => return None,
                Err(error) => format!("fails otherwise: {error}"),
            };
            let trial = trial.describe(target, trial.inputs[0]);
            Some(format!("{trial}: the host panics with \"{panic}\", the kernel {outcome}"))
        };
        self.failing.iter().filter_map(missed).collect()
    }
}

/// Fails with every case in which the kernel does not do what the host does.
#[track_caller]
pub fn assert_same(cases: &[Case]) {
    let (mut plan, mut random) = (Plan::default(), SmallRng::seed_from_u64(0));
    cases.iter().for_each(|case| plan.add(case, &mut random));
    let mut findings = plan.missed_panics(device().target());
    for target in targets() {
        let kernels = plan.passing.chunks(TRIALS_PER_KERNEL);
        findings.extend(kernels.flat_map(|trials| plan.mismatches(target, trials)));
    }
    report(&findings);
}

#[test]
#[should_panic(expected = "2 findings")]
fn a_difference_is_found() {
    let mut cases = cases! { <T> in [bool] |a: bool| !a => !a; };
    cases[0].host = |[a, ..]| [if a == 0 { panic!("refused") } else { 0 }, 0];
    assert_same(&cases);
}
