//! Places, indices and slices.

use super::types::{Step, Ty, USIZE};
use super::{Generator, Right};

/// Every thread has at least this many elements of memory.
const LEAST_LEN: usize = 8;

pub struct Place {
    pub code: String,
    pub root: String,
    pub ty: Ty,
}

impl Generator {
    /// A variable, or a part of one, of a type that `wanted` accepts.
    pub(super) fn place(&mut self, right: Right, wanted: impl Fn(Ty) -> bool) -> Option<Place> {
        let mut candidates = Vec::new();
        for variable in self.scope.variables.iter().filter(|variable| variable.right >= right) {
            let paths = variable.ty.paths().into_iter().filter(|(_, ty)| wanted(*ty));
            candidates.extend(paths.map(|(steps, ty)| (variable.clone(), steps, ty)));
        }
        // The newest variables are the ones that a construct has just bound.
        let oldest = if self.chance(40) { candidates.len().saturating_sub(2) } else { 0 };
        let (variable, steps, ty) = self.pick_any(&candidates[oldest..])?;
        let is_whole = steps.is_empty() && !matches!(ty, Ty::Slice(_));
        let mut code = if is_whole { variable.path() } else { variable.name.clone() };
        for step in steps {
            code += &match step {
                Step::Field(name) => format!(".{name}"),
                Step::Index(len) => format!("[{}]", self.index(len.unwrap_or(LEAST_LEN))),
            };
        }
        Some(Place { code, root: variable.name, ty })
    }

    pub(super) fn sized_place(&mut self, right: Right) -> Option<Place> {
        self.place(right, |ty| !matches!(ty, Ty::Slice(_)))
    }

    /// A place that is lent until the scope ends.
    pub(super) fn lent_place(
        &mut self,
        right: Right,
        wanted: impl Fn(Ty) -> bool,
    ) -> Option<Place> {
        let place = self.without_exits(|g| g.place(right, wanted))?;
        self.lend(&place.root, right);
        Some(place)
    }

    /// Mostly below `len`.
    pub(super) fn index(&mut self, len: usize) -> String {
        let counters = self.scope.variables.iter().filter(|variable| variable.is_counter);
        let counters: Vec<String> = counters.map(|counter| counter.name.clone()).collect();
        if !counters.is_empty() && self.chance(if len < LEAST_LEN { 25 } else { 75 }) {
            let (i, j, k) = (self.pick(&counters), self.pick(&counters), self.below(4));
            return match self.below(if len < LEAST_LEN { 4 } else { 10 }) {
                0..3 => format!("{i} % {len}"),
                3 | 4 => i,
                5 => format!("{i} + {k}"),
                6 => format!("{i} * 2 + {k}"),
                7 => format!("{i} + {j}"),
                8 => format!("{}usize.wrapping_sub({i})", len - k),
                _ => format!("({i} as i32 + {k} - 1) as usize"),
            };
        }
        if self.chance(40) {
            return self.below(len).to_string();
        }
        let limit = len + usize::from(self.chance(5));
        self.small(limit)
    }

    /// A `usize` below the limit.
    pub(super) fn small(&mut self, limit: usize) -> String {
        if self.nesting > 1 {
            return format!("{}usize", self.below(limit));
        }
        let depth = u32::from(self.chance(20));
        self.nesting += 1;
        let (value, ty) = self.any_int(depth);
        self.nesting -= 1;
        if ty == USIZE {
            format!("({value} % {limit})")
        } else {
            format!("({value} as usize % {limit})")
        }
    }

    /// An array or slice, or a part of one, that is lent until the scope ends. Its type is that of
    /// an element.
    pub(super) fn sequence(&mut self, right: Right, wanted: impl Fn(Ty) -> bool) -> Option<Place> {
        let holds = |ty| matches!(ty, Ty::Array(&item, _) | Ty::Slice(&item) if wanted(item));
        let Place { mut code, root, ty } = self.lent_place(right, holds)?;
        code += &self.without_exits(|g| match (ty, g.below(8)) {
            (Ty::Array(_, len), 0) => format!("[{}..]", g.below(len + 1)),
            (Ty::Array(_, len), 1) => format!("[..={}]", g.below(len)),
            // Only these are certainly in memory, where a part can have run-time bounds.
            _ if code != "m" && code != "w" => String::new(),
            (_, 0) => format!("[{}..]", g.small(5)),
            (_, 1) => format!("[..{}]", g.small(10)),
            (_, 2) => format!("[{}..={}]", g.small(3), 1 + g.below(8)),
            _ => String::new(),
        });
        Some(Place { code, root, ty: ty.parts()[0].1 })
    }

    /// A reference, which borrows until the scope ends.
    pub(super) fn reference(&mut self, ty: Ty, right: Right) -> Option<String> {
        let before = self.scope.variables.clone();
        let place = match ty {
            Ty::Slice(&element) => self.sequence(right, |found| found == element)?,
            _ => self.lent_place(right, |found| found == ty)?,
        };
        let root = before.iter().find(|variable| variable.name == place.root)?;
        let is_whole = root.is_reference && [&root.path(), &root.name].contains(&&place.code);
        // A `&mut` that a pattern bound, or that is borrowed, must be reborrowed by hand.
        Some(match (is_whole, root.is_lent || root.name.starts_with('p')) {
            (true, false) => place.root,
            (true, true) => format!("{}*{}", right.borrow(), place.root),
            (false, _) => format!("{}{}", right.borrow(), place.code),
        })
    }
}
