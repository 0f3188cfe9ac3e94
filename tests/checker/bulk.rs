//! Bulk copies: what their groups and mbarriers complete, and for whom.

use ptx_dsl::prelude::*;
use ptx_sim::Class::*;

use crate::case::{Case, case};
use crate::check::Check;
use crate::dsl::compiled;
use crate::program::Program;

#[kernel(block = 32)]
fn load_row(#[comptime] arrives: bool, input: &[u32], output: &mut [u32]) {
    let row = shared_slice::<u32>(64);
    let full = Mbarrier::new();
    let t = thread_index();
    if t == 0 {
        full.init(1);
    }
    sync_threads();
    if t == 0 {
        if arrives {
            full.arrive_expect_tx(256);
        } else {
            full.expect_tx(256);
        }
        bulk::load(row, &input[..64], full);
    }
    full.wait_parity(0);
    output[t] = row[t + 32];
}

pub fn loaded_row(arrives: bool) -> Program {
    compiled(load_row(arrives), Target::Sm90a).slice(0..64).slice([0; 32])
}

#[test]
fn expecting_bytes_without_arriving() {
    loaded_row(true).cleanly_gives(32..64);
    let found = loaded_row(false).reports(Deadlock).saying("full").saying("of 1 arrival");
    found.at("wait_parity", 0..32).at("full.expect_tx", 0..1);
}

const EXPECT: &str = "mbarrier.arrive.expect_tx.shared.b64 _, [bar],";
const HALVES: &str = "LOAD [tile], [%in], 64, [bar]; LOAD [tile+64], [%in+64], 64, [bar];";

/// Thread 0 runs `issue`; the warp then waits and copies the tile out, with no proxy fence.
fn load(issue: &str) -> Case {
    case(&format!(
        "INIT 1 1; ONLY 0; {issue}
        ALL; WAIT 0; ld.shared.u32 %r0, [%slot]; st.global.u32 [%mine], %r0;"
    ))
}

#[test]
fn a_load_may_be_issued_before_its_bytes_are_expected() {
    load(&format!("LOAD [tile], [%in], 128, [bar]; {EXPECT} 128;")).cleanly_gives(0..32);
}

#[test]
fn loads_may_share_an_expectation_or_split_one() {
    load(&format!("{EXPECT} 128; {HALVES}")).cleanly_gives(0..32);
    load(&format!("mbarrier.expect_tx.shared.b64 [bar], 32; {HALVES} {EXPECT} 96;"))
        .cleanly_gives(0..32);
}

#[test]
fn expecting_one_of_two_loads() {
    load(&format!("{EXPECT} 64; {HALVES}")).leads_with(MbarrierBytes).saying("64").saying("128");
    load(&format!("{HALVES} {EXPECT} 64;")).leads_with(MbarrierBytes);
}

#[test]
fn arriving_without_expecting_bytes() {
    load(&format!("{HALVES} mbarrier.arrive.shared.b64 _, [bar];")).leads_with(MbarrierBytes);
}

#[test]
fn a_wait_covers_only_the_loads_of_its_own_mbarrier() {
    load(&format!(
        "{EXPECT} 64; mbarrier.arrive.expect_tx.shared.b64 _, [bar+8], 64;
        LOAD [tile], [%in], 64, [bar]; LOAD [tile+64], [%in+64], 64, [bar+8]; WAIT 0 bar+8;"
    ))
    .reports(Race)
    .at("ld.shared", 16..32)
    .at("[tile+64]", 0..1);
}

#[test]
fn a_load_publishes_its_own_bytes_only() {
    let (write, copy) = ("st.shared.u32 [tile+124], 31;", "LOAD [tile], [%in], 112, [bar];");
    let with = |issue: String| load(&issue).replacing("[%slot]", "[tile+124]");
    with(format!("{write} {EXPECT} 112; {copy}")).cleanly_gives([31; 32]);
    with(format!("{EXPECT} 112; {write} {copy}")).reports(Race).at("st.shared", 0..1);
}

#[test]
fn touching_what_a_load_in_flight_uses() {
    for access in ["ld.shared.u32 %r1, [tile];", "st.global.u32 [%in+64], 1;"] {
        load(&format!("{EXPECT} 128; {HALVES} {access}")).reports(Race).at(access, 0..1);
    }
    let both = "LOAD [tile], [%in], 128, [bar]; LOAD [tile+112], [%in], 16, [bar];";
    load(&format!("{EXPECT} 144; {both}")).reports(Race).about("tile", 112..128);
}

#[test]
fn one_waiter_passes_a_load_on_through_a_barrier() {
    let kernel = |barrier| {
        case(&format!(
            "INIT 1; ONLY 0; {EXPECT} 128; {HALVES} WAIT 0;
            ALL; {barrier} ld.shared.u32 %r0, [%slot]; st.global.u32 [%mine], %r0;"
        ))
    };
    kernel("bar.sync 0;").cleanly_gives(0..32);
    kernel("").leads_with(Race).at("ld.shared", 1..);
}

#[test]
fn a_load_that_nothing_waits_for() {
    case(&format!("INIT 1; ONLY 0; {EXPECT} 128; LOAD [tile], [%in], 128, [bar];"))
        .reports(InFlightAtExit)
        .at("cp.async.bulk", 0..1);
}

/// Thread 0 stores the thread indices to `%out`, and goes on with `rest`.
fn store(rest: &str) -> Case {
    let rest = rest.replace("COMMIT", "cp.async.bulk.commit_group");
    case(&format!(
        "st.shared.u32 [%slot], %t; fence.proxy.async; INIT 1;
        ONLY 0; STORE [%out], [tile], 128; {}",
        rest.replace("DONE", "cp.async.bulk.wait_group")
    ))
}

const OVERWRITE: &str = "st.shared.u32 [%slot], 99;";
const READ_BACK: &str = "ld.global.u32 %r0, [%mine];";

#[test]
fn a_source_is_free_after_either_wait() {
    for wait in ["DONE 0;", "DONE.read 0;"] {
        store(&format!("COMMIT; {wait} ALL; bar.sync 0; {OVERWRITE}")).cleanly_gives(0..32);
        store(&format!("COMMIT; {wait} ALL; {OVERWRITE}")).reports(Race).at(OVERWRITE, 1..);
    }
    store("ld.shared.u32 %r0, [tile]; COMMIT; DONE.read 0;").cleanly_gives(0..32);
}

#[test]
fn a_destination_is_visible_after_the_full_wait_only() {
    store(&format!("COMMIT; DONE 0; ALL; bar.sync 0; {READ_BACK}")).cleanly_gives(0..32);
    store(&format!("COMMIT; DONE.read 0; DONE 0; {READ_BACK}")).cleanly_gives(0..32);
    store(&format!("COMMIT; DONE.read 0; {READ_BACK}")).reports(Race).at(READ_BACK, 0..1);
    store(&format!("COMMIT; DONE 0; ALL; {READ_BACK}")).reports(Race).at(READ_BACK, 1..);
}

#[test]
fn a_wait_that_does_not_cover_the_store() {
    for wait in [
        "DONE 0;",
        "COMMIT; DONE 1;",
        "COMMIT; cp.async.wait_all;",
        "COMMIT; ALL; bar.sync 0; @!%first DONE 0; bar.sync 0; ONLY 0;",
    ] {
        store(&format!("{wait} {OVERWRITE} COMMIT; DONE 0;")).reports(Race).at("bulk_group", 0..1);
        store(wait).reports(InFlightAtExit).at("bulk_group", 0..1);
    }
}

#[test]
fn stores_to_the_same_bytes() {
    let again = "STORE [%out], [tile+64], 16; COMMIT; DONE 0;";
    store(&format!("COMMIT; DONE 0; {again}")).cleanly_gives((16..20).chain(4..32));
    for between in ["", "COMMIT;", "COMMIT; DONE.read 0;"] {
        store(&format!("{between} {again}")).reports(Race);
    }
}

#[test]
fn a_warp_may_issue_one_store_in_all_its_lanes() {
    let kernel = |source| {
        case(&format!(
            "st.shared.u32 [%slot], %t; fence.proxy.async; bar.sync 0;
            and.b32 %r0, %slot, {source}; STORE [%out], [%r0], 16;
            cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
        ))
    };
    kernel("~127").cleanly_gives(0..4);
    kernel("~15").reports(Race);
}

#[test]
fn loading_what_a_store_wrote() {
    let reload = format!("{EXPECT} 128; LOAD [tile+128], [%out], 128, [bar]; WAIT 0;");
    store(&format!("COMMIT; DONE 0; {reload}")).cleanly_gives(0..32);
    store(&format!("COMMIT; DONE.read 0; {reload}")).reports(Race);
}

#[test]
fn a_flag_published_before_the_store_is_visible() {
    let kernel = |wait| {
        case(&format!(
            "st.shared.v4.u32 [tile], {{1, 2, 3, 4}};
            ONLY 0; fence.proxy.async; STORE [%in], [tile], 16; cp.async.bulk.commit_group;
            cp.async.bulk.{wait} 0; st.release.gpu.global.u32 [%out+4], 1;
            ONLY 1; UNTIL eq 1 ld.acquire.gpu.global.u32 %r0, [%out+4];
            ld.global.u32 %r0, [%in+8]; st.global.u32 [%out], %r0;"
        ))
        .shape(2, 1)
    };
    kernel("wait_group").cleanly_gives([3]);
    kernel("wait_group.read").reports(Race).in_blocks(&[0, 1]);
}
