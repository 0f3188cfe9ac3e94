//! What the plans of all row operations share.

use super::layout::Layout;
use ptx_runtime::access::{Exclusive, Shared};
use ptx_runtime::{Device, Error, Grid, LoadedKernel, Strided};
use std::fmt;
use std::ops::RangeInclusive;

/// A matrix that is read.
pub type Input<'a, T> = Strided<T, 2, Shared<'a>>;

/// A matrix that is written.
pub type Output<'a, T> = Strided<T, 2, Exclusive<'a>>;

/// One operation's kernels for a range of widths.
pub struct Plan<P> {
    widths: RangeInclusive<usize>,
    element_bytes: usize,
    kernels: Vec<(Layout, LoadedKernel<P>)>,
}

impl<P> Plan<P> {
    /// Loads a kernel for each layout that rows of `T` with these widths need.
    pub fn new<T>(
        device: &Device,
        widths: RangeInclusive<usize>,
        load: impl Fn(Layout) -> Result<LoadedKernel<P>, Error>,
    ) -> Result<Self, Error> {
        if widths.is_empty() {
            let reason = format!("the widths {widths:?} are none: put the least first");
            return Err(Error::Invalid(reason));
        }
        let element_bytes = size_of::<T>();
        let bytes = |width: &usize| width.saturating_mul(element_bytes);
        let layouts =
            Layout::covering(device.target(), bytes(widths.start())..=bytes(widths.end()));
        let kernels = layouts.into_iter().map(|layout| Ok((layout, load(layout)?)));
        Ok(Self { widths, element_bytes, kernels: kernels.collect::<Result<_, Error>>()? })
    }

    /// The kernel and the grid for a matrix of this shape.
    pub fn choose(&self, [rows, width]: [usize; 2]) -> Result<(&LoadedKernel<P>, Grid), Error> {
        let Self { widths, element_bytes, kernels } = self;
        let found = kernels.iter().find(|(layout, _)| layout.takes(width * element_bytes));
        match found.filter(|_| widths.contains(&width)) {
            Some((layout, kernel)) => Ok((kernel, Grid::blocks(layout.blocks(rows)))),
            None => Err(Error::Invalid(format!(
                "the rows are {width} wide, but the plan is for widths {widths:?}: make one with \
                 a range that includes {width}"
            ))),
        }
    }
}

impl<P> Clone for Plan<P> {
    fn clone(&self) -> Self {
        Self { widths: self.widths.clone(), kernels: self.kernels.clone(), ..*self }
    }
}

impl<P> fmt::Debug for Plan<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "widths {:?} by {:?}", self.widths, self.kernels)
    }
}

/// The range of widths that has only this shape's.
pub fn only([_, width]: [usize; 2]) -> RangeInclusive<usize> {
    width..=width
}

/// Refuses an operand whose shape is not the one that the input calls for.
pub fn require_shape<const RANK: usize>(
    name: &str,
    given: [usize; RANK],
    needed: [usize; RANK],
) -> Result<(), Error> {
    if given == needed {
        return Ok(());
    }
    Err(Error::Invalid(format!("`{name}` has shape {given:?}, but the input calls for {needed:?}")))
}

/// Loads `kernel::<T, N>(arguments)` once, where `N` elements of `T` make a chunk.
macro_rules! load {
    ($device:expr, $kernel:ident::<$element:ty>($($argument:ident),*)) => {
        $device.load_once(($($argument,)*), |($($argument,)*)| {
            if const { size_of::<$element>() == 4 } {
                $kernel::<$element, 4>($($argument),*)
            } else {
                $kernel::<$element, 8>($($argument),*)
            }
        })
    };
}

pub(super) use load;
