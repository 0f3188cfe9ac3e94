//! Branches, patterns and exits. A type of `None` asks for a statement.

use super::types::{I16, MAYBE, ROW, Ty, U8, U32};
use super::{Generator, Right, Target};

impl Generator {
    pub(super) fn block(&mut self, ty: Option<Ty>, statements: usize, depth: u32) -> String {
        self.scoped(|g| {
            let body = g.statements(statements, depth);
            let value = ty.map(|ty| g.expression(ty, depth) + "\n").unwrap_or_default();
            format!("{{\n{body}{value}}}")
        })
    }

    /// One side of a branch.
    pub(super) fn side(&mut self, ty: Option<Ty>, depth: u32) -> String {
        let statements = self.below(2) + usize::from(ty.is_none());
        self.block(ty, statements, depth)
    }

    pub(super) fn branch(&mut self, ty: Option<Ty>, depth: u32) -> String {
        let then = self.scoped(|g| {
            let condition = match g.below(10) {
                0 | 1 => g.let_test(depth),
                2 => format!("{} && {}", g.let_test(0), g.condition(1)),
                3 if g.chance(50) => {
                    format!("{} && {} && {}", g.condition(1), g.let_test(0), g.let_test(0))
                }
                _ => g.condition(depth + 1),
            };
            format!("if {condition} {}", g.side(ty, depth))
        });
        match self.below(10) {
            0 => format!("{then} else {}", self.branch(ty, depth)),
            1..6 if ty.is_none() => then,
            _ => format!("{then} else {}", self.side(ty, depth)),
        }
    }

    pub(super) fn let_test(&mut self, depth: u32) -> String {
        let (value, ty) = self.scrutinee(depth);
        format!("let {} = {value}", self.pattern(ty))
    }

    pub(super) fn scrutinee(&mut self, depth: u32) -> (String, Ty) {
        let matched = [Ty::Tuple, Ty::Enum, MAYBE, Ty::Option(&Ty::Tuple), Ty::Struct, ROW];
        if self.chance(40)
            && let Some(place) = self.place(Right::Read, |ty| matched.contains(&ty))
        {
            return (place.code, place.ty);
        }
        if self.chance(35) {
            let (value, ty) = self.any_int(depth);
            return (format!("({value} % 9)"), ty);
        }
        let ty = self.pick(&[MAYBE, MAYBE, Ty::Enum, Ty::Enum, Ty::Tuple, U8]);
        (self.expression(ty, depth), ty)
    }

    /// A pattern, whose variables are declared.
    pub(super) fn pattern(&mut self, ty: Ty) -> String {
        let (low, high) = (self.below(4), 4 + self.below(4));
        match (ty, self.below(6)) {
            (Ty::Int(..), 0) => format!("{low}"),
            (Ty::Int(..), 1) => format!("({low} | {high})"),
            (Ty::Int(..), 2) if ty.is_signed() => format!("-{high}..{low}"),
            (Ty::Int(..), 2) => format!("({high}..)"),
            (Ty::Int(..), 3) => format!("{} @ {low}..{high}", self.bind(ty)),
            (Ty::Int(..), _) => format!("{low}..={high}"),
            (Ty::Tuple, 0..3) => format!("({}, {})", self.bind(U32), self.chance(50)),
            (Ty::Tuple, _) => format!("({}, {})", self.pattern(U32), self.inner(Ty::Bool)),
            (Ty::Struct, _) => {
                format!("Record {{ x: {}, y: {}, .. }}", self.inner(U32), self.pattern(I16))
            }
            (ROW, _) => format!("[{}, .., {}]", self.pattern(U8), self.bind(U8)),
            (Ty::Enum, 0) => "Shape::Empty".into(),
            (Ty::Enum, 1) => {
                format!("Shape::Line({0}) | Shape::Area {{ x: {0}, .. }}", self.bind(U32))
            }
            (Ty::Enum, 2 | 3) => format!("Shape::Line({})", self.inner(U32)),
            (Ty::Enum, _) => {
                format!("Shape::Area {{ y: {}, x: {} }}", self.inner(I16), self.inner(U32))
            }
            (Ty::Option(_), 0) => "None".into(),
            (Ty::Option(&payload), _) => format!("Some({})", self.inner(payload)),
            _ => self.chance(50).to_string(),
        }
    }

    fn inner(&mut self, ty: Ty) -> String {
        match self.below(6) {
            0 => "_".into(),
            1 => self.pattern(ty),
            _ => self.bind(ty),
        }
    }

    pub(super) fn choice(&mut self, ty: Option<Ty>, depth: u32) -> String {
        let (value, matched) = self.scrutinee(depth);
        let mut arms = String::new();
        for _ in 0..=self.below(3) {
            self.fuel -= 1;
            arms += &self.scoped(|g| {
                let pattern = g.pattern(matched);
                let guard = if g.chance(30) { g.guard(&value) } else { String::new() };
                format!("{pattern}{guard} => {},\n", g.arm(ty, depth))
            });
        }
        let last = self.scoped(|g| {
            let pattern = if g.chance(30) { g.bind(matched) } else { "_".into() };
            format!("{pattern} => {},\n", g.side(ty, depth))
        });
        format!("match {value} {{\n{arms}{last}}}")
    }

    fn guard(&mut self, scrutinee: &str) -> String {
        self.scoped(|g| {
            for word in scrutinee.split(|c: char| !c.is_alphanumeric()) {
                g.lend(word, Right::Read);
            }
            format!(" if {}", g.without_exits(|g| g.condition(2)))
        })
    }

    fn arm(&mut self, ty: Option<Ty>, depth: u32) -> String {
        let exit = self.chance(12).then(|| self.exit()).flatten();
        exit.unwrap_or_else(|| self.side(ty, depth))
    }

    pub(super) fn labelled_block(&mut self, ty: Option<Ty>, depth: u32) -> String {
        self.scoped(|g| {
            let label = g.enter(false, ty);
            format!("{label}: {}", g.block(ty, 2, depth))
        })
    }

    /// Adds a target to the scope, and gives its label.
    pub(super) fn enter(&mut self, is_loop: bool, value: Option<Ty>) -> String {
        let label = self.fresh("'l");
        self.scope.targets.push(Target { label: label.clone(), is_loop, value });
        label
    }

    /// A `break`, `continue` or `return`.
    pub(super) fn exit(&mut self) -> Option<String> {
        let count = self.scope.targets.len();
        if count == 0 || self.chance(12) {
            // Most lanes should see most of the program.
            let result = self.scope.result.filter(|_| self.chance(60))?;
            let is_traced = result == MAYBE && self.chance(70);
            let value = if is_traced {
                format!("Some({})", self.digest_all())
            } else {
                self.expression(result, 1)
            };
            return Some(format!("return {value}"));
        }
        let index = self.below(count);
        let Target { mut label, is_loop, value } = self.scope.targets[index].clone();
        if is_loop && index == count - 1 && self.chance(50) {
            label.clear();
        }
        Some(match value {
            _ if is_loop && self.chance(45) => format!("continue {label}"),
            Some(ty) => format!("break {label} {}", self.expression(ty, 1)),
            None => format!("break {label}"),
        })
    }

    pub(super) fn value_or_exit(&mut self, ty: Ty, depth: u32) -> Option<String> {
        let can_try = matches!(self.scope.result, Some(Ty::Option(_)));
        if can_try && ty == U32 && self.chance(35) {
            return Some(format!("{}?", self.expression(MAYBE, depth)));
        }
        let exit = self.exit()?;
        let (condition, value) = (self.condition(depth), self.expression(ty, depth));
        Some(match self.below(3) {
            0 => format!("(if {condition} {{ {value} }} else {{ {exit} }})"),
            1 => format!("(match {condition} {{ true => {exit}, false => {value} }})"),
            _ => {
                let effect = self.assignment(0).unwrap_or_default();
                format!("({{\n{effect}\nif {condition} {{ {exit}; }}\n{value}\n}})")
            }
        })
    }
}
