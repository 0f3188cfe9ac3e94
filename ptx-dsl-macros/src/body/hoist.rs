//! Moves an exit in the middle of an expression, as in `sum += next()?`, into a statement of its
//! own. What follows an exit can then be treated as the rest of a block.

use super::place::{base_of, is_compound_assignment, root_variable, variable};
use super::{Stager, ungroup};
use crate::names::identifiers;
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{BinOp, Block, Expr, Stmt, parse_quote};

/// Whether the expression has a `?`, `break`, `continue` or `return` outside of closures.
pub fn may_exit(expr: &Expr) -> bool {
    struct Finder(bool);
    impl Visit<'_> for Finder {
        fn visit_expr(&mut self, expr: &Expr) {
            match expr {
                Expr::Try(_) | Expr::Break(_) | Expr::Continue(_) | Expr::Return(_) => {
                    self.0 = true
                }
                Expr::Closure(_) => {}
                _ => visit::visit_expr(self, expr),
            }
        }
    }
    let mut finder = Finder(false);
    finder.visit_expr(expr);
    finder.0
}

/// The expressions that `expr` evaluates before doing its own work, in order.
fn operands<'a>(expr: &'a mut Expr, found: &mut Vec<&'a mut Expr>) {
    match expr {
        Expr::Array(array) => found.extend(&mut array.elems),
        Expr::Tuple(tuple) => found.extend(&mut tuple.elems),
        Expr::Call(call) => found.extend(&mut call.args),
        Expr::Struct(literal) => {
            found.extend(literal.fields.iter_mut().map(|field| &mut field.expr))
        }
        Expr::Range(range) => {
            found.extend(range.start.iter_mut().chain(&mut range.end).map(Box::as_mut))
        }
        Expr::MethodCall(call) => {
            place_operands(&mut call.receiver, found);
            found.extend(&mut call.args);
        }
        Expr::Assign(assignment) => {
            found.push(&mut assignment.right);
            place_operands(&mut assignment.left, found);
        }
        Expr::Binary(binary) => match binary.op {
            BinOp::And(_) | BinOp::Or(_) => found.push(&mut binary.left),
            operator if is_compound_assignment(operator) => {
                found.push(&mut binary.right);
                place_operands(&mut binary.left, found);
            }
            _ => found.extend([&mut *binary.left, &mut *binary.right]),
        },
        Expr::Index(_) => place_operands(expr, found),
        Expr::If(branch) => first_condition(&mut branch.cond, found),
        Expr::Match(syn::ExprMatch { expr, .. })
        | Expr::Try(syn::ExprTry { expr, .. })
        | Expr::ForLoop(syn::ExprForLoop { expr, .. }) => found.push(expr),
        _ => {}
    }
}

fn first_condition<'a>(condition: &'a mut Expr, found: &mut Vec<&'a mut Expr>) {
    match condition {
        Expr::Let(test) => found.push(&mut test.expr),
        chain if super::matching::has_let(chain) => {}
        _ => found.push(condition),
    }
}

fn place_operands<'a>(place: &'a mut Expr, found: &mut Vec<&'a mut Expr>) {
    if base_of(place).is_none() {
        found.extend(variable(place).is_none().then_some(place));
        return;
    }
    match place {
        Expr::Index(index) => {
            place_operands(&mut index.expr, found);
            found.push(&mut index.index);
        }
        Expr::Field(syn::ExprField { base: inner, .. })
        | Expr::Unary(syn::ExprUnary { expr: inner, .. })
        | Expr::Paren(syn::ExprParen { expr: inner, .. })
        | Expr::Group(syn::ExprGroup { expr: inner, .. }) => place_operands(inner, found),
        _ => {}
    }
}

impl Stager<'_> {
    /// The same expression as a block that evaluates the operands up to the last exit first.
    pub(super) fn hoist_exits(&mut self, expr: &Expr) -> Option<Block> {
        if !may_exit(expr) {
            return None;
        }
        let mut rest = expr.clone();
        let mut found = Vec::new();
        operands(&mut rest, &mut found);
        let last = found.iter().rposition(|operand| may_exit(operand))?;
        let words: Vec<_> =
            found[..=last].iter().map(|operand| identifiers(operand.to_token_stream())).collect();
        let mut statements: Vec<Stmt> = Vec::new();
        for (index, operand) in found.into_iter().enumerate().take(last + 1) {
            // Binding a variable anew would move it, so it stays unless a later operand names it.
            let stays = match ungroup(operand) {
                Expr::Lit(_) | Expr::Closure(_) => true,
                Expr::Path(_) => root_variable(operand).is_none_or(|name| {
                    !words[index + 1..].iter().any(|words| words.contains(name))
                }),
                _ => self.is_host(operand),
            };
            if !stays {
                let name = self.temporary("operand", operand.span());
                let value = std::mem::replace(operand, parse_quote!(#name));
                statements.push(parse_quote!(let #name = #value;));
            }
        }
        statements.push(Stmt::Expr(rest, None));
        Some(Block { brace_token: syn::token::Brace::default(), stmts: statements })
    }
}
