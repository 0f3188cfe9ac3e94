//! Stages `if`, `if let`, `let .. else` and `match` as chains of two-way branches.

use super::bindings::{Access, Holds};
use super::host::bound_names;
use super::pattern::{constant_path, constructor};
use super::place::{has_index, root_variable};
use super::{Stager, ungroup};
use crate::names::{is_option_variant, split_variant};
use crate::types::Types;
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{
    Arm, BinOp, Expr, ExprIf, ExprMatch, Ident, Lifetime, Lit, Pat, parse_quote,
    parse_quote_spanned,
};

/// The operands of a chain of `&&`.
fn conjuncts(condition: &Expr) -> Vec<&Expr> {
    match condition {
        Expr::Binary(binary) if matches!(binary.op, BinOp::And(_)) => {
            [conjuncts(&binary.left), conjuncts(&binary.right)].concat()
        }
        _ => vec![condition],
    }
}

pub fn has_let(condition: &Expr) -> bool {
    conjuncts(condition).iter().any(|conjunct| matches!(conjunct, Expr::Let(_)))
}

/// A guard is tried with the variables of each alternative that matches, so each needs an arm.
fn tried_in_turn(arm: &Arm) -> Vec<Arm> {
    let with_pattern = |pat: &Pat| tried_in_turn(&Arm { pat: pat.clone(), ..arm.clone() });
    match &arm.pat {
        _ if arm.guard.is_none() || bound_names(&arm.pat).is_empty() => vec![arm.clone()],
        Pat::Or(or) => or.cases.iter().flat_map(with_pattern).collect(),
        Pat::Paren(paren) => with_pattern(&paren.pat),
        _ => vec![arm.clone()],
    }
}

impl Stager<'_> {
    pub(super) fn if_expr(&mut self, branch: &ExprIf, has_value: bool) -> TokenStream {
        let (span, then) = (branch.if_token.span, &branch.then_branch);
        let nothing: Expr = parse_quote_spanned!(span=> ());
        let otherwise = branch.else_branch.as_ref().map_or(&nothing, |(_, otherwise)| otherwise);
        if let Expr::Let(syn::ExprLet { pat, expr, .. }) = &*branch.cond {
            let arms: [Arm; 2] = [parse_quote!(#pat => #then), parse_quote!(_ => #otherwise)];
            return self.match_arms(span, expr, &arms, has_value);
        }
        if has_let(&branch.cond) {
            let label = Lifetime::new(&format!("'{}", self.temporary("chain", span)), span);
            let nested = conjuncts(&branch.cond).into_iter().rev().fold(
                quote_spanned!(span=> break #label #then;),
                |inner, condition| quote_spanned!(span=> if #condition { #inner }),
            );
            return self.value(&parse_quote_spanned!(span=> #label: { #nested #otherwise }));
        }
        let condition = self.operand(&branch.cond);
        self.branch(
            span,
            &condition,
            has_value,
            |stager| stager.block(then),
            |stager| stager.value(otherwise),
        )
    }

    /// A place that holds the scrutinee, and if that is a new variable, its name and value.
    fn scrutinee(&mut self, expr: &Expr) -> (Expr, Option<(Ident, TokenStream)>) {
        let is_local = root_variable(expr).is_some_and(|name| self.bindings.holds(name).is_some());
        if is_local && !has_index(expr) && !self.is_host(expr) {
            return (ungroup(expr).clone(), None);
        }
        let (value, name) = (self.value(expr), self.temporary("scrutinee", expr.span()));
        self.bindings.declare(&name, false, Holds::of_value(expr));
        (parse_quote!(#name), Some((name, value)))
    }

    pub(super) fn let_else(
        &mut self,
        pattern: &Pat,
        value: &Expr,
        otherwise: &Expr,
    ) -> TokenStream {
        let (pattern, span) =
            (if let Pat::Type(typed) = pattern { &typed.pat } else { pattern }, otherwise.span());
        let (scrutinee, temporary) = self.scrutinee(value);
        let temporary = temporary.map(|(name, value)| quote!(let #name = #value;));
        let place = self.place(&scrutinee, Access::Read);
        let matches = self.test(pattern, &place).unwrap_or(quote!(::ptx_dsl::__private::lit(true)));
        let exit =
            self.branch(span, &matches, true, |_| quote!(), |stager| stager.value(otherwise));
        let binding = self.bind_matched(pattern, &scrutinee);
        quote!(#temporary #exit; #binding)
    }

    pub(super) fn match_expr(&mut self, choice: &ExprMatch, has_value: bool) -> TokenStream {
        self.match_arms(choice.match_token.span, &choice.expr, &choice.arms, has_value)
    }

    fn match_arms(
        &mut self,
        span: Span,
        scrutinee: &Expr,
        arms: &[Arm],
        has_value: bool,
    ) -> TokenStream {
        if self.is_host(scrutinee) && arms.iter().all(|arm| arm.guard.is_none()) {
            return self.host_match(scrutinee, arms);
        }
        let arms: &[Arm] = &arms.iter().flat_map(tried_in_turn).collect::<Vec<_>>();
        let (scrutinee, temporary) = self.scrutinee(scrutinee);
        let place = self.place(&scrutinee, Access::Read);
        let mut tests: Vec<_> = arms.iter().map(|arm| self.test(&arm.pat, &place)).collect();
        let has_default =
            arms.iter().zip(&tests).any(|(arm, test)| arm.guard.is_none() && test.is_none());
        let proof = if has_default { None } else { exhaustiveness_proof(arms, self.types, span) };
        if proof.is_some()
            && let Some(last) = arms.iter().rposition(|arm| arm.guard.is_none())
        {
            tests[last] = None;
        }
        // All tests come first, since an arm may move out of the scrutinee.
        let names: Vec<_> = tests
            .iter()
            .map(|test| test.as_ref().map(|_| self.temporary("matches", span)))
            .collect();
        let evaluated = names
            .iter()
            .flatten()
            .zip(tests.iter().flatten())
            .map(|(name, test)| quote!(let #name = #test;));
        let evaluated: TokenStream = evaluated.collect();
        let arms: Vec<_> = arms.iter().zip(&names).collect();
        let chain = self.chain(span, &scrutinee, &arms, has_value);
        match temporary {
            Some((name, value)) => quote!(match #value { #name => { #proof #evaluated #chain } }),
            None => quote!({ #proof #evaluated #chain }),
        }
    }

    fn chain(
        &mut self,
        span: Span,
        scrutinee: &Expr,
        arms: &[(&Arm, &Option<Ident>)],
        has_value: bool,
    ) -> TokenStream {
        let Some(((arm, test), rest)) = arms.split_first() else {
            return self
                .value(&parse_quote_spanned!(span=> panic!("no arm of the `match` matches")));
        };
        let body = |stager: &mut Self| {
            let opened = stager.bindings.open_block();
            let (binding, value) =
                (stager.bind_matched(&arm.pat, scrutinee), stager.value(&arm.body));
            stager.bindings.close_block(opened);
            if arm.guard.is_some() {
                quote!(({ #[allow(unused_variables)] { #binding #value } }))
            } else {
                quote!({ #binding #value })
            }
        };
        let mut condition = test.as_ref().map(ToTokens::to_token_stream);
        if let Some((_, guard)) = &arm.guard {
            let exits = self.exits.len();
            let matches = condition.unwrap_or(quote!(::ptx_dsl::__private::lit(true)));
            let guarded = |stager: &mut Self| {
                let (binding, guard) =
                    (stager.bind_matched(&arm.pat, scrutinee), stager.operand(guard));
                quote!(#[allow(unused_variables, unused_mut)] { #binding #guard })
            };
            condition = Some(self.branch(span, &matches, true, guarded, |_| {
                quote!(::ptx_dsl::__private::lit(false))
            }));
            if self.exits.len() > exits {
                self.refuse(guard, "a guard cannot `return`, `break` or use `?` in device code: do that before the `match`");
            }
        }
        match condition {
            Some(condition) => {
                let has_value =
                    has_value && !arms.iter().all(|(arm, _)| super::flow::diverges(&arm.body));
                self.branch(arm.fat_arrow_token.spans[0], &condition, has_value, body, |stager| {
                    stager.chain(span, scrutinee, rest, has_value)
                })
            }
            None => body(self),
        }
    }

    fn host_match(&mut self, scrutinee: &Expr, arms: &[Arm]) -> TokenStream {
        let scrutinee = self.host_tokens(scrutinee);
        let arms = arms.iter().map(|arm| {
            let opened = self.bindings.open_block();
            let (pattern, body) = (self.host_pattern(&arm.pat), self.value(&arm.body));
            self.bindings.close_block(opened);
            quote!(#pattern => { #body })
        });
        quote!(match #scrutinee { #(#arms)* })
    }
}

/// Dead code in which rustc checks the patterns against the host type, if they imply one.
/// Without that proof, falling past the last arm is a run-time failure.
fn exhaustiveness_proof(arms: &[Arm], types: &Types, span: Span) -> Option<TokenStream> {
    let patterns: Vec<&Pat> =
        arms.iter().filter(|arm| arm.guard.is_none()).map(|arm| &arm.pat).collect();
    let ty = implied_type(&patterns, types)?;
    let patterns: Option<Vec<_>> =
        patterns.iter().map(|pattern| skeleton(pattern, types)).collect();
    let (patterns, value) = (patterns?, Ident::new("value", span));
    // Rustc suggests a missing arm after the end of the last one.
    let end = arms.last()?.body.to_token_stream().into_iter().last()?.span();
    let nothing = quote_spanned!(end=> ());
    Some(quote_spanned! {span=>
        #[allow(clippy::all, clippy::pedantic)]
        let _ = |#value: #ty| match #value { #(#patterns => #nothing,)* };
    })
}

/// The alternatives of a pattern, without the names, `&`s and brackets around them.
fn alternatives(pattern: &Pat) -> Vec<&Pat> {
    match pattern {
        Pat::Or(or) => or.cases.iter().flat_map(alternatives).collect(),
        Pat::Paren(syn::PatParen { pat, .. })
        | Pat::Reference(syn::PatReference { pat, .. })
        | Pat::Ident(syn::PatIdent { subpat: Some((_, pat)), .. }) => alternatives(pat),
        _ => vec![pattern],
    }
}

fn is_wildcard(pattern: &Pat) -> bool {
    matches!(pattern, Pat::Wild(_) | Pat::Ident(_)) && constant_path(pattern).is_none()
}

fn implied_type(patterns: &[&Pat], types: &Types) -> Option<TokenStream> {
    let cases: Vec<&Pat> = patterns
        .iter()
        .flat_map(|pattern| alternatives(pattern))
        .filter(|case| !is_wildcard(case))
        .collect();
    let Some(first) = cases.first() else { return Some(quote!(())) };
    let column = |index: usize| {
        let fields = cases.iter().filter_map(|case| match case {
            Pat::Tuple(syn::PatTuple { elems, .. })
            | Pat::TupleStruct(syn::PatTupleStruct { elems, .. }) => elems.get(index),
            _ => None,
        });
        implied_type(&fields.collect::<Vec<_>>(), types)
    };
    match first {
        Pat::Lit(literal) if matches!(literal.lit, Lit::Bool(_)) => Some(quote!(bool)),
        Pat::Tuple(tuple) => {
            let columns: Option<Vec<_>> = (0..tuple.elems.len()).map(column).collect();
            columns.map(|columns| quote!((#(#columns,)*)))
        }
        _ => {
            let path = constant_path(first).or_else(|| Some(constructor(first)?.path.clone()))?;
            if is_option_variant(&path, "Some") || is_option_variant(&path, "None") {
                return column(0).map(|payload| quote!(::core::option::Option<#payload>));
            }
            let has_range = cases.iter().any(|case| matches!(case, Pat::Range(_)));
            split_variant(&path)
                .filter(|_| !has_range)
                .map(|(owner, _)| types.on_host(&owner).to_token_stream())
        }
    }
}

/// The pattern with `_` for its variables, as it applies to the implied type.
fn skeleton(pattern: &Pat, types: &Types) -> Option<TokenStream> {
    let case = |case: &Pat| {
        if is_wildcard(case) {
            return Some(quote!(_));
        }
        if let Some(path) = constant_path(case) {
            return Some(types.on_host(&path).to_token_stream());
        }
        if let Some(constructor) = constructor(case) {
            let members = constructor.fields.iter().map(|(member, _)| member);
            let fields: Option<Vec<_>> =
                constructor.fields.iter().map(|(_, field)| skeleton(field, types)).collect();
            let (path, fields) = (types.on_host(constructor.path), fields?);
            return Some(quote!(#path { #(#members: #fields,)* .. }));
        }
        match case {
            Pat::Lit(_) | Pat::Range(_) => Some(case.to_token_stream()),
            Pat::Tuple(tuple) => {
                let elements: Option<Vec<_>> =
                    tuple.elems.iter().map(|element| skeleton(element, types)).collect();
                elements.map(|elements| quote!((#(#elements,)*)))
            }
            _ => None,
        }
    };
    let cases: Option<Vec<_>> = alternatives(pattern).into_iter().map(case).collect();
    cases.map(|cases| quote_spanned!(pattern.span()=> (#(#cases)|*)))
}
