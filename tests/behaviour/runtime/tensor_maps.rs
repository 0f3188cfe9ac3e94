use super::assert_refused;
use crate::support::device;
use ptx_dsl::prelude::*;
use ptx_runtime::{Device, Error, Grid};

/// The device under test, or a simulator if that has no TMA.
fn tma_device() -> Device {
    Some(device()).filter(|d| d.target().has_tma()).unwrap_or(Device::simulator(Target::Sm90a))
}

#[test]
fn a_pitch_off_16_bytes_is_refused_until_it_is_padded() -> Result<(), Error> {
    let buffer = tma_device().zeros::<f16>(16 * 104)?;
    let tile = TileLayout::new([16, 64]);
    let dense = buffer.slice(..1600)?.view([16, 100])?.load_map(tile);
    assert_refused(dense, &["[16, 100]", "dimension 0", "200 bytes", "16 bytes", "208"]);
    assert_eq!(buffer.view_strided([16, 100], [104, 1])?.load_map(tile)?.shape(), [16, 100]);
    Ok(())
}

#[test]
fn a_row_off_16_bytes_is_refused_for_stores_only() -> Result<(), Error> {
    let mut buffer = tma_device().zeros::<u8>(4 * 512)?;
    let tile = TileLayout::new([4, 128]);
    let ragged = buffer.view_strided_mut([4, 466], [512, 1])?;
    assert_refused(ragged.store_map(tile), &["466 bytes", "store", "466 to 479"]);
    ragged.load_map(tile)?;
    buffer.view_strided_mut([4, 480], [512, 1])?.store_map(tile)?;
    Ok(())
}

#[test]
fn each_rule_of_tensor_maps_is_named() -> Result<(), Error> {
    let device = tma_device();
    let buffer = device.zeros::<f32>(64 * 64)?;
    let (matrix, tile) = (buffer.view([64, 64])?, TileLayout::new([8, 8]));
    assert_refused(matrix.load_map(TileLayout::new([8, 3])), &["12 bytes"]);
    assert_refused(matrix.load_map(TileLayout::new([257, 4])), &["1..=256"]);
    assert_refused(matrix.load_map(TileLayout::new([256, 256])), &["shared memory"]);
    assert_refused(matrix.load_map(tile.swizzled(Swizzle::B128)), &["a multiple of 128"]);
    assert_refused(buffer.view_strided([8, 8], [1, 8])?.load_map(tile), &["contiguous"]);
    assert_refused(buffer.slice(1..65)?.view([8, 8])?.load_map(tile), &["starts 4 bytes past"]);
    assert_refused(buffer.slice(..0)?.view([0, 8])?.load_map(tile), &["1 to 2^32"]);
    assert_refused(buffer.view([4; 6])?.load_map(TileLayout::new([4; 6])), &["1 to 5"]);
    assert_refused(device.zeros::<[u8; 3]>(64)?.view([8, 8])?.load_map(tile), &["not 3"]);
    let ampere = Device::simulator(Target::Sm80).zeros::<f32>(64)?;
    assert_refused(ampere.view([8, 8])?.load_map(tile), &["sm_90", "sm_80", "cp.async"]);
    Ok(())
}

/// On a GPU this shows that the driver has no rule which the runtime lacks.
#[test]
fn unusual_tensor_maps_are_accepted() -> Result<(), Error> {
    let device = tma_device();
    let buffer = device.zeros::<f32>(4096)?;
    let tile = TileLayout::new([8, 8]);
    let accepted = [
        buffer.view_strided([1, 7], [3, 1])?.load_map(tile),
        buffer.view_strided([64, 8], [0, 1])?.load_map(tile),
        buffer.view_strided([1 << 32, 8], [0, 1])?.load_map(tile),
        buffer.view_strided([64, 32], [4, 1])?.load_map(tile),
        buffer.slice(4..68)?.view([8, 8])?.load_map(tile.swizzled(Swizzle::B32)),
        buffer.view([64, 64])?.load_map(TileLayout::new([96, 256])),
    ];
    assert!(accepted.iter().all(Result::is_ok), "{accepted:#?}");
    buffer.view([4096])?.load_map(TileLayout::new([256]))?;
    buffer.view_strided([8, 8, 16], [16, 128, 1])?.load_map(TileLayout::new([2, 2, 16]))?;
    buffer.view([4, 4, 4, 4, 16])?.load_map(TileLayout::new([1, 2, 3, 4, 4]))?;
    Ok(())
}

const TILE: TileLayout<2> = TileLayout::new([2, 4]);

#[kernel(block = 1)]
fn move_tile(source: &LoadMap<u32, 2>, target: &StoreMap<u32, 2>) {
    let (mut tile, full) = (Tile::<u32, 2>::new(TILE), Mbarrier::new());
    full.init(1);
    let token = full.arrive_expect_tx(tile.size_in_bytes());
    tma::load(&mut tile, source, [0, 4], full);
    full.wait(token);
    tma::store(target, [0, 0], &tile);
    bulk::commit_group();
    bulk::wait_writes_visible(0);
}

#[test]
fn a_map_keeps_its_buffer_alive_and_orders_its_stores() -> Result<(), Error> {
    let device = tma_device();
    let numbers: Vec<u32> = (0..16).collect();
    let source = device.upload(&numbers)?.view([2, 8])?.load_map(TILE)?;
    let mut out = device.upload(&[99; 16])?;
    let target = out.slice_mut(8..)?.view_mut([2, 4])?.store_map(TILE)?;
    device.load(move_tile())?.launch_on(
        &device.new_stream()?,
        Grid::blocks(1),
        (&source, &target),
    )?;
    drop((source, target));
    assert_eq!(out.to_vec()?[7..], [99, 4, 5, 6, 7, 12, 13, 14, 15]);
    Ok(())
}
