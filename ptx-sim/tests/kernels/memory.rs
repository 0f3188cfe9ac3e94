//! Loads, stores, atomics, conversions of addresses, and printing.

use ptx_sim::Class::*;

use crate::case::{Case, POISON, case};

#[test]
fn registers_shared_and_local_memory_start_as_poison() {
    case(
        ".local .align 4 .b8 frame[4];
        ld.shared.u32 %r1, [tile];
        ld.local.u32 %r2, [frame];
        st.global.v4.u32 [%out], {%r0, %r1, %r2, 7};",
    )
    .unchecked()
    .gives([POISON, POISON, POISON, 7]);
    assert!(f32::from_bits(POISON).is_nan());
}

#[test]
fn vectors_keep_their_order() {
    case(
        "mad.wide.u32 %d0, %t, 16, %in;
        mad.wide.u32 %d1, %t, 16, %out;
        ld.global.nc.v4.u32 {%r0, %r1, _, %r3}, [%d0];
        st.global.v4.u32 [%d1], {%r3, %r1, %r0, %r0};",
    )
    .gives((0..32).flat_map(|t| [3, 1, 0, 0].map(|element| 4 * t + element)));
}

#[test]
fn narrow_values_extend_to_their_register() {
    case(
        "st.shared.u32 [tile], 0x8081;
        mov.u32 %r7, tile;
        ld.shared.s8 %r0, [tile];
        ld.shared.u8 %r1, [%r7+1];
        ld.shared.s16 %d0, [%r7];
        cvt.s8.s32 %h0, %r1;
        mov.b32 %r2, {%h0, 0};
        cvt.s8.s32 %d1, %r1;
        mov.b64 {_, %r3}, %d1;
        st.global.v4.u32 [%out], {%r0, %r1, %r2, %r3};
        st.global.u64 [%out+16], %d0;
        st.global.u8 [%out+25], %r0;",
    )
    .shape(1, 1)
    .gives([0xffff_ff81, 0x80, 0xff80, u32::MAX, 0xffff_8081, u32::MAX, 0x8100]);
}

#[test]
fn one_generic_instruction_reaches_every_space() {
    case(
        ".local .align 4 .b8 frame[4];
        cvta.local.u64 %d0, frame;
        cvt.u64.u32 %d1, %slot;
        cvta.shared.u64 %d1, %d1;
        setp.ge.u32 %p0, %t, 10;
        @%p0 mov.u64 %d0, %d1;
        setp.ge.u32 %p0, %t, 20;
        @%p0 cvta.global.u64 %d0, %mine;
        st.u32 [%d0], %t;
        ld.u32 %r0, [%d0];
        isspacep.shared %p1, %d0;
        @%p1 cvta.to.shared.u64 %d0, %d0;
        @%p1 ld.shared.u32 %r0, [%d0];
        @%p1 add.u32 %r0, %r0, 100;
        st.global.u32 [%mine], %r0;",
    )
    .gives((0..32).map(|t| if (10..20).contains(&t) { t + 100 } else { t }));
}

#[test]
fn variables_have_their_initial_values() {
    case(
        "ld.global.u32 %r0, [table+4];
        ld.global.u32 %r1, [table+8];
        ld.const.u16 %r2, [scale];
        st.global.v4.u32 [%out], {%r0, %r1, %r2, 0};",
    )
    .declare(".global .u32 table[3] = {5, 6};\n.const .u16 scale = 9;")
    .shape(1, 1)
    .gives([6, 0, 9]);
}

#[test]
fn dynamic_shared_memory_follows_static() {
    let kernel = case(
        "mov.u32 %r0, rest;
        mov.u32 %r1, %dynamic_smem_size;
        st.shared.u32 [rest+60], %r1;
        ld.shared.u32 %r1, [%r0+60];
        st.global.v2.u32 [%out], {%r0, %r1};",
    )
    .declare(".extern .shared .align 128 .b8 rest[];")
    .shape(1, 1);
    Case { dynamic_shared_bytes: 64, ..kernel.clone() }.gives([1024 + 4096 + 128, 64]);
    Case { dynamic_shared_bytes: 60, ..kernel }.faults(OutOfBounds, "out of bounds");
}

#[test]
fn atomics_combine_every_thread() {
    case(
        "@%first st.shared.u32 [tile], 0;
        bar.sync 0;
        atom.shared.add.u32 %r0, [tile], 1;
        red.global.max.u32 [%out], %r0;
        red.global.add.f32 [%out+4], 0f3F000000;
        atom.global.inc.u32 %r1, [%out+8], 9;
        atom.global.cas.b32 %r1, [%out+12], 0, 77;
        setp.eq.u32 %p0, %r1, 0;
        @%p0 red.add.u32 [%out+16], 1;",
    )
    .shape(3, 64)
    .gives([63, 96f32.to_bits(), 192 % 10, 77, 1]);
}

#[test]
fn printed_text_is_returned_even_after_a_trap() {
    let kernel = case(
        ".local .align 8 .b8 arguments[16];
        st.local.u32 [arguments], %t;
        st.local.f64 [arguments+8], 0d3FF8000000000000;
        cvta.local.u64 %d0, arguments;
        cvta.global.u64 %d1, pattern;
        {
        .param .b64 a;
        .param .b64 b;
        .param .b32 result;
        st.param.b64 [a], %d1;
        st.param.b64 [b], %d0;
        call.uni (result), vprintf, (a, b);
        ld.param.b32 %r0, [result];
        }
        st.global.u32 [%mine], %r0;
        trap;",
    )
    .declare(
        ".extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 v);
        .global .b8 pattern[7] = {37, 100, 32, 37, 103, 10, 0};",
    );
    let (outcome, words) = kernel.shape(1, 2).run();
    assert_eq!(outcome.unwrap_err().report.output, "0 1.5\n1 1.5\n");
    assert_eq!(words[..2], [2, 2]);
}
