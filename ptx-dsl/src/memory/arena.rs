//! Host memory for the stand-ins that device code holds references to.
//!
//! Those references can be `'static`, so the memory is never freed. A finished build hands it to the
//! next one, and a value that was smuggled out of its build is refused by its serial number.

use crate::stage::raw::Raw;
use std::ptr::NonNull;
use std::sync::{Mutex, PoisonError};

const CHUNK: usize = 4096;

struct Chunk(NonNull<[Raw]>);

// SAFETY: it owns plain data.
unsafe impl Send for Chunk {}

static SPARE: Mutex<Vec<Chunk>> = Mutex::new(Vec::new());

#[derive(Default)]
pub(crate) struct Arena {
    chunks: Vec<Chunk>,
    /// How much of the last chunk is taken.
    taken: usize,
}

impl Arena {
    /// Copies the scalars to an address that no other copy of this build has.
    pub fn allocate(&mut self, scalars: &[Raw]) -> NonNull<Raw> {
        let needed = scalars.len().max(1);
        if self.chunks.last().is_none_or(|chunk| chunk.0.len() - self.taken < needed) {
            let size = needed.next_power_of_two().max(CHUNK);
            let mut spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
            let reused = spare
                .iter()
                .position(|chunk| chunk.0.len() == size)
                .map(|at| spare.swap_remove(at));
            self.chunks
                .push(reused.unwrap_or_else(|| Chunk(vec![Raw::u32(0); size].leak().into())));
            self.taken = 0;
        }
        let chunk = self.chunks[self.chunks.len() - 1].0.cast::<Raw>();
        // SAFETY: the chunk has room for `needed` more scalars, and nothing refers to that part.
        let start = unsafe {
            let start = chunk.add(self.taken);
            start.copy_from_nonoverlapping(NonNull::from(scalars).cast(), scalars.len());
            start
        };
        self.taken += needed;
        start
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        SPARE.lock().unwrap_or_else(PoisonError::into_inner).append(&mut self.chunks);
    }
}
