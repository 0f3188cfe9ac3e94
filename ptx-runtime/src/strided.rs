//! A buffer seen as a tensor.

use crate::access::{Exclusive, Shared, Writable};
use crate::error::{Result, require};
use crate::{Buffer, Device, Error};
use bytemuck::Pod;
use ptx_dsl::abi::MAX_LENGTH;
use std::fmt;

/// A borrowed tensor, for a kernel's `View` or `ViewMut` and for making tensor maps.
///
/// Shapes and strides count elements and start with the outermost dimension: `[rows, columns]`.
/// Every element lies inside the buffer, and in a mutable view no two share an address.
pub struct Strided<T, const RANK: usize, A> {
    /// From the first element to at least the last.
    pub(crate) span: Buffer<T, A>,
    pub(crate) shape: [usize; RANK],
    pub(crate) strides: [usize; RANK],
}

impl<T: Pod, A> Buffer<T, A> {
    /// The whole buffer as a row-major tensor.
    pub fn view<const RANK: usize>(
        &self,
        shape: [usize; RANK],
    ) -> Result<Strided<T, RANK, Shared<'_>>> {
        self.view_strided(shape, dense_strides(shape, self.len())?)
    }

    /// A tensor that starts at the first element and has these strides.
    pub fn view_strided<const RANK: usize>(
        &self,
        shape: [usize; RANK],
        strides: [usize; RANK],
    ) -> Result<Strided<T, RANK, Shared<'_>>> {
        check_extent(shape, strides, self.len())?;
        Ok(Strided { span: self.part(0..self.len()), shape, strides })
    }
}

impl<T: Pod, A: Writable> Buffer<T, A> {
    /// [`view`](Self::view), for writing.
    pub fn view_mut<const RANK: usize>(
        &mut self,
        shape: [usize; RANK],
    ) -> Result<Strided<T, RANK, Exclusive<'_>>> {
        self.view_strided_mut(shape, dense_strides(shape, self.len())?)
    }

    /// [`view_strided`](Self::view_strided), for writing. Taken from the smallest up, each stride
    /// must step past everything that the smaller ones reach.
    pub fn view_strided_mut<const RANK: usize>(
        &mut self,
        shape: [usize; RANK],
        strides: [usize; RANK],
    ) -> Result<Strided<T, RANK, Exclusive<'_>>> {
        check_extent(shape, strides, self.len())?;
        check_no_overlap(shape, strides)?;
        Ok(Strided { span: self.part(0..self.len()), shape, strides })
    }
}

impl<T: Pod, const RANK: usize, A> Strided<T, RANK, A> {
    /// The number of elements in each dimension.
    pub fn shape(&self) -> [usize; RANK] {
        self.shape
    }

    /// The distance in elements between neighbours in each dimension.
    pub fn strides(&self) -> [usize; RANK] {
        self.strides
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        self.span.device()
    }

    /// Whether rows are contiguous and each starts on `alignment` bytes, as a kernel's view with
    /// that `ALIGN` needs.
    pub fn has_aligned_rows(&self, alignment: usize) -> bool {
        alignment > 0 && self.check_rows(alignment).is_ok()
    }

    /// Whether its elements follow each other in row-major order, from a multiple of `alignment` bytes on.
    pub fn is_dense(&self, alignment: usize) -> bool {
        let mut len = 1usize;
        let follows = |(&extent, stride): (&usize, usize)| {
            let before = len;
            len = before.saturating_mul(extent);
            extent == 1 || stride == before
        };
        self.shape.iter().zip(self.strides).rev().all(follows)
            && self.span.address().is_multiple_of(alignment as u64)
    }

    /// The same elements with the last two dimensions exchanged. Nothing moves.
    #[must_use]
    pub fn transposed(mut self) -> Self {
        const { assert!(RANK >= 2, "a transpose needs two dimensions") };
        self.shape.swap(RANK - 2, RANK - 1);
        self.strides.swap(RANK - 2, RANK - 1);
        self
    }

    /// The same elements with leading dimensions of 1.
    pub fn with_rank<const MORE: usize>(self) -> Strided<T, MORE, A> {
        const { assert!(MORE >= RANK, "this adds dimensions") };
        let (mut shape, mut strides) = ([1; MORE], [0; MORE]);
        shape[MORE - RANK..].copy_from_slice(&self.shape);
        strides[MORE - RANK..].copy_from_slice(&self.strides);
        Strided { span: self.span, shape, strides }
    }

    /// Cuts one dimension before `index`. The parts share no element, so one launch can write both.
    pub fn split_at(self, dimension: usize, index: usize) -> Result<(Self, Self)> {
        let Self { span, shape, strides } = self;
        require!(
            shape.get(dimension).is_some_and(|&extent| index <= extent),
            "cannot split dimension {dimension} of shape {shape:?} at {index}"
        );
        let (mut before, mut after) = (shape, shape);
        before[dimension] = index;
        after[dimension] -= index;
        let start = if after.contains(&0) { 0 } else { index * strides[dimension] };
        let rest = Self { span: span.part(start..span.len()), shape: after, strides };
        Ok((Self { span, shape: before, strides }, rest))
    }

    /// Checks that rows are contiguous and that each starts on `alignment` bytes.
    pub(crate) fn check_rows(&self, alignment: usize) -> Result<()> {
        let Self { shape, strides, .. } = self;
        let Some(inner) = RANK.checked_sub(1).filter(|_| !shape.contains(&0)) else {
            return Ok(());
        };
        require!(
            shape[inner] == 1 || strides[inner] == 1,
            "tensor {shape:?} has strides {strides:?}, but its rows must be contiguous: \
             the last stride must be 1"
        );
        let offset = self.span.address() % alignment as u64;
        require!(
            offset == 0,
            "tensor {shape:?} starts {offset} bytes past a multiple of {alignment} bytes; \
             slice the buffer on a multiple of {alignment} bytes"
        );
        for dimension in (0..inner).filter(|&dimension| shape[dimension] > 1) {
            let pitch = strides[dimension] * size_of::<T>();
            require!(
                pitch.is_multiple_of(alignment),
                "dimension {dimension} of tensor {shape:?} has a pitch of {pitch} bytes, which is \
                 not a multiple of {alignment} bytes; pad it to {} bytes and give the strides",
                pitch.next_multiple_of(alignment)
            );
        }
        Ok(())
    }
}

fn dense_strides<const RANK: usize>(shape: [usize; RANK], len: usize) -> Result<[usize; RANK]> {
    let mut strides = [0; RANK];
    let mut elements = 1usize;
    for (stride, extent) in strides.iter_mut().zip(shape).rev() {
        *stride = elements;
        elements = elements.saturating_mul(extent);
    }
    require!(
        elements == len,
        "shape {shape:?} does not have the buffer's {len} elements; slice the buffer or give strides"
    );
    Ok(strides)
}

fn check_extent<const RANK: usize>(
    shape: [usize; RANK],
    strides: [usize; RANK],
    len: usize,
) -> Result<()> {
    require!(
        shape.iter().chain(&strides).all(|&number| (number as u64) < MAX_LENGTH),
        "shape {shape:?} and strides {strides:?} must be below 2^48"
    );
    if shape.contains(&0) {
        return Ok(());
    }
    let reach = |(extent, stride): (usize, usize)| (extent as u128 - 1) * stride as u128;
    let needed = 1 + shape.into_iter().zip(strides).map(reach).sum::<u128>();
    require!(
        needed <= len as u128,
        "shape {shape:?} with strides {strides:?} spans {needed} elements, but the buffer has {len}"
    );
    Ok(())
}

/// The extent has been checked, so nothing here overflows.
fn check_no_overlap<const RANK: usize>(shape: [usize; RANK], strides: [usize; RANK]) -> Result<()> {
    if shape.contains(&0) {
        return Ok(());
    }
    let mut order: [usize; RANK] = std::array::from_fn(|dimension| dimension);
    order.sort_unstable_by_key(|&dimension| (strides[dimension], dimension));
    let mut reached = 0;
    for dimension in order.into_iter().filter(|&dimension| shape[dimension] > 1) {
        if strides[dimension] <= reached {
            return Err(Error::Invalid(format!(
                "shape {shape:?} with strides {strides:?} may overlap itself, so it cannot be \
                 written: the stride of dimension {dimension} must be at least {}",
                reached + 1
            )));
        }
        reached += (shape[dimension] - 1) * strides[dimension];
    }
    Ok(())
}

impl<T: Pod, const RANK: usize> Clone for Strided<T, RANK, Shared<'_>> {
    fn clone(&self) -> Self {
        Self { span: self.span.clone(), ..*self }
    }
}

impl<T, const RANK: usize, A> fmt::Debug for Strided<T, RANK, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Strided({:?} by {:?} in {:?})", self.shape, self.strides, self.span)
    }
}
