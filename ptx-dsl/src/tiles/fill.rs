//! Filling a shared tile with `cp.async`, by all threads of a block or role together.

use super::rules;
use crate::cp_async::{self, Size};
use crate::{Element, Role, Tile, View, device};

/// Starts copying the elements of the view from `[row, column]` on, with zeros for those outside.
/// All threads of the [current](Role::current) role or block make the call,
/// and each copies its share, 16 bytes at a time.
///
/// The column is on a multiple of 16 bytes. The data is there once every thread has waited for its
/// copies, and a barrier has followed.
#[device]
pub fn load_tile<T: Element>(tile: &mut Tile<T, 2>, view: &View<T, 2, 16>, origin: [usize; 2]) {
    gather_rows(tile, view, |row| origin[0] + row, origin[1]);
}

/// Like [`load_tile`], but each row comes from the row of the view that `source` gives for it. One
/// outside the view, such as `usize::MAX`, gives zeros.
#[device]
pub fn gather_rows<T: Element>(
    tile: &mut Tile<T, 2>,
    view: &View<T, 2, 16>,
    source: impl Fn(usize) -> usize,
    column: usize,
) {
    let (thread, threads) = (Role::current().thread_index(), Role::current().threads());
    let ([rows, columns], len) = (tile.shape(), 16 / size_of::<T>());
    let per_row = columns.div_ceil(len);
    // In each band a thread has the same chunk, so its addresses differ by constants.
    let most = threads / per_row;
    let height = host!(rules::divisor(rows.constant(), most.constant()));
    #[unroll]
    for band in 0..rows / height {
        #[unroll]
        for round in 0..(height * per_row).div_ceil(threads) {
            let index = round * threads + thread;
            if index < height * per_row {
                let (row, chunk) = (index / per_row, index % per_row);
                let from = view.row_from([source(band * height + row), column + chunk * len]);
                let to = tile.part_mut([height, columns], [band, 0]).chunk_mut(len, [row, chunk]);
                cp_async::copy_or_zero(to, from, Size::Cg16);
            }
        }
    }
}
