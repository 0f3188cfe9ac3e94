//! An mbarrier's lifetime, phases and ordering.

use ptx_dsl::prelude::*;
use ptx_sim::Class::*;

use crate::case::{Case, case};
use crate::check::Check;
use crate::dsl::compiled;
use crate::program::Program;

#[kernel(block = 64)]
fn reverse(#[comptime] publishes: bool, initialisers: usize, output: &mut [u32]) {
    let words = shared::<[u32; 64]>();
    let written = Mbarrier::new();
    let t = thread_index();
    if t < initialisers {
        written.init(64);
    }
    if publishes {
        sync_threads();
    }
    words[t] = t as u32;
    let token = written.arrive();
    written.wait(token);
    output[t] = words[63 - t];
}

pub fn reversed(publishes: bool, initialisers: u64) -> Program {
    compiled(reverse(publishes), Target::Sm90a).value(initialisers).slice([0; 64])
}

#[test]
fn a_use_that_is_not_ordered_after_the_initialisation() {
    reversed(true, 1).cleanly_gives((0..64).rev());
    let found = reversed(false, 1).reports(MbarrierLifetime);
    found.at("written.init", 0..1).at("written.arrive", 1..).about("written", 0..1);
}

#[test]
fn every_thread_initialises() {
    let found = reversed(false, 64).leads_with(MbarrierLifetime);
    found.at("written.init", ..).about("written", 0..1);
    reversed(true, 64).reports(SameValueWrite).at("written.init", ..);
}

/// Two warps, for which `ARRIVE` and `INVAL` act on `bar`.
fn warps(body: &str) -> Case {
    let body = body.replace("ARRIVE", "mbarrier.arrive.shared.b64 _, [bar]");
    case(&body.replace("INVAL", "mbarrier.inval.shared.b64 [bar]")).shape(1, 64)
}

#[test]
fn a_wait_before_the_initialisation_is_visible() {
    warps("ONLY 0; mbarrier.init.shared.b64 [bar], 1; ARRIVE; ONLY 32; WAIT 0;")
        .leads_with(MbarrierLifetime)
        .at("try_wait", 32..33);
}

#[test]
fn invalidation_ends_an_mbarrier() {
    let used = "INIT 64; ARRIVE; WAIT 0; bar.sync 0;";
    warps(&format!("{used} @%first INVAL; INIT 64; ARRIVE; WAIT 0;")).is_clean();
    warps(&format!("{used} ONLY 0; INVAL; st.shared.u64 [bar], 5; ld.shared.u32 %r0, [bar];"))
        .is_clean();
    warps(&format!("{used} INIT 64;")).reports(MbarrierLifetime);
    warps(&format!("{used} ONLY 0; INVAL; ARRIVE;")).reports(MbarrierLifetime);
}

#[test]
fn invalidation_while_others_may_still_wait() {
    warps("INIT 64; ARRIVE; WAIT 0; @%first INVAL;").leads_with(MbarrierLifetime).at("inval", 0..1);
}

#[test]
fn the_bytes_of_a_live_mbarrier_as_data() {
    for access in
        ["st.shared.u32 [bar+4], 0;", "ld.shared.u64 %d0, [bar];", "red.shared.add.u32 [bar], 1;"]
    {
        warps(&format!("INIT 1; @%first {access}")).reports(MbarrierLifetime).at(access, 0..1);
    }
    warps("INIT 1; @%first st.shared.u64 [bar+8], 0;").is_clean();
}

#[test]
fn an_mbarrier_over_data_that_others_still_use() {
    let kernel =
        |barrier| warps(&format!("ONLY 32; st.shared.u64 [bar], 0; ALL; {barrier} INIT 1;"));
    kernel("bar.sync 0;").is_clean();
    kernel("").reports(MbarrierLifetime).at("st.shared", 32..33).at("init", 0..1);
}

#[test]
fn the_phase_before_the_first_is_complete() {
    warps("INIT 1; WAIT 1; st.global.u32 [%mine], 1;").cleanly_gives([1; 64]);
}

#[test]
fn a_wait_for_the_phase_before_the_first_orders_nothing() {
    warps("INIT 2; ONLY 0; st.shared.u32 [tile], 1; ARRIVE; ONLY 32; WAIT 1; ld.shared.u32 %r0, [tile];")
        .reports(Race);
}

#[test]
fn a_waiter_that_can_fall_two_phases_behind() {
    let kernel = |answer: &str, heed: &str| {
        warps(&format!(
            "INIT 1 1; ONLY 0; ARRIVE; WAIT 0; {heed} ARRIVE; ONLY 32; WAIT 0; {answer}"
        ))
    };
    kernel("mbarrier.arrive.shared.b64 _, [bar+8];", "WAIT 0 bar+8;").is_clean();
    kernel("", "").leads_with(MbarrierPhase).at("try_wait", 32..33);
}

#[test]
fn one_lane_frees_a_stage_for_the_lanes_that_waited_with_it() {
    let kernel = |waiters: u32| {
        warps(&format!(
            "INIT 1 1; ONLY 63; ARRIVE; WAIT 0 bar+8; ARRIVE;
            ONLY 0..{waiters}; WAIT 0; @%first mbarrier.arrive.shared.b64 _, [bar+8]; WAIT 1;"
        ))
    };
    kernel(32).is_clean();
    kernel(33).leads_with(MbarrierPhase);
}

#[test]
fn a_waiter_that_can_run_a_phase_ahead() {
    warps("INIT 1; ONLY 0; ARRIVE; ONLY 32; WAIT 1;")
        .leads_with(MbarrierPhase)
        .at("try_wait", 32..33);
}

#[test]
fn a_thread_may_skip_phases_that_a_barrier_orders() {
    let round = |parity| format!("ONLY 0; ARRIVE; WAIT {parity}; ALL; bar.sync 0;");
    warps(&format!("INIT 1; {} {} @%first ARRIVE; WAIT 0;", round(0), round(1))).is_clean();
}

#[test]
fn waiting_twice_for_one_phase_is_harmless() {
    warps("INIT 64; ARRIVE; WAIT 0; WAIT 0;").is_clean();
}

#[test]
fn more_arrivals_than_the_count() {
    warps("INIT 1; ONLY 0..32; ARRIVE; ALL; WAIT 0;").leads_with(MbarrierPhase).at("arrive", 0..32);
    warps("INIT 32; ARRIVE; WAIT 0;").leads_with(MbarrierPhase).at("arrive", ..);
    warps("INIT 63; ARRIVE; WAIT 0;").leads_with(MbarrierPhase).at("arrive", ..);
}

#[test]
fn a_fast_warp_can_arrive_twice_in_one_phase() {
    warps("INIT 64; ARRIVE; WAIT 0; ARRIVE; WAIT 1;").is_clean();
    warps("INIT 64; ARRIVE; ARRIVE; WAIT 1;").leads_with(MbarrierPhase);
}

#[test]
fn an_exit_is_no_arrival_but_a_drop_is() {
    let kernel = |leave| {
        warps(&format!("INIT 64; ONLY 0..32; {leave} exit; ALL; ARRIVE; WAIT 0; ARRIVE; WAIT 1;"))
    };
    kernel("mbarrier.arrive_drop.shared.b64 _, [bar];").is_clean();
    kernel("").reports(Deadlock).at("try_wait", 32..64);
}

/// Thread 0 writes a word and runs `release`; thread 32 runs `acquire` and gives the word out.
fn message(release: &str, acquire: &str) -> Case {
    warps(&format!(
        "INIT 1; ONLY 0; st.shared.u32 [tile], 7; {release}
        ONLY 32; {acquire} ld.shared.u32 %r0, [tile]; st.global.u32 [%out], %r0;"
    ))
}

const RELAXED_ARRIVE: &str = "mbarrier.arrive.relaxed.cta.shared.b64 _, [bar];";
const RELAXED_WAIT: &str =
    "poll:\nmbarrier.test_wait.parity.relaxed.cta.shared.b64 %p0, [bar], 0; @!%p0 bra poll;";

#[test]
fn relaxed_arrivals_and_waits_order_nothing() {
    message("ARRIVE;", "WAIT 0;").cleanly_gives([7]);
    message(RELAXED_ARRIVE, "WAIT 0;").reports(Race).at("st.shared", 0..1).at("ld.shared", 32..33);
    message("ARRIVE;", RELAXED_WAIT).reports(Race).at("st.shared", 0..1).at("ld.shared", 32..33);
}

#[test]
fn fences_complete_relaxed_arrivals_and_waits() {
    message(&format!("fence.acq_rel.cta; {RELAXED_ARRIVE}"), "WAIT 0;").cleanly_gives([7]);
    message("ARRIVE;", &format!("{RELAXED_WAIT} fence.acq_rel.cta;")).cleanly_gives([7]);
}

#[test]
fn an_arrival_acquires_nothing_and_releases_nothing_later() {
    warps("INIT 64; st.shared.u32 [%slot], 1; ARRIVE; ld.shared.u32 %r0, [tile]; WAIT 0;")
        .reports(Race);
    warps("INIT 64; ARRIVE; st.shared.u32 [%slot], 1; WAIT 0; ld.shared.u32 %r0, [tile];")
        .reports(Race);
}

#[test]
fn a_failed_test_acquires_nothing() {
    message("ARRIVE;", "mbarrier.test_wait.parity.shared.b64 %p0, [bar], 0;")
        .replacing("[bar], 1;", "[bar], 2;")
        .reports(Race);
}

#[test]
fn one_arrival_for_a_warp_needs_a_warp_barrier_first() {
    let kernel = |gather| {
        warps(&format!(
            "INIT 1; ONLY 0..32; st.shared.u32 [%slot+128], %t; {gather} @%first ARRIVE;
            ONLY 32..64; WAIT 0; ld.shared.u32 %r0, [%slot]; st.global.u32 [%mine+-128], %r0;"
        ))
    };
    kernel("bar.warp.sync -1;").cleanly_gives(0..32);
    kernel("").reports(Race).at("st.shared", 1..32).at("ld.shared", 33..64);
}
