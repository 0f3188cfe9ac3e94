//! Cache hints and prefetches reach the PTX, and change no result.

use super::{both_generations, hopper};
use ptx_dsl::prelude::*;
use ptx_runtime::{Error, Grid};

const STREAMING: CacheHint = CacheHint::EVICT_FIRST.skip_l1().prefetch(PrefetchSize::B256);
const HALF_KEPT: CacheHint = CacheHint::NONE.l2_share(Evict::Last, 0.5).l1(Evict::Last);

#[track_caller]
fn assert_has(ptx: &str, opcodes: &[&str]) {
    for opcode in opcodes {
        assert!(ptx.contains(opcode), "no `{opcode}` in\n{ptx}");
    }
}

#[kernel(block = 32)]
fn sum_rows(#[comptime] hint: CacheHint, x: &[f32], matrix: View<f32, 2>, y: &mut [f32]) {
    let (x, matrix, t) = (x.cached(hint), matrix.cached(CacheHint::EVICT_LAST), thread_index());
    prefetch_l1(&x[t]);
    prefetch_l2(&matrix[[0, t]]);
    let mut sum = 0.0;
    for row in 0..matrix.shape()[0] {
        sum += x[32 * row + t] + matrix[[row, t]];
    }
    y.cached_mut(HALF_KEPT)[t] = sum;
}

#[test]
fn loads_and_stores_take_the_hint_of_their_reference() -> Result<(), Error> {
    for (device, target) in both_generations() {
        let x = device.upload(&Vec::from_iter((0..11 * 32).map(|n| (n % 32) as f32)))?;
        let (mut y, kernel) = (device.zeros(32)?, device.load_for(target, sum_rows(STREAMING))?);
        kernel.launch(Grid::blocks(1), (&x, x.view([11, 32])?, &mut y))?;
        assert_eq!(y.to_vec()?, Vec::from_iter((0..32).map(|n| 22.0 * n as f32)));
        assert_has(
            kernel.ptx(),
            &[
                "createpolicy.fractional.L2::evict_first.b64",
                "ld.global.nc.L1::no_allocate.L2::cache_hint.L2::256B.f32",
                "ld.global.nc.L2::cache_hint.f32",
                "st.global.L1::evict_last.L2::cache_hint.f32",
                "prefetch.global.L1",
                "prefetch.global.L2::evict_last",
            ],
        );
    }
    assert!(!sum_rows(STREAMING).ptx(Target::Sm75)?.contains("::"));
    let nothing = sum_rows(CacheHint::NONE.l2_share(Evict::Last, 0.0)).ptx(Target::Sm80);
    assert!(nothing.unwrap_err().message.contains("above 0 and at most 1"));
    Ok(())
}

const ROW: TileLayout<1> = TileLayout::new([4]);

/// Moves four words by each kind of copy.
#[kernel(block = 1)]
fn copies(x: &[u32], from: &LoadMap<u32, 1>, y: &mut [u32], to: &StoreMap<u32, 1>) {
    let (x, from) = (x.cached(STREAMING), from.cached(STREAMING));
    let (stage, mut tile, full) =
        (shared_slice::<u32>(8), Tile::<u32, 1>::new(ROW), Mbarrier::new());
    from.prefetch();
    tma::prefetch(ROW, &from, [8]);
    bulk::prefetch(x);
    full.init(1);
    full.arrive_expect_tx(32);
    cp_async::copy_or_zero(stage, x, cp_async::Size::Cg16);
    bulk::load(&mut stage[4..], &x[4..8], full);
    tma::load(&mut tile, &from, [8], full);
    cp_async::wait_all();
    full.wait_parity(0);
    fence::proxy_async_shared();
    bulk::store(&mut y.cached_mut(STREAMING)[..8], stage);
    tma::store(&to.cached(STREAMING), [8], &tile);
    bulk::commit_group();
    bulk::wait_sources_read(0);
}

#[test]
fn copies_take_the_hint_of_their_global_side() -> Result<(), Error> {
    let device = hopper();
    let (x, mut y) = (device.upload(&Vec::from_iter(1..=12u32))?, device.zeros(12)?);
    let (from, to) = (x.view([12])?.load_map(ROW)?, y.view_mut([12])?.store_map(ROW)?);
    let kernel = device.load(copies())?;
    kernel.launch(Grid::blocks(1), (&x, &from, &mut y, &to))?;
    assert_eq!(y.to_vec()?, x.to_vec()?);
    assert_eq!(kernel.ptx().matches(".L2::cache_hint").count(), 6);
    assert_has(kernel.ptx(), &["prefetch.tensormap", "cp.async.cg.shared.global.L2::256B"]);
    Ok(())
}
