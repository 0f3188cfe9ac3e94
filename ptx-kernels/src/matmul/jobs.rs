//! Which tiles of the result a block takes, and in what order.

use super::variant::Variant;
use bytemuck::{Pod, Zeroable};
use ptx_dsl::prelude::*;

/// The rows of tiles that are gone down before the next column, so that a wave of blocks shares its
/// factors in L2.
const BAND: usize = 16;

/// The sizes of a launch.
#[device]
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Sizes {
    pub rows: u32,
    pub columns: u32,
    pub depth: u32,
    pub matrices: u32,
    /// The last matrix of each factor, which serves those after it too.
    pub last_a: u32,
    pub last_b: u32,
    /// Whether it is 1: the rows of the result start on 16 bytes.
    pub is_aligned: u32,
    /// Whether it is 1: the factor is too large for L2, and is used again only at once.
    pub streams_a: u32,
    pub streams_b: u32,
}

/// One tile of the result.
#[device]
#[derive(Clone, Copy)]
pub struct Job {
    /// Which matrix of each factor it takes, and of the result.
    pub a: u32,
    pub b: u32,
    pub c: u32,
    pub top: u32,
    pub left: u32,
    /// Where the rows of its matrix or group end.
    pub bottom: u32,
}

/// Counts through a block's jobs. All its threads get the same.
#[device]
pub struct Jobs<'a> {
    sizes: Sizes,
    group_sizes: &'a [u32],
    place: u32,
    /// The group that has been reached, with its first place and row.
    group: u32,
    first_place: u32,
    first_row: u32,
}

#[device]
impl<'a> Jobs<'a> {
    pub fn new(#[comptime] variant: Variant, sizes: Sizes, group_sizes: &'a [u32]) -> Self {
        let place = (block_index() / variant.tiling.cluster()) as u32;
        Self { sizes, group_sizes, place, group: 0, first_place: 0, first_row: 0 }
    }

    pub fn next(&mut self, #[comptime] variant: Variant) -> Option<Job> {
        let Sizes { rows, columns, matrices, last_a, last_b, .. } = self.sizes;
        let height = (variant.tiling.rows * variant.tiling.sharing) as u32;
        let (place, across) = (self.place, columns.div_ceil(variant.width() as u32));
        self.place = place.saturating_add((block_count() / variant.tiling.cluster()) as u32);

        let (mut group, mut first_place, mut first_row) =
            (self.group, self.first_place, self.first_row);
        let mut own_rows = rows;
        if variant.form.is_grouped {
            while let Some(&size) = self.group_sizes.get(group as usize) {
                own_rows = size.min(rows - first_row);
                let end = first_place + own_rows.div_ceil(height) * across;
                if place < end {
                    break;
                }
                (group, first_place, first_row) = (group + 1, end, first_row + own_rows);
            }
            (self.group, self.first_place, self.first_row) = (group, first_place, first_row);
        } else {
            let per_matrix = (rows.div_ceil(height) * across).max(1);
            group = place / per_matrix;
            first_place = group * per_matrix;
        }
        if group >= matrices {
            return None;
        }

        let band = (BAND / variant.tiling.sharing) as u32;
        let [row, column] =
            in_bands(place - first_place, [own_rows.div_ceil(height), across], band);
        let rank = (block_index() % variant.tiling.sharing * variant.tiling.rows) as u32;
        Some(Job {
            a: coordinate(group.min(last_a)),
            b: coordinate(group.min(last_b)),
            c: if variant.form.is_grouped { 0 } else { coordinate(group) },
            top: coordinate(first_row + row * height) + rank,
            left: coordinate(column * variant.width() as u32),
            bottom: first_row + own_rows,
        })
    }
}

/// Changes nothing, but shows the compiler that TMA takes the value.
#[device]
pub fn coordinate(value: u32) -> u32 {
    value & (u32::MAX >> 2)
}

/// Goes down a band of rows, then on to the next column, and back again through the next band.
#[device]
fn in_bands(place: u32, [down, across]: [u32; 2], #[comptime] band: u32) -> [u32; 2] {
    let index = place / band / across.max(1);
    let height = (down - index * band).clamp(1, band);
    let within = place - index * band * across;
    let column = within / height;
    [index * band + within % height, if index % 2 == 0 { column } else { across - 1 - column }]
}
