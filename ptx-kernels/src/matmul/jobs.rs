//! Which tiles of the result a block takes, and in what order.

use super::tiling::{MatmulMethod, Problem};
use super::variant::Variant;
use crate::divisor::Divisor;
use bytemuck::{Pod, Zeroable};
use ptx_dsl::prelude::*;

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
    /// Whether it is 1: the factor is too large for L2, and is used again only at once.
    pub streams_a: u32,
    pub streams_b: u32,
    /// The logarithm of the lanes that share a tile of dot products.
    pub lane_bits: u32,
    /// The tiles in a matrix and across it, and the rows of them in its last band. Dividing by them
    /// in the ordinary way would hold up the first load.
    per_matrix: Divisor,
    across: Divisor,
    last_band: Divisor,
}

impl Sizes {
    /// `counts` are the matrices that each factor has.
    pub fn new(variant: Variant, problem: Problem, counts: [usize; 2]) -> Self {
        let (Variant { form, tiling, .. }, [rows, columns, depth]) = (variant, problem.shape);
        let [streams_a, streams_b] = tiling.streamed(form, problem).map(u32::from);
        let down = rows.div_ceil(tiling.rows);
        let across = columns.div_ceil(variant.width());
        let has_lanes = tiling.method == MatmulMethod::Dots;
        Self {
            rows: rows as u32,
            columns: columns as u32,
            depth: depth as u32,
            matrices: problem.matrices as u32,
            last_a: counts[0] as u32 - 1,
            last_b: counts[1] as u32 - 1,
            streams_a,
            streams_b,
            lane_bits: if has_lanes { tiling.lanes(form, problem).ilog2() } else { 0 },
            per_matrix: Divisor::new(down * across),
            across: Divisor::new(across),
            last_band: Divisor::new((down % variant.band()).max(1)),
        }
    }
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
    /// Whether the other block of its cluster has the tile above or below, and so the same right factor.
    pub is_shared: bool,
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
        Self::starting_at(tiles_of(variant, block_index()), sizes, group_sizes)
    }

    pub fn starting_at(place: u32, sizes: Sizes, group_sizes: &'a [u32]) -> Self {
        Self { sizes, group_sizes, place, group: 0, first_place: 0, first_row: 0 }
    }

    pub fn next(&mut self, #[comptime] variant: Variant) -> Option<Job> {
        let Sizes { rows, matrices, last_a, last_b, .. } = self.sizes;
        let height = variant.tiling.rows as u32;
        let (place, across) = (self.place, self.sizes.across.value);
        self.place = place.saturating_add(tiles_of(variant, block_count()));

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
            group = self.sizes.per_matrix.divide(place).0;
            first_place = group * self.sizes.per_matrix.value;
        }
        // A ring needs both blocks, so with an odd number of tiles the second gets a last job without rows.
        let is_second = block_index() % variant.tiling.sharing == 1;
        let is_spare = is_second && group == matrices && place == first_place;
        if group >= matrices && !is_spare {
            return None;
        }

        let (down, band) = (own_rows.div_ceil(height), variant.band() as u32);
        let [row, column] = in_bands(variant, self.sizes, place - first_place, down);
        let has_partner =
            if is_second { row % band > 0 } else { (row + 1) % band > 0 && row + 1 < down };
        Some(Job {
            a: coordinate(group.min(last_a)),
            b: coordinate(group.min(last_b)),
            c: if variant.form.is_grouped { 0 } else { coordinate(group) },
            top: coordinate(first_row + row * height),
            left: coordinate(column * variant.width() as u32),
            bottom: if is_spare { 0 } else { first_row + own_rows },
            is_shared: variant.tiling.sharing > 1 && has_partner,
        })
    }
}

/// The tiles that so many blocks take at once.
#[device]
fn tiles_of(#[comptime] variant: Variant, blocks: usize) -> u32 {
    (blocks / host!(variant.tiling.cluster() / variant.tiling.sharing)) as u32
}

/// Changes nothing, but shows the compiler that TMA takes the value.
#[device]
pub fn coordinate(value: u32) -> u32 {
    value & (u32::MAX >> 2)
}

/// Goes down a band of rows, then on to the next column, and back again through the next band.
#[device]
fn in_bands(#[comptime] variant: Variant, sizes: Sizes, place: u32, down: u32) -> [u32; 2] {
    let (band, across) = (variant.band() as u32, sizes.across.value);
    let index = sizes.across.divide(place / band).0;
    let (height, within) = ((down - index * band).max(1), place - index * band * across);
    let last = if variant.form.is_grouped {
        (within / height, within % height)
    } else {
        sizes.last_band.divide(within)
    };
    let (column, row) = if height < band { last } else { (within / band, within % band) };
    [index * band + row, if index % 2 == 0 { column } else { across - 1 - column }]
}
