//! Tests of the checker, written from the PTX memory model. Each fault is reported under every
//! seed, and its fixed form has no finding and gives the right values.

mod barriers;
mod bulk;
#[path = "../../ptx-sim/tests/kernels/case.rs"]
#[allow(dead_code, reason = "the simulator's tests use the rest")]
mod case;
mod check;
mod clusters;
mod cp_async;
mod dsl;
mod history;
mod launches;
mod manual;
mod maps;
mod matrix;
mod mbarriers;
mod memory;
mod messages;
mod mutation;
mod ordering;
mod pipelines;
#[path = "../../ptx-sim/tests/kernels/program.rs"]
mod program;
mod proxies;
mod reductions;
mod tensors;

/// For the benchmark's kernels, which the mutation test includes.
type Result<T> = std::result::Result<T, ptx_runtime::Error>;
