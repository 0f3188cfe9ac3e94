//! The descriptors through which TMA moves tiles.

mod array;
mod im2col;

pub use array::TensorMapArray;
pub use im2col::{Im2colLoadTensorMap, Im2colStoreTensorMap, Window};

use crate::access::{Exclusive, Loads, Stores};
use crate::backend::TensorMapSpec;
use crate::error::{Result, require};
use crate::memory::{Allocation, Touch};
use crate::{Error, Strided};
use bytemuck::Pod;
use ptx_dsl::TileLayout;
use ptx_sim::TensorElement as Element;
use smallvec::SmallVec;
use std::any::{TypeId, type_name};
use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

/// TMA addresses global memory in units of this many bytes.
const GRANULE: usize = 16;
const MAX_EXTENT: u64 = 1 << 32;
const MAX_PITCH: u64 = 1 << 40;
const MAX_BOX: usize = 256;
const MAX_STEP: usize = 8;

/// A tensor in a buffer and the tile that TMA moves, from [`Strided::load_map`] or
/// [`Strided::store_map`].
///
/// A map keeps its buffer's memory alive but does not borrow it, so one launch can take both.
pub struct TensorMap<T, const RANK: usize, Direction, const TILE_RANK: usize = RANK> {
    allocation: Arc<Allocation>,
    spec: TensorMapSpec,
    pub(crate) encoded: [u8; 128],
    shape: [usize; RANK],
    tile: TileLayout<TILE_RANK>,
    marker: PhantomData<(T, Direction)>,
}

/// Pass `&map` for a kernel's `&LoadMap<T, RANK>`.
pub type LoadTensorMap<T, const RANK: usize> = TensorMap<T, RANK, Loads>;

/// Pass `&map` for a kernel's `&StoreMap<T, RANK>`.
pub type StoreTensorMap<T, const RANK: usize> = TensorMap<T, RANK, Stores>;

impl<T: Pod, const RANK: usize, A> Strided<T, RANK, A> {
    /// A map for loading tiles of this tensor. What a tile has outside the tensor reads as zero.
    ///
    /// # Errors
    /// Rows must be contiguous and start on 16 bytes, and the tile must be one that TMA can move.
    pub fn load_map(&self, tile: TileLayout<RANK>) -> Result<LoadTensorMap<T, RANK>> {
        self.map(tile, false, |_| Ok(()))
    }

    /// `finish` adds what a tiled map lacks.
    fn map<D, const TILE_RANK: usize>(
        &self,
        tile: TileLayout<TILE_RANK>,
        stores: bool,
        finish: impl FnOnce(&mut ptx_sim::TensorMap) -> Result<()>,
    ) -> Result<TensorMap<T, RANK, D, TILE_RANK>> {
        let described =
            self.describe(tile, stores).and_then(|mut map| finish(&mut map).map(|()| map));
        let map = described.map_err(|error| {
            error.about(format_args!("cannot make a tensor map of {}", type_name::<T>()))
        })?;
        let (spec, shape) = (TensorMapSpec { map, l2_prefetch: 128 }, self.shape);
        let allocation = self.span.touch(stores).allocation.into_owned();
        TensorMap { allocation, spec, encoded: [0; 128], shape, tile, marker: PhantomData }.encode()
    }

    /// Applies every rule that the driver has, and those that only the hardware has.
    fn describe<const TILE_RANK: usize>(
        &self,
        tile: TileLayout<TILE_RANK>,
        stores: bool,
    ) -> Result<ptx_sim::TensorMap> {
        let (shape, size) = (self.shape, size_of::<T>());
        let device = self.span.device().properties();
        require!(
            device.target.has_tma(),
            "TMA needs sm_90 or later, and the device is {}; copy with cp.async instead",
            device.target
        );
        let element = element::<T>()?;
        require!((1..=5).contains(&RANK), "a tensor has 1 to 5 dimensions, not {RANK}");
        tile.validate(size).map_err(Error::Invalid)?;
        let tile_bytes = tile.shape.iter().fold(size as u64, |bytes, &n| bytes * n as u64);
        require!(
            tile_bytes <= device.shared_bytes_per_block as u64,
            "tile {:?} has {tile_bytes} bytes, more than a block's {} bytes of shared memory",
            tile.shape,
            device.shared_bytes_per_block
        );
        require!(
            shape.iter().all(|&extent| (1..=MAX_EXTENT).contains(&(extent as u64))),
            "each dimension of tensor {shape:?} must have 1 to 2^32 elements"
        );
        self.check_rows(GRANULE)?;
        let row = shape[RANK - 1] * size;
        require!(
            !stores || row.is_multiple_of(GRANULE),
            "a row of tensor {shape:?} has {row} bytes, and a TMA store would also write bytes \
             {row} to {} of each; make the row a multiple of {GRANULE} bytes",
            row.next_multiple_of(GRANULE) - 1
        );
        // A dimension of one element is never stepped along, so any legal pitch will do.
        let pitch = |dimension: usize| match shape[dimension] {
            1 => row.next_multiple_of(GRANULE) as u64,
            _ => (self.strides[dimension] * size) as u64,
        };
        let strides: SmallVec<[u64; 5]> = (0..RANK - 1).rev().map(pitch).collect();
        require!(
            strides.iter().all(|&pitch| pitch < MAX_PITCH),
            "each pitch of tensor {shape:?} must be below 2^40 bytes"
        );
        let mut extents = shape.map(|extent| extent as u64);
        extents.reverse();
        let mut box_extents = tile.box_shape(size).map(|extent| extent as u16);
        box_extents.reverse();
        Ok(ptx_sim::TensorMap {
            swizzle_bytes: tile.swizzle.row_bytes().unwrap_or(0) as u8,
            ..ptx_sim::TensorMap::tiled(
                self.span.address(),
                element,
                &extents,
                &strides,
                &box_extents,
            )
        })
    }
}

impl<T: Pod, const RANK: usize> Strided<T, RANK, Exclusive<'_>> {
    /// A map for storing tiles into this tensor. What a tile has outside the tensor is dropped.
    ///
    /// # Errors
    /// As for [`load_map`](Self::load_map). A row must also be a multiple of 16 bytes long, because
    /// the hardware writes on to the next such boundary.
    pub fn store_map(&self, tile: TileLayout<RANK>) -> Result<StoreTensorMap<T, RANK>> {
        self.map(tile, true, |_| Ok(()))
    }
}

/// A map of tiles, as opposed to one for im2col.
macro_rules! tiled {
    ($($map:ident)*) => {$(
        impl<T, const RANK: usize> $map<T, RANK> {
            /// The same map, with neighbours in a tile this many indices apart in the tensor.
            ///
            /// # Errors
            /// A step is 1 to 8, and the last is 1. A tile may span 256 indices each way.
            pub fn with_steps(self, steps: [usize; RANK]) -> Result<Self> {
                self.stepped(steps)
            }
        }
    )*};
}
tiled!(LoadTensorMap StoreTensorMap);

impl<T, const RANK: usize, Direction> TensorMap<T, RANK, Direction> {
    fn stepped(mut self, steps: [usize; RANK]) -> Result<Self> {
        require!(
            steps[RANK - 1] == 1 && steps.iter().all(|step| (1..=MAX_STEP).contains(step)),
            "the steps of a tensor map are 1 to {MAX_STEP}, and the last is 1, but these are {steps:?}"
        );
        let (shape, map) = (self.tile.shape, &mut self.spec.map);
        for (outer, inner) in (0..RANK - 1).zip((1..RANK).rev()) {
            let span = (shape[outer] - 1) * steps[outer] + 1;
            require!(
                span <= MAX_BOX,
                "with steps {steps:?}, tile {shape:?} spans {span} indices of dimension {outer}, and \
                 TMA allows {MAX_BOX}"
            );
            (map.box_extents[inner], map.element_strides[inner]) =
                (span as u16, steps[outer] as u8);
        }
        self.encode()
    }
}

impl<T, const RANK: usize, Direction, const TILE_RANK: usize>
    TensorMap<T, RANK, Direction, TILE_RANK>
{
    /// The same map, with which a load gives NaN outside the tensor rather than zero.
    ///
    /// # Errors
    /// Unless the elements are `f16`, `bf16`, `f32` or `f64`.
    pub fn with_nan_fill(mut self) -> Result<Self> {
        require!(
            self.spec.map.element.ty().is_float(),
            "a tensor map of {} cannot fill with NaN: that needs f16, bf16, f32 or f64",
            type_name::<T>()
        );
        self.spec.map.fills_nan = true;
        self.encode()
    }

    /// The same map, with which a miss brings this many bytes into L2. The default is 128.
    ///
    /// # Errors
    /// Unless `bytes` is 64, 128 or 256, or 0 for no more than the copy needs.
    pub fn with_l2_prefetch(mut self, bytes: usize) -> Result<Self> {
        require!(
            matches!(bytes, 0 | 64 | 128 | 256),
            "a tensor map prefetches 0, 64, 128 or 256 bytes into L2, not {bytes}"
        );
        self.spec.l2_prefetch = bytes;
        self.encode()
    }

    fn encode(self) -> Result<Self> {
        let device = &self.allocation.device;
        let encoded = device.attempt(|| device.backend().encode_tensor_map(&self.spec))?;
        Ok(Self { encoded, ..self })
    }

    /// The tensor's shape, outermost first.
    pub fn shape(&self) -> [usize; RANK] {
        self.shape
    }

    /// What one copy moves.
    pub fn tile(&self) -> TileLayout<TILE_RANK> {
        self.tile
    }

    pub(crate) fn touch(&self, writes: bool) -> Touch<'_> {
        Touch { allocation: Cow::Borrowed(&self.allocation), writes }
    }
}

/// Reductions compute in the map's type. Any other element is moved as an integer of its size.
fn element<T: Pod>() -> Result<Element> {
    let numeric = [
        (TypeId::of::<i32>(), Element::I32),
        (TypeId::of::<i64>(), Element::I64),
        (TypeId::of::<isize>(), Element::I64),
        (TypeId::of::<half::f16>(), Element::F16),
        (TypeId::of::<half::bf16>(), Element::Bf16),
        (TypeId::of::<f32>(), Element::F32),
        (TypeId::of::<f64>(), Element::F64),
    ];
    if let Some(&(_, element)) = numeric.iter().find(|(id, _)| *id == TypeId::of::<T>()) {
        return Ok(element);
    }
    match size_of::<T>() {
        1 => Ok(Element::U8),
        2 => Ok(Element::U16),
        4 => Ok(Element::U32),
        8 => Ok(Element::U64),
        size => {
            Err(Error::Invalid(format!("TMA moves elements of 1, 2, 4 or 8 bytes, not {size}")))
        }
    }
}

impl<T, const RANK: usize, Direction, const TILE_RANK: usize> Clone
    for TensorMap<T, RANK, Direction, TILE_RANK>
{
    fn clone(&self) -> Self {
        Self { allocation: Arc::clone(&self.allocation), ..*self }
    }
}

impl<T, const RANK: usize, Direction, const TILE_RANK: usize> fmt::Debug
    for TensorMap<T, RANK, Direction, TILE_RANK>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TensorMap({:?} of {} in {:?})", self.shape, type_name::<T>(), self.tile)
    }
}
