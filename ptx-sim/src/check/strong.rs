//! Release and acquire patterns: what passes from thread to thread through a location.

use std::borrow::Cow;
use std::sync::PoisonError;

use rustc_hash::FxHashMap;

use super::order::{GridKnowledge, Knowledge, Reach, Threads};
use super::{Checker, Lanewise, Manner};
use crate::lanes;
use crate::memory::Space;
use crate::stop::Origin;

const CHANNEL_BYTES: usize = 1 << 10;

/// What the last strong store to a location, and the atomics since, have released.
#[derive(Default)]
struct Channel {
    /// What the threads of each block, and of each cluster, have released to each other.
    within: FxHashMap<(u64, Option<usize>), Knowledge>,
    across: GridKnowledge,
    /// The cluster and thread of the last release, whose later stores carry it on.
    head: (u64, u32),
}

/// By address. Those of global memory are touched in exclusive turns only, and so in seeded order.
#[derive(Default)]
pub(crate) struct Channels(FxHashMap<u64, Channel>);

/// A strong access by lanes that share an address.
#[derive(Clone, Copy)]
struct Party {
    cluster: u64,
    origin: Origin,
    address: u64,
    reach: Reach,
    /// Those that differ for its space.
    reaches: &'static [Reach],
}

impl Party {
    /// Its key in [`Channel::within`], unless the reach is the grid.
    fn home(self, reach: Reach) -> Option<(u64, Option<usize>)> {
        (reach != Reach::Grid)
            .then(|| (self.cluster, (reach == Reach::Block).then(|| self.origin.rank())))
    }
}

impl Checker<'_> {
    pub(super) fn access_strongly(&mut self, access: Lanewise, manner: Manner) {
        let (grid, cluster) = (self.reporter.grid, self.reporter.cluster);
        let Lanewise { origin, space, addresses, .. } = access;
        let (reach, reaches) = (manner.scope.map_or(Reach::Block, Reach::of), self.reaches(space));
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
                let party = Party { cluster, origin, address, reach, reaches };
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
    /// Roughly how much host memory they take, with the clocks of a single release for each.
    pub fn size(&self) -> usize {
        self.0.len() * CHANNEL_BYTES
    }

    fn read(&self, party: Party, manner: Manner, threads: &mut Threads) {
        let Some(channel) = self.0.get(&party.address) else { return };
        for &reach in party.reaches {
            let offered = match party.home(reach) {
                Some(home) => channel.within.get(&home).map(Cow::Borrowed),
                None => Some(Cow::Owned(Knowledge::import(&channel.across, party.cluster))),
            };
            match offered {
                Some(offered) if reach > party.reach => {
                    threads.acquire_weakly(party.origin, &offered)
                }
                Some(offered) if manner.acquires => threads.acquire(party.origin, &offered),
                Some(offered) => threads.observe(party.origin, &offered, reach),
                None => {}
            }
        }
    }

    fn write(&mut self, party: Party, manner: Manner, threads: &mut Threads) {
        let Party { cluster, origin, address, .. } = party;
        let head = (cluster, origin.thread());
        if !manner.is_update && self.0.get(&address).is_some_and(|channel| channel.head != head) {
            self.0.remove(&address);
        }
        let mut released = None;
        if manner.releases {
            threads.release(origin, released.insert(Knowledge::default()));
        }
        let mut narrower: Option<Knowledge> = None;
        for &reach in party.reaches {
            let own = || released.clone().or_else(|| threads.released_by_fences(origin, reach));
            let own = (reach <= party.reach).then(own).flatten();
            let Some(offered) = own.or_else(|| narrower.as_ref().map(Knowledge::weakened)) else {
                return;
            };
            let channel = self.0.entry(address).or_default();
            channel.head = head;
            match party.home(reach) {
                Some(home) => channel.within.entry(home).or_default().join(&offered),
                None => channel.across.join(&offered.export(cluster)),
            }
            narrower = Some(offered);
        }
    }
}
