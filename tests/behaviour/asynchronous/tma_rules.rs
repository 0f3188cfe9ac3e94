//! What TMA needs of pitches, coordinates, edges and alignment: refused where the program breaks a
//! rule, and kept by construction where the compiler decides.

use super::{assert_check_failed, hopper};
use crate::support::in_child_process;
use ptx_dsl::prelude::*;
use ptx_runtime::{Error, Grid, LoadTensorMap, Pod};

/// Block `b` loads two tiles into a ring, from columns `first + b * step` and a tile further on.
#[kernel(block = 32)]
fn load_two<T: Element>(
    #[comptime] layout: TileLayout<2>,
    map: &LoadMap<T, 2>,
    first: usize,
    step: usize,
    out: &mut [T],
) {
    // Memory that is aligned to 128 bytes only, and would push the ring off 1,024.
    let _before = shared::<[u8; 128]>();
    let (mut ring, full) = (Tiles::<T, 2>::new(2, layout), Mbarrier::new());
    let [rows, columns] = ring[0].shape();
    if thread_index() == 0 {
        full.init(1);
        full.arrive_expect_tx(2 * ring[0].size_in_bytes());
        for slot in 0..2 {
            tma::load(
                &mut ring[slot],
                map,
                [0, first + block_index() * step + slot * columns],
                full,
            );
        }
    }
    sync_threads();
    full.wait_parity(0);
    for n in (thread_index()..2 * rows * columns).step_by(32) {
        let (slot, row) = (n / (rows * columns), n / columns % rows);
        out[block_index() * 2 * rows * columns + n] = ring[slot][[row, n % columns]];
    }
}

/// What two blocks of [`load_two`] see.
macro_rules! loaded {
    ($element:ty, $device:expr, $map:expr, $first:expr, $step:expr) => {{
        let mut out = $device.zeros::<$element>(4 * $map.tile().elements())?;
        let kernel = $device.load(load_two::<$element>($map.tile()))?;
        kernel.launch(Grid::blocks(2), (&$map, $first, $step, &mut out))?;
        out.to_vec()
    }};
}

/// What they should see of `values`, whose rows are `pitch` apart.
fn expected<T: Pod>(
    values: &[T],
    pitch: usize,
    map: &LoadTensorMap<T, 2>,
    [first, step]: [usize; 2],
) -> Vec<T> {
    let [rows, columns] = map.tile().shape;
    let element = |n: usize| {
        let (tile, row) = (n / (rows * columns), n / columns % rows);
        let column = first + tile / 2 * step + tile % 2 * columns + n % columns;
        if column < map.shape()[1] { values[row * pitch + column] } else { T::zeroed() }
    };
    (0..4 * rows * columns).map(element).collect()
}

#[test]
fn a_padded_pitch_loads_the_source() -> Result<(), Error> {
    let (device, values) = (hopper(), Vec::from_iter(1..=16 * 104u16));
    let buffer = device.upload(&values)?;
    let map = buffer.view_strided([16, 100], [104, 1])?.load_map(TileLayout::new([16, 64]))?;
    assert_eq!(loaded!(u16, device, map, 0, 0)?, expected(&values, 104, &map, [0, 0]));
    Ok(())
}

fn check_inner_step(step: usize) -> Result<(), Error> {
    let (device, values) = (hopper(), Vec::from_iter(1..=8 * 256u16));
    let map = device.upload(&values)?.view([8, 256])?.load_map(TileLayout::new([8, 64]))?;
    assert_eq!(loaded!(u16, device, map, 0, step)?, expected(&values, 256, &map, [0, step]));
    Ok(())
}

#[test]
fn an_inner_coordinate_fails_the_launch_unless_it_is_on_16_bytes() {
    in_child_process(|| {
        check_inner_step(8).unwrap();
        let error = check_inner_step(12).unwrap_err();
        assert_eq!(error.check_failure().map(|failure| failure.block), Some([1, 0, 0]), "{error}");
        let message = "the innermost coordinate of a TMA copy must be on 16 bytes, so a multiple \
                       of 8, but it is 12, which is 24 bytes into the row";
        assert_check_failed::<()>(Err(error), message);
    });
}

#[test]
fn a_constant_inner_coordinate_is_refused_unless_it_is_on_16_bytes() {
    #[kernel(block = 32)]
    fn load_at(#[comptime] column: i32, map: &LoadMap<f16, 2>) {
        let mut tile = Tile::new(host!(TileLayout::new([8, 64])));
        tma::load(&mut tile, map, [3, column], Mbarrier::new());
    }
    let error = load_at(12).ptx(Target::Sm90).unwrap_err();
    assert_eq!(error.location.user_frame().line, line!() - 3);
    assert!(error.message.ends_with("8, but it is 12, which is 24 bytes into the row"), "{error}");
    load_at(8).ptx(Target::Sm90).unwrap();
}

#[test]
fn a_load_clips_exactly_at_an_edge_off_16_bytes() -> Result<(), Error> {
    let (device, values) = (hopper(), [0xAAu8; 4 * 512]);
    let buffer = device.upload(&values)?;
    let map = buffer.view_strided([4, 466], [512, 1])?.load_map(TileLayout::new([4, 128]))?;
    assert_eq!(loaded!(u8, device, map, 384, 0)?, expected(&values, 512, &map, [384, 0]));
    Ok(())
}

#[test]
fn a_store_clips_at_an_edge_on_16_bytes() -> Result<(), Error> {
    const TILE: TileLayout<2> = TileLayout::new([4, 128]);
    #[kernel(block = 1)]
    fn store_ones(map: &StoreMap<u8, 2>) {
        let mut tile = Tile::<u8, 2>::new(TILE);
        for byte in tile.as_mut_slice().iter_mut() {
            *byte = 1;
        }
        fence::proxy_async_shared();
        tma::store(map, [0, 384], &tile);
        bulk::commit_group();
        bulk::wait_writes_visible(0);
    }
    let device = hopper();
    let mut buffer = device.upload(&[0xAAu8; 4 * 512])?;
    let map = buffer.view_strided_mut([4, 480], [512, 1])?.store_map(TILE)?;
    device.load(store_ones())?.launch(Grid::blocks(1), (&map,))?;
    assert_eq!(buffer.to_vec()?, [&[0xAA; 384][..], &[1; 96], &[0xAA; 32]].concat().repeat(4));
    Ok(())
}

/// Checks the values, and that both slots of the ring start on `alignment`.
fn check_ring(layout: TileLayout<2>, alignment: u32) -> Result<(), Error> {
    let (device, values) = (hopper(), Vec::from_iter(1..=8 * 256u16));
    let map = device.upload(&values)?.view([8, 256])?.load_map(layout)?;
    assert_eq!(loaded!(u16, device, map, 0, 8)?, expected(&values, 256, &map, [0, 8]));

    let module = ptx_dsl_ir::parse(&load_two::<u16>(layout).ptx(Target::Sm90)?).unwrap();
    let shared = module.variables.iter().find(|variable| !variable.regions.is_empty()).unwrap();
    let ring = shared.regions.iter().find(|region| region.name == "ring").unwrap();
    assert_eq!([shared.align, ring.offset, ring.bytes / 2].map(|bytes| bytes % alignment), [0; 3]);
    Ok(())
}

#[test]
fn every_swizzled_tile_starts_where_its_pattern_does() -> Result<(), Error> {
    check_ring(TileLayout::new([8, 64]).swizzled(Swizzle::B128), 1024)?;
    check_ring(TileLayout::new([3, 64]).swizzled(Swizzle::B128), 1024)?;
    check_ring(TileLayout::new([3, 32]).swizzled(Swizzle::B64), 512)?;
    check_ring(TileLayout::new([3, 16]).swizzled(Swizzle::B32), 256)
}

#[test]
fn slots_of_64_bytes_are_128_apart_and_expect_64() -> Result<(), Error> {
    check_ring(TileLayout::new([1, 32]), 128)
}
