//! Adds up the costs of each memory instruction while a kernel runs.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::request::{self, Request, SharedRequest};
use super::rule::{self, Cost};
use super::{MemoryAccess, summary};
use crate::Report;
use crate::agents::Piece;
use crate::lanes::{self, Lanes, Mask, WARP_SIZE};
use crate::memory::{Direction, Place, Space};
use crate::program::{Instruction, memory_of};
use crate::schedule::Grid;
use crate::stop::Origin;

/// The costs of one cluster since its last commit, or of a launch.
pub(crate) struct Tally {
    is_on: bool,
    cluster: u64,
    /// By program counter, and by whether in shared memory: a copy or a generic address has both.
    counts: FxHashMap<(usize, bool), Count>,
}

/// The executions of an instruction in one space.
pub(super) struct Count {
    pub kind: MemoryAccess,
    pub executions: u64,
    pub cost: Cost,
    pub worst: Execution,
}

/// The first execution that is as far above its ideal as any.
pub(super) struct Execution {
    pub cluster: u64,
    pub origin: Origin,
    /// Where its first lane's bytes are.
    pub place: Place,
    pub cost: Cost,
    /// Kept only if it has bank conflicts.
    pub addresses: Option<Box<Addresses>>,
}

/// A [`SharedRequest`] that outlives the registers.
pub(super) struct Addresses {
    size: u64,
    shared: Lanes,
    source: Option<(Mask, Lanes)>,
}

impl Count {
    /// Adds later executions.
    pub fn merge(&mut self, later: Self) {
        self.executions += later.executions;
        self.cost += later.cost;
        if later.worst.cost.excess() > self.worst.cost.excess() {
            self.worst = later.worst;
        }
    }

    /// The worst request, if it has bank conflicts.
    pub fn conflicting_request(&self) -> Option<SharedRequest<'_>> {
        let Addresses { size, shared, source } = self.worst.addresses.as_deref()?;
        let request = |lanes, addresses| Request { lanes, size: *size, addresses };
        let source = source.as_ref().map(|(lanes, addresses)| request(*lanes, addresses));
        let shared = request(self.worst.origin.lanes, shared);
        Some(SharedRequest { kind: self.kind, shared, source })
    }
}

impl Tally {
    /// `cluster` is the linear index of the cluster that notes accesses in it, if any does.
    pub fn new(grid: &Grid, cluster: u64) -> Self {
        Self { is_on: grid.options.checks, cluster, counts: FxHashMap::default() }
    }

    /// Notes a load, store or atomic, given its addresses as the instruction writes them.
    #[inline]
    pub fn note_access(&mut self, instruction: &Instruction, origin: Origin, addresses: &Lanes) {
        if self.is_on
            && let Some((kind, space, size)) = request::describe(instruction)
            && space != ptx_dsl_ir::Space::Const
        {
            self.sort(
                origin,
                kind,
                memory_of(space),
                Request { lanes: origin.lanes, size, addresses },
            );
        }
    }

    /// Notes an `ldmatrix` or an `stmatrix`, given the lanes that name its rows.
    pub fn note_rows(
        &mut self,
        origin: Origin,
        direction: Direction,
        addresses: &Lanes,
        size: u64,
    ) {
        let kind = match direction {
            Direction::Read => MemoryAccess::MatrixLoad,
            Direction::Write => MemoryAccess::MatrixStore,
        };
        if self.is_on {
            let shared = Request { lanes: origin.lanes, size, addresses };
            self.note_shared(origin, SharedRequest { kind, shared, source: None });
        }
    }

    /// Notes a `cp.async`, given a piece for each lane.
    pub fn note_copy(&mut self, instruction: &Instruction, origin: Origin, pieces: &[Piece]) {
        let Some(first) = pieces.first().filter(|_| self.is_on) else { return };
        let (mut shared, mut global, mut reading) = ([0; WARP_SIZE], [0; WARP_SIZE], 0);
        for piece in pieces {
            let lane = usize::from(piece.lane);
            (shared[lane], global[lane]) = (piece.shared, piece.global);
            reading |= Mask::from(piece.bytes != 0) << lane;
        }
        let (kind, size) = (request::copy_kind(instruction), u64::from(first.bytes + first.zeros));
        let shared = Request { lanes: origin.lanes, size, addresses: &shared };
        let source = Request { lanes: reading, size, addresses: &global };
        self.note_shared(origin, SharedRequest { kind, shared, source: Some(source) });
        self.note_global(origin, kind, source);
    }

    /// Takes over what a block has noted.
    pub fn absorb(&mut self, cluster: &mut Self) {
        for (key, count) in cluster.counts.drain() {
            match self.counts.entry(key) {
                Entry::Occupied(mut total) => total.get_mut().merge(count),
                Entry::Vacant(total) => drop(total.insert(count)),
            }
        }
    }

    /// Sets the report's `banks`, and adds a warning for each line with conflicts.
    pub fn finish(self, grid: &Grid, report: &mut Report) {
        if self.is_on {
            let mut counts: Vec<_> = self.counts.into_iter().collect();
            counts.sort_unstable_by_key(|&(key, _)| key);
            summary::summarise(grid, counts.into_iter().map(|(_, count)| count), report);
        }
    }

    /// Notes each lane in the memory that it reaches.
    fn sort(&mut self, origin: Origin, kind: MemoryAccess, space: Option<Space>, request: Request) {
        let reaching = |wanted| {
            let lands =
                |lane: usize| Place::resolve(None, request.addresses[lane], 0).space == wanted;
            request.only(match space {
                Some(space) if space == wanted => request.lanes,
                Some(_) => 0,
                None => lanes::select(lands),
            })
        };
        self.note_shared(
            origin,
            SharedRequest { kind, shared: reaching(Space::Shared), source: None },
        );
        self.note_global(origin, kind, reaching(Space::Global));
    }

    #[inline]
    fn note_shared(&mut self, origin: Origin, request: SharedRequest) {
        let SharedRequest { kind, shared, source } = request;
        if shared.lanes == 0 {
            return;
        }
        let (origin, cost) = (Origin { lanes: shared.lanes, ..origin }, rule::wavefronts(request));
        let place = Place::resolve(Some(Space::Shared), shared.first(), 0);
        if let Some(worst) = self.add(origin, kind, place, cost).filter(|_| cost.excess() > 0) {
            let source = source.map(|source| (source.lanes, *source.addresses));
            let addresses = Addresses { size: shared.size, shared: *shared.addresses, source };
            worst.addresses = Some(Box::new(addresses));
        }
    }

    #[inline]
    fn note_global(&mut self, origin: Origin, kind: MemoryAccess, request: Request) {
        if request.lanes != 0 {
            let origin = Origin { lanes: request.lanes, ..origin };
            self.add(origin, kind, Place::global(request.first()), rule::sectors(request));
        }
    }

    /// Counts an execution, and returns it if it is the worst so far.
    #[inline]
    fn add(
        &mut self,
        origin: Origin,
        kind: MemoryAccess,
        place: Place,
        cost: Cost,
    ) -> Option<&mut Execution> {
        let this = || Execution { cluster: self.cluster, origin, place, cost, addresses: None };
        let none = || Count { kind, executions: 0, cost: Cost::default(), worst: this() };
        let count =
            self.counts.entry((origin.pc, place.space == Space::Shared)).or_insert_with(none);
        count.executions += 1;
        count.cost += cost;
        (count.executions == 1 || cost.excess() > count.worst.cost.excess()).then(|| {
            count.worst = this();
            &mut count.worst
        })
    }
}
