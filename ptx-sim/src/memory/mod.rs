//! State spaces, addresses and the bytes behind them.

mod global;
mod overlay;
mod reduction;
mod view;

pub(crate) use global::{Allocations, GlobalMemory};
pub(crate) use reduction::Reduction;
pub(crate) use view::{ClusterMemory, MemoryView};

use crate::report::{Access, Fault};

/// What registers, shared and local memory start as. Any aligned part of 16 bits or more is a NaN.
pub(crate) const POISON: u64 = 0xfff5_fff5_fff5_fff5;

/// A shared address holds its block's rank in the cluster from this bit up, as on an H100.
pub(crate) const RANK_SHIFT: u32 = 24;

/// A state space with bytes of its own. Constant variables live in global memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Global,
    Shared,
    Local,
    Param,
}

impl Space {
    /// The generic address of this space's address 0. Each window is 4 GiB.
    pub fn window(self) -> u64 {
        match self {
            Self::Global => 0,
            Self::Shared => 0x6100_0000_0000,
            Self::Local => 0x6200_0000_0000,
            Self::Param => 0x6300_0000_0000,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Global => "global",
            Self::Shared => "shared",
            Self::Local => "local",
            Self::Param => "param",
        }
    }
}

/// An address in a state space, as one thread sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub space: Space,
    pub address: u64,
    /// Whose local memory it is; 0 in other spaces.
    pub owner: u32,
}

impl Place {
    pub fn global(address: u64) -> Self {
        Self { space: Space::Global, address, owner: 0 }
    }

    pub fn shared(address: u64) -> Self {
        Self { space: Space::Shared, address, owner: 0 }
    }

    /// What `thread` means by an address in `space`, or by a generic address.
    #[inline]
    pub fn resolve(space: Option<Space>, address: u64, thread: u32) -> Self {
        let (space, address) = match space {
            Some(Space::Global) => (Space::Global, address),
            // Arithmetic on these addresses wraps at 32 bits, whatever register holds them.
            Some(space) => (space, address & u64::from(u32::MAX)),
            None => [Space::Shared, Space::Local, Space::Param]
                .into_iter()
                .find(|space| address >> 32 == space.window() >> 32)
                .map_or((Space::Global, address), |space| (space, address - space.window())),
        };
        Self { space, address, owner: if space == Space::Local { thread } else { 0 } }
    }

    /// The rank of the block that a shared address is in.
    #[inline]
    pub fn rank(self) -> usize {
        (self.address >> RANK_SHIFT) as usize
    }

    /// The same place in the shared memory of the block with this rank.
    #[inline]
    pub fn in_block(self, rank: usize) -> Self {
        Self {
            address: self.address & ((1 << RANK_SHIFT) - 1) | (rank as u64) << RANK_SHIFT,
            ..self
        }
    }

    #[inline]
    pub fn offset(self, bytes: u64) -> Self {
        Self { address: self.address.wrapping_add(bytes), ..self }
    }

    #[inline]
    pub fn access(self, bytes: u64, direction: Direction) -> Access {
        Access { place: self, bytes, direction }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Read,
    Write,
}

impl Direction {
    pub fn opposite(self) -> Self {
        if self == Self::Read { Self::Write } else { Self::Read }
    }
}

/// Checks an access against an alignment that is a power of two.
#[inline]
pub(crate) fn check_alignment(access: Access, alignment: u64) -> Result<(), Fault> {
    if access.place.address & (alignment - 1) == 0 {
        Ok(())
    } else {
        Err(Fault::Misaligned { access, alignment })
    }
}
