//! Loads, stores and atomics.

use ptx_ir::{AtomicOp, Cache, Semantics, Type, Vector};

use super::{Executor, Flow, Outcome, Step, Turn};
use crate::Fault;
use crate::lanes::{self, ALL_LANES, Lanes, Mask, WARP_SIZE};
use crate::memory::{Direction, Place, Space, check_alignment};
use crate::program::{Value, memory_of};
use crate::stop::Stop;
use crate::warp::{Poll, Sight, Watch};

/// The widest access of one lane.
const MAX_BYTES: usize = 16;

/// The bytes that a warp moves, lane after lane.
type Staging = [u8; MAX_BYTES * WARP_SIZE];

/// Whether a load is meant to see what other threads write meanwhile.
pub(super) fn is_poll(semantics: Option<Semantics>, cache: Option<Cache>) -> bool {
    !matches!(semantics, None | Some(Semantics::Weak)) || cache == Some(Cache::Cv)
}

/// The addresses of one instruction, each of `size` bytes.
struct Footprint {
    space: Option<Space>,
    addresses: Lanes,
    size: usize,
    warp: usize,
}

/// Neighbouring lanes that access neighbouring bytes.
struct Run {
    place: Place,
    lanes: std::ops::Range<usize>,
}

impl Footprint {
    #[inline]
    fn place(&self, lane: usize) -> Place {
        Place::resolve(self.space, self.addresses[lane], lanes::thread_of(self.warp, lane))
    }

    /// Cuts an access into runs. A coalesced one is a single run.
    #[inline]
    fn runs(&self, mut lanes: Mask) -> impl Iterator<Item = Run> {
        let (addresses, size) = (&self.addresses, self.size as u64);
        let gap = move |lane: usize| addresses[lane].wrapping_sub(addresses[lane - 1]) ^ size;
        let is_coalesced = lanes == ALL_LANES && (1..WARP_SIZE).fold(0, |all, l| all | gap(l)) == 0;
        std::iter::from_fn(move || {
            let start = (lanes != 0).then(|| lanes::first(lanes))?;
            let place = self.place(start);
            let breaks = |&lane: &usize| !lanes::contains(lanes, lane) || gap(lane) != 0;
            let end = match place.space {
                Space::Local => start + 1,
                _ if is_coalesced => WARP_SIZE,
                _ => (start + 1..WARP_SIZE).find(breaks).unwrap_or(WARP_SIZE),
            };
            lanes &= ALL_LANES.unbounded_shl(end as u32);
            Some(Run { place, lanes: start..end })
        })
    }
}

impl<'a> Executor<'_, 'a, '_> {
    pub(super) fn load(
        &mut self,
        step: Step<'a>,
        space: ptx_ir::Space,
        vector: Option<Vector>,
        ty: Type,
        is_poll: bool,
    ) -> Outcome {
        let (instruction, lanes) = (step.instruction, step.origin.lanes);
        let element = ty.bytes() as usize;
        let size = element * usize::from(Vector::count(vector));
        let is_fixed = matches!(instruction.sources[0].value, Value::Constant(_));
        if is_fixed && !is_poll && memory_of(space).is_some_and(|space| space != Space::Local) {
            return self.load_uniform(step, space, ty, size);
        }
        let footprint = self.footprint(step, space, size);
        if is_poll && self.must_defer(&footprint, lanes) {
            return Ok(Flow::Defer);
        }

        let mut staging: Staging = [0; _];
        for run in footprint.runs(lanes) {
            let bytes = &mut staging[run.lanes.start * size..run.lanes.end * size];
            check_alignment(run.place.access(size as u64, Direction::Read), size as u64)
                .and_then(|()| self.place.memory.read(run.place, bytes))
                .map_err(|fault| self.blame(step, &footprint, run, Direction::Read, fault))?;
        }
        for (index, &register) in instruction.results.iter().enumerate() {
            let values = match element {
                1 => gather::<1>(&staging[index..], size),
                2 => gather::<2>(&staging[2 * index..], size),
                4 => gather::<4>(&staging[4 * index..], size),
                _ => gather::<8>(&staging[8 * index..], size),
            };
            if ty.is_signed() && instruction.result_mask != ty.mask() {
                let extended = |lane: usize| ty.extend(values[lane]) & instruction.result_mask;
                self.warp.registers.write(register, lanes, extended);
            } else {
                self.warp.registers.copy(register, lanes, &values);
            }
        }
        Ok(if is_poll { self.watch_loaded(step, &footprint, &staging) } else { Flow::Next })
    }

    /// Loads from one address for all lanes, as for a parameter.
    fn load_uniform(&mut self, step: Step, space: ptx_ir::Space, ty: Type, size: usize) -> Outcome {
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

    pub(super) fn store(
        &mut self,
        step: Step,
        space: ptx_ir::Space,
        vector: Option<Vector>,
        ty: Type,
    ) -> Result<(), Stop> {
        let count = usize::from(Vector::count(vector));
        let size = ty.bytes() as usize * count;
        let mut staging: Staging = [0; _];
        for index in 0..count {
            let values = self.source(step, 1 + index);
            match ty.bytes() {
                1 => scatter::<1>(values, &mut staging[index..], size),
                2 => scatter::<2>(values, &mut staging[2 * index..], size),
                4 => scatter::<4>(values, &mut staging[4 * index..], size),
                _ => scatter::<8>(values, &mut staging[8 * index..], size),
            }
        }
        let footprint = self.footprint(step, space, size);
        for run in footprint.runs(step.origin.lanes) {
            let bytes = &staging[run.lanes.start * size..run.lanes.end * size];
            check_alignment(run.place.access(size as u64, Direction::Write), size as u64)
                .and_then(|()| self.place.memory.write(run.place, bytes))
                .map_err(|fault| self.blame(step, &footprint, run, Direction::Write, fault))?;
        }
        Ok(())
    }

    pub(super) fn atomic(
        &mut self,
        step: Step<'a>,
        space: ptx_ir::Space,
        operation: AtomicOp,
        ty: Type,
    ) -> Outcome {
        let size = ty.bytes() as usize;
        let footprint = self.footprint(step, space, size);
        if self.must_defer(&footprint, step.origin.lanes) {
            return Ok(Flow::Defer);
        }
        let mut poll = Poll::default();
        self.each_lane(step, |this, step| {
            let (pc, lanes) = (step.origin.pc, step.origin.lanes);
            let place = footprint.place(lanes::first(lanes));
            let access = place.access(size as u64, Direction::Write);
            let reached = match place.space {
                Space::Global => ptx_ir::Space::Global,
                Space::Shared => ptx_ir::Space::Shared,
                Space::Local | Space::Param => {
                    let rule = "atomics work on global and shared memory only";
                    return Err(Fault::WrongSpace { access, rule });
                }
            };
            check_alignment(access, size as u64)?;
            let (b, c) =
                (this.scalar(step, 1), this.scalar(step, step.instruction.sources.len() - 1));
            let old = this.place.memory.read_value(place, size)?;
            let new = ptx_ir::atomic_update(operation, ty, reached, old, b, c)
                .ok_or_else(|| Fault::Unmodelled(format!("an atomic `{operation}.{ty}`")))?;
            this.place.memory.write(place, &new.to_le_bytes()[..size])?;
            this.set_result(step, 0, old);
            if new != old {
                this.warp.spin.note_effect(lanes);
            } else if !step.instruction.results.is_empty() {
                // An attempt to take a lock that is held is a poll like any other.
                let sight = Sight::Memory { place, size, value: old };
                poll.add(Watch { pc, lanes, sight, failed: true });
            }
            Ok(())
        })?;
        Ok(self.finish_poll(step, &poll))
    }

    #[inline]
    fn footprint(&self, step: Step, space: ptx_ir::Space, size: usize) -> Footprint {
        let offset = step.instruction.sources[0].offset.into();
        let bases = self.source(step, 0);
        let addresses = std::array::from_fn(|lane| bases[lane].wrapping_add_signed(offset));
        Footprint { space: memory_of(space), addresses, size, warp: self.warp.index }
    }

    /// Whether a strong read has to wait until no other block is running.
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

/// Reads an element of `N` bytes for each lane.
#[inline]
fn gather<const N: usize>(bytes: &[u8], stride: usize) -> Lanes {
    let widen = |element: &[u8]| {
        let mut wide = [0; 8];
        wide[..N].copy_from_slice(&element[..N]);
        u64::from_le_bytes(wide)
    };
    if stride == N {
        // With the stride and the bounds known, this vectorises.
        let bytes = &bytes[..N * WARP_SIZE];
        std::array::from_fn(|lane| widen(&bytes[lane * N..]))
    } else {
        std::array::from_fn(|lane| widen(&bytes[lane * stride..]))
    }
}

/// Writes the low `N` bytes of each lane.
#[inline]
fn scatter<const N: usize>(values: &Lanes, bytes: &mut [u8], stride: usize) {
    let put = |(element, value): (&mut [u8], &u64)| {
        element[..N].copy_from_slice(&value.to_le_bytes()[..N]);
    };
    if stride == N {
        bytes[..N * WARP_SIZE].chunks_exact_mut(N).zip(values).for_each(put);
    } else {
        bytes.chunks_mut(stride).zip(values).for_each(put);
    }
}
