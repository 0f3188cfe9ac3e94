//! Divergence, warp collectives and barriers.

use ptx_sim::Class::*;

use crate::case::{POISON, case};

/// A case that ends by storing `%r0`.
fn result_of(body: &str) -> crate::case::Case {
    case(&format!("{body}\nst.global.u32 [%mine], %r0;"))
}

#[test]
fn lanes_reconverge_after_a_divergent_loop() {
    result_of(
        "mov.u32 %r1, 0;
        again:
        add.u32 %r1, %r1, 1;
        setp.le.u32 %p0, %r1, %t;
        @%p0 bra again;
        activemask.b32 %r0;
        add.u32 %r0, %r0, %r1;",
    )
    .gives(0..32);
}

#[test]
fn a_spinning_lane_does_not_starve_its_warp() {
    for attempt in ["", "add.u32 %r1, %r1, 1;"] {
        result_of(&format!(
            "@%first st.shared.u32 [tile], 0;
            bar.warp.sync -1;
            @%first bra publish;
            spin:
            {attempt}
            ld.volatile.shared.u32 %r0, [tile];
            setp.eq.u32 %p0, %r0, 0;
            @%p0 bra spin;
            publish:
            mov.u32 %r0, 5;
            st.volatile.shared.u32 [tile], %r0;"
        ))
        .gives([5; 32]);
    }
}

#[test]
fn shuffles_follow_their_mode_and_segment() {
    let shuffle = |operands: &str| {
        result_of(&format!("shfl.sync.{operands}, -1;\n@!%p0 add.u32 %r0, %r0, 100;"))
    };
    shuffle("up.b32 %r0|%p0, %t, 2, 0").gives((0..32).map(|t| if t < 2 { t + 100 } else { t - 2 }));
    shuffle("down.b32 %r0|%p0, %t, 1, 0x181f")
        .gives((0..32).map(|t| if t % 8 == 7 { t + 100 } else { t + 1 }));
    shuffle("bfly.b32 %r0|%p0, %t, 5, 31").gives((0..32).map(|t| t ^ 5));
    shuffle("idx.b32 %r0|%p0, %t, 3, 0x101f").gives((0..32).map(|t| t / 16 * 16 + 3));
}

#[test]
fn a_shuffle_joins_lanes_from_two_branches() {
    result_of(
        "setp.lt.u32 %p0, %t, 16;
        @%p0 bra low;
        add.u32 %r1, %t, 100;
        shfl.sync.bfly.b32 %r0, %r1, 16, 31, -1;
        bra end;
        low:
        shfl.sync.bfly.b32 %r0, %t, 16, 31, -1;
        end:",
    )
    .gives((116..132).chain(0..16));
}

#[test]
fn a_shuffle_from_an_exited_lane_gives_poison() {
    result_of("@%first exit;\nshfl.sync.idx.b32 %r0, %t, 0, 31, -1;")
        .unchecked()
        .gives([0, POISON, POISON]);
}

#[test]
fn votes_reductions_and_elections_keep_to_their_mask() {
    let by_half = |operation: &str, [low, high]: [u32; 2]| {
        result_of(&format!(
            "setp.lt.u32 %p0, %t, 16;
            selp.b32 %r7, 0xffff, 0xffff0000, %p0;
            setp.lt.u32 %p1, %t, 20;
            {operation}"
        ))
        .gives([[low; 16], [high; 16]].concat());
    };
    by_half("vote.sync.ballot.b32 %r0, %p1, %r7;", [0xffff, 0xf_0000]);
    by_half("vote.sync.all.pred %p2, %p1, %r7;\nselp.u32 %r0, 1, 0, %p2;", [1, 0]);
    by_half("vote.sync.any.pred %p2, !%p1, %r7;\nselp.u32 %r0, 1, 0, %p2;", [0, 1]);
    by_half("vote.sync.uni.pred %p2, !%p1, %r7;\nselp.u32 %r0, 1, 0, %p2;", [1, 0]);
    by_half("redux.sync.add.u32 %r0, %t, %r7;", [120, 376]);
    by_half("sub.s32 %r1, 3, %t;\nredux.sync.max.s32 %r0, %r1, %r7;", [3, -13i32 as u32]);
    by_half("elect.sync _|%p2, %r7;\nvote.sync.ballot.b32 %r0, %p2, %r7;", [1, 1 << 16]);
}

#[test]
fn a_block_barrier_publishes_stores_and_ignores_exited_threads() {
    result_of(
        "setp.ge.u32 %p0, %t, 80;
        @%p0 exit;
        st.shared.u32 [%slot], %t;
        bar.sync 0;
        mov.u32 %r1, tile;
        mad.lo.s32 %r1, %t, -4, %r1;
        ld.shared.u32 %r0, [%r1+316];",
    )
    .shape(1, 130)
    .gives((0..80).rev().chain([0; 50]));
}

#[test]
fn a_named_barrier_joins_producers_and_consumers() {
    result_of(
        "setp.lt.u32 %p0, %t, 32;
        @%p0 bra consume;
        st.shared.u32 [%slot], %t;
        bar.arrive 3, 64;
        exit;
        consume:
        bar.sync 3, 64;
        ld.shared.u32 %r0, [%slot+128];",
    )
    .shape(1, 64)
    .gives(32..64);
}

#[test]
fn barriers_reduce_predicates() {
    result_of(
        "setp.lt.u32 %p0, %t, 45;
        bar.red.popc.u32 %r0, 0, %p0;
        bar.red.and.pred %p1, 1, 96, %p0;
        bar.red.or.pred %p2, 0, !%p0;
        @%p1 add.u32 %r0, %r0, 1000;
        @%p2 add.u32 %r0, %r0, 100;",
    )
    .shape(1, 96)
    .gives([145; 96]);
}

#[test]
fn warps_at_different_barriers_deadlock() {
    let kernel = case("shr.u32 %r0, %t, 5;\nbar.sync %r0;").shape(1, 64);
    for id in [0, 1] {
        kernel.faults(Deadlock, &format!("barrier {id}, which has 32 of 64 threads"));
    }
}

#[test]
fn lanes_at_different_collectives_deadlock() {
    let kernel = case("@%first bar.warp.sync -1;\nvote.sync.any.pred %p0, %first, -1;");
    kernel.faults(Deadlock, "lanes 1-31 of the warp");
    kernel.faults(Deadlock, "0 of the warp");
}

#[test]
fn misused_masks_and_barriers_fault() {
    assert_eq!(
        case("bar.warp.sync 0xff;").faults(AbsentLane, "own member mask").locations[0].site.thread,
        [8, 0, 0]
    );
    case("mov.u32 %r0, 16;\nbar.sync %r0;").faults(BarrierOperand, "does not exist");
    case("mov.u32 %r0, 40;\nbar.sync 1, %r0;").faults(BarrierOperand, "multiple of 32");
    case("and.b32 %r0, %t, 1;\nbarrier.sync %r0;").faults(BarrierOperand, "another barrier");
    case("and.b32 %r0, %t, 32;\nadd.u32 %r0, %r0, 64;\nbar.sync 1, %r0;")
        .shape(1, 96)
        .faults(BarrierOperand, "another warp gave 64");
}

#[test]
fn calls_pass_arguments_and_results_and_can_end_the_thread() {
    case(
        "{
        .param .b32 result;
        st.global.u32 [%mine], 99;
        call (result), twice_plus, (%t, 1000);
        setp.eq.u32 %p0, %t, 1;
        @%p0 call (result), twice_plus, (%t, 2000);
        ld.param.b32 %r0, [result];
        }
        st.global.u32 [%mine], %r0;",
    )
    .declare(
        ".func stop_at_three(.param .b32 n) {
            .reg .b32 %n; .reg .pred %three;
            ld.param.b32 %n, [n];
            setp.ne.u32 %three, %n, 3;
            @%three ret;
            exit;
        }
        .func (.param .b32 sum) twice_plus(.param .b32 a, .param .b32 b) {
            .reg .b32 %a, %b;
            ld.param.b32 %a, [a];
            ld.param.b32 %b, [b];
            call stop_at_three, (%a);
            mad.lo.u32 %a, %a, 2, %b;
            st.param.b32 [sum], %a;
            ret;
        }",
    )
    .shape(1, 5)
    .gives([1000, 2002, 1004, 99, 1008]);
}
