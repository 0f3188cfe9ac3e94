//! `cp.async`, its groups, and its arrival on an mbarrier.

use ptx_sim::Class::*;

use crate::case::{Case, POISON, case};

/// Runs `body` with `%d0` at the thread's input word, and stores its slot of the tile.
fn copy(body: &str) -> Case {
    case(&format!(
        "mad.wide.u32 %d0, %t, 4, %in;
        {body}
        ld.shared.u32 %r0, [%slot];
        st.global.u32 [%mine], %r0;"
    ))
    .unchecked()
}

const ISSUE: &str = "cp.async.ca.shared.global [%slot], [%d0], 4;";

#[test]
fn bytes_land_only_at_a_wait_that_covers_them() {
    let after = |rest: &str| copy(&format!("{ISSUE}\n{rest}"));
    after("cp.async.wait_all;").gives(0..32);
    after("cp.async.commit_group;\ncp.async.wait_group 0;").gives(0..32);
    after("cp.async.commit_group;\ncp.async.commit_group;\ncp.async.wait_group 1;").gives(0..32);

    after("cp.async.commit_group;\nbar.sync 0;").gives([POISON; 32]);
    after("cp.async.wait_group 0;").gives([POISON; 32]);
    after("cp.async.commit_group;\ncp.async.wait_group 1;").gives([POISON; 32]);
    after("cp.async.bulk.commit_group;\ncp.async.bulk.wait_group 0;").gives([POISON; 32]);
}

#[test]
fn a_wait_covers_only_its_own_thread() {
    copy(&format!("{ISSUE}\ncp.async.commit_group;\n@%first cp.async.wait_group 0;\nbar.sync 0;"))
        .gives([0, POISON, POISON]);
}

#[test]
fn short_reads_fill_with_zeros() {
    copy(
        "setp.eq.u32 %p0, %t, 0;
        @%first cp.async.cg.shared.global [tile], [%in+16], 16, 5;
        @%first cp.async.ca.shared.global [tile+16], [%in+8192], 8, %p0;
        @%first cp.async.ca.shared.global [tile+24], [%in+8], 8, !%p0;
        cp.async.wait_all;
        bar.sync 0;",
    )
    .gives([4, 5, 0, 0, 0, 0, 2, 3, POISON]);
}

#[test]
fn an_mbarrier_tracks_earlier_copies() {
    for (count, variant) in [(33, ".noinc"), (1, "")] {
        copy(&format!(
            "INIT {count};
            {ISSUE}
            cp.async.mbarrier.arrive{variant}.shared.b64 [bar];
            cp.async.ca.shared.global [%slot], [%d0+128], 4;
            bar.sync 0;
            @%first mbarrier.arrive.shared.b64 _, [bar];
            WAIT 0;"
        ))
        .gives(0..32);
    }
}

#[test]
fn an_arrival_without_noinc_does_not_count() {
    let kernel =
        copy(&format!("INIT 32;\n{ISSUE}\ncp.async.mbarrier.arrive.shared.b64 [bar];\nWAIT 0;"));
    kernel.faults(Deadlock, "has 0 of 32 arrivals");
}

#[test]
fn a_bad_copy_faults_where_it_is_issued() {
    let finding = copy("cp.async.ca.shared.global [%slot], [%d0+4000], 4;")
        .faults(OutOfBounds, "out of bounds");
    let site = &finding.locations[0].site;
    assert_eq!(site.thread, [24, 0, 0]);
    assert!(site.instruction.starts_with("cp.async.ca"));
    copy("cp.async.cg.shared.global [%slot], [%in], 16;").faults(Misaligned, "aligned to 16");
    copy("cp.async.cg.shared.global [tile], [%in], 16, %t;").faults(InvalidCopy, "reads 17 bytes");
}
