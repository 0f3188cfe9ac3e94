//! Host values in device code: constants, comptime variables and `host!`.

use super::bindings::{Access, Holds};
use super::place::variable;
use super::{Stager, ungroup};
use crate::names::{identifiers, is_option_variant, last_two, starts_uppercase};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Attribute, BinOp, Expr, Ident, Local, Pat, UnOp};

impl Stager<'_> {
    /// Whether the expression is evaluated as plain Rust: a constant, a unit variant, a comptime
    /// variable or `host!`, followed by any fields and methods without arguments.
    pub(super) fn is_host(&self, expr: &Expr) -> bool {
        match ungroup(expr) {
            Expr::Path(path) => match variable(expr).and_then(|name| self.bindings.holds(name)) {
                Some(holds) => holds == Holds::Comptime,
                None => {
                    starts_uppercase(last_two(&path.path).1)
                        && !["Some", "None"].iter().any(|name| is_option_variant(&path.path, name))
                }
            },
            Expr::Macro(call) => last_two(&call.mac.path).1 == "host",
            // A derived `Default` is the host type's.
            Expr::Call(call) => match ungroup(&call.func) {
                Expr::Path(path)
                    if path.qself.is_none()
                        && path.path.segments.iter().all(|segment| segment.arguments.is_none()) =>
                {
                    let (owner, name) = last_two(&path.path);
                    let is_concrete = |owner: &Ident| {
                        !self.types.is_parameter(owner)
                            && owner != "Self"
                            && owner != "Default"
                            && owner != "Option"
                    };
                    name == "default" && owner.is_some_and(is_concrete)
                }
                _ => false,
            },
            Expr::Field(field) => self.is_host(&field.base),
            Expr::Unary(unary) => matches!(unary.op, UnOp::Deref(_)) && self.is_host(&unary.expr),
            // An iterator over a host array is staged, so that it can be zipped with run-time ones.
            Expr::MethodCall(call) => {
                call.args.is_empty()
                    && !["iter", "into_iter", "cast", "into"].iter().any(|name| call.method == name)
                    && self.is_host(&call.receiver)
            }
            Expr::Binary(binary) => {
                matches!(binary.op, BinOp::Eq(_) | BinOp::Ne(_))
                    && self.is_host(&binary.left)
                    && self.is_host(&binary.right)
            }
            _ => false,
        }
    }

    /// The plain Rust of a host expression.
    pub(super) fn host_tokens(&mut self, expr: &Expr) -> TokenStream {
        match ungroup(expr) {
            Expr::Path(path) if path.qself.is_none() => {
                if let Some(name) = variable(expr) {
                    self.bindings.record(name, Vec::new(), Access::Read, false);
                }
                self.types.on_host(&path.path).to_token_stream()
            }
            Expr::Macro(call) => self.unstaged(&call.mac.tokens),
            Expr::Field(field) => {
                let (base, member) = (self.host_tokens(&field.base), &field.member);
                quote!(#base.#member)
            }
            Expr::MethodCall(syn::ExprMethodCall { receiver, method, turbofish, .. }) => {
                let receiver = self.host_tokens(receiver);
                quote_spanned!(method.span()=> #receiver.#method #turbofish())
            }
            Expr::Unary(syn::ExprUnary { op, expr, .. }) => {
                let operand = self.host_tokens(expr);
                quote!((#op #operand))
            }
            Expr::Binary(syn::ExprBinary { left, op, right, .. }) => {
                let (left, right) = (self.host_tokens(left), self.host_tokens(right));
                quote!((#left #op #right))
            }
            other => other.to_token_stream(),
        }
    }

    fn unstaged(&mut self, tokens: &TokenStream) -> TokenStream {
        identifiers(tokens.clone()).iter().for_each(|name| self.bindings.record_unstaged(name));
        quote!((#tokens))
    }

    /// A host expression as a staged constant, or as itself if its type has no staged form.
    pub(super) fn enter(&mut self, expr: &Expr) -> TokenStream {
        let (span, host) = (expr.span(), self.host_tokens(expr));
        quote_spanned!(span=> (&::ptx_dsl::__private::Host(&#host)).__enter())
    }

    /// The plain Rust of what a `for` loop runs over, if that is on the host.
    pub(super) fn host_iterable(&mut self, expr: &Expr) -> Option<TokenStream> {
        fn without_adapters(expr: &Expr) -> &Expr {
            match ungroup(expr) {
                Expr::MethodCall(call) if call.args.is_empty() => without_adapters(&call.receiver),
                other => other,
            }
        }
        if let Expr::Reference(reference) = ungroup(expr) {
            return self.host_iterable(&reference.expr).map(|items| quote!(&#items));
        }
        self.is_host(without_adapters(expr)).then(|| self.host_tokens(expr))
    }

    /// Declares the variables of a pattern that matches a host value.
    pub(super) fn host_pattern(&mut self, pattern: &Pat) -> TokenStream {
        for (name, mutable) in bound_names(pattern) {
            if mutable {
                self.refuse(
                    &name,
                    "a comptime variable cannot be `mut`: compute it in one expression",
                );
            }
            self.bindings.declare(&name, false, Holds::Comptime);
        }
        pattern.to_token_stream()
    }

    pub(super) fn comptime_local(
        &mut self,
        local: &Local,
        attributes: &[Attribute],
    ) -> TokenStream {
        let Some(init) = local.init.as_ref().filter(|init| init.diverge.is_none()) else {
            return self.refuse(&local.pat, "write `#[comptime] let name = value;`");
        };
        let value = self.unstaged(&init.expr.to_token_stream());
        let pattern = self.host_pattern(&local.pat);
        quote!(#(#attributes)* let #pattern = #value;)
    }
}

/// The variables that a pattern declares, and whether each is `mut`.
pub fn bound_names(pattern: &Pat) -> Vec<(Ident, bool)> {
    struct Names(Vec<(Ident, bool)>);
    impl Visit<'_> for Names {
        fn visit_pat_ident(&mut self, binding: &syn::PatIdent) {
            if !starts_uppercase(&binding.ident) {
                self.0.push((binding.ident.clone(), binding.mutability.is_some()));
            }
            visit::visit_pat_ident(self, binding);
        }

        fn visit_pat_or(&mut self, alternatives: &syn::PatOr) {
            self.visit_pat(&alternatives.cases[0]);
        }
    }
    let mut names = Names(Vec::new());
    names.visit_pat(pattern);
    names.0
}
