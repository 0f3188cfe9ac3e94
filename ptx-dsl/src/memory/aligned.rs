//! One check of alignment for all accesses to a slice.

use super::Region;
use super::vector::MAX_VECTOR_BYTES;
use crate::stage::builder::{refuse, with};
use crate::{Element, Slice};

impl<T: Element> Slice<T> {
    /// The same elements of memory. Fails the launch unless they start on a multiple of 16 bytes.
    ///
    /// A vector at a constant index, or at a product with a constant, then needs no such check of its
    /// own, which saves registers.
    #[track_caller]
    pub fn aligned(&self) -> &Self {
        self.with_alignment()
    }

    /// Like [`aligned`](Self::aligned), for writing.
    #[track_caller]
    pub fn aligned_mut(&mut self) -> &mut Self {
        self.with_alignment()
    }

    #[track_caller]
    fn with_alignment<'a>(&self) -> &'a mut Self {
        let Some(Region { mut place, len }) = self.region() else {
            refuse("only a slice of memory has an alignment, and this one is in registers");
        };
        with(|builder| {
            builder.check_alignment(&mut place, MAX_VECTOR_BYTES as u32, None, "a slice")
        });
        Self::handle(Some(Region { place, len }))
    }
}
