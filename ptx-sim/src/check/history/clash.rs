//! Two accesses that lack the order they need, and how to tell a person about them.

use ptx_dsl_ir::Op;

use super::{Bytes, Context, Deed, Kind, Path, Record, Touch};
use crate::check::order::{Strand, Ties, Time, Work};
use crate::lanes;
use crate::memory::{Place, Space};
use crate::program::Action;
use crate::schedule::Grid;
use crate::stop::Origin;
use crate::{Class, Finding};

/// One thread's access.
#[derive(Clone, Copy)]
pub(crate) struct Side {
    pub cluster: u64,
    pub origin: Origin,
    pub kind: Kind,
    pub strand: Strand,
    pub time: Time,
}

pub(crate) struct Clash {
    pub place: Place,
    pub earlier: Side,
    pub later: Side,
    /// The strongest ties that they do have.
    pub ties: Option<Ties>,
    pub is_same_value: bool,
}

impl Clash {
    /// Picks a pair of lanes that clash at the first of `bytes`.
    #[cold]
    pub fn new(
        kind: Kind,
        earlier: &Record,
        touch: &Touch,
        bytes: Bytes,
        is_same_value: bool,
        context: &Context,
    ) -> Self {
        let (later, offset) = (&touch.record, bytes.trailing_zeros());
        let (ours, theirs) = (later.lanes_at(1 << offset), earlier.lanes_at(1 << offset));
        let has = |ties, [a, b]: [usize; 2]| {
            let (known, own) = touch.follows(earlier, ties, context.view);
            // A map is read as of its acquire fence, which the thread's own write may follow.
            let is_own = a == b && touch.kind.path != Path::TensorMap;
            lanes::contains(known, a) || (is_own && lanes::contains(own, a))
        };
        let needed = kind.needs(touch.kind, context.line);
        let mut pairs = lanes::each(theirs).flat_map(|a| lanes::each(ours).map(move |b| [a, b]));
        let pair = pairs.find(|&pair| !has(needed, pair));
        let pair = pair.unwrap_or([theirs, ours].map(lanes::first));
        let own_memory =
            |record: &Record| Ties::fenced(Place::shared(0).in_block(record.origin(0).rank()));
        let strongest = [
            own_memory(earlier),
            own_memory(later),
            Ties::FENCED_GLOBAL,
            Ties::VISIBLE,
            Ties::ENDED,
        ];
        Self {
            place: context.line.offset(offset.into()),
            earlier: Side::new(kind, earlier, pair[0]),
            later: Side::new(touch.kind, later, pair[1]),
            ties: strongest.into_iter().find(|&ties| has(ties, pair)),
            is_same_value,
        }
    }

    /// Whether it is between an atomic and the load that starts a loop around `atom.cas`.
    pub fn is_guess(&self, grid: &Grid) -> bool {
        let guesses = |load: Side, other: Side| {
            let action = &grid.kernel.code[other.origin.pc].action;
            matches!(action, Action::Op(Op::Atom { .. } | Op::Red { .. }))
                && load.kind.deed == Deed::Read
                && grid.kernel.guesses.contains(&load.origin.pc)
        };
        guesses(self.earlier, self.later) || guesses(self.later, self.earlier)
    }

    pub fn class(&self, grid: &Grid) -> Class {
        let is_mbarrier = |side: Side| {
            let action = &grid.kernel.code[side.origin.pc].action;
            matches!(action, Action::Op(Op::MbarrierInit { .. } | Op::MbarrierInval { .. }))
        };
        let is_visible = self.ties.is_some_and(|ties| ties.includes(Ties::VISIBLE));
        match (self.earlier.kind.deed, self.later.kind.deed) {
            (Deed::ReadOnly, _) | (_, Deed::ReadOnly) => Class::ReadOnlyLoad,
            _ if [self.earlier, self.later]
                .iter()
                .any(|side| side.kind.path == Path::TensorMap) =>
            {
                Class::TensorMapOrder
            }
            (Deed::Write, _) if is_visible => Class::MissingProxyFence,
            (Deed::Read, _) if is_visible => Class::UnfencedOverwrite,
            _ if is_mbarrier(self.earlier) || is_mbarrier(self.later) => Class::MbarrierLifetime,
            _ if self.is_same_value => Class::SameValueWrite,
            _ => Class::Race,
        }
    }

    /// The instructions that would have to change.
    pub fn culprits(&self) -> [usize; 2] {
        let sides = [self.earlier, self.later];
        let load = sides.iter().find(|side| side.kind.deed == Deed::ReadOnly);
        load.map_or(sides, |&load| [load; 2]).map(|side| side.origin.pc)
    }

    pub fn finding(&self, grid: &Grid) -> Finding {
        let (class, element) = (self.class(grid), grid.element(self.place));
        let subject = format!("`{element}` in {} memory", element.space);
        let (earlier, later) = (self.earlier.noun(), self.later.noun());
        let finding = match class {
            Class::ReadOnlyLoad => Finding::new(
                class,
                format!(
                    "{subject} is loaded through the read-only cache, but the launch writes it"
                ),
                "use a plain `ld.global`; in CUDA, drop `__ldg` or `const __restrict__`",
            )
            .note("`ld.global.nc` is outside the memory model: no barrier or fence refreshes it"),
            Class::MissingProxyFence | Class::UnfencedOverwrite => self.unfenced(class, &subject),
            Class::TensorMapOrder => self.stale_map(&subject),
            Class::MbarrierLifetime => Finding::new(
                class,
                format!("{subject} holds both data and an mbarrier, with no order between the two"),
                "call `sync_threads()` (`bar.sync`) before `init` and after `invalidate`",
            ),
            Class::SameValueWrite => Finding::new(
                class,
                format!("several threads write the same value to {subject}, with no order"),
                "let one thread write it, or use an atomic store",
            )
            .note("it is a race as soon as one of the values differs"),
            _ => {
                let (note, help) = self.cause();
                let message = format!("{subject} has {earlier} and {later} with no order between");
                Finding::new(class, message, help).note(note)
            }
        };
        let at = |side: Side| grid.location(side.cluster, &[side.origin], side.verb());
        finding.about(element).at(at(self.later)).at(at(self.earlier))
    }

    fn unfenced(&self, class: Class, subject: &str) -> Finding {
        let (earlier, later) = (self.earlier.noun(), self.later.noun());
        let (space, function) = match self.place.space {
            Space::Shared => ("shared::cta", "shared"),
            _ => ("global", "global"),
        };
        let note = match self.ties {
            Some(Ties::VISIBLE) => {
                "they go through different proxies, so a barrier or program order alone is not enough"
            }
            Some(Ties::FENCED_GLOBAL) => "the proxy fence between them covers global memory only",
            _ if self.place.space == Space::Shared => {
                "the proxy fence between them covers another block's shared memory only"
            }
            _ => "the proxy fence between them covers shared memory only",
        };
        Finding::new(
            class,
            format!("{subject} has {earlier} and then {later}, with no proxy fence between"),
            format!(
                "run `fence::proxy_async_{function}()` (`fence.proxy.async.{space}`) after the first \
                 access: in its thread before the barrier or arrival, or in the issuing thread after it"
            ),
        )
        .note(note)
    }

    /// Why a race is one, and the cure.
    fn cause(&self) -> (&'static str, &'static str) {
        let (earlier, later) = (self.earlier, self.later);
        let is_same_cluster = earlier.cluster == later.cluster;
        let is_same_block = is_same_cluster && earlier.origin.rank() == later.origin.rank();
        let is_same_thread = is_same_block && earlier.origin.thread() == later.origin.thread();
        let strengths = earlier.kind.strength.zip(later.kind.strength);
        // If a copy began after the other access, either may be the one that was meant to be first.
        let strand = if earlier.strand.is_ordinary() { later.strand } else { earlier.strand };
        let is_overwritten = earlier.kind.deed == Deed::Read && earlier.strand.is_ordinary();
        match strand {
            _ if strengths.is_some()
                && [earlier, later]
                    .map(|side| side.kind.path == Path::AsyncProxy)
                    .contains(&true)
                && earlier.kind.path != later.kind.path =>
            {
                (
                    "a bulk reduction is atomic towards other bulk reductions only: atomics use another proxy",
                    "use one kind for all the updates, or wait for the reduction and order them",
                )
            }
            _ if strengths.is_some_and(|(a, b)| a.element_bytes != b.element_bytes) => (
                "strong accesses are atomic towards each other only if they have the same size",
                "give both the same size, or order them",
            ),
            _ if strengths.is_some() => (
                "both are strong, but the scope of one does not hold the other's thread",
                "give both a scope that holds both threads, such as `.gpu`",
            ),
            _ if self.ties.is_some() => (
                "what lies between them is relaxed, has too narrow a scope, or is only a thread's exit",
                "release after the first and acquire before the second, at a scope that holds both",
            ),
            Strand::Warp(Work::Copy, _) if is_same_thread => (
                "a `cp.async` is in flight until a `wait_group` covers its committed group",
                "commit the group, and wait for it before the other access",
            ),
            Strand::Warp(Work::Copy, _) => (
                "a `cp.async` is in flight from its issue until a wait, and `wait_group` covers only \
                 the caller's copies",
                "after the copy, wait in its thread and then run a barrier; to overwrite what other \
                 threads read, run a barrier before it",
            ),
            Strand::Mbarrier(_)
                if is_same_cluster
                    && !is_same_block
                    && [earlier, later].iter().any(|side| side.kind.deed == Deed::Read) =>
            {
                (
                    "what the issuing thread has waited for covers no arrival from the block that reads, or that block has not waited for the copy",
                    "have the readers of every block that the copy goes to arrive on the mbarrier that its issuer waits on",
                )
            }
            Strand::Mbarrier(_) if is_overwritten => (
                "nothing orders the read before the bulk load's issue, or after its mbarrier phase",
                "read only after a wait on that phase; refill only after a barrier or an mbarrier \
                 that each reader has passed",
            ),
            Strand::Mbarrier(_) => (
                "a bulk load is in flight from its issue until a wait on its mbarrier phase passes",
                "wait on that phase first, or order the other access before the issue",
            ),
            Strand::Warp(Work::Product, _) => (
                "a `wgmma` reads its operands from its issue until each of its warps has waited for \
                 its group; `wgmma.fence` is neither a barrier nor a proxy fence",
                "to free an operand, arrive or run a barrier only after the `wgmma.wait_group` that \
                 covers the product; after writing one, run a proxy fence and then a barrier",
            ),
            Strand::Warp(Work::BulkRead, _) => (
                "a bulk store reads its source from its issue until a wait covers its committed group",
                "run a proxy fence and a barrier before the store; to reuse the source, call \
                 `bulk::wait_sources_read` (`wait_group.read`) in its thread, then a barrier",
            ),
            Strand::Warp(Work::BulkWrite, _) => (
                "a bulk store is in flight until a full wait covers its committed group; \
                 `wait_group.read` only frees its source",
                "call `bulk::wait_writes_visible` (`wait_group` without `.read`) in its thread, then \
                 a barrier",
            ),
            _ if is_same_cluster && !is_same_block => (
                "a block barrier does not reach the other blocks of the cluster",
                "call `cluster::sync()` (`barrier.cluster`) between them",
            ),
            _ if !is_same_block => (
                "blocks run in any order, and a block barrier does not reach from one to another",
                "use atomics, separate launches, or a release and an acquire at `.gpu` scope",
            ),
            _ if earlier.origin.pc == later.origin.pc && earlier.kind.deed == Deed::Write => (
                "threads store different values to one place with the same instruction",
                "give each its own element, let one thread store, or use an atomic",
            ),
            _ if earlier.origin.warp == later.origin.warp => (
                "the lanes of a warp need not run in step, and shuffles and votes order no memory",
                "call `sync_warp()` (`bar.warp.sync`) or `sync_threads()` between them",
            ),
            _ => (
                "no barrier, mbarrier phase, or release and acquire lies between them",
                "call `sync_threads()` (`bar.sync`) between them, on a path that every thread takes",
            ),
        }
    }
}

impl Side {
    pub fn new(kind: Kind, record: &Record, lane: usize) -> Self {
        let (cluster, strand) = (record.cluster, record.stamp.strand);
        Self { cluster, origin: record.origin(1 << lane), kind, strand, time: record.stamp.time }
    }

    pub fn noun(self) -> &'static str {
        match (self.kind.path, self.kind.deed == Deed::Write) {
            (Path::Ordinary, false) if self.kind.strength.is_some() => "an atomic read",
            (Path::Ordinary, true) if self.kind.strength.is_some() => "an atomic write",
            (Path::Ordinary, false) => "an ordinary read",
            (Path::Ordinary, true) => "an ordinary write",
            (Path::Copy, true) if matches!(self.strand, Strand::Mbarrier(_)) => {
                "an asynchronous write"
            }
            (Path::Copy, false) => "a read by `cp.async`",
            (Path::Copy, true) => "a write by `cp.async`",
            (Path::TensorMap, _) => "a use as a tensor map",
            (Path::AsyncProxy, true) if self.kind.strength.is_some() => "a bulk reduction",
            (Path::AsyncProxy, false) => "an async-proxy read",
            (Path::AsyncProxy, true) => "an async-proxy write",
        }
    }

    pub fn verb(self) -> &'static str {
        match (self.kind.path, self.kind.deed == Deed::Write) {
            (Path::Ordinary, false) => "reads it",
            (Path::Ordinary, true) => "writes it",
            (Path::TensorMap, _) => "starts a copy through it",
            (_, false) => "starts an operation that reads it",
            (_, true) => "starts a copy that writes it",
        }
    }
}
