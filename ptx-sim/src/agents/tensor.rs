//! Which bytes a tiled tensor copy moves. The behaviour at the edges is that of an H100.

use super::{Piece, Transfer};
use crate::TensorMap;
use crate::memory::Direction;
use crate::report::Fault;

/// The granularity of the inner coordinate, and of a store's clipping.
const EDGE_BYTES: i64 = 16;

/// A copy of the box at `coordinates` (innermost first) to or from the tile at `shared`.
pub(crate) struct BoxCopy<'a> {
    pub map: TensorMap,
    pub coordinates: &'a [i32],
    pub shared: u64,
    pub on_shared: Direction,
    pub lane: u8,
}

impl BoxCopy<'_> {
    /// The size of the tile in shared memory.
    pub fn tile_bytes(&self) -> u64 {
        self.rows() * self.map.row_bytes()
    }

    /// Checks the rules whose breach is an illegal instruction on a GPU.
    pub fn check(&self) -> Result<(), Fault> {
        let Self { map, coordinates, .. } = self;
        let refuse = |problem| Err(Fault::InvalidCopy(problem));
        if coordinates.len() != usize::from(map.rank) {
            let (given, rank) = (coordinates.len(), map.rank);
            return refuse(format!(
                "it has {given} coordinates, but its tensor map has rank {rank}"
            ));
        }
        let (inner, offset) = (coordinates[0], self.inner_offset());
        if offset % EDGE_BYTES != 0 {
            return refuse(format!(
                "inner coordinate {inner} is {offset} bytes into the row, \
                 which must be a multiple of {EDGE_BYTES}"
            ));
        }
        if self.on_shared == Direction::Read && coordinates.iter().any(|&index| index < 0) {
            return refuse(format!(
                "a store cannot have negative coordinates, but has {coordinates:?} (innermost first)"
            ));
        }
        if map.swizzle_bytes != 0 && map.row_bytes() != u64::from(map.swizzle_bytes) {
            return Err(Fault::Unmodelled("a box whose rows are narrower than its swizzle".into()));
        }
        Ok(())
    }

    /// What a GPU does without complaint, though it is not what the kernel means.
    pub fn surprises(&self) -> impl Iterator<Item = Fault> {
        let Self { map, shared: address, .. } = *self;
        let (swizzle_bytes, alignment) = (map.swizzle_bytes, 8 * u64::from(map.swizzle_bytes));
        // A box of a few rows may well be meant for the middle of a tile.
        let is_shifted =
            alignment > 0 && !address.is_multiple_of(alignment) && self.tile_bytes() >= alignment;
        let shift =
            is_shifted.then_some(Fault::SwizzleAlignment { address, swizzle_bytes, alignment });

        let edge = map.extents[0] * u64::from(map.element_bytes);
        let bytes = edge..edge.next_multiple_of(EDGE_BYTES as u64);
        let box_row = self.inner_offset()..self.inner_offset() + map.row_bytes() as i64;
        let overruns = self.on_shared == Direction::Read
            && !bytes.is_empty()
            && box_row.contains(&(edge as i64));
        let row =
            overruns.then(|| (0..self.rows()).find_map(|row| self.row_address(row))).flatten();
        shift.into_iter().chain(row.map(|row| Fault::TensorEdge { address: row + edge, bytes }))
    }

    pub fn transfer(&self) -> Transfer {
        let Self { map, lane, .. } = *self;
        let is_load = self.on_shared == Direction::Write;
        let row_bytes = map.row_bytes() as i64;
        let mut edge = map.extents[0] * u64::from(map.element_bytes);
        if !is_load {
            // A store does not clip within a chunk, so it writes past the tensor's edge.
            edge = edge.next_multiple_of(EDGE_BYTES as u64);
        }
        let start = self.inner_offset();
        let before = (-start).clamp(0, row_bytes);
        let inside = (edge as i64 - start).clamp(before, row_bytes) - before;

        let mut transfer = Transfer { swizzle_bytes: map.swizzle_bytes, ..Transfer::default() };
        let mut add = |shared, global, bytes: i64, zeros: i64| {
            let (bytes, zeros) = (bytes as u32, if is_load { zeros as u32 } else { 0 });
            if bytes + zeros > 0 {
                transfer.pieces.push(Piece { lane, shared, global, bytes, zeros });
            }
        };
        for row in 0..self.rows() {
            let shared = self.shared + row * map.row_bytes();
            match self.row_address(row) {
                Some(address) => {
                    add(shared, 0, 0, before);
                    let global = address.wrapping_add_signed(start + before);
                    add(shared + before as u64, global, inside, row_bytes - before - inside);
                }
                None => add(shared, 0, 0, row_bytes),
            }
        }
        transfer
    }

    fn inner_offset(&self) -> i64 {
        i64::from(self.coordinates[0]) * i64::from(self.map.element_bytes)
    }

    fn rows(&self) -> u64 {
        self.map.box_extents[1..self.map.rank.into()].iter().copied().map(u64::from).product()
    }

    /// The address of the tensor's row that a row of the box lies in, unless it is outside.
    fn row_address(&self, mut row: u64) -> Option<u64> {
        let map = &self.map;
        let mut address = map.address;
        for dimension in 1..map.rank.into() {
            let extent = u64::from(map.box_extents[dimension]);
            let index = (row % extent).checked_add_signed(self.coordinates[dimension].into());
            let index = index.filter(|&index| index < map.extents[dimension])?;
            address = address.wrapping_add(index.wrapping_mul(map.strides[dimension - 1]));
            row /= extent;
        }
        Some(address)
    }
}
