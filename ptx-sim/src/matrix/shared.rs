//! The matrices that a `wgmma` reads from shared memory.

use std::ops::Range;
use std::sync::OnceLock;

use ptx_dsl_ir::{Factor, Major, MatrixDescriptor};

use super::Operand;
use crate::memory::{Direction, MemoryView, Place};
use crate::report::Fault;

/// A swizzle keeps this many bytes together.
pub(crate) const PIECE_BYTES: usize = 16;
/// The bytes of K in one `wgmma`.
const DEPTH_BYTES: u32 = 32;

#[derive(Clone, Copy)]
pub(crate) struct SharedMatrix {
    pub descriptor: MatrixDescriptor,
    pub major: Major,
    pub ty: Factor,
    /// M or N.
    pub lines: u32,
    /// The block whose memory it is in.
    pub rank: usize,
}

impl SharedMatrix {
    /// The addresses of the pieces that hold some of its lines.
    pub fn addresses(self, lines: Range<u32>) -> Vec<u64> {
        let mut addresses = Vec::with_capacity(lines.len() * DEPTH_BYTES as usize / PIECE_BYTES);
        self.pieces(lines).for_each(|(place, ..)| addresses.push(place.address));
        // So that the pieces of one line of memory follow each other, as they do already otherwise.
        if self.descriptor.swizzle == 0 || self.major == Major::Mn {
            addresses.sort_unstable();
        }
        addresses
    }

    /// What is wrong if it does not lie within the first row of its swizzle's pattern.
    pub fn misalignment(self) -> Option<Fault> {
        let MatrixDescriptor { start, base_offset, swizzle, .. } = self.descriptor;
        let alignment = 8 * swizzle;
        let offset = start.wrapping_sub(128 * base_offset).checked_rem(alignment)?;
        let bytes = if self.major == Major::K { DEPTH_BYTES } else { self.lines * self.ty.bytes() };
        (offset + bytes.min(swizzle) > swizzle).then(|| Fault::SwizzleAlignment {
            address: self.place(start).address,
            swizzle_bytes: swizzle as u8,
            alignment: alignment.into(),
        })
    }

    fn read(self, memory: &MemoryView) -> Result<Operand, Fault> {
        let words = match self.ty.bytes() {
            1 => self.words::<1>(memory),
            2 => self.words::<2>(memory),
            _ => self.words::<4>(memory),
        };
        Ok(Operand::new(&words?, self.lines as usize, self.ty))
    }

    /// Its elements of `SIZE` bytes, as [`Operand::new`] takes them.
    fn words<const SIZE: usize>(self, memory: &MemoryView) -> Result<Vec<u64>, Fault> {
        let lines = self.lines as usize;
        let step = if self.major == Major::K { lines } else { 1 };
        let (mut words, mut piece) =
            (vec![0; lines * DEPTH_BYTES as usize / SIZE], [0; PIECE_BYTES]);
        self.pieces(0..self.lines).try_for_each(|(place, line, k)| {
            memory.read(place, &mut piece)?;
            let (first, bits) = (k as usize * lines + line as usize, u128::from_le_bytes(piece));
            for at in 0..PIECE_BYTES / SIZE {
                words[first + at * step] = (bits >> (8 * SIZE * at)) as u64;
            }
            Ok(())
        })?;
        Ok(words)
    }

    /// Where each piece is, and the line and K of its first element.
    fn pieces(self, lines: Range<u32>) -> impl Iterator<Item = (Place, u32, u32)> {
        let size = self.ty.bytes();
        let together = PIECE_BYTES / size as usize;
        let (line_step, k_step) =
            if self.major == Major::K { (1, together) } else { (together, 1) };
        lines.step_by(line_step).flat_map(move |line| {
            let at = move |k| self.place(self.descriptor.address(self.major, size, line, k));
            (0..DEPTH_BYTES / size).step_by(k_step).map(move |k| (at(k), line, k))
        })
    }

    fn place(self, address: u32) -> Place {
        Place::shared(address.into()).in_block(self.rank)
    }
}

/// The shared operands of one `wgmma`, for all its warps.
pub(crate) struct Sources {
    pub a: Option<SharedMatrix>,
    pub b: SharedMatrix,
    pub b_addresses: Vec<u64>,
    decoded: OnceLock<Result<(Option<Operand>, Operand), Fault>>,
}

impl Sources {
    pub fn new(
        a: Option<SharedMatrix>,
        b: SharedMatrix,
        memory: &MemoryView,
    ) -> Result<Self, Fault> {
        let a_addresses = a.map(|a| a.addresses(0..a.lines)).unwrap_or_default();
        let b_addresses = b.addresses(0..b.lines);
        let all = || a_addresses.iter().chain(&b_addresses);
        for &address in [all().min(), all().max()].into_iter().flatten() {
            memory.check(Place::shared(address), PIECE_BYTES as u64, Direction::Read)?;
        }
        Ok(Self { a, b, b_addresses, decoded: OnceLock::new() })
    }

    /// A and B as they were at the first call.
    pub fn read(&self, memory: &MemoryView) -> Result<&(Option<Operand>, Operand), Fault> {
        let read = || Ok((self.a.map(|a| a.read(memory)).transpose()?, self.b.read(memory)?));
        self.decoded.get_or_init(read).as_ref().map_err(Fault::clone)
    }
}
