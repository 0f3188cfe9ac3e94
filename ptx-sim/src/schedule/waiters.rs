//! Gathers who waits for what in a block that cannot run.

use crate::lanes::{self, Mask};
use crate::stop::Origin;
use crate::sync::{Barriers, Mbarriers};
use crate::warp::{Reason, Sight, Waiting, Warp};
use crate::{Awaited, Site, Waiter};

pub(super) fn collect(
    warps: &[Warp],
    barriers: &Barriers,
    mbarriers: &Mbarriers,
    site: impl Fn(Origin) -> Site,
) -> Vec<Waiter> {
    let mut groups: Vec<(Origin, Awaited, Vec<u32>)> = Vec::new();
    for warp in warps {
        for waiting in &warp.paths.waiting {
            for (pc, lanes, awaited) in causes(warp, waiting, barriers, mbarriers) {
                let threads = lanes::each(lanes).map(|lane| lanes::thread_of(warp.index, lane));
                match groups.iter_mut().find(|group| group.0.pc == pc && group.1 == awaited) {
                    Some(group) => group.2.extend(threads),
                    None => {
                        let origin = Origin { warp: warp.index, lanes, pc };
                        groups.push((origin, awaited, threads.collect()));
                    }
                }
            }
        }
    }
    let waiter = |(origin, awaited, mut threads): (Origin, Awaited, Vec<u32>)| {
        threads.sort_unstable();
        threads.dedup();
        let lane = threads[0] as usize % lanes::WARP_SIZE;
        Waiter { site: site(origin.lane(lane)), threads, awaited }
    };
    let mut waiters: Vec<Waiter> = groups.into_iter().map(waiter).collect();
    waiters.sort_by_key(|waiter| waiter.threads[0]);
    waiters
}

/// The instructions at which a path's lanes wait, and for what.
fn causes(
    warp: &Warp,
    waiting: &Waiting,
    barriers: &Barriers,
    mbarriers: &Mbarriers,
) -> Vec<(usize, Mask, Awaited)> {
    let Waiting { path, reason } = waiting;
    let awaited = match reason {
        Reason::Barrier(id) => barriers.describe(*id),
        Reason::Peers(members) => {
            let here = warp.paths.waiting.iter().filter(|other| other.path.pc == path.pc);
            let present = here.fold(0, |lanes, other| lanes | other.path.lanes);
            Awaited::Lanes { missing: members & warp.paths.live & !present }
        }
        Reason::Change(watches) => {
            let failed = watches.iter().filter(|watch| watch.failed);
            let causes = failed.filter_map(|watch| {
                let awaited = match watch.sight {
                    Sight::Mbarrier { address, .. } => Awaited::Mbarrier(mbarriers.state(address)?),
                    Sight::Memory { place, value, .. } => {
                        Awaited::Change { space: place.space.name(), address: place.address, value }
                    }
                };
                Some((watch.pc, watch.lanes & path.lanes, awaited))
            });
            return causes.collect();
        }
    };
    vec![(path.pc, path.lanes, awaited)]
}
