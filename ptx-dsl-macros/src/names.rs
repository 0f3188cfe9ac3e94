//! What a name's spelling says about it, and the names that expansions share.
//!
//! A macro cannot resolve paths, so it relies on Rust's naming conventions. Where code breaks them,
//! the expansion fails to type-check; it never changes meaning.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{format_ident, quote_spanned};
use syn::{Attribute, Ident, Member, Path};

/// The path of the support module, under the user's span so that errors and locations land there.
pub fn support(span: Span) -> TokenStream {
    quote_spanned!(span=> ::ptx_dsl::__private)
}

pub fn is_primitive(name: &Ident) -> bool {
    const PRIMITIVES: [&str; 13] = [
        "bool", "u8", "u16", "u32", "u64", "usize", "i8", "i16", "i32", "i64", "isize", "f32",
        "f64",
    ];
    PRIMITIVES.iter().any(|primitive| name == primitive)
}

pub fn is_scalar(name: &Ident) -> bool {
    is_primitive(name)
        || ["f16", "bf16", "E4m3", "E5m2", "F16x2", "Bf16x2"].iter().any(|scalar| name == scalar)
}

/// Whether it names one of ptx-dsl's own types that have neither generics nor a twin.
pub fn is_device_only(name: &Ident) -> bool {
    ["Mbarrier", "Mbarriers", "Token"].iter().any(|handle| name == handle)
}

pub fn starts_uppercase(name: &Ident) -> bool {
    name.to_string().trim_start_matches('_').starts_with(char::is_uppercase)
}

pub fn is_all_uppercase(name: &Ident) -> bool {
    starts_uppercase(name) && !name.to_string().contains(char::is_lowercase)
}

/// The last segment of a path and the one before it.
pub fn last_two(path: &Path) -> (Option<&Ident>, &Ident) {
    let mut names = path.segments.iter().rev().map(|segment| &segment.ident);
    let last = names.next().expect("a path has a segment");
    (names.next(), last)
}

/// Whether the path is `name` or `Option::name`.
pub fn is_option_variant(path: &Path, name: &str) -> bool {
    let (owner, last) = last_two(path);
    last == name && owner.is_none_or(|owner| owner == "Option")
}

/// Splits `Shape::Circle` into the enum's path and the variant.
pub fn split_variant(path: &Path) -> Option<(Path, &Ident)> {
    let (owner, variant) = last_two(path);
    (starts_uppercase(owner?) && starts_uppercase(variant)).then(|| (owner_of(path), variant))
}

/// The path without its last segment.
pub fn owner_of(path: &Path) -> Path {
    let segments = path.segments.iter().take(path.segments.len() - 1).cloned().collect();
    Path { leading_colon: path.leading_colon, segments }
}

/// The type that stands for a `#[device]` struct or enum inside kernels.
pub fn twin(name: &Ident) -> Ident {
    format_ident!("{name}Staged")
}

/// The field of an enum's twin that holds one field of one variant.
pub fn payload_field(variant: &Ident, member: &Member) -> Ident {
    format_ident!("{}_{}", variant, member)
}

pub fn variant_test(variant: &Ident) -> Ident {
    format_ident!("is_variant_{}", variant, span = variant.span())
}

/// The function that builds a variant. It takes named fields in alphabetical order, and their names
/// are part of its own, so that a wrong set of fields does not compile.
pub fn variant_constructor(variant: &Ident, sorted_fields: &[&Ident]) -> Ident {
    let start = format_ident!("variant_{}", variant, span = variant.span());
    sorted_fields.iter().fold(start, |name, field| format_ident!("{}_{}", name, *field))
}

/// Removes the attribute `name`, and says whether it was there.
pub fn take_attribute(attributes: &mut Vec<Attribute>, name: &str) -> bool {
    let before = attributes.len();
    attributes.retain(|attribute| !attribute.path().is_ident(name));
    attributes.len() < before
}

pub fn has_attribute(attributes: &[Attribute], name: &str) -> bool {
    attributes.iter().any(|attribute| attribute.path().is_ident(name))
}

/// Every identifier in the tokens, at any depth.
pub fn identifiers(tokens: TokenStream) -> Vec<Ident> {
    let within = |tree| match tree {
        TokenTree::Ident(name) => vec![name],
        TokenTree::Group(group) => identifiers(group.stream()),
        TokenTree::Punct(_) | TokenTree::Literal(_) => Vec::new(),
    };
    tokens.into_iter().flat_map(within).collect()
}
