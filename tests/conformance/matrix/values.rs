//! Matrices whose sums reach the corners of the arithmetic. Each block gets another flavour.

use crate::harness::random;
use ptx_dsl_ir::{Factor, Product, Type};
use rand::Rng;
use rand::rngs::SmallRng;

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    A,
    B,
    C,
}

#[derive(Clone, Copy, PartialEq)]
enum Flavour {
    /// Exponents far enough apart for alignment to lose bits.
    Spread,
    Close,
    /// Sums around the least normal number, and around the greatest.
    Tiny,
    Huge,
    /// Sums around the least subnormal number.
    Vanishing,
    /// Positive, with all fraction bits set.
    Carrying,
    SubnormalTimesLarge,
    MostlyZero,
    Zeros,
    /// A few infinities and NaNs.
    Special,
    AnyBits,
}
use Flavour::*;

const FLAVOURS: [Flavour; 11] = [
    Spread,
    Close,
    Tiny,
    Huge,
    Vanishing,
    Carrying,
    SubnormalTimesLarge,
    MostlyZero,
    Zeros,
    Special,
    AnyBits,
];

/// How many blocks it takes to have every flavour.
pub const EVERY_FLAVOUR: u32 = FLAVOURS.len() as u32;

/// The bytes of an element, and the bits of its exponent: 0 for an integer.
fn format(product: Product, part: Part) -> (u32, u32) {
    let factor = match (part, product.d) {
        (Part::A, _) => product.a,
        (Part::B, _) => product.b,
        (Part::C, Type::S32) => return (4, 0),
        (Part::C, Type::F16) => Factor::F16,
        (Part::C, Type::F32) => Factor::Tf32,
        (Part::C, _) => Factor::F64,
    };
    let exponent_bits = match factor {
        Factor::S8 | Factor::U8 => 0,
        Factor::E4m3 => 4,
        Factor::F16 | Factor::E5m2 => 5,
        Factor::Bf16 | Factor::Tf32 => 8,
        Factor::F64 => 11,
    };
    (factor.bytes(), exponent_bits)
}

/// `bytes` of one matrix for each block.
pub fn matrix(product: Product, part: Part, blocks: u32, bytes: u32) -> Vec<u8> {
    let (mut rng, size) = (random(part as u64), format(product, part).0 as usize);
    let mut all = Vec::new();
    for &flavour in FLAVOURS.iter().cycle().take(blocks as usize) {
        for _ in 0..bytes as usize / size {
            let make = if product.a.is_integer() { integer } else { float };
            all.extend_from_slice(&make(&mut rng, product, part, flavour).to_le_bytes()[..size]);
        }
    }
    all
}

fn integer(rng: &mut SmallRng, _: Product, part: Part, flavour: Flavour) -> u64 {
    match (part, flavour) {
        (Part::C, Spread | Huge | Carrying) => {
            (1u64 << 31) - 200_000 + rng.random_range(0..400_000)
        }
        (_, Carrying | Special) => [0, 0x7f, 0x80, 0xff][rng.random_range(0..4)],
        _ => rng.random(),
    }
}

fn float(rng: &mut SmallRng, product: Product, part: Part, flavour: Flavour) -> u64 {
    let (bytes, exponent_bits) = format(product, part);
    let fraction_bits = 8 * bytes - 1 - exponent_bits;
    let bias = |exponent_bits| (1i64 << (exponent_bits - 1)) - 1;
    let (sum_bytes, sum_exponent_bits) = format(product, Part::C);
    let (own_bias, sum_bias) = (bias(exponent_bits), bias(sum_exponent_bits));
    let sum_fraction_bits = i64::from(8 * sum_bytes - 1 - sum_exponent_bits);
    // Factors share the exponent of their product.
    let share = if part == Part::C { 1 } else { 2 };
    let (centre, reach) = match (flavour, part) {
        (Spread | MostlyZero, _) => (0, sum_bias.min(24) / share / 2 + 2),
        (Tiny, _) => (-(sum_bias + 10) / share, 16 / share),
        (Huge, _) => ((sum_bias - 3) / share, 2),
        (Vanishing, _) => (-(sum_bias + sum_fraction_bits + 3) / share, 3),
        (Carrying, _) => (0, 0),
        (SubnormalTimesLarge, Part::A) => (-own_bias, 1),
        (SubnormalTimesLarge, Part::B) => (own_bias - 3, 3),
        _ => (0, 2),
    };
    let exponent = centre.clamp(-own_bias, own_bias - reach) + rng.random_range(-reach..=reach);
    let field = (exponent + own_bias).clamp(0, 2 * own_bias) as u64;
    let (sign, ones) = (rng.random_range(0..2u64) << (8 * bytes - 1), (1 << fraction_bits) - 1);
    let infinity = ((1 << exponent_bits) - 1) << fraction_bits;
    let fraction = (rng.random::<u64>() & ones)
        >> if field == 0 { rng.random_range(0..fraction_bits) } else { 0 };
    match flavour {
        AnyBits => rng.random(),
        Carrying => field << fraction_bits | ones,
        Zeros if part == Part::B => 0,
        Zeros if !rng.random_ratio(1, 32) => 1 << (8 * bytes - 1),
        Vanishing if part == Part::C => sign | (rng.random_range(0..6) / 4),
        Vanishing | MostlyZero if rng.random_ratio(2, 3) => sign,
        Special if rng.random_ratio(1, 24) => {
            sign | [0, 0, infinity, infinity, infinity | fraction, infinity | ones]
                [rng.random_range(0..6)]
        }
        _ => sign | field << fraction_bits | fraction,
    }
}
