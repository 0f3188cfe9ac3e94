//! Numbers that share a word, against the same written out on the host.

use super::differential::assert_same;
use ptx_dsl::prelude::*;

/// The fields of a word of `32 / width` numbers.
fn fields(word: i64, width: u32) -> impl Iterator<Item = i64> {
    (0..32).step_by(width as usize).map(move |at| word << (64 - width - at) >> (64 - width))
}

fn unsigned(word: u32, width: u32) -> impl Iterator<Item = i64> {
    fields(word.into(), width).map(move |field| field & ((1 << width) - 1))
}

fn dot(a: impl Iterator<Item = i64>, b: impl Iterator<Item = i64>, sum: i64) -> i64 {
    sum + a.zip(b).map(|(a, b)| a * b).sum::<i64>()
}

fn permuted(a: u32, b: u32, selectors: u32) -> u32 {
    let bytes = [a.to_le_bytes(), b.to_le_bytes()].concat();
    u32::from_le_bytes([0, 4, 8, 12].map(|at| match (selectors >> at & 15) as usize {
        index @ ..8 => bytes[index],
        index => bytes[index - 8] / 128 * 255,
    }))
}

/// Clamps each value to `least..` with as many bits as its share of the word.
fn clamped(values: &[i32], least: i32) -> u32 {
    let width = 32 / values.len() as u32;
    let mask = (1 << width) - 1;
    let field = |value: &i32| (*value.max(&least).min(&(least + mask)) & mask) as u32;
    values.iter().rfold(0, |word, value| word << width | field(value))
}

#[test]
fn integers_in_a_word() {
    assert_same(&cases! {
        <T> in [u32]
        |a: u32, b: u32, c: u32| packed::permute(a, b, c) => permuted(a, b, c);
        |a: u32, b: u32, c: u32| packed::lop3(a, b, c, (0xF0 & !0xCC) | 0xAA) => (a & !b) | c;
        |a: u32, b: u32, c: u32| packed::dot4(a, b, c)
            => dot(unsigned(a, 8), unsigned(b, 8), c.into()) as u32;
        |a: u32, s: i32, c: i32| packed::dot4(a, s, c)
            => dot(unsigned(a, 8), fields(s.into(), 8), c.into()) as i32;
        |a: i32, b: i32, c: i32| packed::dot2_low(a, b, c)
            => dot(fields(a.into(), 16), fields(b.into(), 8), c.into()) as i32;
        |a: i32, b: u32, c: i32| packed::dot2_high(a, b, c)
            => dot(fields(a.into(), 16), unsigned(b, 8).skip(2), c.into()) as i32;
        |a: i32, b: i32| (packed::saturate_signed([a, b]), packed::saturate_unsigned([a, b]))
            => (clamped(&[a, b], -32768) as i32, clamped(&[a, b], 0));
        |a: i32, b: i32, c: i32| packed::saturate_signed([a, b, c, -3])
            => clamped(&[a, b, c, -3], -128) as i32;
        |a: i32, b: i32, c: i32| packed::saturate_unsigned([a, 1, b, 2, 3, c, 99, -1])
            => clamped(&[a, 1, b, 2, 3, c, 99, -1], 0);
        |a: i32| packed::saturate_signed([a; 16]) => clamped(&[a; 16], -2) as i32;
    });
}

#[test]
fn a_word_cannot_hold_three_numbers() {
    #[kernel(block = 1)]
    fn three(a: i32, out: &mut [i32]) {
        out[0] = packed::saturate_signed([a; 3]);
    }
    let error = three().ptx(Target::Sm80).unwrap_err().to_string();
    assert!(error.contains("2, 4, 8 or 16 numbers, not 3"), "{error}");
}

fn relu(x: f32) -> f32 {
    if x <= 0.0 { 0.0 } else { x }
}

fn tf32(x: f32) -> f32 {
    f32::from_bits((x.to_bits() + if x.is_finite() { 0x1000 } else { 0 }) & !0x1fff)
}

#[test]
fn floats_in_a_word() {
    assert_same(&cases! {
        <T> in [f32]
        |a: f32, b: f32, c: f32| packed::to_fp8::<E4m3>([a, b, 1.5, c])
            => u32::from_le_bytes([a, b, 1.5, c].map(|x| E4m3::from_f32(x).to_bits()));
        |a: f32, b: f32, c: f32| packed::to_fp8_relu::<E5m2>([a, -1.0, b, c])
            => u32::from_le_bytes([a, -1.0, b, c].map(|x| E5m2::from_f32(relu(x)).to_bits()));
        |a: u32| packed::from_fp8::<E4m3>(a)[0].to_array()[1] => E4m3::from_bits((a >> 8) as u8).to_f16();
        |a: u32| packed::from_fp8::<E5m2>(a)[1].to_array()[0] => E5m2::from_bits((a >> 16) as u8).to_f16();
        |a: f32| packed::to_tf32(a) => tf32(a);
        |a: f32| F16x2::from_f32_saturating(a, 1.0).to_array()[0]
            => f16::from_f32(a.clamp(-65504.0, 65504.0));
        |b: f32| Bf16x2::from_f32_relu(1.0, b).to_array()[1] => bf16::from_f32(relu(b));
        |a: f32, b: f32| (F16x2::from_f32_relu(a, b).to_bits(), Bf16x2::from_f32_saturating(a, b).to_bits());
    });
}
