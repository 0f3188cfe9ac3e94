//! From SSA form to a PTX module.

mod checks;
mod declarations;
mod emit;
mod failure;
mod layout;
mod names;
mod operands;
mod products;
mod registers;
#[cfg(test)]
mod tests;

pub(crate) use crate::opt::Passes;
pub(crate) use products::MOVED_IN_FLIGHT;

use crate::Location;
use crate::abi::CheckSite;
use crate::opt;
use crate::ssa::{Cfg, Function};
use declarations::{Body, Declarations};
use ptx_dsl_ir::{FunctionId, Module, Target};

pub(crate) struct Options {
    /// Any text. The module's kernel has it as its name, made into a PTX identifier.
    pub entry: String,
    pub target: Target,
    pub cluster: [u32; 3],
    pub max_registers: Option<u32>,
    pub blocks_per_sm: Option<u32>,
    pub passes: Passes,
}

pub(crate) struct Output {
    pub module: Module,
    pub static_shared_bytes: u32,
    pub dynamic_shared_bytes: u32,
    /// The checks that the passes could not remove, as the failure record numbers them.
    pub checks: Vec<CheckSite>,
    pub failure_traps: bool,
    /// A product that makes the module wrong; see [`MOVED_IN_FLIGHT`].
    pub moved_in_flight: Option<Location>,
}

/// Optimises a kernel and lowers it.
pub(crate) fn compile(mut function: Function, options: &Options) -> Output {
    opt::run(&mut function, options.passes);
    let traps = failure::must_trap(&function);
    let (checks, mut reporter) = checks::lower(&mut function, traps);
    opt::finish(&mut function, options.passes);

    let mut declarations = Declarations::new(options.target);
    if let Some(reporter) = &mut reporter {
        opt::tidy(reporter, options.passes);
        declarations.reporter = Some(define(reporter, None, &mut declarations).0);
    }
    let (_, moved_in_flight) = define(&mut function, Some(options), &mut declarations);
    let (static_shared_bytes, dynamic_shared_bytes) = declarations.shared_bytes;
    Output {
        module: declarations.finish(),
        static_shared_bytes,
        dynamic_shared_bytes,
        failure_traps: traps && !checks.is_empty(),
        checks,
        moved_in_flight,
    }
}

/// Adds the kernel to the module, or without options, the function that reports its failures.
fn define(
    function: &mut Function,
    kernel: Option<&Options>,
    out: &mut Declarations,
) -> (FunctionId, Option<Location>) {
    let cfg = Cfg::new(function);
    operands::legalise(function, &cfg);
    let registers = registers::Registers::assign(function, &cfg);
    let placed = layout::place(function, &cfg, &registers);
    let mut body = Body::new(function, kernel, out);
    emit::body(function, &registers, &placed, &mut body);
    (body.finish(), products::moved(function, &cfg, &registers))
}
