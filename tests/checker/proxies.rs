//! Ordinary accesses and the async proxy on the same bytes.

use ptx_dsl::prelude::*;
use ptx_sim::Class::*;

use crate::case::{Case, case};
use crate::check::{Check, SEEDS, listed, run};
use crate::dsl::compiled;
use crate::program::Program;

const SQUARE: TileLayout<2> = TileLayout::new([16, 16]);

#[derive(Clone, Copy, PartialEq)]
enum ReadBack {
    Right,
    WaitsForSources,
    FencesSharedOnly,
    Unfenced,
}

#[kernel(block = (16, 16))]
fn store_and_read_back(
    #[comptime] form: ReadBack,
    rounds: u32,
    map: &StoreMap<u32, 2>,
    matrix: &mut [u32],
    sums: &mut [u32],
) {
    let (mut tile, own) = (Tile::<u32, 2>::new(SQUARE), thread_rank());
    let mut sum = 0;
    for round in 0..rounds {
        tile[[thread_index_y(), thread_index()]] = round + own as u32;
        if host!(form == ReadBack::FencesSharedOnly) {
            fence::proxy_async_shared();
        } else if host!(form != ReadBack::Unfenced) {
            fence::proxy_async();
        }
        sync_threads();
        if own == 0 {
            tma::store(map, [0, 0], &tile);
            bulk::commit_group();
            if host!(form == ReadBack::WaitsForSources) {
                bulk::wait_sources_read(0);
            } else {
                bulk::wait_writes_visible(0);
            }
        }
        sync_threads();
        sum += matrix[own];
        matrix[own] = 0;
    }
    sums[own] = sum;
}

fn read_back(form: ReadBack, rounds: u64) -> Program {
    let program = compiled(store_and_read_back(form), Target::Sm90).value(rounds);
    program.matrix([16, 16], SQUARE).same_as_slice().slice([0; 256])
}

#[test]
fn reading_back_after_a_wait_for_the_sources_only() {
    read_back(ReadBack::Right, 3).cleanly_gives((0..256).map(|own| 3 * own + 3));
    read_back(ReadBack::WaitsForSources, 3)
        .reports(Race)
        .at("sum += matrix[own]", ..)
        .at("tma::store", 0..1)
        .about("matrix", 0..256);
}

#[test]
fn reading_back_through_the_read_only_cache() {
    read_back(ReadBack::Right, 3)
        .replacing("ld.global.u32", "ld.global.nc.u32")
        .reports(ReadOnlyLoad)
        .at("sum += matrix[own]", ..)
        .at("tma::store", 0..1)
        .about("matrix", 0..256);
}

#[test]
fn a_fence_for_shared_memory_before_a_store_over_global_writes() {
    read_back(ReadBack::FencesSharedOnly, 1).cleanly_gives(0..256);
    read_back(ReadBack::FencesSharedOnly, 3)
        .reports(MissingProxyFence)
        .at("matrix[own] = 0", ..)
        .at("tma::store", 0..1)
        .about("matrix", 0..256);
}

#[test]
fn no_fence_before_a_store() {
    let found = read_back(ReadBack::Unfenced, 1).reports(MissingProxyFence);
    found.at("tile[[thread_index_y()", ..).at("tma::store", 0..1).about("tile", 0..256);
    read_back(ReadBack::Unfenced, 3).leads_with(MissingProxyFence).at("tma::store", 0..1);
}

const LARGE: TileLayout<2> = TileLayout::new([32, 32]);

#[kernel(block = 128)]
fn count_then_store(#[comptime] fixed: bool, n: u32, map: &StoreMap<u32, 2>) {
    let mut tile = Tile::<u32, 2>::new(LARGE);
    for row in (warp_index()..32).step_by(4) {
        tile[[row, lane_index()]] = 0;
    }
    for _ in 0..n {
        for row in (warp_index()..32).step_by(4) {
            tile[[row, lane_index()]] += 1;
        }
        if !fixed {
            fence::proxy_async_shared();
        }
    }
    if fixed {
        fence::proxy_async_shared();
    }
    sync_threads();
    if thread_index() == 0 {
        tma::store(map, [0, 0], &tile);
        bulk::commit_group();
        bulk::wait_sources_read(0);
    }
}

pub fn counted(fixed: bool, n: u64) -> Program {
    compiled(count_then_store(fixed), Target::Sm90a).value(n).matrix([32, 32], LARGE)
}

#[test]
fn the_only_fence_is_in_a_loop_that_runs_zero_times() {
    for (fixed, n) in [(true, 0), (true, 2), (false, 2)] {
        counted(fixed, n).cleanly_gives([n as u32; 1024]);
    }
    let found = counted(false, 0).reports(MissingProxyFence).saying("barrier");
    found.at("]] = 0", ..).at("tma::store", 0..1).about("tile", 0..1024);
}

#[test]
fn allowing_unfenced_overwrites_leaves_missing_fences() {
    counted(false, 0).allowing(UnfencedOverwrite).reports(MissingProxyFence);
    counted(false, 0).allowing(MissingProxyFence).cleanly_gives([0; 1024]);
}

/// Two warps write the tile and run `between`; thread 0 then stores it.
fn write_then_store(between: &str) -> Case {
    case(&format!(
        "st.shared.u32 [%slot], %t; {between}
        ONLY 0; STORE [%out], [tile], 256;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
    ))
    .shape(1, 64)
}

#[test]
fn a_fence_anywhere_on_the_path_from_write_to_copy() {
    for between in [
        "fence.proxy.async; bar.sync 0;",
        "fence.proxy.async.shared::cta; bar.sync 0;",
        "fence.proxy.async.shared::cluster; bar.sync 0;",
        "bar.sync 0; @%first fence.proxy.async.shared::cta;",
        "bar.sync 0; ONLY 40; fence.proxy.async; ALL; bar.sync 0;",
        "bar.warp.sync -1; elect.sync _|%p0, -1; @%p0 fence.proxy.async; bar.sync 0;",
    ] {
        write_then_store(between).cleanly_gives(0..64);
    }
}

#[test]
fn a_fence_off_the_path_from_write_to_copy() {
    for between in [
        "@%first fence.proxy.async; bar.sync 0;",
        "bar.sync 0; @!%first fence.proxy.async;",
        "ONLY 0..63; fence.proxy.async; ALL; bar.sync 0;",
        "elect.sync _|%p0, -1; @%p0 fence.proxy.async; bar.sync 0;",
        "fence.proxy.async; st.shared.u32 [%slot], 5; bar.sync 0;",
        "fence.proxy.async; bar.sync 0; @%first st.shared.u32 [tile+200], 5;",
    ] {
        write_then_store(between)
            .reports(MissingProxyFence)
            .at("st.shared", ..)
            .at("bulk_group", 0..1);
    }
}

#[test]
fn a_fence_of_the_wrong_kind() {
    for fence in ["fence.proxy.async.global", "fence.sc.sys", "fence.mbarrier_init.release.cluster"]
    {
        write_then_store(&format!("{fence}; bar.sync 0;")).reports(MissingProxyFence);
    }
}

#[test]
fn a_proxy_fence_is_no_barrier() {
    write_then_store("fence.proxy.async;")
        .reports(Race)
        .at("st.shared", 1..)
        .at("bulk_group", 0..1);
    write_then_store("fence.proxy.async; bar.warp.sync -1;").reports(Race).at("st.shared", 32..);
}

#[test]
fn cp_async_writes_through_the_generic_proxy() {
    let copy = "mad.wide.u32 %d0, %t, 4, %in; cp.async.ca.shared.global [%slot], [%d0+4], 4;";
    let then = |rest: &str| write_then_store(&format!("{copy} {rest} bar.sync 0;"));
    then("cp.async.wait_all; fence.proxy.async;").cleanly_gives(1..65);
    then("cp.async.wait_all;").reports(MissingProxyFence).at("cp.async.ca", ..);
    then("fence.proxy.async; cp.async.wait_all;").reports(MissingProxyFence).at("cp.async.ca", ..);
}

/// A warp runs `before`, and thread 0 then loads the tile from `%in`.
pub fn then_load(before: &str) -> Case {
    case(&format!(
        "INIT 1; {before} bar.sync 0;
        ONLY 0; mbarrier.arrive.expect_tx.shared.b64 _, [bar], 128; LOAD [tile], [%in], 128, [bar];
        ALL; WAIT 0; ld.shared.u32 %r0, [%slot]; st.global.u32 [%mine], %r0;"
    ))
}

#[test]
fn a_global_write_before_a_load() {
    let write = "mad.wide.u32 %d0, %t, 4, %in; st.global.u32 [%d0], 9;";
    then_load(&format!("{write} fence.proxy.async.global;")).cleanly_gives([9; 32]);
    for fence in ["", "fence.proxy.async.shared::cta;", "fence.proxy.async.shared::cluster;"] {
        then_load(&format!("{write} {fence}")).reports(MissingProxyFence).at("[%d0], 9", ..);
    }
}

#[test]
fn reads_through_both_proxies_need_no_fence() {
    then_load("ld.global.u32 %r1, [%in];").cleanly_gives(0..32);
    then_load("ld.global.nc.u32 %r1, [%in];").cleanly_gives(0..32);
}

#[test]
fn a_shared_write_before_a_load_over_it() {
    then_load("st.shared.u32 [%slot], 9; fence.proxy.async;").cleanly_gives(0..32);
    then_load("st.shared.u32 [%slot+128], 9;").cleanly_gives(0..32);
    then_load("st.shared.u32 [%slot], 9;").reports(MissingProxyFence);
}

#[test]
fn a_later_read_does_not_hide_an_unfenced_write() {
    let kernel = then_load("st.shared.u32 [%slot], 9; ld.shared.u32 %r1, [%slot];");
    kernel.allowing(UnfencedOverwrite).reports(MissingProxyFence).at("st.shared", ..);
}

#[test]
fn a_load_of_what_another_block_published() {
    let kernel = |writer: &str, reader: &str| {
        case(&format!(
            "INIT 1;
            ONLY 0; st.global.u32 [%in], 9; {writer} st.release.gpu.global.u32 [%out+4], 1;
            ONLY 1; UNTIL eq 1 ld.acquire.gpu.global.u32 %r0, [%out+4]; {reader}
            mbarrier.arrive.expect_tx.shared.b64 _, [bar], 16; LOAD [tile], [%in], 16, [bar];
            WAIT 0; ld.shared.u32 %r0, [tile]; st.global.u32 [%out], %r0;"
        ))
        .shape(2, 1)
    };
    kernel("fence.proxy.async.global;", "").cleanly_gives([9]);
    kernel("", "fence.proxy.async.global;").cleanly_gives([9]);
    kernel("", "").reports(MissingProxyFence).in_blocks(&[0, 1]);
}

#[test]
fn each_buffer_that_lacks_a_fence_is_named() {
    for seed in SEEDS {
        let (findings, _) = run(&read_back(ReadBack::Unfenced, 3), seed);
        let mut buffers =
            Vec::from_iter(findings.iter().flat_map(|f| &f.element).map(|e| &e.buffer));
        buffers.sort();
        assert_eq!(buffers, ["matrix", "tile"], "seed {seed}:{}", listed(&findings));
    }
}
