//! Stages one function: its signature here, its body through [`crate::body`].

use crate::body::{self, Holds, Parameter, Role};
use crate::names::{identifiers, support, take_attribute};
use crate::types::{Types, bare_name, is_callable, mentions, ungroup};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    Attribute, Block, Error, ExprClosure, FnArg, Ident, Pat, PatType, ReturnType, Signature, Type,
    parse_quote, parse_quote_spanned,
};

/// Stages a function in place. Its errors end up in its body, so that callers still type-check.
pub fn stage(
    attributes: &mut Vec<Attribute>,
    signature: &mut Signature,
    block: Option<&mut Block>,
    outer: &Types,
    role: Role,
) -> TokenStream {
    let mut errors = Vec::new();
    let types = outer.with_generics(&signature.generics);
    if let Some(token) = signature.constness.take() {
        errors.push(Error::new(
            token.span,
            "a device function cannot be `const`: a plain `const fn` can be called through `host!`",
        ));
    }
    if let Some(token) = signature.asyncness.take() {
        errors.push(Error::new(token.span, "`async` is not available in device code"));
    }

    let host_parameters = host_parameters(signature);
    let written = signature.generics.clone();
    let mut declarations = TokenStream::new();
    let mut parameters: Vec<Parameter> = (signature.inputs.iter_mut().enumerate())
        .map(|(index, input)| match input {
            FnArg::Receiver(receiver) => Parameter::Named {
                name: Ident::new("self", receiver.self_token.span),
                mutable: receiver.reference.is_none() && receiver.mutability.is_some(),
                holds: Holds::of_type(&receiver.ty),
            },
            FnArg::Typed(typed) => {
                let holds = if is_callable(&typed.ty, &written) {
                    Holds::Closure
                } else {
                    Holds::of_type(&typed.ty)
                };
                stage_parameter(typed, index, holds, &types, role, &mut errors)
            }
        })
        .collect();
    types.stage_generics(&mut signature.generics, &host_parameters, &mut errors);
    let mut result = Some(parse_quote!(()));
    if let ReturnType::Type(_, ty) = &mut signature.output {
        **ty = types.stage(ty, &mut errors);
        let nameable = !identifiers(ty.to_token_stream()).iter().any(|word| word == "impl");
        result = nameable.then(|| (**ty).clone());
    }

    if role == Role::Kernel {
        // The kernel declares these itself, so that a fault in their types is reported once.
        let mut comptime = Vec::new();
        for (input, parameter) in
            std::mem::take(&mut signature.inputs).into_iter().zip(&mut parameters)
        {
            match (input, &mut *parameter) {
                (input, Parameter::Comptime { .. }) => comptime.push(input),
                (FnArg::Typed(typed), _) => declarations.extend(declaration(&typed, parameter)),
                (FnArg::Receiver(_), _) => {}
            }
        }
        signature.inputs.extend(comptime);
    }

    if let Some(FnArg::Receiver(receiver)) = signature.inputs.first_mut()
        && bare_name(&receiver.ty).is_some_and(|name| name == "Self")
        && block.is_some()
    {
        // The caller may have copied it out of a reference to memory, so it is loaded now.
        if receiver.mutability.replace(Default::default()).is_none() {
            receiver.attrs.push(parse_quote!(#[allow(unused_mut)]));
        }
        let name = receiver.self_token;
        declarations.extend(quote!((&mut #name).__access().settle();));
    }

    let Some(block) = block else {
        return errors.into_iter().map(Error::into_compile_error).collect();
    };
    let staged = body::stage_function(block, &parameters, result.as_ref(), &types, role);
    let statements = match staged {
        Ok(staged) if errors.is_empty() => {
            in_call_frame(&quote!({ #declarations #staged }), signature.ident.span())
        }
        staged => {
            attributes.push(parse_quote!(#[allow(unused)]));
            let errors = errors.into_iter().chain(staged.err()).map(Error::into_compile_error);
            quote!(#(#errors)* ::core::unreachable!())
        }
    };
    block.stmts = vec![syn::Stmt::Expr(syn::Expr::Verbatim(statements), None)];
    attributes.push(parse_quote!(#[track_caller]));
    attributes.push(allowed_lints());
    TokenStream::new()
}

/// The statement that declares a parameter which is given at each launch.
fn declaration(typed: &PatType, parameter: &mut Parameter) -> TokenStream {
    let PatType { attrs, pat, ty, .. } = typed;
    if let Parameter::Named { mutable: false, holds: holds @ Holds::MutableReference, .. } =
        parameter
    {
        *holds = Holds::Memory;
    }
    let label = match parameter {
        Parameter::Named { name, .. }
        | Parameter::Destructured { name, .. }
        | Parameter::Comptime { name, .. } => name.unraw().to_string(),
    };
    quote_spanned!(ty.span()=> #(#attrs)* let #pat: #ty = ::ptx_dsl::__private::declare(#label);)
}

/// The generic parameters that describe comptime values, and so stand for host types.
pub fn host_parameters(signature: &Signature) -> Vec<Ident> {
    let is_comptime = |typed: &&PatType| crate::names::has_attribute(&typed.attrs, "comptime");
    let comptime = || typed_inputs(signature).filter(is_comptime);
    let inside_bound = |ty: &Type| matches!(ungroup(ty), Type::ImplTrait(_));
    (signature.generics.type_params().map(|parameter| parameter.ident.clone()))
        .filter(|name| comptime().any(|p| !inside_bound(&p.ty) && mentions(&p.ty, name)))
        .collect()
}

pub fn typed_inputs(signature: &Signature) -> impl Iterator<Item = &PatType> {
    signature.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(typed) => Some(typed),
        FnArg::Receiver(_) => None,
    })
}

fn stage_parameter(
    typed: &mut PatType,
    index: usize,
    holds: Holds,
    types: &Types,
    role: Role,
    errors: &mut Vec<Error>,
) -> Parameter {
    if take_attribute(&mut typed.attrs, "comptime") {
        let ty = types.stage_comptime(&typed.ty, errors);
        let name = match &*typed.pat {
            Pat::Ident(pattern) if pattern.mutability.is_none() => pattern.ident.clone(),
            pattern => {
                errors
                    .push(Error::new(pattern.span(), "a comptime parameter is one immutable name"));
                format_ident!("_comptime")
            }
        };
        // A caller cannot see that the parameter is comptime, and passes a staged constant.
        let passed_as_is = role == Role::Kernel
            || matches!(ungroup(&ty), Type::ImplTrait(_) | Type::Reference(_))
            || bare_name(&ty).is_some_and(|name| types.is_parameter(name));
        let (accepted, conversion) = comptime_conversion(&ty, &quote!(#name));
        *typed.ty = if passed_as_is { ty } else { accepted };
        return Parameter::Comptime { name, conversion: (!passed_as_is).then_some(conversion) };
    }
    *typed.ty = types.stage(&typed.ty, errors);
    match &*typed.pat {
        Pat::Ident(pattern) if pattern.subpat.is_none() && pattern.by_ref.is_none() => {
            let (name, mutable) = (pattern.ident.clone(), pattern.mutability.is_some());
            Parameter::Named { name, mutable, holds }
        }
        _ => {
            let name = format_ident!("argument_{index}", span = Span::mixed_site());
            let pattern = std::mem::replace(&mut typed.pat, parse_quote!(#name));
            Parameter::Destructured { name, pattern }
        }
    }
}

/// What a comptime parameter of this type accepts, and how `argument` becomes the host's value.
fn comptime_conversion(ty: &Type, argument: &TokenStream) -> (Type, TokenStream) {
    let Type::Tuple(tuple) = ungroup(ty) else {
        return (
            parse_quote!(impl ::ptx_dsl::Comptime<#ty>),
            quote!(::ptx_dsl::Comptime::<#ty>::into_host(#argument)),
        );
    };
    let element =
        |(ty, index): (&Type, syn::Index)| comptime_conversion(ty, &quote!(#argument.#index));
    let (types, values): (Vec<_>, Vec<_>) =
        tuple.elems.iter().zip((0..).map(syn::Index::from)).map(element).unzip();
    (parse_quote!((#(#types,)*)), quote!((#(#values,)*)))
}

/// The body runs in a closure because `#[track_caller]` on the function, which records the call,
/// would otherwise hide the lines of the body as well.
fn in_call_frame(body: &TokenStream, span: Span) -> TokenStream {
    let (source, closure) = (source(span), quote_spanned!(span=> move ||));
    quote! {
        #[allow(unused_imports)]
        use ::ptx_dsl::__private::methods::*;
        ::ptx_dsl::__private::call(#source, #closure #body)
    }
}

/// Describes the package that is being compiled.
pub fn source(span: Span) -> TokenStream {
    let support = support(span);
    quote_spanned! {span=>
        #support::Source::new(
            ::core::option_env!("CARGO_PKG_NAME"),
            ::core::option_env!("CARGO_MANIFEST_DIR"),
        )
    }
}

/// Lints that the shape of the expansion sets off, whatever the user wrote.
pub fn allowed_lints() -> Attribute {
    parse_quote! {
        #[allow(
            private_bounds,
            private_interfaces,
            unused_braces,
            unused_labels,
            unused_parens,
            clippy::blocks_in_conditions,
            clippy::borrow_deref_ref,
            clippy::diverging_sub_expression,
            clippy::double_parens,
            clippy::let_unit_value,
            clippy::never_loop,
            clippy::redundant_field_names,
            clippy::semicolon_if_nothing_returned,
            clippy::unit_arg,
            clippy::unnecessary_semicolon,
        )]
    }
}

pub fn expand_closure(closure: &ExprClosure) -> TokenStream {
    let staged = body::stage_closure(closure).unwrap_or_else(Error::into_compile_error);
    let lints = allowed_lints();
    let name: Ident = parse_quote_spanned!(Span::mixed_site()=> closure);
    quote! {{
        #[allow(unused_imports)]
        use ::ptx_dsl::__private::methods::*;
        #lints
        let #name = #staged;
        #name
    }}
}
