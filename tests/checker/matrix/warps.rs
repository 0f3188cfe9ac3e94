//! Who must take part in a matrix instruction, and `ldmatrix` and `stmatrix` as accesses.

use ptx_sim::Class::*;

use super::{CYCLE, warpgroup};
use crate::case::{Case, case};
use crate::check::Check;

#[test]
fn a_warpgroup_is_incomplete() {
    let whole = warpgroup(&format!("FILL;\n{CYCLE}"));
    whole.clone().shape(2, 256).replacing("%index, 128", "%t, 128").cleanly_gives([16; 512]);
    whole
        .clone()
        .shape(1, 192)
        .reports(WarpgroupDivergence)
        .at("wgmma.fence", 128..192)
        .saying("incomplete");
    whole
        .shape(1, 250)
        .reports(WarpgroupDivergence)
        .at("wgmma.fence", 224..250)
        .saying("some lanes");
}

#[test]
fn four_warps_that_are_not_a_warpgroup() {
    let some = |threads: &str| warpgroup(&format!("FILL;\nONLY {threads};\n{CYCLE}")).shape(1, 256);
    some("128..256").is_clean();
    some("32..160").reports(WarpgroupDivergence).saying("exits without");
}

#[test]
fn a_warp_waits_elsewhere() {
    let skipping = warpgroup(&format!("FILL;\nONLY 0..96;\n{CYCLE}\nALL;\nbar.sync 0;"));
    skipping.reports(WarpgroupDivergence).at("wait_group", 0..96).at("bar.sync", 96..128);
}

#[test]
fn warps_run_different_copies_of_a_product() {
    let split = warpgroup(&format!("FILL;\nONLY 0..64;\n{CYCLE}\nONLY 64..128;\n{CYCLE}"));
    split.reports(WarpgroupDivergence).at("wgmma", 0..64).at("wgmma", 64..128);
}

#[test]
fn descriptors_differ() {
    let by = |threads: u32| {
        warpgroup(&format!(
            "FILL;
            div.u32 %r0, %t, {threads};
            mad.wide.u32 %d0, %r0, 1, %tile;
            FENCE;\nMULTIPLY %d0;\nCOMMIT;\nFINISH 0;"
        ))
        .allowing(UninitialisedRead)
    };
    by(128).is_clean();
    by(64).reports(WarpgroupDivergence).saying("different descriptors");
    by(127).reports(WarpgroupDivergence).at("mma_async", 96..128).saying("lanes differ");
}

/// Each thread has its own 16 bytes at `%row`, and those of the next warp's lane at `%other`.
fn rows(body: &str) -> Case {
    let start = ".reg .b32 %row, %other;
        mov.u32 %row, tile;
        mad.lo.u32 %row, %t, 16, %row;
        xor.b32 %other, %row, 512;";
    case(&format!("{start}\n{}", body.replace("M8N8", "sync.aligned.m8n8"))).shape(1, 64)
}

const PUT: &str = "stmatrix.M8N8.x4.shared.b16 [%row], {%t, %t, %t, %t};";

pub fn exchanged(between: &str) -> Case {
    rows(&format!(
        "{PUT}\n{between}\nldmatrix.M8N8.x1.shared.b16 {{%r0}}, [%other];\nst.global.u32 [%mine], %r0;"
    ))
}

#[test]
fn fragments_are_exchanged_with_no_barrier() {
    exchanged("bar.sync 0;").cleanly_gives((0..64).map(|t| t ^ 32));
    exchanged("bar.warp.sync -1;")
        .reports(Race)
        .at("stmatrix", ..)
        .at("ldmatrix", ..)
        .about("tile", 0..1024);
}

#[test]
fn a_bulk_store_of_what_stmatrix_wrote() {
    let stored = |fence: &str| {
        rows(&format!(
            "{PUT}\n{fence}\nbar.sync 0;\nONLY 0;\nSTORE [%out], [tile], 1024;
            cp.async.bulk.commit_group;\ncp.async.bulk.wait_group 0;"
        ))
    };
    stored("fence.proxy.async;").cleanly_gives(0..32);
    stored("").reports(MissingProxyFence).at("stmatrix", ..);
}

#[test]
fn only_the_lanes_that_name_rows_need_good_addresses() {
    let loaded = |matrices: &str, results: &str, offset: i32| {
        rows(&format!(
            "{PUT}\nbar.sync 0;
            setp.eq.u32 %p0, %t, 8;
            @%p0 add.u32 %row, %row, {offset};
            ldmatrix.M8N8.{matrices}.shared.b16 {results}, [%row];"
        ))
    };
    for (offset, class) in [(8, Misaligned), (1 << 20, OutOfBounds), (2048, UninitialisedRead)] {
        loaded("x1", "{%r0}", offset).is_clean();
        loaded("x2", "{%r0, %r1}", offset).reports(class).at("ldmatrix", 8..9);
    }
    rows("ldmatrix.M8N8.x1.b16 {%r0}, [%in];").reports(OutOfBounds).saying("own shared memory");
}

#[test]
fn lanes_are_absent() {
    let mma = "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%r0, %r1}, {%t}, {%t}, {%t, %t};";
    let load = "ldmatrix.M8N8.x1.shared.b16 {%r0}, [%row];";
    for instruction in [mma, load, PUT, "movmatrix.M8N8.trans.b16 %r0, %t;"] {
        let run_by = |threads: &str| {
            rows(&format!("{PUT}\nbar.sync 0;\n{}", threads.replace("IT", instruction)))
        };
        run_by("ONLY 0..32;\nIT").is_clean();
        run_by("ONLY 0..48;\nIT").reports(AbsentLane).at("sync.aligned", 32..48);
        run_by("ONLY 0..48;\nIT\nONLY 48..64;\nIT").leads_with(AbsentLane);
        run_by("ONLY 0..48;\nIT\nALL;\nbar.sync 0;").reports(Deadlock).saying("lanes 16-31");
    }
}

#[test]
fn lanes_that_come_one_after_another_run_it_together() {
    let body = "setp.lt.u32 %p0, %t, 5;
        @%p0 bra late;
        back:
        movmatrix.M8N8.trans.b16 %r0, %t;
        movmatrix.M8N8.trans.b16 %r0, %r0;
        st.global.u32 [%mine], %r0;
        exit;
        late:
        bra back;";
    rows(body).cleanly_gives(0..64);
}
