//! Lets a branch give exclusive references, as in
//! `if even { (&*a, &mut *b) } else { (&*b, &mut *a) }`.
//!
//! On the host both sides run, and their variables are shown in between, so a side's borrows must
//! end early. That is sound only for GPU memory, and `unbound` refuses anything else.

use super::bindings::Holds;
use super::place::{root_variable, variable};
use super::{Stager, ungroup};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, Ident, Stmt, parse_quote_spanned};

impl Stager<'_> {
    /// The `if` or `match` with the borrows in its value unbound, if it has exclusive ones.
    pub(super) fn with_unbound_value(&self, branch: &Expr) -> Option<Expr> {
        let has_value = matches!(branch, Expr::If(branch) if branch.else_branch.is_some());
        let mut branch = (has_value || matches!(branch, Expr::Match(_))).then(|| branch.clone())?;
        let mut declared = Declared::default();
        declared.visit_expr_mut(&mut branch);
        let parts: Vec<_> = sides(&mut branch).into_iter().flat_map(parts).collect();
        let outer_loan = |part| self.loan(part).filter(|(name, _)| !declared.0.contains(name));
        let loans: Vec<_> = parts.iter().map(|part| outer_loan(part)).collect();
        let mut changed = false;
        for (part, loan) in parts.into_iter().zip(&loans) {
            if let Some((name, is_exclusive)) = loan
                && loans.contains(&Some((name.clone(), true)))
            {
                (*part, changed) = (unbound(part, *is_exclusive), true);
            }
        }
        changed.then_some(branch)
    }

    /// The variable that a part of a side's value borrows, and whether exclusively.
    fn loan(&self, part: &Expr) -> Option<(Ident, bool)> {
        if let Expr::Reference(reference) = ungroup(part) {
            let name = root_variable(&reference.expr)?;
            return self
                .bindings
                .holds(name)
                .map(|_| (name.clone(), reference.mutability.is_some()));
        }
        let name = variable(part)?;
        matches!(self.bindings.holds(name)?, Holds::Memory | Holds::MutableReference)
            .then(|| (name.clone(), true))
    }
}

/// The names that patterns bind, which may hide outer variables.
#[derive(Default)]
struct Declared(Vec<Ident>);

impl VisitMut for Declared {
    fn visit_pat_ident_mut(&mut self, pattern: &mut syn::PatIdent) {
        self.0.push(pattern.ident.clone());
        visit_mut::visit_pat_ident_mut(self, pattern);
    }
}

fn unbound(part: &Expr, is_exclusive: bool) -> Expr {
    let span = part.span();
    match (variable(part), is_exclusive) {
        (Some(name), _) => {
            parse_quote_spanned!(span=> ::ptx_dsl::__private::unbound_mut(&mut *#name))
        }
        (None, true) => parse_quote_spanned!(span=> ::ptx_dsl::__private::unbound_mut(#part)),
        (None, false) => parse_quote_spanned!(span=> ::ptx_dsl::__private::unbound(#part)),
    }
}

/// The expressions that can give the value.
fn sides(expr: &mut Expr) -> Vec<&mut Expr> {
    fn of_block(block: &mut Block) -> Vec<&mut Expr> {
        match block.stmts.last_mut() {
            Some(Stmt::Expr(tail, None)) => sides(tail),
            _ => Vec::new(),
        }
    }
    match expr {
        Expr::Block(block) => of_block(&mut block.block),
        Expr::If(branch) => {
            let otherwise = branch.else_branch.iter_mut().flat_map(|(_, expr)| sides(expr));
            of_block(&mut branch.then_branch).into_iter().chain(otherwise).collect()
        }
        Expr::Match(choice) => {
            choice.arms.iter_mut().flat_map(|arm| sides(&mut arm.body)).collect()
        }
        other => vec![other],
    }
}

fn parts(value: &mut Expr) -> Vec<&mut Expr> {
    match value {
        Expr::Tuple(tuple) => tuple.elems.iter_mut().flat_map(parts).collect(),
        other => vec![other],
    }
}
