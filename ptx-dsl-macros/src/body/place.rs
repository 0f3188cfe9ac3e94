//! Stages places: variables, fields, elements and dereferences, and assignment to them.
//!
//! A reference to an element of GPU memory is a real Rust reference, to a stand-in. Reads and writes
//! that may go through one therefore call the support library, which knows stand-ins by address.

use super::bindings::Access;
use super::{Stager, ungroup};
use crate::names::{identifiers, support};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprBinary, ExprReference, Ident, Member, UnOp};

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

fn is_indirect(expr: &Expr) -> bool {
    has_step(expr, |step| !matches!(step, Expr::Field(_)))
}

impl Stager<'_> {
    /// The place itself, with its use recorded.
    pub(super) fn place(&mut self, expr: &Expr, access: Access) -> TokenStream {
        self.place_in(expr, access, &mut Vec::new(), true, None)
    }

    /// `fields` lead from `expr` to the place that is used, last first. With `early`, the index
    /// operands are evaluated there.
    fn place_in(
        &mut self,
        expr: &Expr,
        access: Access,
        fields: &mut Vec<Member>,
        direct: bool,
        mut early: Option<&mut TokenStream>,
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
                    (self.place_in(&field.base, access, fields, direct, early), &field.member);
                quote_spanned!(field.dot_token.span=> #base.#member)
            }
            Expr::Index(index) => {
                let base = self.place_in(
                    &index.expr,
                    inward,
                    &mut Vec::new(),
                    false,
                    early.as_deref_mut(),
                );
                let span = index.bracket_token.span.join();
                let mut operand = self.operand(&index.index);
                if let Some(early) = early {
                    let name = self.temporary("index", span);
                    early.extend(quote!(let #name = #operand;));
                    operand = name.to_token_stream();
                }
                quote_spanned!(span=> #base[#operand])
            }
            Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => {
                let base = self.place_in(&unary.expr, inward, &mut Vec::new(), false, early);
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

    /// The statements that must come first, and a place that can then be borrowed mutably. In
    /// `y[y.len() - 1]`, indexing borrows `y` before the operand is evaluated.
    fn place_to_write(&mut self, expr: &Expr) -> (TokenStream, TokenStream) {
        fn indices<'a>(expr: &'a Expr, found: &mut Vec<&'a Expr>) {
            found.extend(if let Expr::Index(index) = ungroup(expr) {
                Some(&*index.index)
            } else {
                None
            });
            if let Some(base) = base_of(expr) {
                indices(base, found);
            }
        }
        let mut operands = Vec::new();
        indices(expr, &mut operands);
        let conflicts = root_variable(expr).is_some_and(|root| {
            operands.iter().any(|operand| identifiers(operand.to_token_stream()).contains(root))
        });
        let mut early = TokenStream::new();
        let place = self.place_in(
            expr,
            Access::Assign,
            &mut Vec::new(),
            true,
            conflicts.then_some(&mut early),
        );
        (early, place)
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
        let (early, place) = self.place_to_write(&reference.expr);
        if early.is_empty() {
            quote_spanned!(span=> &mut #place)
        } else {
            quote_spanned!(span=> ({ #early &mut #place }))
        }
    }

    pub(super) fn assign(&mut self, assignment: &syn::ExprAssign) -> TokenStream {
        let value = self.value(&assignment.right);
        self.assign_to(&assignment.left, &value, assignment.eq_token.span)
    }

    fn assign_to(
        &mut self,
        target: &Expr,
        value: &TokenStream,
        span: proc_macro2::Span,
    ) -> TokenStream {
        let support = support(span);
        match ungroup(target) {
            Expr::Infer(_) => quote!({ let _ = #value; }),
            Expr::Tuple(syn::ExprTuple { elems, .. })
            | Expr::Array(syn::ExprArray { elems, .. }) => {
                let parts: Vec<Ident> =
                    elems.iter().map(|_| self.temporary("part", span)).collect();
                let assignments: Vec<_> = (elems.iter().zip(&parts))
                    .map(|(target, part)| self.assign_to(target, &quote!(#part), span))
                    .collect();
                let pattern = match ungroup(target) {
                    Expr::Tuple(_) => quote!((#(#parts,)*)),
                    _ => quote!(#support::Array([#(#parts),*])),
                };
                quote!({ let #pattern = #value; #(#assignments;)* })
            }
            Expr::Path(_) => {
                let place = self.place(target, Access::Assign);
                quote_spanned!(span=> #place = #value)
            }
            _ if base_of(target).is_some() => {
                let (mut name, (early, place)) =
                    (self.temporary("__value", span), self.place_to_write(target));
                // Under the user's own span, a type error has no note about the macro.
                name.set_span(span);
                quote_spanned!(span=> { let #name = #value; #early #support::assign(&mut #place, #name); })
            }
            _ => self.refuse(
                target,
                "assign to a variable, field, element, `*reference`, tuple or array",
            ),
        }
    }

    /// Evaluates the right side first, as Rust does for numbers.
    pub(super) fn compound_assign(&mut self, binary: &ExprBinary) -> TokenStream {
        let (operator, span) = (binary.op, binary.op.span());
        let start = self.bindings.mark();
        let value = self.operand(&binary.right);
        let written_right = self.bindings.written_since(start);
        let middle = self.bindings.mark();
        let (early, place) = self.place_to_write(&binary.left);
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
        let name = self.temporary("value", span);
        quote_spanned!(span=> { let #name = #value; #early #place #operator #name; })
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
