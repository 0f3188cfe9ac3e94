//! The bytes of a launch's PTX parameters, kept on the stack.
//!
//! A launch has a tenth of the driver's few microseconds to spend, so the room is not even zeroed.

use crate::error::{Result, require};
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ops::Range;

/// What every driver accepts.
const MAX_BYTES: usize = 4096;

/// Enough for sixteen optional views of rank 7.
const MAX_COUNT: usize = 256;

/// Aligned for a tensor map, the most demanding parameter.
#[repr(C, align(128))]
pub(crate) struct Parameters {
    bytes: [MaybeUninit<u8>; MAX_BYTES],
    /// The first `count` are initialised, and so are the bytes that they name.
    ranges: [MaybeUninit<Range<u16>>; MAX_COUNT],
    count: usize,
    end: usize,
}

impl Parameters {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            bytes: [const { MaybeUninit::uninit() }; MAX_BYTES],
            ranges: [const { MaybeUninit::uninit() }; MAX_COUNT],
            count: 0,
            end: 0,
        }
    }

    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8], alignment: usize) -> Result<()> {
        let start = (self.end + alignment - 1) & !(alignment - 1);
        let end = start + bytes.len();
        require!(
            end <= MAX_BYTES && self.count < MAX_COUNT,
            "the arguments come to more than {MAX_BYTES} bytes or {MAX_COUNT} PTX parameters; \
             pass large values in a buffer"
        );
        for (slot, &byte) in self.bytes[start..end].iter_mut().zip(bytes) {
            slot.write(byte);
        }
        self.ranges[self.count].write(start as u16..end as u16);
        (self.count, self.end) = (self.count + 1, end);
        Ok(())
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        // SAFETY: `push` has written each of these ranges, and the bytes within it.
        self.ranges[..self.count].iter().map(|range| unsafe {
            let Range { start, end } = *range.assume_init_ref();
            let first = self.bytes.as_ptr().add(start.into());
            std::slice::from_raw_parts(first.cast(), (end - start).into())
        })
    }

    /// Lends an array with a pointer to each parameter, for reading only.
    #[inline]
    pub fn with_pointers<R>(&self, action: impl FnOnce(*mut *mut c_void) -> R) -> R {
        let mut pointers = [const { MaybeUninit::<*const u8>::uninit() }; MAX_COUNT];
        for (pointer, bytes) in pointers.iter_mut().zip(self.iter()) {
            pointer.write(bytes.as_ptr());
        }
        action(pointers.as_mut_ptr().cast())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_are_aligned_and_limited() {
        let mut parameters = Parameters::new();
        parameters.push(&[1], 1).unwrap();
        parameters.push(&[2; 128], 64).unwrap();
        assert!(parameters.push(&[3; MAX_BYTES - 191], 1).is_err());
        let pushed: Vec<&[u8]> = parameters.iter().collect();
        assert_eq!(pushed, [&[1][..], &[2; 128]]);
        assert!(pushed[1].as_ptr().addr().is_multiple_of(64));
    }
}
