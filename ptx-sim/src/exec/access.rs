//! Loads, stores and atomics.
//!
//! Most loads, and most stores to shared memory, work in place on the span that they touch. The
//! rest, and every access that faults, go run by run through a staging buffer.

use ptx_dsl_ir::{AtomicOp, Op, Type, Vector};

use super::footprint::{Footprint, Run, gather, scatter};
use super::{Executor, Flow, Outcome, Step, Turn, unmodelled};
use crate::check::{Lanewise, Manner};
use crate::lanes::{self, Mask, WARP_SIZE};
use crate::memory::{Direction, Place, Space, check_alignment};
use crate::program::{Value, memory_of};
use crate::report::Fault;
use crate::stop::{Origin, Stop};
use crate::warp::{Poll, Registers, Sight, Watch};

/// The widest access of one lane.
const MAX_BYTES: usize = 16;

/// The bytes that a warp moves, lane after lane.
type Staging = [u8; MAX_BYTES * WARP_SIZE];

impl<'a> Executor<'_, 'a, '_> {
    pub(super) fn access(&mut self, step: Step<'a>, op: Op, manner: Manner) -> Outcome {
        let (space, vector, ty) = match op {
            Op::Ld { space, vector, ty, .. } | Op::St { space, vector, ty, .. } => {
                (space, vector, ty)
            }
            Op::Atom { space, ty, .. } | Op::Red { space, ty, .. } => (space, None, ty),
            Op::AtomVector { space, vector, ty, .. } | Op::RedVector { space, vector, ty, .. } => {
                (space, Some(vector), ty)
            }
            _ => return Err(step.origin.fault(unmodelled(op))),
        };
        let size = ty.bytes() as usize * usize::from(Vector::count(vector));
        let is_constant = matches!(space, ptx_dsl_ir::Space::Param | ptx_dsl_ir::Space::Const);
        let is_fixed = matches!(step.instruction.sources[0].value, Value::Constant(_));
        if is_constant && is_fixed && matches!(op, Op::Ld { .. }) {
            return self.load_uniform(step, space, ty, size);
        }
        let footprint = self.footprint(step, space, size);
        if space == ptx_dsl_ir::Space::Shared && self.place.registers.len() > 1 {
            self.each_lane(step, |this, step| this.place_of(step, 0, space).map(drop))?;
        }
        if manner.is_strong() && self.must_defer(&footprint, step.origin.lanes) {
            return Ok(Flow::Defer);
        }
        self.place.banks.note_access(step.instruction, step.origin, &footprint.addresses);
        let mut stored = None;
        let flow = match op {
            Op::Atom { operation, .. }
            | Op::Red { operation, .. }
            | Op::AtomVector { operation, .. }
            | Op::RedVector { operation, .. } => self.atomic(step, &footprint, operation, ty)?,
            Op::St { .. } => {
                let staging = stored.insert([0; _]);
                self.with_effect(step, |this| this.store(step, &footprint, ty, staging))?
            }
            _ => self.load(step, &footprint, ty, manner.is_strong())?,
        };
        if let Some(checker) = self.place.checker.as_mut().filter(|_| !is_constant) {
            let stored = stored.as_ref().map(|staging| &staging[..]);
            footprint.by_space(step.origin.lanes, |space, lanes, addresses| {
                let origin = Origin { lanes, ..step.origin };
                checker.access(Lanewise { origin, space, addresses, size, stored }, manner);
            });
        }
        Ok(flow)
    }

    #[inline]
    fn load(&mut self, step: Step, footprint: &Footprint, ty: Type, is_poll: bool) -> Outcome {
        if !is_poll
            && let Some(span) = footprint.span()
            && let Some(bytes) = self.place.memory.borrow(span.place, span.bytes)
        {
            let offset = |lane: usize| footprint.addresses[lane].wrapping_sub(span.start) as usize;
            set_loaded(&mut self.warp.registers, step, ty, bytes, offset);
            return Ok(Flow::Next);
        }

        let (mut staging, size): (Staging, _) = ([0; _], footprint.size);
        for run in footprint.runs(step.origin.lanes) {
            let bytes = &mut staging[run.lanes.start * size..run.lanes.end * size];
            check_alignment(run.place.access(size as u64, Direction::Read), size as u64)
                .and_then(|()| self.place.memory.read(run.place, bytes))
                .map_err(|fault| self.blame(step, footprint, run, Direction::Read, fault))?;
        }
        set_loaded(&mut self.warp.registers, step, ty, &staging, |lane| lane * size);
        Ok(if is_poll { self.watch_loaded(step, footprint, &staging) } else { Flow::Next })
    }

    /// Loads a parameter or a constant, from one address for all lanes.
    fn load_uniform(
        &mut self,
        step: Step,
        space: ptx_dsl_ir::Space,
        ty: Type,
        size: usize,
    ) -> Outcome {
        let place = Place::resolve(memory_of(space), self.scalar(step, 0), step.origin.thread());
        let mut bytes = [0; MAX_BYTES];
        check_alignment(place.access(size as u64, Direction::Read), size as u64)
            .and_then(|()| self.place.memory.read(place, &mut bytes[..size]))
            .map_err(|fault| step.origin.fault(fault))?;
        for index in 0..step.instruction.results.len() {
            let bits = u128::from_le_bytes(bytes) >> (index as u32 * ty.bits());
            self.set_result(step, index, ty.extend(bits as u64) & step.instruction.result_mask);
        }
        Ok(Flow::Next)
    }

    fn watch_loaded(&mut self, step: Step, footprint: &Footprint, staging: &Staging) -> Flow {
        let mut poll = Poll::default();
        for lane in lanes::each(step.origin.lanes) {
            let loaded = &staging[lane * footprint.size..][..footprint.size];
            for (offset, word) in (0..).step_by(8).zip(loaded.chunks(8)) {
                let value = word.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
                let (place, size) = (footprint.place(lane).offset(offset), word.len());
                let sight = Sight::Memory { place, size, value };
                poll.add(Watch { pc: step.origin.pc, lanes: 1 << lane, sight, failed: true });
            }
        }
        self.finish_poll(step, &poll)
    }

    /// Leaves the lanes' values in `staging`.
    #[inline]
    fn store(
        &mut self,
        step: Step,
        footprint: &Footprint,
        ty: Type,
        staging: &mut Staging,
    ) -> Result<(), Stop> {
        let (element, size, registers) =
            (ty.bytes() as usize, footprint.size, &self.warp.registers);
        put_stored(registers, step, [element, size], staging, |lane| lane * size);
        if footprint.space != Some(Space::Global)
            && let Some(span) = footprint.span()
            && let Some(bytes) = self.place.memory.borrow_shared_mut(span.place, span.bytes)
        {
            let offset = |lane: usize| footprint.addresses[lane].wrapping_sub(span.start) as usize;
            put_stored(registers, step, [element, size], bytes, offset);
            return Ok(());
        }
        for run in footprint.runs(step.origin.lanes) {
            let bytes = &staging[run.lanes.start * size..run.lanes.end * size];
            check_alignment(run.place.access(size as u64, Direction::Write), size as u64)
                .and_then(|()| self.place.memory.write(run.place, bytes))
                .map_err(|fault| self.blame(step, footprint, run, Direction::Write, fault))?;
        }
        Ok(())
    }

    fn atomic(
        &mut self,
        step: Step<'a>,
        footprint: &Footprint,
        operation: AtomicOp,
        ty: Type,
    ) -> Outcome {
        let (size, element) = (footprint.size, ty.bytes() as usize);
        let mut poll = Poll::default();
        self.each_lane(step, |this, step| {
            let (pc, lanes) = (step.origin.pc, step.origin.lanes);
            let place = footprint.place(lanes::first(lanes));
            let access = place.access(size as u64, Direction::Write);
            let reached = match place.space {
                Space::Global => ptx_dsl_ir::Space::Global,
                Space::Shared if size > element => {
                    let rule = "atomics on vectors work on global memory only";
                    return Err(Fault::WrongSpace { access, rule });
                }
                Space::Shared => ptx_dsl_ir::Space::Shared,
                Space::Local | Space::Param => {
                    let rule = "atomics work on global and shared memory only";
                    return Err(Fault::WrongSpace { access, rule });
                }
            };
            check_alignment(access, size as u64)?;
            for (index, offset) in (0..size).step_by(element).enumerate() {
                let (place, size) = (place.offset(offset as u64), element);
                let last = step.instruction.sources.len() - 1;
                let (b, c) = (this.scalar(step, 1 + index), this.scalar(step, last));
                let old = this.place.memory.read_value(place, size)?;
                let new = ptx_dsl_ir::atomic_update(operation, ty, reached, old, b, c)
                    .ok_or_else(|| Fault::Unmodelled(format!("an atomic `{operation}.{ty}`")))?;
                this.place.memory.write(place, &new.to_le_bytes()[..size])?;
                this.set_result(step, index, old);
                if new != old {
                    this.warp.spin.note_effect(lanes);
                } else if !step.instruction.results.is_empty() {
                    // An attempt to take a lock that is held is a poll like any other.
                    let sight = Sight::Memory { place, size, value: old };
                    poll.add(Watch { pc, lanes, sight, failed: true });
                }
            }
            Ok(())
        })?;
        Ok(self.finish_poll(step, &poll))
    }

    #[inline]
    fn footprint(&self, step: Step, space: ptx_dsl_ir::Space, size: usize) -> Footprint {
        let offset = step.instruction.sources[0].offset.into();
        let mut addresses = *self.source(step, 0);
        addresses.iter_mut().for_each(|address| *address = address.wrapping_add_signed(offset));
        let active = addresses[lanes::first(step.origin.lanes)];
        lanes::each(!step.origin.lanes).for_each(|idle| addresses[idle] = active);
        Footprint { space: memory_of(space), addresses, size, warp: self.warp.index }
    }

    /// Whether a strong access has to wait until no other block is running.
    fn must_defer(&mut self, footprint: &Footprint, lanes: Mask) -> bool {
        let is_global = lanes::each(lanes).any(|lane| footprint.place(lane).space == Space::Global);
        self.communicates |= is_global;
        is_global && self.turn == Turn::Parallel
    }

    /// Narrows the fault of a run down to its first guilty lane.
    #[cold]
    fn blame(
        &self,
        step: Step,
        footprint: &Footprint,
        run: Run,
        direction: Direction,
        fault: Fault,
    ) -> Stop {
        let size = footprint.size as u64;
        let own_fault = |lane| {
            let place = footprint.place(lane);
            let checked = check_alignment(place.access(size, direction), size)
                .and_then(|()| self.place.memory.check(place, size, direction));
            Some((lane, checked.err()?))
        };
        let first = run.lanes.start;
        let (lane, fault) = { run.lanes }.find_map(own_fault).unwrap_or((first, fault));
        step.origin.lane(lane).fault(fault)
    }
}

/// Sets a load's results from `bytes`, in which each lane's vector is at `offset(lane)`.
#[inline]
fn set_loaded(
    registers: &mut Registers,
    step: Step,
    ty: Type,
    bytes: &[u8],
    offset: impl Fn(usize) -> usize,
) {
    let (mut values, mask) = ([0; WARP_SIZE], step.instruction.result_mask);
    for (index, &register) in step.instruction.results.iter().enumerate() {
        gather(&bytes[index * ty.bytes() as usize..], ty.bytes(), &offset, &mut values);
        if ty.is_signed() && mask != ty.mask() {
            values = values.map(|value| ty.extend(value) & mask);
        }
        registers.copy(register, step.origin.lanes, &values);
    }
}

/// Puts a store's values in `bytes`, with each lane's vector at `offset(lane)`.
#[inline]
fn put_stored(
    registers: &Registers,
    step: Step,
    [ty_bytes, size]: [usize; 2],
    bytes: &mut [u8],
    offset: impl Fn(usize) -> usize,
) {
    for (start, &source) in (0..size).step_by(ty_bytes).zip(&step.instruction.sources[1..]) {
        let values = registers.read(source);
        scatter(&mut bytes[start..], ty_bytes as u32, &offset, values, step.origin.lanes);
    }
}
