//! What a `wgmma` reads from shared memory, and when that may be written.

use ptx_sim::Class::*;
use ptx_sim::Severity;

use super::{CYCLE, STORE_ONES, warpgroup};
use crate::case::Case;
use crate::check::{Check, SEEDS, run};
use crate::program::Program;

/// Each thread stores its part of B, and then runs `between`.
pub fn stored(between: &str) -> Case {
    warpgroup(&format!("{STORE_ONES}\n{between}\n{CYCLE}"))
}

#[test]
fn a_tile_that_the_warpgroup_has_just_stored() {
    stored("fence.proxy.async;\nbar.sync 0;").cleanly_gives([16; 128]);
    stored("bar.sync 0;\nfence.proxy.async;").cleanly_gives([16; 128]);
    let unordered = stored("fence.proxy.async;").reports(Race);
    unordered.at("st.shared", ..).at("mma_async", ..).saying("neither a barrier nor a proxy fence");
    stored("bar.sync 0;").reports(MissingProxyFence).at("st.shared", ..).at("mma_async", ..);
    for seed in SEEDS {
        let mut classes =
            Vec::from_iter(run(&stored("").program(), seed).0.iter().map(|it| it.class));
        classes.sort();
        assert_eq!(classes, [Race, MissingProxyFence]);
    }
}

#[test]
fn a_tile_that_cp_async_has_filled() {
    let copied = |after: &str| {
        warpgroup(&format!(
            "cp.async.cg.shared.global [%piece], [%in], 16;\n{after}\nbar.sync 0;\n{CYCLE}"
        ))
    };
    copied("cp.async.wait_all;\nfence.proxy.async;").is_clean();
    copied("cp.async.wait_all;").reports(MissingProxyFence).at("cp.async.cg", ..);
    copied("fence.proxy.async;").leads_with(Race).at("cp.async.cg", ..).at("mma_async", ..);
}

#[test]
fn every_warp_must_wait_for_the_load_of_b() {
    let waited_by = |threads: &str| {
        warpgroup(&format!(
            "INIT 1;
            @%first mbarrier.arrive.expect_tx.shared.b64 _, [bar], 2048;
            @%first LOAD [tile], [%in], 2048, [bar];
            ONLY {threads};\nWAIT 0;\nALL;\n{CYCLE}"
        ))
    };
    waited_by("0..128").is_clean();
    waited_by("0..96").reports(Race).at("mma_async", 96..128).at("cp.async.bulk", 0..1);
    waited_by("32..128").reports(Race).at("mma_async", 0..32);
}

#[test]
fn a_warp_reads_only_its_own_rows_of_a() {
    let of_a = |first_piece: u32| {
        warpgroup(&format!(
            "FILL;
            xor.b32 %r0, %piece, {};
            st.shared.v4.b32 [%r0+2048], {{%one, %one, %one, %one}};
            fence.proxy.async;
            add.u64 %d1, %tile, 128;
            {CYCLE}",
            16 * first_piece
        ))
        .replacing("{%a0, %a1, %a2, %a3}, %tile, 1, 1, 1", "%d1, %tile, 1, 1, 1, 0")
    };
    of_a(31).cleanly_gives([16; 128]);
    of_a(32).reports(Race).about("tile", 2048..4096);
}

#[test]
fn a_part_of_the_tile_is_never_written() {
    let partial = warpgroup(&format!("FILL;\n{CYCLE}")).replacing("%index, 128;", "%index, 127;");
    partial.reports(UninitialisedRead).at("mma_async", ..).about("tile", 2032..2033);
}

/// Two warpgroups multiply by one B, which the first then refills.
pub fn refilled(before_wait: &str, after_wait: &str) -> Case {
    warpgroup(&format!(
        "FILL;\nFENCE;\nMULTIPLY;\nCOMMIT;\n{before_wait}\nFINISH 0;\n{after_wait}\nOUTPUT;
        ONLY 0..128;
        cp.async.cg.shared.global [%piece], [%in], 16;
        cp.async.wait_all;"
    ))
    .shape(1, 256)
}

#[test]
fn one_warpgroup_refills_what_the_other_still_reads() {
    refilled("", "bar.sync 0;").cleanly_gives([16; 256]);
    let found = refilled("bar.sync 0;", "").reports(Race);
    let found = found.at("cp.async.cg", 0..128).at("mma_async", 128..256);
    found.saying("of warpgroup 1, and the write of warpgroup 0");
}

#[test]
fn a_warp_overwrites_the_tile_after_its_own_wait_alone() {
    let reused = |between: &str| {
        warpgroup(&format!("FILL;\n{CYCLE}\n{between}\nst.shared.u32 [%piece], 0;"))
    };
    reused("bar.sync 0;").cleanly_gives([16; 128]);
    reused("").reports(WarpgroupRelease).at("st.shared.u32", ..).at("mma_async", ..);
    reused("").allowing(WarpgroupRelease).cleanly_gives([16; 128]);
}

/// Thread 128 loads four tiles of ones to fours through two stages. After it has committed a step,
/// the warpgroup runs `ending`, in which `RELEASE` and `RELEASE_LAST` have every `stride`th thread
/// free this step's stage and the one before.
pub fn ring(stride: u32, ending: &str) -> Program {
    let mut body = format!(
        ".shared .align 8 .b64 empty[2];
        @%first mbarrier.init.shared.b64 [empty], {count};
        @%first mbarrier.init.shared.b64 [empty+8], {count};
        INIT 1 1;
        rem.u32 %r0, %t, {stride};
        setp.eq.u32 %p0, %r0, 0;
        ONLY 128;\n",
        count = 128 / stride
    );
    let steps = || (0..4).map(|step| (step, 8 * (step % 2), step / 2));
    for (step, at, parity) in steps() {
        body += &format!(
            "WAIT {} empty+{at};
            mbarrier.arrive.expect_tx.shared.b64 _, [bar+{at}], 2048;
            LOAD [tile+{}], [%in+{}], 2048, [bar+{at}];\n",
            1 - parity,
            256 * at,
            2048 * step
        );
    }
    body += "ONLY 0..128;\n";
    for (step, at, parity) in steps() {
        let release = |at| format!("@%p0 mbarrier.arrive.shared.b64 _, [empty+{at}]");
        let last = if step == 0 { "mov.u32 %r0, 0".to_owned() } else { release(8 - at) };
        let ending = ending.replace("RELEASE_LAST", &last).replace("RELEASE", &release(at));
        body += &format!(
            "WAIT {parity} bar+{at};\nadd.u64 %d0, %tile, {};\nFENCE;\nMULTIPLY %d0;\nCOMMIT;\n{ending}\n",
            16 * at
        );
    }
    let mut program = warpgroup(&(body + "FINISH 0;\nOUTPUT;")).shape(1, 160).program();
    program.buffers[0] =
        [0x3c00, 0x4000, 0x4200, 0x4400].map(|half| [half * 0x1_0001; 512]).concat();
    program
}

pub const AFTER_WAIT: &str = "FINISH 0;\nRELEASE;";
pub const ONE_BEHIND: &str = "FINISH 1;\nRELEASE_LAST;";
const SUMS: [u32; 128] = [16 * (1 + 2 + 3 + 4); 128];

#[test]
fn a_stage_is_released_before_its_product_is_waited_for() {
    ring(1, AFTER_WAIT).cleanly_gives(SUMS);
    ring(1, ONE_BEHIND).cleanly_gives(SUMS);
    for early in ["RELEASE;\nFINISH 0;", "FINISH 1;\nRELEASE;"] {
        for stride in [1, 32] {
            let found = ring(stride, early).leads_with(Race).about("tile", 0..4096);
            let found = found.at("cp.async.bulk", 128..129).at("mma_async", 0..128);
            found.at("_, [empty", 0..128).saying("before a wait covers");
        }
    }
}

#[test]
fn one_arrival_for_each_warp_frees_a_stage_with_no_proxy_fence() {
    ring(32, AFTER_WAIT).cleanly_gives(SUMS);
    ring(32, ONE_BEHIND).cleanly_gives(SUMS);
}

#[test]
fn one_arrival_for_the_warpgroup_is_only_a_warning() {
    assert_eq!(WarpgroupRelease.severity(), Severity::Warning);
    for ending in [AFTER_WAIT, ONE_BEHIND] {
        for seed in SEEDS {
            let (findings, output) = run(&ring(128, ending), seed);
            assert!(
                !findings.is_empty() && findings.iter().all(|it| it.class == WarpgroupRelease),
                "{findings:?}"
            );
            assert_eq!(output[..128], SUMS);
        }
    }
}

#[test]
fn an_arrival_in_the_other_block_frees_a_stage_at_the_default_scope() {
    let freed = |before_wait: &str, after_wait: &str| {
        let body = format!(
            "INIT 1 8;
            barrier.cluster.arrive;
            barrier.cluster.wait;
            mov.u32 %r1, bar;
            mapa.shared::cluster.u32 %r1, %r1, 0;
            rem.u32 %r0, %t, 32;
            setp.eq.u32 %p0, %r0, 0;
            @%first mbarrier.arrive.expect_tx.shared.b64 _, [bar], 2048;
            @%first LOAD [tile], [%in], 2048, [bar];
            WAIT 0;
            @%first mbarrier.arrive.expect_tx.shared.b64 _, [bar], 2048;
            FENCE;\nMULTIPLY;\nCOMMIT;\n{before_wait}\nFINISH 0;\n{after_wait}
            ONLY 0;
            WAIT 0 bar+8;
            MULTICAST [tile], [%in], 2048, [bar], 3;
            ALL;
            WAIT 1;
            barrier.cluster.arrive;
            barrier.cluster.wait;"
        );
        let program =
            warpgroup(&body.replace("MULTICAST", "LOAD.multicast::cluster")).shape(2, 128);
        program.replacing("map[128])", "map[128]) .reqnctapercluster 2")
    };
    let release = "@%p0 mbarrier.arrive.shared::cluster.b64 _, [%r1+8];";
    freed("", release).is_clean();
    freed(release, "").leads_with(Race).at("multicast", 0..1).at("mma_async", ..);
}

#[test]
fn a_descriptor_reaches_past_shared_memory() {
    let moved = warpgroup("FILL;\nadd.u64 %d0, %tile, 160;\nFENCE;\nMULTIPLY %d0;");
    moved.reports(OutOfBounds).at("mma_async", ..);
}

#[test]
fn a_descriptor_starts_within_its_swizzle() {
    // With the 32-byte swizzle, the pattern repeats after 256 bytes.
    let swizzled = |bytes: u64, base_offset: u64| {
        let change = 3 << 62 | base_offset << 49 | bytes >> 4;
        warpgroup(&format!(
            "st.shared.v4.b32 [%piece+2048], {{%one, %one, %one, %one}};
            FILL;\nadd.u64 %d0, %tile, {change:#x};\nFENCE;\nMULTIPLY %d0;\nCOMMIT;\nFINISH 0;\nOUTPUT;"
        ))
    };
    swizzled(256, 0).cleanly_gives([16; 128]);
    swizzled(128, 1).cleanly_gives([16; 128]);
    swizzled(128, 0).reports(SwizzleAlignment).about("tile", 128..129).saying("256 bytes");
    swizzled(16, 0).reports(SwizzleAlignment);
}
