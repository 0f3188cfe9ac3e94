//! Rewrites types and bounds to their staged forms: `f32` to `Val<f32>`, `[T]` to `Slice<T>`.

use crate::names::{identifiers, is_all_uppercase, is_scalar, last_two, support};
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Error, Expr, GenericArgument, Generics, Ident, ParenthesizedGenericArguments, Path,
    PathArguments, TraitBound, TraitBoundModifier, Type, TypeParamBound, TypePath, WherePredicate,
    parse_quote, parse_quote_spanned,
};

/// What is in scope around a type.
#[derive(Clone, Default)]
pub struct Types {
    /// Generic parameters. They already stand for staged types.
    parameters: Vec<Ident>,
    /// In an `impl` of a type that has a twin, the host type.
    pub host_self: Option<Path>,
}

impl Types {
    pub fn with_generics(&self, generics: &Generics) -> Self {
        let mut inner = self.clone();
        inner.parameters.extend(generics.type_params().map(|p| p.ident.clone()));
        inner.parameters.extend(generics.const_params().map(|p| p.ident.clone()));
        inner
    }

    pub fn is_parameter(&self, name: &Ident) -> bool {
        self.parameters.contains(name)
    }

    pub fn visitor<'a>(&'a self, errors: &'a mut Vec<Error>) -> StageTypes<'a> {
        StageTypes { types: self, errors }
    }

    pub fn stage(&self, ty: &Type, errors: &mut Vec<Error>) -> Type {
        let mut staged = ty.clone();
        self.visitor(errors).visit_type_mut(&mut staged);
        staged
    }

    /// A comptime type is the host's, but a function that it describes is called with staged values.
    pub fn stage_comptime(&self, ty: &Type, errors: &mut Vec<Error>) -> Type {
        let mut staged = ty.clone();
        StageFnArguments(self.visitor(errors)).visit_type_mut(&mut staged);
        staged
    }

    /// Stages the bounds, and adds `Carry` to each parameter that stands for data, which is any
    /// that is not in `host_parameters`, callable, iterable or unsized.
    pub fn stage_generics(
        &self,
        generics: &mut Generics,
        host_parameters: &[Ident],
        errors: &mut Vec<Error>,
    ) {
        let data: Vec<Ident> = (generics.type_params().map(|parameter| parameter.ident.clone()))
            .filter(|name| !host_parameters.contains(name))
            .filter(|name| !bounds_of(generics, name).any(is_not_data))
            .collect();
        self.visitor(errors).visit_generics_mut(generics);
        for name in data {
            // Next to the user's own bounds, or clippy finds them split over two places.
            let carry: TypeParamBound = parse_quote!(::ptx_dsl::Carry);
            let inline =
                generics.type_params_mut().find(|p| p.ident == name && !p.bounds.is_empty());
            match inline {
                Some(parameter) => parameter.bounds.push(carry),
                None => generics.make_where_clause().predicates.push(parse_quote!(#name: #carry)),
            }
        }
    }

    /// Replaces a leading `Self` by the host type, for paths that only the host type has.
    pub fn on_host(&self, path: &Path) -> Path {
        match &self.host_self {
            Some(host) if path.segments[0].ident == "Self" => {
                let mut replaced = host.clone();
                replaced.segments.extend(path.segments.iter().skip(1).cloned());
                replaced
            }
            _ => path.clone(),
        }
    }
}

fn bounds_of<'a>(
    generics: &'a Generics,
    name: &'a Ident,
) -> impl Iterator<Item = &'a TypeParamBound> {
    let inline = generics.type_params().filter(move |p| p.ident == *name).flat_map(|p| &p.bounds);
    let predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    inline.chain(
        predicates
            .filter_map(move |predicate| match predicate {
                WherePredicate::Type(p) if bare_name(&p.bounded_ty) == Some(name) => {
                    Some(&p.bounds)
                }
                _ => None,
            })
            .flatten(),
    )
}

fn is_not_data(bound: &TypeParamBound) -> bool {
    let TypeParamBound::Trait(bound) = bound else { return false };
    let name = last_two(&bound.path).1.to_string();
    matches!(bound.modifier, TraitBoundModifier::Maybe(_))
        || matches!(name.as_str(), "Fn" | "FnMut" | "FnOnce" | "Iterator" | "IntoIterator")
}

/// Whether a value of this type is a function or closure.
pub fn is_callable(ty: &Type, generics: &Generics) -> bool {
    let callable = |bound: &TypeParamBound| match bound {
        TypeParamBound::Trait(bound) => (bound.path.segments.last())
            .is_some_and(|last| matches!(last.arguments, PathArguments::Parenthesized(_))),
        _ => false,
    };
    match ungroup(ty) {
        Type::ImplTrait(ty) => ty.bounds.iter().any(callable),
        Type::Reference(reference) => is_callable(&reference.elem, generics),
        ty => bare_name(ty).is_some_and(|name| bounds_of(generics, name).any(callable)),
    }
}

/// Looks through the invisible brackets that `macro_rules!` puts around a type.
pub fn ungroup(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungroup(&group.elem),
        Type::Paren(paren) => ungroup(&paren.elem),
        _ => ty,
    }
}

pub fn bare_name(ty: &Type) -> Option<&Ident> {
    match ungroup(ty) {
        Type::Path(TypePath { qself: None, path }) => path.get_ident(),
        _ => None,
    }
}

pub fn mentions(ty: &Type, name: &Ident) -> bool {
    identifiers(ty.to_token_stream()).contains(name)
}

/// Why a well-known host type cannot be in device code.
pub fn refusal(name: &Ident) -> Option<Error> {
    let advice = match name.to_string().as_str() {
        "Vec" | "VecDeque" | "Box" | "Rc" | "Arc" | "HashMap" | "HashSet" | "BTreeMap"
        | "BTreeSet" | "String" => {
            "a kernel has no heap; use an array `[T; N]`, shared memory or a slice parameter"
        }
        "Cell" | "RefCell" | "Mutex" | "RwLock" => "use a `mut` variable, or an atomic operation",
        "Result" => "use `Option`, or a `#[device]` enum of your own",
        "u128" | "i128" => "integers have at most 64 bits; `mul_high` gives a product's upper half",
        "char" => "use `u8` or `u32`",
        _ => return None,
    };
    Some(Error::new(name.span(), format!("`{name}` is not available in device code: {advice}")))
}

pub struct StageTypes<'a> {
    types: &'a Types,
    errors: &'a mut Vec<Error>,
}

impl StageTypes<'_> {
    fn stage_path(&mut self, ty: &mut TypePath) -> Option<Type> {
        visit_mut::visit_type_path_mut(self, ty);
        let (first, last) = (&ty.path.segments[0].ident, ty.path.segments.last()?);
        if ty.qself.is_some() || first == "Self" || self.types.is_parameter(first) {
            return None;
        }
        let (span, name, arguments) = (last.ident.span(), &last.ident, &last.arguments);
        let support = support(span);
        if let Some(error) = refusal(name) {
            self.errors.push(error);
            Some(parse_quote!(()))
        } else if is_scalar(name) {
            Some(parse_quote_spanned!(span=> #support::Val<#ty>))
        } else if name == "Option" || name == "Range" || name == "RangeInclusive" {
            Some(parse_quote_spanned!(span=> #support::#name #arguments))
        } else if arguments.is_none() && name != "str" {
            Some(parse_quote_spanned!(span=> #support::Staged<#ty>))
        } else {
            None
        }
    }

    /// Points the standard traits whose methods give or take host values at their staged forms.
    pub fn stage_trait(&mut self, path: &mut Path) {
        visit_mut::visit_path_mut(self, path);
        let last = path.segments.last().expect("a path has a segment");
        let (span, arguments) = (last.ident.span(), &last.arguments);
        let name = match last.ident.to_string().as_str() {
            "PartialEq" | "PartialOrd" => last.ident.clone(),
            "Iterator" => Ident::new("Sequence", span),
            "IntoIterator" => Ident::new("IntoSequence", span),
            _ => return,
        };
        let support = support(span);
        *path = parse_quote_spanned!(span=> #support::#name #arguments);
    }
}

impl VisitMut for StageTypes<'_> {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        if let Type::Path(path) = ty {
            if let Some(staged) = self.stage_path(path) {
                *ty = staged;
            }
            return;
        }
        visit_mut::visit_type_mut(self, ty);
        match ty {
            Type::Array(syn::TypeArray { elem, len, bracket_token, .. }) => {
                let span = bracket_token.span.join();
                // The macro's own braces, which no lint calls needless.
                let len = quote::quote!({ #len });
                *ty = parse_quote_spanned!(span=> ::ptx_dsl::__private::Array<#elem, #len>);
            }
            Type::Slice(syn::TypeSlice { elem, bracket_token }) => {
                let span = bracket_token.span.join();
                *ty = parse_quote_spanned!(span=> ::ptx_dsl::__private::Slice<#elem>);
            }
            Type::Ptr(_) => self.errors.push(Error::new(
                ty.span(),
                "raw pointers are not available in device code: use a slice and `get_unchecked`",
            )),
            Type::TraitObject(_) => self.errors.push(Error::new(
                ty.span(),
                "`dyn` is not available in device code: use `impl Trait` or a `#[device]` enum",
            )),
            _ => {}
        }
    }

    fn visit_generic_argument_mut(&mut self, argument: &mut GenericArgument) {
        // A constant such as `Tile<ROWS>` parses as a type.
        if let GenericArgument::Type(Type::Path(ty)) = argument
            && ty.qself.is_none()
            && is_all_uppercase(last_two(&ty.path).1)
        {
            return;
        }
        visit_mut::visit_generic_argument_mut(self, argument);
    }

    fn visit_trait_bound_mut(&mut self, bound: &mut TraitBound) {
        self.stage_trait(&mut bound.path);
    }

    fn visit_const_param_mut(&mut self, _: &mut syn::ConstParam) {}

    fn visit_expr_mut(&mut self, _: &mut Expr) {}
}

struct StageFnArguments<'a>(StageTypes<'a>);

impl VisitMut for StageFnArguments<'_> {
    fn visit_parenthesized_generic_arguments_mut(&mut self, f: &mut ParenthesizedGenericArguments) {
        self.0.visit_parenthesized_generic_arguments_mut(f);
    }
}
