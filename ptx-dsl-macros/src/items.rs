//! Expands `#[device]` on functions, `impl` blocks and traits.

use crate::body::Role;
use crate::names::{is_device_only, is_scalar, last_two, take_attribute, twin};
use crate::types::{Types, bare_name, ungroup};
use crate::{enums, function, structs};
use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Error, FnArg, GenericParam, ImplItem, ImplItemFn, Item, ItemImpl, ItemTrait, Path, Result,
    TraitItem, Type, parse_quote,
};

pub fn expand(item: Item) -> Result<TokenStream> {
    match item {
        Item::Fn(mut item) => {
            let (signature, block) = (&mut item.sig, Some(&mut *item.block));
            function::stage(&mut item.attrs, signature, block, &Types::default(), Role::Function);
            Ok(item.into_token_stream())
        }
        Item::Struct(item) => structs::expand(item),
        Item::Enum(item) => enums::expand(&item),
        Item::Impl(item) => expand_impl(item),
        Item::Trait(item) => expand_trait(item),
        item => Err(Error::new(
            item.span(),
            "`#[device]` goes on a function, struct, enum, `impl` or trait",
        )),
    }
}

/// The first error, with the others attached.
pub fn combine(errors: Vec<Error>) -> Result<()> {
    let all = errors.into_iter().reduce(|mut all, error| {
        all.combine(error);
        all
    });
    all.map_or(Ok(()), Err)
}

fn expand_trait(mut item: ItemTrait) -> Result<TokenStream> {
    let mut errors = Vec::new();
    let types = Types::default().with_generics(&item.generics);
    types.stage_generics(&mut item.generics, &[], &mut errors);
    for bound in &mut item.supertraits {
        types.visitor(&mut errors).visit_type_param_bound_mut(bound);
    }
    item.supertraits.push(parse_quote!(::ptx_dsl::Carry));
    item.supertraits.push(parse_quote!(::core::marker::Sized));
    let mut refusals = TokenStream::new();
    for member in &mut item.items {
        match member {
            TraitItem::Fn(f) => {
                take_attribute(&mut f.attrs, "device");
                let (signature, block) = (&mut f.sig, f.default.as_mut());
                refusals.extend(function::stage(
                    &mut f.attrs,
                    signature,
                    block,
                    &types,
                    Role::Function,
                ));
            }
            TraitItem::Type(associated) => {
                types.visitor(&mut errors).visit_trait_item_type_mut(associated);
                associated.bounds.push(parse_quote!(::ptx_dsl::Carry));
            }
            _ => {}
        }
    }
    combine(errors)?;
    Ok(quote!(#item #refusals))
}

fn expand_impl(mut item: ItemImpl) -> Result<TokenStream> {
    let mut errors = Vec::new();
    let mut types = Types::default().with_generics(&item.generics);
    let scalar = bare_name(&item.self_ty).is_some_and(is_scalar);
    types.host_self = twinned_path(&item.self_ty, &types);
    types.stage_generics(&mut item.generics, &[], &mut errors);
    if let Some((_, path, _)) = &mut item.trait_ {
        refuse_trait(path)?;
        types.visitor(&mut errors).stage_trait(path);
        NameTwins.visit_path_mut(path);
    }
    let inherent_host = types.host_self.clone().filter(|_| item.trait_.is_none());
    *item.self_ty = types.stage(&item.self_ty, &mut errors);
    NameTwins.visit_type_mut(&mut item.self_ty);

    let (mut on_host, mut documented) = (Vec::new(), Vec::new());
    for member in &mut item.items {
        match member {
            ImplItem::Fn(f) => {
                take_attribute(&mut f.attrs, "device");
                let (signature, block) = (&mut f.sig, Some(&mut f.block));
                function::stage(&mut f.attrs, signature, block, &types, Role::Function);
                let ImplItemFn { attrs, vis, sig, .. } = &*f;
                documented.push(quote!(#(#attrs)* #vis #sig { ::core::unreachable!() }));
                if inherent_host.is_some() && f.sig.receiver().is_none() {
                    on_host.push(forwarder(f, &item.self_ty));
                }
            }
            ImplItem::Type(associated) => associated.ty = types.stage(&associated.ty, &mut errors),
            ImplItem::Const(constant) => {
                let typed_self = bare_name(&constant.ty).is_some_and(|name| name == "Self");
                if scalar && typed_self {
                    let value = &constant.expr;
                    constant.expr = parse_quote!(::ptx_dsl::__private::lit(#value));
                } else if inherent_host.is_some() {
                    // `Self::NAME` in device code is looked up on the host type.
                    on_host.push(constant.to_token_stream());
                    *member = ImplItem::Verbatim(TokenStream::new());
                }
            }
            _ => {}
        }
    }
    combine(errors)?;
    // The twin is hidden from rustdoc, so its functions are listed under the name that users write.
    let on_host = inherent_host.map(|host| {
        quote! {
            impl #host { #(#on_host)* }
            /// In device code.
            #[cfg(all(doc, not(doctest)))]
            impl #host { #(#documented)* }
        }
    });
    Ok(quote!(#item #on_host))
}

/// The type's path, if it is a struct or enum without generics: those have a twin.
fn twinned_path(ty: &Type, types: &Types) -> Option<Path> {
    let Type::Path(ty) = ungroup(ty) else { return None };
    let last = ty.path.segments.last()?;
    let first = &ty.path.segments[0].ident;
    let is_generic = ty.qself.is_some() || first == "Self" || types.is_parameter(first);
    (last.arguments.is_none() && !is_generic && !is_scalar(&last.ident)).then(|| ty.path.clone())
}

/// Turns `Staged<Point>` into `PointStaged`, which is in scope wherever `Point` was defined. The
/// header of an `impl` must name it: coherence and privacy do not look through `Staged`.
struct NameTwins;

impl VisitMut for NameTwins {
    fn visit_type_path_mut(&mut self, ty: &mut syn::TypePath) {
        if let Some(last) = ty.path.segments.last().filter(|last| last.ident == "Staged")
            && let syn::PathArguments::AngleBracketed(generics) = &last.arguments
            && let Some(syn::GenericArgument::Type(host)) = generics.args.first()
            && let Some(mut path) = twinned_path(host, &Types::default())
        {
            let last = path.segments.last_mut().expect("a path has a segment");
            if !is_device_only(&last.ident) {
                last.ident = twin(&last.ident);
            }
            ty.path = path;
        }
        visit_mut::visit_type_path_mut(self, ty);
    }
}

fn refuse_trait(path: &Path) -> Result<()> {
    let message = match last_two(path).1.to_string().as_str() {
        "Drop" => "device code has no destructors: write a method that takes `self`, and call it",
        "Iterator" => {
            "device code cannot implement `Iterator`: write `fn next(&mut self)` in a plain `#[device] impl`, and loop with `while let`"
        }
        _ => return Ok(()),
    };
    Err(Error::new(path.span(), message))
}

/// Device code writes `Point::new(..)`, and a macro cannot tell `Point` from a trait or a generic
/// type. So the host type gets a function of that name, which calls the twin's.
fn forwarder(function: &ImplItemFn, twin: &Type) -> TokenStream {
    let mut signature = function.sig.clone();
    ReplaceSelf(twin).visit_signature_mut(&mut signature);
    let mut arguments = Vec::new();
    for (index, input) in signature.inputs.iter_mut().enumerate() {
        if let FnArg::Typed(typed) = input {
            let name = format_ident!("argument_{index}");
            *typed.pat = parse_quote!(#name);
            arguments.push(name);
        }
    }
    let turbofish = signature.generics.params.iter().filter_map(|parameter| match parameter {
        GenericParam::Type(parameter) => Some(&parameter.ident),
        GenericParam::Const(parameter) => Some(&parameter.ident),
        GenericParam::Lifetime(_) => None,
    });
    let (attributes, visibility, name) = (&function.attrs, &function.vis, &signature.ident);
    let mut call = quote!(<#twin>::#name::<#(#turbofish),*>(#(#arguments),*));
    if signature.unsafety.is_some() {
        call = quote!(unsafe { #call });
    }
    quote! {
        #[cfg(not(doc))]
        #(#attributes)*
        #[allow(dead_code, clippy::new_ret_no_self)]
        #visibility #signature { #call }
    }
}

struct ReplaceSelf<'a>(&'a Type);

impl VisitMut for ReplaceSelf<'_> {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        if bare_name(ty).is_some_and(|name| name == "Self") {
            *ty = self.0.clone();
        } else {
            visit_mut::visit_type_mut(self, ty);
        }
    }
}
