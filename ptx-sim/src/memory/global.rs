//! Device allocations and their addresses.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Error;

/// The first allocation's address. Its high bits show up a pointer that was cut to 32 bits.
const FIRST_ADDRESS: u64 = 0x7000_0000_0000;
/// Unmapped bytes after each allocation, so that an overrun does not reach the next one.
const GAP: u64 = 1 << 20;
const ALIGNMENT: u64 = 256;

type Names = BTreeMap<u64, (String, u32)>;

/// Global memory. Addresses are never reused, so a use after free is always out of bounds.
pub(crate) struct GlobalMemory {
    allocations: BTreeMap<u64, Vec<u8>>,
    /// What the host calls some of them, and the size of their elements.
    pub names: Names,
    next_address: u64,
    in_use: u64,
    limit: u64,
}

impl GlobalMemory {
    pub fn new(limit: u64) -> Self {
        Self {
            allocations: BTreeMap::new(),
            names: Names::new(),
            next_address: FIRST_ADDRESS,
            in_use: 0,
            limit,
        }
    }

    /// Allocates zeroed bytes, at a multiple of `alignment` and of 256.
    pub fn allocate(&mut self, bytes: u64, alignment: u64) -> Result<u64, Error> {
        let refusal =
            Error::OutOfMemory { requested: bytes, in_use: self.in_use, limit: self.limit };
        let size = usize::try_from(bytes).ok().filter(|_| bytes <= self.limit - self.in_use);
        let data = size.and_then(|size| bytemuck::try_zeroed_vec(size).ok()).ok_or(refusal)?;
        let address = self.next_address.next_multiple_of(alignment.max(ALIGNMENT));
        self.next_address = address + bytes + GAP;
        self.in_use += bytes;
        self.allocations.insert(address, data);
        Ok(address)
    }

    pub fn free(&mut self, address: u64) -> Result<(), Error> {
        let data = self.allocations.remove(&address).ok_or(Error::InvalidFree(address))?;
        self.names.remove(&address);
        self.in_use -= data.len() as u64;
        Ok(())
    }

    /// The bytes from `address` to the end of its allocation.
    #[inline]
    pub fn tail(&self, address: u64) -> Option<&[u8]> {
        let (start, data) = self.allocations.range(..=address).next_back()?;
        data.get(usize::try_from(address - start).ok()?..)
    }

    /// The bytes from `address` to the end of its allocation.
    #[inline]
    pub fn tail_mut(&mut self, address: u64) -> Option<&mut [u8]> {
        let (start, data) = self.allocations.range_mut(..=address).next_back()?;
        data.get_mut(usize::try_from(address - start).ok()?..)
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Error> {
        let source = self.tail(address).and_then(|tail| tail.get(..bytes.len()));
        bytes.copy_from_slice(source.ok_or_else(|| invalid_range(address, bytes))?);
        Ok(())
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Error> {
        let target = self.tail_mut(address).and_then(|tail| tail.get_mut(..bytes.len()));
        target.ok_or_else(|| invalid_range(address, bytes))?.copy_from_slice(bytes);
        Ok(())
    }

    pub fn allocations(&self) -> Allocations {
        let range = |(&start, data): (&u64, &Vec<u8>)| start..start + data.len() as u64;
        Allocations(self.allocations.iter().map(range).collect(), self.names.clone())
    }
}

/// The addresses of the live allocations, ascending.
#[derive(Clone)]
pub(crate) struct Allocations(Vec<Range<u64>>, Names);

impl Allocations {
    /// The start, name and element size of the [nearest](Self::nearest), if the host has named it.
    pub fn named(&self, address: u64) -> Option<(u64, &str, u32)> {
        let (&start, (name, element_bytes)) =
            self.1.get_key_value(&self.nearest(address)?.start)?;
        Some((start, name, *element_bytes))
    }

    /// The allocation that an address lies in or, if it strays, most likely belongs to.
    pub fn nearest(&self, address: u64) -> Option<Range<u64>> {
        let after = self.0.partition_point(|range| range.start <= address.saturating_add(GAP / 2));
        self.0[..after].last().filter(|range| address < range.end + GAP / 2).cloned()
    }
}

fn invalid_range(address: u64, bytes: &[u8]) -> Error {
    Error::InvalidRange { address, bytes: bytes.len() as u64 }
}
