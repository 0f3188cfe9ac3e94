//! Maps that walk over the pixels of a batch of images, for convolutions.

use super::{MAX_STEP, TensorMap};
use crate::Strided;
use crate::access::{Exclusive, Im2colLoads, Im2colStores};
use crate::error::{Result, require};
use bytemuck::Pod;
use ptx_dsl::TileLayout;

/// Pass `&map` for a kernel's `&Im2colLoadMap<T, RANK>`.
pub type Im2colLoadTensorMap<T, const RANK: usize> = TensorMap<T, RANK, Im2colLoads, 2>;

/// Pass `&map` for a kernel's `&Im2colStoreMap<T, RANK>`.
pub type Im2colStoreTensorMap<T, const RANK: usize> = TensorMap<T, RANK, Im2colStores, 2>;

/// The pixels of each image that an im2col copy walks over. Each array has the `SPATIAL`
/// dimensions outermost first: `[height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window<const SPATIAL: usize> {
    /// The first index. It is negative where the image is padded.
    pub lower: [isize; SPATIAL],
    /// The last index, less the image's own last.
    pub upper: [isize; SPATIAL],
    /// From one pixel of the walk to the next: 1 to 8.
    pub steps: [usize; SPATIAL],
}

impl<const SPATIAL: usize> Window<SPATIAL> {
    /// Every pixel.
    pub const WHOLE: Self = Self { lower: [0; SPATIAL], upper: [0; SPATIAL], steps: [1; SPATIAL] };

    /// Where the first tap of a filter goes, once for each pixel of the output. `filter` is its
    /// extent, or with dilation the pixels from its first tap to its last.
    pub fn convolution(
        filter: [usize; SPATIAL],
        padding: [usize; SPATIAL],
        steps: [usize; SPATIAL],
    ) -> Self {
        let signed = |size: usize| isize::try_from(size).unwrap_or(isize::MAX);
        let upper = |at: usize| signed(padding[at]) - signed(filter[at].saturating_sub(1));
        Self { lower: padding.map(|size| -signed(size)), upper: std::array::from_fn(upper), steps }
    }

    fn apply(self, map: &mut ptx_sim::TensorMap, stores: bool) -> Result<()> {
        let (Self { lower, upper, steps }, rank) = (self, usize::from(map.rank));
        require!(
            (3..=5).contains(&rank) && SPATIAL + 2 == rank,
            "im2col needs a tensor of images, 1 to 3 spatial dimensions and channels, and a window \
             of those spatial dimensions, but the tensor has {rank} dimensions and the window {SPATIAL}"
        );
        let limit = 1 << (ptx_sim::TensorMap::im2col_bits(rank) - 1);
        require!(
            lower.iter().chain(&upper).all(|corner| (-limit..limit).contains(corner)),
            "with {rank} dimensions, the corners of a window are in -{limit}..{limit}, but they \
             are {lower:?} and {upper:?}"
        );
        require!(
            steps.iter().all(|step| (1..=MAX_STEP).contains(step)),
            "the steps of a window are 1 to {MAX_STEP}, not {steps:?}"
        );
        require!(
            !stores || (lower.iter().all(|&at| at >= 0) && upper.iter().all(|&at| at <= 0)),
            "the window of a store must lie inside the image, but its corners are {lower:?} and \
             {upper:?}; take `Window::WHOLE`"
        );
        let corners = map.im2col.insert([[0; 3]; 2]);
        for (outer, inner) in (0..SPATIAL).zip((0..SPATIAL).rev()) {
            let (first, extent) = (lower[outer] as i64, map.extents[inner + 1]);
            let last = extent.cast_signed() - 1 + upper[outer] as i64;
            require!(
                first <= last,
                "the window is empty: in a dimension of {extent} pixels it runs from {first} to \
                 {last}; pad the image, or use a smaller filter"
            );
            [corners[0][inner], corners[1][inner]] =
                [lower[outer], upper[outer]].map(|at| at as i16);
            map.element_strides[inner + 1] = steps[outer] as u8;
        }
        Ok(())
    }
}

impl<T: Pod, const RANK: usize, A> Strided<T, RANK, A> {
    /// A map for im2col loads from this tensor, whose shape is `[images, .., width, channels]`.
    /// `tile` is `[pixels, channels]`.
    ///
    /// # Errors
    /// As for [`load_map`](Self::load_map). The window must not be empty, and its corners have 16,
    /// 8 or 5 bits for 1, 2 or 3 spatial dimensions.
    pub fn im2col_load_map<const SPATIAL: usize>(
        &self,
        tile: TileLayout<2>,
        window: Window<SPATIAL>,
    ) -> Result<Im2colLoadTensorMap<T, RANK>> {
        self.map(tile, false, |map| window.apply(map, false))
    }
}

impl<T: Pod, const RANK: usize> Strided<T, RANK, Exclusive<'_>> {
    /// Like [`im2col_load_map`](Self::im2col_load_map), for stores and reductions.
    ///
    /// # Errors
    /// Also as for [`store_map`](Self::store_map), and if the window reaches outside the image.
    pub fn im2col_store_map<const SPATIAL: usize>(
        &self,
        tile: TileLayout<2>,
        window: Window<SPATIAL>,
    ) -> Result<Im2colStoreTensorMap<T, RANK>> {
        self.map(tile, true, |map| window.apply(map, true))
    }
}
