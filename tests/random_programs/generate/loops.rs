//! Loops and iterators. A counter or a length bounds each.

use super::types::{I32, INTS, Ty, U32, USIZE};
use super::{Generator, Right};

impl Generator {
    fn body(&mut self, depth: u32) -> String {
        let statements = 1 + self.below(3);
        self.scoped(|g| g.statements(statements, depth))
    }

    fn counter(&mut self) -> String {
        let name = self.fresh("i");
        self.declare(&name, USIZE, Right::Read).is_counter = true;
        name
    }

    fn bound(&mut self, limit: usize) -> String {
        if self.chance(30) { format!("{}usize", self.below(limit)) } else { self.small(limit) }
    }

    pub(super) fn endless_loop(&mut self, ty: Option<Ty>, depth: u32) -> String {
        self.scoped(|g| {
            let (limit, i) = (g.pure(|g| g.bound(6)), g.counter());
            let value = ty.map(|ty| g.pure(|g| g.expression(ty, 0))).unwrap_or_default();
            let (label, body) = (g.enter(true, ty), g.body(depth));
            let step = format!("if {i} >= {limit} {{ break {value}; }}\n{i} += 1;");
            format!("{{\nlet mut {i} = 0usize;\n{label}: loop {{\n{step}\n{body}}}\n}}")
        })
    }

    pub(super) fn while_loop(&mut self, depth: u32) -> String {
        self.scoped(|g| {
            let (start, limit, i) = (g.bound(3), g.pure(|g| g.bound(8)), g.counter());
            // In a condition, an exit cannot do without its label.
            let targets = std::mem::take(&mut g.scope.targets);
            let more = match g.below(4) {
                0 => format!(" && {}", g.condition(2)),
                1 => format!(" && {}", g.let_test(0)),
                _ => String::new(),
            };
            g.scope.targets = targets;
            let step = format!("{i} += {};\n", 1 + g.below(2));
            // With the step last, a `continue` would skip it.
            let (label, body) = if g.chance(30) {
                let label = g.enter(false, None);
                (label, g.body(depth) + &step)
            } else {
                (g.enter(true, None), step + &g.body(depth))
            };
            format!(
                "{{\nlet mut {i} = {start};\n{label}: while {i} < {limit}{more} {{\n{body}}}\n}}"
            )
        })
    }

    /// Adapters that keep the type of the items.
    fn adapters(&mut self) -> String {
        let count = self.pick(&[0, 0, 0, 1, 1, 2]);
        let adapter = |_| match self.below(4) {
            0 => ".rev()".into(),
            1 => format!(".step_by({} + 1)", self.bound(3)),
            2 => format!(".skip({})", self.bound(4)),
            _ => format!(".take({})", self.bound(7)),
        };
        (0..count).map(adapter).collect::<Vec<String>>().concat()
    }

    /// An iterator over values, and their type. It borrows until the scope ends.
    pub(super) fn values(&mut self) -> (String, Ty) {
        let sequence = self.chance(60).then(|| self.sequence(Right::Read, |_| true)).flatten();
        let (items, ty) = match sequence {
            Some(place) => (format!("{}.iter().copied()", place.code), place.ty),
            None => (format!("({}..{})", self.bound(3), self.bound(8)), USIZE),
        };
        (items + &self.adapters(), ty)
    }

    /// The pattern and the iterator of a `for` loop.
    fn header(&mut self) -> String {
        self.choose(&[
            (6, &|g| {
                let start = if g.chance(60) { "0".into() } else { g.bound(4) };
                let slice = g.chance(25).then(|| g.pure(|g| g.sequence(Right::Read, |_| true)));
                let end = slice.flatten().map_or_else(|| g.bound(11), |s| s.code + ".len()");
                let range = if g.chance(15) {
                    format!("{start}..={end}")
                } else {
                    format!("({start}..{end}){}", g.adapters())
                };
                Some(format!("{} in {range}", g.counter()))
            }),
            (2, &|g| {
                let ty = g.pick(&INTS);
                let (base, count) = (g.pick(&["MIN", "MAX"]), g.bound(6));
                let range = match (base, g.pick(&["..", "..="])) {
                    ("MIN", dots) => format!("{ty}::MIN{dots}{ty}::MIN + {count} as {ty}"),
                    (_, dots) => format!("{ty}::MAX - {count} as {ty}{dots}{ty}::MAX"),
                };
                let adapter = g.pick(&["", "", ".rev()", ".step_by(2)", ".rev().step_by(3)"]);
                Some(format!("{} in ({range}){adapter}", g.bind(ty)))
            }),
            (1, &|g| {
                let range = format!("-({} as i32)..{} as i32", g.bound(4), g.bound(4));
                let adapters = g.adapters();
                Some(format!("{} in ({range}){adapters}", g.bind(I32)))
            }),
            (2, &|g| {
                let (items, ty) = g.values();
                Some(format!("({}, {}) in {items}.enumerate()", g.counter(), g.bind(ty)))
            }),
            (1, &|g| {
                let ((items, ty), adapters) = (g.values(), g.adapters());
                // The closure borrows what it reads for the whole loop.
                let each = g.scoped(|g| {
                    g.scope.variables.retain(|v| !v.is_reference && v.right == Right::Read);
                    g.closure(&[ty], U32)
                });
                Some(format!("{} in {items}{adapters}.map({each})", g.bind(U32)))
            }),
            (4, &|g| {
                let right = g.pick(&[Right::Read, Right::Write, Right::Write]);
                let place = g.sequence(right, |_| true)?;
                let method = if right == Right::Write { "iter_mut" } else { "iter" };
                let items = format!("{}.{method}(){}", place.code, g.adapters());
                if g.chance(70) {
                    return Some(format!("{} in {items}", g.bind_reference("p", place.ty, right)));
                }
                let (others, ty) = g.values();
                let item = g.bind_reference("p", place.ty, right);
                Some(format!("({item}, {}) in {items}.zip({others})", g.bind(ty)))
            }),
            (1, &|g| {
                let (method, right) = g.pick(&[
                    ("chunks", Right::Read),
                    ("windows", Right::Read),
                    ("chunks_mut", Right::Write),
                    ("chunks_exact_mut", Right::Write),
                ]);
                let memory = |v: &&super::Variable| v.name == "m" && v.right >= right;
                g.scope.variables.iter().find(memory)?;
                g.lend("m", right);
                let size = g.bound(5);
                Some(format!(
                    "{} in m.{method}({size} + 3)",
                    g.bind_reference("p", Ty::Slice(&U32), right)
                ))
            }),
        ])
    }

    pub(super) fn for_loop(&mut self, depth: u32) -> String {
        self.scoped(|g| {
            let (attribute, header) = if g.chance(15) {
                let end = g.bound(5);
                ("#[unroll]\n", format!("{} in 0..{end}.min(3)", g.counter()))
            } else {
                ("", g.without_exits(Self::header))
            };
            let (label, body) = (g.enter(true, None), g.body(depth));
            format!("{attribute}{label}: for {header} {{\n{body}}}")
        })
    }
}
