//! Random programs over a few variables and one slice.

use ptx_dsl_ir::Type::{self, *};
use ptx_dsl_ir::{Compare, Op};
use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

/// The types of the variables. The length of the slice can be read as one more.
pub const VARIABLES: [Type; 8] = [U32, U32, U32, U64, U64, U64, Pred, Pred];
pub const LENGTH: usize = VARIABLES.len();

#[derive(Clone, Copy, Debug)]
pub enum Source {
    Variable(usize),
    Constant(Type, u64),
}

/// A counter of its own runs from `start` for as long as `test` holds between it and `limit`.
#[derive(Clone, Debug)]
pub struct Loop {
    pub start: Source,
    pub test: Op,
    pub limit: Source,
    pub update: Op,
    pub step: Source,
    /// Receives the counter at the start of each round.
    pub variable: usize,
    pub rotated: bool,
    /// Only if rotated and counting up: it repeats while `step < limit - counter` instead.
    pub by_distance: bool,
    pub body: Vec<Statement>,
}

#[derive(Clone, Debug)]
pub enum Statement {
    Assign(usize, Op, Vec<Source>),
    /// Like `Store`, it has a label for its check, a variable and an index.
    Load(u32, usize, Source),
    Store(u32, usize, Source),
    If(Source, Vec<Statement>, Vec<Statement>),
    Loop(Loop),
    Break,
    Continue,
    Panic(u32),
}

pub struct Generator {
    pub random: SmallRng,
    /// Sources favour it, so that operations build on each other.
    pub latest: usize,
}

impl Generator {
    pub fn number(&mut self) -> u64 {
        let near = self.random.random_range(-2..3i64) as u64;
        match self.random.random_range(0..10) {
            0..6 => self.random.random_range(0..16),
            6 => (1u64 << self.random.random_range(0..64)).wrapping_add(near),
            7 => self.pick(&[0, 1 << 31, 1 << 32, 1u64 << 63]).wrapping_add(near),
            8 => (1 << self.random.random_range(0..7)) - 1,
            _ => self.random.random::<u64>() >> self.random.random_range(0..64),
        }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).unwrap()
    }

    fn variable(&mut self, ty: Type) -> usize {
        let fitting: Vec<_> =
            (0..LENGTH).filter(|&v| VARIABLES[v].bits() == ty.bits().max(1)).collect();
        if fitting.contains(&self.latest) && self.random.random() {
            self.latest
        } else {
            self.pick(&fitting)
        }
    }

    fn source(&mut self, ty: Type, constants: f64) -> Source {
        let ty = if ty.bits() == 8 { U32 } else { ty };
        if self.random.random_bool(constants) {
            Source::Constant(ty, self.number() & ty.mask())
        } else if ty.bits() == 64 && self.random.random_bool(0.15) {
            Source::Variable(LENGTH)
        } else {
            Source::Variable(self.variable(ty))
        }
    }

    fn comparison(&mut self, ty: Type) -> Op {
        use Compare::*;
        Op::setp(self.pick(&[Lt, Lt, Lt, Le, Gt, Ge, Eq, Ne]), ty)
    }

    fn operation(&mut self) -> Op {
        let ty = self.pick(&[U32, U32, U64, U64, S32, S64]);
        let bits = Type::untyped(ty.bits()).unwrap();
        let logical = self.pick(&[bits, bits, Pred]);
        let (narrow, from) =
            (self.pick(&[U32, S32]), self.pick(&[U32, U32, U64, U64, S32, S64, U8, S8]));
        let comparison = self.comparison(ty);
        self.pick(&[
            Op::add(ty),
            Op::add(ty),
            Op::add(ty),
            Op::sub(ty),
            Op::sub(ty),
            Op::mul(ty),
            Op::mul_hi(ty),
            Op::mul_wide(narrow),
            Op::mad_lo(ty),
            Op::div(ty),
            Op::Rem { ty },
            Op::min(ty),
            Op::max(ty),
            Op::And { ty: logical },
            Op::And { ty: bits },
            Op::Or { ty: logical },
            Op::Xor { ty: logical },
            Op::Not { ty: logical },
            Op::Shl { ty: bits },
            Op::Shr { ty },
            Op::Selp { ty: bits },
            Op::Mov { ty: logical },
            Op::Mov { ty: logical },
            Op::cvt(ty, from),
            Op::cvt(U64, U32),
            Op::cvt(U32, U64),
            comparison,
        ])
    }

    fn assign(&mut self, op: Op) -> Statement {
        let slots = op.form().operands;
        let mut sources: Vec<_> = (1..slots.len())
            .map(|index| self.source(slots[index].ty, if index == 1 { 0.15 } else { 0.6 }))
            .collect();
        if let Op::Div { ty } | Op::Rem { ty } = op {
            // PTX does not define a division by 0, or one by -1 that overflows.
            let divisor = self.number() & ty.mask();
            sources[1] = Source::Constant(
                ty,
                if divisor == 0 || divisor == ty.mask() { 7 } else { divisor },
            );
        }
        self.latest = self.variable(slots[0].ty);
        Statement::Assign(self.latest, op, sources)
    }

    fn repeat(&mut self, depth: u32) -> Loop {
        let ty = self.pick(&[U64, U64, U64, U32, S32, S64]);
        let (start, limit) = (self.source(ty, 0.6), self.source(ty, 0.3));
        let small = self.random.random_range(1..4);
        let (test, update, step) = match self.random.random_range(0..8) {
            0 => {
                (self.comparison(ty), self.pick(&[Op::add(ty), Op::sub(ty)]), self.source(ty, 0.5))
            }
            1 => (Op::setp(Compare::Gt, ty), Op::sub(ty), Source::Constant(ty, small)),
            2 => (Op::setp(Compare::Gt, ty), Op::Shr { ty }, Source::Constant(U32, small)),
            _ => (Op::setp(Compare::Lt, ty), Op::add(ty), Source::Constant(ty, small)),
        };
        let (variable, rotated) = (self.variable(ty), self.random.random_bool(0.7));
        let counts_up = (test, update) == (Op::setp(Compare::Lt, ty), Op::add(ty));
        let by_distance = rotated && counts_up && self.random.random_bool(0.3);
        self.latest = variable;
        Loop {
            start,
            test,
            limit,
            update,
            step,
            variable,
            rotated,
            by_distance,
            body: match self.random.random_range(0..3) {
                0 => self.straight(0.6),
                1 => self.strided(variable),
                _ => self.statements(depth, true),
            },
        }
    }

    /// Accesses whose indices move in a line with the counter, some of them conditional or gathering.
    fn strided(&mut self, counter: usize) -> Vec<Statement> {
        let mut body = Vec::new();
        for _ in 0..self.random.random_range(1..4) {
            let (mut ty, mut from) = (VARIABLES[counter], Source::Variable(counter));
            let mut step = |this: &mut Self, op: Op, from: &mut Source, by: Option<Source>| {
                let to = this.variable(op.form().operands[0].ty);
                body.push(Statement::Assign(to, op, [*from].into_iter().chain(by).collect()));
                *from = Source::Variable(to);
            };
            for _ in 0..self.random.random_range(0..3) {
                let small = Source::Constant(ty, self.random.random_range(0..4));
                let by = if self.random.random_bool(0.7) { small } else { self.source(ty, 0.3) };
                let op = self.pick(&[Op::add(ty), Op::add(ty), Op::sub(ty), Op::mul(ty)]);
                step(self, op, &mut from, Some(by));
                if ty == U64 && self.random.random_bool(0.15) {
                    step(self, Op::cvt(U32, U64), &mut from, None);
                    ty = U32;
                }
            }
            if ty == U32 {
                let op = self.pick(&[Op::cvt(U64, U32), Op::cvt(S64, S32)]);
                step(self, op, &mut from, None);
            }
            let (label, value) = (self.random.random(), self.variable(U32));
            let access = self.pick(&[Statement::Load, Statement::Load, Statement::Store]);
            let mut accesses = vec![access(label, value, from)];
            if self.random.random_bool(0.3) {
                let (index, other) = (self.variable(U64), self.variable(U32));
                let widen = vec![Source::Variable(value)];
                accesses.push(Statement::Assign(index, Op::cvt(U64, U32), widen));
                accesses.push(Statement::Load(!label, other, Source::Variable(index)));
            }
            if self.random.random_bool(0.25) {
                let test = self.comparison(U64);
                body.push(self.assign(test));
                accesses = vec![Statement::If(Source::Variable(self.latest), accesses, Vec::new())];
            }
            body.extend(accesses);
        }
        body
    }

    /// A program that is one such loop, or one inside another, and so mostly gets as far as running it.
    pub fn strided_loop(&mut self, nested: bool) -> Vec<Statement> {
        let mut repeat = self.repeat(0);
        repeat.body = self.strided(repeat.variable);
        if let Source::Constant(ty, _) = repeat.limit {
            repeat.limit = self.source(ty, 0.0);
        }
        if self.random.random_bool(0.7)
            && repeat.test == Op::setp(Compare::Gt, VARIABLES[repeat.variable])
        {
            (repeat.start, repeat.limit) =
                (repeat.limit, Source::Constant(VARIABLES[repeat.variable], 1));
        } else if let Source::Constant(_, start) = &mut repeat.start {
            *start %= 4;
        }
        if nested {
            repeat.body = [self.strided_loop(false), repeat.body].concat();
        }
        vec![Statement::Loop(repeat)]
    }

    /// Statements that a pass may move or carry a failure through: arithmetic and perhaps loads.
    fn straight(&mut self, loads: f64) -> Vec<Statement> {
        let count = self.random.random_range(1..5);
        let statement = |_| {
            if self.random.random_bool(loads) {
                return Statement::Load(
                    self.random.random(),
                    self.variable(U32),
                    self.source(U64, 0.1),
                );
            }
            let op = self.operation();
            self.assign(op)
        };
        (0..count).map(statement).collect()
    }

    fn choice(&mut self, depth: u32, in_loop: bool, out: &mut Vec<Statement>) {
        if self.random.random_bool(0.7) {
            let ty = self.pick(&[U32, U64, U64, S32, S64]);
            let op = self.comparison(ty);
            out.push(self.assign(op));
        }
        let condition = self.source(Pred, 0.0);
        let [mut then, mut otherwise] = [(); 2].map(|()| {
            let depth = self.random.random_range(0..depth);
            self.statements(depth, in_loop)
        });
        match self.random.random_range(0..3) {
            // The sides leave a flag for a second branch.
            0 => {
                let flag = self.variable(Pred);
                for side in [&mut then, &mut otherwise] {
                    side.push(Statement::Assign(
                        flag,
                        Op::Mov { ty: Pred },
                        vec![self.source(Pred, 0.8)],
                    ));
                }
                out.push(Statement::If(condition, then, otherwise));
                let [then, otherwise] = [(); 2].map(|()| self.statements(0, in_loop));
                out.push(Statement::If(Source::Variable(flag), then, otherwise));
            }
            // The same work is done under the condition and again without it.
            1 => {
                let work = self.straight(0.0);
                out.push(Statement::If(condition, work.clone(), Vec::new()));
                out.extend(work);
            }
            _ => out.push(Statement::If(condition, then, otherwise)),
        }
    }

    pub fn statements(&mut self, depth: u32, in_loop: bool) -> Vec<Statement> {
        let mut statements = Vec::new();
        for _ in 0..self.random.random_range(0..4 + 2 * depth) {
            let label = self.random.random();
            match self.random.random_range(0..if depth > 0 { 18 } else { 10 }) {
                0..7 => {
                    let op = self.operation();
                    statements.push(self.assign(op));
                }
                7..9 => {
                    let index = self.source(U64, 0.1);
                    if let Source::Variable(variable @ ..LENGTH) = index
                        && self.random.random()
                    {
                        let args = vec![index, Source::Constant(U64, 7)];
                        statements.push(Statement::Assign(variable, Op::And { ty: B64 }, args));
                    }
                    let access = self.pick(&[Statement::Load, Statement::Load, Statement::Store]);
                    statements.push(access(label, self.variable(U32), index));
                }
                9 if in_loop => {
                    statements.push(self.pick(&[|| Statement::Break, || Statement::Continue])())
                }
                9 if depth == 0 && label % 4 == 0 => statements.push(Statement::Panic(label)),
                9 => {}
                10..14 => self.choice(depth, in_loop, &mut statements),
                _ => {
                    let depth = self.random.random_range(0..depth);
                    statements.push(Statement::Loop(self.repeat(depth)));
                }
            }
        }
        statements
    }
}
