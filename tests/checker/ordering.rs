//! Release and acquire patterns, scopes, and the algorithms that are built from them.

use ptx_sim::Class::*;

use crate::case::{Case, case};
use crate::check::Check;

/// Blocks and threads of each, such that the first and the last thread are that far apart.
type Apart = (u32, u32);
const LANES: Apart = (1, 2);
const WARPS: Apart = (1, 33);
const BLOCKS: Apart = (2, 1);

const WRITE: &str = "st.global.u32 [%out+8], 7;";
const READ: &str = "ld.global.u32 %r1, [%out+8];";

/// `FLAG` is a word of global memory.
fn flagged((blocks, threads): Apart, body: &str) -> Case {
    case(&body.replace("FLAG", "[%out+4]")).shape(blocks, threads)
}

/// The first thread writes a word and releases; the last acquires and gives the word out.
fn message(apart: Apart, release: &str, acquire: &str) -> Case {
    let last = apart.0 * apart.1 - 1;
    let reader = format!("ONLY {last}; {acquire} {READ} st.global.u32 [%out], %r1;");
    flagged(apart, &format!("{reader} ONLY 0; {WRITE} {release}"))
}

const RELEASES: [&str; 9] = [
    "st.release.gpu.u32 FLAG, 1;",
    "fence.acq_rel.gpu; st.relaxed.gpu.u32 FLAG, 1;",
    "fence.release.gpu; st.relaxed.gpu.u32 FLAG, 1;",
    "fence.sc.gpu; st.volatile.u32 FLAG, 1;",
    "membar.sys; red.gpu.add.u32 FLAG, 1;",
    "red.release.gpu.add.u32 FLAG, 1;",
    "atom.release.gpu.exch.b32 %r0, FLAG, 1;",
    "atom.acq_rel.gpu.cas.b32 %r0, FLAG, 0, 1;",
    "st.release.gpu.u32 FLAG, 2; st.relaxed.gpu.u32 FLAG, 1;",
];

const ACQUIRES: [&str; 7] = [
    "UNTIL eq 1 ld.acquire.gpu.u32 %r0, FLAG;",
    "UNTIL eq 1 ld.relaxed.gpu.u32 %r0, FLAG; fence.acq_rel.gpu;",
    "UNTIL eq 1 ld.relaxed.gpu.u32 %r0, FLAG; fence.acquire.gpu;",
    "UNTIL eq 1 ld.volatile.u32 %r0, FLAG; fence.sc.gpu;",
    "UNTIL eq 1 ld.relaxed.gpu.u32 %r0, FLAG; ld.acquire.gpu.u32 %r0, FLAG;",
    "UNTIL eq 1 atom.acquire.gpu.cas.b32 %r0, FLAG, 1, 3;",
    "UNTIL eq 1 atom.gpu.cas.b32 %r0, FLAG, 1, 3; membar.sys;",
];

#[track_caller]
fn passes_messages(apart: Apart, scope: &str) {
    for (release, acquire) in RELEASES.iter().flat_map(|r| ACQUIRES.map(|a| (r, a))) {
        println!("{release} with {acquire}");
        message(apart, &release.replace("gpu", scope), &acquire.replace("gpu", scope))
            .cleanly_gives([7]);
    }
}

#[test]
fn every_release_meets_every_acquire_between_lanes() {
    passes_messages(LANES, "cta");
}

#[test]
fn every_release_meets_every_acquire_between_warps() {
    passes_messages(WARPS, "cta");
}

#[test]
fn every_release_meets_every_acquire_between_blocks() {
    passes_messages(BLOCKS, "gpu");
}

#[track_caller]
fn loses_the_message(apart: Apart, release: &str, acquire: &str) {
    println!("{apart:?}: {release} with {acquire}");
    let found = message(apart, release, acquire).reports(Race);
    found.at(WRITE, 0..1).at(READ, apart.1 - 1..apart.1).about("output", 8..12);
}

#[test]
fn a_flag_that_is_not_released() {
    for release in [
        "st.relaxed.gpu.u32 FLAG, 1;",
        "st.volatile.u32 FLAG, 1;",
        "atom.exch.b32 %r0, FLAG, 1;",
        "atom.acquire.gpu.exch.b32 %r0, FLAG, 1;",
        "st.relaxed.gpu.u32 FLAG, 1; fence.acq_rel.gpu;",
        "fence.acquire.gpu; st.relaxed.gpu.u32 FLAG, 1;",
        "fence.proxy.async; st.relaxed.gpu.u32 FLAG, 1;",
        "st.release.gpu.u32 [%out+12], 1; st.relaxed.gpu.u32 FLAG, 1;",
        &format!("fence.acq_rel.gpu; {WRITE} st.relaxed.gpu.u32 FLAG, 1;"),
        &format!("st.release.gpu.u32 FLAG, 2; {WRITE} st.relaxed.gpu.u32 FLAG, 1;"),
    ] {
        for apart in [LANES, WARPS, BLOCKS] {
            loses_the_message(apart, release, ACQUIRES[0]);
        }
    }
}

#[test]
fn a_flag_that_is_not_acquired() {
    for acquire in [
        "UNTIL eq 1 ld.relaxed.gpu.u32 %r0, FLAG;",
        "UNTIL eq 1 ld.volatile.u32 %r0, FLAG;",
        "UNTIL eq 1 atom.release.gpu.cas.b32 %r0, FLAG, 1, 3;",
        "fence.acq_rel.gpu; UNTIL eq 1 ld.relaxed.gpu.u32 %r0, FLAG;",
        "UNTIL eq 1 ld.relaxed.gpu.u32 %r0, FLAG; fence.release.gpu;",
        "UNTIL eq 1 ld.relaxed.gpu.u32 %r0, FLAG; ld.acquire.gpu.u32 %r0, [%out+12];",
    ] {
        for apart in [LANES, WARPS, BLOCKS] {
            loses_the_message(apart, RELEASES[0], acquire);
        }
    }
}

#[test]
fn a_fence_whose_scope_leaves_out_the_other_block() {
    for fence in ["fence.acq_rel.cta;", "fence.sc.cta;", "membar.cta;", "fence.acq_rel.cluster;"] {
        loses_the_message(BLOCKS, &format!("{fence} st.relaxed.gpu.u32 FLAG, 1;"), ACQUIRES[0]);
        let acquire = format!("UNTIL eq 1 ld.relaxed.gpu.u32 %r0, FLAG; {fence}");
        loses_the_message(BLOCKS, RELEASES[0], &acquire);
    }
}

#[test]
fn a_flag_whose_scope_leaves_out_the_other_block() {
    let narrow = |pattern: &str| pattern.replace("gpu", "cta");
    message(BLOCKS, &narrow(RELEASES[0]), ACQUIRES[0]).leads_with(Race).in_blocks(&[0, 1]);
    message(BLOCKS, RELEASES[0], &narrow(ACQUIRES[0])).leads_with(Race).in_blocks(&[0, 1]);
    message(BLOCKS, "fence.acq_rel.gpu; st.relaxed.cta.u32 FLAG, 1;", ACQUIRES[0]).leads_with(Race);
    message(WARPS, &narrow(RELEASES[0]), &ACQUIRES[0].replace("gpu", "sys")).cleanly_gives([7]);
}

#[test]
fn fences_around_a_weak_flag() {
    message(WARPS, "fence.acq_rel.gpu; st.u32 FLAG, 1;", ACQUIRES[1]).leads_with(Race);
    message(WARPS, RELEASES[1], "UNTIL eq 1 ld.u32 %r0, FLAG; fence.acq_rel.gpu;").leads_with(Race);
}

/// Block 0 releases 1, block 1 sees it and runs `relay`, and only then does block 2 acquire.
fn relayed(relay: &str) -> Case {
    let body = format!(
        "ONLY 0; {WRITE} st.release.gpu.u32 FLAG, 1;
        ONLY 1; UNTIL eq 1 ld.relaxed.gpu.u32 %r0, FLAG; {relay}
        st.relaxed.gpu.u32 [%out+12], 1;
        ONLY 2; UNTIL eq 1 ld.relaxed.gpu.u32 %r0, [%out+12];
        UNTIL eq 2 ld.acquire.gpu.u32 %r0, FLAG; {READ} st.global.u32 [%out], %r1;"
    );
    flagged((3, 1), &body)
}

#[test]
fn a_release_carries_on_through_atomics() {
    relayed("atom.relaxed.gpu.add.u32 %r0, FLAG, 1;").cleanly_gives([7]);
    relayed("red.relaxed.gpu.add.u32 FLAG, 1;").cleanly_gives([7]);
    relayed("fence.acq_rel.gpu; st.relaxed.gpu.u32 FLAG, 2;").cleanly_gives([7]);
}

#[test]
fn a_store_of_another_thread_ends_a_release() {
    relayed("st.relaxed.gpu.u32 FLAG, 2;")
        .reports(Race)
        .at(WRITE, ..)
        .at(READ, ..)
        .in_blocks(&[0, 2]);
    relayed("st.release.gpu.u32 FLAG, 2;")
        .reports(Race)
        .at(WRITE, ..)
        .at(READ, ..)
        .in_blocks(&[0, 2]);
}

#[test]
fn a_reduction_and_a_fence_acquire_nothing() {
    let release = "st.release.gpu.u32 FLAG, 1; st.relaxed.gpu.u32 [%out+12], 1;";
    let then = |update| {
        format!("UNTIL eq 1 ld.relaxed.gpu.u32 %r0, [%out+12]; {update} fence.acq_rel.gpu;")
    };
    message(BLOCKS, release, &then("UNTIL eq 1 atom.or.b32 %r0, FLAG, 0;")).cleanly_gives([7]);
    loses_the_message(BLOCKS, release, &then("red.or.b32 FLAG, 0;"));
}

#[test]
fn an_acquire_holds_for_its_own_lane_only() {
    let kernel = |spread| {
        let body = format!(
            "ONLY 0; {WRITE} {} ONLY 32; {} ONLY 32..64; {spread} {READ}",
            RELEASES[0], ACQUIRES[0]
        );
        flagged((2, 32), &body)
    };
    kernel("bar.warp.sync -1;").is_clean();
    kernel("shfl.sync.idx.b32 %r0, %r0, 0, 31, -1;").reports(Race).at(READ, 1..);
}

#[test]
fn a_strong_write_that_was_seen_is_ordered_before_what_follows() {
    let body = "ONLY 0; st.relaxed.gpu.u32 FLAG, 1;
        ONLY 1; UNTIL eq 1 ld.relaxed.gpu.u32 %r0, FLAG; ld.u32 %r1, FLAG; st.u32 [%out], %r1;";
    flagged(BLOCKS, body).cleanly_gives([1]);
}

pub fn spin_lock() -> Case {
    let body = "UNTIL eq 0 atom.acquire.gpu.cas.b32 %r0, FLAG, 0, 1;
        ld.global.u32 %r1, [%out]; add.u32 %r1, %r1, 1; st.global.u32 [%out], %r1;
        st.release.gpu.u32 FLAG, 0;";
    flagged((3, 34), body)
}

#[test]
fn a_lock_that_lacks_an_ordering() {
    spin_lock().cleanly_gives([102, 0]);
    spin_lock().replacing("acquire", "relaxed").leads_with(Race).about("output", 0..4);
    spin_lock().replacing("release", "relaxed").leads_with(Race).about("output", 0..4);
    spin_lock().replacing(".gpu", ".cta").leads_with(Race);
}

/// Four blocks write their indices, and the last to finish sums them by thread.
pub fn last_block() -> Case {
    case(
        "st.global.u32 [%mine+1024], %index; bar.sync 0; mov.u32 %r0, 0;
        @%first fence.acq_rel.gpu; // release
        @%first atom.global.add.u32 %r0, [%out+512], 1;
        @%first fence.acq_rel.gpu; // acquire
        setp.eq.u32 %p0, %r0, 3; bar.red.or.pred %p0, 0, %p0; @!%p0 exit;
        mad.wide.u32 %d0, %t, 4, %out;
        ld.global.u32 %r1, [%d0+1024]; ld.global.u32 %r2, [%d0+1280]; add.u32 %r1, %r1, %r2;
        ld.global.u32 %r2, [%d0+1536]; add.u32 %r1, %r1, %r2;
        ld.global.u32 %r2, [%d0+1792]; add.u32 %r1, %r1, %r2; st.global.u32 [%d0], %r1;",
    )
    .shape(4, 64)
}

#[test]
fn a_last_block_that_lacks_a_fence() {
    last_block().cleanly_gives((0..64).map(|t| 4 * t + 384));
    for side in ["release", "acquire"] {
        let broken = last_block().replacing(&format!("@%first fence.acq_rel.gpu;\t// {side}"), "");
        broken.leads_with(Race).at("[%mine+1024]", ..).at("ld.global", ..);
    }
}

/// A scan of `b + 1` over blocks. A status of 1 publishes the block's own value, and 2 its prefix.
fn look_back() -> Case {
    case(
        "add.u32 %r1, %b, 1; st.global.u32 [%mine+1024], %r1; st.release.gpu.u32 [%mine+2048], 1;
        mov.u64 %d0, %mine;
        back:
        setp.eq.u64 %p0, %d0, %out; @%p0 bra publish; sub.u64 %d0, %d0, 4;
        UNTIL ne 0 ld.acquire.gpu.u32 %r0, [%d0+2048]; setp.eq.u32 %p0, %r0, 1;
        @%p0 ld.global.u32 %r2, [%d0+1024]; @!%p0 ld.global.u32 %r2, [%d0];
        add.u32 %r1, %r1, %r2; @%p0 bra back;
        publish:
        st.global.u32 [%mine], %r1; st.release.gpu.u32 [%mine+2048], 2;",
    )
    .shape(40, 1)
}

#[test]
fn a_look_back_with_relaxed_flags() {
    look_back().cleanly_gives((1..=40).map(|n| n * (n + 1) / 2));
    look_back().replacing("acquire", "relaxed").leads_with(Race);
    look_back().replacing("release", "relaxed").leads_with(Race);
}

pub fn grid_barrier() -> Case {
    case(
        "st.global.u32 [%mine+2048], %index; bar.sync 0;
        @!%first bra joined; red.release.gpu.add.u32 [%out+1024], 1;
        UNTIL eq 4 ld.acquire.gpu.u32 %r0, [%out+1024];
        joined:
        bar.sync 1; xor.b32 %r1, %index, 255; mad.wide.u32 %d0, %r1, 4, %out;
        ld.global.u32 %r1, [%d0+2048]; st.global.u32 [%mine], %r1;",
    )
    .shape(4, 64)
}

#[test]
fn a_grid_barrier_that_lacks_a_block_barrier() {
    grid_barrier().cleanly_gives((0..256).rev());
    grid_barrier().replacing("bar.sync 0;", "").reports(Race).at("[%mine+2048]", 1..);
    grid_barrier().replacing("bar.sync 1;", "").reports(Race).at("[%d0+2048]", 1..);
}

pub fn fenced_message() -> Case {
    message(BLOCKS, RELEASES[1], ACQUIRES[1])
}

#[test]
fn a_release_covers_what_the_thread_knew_from_others() {
    let kernel = |gather| {
        let body = format!(
            "ONLY 33; {WRITE} ALL; {gather} ONLY 0; {} ONLY 64; {} {READ} st.u32 [%out], %r1;",
            RELEASES[0], ACQUIRES[0]
        );
        flagged((2, 64), &body)
    };
    kernel("bar.sync 0;").cleanly_gives([7]);
    kernel("fence.acq_rel.gpu;").reports(Race).at(WRITE, 33..34).at(READ, 0..1);
}

#[test]
fn an_earlier_release_does_not_cover_a_later_write() {
    let body = format!(
        "ONLY 0; st.release.gpu.u32 FLAG, 1; {WRITE} st.release.gpu.u32 [%out+12], 1;
        ONLY 1; {} {READ}",
        ACQUIRES[0]
    );
    flagged(BLOCKS, &body).reports(Race).at(WRITE, ..).at(READ, ..);
}

#[test]
fn a_flag_in_shared_memory_orders_global_data() {
    let kernel = |release| {
        case(&format!(
            "@%first st.shared.u32 [tile], 0; bar.sync 0;
            ONLY 32; UNTIL eq 1 ld.acquire.cta.shared.u32 %r0, [tile]; {READ} st.u32 [%out], %r1;
            ONLY 0; {WRITE} st.{release}.cta.shared.u32 [tile], 1;"
        ))
        .shape(1, 64)
    };
    kernel("release").cleanly_gives([7]);
    kernel("relaxed").reports(Race).at(WRITE, 0..1).at(READ, 32..33);
}
