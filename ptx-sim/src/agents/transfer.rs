//! The bytes that one asynchronous copy moves between global and shared memory.

use smallvec::SmallVec;

use crate::lanes::{self, Mask};
use crate::memory::{Direction, MemoryView, Place, Reduction};
use crate::report::Fault;

/// The unit that a swizzle permutes.
const CHUNK_BYTES: usize = 16;
/// Repeated, this is a NaN of every width.
const NAN_FILL: [u8; 2] = 0x7ff7u16.to_le_bytes();

/// Bytes that are contiguous in global memory and, before any swizzle, in shared memory.
#[derive(Clone, Copy)]
pub(crate) struct Piece {
    /// The lane that issued it.
    pub lane: u8,
    pub shared: u64,
    pub global: u64,
    pub bytes: u32,
    /// Zeros that a load writes after those bytes.
    pub zeros: u32,
}

#[derive(Clone, Default)]
pub(crate) struct Transfer {
    pub pieces: SmallVec<[Piece; 1]>,
    /// The width of the swizzle, or 0. With one, pieces start and end on chunks in shared memory.
    pub swizzle_bytes: u8,
    /// Whether a load writes NaNs in place of its zeros.
    pub fills_nan: bool,
    pub rounds_to_tf32: bool,
    /// How a store combines its elements with those in global memory.
    pub reduction: Option<Reduction>,
    /// Whether an earlier lane of the same instruction stores the same bytes to the same place.
    pub is_repeat: bool,
}

impl Transfer {
    /// The bytes that a load writes, which is what it reports to its mbarrier.
    pub fn total_bytes(&self) -> u64 {
        self.pieces.iter().map(|piece| u64::from(piece.bytes + piece.zeros)).sum()
    }

    /// The same load, to the block with this rank.
    pub fn in_block(&self, rank: usize) -> Self {
        let mut moved = self.clone();
        for piece in &mut moved.pieces {
            piece.shared = Place::shared(piece.shared).in_block(rank).address;
        }
        moved
    }

    /// The addresses and lengths of what it accesses in shared memory.
    pub fn shared_ranges(&self) -> impl Iterator<Item = (u64, usize)> {
        let parts = |piece| self.shared_parts(piece, (piece.bytes + piece.zeros) as usize);
        self.pieces.iter().flat_map(parts).map(|(place, range)| (place.address, range.len()))
    }

    pub fn global_ranges(&self) -> impl Iterator<Item = (u64, usize)> {
        self.pieces.iter().map(|piece| (piece.global, piece.bytes as usize))
    }

    /// Checks the bounds of both sides, given what happens to shared memory.
    pub fn check(&self, memory: &MemoryView, on_shared: Direction) -> Result<(), Fault> {
        self.pieces.iter().try_for_each(|piece| self.check_piece(piece, memory, on_shared))
    }

    pub fn check_piece(
        &self,
        piece: &Piece,
        memory: &MemoryView,
        on_shared: Direction,
    ) -> Result<(), Fault> {
        let length = (piece.bytes + piece.zeros) as usize;
        for (place, range) in self.shared_parts(piece, length) {
            memory.check(place, range.len() as u64, on_shared)?;
        }
        match piece.bytes {
            0 => Ok(()),
            bytes => memory.check(Place::global(piece.global), bytes.into(), on_shared.opposite()),
        }
    }

    /// Copies the pieces of some lanes from global to shared memory.
    pub fn load(&self, lanes: Mask, memory: &mut MemoryView) -> Result<(), Fault> {
        let mut data = SmallVec::<[u8; 256]>::new();
        for piece in self.pieces.iter().filter(|piece| lanes::contains(lanes, piece.lane.into())) {
            data.clear();
            data.resize((piece.bytes + piece.zeros) as usize, 0);
            if piece.bytes > 0 {
                memory.read(Place::global(piece.global), &mut data[..piece.bytes as usize])?;
            }
            self.convert(&mut data, piece.bytes as usize);
            for (place, range) in self.shared_parts(piece, data.len()) {
                memory.write(place, &data[range])?;
            }
        }
        Ok(())
    }

    /// What a tensor map's type and fill do to a piece, of which the first bytes were read.
    #[inline]
    fn convert(&self, data: &mut [u8], read: usize) {
        let (read, filled) = data.split_at_mut(read);
        if self.fills_nan {
            filled.as_chunks_mut().0.fill(NAN_FILL);
        }
        if self.rounds_to_tf32 {
            for word in read.as_chunks_mut().0 {
                *word = nearest_tf32(u32::from_le_bytes(*word)).to_le_bytes();
            }
        }
    }

    /// The first half of a store: reads shared memory.
    pub fn read_source(&self, memory: &MemoryView) -> Result<Vec<u8>, Fault> {
        let mut data = vec![0; self.total_bytes() as usize];
        let mut rest = &mut data[..];
        for piece in &self.pieces {
            for (place, range) in self.shared_parts(piece, piece.bytes as usize) {
                memory.read(place, &mut rest[range])?;
            }
            rest = &mut rest[piece.bytes as usize..];
        }
        Ok(data)
    }

    /// The second half of a store: writes what `read_source` gave to global memory.
    pub fn write_destination(&self, mut data: &[u8], memory: &mut MemoryView) -> Result<(), Fault> {
        for piece in self.pieces.iter().filter(|piece| piece.bytes > 0) {
            let (bytes, rest) = data.split_at(piece.bytes as usize);
            match self.reduction {
                Some(reduction) => memory.reduce(Place::global(piece.global), bytes, reduction)?,
                None => memory.write(Place::global(piece.global), bytes)?,
            }
            data = rest;
        }
        Ok(())
    }

    /// Where in shared memory each range of a piece's first `length` bytes lies.
    fn shared_parts(
        &self,
        piece: &Piece,
        length: usize,
    ) -> impl Iterator<Item = (Place, std::ops::Range<usize>)> {
        let chunks_per_row = u64::from(self.swizzle_bytes) / CHUNK_BYTES as u64;
        let step = if chunks_per_row == 0 { length.max(1) } else { CHUNK_BYTES };
        (0..length).step_by(step).map(move |offset| {
            // The pattern follows the absolute address, not the offset in the tile.
            let address = piece.shared + offset as u64;
            let flipped = (address >> 7 & chunks_per_row.saturating_sub(1)) << 4;
            (Place::shared(address ^ flipped), offset..offset + step)
        })
    }
}

/// Ties go to even.
fn nearest_tf32(bits: u32) -> u32 {
    const DROPPED: u32 = (1 << 13) - 1;
    match f32::from_bits(bits).is_nan() {
        true => u32::MAX >> 1 & !DROPPED,
        false => (bits + DROPPED / 2 + (bits >> 13 & 1)) & !DROPPED,
    }
}
