//! Faults that a checker misses, or invents, if it keeps too little: one lane among many, an old
//! access under newer ones, or a block that ended long ago.

use ptx_sim::Class::*;

use crate::case::{Case, case};
use crate::check::Check;

const ARRIVE: &str = "mbarrier.arrive.shared.b64 _, [bar];";
const EXPECT: &str = "mbarrier.arrive.expect_tx.shared.b64 _, [bar],";

/// `body` runs `rounds` times, with the round in `%r7` and its parity in `%r6`.
fn repeat(rounds: u32, body: &str) -> String {
    format!(
        "mov.u32 %r7, 0;\nround:\nand.b32 %r6, %r7, 1; {body}
        ALL; add.u32 %r7, %r7, 1; setp.lt.u32 %p3, %r7, {rounds}; @%p3 bra round;"
    )
}

#[test]
fn one_reader_among_many_is_not_waited_for() {
    for late in [1, 31, 32, 500, 1023] {
        case(&format!(
            "INIT 1023; ld.global.u32 %r0, [%out]; setp.ne.u32 %p0, %t, {late}; @%p0 {ARRIVE}
            ONLY 0; WAIT 0; st.global.u32 [%out], 1;"
        ))
        .shape(1, 1024)
        .reports(Race)
        .at("ld.global", late..=late);
    }
}

#[test]
fn one_reader_among_many_blocks_is_not_waited_for() {
    let kernel = |late: u32| {
        case(&format!(
            "ld.global.u32 %r1, [%in]; setp.ne.u32 %p0, %b, {late};
            @%p0 red.release.gpu.add.u32 [%out], 1; @!%p0 red.relaxed.gpu.add.u32 [%out], 1;
            ONLY 100; UNTIL eq 200 ld.acquire.gpu.u32 %r0, [%out]; st.global.u32 [%in], 1;"
        ))
        .shape(200, 1)
    };
    kernel(100).cleanly_gives([200]);
    for late in [0, 57, 199] {
        kernel(late).reports(Race).in_blocks(&[late, 100]);
    }
}

#[test]
fn blocks_that_can_never_run_together_still_race() {
    case("ONLY 0; st.u32 [%out], 1; ONLY 5999; ld.u32 %r0, [%out];")
        .shape(6000, 1)
        .reports(Race)
        .in_blocks(&[0, 5999]);
}

#[test]
fn neighbouring_blocks_overlap_by_one_word() {
    case("st.u32 [%mine], 1; ld.u32 %r0, [%mine+4];").shape(50, 1).reports(Race);
    case("st.u32 [%mine], 1; bar.sync 0; ld.u32 %r0, [%mine+4];")
        .shape(8, 64)
        .reports(Race)
        .at("ld.u32", 63..64);
}

#[test]
fn interleaved_blocks_do_not_overlap() {
    case("mad.lo.u32 %r0, %t, 7, %b; mad.wide.u32 %d0, %r0, 4, %out; ld.u32 %r1, [%d0]; st.u32 [%d0], %r0;")
        .shape(7, 96)
        .cleanly_gives(0..672);
}

#[test]
fn a_scatter_with_one_collision() {
    let kernel = |scale| {
        case(&format!(
            "mul.lo.u32 %r0, %t, 37; rem.u32 %r0, %r0, {scale}; mad.wide.u32 %d0, %r0, 4, %out; st.u32 [%d0], %t;"
        ))
        .shape(1, 101)
    };
    kernel(101).is_clean();
    kernel(100).reports(Race).about("output", 0..4);
}

#[test]
fn an_old_write_outlasts_many_barriers_that_leave_it_out() {
    let busy = repeat(3000, "ONLY 0..64; bar.sync 1, 64; bar.warp.sync -1; ld.u32 %r0, [%in];");
    case(&format!("ONLY 64; st.u32 [%out], 1; ALL; {busy} ONLY 0; ld.u32 %r1, [%out];"))
        .shape(1, 96)
        .reports(Race);
}

#[test]
fn a_fence_in_every_round_but_one() {
    let kernel = |skipped: u32| {
        let round = format!(
            "@%first {EXPECT} 128; @%first LOAD [tile], [%in], 128, [bar];
            WAIT %r6; ld.shared.u32 %r0, [%slot];
            setp.eq.u32 %p0, %r7, {skipped}; setp.eq.and.u32 %p0, %t, 19, %p0;
            @!%p0 fence.proxy.async; bar.sync 0;"
        );
        case(&format!("INIT 1; {}", repeat(300, &round)))
    };
    kernel(299).is_clean();
    kernel(257).reports(UnfencedOverwrite).at("ld.shared", 19..20).about("tile", 76..80);
}

#[test]
fn a_lane_with_a_narrower_acquire_than_its_neighbours() {
    case(
        "ONLY 0; st.u32 [%out+8], 7; st.release.gpu.u32 [%out], 1; st.relaxed.gpu.u32 [%out+4], 1;
        ONLY 32..64; setp.eq.u32 %p0, %t, 9; add.u64 %d0, %out, 4; selp.b64 %d0, %d0, %out, %p0;
        UNTIL eq 1 ld.acquire.gpu.u32 %r0, [%d0]; ld.u32 %r1, [%out+8];",
    )
    .shape(2, 32)
    .reports(Race)
    .at("ld.u32 %r1", 9..10);
}

#[test]
fn a_release_covers_its_own_lane_only() {
    let kernel = |gather| {
        case(&format!(
            "ONLY 0..32; st.u32 [%mine+128], 7; {gather} @%first st.release.gpu.u32 [%out], 1;
            ONLY 32..64; UNTIL eq 1 ld.acquire.gpu.u32 %r0, [%out]; ld.u32 %r1, [%mine];"
        ))
        .shape(2, 32)
    };
    kernel("bar.warp.sync -1;").is_clean();
    kernel("").reports(Race).at("[%mine+128]", 1..);
    kernel("fence.acq_rel.gpu;").reports(Race).at("[%mine+128]", 1..);
}

#[test]
fn a_fence_in_one_lane_releases_nothing_for_another() {
    case(
        "ONLY 0..2; @%first st.u32 [%out+8], 7; bar.warp.sync 3; @%first fence.acq_rel.gpu;
        @!%first st.relaxed.gpu.u32 [%out], 1;
        ONLY 2; UNTIL eq 1 ld.acquire.gpu.u32 %r0, [%out]; ld.u32 %r1, [%out+8];",
    )
    .shape(2, 2)
    .reports(Race);
}

#[test]
fn a_read_before_a_release_is_ordered_before_a_later_write() {
    let kernel = |release| {
        case(&format!(
            "ONLY 0; ld.u32 %r1, [%out+8]; st.{release}.gpu.u32 [%out], 1;
            ONLY 1; UNTIL eq 1 ld.acquire.gpu.u32 %r0, [%out]; st.u32 [%out+8], 7;"
        ))
        .shape(2, 1)
    };
    kernel("release").cleanly_gives([1, 0, 7]);
    kernel("relaxed").reports(Race);
}

#[test]
fn a_counter_is_reset_by_the_block_that_took_the_last_ticket() {
    case(
        "atom.acq_rel.gpu.add.u32 %r0, [%out], 1; setp.eq.u32 %p0, %r0, 39; @%p0 st.u32 [%out], 0;",
    )
    .shape(40, 1)
    .cleanly_gives([0]);
}

#[test]
fn a_shared_histogram_needs_both_barriers() {
    let kernel = |first: &str, second: &str| {
        case(&format!(
            "ONLY 0..8; st.shared.u32 [%slot], 0; ALL; {first}
            and.b32 %r0, %slot, 0xffffff1f; red.shared.add.u32 [%r0], 1; {second}
            ONLY 0..8; ld.shared.u32 %r0, [%slot]; red.global.add.u32 [%mine], %r0;"
        ))
        .shape(1, 64)
    };
    kernel("bar.sync 0;", "bar.sync 0;").cleanly_gives([8; 8]);
    kernel("", "bar.sync 0;").reports(Race).at("st.shared", 0..8).at("red.shared", 8..);
    kernel("bar.sync 0;", "").reports(Race).at("ld.shared", 0..8).at("red.shared", 8..);
}

#[test]
fn a_wait_acquires_no_arrival_of_the_next_phase() {
    case(&format!(
        "INIT 2;
        ONLY 0; {ARRIVE} WAIT 0; st.shared.u32 [tile], 1; {ARRIVE}
        ONLY 32; {ARRIVE} nanosleep.u32 100; WAIT 0; ld.shared.u32 %r0, [tile];"
    ))
    .shape(1, 64)
    .reports(Race);
}

#[test]
fn a_copy_that_can_signal_the_phase_before() {
    let kernel = |wait| {
        case(&format!(
            "INIT 1; ONLY 0; {EXPECT} 16; LOAD [tile], [%in], 16, [bar]; {wait}
            LOAD [tile+16], [%in], 16, [bar]; WAIT 0; {EXPECT} 16; WAIT 1;"
        ))
    };
    kernel("WAIT 0;").is_clean();
    kernel("").leads_with(MbarrierBytes);
}

#[test]
fn two_producers_each_expect_their_own_bytes() {
    case(&format!(
        "INIT 2; ONLY 0; {EXPECT} 128; LOAD [tile], [%in], 128, [bar];
        ONLY 32; LOAD [tile+128], [%in+128], 128, [bar]; {EXPECT} 128;
        ALL; WAIT 0; ld.shared.u32 %r0, [%slot]; st.u32 [%mine], %r0;"
    ))
    .shape(1, 64)
    .cleanly_gives(0..64);
}

#[test]
fn one_thread_expects_what_others_copy() {
    case(&format!(
        "INIT 1; @%first {EXPECT} 1024; mad.wide.u32 %d0, %t, 16, %in; mad.lo.u32 %r1, %t, 12, %slot;
        LOAD [%r1], [%d0], 16, [bar]; WAIT 0; ld.shared.u32 %r0, [%slot]; st.u32 [%mine], %r0;"
    ))
    .shape(1, 64)
    .cleanly_gives(0..64);
}

#[test]
fn bytes_expected_after_the_last_arrival() {
    let kernel = |rest: &str| {
        let late = "mbarrier.expect_tx.shared.b64 [bar], 16; LOAD [tile], [%in], 16, [bar];";
        case(&format!("INIT 1; ONLY 0; {late} ALL; {rest} ONLY 32; {ARRIVE} ALL; WAIT 0; ld.shared.u32 %r0, [tile];"))
            .shape(1, 64)
    };
    kernel("bar.sync 0;").is_clean();
    kernel("").leads_with(MbarrierPhase);
}

#[test]
fn invalidation_with_a_copy_in_flight() {
    case(&format!(
        "INIT 1; ONLY 0; {EXPECT} 16; LOAD [tile], [%in], 16, [bar]; mbarrier.inval.shared.b64 [bar];"
    ))
    .leads_with(MbarrierLifetime);
}

#[test]
fn a_copy_over_a_live_mbarrier() {
    case(&format!("INIT 1; ONLY 0; {EXPECT} 16; LOAD [bar], [%in], 16, [bar]; WAIT 0;"))
        .leads_with(MbarrierLifetime);
}

/// Two blocks store boxes of 8 columns into the same rows, this many columns apart.
fn boxes(step: u32) -> Case {
    case(&format!(
        "st.shared.u32 [%slot], %index; fence.proxy.async; bar.sync 0; mul.lo.u32 %r0, %b, {step};
        @%first cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map, {{%r0, 0}}], [tile];
        cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
    ))
    .shape(2, 32)
    .map(|_, at| crate::program::map(at, &[16, 4], &[16], &[8, 4]))
}

#[test]
fn boxes_conflict_by_their_rows_and_not_their_span() {
    boxes(8).cleanly_gives((0..8).chain(32..40));
    boxes(4).reports(Race).in_blocks(&[0, 1]);
}

#[test]
fn each_lane_waits_for_its_own_bulk_store() {
    let kernel = |gather| {
        case(&format!(
            "mad.lo.u32 %r1, %t, 12, %slot; st.shared.v4.u32 [%r1], {{1, 2, 3, 4}}; fence.proxy.async;
            bar.warp.sync -1; mad.wide.u32 %d0, %t, 16, %out; STORE [%d0], [%r1], 16;
            cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; {gather}
            st.shared.u32 [%slot], 0;"
        ))
    };
    kernel("bar.warp.sync -1;").cleanly_gives([1, 2, 3, 4].repeat(32));
    kernel("").reports(Race).at("bulk_group", 0..8);
}

#[test]
fn a_fence_covers_neither_a_later_round_nor_another_space() {
    case(
        "st.shared.u32 [%slot], 1; st.u32 [%mine], 2; fence.proxy.async.global; fence.proxy.async.shared::cta;
        st.u32 [%mine], 3; fence.proxy.async.shared::cta; bar.sync 0;
        ONLY 0; STORE [%out], [tile], 128; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;",
    )
    .reports(MissingProxyFence)
    .at("[%mine], 3", ..);
}

#[test]
fn two_faults_are_two_findings() {
    let kernel = case("st.u32 [%out], %t; st.shared.u32 [tile], %t;");
    let (findings, _) = crate::check::run(&kernel.program(), 0);
    assert_eq!(Vec::from_iter(findings.iter().map(|finding| finding.class)), [Race, Race]);
}
