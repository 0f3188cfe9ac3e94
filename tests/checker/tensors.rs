//! TMA's rules for byte counts, coordinates, edges and alignment.

use ptx_dsl::prelude::*;
use ptx_sim::Class::*;
use ptx_sim::{TensorElement, TensorMap};

use crate::case::{Case, case};
use crate::check::Check;
use crate::dsl::compiled;
use crate::program::{Program, map};

const BOX: TileLayout<2> = TileLayout::new([16, 32]);

#[kernel(block = 32)]
fn load_twice(bytes: usize, input: &LoadMap<u32, 2>, output: &mut [u32]) {
    let mut tile = Tile::<u32, 2>::new(BOX);
    let full = Mbarrier::new();
    let t = thread_index();
    if t == 0 {
        full.init(1);
    }
    for round in 0..2 {
        sync_threads();
        if t == 0 {
            full.arrive_expect_tx(bytes);
            tma::load(&mut tile, input, [0, 0], full);
        }
        full.wait_parity(round);
        for row in 0..16 {
            output[32 * row + t] = tile[[row, t]];
        }
        fence::proxy_async_shared();
    }
}

/// Half of the box's 2,048 bytes lie outside the tensor.
pub fn expecting(bytes: u64) -> Program {
    compiled(load_twice(), Target::Sm90a).value(bytes).matrix([8, 32], BOX).slice([7; 512])
}

#[test]
fn expecting_only_the_bytes_inside_the_tensor() {
    expecting(2048).cleanly_gives((0..256).chain([0; 256]));
    let found = expecting(1024).reports(MbarrierBytes).saying("1024").saying("2048");
    found.at("arrive_expect_tx", 0..1).at("tma::load", 0..1).about("full", 0..1);
}

#[test]
fn expecting_more_than_the_box() {
    expecting(4096).reports(Deadlock).at("wait_parity", ..).saying("2048 bytes").saying("full");
}

/// Each block runs `before`, loads a box to `%r2` from `{%r1, %r3}`, and copies out 32 words of it.
fn load(bytes: u32, before: &str) -> Case {
    case(&format!(
        "INIT 1; mov.u32 %r1, 0; mov.u32 %r2, tile; mov.u32 %r3, 0; {before}
        @%first mbarrier.arrive.expect_tx.shared.b64 _, [bar], {bytes};
        @%first cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes \
            [%r2], [%map, {{%r1, %r3}}], [bar];
        WAIT 0; mad.lo.u32 %r2, %t, 4, %r2; ld.shared.u32 %r0, [%r2]; st.global.u32 [%mine], %r0;"
    ))
}

#[test]
fn an_inner_coordinate_off_16_bytes() {
    let halves =
        |at, _| TensorMap { element: TensorElement::U16, ..map(at, &[256, 8], &[128], &[64, 8]) };
    let kernel = |before| load(1024, before).map(halves).shape(2, 32);
    kernel("mul.lo.u32 %r1, %b, 8;").cleanly_gives((0..32).chain(4..36));
    kernel("mul.lo.u32 %r3, %b, 3;").cleanly_gives((0..32).chain(384..416));
    let broken = kernel("mul.lo.u32 %r1, %b, 12;");
    let found = broken.reports(InvalidCopy).at("bulk.tensor", 0..1).in_blocks(&[1]);
    found.saying("12").saying("24 bytes").saying("16");
    broken.shape(1, 32).cleanly_gives(0..32);
}

fn rows<const BYTES: u64>(address: u64) -> TensorMap {
    TensorMap { element: TensorElement::U8, ..map(address, &[BYTES, 4], &[128], &[128, 4]) }
}

/// Stores a box of 4 x 128 bytes of ones at this column.
fn store_at(column: u32) -> Case {
    case(&format!(
        "st.shared.u32 [%slot], -1; fence.proxy.async; bar.sync 0;
        ONLY 0;
        cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map, {{{column}, 0}}], [tile];
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
    ))
    .shape(1, 128)
}

#[test]
fn a_store_past_the_inner_edge() {
    let written = || (0..512).map(|word| if (96..120).contains(&(word % 128)) { !0 } else { 0 });
    store_at(384).map(|_, at| rows::<480>(at)).cleanly_gives(written());
    store_at(256).map(|_, at| rows::<466>(at)).is_clean();
    let broken = store_at(384).map(|_, at| rows::<466>(at));
    broken.reports(TensorEdge).at("bulk.tensor", 0..1).saying("466").saying("479");
    broken.allowing(TensorEdge).cleanly_gives(written());
}

#[test]
fn a_load_past_the_inner_edge_clips_exactly() {
    let kernel = load(512, "mov.u32 %r1, 384;").map(|at, _| rows::<466>(at));
    kernel.cleanly_gives((96..117).chain([0; 11]));
}

fn swizzled<const BYTES: u8>(address: u64, _: u64) -> TensorMap {
    let row = u16::from(BYTES / 4);
    TensorMap { swizzle_bytes: BYTES, ..map(address, &[row.into(), 8], &[row.into()], &[row, 8]) }
}

#[test]
fn a_swizzled_tile_off_its_pattern() {
    let at = |bytes, offset| load(bytes, &format!("add.u32 %r2, %r2, {offset};"));
    at(1024, 1024).map(swizzled::<128>).cleanly_gives(0..32);
    at(512, 512).map(swizzled::<64>).cleanly_gives(0..32);
    at(256, 256).map(swizzled::<32>).cleanly_gives(0..32);
    at(512, 256).map(swizzled::<64>).reports(SwizzleAlignment).saying("512");
    at(256, 128).map(swizzled::<32>).reports(SwizzleAlignment).saying("256");
    let broken = at(1024, 128).map(swizzled::<128>);
    broken.reports(SwizzleAlignment).at("bulk.tensor", 0..1).about("tile", 128..129).saying("1024");
    broken.allowing(SwizzleAlignment).cleanly_gives((0..32).map(|word| word ^ 4));
}

#[test]
fn the_second_slot_of_a_ring_is_misaligned() {
    let slot = |offset| {
        let kernel = load(64, &format!("add.u32 %r2, %r2, {offset};")).shape(1, 16);
        kernel.map(|at, _| map(at, &[16, 2], &[16], &[16, 1]))
    };
    slot(0).cleanly_gives(0..16);
    slot(128).cleanly_gives(0..16);
    slot(64).reports(Misaligned).at("bulk.tensor", 0..1).about("tile", 64..65).saying("128");
}
