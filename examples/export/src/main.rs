//! Writes three kernels to the folder that its argument names.

use ptx_dsl::prelude::*;
use std::path::PathBuf;
use std::{env, fs};

const THREADS: usize = 256;
const SIDE: usize = 128;
const TILE: TileLayout<2> = TileLayout::new([SIDE, SIDE]).swizzled(Swizzle::B128);

/// `y[i] = table[ids[i]]`.
#[kernel(block = THREADS)]
fn gather(table: &[f32], ids: &[u32], y: &mut [f32]) {
    let i = global_index();
    if i < y.len() {
        y[i] = table[ids[i] as usize];
    }
}

/// Each block looks up one row of the table, and divides it by its root mean square.
#[kernel(block = THREADS)]
fn normed_embedding(
    table: View<bf16, 2>,
    ids: &[i64],
    weight: Option<&[bf16]>,
    epsilon: f32,
    mut out: ViewMut<bf16, 2>,
) {
    let (id, width) = (ids[block_index()] as usize, table.shape()[1]);
    let mut squares = 0.0;
    for column in (thread_index()..width).step_by(THREADS) {
        let x = table[[id, column]].to_f32();
        squares += x * x;
    }
    let mean = block::reduce(squares, |a, b| a + b) / width as f32;
    let scale = 1.0 / (mean + epsilon).sqrt();
    for column in (thread_index()..width).step_by(THREADS) {
        let mut y = scale * table[[id, column]].to_f32();
        if let Some(weight) = weight {
            y *= weight[column].to_f32();
        }
        out[[block_index(), column]] = bf16::from_f32(y);
    }
}

/// Each block transposes one tile. TMA clips those at the edges.
#[kernel(block = THREADS)]
fn transpose(input: &LoadMap<f32, 2>, output: &StoreMap<f32, 2>) {
    let (mut from, mut to) = (Tile::<f32, 2>::new(TILE), Tile::<f32, 2>::new(TILE));
    let (top, left) = (block_index_y() * SIDE, block_index() * SIDE);
    let full = Mbarriers::new(1)[0];
    if thread_index() == 0 {
        full.init(1);
        full.arrive_expect_tx(from.size_in_bytes());
        tma::load(&mut from, input, [top, left], full);
    }
    sync_threads();
    full.wait_parity(0);
    for i in (thread_index()..SIDE * SIDE).step_by(THREADS) {
        to[[i / SIDE, i % SIDE]] = from[[i % SIDE, i / SIDE]];
    }
    fence::proxy_async_shared();
    sync_threads();
    if thread_index() == 0 {
        tma::store(output, [left, top], &to);
        bulk::commit_group();
        bulk::wait_sources_read(0);
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = PathBuf::from(env::args_os().nth(1).ok_or("name a folder for the .ptx files")?);
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("gather.ptx"), gather().export(Target::Sm80)?)?;
    fs::write(folder.join("normed_embedding.ptx"), normed_embedding().export(Target::Sm80)?)?;
    fs::write(folder.join("transpose.ptx"), transpose().export(Target::Sm90)?)?;
    Ok(())
}
