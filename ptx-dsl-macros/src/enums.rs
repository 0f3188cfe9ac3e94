//! Expands `#[device]` on an enum. Its twin is a tag beside the fields of every variant.

use crate::items::combine;
use crate::names::{payload_field, twin, variant_constructor, variant_test};
use crate::structs::{Field, derives, impl_carry, impl_conversions};
use crate::types::Types;
use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, Generics, Ident, ItemEnum, Member, Result, Type, parse_quote};

struct Variant<'a> {
    name: &'a Ident,
    tag: u32,
    /// The host's fields, with the twin's field and its type for each.
    fields: Vec<(Member, Ident, Type)>,
    is_default: bool,
}

impl Variant<'_> {
    fn payload(&self) -> Vec<&Ident> {
        self.fields.iter().map(|(_, payload, _)| payload).collect()
    }

    fn members(&self) -> Vec<&Member> {
        self.fields.iter().map(|(member, ..)| member).collect()
    }
}

pub fn expand(host: &ItemEnum) -> Result<TokenStream> {
    if !host.generics.params.is_empty() {
        let message = "a `#[device]` enum cannot be generic: use `Option`, or concrete field types";
        let error = Error::new_spanned(&host.generics, message).into_compile_error();
        return Ok(quote!(#host #error));
    }
    let mut errors = Vec::new();
    let tag: Type = parse_quote!(::ptx_dsl::Val<u32>);
    let mut fields = vec![Field {
        member: parse_quote!(tag),
        written: parse_quote!(u32),
        staged: tag,
        comptime: false,
    }];
    let mut variants = Vec::new();
    for (tag, variant) in (0..).zip(&host.variants) {
        let mut own = Vec::new();
        for (member, field) in variant.fields.members().zip(&variant.fields) {
            let payload = payload_field(&variant.ident, &member);
            let staged = Types::default().stage(&field.ty, &mut errors);
            own.push((member, payload.clone(), staged.clone()));
            fields.push(Field {
                member: payload.into(),
                written: field.ty.clone(),
                staged,
                comptime: false,
            });
        }
        let is_default = crate::names::has_attribute(&variant.attrs, "default");
        variants.push(Variant { name: &variant.ident, tag, fields: own, is_default });
    }
    combine(errors)?;

    let (visibility, name, twin) = (&host.vis, &host.ident, twin(&host.ident));
    let members = fields.iter().map(|field| &field.member);
    let types = fields.iter().map(|field| &field.staged);
    let constructors = variants.iter().map(|variant| constructor(&twin, variant));
    let tests = variants.iter().map(|Variant { name, tag, .. }| {
        let test = variant_test(name);
        quote! {
            #[doc(hidden)]
            #[track_caller]
            pub fn #test(&self) -> ::ptx_dsl::Val<bool> {
                ::ptx_dsl::__private::PartialEq::eq(&self.tag, &::ptx_dsl::__private::lit(#tag))
            }
        }
    });
    let conversions =
        impl_conversions(name, &fields, &to_twin(name, &variants), &to_host(name, &variants));
    let carry = impl_carry(&twin, &Generics::default(), &fields);
    let equality = derives(&host.attrs, "PartialEq").then(|| impl_equality(&twin, &variants));
    let cast = (fields.len() == 1).then(|| impl_cast(name, &variants));
    let default = variants.iter().any(|variant| variant.is_default).then(|| {
        quote! {
            impl ::core::default::Default for #twin {
                fn default() -> Self {
                    ::ptx_dsl::__private::Enter::enter(&<#name as ::core::default::Default>::default())
                }
            }
        }
    });
    Ok(quote! {
        #[allow(dead_code)]
        #host
        #[doc(hidden)]
        #[allow(non_snake_case)]
        #visibility struct #twin { #(#[doc(hidden)] pub #members: #types),* }
        #[allow(dead_code, non_snake_case, non_shorthand_field_patterns, clippy::all)]
        const _: () = {
            impl #name { #(#constructors)* }
            impl #twin { #(#tests)* }
            #conversions #carry #equality #cast #default
        };
        #[doc(hidden)]
        #[allow(unused_imports)]
        #visibility use ::ptx_dsl::__twin_struct as #name;
    })
}

fn constructor(twin: &Ident, variant: &Variant<'_>) -> TokenStream {
    let mut fields: Vec<_> = variant.fields.iter().collect();
    let name_of = |member: &Member| match member {
        Member::Named(name) => Some(name.clone()),
        Member::Unnamed(_) => None,
    };
    fields.sort_by_key(|(member, ..)| name_of(member));
    let names: Vec<Ident> = fields.iter().filter_map(|(member, ..)| name_of(member)).collect();
    let function = variant_constructor(variant.name, &names.iter().collect::<Vec<_>>());
    let parameters = fields.iter().map(|(_, payload, ty)| quote!(#payload: #ty));
    let (tag, payload) = (variant.tag, variant.payload());
    quote! {
        #[doc(hidden)]
        pub fn #function(#(#parameters),*) -> #twin {
            #twin { tag: ::ptx_dsl::__private::lit(#tag), #(#payload,)* ..::ptx_dsl::Carry::undefined() }
        }
    }
}

fn to_twin(name: &Ident, variants: &[Variant<'_>]) -> TokenStream {
    let twin = twin(name);
    let arms = variants.iter().map(|variant| {
        let (case, tag, members, payload) =
            (variant.name, variant.tag, variant.members(), variant.payload());
        quote! {
            #name::#case { #(#members: ref #payload),* } => #twin {
                tag: ::ptx_dsl::__private::lit(#tag),
                #(#payload: ::ptx_dsl::__private::ToStaged::to_staged(#payload),)*
                ..::ptx_dsl::Carry::undefined()
            }
        }
    });
    quote!(match *self { #(#arms,)* })
}

fn to_host(name: &Ident, variants: &[Variant<'_>]) -> TokenStream {
    let arms = variants.iter().map(|variant| {
        let (case, tag, members, payload) = (variant.name, variant.tag, variant.members(), variant.payload());
        quote!(#tag => #name::#case { #(#members: ::ptx_dsl::Comptime::into_host(self.#payload)),* })
    });
    quote!(match self.tag.constant() { #(#arms,)* _ => ::core::unreachable!("a tag names a variant") })
}

fn impl_equality(twin: &Ident, variants: &[Variant<'_>]) -> TokenStream {
    let equality = quote!(::ptx_dsl::__private::PartialEq);
    let payloads = variants.iter().filter(|variant| !variant.fields.is_empty()).map(|variant| {
        let (test, payload) = (variant_test(variant.name), variant.payload());
        quote!((!self.#test() | (#(#equality::eq(&self.#payload, &other.#payload))&*)))
    });
    quote! {
        impl #equality for #twin {
            #[track_caller]
            fn eq(&self, other: &Self) -> ::ptx_dsl::Val<bool> {
                #equality::eq(&self.tag, &other.tag) #(& #payloads)*
            }
        }
    }
}

fn impl_cast(name: &Ident, variants: &[Variant<'_>]) -> TokenStream {
    let (twin, cases) = (twin(name), variants.iter().map(|variant| variant.name));
    quote! {
        impl ::ptx_dsl::__private::Cast for #twin {
            #[track_caller]
            fn cast_to<T: ::ptx_dsl::Scalar>(self) -> ::ptx_dsl::Val<T> {
                ::ptx_dsl::__private::discriminant(self.tag, &[#(#name::#cases as i64),*])
            }
        }
    }
}
