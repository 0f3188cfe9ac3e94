//! Moves between register tiles and global memory, cut off at the edges of a view.

use super::shared::store_run;
use super::{RegisterTile, spread};
use crate::{TileElement, View, ViewMut, device};

#[device]
impl<T: TileElement, const WARPS: usize> RegisterTile<T, WARPS> {
    /// The elements of the view from `[row, column]` on, with zeros for those outside it.
    /// PTX: `ld.global` for each element.
    pub fn load_global<const ALIGN: usize>(
        #[comptime] shape: [usize; 2],
        view: &View<T, 2, ALIGN>,
        origin: [usize; 2],
    ) -> Self {
        Self::from_fn(shape, |[row, column]| {
            view.get([origin[0] + row, origin[1] + column]).copied().unwrap_or(T::default())
        })
    }

    /// Writes it to the view from `[row, column]` on, and drops the elements outside. The view
    /// needs an `ALIGN` above 1; with that of two elements, they are stored in pairs.
    /// PTX: `st.global`.
    pub fn store_global<const ALIGN: usize>(
        &self,
        view: &mut ViewMut<T, 2, ALIGN>,
        origin: [usize; 2],
    ) {
        self.scatter_rows(view, |row| origin[0] + row, origin[1]);
    }

    /// Like [`store_global`](Self::store_global), but each row goes to the row of the view that
    /// `destination` gives for it. One outside the view, such as `usize::MAX`, drops the row.
    /// PTX: `st.global`.
    pub fn scatter_rows<const ALIGN: usize>(
        &self,
        view: &mut ViewMut<T, 2, ALIGN>,
        destination: impl Fn(usize) -> usize,
        column: usize,
    ) {
        let (elements, per_row) = (self.elements(), self.columns / 4);
        let [rows, columns] = view.shape();
        #[unroll]
        for own in 0..self.own_rows() {
            let row = destination(spread::row::<WARPS>(own));
            if row < rows && column < columns {
                let values = &elements[own * per_row..][..per_row];
                store_row(view.row_mut([row]), column, values, ALIGN >= T::RUN * size_of::<T>());
            }
        }
    }
}

/// Stores this thread's elements of a row that starts at `column`, which is within the line.
#[device]
fn store_row<T: TileElement>(line: &mut [T], column: usize, values: &[T], is_aligned: bool) {
    let width = 4 * values.len();
    if is_aligned && column % T::RUN == 0 && line.len() - column >= width {
        // The mask changes nothing, but shows the compiler that each run is aligned.
        let inside = &mut line[column & !(T::RUN - 1)..][..width];
        #[unroll]
        for run in 0..values.len() / T::RUN {
            let own = run * T::RUN;
            store_run(inside, spread::column(own, T::RUN), &values[own..]);
        }
    } else {
        let rest = &mut line[column..];
        #[unroll]
        for own in 0..values.len() {
            let at = spread::column(own, T::RUN);
            if at < rest.len() {
                rest[at] = values[own];
            }
        }
    }
}
