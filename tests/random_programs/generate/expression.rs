//! Expressions, by their type.

use super::types::{F32, I16, INTS, MAYBE, OTHER_SCALARS, Ty, U32, USIZE};
use super::{Generator, Right};
use rand::Rng;

impl Generator {
    pub(super) fn expression(&mut self, ty: Ty, depth: u32) -> String {
        if depth == 0 || self.fuel <= 0 {
            return self.leaf(ty);
        }
        self.fuel -= 1;
        let depth = depth - 1;
        self.choose(&[
            (22, &|g| Some(g.operation(ty, depth))),
            (2, &|g| Some(format!("({})", g.branch(Some(ty), depth)))),
            (1, &|g| Some(format!("({})", g.choice(Some(ty), depth)))),
            (3, &|g| Some(format!("({})", g.block(Some(ty), 1, depth)))),
            (1, &|g| Some(format!("({})", g.labelled_block(Some(ty), depth)))),
            (1, &|g| Some(format!("({})", g.endless_loop(Some(ty), depth)))),
            (3, &|g| g.value_or_exit(ty, depth)),
            (8, &|g| g.call(Some(ty), depth).map(|(call, _)| call)),
            (1, &|g| g.replacement(ty, depth)),
            (1, &|g| Some(g.closure_calls(ty, depth))),
        ])
    }

    pub(super) fn any_int(&mut self, depth: u32) -> (String, Ty) {
        if depth == 0
            && let Some(place) = self.place_within_fuel(|ty| matches!(ty, Ty::Int(..)))
        {
            return place;
        }
        let ty = self.pick(&INTS);
        (self.expression(ty, depth), ty)
    }

    /// Indices are expressions too, so this has to end somewhere.
    fn place_within_fuel(&mut self, wanted: impl Fn(Ty) -> bool) -> Option<(String, Ty)> {
        if self.chance(if self.fuel > 0 { 50 } else { 75 }) {
            let variables = self.scope.variables.iter();
            let whole = variables.filter(|v| v.right > Right::None && wanted(v.ty));
            let whole: Vec<_> = whole.map(|variable| (variable.path(), variable.ty)).collect();
            if let Some(found) = self.pick_any(&whole) {
                return Some(found);
            }
        }
        self.place(Right::Read, wanted).map(|place| (place.code, place.ty))
    }

    fn leaf(&mut self, ty: Ty) -> String {
        if self.chance(80)
            && let Some((code, _)) = self.place_within_fuel(|found| found == ty)
        {
            return code;
        }
        match ty {
            Ty::Int(..) | Ty::Float(_) if ty != U32 && self.chance(65) => {
                format!("({} as {ty})", self.any_int(0).0)
            }
            Ty::Int(..) | Ty::Float(_) => self.literal(ty, true),
            Ty::Bool if self.chance(10) => self.chance(50).to_string(),
            Ty::Bool => self.coin(),
            _ => self.construct(ty, 0),
        }
    }

    /// A condition that splits the lanes.
    fn coin(&mut self) -> String {
        let (value, operator) = (self.any_int(0).0, self.pick(&["==", "!=", ">"]));
        format!("({value} {} {operator} 0)", self.pick(&["& 1", "& 2", "& 5", "% 3"]))
    }

    pub(super) fn condition(&mut self, depth: u32) -> String {
        if self.chance(45) { self.coin() } else { self.expression(Ty::Bool, depth) }
    }

    pub(super) fn literal(&mut self, ty: Ty, suffixed: bool) -> String {
        let suffix = if suffixed { ty.to_string() } else { String::new() };
        let Ty::Int(_, bits) = ty else {
            let value = self.pick(&["0.0", "-0.0", "1.0", "-1.5", "0.1", "3.0", "1e10", "-2e-40"]);
            return format!("({value}{suffix})");
        };
        let max = u64::MAX >> (64 - bits + u32::from(ty.is_signed()));
        let value = match self.below(10) {
            0 => return format!("{ty}::{}", self.pick(&["MIN", "MAX"])),
            1 => self.random.random::<u64>() & max,
            2 => 1 << self.below(bits as usize - 1),
            _ => self.below(9) as u64,
        };
        let is_negative = ty.is_signed() && self.chance(35);
        if is_negative { format!("(-{value}{suffix})") } else { format!("{value}{suffix}") }
    }

    /// An operand whose type follows from the other one's.
    fn second(&mut self, ty: Ty, depth: u32) -> String {
        if self.chance(25) { self.literal(ty, false) } else { self.expression(ty, depth) }
    }

    fn operation(&mut self, ty: Ty, depth: u32) -> String {
        match ty {
            Ty::Int(_, bits) => self.integer(ty, bits, depth),
            Ty::Float(_) => self.float(ty, depth),
            Ty::Bool => self.boolean(depth),
            MAYBE if self.chance(50) => self.option(depth),
            _ => self.construct(ty, depth),
        }
    }

    fn infix(&mut self, ty: Ty, operators: &[&str], depth: u32) -> Option<String> {
        let (left, operator) = (self.expression(ty, depth), self.pick(operators));
        Some(format!("({left} {operator} {})", self.expression(ty, depth)))
    }

    fn cast(&mut self, ty: Ty, depth: u32) -> Option<String> {
        let from = if self.chance(70) { self.pick(&INTS) } else { self.pick(&OTHER_SCALARS) };
        let is_valid = from != Ty::Bool || matches!(ty, Ty::Int(..));
        is_valid.then(|| format!("({} as {ty})", self.expression(from, depth)))
    }

    fn integer(&mut self, ty: Ty, bits: u32, depth: u32) -> String {
        self.choose(&[
            (8, &|g| {
                let name = g.pick(&[
                    "wrapping_add",
                    "wrapping_sub",
                    "wrapping_mul",
                    "min",
                    "max",
                    "saturating_add",
                    "saturating_sub",
                ]);
                Some(format!("{}.{name}({})", g.expression(ty, depth), g.second(ty, depth)))
            }),
            (4, &|g| g.infix(ty, &["^", "^", "&", "|"], depth)),
            (3, &|g| g.cast(ty, depth)),
            (2, &|g| {
                let (value, operator) = (g.expression(ty, depth), g.pick(&["<<", ">>"]));
                let limit = bits as usize;
                let by = if g.chance(50) { g.below(limit).to_string() } else { g.small(limit) };
                Some(format!("({value} {operator} {by})"))
            }),
            (2, &|g| {
                let (value, operator) = (g.expression(ty, depth), g.pick(&["/", "%"]));
                let divisor = match g.below(8) {
                    0 => g.expression(ty, depth),
                    1..4 => format!("({} | 1)", g.expression(ty, depth)),
                    _ => (1 + g.below(20)).to_string(),
                };
                Some(format!("({value} {operator} {divisor})"))
            }),
            (1, &|g| Some(format!("(!{})", g.expression(ty, depth)))),
            (2, &|g| {
                let value = g.expression(ty, depth);
                Some(match g.below(4) {
                    0 => format!("{value}.wrapping_shl({})", g.expression(U32, depth)),
                    1 => format!("({value}.leading_zeros() as {ty})"),
                    2 => format!("{value}.checked_mul({}).unwrap_or(1)", g.second(ty, depth)),
                    _ => format!("{value}.rem_euclid({})", 1 + g.below(9)),
                })
            }),
            (2, &|g| {
                let from = g.any_type();
                (ty == U32).then(|| from.digest(&g.expression(from, depth)))
            }),
            (2, &|g| {
                let option = (ty == U32).then(|| g.expression(MAYBE, depth))?;
                Some(match g.below(8) {
                    0 => format!("{option}.unwrap()"),
                    1..4 => {
                        format!("{option}.map_or({}, {})", g.second(ty, 0), g.closure(&[U32], U32))
                    }
                    _ => format!("{option}.unwrap_or({})", g.second(ty, depth)),
                })
            }),
            (2, &|g| (ty == U32).then(|| g.method(depth))?),
            (2, &|g| {
                g.scoped(|g| {
                    let (items, item) = g.values();
                    let initial = g.expression(ty, 0);
                    Some(format!("{items}.fold({initial}, {})", g.closure(&[ty, item], ty)))
                })
            }),
            (3, &|g| {
                let slice = (ty == USIZE).then(|| g.scoped(|g| g.sequence(Right::Read, |_| true)));
                Some(format!("{}.len()", slice??.code))
            }),
        ])
    }

    fn method(&mut self, depth: u32) -> Option<String> {
        self.scoped(|g| {
            let (name, right) = g.pick(&[("weigh", Right::Read), ("advance", Right::Write)]);
            let receiver = g.place(right, |ty| matches!(ty, Ty::Struct | Ty::Enum))?;
            // A method might change a `mut` variable, for all that the macro can tell.
            let is_lent = g.scope.variables.iter().any(|v| v.name == receiver.root && v.is_lent);
            let code = if is_lent { format!("(&{})", receiver.code) } else { receiver.code };
            g.lend(&receiver.root, Right::Write);
            Some(format!("{code}.{name}({})", g.expression(U32, depth)))
        })
    }

    fn float(&mut self, ty: Ty, depth: u32) -> String {
        self.choose(&[
            (6, &|g| g.infix(ty, &["+", "-", "*", "/"], depth)),
            (3, &|g| g.cast(ty, depth)),
            (1, &|g| Some(format!("(-{})", g.expression(ty, depth)))),
            (1, &|g| Some(format!("{}.{}()", g.expression(ty, depth), g.pick(&["abs", "sqrt"])))),
            (1, &|g| {
                let [a, b, c] = [depth, 0, 0].map(|depth| g.expression(ty, depth));
                Some(format!("{a}.mul_add({b}, {c})"))
            }),
        ])
    }

    fn boolean(&mut self, depth: u32) -> String {
        self.choose(&[
            (6, &|g| {
                let ty = if g.chance(80) { g.pick(&INTS) } else { F32 };
                let operator = g.pick(&["<", "<=", ">", ">=", "==", "!="]);
                Some(format!("({} {operator} {})", g.expression(ty, depth), g.second(ty, depth)))
            }),
            (6, &|g| g.infix(Ty::Bool, &["&&", "&&", "||", "||", "^", "&"], depth.max(1))),
            (1, &|g| Some(format!("(!{})", g.expression(Ty::Bool, depth)))),
            (1, &|g| {
                let ty = g.any_type();
                g.pure(|g| g.infix(ty, &["==", "!="], depth))
            }),
            (1, &|g| {
                g.scoped(|g| {
                    let (value, ty) = g.scrutinee(depth);
                    Some(format!("matches!({value}, {})", g.pattern(ty)))
                })
            }),
            (1, &|g| {
                g.scoped(|g| {
                    let ((items, item), name) = (g.values(), g.pick(&["any", "all"]));
                    Some(format!("{items}.{name}({})", g.closure(&[item], Ty::Bool)))
                })
            }),
        ])
    }

    fn option(&mut self, depth: u32) -> String {
        self.choose(&[
            (2, &|g| {
                Some(format!("{}.then_some({})", g.condition(depth), g.expression(U32, depth)))
            }),
            (1, &|g| Some(format!("{}.then({})", g.condition(depth), g.closure(&[], U32)))),
            (1, &|g| {
                Some(format!("{}.map({})", g.expression(MAYBE, depth), g.closure(&[U32], U32)))
            }),
            (1, &|g| {
                Some(format!("{}.or({})", g.expression(MAYBE, depth), g.expression(MAYBE, 0)))
            }),
            (1, &|g| Some(format!("{}.take()", g.place(Right::Write, |ty| ty == MAYBE)?.code))),
            (2, &|g| {
                g.scoped(|g| {
                    let slice = g.sequence(Right::Read, |ty| ty == U32)?.code;
                    Some(format!("{slice}.get({}).copied()", g.small(12)))
                })
            }),
        ])
    }

    fn construct(&mut self, ty: Ty, depth: u32) -> String {
        let mut part = |ty| self.expression(ty, depth);
        match ty {
            Ty::Tuple => format!("({}, {})", part(U32), part(Ty::Bool)),
            Ty::Array(&element, len) => match self.below(4) {
                0 if element.is_scalar() => {
                    let elements: Vec<_> =
                        (0..len).map(|_| self.expression(element, depth)).collect();
                    format!("[{}]", elements.join(", "))
                }
                1 => {
                    let each = self.closure(&[USIZE], element);
                    format!("std::array::from_fn::<{element}, {len}, _>({each})")
                }
                _ => format!("[{}; {len}]", self.expression(element, depth)),
            },
            Ty::Struct => {
                let (y, x) = (part(I16), part(U32));
                match self.scoped(|g| g.pure(|g| g.place(Right::Read, |found| found == ty))) {
                    Some(base) => format!("(Record {{ y: {y}, x: {x}, ..{} }})", base.code),
                    None => format!("Record::new({x}, {y})"),
                }
            }
            Ty::Enum => match self.below(6) {
                0 => "Shape::Empty".into(),
                1 => format!("Shape::Line({})", self.expression(U32, depth)),
                2 => {
                    let (y, x) = (self.expression(I16, depth), self.expression(U32, depth));
                    format!("(Shape::Area {{ y: {y}, x: {x} }})")
                }
                _ => format!("Shape::of({})", self.expression(U32, depth)),
            },
            Ty::Option(&payload) => match self.below(6) {
                0 => format!("None::<{payload}>"),
                1 => format!("Some({})", self.expression(payload, depth)),
                _ => format!("{}.then_some({})", self.coin(), self.expression(payload, depth)),
            },
            _ => unreachable!("scalars and slices are not constructed"),
        }
    }

    /// A call of a helper, and its type.
    pub(super) fn call(&mut self, result: Option<Ty>, depth: u32) -> Option<(String, Ty)> {
        let mut helpers = self.helpers.clone();
        helpers.retain(|helper| result.is_none_or(|result| result == helper.result));
        let helper = self.pick_any(&helpers)?;
        let arguments = self.scoped(|g| {
            let argument = |&(ty, right): &(Ty, Right)| match (right, ty) {
                (Right::None, _) => Some(g.expression(ty, depth)),
                (_, Ty::Slice(_)) => g.reference(ty, right),
                _ => g
                    .reference(ty, right)
                    .or_else(|| Some(format!("{}{{ {} }}", right.borrow(), g.expression(ty, 0)))),
            };
            helper.parameters.iter().map(argument).collect::<Option<Vec<_>>>()
        })?;
        Some((format!("{}({})", helper.name, arguments.join(", ")), helper.result))
    }

    fn replacement(&mut self, ty: Ty, depth: u32) -> Option<String> {
        self.scoped(|g| {
            let place = g.reference(ty, Right::Write)?;
            Some(format!("std::mem::replace({place}, {})", g.expression(ty, depth)))
        })
    }

    /// A closure that changes nothing around it.
    pub(super) fn closure(&mut self, parameters: &[Ty], result: Ty) -> String {
        self.pure(|g| g.any_closure(parameters, result, 0))
    }

    fn any_closure(&mut self, parameters: &[Ty], result: Ty, statements: usize) -> String {
        self.scoped(|g| {
            (g.scope.targets, g.scope.result) = (Vec::new(), Some(result));
            // A closure's branches cannot follow a capture into a method or another function.
            for captured in &mut g.scope.variables {
                let is_plain = captured.ty.is_scalar() && !captured.is_reference;
                if !is_plain && captured.name != "m" {
                    captured.right = captured.right.min(Right::Read);
                }
            }
            let names: Vec<_> =
                parameters.iter().map(|&ty| format!("{}: {ty}", g.bind(ty))).collect();
            format!("|{}| -> {result} {}", names.join(", "), g.block(Some(result), statements, 1))
        })
    }

    /// A closure that may change its captures, called twice where it is made.
    fn closure_calls(&mut self, ty: Ty, depth: u32) -> String {
        let (name, argument) = (self.fresh("c"), self.fresh("v"));
        let (first, closure) = (self.expression(ty, depth), self.any_closure(&[ty], ty, 1));
        let call = format!("let {argument} = {name}({argument});\n{name}({argument})");
        format!("({{\nlet {argument} = {first};\nlet mut {name} = {closure};\n{call}\n}})")
    }
}
