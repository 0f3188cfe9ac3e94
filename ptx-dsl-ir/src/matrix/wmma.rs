//! The shapes, types and fragments of `wmma`, which CUDA C++ offers as `nvcuda::wmma`.

use super::{Factor, Product};
use crate::Type;
use crate::modifier::{Modifier, Words, words};
use std::fmt;

words! {
    /// The extents of a `wmma` product.
    WmmaShape {
        Square = "m16n16k16", Wide = "m8n32k16", Tall = "m32n8k16",
        OfTf32 = "m16n16k8", OfF64 = "m8n8k4",
    }

    /// Which matrix of `D = A * B + C` is meant. D is held as C is.
    WmmaMatrix { A = "a", B = "b", C = "c" }

    /// The type of a `wmma` matrix's elements.
    WmmaElement {
        F16 = "f16", Bf16 = "bf16", Tf32 = "tf32", F32 = "f32", F64 = "f64",
        S8 = "s8", U8 = "u8", S32 = "s32",
    }
}

impl WmmaShape {
    /// M, N and K.
    pub const fn extents(self) -> [u8; 3] {
        [[16, 16, 16], [8, 32, 16], [32, 8, 16], [16, 16, 8], [8, 8, 4]][self as usize]
    }
}

impl WmmaElement {
    /// The size of an element.
    pub const fn bytes(self) -> u32 {
        match self {
            Self::S8 | Self::U8 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::Tf32 | Self::F32 | Self::S32 => 4,
            Self::F64 => 8,
        }
    }
}

/// How a warp holds one matrix of a `wmma`. PTX leaves that open, and this follows `mma`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WmmaFragment {
    /// The shape of the product.
    pub shape: WmmaShape,
    /// Which of its matrices it is.
    pub matrix: WmmaMatrix,
    /// The type of its elements.
    pub ty: WmmaElement,
}

impl WmmaFragment {
    /// How many lines it has, and their length. A line is a column of B, and otherwise a row.
    pub const fn extents(self) -> [u32; 2] {
        let [m, n, k] = self.shape.extents();
        match self.matrix {
            WmmaMatrix::A => [m as u32, k as u32],
            WmmaMatrix::B => [n as u32, k as u32],
            WmmaMatrix::C => [m as u32, n as u32],
        }
    }

    /// How many different elements each lane holds.
    pub const fn elements(self) -> u32 {
        self.extents()[0] * self.extents()[1] / 32
    }

    /// How many elements share a register.
    pub const fn per_register(self) -> u32 {
        4u32.div_ceil(self.ty.bytes())
    }

    /// How many registers each lane holds it in. Factors of `f16` repeat to fill eight.
    pub const fn registers(self) -> u32 {
        match (self.matrix, self.ty) {
            (WmmaMatrix::A | WmmaMatrix::B, WmmaElement::F16) => 8,
            _ => self.elements() / self.per_register(),
        }
    }

    /// The line of a lane's element, and its place in that line.
    pub const fn position(self, lane: u32, element: u32) -> (u32, u32) {
        let length = if let WmmaMatrix::C = self.matrix { 2 } else { self.per_register() };
        let (run, bands) = (element / length, self.extents()[0] / 8);
        (lane / 4 + 8 * (run % bands), length * (lane % 4 + 4 * (run / bands)) + element % length)
    }

    pub(crate) fn exists(self) -> bool {
        WmmaProduct::values().iter().any(|product| product.fragment(self.matrix) == self)
    }
}

/// The shape and types of a `wmma.mma` whose C and D have one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WmmaProduct {
    shape: WmmaShape,
    factors: Factor,
    sums: Type,
}

impl WmmaProduct {
    /// What it computes.
    pub const fn product(self) -> Product {
        let [m, n, k] = self.shape.extents();
        Product { m, n: n as u16, k, d: self.sums, a: self.factors, b: self.factors }
    }

    /// How one of its matrices is held.
    pub fn fragment(self, matrix: WmmaMatrix) -> WmmaFragment {
        let name = if matrix == WmmaMatrix::C { self.sums.name() } else { self.factors.name() };
        let ty = WmmaElement::from_name(name).expect("only `values` makes a product");
        WmmaFragment { shape: self.shape, matrix, ty }
    }

    /// Factors of `f16` are not named.
    fn spelling(self) -> String {
        match self {
            Self { shape, factors: Factor::F16, sums } => format!("{shape}.{sums}.{sums}"),
            Self { shape, factors, sums } => format!("{shape}.{sums}.{factors}.{factors}.{sums}"),
        }
    }
}

impl Modifier for WmmaProduct {
    fn take(words: &mut Words<'_>, _: &str) -> Option<Self> {
        // The products of `f16` come last, since their words are among those of others.
        Self::values().into_iter().find(|product| {
            let mut rest = words.clone();
            rest.take_all(&product.spelling()).map(|()| *words = rest).is_some()
        })
    }

    fn write(self, f: &mut fmt::Formatter<'_>, _: &str) -> fmt::Result {
        write!(f, ".{}", self.spelling())
    }

    fn values() -> Vec<Self> {
        use WmmaShape::*;
        let usual = &[Square, Wide, Tall][..];
        let kinds = [
            (Factor::F64, Type::F64, &[OfF64][..]),
            (Factor::Tf32, Type::F32, &[OfTf32]),
            (Factor::Bf16, Type::F32, usual),
            (Factor::S8, Type::S32, usual),
            (Factor::U8, Type::S32, usual),
            (Factor::F16, Type::F32, usual),
            (Factor::F16, Type::F16, usual),
        ];
        let of_kind = |(factors, sums, shapes): (_, _, &'static [WmmaShape])| {
            shapes.iter().map(move |&shape| Self { shape, factors, sums })
        };
        kinds.into_iter().flat_map(of_kind).collect()
    }
}
