//! Stages the macros that device code may use. Any other could hide control flow, and is refused.

use super::Stager;
use crate::names::{last_two, support};
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::{
    Error, Expr, Ident, Lit, LitStr, Macro, Pat, Result, Token, parse_quote, parse_quote_spanned,
};

pub fn is_panic(call: &Macro) -> bool {
    ["panic", "unreachable"].iter().any(|name| last_two(&call.path).1 == name)
}

fn parse_arguments(call: &Macro) -> Result<Vec<Expr>> {
    Ok(call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)?.into_iter().collect())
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
        let Expr::Lit(syn::ExprLit { lit: Lit::Str(format), .. }) = super::ungroup(&arguments[0])
        else {
            return Err(Error::new_spanned(&arguments[0], "expected a format string"));
        };
        let span = format.span();
        let mut named: Vec<(Option<Ident>, Expr)> = (arguments[1..].iter())
            .map(|argument| match argument {
                Expr::Assign(named) => {
                    (super::place::variable(&named.left).cloned(), (*named.right).clone())
                }
                _ => (None, argument.clone()),
            })
            .collect();
        let (mut pieces, mut next, mut used) = (Vec::new(), 0, Vec::new());
        let values = self.temporary("values", span);
        for piece in parse_format(format)?.into_iter().chain([Piece::Text(ending.into())]) {
            let (argument, specification) = match piece {
                Piece::Text(text) => {
                    pieces.push(quote!(::ptx_dsl::__private::Piece::Text(#text.into())));
                    continue;
                }
                Piece::Argument { argument, specification } => (argument, specification),
            };
            let index = if argument.is_empty() {
                next += 1;
                next - 1
            } else if let Ok(index) = argument.parse() {
                index
            } else if let Some(index) = named
                .iter()
                .position(|(name, _)| name.as_ref().is_some_and(|name| *name == argument))
            {
                index
            } else {
                let mut name: Ident = syn::parse_str(&argument)
                    .map_err(|_| Error::new(span, format!("`{argument}` is not a name")))?;
                name.set_span(span);
                named.push((Some(name.clone()), parse_quote!(#name)));
                named.len() - 1
            };
            used.push(index);
            let index = syn::Index::from(index);
            pieces.push(quote_spanned!(span=> ::ptx_dsl::__private::Show::piece(&#values.#index, #specification)));
        }
        if used.iter().any(|index| *index >= named.len())
            || (0..named.len()).any(|index| !used.contains(&index))
        {
            return Err(Error::new(
                span,
                "the format string and its arguments do not agree in number",
            ));
        }
        let staged: Vec<_> = named.iter().map(|(_, argument)| self.operand(argument)).collect();
        Ok(quote_spanned!(span=> match (#(&#staged,)*) { #values => #function(&[#(#pieces),*]) }))
    }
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

enum Piece {
    Text(String),
    Argument { argument: String, specification: String },
}

fn parse_format(format: &LitStr) -> Result<Vec<Piece>> {
    let (text, mut pieces) = (format.value(), Vec::new());
    let unbalanced =
        || Error::new(format.span(), "unmatched brace: write `{{` or `}}` for a brace itself");
    let mut rest = text.as_str();
    while let Some(at) = rest.find(['{', '}']) {
        let (brace, after) = rest[at..].split_at(1);
        if let Some(after) = after.strip_prefix(brace) {
            pieces.push(Piece::Text(rest[..=at].into()));
            rest = after;
            continue;
        }
        let (inside, after) =
            after.split_once('}').filter(|_| brace == "{").ok_or_else(unbalanced)?;
        let (argument, specification) = inside.split_once(':').unwrap_or((inside, ""));
        pieces.push(Piece::Text(rest[..at].into()));
        pieces.push(Piece::Argument {
            argument: argument.trim().into(),
            specification: specification.into(),
        });
        rest = after;
    }
    pieces.push(Piece::Text(rest.into()));
    Ok(pieces)
}
