//! `cp.async`: per-thread groups, and arrivals on an mbarrier.

use ptx_dsl::cp_async::Size;
use ptx_dsl::prelude::*;
use ptx_sim::Class::*;

use crate::case::{Case, case};
use crate::check::Check;
use crate::dsl::compiled;
use crate::program::Program;

/// Where the barrier is.
#[derive(Clone, Copy, PartialEq)]
pub enum Barrier {
    BeforeWait,
    AfterWait,
    AfterRead,
}

#[kernel(block = 64)]
fn read_chunk(#[comptime] barrier: Barrier, distance: usize, input: &[u32], output: &mut [u32]) {
    let tile = shared::<[u32; 256]>();
    let t = thread_index();
    cp_async::copy(&mut tile[4 * t..], &input[4 * t..], Size::Cg16);
    cp_async::commit_group();
    if host!(barrier == Barrier::BeforeWait) {
        sync_threads();
    }
    cp_async::wait_group(0);
    if host!(barrier == Barrier::AfterWait) {
        sync_threads();
    }
    output[t] = tile[4 * ((t + distance) % 64)];
    if host!(barrier == Barrier::AfterRead) {
        sync_threads();
    }
}

pub fn chunks(barrier: Barrier, distance: u64) -> Program {
    compiled(read_chunk(barrier), Target::Sm80).value(distance).slice(0..256).slice([0; 64])
}

#[test]
fn reading_the_copies_of_others_after_a_wait_alone() {
    chunks(Barrier::AfterWait, 32).cleanly_gives((0..64).map(|t| 4 * (t ^ 32)));
    for barrier in [Barrier::BeforeWait, Barrier::AfterRead] {
        chunks(barrier, 0).cleanly_gives((0..64).map(|t| 4 * t));
        for distance in [1, 32] {
            let found = chunks(barrier, distance).reports(Race).saying("wait");
            found.at("cp_async::copy", ..).at("output[t] = tile", ..).about("tile", 0..256);
        }
    }
}

/// `COPY n;` copies the thread's word of row `n`, and `READ n;` gives it out. Rows have 32 words.
fn rows(body: &str) -> Case {
    let mut body = body.replace("COMMIT", "cp.async.commit_group");
    for (row, at) in [0, 128, 256].into_iter().enumerate() {
        let copy = format!("cp.async.ca.shared.global [%slot+{at}], [%d0+{at}], 4");
        let read = format!("ld.shared.u32 %r0, [%slot+{at}]; st.global.u32 [%mine], %r0");
        body = body.replace(&format!("COPY {row}"), &copy).replace(&format!("READ {row}"), &read);
    }
    case(&format!("mad.wide.u32 %d0, %t, 4, %in; {body}"))
}

#[track_caller]
fn races(body: &str) {
    rows(&format!("{body} ALL; cp.async.wait_all;")).reports(Race).at("cp.async.ca", ..);
}

#[test]
fn a_wait_leaves_the_newest_groups() {
    let three = "COPY 0; COMMIT; COPY 1; COMMIT; COPY 2; COMMIT;";
    rows(&format!("{three} cp.async.wait_group 2; READ 0; cp.async.wait_all;"))
        .cleanly_gives(0..32);
    rows(&format!("{three} cp.async.wait_group 1; READ 1; cp.async.wait_all;"))
        .cleanly_gives(32..64);
    races(&format!("{three} cp.async.wait_group 2; READ 1;"));
    races(&format!("{three} cp.async.wait_group 1; READ 2;"));
}

#[test]
fn an_empty_group_counts_for_the_thread_that_commits_it() {
    rows("COPY 0; COMMIT; COMMIT; cp.async.wait_group 1; READ 0;").cleanly_gives(0..32);
    races("COPY 0; COMMIT; @!%first COMMIT; cp.async.wait_group 1; READ 0;");
}

#[test]
fn an_uncommitted_copy() {
    rows("COPY 0; cp.async.wait_all; READ 0;").cleanly_gives(0..32);
    races("COPY 0; cp.async.wait_group 0; READ 0;");
    races("COMMIT; COPY 0; cp.async.wait_group 0; READ 0;");
}

#[test]
fn nothing_but_its_own_wait_completes_a_copy() {
    races("COPY 0; COMMIT; bar.sync 0; READ 0;");
    races("COPY 0; COMMIT; fence.sc.sys; READ 0;");
    races("COPY 0; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; READ 0;");
    races("COPY 0; COMMIT; @!%first cp.async.wait_all; bar.sync 0; READ 0;");
}

#[test]
fn writing_what_a_copy_in_flight_uses() {
    races("COPY 0; st.shared.u32 [%slot], 1;");
    races("COPY 0; st.global.u32 [%d0], 1;");
    races("COPY 0; cp.async.ca.shared.global [%slot], [%d0+128], 4;");
    rows("COPY 0; cp.async.wait_all; st.global.u32 [%d0], 1; COPY 0; cp.async.wait_all; READ 0;")
        .cleanly_gives([1; 32]);
}

#[test]
fn a_refill_while_others_still_read() {
    let read = "COPY 0; cp.async.wait_all; bar.warp.sync -1; ld.shared.u32 %r1, [tile];";
    rows(&format!("{read} bar.warp.sync -1; COPY 0; cp.async.wait_all;")).is_clean();
    races(&format!("{read} COPY 0;"));
}

#[test]
fn zeros_are_written_and_not_read() {
    let fill = "cp.async.ca.shared.global [%slot], [%d0], 4, 0;";
    rows(&format!("{fill} st.global.u32 [%d0], 1; cp.async.wait_all; READ 0;"))
        .cleanly_gives([0; 32]);
    races(&format!("{fill} READ 0;"));
}

#[test]
fn a_copy_that_nothing_waits_for() {
    rows("COPY 0; COMMIT;").reports(InFlightAtExit).at("cp.async.ca", ..);
    rows("COPY 0; COMMIT; cp.async.wait_group 1;").reports(InFlightAtExit);
    rows("COPY 0; COMMIT; @!%first cp.async.wait_all;")
        .reports(InFlightAtExit)
        .at("cp.async.ca", 0..1);
}

const NOINC: &str = "cp.async.mbarrier.arrive.noinc.shared.b64 [bar];";
const HOLD: &str = "cp.async.mbarrier.arrive.shared.b64 [bar];";
const ARRIVE: &str = "mbarrier.arrive.shared.b64 _, [bar];";
const READ_NEIGHBOUR: &str =
    "xor.b32 %r1, %slot, 4; ld.shared.u32 %r0, [%r1]; st.global.u32 [%mine], %r0;";

pub fn held_open() -> Case {
    rows(&format!("INIT 32; COPY 0; {HOLD} {ARRIVE} WAIT 0; {READ_NEIGHBOUR}"))
}

#[test]
fn an_mbarrier_shows_tracked_copies_to_every_waiter() {
    let swapped = || (0..32).map(|t| t ^ 1);
    held_open().cleanly_gives(swapped());
    rows(&format!("INIT 32; COPY 0; {NOINC} WAIT 0; {READ_NEIGHBOUR}")).cleanly_gives(swapped());
    rows(&format!("INIT 32; COPY 0; COMMIT; {NOINC} WAIT 0; {READ_NEIGHBOUR}")).is_clean();
}

#[test]
fn an_mbarrier_does_not_track_other_copies() {
    races(&format!("INIT 32; COPY 0; {ARRIVE} WAIT 0; READ 0;"));
    races(&format!("INIT 32; COPY 0; {NOINC} COPY 1; WAIT 0; READ 1;"));
    races(&format!("INIT 1; COPY 0; @%first {NOINC} WAIT 0; READ 0;"));
}

#[test]
fn an_arrival_of_copies_releases_no_ordinary_store() {
    rows(&format!("INIT 32; st.shared.u32 [%slot], 1; COPY 1; {NOINC} WAIT 0; {READ_NEIGHBOUR}"))
        .reports(Race)
        .at("st.shared", ..)
        .at("ld.shared", ..);
}

#[test]
fn an_arrival_of_copies_is_counted_only_with_noinc() {
    rows(&format!("INIT 32; COPY 0; {HOLD} WAIT 0;")).reports(Deadlock);
    rows(&format!("INIT 32; COPY 0; {NOINC} {ARRIVE} WAIT 0; READ 0;")).leads_with(MbarrierPhase);
}

/// Thread 0 arrives with the token in `%d1`, and `wait` leaves its answer in `%r0`.
fn tracked(wait: &str) -> Case {
    rows(&format!(
        "INIT 33; COPY 0; {NOINC}
        ONLY 0; mbarrier.arrive.shared.b64 %d1, [bar]; {wait}
        ALL; bar.sync 0; READ 0;"
    ))
}

const ON_TOKEN: &str = "poll:\nmbarrier.test_wait.shared.b64 %p0, [bar], %d1; @!%p0 bra poll;";

#[test]
fn a_parity_taken_from_a_token() {
    tracked(ON_TOKEN).cleanly_gives(0..32);
    tracked("WAIT 0;").cleanly_gives(0..32);
    for (bits, culprit) in [
        ("and.b64 %d2, %d1, 1; cvt.u32.u64 %r1, %d2;", "and.b64"),
        ("shr.u64 %d2, %d1, 63; cvt.u32.u64 %r1, %d2;", "shr.u64"),
        ("cvt.u32.u64 %r1, %d1; and.b32 %r1, %r1, 1;", "%r1"),
        ("mov.b64 {_, %r1}, %d1; shr.u32 %r1, %r1, 31;", "%r1"),
        ("mov.b64 %d2, %d1; setp.lt.s64 %p0, %d2, 0; selp.u32 %r1, 1, 0, %p0;", "setp.lt.s64"),
    ] {
        tracked(&format!("{bits} WAIT %r1;")).leads_with(MbarrierToken).at(culprit, 0..1);
    }
}

#[test]
fn a_token_may_be_moved_chosen_and_stored() {
    for carry in [
        "mov.b64 %d2, %d1; mov.b64 %d1, %d2;",
        "selp.b64 %d1, %d1, 0, %first;",
        "st.shared.b64 [tile+512], %d1; ld.shared.b64 %d1, [tile+512];",
        "mov.b64 %d2, %d1; mov.b64 %d2, 5; add.u64 %d2, %d2, 1;",
    ] {
        tracked(&format!("{carry}\n{ON_TOKEN}")).cleanly_gives(0..32);
    }
}

/// Gives out each of `rows` rows reversed, through a ring of three stages.
#[kernel(block = 64)]
fn reverse_rows(#[comptime] drains: bool, rows: usize, input: &[u32], output: &mut [u32]) {
    let ring = shared::<[u32; 3 * 64]>();
    let t = thread_index();
    for row in 0..rows + 2 {
        if row >= 2 {
            cp_async::wait_group(1);
            sync_threads();
            output[64 * (row - 2) + t] = ring[64 * ((row - 2) % 3) + 63 - t];
        }
        if row < rows {
            cp_async::copy(&mut ring[64 * (row % 3) + t..], &input[64 * row + t..], Size::Ca4);
        }
        if drains || row < rows {
            cp_async::commit_group();
        }
    }
    if !drains {
        cp_async::wait_all();
    }
}

pub fn three_stages(drains: bool) -> Program {
    compiled(reverse_rows(drains), Target::Sm80).value(7).slice(0..448).slice([0; 448])
}

#[test]
fn the_tail_of_a_pipeline_commits_no_empty_groups() {
    three_stages(true).cleanly_gives((0..448).map(|word| word ^ 63));
    let found = three_stages(false).reports(Race);
    found.at("cp_async::copy(&mut ring", ..).at("= ring[", ..).about("ring", 0..64);
}
