//! Launches that overlap: a dependent one may begin before those ahead of it in its stream end.
//!
//! They still run one after another. The history of the earlier ones is kept, and whatever the
//! dependent one does before it knows of a `griddepcontrol.wait` is checked against that.

use std::sync::{Arc, PoisonError};

use super::history::{Deed, GlobalHistory, Side, Touch};
use super::order::{Fact, GridKnowledge, Reach, Stamp, Strand, Ties, View};
use super::{Checker, Findings};
use crate::lanes::{self, ALL_LANES};
use crate::memory::Place;
use crate::program::{Action, Kernel};
use crate::schedule::Grid;
use crate::stop::Origin;
use crate::{Class, Finding, Launch};

/// How many launches back an overlap is followed.
const MAX_OVERLAP: usize = 4;

const WAIT: Stamp = Stamp { strand: Strand::Prerequisite, time: 0 };

/// How a launch lets its dependents begin.
#[derive(Default)]
pub(crate) struct Trigger {
    /// What release fences before `launch_dependents` show to them.
    released: GridKnowledge,
    /// Whether some block does so only after its own wait.
    follows_wait: bool,
}

/// A launch that has run, but that a GPU might still be running.
pub(crate) struct Prerequisite {
    kernel: Arc<Kernel>,
    launch: Launch<'static>,
    parameters: Vec<u8>,
    history: GlobalHistory,
    released: GridKnowledge,
}

impl Prerequisite {
    /// Adds a launch to those that it overlapped, and drops the ones that the next cannot overlap.
    pub fn push(list: &mut Vec<Self>, kernel: &Arc<Kernel>, grid: &Grid, history: GlobalHistory) {
        let trigger =
            std::mem::take(&mut *grid.trigger.lock().unwrap_or_else(PoisonError::into_inner));
        let kept = if trigger.follows_wait { 0 } else { MAX_OVERLAP - 1 };
        list.drain(..list.len().saturating_sub(kept));
        let (launch, parameters) = (
            Launch { parameters: &[], only_blocks: None, ..grid.launch },
            grid.launch.parameters.to_vec(),
        );
        list.push(Self {
            kernel: Arc::clone(kernel),
            launch,
            parameters,
            history,
            released: trigger.released,
        });
    }

    /// Checks an access of the launch that depends on this one.
    pub(super) fn check(&self, touch: &Touch, view: &View, grid: &Grid, findings: &mut Findings) {
        let has_waited = view.known.clock.lanes(WAIT, Ties::VISIBLE) != 0;
        let is_read_only = touch.kind.deed == Deed::ReadOnly;
        if has_waited && !is_read_only {
            return;
        }
        for (kind, earlier) in self.history.conflicts(touch) {
            let released = self.released.lanes(earlier.cluster, earlier.stamp, Ties::VISIBLE);
            let bytes = earlier.bytes & touch.record.bytes;
            let lanes = earlier.lanes_at(bytes) & if is_read_only { ALL_LANES } else { !released };
            if lanes == 0 {
                continue;
            }
            let byte = 1 << (earlier.bytes_of(lanes::first(lanes)) & bytes).trailing_zeros();
            let theirs = Side::new(kind, earlier, lanes::first(lanes));
            let ours =
                Side::new(touch.kind, &touch.record, lanes::first(touch.record.lanes_at(byte)));
            let class = if is_read_only { Class::ReadOnlyLoad } else { Class::Race };
            let place = Place::global(touch.line + u64::from(u128::trailing_zeros(byte)));
            findings.add(class, [ours.origin.pc; 2], || {
                self.finding(class, grid, place, [ours, theirs])
            });
        }
    }

    fn finding(
        &self,
        class: Class,
        grid: &Grid,
        place: Place,
        [ours, theirs]: [Side; 2],
    ) -> Finding {
        let element = grid.element(place);
        let (name, earlier) = (&grid.kernel.name, &self.kernel.name);
        let launch = Launch { parameters: &self.parameters, ..self.launch };
        let their_grid = grid.of_another(&self.kernel, launch);
        let their_deed = format!("{} in `{earlier}`", theirs.verb());
        let (note, help) = match class {
            Class::Race => (
                "a dependent launch may begin before the one ahead of it ends",
                "move `launch::wait_for_prerequisite()` (`griddepcontrol.wait`) above the access",
            ),
            _ => (
                "`ld.global.nc` is outside the memory model, so it can be moved above the dependency wait",
                "use a plain `ld.global`; in CUDA, drop `__ldg` or `const __restrict__`",
            ),
        };
        let message = format!(
            "`{element}` in global memory has {} in `{name}` and {} in `{earlier}`, and those launches overlap",
            ours.noun(),
            theirs.noun()
        );
        let mut finding = Finding::new(class, message, help)
            .about(element)
            .at(grid.location(ours.cluster, &[ours.origin], ours.verb()))
            .at(their_grid.location(theirs.cluster, &[theirs.origin], &their_deed))
            .note(note);
        let is_wait = |pc: &usize| {
            matches!(grid.kernel.code[*pc].action, Action::Op(ptx_dsl_ir::Op::DependencyWait))
        };
        if let Some(pc) =
            (ours.origin.pc..grid.kernel.code.len()).find(is_wait).filter(|_| class == Class::Race)
        {
            let wait = Origin { pc, ..ours.origin };
            finding.locations.push(grid.location(ours.cluster, &[wait], "waits only here"));
        }
        finding
    }
}

impl Checker<'_> {
    /// `griddepcontrol.wait`
    pub fn wait_for_prerequisite(&mut self, at: Origin) {
        self.holds_dependents_back.get_or_insert(true);
        let fact = Fact { strand: WAIT.strand, lanes: ALL_LANES, before: 1, ties: Ties::VISIBLE };
        self.threads.learn(at, fact);
    }

    /// `griddepcontrol.launch_dependents`
    pub fn allow_dependents(&mut self, at: Origin) {
        self.holds_dependents_back.get_or_insert(false);
        if let Some(released) = self.threads.released_by_fences(at, Reach::Grid) {
            self.has_released = true;
            let mut trigger =
                self.reporter.grid.trigger.lock().unwrap_or_else(PoisonError::into_inner);
            trigger.released.join(&released.export(self.reporter.cluster));
        }
    }

    pub(super) fn finish_trigger(&self) {
        if self.holds_dependents_back == Some(true) {
            self.reporter
                .grid
                .trigger
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .follows_wait = true;
        }
    }
}
