//! Stages expressions: literals, operators, calls and constructors.

use super::bindings::{Access, Holds};
use super::flow::diverges;
use super::place::{base_of, is_compound_assignment, is_indirect, variable};
use super::{Stager, ungroup};
use crate::names::{
    is_option_variant, is_scalar, last_two, owner_of, split_variant, starts_uppercase, support,
    variant_constructor,
};
use crate::types::refusal;
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{
    BinOp, Expr, ExprBinary, ExprCall, ExprMethodCall, ExprPath, ExprRange, ExprStruct, Ident, Lit,
    Member, Path, RangeLimits, UnOp, parse_quote_spanned,
};

/// Whether the method is one of those that take a number by value.
pub fn takes_number(method: &Ident) -> bool {
    const NAMES: &str = "abs min max clamp sqrt exp ln mul_add to_bits div_ceil div_euclid rem_euclid \
        abs_diff pow powi powf signum is_nan is_finite count_ones leading_zeros trailing_zeros";
    let method = method.to_string();
    let is_family = |prefix| method.starts_with(prefix);
    NAMES.split(' ').any(|name| name == method)
        || ["wrapping_", "saturating_", "checked_", "overflowing_"].into_iter().any(is_family)
}

/// Whether the method is one of those that take a shared reference.
pub fn only_borrows(method: &Ident) -> bool {
    const NAMES: &str = "len is_empty iter get first last chunks chunks_exact windows is_some is_none clone contains";
    NAMES.split(' ').any(|name| method == name)
}

/// Whether the method leaves its receiver as it is. If one of the user's does not, the build says so.
pub fn only_reads(method: &Ident) -> bool {
    const BY_VALUE: &str = "copied map map_or and_then is_some_and unwrap unwrap_or unwrap_or_else";
    BY_VALUE.split(' ').any(|name| method == name) || only_borrows(method) || takes_number(method)
}

/// Whether the expression is a number as written, which rustc must see whole to type it.
pub fn is_literal(expr: &Expr) -> bool {
    match ungroup(expr) {
        Expr::Lit(literal) => {
            matches!(literal.lit, Lit::Int(_) | Lit::Float(_) | Lit::Bool(_) | Lit::Byte(_))
        }
        Expr::Unary(unary) => !matches!(unary.op, UnOp::Deref(_)) && is_literal(&unary.expr),
        _ => false,
    }
}

impl Stager<'_> {
    /// The expression's value. A variable here may be moved, or reborrowed and written through.
    pub(super) fn value(&mut self, expr: &Expr) -> TokenStream {
        self.value_as(expr, Access::Pass)
    }

    /// The value of an operand of a built-in operator.
    pub(super) fn operand(&mut self, expr: &Expr) -> TokenStream {
        let value = self.value_as(expr, Access::Read);
        if variable(expr).is_some() { value } else { quote_spanned!(first_span(expr)=> (#value)) }
    }

    /// A statement. A call is left bare, so that lints about its unused result see it.
    pub(super) fn discarded(&mut self, expr: &Expr) -> TokenStream {
        if self.is_host(expr) || !matches!(expr, Expr::Call(_) | Expr::MethodCall(_)) {
            return self.value(expr);
        }
        match (self.hoist(expr), expr) {
            (Some(block), _) => self.block(&block),
            (None, Expr::MethodCall(call)) => self.method_call(call, false),
            (None, Expr::Call(call)) => self.call(call, false),
            _ => unreachable!("it is a call"),
        }
    }

    fn values<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<TokenStream> {
        exprs.into_iter().map(|expr| self.value(expr)).collect()
    }

    fn value_as(&mut self, expr: &Expr, access: Access) -> TokenStream {
        let expr = ungroup(expr);
        if is_literal(expr) {
            return quote_spanned!(first_span(expr)=> ::ptx_dsl::__private::lit(#expr));
        }
        if self.is_host(expr) {
            return self.enter(expr);
        }
        if let Some(block) = self.destructure(expr).or_else(|| self.hoist(expr)) {
            return self.block(&block);
        }
        if base_of(expr).is_some() {
            return self.read(expr, access);
        }
        match expr {
            Expr::Path(path)
                if variable(expr).is_none_or(|name| self.bindings.holds(name).is_none()) =>
            {
                self.item_path(path)
            }
            Expr::Path(_) => self.place(expr, access),
            Expr::Lit(literal) if matches!(literal.lit, Lit::Str(_)) => literal.to_token_stream(),
            Expr::Lit(_) => self.refuse(
                expr,
                "device code has numbers, bytes and `bool`: write `b'a'` for a character",
            ),
            Expr::Array(array) => {
                let (span, elements) = (array.bracket_token.span.join(), self.values(&array.elems));
                quote_spanned!(span=> ::ptx_dsl::__private::Array([#(#elements),*]))
            }
            Expr::Repeat(syn::ExprRepeat { expr, len, bracket_token, .. }) => {
                let element = self.value(expr);
                quote_spanned!(bracket_token.span.join()=> ::ptx_dsl::__private::Array([#element; #len]))
            }
            Expr::Tuple(tuple) => {
                let elements = self.values(&tuple.elems);
                quote_spanned!(tuple.paren_token.span.join()=> (#(#elements,)*))
            }
            Expr::Unary(syn::ExprUnary { op, expr, .. }) => {
                let operand = self.operand(expr);
                quote!(#op #operand)
            }
            Expr::Cast(cast) => self.cast(cast),
            Expr::Binary(binary) => self.binary(binary),
            Expr::Assign(assignment) => self.assign(assignment),
            Expr::Reference(reference) => self.reference(reference),
            Expr::Range(range) => self.range(range),
            Expr::Call(call) => self.call(call, true),
            Expr::MethodCall(call) => self.method_call(call, true),
            Expr::Struct(literal) => self.struct_literal(literal),
            Expr::Closure(closure) => self.closure(closure),
            Expr::Macro(call) => self.macro_call(&call.mac),
            Expr::Const(block) => {
                quote_spanned!(block.const_token.span=> (&::ptx_dsl::__private::Host(&#block)).__enter())
            }
            _ => self.control_flow(self.with_unbound_value(expr).as_ref().unwrap_or(expr)),
        }
    }

    fn control_flow(&mut self, expr: &Expr) -> TokenStream {
        match expr {
            Expr::Block(syn::ExprBlock { label: Some(label), block, .. }) => {
                self.labelled_block(&label.name, |stager| stager.block(block))
            }
            Expr::Block(block) => self.block(&block.block),
            Expr::Unsafe(syn::ExprUnsafe { unsafe_token, block, .. }) => {
                let block = self.block(block);
                quote!(#unsafe_token #block)
            }
            Expr::If(branch) => self.if_expr(branch, !diverges(expr)),
            Expr::Match(choice) => self.match_expr(choice, !diverges(expr)),
            Expr::Loop(endless) => {
                self.endless_loop(endless.loop_token.span, endless.label.as_ref(), &endless.body)
            }
            Expr::While(syn::ExprWhile { attrs, label, while_token, cond, body }) => {
                if let Some(attribute) =
                    attrs.iter().find(|attribute| attribute.path().is_ident("unroll"))
                {
                    return self.refuse(attribute, "only a `for` loop can be unrolled");
                }
                let span = while_token.span;
                let body = parse_quote_spanned!(span=> { if #cond #body else { break } });
                self.endless_loop(span, label.as_ref(), &body)
            }
            Expr::ForLoop(each) => self.for_loop(each),
            Expr::Break(exit) => self.break_expr(exit),
            Expr::Continue(exit) => self.continue_expr(exit),
            Expr::Return(exit) => self.return_expr(exit),
            Expr::Try(syn::ExprTry { expr, question_token, .. }) => {
                let (span, name) =
                    (question_token.span, self.temporary("value", question_token.span));
                self.value(&parse_quote_spanned!(span=> match #expr { Some(#name) => #name, None => return None }))
            }
            Expr::Async(_) | Expr::Await(_) => {
                self.refuse(expr, "`async` is not available in device code")
            }
            Expr::RawAddr(_) => {
                self.refuse(expr, "raw pointers are not available in device code: use a reference")
            }
            _ => self.refuse(expr, "this expression is not available in device code"),
        }
    }

    fn cast(&mut self, cast: &syn::ExprCast) -> TokenStream {
        let (span, ty) = (cast.as_token.span, &cast.ty);
        let support = support(span);
        let primitive = crate::types::bare_name(ty).is_some_and(crate::names::is_primitive);
        // The target decides the literal's own type: `3_000_000_000 as u64` is no `i32`.
        if is_literal(&cast.expr) && primitive {
            return quote_spanned!(span=> #support::lit(#cast));
        }
        let (operand, ty) = (self.operand(&cast.expr), self.ty(ty));
        quote_spanned!(span=> #support::cast::<#ty>(#operand))
    }

    fn binary(&mut self, binary: &ExprBinary) -> TokenStream {
        let (operator, span) = (binary.op, binary.op.span());
        if is_compound_assignment(operator) {
            return self.compound_assign(binary);
        }
        let (support, left) = (support(span), self.operand(&binary.left));
        let right = |stager: &mut Self| stager.operand(&binary.right);
        let constant = |value: bool| move |_: &mut Self| quote!(::ptx_dsl::__private::lit(#value));
        let (comparison, method) = match operator {
            BinOp::And(_) => return self.branch(span, &left, true, right, constant(false)),
            BinOp::Or(_) => return self.branch(span, &left, true, constant(true), right),
            BinOp::Eq(_) => ("PartialEq", "eq"),
            BinOp::Ne(_) => ("PartialEq", "ne"),
            BinOp::Lt(_) => ("PartialOrd", "lt"),
            BinOp::Le(_) => ("PartialOrd", "le"),
            BinOp::Gt(_) => ("PartialOrd", "gt"),
            BinOp::Ge(_) => ("PartialOrd", "ge"),
            _ => {
                let right = right(self);
                return quote!(#left #operator #right);
            }
        };
        let (comparison, method, right) =
            (Ident::new(comparison, span), Ident::new(method, span), right(self));
        quote_spanned!(span=> #support::#comparison::#method(&#left, &#right))
    }

    fn range(&mut self, range: &ExprRange) -> TokenStream {
        let span = range.limits.span();
        let name = match (&range.start, range.limits, &range.end) {
            (Some(_), RangeLimits::HalfOpen(_), Some(_)) => "Range",
            (Some(_), RangeLimits::Closed(_), _) => "RangeInclusive",
            (Some(_), _, None) => "RangeFrom",
            (None, RangeLimits::HalfOpen(_), Some(_)) => "RangeTo",
            (None, RangeLimits::Closed(_), _) => "RangeToInclusive",
            (None, _, None) => "RangeFull",
        };
        let start = range.start.as_ref().map(|start| self.operand(start)).into_iter();
        let end = range.end.as_ref().map(|end| self.operand(end)).into_iter();
        let (support, name) = (support(span), Ident::new(name, span));
        quote_spanned!(span=> (#support::#name { #(start: #start,)* #(end: #end)* }))
    }

    /// The path of a function, with the standard library's replaced by their staged forms.
    fn item_path(&mut self, written: &ExprPath) -> TokenStream {
        self.errors
            .extend(written.path.segments.iter().find_map(|segment| refusal(&segment.ident)));
        let mut staged = written.clone();
        let mut visitor = self.types.visitor(&mut self.errors);
        visitor.visit_path_mut(&mut staged.path);
        if let Some(qself) = &mut staged.qself {
            visitor.visit_type_mut(&mut qself.ty);
            return staged.to_token_stream();
        }
        let (owner, name) = last_two(&written.path);
        let arguments = &staged.path.segments[staged.path.segments.len() - 1].arguments;
        let (span, support) = (name.span(), support(name.span()));
        let module = owner.map(ToString::to_string);
        match (module.as_deref(), name.to_string().as_str()) {
            (None | Some("Option"), "Some") => quote_spanned!(span=> #support::Option #arguments::some),
            (None | Some("Option"), "None") => quote_spanned!(span=> #support::Option #arguments::none()),
            (None | Some("mem"), "size_of" | "align_of")
            | (Some("mem"), "swap" | "replace" | "take")
            | (Some("array"), "from_fn")
            | (Some("cmp"), "min" | "max") => quote_spanned!(span=> #support::#name #arguments),
            (None | Some("mem"), "size_of_val" | "align_of_val" | "transmute" | "transmute_copy" | "zeroed") => {
                self.refuse(written, "this would see the kernel's stand-in for the value: use `size_of::<T>()`, `to_bits` or `from_bits`")
            }
            // The host type has a `from` too, which is not the one meant.
            (Some(_), "from") if self.may_have_twin(&owner_of(&written.path)) => {
                let owner = owner_of(&written.path);
                quote_spanned!(span=> (#owner!([#owner] ::from)))
            }
            _ => match owner.filter(|owner| is_scalar(owner)) {
                Some(scalar) => quote_spanned!(span=> <#support::Val<#scalar>>::#name #arguments),
                None => staged.to_token_stream(),
            },
        }
    }

    fn may_have_twin(&self, ty: &Path) -> bool {
        let name = last_two(ty).1;
        starts_uppercase(name)
            && !(is_scalar(name) || self.types.is_parameter(&ty.segments[0].ident))
            && !["Self", "From", "Option"]
                .iter()
                .any(|other| ty.segments[0].ident == other || name == other)
            && ty.segments.iter().all(|segment| segment.arguments.is_none())
    }

    fn call(&mut self, call: &ExprCall, is_used: bool) -> TokenStream {
        let span = call.paren_token.span.join();
        let callee = match ungroup(&call.func) {
            Expr::Path(path) if path.qself.is_none() && !is_option_variant(&path.path, "Some") => {
                let local = variable(&call.func).filter(|name| self.bindings.holds(name).is_some());
                if let Some(name) = local {
                    self.bindings.record(name, Vec::new(), Access::Read, false);
                    name.to_token_stream()
                } else if let Some((owner, variant)) =
                    split_variant(&path.path).filter(|(owner, _)| !owner.is_ident("Option"))
                {
                    let (owner, constructor) =
                        (self.types.on_host(&owner), variant_constructor(variant, &[]));
                    quote!(#owner::#constructor)
                } else if starts_uppercase(last_two(&path.path).1)
                    && !["Ok", "Err"].iter().any(|name| path.path.is_ident(name))
                {
                    let (indices, fields) = ((0..).map(syn::Index::from), self.values(&call.args));
                    let indices: Vec<_> = indices.take(fields.len()).collect();
                    return self.of_struct(&path.path, &quote!(#(#indices: #fields),*));
                } else if starts_uppercase(last_two(&path.path).1) {
                    return self.refuse(path, "`Result` is not available in device code: use `Option`, or a `#[device]` enum of your own");
                } else {
                    self.item_path(path)
                }
            }
            Expr::Path(path) => self.item_path(path),
            callee => {
                let callee = self.place(callee, Access::Read);
                quote!((#callee))
            }
        };
        let arguments = self.values(&call.args);
        let staged = quote_spanned!(span=> #callee(#(#arguments),*));
        let is_free_function = variable(&call.func)
            .is_some_and(|name| self.bindings.holds(name).is_none() && !starts_uppercase(name));
        if is_used && is_free_function && !arguments.is_empty() {
            return quote_spanned!(span=> ::ptx_dsl::__private::Returned(::core::option::Option::Some(#staged)).__returned());
        }
        staged
    }

    fn method_call(&mut self, call: &ExprMethodCall, is_used: bool) -> TokenStream {
        let ExprMethodCall { receiver, method, turbofish, args, paren_token, .. } = call;
        if ["collect", "to_vec", "to_string", "to_owned"].iter().any(|name| method == name) {
            return self.refuse(
                method,
                "a kernel has no heap: write into an array or a slice with a `for` loop",
            );
        }
        // Method lookup may copy the receiver out of a reference to memory, unseen.
        let may_point_at_memory = |name: &&Ident| {
            self.bindings
                .holds(name)
                .is_some_and(|holds| !matches!(holds, Holds::Memory | Holds::Comptime))
        };
        let reference = match ungroup(receiver) {
            Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr, .. }) => expr,
            receiver => receiver,
        };
        let in_use = variable(reference).filter(may_point_at_memory).cloned();
        let is_current = takes_number(method) && is_indirect(receiver);
        let access = if only_reads(method) { Access::Query } else { Access::Method };
        let mut receiver = self.place(receiver, access);
        if is_current {
            let (span, support) = (method.span(), support(method.span()));
            receiver = quote_spanned!(span=> (*#support::current(&#receiver)));
        }
        let mut turbofish = turbofish.clone();
        if let Some(arguments) = &mut turbofish {
            self.types
                .visitor(&mut self.errors)
                .visit_angle_bracketed_generic_arguments_mut(arguments);
        }
        let arguments = self.values(args);
        let span = paren_token.span.join();
        let staged = quote_spanned!(span=> #receiver.#method #turbofish(#(#arguments),*));
        match in_use
            .map(|name| quote_spanned!(span=> ::ptx_dsl::__private::Receiver(&#name).__in_use()))
        {
            // A block would end the life of the arguments' temporaries, which the result may borrow.
            Some(note) if is_used => quote_spanned!(span=> (#note, #staged).1),
            Some(note) => quote_spanned!(span=> { #note; #staged }),
            None => staged,
        }
    }

    /// A literal or pattern of the struct that `path` names, with the given fields.
    pub(super) fn of_struct(&mut self, path: &Path, fields: &TokenStream) -> TokenStream {
        let span = last_two(path).1.span();
        if path.is_ident("Self") || path.segments.iter().any(|segment| !segment.arguments.is_none())
        {
            let mut path = path.clone();
            self.types.visitor(&mut self.errors).visit_path_mut(&mut path);
            return quote_spanned!(span=> #path { #fields });
        }
        quote_spanned!(span=> #path!([#path] #fields))
    }

    fn struct_literal(&mut self, literal: &ExprStruct) -> TokenStream {
        let members: Vec<&Member> = literal.fields.iter().map(|field| &field.member).collect();
        let values = self.values(literal.fields.iter().map(|field| &field.expr));
        let Some((owner, variant)) = split_variant(&literal.path) else {
            let rest = literal.rest.as_ref().map(|rest| self.value(rest)).into_iter();
            let fields = literal.fields.iter().zip(&values).map(|(field, value)| {
                let member = &field.member;
                let shorthand = field.colon_token.is_none()
                    && !self.is_host(&field.expr)
                    // Hoisting may have put a temporary there.
                    && matches!(member, Member::Named(name) if variable(&field.expr) == Some(name));
                let value = super::naming::of_field(field, value);
                if shorthand { quote!(#member) } else { quote!(#member: #value) }
            });
            // Without the braces, rustc crashes on a closure that captures a twin field by field.
            let fields = quote!(#(#fields,)* #(..{ #rest })*);
            return self.of_struct(&literal.path, &fields);
        };
        let names: Vec<Ident> =
            members.iter().map(|member| quote::format_ident!("{}", *member)).collect();
        let temporaries: Vec<Ident> =
            names.iter().map(|name| self.temporary("field", name.span())).collect();
        let mut sorted: Vec<_> = names.iter().zip(&temporaries).collect();
        sorted.sort();
        let (names, arguments): (Vec<_>, Vec<_>) = sorted.into_iter().unzip();
        let (owner, constructor) =
            (self.types.on_host(&owner), variant_constructor(variant, &names));
        quote!({ #(let #temporaries = #values;)* #owner::#constructor(#(#arguments),*) })
    }
}

/// Cheaper than `Spanned`, which prints the whole expression.
fn first_span(expr: &Expr) -> Span {
    match expr {
        Expr::Binary(binary) => first_span(&binary.left),
        Expr::MethodCall(call) => first_span(&call.receiver),
        Expr::Paren(paren) => paren.paren_token.span.open(),
        _ => expr.span(),
    }
}
