//! The untyped content of a [`Val`](crate::Val).

use crate::ssa::{Class, Value};
use ptx_dsl_ir::Type;

/// A scalar of the kernel under construction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Raw {
    /// Its Rust type, by the PTX type of the same size and kind.
    pub(crate) ty: Type,
    /// Which build it belongs to; 0 for one that belongs to all.
    pub(crate) build: u32,
    pub(crate) source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// The bits of its register.
    Constant(u64),
    /// Never observed, such as the payload of `None`.
    Undefined,
    Value(Value),
    /// Differs between the exits that are still pending and the code that goes on.
    Split(u32),
    /// An element of an array that was written at a run-time index. It is computed where it is used.
    Select(u32),
    /// In a stand-in for memory, which was known not to have changed at time `stamp`.
    Unread {
        cell: u32,
        leaf: u32,
        stamp: u32,
    },
}

impl Raw {
    /// The constant whose low bits are `bits`.
    pub(crate) const fn constant(ty: Type, bits: u64) -> Self {
        let register = match ty.bits() {
            1 => bits & 1,
            64 => bits,
            _ => ty.extend(bits) & u32::MAX as u64,
        };
        Self { ty, build: 0, source: Source::Constant(register) }
    }

    pub(crate) const fn undefined(ty: Type) -> Self {
        Self { ty, build: 0, source: Source::Undefined }
    }

    pub(crate) const fn u32(value: u32) -> Self {
        Self::constant(Type::U32, value as u64)
    }

    /// The same register, seen as another type of its class.
    pub(crate) fn retyped(self, ty: Type) -> Self {
        debug_assert_eq!(class_of(self.ty), class_of(ty));
        Self { ty, ..self }
    }
}

pub(crate) fn class_of(ty: Type) -> Class {
    match ty {
        Type::Pred => Class::Pred,
        Type::F16 | Type::Bf16 | Type::B16 | Type::E4m3x2 | Type::E5m2x2 => Class::B16,
        Type::F32 => Class::F32,
        Type::F64 => Class::F64,
        _ if ty.bits() == 64 => Class::B64,
        _ => Class::B32,
    }
}

/// The type that instructions on `ty` use: integers are at least 32 bits wide.
pub(crate) fn operation_type(ty: Type) -> Type {
    match ty {
        Type::U8 | Type::U16 | Type::B8 => Type::U32,
        Type::S8 | Type::S16 => Type::S32,
        _ => ty,
    }
}

/// The type for instructions that only move the bits of `ty`.
pub(crate) fn bits_type(ty: Type) -> Type {
    match class_of(ty) {
        Class::Pred => Type::Pred,
        Class::B16 => Type::B16,
        Class::B32 | Class::F32 => Type::B32,
        Class::B64 | Class::F64 => Type::B64,
    }
}
