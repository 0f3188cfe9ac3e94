//! Inputs of every type: the edges, and random values that favour what is hard to get right.

use ptx_dsl_ir::Type::{self, *};
use rand::Rng;
use rand::rngs::SmallRng;

/// The widths of the exponent and of the fraction in each element of a float type.
#[derive(Clone, Copy)]
pub struct Format(u32, u32);

impl Format {
    pub fn of(ty: Type) -> Option<Self> {
        Some(match ty {
            E4m3x2 => Self(4, 3),
            E5m2x2 => Self(5, 2),
            F16 | F16x2 => Self(5, 10),
            Bf16 | Bf16x2 => Self(8, 7),
            F32 | Tf32 => Self(8, 23),
            F64 => Self(11, 52),
            _ => return None,
        })
    }

    pub fn bits(self) -> u32 {
        1 + self.0 + self.1
    }

    fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    fn bias(self) -> i64 {
        (1 << (self.0 - 1)) - 1
    }

    /// The bits of two to a power, clamped to zero and infinity.
    fn power(self, exponent: i64) -> u64 {
        ((exponent + self.bias()).clamp(0, 2 * self.bias() + 1) as u64) << self.1
    }

    /// Element `index` of a value.
    pub fn element(self, bits: u64, index: u32) -> u64 {
        bits >> (index * self.bits()) & (self.sign() | (self.sign() - 1))
    }

    pub fn least_normal(self) -> f64 {
        self.decode(1 << self.1)
    }

    /// The distance from a magnitude to the next float.
    pub fn ulp(self, value: f64) -> f64 {
        let binade = f64::from_bits(value.abs().to_bits() >> 52 << 52);
        binade.max(self.least_normal()) / (1u64 << self.1) as f64
    }

    pub fn decode(self, bits: u64) -> f64 {
        let half = |bits: u64| half::f16::from_bits(bits as u16).to_f64();
        match self {
            Self(11, _) => f64::from_bits(bits),
            Self(8, fraction) => f32::from_bits((bits as u32) << (23 - fraction)).into(),
            Self(5, fraction) => half(bits << (10 - fraction)),
            _ if bits & 0x7f == 0x7f => f64::NAN,
            _ => half((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256.0,
        }
    }

    fn edges(self) -> Vec<u64> {
        let (half, infinity) = (1 << (self.1 - 1), self.power(2000));
        let mut all = vec![0, 1, half, self.power(0) + half, self.power(1) + half / 2];
        all.extend([infinity + half, self.sign() - 1]);
        // Where other floats and integers end, and where this format does.
        let limits = [-149, -126, -24, -14, -1, 0, 7, 8, 15, 16, 31, 32, 63, 64, 128, 2000];
        for exponent in limits.into_iter().chain([1 - self.bias(), self.bias() - 1]) {
            let power = self.power(exponent);
            all.extend([power.saturating_sub(1), power, power + 1]);
        }
        all.iter().flat_map(|&bits| [bits, bits | self.sign()]).collect()
    }

    fn random(self, rng: &mut SmallRng) -> u64 {
        let bias = self.bias();
        let exponent = match rng.random_range(0..8) {
            0 => rng.random_range(-bias..=bias + 1),
            1 => rng.random_range(-bias..3 - bias),
            2 => rng.random_range(bias - 2..=bias),
            3 => rng.random_range(-152..-120),
            4 => rng.random_range(-28..66),
            5 => rng.random_range(-12..18),
            _ => rng.random_range(-3..4),
        };
        // Just below a power of two, rounding carries into the exponent.
        let leading =
            if rng.random_ratio(1, 8) { u64::MAX << rng.random_range(0..self.1) } else { 0 };
        let fraction = (near_a_tie(rng, self.1) | leading) & ((1 << self.1) - 1);
        rng.random::<u64>() & self.sign() | self.power(exponent) | fraction
    }
}

/// Random bits that, half of the time, end in a run of zeros or of ones.
fn near_a_tie(rng: &mut SmallRng, width: u32) -> u64 {
    let (bits, run) = (rng.random::<u64>(), rng.random_range(0..width));
    match rng.random_range(0..8) {
        0 | 1 => bits >> run << run,
        2 => (bits >> run << run).wrapping_sub(1),
        3 => bits >> run << run | 1,
        _ => bits,
    }
}

/// The values of a type at which something changes.
pub fn edges(ty: Type) -> Vec<u64> {
    let mut all: Vec<u64> = match Format::of(ty) {
        Some(format) if format.bits() == ty.bits() => format.edges(),
        Some(format) => {
            let edges = format.edges();
            let other = |index: usize| edges[(index * 37 + 11) % edges.len()] << format.bits();
            edges.iter().enumerate().map(|(index, low)| low | other(index)).collect()
        }
        None => {
            let powers = [0, 2, 3, 4, 5, 6, 7, 8, 15, 16, 24, 31, 32, 53, 63].map(|k| 1u64 << k);
            let around = powers.into_iter().flat_map(|power| [power - 1, power, power + 1]);
            around.flat_map(|value| [value, value.wrapping_neg()]).collect()
        }
    };
    all.iter_mut().for_each(|bits| *bits &= ty.mask());
    all.sort_unstable();
    all.dedup();
    all
}

pub fn random(ty: Type, rng: &mut SmallRng) -> u64 {
    let bits = match Format::of(ty) {
        Some(format) if format.bits() == ty.bits() => format.random(rng),
        Some(format) => format.random(rng) << format.bits() | format.random(rng),
        None => {
            let bits = near_a_tie(rng, ty.bits()) & ty.mask();
            match rng.random_range(0..6) {
                0 => rng.random_range(0..70),
                1 | 2 => bits >> rng.random_range(0..ty.bits()),
                3 => !(bits >> rng.random_range(0..ty.bits())),
                _ => bits,
            }
        }
    };
    bits & ty.mask()
}

/// One of `edges` a third of the time, else a random value.
pub fn mixed(ty: Type, edges: &[u64], rng: &mut SmallRng) -> u64 {
    if rng.random_ratio(1, 3) { edges[rng.random_range(0..edges.len())] } else { random(ty, rng) }
}
