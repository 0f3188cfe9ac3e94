//! Who may touch the registers of a `wgmma`, and when.

use ptx_dsl_ir::Product;

use crate::Class;
use crate::check::order::Time;
use crate::check::{Checker, Reporter};
use crate::matrix::Pending;
use crate::program::Register;
use crate::stop::Origin;

/// What one warp has done with the registers that some `wgmma` of the kernel has.
#[derive(Default)]
pub(super) struct Registers {
    states: Vec<State>,
    /// How many `wgmma.fence`s it has run.
    fences: u64,
}

#[derive(Clone, Copy, Default)]
struct State {
    is_written: bool,
    /// The last access by anything else than a `wgmma`.
    touch: Option<Access>,
    claim: Option<Claim>,
}

#[derive(Clone, Copy)]
struct Access {
    origin: Origin,
    deed: &'static str,
    /// The fences before it.
    fences: u64,
}

/// The last `wgmma` that had a register.
#[derive(Clone, Copy)]
struct Claim {
    access: Access,
    time: Time,
    /// Its M, N and K if the register was in its accumulator, rather than in A.
    shape: Option<(u8, u16, u8)>,
}

impl Registers {
    fn state(&mut self, register: Register) -> &mut State {
        if self.states.len() <= register as usize {
            self.states.resize(register as usize + 1, State::default());
        }
        &mut self.states[register as usize]
    }
}

impl Checker<'_> {
    /// `wgmma.fence`
    pub fn fence_registers(&mut self, at: Origin) {
        self.products.warp(at.warp).registers.fences += 1;
    }

    /// The next instruction reads and writes the registers that the one at `at` lists.
    pub fn touch_registers(&mut self, at: Origin) {
        let watch = &self.reporter.grid.kernel.code[at.pc];
        let reads =
            watch.sources.iter().filter_map(|source| source.register()).map(|it| (it, false));
        let warp = self.products.warp(at.warp);
        for (register, writes) in reads.chain(watch.results.iter().map(|&it| (it, true))) {
            let deed = if writes { "writes it" } else { "reads it" };
            let access = Access { origin: at, deed, fences: warp.registers.fences };
            let state = warp.registers.state(register);
            (state.touch, state.is_written) = (Some(access), state.is_written || writes);
            if let Some(claim) = state.claim.filter(|claim| claim.time >= warp.ended) {
                self.reporter.in_flight(register, access, claim);
            }
        }
    }

    pub(super) fn claim_registers(&mut self, pending: &Pending) {
        let (origin, Product { m, n, k, .. }) = (pending.origin, pending.multiplier.product);
        let Some((d, a)) = self.reporter.grid.kernel.code[origin.pc].wgmma_registers() else {
            return;
        };
        let warp = self.products.warp(origin.warp);
        let (fences, mut is_fenced) = (warp.registers.fences, true);
        for (register, shape) in
            a.map(|it| (it, None)).chain(d.iter().map(|&it| (it, Some((m, n, k)))))
        {
            let deed = if shape.is_some() {
                "starts a `wgmma` that sums into it"
            } else {
                "starts a `wgmma` that takes it as A"
            };
            let (access, state) = (Access { origin, deed, fences }, warp.registers.state(register));
            let other_use = state.claim.filter(|claim| claim.shape != shape);
            let changes_role = |claim: &Claim| claim.shape.is_some() != shape.is_some();
            let earlier = [state.touch, other_use.map(|claim| claim.access)];
            let unfenced = earlier.into_iter().flatten().find(|earlier| earlier.fences == fences);
            if let Some(claim) = other_use.filter(|it| it.time >= warp.ended && changes_role(it)) {
                self.reporter.in_flight(register, access, claim);
            } else if is_fenced && (fences == 0 || unfenced.is_some()) {
                is_fenced = false;
                self.reporter.unfenced(register, access, unfenced);
            }
            if !state.is_written && (shape.is_none() || pending.accumulates) {
                self.reporter.unwritten(register, access);
            }
            state.is_written = true;
            state.claim = Some(Claim { access, time: warp.started, shape });
        }
        // One finding is enough for a chain of products.
        warp.registers.fences += u64::from(!is_fenced);
    }
}

impl Reporter<'_> {
    #[cold]
    fn in_flight(&mut self, register: Register, access: Access, claim: Claim) {
        self.add(Class::RegisterInFlight, [claim.access.origin.pc; 2], |words| {
            let name = &words.grid.kernel.wgmma_names[&register];
            let (role, help) = match claim.shape {
                Some(_) => ("the accumulator", "commit the group, and wait for it before this"),
                None => ("A", "wait for the group before this, or alternate two sets of registers"),
            };
            let message = format!("register `{name}` is used while a `wgmma` that has it in {role} is in flight");
            words
                .finding(message, help)
                .at(words.location(access.origin, access.deed))
                .at(words.location(claim.access.origin, claim.access.deed))
                .note("`wgmma.wait_group N` leaves the newest N groups running, and all that is not committed")
        });
    }

    #[cold]
    fn unfenced(&mut self, register: Register, access: Access, earlier: Option<Access>) {
        self.add(Class::MissingWgmmaFence, [access.origin.pc; 2], |words| {
            let name = &words.grid.kernel.wgmma_names[&register];
            let message = match earlier {
                Some(_) => format!("a `wgmma` takes register `{name}` with no `wgmma.fence` since its last use"),
                None => "a warpgroup's first `wgmma` has no `wgmma.fence` before it".to_owned(),
            };
            let help = "run `wgmma.fence` after the last other use of its accumulator and of A, just before it";
            let mut finding = words.finding(message, help);
            let accesses = [access].into_iter().chain(earlier);
            finding.locations.extend(accesses.map(|it| words.location(it.origin, it.deed)));
            finding
        });
    }

    #[cold]
    fn unwritten(&mut self, register: Register, access: Access) {
        self.add(Class::UninitialisedRead, [access.origin.pc; 2], |words| {
            let name = &words.grid.kernel.wgmma_names[&register];
            let help = "write it first; an accumulator needs no value if the predicate is false";
            words
                .finding(
                    format!("a `wgmma` reads register `{name}` before anything writes it"),
                    help,
                )
                .at(words.location(access.origin, access.deed))
        });
    }
}
