//! Release and acquire patterns: what passes from thread to thread through a location.

use std::sync::PoisonError;

use rustc_hash::FxHashMap;

use super::order::{GridKnowledge, Knowledge, Reach, Threads};
use super::{Checker, Lanewise, Manner};
use crate::lanes;
use crate::memory::Space;
use crate::stop::Origin;

/// What the last strong store to a location, and the atomics since, have released.
#[derive(Default)]
struct Channel {
    /// For the threads of each block, what others of that block have released.
    within: FxHashMap<u64, Knowledge>,
    across: GridKnowledge,
    /// The block and thread of the last release, whose later stores carry it on.
    head: (u64, u32),
}

/// By address. Those of global memory are touched in exclusive turns only, and so in seeded order.
#[derive(Default)]
pub(crate) struct Channels(FxHashMap<u64, Channel>);

/// A strong access by lanes that share an address.
#[derive(Clone, Copy)]
struct Party {
    block: u64,
    origin: Origin,
    address: u64,
    reach: Reach,
    space: Space,
}

impl Checker<'_> {
    pub(super) fn access_strongly(&mut self, access: Lanewise, manner: Manner) {
        let (grid, block) = (self.reporter.grid, self.reporter.block);
        let Lanewise { origin, space, addresses, .. } = access;
        let reach = manner.reach(space).unwrap_or(Reach::Block);
        let mut own = std::mem::take(&mut self.channels);
        let mut global = (space == Space::Global)
            .then(|| grid.channels.lock().unwrap_or_else(PoisonError::into_inner));
        let channels = global.as_deref_mut().unwrap_or(&mut own);

        let releases = manner.writes && (manner.releases || self.threads.has_fenced(origin));
        let is_plain = !releases
            && (channels.0.is_empty()
                || lanes::each(origin.lanes)
                    .all(|lane| !channels.0.contains_key(&addresses[lane])));
        if is_plain {
            self.enter(access, manner);
        } else {
            self.has_released |= releases && space == Space::Global;
            // Writes to one address take turns, and each sees those before it.
            let turns =
                std::array::from_fn(
                    |lane| if manner.writes { lane as u64 } else { addresses[lane] },
                );
            for (_, lanes) in lanes::by_value(turns, origin.lanes) {
                let (origin, address) =
                    (Origin { lanes, ..origin }, addresses[lanes::first(lanes)]);
                let party = Party { block, origin, address, reach, space };
                if manner.reads {
                    channels.read(party, manner, &mut self.threads);
                }
                self.enter(Lanewise { origin, ..access }, manner);
                if manner.writes {
                    channels.write(party, manner, &mut self.threads);
                }
            }
        }
        self.channels = own;
    }
}

impl Channels {
    fn read(&self, party: Party, manner: Manner, threads: &mut Threads) {
        let Some(channel) = self.0.get(&party.address) else { return };
        let mut receive = |offered: &Knowledge, reach| match manner.acquires {
            true => threads.acquire(party.origin, offered),
            false => threads.observe(party.origin, offered, reach),
        };
        if let Some(offered) = channel.within.get(&party.block) {
            receive(offered, Reach::Block);
        }
        if party.space == Space::Global {
            let mut across = GridKnowledge::default();
            match party.reach {
                Reach::Grid => across.join(&channel.across),
                Reach::Block => across.join_weakly(&channel.across),
            }
            receive(&Knowledge::import(&across, party.block), Reach::Grid);
        }
    }

    fn write(&mut self, party: Party, manner: Manner, threads: &mut Threads) {
        let Party { block, origin, address, .. } = party;
        let head = (block, origin.thread());
        if !manner.is_update && self.0.get(&address).is_some_and(|channel| channel.head != head) {
            self.0.remove(&address);
        }
        let (within, across) = if manner.releases {
            let mut released = Knowledge::default();
            threads.release(origin, &mut released);
            (Some(released.clone()), Some(released))
        } else {
            Reach::ALL.map(|reach| threads.released_by_fences(origin, reach)).into()
        };
        let Some(within) = within else { return };
        let channel = self.0.entry(address).or_default();
        channel.head = head;
        if party.space == Space::Global {
            match across.filter(|_| party.reach == Reach::Grid) {
                Some(across) => channel.across.join(&across.export(block)),
                None => channel.across.join_weakly(&within.export(block)),
            }
        }
        channel.within.entry(block).or_default().join(&within);
    }
}
