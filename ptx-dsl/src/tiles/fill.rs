//! Filling a shared tile with `cp.async`, by all threads of a block or role together.

use super::rules;
use crate::cp_async::{self, Size};
use crate::{Element, Role, Tile, View, device};

/// Starts copying the elements of the view from `[row, column]` on, with zeros for those outside.
/// All threads of the [current](Role::current) role or block make the call, and each copies its
/// share, as many bytes at a time as the view's `ALIGN`: 4, 8 or, which is fastest, 16.
///
/// The column is on a multiple of that size. The data is there once every thread has waited for its
/// copies, and a barrier has followed. It takes far fewer instructions if rows also end on that size.
/// PTX: `cp.async.cg`, or for less than 16 bytes `cp.async.ca`.
#[device]
pub fn load_tile<T: Element, const ALIGN: usize>(
    tile: &mut Tile<T, 2>,
    view: &View<T, 2, ALIGN>,
    origin: [usize; 2],
) {
    for_each_share::<T, ALIGN>(*tile, |share| {
        let first = [origin[0] + share.row, origin[1] + share.chunk * share.len];
        if view.shape()[1] % share.len == 0 {
            #[unroll]
            for band in 0..share.bands {
                let source = view.chunk_below(first, band * share.height, share.len);
                share.fill(band, |chunk| {
                    cp_async::copy_if_some(chunk, source, host!(copy_size::<ALIGN>()))
                });
            }
        } else {
            // A loop is also what keeps the assembler from running both ways.
            #[no_unroll]
            for band in 0..share.bands {
                share.copy(band, view.row_from([first[0] + band * share.height, first[1]]));
            }
        }
    });
}

/// Like [`load_tile`], but each row comes from the row of the view that `source` gives for it. One
/// outside the view, such as `usize::MAX`, gives zeros. PTX: `cp.async.cg` or `cp.async.ca`.
#[device]
pub fn gather_rows<T: Element, const ALIGN: usize>(
    tile: &mut Tile<T, 2>,
    view: &View<T, 2, ALIGN>,
    source: impl Fn(usize) -> usize,
    column: usize,
) {
    for_each_share::<T, ALIGN>(*tile, |share| {
        #[unroll]
        for band in 0..share.bands {
            let row = source(band * share.height + share.row);
            share.copy(band, view.row_from([row, column + share.chunk * share.len]));
        }
    });
}

const fn copy_size<const ALIGN: usize>() -> Size {
    const { assert!(ALIGN >= 4, "`cp.async` needs rows that start on 4 bytes, as in `View<T, 2, 4>`") };
    match ALIGN {
        4 => Size::Ca4,
        8 => Size::Ca8,
        _ => Size::Cg16,
    }
}

/// One chunk of `len` elements in each band of `height` rows. Their addresses differ by constants.
#[device]
#[derive(Clone, Copy)]
struct Share<T, const ALIGN: usize> {
    tile: Tile<T, 2>,
    bands: usize,
    height: usize,
    row: usize,
    chunk: usize,
    len: usize,
}

#[device]
impl<T: Element, const ALIGN: usize> Share<T, ALIGN> {
    /// Has `copy` fill this thread's chunk of a band.
    fn fill(&self, band: usize, copy: impl FnOnce(&mut [T])) {
        let (mut tile, columns) = (self.tile, self.tile.shape()[1]);
        let rows = tile.part_mut([self.height, columns], [band, 0]);
        copy(rows.chunk_mut(self.len, [self.row, self.chunk]));
    }

    fn copy(&self, band: usize, source: &[T]) {
        self.fill(band, |chunk| cp_async::copy_or_zero(chunk, source, host!(copy_size::<ALIGN>())));
    }
}

/// Shares out the tile. A thread has several shares only if a row has more chunks than there are threads.
#[device]
fn for_each_share<T: Element, const ALIGN: usize>(
    tile: Tile<T, 2>,
    copy: impl Fn(Share<T, ALIGN>),
) {
    let (thread, threads) = (Role::current().thread_index(), Role::current().threads());
    let ([rows, columns], len) =
        (tile.shape(), host!(copy_size::<ALIGN>().bytes()).div_ceil(size_of::<T>()));
    let per_row = columns.div_ceil(len);
    let most = threads / per_row;
    let height = host!(rules::divisor(rows.constant(), most.constant()));
    #[unroll]
    for round in 0..(height * per_row).div_ceil(threads) {
        let index = round * threads + thread;
        if index < height * per_row {
            let (row, chunk) = (index / per_row, index % per_row);
            copy(Share { tile, bands: rows / height, height, row, chunk, len });
        }
    }
}
