//! The instruction table.
//!
//! A row reads `Variant "mnemonic" { field: Type, ... } => form;`. The fields are the modifiers in
//! the order in which they are printed. `= "word"` spells a flag whose name is not its word, and
//! `=> "words"` puts fixed words after a field. The expression gives the [`Form`], with the fields
//! in scope. Rows with the same spelling are told apart by their operands.
//!
//! Each family is a macro that adds its rows and hands them to the next, so that they end up in one
//! enum.

mod arithmetic;
mod asynchronous;
mod cache;
mod cluster;
mod convert;
mod intrinsics;
mod logic;
mod matrix;
mod memory;
mod packed;
mod plain;
mod tensor;
mod threads;
mod wmma;

use crate::form::{CLUSTERS, When, ptx};
use crate::modifier::{Modifier, Words};
use crate::*;
use Space::{Generic, Global, Shared, SharedCluster};
use Target::{Sm75, Sm80, Sm89, Sm90};
use Type::*;
use arithmetic::*;
use asynchronous::*;
use cache::*;
use cluster::*;
use convert::*;
use intrinsics::*;
use logic::*;
use matrix::*;
use memory::*;
use packed::*;
use std::fmt;
use tensor::*;
use threads::*;
use wmma::*;

const fn dst(ty: Type) -> Slot {
    Slot::new(Role::Destination, Shape::Scalar, ty)
}

const fn src(ty: Type) -> Slot {
    Slot::new(Role::Source, Shape::Scalar, ty)
}

const fn address(space: Space) -> Slot {
    src(U64).shaped(Shape::Address(space))
}

fn form<const N: usize>(operands: [Slot; N]) -> Form {
    Form::new(&operands)
}

fn unary(ty: Type) -> Form {
    form([dst(ty), src(ty)])
}

fn binary(ty: Type) -> Form {
    form([dst(ty), src(ty), src(ty)])
}

fn ternary(ty: Type) -> Form {
    form([dst(ty), src(ty), src(ty), src(ty)])
}

macro_rules! spelling {
    ($field:ident) => {
        stringify!($field)
    };
    ($field:ident $word:literal) => {
        $word
    };
}

/// Runs `$body` for every combination of values of the fields.
macro_rules! for_each_combination {
    ([] $body:expr) => { $body };
    ([$field:ident: $ty:ty, $($rest:tt)*] $body:expr) => {
        for $field in <$ty>::values() {
            for_each_combination!([$($rest)*] $body)
        }
    };
}

macro_rules! define {
    ([] $(
        $(#[$doc:meta])*
        $name:ident $mnemonic:literal
        $({ $($field:ident: $ty:ty $(= $word:literal)? $(=> $fixed:literal)?),* $(,)? })?
        => $form:expr;
    )*) => {
        /// An instruction with its modifiers. `Display` gives its opcode, such as `add.rn.f32`.
        ///
        /// Not every combination of fields exists in PTX: see [`Form::illegal`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op {$(
            #[doc = concat!("`", $mnemonic, "`:")]
            $(#[$doc])*
            $name $({$(
                #[doc = concat!("The `", spelling!($field $($word)?), "` modifier.")]
                $field: $ty,
            )*})?,
        )*}

        impl Op {
            /// Its operands, legality, availability and effects. Does not allocate.
            #[allow(unused_variables, reason = "some modifiers have no bearing on the form")]
            pub fn form(self) -> Form {
                match self {
                    $(Self::$name $({ $($field),* })? => $form,)*
                }
            }

            /// The start of its opcode, such as `cp.async.bulk`.
            pub const fn mnemonic(self) -> &'static str {
                match self {
                    $(Self::$name { .. } => $mnemonic,)*
                }
            }

            /// Every legal instruction of the table, in a fixed order. Meant for test suites.
            pub fn all() -> Vec<Self> {
                let mut all = Vec::new();
                let mut keep = |op: Self| all.extend(op.form().illegal.is_none().then_some(op));
                $(for_each_combination!(
                    [$($($field: $ty,)*)?] keep(Self::$name $({ $($field),* })?)
                );)*
                all
            }

            /// The rows that `opcode` spells, legal or not, with its modifiers in any order.
            pub fn spelled(opcode: &str) -> Vec<Self> {
                type Row = fn(&mut Words<'_>) -> Option<Op>;
                const ROWS: &[(&str, Row)] = &[$(($mnemonic, |words| {
                    words.take_all($mnemonic)?;
                    $($(
                        let $field = <$ty as Modifier>::take(words, spelling!($field $($word)?))?;
                        $(words.take_all($fixed)?;)?
                    )*)?
                    words.is_empty().then_some(Op::$name $({ $($field),* })?)
                })),*];
                let (root, words) = (opcode.split('.').next(), Words::new(opcode));
                let rows = ROWS.iter().filter(|row| row.0.split('.').next() == root);
                rows.filter_map(|row| row.1(&mut words.clone())).collect()
            }
        }

        impl fmt::Display for Op {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.mnemonic())?;
                match *self {$(
                    Self::$name $({ $($field),* })? => {$($(
                        $field.write(f, spelling!($field $($word)?))?;
                        $(f.write_str(concat!(".", $fixed))?;)?
                    )*)?}
                )*}
                Ok(())
            }
        }
    };
}

arithmetic_rows!([
    logic_rows
    intrinsic_rows
    convert_rows
    memory_rows
    packed_rows
    thread_rows
    asynchronous_rows
    tensor_rows
    cache_rows
    cluster_rows
    wmma_rows
    matrix_rows define
]);
