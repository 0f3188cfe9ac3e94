//! Moves operands into statements of their own, where the order of evaluation depends on it.
//!
//! What follows an exit in the middle of an expression, as in `sum += next()?`, can then be treated
//! as the rest of a block. And Rust's built-in indexing and comparisons borrow nothing while their
//! operands run, whereas the staged ones do.

use super::expr::{only_borrows, only_reads, takes_number};
use super::place::{base_of, has_index, is_compound_assignment, root_variable, variable};
use super::{Holds, Stager, ungroup};
use crate::names::identifiers;
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{BinOp, Block, Expr, Ident, Stmt, parse_quote};

/// Whether `found` holds for the expression or one inside it, looking into macros' arguments.
fn contains(expr: &Expr, into_closures: bool, found: &dyn Fn(&Expr) -> bool) -> bool {
    struct Finder<'a>(&'a dyn Fn(&Expr) -> bool, bool, bool);
    impl Visit<'_> for Finder<'_> {
        fn visit_expr(&mut self, expr: &Expr) {
            self.2 |= self.0(expr);
            if !self.2 && (self.1 || !matches!(expr, Expr::Closure(_))) {
                visit::visit_expr(self, expr);
            }
        }

        fn visit_macro(&mut self, call: &syn::Macro) {
            arguments(call.tokens.clone()).iter().for_each(|argument| self.visit_expr(argument));
        }
    }
    let mut finder = Finder(found, into_closures, false);
    finder.visit_expr(expr);
    finder.2
}

/// A macro's arguments, up to the first that is no expression.
fn arguments(tokens: TokenStream) -> Vec<Expr> {
    let parse = |input: syn::parse::ParseStream<'_>| {
        let mut arguments = Vec::new();
        while let Ok(argument) = input.parse() {
            arguments.push(argument);
            input.parse::<Option<TokenTree>>()?;
        }
        input.parse::<TokenStream>().map(|_| arguments)
    };
    syn::parse::Parser::parse2(parse, tokens).unwrap_or_default()
}

fn may_exit(expr: &Expr) -> bool {
    contains(expr, false, &|inner| {
        matches!(inner, Expr::Try(_) | Expr::Break(_) | Expr::Continue(_) | Expr::Return(_))
    })
}

/// The first of a macro's arguments that may exit before a later one does anything.
pub fn early_exit(arguments: &[Expr]) -> Option<&Expr> {
    let last = arguments.iter().rposition(|argument| !is_inert(argument))?;
    arguments[..last].iter().find(|argument| may_exit(argument))
}

fn is_inert(expr: &Expr) -> bool {
    matches!(ungroup(expr), Expr::Lit(_) | Expr::Path(_))
}

fn is_target(target: &Expr, name: &Ident) -> bool {
    match ungroup(target) {
        Expr::Tuple(syn::ExprTuple { elems, .. }) | Expr::Array(syn::ExprArray { elems, .. }) => {
            elems.iter().any(|target| is_target(target, name))
        }
        _ => root_variable(target) == Some(name),
    }
}

/// Whether the expression assigns to the variable, or lends it with `&mut`.
fn writes(expr: &Expr, name: &Ident) -> bool {
    contains(expr, true, &|inner| match inner {
        Expr::Assign(assignment) => is_target(&assignment.left, name),
        Expr::Binary(binary) => is_compound_assignment(binary.op) && is_target(&binary.left, name),
        Expr::Reference(lent) => lent.mutability.is_some() && is_target(&lent.expr, name),
        _ => false,
    })
}

fn names(expr: &Expr, name: &Ident) -> bool {
    identifiers(expr.to_token_stream()).contains(name)
}

/// Something that an expression evaluates before doing its own work.
enum Operand<'a> {
    Value(&'a mut Expr),
    /// Of an element of this variable.
    Index(&'a mut Expr, Option<Ident>),
    /// A place that is evaluated, and so checked, after its indices.
    Place(&'a Expr),
    /// The place that a method is called on, which may or may not copy it.
    Receiver(&'a mut Expr, &'a Ident),
}

/// Visits the operands in the order of their evaluation.
fn operands(expr: &mut Expr, visit: &mut dyn FnMut(Operand<'_>)) {
    let mut value = |operand: &mut Expr| visit(Operand::Value(operand));
    match expr {
        Expr::Array(array) => array.elems.iter_mut().for_each(value),
        Expr::Tuple(tuple) => tuple.elems.iter_mut().for_each(value),
        Expr::Call(call) => {
            let callee = may_exit(&call.func).then_some(&mut *call.func);
            callee.into_iter().chain(&mut call.args).for_each(value);
        }
        Expr::Struct(literal) => literal.fields.iter_mut().for_each(|field| value(&mut field.expr)),
        Expr::Range(range) => {
            range.start.iter_mut().chain(&mut range.end).for_each(|end| value(end))
        }
        Expr::MethodCall(call) => {
            place_operands(&mut call.receiver, visit);
            if root_variable(&call.receiver).is_some() {
                visit(Operand::Receiver(&mut call.receiver, &call.method));
            }
            call.args.iter_mut().for_each(|argument| visit(Operand::Value(argument)));
        }
        Expr::Assign(assignment) => {
            value(&mut assignment.right);
            place_operands(&mut assignment.left, visit);
        }
        Expr::Binary(binary) => match binary.op {
            BinOp::And(_) | BinOp::Or(_) => value(&mut binary.left),
            operator if is_compound_assignment(operator) => {
                value(&mut binary.right);
                place_operands(&mut binary.left, visit);
            }
            _ => [&mut *binary.left, &mut *binary.right].into_iter().for_each(value),
        },
        Expr::Reference(lent) if root_variable(&lent.expr).is_some() => {
            place_operands(&mut lent.expr, visit);
        }
        Expr::If(branch) => match &mut *branch.cond {
            Expr::Let(test) => value(&mut test.expr),
            chain if super::matching::has_let(chain) => {}
            condition => value(condition),
        },
        Expr::Match(syn::ExprMatch { expr, .. })
        | Expr::Try(syn::ExprTry { expr, .. })
        | Expr::ForLoop(syn::ExprForLoop { expr, .. }) => value(expr),
        place if has_index(place) => place_operands(place, visit),
        _ => {}
    }
}

fn place_operands(place: &mut Expr, visit: &mut dyn FnMut(Operand<'_>)) {
    if base_of(place).is_none() {
        if variable(place).is_none() && !matches!(place, Expr::Infer(_)) {
            visit(Operand::Value(place));
        }
        return;
    }
    match place {
        Expr::Index(index) => {
            let root = root_variable(&index.expr).cloned();
            place_operands(&mut index.expr, visit);
            visit(Operand::Place(&index.expr));
            visit(Operand::Index(&mut index.index, root));
        }
        Expr::Field(syn::ExprField { base: inner, .. })
        | Expr::Unary(syn::ExprUnary { expr: inner, .. })
        | Expr::Paren(syn::ExprParen { expr: inner, .. })
        | Expr::Group(syn::ExprGroup { expr: inner, .. }) => place_operands(inner, visit),
        _ => {}
    }
}

/// Whether the expression compares a variable with something that changes it.
fn changes_what_it_compares(expr: &Expr) -> bool {
    use BinOp::{Eq, Ge, Gt, Le, Lt, Ne};
    matches!(expr, Expr::Binary(syn::ExprBinary { left, op, right, .. })
        if matches!(op, Eq(_) | Ne(_) | Lt(_) | Le(_) | Gt(_) | Ge(_))
            && variable(left).is_some_and(|name| writes(right, name)))
}

/// Whether the expression's own operands may include an index that names what it indexes.
fn may_index_by_itself(expr: &Expr) -> bool {
    let place = match expr {
        Expr::MethodCall(call) => &call.receiver,
        Expr::Reference(lent) => &lent.expr,
        Expr::Assign(assignment) => &assignment.left,
        Expr::Binary(binary) if is_compound_assignment(binary.op) => &binary.left,
        place => place,
    };
    has_index(place) && root_variable(place).is_some()
}

impl Stager<'_> {
    /// The same expression as a block that first evaluates the operands that need it, and those
    /// before them.
    pub(super) fn hoist(&mut self, expr: &Expr) -> Option<Block> {
        let compares = changes_what_it_compares(expr);
        if !compares && !may_index_by_itself(expr) && !may_exit(expr) {
            return None;
        }
        let (mut rest, mut values, mut count) = (expr.clone(), Vec::new(), 0);
        // A `&mut` cannot come out of the code after an exit, so only what follows one matters.
        let (lends, mut exited) = (matches!(expr, Expr::Reference(_)), false);
        operands(&mut rest, &mut |operand| {
            let (value, indexed) = match operand {
                Operand::Value(value) => (value, None),
                Operand::Index(value, indexed) => (value, indexed),
                _ => return,
            };
            values.push(value.clone());
            let is_after_exit = exited && !is_inert(value);
            let exits = may_exit(value);
            exited |= exits;
            let is_ordered = if lends { is_after_exit } else { exits };
            if compares || is_ordered || indexed.is_some_and(|name| names(value, &name)) {
                count = values.len();
            }
        });
        let check = |place: &Expr| has_index(place).then(|| parse_quote!(let _ = &#place;));
        let (mut later, mut statements) = (&values[..count], Vec::<Stmt>::new());
        operands(&mut rest, &mut |operand| {
            let hoisted = match operand {
                _ if later.is_empty() => None,
                Operand::Value(value) | Operand::Index(value, _) => {
                    later = &later[1..];
                    (!self.can_wait(value, later)).then_some(value)
                }
                Operand::Receiver(place, method) if self.is_copied(place, method, later) => {
                    Some(place)
                }
                Operand::Receiver(place, _) => return statements.extend(check(place)),
                Operand::Place(place) => return statements.extend(check(place)),
            };
            if let Some(operand) = hoisted {
                let name = self.unnamed(operand.span());
                let value = std::mem::replace(operand, parse_quote!(#name));
                statements.push(parse_quote!(let #name = #value;));
            }
        });
        if statements.is_empty() {
            return None;
        }
        statements.push(Stmt::Expr(rest, None));
        Some(Block { brace_token: syn::token::Brace::default(), stmts: statements })
    }

    /// Whether it makes no difference to evaluate the operand after the later ones.
    fn can_wait(&self, operand: &Expr, later: &[Expr]) -> bool {
        match ungroup(operand) {
            Expr::Lit(_) | Expr::Closure(_) => true,
            // Binding a variable anew would move it.
            Expr::Path(_) => variable(operand).is_none_or(|name| {
                let is_lent = matches!(
                    self.bindings.holds(name),
                    Some(Holds::MutableReference | Holds::Memory)
                );
                !later
                    .iter()
                    .any(|later| if is_lent { writes(later, name) } else { names(later, name) })
            }),
            _ => self.is_host(operand),
        }
    }

    /// Whether the method copies its receiver before later operands change it. Only then does Rust
    /// let them change it.
    fn is_copied(&mut self, place: &Expr, method: &Ident, later: &[Expr]) -> bool {
        let Some(name) = root_variable(place).filter(|name| self.bindings.may_change(name)) else {
            return false;
        };
        if takes_number(method) {
            return later.iter().any(|later| names(later, name));
        }
        if later.iter().any(|later| writes(later, name)) {
            return true;
        }
        let may_lend = self.bindings.holds(name) != Some(Holds::Plain);
        let lends = |argument: &Expr| may_lend && variable(argument) == Some(name);
        let may_write = |inner: &Expr| match inner {
            Expr::MethodCall(call) => {
                root_variable(&call.receiver) == Some(name) && !only_reads(&call.method)
                    || call.args.iter().any(lends)
            }
            Expr::Call(call) => call.args.iter().any(lends),
            _ => false,
        };
        if !only_borrows(method) && later.iter().any(|later| contains(later, true, &may_write)) {
            let message = format!(
                "an argument may both change `{name}` and exit early: put it in a `let` first"
            );
            self.refuse(method, &message);
        }
        false
    }
}
