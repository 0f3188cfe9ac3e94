//! Block, named and warp barriers, and the warp operations that order nothing.

use ptx_dsl::prelude::*;
use ptx_sim::Class::*;

use crate::case::{Case, case};
use crate::check::Check;
use crate::dsl::compiled;
use crate::program::Program;

#[kernel(block = 128)]
fn swap_halves(extra: usize, output: &mut [u32]) {
    let words = shared::<[u32; 128]>();
    let t = thread_index();
    if t < extra {
        sync_threads(); // extra
    }
    words[t] = t as u32;
    sync_threads(); // common
    output[t] = words[(t + 64) % 128];
}

/// The first `extra` threads run one more barrier.
pub fn swapped(extra: u64) -> Program {
    compiled(swap_halves(), Target::Sm80).value(extra).slice([0; 128])
}

#[test]
fn a_barrier_that_only_some_warps_run() {
    for extra in [0, 128] {
        swapped(extra).cleanly_gives((0..128).map(|t| t ^ 64));
    }
    swapped(64).leads_with(BarrierDivergence).at("// extra", 0..64).at("// common", 64..128);
}

#[test]
fn a_barrier_that_only_some_lanes_run() {
    swapped(16).leads_with(BarrierDivergence).at("// extra", 0..16).at("// common", 16..128);
}

/// Each thread writes its word, runs `between`, and gives out the word of thread `t ^ mask`.
fn exchange(threads: u32, mask: u32, between: &str) -> Case {
    case(&format!(
        "st.shared.u32 [%slot], %t; {between}
        ALL; xor.b32 %r1, %slot, {}; ld.shared.u32 %r0, [%r1]; st.global.u32 [%mine], %r0;",
        4 * mask
    ))
    .shape(1, threads)
}

#[track_caller]
fn orders(threads: u32, mask: u32, between: &str) {
    exchange(threads, mask, between).cleanly_gives((0..threads).map(|t| t ^ mask));
}

#[track_caller]
fn races(threads: u32, mask: u32, between: &str) {
    let found = exchange(threads, mask, between).reports(Race);
    found.at("st.shared", ..).at("ld.shared", ..).about("tile", 0..4 * i64::from(threads));
}

#[test]
fn every_form_of_block_barrier_orders() {
    orders(64, 32, "bar.sync 0;");
    orders(48, 15, "bar.sync 15;");
    orders(64, 32, "bar.red.popc.u32 %r2, 0, %first;");
    orders(64, 32, "barrier.red.or.pred %p0, 3, 64, %first;");
    races(64, 32, "");
    races(64, 32, "fence.acq_rel.cta; nanosleep.u32 1000;");
}

#[test]
fn counted_and_unaligned_barriers_may_be_met_from_different_lines() {
    orders(64, 32, "ONLY 0..32; bar.sync 1, 64; ONLY 32..64; bar.sync 1, 64;");
    orders(64, 63, "ONLY 0..7; barrier.sync 0; ONLY 7..64; barrier.sync 0;");
    exchange(64, 32, "ONLY 0..32; bar.sync 0; ONLY 32..64; bar.sync 0;").reports(BarrierDivergence);
}

#[test]
fn lanes_of_a_warp_race_without_a_warp_barrier() {
    orders(32, 1, "bar.warp.sync -1;");
    races(32, 1, "");
    races(64, 32, "bar.warp.sync -1;");
}

#[test]
fn a_warp_barrier_orders_the_lanes_of_its_mask() {
    let halves = "ONLY 0..16; bar.warp.sync 0xffff; ONLY 16..32; bar.warp.sync 0xffff0000;";
    orders(32, 15, halves);
    races(32, 16, halves);
    races(32, 1, "ONLY 0..31; bar.warp.sync 0x7fffffff;");
    orders(32, 16, "ONLY 0..16; bar.warp.sync -1; ONLY 16..32; bar.warp.sync -1;");
}

#[test]
fn warp_barriers_with_partial_masks_chain() {
    let kernel = |first, second| {
        case(&format!(
            "ONLY 0; st.shared.u32 [tile], 7; {first} {second}
            ONLY 2; ld.shared.u32 %r0, [tile]; st.global.u32 [%out], %r0;"
        ))
    };
    let (low, high) = ("ONLY 0..2; bar.warp.sync 3;", "ONLY 1..3; bar.warp.sync 6;");
    kernel(low, high).cleanly_gives([7]);
    kernel(high, low).reports(Race).at("st.shared", 0..1).at("ld.shared", 2..3);
}

#[test]
fn shuffles_and_votes_order_no_memory() {
    races(32, 1, "shfl.sync.bfly.b32 %r2, %t, 1, 31, -1;");
    races(32, 1, "vote.sync.all.pred %p0, %first, -1;");
    races(32, 1, "redux.sync.add.u32 %r2, %t, -1;");
    races(32, 1, "elect.sync _|%p0, -1; activemask.b32 %r2;");
}

#[test]
fn a_shuffle_from_an_absent_lane() {
    let shuffle = |before, operands| {
        case(&format!("{before} shfl.sync.{operands}; st.global.u32 [%mine], %r0;"))
    };
    shuffle("@%first exit;", "idx.b32 %r0, %t, 0, 31, -1").reports(AbsentLane).at("shfl", 1..);
    shuffle("ONLY 0..16;", "down.b32 %r0, %t, 1, 31, 0xffff")
        .reports(AbsentLane)
        .at("shfl", 15..16);
    shuffle("", "down.b32 %r0, %t, 8, 31, -1").shape(1, 24).reports(AbsentLane).at("shfl", 16..24);
    shuffle("ONLY 0..16;", "down.b32 %r0, %t, 1, 0x101f, 0xffff")
        .cleanly_gives((1..16).chain([15]));
    shuffle("ONLY 16..32; exit; ALL;", "idx.b32 %r0, %t, 3, 31, -1").cleanly_gives([3; 16]);
}

#[test]
fn a_lane_that_is_missing_from_its_own_mask() {
    case("bar.warp.sync 0xffff;").reports(AbsentLane).at("bar.warp.sync", 16..);
}

#[test]
fn a_named_barrier_orders_its_own_warps() {
    let pairs = "shr.u32 %r2, %t, 6; bar.sync %r2, 64;";
    orders(128, 32, pairs);
    races(128, 64, pairs);
}

pub fn handed_over() -> Case {
    case(
        "ONLY 128..256; st.shared.u32 [%slot], %t; bar.arrive 1, 256;
        ONLY 0..128; bar.sync 1, 256; ld.shared.u32 %r0, [%slot+512]; st.global.u32 [%mine], %r0;",
    )
    .shape(1, 256)
}

#[test]
fn arriving_warps_hand_over_to_waiting_ones() {
    handed_over().cleanly_gives(128..256);
}

#[test]
fn an_arrival_acquires_nothing_and_releases_nothing_later() {
    let halves = "ONLY 0..32; bar.arrive 1, 64; ONLY 32..64; bar.sync 1, 64;";
    exchange(64, 32, halves).reports(Race).at("ld.shared", 0..32).at("st.shared", 32..64);
    case(
        "ONLY 0..32; bar.arrive 1, 64; st.shared.u32 [%slot], 1;
        ONLY 32..64; bar.sync 1, 64; ld.shared.u32 %r0, [tile];",
    )
    .shape(1, 64)
    .reports(Race);
}

/// Warp 1 hands three rounds to warp 0, which sums them.
pub fn ping_pong() -> Case {
    case(
        "mov.u32 %r1, 0; mov.u32 %r2, 0;
        round:
        ONLY 32..64; st.shared.u32 [%slot], %r1; bar.arrive 1, 64; bar.sync 2, 64;
        ONLY 0..32; bar.sync 1, 64; ld.shared.u32 %r0, [%slot+128]; bar.arrive 2, 64;
        add.u32 %r2, %r2, %r0;
        ALL; add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 3; @%p0 bra round;
        st.global.u32 [%mine], %r2;",
    )
    .shape(1, 64)
}

#[test]
fn a_producer_that_does_not_wait_for_its_turn() {
    ping_pong().cleanly_gives([3; 32]);
    case("ONLY 0..32; bar.arrive 1, 64; bar.arrive 1, 64; ONLY 32..64; bar.sync 1, 64; bar.sync 1, 64;")
        .shape(1, 64)
        .leads_with(BarrierCount);
}

#[test]
fn a_count_smaller_than_the_warps_that_come() {
    exchange(128, 32, "bar.sync 1, 64;").leads_with(BarrierCount).at("bar.sync 1", ..);
    exchange(64, 32, "bar.sync 1, 32;").leads_with(BarrierCount);
    handed_over().replacing("1, 256", "1, 128").leads_with(BarrierCount);
}

#[test]
fn other_warps_may_use_a_barrier_after_the_first_are_known_to_be_done() {
    orders(128, 32, "ONLY 0..64; bar.sync 1, 64; ALL; bar.sync 0; ONLY 64..128; bar.sync 1, 64;");
}

#[test]
fn a_barrier_that_lacks_only_exited_threads_opens() {
    let kernel = |third_warp, barrier| {
        case(&format!("ONLY 32..64; exit; ONLY 64..96; {third_warp} ALL; {barrier}")).shape(1, 96)
    };
    kernel("", "bar.sync 0; st.global.u32 [%mine], 1;").cleanly_gives([1; 32]);
    kernel("bar.sync 2, 64;", "bar.sync 1, 64; bar.arrive 2, 64;")
        .reports(Deadlock)
        .at("bar.sync 1", 0..32);
}

#[test]
fn an_exit_releases_nothing() {
    exchange(64, 32, "ONLY 32..64; exit; ALL; bar.sync 0;").reports(Race).at("st.shared", 32..64);
}

#[test]
fn a_block_barrier_orders_no_other_block() {
    case("st.global.u32 [%mine], 1; bar.sync 0; ld.global.u32 %r0, [%out];")
        .shape(2, 32)
        .reports(Race)
        .in_blocks(&[0, 1]);
}

#[kernel(block = 64)]
fn rotate(#[comptime] buffers: usize, rounds: usize, output: &mut [u32]) {
    let words = shared_slice::<u32>(64 * buffers);
    let t = thread_index();
    let mut value = t as u32;
    for round in 0..rounds {
        let start = 64 * (round % buffers);
        words[start + t] = value;
        sync_threads();
        value = words[start + (t + 1) % 64];
    }
    output[t] = value;
}

pub fn rotated(buffers: usize, rounds: u64) -> Program {
    compiled(rotate(buffers), Target::Sm80).value(rounds).slice([0; 64])
}

#[test]
fn one_barrier_for_each_round_needs_two_buffers() {
    rotated(2, 9).cleanly_gives((0..64).map(|t| (t + 9) % 64));
    rotated(1, 1).cleanly_gives((1..64).chain([0]));
    rotated(1, 9).reports(Race).at("] = value", ..).at("value = words", ..).about("words", 0..64);
}

#[kernel(block = 32)]
fn sum_in_shared(#[comptime] synchronises: bool, output: &mut [u32]) {
    let sums = shared::<[u32; 32]>();
    let t = thread_index();
    sums[t] = t as u32;
    #[unroll]
    for distance in [16, 8, 4, 2, 1] {
        if synchronises {
            sync_warp();
        }
        if t < distance {
            sums[t] += sums[t + distance];
        }
    }
    if t == 0 {
        output[0] = sums[0];
    }
}

pub fn warp_sum(synchronises: bool) -> Program {
    compiled(sum_in_shared(synchronises), Target::Sm80).slice([0])
}

#[test]
fn a_reduction_that_counts_on_lockstep() {
    warp_sum(true).cleanly_gives([496]);
    warp_sum(false).leads_with(Race).at("sums[t + distance]", 0..16).about("sums", 1..32);
}
