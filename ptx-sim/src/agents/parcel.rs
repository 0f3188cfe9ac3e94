//! Bytes on their way from one block of a cluster to another.

use ptx_dsl_ir::{AtomicOp, Type};
use smallvec::SmallVec;

use crate::memory::{MemoryView, Place, Reduction};
use crate::report::Fault;

pub(crate) struct Parcel {
    /// A shared address.
    pub to: u64,
    pub payload: Payload,
    /// How each element is combined with what is there, unless it replaces that.
    pub reduction: Option<(AtomicOp, Type)>,
}

pub(crate) enum Payload {
    Bytes(SmallVec<[u8; 16]>),
    /// Read when the parcel lands.
    Shared {
        address: u64,
        bytes: u64,
    },
}

impl Parcel {
    pub fn bytes(&self) -> u64 {
        match self.payload {
            Payload::Bytes(ref bytes) => bytes.len() as u64,
            Payload::Shared { bytes, .. } => bytes,
        }
    }

    pub fn deliver(&self, memory: &mut MemoryView) -> Result<(), Fault> {
        let mut data = vec![0; self.bytes() as usize];
        match self.payload {
            Payload::Bytes(ref bytes) => data.copy_from_slice(bytes),
            Payload::Shared { address, .. } => memory.read(Place::shared(address), &mut data)?,
        }
        match self.reduction {
            Some((operation, ty)) => {
                memory.reduce(Place::shared(self.to), &data, Reduction::new(operation, ty))
            }
            None => memory.write(Place::shared(self.to), &data),
        }
    }
}
