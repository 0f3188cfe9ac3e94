//! Both kernels read a tile by rows, and write it by columns from swizzled shared memory.

use super::config::{SIDE, TILE_BITS};
use ptx_dsl::prelude::*;

const THREADS: usize = SIDE * SIDE;
const PER_THREAD: usize = (1 << TILE_BITS) / THREADS;

/// The row and column of this block's tile, of `down` tiles in each column. Blocks go down
/// the input, since memory is a little faster when the writes are the ones in order.
#[device]
fn tile_position(down: u32) -> (usize, usize) {
    let block = block_index() as u32;
    ((block % down) as usize, (block / down) as usize)
}

/// Both sides of the matrix are multiples of `N`.
#[kernel(block = (SIDE, SIDE))]
pub(super) fn transpose_vectors<T: Element, const N: usize>(
    x: View<T, 2, 16>,
    mut y: ViewMut<T, 2, 16>,
    down: u32,
) {
    let [rows, columns] = x.shape();
    let (tile_row, tile_column) = tile_position(down);
    let (top, left) = (tile_row * SIDE * N, tile_column * SIDE * N);
    let (tx, ty) = (thread_index(), thread_index_y());
    let tile = shared_slice::<T>(THREADS * N * N);

    let (row, column) = (top + ty * N, left + tx * N);
    if row < rows && column < columns {
        let square: [[T; N]; N] = std::array::from_fn(|k| x.load_vector::<N>([row + k, column]));
        #[unroll]
        for k in 0..N {
            let turned: [T; N] = std::array::from_fn(|j| square[j][k]);
            tile.store_vector(((tx * N + k) * SIDE + (tx ^ ty)) * N, turned);
        }
    }
    sync_threads();

    let (row, column) = (left + ty * N, top + tx * N);
    if row < columns && column < rows {
        #[unroll]
        for k in 0..N {
            let vector = tile.load_vector::<N>(((ty * N + k) * SIDE + (tx ^ ty)) * N);
            y.store_vector([row + k, column], vector);
        }
    }
}

/// The row and column of a thread's `k`th element, in a tile of two to the `bits` columns.
#[device]
fn element_position(k: usize, bits: u32) -> (u32, u32) {
    let (thread, base, mask) = (thread_index() as u32, (k * THREADS) as u32, (1u32 << bits) - 1);
    ((thread >> bits) + (base >> bits), (thread & mask) + (base & mask))
}

/// Where an element is kept, so that neither a row nor a column has two in one bank, whatever the
/// tile's shape. The bits that vary down a column are folded onto the bank's bits that do not.
#[device]
fn slot(row: u32, column: u32, row_bits: u32, #[comptime] bank_bits: u32) -> usize {
    let column_bits = TILE_BITS - row_bits;
    let index = (row << column_bits) | column;
    let folded = (index >> column_bits.max(bank_bits)) << bank_bits.saturating_sub(row_bits);
    (index ^ (folded % (1 << bank_bits))) as usize % (1 << TILE_BITS)
}

/// For any strides. Unless it `is_square`, a tile has two to the `row_bits` rows. Past the edges
/// it holds `filler`, which is never written out.
#[kernel(block = THREADS, blocks_per_sm = 4)]
pub(super) fn transpose_elements<T: Element>(
    #[comptime] is_square: bool,
    x: View<T, 2>,
    mut y: ViewMut<T, 2>,
    down: u32,
    row_bits: u32,
    filler: T,
) {
    let row_bits = if is_square { TILE_BITS / 2 } else { row_bits.min(TILE_BITS) };
    let column_bits = TILE_BITS - row_bits;
    let (tile_row, tile_column) = tile_position(down);
    let (top, left) = (tile_row << row_bits, tile_column << column_bits);

    // A small element has a word to itself, and a large one takes two banks.
    let spread = 4usize.div_ceil(size_of::<T>());
    let bank_bits = if size_of::<T>() == 8 { 4u32 } else { 5 };
    let tile = shared_slice::<T>(spread << TILE_BITS);

    // All loads are in flight before the first is used.
    let values: [T; PER_THREAD] = std::array::from_fn(|k| {
        let (row, column) = element_position(k, column_bits);
        x.get([top + row as usize, left + column as usize]).copied().unwrap_or(filler)
    });
    #[unroll]
    for k in 0..PER_THREAD {
        let (row, column) = element_position(k, column_bits);
        tile[spread * slot(row, column, row_bits, bank_bits)] = values[k];
    }
    sync_threads();

    let [columns, rows] = y.shape();
    #[unroll]
    for k in 0..PER_THREAD {
        let (column, row) = element_position(k, row_bits);
        let to = [left + column as usize, top + row as usize];
        if to[0] < columns && to[1] < rows {
            y[to] = tile[spread * slot(row, column, row_bits, bank_bits)];
        }
    }
}
