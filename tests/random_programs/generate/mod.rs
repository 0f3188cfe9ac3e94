//! Writes a well-typed, terminating program that never overflows, from a seed.
//!
//! Every expression comes with the brackets that let it be an operand or a receiver. The borrow
//! checker is satisfied by lowering a variable's [`Right`] for as long as it is lent.

mod control;
mod expression;
mod loops;
mod place;
mod statement;
mod types;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use types::{AGGREGATES, INTS, MAYBE, OTHER_SCALARS, ROW, Ty, U32};

/// How many constructs a program has, roughly. Compile time is linear in it, so most are small.
const FUEL: [i32; 10] = [12, 12, 12, 14, 14, 14, 16, 18, 24, 44];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Right {
    None,
    Read,
    Write,
}

#[derive(Clone)]
struct Variable {
    name: String,
    ty: Ty,
    is_reference: bool,
    right: Right,
    /// Known to be a `usize` below 32, so fit for affine indices.
    is_counter: bool,
    is_lent: bool,
}

/// A loop or labelled block.
#[derive(Clone)]
struct Target {
    label: String,
    is_loop: bool,
    value: Option<Ty>,
}

#[derive(Clone, Default)]
struct Scope {
    variables: Vec<Variable>,
    targets: Vec<Target>,
    /// What `return` takes, where it is allowed.
    result: Option<Ty>,
}

#[derive(Clone)]
struct Helper {
    name: String,
    /// A right of `None` is by value.
    parameters: Vec<(Ty, Right)>,
    result: Ty,
}

struct Generator {
    random: SmallRng,
    seed: u64,
    /// Leaves out some productions for the whole program, so that the others meet more often.
    style: u64,
    fuel: i32,
    names: u32,
    /// How many indices surround the code being written.
    nesting: u32,
    scope: Scope,
    helpers: Vec<Helper>,
}

/// A weight, and a way to write something, which may not apply here.
type Production<'a> = (u32, &'a dyn Fn(&mut Generator) -> Option<String>);

/// The program's functions. The last, `program_{seed}`, is its entry.
pub fn program(seed: u64) -> Vec<String> {
    let mut random = SmallRng::seed_from_u64(seed);
    let style = random.random::<u64>() | random.random::<u64>();
    let (scope, helpers) = Default::default();
    let mut generator =
        Generator { random, seed, style, fuel: 0, names: 0, nesting: 0, scope, helpers };
    let fuel = generator.pick(&FUEL);
    let count = i32::from(generator.chance(25)) + i32::from(fuel > 30);
    let mut functions: Vec<String> = (0..count).map(|_| generator.helper()).collect();
    functions.push(generator.entry(fuel - 3 * count));
    functions.iter().map(|function| indent(function)).collect()
}

fn indent(code: &str) -> String {
    let (mut depth, mut indented) = (0, String::new());
    for line in code.lines() {
        indented += &"    ".repeat(depth - usize::from(line.starts_with('}')));
        indented += line;
        indented += "\n";
        depth = depth + line.matches('{').count() - line.matches('}').count();
    }
    indented
}

impl Generator {
    fn below(&mut self, limit: usize) -> usize {
        self.random.random_range(0..limit)
    }

    fn chance(&mut self, percent: usize) -> bool {
        self.below(100) < percent
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn pick_any<T: Clone>(&mut self, choices: &[T]) -> Option<T> {
        (!choices.is_empty()).then(|| self.pick(choices))
    }

    /// Uses one of the productions. The first must always apply.
    fn choose(&mut self, productions: &[Production<'_>]) -> String {
        let style = self.style.rotate_left(7 * productions.len() as u32) | 1;
        let enabled = productions.iter().enumerate().filter(|(index, _)| style >> index & 1 == 1);
        let tickets: Vec<usize> =
            enabled.flat_map(|(index, (weight, _))| vec![index; *weight as usize]).collect();
        loop {
            if let Some(code) = productions[self.pick(&tickets)].1(self) {
                return code;
            }
        }
    }

    fn fresh(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn any_type(&mut self) -> Ty {
        match self.below(10) {
            0..4 => self.pick(&INTS),
            4..6 => self.pick(&OTHER_SCALARS),
            _ => self.pick(&AGGREGATES),
        }
    }

    fn declare(&mut self, name: &str, ty: Ty, right: Right) -> &mut Variable {
        let variables = &mut self.scope.variables;
        variables.retain(|shadowed| shadowed.name != name);
        let (name, is_reference) = (name.into(), matches!(ty, Ty::Slice(_)));
        variables.push(Variable {
            name,
            ty,
            is_reference,
            right,
            is_counter: false,
            is_lent: false,
        });
        variables.last_mut().expect("it was just pushed")
    }

    /// Declares a new variable that can only be read, and gives its name.
    fn bind(&mut self, ty: Ty) -> String {
        let name = self.fresh("v");
        self.declare(&name, ty, Right::Read);
        name
    }

    /// Declares a new reference, and gives its name. The stem is "p" if a pattern binds it.
    fn bind_reference(&mut self, stem: &str, ty: Ty, right: Right) -> String {
        let name = self.fresh(stem);
        self.declare(&name, ty, right).is_reference = true;
        name
    }

    /// Undoes afterwards what `write` declares and lends.
    fn scoped<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.clone();
        let written = write(self);
        self.scope = outer;
        written
    }

    /// Leaves to the variable what a borrow with this right leaves, until the scope ends.
    fn lend(&mut self, name: &str, right: Right) {
        let left = if right == Right::Write { Right::None } else { Right::Read };
        for variable in self.scope.variables.iter_mut().filter(|variable| variable.name == name) {
            (variable.right, variable.is_lent) = (variable.right.min(left), true);
        }
    }

    /// Writes code that does not exit. Its declarations and loans stay.
    fn without_exits<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = (std::mem::take(&mut self.scope.targets), self.scope.result.take());
        let written = write(self);
        (self.scope.targets, self.scope.result) = outer;
        written
    }

    /// Writes code that neither changes a variable nor exits.
    fn pure<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        self.scoped(|this| {
            for variable in &mut this.scope.variables {
                variable.right = variable.right.min(Right::Read);
            }
            this.without_exits(write)
        })
    }

    /// A `u32` that depends on every variable in sight.
    fn digest_all(&mut self) -> String {
        let shown = |v: &&Variable| v.right > Right::None && !matches!(v.ty, Ty::Slice(_));
        let digests = self.scope.variables.iter().filter(shown).map(|v| v.ty.digest(&v.path()));
        digests.reduce(|all, digest| format!("mix({all}, {digest})")).unwrap_or("0u32".into())
    }

    fn helper(&mut self) -> String {
        let name = self.fresh(&format!("helper_{}_", self.seed));
        let result = if self.chance(40) { MAYBE } else { self.any_type() };
        (self.scope, self.fuel) = (Scope { result: Some(result), ..Scope::default() }, 6);
        let (mut parameters, mut written) = (vec![(U32, Right::None)], vec!["mut h: u32".into()]);
        self.declare("h", U32, Right::Write);
        for _ in 0..=self.below(2) {
            let right = self.pick(&[Right::None, Right::Read, Right::Write, Right::Write]);
            let is_slice = right > Right::None && self.chance(25);
            let ty = if is_slice { Ty::Slice(&U32) } else { self.any_type() };
            parameters.push((ty, right));
            written.push(match right {
                Right::None => format!("{}: {ty}", self.bind(ty)),
                _ => format!("{}: {}{ty}", self.bind_reference("r", ty, right), right.borrow()),
            });
        }
        let (body, value) = (self.all_statements(), self.expression(result, 1));
        self.helpers.push(Helper { name: name.clone(), parameters, result });
        format!("fn {name}({}) -> {result} {{\n{body}{value}\n}}", written.join(", "))
    }

    fn entry(&mut self, fuel: i32) -> String {
        (self.scope, self.fuel) = (Scope { result: Some(MAYBE), ..Scope::default() }, fuel);
        self.declare("h", U32, Right::Write);
        self.declare("a", U32, Right::Read);
        self.declare("b", U32, Right::Read);
        self.declare("m", Ty::Slice(&U32), Right::Write);
        if self.chance(40) {
            self.declare("w", Ty::Slice(&ROW), Right::Write);
        }
        let variables: String = (0..2).map(|_| self.variable(0) + "\n").collect();
        let (body, digest) = (self.all_statements(), self.digest_all());
        let parameters = "mut h: u32, a: u32, b: u32, m: &mut [u32], w: &mut [[u8; 3]]";
        format!(
            "pub fn program_{}({parameters}) -> Option<u32> {{\n{variables}{body}Some({digest})\n}}",
            self.seed
        )
    }
}

impl Right {
    fn borrow(self) -> &'static str {
        if self == Self::Write { "&mut " } else { "&" }
    }
}

impl Variable {
    fn path(&self) -> String {
        if self.is_reference { format!("(*{})", self.name) } else { self.name.clone() }
    }
}
