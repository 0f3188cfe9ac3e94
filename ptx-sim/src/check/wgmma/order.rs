//! What a `wgmma` reads from shared memory, and who knows when it has done so.

use std::sync::Arc;

use super::{Products, Start};
use crate::check::history::{Clash, Deed, Kind, Path, Record, Side, Touch};
use crate::check::order::{Event, Fact, Knowledge, Stamp, Strand, Ties, Time, View, Work};
use crate::check::{Checker, Findings};
use crate::lanes;
use crate::matrix::{GROUP_WARPS, PIECE_BYTES, Pending, WARP_ROWS, members};
use crate::memory::Space;
use crate::schedule::Grid;
use crate::stop::Origin;
use crate::{Class, Finding};

/// How many of a warp's arrivals a finding can choose from.
const RELEASES_KEPT: usize = 16;

pub(super) struct Release {
    event: Event,
    in_flight: std::ops::Range<Time>,
}

impl Checker<'_> {
    /// A warp reads all of B and its own rows of A, after whatever any of its lanes knows or has done.
    pub(super) fn read_sources(&mut self, Pending { origin, sources, .. }: &Pending) {
        let (at, time) = (*origin, self.products.warp(origin.warp).started);
        let mut known = Knowledge::default();
        self.threads.release(at, &mut known);
        let view = View { known: Arc::new(known), own: Arc::default() };

        let (first, member) = (members(at.warp).start, at.warp % GROUP_WARPS);
        let stamp = Stamp { strand: Strand::of(Work::Product, first), time };
        let cluster = self.reporter.cluster;
        let by = |warps| Record::new(cluster, Origin { warp: first, lanes: warps, ..at }, stamp, 0);
        let kind = Kind::weak(Deed::Read, Path::AsyncProxy);

        // The first warp enters B for all four, and each looks closer only if something is amiss.
        let start = self.products.starts.entry((first, time)).or_insert_with(|| {
            let (mut start, all) = (Start::default(), by((1 << GROUP_WARPS) - 1));
            let enter = |touch: &Touch| self.shared.enter_read(touch, &mut start.needs);
            Touch::each_line(kind, all, pieces(&sources.b_addresses), enter);
            start
        });
        start.clock.learn(Fact { ties: Ties::ENDED, ..self.threads.done(Work::Ordinary, at) });
        let b = if start.needs.are_met(&view.known.clock) { &[] } else { &sources.b_addresses[..] };
        let rows = member as u32 * WARP_ROWS..(member as u32 + 1) * WARP_ROWS;
        let a = sources.a.map(|a| a.addresses(rows)).unwrap_or_default();
        let check = |touch: &Touch| self.touch(Space::Shared, touch, None, &view);
        Touch::each_line(kind, by(1 << member), pieces(&a).chain(pieces(b)), check);
    }

    /// A warp's oldest `count` products have ended, which takes all four warps to have started them.
    pub fn wait_for_products(&mut self, at: Origin, count: u64) {
        if count == 0 {
            return;
        }
        let (warp, group) = (self.products.warp(at.warp), members(at.warp));
        warp.ended += count;
        let (before, strand) = (warp.ended, Strand::of(Work::Product, group.start));
        let mut clock = self.products.starts[&(group.start, before - 1)].clock.clone();
        clock.learn(Fact {
            strand,
            lanes: 1 << (at.warp - group.start),
            before,
            ties: Ties::VISIBLE,
        });
        self.threads.acquire(at, &Knowledge { clock, ..Knowledge::default() });

        let slowest = group.clone().map(|warp| self.products.warp(warp).ended).min().unwrap_or(0);
        self.products.starts.retain(|&(first, time), _| first != group.start || time >= slowest);
    }

    /// Remembers an arrival, in case it frees what a product still reads.
    pub(in crate::check) fn note_release(&mut self, at: Origin) {
        let Some(warp) = self.products.warps.get_mut(at.warp) else { return };
        if warp.ended < warp.started {
            if warp.releases.len() == RELEASES_KEPT {
                warp.releases.pop_front();
            }
            let (event, in_flight) = (self.threads.event(at), warp.ended..warp.started);
            warp.releases.push_back(Release { event, in_flight });
        }
    }
}

impl Products {
    /// Reports a clash, with what is known of its cause if it overwrites a product's operand. `view`
    /// is that of the later access.
    #[cold]
    pub fn report(&self, clash: &Clash, view: &View, grid: &Grid, findings: &mut Findings) {
        let Side { strand: strand @ Strand::Warp(Work::Product, _), time, origin, .. } =
            clash.earlier
        else {
            return findings.add_clash(grid, clash);
        };
        // B is entered for all four warps, of which some may be yet to come.
        let has_started = |&warp: &usize| self.warps.get(warp).is_some_and(|it| it.started > time);
        let warp = [origin.warp].into_iter().chain(members(origin.warp)).find(has_started);
        let (warp, clock) = (warp.unwrap_or(origin.warp), &view.known.clock);
        let clash = &Clash {
            earlier: Side { origin: Origin { warp, ..origin }, ..clash.earlier },
            ..*clash
        };
        if let Some(member) = lanes::each(clock.lanes(Stamp { strand, time }, Ties::ENDED)).next() {
            let waiter = members(warp).start + member;
            let word = || released_by_another(clash, grid, waiter);
            return findings.add(Class::WarpgroupRelease, clash.culprits(), word);
        }
        findings.add(Class::Race, clash.culprits(), || {
            let is_early = |it: &&Release| it.in_flight.contains(&time) && it.event.is_in(clock);
            let release = self.warps.get(warp).and_then(|it| it.releases.iter().rfind(is_early));
            let deed = "arrives here, before a wait covers that `wgmma`";
            let at = |it: &Release| grid.location(clash.earlier.cluster, &[it.event.origin], deed);
            let mut finding = clash.finding(grid);
            finding.locations.extend(release.map(at));
            let [reader, writer] =
                [clash.earlier, clash.later].map(|side| side.origin.warp_in_block() / GROUP_WARPS);
            finding.note(format!(
                "the `wgmma` is of warpgroup {reader}, and the write of warpgroup {writer}"
            ))
        });
    }
}

fn pieces(addresses: &[u64]) -> impl Iterator<Item = (u64, usize)> {
    addresses.iter().map(|&address| (address, PIECE_BYTES))
}

fn released_by_another(clash: &Clash, grid: &Grid, waiter: usize) -> Finding {
    let (element, reader) = (grid.element(clash.place), clash.earlier.origin);
    let waiter = Origin { warp: waiter, ..reader }.warp_in_block();
    let message = format!(
        "`{element}` in shared memory is overwritten once warp {waiter} has waited for a `wgmma`, \
         though warp {} reads it too",
        reader.warp_in_block()
    );
    let help = "have one lane of each warp arrive after its `wgmma.wait_group`, or run a barrier after the wait";
    let at = |side: Side| grid.location(side.cluster, &[side.origin], side.verb());
    Finding::new(Class::WarpgroupRelease, message, help)
        .about(element)
        .at(at(clash.later))
        .at(at(clash.earlier))
        .note(
            "many kernels rely on this, but PTX promises only that a wait covers the caller's warp",
        )
}
