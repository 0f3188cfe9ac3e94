//! All of memory as one block sees it. Every access by a thread or an agent passes through here.

use std::ops::Range;

use super::overlay::Overlay;
use super::{Direction, GlobalMemory, POISON, Place, Space};
use crate::report::Fault;

/// The memory that belongs to a block.
#[derive(Default)]
pub(crate) struct BlockMemory {
    shared: Vec<u8>,
    /// The address of the first byte of `shared`.
    shared_base: u64,
    /// Each thread's local memory in turn.
    local: Vec<u8>,
    local_bytes: usize,
    pub overlay: Overlay,
}

impl BlockMemory {
    pub fn new(shared: Range<u64>, local_bytes: usize, threads: usize) -> Self {
        Self {
            shared: poisoned((shared.end - shared.start) as usize),
            shared_base: shared.start,
            local: poisoned(local_bytes).repeat(threads),
            local_bytes,
            overlay: Overlay::default(),
        }
    }

    /// Frees what only a running block needs.
    pub fn release(&mut self) {
        self.shared = Vec::new();
        self.local = Vec::new();
    }
}

fn poisoned(length: usize) -> Vec<u8> {
    let mut bytes = POISON.to_le_bytes().repeat(length.div_ceil(8));
    bytes.truncate(length);
    bytes
}

pub(crate) struct MemoryView<'a> {
    pub global: &'a GlobalMemory,
    pub parameters: &'a [u8],
    pub block: &'a mut BlockMemory,
}

impl MemoryView<'_> {
    #[inline]
    pub fn read(&self, place: Place, bytes: &mut [u8]) -> Result<(), Fault> {
        match self.slice(place, bytes.len()) {
            Some(source) => bytes.copy_from_slice(source),
            None => return Err(self.refusal(place, bytes.len() as u64, Direction::Read)),
        }
        if place.space == Space::Global {
            self.block.overlay.patch(place.address, bytes);
        }
        Ok(())
    }

    #[inline]
    pub fn write(&mut self, place: Place, bytes: &[u8]) -> Result<(), Fault> {
        self.check(place, bytes.len() as u64, Direction::Write)?;
        let block = &mut *self.block;
        let target = match place.space {
            Space::Shared => &mut block.shared[(place.address - block.shared_base) as usize..],
            Space::Local => {
                let start = place.owner as usize * block.local_bytes;
                &mut block.local[start + place.address as usize..]
            }
            Space::Global | Space::Param => {
                block.overlay.write(place.address, bytes);
                return Ok(());
            }
        };
        target[..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    /// The bytes at a place, if they exist and can be read where they lie.
    #[inline]
    pub fn borrow(&self, place: Place, length: usize) -> Option<&[u8]> {
        let bytes = self.slice(place, length)?;
        let is_stale =
            place.space == Space::Global && self.block.overlay.may_cover(place.address, length);
        (!is_stale).then_some(bytes)
    }

    /// The bytes at a place, if they exist and are in shared memory.
    #[inline]
    pub fn borrow_shared_mut(&mut self, place: Place, length: usize) -> Option<&mut [u8]> {
        let offset = place.address.checked_sub(self.block.shared_base);
        let offset = offset.filter(|_| place.space == Space::Shared)?;
        self.block.shared.get_mut(offset as usize..)?.get_mut(..length)
    }

    /// Reads a little-endian value of up to 8 bytes.
    pub fn read_value(&self, place: Place, size: usize) -> Result<u64, Fault> {
        let mut bytes = [0; 8];
        self.read(place, &mut bytes[..size])?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// Checks that an access would be within bounds and allowed, without making it.
    #[inline]
    pub fn check(&self, place: Place, bytes: u64, direction: Direction) -> Result<(), Fault> {
        let exists = usize::try_from(bytes).is_ok_and(|bytes| self.slice(place, bytes).is_some());
        if exists && !is_read_only(place, direction) {
            Ok(())
        } else {
            Err(self.refusal(place, bytes, direction))
        }
    }

    /// The bytes at a place, without the block's own writes to global memory.
    #[inline]
    fn slice(&self, place: Place, length: usize) -> Option<&[u8]> {
        let block = &*self.block;
        let (bytes, offset) = match place.space {
            Space::Global => (self.global.tail(place.address)?, 0),
            Space::Shared => (&block.shared[..], place.address.checked_sub(block.shared_base)?),
            Space::Param => (self.parameters, place.address),
            Space::Local => {
                let start = place.owner as usize * block.local_bytes;
                (&block.local[start..start + block.local_bytes], place.address)
            }
        };
        bytes.get(usize::try_from(offset).ok()?..)?.get(..length)
    }

    #[cold]
    fn refusal(&self, place: Place, bytes: u64, direction: Direction) -> Fault {
        let access = place.access(bytes, direction);
        if is_read_only(place, direction) {
            return Fault::WrongSpace { access, rule: "a kernel's parameters are read-only" };
        }
        let block = &*self.block;
        let nearest = match place.space {
            Space::Global => self.global.allocations().nearest(place.address),
            Space::Shared => Some(block.shared_base..block.shared_base + block.shared.len() as u64),
            Space::Local => Some(0..block.local_bytes as u64),
            Space::Param => Some(0..self.parameters.len() as u64),
        };
        Fault::OutOfBounds { access, nearest }
    }
}

#[inline]
fn is_read_only(place: Place, direction: Direction) -> bool {
    place.space == Space::Param && direction == Direction::Write
}
