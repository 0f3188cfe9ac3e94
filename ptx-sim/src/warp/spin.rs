//! Finds lanes that spin in vain.
//!
//! A failed poll starts a probe, which saves each register before its lanes overwrite it. If they
//! come back to that poll with the same registers, having had no effect on anything else, they
//! would repeat that lap until a location that they polled changes. So they can sleep until then,
//! and a loop that counts its attempts is never put to sleep.

use smallvec::SmallVec;

use super::Registers;
use crate::lanes::{self, Lanes, Mask};
use crate::memory::Place;
use crate::program::Register;

/// The most instructions in a lap.
const MAX_LAP: u32 = 256;
const MAX_PROBES: usize = 8;

/// What a poll saw.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sight {
    Memory { place: Place, size: usize, value: u64 },
    Mbarrier { address: u64, phase: u64 },
}

#[derive(Clone, Copy)]
pub(crate) struct Watch {
    pub pc: usize,
    pub lanes: Mask,
    pub sight: Sight,
    /// False for a wait that passed. A load does not tell, so it counts as failed.
    pub failed: bool,
}

/// What the lanes that execute one poll see.
#[derive(Default)]
pub(crate) struct Poll(SmallVec<[Watch; 2]>);

impl Poll {
    pub fn add(&mut self, watch: Watch) {
        match self.0.last_mut() {
            Some(last) if (last.sight, last.failed) == (watch.sight, watch.failed) => {
                last.lanes |= watch.lanes;
            }
            _ => self.0.push(watch),
        }
    }

    fn lanes(&self, failed: bool) -> Mask {
        self.0.iter().filter(|watch| watch.failed == failed).fold(0, |all, watch| all | watch.lanes)
    }
}

struct Probe {
    pc: usize,
    lanes: Mask,
    /// Lanes whose registers these have depended on, through warp collectives.
    peers: Mask,
    steps: u32,
    saved: Vec<(Register, Lanes)>,
    watches: Vec<Watch>,
}

#[derive(Default)]
pub(crate) struct SpinDetector {
    probes: Vec<Probe>,
}

impl SpinDetector {
    #[inline]
    pub fn is_probing(&self) -> bool {
        !self.probes.is_empty()
    }

    /// Call before `lanes` execute an instruction with these results.
    pub fn note_step(&mut self, lanes: Mask, results: &[Register], registers: &Registers) {
        for probe in self.probes.iter_mut().filter(|probe| probe.lanes & lanes != 0) {
            probe.steps += 1;
            for &register in results {
                if probe.saved.iter().all(|(saved, _)| *saved != register) {
                    probe.saved.push((register, *registers.get(register)));
                }
            }
        }
        self.probes.retain(|probe| probe.steps <= MAX_LAP);
    }

    /// Notes that `lanes` changed something besides their registers.
    #[inline]
    pub fn note_effect(&mut self, lanes: Mask) {
        self.probes.retain_mut(|probe| {
            probe.lanes &= !lanes;
            probe.lanes != 0
        });
    }

    /// Notes that `lanes` exchanged values.
    pub fn note_collective(&mut self, lanes: Mask) {
        let involved = self.probes.iter_mut().filter(|probe| probe.lanes & lanes != 0);
        involved.for_each(|probe| probe.peers |= lanes);
    }

    /// Call after a poll has written its results. Returns the lanes that can sleep, and what would
    /// wake them.
    pub fn note_poll(
        &mut self,
        pc: usize,
        poll: &Poll,
        registers: &Registers,
    ) -> Option<(Mask, Vec<Watch>)> {
        let (failed, passed) = (poll.lanes(true), poll.lanes(false));
        let lapped = self.probes.iter().find(|probe| probe.pc == pc && probe.lanes & failed != 0);
        let sleepers = lapped.and_then(|probe| probe.sleepers(failed, registers));
        let asleep = sleepers.as_ref().map_or(0, |(lanes, _)| *lanes);

        self.probes.retain_mut(|probe| {
            probe.lanes &= !if probe.pc == pc { failed | passed } else { asleep };
            probe.lanes != 0
        });
        if failed & !asleep != 0 {
            if self.probes.len() == MAX_PROBES {
                self.probes.remove(0);
            }
            let (lanes, saved, watches) = (failed & !asleep, Vec::new(), Vec::new());
            self.probes.push(Probe { pc, lanes, peers: 0, steps: 0, saved, watches });
        }
        for Probe { lanes, watches, .. } in &mut self.probes {
            watches.extend(poll.0.iter().filter(|watch| watch.lanes & *lanes != 0));
        }
        sleepers
    }
}

impl Probe {
    fn sleepers(&self, failed: Mask, registers: &Registers) -> Option<(Mask, Vec<Watch>)> {
        let unchanged = self.saved.iter().fold(self.lanes & failed, |same, (register, saved)| {
            let current = registers.get(*register);
            same & lanes::select(|lane| current[lane] == saved[lane])
        });
        let watches = self.watches.iter().filter(|watch| watch.lanes & unchanged != 0);
        (unchanged != 0 && self.peers & !unchanged == 0)
            .then(|| (unchanged, watches.copied().collect()))
    }
}
