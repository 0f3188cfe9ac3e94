//! A block's writes to global memory that other blocks cannot see yet.
//!
//! Invariant: while blocks run in parallel, global memory is only read. Each block sees its own
//! writes on top of it, and the scheduler commits them in seeded order. So a kernel that races
//! gets one of its possible results, and always the same one. Reductions are done again at the
//! commit, on top of those of the blocks before.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{GlobalMemory, Reduction};

/// Divides the alignment of allocations, so a line never spans two.
const LINE_BYTES: usize = 128;

struct Line {
    address: u64,
    /// A bit for each byte.
    written: u128,
    /// Those of them that only reductions have written, and that the commit works out again.
    reduced: u128,
    bytes: [u8; LINE_BYTES],
}

impl Line {
    /// Copies the written ones of the bytes `within` the line to `target`, which starts with them.
    #[inline]
    fn patch(&self, within: Range<usize>, target: &mut [u8]) {
        let mut left = self.written & bits(&within);
        while left != 0 {
            let start = left.trailing_zeros() as usize;
            let run = start..start + (left >> start).trailing_ones() as usize;
            left &= !bits(&run);
            target[start - within.start..][..run.len()].copy_from_slice(&self.bytes[run]);
        }
    }
}

#[derive(Default)]
pub(crate) struct Overlay {
    lines: Vec<Line>,
    by_address: FxHashMap<u64, usize>,
    /// Covers every write, so that most reads of a kernel's inputs skip the look-up.
    extent: Range<u64>,
    /// Each with its address and operands, oldest first.
    reductions: Vec<(Reduction, u64, Vec<u8>)>,
}

impl Overlay {
    /// Records a write that is within bounds.
    pub fn write(&mut self, address: u64, bytes: &[u8]) {
        self.put(address, bytes, false);
    }

    /// Records a reduction by `operands`, which leaves `bytes` as this block sees it.
    pub fn reduce(&mut self, address: u64, bytes: &[u8], operands: &[u8], reduction: Reduction) {
        self.put(address, bytes, true);
        self.reductions.push((reduction, address, operands.to_vec()));
    }

    #[inline]
    fn put(&mut self, address: u64, bytes: &[u8], is_reduced: bool) {
        let end = address + bytes.len() as u64;
        let start = if self.lines.is_empty() { address } else { self.extent.start.min(address) };
        self.extent = start..self.extent.end.max(end);
        for (address, within, offset) in split(address, bytes.len()) {
            let index = *self.by_address.entry(address).or_insert_with(|| {
                self.lines.push(Line { address, written: 0, reduced: 0, bytes: [0; LINE_BYTES] });
                self.lines.len() - 1
            });
            let line = &mut self.lines[index];
            let new = bits(&within);
            line.reduced =
                if is_reduced { line.reduced | new & !line.written } else { line.reduced & !new };
            line.written |= new;
            line.bytes[within.clone()].copy_from_slice(&bytes[offset..][..within.len()]);
        }
    }

    /// Whether some of these bytes, which are within bounds, may have been written.
    #[inline]
    pub fn may_cover(&self, address: u64, length: usize) -> bool {
        address < self.extent.end && address + length as u64 > self.extent.start
    }

    /// Brings `bytes`, as read from global memory at `address`, up to date.
    #[inline]
    pub fn patch(&self, address: u64, bytes: &mut [u8]) {
        if !self.may_cover(address, bytes.len()) {
            return;
        }
        for (address, within, offset) in split(address, bytes.len()) {
            if let Some(&index) = self.by_address.get(&address) {
                self.lines[index].patch(within, &mut bytes[offset..]);
            }
        }
    }

    /// Roughly how much host memory it takes.
    pub fn size(&self) -> usize {
        (self.lines.len() + self.reductions.len()) * LINE_BYTES
    }

    /// Moves the writes to global memory.
    pub fn commit(&mut self, memory: &mut GlobalMemory) {
        for (reduction, address, operands) in self.reductions.drain(..) {
            let target = memory.tail_mut(address).expect("nothing is freed during a launch");
            reduction.apply(target, &operands);
        }
        for mut line in self.lines.drain(..) {
            line.written &= !line.reduced;
            let target = memory.tail_mut(line.address).expect("nothing is freed during a launch");
            line.patch(0..LINE_BYTES, target);
        }
        self.by_address.clear();
        self.extent = 0..0;
    }
}

/// A bit for each byte of a range within a line, which is not empty.
#[inline]
fn bits(range: &Range<usize>) -> u128 {
    u128::MAX >> (LINE_BYTES - range.len()) << range.start
}

/// Cuts an access at line boundaries. Each part is a line's address, the range within that line,
/// and the offset in the access.
#[inline]
fn split(address: u64, length: usize) -> impl Iterator<Item = (u64, Range<usize>, usize)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let at = (offset < length).then(|| address + offset as u64)?;
        let start = (at % LINE_BYTES as u64) as usize;
        let count = (LINE_BYTES - start).min(length - offset);
        offset += count;
        Some((at - start as u64, start..start + count, offset - count))
    })
}
