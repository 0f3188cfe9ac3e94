//! Expands `#[kernel]`: the staged function goes inside one that describes it to the host.

use crate::body::Role;
use crate::function::{self, typed_inputs};
use crate::names::{has_attribute, identifiers};
use crate::types::Types;
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Error, FnArg, GenericParam, Generics, Ident, ItemFn, Lifetime, MetaNameValue, Pat, PatType,
    Result, ReturnType, Signature, Token, Type, TypeReference, parse_quote,
};

const OPTIONS: [&str; 6] =
    ["block", "cluster", "max_registers", "blocks_per_sm", "watchdog_ms", "contract"];

pub fn expand(options: TokenStream, mut item: ItemFn) -> TokenStream {
    let written = item.sig.clone();
    let name = &written.ident;
    allow_unused(&mut item.sig, &identifiers(options.clone()));
    let mut errors = Vec::new();
    let options = parse_options(options).unwrap_or_else(|error| {
        errors.push(error);
        quote!(::core::default::Default::default())
    });
    if let ReturnType::Type(_, ty) = std::mem::replace(&mut item.sig.output, ReturnType::Default) {
        let message = "a kernel returns nothing: write results to a `&mut [T]` parameter";
        errors.push(Error::new(ty.span(), message));
    }
    if let Some(receiver) = written.receiver() {
        return Error::new(receiver.span(), "a kernel is a free function").into_compile_error();
    }
    if !errors.is_empty() {
        item.block.stmts.clear();
    }

    let (attributes, visibility) = (std::mem::take(&mut item.attrs), item.vis.clone());
    item.vis = syn::Visibility::Inherited;
    item.sig.ident = Ident::new("__staged_kernel", name.span().resolved_at(Span::mixed_site()));
    let (signature, block) = (&mut item.sig, Some(&mut *item.block));
    function::stage(&mut item.attrs, signature, block, &Types::default(), Role::Kernel);
    if !errors.is_empty() {
        item.attrs.push(parse_quote!(#[allow(unused)]));
    }

    let host_parameters = function::host_parameters(&written);
    let mut to_staged = ToStaged(
        (written.generics.type_params().map(|parameter| parameter.ident.clone()))
            .filter(|name| !host_parameters.contains(name))
            .collect(),
    );
    let (generics, turbofish) = host_generics(&item.sig.generics, &mut to_staged);
    let where_clause = &generics.where_clause;
    let (mut comptime, mut launched, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
    for input in typed_inputs(&written).filter(|input| !has_attribute(&input.attrs, "comptime")) {
        let mut ty = (*input.ty).clone();
        MakeStatic.visit_type_mut(&mut ty);
        launched.push(ty);
    }
    for PatType { pat: name, ty, .. } in typed_inputs(&item.sig) {
        let mut ty = (**ty).clone();
        to_staged.visit_type_mut(&mut ty);
        if let Type::ImplTrait(ty) = &mut ty {
            ty.bounds.push(parse_quote!(::ptx_dsl::__private::Shareable));
        }
        comptime.push(quote!(#name: #ty));
        arguments.push(quote!(::core::clone::Clone::clone(&#name)));
    }

    let staged_name = &item.sig.ident;
    let mut call = quote!(#staged_name::<#(#turbofish),*>(#(#arguments),*));
    let unsafety = written.unsafety;
    if unsafety.is_some() {
        call = quote!(unsafe { #call });
    }
    let (label, source) = (name.unraw().to_string(), function::source(name.span()));
    let construct = quote_spanned! {name.span()=>
        ::ptx_dsl::__private::kernel(#label, #source, #options, move || #call)
    };
    let errors = errors.into_iter().map(Error::into_compile_error);
    quote! {
        #(#attributes)*
        #[allow(clippy::type_complexity)]
        #visibility #unsafety fn #name #generics(#(#comptime),*)
            -> ::ptx_dsl::Kernel<(#(#launched,)*)> #where_clause
        {
            #(#errors)*
            #item
            #construct
        }
    }
}

/// Marks the parameters that the options use, which the body need not.
fn allow_unused(signature: &mut Signature, used: &[Ident]) {
    for input in &mut signature.inputs {
        if let FnArg::Typed(typed) = input
            && matches!(&*typed.pat, Pat::Ident(pattern) if used.contains(&pattern.ident))
        {
            typed.attrs.push(parse_quote!(#[allow(unused_variables)]));
        }
    }
}

fn parse_options(tokens: TokenStream) -> Result<TokenStream> {
    let options = Punctuated::<MetaNameValue, Token![,]>::parse_terminated.parse2(tokens)?;
    let mut seen = Vec::new();
    for MetaNameValue { path, .. } in &options {
        let Some(option) = OPTIONS.iter().find(|option| path.is_ident(option)) else {
            let message = format!("unknown option; the options are `{}`", OPTIONS.join("`, `"));
            return Err(Error::new(path.span(), message));
        };
        if seen.contains(option) {
            return Err(Error::new(path.span(), format!("`{option}` is given twice")));
        }
        seen.push(option);
    }
    if !seen.contains(&"block") {
        let message = "a kernel needs its threads per block: write `#[kernel(block = 256)]`";
        return Err(Error::new(Span::call_site(), message));
    }
    let setters = options.iter().map(|MetaNameValue { path, value, .. }| quote!(.#path(#value)));
    Ok(quote!(::ptx_dsl::__private::Options::default() #(#setters)*))
}

/// The generics that the host calls the kernel with, and the staged function's arguments in terms
/// of them. The host says `f32` where the staged function's bounds are about `Val<f32>`.
fn host_generics(staged: &Generics, to_staged: &mut ToStaged) -> (Generics, Vec<TokenStream>) {
    let mut host = Generics { where_clause: staged.where_clause.clone(), ..Generics::default() };
    let mut turbofish = Vec::new();
    for parameter in staged.type_params() {
        let (name, bounds) = (&parameter.ident, &parameter.bounds);
        host.make_where_clause().predicates.push(parse_quote!(#name: #bounds));
    }
    to_staged.visit_generics_mut(&mut host);
    for parameter in &staged.params {
        match parameter {
            GenericParam::Lifetime(_) => {}
            GenericParam::Const(constant) => {
                let name = &constant.ident;
                host.params.push(parameter.clone());
                turbofish.push(quote!(#name));
            }
            GenericParam::Type(syn::TypeParam { ident: name, .. }) => {
                host.params.push(parse_quote!(#name));
                let (bound, argument) = if to_staged.0.contains(name) {
                    (quote!(::ptx_dsl::Stage + 'static), quote!(::ptx_dsl::Staged<#name>))
                } else {
                    (quote!(::ptx_dsl::__private::Shareable), quote!(#name))
                };
                host.make_where_clause().predicates.push(parse_quote!(#name: #bound));
                turbofish.push(argument);
            }
        }
    }
    (host, turbofish)
}

/// Replaces each of these type parameters by its staged form.
struct ToStaged(Vec<Ident>);

impl VisitMut for ToStaged {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        match crate::types::bare_name(ty) {
            Some(name) if self.0.contains(name) => *ty = parse_quote!(::ptx_dsl::Staged<#name>),
            _ => visit_mut::visit_type_mut(self, ty),
        }
    }
}

struct MakeStatic;

impl VisitMut for MakeStatic {
    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        *lifetime = parse_quote!('static);
    }

    fn visit_type_reference_mut(&mut self, reference: &mut TypeReference) {
        reference.lifetime = Some(parse_quote!('static));
        self.visit_type_mut(&mut reference.elem);
    }

    fn visit_path_segment_mut(&mut self, segment: &mut syn::PathSegment) {
        // A view's lifetime is usually left out, which a result type cannot do.
        if let syn::PathArguments::AngleBracketed(generics) = &mut segment.arguments
            && (segment.ident == "View" || segment.ident == "ViewMut")
            && !matches!(generics.args.first(), Some(syn::GenericArgument::Lifetime(_)))
        {
            generics.args.insert(0, parse_quote!('static));
        }
        visit_mut::visit_path_segment_mut(self, segment);
    }
}
