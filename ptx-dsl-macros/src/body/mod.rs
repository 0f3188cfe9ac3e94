//! Stages the body of a function or closure.
//!
//! Control flow expands inline, as calls on a scope object around the user's own statements. Code
//! between two such calls is a *segment*: a labelled block that gives `Some(value)`, or `None` if
//! control never reaches its end.

mod bindings;
mod chosen;
mod expr;
mod flow;
mod format;
mod hoist;
mod host;
mod macros;
mod matching;
mod naming;
mod pattern;
mod place;

pub use bindings::Holds;

use crate::items::combine;
use crate::names::{has_attribute, support, take_attribute};
use crate::types::Types;
use bindings::Bindings;
use flow::Target;
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Block, Error, Expr, ExprClosure, Ident, Lifetime, Local, Pat, Result, Stmt, Type};

const UNNAMED: &str = "__operand";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Kernel,
    Function,
}

pub enum Parameter {
    Named { name: Ident, mutable: bool, holds: Holds },
    Comptime { name: Ident, conversion: Option<TokenStream> },
    Destructured { name: Ident, pattern: Box<Pat> },
}

struct Stager<'a> {
    types: &'a Types,
    bindings: Bindings,
    /// What `break`, `continue` and `return` can reach from here, outermost first.
    targets: Vec<Target>,
    /// The target of each such exit so far, as an index into `targets`.
    exits: Vec<usize>,
    segments: Vec<Lifetime>,
    /// How often control was seen to stop for good, by a panic or an endless loop.
    stops: usize,
    temporaries: usize,
    errors: Vec<Error>,
}

/// Runs `stage` twice, because a use must know whether it is the variable's last.
fn in_two_passes(
    types: &Types,
    stage: impl Fn(&mut Stager<'_>) -> TokenStream,
) -> Result<TokenStream> {
    let mut first = Stager::new(types, Bindings::default());
    stage(&mut first);
    combine(first.errors)?;
    Ok(stage(&mut Stager::new(types, first.bindings.for_second_pass())))
}

pub fn stage_function(
    block: &Block,
    parameters: &[Parameter],
    result: Option<&Type>,
    types: &Types,
    role: Role,
) -> Result<TokenStream> {
    in_two_passes(types, |stager| {
        let prologue: TokenStream = parameters.iter().map(|p| stager.parameter(p)).collect();
        let span = block.brace_token.span.close();
        let body = stager.function_body(span, role, result, |stager| stager.block(block));
        quote!({ #prologue #body })
    })
}

pub fn stage_closure(closure: &ExprClosure) -> Result<TokenStream> {
    in_two_passes(&Types::default(), |stager| stager.closure(closure))
}

/// Looks through brackets, also the invisible ones of `macro_rules!`.
fn ungroup(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(group) => ungroup(&group.expr),
        Expr::Paren(paren) => ungroup(&paren.expr),
        _ => expr,
    }
}

/// Whether the expression looks like `shared::<[T; N]>()` or `shared_slice(..)`.
fn allocates_array(expr: &Expr) -> bool {
    let Expr::Call(call) = ungroup(expr) else { return false };
    let Expr::Path(callee) = &*call.func else { return false };
    callee.path.segments.last().is_some_and(|last| match &last.arguments {
        syn::PathArguments::AngleBracketed(types) if last.ident == "shared" => {
            matches!(types.args.first(), Some(syn::GenericArgument::Type(Type::Array(_))))
        }
        _ => last.ident == "shared_slice",
    })
}

impl<'a> Stager<'a> {
    fn new(types: &'a Types, bindings: Bindings) -> Self {
        let (targets, exits, segments, errors) = Default::default();
        Self { types, bindings, targets, exits, segments, stops: 0, temporaries: 0, errors }
    }

    fn refuse(&mut self, at: &impl ToTokens, message: &str) -> TokenStream {
        self.errors.push(Error::new_spanned(at, message));
        TokenStream::new()
    }

    /// A name that the user's code cannot see.
    fn temporary(&mut self, stem: &str, span: Span) -> Ident {
        self.temporaries += 1;
        format_ident!("{stem}_{}", self.temporaries, span = Span::mixed_site().located_at(span))
    }

    /// A temporary for a `let` that stands for a part of the user's expression, and names nothing.
    fn unnamed(&mut self, span: Span) -> Ident {
        self.temporary(UNNAMED, span)
    }

    fn ty(&mut self, ty: &Type) -> Type {
        self.types.stage(ty, &mut self.errors)
    }

    fn parameter(&mut self, parameter: &Parameter) -> TokenStream {
        match parameter {
            Parameter::Named { name, mutable, holds } => {
                self.bindings.declare(name, *mutable, *holds);
                TokenStream::new()
            }
            Parameter::Comptime { name, conversion } => {
                self.bindings.declare(name, false, Holds::Comptime);
                conversion.as_ref().map(|value| quote!(let #name = #value;)).unwrap_or_default()
            }
            Parameter::Destructured { name, pattern } => {
                self.bind_irrefutable(pattern, None, &quote!(#name), Holds::Unknown)
            }
        }
    }

    fn block(&mut self, block: &Block) -> TokenStream {
        let opened = self.bindings.open_block();
        let statements = self.statements(&block.stmts);
        self.bindings.close_block(opened);
        quote_spanned!(block.brace_token.span.join()=> { #statements })
    }

    fn statements(&mut self, statements: &[Stmt]) -> TokenStream {
        let mut staged = TokenStream::new();
        let is_item = |statement: &&Stmt| matches!(statement, Stmt::Item(_));
        // Items are visible in the whole block, and the block's tail may move into an inner one.
        staged.extend(statements.iter().filter(is_item).map(ToTokens::to_token_stream));
        let code: Vec<&Stmt> = statements.iter().filter(|statement| !is_item(statement)).collect();
        staged.extend(self.code(&code));
        staged
    }

    fn code(&mut self, statements: &[&Stmt]) -> TokenStream {
        let mut staged = TokenStream::new();
        for (index, statement) in statements.iter().enumerate() {
            let (rest, exits) = (&statements[index + 1..], self.exits.len());
            staged.extend(self.statement(statement, rest.is_empty()));
            if !rest.is_empty() && self.has_pending_exits(exits) {
                staged.extend(self.guarded(statement.span(), |stager| stager.code(rest)));
                break;
            }
        }
        staged
    }

    fn statement(&mut self, statement: &Stmt, is_last: bool) -> TokenStream {
        let (value, semicolon) = match statement {
            Stmt::Local(local) => return self.local(local),
            Stmt::Item(item) => return item.to_token_stream(),
            Stmt::Expr(expr @ (Expr::Call(_) | Expr::MethodCall(_)), semicolon @ Some(_)) => {
                (self.discarded(expr), semicolon)
            }
            Stmt::Expr(expr, semicolon) => (self.value(expr), semicolon),
            Stmt::Macro(call) => (self.macro_call(&call.mac), &call.semi_token),
        };
        match semicolon {
            None if !is_last => quote!(let () = #value;),
            _ => quote!(#value #semicolon),
        }
    }

    fn local(&mut self, local: &Local) -> TokenStream {
        if has_attribute(&local.attrs, "cfg") {
            return self.refuse(
                &local.attrs[0],
                "`#[cfg]` is not available inside device code: use `if cfg!(..)`",
            );
        }
        let mut attributes = local.attrs.clone();
        if take_attribute(&mut attributes, "comptime") {
            return self.comptime_local(local, &attributes);
        }
        let Some(init) = &local.init else {
            return self.refuse(&local.pat, "a variable in device code needs a value where it is declared: write `let x = if .. { a } else { b };`, or start from a default");
        };
        if let Some((_, otherwise)) = &init.diverge {
            return self.let_else(&local.pat, &init.expr, otherwise);
        }
        let (pattern, ty) = match &local.pat {
            Pat::Type(typed) => (&*typed.pat, Some(&*typed.ty)),
            pattern => (pattern, None),
        };
        let mut holds = match ty.map(Holds::of_type) {
            None | Some(Holds::Unknown) => Holds::of_value(&init.expr),
            Some(holds) => holds,
        };
        let mut value = self.value(&init.expr);
        if allocates_array(&init.expr)
            && matches!(pattern, Pat::Ident(binding) if binding.mutability.is_none())
        {
            (value, holds) = (quote!(::ptx_dsl::__private::in_memory(#value)), Holds::Memory);
        }
        let naming = naming::of_let(pattern, &init.expr, local.let_token.span);
        let binding = self.bind_irrefutable(pattern, ty, &value, holds);
        quote!(#(#attributes)* #binding #naming)
    }
}
