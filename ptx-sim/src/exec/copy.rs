//! Issues asynchronous copies, and commits and waits for their groups.

use ptx_dsl_ir::Op;
use smallvec::smallvec;

use super::mbarrier::live_operand;
use super::{Executor, Step};
use crate::agents::{GroupKind, Piece, Stage, Transfer};
use crate::lanes;
use crate::memory::{Direction, Place, Reduction, check_alignment};
use crate::program::Action;
use crate::report::Fault;
use crate::stop::Stop;

/// What the addresses and the size of a bulk copy are multiples of.
pub(super) const BULK_ALIGNMENT: u64 = 16;

impl<'a> Executor<'_, 'a, '_> {
    pub(super) fn cp_async(&mut self, step: Step<'a>, has_predicate: bool) -> Result<(), Stop> {
        let has_hint =
            matches!(step.instruction.action, Action::Op(Op::CpAsync { hint: true, .. }));
        let has_size = step.instruction.sources.len() > 3 + usize::from(has_hint);
        let mut transfer = Transfer::default();
        transfer.pieces.reserve(step.origin.lanes.count_ones() as usize);
        self.each_lane(step, |this, step| {
            let size = this.scalar(step, 2);
            let read = match (has_predicate, has_size) {
                (true, _) => size * (1 - this.scalar(step, 3)),
                (false, true) => this.scalar(step, 3),
                (false, false) => size,
            };
            if read > size {
                let problem = format!("it reads {read} bytes, more than the {size} that it copies");
                return Err(Fault::InvalidCopy(problem));
            }
            let piece = Piece { zeros: (size - read) as u32, ..this.piece(step, [0, 1], read)? };
            check_piece_alignment(&piece, Direction::Write, size)?;
            transfer.check_piece(&piece, &this.place.memory, Direction::Write)?;
            transfer.pieces.push(piece);
            Ok(())
        })?;
        self.place.banks.note_copy(step.instruction, step.origin, &transfer.pieces);
        self.check(|checker| checker.copy(step.origin, &transfer));
        self.place.agents.issue_grouped(step.origin, GroupKind::CpAsync, transfer);
        Ok(())
    }

    pub(super) fn commit_group(&mut self, step: Step, kind: GroupKind) -> Result<(), Stop> {
        self.check(|checker| checker.commit_group(step.origin, kind));
        self.place.agents.commit_group(step.origin, kind);
        Ok(())
    }

    /// Waits for all but as many groups as the operand says, or for all if there is none.
    pub(super) fn wait_group(
        &mut self,
        step: Step,
        kind: GroupKind,
        stage: Stage,
    ) -> Result<(), Stop> {
        let newest = if step.instruction.sources.is_empty() { 0 } else { self.scalar(step, 0) };
        self.check(|checker| checker.wait_groups(step.origin, kind, newest as usize, stage));
        let place = &mut *self.place;
        place.agents.wait_groups(step.origin, kind, newest as u32, stage, &mut place.memory)
    }

    pub(super) fn bulk_load(&self, step: Step) -> Result<Transfer, Fault> {
        self.bulk_transfer(step, [0, 1], Direction::Write)
    }

    /// Starts each lane's bulk or tensor store. CUTLASS has a whole warp issue one store, whose
    /// copies write the same values, so only the first counts as a write.
    pub(super) fn issue_stores(&mut self, step: Step<'a>, op: Op) -> Result<(), Stop> {
        let (first, sources) = (lanes::first(step.origin.lanes), 0..step.instruction.sources.len());
        self.each_lane(step, |this, step| {
            let mut store = match op {
                Op::BulkStore { .. } => this.bulk_transfer(step, [1, 0], Direction::Read)?,
                Op::BulkReduce { operation, ty, .. } => Transfer {
                    reduction: Some(Reduction::new(operation, ty)),
                    ..this.bulk_transfer(step, [1, 0], Direction::Read)?
                },
                _ => this.tensor_transfer(step, op)?,
            };
            let lane = lanes::first(step.origin.lanes);
            let is_shared =
                |index| this.source(step, index)[lane] == this.source(step, index)[first];
            store.is_repeat =
                lane != first && store.reduction.is_none() && sources.clone().all(is_shared);
            this.check(|checker| checker.bulk_store(step.origin, &store));
            this.place.agents.issue_grouped(step.origin, GroupKind::Bulk, store);
            Ok(())
        })
    }

    /// Moves nothing, but has the rules of a load.
    pub(super) fn bulk_prefetch(&mut self, step: Step) -> Result<(), Fault> {
        let (from, bytes) = (Place::global(self.scalar(step, 0)), self.bulk_size(step, 1)?);
        check_alignment(from.access(bytes, Direction::Read), BULK_ALIGNMENT)?;
        if bytes == 0 { Ok(()) } else { self.place.memory.check(from, bytes, Direction::Read) }
    }

    fn bulk_transfer(
        &self,
        step: Step,
        sources: [usize; 2],
        on_shared: Direction,
    ) -> Result<Transfer, Fault> {
        let piece = self.piece(step, sources, self.bulk_size(step, 2)?)?;
        check_piece_alignment(&piece, on_shared, BULK_ALIGNMENT)?;
        let transfer = Transfer { pieces: smallvec![piece], ..Transfer::default() };
        transfer.check(&self.place.memory, on_shared).map(|()| transfer)
    }

    /// `shared` and `global` are indices of sources.
    fn piece(&self, step: Step, [shared, global]: [usize; 2], bytes: u64) -> Result<Piece, Fault> {
        Ok(Piece {
            lane: lanes::first(step.origin.lanes) as u8,
            shared: self.shared_place(step, shared)?.address,
            global: self.scalar(step, global),
            bytes: bytes as u32,
            zeros: 0,
        })
    }

    pub(super) fn bulk_size(&self, step: Step, source: usize) -> Result<u64, Fault> {
        let size = self.scalar(step, source);
        if !size.is_multiple_of(BULK_ALIGNMENT) {
            let problem = format!("its size is {size} bytes, not a multiple of {BULK_ALIGNMENT}");
            return Err(Fault::InvalidCopy(problem));
        }
        Ok(size)
    }

    /// Only the destination of a bulk load can be in another block.
    pub(super) fn shared_place(&self, step: Step, index: usize) -> Result<Place, Fault> {
        let space = match step.instruction.action {
            Action::Op(op) => live_operand(op).map(|(_, space)| space),
            _ => None,
        };
        self.place_of(step, index, space.unwrap_or(ptx_dsl_ir::Space::Shared))
    }
}

fn check_piece_alignment(piece: &Piece, on_shared: Direction, alignment: u64) -> Result<(), Fault> {
    let bytes = u64::from(piece.bytes);
    let shared = Place::shared(piece.shared).access(bytes + u64::from(piece.zeros), on_shared);
    check_alignment(shared, alignment)?;
    if bytes == 0 {
        return Ok(());
    }
    check_alignment(Place::global(piece.global).access(bytes, on_shared.opposite()), alignment)
}
