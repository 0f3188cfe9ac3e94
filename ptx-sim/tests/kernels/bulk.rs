//! Bulk copies in both directions.

use ptx_sim::Class::*;

use crate::case::{Case, POISON, case, text};

const LOAD: &str = "@%first cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes";
const STORE: &str = "@%first cp.async.bulk.global.shared::cta.bulk_group";

/// Loads 128 bytes in two halves, runs `body`, and stores the tile.
fn load(body: &str) -> Case {
    case(&format!(
        "INIT 1;
        {LOAD} [tile], [%in], 64, [bar];
        {LOAD} [tile+64], [%in+64], 64, [bar];
        {body}
        ld.shared.u32 %r0, [%slot];
        st.global.u32 [%mine], %r0;"
    ))
    .unchecked()
}

fn expect(bytes: u32) -> String {
    format!("@%first mbarrier.arrive.expect_tx.shared.b64 _, [bar], {bytes};\n")
}

#[test]
fn a_load_lands_only_for_a_wait_that_needs_it() {
    load(&(expect(128) + "WAIT 0;")).gives(0..32);
    load(&(expect(128) + "bar.sync 0;")).gives([POISON; 32]);
    load(&(expect(128) + "WAIT 1;")).gives([POISON; 32]);
    load(&(expect(64) + "WAIT 0;")).gives((0..16).chain([POISON; 16]));
}

#[test]
fn a_deadlock_says_what_is_missing() {
    let message = |body: &str| text(&load(&format!("{body}WAIT 0;")).faults(Deadlock, ""));
    assert!(message(&expect(256)).contains("has 1 of 1 arrivals and 128 bytes outstanding"));
    assert!(message(&expect(48)).contains("80 bytes too many (48 expected, 128 delivered)"));
    let no_arrival = "@%first mbarrier.expect_tx.relaxed.cta.shared.b64 [bar], 128;\n";
    assert!(message(no_arrival).contains("has 0 of 1 arrivals and 0 bytes outstanding"));
}

/// Stores the thread indices, waits, overwrites the tile, and reads the destination back.
fn store(wait: &str) -> Case {
    case(&format!(
        "st.shared.u32 [%slot], %t;
        fence.proxy.async.shared::cta;
        bar.sync 0;
        {STORE} [%out], [tile], 128;
        cp.async.bulk.commit_group;
        {wait}
        bar.sync 0;
        st.shared.u32 [%slot], 99;
        ld.global.u32 %r0, [%mine];
        st.global.u32 [%mine+128], %r0;"
    ))
    .unchecked()
}

#[test]
fn a_full_wait_makes_a_store_visible() {
    store("cp.async.bulk.wait_group 0;").gives((0..32).chain(0..32));
}

#[test]
fn a_read_wait_frees_the_source_but_leaves_the_destination_stale() {
    store("cp.async.bulk.wait_group.read 0;").gives((0..32).chain([0; 32]));
}

#[test]
fn a_store_that_is_not_waited_for_reads_its_source_at_exit() {
    for wait in ["", "cp.async.bulk.wait_group 1;", "@!%first cp.async.bulk.wait_group 0;"] {
        store(wait).gives([[99; 32], [0; 32]].concat());
    }
}

#[test]
fn a_store_lands_before_its_absence_counts_as_a_deadlock() {
    case(&format!(
        "st.shared.u32 [%slot], 7;
        {STORE} [%out], [tile], 16;
        poll:
        ld.volatile.global.u32 %r0, [%out];
        setp.eq.u32 %p0, %r0, 0;
        @%p0 bra poll;"
    ))
    .unchecked()
    .gives([7, 7, 7, 7, 0]);
}

#[test]
fn broken_rules_fault() {
    case(&format!("INIT 1;\n{LOAD} [tile], [%in+8], 16, [bar];"))
        .faults(Misaligned, "aligned to 16");
    case(&format!("INIT 1;\n{LOAD} [tile], [%in+16], 4096, [bar];"))
        .faults(OutOfBounds, "out of bounds");
    case(&format!("{LOAD} [tile], [%in], 16, [bar];")).faults(MbarrierLifetime, "not initialised");
    case(&format!("mov.u32 %r0, 24;\n{STORE} [%out], [tile], %r0;"))
        .faults(InvalidCopy, "24 bytes");
    case(&format!("{STORE} [%out], [tile+4096], 32;")).faults(OutOfBounds, "out of bounds");
}
