//! The descriptors through which TMA moves tiles.

use crate::access::{Exclusive, Loads, Stores};
use crate::backend::{Element, TensorMapSpec};
use crate::error::{Result, require};
use crate::memory::{Allocation, Touch};
use crate::{Error, Strided};
use bytemuck::Pod;
use ptx_dsl::TileLayout;
use std::any::{TypeId, type_name};
use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

/// TMA addresses global memory in units of this many bytes.
const GRANULE: usize = 16;
const MAX_EXTENT: u64 = 1 << 32;
const MAX_PITCH: u64 = 1 << 40;

/// A tensor in a buffer and the tile that TMA moves, from [`Strided::load_map`] or
/// [`Strided::store_map`].
///
/// A map keeps its buffer's memory alive but does not borrow it, so one launch can take both.
pub struct TensorMap<T, const RANK: usize, Direction> {
    allocation: Arc<Allocation>,
    pub(crate) encoded: [u8; 128],
    shape: [usize; RANK],
    tile: TileLayout<RANK>,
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
        self.map(tile, false)
    }

    fn map<D>(&self, tile: TileLayout<RANK>, stores: bool) -> Result<TensorMap<T, RANK, D>> {
        let spec = self.describe(tile, stores).map_err(|error| {
            error.about(format_args!("cannot make a tensor map of {}", type_name::<T>()))
        })?;
        let device = self.span.device();
        let encoded = device.attempt(|| device.backend().encode_tensor_map(&spec))?;
        let allocation = self.span.touch(stores).allocation.into_owned();
        Ok(TensorMap { allocation, encoded, shape: self.shape, tile, marker: PhantomData })
    }

    /// Applies every rule that the driver has, and those that only the hardware has.
    fn describe(&self, tile: TileLayout<RANK>, stores: bool) -> Result<TensorMapSpec> {
        let (shape, size) = (self.shape, size_of::<T>());
        let device = self.span.device().properties();
        require!(
            device.target.has_tma(),
            "TMA needs sm_90 or later, and the device is {}; copy with cp.async instead",
            device.target
        );
        let element = element::<T>()?;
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
        let strides: Vec<u64> = (0..RANK - 1).rev().map(pitch).collect();
        require!(
            strides.iter().all(|&pitch| pitch < MAX_PITCH),
            "each pitch of tensor {shape:?} must be below 2^40 bytes"
        );
        Ok(TensorMapSpec {
            element,
            address: self.span.address(),
            extents: shape.iter().rev().map(|&extent| extent as u64).collect(),
            strides,
            tile: tile.box_shape(size).iter().rev().map(|&extent| extent as u32).collect(),
            swizzle: tile.swizzle,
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
        self.map(tile, true)
    }
}

impl<T, const RANK: usize, Direction> TensorMap<T, RANK, Direction> {
    /// The tensor's shape, outermost first.
    pub fn shape(&self) -> [usize; RANK] {
        self.shape
    }

    /// What one copy moves.
    pub fn tile(&self) -> TileLayout<RANK> {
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

impl<T, const RANK: usize, Direction> Clone for TensorMap<T, RANK, Direction> {
    fn clone(&self) -> Self {
        Self { allocation: Arc::clone(&self.allocation), ..*self }
    }
}

impl<T, const RANK: usize, Direction> fmt::Debug for TensorMap<T, RANK, Direction> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TensorMap({:?} of {} in {:?})", self.shape, type_name::<T>(), self.tile)
    }
}
