//! A block reads a box of a factor that is not aligned, an element at a time.

use ptx_dsl::prelude::*;

/// The elements that a thread takes from a row. With more, a warp's load would touch more cache lines.
pub const RUN: usize = 4;

/// The row and column of this thread's first run in a box, and the rows from there to its next.
#[device]
pub fn own_runs(columns: usize) -> [usize; 3] {
    let per_row = columns / RUN;
    [thread_index() / per_row, thread_index() % per_row * RUN, block_size() / per_row]
}

/// This thread's elements of a box, with zeros for those outside the view.
#[device]
pub fn gather<T: TileElement, const ALIGN: usize>(
    view: View<T, 2, ALIGN>,
    [top, left]: [usize; 2],
    #[comptime] shape: [usize; 2],
) -> Registers<T> {
    let [row, column, step] = own_runs(host!(shape[1]));
    let ([all_rows, all_columns], count) = (view.shape(), host!(shape[0]) / step * RUN);
    let (top, left) = (top + row, left + column);
    let down = all_rows.saturating_sub(top).min(host!(shape[0]));
    let across = all_columns.saturating_sub(left).min(RUN);
    match view.window([top, left], [down, across]) {
        Some(own) => Registers::from_fn(count, |k| {
            let (row, column) = (k / RUN * step, k % RUN);
            if (row < down) & (column < across) { own[[row, column]] } else { T::default() }
        }),
        None => Registers::from_fn(count, |_| T::default()),
    }
}
