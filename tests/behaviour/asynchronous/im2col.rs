//! Copies between images and columns of pixels, and the options of tiled maps.

use super::hopper;
use ptx_dsl::prelude::*;
use ptx_runtime::{Error, Grid, Window};

const PIXELS: usize = 16;
const CHANNELS: usize = 16;
/// In two panels.
const COLUMN: TileLayout<2> = TileLayout::new([PIXELS, CHANNELS]).swizzled(Swizzle::B32);
const IMAGES: [usize; 4] = [2, 7, 9, CHANNELS];

/// Sums the taps of a 3 x 2 filter with padding [1, 0] and steps [2, 1], for 16 pixels of output.
#[kernel(block = PIXELS * CHANNELS)]
fn pool(images: &Im2colLoadMap<u32, 4>, [height, width]: [usize; 2], out: &mut [u32]) {
    let (mut tile, full) = (Tile::<u32, 2>::new(COLUMN), Mbarrier::new());
    if thread_index() == 0 {
        full.init(1);
    }
    let first = block_index() * PIXELS;
    let (image, row, column) = (first / (height * width), first / width % height, first % width);
    let start = [image as i32, 2 * row as i32 - 1, column as i32, 0];
    let mut sum = 0;
    for tap in 0..6 {
        fence::proxy_async_shared();
        sync_threads();
        if thread_index() == 0 {
            tma::im2col::prefetch(COLUMN, images, start, [2, 1]);
            full.arrive_expect_tx(tile.size_in_bytes());
            tma::im2col::load(&mut tile, images, start, [tap / 2, tap % 2], full);
        }
        full.wait_parity(tap);
        sum += tile[[thread_index() / CHANNELS, thread_index() % CHANNELS]];
    }
    out[global_index()] = sum;
}

#[test]
fn a_load_gives_one_tap_of_a_convolution() -> Result<(), Error> {
    let (device, [count, rows, columns, _]) = (hopper(), IMAGES);
    let data: Vec<u32> =
        (0..IMAGES.iter().product::<usize>() as u32).map(|n| n * n % 1009).collect();
    let window = Window::convolution([3, 2], [1, 0], [2, 1]);
    let map = device.upload(&data)?.view(IMAGES)?.im2col_load_map(COLUMN, window)?;
    let (height, width) = (4, 8);
    let mut out = device.zeros(count * height * width * CHANNELS)?;
    let grid = Grid::covering(out.len());
    device.load(pool())?.launch(grid, (&map, [height, width], &mut out))?;
    let expected = (0..out.len()).map(|n| {
        let (pixel, channel) = (n / CHANNELS, n % CHANNELS);
        let tap = |tap: usize| {
            let row = (2 * (pixel / width % height) + tap / 2)
                .checked_sub(1)
                .filter(|&row| row < rows)?;
            let line = pixel / (height * width) * rows + row;
            Some(data[(line * columns + pixel % width + tap % 2) * CHANNELS + channel])
        };
        (0..6).filter_map(tap).sum::<u32>()
    });
    assert_eq!(out.to_vec()?, Vec::from_iter(expected));
    Ok(())
}

#[kernel(block = PIXELS * CHANNELS)]
fn scatter(images: &Im2colStoreMap<u32, 3>) {
    let mut tile = Tile::<u32, 2>::new(COLUMN);
    tile[[thread_index() / CHANNELS, thread_index() % CHANNELS]] = thread_index() as u32;
    fence::proxy_async_shared();
    sync_threads();
    if thread_index() == 0 {
        tma::im2col::store(images, [0, 2, 0], &tile);
        bulk::commit_group();
        bulk::wait_writes_visible(0);
        tma::im2col::reduce(images, [0, 2, 0], &tile, Reduction::Add);
        bulk::commit_group();
        bulk::wait_sources_read(0);
    }
}

#[test]
fn a_store_walks_over_its_window_and_ends_with_the_last_image() -> Result<(), Error> {
    let device = hopper();
    let mut images = device.zeros::<u32>(3 * 6 * CHANNELS)?;
    let window = Window { lower: [1], upper: [-1], steps: [1] };
    let map = images.view_mut([3, 6, CHANNELS])?.im2col_store_map(COLUMN, window)?;
    device.load(scatter())?.launch(Grid::blocks(1), (&map,))?;
    let mut expected = vec![0; images.len()];
    for (row, pixel) in [2, 3, 4, 7, 8, 9, 10, 13, 14, 15, 16].into_iter().enumerate() {
        for channel in 0..CHANNELS {
            expected[pixel * CHANNELS + channel] = 2 * (row * CHANNELS + channel) as u32;
        }
    }
    assert_eq!(images.to_vec()?, expected);
    Ok(())
}

#[test]
fn each_rule_of_windows_is_named() -> Result<(), Error> {
    let mut buffer = hopper().zeros::<u32>(IMAGES.iter().product())?;
    let images = buffer.view_mut(IMAGES)?;
    let load = |window: Window<2>| images.im2col_load_map(COLUMN, window).map(drop);
    let padded = Window::convolution([3, 3], [1, 1], [1, 1]);
    for (result, words) in [
        (load(Window::convolution([3, 10], [0, 0], [1, 1])), "9 pixels it runs from 0 to -1"),
        (load(Window { lower: [-129, 0], ..Window::WHOLE }), "-128..128"),
        (load(Window { steps: [0, 1], ..Window::WHOLE }), "1 to 8"),
        (
            images.im2col_load_map(COLUMN, Window::<1>::WHOLE).map(drop),
            "4 dimensions and the window 1",
        ),
        (images.im2col_store_map(COLUMN, padded).map(drop), "inside the image"),
    ] {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
    load(Window { lower: [-128, 8], upper: [127, 0], steps: [8, 8] })
}

#[kernel(block = 32)]
fn load_tile(map: &LoadMap<f32, 2>, out: &mut [f32]) {
    let (mut tile, full) = (Tile::<f32, 2>::new(host!(TileLayout::new([4, 8]))), Mbarrier::new());
    if thread_index() == 0 {
        full.init(1);
        full.arrive_expect_tx(tile.size_in_bytes());
        tma::load(&mut tile, map, [1, 0], full);
    }
    sync_threads();
    full.wait_parity(0);
    out[thread_index()] = tile.as_slice()[thread_index()];
}

#[test]
fn a_map_can_skip_rows_and_fill_with_nan() -> Result<(), Error> {
    let device = hopper();
    let matrix = device.upload(&Vec::from_iter((0..36).map(|n| n as f32)))?;
    let plain = matrix.view([9, 4])?.load_map(TileLayout::new([4, 8]))?;
    let map = plain.clone().with_steps([3, 1])?.with_nan_fill()?.with_l2_prefetch(256)?;
    let mut out = device.zeros(32)?;
    device.load(load_tile())?.launch(Grid::blocks(1), (&map, &mut out))?;
    for (n, value) in out.to_vec()?.into_iter().enumerate() {
        let (row, column) = (1 + 3 * (n / 8), n % 8);
        let expected = (row < 9 && column < 4).then_some((4 * row + column) as f32);
        assert_eq!(Some(value).filter(|value| !value.is_nan()), expected);
    }
    assert!(plain.clone().with_steps([1, 2]).is_err() && plain.with_l2_prefetch(32).is_err());
    let integers = device.zeros::<u32>(4)?.view([4])?.load_map(TileLayout::new([4]))?;
    assert!(integers.with_nan_fill().unwrap_err().to_string().contains("u32 cannot fill with NaN"));
    Ok(())
}
