//! The rows that one step keeps in registers, and what an update sees of them.

use super::config::LANE_COLUMNS;
use ptx_dsl::prelude::*;

/// The latest `2 * radius + 1` rows of a lane's columns, with `radius` more columns on each side.
#[device]
#[derive(Clone, Copy)]
pub(super) struct Window<T> {
    cells: Registers<T>,
    #[comptime]
    radius: usize,
}

#[device]
impl<T: Number> Window<T> {
    pub fn new(#[comptime] radius: usize) -> Self {
        let len = (2 * radius + 1) * (LANE_COLUMNS + 2 * radius);
        Self { cells: Registers::from_fn(len, |_| T::ZERO), radius }
    }

    /// Drops the oldest row and adds this one. If it `is_first`, it also stands for all before it.
    /// If it `is_past_end`, the newest row is repeated instead.
    pub fn push(self, row: [T; LANE_COLUMNS], is_first: bool, is_past_end: bool) -> Self {
        let radius = self.radius;
        let width = LANE_COLUMNS + 2 * radius;
        let wide = Registers::from_fn(width, |k| {
            let value = row[(k + LANE_COLUMNS - radius) % LANE_COLUMNS];
            if k < radius {
                warp::shuffle_up(value, 1)
            } else if k < radius + LANE_COLUMNS {
                value
            } else {
                warp::shuffle_down(value, 1)
            }
        });
        let cells = Registers::from_fn(self.cells.len(), |k| {
            if k < 2 * radius * width {
                if is_first { wide[k % width] } else { self.cells[k + width] }
            } else if is_past_end {
                self.cells[k]
            } else {
                wide[k % width]
            }
        });
        Self { cells, radius }
    }

    /// Those of the lane's cell in this column of the middle row.
    pub fn neighbours(self, #[comptime] column: usize) -> Neighbours<T> {
        Neighbours { window: self, column }
    }
}

/// A cell and those around it, before a step of a [`stencil`](crate::stencil).
#[device]
#[derive(Clone, Copy)]
pub struct Neighbours<T> {
    window: Window<T>,
    #[comptime]
    column: usize,
}

#[device]
impl<T: Number> Neighbours<T> {
    /// Asks for each cell by its distance down and to the right.
    pub(super) fn from_fn(#[comptime] radius: usize, cell: impl Fn(isize, isize) -> T) -> Self {
        let width = LANE_COLUMNS + 2 * radius;
        let distance = |index: usize| index as isize - radius as isize;
        let cells = Registers::from_fn((2 * radius + 1) * width, |k| {
            cell(distance(k / width), distance(k % width))
        });
        Window::<T> { cells, radius }.neighbours(0)
    }

    /// The cell that many rows down and columns to the right, so `at(0, 0)` is the cell itself.
    /// The build fails unless both are constants within the radius.
    pub fn at(&self, #[comptime] down: isize, #[comptime] right: isize) -> T {
        let radius = self.window.radius;
        let index = host!(offset(down, right, radius.constant()));
        self.window.cells[index + self.column]
    }
}

/// Where a neighbour of a lane's first cell is in a window.
fn offset(down: isize, right: isize, radius: usize) -> usize {
    let needed = down.unsigned_abs().max(right.unsigned_abs());
    if needed > radius {
        ptx_dsl::refuse(format!(
            "`at({down}, {right})` needs a radius of {needed}, but the stencil's is {radius}"
        ));
    }
    let [row, column] = [down, right].map(|distance| radius.wrapping_add_signed(distance));
    row * (LANE_COLUMNS + 2 * radius) + column
}
