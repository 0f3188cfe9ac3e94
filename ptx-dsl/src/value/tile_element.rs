//! The types that register tiles hold and tensor cores multiply.

use crate::stage::builder::with;
use crate::stage::carry::{Leaf, Restore, Saved};
use crate::stage::raw::Raw;
use crate::{Bf16x2, E4m3, E5m2, Element, F16x2, Registers, Slice, Staged, Val, device};
use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};
use ptx_dsl_ir::{Op, Round, Type};

/// An `f32` that tensor cores multiply with a fraction of 10 bits. They ignore the other 13.
#[device]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Tf32(pub f32);

impl Tf32 {
    /// In device code, the nearest value; a tie goes away from zero. PTX: `cvt.rna.tf32.f32`.
    #[track_caller]
    pub fn nearest(value: Val<f32>) -> Staged<Self> {
        let op = Op::cvt_rounding(Some(Round::Rna), Type::Tf32, Type::F32);
        Tf32Staged(Val::<u32>::compute(op, &[value.raw()]).reinterpret())
    }
}

/// The one scalar that the value consists of.
pub(crate) fn scalar_of<T: Element>(value: &T) -> Raw {
    let mut saved = Saved::default();
    value.save(&mut saved);
    match saved.0[..] {
        [Leaf::Value(raw)] => raw,
        _ => unreachable!("a tile's elements and words are scalars"),
    }
}

/// The value with the bits of `raw`.
pub(crate) fn from_scalar<T: Element>(raw: Raw) -> T {
    let mut value = T::undefined();
    let ty = scalar_of(&value).ty;
    Restore::apply(&[Leaf::Value(retyped(raw, ty))], &mut value);
    value
}

/// The same bits as another type.
pub(crate) fn retyped(raw: Raw, ty: Type) -> Raw {
    if raw.ty == ty { raw } else { with(|builder| builder.reinterpret(raw, ty)) }
}

pub trait Sealed {}

/// A type that a [`RegisterTile`](crate::RegisterTile) can hold: any float, [`Tf32`], `i32`, `u32`,
/// `i8` or `u8`.
#[diagnostic::on_unimplemented(
    message = "a register tile cannot hold `{Self}`",
    note = "it holds floats, `Tf32`, `i32`, `u32`, `i8` and `u8`"
)]
pub trait TileElement: Element + Default + Sealed {
    /// What one register holds: `Bf16x2` for `bf16`, `u32` for four 8-bit values, `f32` for `f32`.
    type Word: Element;
    /// How many elements a register holds.
    const PER_WORD: usize;
    /// How many adjacent elements of a row a thread holds.
    const RUN: usize;

    /// The registers that hold these elements, the first in the lowest bits.
    #[track_caller]
    fn pack(elements: &Slice<Self>) -> Registers<Self::Word> {
        let word = |parts: &[Self]| {
            let parts: Vec<Raw> = parts.iter().map(scalar_of).collect();
            from_scalar(if let [only] = parts[..] { only } else { with(|it| it.pack(&parts)) })
        };
        elements.variables("elements to pack").chunks_exact(Self::PER_WORD).map(word).collect()
    }

    /// The elements that these registers hold.
    #[track_caller]
    fn unpack(words: &Slice<Self::Word>) -> Registers<Self> {
        let types = vec![scalar_of(&Self::undefined()).ty; Self::PER_WORD];
        let parts = |word: Raw| match Self::PER_WORD {
            1 => vec![word],
            _ => with(|builder| builder.unpack(word, &types)),
        };
        let words = words.variables("words to unpack");
        words.iter().map(scalar_of).flat_map(parts).map(from_scalar).collect()
    }
}

/// A type that tensor cores multiply: `f16`, `bf16`, [`Tf32`], `f64`, `E4m3`, `E5m2`, `i8` or `u8`.
#[diagnostic::on_unimplemented(
    message = "tensor cores do not multiply `{Self}`",
    note = "they multiply `f16`, `bf16`, `Tf32`, `f64`, `E4m3`, `E5m2`, `i8` and `u8`: convert with `cast` or `Tf32::nearest`"
)]
pub trait Factor: TileElement {
    #[doc(hidden)]
    const FACTOR: ptx_dsl_ir::Factor;
}

/// A type in which tensor cores sum products: `f32`; `f16` for `f16` and 8-bit floats; `i32` for
/// integers; `f64` for `f64`.
#[diagnostic::on_unimplemented(
    message = "tensor cores do not sum in `{Self}`",
    note = "they sum in `f32`, `f16`, `i32` and `f64`"
)]
pub trait Sum: TileElement {
    #[doc(hidden)]
    const SUM: Type;
}

macro_rules! elements {
    ($($element:ty: $per_word:literal in $word:ty, runs of $run:literal
       $(, factor $factor:ident)? $(, sum $sum:ident)?;)*) => {$(
        impl Sealed for $element {}

        #[diagnostic::do_not_recommend]
        impl TileElement for $element {
            type Word = Val<$word>;
            const PER_WORD: usize = $per_word;
            const RUN: usize = $run;
        }

        $(#[diagnostic::do_not_recommend]
        impl Factor for $element {
            const FACTOR: ptx_dsl_ir::Factor = ptx_dsl_ir::Factor::$factor;
        })?

        $(#[diagnostic::do_not_recommend]
        impl Sum for $element {
            const SUM: Type = Type::$sum;
        })?
    )*};
}

// An `f64` factor has runs of one in hardware. Runs of two only reorder the terms of each sum.
elements! {
    Val<f16>: 2 in F16x2, runs of 2, factor F16, sum F16;
    Val<bf16>: 2 in Bf16x2, runs of 2, factor Bf16;
    Val<E4m3>: 4 in u32, runs of 4, factor E4m3;
    Val<E5m2>: 4 in u32, runs of 4, factor E5m2;
    Val<i8>: 4 in u32, runs of 4, factor S8;
    Val<u8>: 4 in u32, runs of 4, factor U8;
    Tf32Staged: 1 in u32, runs of 1, factor Tf32;
    Val<f64>: 1 in f64, runs of 2, factor F64, sum F64;
    Val<f32>: 1 in f32, runs of 2, sum F32;
    Val<i32>: 1 in i32, runs of 2, sum S32;
    Val<u32>: 1 in u32, runs of 2;
}
