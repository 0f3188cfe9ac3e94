//! Runs the same PTX with the same arguments on the simulator and on a GPU, and compares.

mod case;
mod gpu;
mod machine;
pub mod tensor_map;
mod workers;

pub use case::Case;
pub use machine::Side;
pub use workers::compare_in_workers;

use ptx_dsl_ir::Op;
use rand::SeedableRng;
use rand::rngs::SmallRng;

/// A family of instructions.
pub struct Suite {
    pub name: &'static str,
    /// Makes cases for those of the forms that belong to it: the same ones at every call.
    pub cases: fn(&[Op]) -> Vec<Case>,
}

/// The cases that `PTX_CASES` asks for, named `suite/case`.
pub fn chosen(suites: &[Suite], forms: &[Op]) -> Vec<Case> {
    let filter = std::env::var("PTX_CASES").unwrap_or_default();
    let cases = suites
        .iter()
        .flat_map(|suite| (suite.cases)(forms).into_iter().map(|case| case.in_suite(suite.name)));
    let wanted = |case: &Case| filter.split(',').any(|part| case.name().contains(part));
    let cases: Vec<_> = cases.filter(wanted).collect();
    assert!(!cases.is_empty(), "no case's name contains PTX_CASES={filter}");
    cases
}

/// Whether to take the time for many more inputs, as a GPU's run always does.
pub fn is_full() -> bool {
    crate::assembler::is_full() || workers::is_worker()
}

/// Random numbers that are the same in every run.
pub fn random(seed: u64) -> SmallRng {
    SmallRng::seed_from_u64(seed)
}
