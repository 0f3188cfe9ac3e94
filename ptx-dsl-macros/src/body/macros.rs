//! Stages the macros that device code may use. Any other could hide control flow, and is refused.

use super::Stager;
use super::format::{Format, Piece};
use crate::names::{last_two, support};
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::{Error, Expr, Ident, Macro, Pat, Result, Token, parse_quote, parse_quote_spanned};

pub fn is_panic(call: &Macro) -> bool {
    ["panic", "unreachable"].iter().any(|name| last_two(&call.path).1 == name)
}

fn parse_arguments(call: &Macro) -> Result<Vec<Expr>> {
    let arguments = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)?;
    let arguments: Vec<Expr> = arguments.into_iter().collect();
    match super::hoist::early_exit(&arguments) {
        Some(argument) => Err(Error::new_spanned(
            argument,
            "this may exit before the macro's other arguments run: put it in a `let` first",
        )),
        None => Ok(arguments),
    }
}

impl Stager<'_> {
    pub(super) fn macro_call(&mut self, call: &Macro) -> TokenStream {
        self.try_macro_call(call).unwrap_or_else(|error| {
            self.errors.push(error);
            TokenStream::new()
        })
    }

    fn try_macro_call(&mut self, call: &Macro) -> Result<TokenStream> {
        let name = last_two(&call.path).1;
        let (span, support) = (name.span(), support(name.span()));
        Ok(match name.to_string().as_str() {
            "host" => self.enter(&parse_quote!(#call)),
            "cfg" => quote_spanned!(span=> #support::lit(#call)),
            "ptx" => self.inline_ptx(span, parse_arguments(call)?)?,
            "matches" => {
                self.value(&call.parse_body_with(|input: ParseStream<'_>| matches(input, span))?)
            }
            "assert" => self.assertion(span, &parse_arguments(call)?)?,
            "assert_eq" => self.comparison(span, true, &parse_arguments(call)?)?,
            "assert_ne" => self.comparison(span, false, &parse_arguments(call)?)?,
            debug @ ("debug_assert" | "debug_assert_eq" | "debug_assert_ne") => {
                let (assert, arguments) =
                    (Ident::new(&debug["debug_".len()..], span), &call.tokens);
                self.value(&parse_quote_spanned!(span=> if cfg!(debug_assertions) { #assert!(#arguments) }))
            }
            kind @ ("panic" | "unreachable") => {
                let mut arguments = parse_arguments(call)?;
                if arguments.is_empty() {
                    let text =
                        if kind == "panic" { "explicit panic" } else { "entered unreachable code" };
                    arguments.push(parse_quote!(#text));
                }
                self.stops += 1;
                let (panic, abandon) = (
                    self.formatted(&quote_spanned!(span=> #support::panic), &arguments, "")?,
                    self.abandon_segment(),
                );
                quote!({ #panic; #abandon })
            }
            kind @ ("print" | "println") => {
                let mut arguments = parse_arguments(call)?;
                if arguments.is_empty() {
                    arguments.push(parse_quote!(""));
                }
                self.formatted(
                    &quote_spanned!(span=> #support::print),
                    &arguments,
                    if kind == "println" { "\n" } else { "" },
                )?
            }
            "vec" | "format" => {
                return Err(Error::new(
                    span,
                    format!(
                        "`{name}!` is not available in device code: a kernel has no heap; use an array `[value; N]`, shared memory or a slice parameter"
                    ),
                ));
            }
            _ => {
                return Err(Error::new(
                    span,
                    format!(
                        "`{name}!` is not available in device code, because `#[kernel]` and `#[device]` cannot see what it expands to: use a `#[device]` function, or `host!({name}!(..))` for a value that is known on the host"
                    ),
                ));
            }
        })
    }

    fn assertion(&mut self, span: Span, arguments: &[Expr]) -> Result<TokenStream> {
        match arguments {
            [] => Err(Error::new(span, "`assert!` needs a condition")),
            [condition] => {
                let (support, staged) = (support(span), self.operand(condition));
                Ok(quote_spanned!(span=> #support::assert(#staged, ::core::stringify!(#condition))))
            }
            [condition, message @ ..] => Ok(self
                .value(&parse_quote_spanned!(span=> if !(#condition) { panic!(#(#message),*) }))),
        }
    }

    fn comparison(&mut self, span: Span, equal: bool, arguments: &[Expr]) -> Result<TokenStream> {
        match arguments {
            [left, right] => {
                let (support, left, right) =
                    (support(span), self.operand(left), self.operand(right));
                Ok(quote_spanned!(span=> #support::assert_comparison(&#left, &#right, #equal)))
            }
            [left, right, message @ ..] => {
                let operator =
                    if equal { quote_spanned!(span=> ==) } else { quote_spanned!(span=> !=) };
                let condition = parse_quote!((#left) #operator (#right));
                self.assertion(span, &[&[condition], message].concat())
            }
            _ => Err(Error::new(span, "this assertion needs two values")),
        }
    }

    /// A call of `function` on the pieces of a format string and its arguments.
    fn formatted(
        &mut self,
        function: &TokenStream,
        arguments: &[Expr],
        ending: &str,
    ) -> Result<TokenStream> {
        let Format { literal, mut pieces, arguments } = Format::parse(arguments)?;
        let span = literal.span();
        let values = self.temporary("values", span);
        pieces.push(Piece::Text(ending.into()));
        let pieces = pieces.iter().map(|piece| match piece {
            Piece::Text(text) => quote!(::ptx_dsl::__private::Piece::Text(#text.into())),
            Piece::Argument(index, specification) => {
                let index = syn::Index::from(*index);
                quote_spanned!(span=> ::ptx_dsl::__private::Show::piece(&#values.#index, #specification))
            }
        });
        let staged: Vec<_> = arguments.iter().map(|argument| self.operand(argument)).collect();
        Ok(quote_spanned!(span=> match (#(&#staged,)*) { #values => #function(&[#(#pieces),*]) }))
    }

    /// `ptx!`, whose value is its one output, or a tuple of them.
    fn inline_ptx(&mut self, span: Span, mut arguments: Vec<Expr>) -> Result<TokenStream> {
        let version = match arguments.last().and_then(|last| wrapped(last, "version")) {
            Some(version) => quote!(::core::option::Option::Some((#version))),
            None => quote!(::core::option::Option::None),
        };
        arguments.pop_if(|last| wrapped(last, "version").is_some());
        if arguments.is_empty() {
            return Err(Error::new(span, "`ptx!` needs its text"));
        }
        let Format { pieces, arguments, .. } = Format::parse(&arguments)?;
        let (support, results) = (support(span), self.temporary("results", span));
        let (mut values, mut operands, mut outputs) = (TokenStream::new(), Vec::new(), Vec::new());
        for argument in &arguments {
            if let Some(ty) = wrapped(argument, "out") {
                operands.push(quote_spanned!(span=> #support::InlineOperand::output::<#ty>()));
                outputs.push(quote_spanned!(span=> #results.output::<#ty>()));
                continue;
            }
            let (both, constant) = (wrapped(argument, "inout"), wrapped(argument, "constant"));
            let value = self.operand(
                &both
                    .or(constant)
                    .map_or(Ok(argument.clone()), |inner| syn::parse2(quote!(#inner)))?,
            );
            let kind = Ident::new(
                if both.is_some() {
                    "both"
                } else if constant.is_some() {
                    "constant"
                } else {
                    "input"
                },
                span,
            );
            let name = self.temporary("operand", span);
            values.extend(quote!(let #name = #value;));
            operands.push(quote_spanned!(span=> #support::InlineOperand::#kind(#name)));
            outputs.extend(both.map(|_| quote_spanned!(span=> #results.both(#name))));
        }
        let pieces = pieces.iter().map(|piece| match piece {
            Piece::Text(text) => quote!(#support::InlinePiece::Text(#text)),
            Piece::Argument(index, _) => quote!(#support::InlinePiece::Operand(#index)),
        });
        let result = (!outputs.is_empty()).then(|| quote!((#(#outputs),*)));
        Ok(quote_spanned! {span=> {
            #values
            #[allow(unused_mut, unused_variables)]
            let mut #results = #support::inline_ptx(&[#(#pieces),*], &[#(#operands),*], #version);
            #result
        }})
    }
}

/// What is in the brackets, if the expression is `name(..)`.
fn wrapped<'a>(expr: &'a Expr, name: &str) -> Option<&'a Punctuated<Expr, Token![,]>> {
    let Expr::Call(call) = expr else { return None };
    super::place::variable(&call.func).is_some_and(|callee| callee == name).then_some(&call.args)
}

fn matches(input: ParseStream<'_>, span: Span) -> Result<Expr> {
    let (value, _): (Expr, Token![,]) = (input.parse()?, input.parse()?);
    let pattern = Pat::parse_multi_with_leading_vert(input)?;
    let guard = input
        .parse::<Option<Token![if]>>()?
        .map(|_| input.parse::<Expr>())
        .transpose()?
        .into_iter();
    input.parse::<Option<Token![,]>>()?;
    Ok(parse_quote_spanned!(span=> match #value { #pattern #(if #guard)* => true, _ => false }))
}
