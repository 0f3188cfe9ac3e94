//! Tells the builder what the source calls its values and its memory.
//!
//! Each call has the span at which an initialiser starts, which is how the builder knows what that
//! initialiser allocated.

use super::{UNNAMED, host, support, ungroup};
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Expr, FieldValue, Ident, Member, Pat};

/// What follows the binding of a variable.
pub(super) fn of_variable(variable: &Ident, start: Span) -> TokenStream {
    let (name, support) = (variable.unraw().to_string(), support(start));
    quote_spanned!(start=> #support::name_latest(#name);)
}

/// What follows `let pattern = init;`.
pub(super) fn of_let(pattern: &Pat, init: &Expr, start: Span) -> Option<TokenStream> {
    match (pattern, ungroup(init)) {
        (Pat::Ident(binding), _) if binding.ident.to_string().starts_with(UNNAMED) => None,
        (Pat::Ident(_), Expr::Path(_) | Expr::Lit(_) | Expr::Closure(_)) => None,
        (Pat::Ident(binding), _) => Some(of_variable(&binding.ident, start)),
        _ => Some(of_pattern(pattern, init, start)),
    }
}

fn of_pattern(pattern: &Pat, init: &Expr, start: Span) -> TokenStream {
    if let (Pat::Tuple(patterns), Expr::Tuple(inits)) = (pattern, ungroup(init))
        && patterns.elems.len() == inits.elems.len()
    {
        // From the last, since each takes all that comes after its start.
        let parts = patterns.elems.iter().zip(&inits.elems).rev();
        return parts.map(|(pattern, init)| of_pattern(pattern, init, init.span())).collect();
    }
    let names = host::bound_names(pattern).into_iter().map(|(name, _)| name.unraw().to_string());
    let support = support(start);
    quote_spanned!(start=> #support::name_allocations(&[#(#names),*]);)
}

/// The staged value of a field in a struct literal, which names what it allocates.
pub(super) fn of_field(field: &FieldValue, value: &TokenStream) -> TokenStream {
    let (Member::Named(member), Expr::Call(call)) = (&field.member, ungroup(&field.expr)) else {
        return quote!(#value);
    };
    let Expr::Path(function) = ungroup(&call.func) else { return quote!(#value) };
    let is_called = |name: &&str| function.path.segments.last().is_some_and(|s| s.ident == name);
    // Other calls are left as they are, for the sake of rustc's messages and coercions.
    if !["new", "shared", "shared_slice", "local"].iter().any(is_called) {
        return quote!(#value);
    }
    let (name, start) = (member.unraw().to_string(), function.span());
    let support = support(start);
    quote_spanned!(start=> #support::in_field(#name, #value))
}
