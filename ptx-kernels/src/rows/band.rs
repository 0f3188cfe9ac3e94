//! The rows that a block takes. Tiny ones pass through shared memory together, so that global memory
//! sees only whole vectors; the others are used where they are.

use super::element::Stored;
use super::layout::Layout;
use crate::access::{load, store, width};
use ptx_dsl::prelude::*;

/// One of a thread's rows.
#[device]
#[derive(Clone, Copy)]
pub struct Row {
    /// Its index in the matrix.
    pub number: usize,
    /// Its index in the views that the [`Band`] gives.
    pub index: usize,
    /// Spare threads of the last block get some row, since they must still take part in shuffles.
    pub is_own: bool,
}

#[device]
#[derive(Clone, Copy)]
pub struct Band {
    #[comptime]
    height: usize,
    /// How many elements it has room for in shared memory, which is none unless the rows are tiny.
    #[comptime]
    capacity: usize,
    top: usize,
    rows: usize,
}

#[device]
impl Band {
    pub fn new(#[comptime] layout: Layout, rows: usize) -> Self {
        let height = layout.rows_per_block() * layout.turns;
        let capacity = if layout.is_staged { height * layout.depth } else { 0 };
        Self { height, capacity, top: block_index() / layout.cluster * height, rows }
    }

    /// The matrix for [`for_each_row`](Self::for_each_row) to read.
    pub fn input<'a, T: Stored>(self, x: View<'a, T, 2, 2>) -> View<'a, T, 2, 2> {
        if self.capacity == 0 {
            return x;
        }
        let tile = shared_slice::<T>(self.capacity);
        self.start_reading(&mut *tile, x.dense().unwrap());
        tile.view(self.shape())
    }

    /// Has `body` write this block's rows of `y`.
    pub fn output<T: Stored>(
        self,
        y: &mut ViewMut<T, 2, 2>,
        mut body: impl FnMut(&mut ViewMut<T, 2, 2>),
    ) {
        self.optional(&mut Some(y.matrix_mut([])), false, |y| {
            if let Some(y) = &mut *y {
                body(y);
            }
        });
    }

    /// Like [`output`](Self::output), for a matrix that may be missing, and that `body` may read too.
    pub fn optional<T: Stored>(
        self,
        y: &mut Option<ViewMut<T, 2, 2>>,
        #[comptime] is_read: bool,
        mut body: impl FnMut(&mut Option<ViewMut<T, 2, 2>>),
    ) {
        if self.capacity == 0 {
            body(y);
        } else {
            let tile = shared_slice::<T>(self.capacity);
            if is_read && let Some(y) = &*y {
                self.start_reading(&mut *tile, y.dense().unwrap());
            }
            body(&mut y.is_some().then_some(tile.view_mut(self.shape())));
            sync_threads();
            if let Some(y) = &mut *y {
                self.write(&*tile, y.dense_mut().unwrap());
            }
        }
    }

    pub fn for_each_row(self, #[comptime] layout: Layout, mut body: impl FnMut(Row)) {
        if layout.is_staged {
            cp_async::wait_all();
            sync_threads();
        }
        #[unroll]
        for turn in 0..layout.turns {
            let own = turn * layout.rows_per_block() + thread_index() / layout.group;
            let is_own = layout.rows_per_block() == 1 || self.top + own < self.rows;
            let number = if is_own { self.top + own } else { self.rows - 1 };
            body(Row { number, index: if layout.is_staged { own } else { number }, is_own });
        }
    }

    fn shape(self) -> [usize; 2] {
        [self.height, self.capacity / self.height]
    }

    /// Where its elements start in a dense matrix of `len`, and how many there are.
    fn span(self, len: usize) -> (usize, usize) {
        let start = (self.top * self.shape()[1]).min(len);
        (start, (len - start).min(self.capacity))
    }

    /// Rows past the matrix become zeros.
    fn start_reading<T: Stored>(self, tile: &mut [T], all: &[T]) {
        let (start, len) = self.span(all.len());
        let own = all[start..][..len].aligned();
        #[unroll]
        for round in 0..self.capacity.div_ceil(width::<T>() * block_size()) {
            let at = (round * block_size() + thread_index()) * width::<T>();
            if at < self.capacity {
                cp_async::copy_or_zero(&mut tile[at..], &own[at.min(len)..], cp_async::Size::Cg16);
            }
        }
    }

    fn write<T: Stored>(self, tile: &[T], all: &mut [T]) {
        let (start, len) = self.span(all.len());
        let own = all[start..][..len].aligned_mut();
        #[unroll]
        for round in 0..self.capacity.div_ceil(width::<T>() * block_size()) {
            let at = (round * block_size() + thread_index()) * width::<T>();
            if at + width::<T>() <= len {
                store(&mut *own, at, load(tile, at, width::<T>()));
            }
        }
        let at = len - len % width::<T>() + thread_index();
        if at < len {
            own[at] = tile[at];
        }
    }
}
