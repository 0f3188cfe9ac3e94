//! Kernels whose barriers, fences and waits belong to register tiles.

use ptx_dsl::prelude::*;

pub const PIECE: TileLayout<2> = TileLayout::new([64, 8]);
const FACTOR: TileLayout<2> = TileLayout::new([64, 32]).swizzled(Swizzle::B32);

/// Reduces the columns of a warpgroup's tile in each round.
#[kernel(block = 128)]
pub fn column_sums(rounds: usize, out: &mut [u32]) {
    let mut tile = WarpgroupTile::from_fn([64, 8], |[row, column]| (row + column) as u32);
    for _ in 0..rounds {
        tile = tile.zip_columns(tile.reduce_columns(|a, b| a ^ b), |x, all| x ^ (all >> 1));
    }
    out[thread_index()] = tile.elements()[0];
}

/// Sends a product to global memory in each round, as the ladder's last steps do.
#[kernel(block = 128)]
pub fn staged_products(rounds: usize, out: &StoreMap<i32, 2>) {
    let (mut factor, mut outgoing) = (Tile::new(FACTOR), Tile::new(PIECE));
    WarpgroupTile::<i8>::splat([64, 32], 1).store(&mut factor);
    fence::proxy_async_shared();
    sync_threads();
    for round in 0..rounds {
        let sums = InFlight::product(&factor, factor.part([8, 32], [7, 0]).transposed()).finish();
        bulk::wait_sources_read(0);
        sync_threads();
        sums.store(&mut outgoing);
        fence::proxy_async_shared();
        sync_threads();
        if thread_index() == 0 {
            tma::store(out, [64 * round, 0], &outgoing);
            bulk::commit_group();
        }
    }
    if thread_index() == 0 {
        bulk::wait_sources_read(0);
    }
}
