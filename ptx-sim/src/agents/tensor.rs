//! Which bytes a tensor copy moves. The behaviour at the edges, and im2col's walk, are an H100's.

use super::{Piece, Transfer};
use crate::memory::Direction;
use crate::report::Fault;
use crate::{TensorElement, TensorMap};

/// The granularity of the inner coordinate, and of a store's clipping.
const EDGE_BYTES: i64 = 16;

/// A copy of the box at `coordinates` (innermost first) to or from the tile at `shared`.
pub(crate) struct BoxCopy<'a> {
    pub map: TensorMap,
    pub coordinates: &'a [i32],
    /// For im2col: what is added to each pixel's width, height and depth. A store has none.
    pub offsets: Option<&'a [u16]>,
    pub shared: u64,
    pub on_shared: Direction,
    pub lane: u8,
}

impl BoxCopy<'_> {
    /// The size of the tile in shared memory.
    pub fn tile_bytes(&self) -> u64 {
        self.rows() * self.pitch()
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
        match (self.offsets, map.im2col) {
            (None, None) => Ok(()),
            (Some(offsets), Some(corners)) => self.check_im2col(offsets, corners).or_else(refuse),
            (Some(_), None) => refuse("it is an im2col copy, but its tensor map is tiled".into()),
            (None, Some(_)) => {
                refuse("it is a tiled copy, but its tensor map is for im2col".into())
            }
        }
    }

    fn check_im2col(&self, offsets: &[u16], [lower, upper]: [[i16; 3]; 2]) -> Result<(), String> {
        let rank = self.coordinates.len();
        for dimension in 1..rank - 1 {
            let (index, [first, last]) =
                (self.coordinates[dimension], self.map.pixel_bounds(dimension));
            let name = ["width", "height", "depth"][dimension - 1];
            if !(first..=last).contains(&index.into()) {
                return Err(format!(
                    "it starts at {name} {index}, but the map's corners allow {first}..={last}"
                ));
            }
            let is_padded = lower[dimension - 1] < 0 || upper[dimension - 1] > 0;
            if is_padded && self.on_shared == Direction::Read {
                return Err(format!("the corners of a store reach outside the tensor's {name}"));
            }
        }
        // A GPU drops the high bits.
        let bits = TensorMap::im2col_bits(rank);
        match offsets.iter().all(|&offset| u32::from(offset) >> bits == 0) {
            true => Ok(()),
            false => Err(format!("its offsets {offsets:?} do not fit {bits} bits each")),
        }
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

        let edge = map.extents[0] * map.element.bytes();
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
        let mut edge = map.extents[0] * map.element.bytes();
        if !is_load {
            // A store does not clip within a chunk, so it writes past the tensor's edge.
            edge = edge.next_multiple_of(EDGE_BYTES as u64);
        }
        let start = self.inner_offset();
        let before = (-start).clamp(0, row_bytes);
        let inside = (edge as i64 - start).clamp(before, row_bytes) - before;

        let mut transfer = Transfer {
            swizzle_bytes: map.swizzle_bytes,
            fills_nan: map.fills_nan,
            rounds_to_tf32: matches!(map.element, TensorElement::Tf32 | TensorElement::Tf32Ftz),
            ..Transfer::default()
        };
        let mut add = |shared, global, bytes: i64, zeros: i64| {
            let (bytes, zeros) = (bytes as u32, if is_load { zeros as u32 } else { 0 });
            if bytes + zeros > 0 {
                transfer.pieces.push(Piece { lane, shared, global, bytes, zeros });
            }
        };
        for row in 0..self.rows() {
            let shared = self.shared + row * self.pitch();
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
        i64::from(self.coordinates[0]) * self.map.element.bytes().cast_signed()
    }

    /// A row that is narrower than its swizzle still takes the whole width.
    fn pitch(&self) -> u64 {
        self.map.row_bytes().max(self.map.swizzle_bytes.into())
    }

    fn rows(&self) -> u64 {
        match self.offsets {
            Some(_) => self.map.box_extents[1].into(),
            None => (1..self.map.rank.into()).map(|dimension| self.taken(dimension)).product(),
        }
    }

    /// How many indices of a dimension a tiled copy takes.
    fn taken(&self, dimension: usize) -> u64 {
        let stride = self.map.element_strides[dimension];
        u64::from(self.map.box_extents[dimension]).div_ceil(stride.into())
    }

    /// The address of the tensor's row that a row of the box lies in, unless it is outside.
    fn row_address(&self, mut row: u64) -> Option<u64> {
        let map = &self.map;
        let mut address = map.address;
        for dimension in 1..map.rank.into() {
            let index;
            (index, row) = self.advance(dimension, row);
            let index =
                u64::try_from(index).ok().filter(|&index| index < map.extents[dimension])?;
            address = address.wrapping_add(index.wrapping_mul(map.strides[dimension - 1]));
        }
        Some(address)
    }

    /// The index after some steps along a dimension, and the steps that carry over to the next.
    fn advance(&self, dimension: usize, steps: u64) -> (i64, u64) {
        let start = i64::from(self.coordinates[dimension]);
        let stride = u64::from(self.map.element_strides[dimension]);
        let from = |start: i64, steps: u64| start + (steps * stride).cast_signed();
        let Some(offsets) = self.offsets else {
            let taken = self.taken(dimension);
            return (from(start, steps % taken), steps / taken);
        };
        if dimension + 1 == self.coordinates.len() {
            return (from(start, steps), 0);
        }
        // Past the upper corner, the walk starts again at the lower one.
        let [first, last] = self.map.pixel_bounds(dimension);
        let [at_first, later] = [start, first].map(|index| last.abs_diff(index) / stride + 1);
        let offset = offsets.get(dimension - 1).map_or(0, |&offset| i64::from(offset));
        match steps.checked_sub(at_first) {
            None => (from(start, steps) + offset, 0),
            Some(steps) => (from(first, steps % later) + offset, 1 + steps / later),
        }
    }
}
