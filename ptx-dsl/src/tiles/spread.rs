//! Which rows and columns of a register tile a thread holds.
//!
//! Four lanes share each row, and take runs of its columns in turn. A warp has every eighth row
//! twice in a band of 16, and the warps take bands in turn. A thread counts its *own* rows and
//! columns from 0, and keeps its elements row by row.

use crate::{Registers, TileElement, device, lane_index, warp, warp_index};

/// The row of the tile that is this thread's `own`-th.
#[device]
pub(super) fn row<const WARPS: usize>(own: usize) -> usize {
    16 * (warp_index() % WARPS) + lane_index() / 4 + (16 * WARPS * (own / 2) + 8 * (own % 2))
}

/// The column of the tile that is this thread's `own`-th.
#[device]
pub(super) fn column(own: usize, run: usize) -> usize {
    column_of(lane_index() % 4, own, run)
}

#[device]
fn column_of(lane: usize, own: usize, run: usize) -> usize {
    run * lane + (4 * run * (own / run) + own % run)
}

/// A thread's own index for a column that it holds.
#[device]
fn own_column(column: usize, run: usize) -> usize {
    run * (column / (4 * run)) + column % run
}

/// Moves elements between the lanes of each row, from runs of `from` to runs of `to`.
#[device]
pub(super) fn regroup<T: TileElement>(
    elements: Registers<T>,
    #[comptime] from: usize,
    #[comptime] to: usize,
) -> Registers<T> {
    Registers::from_fn(elements.len(), |own| {
        let mut element = elements[own];
        if from != to {
            let source = lane_index() / 4 * 4 + column(own, to) / from % 4;
            // A shuffle reads one register, but the four lanes may want different ones.
            #[unroll]
            for lane in 0..4usize {
                let wanted = own_column(column_of(lane, own, to), from);
                if lane == 0 || wanted != own_column(column_of(lane - 1, own, to), from) {
                    let moved = warp::shuffle(elements[wanted], source);
                    if lane_index() % 4 >= lane {
                        element = moved;
                    }
                }
            }
        }
        element
    })
}

/// Where the `index`-th register of an instruction's fragment is among a thread's words, if these
/// have `per_row` in each row. A fragment takes `run` words from each of `rows` rows in turn.
#[device]
pub(super) fn in_fragment(index: usize, rows: usize, run: usize, per_row: usize) -> usize {
    index / run % rows * per_row + index / (run * rows) * run + index % run
}

/// The inverse of [`in_fragment`], for a word in a fragment's first `rows` rows.
#[device]
pub(super) fn from_fragment(word: usize, rows: usize, run: usize, per_row: usize) -> usize {
    let (row, column) = (word / per_row, word % per_row);
    (column / run * rows + row) * run + column % run
}
