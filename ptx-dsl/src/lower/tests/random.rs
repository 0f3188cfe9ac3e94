//! Random programs must give the same stores and the same first failure when interpreted as when
//! compiled, whichever passes run. `PTX_FULL=1` makes ten times as many.

use super::kit::{Failed, HERE, Kit, Slice, run};
use super::program::{Generator, LENGTH, Loop, Source, Statement, VARIABLES};
use crate::lower::Passes;
use crate::ssa::{Block, Value};
use ptx_dsl_ir::{Compare, Op, Space, Type};
use rand::{Rng, SeedableRng};

/// Why a list of statements ends early.
enum Stop {
    Break,
    Continue,
    Failed(Failed),
    /// These inputs are skipped.
    TooLong,
}

struct Interpreter {
    variables: Vec<u64>,
    data: Vec<u32>,
}

fn evaluate(op: Op, sources: &[u64]) -> u64 {
    ptx_dsl_ir::evaluate(op, sources).unwrap()
}

impl Interpreter {
    fn read(&self, source: Source) -> u64 {
        match source {
            Source::Variable(variable) => self.variables[variable],
            Source::Constant(_, bits) => bits,
        }
    }

    fn element(&mut self, label: u32, index: Source) -> Result<&mut u32, Stop> {
        let values = [self.read(index), self.data.len() as u64];
        let element = usize::try_from(values[0]).ok().and_then(|index| self.data.get_mut(index));
        element.ok_or(Stop::Failed(Some((label.to_string(), values))))
    }

    fn run(&mut self, statements: &[Statement]) -> Result<(), Stop> {
        for statement in statements {
            match *statement {
                Statement::Assign(to, op, ref sources) => {
                    let sources: Vec<_> = sources.iter().map(|&source| self.read(source)).collect();
                    self.variables[to] = evaluate(op, &sources);
                }
                Statement::Load(label, to, index) => {
                    self.variables[to] = (*self.element(label, index)?).into();
                }
                Statement::Store(label, from, index) => {
                    *self.element(label, index)? = self.variables[from] as u32;
                }
                Statement::If(condition, ref then, ref otherwise) => {
                    self.run(if self.read(condition) != 0 { then } else { otherwise })?;
                }
                Statement::Loop(ref repeat) => self.repeat(repeat)?,
                Statement::Break => return Err(Stop::Break),
                Statement::Continue => return Err(Stop::Continue),
                Statement::Panic(label) => {
                    let values = [self.variables[0], self.variables[3]];
                    return Err(Stop::Failed(Some((label.to_string(), values))));
                }
            }
        }
        Ok(())
    }

    fn repeat(&mut self, repeat: &Loop) -> Result<(), Stop> {
        let [start, limit, step] = [repeat.start, repeat.limit, repeat.step].map(|s| self.read(s));
        let holds = |i| evaluate(repeat.test, &[i, limit]) != 0;
        let rounds = std::iter::successors(Some(start).filter(|&i| holds(i)), |&i| {
            let next = evaluate(repeat.update, &[i, step]);
            let distance = limit.wrapping_sub(i) & VARIABLES[repeat.variable].mask();
            (if repeat.by_distance { step < distance } else { holds(next) }).then_some(next)
        });
        if rounds.clone().nth(40).is_some() {
            return Err(Stop::TooLong);
        }
        for counter in rounds {
            self.variables[repeat.variable] = counter;
            match self.run(&repeat.body) {
                Err(Stop::Break) => break,
                Ok(()) | Err(Stop::Continue) => {}
                stop => return stop,
            }
        }
        Ok(())
    }
}

type Edge = (Block, Vec<Value>);

/// Builds SSA form as wastefully as a front end may: every join takes every variable.
struct Stager {
    kit: Kit,
    data: Slice,
    variables: Vec<Value>,
    breaks: Vec<Edge>,
    continues: Vec<Edge>,
}

impl Stager {
    fn read(&mut self, source: Source) -> Value {
        match source {
            Source::Variable(variable) => self.variables[variable],
            Source::Constant(ty, bits) => self.kit.constant(ty, bits),
        }
    }

    /// Leaves the block open, and goes on in one that nothing reaches.
    fn leave(&mut self) -> Edge {
        let unreachable = self.kit.function.add_block();
        (std::mem::replace(&mut self.kit.block, unreachable), self.variables.clone())
    }

    fn stage(&mut self, statements: &[Statement]) {
        for statement in statements {
            match *statement {
                Statement::Assign(to, op, ref sources) => {
                    let args: Vec<_> = sources.iter().map(|&source| self.read(source)).collect();
                    self.variables[to] = self.kit.op(op, &args);
                }
                Statement::Load(label, to, index) => {
                    let index = self.read(index);
                    self.variables[to] = self.kit.load(self.data, index, &label.to_string());
                }
                Statement::Store(label, from, index) => {
                    let index = self.read(index);
                    self.kit.store(self.data, index, self.variables[from], &label.to_string());
                }
                Statement::If(condition, ref then, ref otherwise) => {
                    let (condition, before) = (self.read(condition), self.variables.clone());
                    let second = self.kit.fork(condition);
                    self.stage(then);
                    let first = self.leave();
                    (self.kit.block, self.variables) = (second, before);
                    self.stage(otherwise);
                    let second = self.leave();
                    self.variables = self.kit.join(&[first, second]);
                }
                Statement::Loop(ref repeat) => self.repeat(repeat),
                Statement::Break | Statement::Continue => {
                    let edge = self.leave();
                    let breaks = matches!(statement, Statement::Break);
                    (if breaks { &mut self.breaks } else { &mut self.continues }).push(edge);
                }
                Statement::Panic(label) => {
                    let (site, (block, values)) = (self.kit.site(&label.to_string()), self.leave());
                    self.kit.function.fail(block, site, &[values[0], values[3]], HERE);
                }
            }
        }
    }

    fn break_unless(&mut self, test: Op, args: &[Value]) {
        let more = self.kit.op(test, args);
        self.breaks.push((self.kit.fork(more), self.variables.clone()));
    }

    fn repeat(&mut self, repeat: &Loop) {
        let [start, limit, step] = [repeat.start, repeat.limit, repeat.step].map(|s| self.read(s));
        let outer = (std::mem::take(&mut self.breaks), std::mem::take(&mut self.continues));
        if repeat.rotated {
            self.break_unless(repeat.test, &[start, limit]);
        }
        self.variables =
            self.kit.join(&[(self.kit.block, [&self.variables[..], &[start]].concat())]);
        let (header, counter) = (self.kit.block, self.variables.pop().unwrap());
        if !repeat.rotated {
            self.break_unless(repeat.test, &[counter, limit]);
        }
        self.variables[repeat.variable] = counter;
        self.stage(&repeat.body);
        self.stage(&[Statement::Continue]);
        self.variables = self.kit.join(&self.continues);
        let next = self.kit.op(repeat.update, &[counter, step]);
        if repeat.by_distance {
            let ty = VARIABLES[repeat.variable];
            let distance = self.kit.op(Op::sub(ty), &[limit, counter]);
            self.break_unless(Op::setp(Compare::Gt, ty), &[distance, step]);
        } else if repeat.rotated {
            self.break_unless(repeat.test, &[next, limit]);
        }
        self.kit.function.jump(self.kit.block, header, &[&self.variables[..], &[next]].concat());
        self.variables = self.kit.join(&self.breaks);
        (self.breaks, self.continues) = outer;
    }
}

/// A kernel that takes the data, room for the final variables, and their first values.
fn stage(program: &[Statement]) -> Kit {
    let mut kit = Kit::new(1);
    let (data, results) = (kit.slice("data"), kit.slice("results"));
    let mut input = |ty| {
        let value = kit.scalar("input", Type::U64);
        match ty {
            Type::Pred => kit.with(Op::setp(Compare::Ne, Type::U64), value, 0),
            _ => kit.op(Op::cvt(ty, Type::U64), &[value]),
        }
    };
    let variables = [&VARIABLES.map(&mut input)[..], &[data.1]].concat();
    let mut stager = Stager { kit, data, variables, breaks: vec![], continues: vec![] };
    stager.stage(program);
    let Stager { mut kit, variables, .. } = stager;
    let [one, zero] = [1, 0].map(|bits| kit.constant(Type::U64, bits));
    for ((offset, value), ty) in (0..).step_by(8).zip(variables).zip(VARIABLES) {
        let wide = match ty {
            Type::Pred => kit.op(Op::Selp { ty: Type::U64 }, &[one, zero, value]),
            _ => kit.op(Op::cvt(Type::U64, ty), &[value]),
        };
        let address = kit.with(Op::add(Type::U64), results.0, offset);
        kit.effect(Op::st(Space::Global, Type::U64), &[address, wide]);
    }
    kit
}

fn generate(seed: u64) -> (Generator, Vec<Statement>) {
    let mut generator = Generator { random: SeedableRng::seed_from_u64(seed), latest: 0 };
    let program = match seed % 6 {
        depth @ 0..3 => generator.statements(1 + depth as u32, false),
        kind => generator.strided_loop(kind == 3),
    };
    (generator, program)
}

pub fn kernel(seed: u64) -> Kit {
    stage(&generate(seed).1)
}

/// Marks that the passes which copy or move code leave in the PTX.
const TRACES: [&str; 4] = ["%usual_sizes", "%rounds_left", "%in_bounds", "%pointer"];

/// Returns how many runs ended well and how many in a failed check, and which traces there were.
fn compare(seed: u64) -> ([u32; 2], [bool; 4]) {
    let (mut generator, program) = generate(seed);
    let mut on = || generator.random.random_bool(0.7);
    let some = Passes {
        clean: on(),
        simplify: on(),
        narrow: on(),
        select: on(),
        thread: on(),
        address: on(),
        division: on(),
        rotate: on(),
        specialise: on(),
        unroll: on(),
        hoist: on(),
        guard: on(),
        pointers: on(),
        version: on(),
        dead: on(),
    };
    let builds =
        [Passes::all(true), Passes::all(false), some].map(|p| (p, stage(&program).compile(p)));
    let mut counts = [0; 2];
    for _ in 0..10 {
        let inputs = VARIABLES.map(|ty| generator.number() & ty.mask());
        let length = generator.random.random_range(0..40);
        // Small elements let a gather get through some rounds.
        let mask = if generator.random.random() { u32::MAX } else { 15 };
        let data: Vec<u32> = (0..length).map(|_| generator.number() as u32 & mask).collect();
        let variables = [&inputs[..], &[length]].concat();
        let mut host = Interpreter { variables, data: data.clone() };
        let (failed, results) = match host.run(&program) {
            Ok(()) => (None, bytemuck::cast_slice(&host.variables[..LENGTH]).to_vec()),
            Err(Stop::Failed(failed)) => (failed, vec![0; 2 * LENGTH]),
            Err(_) => continue,
        };
        counts[usize::from(failed.is_some())] += 1;
        let expected = (Ok(failed), [host.data, results]);
        for (passes, output) in &builds {
            let mut slices = [data.clone(), vec![0; 2 * LENGTH]];
            let actual = (run(output, &mut slices, &inputs), slices);
            let ptx = || output.module.print(false);
            assert_eq!(
                actual,
                expected,
                "seed {seed}, {passes:?}\n{inputs:?} {data:?}\n{program:?}\n{}",
                ptx()
            );
        }
    }
    let texts = builds.map(|(_, output)| output.module.print(false));
    (counts, TRACES.map(|trace| texts.iter().any(|text| text.contains(trace))))
}

#[test]
fn random_programs_keep_their_meaning() {
    let programs = if std::env::var_os("PTX_FULL").is_some() { 6000 } else { 600 };
    let outcomes: Vec<_> = (0..programs).map(compare).collect();
    let [passed, failed]: [u32; 2] = [0, 1].map(|end| outcomes.iter().map(|o| o.0[end]).sum());
    assert!(u64::from(passed.min(failed)) > programs, "{passed} runs passed and {failed} failed");
    for (index, trace) in TRACES.iter().enumerate() {
        let count = outcomes.iter().filter(|outcome| outcome.1[index]).count();
        assert!(count as u64 > programs / 50, "only {count} programs have {trace}");
    }
}
