//! Splits a pattern into a run-time test and an irrefutable pattern that binds its variables.

use super::Stager;
use super::bindings::{Access, Holds};
use super::host::bound_names;
use super::place::{is_indirect, variable};
use crate::names::{
    is_option_variant, payload_field, split_variant, starts_uppercase, support, variant_test,
};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Member, Pat, Path, RangeLimits, Type, parse_quote};

/// A pattern of the form `Path(..)` or `Path { .. }`.
pub struct Constructor<'a> {
    pub path: &'a Path,
    pub fields: Vec<(Member, &'a Pat)>,
    /// Whether `..` is in the middle, which leaves the positions after it unknown.
    has_gap: bool,
    has_rest: bool,
}

fn positional<'a>(
    elements: impl IntoIterator<Item = &'a Pat>,
) -> (Vec<(Member, &'a Pat)>, bool, bool) {
    let elements: Vec<&Pat> = elements.into_iter().collect();
    let rest = elements.iter().position(|element| matches!(element, Pat::Rest(_)));
    let known = elements.iter().take(rest.unwrap_or(usize::MAX));
    let fields =
        known.enumerate().map(|(index, element)| (Member::from(index), *element)).collect();
    (fields, rest.is_some_and(|rest| rest + 1 < elements.len()), rest.is_some())
}

pub fn constructor(pattern: &Pat) -> Option<Constructor<'_>> {
    match pattern {
        Pat::TupleStruct(tuple) => {
            let (fields, has_gap, has_rest) = positional(&tuple.elems);
            Some(Constructor { path: &tuple.path, fields, has_gap, has_rest })
        }
        Pat::Struct(record) => {
            let fields =
                record.fields.iter().map(|field| (field.member.clone(), &*field.pat)).collect();
            Some(Constructor {
                path: &record.path,
                fields,
                has_gap: false,
                has_rest: record.rest.is_some(),
            })
        }
        _ => None,
    }
}

/// The path of a constant, a unit variant or `None`.
pub fn constant_path(pattern: &Pat) -> Option<Path> {
    match pattern {
        Pat::Path(path) => Some(path.path.clone()),
        Pat::Ident(binding) if starts_uppercase(&binding.ident) => {
            Some(binding.ident.clone().into())
        }
        _ => None,
    }
}

fn all_of(tests: impl IntoIterator<Item = TokenStream>) -> Option<TokenStream> {
    tests.into_iter().reduce(|all, test| quote!((#all & #test)))
}

impl Stager<'_> {
    /// Whether the value in `place` matches, or `None` if it always does.
    pub(super) fn test(&mut self, pattern: &Pat, place: &TokenStream) -> Option<TokenStream> {
        let span = pattern.span();
        if let Some(path) = constant_path(pattern) {
            if is_option_variant(&path, "None") {
                return Some(quote_spanned!(span=> #place.is_none()));
            }
            let constant = self.value(&parse_quote!(#path));
            return Some(quote_spanned!(span=> #place.__is(&#constant)));
        }
        if let Some(Constructor { path, fields, .. }) = constructor(pattern) {
            let variant = split_variant(path).map(|(_, variant)| variant);
            let is_some = is_option_variant(path, "Some");
            let own = if is_some {
                Some(quote_spanned!(span=> #place.is_some()))
            } else {
                variant.map(variant_test).map(|test| quote_spanned!(span=> #place.#test()))
            };
            let inner: Vec<_> = (fields.iter())
                .filter_map(|(member, pattern)| {
                    let field = match variant {
                        _ if is_some => quote!(value),
                        Some(variant) => payload_field(variant, member).to_token_stream(),
                        None => member.to_token_stream(),
                    };
                    self.test(pattern, &quote!(#place.#field))
                })
                .collect();
            return all_of(own.into_iter().chain(inner));
        }
        match pattern {
            Pat::Ident(binding) => self.test(&binding.subpat.as_ref()?.1, place),
            Pat::Paren(syn::PatParen { pat, .. })
            | Pat::Reference(syn::PatReference { pat, .. }) => self.test(pat, place),
            Pat::Lit(literal) => {
                let constant = self.value(&Expr::Lit(literal.clone()));
                Some(quote_spanned!(span=> #place.__is(&#constant)))
            }
            Pat::Range(range) => {
                let upper = if matches!(range.limits, RangeLimits::Closed(_)) {
                    quote!(__at_most)
                } else {
                    quote!(__below)
                };
                let bounds = [(quote!(__at_least), &range.start), (upper, &range.end)];
                let tests: Vec<_> = (bounds.into_iter())
                    .filter_map(|(method, bound)| {
                        let bound = self.value(bound.as_ref()?);
                        Some(quote_spanned!(span=> #place.#method(#bound)))
                    })
                    .collect();
                all_of(tests)
            }
            Pat::Or(or) => {
                let tests: Option<Vec<_>> =
                    or.cases.iter().map(|case| self.test(case, place)).collect();
                tests.map(|tests| quote!((#(#tests)|*)))
            }
            Pat::Tuple(syn::PatTuple { elems, .. }) | Pat::Slice(syn::PatSlice { elems, .. }) => {
                let (fields, ..) = positional(elems);
                for late in elems.iter().skip(fields.len()) {
                    if self.test(late, place).is_some() {
                        self.refuse(
                            late,
                            "a pattern after `..` can only bind: write `_` for each element",
                        );
                    }
                }
                let tests: Vec<_> = (fields.iter())
                    .filter_map(|(index, element)| {
                        let is_array = matches!(pattern, Pat::Slice(_));
                        self.test(
                            element,
                            &if is_array {
                                quote!(#place.0[#index])
                            } else {
                                quote!(#place.#index)
                            },
                        )
                    })
                    .collect();
                all_of(tests)
            }
            _ => None,
        }
    }

    /// The pattern without its tests. What it binds through `&` is bound by statements in `later`,
    /// since the reference may be to memory.
    fn binder(&mut self, pattern: &Pat, later: &mut TokenStream) -> TokenStream {
        let span = pattern.span();
        if constant_path(pattern).is_some() {
            return quote!(_);
        }
        if let Some(constructor) = constructor(pattern) {
            return self.constructor_binder(&constructor, later);
        }
        let support = support(span);
        match pattern {
            Pat::Ident(binding) if binding.by_ref.is_some() => self.refuse(
                binding,
                "`ref` is not available in device code: match on `&value` or `&mut value` instead",
            ),
            Pat::Ident(syn::PatIdent { mutability, ident, subpat, .. }) => match subpat {
                Some((_, inner)) if matches!(**inner, Pat::Rest(_)) => self.refuse(
                    pattern,
                    "`name @ ..` is not available in device code: take a sub-slice",
                ),
                Some((_, inner)) if !bound_names(inner).is_empty() => {
                    let inner = self.binder(inner, later);
                    quote!(#mutability #ident @ #inner)
                }
                _ => quote!(#mutability #ident),
            },
            Pat::Reference(reference) => {
                let (name, mut inner_later) =
                    (self.temporary("reference", span), TokenStream::new());
                let inner = self.binder(&reference.pat, &mut inner_later);
                later.extend(
                    quote_spanned!(span=> let #inner = #support::read(&*#name); #inner_later),
                );
                name.to_token_stream()
            }
            Pat::Paren(paren) => self.binder(&paren.pat, later),
            Pat::Tuple(tuple) => {
                let elements: Vec<_> =
                    tuple.elems.iter().map(|element| self.binder(element, later)).collect();
                quote_spanned!(span=> (#(#elements,)*))
            }
            Pat::Slice(array) => {
                let elements: Vec<_> =
                    array.elems.iter().map(|element| self.binder(element, later)).collect();
                quote_spanned!(span=> #support::Array([#(#elements),*]))
            }
            Pat::Or(_) if !bound_names(pattern).is_empty() => self.refuse(
                pattern,
                "alternatives that bind variables must be at the top of a `match` arm",
            ),
            Pat::Wild(_) | Pat::Lit(_) | Pat::Range(_) | Pat::Or(_) => quote!(_),
            Pat::Rest(_) => quote!(..),
            _ => self.refuse(pattern, "this pattern is not available in device code"),
        }
    }

    fn constructor_binder(
        &mut self,
        constructor: &Constructor<'_>,
        later: &mut TokenStream,
    ) -> TokenStream {
        let Constructor { path, fields, has_gap, has_rest } = constructor;
        if *has_gap {
            return self.refuse(path, "`..` must come last here: write `_` for each field");
        }
        let support = support(path.span());
        let variant = split_variant(path);
        let is_some = is_option_variant(path, "Some");
        let fields: Vec<TokenStream> = (fields.iter())
            .map(|(member, pattern)| {
                let field = match &variant {
                    _ if is_some => quote!(value),
                    Some((_, variant)) => payload_field(variant, member).to_token_stream(),
                    None => member.to_token_stream(),
                };
                let binder = self.binder(pattern, later);
                let shorthand = binder.to_string().trim_start_matches("mut ") == field.to_string();
                if shorthand { binder } else { quote!(#field: #binder) }
            })
            .collect();
        match variant {
            _ if is_some => quote!(#support::Option { #(#fields,)* .. }),
            Some((owner, _)) => {
                let owner = self.types.on_host(&owner);
                quote!(#support::Staged::<#owner> { #(#fields,)* .. })
            }
            None => {
                let rest = has_rest.then_some(quote!(..));
                self.of_struct(path, &quote!(#(#fields,)* #rest))
            }
        }
    }

    /// Statements that bind the pattern's variables to the parts of `value`, whether or not it
    /// matches. `holds` is about a pattern that is one name.
    pub(super) fn bind(
        &mut self,
        pattern: &Pat,
        ty: Option<&Type>,
        value: &TokenStream,
        holds: Holds,
    ) -> TokenStream {
        let mut later = TokenStream::new();
        let binder = self.binder(pattern, &mut later);
        let holds = if matches!(pattern, Pat::Ident(_)) { holds } else { Holds::Unknown };
        for (name, mutable) in bound_names(pattern) {
            self.bindings.declare(&name, mutable, holds);
        }
        let annotation = ty.map(|ty| self.ty(ty)).map(|ty| quote!(: #ty));
        quote!(let #binder #annotation = #value; #later)
    }

    pub(super) fn bind_irrefutable(
        &mut self,
        pattern: &Pat,
        ty: Option<&Type>,
        value: &TokenStream,
        holds: Holds,
    ) -> TokenStream {
        if self.test(pattern, value).is_some() {
            self.refuse(
                pattern,
                "this pattern may not match: use `if let`, `let .. else` or `match`",
            );
        }
        self.bind(pattern, ty, value, holds)
    }

    /// Binds a pattern to a scrutinee that it was already tested against.
    pub(super) fn bind_matched(&mut self, pattern: &Pat, scrutinee: &Expr) -> TokenStream {
        let names = bound_names(pattern);
        if names.is_empty() {
            return TokenStream::new();
        }
        if let Pat::Paren(paren) = pattern {
            return self.bind_matched(&paren.pat, scrutinee);
        }
        let Pat::Or(or) = pattern else {
            let whole = matches!(pattern, Pat::Ident(_)) && variable(scrutinee).is_none();
            let value = if whole {
                self.value(scrutinee)
            } else if is_indirect(scrutinee) {
                let span = pattern.span();
                let (support, place) = (support(span), self.place(scrutinee, Access::Read));
                quote_spanned!(span=> (*#support::current(&#place)))
            } else {
                self.place(scrutinee, Access::Pass)
            };
            return self.bind(pattern, None, &value, Holds::Unknown);
        };
        let (cases, plain) = (or.cases.iter(), names.iter().map(|(name, _)| name));
        let bound = quote!((#(#plain,)*));
        let declared = names
            .iter()
            .map(|(name, mutable)| if *mutable { quote!(mut #name) } else { quote!(#name) });
        let chosen = self
            .value(&parse_quote!(match #scrutinee { #(#cases => #bound,)* _ => unreachable!() }));
        self.bind(&parse_quote!((#(#declared,)*)), None, &chosen, Holds::Unknown)
    }
}
