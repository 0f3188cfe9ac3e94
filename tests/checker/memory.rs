//! What conflicts with what, and the faults of a single access or operation.

use ptx_dsl::prelude::*;
use ptx_sim::Class::{self, *};

use crate::case::{Case, case};
use crate::check::Check;
use crate::dsl::compiled;

/// Asserts what two unordered accesses give from two lanes, two warps and two blocks.
#[track_caller]
fn unordered(first: &str, second: &str, verdict: Option<Class>) {
    for (blocks, threads) in [(1, 2), (1, 33), (2, 1), (300, 1)] {
        let last = blocks * threads - 1;
        let kernel = case(&format!("ONLY 0; {first} ONLY {last}; {second}")).shape(blocks, threads);
        match verdict {
            Some(class) => {
                _ = kernel.reports(class).at(first, 0..1).at(second, threads - 1..threads)
            }
            None => kernel.is_clean(),
        }
    }
}

#[test]
fn a_weak_access_races_with_any_write() {
    unordered("st.u32 [%out], 1;", "st.u32 [%out], 2;", Some(Race));
    unordered("st.u32 [%out], 1;", "ld.u32 %r0, [%out];", Some(Race));
    unordered("ld.u32 %r0, [%out];", "st.u32 [%out], 1;", Some(Race));
    unordered("red.add.u32 [%out], 1;", "ld.u32 %r0, [%out];", Some(Race));
    unordered("st.u32 [%out], 1;", "ld.acquire.sys.u32 %r0, [%out];", Some(Race));
    unordered("st.u32 [%out], 1;", "atom.add.u32 %r0, [%out], 1;", Some(Race));
}

#[test]
fn reads_and_strong_accesses_do_not_race() {
    unordered("ld.u32 %r0, [%in];", "ld.u64 %d0, [%in];", None);
    unordered("ld.u32 %r0, [%in];", "ld.relaxed.cta.u32 %r0, [%in];", None);
    unordered("st.volatile.u32 [%out], 1;", "ld.relaxed.gpu.u32 %r0, [%out];", None);
    unordered("st.relaxed.sys.u32 [%out], 1;", "red.max.s32 [%out], 2;", None);
}

#[test]
fn conflicts_are_by_the_byte() {
    unordered("st.u8 [%out], 1;", "st.u8 [%out+1], 2;", None);
    unordered("st.u16 [%out+2], 1;", "ld.u16 %h0, [%out];", None);
    unordered("st.u8 [%out+15], 1;", "ld.v4.u32 {%r0, %r1, %r2, %r3}, [%out];", Some(Race));
}

#[test]
fn atomics_of_different_sizes() {
    unordered("red.add.u64 [%out], 1;", "red.add.u32 [%out], 1;", Some(Race));
    unordered("red.add.u64 [%out], 1;", "ld.relaxed.gpu.u32 %r0, [%out+4];", Some(Race));
    unordered("red.add.u64 [%out], 1;", "red.add.u32 [%out+8], 1;", None);
}

#[test]
fn a_strong_vector_is_its_elements() {
    unordered("st.relaxed.gpu.v2.u32 [%out], {1, 2};", "red.add.u32 [%out+4], 1;", None);
    unordered("st.relaxed.gpu.v2.u32 [%out], {1, 2};", "red.add.u64 [%out], 1;", Some(Race));
}

#[test]
fn atomics_whose_scope_leaves_out_other_blocks() {
    case("red.cta.add.u32 [%out], 1;").shape(1, 96).cleanly_gives([96]);
    case("red.gpu.add.u32 [%out], 1;").shape(3, 32).cleanly_gives([96]);
    case("red.cta.add.u32 [%out], 1;").shape(3, 32).reports(Race).saying("scope");
}

#[test]
fn a_write_races_with_a_read_that_later_reads_followed() {
    case("ONLY 64; ld.u32 %r0, [%out]; ONLY 0..64; ld.u32 %r1, [%out]; bar.sync 1, 64; ONLY 0; st.u32 [%out], 1;")
        .shape(1, 96)
        .reports(Race)
        .at("ld.u32 %r0", 64..65);
}

#[test]
fn a_read_races_with_an_atomic_that_later_atomics_followed() {
    case("ONLY 0; red.add.u32 [%out], 1; ONLY 32..96; red.add.u32 [%out], 2; bar.sync 1, 64; ONLY 95; ld.u32 %r0, [%out];")
        .shape(1, 96)
        .reports(Race)
        .at("[%out], 1", 0..1);
}

#[test]
fn a_generic_address_is_the_same_memory() {
    case("cvta.shared.u64 %d0, tile; ONLY 0; st.u32 [%d0], 1; ONLY 1; st.shared.u32 [tile], 2;")
        .reports(Race);
}

#[test]
fn blocks_and_threads_have_their_own_shared_and_local_memory() {
    case(
        ".local .b32 own; st.local.u32 [own], %index; ld.local.u32 %r0, [own];
        st.shared.u32 [%slot], %r0; ld.shared.u32 %r0, [%slot]; st.global.u32 [%mine], %r0;",
    )
    .shape(5, 64)
    .cleanly_gives(0..320);
}

#[test]
fn unordered_writes_of_one_value_are_a_warning() {
    for (blocks, threads) in [(1, 32), (1, 128), (4, 1), (4, 64)] {
        let kernel = case("st.global.u32 [%out], 1;").shape(blocks, threads);
        kernel.reports(SameValueWrite).at("st.global", ..).about("output", 0..4);
        kernel.allowing(SameValueWrite).cleanly_gives([1]);
    }
    case("st.shared.u32 [tile], 1; bar.sync 0; ld.shared.u32 %r0, [tile];")
        .shape(1, 64)
        .reports(SameValueWrite);
}

#[test]
fn one_different_value_makes_it_a_race() {
    for odd in [0, 17, 63, 127] {
        case(&format!(
            "setp.eq.u32 %p0, %index, {odd}; selp.u32 %r0, 2, 1, %p0; st.global.u32 [%out], %r0;"
        ))
        .shape(2, 64)
        .leads_with(Race);
    }
    case("st.global.u32 [%out], %t;").reports(Race);
}

#[test]
fn a_read_among_writes_of_one_value_is_a_race() {
    case("st.shared.u32 [tile], 1; ld.shared.u32 %r0, [tile];").shape(1, 64).leads_with(Race);
}

#[test]
fn a_read_only_load_of_what_the_launch_writes() {
    let (load, store) = ("ld.global.nc.u32 %r0, [%mine];", "st.global.u32 [%mine], 1;");
    for body in [format!("{store} fence.sc.sys; bar.sync 0; {load}"), format!("{load} {store}")] {
        case(&body).reports(ReadOnlyLoad).at(load, ..).at(store, ..);
    }
    case(&format!("{store} ld.global.nc.u32 %r0, [%mine+128];")).cleanly_gives([1; 32]);
    unordered("ld.global.nc.u32 %r0, [%in];", "red.add.u32 [%in], 1;", Some(ReadOnlyLoad));
}

/// Gives out `%r0`, so that what was read is used.
fn used(body: &str) -> Case {
    case(&format!("{body} st.global.u32 [%mine], %r0;"))
}

#[test]
fn reading_what_nothing_wrote() {
    used("ld.shared.u32 %r0, [%slot];").reports(UninitialisedRead).about("tile", 0..128);
    used("st.shared.u16 [%slot], 1; ld.shared.u32 %r0, [%slot];").reports(UninitialisedRead);
    used("atom.shared.add.u32 %r0, [tile], 1;").reports(UninitialisedRead);
    used("@!%first st.shared.u32 [%slot], 1; ld.shared.u32 %r0, [%slot];")
        .reports(UninitialisedRead)
        .at("ld.shared", 0..1);
    used(".local .b32 own; @%first st.local.u32 [own], 1; ld.local.u32 %r0, [own];")
        .reports(UninitialisedRead)
        .at("ld.local", 1..);
}

#[test]
fn padding_and_the_neighbours_of_a_bit_field_need_no_value() {
    let local = |body| case(&format!(".local .b32 own[2]; ld.local.u32 %r0, [own]; {body}"));
    local("st.local.u32 [own+4], %r0;").is_clean();
    local("and.b32 %r1, %r0, 7; or.b32 %r1, %r1, 8; st.local.u32 [own], %r1;").is_clean();
    local("and.b32 %r1, %r0, 7; st.local.u32 [own+4], %r1;").reports(UninitialisedRead);
    local("or.b32 %r1, %r0, 8; st.local.u32 [own], %r1;").reports(UninitialisedRead);
}

#[test]
fn only_atomics_may_race_with_the_guess_of_a_compare_and_swap() {
    let kernel = case("ld.u32 %r0, [%out]; mov.u32 %r1, %r0; atom.cas.b32 %r2, [%out], %r1, %t;");
    kernel.is_clean();
    kernel.replacing("[%out], %r1, %t", "[%out], %t, %r1").reports(Race);
    kernel.replacing("%r1, %t;", "%r1, %t; @%first st.relaxed.gpu.u32 [%out], 0;").reports(Race);
}

#[test]
fn shared_memory_does_not_outlast_its_block() {
    used("ONLY 0..32; st.shared.u32 [%slot], 1; ALL; ld.shared.u32 %r0, [%slot];")
        .shape(2, 32)
        .reports(UninitialisedRead)
        .in_blocks(&[1]);
}

#[test]
fn storing_a_tile_that_nothing_wrote() {
    case(
        "ONLY 0; STORE [%out], [tile], 16; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;",
    )
    .reports(UninitialisedRead);
}

#[test]
fn any_value_counts_as_written() {
    used("st.shared.u32 [%slot], 0xfff5fff5; ld.shared.u32 %r0, [%slot];")
        .cleanly_gives([0xfff5_fff5]);
}

#[derive(Clone, Copy, PartialEq)]
enum Product {
    Signed,
    Unsigned,
    Wrapping,
    Wide,
}

#[kernel(block = 1)]
fn offset(#[comptime] product: Product, row: i32, stride: i32, halves: &mut [u32]) {
    let offset = if host!(product == Product::Signed) {
        (row * stride) as u64
    } else if host!(product == Product::Unsigned) {
        (row as u32 * stride as u32) as u64
    } else if host!(product == Product::Wrapping) {
        row.wrapping_mul(stride) as u64
    } else {
        row as u64 * stride as u64
    };
    halves[0] = offset as u32;
    halves[1] = (offset >> 32) as u32;
}

#[test]
fn row_times_stride_wraps_in_32_bits() {
    let of = |product, row| {
        compiled(offset(product), Target::Sm80).value(row).value(65536).slice([0; 2])
    };
    of(Product::Wide, 40000).cleanly_gives([2_621_440_000, 0]);
    of(Product::Wide, 65536).cleanly_gives([0, 1]);
    of(Product::Wrapping, 40000).cleanly_gives([2_621_440_000, u32::MAX]);
    let found = of(Product::Signed, 40000).reports(Overflow).at("row * stride", 0..1);
    found.saying("40000").saying("65536").saying("i32");
    of(Product::Unsigned, 65536).reports(Overflow).at("row as u32 *", 0..1).saying("u32");
}
