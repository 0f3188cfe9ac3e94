//! Adds up the costs of each memory instruction while a kernel runs.

use rustc_hash::FxHashMap;

use super::request::{self, Operation, Request};
use super::rule::{self, Cost};
use super::{BankReport, SharedInstruction};
use crate::Report;
use crate::agents::Piece;
use crate::lanes::{self, Lanes, WARP_SIZE};
use crate::memory::{Place, Space};
use crate::program::{Instruction, memory_of};
use crate::schedule::Grid;
use crate::stop::Origin;

/// The costs of one block since its last commit, or of a launch.
pub(crate) struct Tally {
    is_on: bool,
    /// Executions and costs by instruction, and by whether they are in shared memory.
    counts: FxHashMap<(usize, bool), (u64, Cost)>,
}

impl Tally {
    /// `block` is the linear index of the block that notes accesses in it, if any does.
    pub fn new(grid: &Grid, _block: u64) -> Self {
        Self { is_on: grid.options.checks, counts: FxHashMap::default() }
    }

    /// Notes a load, store or atomic, given its addresses as the instruction writes them.
    #[inline]
    pub fn note_access(&mut self, instruction: &Instruction, origin: Origin, addresses: &Lanes) {
        use ptx_ir::Space::{Const, Local, Param};
        let Some((operation, space, size)) = request::describe(instruction) else { return };
        if !self.is_on || matches!(space, Const | Local | Param) {
            return;
        }
        for reached in [Space::Shared, Space::Global] {
            let lands = |lane| Place::resolve(None, addresses[lane], 0).space == reached;
            let lanes = match memory_of(space) {
                Some(space) if space == reached => origin.lanes,
                Some(_) => 0,
                None => origin.lanes & lanes::select(lands),
            };
            self.note(origin.pc, reached, operation, Request { lanes, size, addresses });
        }
    }

    /// Notes a `cp.async`, given a piece for each lane.
    pub fn note_copy(&mut self, instruction: &Instruction, origin: Origin, pieces: &[Piece]) {
        let Some(first) = pieces.first().filter(|_| self.is_on) else { return };
        let (mut shared, mut global) = ([0; WARP_SIZE], [0; WARP_SIZE]);
        for piece in pieces {
            shared[usize::from(piece.lane)] = piece.shared;
            global[usize::from(piece.lane)] = piece.global;
        }
        let (operation, size) = (request::copy_operation(instruction), first.bytes + first.zeros);
        for (space, addresses) in [(Space::Shared, &shared), (Space::Global, &global)] {
            let request = Request { lanes: origin.lanes, size: size.into(), addresses };
            self.note(origin.pc, space, operation, request);
        }
    }

    fn note(&mut self, pc: usize, space: Space, operation: Operation, request: Request) {
        if request.lanes != 0 && request.first().is_multiple_of(request.size) {
            let is_shared = space == Space::Shared;
            let (executions, cost) = self.counts.entry((pc, is_shared)).or_default();
            *executions += 1;
            *cost += if is_shared {
                rule::wavefronts(operation, request)
            } else {
                rule::sectors(request)
            };
        }
    }

    /// Takes over what a block has noted.
    pub fn absorb(&mut self, block: &mut Self) {
        for (key, (executions, cost)) in block.counts.drain() {
            let total = self.counts.entry(key).or_default();
            total.0 += executions;
            total.1 += cost;
        }
    }

    /// Sets the report's `banks`.
    pub fn finish(self, grid: &Grid, report: &mut Report) {
        let mut shared: Vec<_> = self.counts.into_iter().filter(|(key, _)| key.1).collect();
        shared.sort_unstable_by_key(|&(key, _)| key);
        let instruction = |((pc, _), (executions, cost)): ((usize, bool), (u64, Cost))| {
            let (line, ideal) = (grid.kernel.code[pc].line, cost.ideal);
            SharedInstruction { line, executions, wavefronts: ideal + cost.excess(), ideal }
        };
        report.banks = BankReport(shared.into_iter().map(instruction).collect());
    }
}
