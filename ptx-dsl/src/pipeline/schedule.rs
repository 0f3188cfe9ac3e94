//! The order in which the blocks of a persistent kernel take the tiles of a matrix.

use crate::{cluster, device};

/// Shares out a grid of tiles among however many blocks were launched.
///
/// Tiles that are worked on at the same time lie close together, so that their operands stay in L2:
/// the order goes down a group of rows, then on to the next column, and back again through the next
/// group. The blocks of a cluster take consecutive rows of one column, and equally many tiles.
#[device]
#[derive(Clone, Copy)]
pub struct TileSchedule {
    /// Rows are counted in clusters.
    rows: u32,
    columns: u32,
    #[comptime]
    group: u32,
}

#[device]
impl TileSchedule {
    /// For `[rows, columns]` tiles, either of which may be 0, in groups of `group` rows. A good group
    /// makes the tiles of one wave of blocks cover a square of the matrix.
    pub fn new(tiles: [usize; 2], #[comptime] group: usize) -> Self {
        let [rows, columns] = tiles;
        assert!(
            (rows | columns) < 1 << 31 && rows * columns < 1 << 31,
            "a schedule has fewer than 2^31 tiles, not {rows} x {columns}"
        );
        let group = (group / cluster::size()).clamp(1, 1 << 16) as u32;
        let rows = (rows as u32).div_ceil(cluster::size() as u32);
        TileSchedule { rows, columns: columns as u32, group }
    }

    /// The number of places in the order: one for each cluster's worth of tiles.
    pub fn count(&self) -> usize {
        self.rows.wrapping_mul(self.columns) as usize
    }

    /// This block's `[row, column]` at a place below [`count`](Self::count). If the cluster's size does
    /// not divide the rows, the row may be past the last: that block still joins in the multicasts.
    pub fn at(&self, place: usize) -> [usize; 2] {
        let place = place as u32;
        // No divisor is 0 for a place that exists; `max` saves the checks.
        let group = place / self.group / self.columns.max(1);
        let top = group.wrapping_mul(self.group);
        let height = self.rows.wrapping_sub(top).min(self.group).max(1);
        let within = place.wrapping_sub(top.wrapping_mul(self.columns));
        let (row, across) = (top.wrapping_add(within % height), within / height);
        let back = self.columns.wrapping_sub(1).wrapping_sub(across);
        let row = row.wrapping_mul(cluster::size() as u32).wrapping_add(cluster::rank() as u32);
        [row as usize, (if group % 2 == 0 { across } else { back }) as usize]
    }

    /// The `[row, column]` of each of this block's tiles. Every role gets the same.
    pub fn tiles(self) -> impl Iterator<Item = [usize; 2]> {
        (cluster::index()..self.count())
            .step_by(cluster::count().max(1))
            .map(move |place| self.at(place))
    }
}
