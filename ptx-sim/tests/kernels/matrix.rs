//! The arithmetic of the tensor cores. The conformance suite compares it with a GPU's.

use crate::case::case;

/// Asserts an element of D, where every register of A, of B and of C has one value.
#[track_caller]
fn check(types: &str, [a, b, c]: [u32; 3], d: u32) {
    let sums = if types.contains("col.f16") { "{%r2, %r3}" } else { "{%r2, %r3, %r4, %r5}" };
    let set = String::from_iter((2..6).map(|at| format!("mov.b32 %r{at}, {c};\n")));
    let body = format!(
        "mov.b32 %r0, {a};
        mov.b32 %r1, {b};
        {set}
        mma.sync.aligned.{types} {sums}, {{%r0, %r0, %r0, %r0}}, {{%r1, %r1}}, {sums};
        st.global.u32 [%mine], %r3;"
    );
    case(&body).gives([d; 32]);
}

const BF16: &str = "m16n8k16.row.col.f32.bf16.bf16.f32";
const ONE: u32 = 1f32.to_bits();

/// Two `bf16`s of this power of two.
const fn pair(exponent: i32) -> u32 {
    ((127 + exponent) as u32) * 0x0080_0080
}

#[test]
fn a_term_keeps_25_bits_below_the_greatest() {
    check(BF16, [pair(-12), pair(-13), ONE], ONE + 4);
    check(BF16, [pair(-13), pair(-13), ONE], ONE);
}

#[test]
fn a_sum_is_cut_to_f32_and_rounded_to_f16() {
    let two = 2f32.to_bits();
    check(BF16, [pair(-12), pair(-13), two - 1], two + 1);
    // 1 + 16 * 1.5 * 2^-14 is one and a half steps above 1.
    let halves = "m16n8k16.row.col.f16.f16.f16.f16";
    check(halves, [0x3e00_3e00, 0x0400_0400, 0x3c00_3c00], 0x3c02_3c02);
}

#[test]
fn infinities_nans_and_zeros() {
    let infinity = f32::INFINITY.to_bits();
    check(BF16, [pair(100), pair(100), 0], infinity);
    check(BF16, [pair(128), 0, ONE], 0x7fff_ffff);
    check(BF16, [pair(128), pair(0), infinity | 1 << 31], 0x7fff_ffff);
    check(BF16, [pair(-100) | 0x8000_8000, pair(-100), 1 << 31], 0);
}

#[test]
fn tf32_drops_its_low_bits() {
    check("m16n8k8.row.col.f32.tf32.tf32.f32", [ONE + 0x1fff, ONE, 0], 8f32.to_bits());
}

#[test]
fn wmma_sums_tf32_in_two_steps() {
    // C would outlast 4 * 1024 - 4 * 1024 in one step, but is lost in the first half's `f32`.
    let sums = ["%r3"; 8].join(", ");
    case(&format!(
        ".reg .b32 %x<8>; mov.f32 %r0, 1024.0; mov.f32 %r1, -1024.0; mov.f32 %r2, 1.0;
        mov.f32 %r3, 0.0001220703125;
        wmma.mma.sync.aligned.row.col.m16n16k8.f32.tf32.tf32.f32
            {{%x0, %x1, %x2, %x3, %x4, %x5, %x6, %x7}}, {{%r0, %r0, %r1, %r1}}, {{%r2, %r2, %r2, %r2}},
            {{{sums}}};
        st.global.u32 [%mine], %x0;"
    ))
    .gives([0; 32]);
}

#[test]
fn integers_wrap_unless_they_saturate() {
    let (types, least) = ("m16n8k32.row.col.s32.s8.u8.s32", i32::MIN.cast_unsigned());
    check(types, [u32::MAX, u32::MAX, least], least - 32 * 255);
    check(&format!("{types}.satfinite"), [u32::MAX, u32::MAX, least], least);
}
