//! Reading back, with ordinary loads, what a TMA store wrote.
//!
//! Three things make it right, and without any one of them it can still look right:
//! - a proxy fence for *all* memory before the barrier, since the threads wrote both the shared tile
//!   and, in the round before, the global bytes that the store is about to overwrite;
//! - `wait_writes_visible`, not `wait_sources_read`, which leaves global memory stale;
//! - loads that do not assume the buffer to be constant. The compiler sees to that one.

use ptx_dsl::prelude::*;
use ptx_runtime::{Device, Error, Grid};

const SIDE: usize = 16;
const TILE: TileLayout<2> = TileLayout::new([SIDE, SIDE]);

/// `map` and `matrix` are one buffer. Each thread counts the rounds in which it saw its own value.
#[kernel(block = (SIDE, SIDE))]
fn store_and_read_back(rounds: u32, map: &StoreMap<i32, 2>, matrix: &mut [i32], right: &mut [u32]) {
    let mut tile = Tile::<i32, 2>::new(TILE);
    let own = thread_rank();
    let mut count = 0;
    for round in 0..rounds {
        let value = (round * 1000) as i32 + own as i32 + 1;
        tile[[thread_index_y(), thread_index()]] = value;
        fence::proxy_async();
        sync_threads();

        if own == 0 {
            tma::store(map, [0, 0], &tile);
            bulk::commit_group();
            bulk::wait_writes_visible(0);
        }
        sync_threads();

        if matrix[own] == value {
            count += 1;
        }
        matrix[own] = 0;
    }
    right[own] = count;
}

fn main() -> Result<(), Error> {
    let mut device = Device::cuda_or_simulator()?;
    if !device.target().has_tma() {
        println!("{} has no TMA, so this runs on the simulator", device.name());
        device = Device::simulator(Target::Sm90);
    }
    let rounds = 2000;
    let mut matrix = device.zeros::<i32>(SIDE * SIDE)?;
    let mut right = device.zeros::<u32>(SIDE * SIDE)?;
    let map = matrix.view_mut([SIDE, SIDE])?.store_map(TILE)?;
    let kernel = device.load(store_and_read_back())?;
    kernel.launch(Grid::blocks(1), (rounds, &map, &mut matrix, &mut right))?;

    let right: u32 = right.to_vec()?.iter().sum();
    let reads = rounds * (SIDE * SIDE) as u32;
    println!("{right} of {reads} reads saw what TMA had stored, on {}.", device.name());
    assert_eq!(right, reads);
    Ok(())
}

#[test]
fn generated_ptx() {
    insta::assert_snapshot!(store_and_read_back().ptx(Target::Sm90).unwrap());
}
