//! Tensor maps in global memory.

use super::TensorMap;
use crate::error::{Result, require};
use crate::memory::{Allocation, Touch};
use crate::{Buffer, Device, Error};
use ptx_dsl::TileLayout;
use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

/// Tensor maps for one tile in a device's memory, from [`Device::upload_maps`].
///
/// Pass `&array` for a kernel's `&MapArray<LoadMap<T, RANK>>` or `&MapArray<StoreMap<T, RANK>>`, and
/// `&mut array` if the kernel edits them. It keeps the memory of all their tensors alive.
pub struct TensorMapArray<T, const RANK: usize, Direction> {
    pub(crate) maps: Buffer<[u8; 128]>,
    tensors: Vec<Arc<Allocation>>,
    tile: TileLayout<RANK>,
    marker: PhantomData<(T, Direction)>,
}

impl Device {
    /// Copies maps to global memory, so that a kernel can choose among any number of them.
    ///
    /// # Errors
    /// If there is no map, or they differ in their tiles.
    pub fn upload_maps<T, const RANK: usize, Direction>(
        &self,
        maps: &[TensorMap<T, RANK, Direction>],
    ) -> Result<TensorMapArray<T, RANK, Direction>> {
        let none = || Error::Invalid("an array of tensor maps needs at least one".into());
        let tile = maps.first().ok_or_else(none)?.tile;
        for (index, map) in maps.iter().enumerate() {
            self.check_owns(&map.allocation.device, "tensor map")?;
            require!(
                map.tile == tile,
                "the maps of an array share one tile, but map 0 has {tile:?} and map {index} has {:?}",
                map.tile
            );
        }
        let mut tensors: Vec<_> = maps.iter().map(|map| Arc::clone(&map.allocation)).collect();
        tensors.sort_unstable_by_key(Arc::as_ptr);
        tensors.dedup_by_key(|allocation| Arc::as_ptr(allocation));
        let encoded: Vec<_> = maps.iter().map(|map| map.encoded).collect();
        Ok(TensorMapArray { maps: self.upload(&encoded)?, tensors, tile, marker: PhantomData })
    }
}

impl<T, const RANK: usize, Direction> TensorMapArray<T, RANK, Direction> {
    /// The number of maps, which is at least 1.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.maps.len()
    }

    /// What one copy moves.
    pub fn tile(&self) -> TileLayout<RANK> {
        self.tile
    }

    /// The memory that the maps point at.
    pub(crate) fn touches(&self, writes: bool) -> impl Iterator<Item = Touch<'_>> {
        self.tensors.iter().map(move |tensor| Touch { allocation: Cow::Borrowed(tensor), writes })
    }
}

impl<T, const RANK: usize, Direction> fmt::Debug for TensorMapArray<T, RANK, Direction> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (len, element) = (self.len(), std::any::type_name::<T>());
        write!(f, "TensorMapArray({len} maps of {element} in {:?})", self.tile)
    }
}
