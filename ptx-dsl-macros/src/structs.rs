//! Expands `#[device]` on a struct.
//!
//! A struct without generics stays as written, for the host, and gets a twin with staged fields.
//! A generic one has its fields staged in place. Either way its name is also exported as a macro
//! that turns a literal or pattern of that name into one of the staged type.

use crate::items::combine;
use crate::names::{take_attribute, twin};
use crate::types::{Types, bare_name};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::punctuated::Punctuated;
use syn::visit_mut::VisitMut;
use syn::{
    Attribute, Error, Generics, Ident, ItemStruct, Member, Meta, Result, Token, Type, parse_quote,
};

/// A field of a staged type.
pub struct Field {
    pub member: Member,
    pub written: Type,
    pub staged: Type,
    pub comptime: bool,
}

/// The arguments of every attribute `name`, as in `#[derive(A, B)]`.
fn arguments_of(attributes: &[Attribute], name: &str) -> Vec<Meta> {
    let parser = Punctuated::<Meta, Token![,]>::parse_terminated;
    let named = attributes.iter().filter(|attribute| attribute.path().is_ident(name));
    named.flat_map(|attribute| attribute.parse_args_with(parser).unwrap_or_default()).collect()
}

pub fn derives(attributes: &[Attribute], name: &str) -> bool {
    arguments_of(attributes, "derive").iter().any(|derived| derived.path().is_ident(name))
}

pub fn expand(mut host: ItemStruct) -> Result<TokenStream> {
    let mut errors = Vec::new();
    let types = Types::default().with_generics(&host.generics);
    let mut fields = Vec::new();
    for (member, field) in
        host.fields.members().collect::<Vec<_>>().into_iter().zip(&mut host.fields)
    {
        let comptime = take_attribute(&mut field.attrs, "comptime");
        let keeps_host_type =
            comptime && !bare_name(&field.ty).is_some_and(crate::names::is_scalar);
        let staged =
            if keeps_host_type { field.ty.clone() } else { types.stage(&field.ty, &mut errors) };
        fields.push(Field { member, written: field.ty.clone(), staged, comptime });
    }
    let mut staged = host.clone();
    types.visitor(&mut errors).visit_generics_mut(&mut staged.generics);
    for (field, Field { staged: ty, .. }) in staged.fields.iter_mut().zip(&fields) {
        field.ty = ty.clone();
    }
    combine(errors)?;

    let in_place = !host.generics.params.is_empty() || fields.is_empty();
    let definition = if in_place {
        define_in_place(&host, &mut staged, &fields)
    } else {
        define_twin(&host, &mut staged, &fields)
    };
    let (name, generics) = (&staged.ident, &staged.generics);
    let carry = impl_carry(name, generics, &fields);
    let equality =
        derives(&host.attrs, "PartialEq").then(|| impl_equality(name, generics, &fields));
    let order = derives(&host.attrs, "PartialOrd").then(|| impl_order(name, generics, &fields));
    let element = impl_element(&host, &staged, &fields)?;
    let (visibility, host_name) = (&host.vis, &host.ident);
    let rewriter = if in_place { quote!(__same_struct) } else { quote!(__twin_struct) };
    Ok(quote! {
        #definition #carry #equality #order #element
        #[doc(hidden)]
        #[allow(unused_imports)]
        #visibility use ::ptx_dsl::#rewriter as #host_name;
    })
}

fn define_in_place(host: &ItemStruct, staged: &mut ItemStruct, fields: &[Field]) -> TokenStream {
    let same_tokens =
        |a: &Type, b: &Type| a.to_token_stream().to_string() == b.to_token_stream().to_string();
    if !fields.iter().all(|field| same_tokens(&field.written, &field.staged)) {
        // Run-time values have no comparisons that give a host `bool`.
        let kept = (arguments_of(&host.attrs, "derive").into_iter()).filter(|derived| {
            !["PartialEq", "Eq", "PartialOrd", "Ord"]
                .iter()
                .any(|name| derived.path().is_ident(name))
        });
        take_attribute(&mut staged.attrs, "derive");
        staged.attrs.push(parse_quote!(#[derive(#(#kept),*)]));
    }
    let (visibility, name) = (&staged.vis, &staged.ident);
    let (parameters, arguments, where_clause) = staged.generics.split_for_impl();
    let alias = staged.generics.params.is_empty().then(|| {
        let twin = twin(name);
        quote!(#[doc(hidden)] #[allow(dead_code)] #visibility type #twin = #name;)
    });
    // With host types as its arguments, a generic struct is staged by staging them.
    let mut generic = staged.generics.clone();
    let stages_arguments = generic.type_params().all(|parameter| parameter.bounds.is_empty())
        && where_clause.is_none()
        && generic.type_params().next().is_some();
    let stage = if stages_arguments {
        generic.type_params_mut().for_each(|p| p.bounds.push(parse_quote!(::ptx_dsl::Stage)));
        let staged_arguments = generic.params.iter().map(|parameter| match parameter {
            syn::GenericParam::Type(syn::TypeParam { ident, .. }) => {
                quote!(::ptx_dsl::Staged<#ident>)
            }
            syn::GenericParam::Const(constant) => constant.ident.to_token_stream(),
            syn::GenericParam::Lifetime(lifetime) => lifetime.lifetime.to_token_stream(),
        });
        let (parameters, ..) = generic.split_for_impl();
        quote!(#[diagnostic::do_not_recommend] impl #parameters ::ptx_dsl::Stage for #name #arguments { type Staged = #name<#(#staged_arguments),*>; })
    } else {
        quote!(#[diagnostic::do_not_recommend] impl #parameters ::ptx_dsl::Stage for #name #arguments #where_clause { type Staged = Self; })
    };
    quote!(#staged #alias #stage)
}

fn define_twin(host: &ItemStruct, staged: &mut ItemStruct, fields: &[Field]) -> TokenStream {
    staged.ident = twin(&host.ident);
    // `repr(C)` keeps the fields in the order of the memory that they stand for.
    staged.attrs = vec![parse_quote!(#[repr(C)])];
    staged.fields.iter_mut().for_each(|field| field.attrs.retain(|a| a.path().is_ident("doc")));
    if derives(&host.attrs, "Default") {
        staged.attrs.push(parse_quote!(#[derive(Default)]));
    }
    let (name, twin) = (&host.ident, &staged.ident);
    let members: Vec<_> = fields.iter().map(|field| &field.member).collect();
    // Spelled out, since rustc would prefer an impl to the bounds that these calls rely on.
    let to_twin = fields.iter().map(|Field { member, written, staged, .. }| {
        quote!(<#written as ::ptx_dsl::__private::ToStaged<#staged>>::to_staged(&self.#member))
    });
    let to_host = fields.iter().map(|Field { member, written, staged, .. }| {
        quote!(<#staged as ::ptx_dsl::Comptime<#written>>::into_host(self.#member))
    });
    let conversions = impl_conversions(
        name,
        fields,
        &quote!(#twin { #(#members: #to_twin),* }),
        &quote!(#name { #(#members: #to_host),* }),
    );
    quote! {
        #[allow(dead_code)]
        #host
        #[doc(hidden)]
        #staged
        #conversions
    }
}

/// `Stage`, `Clone`, `Copy` and the conversions between a host type and its twin. The empty
/// `for<>` makes a bound that does not hold switch its impl off, instead of being an error.
pub fn impl_conversions(
    name: &Ident,
    fields: &[Field],
    to_twin: &TokenStream,
    to_host: &TokenStream,
) -> TokenStream {
    let twin = twin(name);
    let members: Vec<_> = fields.iter().map(|field| &field.member).collect();
    let written: Vec<_> = fields.iter().map(|field| &field.written).collect();
    let staged: Vec<_> = fields.iter().map(|field| &field.staged).collect();
    quote! {
        #[allow(clippy::all, clippy::pedantic)]
        const _: () = {
            #[doc(hidden)]
            #[diagnostic::do_not_recommend]
            impl ::ptx_dsl::Stage for #name {
                type Staged = #twin;
            }
            impl ::core::clone::Clone for #twin
            where for<'a> #name: ::core::clone::Clone, #(for<'a> #staged: ::core::clone::Clone,)*
            {
                fn clone(&self) -> Self {
                    Self { #(#members: ::core::clone::Clone::clone(&self.#members)),* }
                }
            }
            impl ::core::marker::Copy for #twin
            where for<'a> #name: ::core::marker::Copy, #(for<'a> #staged: ::core::marker::Copy,)* {}
            #[doc(hidden)]
            impl ::ptx_dsl::__private::Enter for #name
            where #(for<'a> #written: ::ptx_dsl::__private::ToStaged<#staged>,)*
            {
                type Entered = #twin;
                fn enter(&self) -> #twin { #to_twin }
            }
            impl ::ptx_dsl::__private::ToStaged<#twin> for #name
            where #(for<'a> #written: ::ptx_dsl::__private::ToStaged<#staged>,)*
            {
                fn to_staged(&self) -> #twin { ::ptx_dsl::__private::Enter::enter(self) }
            }
            impl ::ptx_dsl::Comptime<#name> for #twin
            where #(for<'a> #staged: ::ptx_dsl::Comptime<#written>,)*
            {
                #[track_caller]
                fn into_host(self) -> #name { #to_host }
            }
        };
    }
}

fn bounded(generics: &Generics, fields: &[&Field], bound: &TokenStream) -> Generics {
    let mut generics = generics.clone();
    if !generics.params.is_empty() {
        let predicates = &mut generics.make_where_clause().predicates;
        for Field { staged, .. } in fields {
            predicates.push(parse_quote!(#staged: #bound));
        }
    }
    generics
}

pub fn impl_carry(name: &Ident, generics: &Generics, fields: &[Field]) -> TokenStream {
    let (comptime, carried): (Vec<_>, Vec<_>) = fields.iter().partition(|field| field.comptime);
    let generics = bounded(generics, &carried, &quote!(::ptx_dsl::Carry));
    let (parameters, arguments, where_clause) = generics.split_for_impl();
    let comptime: Vec<_> = comptime.iter().map(|field| &field.member).collect();
    let carried: Vec<_> = carried.iter().map(|field| &field.member).collect();
    let constant = |field: &Field| bare_name(&field.written).is_some_and(crate::names::is_scalar);
    let saves = fields.iter().filter(|field| field.comptime).map(|field| {
        let member = &field.member;
        if constant(field) {
            quote!(saved.fixed(self.#member);)
        } else {
            quote!(saved.host(&self.#member);)
        }
    });
    let skips = comptime.iter().map(|_| quote!(restore.skip();));
    quote! {
        #[allow(unused_variables, unreachable_code, clippy::all)]
        #[diagnostic::do_not_recommend]
        impl #parameters ::ptx_dsl::Carry for #name #arguments #where_clause {
            fn save(&self, saved: &mut ::ptx_dsl::__private::Saved) {
                #(#saves)*
                #(::ptx_dsl::Carry::save(&self.#carried, saved);)*
            }
            fn restore(&mut self, restore: &mut ::ptx_dsl::__private::Restore<'_>) {
                #(#skips)*
                #(::ptx_dsl::Carry::restore(&mut self.#carried, restore);)*
            }
            fn undefined() -> Self {
                Self {
                    #(#comptime: ::ptx_dsl::__private::no_undefined::<Self, _>(),)*
                    #(#carried: ::ptx_dsl::Carry::undefined(),)*
                }
            }
        }
        #[doc(hidden)]
        impl #parameters ::ptx_dsl::__private::Matchable for #name #arguments #where_clause {}
    }
}

fn impl_equality(name: &Ident, generics: &Generics, fields: &[Field]) -> TokenStream {
    let bound = quote!(::ptx_dsl::__private::PartialEq);
    let generics = bounded(generics, &fields.iter().collect::<Vec<_>>(), &bound);
    let (parameters, arguments, where_clause) = generics.split_for_impl();
    let members = fields.iter().map(|field| &field.member);
    quote! {
        #[allow(unused_variables)]
        impl #parameters #bound for #name #arguments #where_clause {
            #[track_caller]
            fn eq(&self, other: &Self) -> ::ptx_dsl::Val<bool> {
                ::ptx_dsl::__private::lit(true) #(& #bound::eq(&self.#members, &other.#members))*
            }
        }
    }
}

fn impl_order(name: &Ident, generics: &Generics, fields: &[Field]) -> TokenStream {
    let (support, bound) = (quote!(::ptx_dsl::__private), quote!(::ptx_dsl::__private::PartialOrd));
    let generics = bounded(generics, &fields.iter().collect::<Vec<_>>(), &bound);
    let (parameters, arguments, where_clause) = generics.split_for_impl();
    let pairs = fields.iter().map(|Field { member, .. }| quote!(&self.#member, &other.#member));
    let pairs: Vec<_> = pairs.collect();
    quote! {
        #[allow(unused_variables)]
        impl #parameters #bound for #name #arguments #where_clause {
            #[track_caller]
            fn lt(&self, other: &Self) -> ::ptx_dsl::Val<bool> {
                #support::lexicographic(&[#((#bound::lt(#pairs), #support::PartialEq::eq(#pairs))),*])
            }

            #[track_caller]
            fn gt(&self, other: &Self) -> ::ptx_dsl::Val<bool> {
                #bound::lt(other, self)
            }
        }
    }
}

/// A `#[repr(C)]` struct can be in memory, with the layout that it has on the host.
fn impl_element(host: &ItemStruct, staged: &ItemStruct, fields: &[Field]) -> Result<TokenStream> {
    let representation = arguments_of(&host.attrs, "repr");
    let find = |name: &str| representation.iter().find(|meta| meta.path().is_ident(name));
    if let Some(packed) = find("packed") {
        let message = "a GPU cannot read misaligned fields: order them by size, or use byte arrays";
        return Err(Error::new_spanned(packed, message));
    }
    if find("C").or(find("transparent")).is_none() {
        return Ok(TokenStream::new());
    }
    let align = find("align")
        .map_or(Ok(quote!(1)), |meta| meta.require_list().map(|list| list.tokens.clone()))?;
    let bound = quote!(::ptx_dsl::Element);
    let mut generics = bounded(&staged.generics, &fields.iter().collect::<Vec<_>>(), &bound);
    generics.make_where_clause().predicates.push(parse_quote!(Self: ::core::marker::Copy));
    let (parameters, arguments, where_clause) = generics.split_for_impl();
    let (host_parameters, host_arguments, _) = host.generics.split_for_impl();
    let (name, host_name) = (&staged.ident, &host.ident);
    let types = fields.iter().map(|field| &field.staged);
    Ok(quote! {
        // SAFETY: the struct is `repr(C)`, and its shape lists its fields in order.
        unsafe impl #parameters #bound for #name #arguments #where_clause {
            fn shape() -> ::ptx_dsl::__private::Shape {
                ::ptx_dsl::__private::Shape::record(&[#(<#types as #bound>::shape()),*], #align)
            }
        }
        impl #host_parameters ::ptx_dsl::ByValue for #host_name #host_arguments
        where Self: ::core::marker::Copy {}
    })
}
