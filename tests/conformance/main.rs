//! Every form of the instruction table, on the simulator and on a GPU.
//!
//! A suite is a module whose `cases` is given forms, and makes kernels for those that it knows.
//! `PTX_CASES=a,b` keeps the cases whose name, `suite/case`, contains `a` or `b`.

#[path = "../../ptx-dsl-ir/tests/assembler/mod.rs"]
mod assembler;
mod harness;

mod access;
mod arithmetic;
mod cluster;
mod control;
mod latitude;
mod matrix;
mod mbarrier;
mod script;
mod spaces;
mod threads;
mod tma;
mod values;

use harness::{Case, Suite};
use ptx_dsl_ir::Op;
use rayon::prelude::*;
use std::collections::{BTreeMap, HashSet};

#[rustfmt::skip]
const SUITES: &[Suite] = &[
    Suite { name: "arithmetic", cases: arithmetic::cases },
    Suite { name: "access", cases: access::cases },
    Suite { name: "cluster", cases: cluster::cases },
    Suite { name: "control", cases: control::cases },
    Suite { name: "matrix", cases: matrix::cases },
    Suite { name: "mbarrier", cases: mbarrier::cases },
    Suite { name: "spaces", cases: spaces::cases },
    Suite { name: "threads", cases: threads::cases },
    Suite { name: "tma", cases: tma::cases },
];

/// Runs `check` on each chosen case, and fails with all of its complaints.
fn check_each(check: impl Fn(&Case) -> Result<(), String> + Sync) {
    let cases = harness::chosen(SUITES, &assembler::forms());
    let complain = |case| check(case).err().map(|error| format!("{}: {error}\n", Case::name(case)));
    let complaints: String = cases.par_iter().filter_map(complain).collect();
    assert!(complaints.is_empty(), "{complaints}");
}

#[test]
fn the_simulator_runs_every_case() {
    check_each(Case::simulate);
}

#[test]
#[ignore = "needs ptxas"]
fn ptxas_takes_every_case() {
    check_each(|case| {
        let source = case.source()?;
        let name = case.name().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        assembler::assemble(&name, &source.text, source.target)
    });
}

#[test]
#[ignore = "needs a GPU"]
fn the_gpu_agrees_with_the_simulator() {
    harness::compare_in_workers(&harness::chosen(SUITES, &Op::all()));
}

#[test]
fn every_form_is_in_some_case() {
    let all = Op::all();
    let cases: Vec<Case> = SUITES.par_iter().flat_map(|suite| (suite.cases)(&all)).collect();
    let forms =
        |case: &Case| case.source().unwrap_or_else(|e| panic!("{}: {e}", case.name())).forms;
    let covered: HashSet<Op> = cases.par_iter().flat_map_iter(forms).collect();
    println!("{} forms in {} cases", all.len(), cases.len());
    let mut missing = BTreeMap::<_, Vec<Op>>::new();
    for op in all.into_iter().filter(|op| !covered.contains(op)) {
        missing.entry(op.mnemonic()).or_default().push(op);
    }
    let line = |ops: &Vec<Op>| format!("{} and {} more like it\n", ops[0], ops.len() - 1);
    assert!(missing.is_empty(), "no case has\n{}", missing.values().map(line).collect::<String>());
}
