//! Tracks local variables and their uses, to find what each run-time branch or loop must carry.
//!
//! Both sides of a branch run on the host, one after the other. Every outer variable that they may
//! change is therefore shown to the scope before, between and after them. Leaving one out would be
//! a miscompilation, so anything that syntax cannot rule out is shown, and classified by its type.

use crate::names::is_scalar;
use crate::types::{bare_name, ungroup};
use proc_macro2::TokenStream;
use quote::quote_spanned;
use syn::{Expr, Ident, Member, Type};

/// What the syntax of a declaration says about a variable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    /// Nothing can be changed through it.
    Plain,
    MutableReference,
    /// A kernel's slice parameter, or a shared array. Writing GPU memory changes no variable.
    Memory,
    /// A closure looks after its own captures.
    Closure,
    Comptime,
    Unknown,
}

impl Holds {
    pub fn of_type(ty: &Type) -> Self {
        match ungroup(ty) {
            Type::Reference(reference) if reference.mutability.is_some() => Self::MutableReference,
            Type::Reference(_) => Self::Plain,
            Type::Array(array) if Self::of_type(&array.elem) == Self::Plain => Self::Plain,
            ty if bare_name(ty).is_some_and(is_scalar) => Self::Plain,
            _ => Self::Unknown,
        }
    }

    pub fn of_value(value: &Expr) -> Self {
        match super::ungroup(value) {
            Expr::Reference(reference) if reference.mutability.is_some() => Self::MutableReference,
            Expr::Closure(_) => Self::Closure,
            Expr::Lit(_) | Expr::Binary(_) | Expr::Unary(_) | Expr::Cast(_) | Expr::Index(_) => {
                Self::Plain
            }
            _ => Self::Unknown,
        }
    }
}

/// How an expression uses a place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Cannot change anything.
    Read,
    /// By shared reference, which changes only what has interior mutability.
    Share,
    /// As the receiver of a method whose name says that it only reads. It may still be a move.
    Query,
    /// By value: a copy, a move, or a reborrow that may be written through.
    Pass,
    /// As a receiver, which may be any of the others.
    Method,
    /// Writes an element of the place, or what it refers to.
    WriteInto,
    /// Writes the place itself.
    Assign,
}

/// The form in which a place is shown to a scope, weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Form {
    Shared,
    /// Exclusive if it is a `&mut`, else shared.
    ByType,
    /// Exclusive, through a `&mut` if it is one.
    Through,
    Exclusive,
    /// Exclusive, and certainly written, so it must be `Carry`.
    Assigned,
}

struct Binding {
    name: Ident,
    mutable: bool,
    holds: Holds,
    /// How many loops and closures surround the declaration.
    repeats: usize,
    closures: usize,
}

struct Use {
    binding: usize,
    name: Ident,
    fields: Vec<Member>,
    access: Access,
    /// Whether it could be a move, going by the loops and closures around it.
    may_move: bool,
}

/// A position in the stream of declarations and uses.
#[derive(Clone, Copy)]
pub struct Mark {
    declared: usize,
    used: usize,
}

/// An outer place that a region may change.
pub struct Mention {
    binding: usize,
    name: Ident,
    fields: Vec<Member>,
    form: Form,
    /// The use after which it may be gone, and is certainly not needed.
    moved_at: Option<usize>,
    ends_in_query: bool,
}

#[derive(Default)]
pub struct Bindings {
    all: Vec<Binding>,
    visible: Vec<usize>,
    uses: Vec<Use>,
    /// For each binding, the index of its last use in the function. Known from a first pass.
    last_uses: Vec<Option<usize>>,
    pub repeats: usize,
    pub closures: usize,
}

/// Two identifiers of one spelling differ if `macro_rules!` introduced one of them. Stable Rust
/// shows that only in a span's debug form, which starts with the number of its context.
fn hygiene(name: &Ident) -> String {
    format!("{:?}", name.span()).split(' ').next().unwrap_or_default().to_owned()
}

impl Bindings {
    /// A fresh tracker that knows where this one saw each variable last.
    pub fn for_second_pass(&self) -> Self {
        let mut last_uses = vec![None; self.all.len()];
        for (index, used) in self.uses.iter().enumerate() {
            last_uses[used.binding] = Some(index);
        }
        Self { last_uses, ..Self::default() }
    }

    pub fn declare(&mut self, name: &Ident, mutable: bool, holds: Holds) {
        self.visible.push(self.all.len());
        let (repeats, closures) = (self.repeats, self.closures);
        self.all.push(Binding { name: name.clone(), mutable, holds, repeats, closures });
    }

    pub fn open_block(&self) -> usize {
        self.visible.len()
    }

    pub fn close_block(&mut self, opened: usize) {
        self.visible.truncate(opened);
    }

    fn resolve(&self, name: &Ident) -> Option<usize> {
        let spelled = |index: &usize| self.all[*index].name == *name;
        let candidates: Vec<usize> = self.visible.iter().rev().copied().filter(spelled).collect();
        let same_context = |index: &&usize| hygiene(&self.all[**index].name) == hygiene(name);
        match candidates[..] {
            [only] => Some(only),
            _ => candidates.iter().find(same_context).or(candidates.first()).copied(),
        }
    }

    pub fn holds(&self, name: &Ident) -> Option<Holds> {
        self.resolve(name).map(|index| self.all[index].holds)
    }

    /// Whether the variable, or what it refers to, can be written.
    pub fn may_change(&self, name: &Ident) -> bool {
        self.resolve(name).map(|index| &self.all[index]).is_some_and(|binding| {
            binding.mutable
                || matches!(binding.holds, Holds::MutableReference | Holds::Memory | Holds::Unknown)
        })
    }

    /// `direct` is false for a use that goes on through `*` or an index.
    pub fn record(&mut self, name: &Ident, fields: Vec<Member>, access: Access, direct: bool) {
        let Some(binding) = self.resolve(name) else { return };
        let may_move = direct
            && !matches!(access, Access::Assign | Access::WriteInto)
            && self.all[binding].repeats == self.repeats;
        self.uses.push(Use { binding, name: name.clone(), fields, access, may_move });
    }

    /// Records a use in code that is not staged, and so may be any use.
    pub fn record_unstaged(&mut self, name: &Ident) {
        let mutable = self.resolve(name).is_some_and(|index| self.all[index].mutable);
        self.record(name, Vec::new(), if mutable { Access::Method } else { Access::Share }, false);
    }

    pub fn mark(&self) -> Mark {
        Mark { declared: self.all.len(), used: self.uses.len() }
    }

    /// The places declared before `start` that were used since, in a way that may change them.
    /// None of them overlap. With `only_watch`, all are shown by shared reference.
    pub fn mentions_since(&self, start: Mark, only_watch: bool) -> Vec<Mention> {
        let mut mentions: Vec<Mention> = Vec::new();
        for used in self.uses[start.used..].iter().filter(|used| used.binding < start.declared) {
            let Some(mut new) = self.mention(used) else { continue };
            if only_watch {
                new.form = Form::Shared;
            }
            while let Some(index) = mentions.iter().position(|old| old.overlaps(&new)) {
                new = mentions.remove(index).merged(new);
            }
            mentions.push(new);
        }
        mentions
    }

    /// The outer variables that were plainly written or lent out since `start`.
    pub fn written_since(&self, start: Mark) -> Vec<Ident> {
        let writes = |used: &&Use| {
            let binding = &self.all[used.binding];
            let lends = matches!(binding.holds, Holds::MutableReference | Holds::Memory);
            used.binding < start.declared
                && match used.access {
                    Access::Assign | Access::WriteInto => true,
                    Access::Method => lends || binding.mutable,
                    Access::Pass => lends,
                    Access::Read | Access::Share | Access::Query => false,
                }
        };
        self.uses[start.used..].iter().filter(writes).map(|used| used.name.clone()).collect()
    }

    fn mention(&self, used: &Use) -> Option<Mention> {
        let binding = &self.all[used.binding];
        let captured = binding.closures < self.closures;
        let mut fields = used.fields.clone();
        let form = match (used.access, binding.holds) {
            (Access::Assign, _) => Form::Assigned,
            (_, Holds::Memory) => return None,
            (Access::WriteInto, _) => Form::Through,
            (Access::Read, _) | (_, Holds::Closure) => return None,
            (Access::Pass, Holds::Plain) => return None,
            // A user's method may be named like one that only reads, and yet take `&mut self`.
            (Access::Share | Access::Query | Access::Method, Holds::Plain) if !binding.mutable => {
                return None;
            }
            (Access::Share | Access::Query, _) | (_, Holds::Comptime) => Form::Shared,
            // Exclusive access would turn an `Fn` closure into an `FnMut`.
            _ if captured => Form::Shared,
            (Access::Pass, _) => Form::ByType,
            (Access::Method, Holds::MutableReference) => {
                fields.truncate(1);
                Form::Through
            }
            (Access::Method, _) => {
                fields.clear();
                if binding.mutable { Form::Exclusive } else { Form::ByType }
            }
        };
        let last = self.last_uses.get(used.binding).copied().flatten();
        let written_through = |other: &Use| {
            other.binding == used.binding
                && matches!(other.access, Access::WriteInto | Access::Assign)
        };
        // An immutable binding that is written through is a reference, and using it moves nothing.
        let moved_at = last.filter(|&last| {
            binding.holds == Holds::Unknown
                && self.uses.get(last).is_some_and(|last| last.may_move)
                && (binding.mutable || !self.uses.iter().any(written_through))
        });
        let ends_in_query = moved_at.is_some_and(|at| self.uses[at].access == Access::Query);
        let (binding, name) = (used.binding, used.name.clone());
        Some(Mention { binding, name, fields, form, moved_at, ends_in_query })
    }
}

impl Mention {
    fn overlaps(&self, other: &Self) -> bool {
        let name = |member: &Member| quote::format_ident!("_{}", member);
        self.binding == other.binding
            && self.fields.iter().zip(&other.fields).all(|(a, b)| name(a) == name(b))
    }

    fn merged(self, other: Self) -> Self {
        let (mut outer, inner) =
            if self.fields.len() <= other.fields.len() { (self, other) } else { (other, self) };
        let same_place = outer.fields.len() == inner.fields.len();
        outer.form =
            outer.form.max(if same_place { inner.form } else { inner.form.min(Form::Through) });
        outer
    }

    /// The statement that shows the place to `scope` at `now`. The code up to `next` follows.
    pub fn show(&self, scope: &Ident, now: Mark, next: Option<Mark>) -> TokenStream {
        let Self { name, fields, .. } = self;
        let (span, label) = (name.span(), name.to_string());
        let place = quote_spanned!(span=> #name #(.#fields)*);
        let moved_before = |mark: Mark| self.moved_at.is_some_and(|at| at < mark.used);
        if moved_before(now) {
            return quote_spanned!(span=> #scope.skip(););
        }
        let shown = match self.form {
            Form::Assigned => quote_spanned!(span=> #scope.carry(#label, &mut #place);),
            form => {
                let access = match form {
                    Form::Shared => quote_spanned!(span=> (&#place)),
                    Form::ByType => place.clone(),
                    Form::Through => quote_spanned!(span=> #place.__reborrow()),
                    _ => quote_spanned!(span=> (&mut #place)),
                };
                quote_spanned!(span=> #access.__access().show(&mut #scope, #label);)
            }
        };
        let release = match self.form {
            Form::Shared => self.ends_in_query.then(|| quote_spanned!(span=> release_receiver)),
            _ => Some(quote_spanned!(span=> release)),
        };
        let release = (release.filter(|_| next.is_some_and(moved_before))).map(
            |release| quote_spanned!(span=> (&#name).__access().#release(&mut #scope, #label);),
        );
        quote_spanned!(span=> #shown #release)
    }
}
