//! The names in a function's body. Nested scopes are flattened by renaming what they declare.

use super::declaration::Name;
use super::operand::is_reserved;
use crate::{
    Function, Label, Operand, Parameter, ParameterId, Piece, Register, Statement, Symbol,
    VariableId,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;
use std::fmt::Write;

/// The variables and functions of the module.
pub(super) type Globals<'a> = FxHashMap<&'a str, Symbol>;

#[derive(Clone, Copy)]
pub(super) enum Binding {
    Register(Register),
    /// So many registers, from this one on.
    Vector(Register, u8),
    Symbol(Symbol),
}

/// A binding and the depth of the scope that made it.
type Bound = (Binding, usize);

/// What is known of a name that is used as a label. It may be placed after its use, in the same
/// scope or in an outer one, so operands index these until [`Scopes::finish`].
#[derive(Clone, Copy)]
enum Mention<'a> {
    Open(Name<'a>),
    Placed(Label),
    SameAs(usize),
}

#[derive(Default)]
struct Scope<'a> {
    /// The bindings to restore when it closes.
    hidden: Vec<(Cow<'a, str>, Option<Bound>)>,
    labels: FxHashMap<&'a str, usize>,
}

/// `%r<N>` in the outermost scope. Compilers declare nearly all registers so, and a table of their
/// names would outgrow the cache.
struct Range<'a> {
    prefix: &'a str,
    first: Register,
    count: usize,
}

/// They are searched in turn, so any more are bound name by name.
const MAX_RANGES: usize = 16;

/// `prefix` and a number, as `%r<N>` makes them.
pub(super) fn numbered(prefix: &str, number: usize) -> String {
    let digits = number.checked_ilog10().unwrap_or(0) + 1;
    let mut name = String::with_capacity(prefix.len() + digits as usize);
    name.push_str(prefix);
    write!(name, "{number}").expect("writing to a string cannot fail");
    name
}

/// The reverse of [`numbered`], for a prefix that does not end in a digit.
fn split_number(name: &str) -> Option<(&str, usize)> {
    let digits = name.bytes().rev().take_while(u8::is_ascii_digit).count();
    let (prefix, digits) = name.split_at(name.len() - digits);
    let number = digits.parse().ok()?;
    (digits.len() == 1 || !digits.starts_with('0')).then_some((prefix, number))
}

#[derive(Default)]
pub(super) struct Scopes<'a> {
    visible: FxHashMap<Cow<'a, str>, Bound>,
    ranges: Vec<Range<'a>>,
    outermost: Scope<'a>,
    nested: Vec<Scope<'a>>,
    mentions: Vec<Mention<'a>>,
    /// The names that the flattened function has, unless they are visible under that name.
    taken: FxHashSet<String>,
    /// Those that were renamed instead. The one at index `n` ends in `_` and `n + 1`.
    renamed: Vec<String>,
}

impl<'a> Scopes<'a> {
    /// The outermost scope, with all that `function` already declares.
    pub fn of(function: &'a Function) -> Self {
        let mut scopes = Self::default();
        let in_memory = |all: &'a [Parameter]| (0..).zip(all).filter(|(_, it)| !it.is_register);
        let mut bind = |name: &'a str, binding| scopes.visible.insert(name.into(), (binding, 0));
        for (index, parameter) in in_memory(&function.parameters) {
            bind(&parameter.name, Binding::Symbol(Symbol::Parameter(ParameterId(index))));
        }
        for (index, result) in in_memory(&function.returns) {
            bind(&result.name, Binding::Symbol(Symbol::Return(ParameterId(index))));
        }
        for (index, variable) in (0..).zip(&function.variables) {
            bind(&variable.name, Binding::Symbol(Symbol::Local(VariableId(index))));
        }
        for (index, register) in (0..).zip(&function.registers) {
            bind(&register.name, Binding::Register(Register(index)));
        }
        for (index, name) in (0..).zip(&function.labels) {
            scopes.taken.insert(name.clone());
            scopes.outermost.labels.insert(name, scopes.mentions.len());
            scopes.mentions.push(Mention::Placed(Label(index)));
        }
        scopes
    }

    pub fn depth(&self) -> usize {
        self.nested.len()
    }

    pub fn open(&mut self) {
        self.nested.push(Scope::default());
    }

    pub fn close(&mut self) {
        let Some(closed) = self.nested.pop() else { return };
        for (name, hidden) in closed.hidden {
            match hidden {
                Some(bound) => self.visible.insert(name, bound),
                None => self.visible.remove(&name),
            };
        }
        let outer = self.nested.last_mut().unwrap_or(&mut self.outermost);
        for (name, index) in closed.labels {
            if let Mention::Open(_) = self.mentions[index] {
                let known = *outer.labels.entry(name).or_insert(index);
                if known != index {
                    self.mentions[index] = Mention::SameAs(known);
                }
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<Binding> {
        self.bound(name).map(|bound| bound.0)
    }

    fn bound(&self, name: &str) -> Option<Bound> {
        self.visible.get(name).copied().or_else(|| {
            let (prefix, number) = split_number(name)?;
            let range = self.ranges.iter().find(|range| range.prefix == prefix)?;
            let register = || Register(range.first.0 + number as u32);
            (number < range.count).then(|| (Binding::Register(register()), 0))
        })
    }

    /// Whether the innermost scope has this name.
    pub fn declares(&self, name: &str) -> bool {
        self.bound(name).is_some_and(|bound| bound.1 == self.depth())
    }

    /// Binds the `names` of `prefix<N>` to the registers from `first` on, unless any needs renaming
    /// or they must be bound one by one for another reason.
    pub fn bind_range(
        &mut self,
        prefix: &'a str,
        names: &[String],
        first: Register,
        globals: &Globals<'_>,
    ) -> bool {
        let fits = self.depth() == 0
            && self.ranges.len() < MAX_RANGES
            && self.ranges.iter().all(|range| range.prefix != prefix)
            && prefix.starts_with('%')
            && !prefix.ends_with(|c: char| c.is_ascii_digit())
            && names.iter().all(|name| self.is_free(name, globals));
        self.ranges.extend(fits.then_some(Range { prefix, first, count: names.len() }));
        fits
    }

    fn is_free(&self, name: &str, globals: &Globals<'_>) -> bool {
        let renamed = split_number(name).and_then(|(_, n)| self.renamed.get(n.checked_sub(1)?));
        self.bound(name).is_none()
            && renamed.is_none_or(|renamed| renamed != name)
            && !self.taken.contains(name)
            && !globals.contains_key(name)
            && !is_reserved(name)
    }

    pub fn bind(&mut self, name: Cow<'a, str>, binding: Binding) {
        let bound = (binding, self.depth());
        match self.nested.last_mut() {
            Some(scope) => scope.hidden.push((name.clone(), self.visible.insert(name, bound))),
            None => _ = self.visible.insert(name, bound),
        }
    }

    /// A name for the flattened function, which is `wanted` if that is free. `plain` says that it
    /// is about to be bound under that very name.
    pub fn unique(&mut self, wanted: &str, plain: bool, globals: &Globals<'_>) -> String {
        if self.is_free(wanted, globals) {
            if !plain || self.depth() > 0 {
                self.taken.insert(wanted.to_owned());
            }
            return wanted.to_owned();
        }
        let prefix = [wanted, "_"].concat();
        loop {
            let name = numbered(&prefix, self.renamed.len() + 1);
            let is_free = self.is_free(&name, globals);
            self.renamed.push(name.clone());
            if is_free {
                return name;
            }
        }
    }

    /// A stand-in for the label with this name.
    pub fn mention(&mut self, name: Name<'a>) -> Label {
        let scope = self.nested.last_mut().unwrap_or(&mut self.outermost);
        let index = *scope.labels.entry(name.text).or_insert_with(|| {
            self.mentions.push(Mention::Open(name));
            self.mentions.len() - 1
        });
        Label(index as u32)
    }

    /// Gives false if this scope already has the label.
    pub fn place(&mut self, name: Name<'a>, label: Label) -> bool {
        let index = self.mention(name).index();
        matches!(
            std::mem::replace(&mut self.mentions[index], Mention::Placed(label)),
            Mention::Open(_)
        )
    }

    fn resolve(&self, stand_in: Label) -> Result<Label, Name<'a>> {
        let mut index = stand_in.index();
        loop {
            match self.mentions[index] {
                Mention::Open(name) => return Err(name),
                Mention::Placed(label) => return Ok(label),
                Mention::SameAs(outer) => index = outer,
            }
        }
    }

    /// Replaces the stand-ins with labels, or gives the first name that was never declared.
    pub fn finish(&self, statements: &mut [Statement]) -> Result<(), Name<'a>> {
        for statement in statements {
            match statement {
                Statement::Instruction(instruction) => {
                    if let Some(last) = instruction.operands.last_mut() {
                        let listed = match last {
                            Operand::List(items) => items,
                            only => std::slice::from_mut(only),
                        };
                        for operand in listed {
                            if let Operand::Label(label) = operand {
                                *label = self.resolve(*label)?;
                            }
                        }
                    }
                }
                Statement::Opaque(opaque) => {
                    for piece in &mut opaque.pieces {
                        if let Piece::Operand(Operand::Label(label)) = *piece {
                            *piece = match self.resolve(label) {
                                Ok(label) => Piece::Operand(Operand::Label(label)),
                                Err(name) => Piece::Text(name.text.to_owned()),
                            };
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}
