//! The kernels of the `copy` rows. Each block moves one chunk through shared memory; the many
//! blocks that an SM holds keep enough bytes in flight.

use super::{Launch, Prepare};
use crate::Result;
use cp_async::Size;
use ptx_dsl::prelude::*;
use ptx_runtime::{Buffer, Device, Grid};

/// By the name that follows `copy/` in an id.
pub const KERNELS: &[(&str, Prepare)] =
    &[("cp_async", prepare_cp_async), ("bulk", prepare_bulk), ("tma", prepare_tma)];

/// Floats per block. Larger chunks are up to 1% slower.
const CHUNK: usize = 1024;

/// Floats in 16 bytes.
const VECTOR: usize = 4;

#[kernel(block = CHUNK / VECTOR)]
pub fn copy_cp_async(source: &[f32], target: &mut [f32]) {
    let staging = shared::<[f32; CHUNK]>();
    let (own, start) = (thread_index() * VECTOR, global_index() * VECTOR);
    if start < source.len() {
        cp_async::copy(&mut staging[own..], &source[start..], Size::Cg16);
        cp_async::wait_all();
        target.store_vector(start, staging.load_vector::<VECTOR>(own));
    }
}

#[kernel(block = 32)]
pub fn copy_bulk(source: &[f32], target: &mut [f32]) {
    let (staging, full) = (shared_slice::<f32>(CHUNK), Mbarrier::new());
    if elect_one() {
        let start = block_index() * CHUNK;
        let len = CHUNK.min(source.len() - start);
        let staging = &mut staging[..len];
        full.init(1);
        full.arrive_expect_tx(staging.size_in_bytes());
        bulk::load(staging, &source[start..][..len], full);
        full.wait_parity(0);
        bulk::store(&mut target[start..][..len], staging);
        bulk::commit_group();
        bulk::wait_sources_read(0);
    }
}

#[kernel(block = 32)]
pub fn copy_tma(
    #[comptime] layout: TileLayout<2>,
    source: &LoadMap<f32, 2>,
    target: &StoreMap<f32, 2>,
) {
    let (mut tile, full) = (Tile::<f32, 2>::new(layout), Mbarrier::new());
    if elect_one() {
        let corner = [block_index() * layout.shape[0], 0];
        full.init(1);
        full.arrive_expect_tx(tile.size_in_bytes());
        tma::load(&mut tile, source, corner, full);
        full.wait_parity(0);
        tma::store(target, corner, &tile);
        bulk::commit_group();
        bulk::wait_sources_read(0);
    }
}

fn prepare_cp_async<'a>(
    device: &Device,
    source: &'a Buffer<f32>,
    target: &'a mut Buffer<f32>,
) -> Result<Launch<'a>> {
    let kernel = device.load(copy_cp_async())?;
    let grid = Grid::covering(source.len() / VECTOR);
    Ok(Box::new(move || kernel.launch(grid, (source, &mut *target))))
}

fn prepare_bulk<'a>(
    device: &Device,
    source: &'a Buffer<f32>,
    target: &'a mut Buffer<f32>,
) -> Result<Launch<'a>> {
    let kernel = device.load(copy_bulk())?;
    let grid = Grid::blocks(source.len().div_ceil(CHUNK));
    Ok(Box::new(move || kernel.launch(grid, (source, &mut *target))))
}

fn prepare_tma<'a>(
    device: &Device,
    source: &'a Buffer<f32>,
    target: &'a mut Buffer<f32>,
) -> Result<Launch<'a>> {
    // The buffer is seen as a matrix with the longest rows that divide it and fit in a tile.
    let columns = 1 << source.len().trailing_zeros().min(8);
    let layout = TileLayout::new([(CHUNK / columns).min(256), columns]);
    let shape = [source.len() / columns, columns];
    let maps = (source.view(shape)?.load_map(layout)?, target.view_mut(shape)?.store_map(layout)?);
    let kernel = device.load(copy_tma(layout))?;
    let grid = Grid::blocks(shape[0].div_ceil(layout.shape[0]));
    Ok(Box::new(move || kernel.launch(grid, (&maps.0, &maps.1))))
}
