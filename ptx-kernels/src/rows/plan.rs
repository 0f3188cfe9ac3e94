//! What the plans of all row operations share.

use super::layout::{Layout, Rows};
use crate::access::VECTOR_BYTES;
use crate::check::require;
use ptx_runtime::access::{Exclusive, Shared};
use ptx_runtime::{Device, Error, Grid, LoadedKernel, Pod, Strided};
use rayon::prelude::*;
use std::fmt;
use std::ops::RangeInclusive;

/// A matrix that is read.
pub type Input<'a, T> = Strided<T, 2, Shared<'a>>;

/// A matrix that is written.
pub type Output<'a, T> = Strided<T, 2, Exclusive<'a>>;

/// What sets one operation apart.
pub struct Operation<P> {
    /// Loads its kernel for a layout, unless the device has it already.
    pub load: fn(&Device, Layout) -> Result<LoadedKernel<P>, Error>,
    pub has_weights: bool,
}

/// One operation's kernels for a range of widths.
pub struct Plan<P> {
    widths: RangeInclusive<usize>,
    kernels: Vec<(Layout, LoadedKernel<P>)>,
    operation: Operation<P>,
}

impl<P> Plan<P> {
    /// Loads a kernel for each layout that rows of `T` with these widths may need.
    pub fn new<T>(
        device: &Device,
        widths: RangeInclusive<usize>,
        operation: Operation<P>,
    ) -> Result<Self, Error> {
        require(!widths.is_empty(), || {
            format!("the widths {widths:?} are none: put the least first")
        })?;
        let layouts =
            Layout::covering(device.target(), &widths, size_of::<T>(), operation.has_weights);
        let kernels =
            layouts.into_par_iter().map(|layout| Ok((layout, (operation.load)(device, layout)?)));
        Ok(Self { widths, kernels: kernels.collect::<Result<_, Error>>()?, operation })
    }

    /// For a plain call, which loads only the kernel that it needs.
    pub fn on_demand(operation: Operation<P>) -> Self {
        Self { widths: 0..=usize::MAX, kernels: Vec::new(), operation }
    }

    /// The kernel and the grid for `x`, given what holds for all other operands.
    pub fn choose<T: Pod>(
        &self,
        x: &Input<'_, T>,
        others: Order,
    ) -> Result<(LoadedKernel<P>, Grid), Error> {
        let (Self { widths, kernels, operation }, [count, width]) = (self, x.shape());
        require(widths.contains(&width), || {
            format!(
                "the rows are {width} wide, but the plan is for widths {widths:?}: make one with \
                 a range that includes {width}"
            )
        })?;
        let device = kernels.first().map_or(x.device(), |(_, kernel)| kernel.device());
        let Order { is_aligned, is_dense } = others.and(Order::of(x));
        let rows = Rows {
            count,
            width,
            element_bytes: size_of::<T>(),
            is_aligned,
            is_dense,
            has_weights: operation.has_weights,
        };
        let layout = Layout::choose(device.target(), rows);
        let kernel = match kernels.iter().find(|(ready, _)| *ready == layout) {
            Some((_, kernel)) => kernel.clone(),
            None => (operation.load)(device, layout)?,
        };
        Ok((kernel, Grid::blocks(layout.blocks(count)).allow_empty()))
    }
}

impl<P> Clone for Plan<P> {
    fn clone(&self) -> Self {
        Self {
            widths: self.widths.clone(),
            kernels: self.kernels.clone(),
            operation: Operation { ..self.operation },
        }
    }
}

impl<P> fmt::Debug for Plan<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "widths {:?} by {:?}", self.widths, self.kernels)
    }
}

/// How matrices lie in memory, as [`Rows`] asks.
#[derive(Clone, Copy)]
pub struct Order {
    pub is_aligned: bool,
    pub is_dense: bool,
}

impl Order {
    pub fn of<T: Pod, A>(matrix: &Strided<T, 2, A>) -> Self {
        Self {
            is_aligned: matrix.has_aligned_rows(VECTOR_BYTES),
            is_dense: matrix.is_dense(VECTOR_BYTES),
        }
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            is_aligned: self.is_aligned && other.is_aligned,
            is_dense: self.is_dense && other.is_dense,
        }
    }
}

/// Loads `kernel::<T, N>(layout, flag)` once, where `N` elements make a chunk of the layout.
macro_rules! load {
    ($device:expr, $kernel:ident::<$element:ty>($layout:ident $(, $flag:ident)?)) => {
        $device.load_once($layout, |layout| match layout.chunk {
            1 => $kernel::<$element, 1>(layout $(, $flag)?),
            _ if const { size_of::<$element>() == 4 } => $kernel::<$element, 4>(layout $(, $flag)?),
            _ => $kernel::<$element, 8>(layout $(, $flag)?),
        })
    };
}

pub(super) use load;
