//! Tensor maps in global memory, which copies read through a proxy of their own.
//!
//! A copy sees its map as it was at the last acquire fence that the copy follows. So its read is
//! entered with what that fence knew, and every write that was not released by then clashes with it.

use std::sync::Arc;

use ptx_dsl_ir::{Op, Scope};
use rustc_hash::FxHashMap;

use super::Checker;
use super::history::{Clash, Deed, Kind, Path};
use super::order::{Event, Fact, Knowledge, Ties, View, Work};
use crate::lanes;
use crate::memory::{Place, Space};
use crate::stop::Origin;
use crate::tensor_map::MAP_BYTES;
use crate::{Class, Finding};

const ACQUIRE: &str = "`acquire` (`fence.proxy.tensormap::generic.acquire`)";

/// The acquire fences of each map by each block of the cluster, oldest first.
#[derive(Default)]
pub(super) struct Acquisitions(FxHashMap<(u64, usize), Vec<(Event, View)>>);

impl Acquisitions {
    pub fn exist(&self) -> bool {
        !self.0.is_empty()
    }
}

impl Checker<'_> {
    /// `tensormap.replace`
    pub fn edit_map(&mut self, at: Origin, map: Place) {
        self.access_map(at, map, Deed::Write);
    }

    /// `tensormap.cp_fenceproxy`, as the work of the first lane between two meetings of the warp.
    pub fn publish_map(&mut self, warp: Origin, [to, from]: [Place; 2], scope: Scope) {
        let first = warp.lane(lanes::first(warp.lanes));
        self.sync_lanes(warp);
        self.access_map(first, from, Deed::Read);
        self.access_map(first, to, Deed::Write);
        self.release_maps(first, scope);
        self.sync_lanes(warp);
    }

    pub(super) fn release_maps(&mut self, at: Origin, scope: Scope) {
        let is_wide = scope > Scope::Cluster;
        let ties = if is_wide { Ties::MAP_RELEASED_WIDELY } else { Ties::MAP_RELEASED };
        self.threads.proxy_fence(at, ties);
    }

    pub fn acquire_map(&mut self, at: Origin, map: Place) {
        let (event, mut known) = (self.threads.event(at), Knowledge::default());
        self.threads.release(at, &mut known);
        let view = View { known: Arc::new(known), own: Arc::default() };
        self.maps.0.entry((map.address, at.rank())).or_default().push((event, view));
    }

    /// One thread starts a copy through a map.
    pub fn use_map(&mut self, at: Origin, map: Place) {
        if map.space != Space::Global
            || self
                .reporter
                .grid
                .kernel
                .layout
                .constants
                .iter()
                .any(|range| range.contains(&map.address))
        {
            return;
        }
        let fences = self.maps.0.get(&(map.address, at.rank())).map_or(&[][..], Vec::as_slice);
        let Some((_, view)) = fences.iter().rfind(|(fence, _)| self.threads.follows(at, *fence))
        else {
            let unordered = fences.last().map(|(fence, _)| fence.origin);
            return self.unacquired(at, map, unordered);
        };
        let (kind, view) = (Kind::weak(Deed::Read, Path::TensorMap), view.clone());
        let stamp = self.threads.stamp(Work::MapRead, at.warp);
        let range = [(map.address, MAP_BYTES)].into_iter();
        self.enter_ranges_knowing(&view, at, Space::Global, range, kind, stamp);
    }

    /// What the end of a tensor load tells: that its thread's copies have read their maps.
    pub(super) fn maps_read_by(&mut self, at: Origin) -> Option<Fact> {
        let is_tensor_load =
            || matches!(self.op(at), Some(Op::TensorLoad { .. } | Op::Im2colLoad { .. }));
        (self.maps.exist() && is_tensor_load()).then(|| self.threads.done(Work::MapRead, at))
    }

    fn access_map(&mut self, at: Origin, map: Place, deed: Deed) {
        let (kind, stamp) =
            (Kind::weak(deed, Path::Ordinary), self.threads.stamp(Work::Ordinary, at.warp));
        self.enter_ranges(at, map.space, [(map.address, MAP_BYTES)].into_iter(), kind, stamp);
    }

    #[cold]
    fn unacquired(&mut self, at: Origin, map: Place, unordered: Option<Origin>) {
        self.reporter.add(Class::TensorMapOrder, [at.pc; 2], |words| {
            let element = words.grid.element(map);
            let message = format!("tensor map `{element}` in global memory is used with no acquire fence");
            let help = format!("run {ACQUIRE} first: in this thread, or in its block before a barrier");
            let mut finding = words
                .finding(message, help)
                .about(element)
                .at(words.location(at, "starts a copy through it"))
                .note("maps have a cache that a launch does not clear, so even one that the host wrote needs it");
            finding.locations.extend(unordered.map(|fence| {
                words.location(fence, "acquires it, but with no barrier before the copy")
            }));
            finding
        });
    }
}

impl Clash {
    /// One side is a copy's read of its map.
    pub(super) fn stale_map(&self, subject: &str) -> Finding {
        let is_acquired = self.ties.is_some_and(|ties| ties.includes(Ties::VISIBLE));
        let (problem, help) = match self.later.kind.path {
            Path::TensorMap if is_acquired => (
                "is edited and then used, with no release fence of a wide enough scope between",
                "run `fence::release_tensor_maps()` (`fence.proxy.tensormap::generic.release.gpu`) \
                 in the thread that edits it, before the acquire fence"
                    .to_owned(),
            ),
            Path::TensorMap => (
                "is edited and used, with no acquire fence that follows the edit",
                format!("order {ACQUIRE} after the edit and its release, and before the copy"),
            ),
            _ => (
                "is edited while a copy may still read it",
                "wait for the copy first: on a load's mbarrier, or with `bulk::commit_group()` and \
                 `bulk::wait_sources_read(0)` in the thread that started it"
                    .to_owned(),
            ),
        };
        Finding::new(Class::TensorMapOrder, format!("tensor map {subject} {problem}"), help)
            .note("the copy may use the old map, the new one or a mixture")
    }
}
