//! The 8-bit floats, which are for storage: they convert and compare, but have no arithmetic.

use super::cast::Cast;
use super::math::uncontracted;
use super::packed::narrowing;
use super::scalar::{Plain, scalar};
use crate::stage::builder::with;
use crate::stage::raw::Raw;
use crate::{Val, lit, target};
use bytemuck::{Pod, Zeroable};
use half::f16;
use ptx_dsl_ir::{Op, Round, Type};
use std::{cmp, fmt};

/// Compiles conversions both for the host, and for targets that have no instruction for them.
macro_rules! on_host_and_device {
    ($($item:item)*) => {
        mod host {
            use half::f16;
            $($item)*
        }

        mod staged {
            use half::f16;
            $(#[crate::device] $item)*
        }
    };
}

on_host_and_device! {
    pub fn encode(x: f32, fraction: u32, greatest: u32) -> u8 {
        let (bias, dropped) = ((64 >> fraction) - 1, 23 - fraction);
        let magnitude = x.to_bits() & 0x7FFF_FFFF;
        let code = if magnitude < (128 - bias) << 23 {
            // The sum's last place is the step between subnormals, so the addition rounds.
            let rounder = (128 - bias + dropped) << 23;
            (f32::from_bits(magnitude) + f32::from_bits(rounder)).to_bits() - rounder
        } else {
            let rounded = magnitude + ((1 << (dropped - 1)) - 1) + ((magnitude >> dropped) & 1);
            ((rounded >> dropped) - ((127 - bias) << fraction)).min(greatest)
        };
        if x.is_nan() { 0x7F } else { (code | ((x.to_bits() >> 24) & 0x80)) as u8 }
    }

    pub fn decode(bits: u8, fraction: u32) -> f16 {
        let bits = bits as u16;
        if fraction == 2 {
            f16::from_bits(bits << 8)
        } else if bits & 0x7F == 0x7F {
            f16::NAN
        } else {
            f16::from_bits(((bits & 0x80) << 8) | ((bits & 0x7F) << 7)) * f16::from_f32(256.0)
        }
    }
}

/// How an 8-bit float uses its bits.
#[derive(Clone, Copy)]
pub struct Format {
    /// How many bits the fraction has.
    fraction: u32,
    /// The bits of the greatest finite value.
    greatest: u8,
    /// The hardware converts two at a time.
    pair: Type,
}

impl Format {
    /// What PTX calls one lane of its pair.
    pub(crate) fn name(self) -> &'static str {
        if self.pair == Type::E4m3x2 { "e4m3" } else { "e5m2" }
    }

    /// The nearest finite value to an `f32`.
    #[track_caller]
    pub(crate) fn encode(self, single: Raw) -> Raw {
        if !target().has_fp8() {
            let (x, greatest) = (Val::from_raw(single), lit(self.greatest.into()));
            return uncontracted(|| staged::encode(x, lit(self.fraction), greatest)).raw();
        }
        let pair = self.encode_pair([single, lit(0f32).raw()], false);
        with(|builder| builder.reinterpret(pair, Type::U32))
    }

    /// Two of them in 16 bits, on a target that has the instruction.
    #[track_caller]
    pub(crate) fn encode_pair(self, [low, high]: [Raw; 2], relu: bool) -> Raw {
        with(|builder| builder.op(narrowing(self.pair, true, relu), self.pair, &[high, low]))
    }

    /// The two in the low 16 bits as an `f16x2`, on a target that has the instruction.
    #[track_caller]
    pub(crate) fn decode_pair(self, bits: Raw) -> Raw {
        with(|builder| {
            let pair = builder.reinterpret(bits, self.pair);
            let op = Op::cvt_rounding(Some(Round::Rn), Type::F16x2, self.pair);
            builder.op(op, Type::F16x2, &[pair])
        })
    }

    /// The same number as an `f16`.
    #[track_caller]
    pub(crate) fn decode(self, bits: Raw) -> Raw {
        if !target().has_fp8() {
            return uncontracted(|| staged::decode(Val::from_raw(bits), lit(self.fraction))).raw();
        }
        let halves = self.decode_pair(bits);
        with(|builder| builder.lanes(halves)[0])
    }
}

macro_rules! fp8 {
    ($(#[$doc:meta])* $name:ident, fraction: $fraction:literal, greatest: $greatest:literal, $pair:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, Pod, Zeroable)]
        #[repr(transparent)]
        pub struct $name(u8);

        scalar!($name, B8, |bits| Self(bits as u8), Format {
            fraction: $fraction,
            greatest: $greatest,
            pair: Type::$pair,
        });
        impl Plain for $name {}

        impl $name {
            /// 0
            pub const ZERO: Self = Self(0);
            /// 1
            pub const ONE: Self = Self(0x40 - (1 << $fraction));
            /// The greatest finite value.
            pub const MAX: Self = Self($greatest);
            /// The least finite value.
            pub const MIN: Self = Self($greatest | 0x80);
            /// Not a number.
            pub const NAN: Self = Self(0x7F);

            /// The float with these bits.
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits)
            }

            /// Its bits.
            pub const fn to_bits(self) -> u8 {
                self.0
            }

            /// The nearest finite value, or the even one of two. Infinity gives `MAX`, and NaN `NAN`.
            pub fn from_f32(value: f32) -> Self {
                Self(host::encode(value, $fraction, $greatest))
            }

            /// The same number as an `f16`.
            pub fn to_f16(self) -> f16 {
                host::decode(self.0, $fraction)
            }

            /// The same number as an `f32`.
            pub fn to_f32(self) -> f32 {
                self.to_f16().into()
            }
        }

        /// The host's functions, in device code.
        impl Val<$name> {
            /// The float with these bits.
            pub fn from_bits(bits: Val<u8>) -> Self {
                Self::from_raw(bits.raw())
            }

            /// Its bits.
            pub fn to_bits(self) -> Val<u8> {
                Val::from_raw(self.raw())
            }

            /// The nearest finite value. PTX: `cvt.rn.satfinite`, or integer code before sm_89.
            #[track_caller]
            pub fn from_f32(value: Val<f32>) -> Self {
                value.cast_to()
            }

            /// The same number as an `f16`. PTX: `cvt.rn.f16x2`, or integer code before sm_89.
            #[track_caller]
            pub fn to_f16(self) -> Val<f16> {
                self.cast_to()
            }

            /// The same number as an `f32`. PTX: that of `to_f16`, and `cvt.f32.f16`.
            #[track_caller]
            pub fn to_f32(self) -> Val<f32> {
                self.cast_to()
            }
        }

        fp8!($name => f16, f32, f64);

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.to_f16() == other.to_f16()
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<cmp::Ordering> {
                self.to_f16().partial_cmp(&other.to_f16())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.to_f32(), f)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.to_f32(), f)
            }
        }
    };
    ($name:ident => $($wider:ty),*) => {$(
        impl From<$name> for $wider {
            fn from(value: $name) -> Self {
                value.to_f16().into()
            }
        }
    )*};
}

fp8! {
    /// A float with 4 bits of exponent and 3 of fraction. It reaches 448, and has no infinity.
    E4m3, fraction: 3, greatest: 0x7E, E4m3x2
}

fp8! {
    /// A float with 5 bits of exponent and 2 of fraction: the upper byte of an `f16`. It reaches 57,344.
    E5m2, fraction: 2, greatest: 0x7B, E5m2x2
}
