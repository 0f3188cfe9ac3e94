//! The shapes and types of `mma` and `wgmma`.

use super::Fragment;
use crate::Type;
use crate::modifier::{Modifier, Words, words};
use std::fmt;

words! {
    /// The type of the elements of A or B.
    Factor {
        F16 = "f16", Bf16 = "bf16", Tf32 = "tf32", F64 = "f64",
        E4m3 = "e4m3", E5m2 = "e5m2", S8 = "s8", U8 = "u8",
    }

    /// How many matrices of 8 by 8 an `ldmatrix` or `stmatrix` moves.
    Matrices { X1 = "x1", X2 = "x2", X4 = "x4" }
}

impl Factor {
    /// The size of an element.
    pub const fn bytes(self) -> u32 {
        match self {
            Self::E4m3 | Self::E5m2 | Self::S8 | Self::U8 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::Tf32 => 4,
            Self::F64 => 8,
        }
    }

    /// Whether it is `s8` or `u8`.
    pub const fn is_integer(self) -> bool {
        matches!(self, Self::S8 | Self::U8)
    }

    /// Whether it is `e4m3` or `e5m2`.
    pub const fn is_fp8(self) -> bool {
        matches!(self, Self::E4m3 | Self::E5m2)
    }

    /// The types in which its products can be summed.
    const fn accumulators(self) -> &'static [Type] {
        match self {
            Self::F16 | Self::E4m3 | Self::E5m2 => &[Type::F32, Type::F16],
            Self::Bf16 | Self::Tf32 => &[Type::F32],
            Self::F64 => &[Type::F64],
            Self::S8 | Self::U8 => &[Type::S32],
        }
    }

    fn goes_with(self, other: Self) -> bool {
        self == other
            || (self.is_fp8() && other.is_fp8())
            || (self.is_integer() && other.is_integer())
    }

    /// Its `mma` shapes, as (M, K). N is always 8.
    const fn warp_shapes(self) -> &'static [(u8, u8)] {
        match self {
            Self::F16 | Self::Bf16 => &[(16, 8), (16, 16)],
            Self::Tf32 => &[(16, 4), (16, 8)],
            Self::F64 => &[(8, 4), (16, 4), (16, 8), (16, 16)],
            Self::E4m3 | Self::E5m2 => &[(16, 16), (16, 32)],
            Self::S8 | Self::U8 => &[(8, 16), (16, 16), (16, 32)],
        }
    }
}

impl Matrices {
    /// The modifier for this many matrices, if that is 1, 2 or 4.
    pub fn new(count: usize) -> Option<Self> {
        Self::values().into_iter().find(|each| usize::from(each.count()) == count)
    }

    /// The number of matrices, which is also the number of registers.
    pub const fn count(self) -> u8 {
        1 << self as u8
    }
}

/// The shape and types of `D = A * B + C`, where A is M by K and B is K by N.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    /// The rows of A and D: 8 or 16 for a warp, and 64 for a warpgroup.
    pub m: u8,
    /// The columns of B and D.
    pub n: u16,
    /// The length of each sum.
    pub k: u8,
    /// The type of C and D: `F16`, `F32`, `F64` or `S32`.
    pub d: Type,
    /// The type of A.
    pub a: Factor,
    /// The type of B.
    pub b: Factor,
}

impl Product {
    /// The `wgmma` with this N and these types. Its K is 32 bytes of A.
    pub const fn warpgroup(n: u16, d: Type, a: Factor, b: Factor) -> Self {
        Self { m: 64, n, k: (32 / a.bytes()) as u8, d, a, b }
    }

    /// Where the threads hold A, with a row for each M and a column for each K.
    pub const fn a_fragment(self) -> Fragment {
        Fragment::factor(self.m as u32, self.k as u32, self.a)
    }

    /// Where the lanes of an `mma` hold B, with a row for each N and a column for each K.
    pub const fn b_fragment(self) -> Fragment {
        Fragment::factor(self.n as u32, self.k as u32, self.b)
    }

    /// Where the threads hold C and D.
    pub const fn d_fragment(self) -> Fragment {
        Fragment::accumulator(self.m as u32, self.n as u32, self.d)
    }

    /// Whether a `wgmma` of it has operands that negate A and B.
    pub const fn has_signs(self) -> bool {
        !self.a.is_integer()
    }

    /// Whether a `wgmma` of it has operands that transpose matrices in shared memory.
    pub const fn has_transposes(self) -> bool {
        self.a.bytes() == 2
    }

    pub(crate) fn types_agree(self) -> bool {
        self.a.goes_with(self.b) && self.a.accumulators().contains(&self.d)
    }

    pub(crate) fn is_for_warp(self) -> bool {
        self.n == 8 && self.a.warp_shapes().contains(&(self.m, self.k))
    }

    pub(crate) fn is_for_warpgroup(self) -> bool {
        let step = if self.a.is_integer() && self.n > 32 { 16 } else { 8 };
        self == Self::warpgroup(self.n, self.d, self.a, self.b)
            && self.a != Factor::F64
            && (8..=256).contains(&self.n)
            && self.n.is_multiple_of(step)
    }
}

fn shape(word: &str) -> Option<(u8, u16, u8)> {
    let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
    let (n, k) = rest.split_once('k')?;
    Some((m.parse().ok()?, n.parse().ok()?, k.parse().ok()?))
}

/// How the table asks for the spelling of `mma`, which has layouts and names the type of C.
const WITH_LAYOUTS: &str = "row.col";

impl Modifier for Product {
    fn take(words: &mut Words<'_>, spelling: &str) -> Option<Self> {
        let (m, n, k) = words.take(shape)?;
        let d = words.take(Type::from_name)?;
        let (a, b) = (words.take(Factor::from_name)?, words.take(Factor::from_name)?);
        if spelling == WITH_LAYOUTS {
            let mut layout = || words.take(|word| ["row", "col"].iter().position(|&it| it == word));
            // Volta's m8n8k4 of halves is another instruction, with other fragments.
            let is_modern = [layout()?, layout()?] == [0, 1] && (m, a) != (8, Factor::F16);
            words.take_all(d.name()).filter(|()| is_modern)?;
        }
        Some(Self { m, n, k, d, a, b })
    }

    fn write(self, f: &mut fmt::Formatter<'_>, spelling: &str) -> fmt::Result {
        let Self { m, n, k, d, a, b } = self;
        match spelling {
            WITH_LAYOUTS => write!(f, ".m{m}n{n}k{k}.{WITH_LAYOUTS}.{d}.{a}.{b}.{d}"),
            _ => write!(f, ".m{m}n{n}k{k}.{d}.{a}.{b}"),
        }
    }

    /// Only those that some instruction has, since all combinations would be millions.
    fn values() -> Vec<Self> {
        let mut all = Vec::new();
        for a in Factor::values() {
            for b in Factor::values().into_iter().filter(|&b| a.goes_with(b)) {
                for &d in a.accumulators() {
                    all.extend(a.warp_shapes().iter().map(|&(m, k)| Self { m, n: 8, k, d, a, b }));
                    let wide = (8..=256).step_by(8).map(|n| Self::warpgroup(n, d, a, b));
                    all.extend(wide.filter(|product| product.is_for_warpgroup()));
                }
            }
        }
        all
    }
}
