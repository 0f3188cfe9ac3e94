//! Block barriers, named barriers and `bar.warp.sync`.

use std::collections::BTreeMap;
use std::sync::Arc;

use ptx_dsl_ir::Op;

use crate::Class;
use crate::check::Checker;
use crate::check::order::{Event, Fact, Knowledge, Strand, Ties, Work};
use crate::lanes::ALL_LANES;
use crate::stop::Origin;

/// By the block's rank, and number.
#[derive(Default)]
pub(crate) struct Barriers(BTreeMap<(usize, u32), Barrier>);

#[derive(Default)]
struct Barrier {
    round: Round,
    /// The arrivals of the round before, unless that one waited for the whole block.
    previous: Vec<Event>,
}

#[derive(Default)]
struct Round {
    offered: Knowledge,
    /// Most warps know the same, which need be added only once.
    added: Option<Arc<Knowledge>>,
    arrivals: Vec<Event>,
    /// Whether an arrival gave a thread count.
    is_counted: bool,
}

impl Checker<'_> {
    /// A warp arrives, from one instruction or several.
    pub fn enter_barrier(&mut self, id: u32, parties: &[Origin], threads: Option<u32>) {
        let Barrier { round, previous } =
            self.barriers.0.entry((parties[0].rank(), id)).or_default();
        let warp = Origin { lanes: ALL_LANES, ..parties[0] };
        if let Some(threads) = threads
            && let Some(&rival) = previous.iter().find(|&&event| !self.threads.follows(warp, event))
        {
            self.reporter.ambiguous_round(id, threads, parties[0], rival.origin);
        }
        round.is_counted |= threads.is_some();
        for &party in parties {
            round.arrivals.push(self.threads.event(party));
            round.added = self.threads.release_known(party, &mut round.offered, round.added.take());
            if threads.is_some() {
                round.offered.clock.learn(self.threads.done(Work::Ordinary, party));
            }
        }
    }

    pub fn open_barrier(&mut self, rank: usize, id: u32) {
        let Round { mut offered, arrivals, is_counted, .. } =
            std::mem::take(&mut self.barriers.0.entry((rank, id)).or_default().round);
        self.check_divergence(id, &arrivals, is_counted);
        let waits = |event: &&Event| !matches!(self.op(event.origin), Some(Op::BarArrive { .. }));
        let waiters: Vec<Origin> =
            arrivals.iter().filter(waits).map(|event| event.origin).collect();
        let lanes: usize = waiters.iter().map(|origin| origin.lanes.count_ones() as usize).sum();
        let has_everyone = lanes == self.reporter.grid.threads;
        let holds_the_living = has_everyone || (!is_counted && waiters.len() == arrivals.len());
        if holds_the_living {
            // It waits for the others to exit, but an exit releases nothing.
            let ties = if has_everyone { Ties::VISIBLE } else { Ties::ENDED };
            let before = self.threads.tick();
            offered.clock.learn(Fact {
                strand: Strand::Block(rank as u8),
                lanes: ALL_LANES,
                before,
                ties,
            });
        }
        if !has_everyone {
            // A warp that gave no count has not released its work yet.
            waiters
                .iter()
                .for_each(|&at| offered.clock.learn(self.threads.done(Work::Ordinary, at)));
        }
        let offered = Arc::new(offered);
        waiters.iter().for_each(|&waiter| self.threads.adopt(waiter, &offered));
        if holds_the_living {
            self.shared.settle(&offered);
        }
        self.barriers.0.entry((rank, id)).or_default().previous =
            if holds_the_living { Vec::new() } else { arrivals };
    }

    /// `bar.warp.sync`
    pub fn sync_lanes(&mut self, at: Origin) {
        let mut offered = Knowledge::default();
        self.threads.release(at, &mut offered);
        self.threads.adopt(at, &Arc::new(offered));
    }

    /// An aligned barrier is met at one instruction: by a warp and, if it has no count, by the block.
    fn check_divergence(&mut self, id: u32, arrivals: &[Event], is_counted: bool) {
        if arrivals.iter().all(|event| event.origin.pc == arrivals[0].origin.pc) {
            return;
        }
        let is_aligned = |&origin: &Origin| match self.op(origin) {
            Some(
                Op::BarSync { aligned } | Op::BarArrive { aligned } | Op::BarRed { aligned, .. },
            ) => aligned,
            _ => false,
        };
        let origins: Vec<Origin> =
            arrivals.iter().map(|event| event.origin).filter(is_aligned).collect();
        let code = &self.reporter.grid.kernel.code;
        let differ = |a: Origin, b: Origin| {
            let is_one_meeting =
                if a.warp == b.warp { a.lanes & b.lanes == 0 } else { !is_counted };
            is_one_meeting && code[a.pc].line != code[b.pc].line
        };
        let mut pairs = origins.iter().flat_map(|&a| origins.iter().map(move |&b| (a, b)));
        if let Some((a, b)) = pairs.find(|&(a, b)| differ(a, b)) {
            let at = |pc| origins.iter().copied().filter(|origin| origin.pc == pc).collect();
            self.reporter.divergent_barrier(id, [at(a.pc.min(b.pc)), at(a.pc.max(b.pc))]);
        }
    }
}

impl crate::check::Reporter<'_> {
    fn divergent_barrier(&mut self, id: u32, sides: [Vec<Origin>; 2]) {
        self.add(Class::BarrierDivergence, [sides[0][0].pc, sides[1][0].pc], |words| {
            let at = |side: &Vec<Origin>| words.grid.location(words.cluster, side, "meets it here");
            words
                .finding(
                    format!("threads meet barrier {id} at two different instructions"),
                    "move the barrier out of the branch, or give those warps a named barrier with \
                     a thread count",
                )
                .at(at(&sides[0]))
                .at(at(&sides[1]))
                .note("a barrier that only some threads run pairs with the others' next one, and shifts all later ones")
        });
    }

    fn ambiguous_round(&mut self, id: u32, threads: u32, at: Origin, rival: Origin) {
        self.add(Class::BarrierCount, [at.pc, rival.pc], |words| {
            words
                .finding(
                    format!("more than the {threads} threads that barrier {id} counts can be at it at once"),
                    "count all the threads that take part, give each group a barrier of its own, or \
                     keep a warp away until the last round has ended",
                )
                .at(words.location(at, "arrives for the next round"))
                .at(words.location(rival, "arrives for the round before, with no order to that"))
                .note("which warps it pairs depends on timing")
        });
    }
}
