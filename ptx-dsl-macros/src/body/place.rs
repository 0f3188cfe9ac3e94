//! Stages places: variables, fields, elements and dereferences, and assignment to them.
//!
//! A reference to an element of GPU memory is a real Rust reference, to a stand-in. Reads and writes
//! that may go through one therefore call the support library, which knows stand-ins by address.

use super::bindings::Access;
use super::{Stager, ungroup};
use crate::names::support;
use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Block, Expr, ExprBinary, ExprReference, Ident, Member, UnOp, parse_quote};

/// The place that `expr` is a field, element or target of.
pub fn base_of(expr: &Expr) -> Option<&Expr> {
    match ungroup(expr) {
        Expr::Field(field) => Some(&field.base),
        Expr::Index(index) => Some(&index.expr),
        Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => Some(&unary.expr),
        _ => None,
    }
}

pub fn variable(expr: &Expr) -> Option<&Ident> {
    match ungroup(expr) {
        Expr::Path(path) if path.qself.is_none() => path.path.get_ident(),
        _ => None,
    }
}

pub fn root_variable(expr: &Expr) -> Option<&Ident> {
    base_of(expr).map_or_else(|| variable(expr), root_variable)
}

fn has_step(expr: &Expr, wanted: fn(&Expr) -> bool) -> bool {
    base_of(expr).is_some_and(|base| wanted(ungroup(expr)) || has_step(base, wanted))
}

pub fn has_index(expr: &Expr) -> bool {
    has_step(expr, |step| matches!(step, Expr::Index(_)))
}

pub fn is_indirect(expr: &Expr) -> bool {
    has_step(expr, |step| !matches!(step, Expr::Field(_)))
}

impl Stager<'_> {
    /// The place itself, with its use recorded.
    pub(super) fn place(&mut self, expr: &Expr, access: Access) -> TokenStream {
        self.place_in(expr, access, &mut Vec::new(), true)
    }

    /// `fields` lead from `expr` to the place that is used, last first.
    fn place_in(
        &mut self,
        expr: &Expr,
        access: Access,
        fields: &mut Vec<Member>,
        direct: bool,
    ) -> TokenStream {
        if self.is_host(expr) {
            return self.value(expr);
        }
        let inward = match access {
            Access::Assign => Access::WriteInto,
            Access::Pass => Access::Read,
            access => access,
        };
        match ungroup(expr) {
            Expr::Field(field) => {
                fields.push(field.member.clone());
                let (base, member) =
                    (self.place_in(&field.base, access, fields, direct), &field.member);
                quote_spanned!(field.dot_token.span=> #base.#member)
            }
            Expr::Index(index) => {
                let base = self.place_in(&index.expr, inward, &mut Vec::new(), false);
                let (span, operand) = (index.bracket_token.span.join(), self.operand(&index.index));
                quote_spanned!(span=> #base[#operand])
            }
            Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => {
                let base = self.place_in(&unary.expr, inward, &mut Vec::new(), false);
                quote_spanned!(unary.op.span()=> (*#base))
            }
            root => match variable(root).filter(|name| self.bindings.holds(name).is_some()) {
                Some(name) => {
                    let fields = fields.drain(..).rev().collect();
                    self.bindings.record(name, fields, access, direct);
                    name.to_token_stream()
                }
                None => {
                    let value = self.value(root);
                    quote_spanned!(root.span()=> (#value))
                }
            },
        }
    }

    /// The value in a field, element or reference.
    pub(super) fn read(&mut self, expr: &Expr, access: Access) -> TokenStream {
        let span = match ungroup(expr) {
            Expr::Field(field) => field.member.span(),
            Expr::Index(index) => index.bracket_token.span.open(),
            other => other.span(),
        };
        let (support, place) = (support(span), self.place(expr, access));
        if is_indirect(expr) {
            quote_spanned!(span=> #support::Reference(&#place).read())
        } else if root_variable(expr).is_some() {
            quote_spanned!(span=> #support::at(&#place).read(#place))
        } else {
            place
        }
    }

    pub(super) fn reference(&mut self, reference: &ExprReference) -> TokenStream {
        let span = reference.and_token.span;
        if reference.mutability.is_none() {
            let place = self.place(&reference.expr, Access::Share);
            return quote_spanned!(span=> &#place);
        }
        let place = self.place(&reference.expr, Access::Assign);
        quote_spanned!(span=> &mut #place)
    }

    pub(super) fn assign(&mut self, assignment: &syn::ExprAssign) -> TokenStream {
        let (target, span) = (&*assignment.left, assignment.eq_token.span);
        let value = self.value(&assignment.right);
        match ungroup(target) {
            Expr::Infer(_) => quote!({ let _ = #value; }),
            Expr::Path(_) => {
                let place = self.place(target, Access::Assign);
                quote_spanned!(span=> #place = #value)
            }
            _ if base_of(target).is_some() => {
                let (mut name, place) =
                    (self.temporary("__value", span), self.place(target, Access::Assign));
                // Under the user's own span, a type error has no note about the macro.
                name.set_span(span);
                let support = support(span);
                quote_spanned!(span=> { let #name = #value; #support::assign(&mut #place, #name); })
            }
            _ => self.refuse(
                target,
                "assign to a variable, field, element, `*reference`, tuple or array",
            ),
        }
    }

    /// An assignment to a tuple or array of places, as a block that assigns to each in turn.
    pub(super) fn destructure(&mut self, expr: &Expr) -> Option<Block> {
        let Expr::Assign(syn::ExprAssign { left, eq_token, right, .. }) = expr else { return None };
        let (Expr::Tuple(syn::ExprTuple { elems, .. }) | Expr::Array(syn::ExprArray { elems, .. })) =
            ungroup(left)
        else {
            return None;
        };
        let parts: Vec<Ident> = elems.iter().map(|_| self.unnamed(eq_token.span)).collect();
        let pattern = match ungroup(left) {
            Expr::Tuple(_) => quote!((#(#parts,)*)),
            _ => quote!([#(#parts),*]),
        };
        let targets = elems.iter();
        Some(parse_quote!({ let #pattern = #right; #(#targets #eq_token #parts;)* }))
    }

    /// Evaluates the right side first, as Rust does for numbers.
    pub(super) fn compound_assign(&mut self, binary: &ExprBinary) -> TokenStream {
        let (operator, span) = (binary.op, binary.op.span());
        let start = self.bindings.mark();
        let value = self.operand(&binary.right);
        let written_right = self.bindings.written_since(start);
        let middle = self.bindings.mark();
        let place = self.place(&binary.left, Access::Assign);
        let root = root_variable(&binary.left);
        let mut written_left = self.bindings.written_since(middle).into_iter();
        if let Some(name) =
            written_left.find(|name| Some(name) != root && written_right.contains(name))
        {
            let message = format!(
                "both sides may change `{name}`, and their order depends on the type: put the right side in a `let` first"
            );
            return self.refuse(binary, &message);
        }
        let mut name = self.temporary("__value", span);
        // An expression that ends in the macro's own token would be located at the attribute.
        name.set_span(span);
        quote_spanned!(span=> { let #name = #value; #place #operator #name; })
    }
}

pub fn is_compound_assignment(operator: BinOp) -> bool {
    use BinOp::*;
    matches!(
        operator,
        AddAssign(_)
            | SubAssign(_)
            | MulAssign(_)
            | DivAssign(_)
            | RemAssign(_)
            | BitXorAssign(_)
            | BitAndAssign(_)
            | BitOrAssign(_)
            | ShlAssign(_)
            | ShrAssign(_)
    )
}
