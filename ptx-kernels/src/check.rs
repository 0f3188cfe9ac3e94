//! What the operations refuse.

use crate::access::VECTOR_BYTES;
use crate::stream::layout::Start;
use ptx_runtime::access::Writable;
use ptx_runtime::{Buffer, Error, Pod, SliceMut, Strided};
use std::ops::RangeInclusive;

pub fn start<T: Pod, A>(buffer: &Buffer<T, A>) -> Start {
    Start { address: buffer.address(), element_bytes: size_of::<T>() }
}

pub fn require(condition: bool, reason: impl FnOnce() -> String) -> Result<(), Error> {
    if condition { Ok(()) } else { Err(Error::Invalid(reason())) }
}

/// A plain call keeps its kernel by the closure's type, so that must be all there is to it.
pub fn captures_nothing<F>(_: &F) {
    const {
        assert!(
            size_of::<F>() == 0,
            "this closure captures: give it to a `Map`, `Reduce`, `Scan` or `Stencil`"
        );
    }
}

pub fn same_len(input: usize, output: usize) -> Result<(), Error> {
    require(input == output, || {
        format!("an input has {input} elements, but the output has {output}; slice the longer one")
    })
}

pub fn some_lengths(lengths: &RangeInclusive<usize>) -> Result<(), Error> {
    require(!lengths.is_empty(), || format!("the range {lengths:?} has no length to plan for"))
}

pub fn planned(len: usize, lengths: &RangeInclusive<usize>) -> Result<(), Error> {
    require(lengths.contains(&len), || {
        format!("the plan is for {lengths:?} elements, not {len}; make one with a wider range")
    })
}

/// The first `bytes` of a workspace, as `U`s.
pub fn workspace<U: Pod>(
    workspace: &mut Buffer<u8, impl Writable>,
    bytes: usize,
) -> Result<SliceMut<'_, U>, Error> {
    let len = workspace.len();
    require(len >= bytes, || {
        format!("the workspace has {len} bytes, but needs {bytes}; see `workspace_bytes`")
    })?;
    workspace.slice_mut(..bytes)?.cast()
}

/// Refuses an operand whose shape is not the one that the input calls for.
pub fn shape<const RANK: usize>(
    name: &str,
    given: [usize; RANK],
    needed: [usize; RANK],
) -> Result<(), Error> {
    require(given == needed, || {
        format!("`{name}` has shape {given:?}, but the input calls for {needed:?}")
    })
}

/// Refuses an operand that cannot be read in whole vectors.
pub fn aligned_rows<T: Pod, const RANK: usize, A>(
    name: &str,
    operand: &Strided<T, RANK, A>,
) -> Result<(), Error> {
    require(operand.has_aligned_rows(VECTOR_BYTES), || {
        format!(
            "the rows of `{name}` must be contiguous and start on {VECTOR_BYTES} bytes; its strides \
             are {:?}",
            operand.strides()
        )
    })
}
