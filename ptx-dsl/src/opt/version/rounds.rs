//! Writes the rounds of the fast version.

use super::{Licence, Version};
use crate::opt::copy::Copier;
use crate::ssa::{
    Arithmetic::*, Class, Effect, Folder, Function, Guard, Instruction, InstructionId, Value,
};
use ptx_dsl_ir::{Compare, Op, Type};
use rustc_hash::FxHashMap;

impl Version<'_> {
    /// Appends this many rounds: a loop, and then a block for each bit of the number left over.
    /// Gives the `outputs` of the last round, and whether they are right.
    pub(super) fn fast_rounds(
        &self,
        folder: &mut Folder<'_>,
        licence: &Licence,
        firsts: &[Value],
        outputs: &[Value],
        rounds: Value,
    ) -> (Copier, Value) {
        let pointers = licence.pointers.iter().map(|&address| self.progress.first(address));
        let mut state: Vec<_> = firsts.iter().copied().chain(pointers).collect();
        state.push(folder.function.constant(Class::Pred, 1));
        let classes: Vec<_> = outputs.iter().map(|&value| folder.function.class(value)).collect();
        let mut results: Vec<_> = classes.iter().map(|&c| folder.function.undefined(c)).collect();

        for factor in (0..=self.factor.ilog2()).rev().map(|bit| 1 << bit) {
            let is_loop = self.needs_loop && factor == self.factor;
            let count =
                folder.with_constant(And, rounds, if is_loop { !(factor - 1) } else { factor });
            let zero = folder.function.constant(Class::B32, 0);
            let any = folder.compare(Compare::Ne, count, zero);
            let [run, skip, join] = [(); 3].map(|()| folder.function.add_block());
            folder.function.branch(folder.block, any, run, skip);
            folder.function.jump(skip, join, &[&state[..], &results].concat());
            folder.block = run;
            let copier = if is_loop {
                self.fast_loop(folder, licence, &mut state, count)
            } else {
                self.block_of_rounds(folder, licence, &mut state, factor)
            };
            let carried = [&state[..], &copier.all(outputs)].concat();
            folder.function.jump(folder.block, join, &carried);
            folder.block = join;
            state = self.parameters_for(folder, licence, &carried);
            results = state.split_off(carried.len() - outputs.len());
        }

        // What the next round would get is carried anyway.
        let nexts = folder.function.jump_args(self.found.latch).iter().zip(&state);
        let nexts = nexts.filter(|(next, _)| outputs.contains(next));
        let values = outputs.iter().zip(&results).chain(nexts).map(|(&old, &new)| (old, new));
        (Copier { values: values.collect() }, state[state.len() - 1])
    }

    /// Gives the folder's block a parameter for each of `args`, which begin with the state.
    fn parameters_for(
        &self,
        folder: &mut Folder<'_>,
        licence: &Licence,
        args: &[Value],
    ) -> Vec<Value> {
        let function = &mut *folder.function;
        let add = |&arg: &Value| function.add_block_parameter(folder.block, function.class(arg));
        let parameters: Vec<_> = args.iter().map(add).collect();
        let originals = function.blocks[self.found.header].parameters.clone();
        for (&parameter, &original) in
            parameters.iter().zip(originals.iter().chain(&licence.pointers))
        {
            function.inherit_name(parameter, original);
        }
        parameters
    }

    /// Appends a loop that does this many rounds, a multiple of the factor, and goes on after it.
    fn fast_loop(
        &self,
        folder: &mut Folder<'_>,
        licence: &Licence,
        state: &mut Vec<Value>,
        rounds: Value,
    ) -> Copier {
        let (entry, header) = ([&state[..], &[rounds]].concat(), folder.function.add_block());
        folder.function.jump(folder.block, header, &entry);
        folder.block = header;
        *state = self.parameters_for(folder, licence, &entry);
        let left = state.pop().expect("it was just added");
        folder.function.name(left, "rounds_left");
        let copier = self.block_of_rounds(folder, licence, state, self.factor);

        let left = folder.with_constant(Sub, left, self.factor);
        let zero = folder.function.constant(Class::B32, 0);
        let again = folder.op(Op::setp(Compare::Gt, Type::S32), &[left, zero], Class::Pred);
        let [latch, after] = [(); 2].map(|()| folder.function.add_block());
        folder.function.jump(latch, header, &[&state[..], &[left]].concat());
        folder.function.branch(header, again, latch, after);
        folder.block = after;
        copier
    }

    /// Fills the folder's block with rounds, and steps `state`: the loop's parameters, the pointers,
    /// and whether every check has passed. Gives the values of the last round.
    fn block_of_rounds(
        &self,
        folder: &mut Folder<'_>,
        licence: &Licence,
        state: &mut Vec<Value>,
        rounds: u64,
    ) -> Copier {
        let mut ok = state.pop().expect("the state ends with it");
        let (mut code, mut copier) = (Vec::new(), Copier::default());
        for _ in 0..rounds {
            copier = self.round(folder, licence, state, &mut code);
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
            guard.carry_into_next_round(folder, state);
            ok = guard.ok;
        } else {
            folder.function.blocks[folder.block].instructions.extend(code);
        }
        state.push(ok);
        copier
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
