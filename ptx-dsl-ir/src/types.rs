//! Types and state spaces.

use crate::modifier::{Modifier, Words, words};
use std::fmt;

words! {
    /// The type of an instruction, a register or a variable.
    Type {
        Pred = "pred",
        B8 = "b8", B16 = "b16", B32 = "b32", B64 = "b64",
        U8 = "u8", U16 = "u16", U32 = "u32", U64 = "u64",
        S8 = "s8", S16 = "s16", S32 = "s32", S64 = "s64",
        F16 = "f16", Bf16 = "bf16", F16x2 = "f16x2", Bf16x2 = "bf16x2",
        F32 = "f32", F64 = "f64", Tf32 = "tf32",
        E4m3x2 = "e4m3x2", E5m2x2 = "e5m2x2",
    }
}

impl Type {
    /// Its width; 1 for a predicate.
    #[inline]
    pub const fn bits(self) -> u32 {
        use Type::*;
        match self {
            Pred => 1,
            B8 | U8 | S8 => 8,
            B16 | U16 | S16 | F16 | Bf16 | E4m3x2 | E5m2x2 => 16,
            B32 | U32 | S32 | F16x2 | Bf16x2 | F32 | Tf32 => 32,
            B64 | U64 | S64 | F64 => 64,
        }
    }

    /// Its size in memory.
    #[inline]
    pub const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// Ones in its low [`bits`](Self::bits).
    #[inline]
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// Widens the low bits of `value` to 64: with the sign for a signed type, else with zeros.
    #[inline]
    pub const fn extend(self, value: u64) -> u64 {
        let spare = 64 - self.bits();
        if self.is_signed() {
            ((value << spare) as i64 >> spare) as u64
        } else {
            value & self.mask()
        }
    }

    /// Whether it is one of `b8` to `b64`.
    #[inline]
    pub const fn is_untyped(self) -> bool {
        matches!(self, Self::B8 | Self::B16 | Self::B32 | Self::B64)
    }

    /// Whether it is one of `u8` to `u64`.
    #[inline]
    pub const fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// Whether it is one of `s8` to `s64`.
    #[inline]
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::S8 | Self::S16 | Self::S32 | Self::S64)
    }

    /// Whether it is a signed or an unsigned integer.
    #[inline]
    pub const fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// Whether it is a float of any width, or a pair of them.
    #[inline]
    pub const fn is_float(self) -> bool {
        !(self.is_integer() || self.is_untyped() || matches!(self, Self::Pred))
    }

    /// The `b` type of this width.
    pub const fn untyped(bits: u32) -> Option<Self> {
        match bits {
            8 => Some(Self::B8),
            16 => Some(Self::B16),
            32 => Some(Self::B32),
            64 => Some(Self::B64),
            _ => None,
        }
    }

    /// The integer type of this width and signedness.
    pub const fn integer(bits: u32, signed: bool) -> Option<Self> {
        Some(match (bits, signed) {
            (8, false) => Self::U8,
            (16, false) => Self::U16,
            (32, false) => Self::U32,
            (64, false) => Self::U64,
            (8, true) => Self::S8,
            (16, true) => Self::S16,
            (32, true) => Self::S32,
            (64, true) => Self::S64,
            _ => return None,
        })
    }

    /// The type with which to declare a register for it: PTX has no `bf16` registers, for one.
    pub const fn register_type(self) -> Self {
        use Type::*;
        match self {
            F16 | Bf16 | E4m3x2 | E5m2x2 => B16,
            F16x2 | Bf16x2 | Tf32 => B32,
            other => other,
        }
    }
}

/// A state space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Space {
    /// No space is named: the address decides.
    Generic,
    /// `.global`
    Global,
    /// `.shared`, also spelled `.shared::cta`.
    Shared,
    /// `.shared::cluster`, which includes the block's own shared memory.
    SharedCluster,
    /// `.local`
    Local,
    /// `.const`
    Const,
    /// `.param`
    Param,
}

impl Space {
    /// Its spelling, without the dot. `generic` is never written in PTX.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Generic => "generic",
            Self::Global => "global",
            Self::Shared => "shared",
            Self::SharedCluster => "shared::cluster",
            Self::Local => "local",
            Self::Const => "const",
            Self::Param => "param",
        }
    }

    pub(crate) fn from_name(word: &str) -> Option<Self> {
        match word {
            "global" => Some(Self::Global),
            "shared" | "shared::cta" => Some(Self::Shared),
            "shared::cluster" => Some(Self::SharedCluster),
            "local" => Some(Self::Local),
            "const" => Some(Self::Const),
            "param" | "param::entry" | "param::func" => Some(Self::Param),
            _ => None,
        }
    }
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The table gives the spelling `shared::cta` where an instruction refuses the short one.
impl Modifier for Space {
    fn take(words: &mut Words<'_>, _: &str) -> Option<Self> {
        Some(words.take(Self::from_name).unwrap_or(Self::Generic))
    }

    fn write(self, f: &mut fmt::Formatter<'_>, spelling: &str) -> fmt::Result {
        match self {
            Self::Generic => Ok(()),
            Self::Shared if spelling == "shared::cta" => write!(f, ".{spelling}"),
            _ => write!(f, ".{self}"),
        }
    }

    fn values() -> Vec<Self> {
        use Space::*;
        vec![Generic, Global, Shared, SharedCluster, Local, Const, Param]
    }
}
