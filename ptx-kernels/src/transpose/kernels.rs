//! But for the smallest matrices, a kernel reads a tile by rows, and writes it by columns from
//! shared memory.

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

/// For any strides, and fewer than 2³² elements.
#[kernel(block = THREADS)]
pub(super) fn transpose_gathering<T: Element>(x: View<T, 2>, mut y: ViewMut<T, 2>) {
    let (index, rows) = (global_index() as u32, y.shape()[1] as u32);
    let (column, row) = ((index / rows) as usize, (index % rows) as usize);
    if column < y.shape()[0] {
        y[[column, row]] = x[[row, column]];
    }
}

/// The row and column of a thread's `k`th element, in a tile of two to the `bits` columns.
#[device]
fn element_position(k: usize, bits: u32) -> (usize, usize) {
    let (thread, base, mask) = (thread_index(), k * THREADS, (1usize << bits) - 1);
    ((thread >> bits) + (base >> bits), (thread & mask) + (base & mask))
}

/// For any strides. A tile has two to the `row_bits` rows.
#[kernel(
    block = THREADS,
    blocks_per_sm = if row_bits == TILE_BITS / 2 || size_of::<T>() == 8 { 4 } else { 6 }
)]
pub(super) fn transpose_elements<T: Element>(
    #[comptime] row_bits: u32,
    x: View<T, 2>,
    mut y: ViewMut<T, 2>,
    down: u32,
) {
    let column_bits = TILE_BITS - row_bits;
    let (tile_row, tile_column) = tile_position(down);
    let (top, left) = (tile_row << row_bits, tile_column << column_bits);
    let last_row = (x.shape()[0] - 1 - top).min((1 << row_bits) - 1);
    let last_column = (x.shape()[1] - 1 - left).min((1 << column_bits) - 1);
    let (height, width) = (last_row + 1, last_column + 1);
    let x = x.window([top, left], [height, width]).unwrap();
    let mut y = y.window_mut([left, top], [width, height]).unwrap();

    // A small element has a word to itself, and a large one takes two banks. The long side lies along
    // memory, with as much padding as a warp takes of it when it goes along the short side.
    let spread = 4usize.div_ceil(size_of::<T>());
    let banks = if size_of::<T>() == 8 { 16usize } else { 32 };
    let short = 1usize << row_bits.min(column_bits);
    let pitch = (1usize << row_bits.max(column_bits)) + banks.div_ceil(short);
    let tile = shared_slice::<T>(spread * short * pitch);
    let slot = |row: usize, column: usize| {
        spread * if row_bits <= column_bits { row * pitch + column } else { column * pitch + row }
    };

    // Past the edges the last element is read again. With no condition, all loads are in flight at once.
    let values: [T; PER_THREAD] = std::array::from_fn(|k| {
        let (row, column) = element_position(k, column_bits);
        x[[row.min(last_row), column.min(last_column)]]
    });
    #[unroll]
    for k in 0..PER_THREAD {
        let (row, column) = element_position(k, column_bits);
        tile[slot(row, column)] = values[k];
    }
    sync_threads();
    #[unroll]
    for k in 0..PER_THREAD {
        let (column, row) = element_position(k, row_bits);
        if (row < height) & (column < width) {
            y[[column, row]] = tile[slot(row, column)];
        }
    }
}
