//! Puts a fast version before a counted loop of one block.
//!
//! A test before the loop stands for all the checks whose indices move in a line. If it passes, the
//! fast version runs several rounds at a time, with a pointer for each address that moves in a line
//! and a 32-bit count. The original loop takes the rounds that are left over, and all of them if the
//! test fails, so a failure is found and reported exactly as without this pass.
//!
//! A loop that only loads and computes does not branch for its other checks either. If one of them
//! has failed by the end, the original loop starts again from the first round.

use super::affine::{Progress, Requirements};
use super::copy::Copier;
use super::loops::{self, Loop, Test};
use crate::ssa::{
    Arithmetic::*, Block, Cfg, Class, Comparison, Effect, Folder, Function, Guard, Instruction,
    InstructionId, Kind, Relation, Scope, Value,
};
use ptx_ir::{Compare, Op};
use rustc_hash::{FxHashMap, FxHashSet};

/// A round with at most this much work is repeated that many times in the fast version.
const FACTORS: [(usize, u64); 3] = [(40, 4), (100, 2), (600, 1)];
/// The fast version needs a distance to the limit of at most this, and a step of at most a quarter.
const MOST_DISTANCE: u64 = 1 << 30;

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
    found
        .last_test(function, cfg)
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
        let Comparison { left, relation: Relation::Below(gap), right, .. } =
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
        Some(Self { found, test, body, progress, factor, sides: [left, right], room, speed })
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
        let enough = self.has_enough_rounds(folder);
        leave_unless(folder, enough);

        let [room, speed] = [self.room, self.speed].map(|value| folder.resize(value, Class::B32));
        let repeats = folder.binary(Div, false, room, speed);
        let last = folder.with_constant(Add, repeats, 1);
        let mut requirements = Requirements::new(folder.function, self.progress, last);
        let licence = self.require(folder, &mut requirements);
        folder.function.name(requirements.met, "in_bounds");
        leave_unless(folder, requirements.met);

        let rounds = folder.with_constant(Add, last, 1);
        let rounds = folder.with_constant(And, rounds, !(self.factor - 1));
        let (mut finished, ok) = self.fast_loop(folder, &licence, &firsts, rounds);
        leave_unless(folder, ok);

        // What need not be computed in the loop for its own sake is computed once, here.
        let round = folder.with_constant(Sub, rounds, 1);
        for value in self.found.values(folder.function) {
            if requirements.covers(value) {
                finished.values.insert(value, self.progress.at(folder, value, round));
            }
        }
        let (op, sides) = folder.function.operation(self.test.condition).expect("it compares");
        let condition = folder.op(op, &finished.all(&sides), Class::Pred);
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

    /// Whether the fast version would run, and can count in 32 bits.
    fn has_enough_rounds(&self, folder: &mut Folder<'_>) -> Value {
        let first = self.progress.first(self.test.condition);
        let mut enough = if self.test.repeats_if { first } else { folder.not(first) };
        let class = folder.function.class(self.room);
        let [most_room, most_speed] =
            [MOST_DISTANCE, MOST_DISTANCE / 4].map(|most| folder.function.constant(class, most));
        let slower = folder.with_constant(Sub, self.speed, 1);
        let [room, speed] = [self.room, self.speed].map(|value| folder.resize(value, Class::B32));
        let needed = folder.with_constant(Mul, speed, self.factor.saturating_sub(2));
        for (compare, a, b) in [
            (Compare::Le, self.room, most_room),
            (Compare::Lt, slower, most_speed),
            (Compare::Le, needed, room),
        ] {
            let holds = folder.compare(compare, a, b);
            enough = folder.binary(And, false, enough, holds);
        }
        folder.function.name(enough, "enough_rounds");
        enough
    }

    fn require(&self, folder: &mut Folder<'_>, requirements: &mut Requirements<'_>) -> Licence {
        let mut licence = Licence::default();
        self.sides.iter().for_each(|&side| requirements.require_affine(folder, side));
        let mut has_other_checks = false;
        for &id in self.body {
            let instruction = folder.function.instructions[id].clone();
            let Some(&first) = instruction.args.first() else { continue };
            if instruction.is_check() && requirements.can_require(folder.function, first) {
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

    /// Appends a loop that does this many rounds, and goes on after it. Gives the values of the last
    /// round, and whether they are right.
    fn fast_loop(
        &self,
        folder: &mut Folder<'_>,
        licence: &Licence,
        firsts: &[Value],
        rounds: Value,
    ) -> (Copier, Value) {
        let yes = folder.function.constant(Class::Pred, 1);
        let pointers = licence.pointers.iter().map(|&address| self.progress.first(address));
        let entry: Vec<_> = firsts.iter().copied().chain(pointers).chain([rounds, yes]).collect();
        let header = folder.function.add_block();
        folder.function.jump(folder.block, header, &entry);
        folder.block = header;
        let add = |&arg: &Value| {
            let class = folder.function.class(arg);
            folder.function.add_block_parameter(header, class)
        };
        let mut state: Vec<_> = entry.iter().map(add).collect();
        let originals = folder.function.blocks[self.found.header].parameters.clone();
        for (&parameter, &original) in state.iter().zip(originals.iter().chain(&licence.pointers)) {
            folder.function.inherit_name(parameter, original);
        }
        let [left, mut ok] = [0, 1].map(|index| state[entry.len() - 2 + index]);
        folder.function.name(left, "rounds_left");
        state.truncate(entry.len() - 2);

        let (mut code, mut copier) = (Vec::new(), Copier::default());
        for _ in 0..self.factor {
            copier = self.round(folder, licence, &mut state, &mut code);
        }
        let has = |test: fn(&Instruction) -> bool| {
            self.body.iter().any(|id| {
                !licence.proven_checks.contains(id) && test(&folder.function.instructions[*id])
            })
        };
        let has_effects = has(|i| i.effect == Effect::Observable && !i.is_check());
        let has_checks = has(Instruction::is_check);
        // ptxas batches loads by itself, but not past a guard or the branch in a slow instruction.
        if !has_effects && (has_checks || has(Instruction::is_slow)) {
            code = loads_first(folder.function, code);
        }
        if !has_effects && has_checks {
            let mut guard = Guard::new(folder.function, ok, &code);
            code.iter().for_each(|&id| guard.append(folder, id));
            guard.carry_into_next_round(folder, &state);
            ok = guard.ok;
        } else {
            folder.function.blocks[header].instructions.extend(code);
        }

        let left = folder.with_constant(Sub, left, self.factor);
        let zero = folder.function.constant(Class::B32, 0);
        let again =
            folder.op(Op::setp(Compare::Gt, Class::B32.integer(true)), &[left, zero], Class::Pred);
        let [latch, after] = [(); 2].map(|()| folder.function.add_block());
        state.extend([left, ok]);
        folder.function.jump(latch, header, &state);
        folder.function.branch(header, again, latch, after);
        folder.block = after;
        (copier, ok)
    }

    /// Adds one round to `code`, and steps `state`: the loop's parameters, then the pointers.
    fn round(
        &self,
        folder: &mut Folder<'_>,
        licence: &Licence,
        state: &mut Vec<Value>,
        code: &mut Vec<InstructionId>,
    ) -> Copier {
        let function = &mut *folder.function;
        let mut copier = Copier::entering(function, self.found.header, state);
        let pointers = state.split_off(state.len() - licence.pointers.len());
        for &id in self.body.iter().filter(|id| !licence.proven_checks.contains(id)) {
            let copy = copier.speculative(function, id);
            let address = function.instructions[id].args.first().copied();
            let pointer = licence.pointers.iter().position(|&own| Some(own) == address);
            let instruction = &mut function.instructions[copy];
            if let Some(pointer) = pointer.filter(|_| instruction.effect != Effect::Pure) {
                instruction.args[0] = pointers[pointer];
            }
            instruction.cannot_fault |= licence.harmless_loads.contains(&id);
            code.push(copy);
        }
        *state = copier.all(function.jump_args(self.found.latch));
        for (pointer, &address) in pointers.into_iter().zip(&licence.pointers) {
            let stride = self.progress.affine(address).expect("it has a pointer").stride;
            state.push(folder.binary(Add, false, pointer, stride));
        }
        code.append(&mut folder.function.blocks[folder.block].instructions);
        copier
    }
}

/// For code without effects: the loads that need no check, then the others, then the rest. Each
/// takes along what it needs, and ptxas mostly keeps that order.
fn loads_first(function: &Function, mut code: Vec<InstructionId>) -> Vec<InstructionId> {
    let mut needed_in: FxHashMap<Value, u8> = FxHashMap::default();
    let mut phases = FxHashMap::default();
    for &id in code.iter().rev() {
        let instruction = &function.instructions[id];
        let own = match instruction.effect {
            _ if instruction.cannot_fault => 0,
            Effect::Load | Effect::Observable => 1,
            Effect::Pure => 2,
        };
        let users = instruction.results.iter().filter_map(|result| needed_in.get(result));
        let phase = users.copied().fold(own, u8::min);
        for value in instruction.uses() {
            needed_in.entry(value).and_modify(|old| *old = phase.min(*old)).or_insert(phase);
        }
        phases.insert(id, phase);
    }
    code.sort_by_key(|id| phases[id]);
    code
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
