//! Statements.

use super::types::{I16, MAYBE, Ty, U32};
use super::{Generator, Right};

impl Generator {
    /// As many statements as the fuel lasts for.
    pub(super) fn all_statements(&mut self) -> String {
        let mut body = String::new();
        while self.fuel > 0 {
            body += &self.statements(1, 3);
        }
        body
    }

    pub(super) fn statements(&mut self, count: usize, depth: u32) -> String {
        (0..count).map(|_| self.statement(depth) + "\n").collect()
    }

    fn statement(&mut self, depth: u32) -> String {
        self.fuel -= 1;
        let inner = depth.saturating_sub(1);
        let weight = if depth > 0 && self.fuel > 0 { 1 } else { 0 };
        let size = self.pick(&[1, 1, 2]);
        self.choose(&[
            (3, &|g| Some(g.variable(size))),
            (8, &|g| g.assignment(size)),
            (4, &|g| g.observation(size)),
            (3, &|g| g.compound_assignment(size)),
            (4, &|g| {
                let exit = g.exit()?;
                let effect = g.chance(40).then(|| g.assignment(0)).flatten().unwrap_or_default();
                Some(format!("if {} {{ {effect} {exit}; }}", g.condition(1)))
            }),
            (1, &|g| g.let_else()),
            (1, &|g| g.exchange()),
            (1, &|g| {
                let value = g.chance(40).then(|| g.expression(U32, 1))?;
                Some(format!("assert!({value} % 16 != 3);"))
            }),
            (6, &|g| {
                let (call, ty) = g.call(None, 1)?;
                Some(format!("let {} = {call};", g.bind(ty)))
            }),
            (7 * weight, &|g| Some(g.branch(None, inner))),
            (3 * weight, &|g| Some(g.choice(None, inner))),
            (8 * weight, &|g| Some(g.for_loop(inner))),
            (2 * weight, &|g| Some(g.while_loop(inner))),
            (weight, &|g| Some(g.endless_loop(None, inner))),
            (2 * weight, &|g| Some(g.labelled_block(None, inner))),
            (3 * weight, &|g| g.alias(inner)),
            (2 * weight, &|g| g.moving_reference(inner)),
            (2 * weight, &|g| g.match_by_reference(inner)),
        ])
    }

    pub(super) fn variable(&mut self, depth: u32) -> String {
        let ty = self.any_type();
        let value = self.expression(ty, depth);
        let old = self.scope.variables.iter().filter(|variable| variable.name.starts_with('v'));
        let old: Vec<String> = old.map(|variable| variable.name.clone()).collect();
        let shadowed = self.pick_any(&old).filter(|_| self.chance(15));
        let name = shadowed.unwrap_or_else(|| self.fresh("v"));
        let annotation = if self.chance(30) { format!(": {ty}") } else { String::new() };
        self.declare(&name, ty, Right::Write);
        format!("let mut {name}{annotation} = {value};")
    }

    pub(super) fn assignment(&mut self, depth: u32) -> Option<String> {
        let place = self.sized_place(Right::Write)?;
        Some(format!("{} = {};", place.code, self.expression(place.ty, depth)))
    }

    /// Mixes a value into a place, so that the result depends on what was run, and in which order.
    fn observation(&mut self, depth: u32) -> Option<String> {
        self.scoped(|g| {
            let (place, ty) = (g.reference(U32, Right::Write)?, g.any_type());
            let seen = g.sized_place(Right::Read).filter(|_| g.chance(70));
            let (value, ty) =
                seen.map_or_else(|| (g.expression(ty, depth), ty), |p| (p.code, p.ty));
            Some(format!("note({place}, {});", ty.digest(&value)))
        })
    }

    fn compound_assignment(&mut self, depth: u32) -> Option<String> {
        let place = self.place(Right::Write, Ty::is_scalar)?;
        // It is refused for both sides to change a variable.
        let is_left_pure = !["{", "&mut", ".advance", ".take()", "helper"]
            .iter()
            .any(|sign| place.code.contains(sign));
        let operator = match place.ty {
            Ty::Float(_) => self.pick(&["+=", "-=", "*="]),
            _ => self.pick(&["^=", "^=", "|=", "&="]),
        };
        let value = |g: &mut Self| g.expression(place.ty, depth);
        let value = if is_left_pure { value(self) } else { self.pure(value) };
        Some(format!("{} {operator} {value};", place.code))
    }

    fn let_else(&mut self) -> Option<String> {
        let (exit, (value, ty)) = (self.exit()?, self.scrutinee(1));
        Some(format!("let ({}) = {value} else {{ {exit} }};", self.pattern(ty)))
    }

    fn exchange(&mut self) -> Option<String> {
        self.scoped(|g| {
            if g.chance(30) {
                let slice = g.sequence(Right::Write, |_| true)?.code;
                return Some(format!("{slice}.swap({}, {});", g.index(2), g.index(2)));
            }
            if g.chance(50) {
                let (first, second) = (g.sized_place(Right::Write)?, g.sized_place(Right::Write)?);
                let values = [first.ty, second.ty].map(|ty| g.expression(ty, 1)).join(", ");
                return Some(format!("({}, {}) = ({values});", first.code, second.code));
            }
            let first = g.lent_place(Right::Write, |ty| !matches!(ty, Ty::Slice(_)))?;
            let second = g.reference(first.ty, Right::Write)?;
            Some(format!("std::mem::swap(&mut {}, {second});", first.code))
        })
    }

    /// A block that works through a reference.
    fn alias(&mut self, depth: u32) -> Option<String> {
        self.scoped(|g| {
            let right = g.pick(&[Right::Read, Right::Write, Right::Write, Right::Write]);
            let (value, ty) = if g.chance(25) {
                let place = g.sequence(right, |ty| ty == U32)?;
                (format!("{}[..]", place.code), Ty::Slice(&U32))
            } else {
                let place = g.lent_place(right, |ty| !matches!(ty, Ty::Slice(_)))?;
                (place.code, place.ty)
            };
            let (name, body) = (g.bind_reference("r", ty, right), g.statements(2, depth));
            Some(format!("{{\nlet {name} = {}{value};\n{body}}}", right.borrow()))
        })
    }

    /// A reference to memory that is chosen at run time, or moves on in a loop.
    fn moving_reference(&mut self, depth: u32) -> Option<String> {
        self.scoped(|g| {
            g.scope.variables.iter().find(|v| v.name == "m" && v.right > Right::None)?;
            let (condition, first, second) = g.pure(|g| (g.condition(1), g.index(8), g.index(8)));
            g.lend("m", Right::Read);
            if g.chance(50) {
                let value = format!("if {condition} {{ &m[{first}] }} else {{ &m[{second}] }}");
                let name = g.bind_reference("r", U32, Right::Read);
                return Some(format!("{{\nlet {name} = {value};\n{}}}", g.statements(2, depth)));
            }
            let (rest, step) = (g.fresh("rest"), 1 + g.below(2));
            let (name, label) = (g.bind_reference("r", U32, Right::Read), g.enter(true, None));
            let header = format!("{label}: while let Some({name}) = {rest}.get({})", step - 1);
            let body = format!("{rest} = &{rest}[{step}..];\n{}", g.statements(2, depth));
            Some(format!("{{\nlet mut {rest} = &m[{first}..];\n{header} {{\n{body}}}\n}}"))
        })
    }

    /// An `if let` that binds references.
    fn match_by_reference(&mut self, depth: u32) -> Option<String> {
        self.scoped(|g| {
            let right = g.pick(&[Right::Read, Right::Write, Right::Write]);
            if g.chance(40) {
                let (place, index) =
                    (g.sequence(right, |_| true)?, g.without_exits(|g| g.small(12)));
                // `get_mut` is for memory.
                let right = if ["m", "w"].contains(&&*place.root) && !place.code.starts_with("w[") {
                    right
                } else {
                    Right::Read
                };
                let method = if right == Right::Write { "get_mut" } else { "get" };
                let (name, body) = (g.bind_reference("p", place.ty, right), g.side(None, depth));
                return Some(format!(
                    "if let Some({name}) = {}.{method}({index}) {body}",
                    place.code
                ));
            }
            let place = g.lent_place(right, |ty| [MAYBE, Ty::Enum, Ty::Struct].contains(&ty))?;
            let x = g.bind_reference("p", U32, right);
            let pattern = match place.ty {
                MAYBE => format!("Some({x})"),
                Ty::Enum => {
                    format!("Shape::Area {{ x: {x}, y: {} }}", g.bind_reference("p", I16, right))
                }
                _ => format!("Record {{ x: {x}, y: 0.., .. }}"),
            };
            Some(format!(
                "if let {pattern} = {}{} {}",
                right.borrow(),
                place.code,
                g.side(None, depth)
            ))
        })
    }
}
