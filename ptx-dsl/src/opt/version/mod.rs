//! Puts a fast version before a counted loop of one block.
//!
//! A test before the loop stands for all the checks whose indices move in a line. If it passes, the
//! fast version runs several rounds at a time, with a pointer for each address that moves in a line
//! and a 32-bit count, and then the rounds that are left over. The original loop runs instead if the
//! test fails, so a failure is found and reported exactly as without this pass.
//!
//! A loop that only loads and computes does not branch for its other checks either. If one of them
//! has failed by the end, the original loop starts again from the first round.

mod rounds;

use super::affine::{Progress, Requirements};
use super::copy::Copier;
use super::loops::{self, Loop, Test};
use crate::ssa::{
    Arithmetic::*, Binary, Block, Cfg, Class, Comparison, Effect, Folder, Function, Id,
    InstructionId, Kind, Relation, Scope, Value,
};
use ptx_dsl_ir::Compare;
use rustc_hash::FxHashSet;

/// A round with at most this much work is repeated that many times in the fast version.
const FACTORS: [(usize, u64); 3] = [(40, 4), (100, 2), (600, 1)];
/// The fast version needs a distance to the limit and a step of at most this.
const MOST_DISTANCE: u64 = i32::MAX as u64 - 1;

/// Returns whether there was a loop to look at.
pub(super) fn run(function: &mut Function) -> bool {
    let cfg = Cfg::new(function);
    let tested = |found: Loop| Some((candidate(function, &cfg, &found)?, found));
    let chosen: Vec<_> = loops::all(&cfg).filter_map(tested).collect();
    for (test, found) in &chosen {
        let body = found.instruction_ids(function);
        let Some(&last) = body.last() else { continue };
        let (block, location) = (found.preheader, function.instructions[last].location);
        let mut folder = Folder { function, scope: &mut Scope::default(), block, location };
        let progress = Progress::new(&mut folder, found, &body);
        if let Some(version) = Version::plan(&mut folder, found, *test, &body, &progress) {
            version.build(&mut folder);
        }
    }
    function.resolve_aliases();
    !chosen.is_empty()
}

/// The test of a loop that has the right shape.
pub(super) fn candidate(function: &Function, cfg: &Cfg, found: &Loop) -> Option<Test> {
    let header = &function.blocks[found.header];
    found
        .last_test(function, cfg)
        .filter(|_| header.is_fallback || !header.stays_rolled)
        .filter(|_| found.blocks.len() == 2 && found.is_plain(function, cfg))
}

struct Version<'a> {
    found: &'a Loop,
    test: Test,
    body: &'a [InstructionId],
    progress: &'a Progress,
    /// The rounds in one round of the fast version, a power of two.
    factor: u64,
    /// The two sides of the test.
    sides: [Value; 2],
    /// The test passes in each round `r` for which `r * speed <= room`, if it passes in the first.
    room: Value,
    speed: Value,
    /// Whether the limit is small. Then so is `room`, and the test fails once that is used up.
    is_bounded: Value,
    /// Whether there may be twice `factor` rounds or more.
    needs_loop: bool,
}

/// What the test before the loop allows.
#[derive(Default)]
struct Licence {
    proven_checks: FxHashSet<InstructionId>,
    harmless_loads: FxHashSet<InstructionId>,
    /// The addresses that get a pointer of their own.
    pointers: Vec<Value>,
}

impl<'a> Version<'a> {
    fn plan(
        folder: &mut Folder<'_>,
        found: &'a Loop,
        test: Test,
        body: &'a [InstructionId],
        progress: &'a Progress,
    ) -> Option<Self> {
        let Comparison { left, relation: Relation::Below(gap), right, signed } =
            folder.function.as_comparison(test.condition, test.repeats_if)?
        else {
            return None;
        };
        let low = progress.affine_or_fixed(folder.function, left)?.stride;
        let high = progress.affine_or_fixed(folder.function, right)?.stride;
        let work: usize = body.iter().map(|&id| work(folder.function, progress, id)).sum();
        let &(_, factor) = FACTORS.iter().find(|&&(most, _)| work <= most)?;
        // With one side standing still, the other cannot wrap before it gets there.
        if progress.is_invariant(left) == progress.is_invariant(right) {
            return None;
        }
        let distance = folder.binary(Sub, false, progress.first(right), progress.first(left));
        let room = folder.with_constant(Sub, distance, gap.into());
        let speed = folder.binary(Sub, false, low, high);
        let is_guarded = body.iter().any(|&id| {
            let instruction = folder.function.instructions[id].clone();
            instruction.is_check() && !progress.can_require(folder.function, instruction.args[0])
        });
        // ptxas repeats a short loop further by itself, but not one of these.
        let doubles = is_guarded || folder.function.as_constant(room).is_some();
        let factor = if doubles && work <= FACTORS[0].0 { 2 * factor } else { factor };

        let limit = progress.first(right);
        let is_bounded = if !signed && progress.is_invariant(right) {
            let class = folder.function.class(limit);
            let most = folder.function.constant(class, MOST_DISTANCE + u64::from(gap));
            folder.compare(Compare::Le, limit, most)
        } else {
            folder.function.constant(Class::Pred, 0)
        };
        let most_rounds = window(folder.function, progress.first(left), limit)
            .map(|width| width + 2 - u64::from(gap))
            .filter(|&rounds| !signed && rounds < 2 * factor);
        let factor = most_rounds.map_or(factor, |rounds| 1 << rounds.ilog2());
        let (sides, needs_loop) = ([left, right], most_rounds.is_none());
        Some(Self {
            found,
            test,
            body,
            progress,
            factor,
            sides,
            room,
            speed,
            is_bounded,
            needs_loop,
        })
    }

    fn build(&self, folder: &mut Folder<'_>) {
        let firsts = folder.function.jump_args(self.found.preheader).to_vec();
        let (original, outputs) = self.move_original(folder.function);
        let give_up = folder.function.add_block();
        folder.function.jump(give_up, original, &firsts);
        let leave_unless = |folder: &mut Folder<'_>, condition: Value| {
            let next = folder.function.add_block();
            let edge = folder.function.add_edge_block(give_up);
            folder.function.branch(folder.block, condition, next, edge);
            folder.block = next;
        };
        let (last, is_countable) = self.last_round(folder);
        let mut requirements = Requirements::new(folder.function, self.progress, last);
        let licence = self.require(folder, &mut requirements);
        requirements.require(folder, is_countable);
        folder.function.name(requirements.met, "in_bounds");
        leave_unless(folder, requirements.met);

        let rounds = folder.with_constant(Add, last, 1);
        let (mut finished, ok) = self.fast_rounds(folder, &licence, &firsts, &outputs, rounds);
        leave_unless(folder, ok);

        // What need not be computed in the loop for its own sake is computed once, here.
        for value in self.found.values(folder.function) {
            if requirements.covers(value) || self.progress.is_invariant(value) {
                finished.values.insert(value, self.progress.at(folder, value, last));
            }
        }
        let (op, sides) = folder.function.operation(self.test.condition).expect("it compares");
        let condition = folder.op(op, &finished.all(&sides), Class::Pred);
        let stop = folder.function.constant(Class::Pred, (!self.test.repeats_if).into());
        let condition = folder.select(self.is_bounded, stop, condition);
        let [more, done] = [(); 2].map(|()| folder.function.add_block());
        let nexts = finished.all(folder.function.jump_args(self.found.latch));
        folder.function.jump(more, original, &nexts);
        folder.function.jump(done, self.test.exit, &finished.all(&outputs));
        let (then, otherwise) = if self.test.repeats_if { (more, done) } else { (done, more) };
        folder.function.branch(folder.block, condition, then, otherwise);

        for value in outputs {
            let parameter = folder.function.add_parameter_like(self.test.exit, value);
            folder.function.replace(value, parameter);
        }
    }

    /// Copies the loop, so that its values can become parameters of the block after it. Gives the
    /// header of the copy, and those values.
    fn move_original(&self, function: &mut Function) -> (Block, Vec<Value>) {
        let mut copier = Copier::default();
        let copies = copier.blocks(function, &self.found.blocks);
        let (header, latch) = (copies[&self.found.header], copies[&self.found.latch]);
        function.blocks[header].stays_rolled = true;
        let outputs = function.values_of(self.found.header);
        let exit = function.add_block();
        function.jump(exit, self.test.exit, &copier.all(&outputs));
        let (then, otherwise) = if self.test.repeats_if { (latch, exit) } else { (exit, latch) };
        function.branch(header, copier.get(self.test.condition), then, otherwise);
        (header, outputs)
    }

    /// The number of the last round, and whether 32 bits can count it.
    fn last_round(&self, folder: &mut Folder<'_>) -> (Value, Value) {
        let first = self.progress.first(self.test.condition);
        let repeats = if self.test.repeats_if { first } else { folder.not(first) };
        let class = folder.function.class(self.room);
        let most = folder.function.constant(class, MOST_DISTANCE);
        let slower = folder.with_constant(Sub, self.speed, 1);
        let is_slow = folder.compare(Compare::Lt, slower, most);
        let is_near = folder.compare(Compare::Le, self.room, most);
        let is_near = folder.binary(Or, false, is_near, self.is_bounded);
        let fits = folder.binary(And, false, is_slow, is_near);
        let once = folder.not(repeats);

        let [room, speed] = [self.room, self.speed].map(|value| folder.resize(value, Class::B32));
        let older = folder.function.values.len();
        let more = folder.binary(Div, false, room, speed);
        let last = folder.with_constant(Add, more, 1);
        let zero = folder.function.constant(Class::B32, 0);
        let last = folder.select(repeats, last, zero);
        let is_countable = folder.binary(Or, false, fits, once);
        // An older value is also used where this need not hold.
        if folder.function.as_constant(is_countable) == Some(1) && last.index() >= older {
            folder.function.assume_range(last, 0, MOST_DISTANCE + 1);
        }
        (last, is_countable)
    }

    fn require(&self, folder: &mut Folder<'_>, requirements: &mut Requirements<'_>) -> Licence {
        let mut licence = Licence::default();
        self.sides.iter().for_each(|&side| requirements.require_affine(folder, side));
        let mut has_other_checks = false;
        for &id in self.body {
            let instruction = folder.function.instructions[id].clone();
            let Some(&first) = instruction.args.first() else { continue };
            if instruction.is_check() && self.progress.can_require(folder.function, first) {
                requirements.require_always(folder, first);
                licence.proven_checks.insert(id);
            } else if instruction.is_check() {
                has_other_checks = true;
            } else if instruction.effect != Effect::Pure
                && self.progress.affine(first).is_some()
                && !licence.pointers.contains(&first)
            {
                requirements.require_affine(folder, first);
                licence.pointers.push(first);
            }
        }
        // Otherwise a load would have to wait for the checks of the loads before it.
        for &id in self.body.iter().filter(|_| has_other_checks) {
            let instruction = &folder.function.instructions[id];
            if let Some(load) = folder.function.buffer_load(id)
                && instruction.guard.is_none()
                && let address = instruction.args[0]
                && self.progress.affine_or_fixed(folder.function, address).is_some()
            {
                let [first, last] = requirements.ends(folder, address, false);
                let distance = load.distance(folder, first);
                let growth = folder.binary(Sub, false, last, first);
                let ends = [distance, folder.binary(Add, false, distance, growth)];
                let only_rises = self.progress.only_rises(folder, address, distance);
                for distance in ends.into_iter().skip(only_rises.into()) {
                    let inside = load.is_inside(folder, distance);
                    requirements.require(folder, inside);
                }
                licence.harmless_loads.insert(id);
            }
        }
        licence
    }
}

/// How far above `start` a limit such as `min(start + 3, len)` can be, if it is not far.
fn window(function: &Function, start: Value, limit: Value) -> Option<u64> {
    let Binary { kind: Min, signed: false, left, right } = function.as_binary(limit)? else {
        return None;
    };
    let split = |value| function.as_offset(value).unwrap_or((value, 0));
    let (base, own) = split(start);
    let (_, offset) = [left, right].map(split).into_iter().find(|&(other, _)| other == base)?;
    u8::try_from(offset - own).ok().map(u64::from)
}

/// Roughly the machine instructions that this adds to a round of the fast version.
fn work(function: &Function, progress: &Progress, id: InstructionId) -> usize {
    let instruction = &function.instructions[id];
    let vanishes = |&result: &Value| {
        progress.is_invariant(result)
            || progress.affine(result).is_some()
            || function.class(result) == Class::Pred
    };
    match instruction.kind {
        Kind::Check(_) => 0,
        _ if instruction.effect == Effect::Pure && instruction.results.iter().all(vanishes) => 0,
        _ if instruction.is_slow() => 10,
        _ => 1,
    }
}
