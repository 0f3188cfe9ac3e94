//! The types of scalars and of buffers' elements.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use half::{bf16, f16};

use super::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scalar {
    /// With its size in bytes.
    Unsigned(usize),
    Signed(usize),
    Float(usize),
    Bf16,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Number {
    Whole(i128),
    Real(f64),
}

pub const TYPES: &str = "u8 to u64, s8 to s64 (or i8 to i64), f16, bf16, f32 and f64";

impl FromStr for Scalar {
    type Err = String;

    fn from_str(name: &str) -> Result<Self> {
        let integers = [1, 2, 4, 8].map(|bytes| [Self::Unsigned(bytes), Self::Signed(bytes)]);
        let floats = [Self::Bf16, Self::Float(2), Self::Float(4), Self::Float(8)];
        let spelled = name.strip_prefix('i').map_or(name.to_owned(), |bits| format!("s{bits}"));
        let mut all = integers.into_iter().flatten().chain(floats);
        all.find(|ty| ty.to_string() == spelled)
            .ok_or_else(|| format!("there is no type `{name}`; the types are {TYPES}"))
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let family = match self {
            Self::Unsigned(_) => "u",
            Self::Signed(_) => "s",
            Self::Float(_) => "f",
            Self::Bf16 => "bf",
        };
        write!(f, "{family}{}", 8 * self.bytes())
    }
}

impl Scalar {
    pub const BYTE: Self = Self::Unsigned(1);

    pub fn bytes(self) -> usize {
        match self {
            Self::Unsigned(bytes) | Self::Signed(bytes) | Self::Float(bytes) => bytes,
            Self::Bf16 => 2,
        }
    }

    pub fn is_float(self) -> bool {
        self.range().is_none()
    }

    fn range(self) -> Option<RangeInclusive<i128>> {
        let count = 1i128 << (8 * self.bytes());
        match self {
            Self::Unsigned(_) => Some(0..=count - 1),
            Self::Signed(_) => Some(-count / 2..=count / 2 - 1),
            Self::Float(_) | Self::Bf16 => None,
        }
    }

    /// A number that this type can hold.
    pub(super) fn parse(self, text: &str) -> Result<Number> {
        if let Some(range) = self.range() {
            return whole(text, range).map(Number::Whole);
        }
        // By way of `f64`, an `f32` would be rounded twice.
        let real =
            if self == Self::Float(4) { text.parse::<f32>().map(f64::from) } else { text.parse() };
        let expected =
            || format!("expected a number, such as 0.5, -1e3, inf or nan, found `{text}`");
        let number = Number::Real(real.map_err(|_| expected())?);
        let is_infinite = self.decode(self.encode(number)).real().is_infinite();
        if is_infinite && !text.to_ascii_lowercase().contains("inf") {
            return Err(format!("{text} is too large for {self}"));
        }
        Ok(number)
    }

    /// The same number for this type. A float rounds it, and an integer must hold it exactly.
    pub(super) fn convert(self, number: Number) -> Result<Number> {
        let Some(range) = self.range() else { return Ok(number) };
        let is_whole = number.real().fract() == 0.0;
        let whole = Some(number.whole()).filter(|whole| is_whole && range.contains(whole));
        whole.map(Number::Whole).ok_or_else(|| format!("{self} cannot hold {}", number.real()))
    }

    /// Its bits are the lowest. An integer wraps.
    pub(super) fn encode(self, number: Number) -> u64 {
        match self {
            Self::Unsigned(_) | Self::Signed(_) => number.whole() as u64,
            Self::Bf16 => bf16::from_f64(number.real()).to_bits().into(),
            Self::Float(2) => f16::from_f64(number.real()).to_bits().into(),
            Self::Float(4) => (number.real() as f32).to_bits().into(),
            Self::Float(_) => number.real().to_bits(),
        }
    }

    fn decode(self, bits: u64) -> Number {
        let unused = 64 - 8 * self.bytes();
        match self {
            Self::Unsigned(_) => Number::Whole((bits << unused >> unused).into()),
            Self::Signed(_) => Number::Whole(((bits << unused).cast_signed() >> unused).into()),
            Self::Bf16 => Number::Real(bf16::from_bits(bits as u16).into()),
            Self::Float(2) => Number::Real(f16::from_bits(bits as u16).into()),
            Self::Float(4) => Number::Real(f32::from_bits(bits as u32).into()),
            Self::Float(_) => Number::Real(f64::from_bits(bits)),
        }
    }

    pub(super) fn append(self, number: Number, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(&self.encode(number).to_le_bytes()[..self.bytes()]);
    }

    /// Turns little-endian elements of this type into those of another.
    pub(super) fn convert_all(self, elements: Vec<u8>, to: Self) -> Result<Vec<u8>> {
        if self == to {
            return Ok(elements);
        }
        let mut converted = Vec::new();
        for element in elements.chunks(self.bytes()) {
            let bits = element.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
            to.append(to.convert(self.decode(bits))?, &mut converted);
        }
        Ok(converted)
    }
}

impl Number {
    pub fn real(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Real(real) => real,
        }
    }

    pub fn whole(self) -> i128 {
        match self {
            Self::Whole(whole) => whole,
            Self::Real(real) => real as i128,
        }
    }
}

/// Decimal, or hexadecimal after `0x`.
pub fn whole(text: &str, range: RangeInclusive<i128>) -> Result<i128> {
    let parsed = match text.strip_prefix("0x") {
        Some(digits) => i128::from_str_radix(digits, 16),
        None => text.parse(),
    };
    parsed.ok().filter(|number| range.contains(number)).ok_or_else(|| {
        let (least, most) = range.into_inner();
        format!("expected a whole number from {least} to {most}, found `{text}`")
    })
}

pub fn count(text: &str) -> Result<u64> {
    whole(text, 0..=u64::MAX.into()).map(|number| number as u64)
}

/// Such as `64x128`, outermost first.
pub fn extents(text: &str) -> Result<Vec<u64>> {
    if text.starts_with("0x") {
        return count(text).map(|only| vec![only]);
    }
    let extents = text.split('x').map(|extent| extent.parse().ok()).collect::<Option<_>>();
    extents.ok_or_else(|| format!("expected a size, such as 1024 or 64x128, found `{text}`"))
}
