//! Stages branches, loops, exits and closures.

use super::bindings::{Holds, Mark, Mention};
use super::{Role, Stager, ungroup};
use crate::function::source;
use crate::names::{has_attribute, support};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{
    Block, Expr, ExprClosure, ExprForLoop, Ident, Label, Lifetime, Pat, ReturnType, Stmt, Type,
    parse_quote_spanned,
};

/// Whether the chain of methods leaves items out, so that a loop has to test for each.
fn is_filtered(sequence: &Expr) -> bool {
    let Expr::MethodCall(call) = ungroup(sequence) else { return false };
    match call.method.to_string().as_str() {
        "filter" | "filter_map" => true,
        "map" | "copied" => is_filtered(&call.receiver),
        _ => false,
    }
}

/// Somewhere that `break`, `continue` or `return` can go.
pub struct Target {
    kind: TargetKind,
    label: Option<Lifetime>,
    scope: Ident,
    /// Whether anything leaves it with a value.
    is_left: bool,
}

impl Target {
    fn new(kind: TargetKind, label: Option<&Lifetime>, scope: &Ident) -> Self {
        Self { kind, label: label.cloned(), scope: scope.clone(), is_left: false }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TargetKind {
    Return(Role),
    Loop,
    Block,
}

/// Whether control plainly never reaches the end of the block.
fn block_diverges(block: &Block) -> bool {
    match block.stmts.last() {
        Some(Stmt::Expr(last, _)) => diverges(last),
        Some(Stmt::Macro(call)) => super::macros::is_panic(&call.mac),
        _ => false,
    }
}

pub fn diverges(expr: &Expr) -> bool {
    match ungroup(expr) {
        Expr::Return(_) | Expr::Break(_) | Expr::Continue(_) => true,
        Expr::Macro(call) => super::macros::is_panic(&call.mac),
        Expr::Block(block) => block.label.is_none() && block_diverges(&block.block),
        Expr::If(branch) => {
            block_diverges(&branch.then_branch)
                && branch.else_branch.as_ref().is_some_and(|(_, otherwise)| diverges(otherwise))
        }
        Expr::Match(choice) => choice.arms.iter().all(|arm| diverges(&arm.body)),
        _ => false,
    }
}

fn show(mentions: &[Mention], scope: &Ident, now: Mark, next: Option<Mark>) -> TokenStream {
    mentions.iter().map(|mention| mention.show(scope, now, next)).collect()
}

impl Stager<'_> {
    /// An expression that gives `Some` of the body's value, or `None` if the body does not finish.
    fn segment(
        &mut self,
        span: Span,
        entered: Option<&TokenStream>,
        body: impl FnOnce(&mut Self) -> TokenStream,
    ) -> TokenStream {
        let label =
            Lifetime::new(&format!("'{}", self.temporary("segment", span)), Span::mixed_site());
        self.segments.push(label.clone());
        let opened = self.bindings.open_block();
        let body = body(self);
        self.bindings.close_block(opened);
        self.segments.pop();
        let skip = entered
            .map(|entered| quote!(if !#entered { break #label ::core::option::Option::None; }));
        let value = Ident::new("value", Span::mixed_site());
        quote!(#label: { #skip let #value = { #body }; #[allow(unreachable_code)] ::core::option::Option::Some(#value) })
    }

    /// Leaves the innermost segment, because control cannot get here.
    pub(super) fn abandon_segment(&self) -> TokenStream {
        let label = self.segments.last().expect("a function's body is a segment");
        quote!(break #label ::core::option::Option::None)
    }

    fn value_or_abandon(&self, option: &TokenStream) -> TokenStream {
        let (value, abandon) = (Ident::new("value", Span::mixed_site()), self.abandon_segment());
        quote! {
            match #option {
                ::core::option::Option::Some(#value) => #value,
                ::core::option::Option::None => #abandon,
            }
        }
    }

    /// Ends a construct with its scope's value. One that has none must not leave its type open.
    fn conclude(&self, scope: &Ident, span: Span, has_value: bool) -> TokenStream {
        let finished = quote_spanned!(span=> #scope.finish());
        if has_value {
            return self.value_or_abandon(&finished);
        }
        let abandon = self.abandon_segment();
        quote!(let _: ::core::option::Option<()> = #finished; #abandon)
    }

    pub(super) fn branch(
        &mut self,
        span: Span,
        condition: &TokenStream,
        has_value: bool,
        then: impl FnOnce(&mut Self) -> TokenStream,
        otherwise: impl FnOnce(&mut Self) -> TokenStream,
    ) -> TokenStream {
        let (scope, value) = (self.temporary("branch", span), self.temporary("value", span));
        let entered = quote!(#scope.enter());
        let start = self.bindings.mark();
        let then = self.segment(span, Some(&entered), then);
        let middle = self.bindings.mark();
        let otherwise = self.segment(span, Some(&entered), otherwise);
        let end = self.bindings.mark();
        let mentions = self.bindings.mentions_since(start, false);
        let before = show(&mentions, &scope, start, Some(middle));
        let between = show(&mentions, &scope, middle, Some(end));
        let after = show(&mentions, &scope, end, None);
        let (support, conclusion) = (support(span), self.conclude(&scope, span, has_value));
        quote_spanned! {span=> {
            let mut #scope = #support::Branch::on(#condition);
            #before
            let #value = #then;
            #scope.leave(#value);
            #between
            let #value = #otherwise;
            #scope.leave(#value);
            #after
            #conclusion
        }}
    }

    /// Whether an exit since the given count leaves for a target that still cares about variables.
    pub(super) fn has_pending_exits(&self, since: usize) -> bool {
        let cares = |target: &Target| target.kind != TargetKind::Return(Role::Kernel);
        self.exits[since..].iter().any(|&target| self.targets.get(target).is_some_and(cares))
    }

    /// Code that follows a possible exit, which must not see what this code changes.
    pub(super) fn guarded(
        &mut self,
        span: Span,
        rest: impl FnOnce(&mut Self) -> TokenStream,
    ) -> TokenStream {
        let (scope, value) = (self.temporary("rest", span), self.temporary("value", span));
        let start = self.bindings.mark();
        let rest = self.segment(span, None, rest);
        let end = self.bindings.mark();
        let mentions = self.bindings.mentions_since(start, false);
        let (before, after) =
            (show(&mentions, &scope, start, Some(end)), show(&mentions, &scope, end, None));
        let (support, result) = (support(span), self.value_or_abandon(&quote!(#value)));
        quote_spanned! {span=>
            let mut #scope = #support::Rest::begin();
            #before
            let #value = #rest;
            #scope.leave();
            #after
            #result
        }
    }

    /// Stages `body` as the inside of a target, and says whether anything leaves it early.
    fn within(
        &mut self,
        target: Target,
        body: impl FnOnce(&mut Self) -> TokenStream,
    ) -> (TokenStream, bool) {
        let (index, exits, span) = (self.targets.len(), self.exits.len(), target.scope.span());
        self.targets.push(target);
        let body = self.segment(span, None, body);
        let is_left = self.targets.pop().is_some_and(|target| target.is_left);
        let inner = self.exits.split_off(exits);
        self.exits.extend(inner.iter().filter(|&&target| target != index));
        (body, is_left)
    }

    /// The statements that run a segment and join the exits from it, all but the last call.
    fn join(
        &mut self,
        scope: &Ident,
        span: Span,
        start: Mark,
        segment: &TokenStream,
        ty: Option<&Type>,
    ) -> TokenStream {
        let mentions = self.bindings.mentions_since(start, false);
        let after = show(&mentions, scope, self.bindings.mark(), None);
        let (support, value) = (support(span), self.temporary("value", span));
        let ty = ty.map_or(quote!(_), ToTokens::to_token_stream);
        quote_spanned! {span=>
            let mut #scope = #support::Labelled::<#ty>::begin();
            let #value: ::core::option::Option<#ty> = #segment;
            #scope.leave(#value);
            #after
        }
    }

    pub(super) fn labelled_block(
        &mut self,
        label: &Lifetime,
        body: impl FnOnce(&mut Self) -> TokenStream,
    ) -> TokenStream {
        let span = label.span();
        let (scope, start) = (self.temporary("block", span), self.bindings.mark());
        let target = Target::new(TargetKind::Block, Some(label), &scope);
        let (segment, _) = self.within(target, body);
        let (join, conclusion) =
            (self.join(&scope, span, start, &segment, None), self.conclude(&scope, span, true));
        quote!({ #join #conclusion })
    }

    pub(super) fn function_body(
        &mut self,
        span: Span,
        role: Role,
        result: Option<&Type>,
        body: impl FnOnce(&mut Self) -> TokenStream,
    ) -> TokenStream {
        let (scope, start, stops) =
            (self.temporary("function", span), self.bindings.mark(), self.stops);
        let target = Target::new(TargetKind::Return(role), None, &scope);
        let (segment, returns) = self.within(target, body);
        let support = support(span);
        if role == Role::Kernel {
            let value = self.temporary("value", span);
            quote!(let #value: ::core::option::Option<()> = #segment; let _ = #value;)
        } else if returns || self.stops > stops {
            let join = self.join(&scope, span, start, &segment, result);
            quote_spanned!(span=> #join #scope.finish().unwrap_or_else(#support::Carry::undefined))
        } else {
            // With one way out, the result need not be `Carry`: it can be a closure or an iterator.
            let ty = result.map_or(quote!(_), ToTokens::to_token_stream);
            quote_spanned!(span=> #support::completed::<#ty>(#segment))
        }
    }

    fn repeat(
        &mut self,
        span: Span,
        label: Option<&Label>,
        sequence: &TokenStream,
        endless: bool,
        body: impl FnOnce(&mut Self, &Ident) -> TokenStream,
    ) -> TokenStream {
        let (scope, value) = (self.temporary("repeat", span), self.temporary("value", span));
        let start = self.bindings.mark();
        let target = Target::new(TargetKind::Loop, label.map(|label| &label.name), &scope);
        self.bindings.repeats += 1;
        let (segment, broken) = self.within(target, |stager| body(stager, &scope));
        self.bindings.repeats -= 1;
        let mentions = self.bindings.mentions_since(start, false);
        let shown = show(&mentions, &scope, start, None);
        let has_value = !endless || broken;
        self.stops += usize::from(!has_value);
        let conclusion = self.conclude(&scope, span, has_value);
        quote_spanned! {span=>
            match #sequence {
                mut #scope => {
                    while #scope.begin_round() {
                        #shown
                        let #value = #segment;
                        #scope.end_round(#value);
                        #shown
                    }
                    #conclusion
                }
            }
        }
    }

    pub(super) fn endless_loop(
        &mut self,
        span: Span,
        label: Option<&Label>,
        body: &Block,
    ) -> TokenStream {
        let support = support(span);
        let sequence = quote_spanned!(span=> #support::Loop::endless());
        self.repeat(span, label, &sequence, true, |stager, _| stager.block(body))
    }

    pub(super) fn for_loop(&mut self, each: &ExprForLoop) -> TokenStream {
        let (span, unroll) = (each.for_token.span, has_attribute(&each.attrs, "unroll"));
        let support = support(span);
        if is_filtered(&each.expr) && !self.is_host(&each.expr) {
            let ExprForLoop { attrs, label, pat, expr, body, .. } = each;
            let slot = self.unnamed(span);
            return self.for_loop(&parse_quote_spanned! {span=>
                #(#attrs)* #label for #slot in #support::Filtered::slots(#expr) {
                    if let Some(#pat) = #slot #body
                }
            });
        }
        let (sequence, holds) = if let Some(items) = self.host_iterable(&each.expr) {
            (quote_spanned!(span=> #support::HostItems::new(#items)), Holds::Comptime)
        } else {
            let counts = matches!(ungroup(&each.expr), Expr::Range(_));
            let lends = matches!(&*each.pat, Pat::Ident(_))
                && match ungroup(&each.expr) {
                    Expr::MethodCall(call) => call.method == "iter_mut",
                    Expr::Reference(reference) => reference.mutability.is_some(),
                    _ => false,
                };
            let holds = if counts {
                Holds::Plain
            } else if lends {
                Holds::MutableReference
            } else {
                Holds::Unknown
            };
            (self.value(&each.expr), holds)
        };
        let mut sequence = quote_spanned!(span=> #support::Loop::over(#sequence, #unroll));
        if has_attribute(&each.attrs, "no_unroll") {
            sequence.extend(quote_spanned!(span=> .kept_rolled()));
        }
        self.repeat(span, each.label.as_ref(), &sequence, false, |stager, scope| {
            let item = quote_spanned!(span=> #scope.item());
            let binding = if holds == Holds::Comptime {
                let pattern = stager.host_pattern(&each.pat);
                quote!(let #pattern = #item;)
            } else {
                stager.bind_irrefutable(&each.pat, None, &item, holds)
            };
            let naming = match &*each.pat {
                Pat::Ident(binding) => Some(super::naming::of_variable(&binding.ident, span)),
                _ => None,
            };
            let body = stager.block(&each.body);
            quote!(#binding #naming #body)
        })
    }

    /// The innermost target that `wanted` accepts, within the current function or closure.
    fn exit_to(&mut self, wanted: impl Fn(&Target) -> bool) -> Option<(TargetKind, Ident)> {
        let is_function = |target: &Target| matches!(target.kind, TargetKind::Return(_));
        let function = self.targets.iter().rposition(is_function)?;
        let index = function + self.targets[function..].iter().rposition(wanted)?;
        self.exits.push(index);
        Some((self.targets[index].kind, self.targets[index].scope.clone()))
    }

    fn loop_or_label(&mut self, label: Option<&Lifetime>) -> Option<(TargetKind, Ident)> {
        self.exit_to(|target| match label {
            Some(label) => target.label.as_ref().is_some_and(|own| own.ident == label.ident),
            None => target.kind == TargetKind::Loop,
        })
    }

    fn leave_with(&mut self, span: Span, scope: &Ident, value: &TokenStream) -> TokenStream {
        self.targets.iter_mut().for_each(|target| target.is_left |= target.scope == *scope);
        let (name, abandon) = (self.temporary("value", span), self.abandon_segment());
        quote_spanned!(span=> { let #name = #value; #scope.break_with(#name); #abandon })
    }

    pub(super) fn break_expr(&mut self, exit: &syn::ExprBreak) -> TokenStream {
        let value = exit.expr.as_ref().map_or(quote!(()), |value| self.value(value));
        match self.loop_or_label(exit.label.as_ref()) {
            Some((_, scope)) => self.leave_with(exit.break_token.span, &scope, &value),
            None => self.refuse(exit, "this `break` has no loop or label to leave"),
        }
    }

    pub(super) fn continue_expr(&mut self, exit: &syn::ExprContinue) -> TokenStream {
        let Some((TargetKind::Loop, scope)) = self.loop_or_label(exit.label.as_ref()) else {
            return self.refuse(exit, "this `continue` has no loop to go on with");
        };
        let abandon = self.abandon_segment();
        quote_spanned!(exit.continue_token.span=> { #scope.next_round(); #abandon })
    }

    pub(super) fn return_expr(&mut self, exit: &syn::ExprReturn) -> TokenStream {
        let span = exit.return_token.span;
        let value = exit.expr.as_ref().map_or(quote!(()), |value| self.value(value));
        match self.exit_to(|target| matches!(target.kind, TargetKind::Return(_))) {
            Some((TargetKind::Return(Role::Function), scope)) => {
                self.leave_with(span, &scope, &value)
            }
            _ => {
                let (support, abandon) = (support(span), self.abandon_segment());
                quote_spanned!(span=> { let () = #value; #support::end_thread(); #abandon })
            }
        }
    }

    /// A closure may be called under a branch that knows nothing of its captures, so it checks for
    /// itself that it changes them only under the control flow that it was made in.
    pub(super) fn closure(&mut self, closure: &ExprClosure) -> TokenStream {
        let span = closure.or1_token.span;
        let (start, opened) = (self.bindings.mark(), self.bindings.open_block());
        self.bindings.repeats += 1;
        self.bindings.closures += 1;
        let (mut parameters, mut prologue) = (Vec::new(), TokenStream::new());
        for input in &closure.inputs {
            let (pattern, ty) = match input {
                Pat::Type(typed) => (&*typed.pat, Some(&*typed.ty)),
                pattern => (pattern, None),
            };
            let name = self.temporary("argument", span);
            let annotation = ty.map(|ty| self.ty(ty)).map(|ty| quote!(: #ty));
            parameters.push(quote!(#name #annotation));
            let holds = ty.map_or(Holds::Unknown, Holds::of_type);
            prologue.extend(self.bind_irrefutable(pattern, None, &quote!(#name), holds));
        }
        let result = match &closure.output {
            ReturnType::Type(_, ty) => Some(self.ty(ty)),
            ReturnType::Default => None,
        };
        let body = self.function_body(span, Role::Function, result.as_ref(), |stager| {
            stager.value(&closure.body)
        });
        self.bindings.closures -= 1;
        self.bindings.repeats -= 1;
        self.bindings.close_block(opened);

        let (scope, value) = (self.temporary("captures", span), self.temporary("value", span));
        let shown = show(&self.bindings.mentions_since(start, true), &scope, start, None);
        let (support, capture, source) = (support(span), closure.capture, source(span));
        let (output, is_move) = (result.map(|ty| quote!(-> #ty)), capture.is_some());
        // The context is looked up by the closure's position, so that it captures nothing extra.
        quote_spanned! {span=> {
            #support::Captures::define(#is_move);
            #capture |#(#parameters),*| #output {
                let mut #scope = #support::Captures::call(#source);
                #shown
                #prologue
                let #value = { #body };
                #scope.leave();
                #shown
                #value
            }
        }}
    }
}
