//! Code that runs on after a check, without a branch for it.
//!
//! After a failure a thread may compute with nonsense, but it touches memory only under a predicate
//! that says that all has gone well so far, or where it is known to read inside a buffer.

use super::*;
use ptx_dsl_ir::{Compare, Space, Vector};
use rustc_hash::FxHashSet;

/// How many additions deep the start of a buffer is looked for in an address.
const DEPTH: u32 = 4;

/// A slice that the kernel is given.
#[derive(Clone, Copy)]
pub(crate) struct Buffer {
    /// In global space, and aligned for its elements.
    pub start: Value,
    pub length: ParameterId,
    pub element_bytes: u64,
}

/// A load that seems to read from a buffer.
pub(crate) struct BufferLoad {
    buffer: Buffer,
    offset: i32,
}

impl Function {
    /// `None` too for a load that needs more alignment than the elements have.
    pub fn buffer_load(&self, id: InstructionId) -> Option<BufferLoad> {
        let instruction = &self.instructions[id];
        let (Kind::Op(Op::Ld { space: Space::Global, vector, ty, .. }), Effect::Load) =
            (instruction.kind, instruction.effect)
        else {
            return None;
        };
        let buffer = self.buffer_under(instruction.args[0], DEPTH)?;
        let bytes = ty.bytes() * Vector::count(vector) as u32;
        let offset = instruction.offsets.first().map_or(0, |&(_, offset)| offset);
        let is_aligned = bytes.ilog2() <= self.values[buffer.start].facts.zeros
            && buffer.element_bytes % u64::from(bytes) == 0;
        is_aligned.then_some(BufferLoad { buffer, offset })
    }

    fn buffer_under(&self, address: Value, depth: u32) -> Option<Buffer> {
        let known = self.buffers.iter().find(|buffer| buffer.start == address).copied();
        known.or_else(|| {
            let sum = self.as_binary(address).filter(|sum| sum.kind == Arithmetic::Add)?;
            self.buffer_under(sum.left, depth.checked_sub(1)?)
        })
    }
}

impl BufferLoad {
    /// How many bytes into the buffer the load would read, given this address.
    pub fn distance(&self, folder: &mut Folder<'_>, address: Value) -> Value {
        let distance = folder.binary(Arithmetic::Sub, false, address, self.buffer.start);
        folder.with_constant(Arithmetic::Add, distance, i64::from(self.offset) as u64)
    }

    /// The distance and the buffer's size are multiples of the load's, so its first byte decides.
    pub fn is_inside(&self, folder: &mut Folder<'_>, distance: Value) -> Value {
        let parameter = folder.function.parameter_address(self.buffer.length);
        let length = folder.op(Op::ld(Space::Param, Type::U64), &[parameter], Class::B64);
        let size = folder.with_constant(Arithmetic::Mul, length, self.buffer.element_bytes);
        folder.compare(Compare::Lt, distance, size)
    }
}

/// What a value is if a check has failed without being tested yet.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Spoiled {
    /// Computed with zeros in place of loads, by operations that zeros cannot make overflow.
    Zeroed,
    Arbitrary,
}

/// Appends instructions that may follow a failure.
pub(crate) struct Guard {
    /// Whether every check so far has passed.
    pub ok: Value,
    spoiled: FxHashMap<Value, Spoiled>,
    /// The values that must wait for memory.
    slow: FxHashSet<Value>,
    ok_is_slow: bool,
}

impl Guard {
    /// `code` is what will be appended, and what comes just before it.
    pub fn new(function: &Function, ok: Value, code: &[InstructionId]) -> Self {
        let mut slow = FxHashSet::default();
        for instruction in code.iter().map(|&id| &function.instructions[id]) {
            if instruction.effect == Effect::Load || instruction.uses().any(|v| slow.contains(&v)) {
                slow.extend(instruction.results.iter().copied());
            }
        }
        Self { ok, spoiled: FxHashMap::default(), slow, ok_is_slow: false }
    }

    pub fn append(&mut self, folder: &mut Folder<'_>, id: InstructionId) {
        let instruction = folder.function.instructions[id].clone();
        folder.location = instruction.location;
        let Kind::Op(op) = instruction.kind else {
            self.ok_is_slow |= self.slow.contains(&instruction.args[0]);
            self.ok = folder.binary(Arithmetic::And, false, self.ok, instruction.args[0]);
            return folder.function.name(self.ok, "ok");
        };
        let inherited = instruction.uses().filter_map(|arg| self.spoiled.get(&arg)).max().copied();
        let spoiled = match op {
            _ if instruction.cannot_fault => inherited,
            _ if instruction.effect != Effect::Pure => {
                let allowed = self.allows(folder, id);
                folder.restrict(id, allowed);
                Some(Spoiled::Zeroed)
            }
            Op::Div { .. } | Op::Rem { .. } => Some(Spoiled::Arbitrary),
            Op::Add { .. } | Op::Mul { .. } | Op::Cvt { .. } => inherited,
            _ => inherited.map(|_| Spoiled::Arbitrary),
        };
        // The simulator would report an overflow that only follows from the real failure.
        if spoiled == Some(Spoiled::Arbitrary) {
            folder.function.instructions[id].must_fit = None;
        }
        self.spoiled
            .extend(instruction.results.iter().filter_map(|&result| Some((result, spoiled?))));
        folder.function.blocks[folder.block].instructions.push(id);
    }

    /// The condition for an access. A load that could start at once does not wait for earlier ones.
    fn allows(&self, folder: &mut Folder<'_>, id: InstructionId) -> Value {
        let address = folder.function.instructions[id].args[0];
        let could_start = self.ok_is_slow && !self.slow.contains(&address);
        match folder.function.buffer_load(id) {
            Some(load) if could_start => {
                let distance = load.distance(folder, address);
                load.is_inside(folder, distance)
            }
            _ => self.ok,
        }
    }

    /// For a block that is a loop, and hands these values to its next round.
    pub fn carry_into_next_round(&self, folder: &mut Folder<'_>, values: &[Value]) {
        if values.iter().any(|value| self.spoiled.get(value) == Some(&Spoiled::Arbitrary)) {
            for &id in &folder.function.blocks[folder.block].instructions {
                folder.function.instructions[id].must_fit = None;
            }
        }
    }
}
