//! The improvements that ptxas leaves to us. Each pass takes time linear in the kernel's size.

mod address;
mod clean;
mod dead;
mod division;
mod induction;
mod repair;
mod select;
mod simplify;
mod thread;

use crate::ssa::Function;

/// Each round can unravel one more level of nested control flow.
const MOST_ROUNDS: usize = 12;

/// Which passes run. A kernel means the same with any choice.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Passes {
    pub clean: bool,
    pub simplify: bool,
    /// This and the next two are rules of `simplify`, and need it.
    pub narrow: bool,
    pub address: bool,
    pub division: bool,
    pub select: bool,
    pub thread: bool,
    pub dead: bool,
}

impl Passes {
    /// Every pass on, or every pass off.
    pub const fn all(on: bool) -> Self {
        Self {
            clean: on,
            simplify: on,
            narrow: on,
            select: on,
            thread: on,
            address: on,
            division: on,
            dead: on,
        }
    }
}

impl Default for Passes {
    fn default() -> Self {
        Self::all(true)
    }
}

pub(crate) fn run(function: &mut Function, passes: Passes) {
    function.split_edges();
    for _ in 0..MOST_ROUNDS {
        tidy(function, passes);
        let mut changed = passes.simplify && simplify::run(function, passes.narrow);
        changed |= tidy(function, passes);
        // A choice without a branch beats a better branch, so threading gets what is left.
        changed |=
            (passes.select && select::run(function)) || (passes.thread && thread::run(function));
        if !changed {
            break;
        }
    }
    // These come last because they hide ranges and relations that the other passes use.
    if passes.simplify && passes.address {
        simplify::rewrite(function, passes.narrow, address::split_offsets);
    }
    if passes.simplify && passes.division {
        simplify::rewrite(function, passes.narrow, division::by_constant);
    }
    tidy(function, passes);
}

/// Clears away what a pass has left behind. Returns whether the control-flow graph changed.
pub(crate) fn tidy(function: &mut Function, passes: Passes) -> bool {
    let changed = passes.clean && clean::run(function);
    if passes.dead {
        dead::run(function);
    }
    changed
}
