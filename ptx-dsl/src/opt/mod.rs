//! The improvements that ptxas leaves to us. Each pass takes time linear in the kernel's size.

mod address;
mod affine;
mod ceiling;
mod clean;
mod copy;
mod dead;
mod descriptor;
mod difference;
mod division;
mod hoist;
mod induction;
mod loops;
mod pointers;
mod polynomial;
mod premise;
mod repair;
mod rotate;
mod select;
mod simplify;
mod specialise;
mod thread;
mod unroll;
mod version;

use crate::ssa::Function;
use std::mem;

/// Each round can unravel one more level of nested control flow.
const MOST_ROUNDS: usize = 24;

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
    pub rotate: bool,
    /// It needs `simplify`.
    pub specialise: bool,
    pub unroll: bool,
    pub hoist: bool,
    pub guard: bool,
    pub pointers: bool,
    pub version: bool,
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
            rotate: on,
            specialise: on,
            unroll: on,
            hoist: on,
            guard: on,
            pointers: on,
            version: on,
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
    let mut budget = unroll::budget(function);
    let mut specialises = passes.simplify && passes.specialise;
    for _ in 0..MOST_ROUNDS {
        tidy(function, passes);
        let mut changed = passes.simplify && simplify::run(function, passes.narrow);
        changed |= tidy(function, passes);
        // A choice without a branch beats a better branch, so threading gets what is left.
        changed |=
            (passes.select && select::run(function)) || (passes.thread && thread::run(function));
        // Loops are judged by their size, so they wait until the rest has settled.
        changed = changed
            || (passes.rotate && rotate::run(function))
            || (mem::take(&mut specialises) && specialise::run(function))
            || (passes.unroll && unroll::run(function, &mut budget));
        if !changed {
            break;
        }
    }
    // These come last because they hide ranges and relations that the other passes use.
    let rewrite = |function: &mut Function, on: bool, rule: simplify::Rule| {
        if passes.simplify && on {
            simplify::rewrite(function, passes.narrow, rule);
        }
        tidy(function, passes);
    };
    rewrite(function, passes.address, address::split_offsets);
    if passes.hoist && hoist::run(function) {
        rewrite(function, true, |_, _| None);
    }
    for _ in 0..MOST_ROUNDS {
        if !(passes.guard && select::guard_accesses(function)) {
            break;
        }
        tidy(function, passes);
    }
    if passes.pointers {
        pointers::run(function, passes.version);
        tidy(function, passes);
    }
    if passes.version && version::run(function) {
        rewrite(function, true, |_, _| None);
        rewrite(function, passes.address, address::split_offsets);
    }
    rewrite(function, passes.narrow, difference::narrow);
    rewrite(function, passes.division, division::by_constant);
}

/// The part that would get in the way of grouping checks, and so follows their lowering.
pub(crate) fn finish(function: &mut Function, passes: Passes) {
    if passes.division {
        division::add_narrow_paths(function);
    }
    if passes.hoist {
        descriptor::run(function);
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
