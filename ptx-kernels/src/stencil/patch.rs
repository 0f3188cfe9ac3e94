//! The kernel for a small grid, where a warp that streams down a strip would take too long. A block
//! keeps a square patch in shared memory, with a thread for each cell.
//!
//! What is wrong at a patch's edge spreads by one radius a step, so patches overlap by that much.

use super::config::{PATCH, Pass, Rule};
use super::kernel::source;
use super::window::Neighbours;
use ptx_dsl::prelude::*;

#[kernel(block = (PATCH, PATCH))]
pub(super) fn stencil_patches<T: Number>(
    #[comptime] pass: Pass,
    #[comptime] update: impl Fn(Neighbours<T>) -> T,
    x: View<T, 2>,
    mut y: ViewMut<T, 2>,
    fill: T,
) {
    let (reach, radius) = (pass.reach() as isize, pass.radius as isize);
    let [rows, columns] = x.shape().map(|len| len as isize);
    let (down, right) = (thread_index_y() as isize, thread_index() as isize);
    let row = (block_index_y() * pass.patch_side()) as isize + down - reach;
    let column = (block_index() * pass.patch_side()) as isize + right - reach;
    let is_inside = |border: isize| {
        (row >= border) & (row < rows - border) & (column >= border) & (column < columns - border)
    };
    // Where the cell at some distance is in the patch, along one axis.
    let place = |own: isize, index: isize, len: isize, distance: isize| {
        let clamps = host!(pass.rule == Rule::Clamp);
        let moved = if clamps { (index + distance).clamp(0, len - 1) - index } else { distance };
        (own + moved).clamp(0, PATCH as isize - 1) as usize
    };

    let mut value =
        x[[source(row, rows, host!(pass.rule)), source(column, columns, host!(pass.rule))]];
    let patches = shared::<[[[T; PATCH]; PATCH]; 2]>();
    #[no_unroll]
    for step in 0..pass.steps {
        let is_filled = host!(pass.rule == Rule::Constant) && !is_inside(0);
        patches[step % 2][down as usize][right as usize] = if is_filled { fill } else { value };
        sync_threads();
        let patch = &patches[step % 2];
        let updated = update(<Neighbours<T>>::from_fn(pass.radius, |below, beside| {
            patch[place(down, row, rows, below)][place(right, column, columns, beside)]
        }));
        if host!(pass.rule != Rule::Fixed) || is_inside(radius) {
            value = updated;
        }
    }
    let is_kept = |own: isize| (own >= reach) & (own < PATCH as isize - reach);
    if is_kept(down) & is_kept(right) & is_inside(0) {
        y[[row as usize, column as usize]] = value;
    }
}
