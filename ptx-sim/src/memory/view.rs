//! All of memory as one cluster sees it. Every access by a thread or an agent passes through here.

use std::ops::Range;

use super::overlay::Overlay;
use super::{Direction, GlobalMemory, POISON, Place, Reduction, Space};
use crate::report::Fault;

/// The memory that belongs to a cluster.
#[derive(Default)]
pub(crate) struct ClusterMemory {
    /// By rank.
    shared: Vec<Vec<u8>>,
    /// The address of the first byte of the first block's.
    shared_base: u64,
    /// Each thread's local memory in turn.
    local: Vec<u8>,
    local_bytes: usize,
    pub overlay: Overlay,
}

impl ClusterMemory {
    pub fn new(ranks: usize, shared: Range<u64>, local_bytes: usize, threads: usize) -> Self {
        Self {
            shared: vec![poisoned((shared.end - shared.start) as usize); ranks],
            shared_base: shared.start,
            local: poisoned(local_bytes).repeat(threads),
            local_bytes,
            overlay: Overlay::default(),
        }
    }

    /// Frees what only a running cluster needs.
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
    pub own: &'a mut ClusterMemory,
}

impl MemoryView<'_> {
    #[inline]
    pub fn read(&self, place: Place, bytes: &mut [u8]) -> Result<(), Fault> {
        match self.slice(place, bytes.len()) {
            Some(source) => bytes.copy_from_slice(source),
            None => return Err(self.refusal(place, bytes.len() as u64, Direction::Read)),
        }
        if place.space == Space::Global {
            self.own.overlay.patch(place.address, bytes);
        }
        Ok(())
    }

    #[inline]
    pub fn write(&mut self, place: Place, bytes: &[u8]) -> Result<(), Fault> {
        self.check(place, bytes.len() as u64, Direction::Write)?;
        let own = &mut *self.own;
        let target = match place.space {
            Space::Shared => {
                &mut own.shared[place.rank()]
                    [(place.in_block(0).address - own.shared_base) as usize..]
            }
            Space::Local => {
                let start = place.owner as usize * own.local_bytes;
                &mut own.local[start + place.address as usize..]
            }
            Space::Global | Space::Param => {
                own.overlay.write(place.address, bytes);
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
            place.space == Space::Global && self.own.overlay.may_cover(place.address, length);
        (!is_stale).then_some(bytes)
    }

    /// The bytes at a place, if they exist and are in shared memory.
    #[inline]
    pub fn borrow_shared_mut(&mut self, place: Place, length: usize) -> Option<&mut [u8]> {
        let offset = place.in_block(0).address.checked_sub(self.own.shared_base);
        let offset = offset.filter(|_| place.space == Space::Shared)?;
        self.own.shared.get_mut(place.rank())?.get_mut(offset as usize..)?.get_mut(..length)
    }

    /// Reads a little-endian value of up to 8 bytes.
    pub fn read_value(&self, place: Place, size: usize) -> Result<u64, Fault> {
        let mut bytes = [0; 8];
        self.read(place, &mut bytes[..size])?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// Combines each element at a place with one of `data`.
    pub fn reduce(&mut self, place: Place, data: &[u8], reduction: Reduction) -> Result<(), Fault> {
        let mut bytes = vec![0; data.len()];
        self.read(place, &mut bytes)?;
        reduction.apply(&mut bytes, data);
        if place.space != Space::Global {
            return self.write(place, &bytes);
        }
        self.own.overlay.reduce(place.address, &bytes, data, reduction);
        Ok(())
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

    /// The bytes at a place, without the cluster's own writes to global memory.
    #[inline]
    fn slice(&self, place: Place, length: usize) -> Option<&[u8]> {
        let own = &*self.own;
        let (bytes, offset) = match place.space {
            Space::Global => (self.global.tail(place.address)?, 0),
            Space::Shared => (
                &own.shared.get(place.rank())?[..],
                place.in_block(0).address.checked_sub(own.shared_base)?,
            ),
            Space::Param => (self.parameters, place.address),
            Space::Local => {
                let start = place.owner as usize * own.local_bytes;
                (&own.local[start..start + own.local_bytes], place.address)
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
        let own = &*self.own;
        let nearest = match place.space {
            Space::Global => self.global.allocations().nearest(place.address),
            Space::Shared => {
                let rank = if place.rank() < own.shared.len() { place.rank() } else { 0 };
                let start = Place::shared(own.shared_base).in_block(rank).address;
                Some(start..start + own.shared[rank].len() as u64)
            }
            Space::Local => Some(0..own.local_bytes as u64),
            Space::Param => Some(0..self.parameters.len() as u64),
        };
        Fault::OutOfBounds { access, nearest }
    }
}

#[inline]
fn is_read_only(place: Place, direction: Direction) -> bool {
    place.space == Space::Param && direction == Direction::Write
}
