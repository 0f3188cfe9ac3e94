//! How a warp enters and leaves a block barrier.

use ptx_dsl_ir::{BarrierReduction, Op};
use smallvec::SmallVec;

use super::collective::Meeting;
use super::{Executor, Step};
use crate::lanes;
use crate::program::Action;
use crate::report::Fault;
use crate::stop::Stop;
use crate::sync::{Arrival, Votes};
use crate::warp::{Reason, truth};

impl Executor<'_, '_, '_> {
    /// Counts a warp whose live lanes have all come.
    pub(super) fn enter_barrier(&mut self, meeting: &Meeting) -> Result<(), Stop> {
        let (op, first) = meeting.parties[0];
        let reduces = matches!(op, Op::BarRed { .. });
        let has_count = |step: Step| step.instruction.sources.len() > 1 + usize::from(reduces);
        let operands = |step| (self.scalar(step, 0), has_count(step).then(|| self.scalar(step, 1)));
        let (id, threads) = operands(first);
        for &(_, party) in &meeting.parties {
            let mut origins = lanes::each(party.origin.lanes).map(|lane| party.origin.lane(lane));
            let differs = |&origin: &_| operands(Step { origin, ..party }) != (id, threads);
            if let Some(origin) = origins.find(differs) {
                let problem = format!(
                    "thread {} of the same warp is at barrier {id}, and this one names another \
                     barrier or thread count",
                    first.origin.thread()
                );
                return Err(origin.fault(Fault::Barrier(problem)));
            }
        }

        let mut votes = Votes::default();
        if reduces {
            let predicates = self.gather(meeting, |instruction| instruction.sources.len() - 1);
            votes.cast = meeting.lanes.count_ones();
            votes.in_favour = (truth(&predicates) & meeting.lanes).count_ones();
        }
        let (id, threads) = (id as u32, threads.map(|count| count as u32));
        let (rank, waits) = (first.origin.rank(), !matches!(op, Op::BarArrive { .. }));
        let barriers = &mut self.place.barriers[rank];
        let known = barriers.opened.len();
        let arrived =
            barriers.arrive(first.origin.warp_in_block(), Arrival { id, threads, votes, waits });
        arrived.map_err(|fault| first.origin.fault(fault))?;
        self.check(|checker| {
            let parties: SmallVec<[_; 2]> =
                meeting.parties.iter().map(|party| party.1.origin).collect();
            checker.enter_barrier(id, &parties, threads);
        });
        self.check_openings(rank, known);
        for (_, party) in &meeting.parties {
            match op {
                Op::BarArrive { .. } => {
                    self.warp.paths.resume(party.origin.pc + 1, party.origin.lanes)
                }
                _ => self.warp.paths.wait(party.path(), Reason::Barrier(id)),
            }
        }
        Ok(())
    }

    /// Tells the checker of a block's barriers that have opened, after the first `known`.
    pub(super) fn check_openings(&mut self, rank: usize, known: usize) {
        if let Some(checker) = &mut self.place.checker {
            self.place.barriers[rank].opened[known..]
                .iter()
                .for_each(|opening| checker.open_barrier(rank, opening.id));
        }
    }

    /// Lets the warp go on, if it waits at a barrier that has opened.
    pub fn leave_barrier(&mut self, id: u32, votes: Votes) {
        let paths = &mut self.warp.paths;
        for path in paths.wake(|waiting| matches!(waiting.reason, Reason::Barrier(at) if at == id))
        {
            let instruction = &self.place.code[path.pc];
            if let Action::Op(Op::BarRed { reduction, .. }) = instruction.action {
                let result = match reduction {
                    BarrierReduction::Popc => votes.in_favour.into(),
                    BarrierReduction::And => (votes.in_favour == votes.cast).into(),
                    BarrierReduction::Or => (votes.in_favour > 0).into(),
                };
                self.warp.registers.write(instruction.results[0], path.lanes, |_| result);
            }
        }
    }
}
