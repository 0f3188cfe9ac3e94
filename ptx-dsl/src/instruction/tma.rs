//! Copies of a [`Tile`] from and to a tensor of up to five dimensions, issued by one thread (sm_90).
//!
//! The host describes the tensor in a tensor map, for the same [`TileLayout`](crate::TileLayout)
//! as the tile's; the launch checks that they agree. Coordinates are those of the tile's first
//! element, outermost first, and the innermost must be on a multiple of 16 bytes.

use super::tensor_map::Map;
use crate::abi::TileInfo;
use crate::stage::builder::refuse;
use crate::stage::raw::Raw;
use crate::{Array, Element, Int, LoadMap, Mbarrier, Reduction, StoreMap, Tile, TileLayout, Val};
use ptx_dsl_ir::{Op, Rank, Space};

pub mod im2col;

#[track_caller]
fn rank<const RANK: usize>() -> Rank {
    Rank::new(RANK).unwrap_or_else(|| refuse(format!("a tensor has 1 to 5 dimensions, not {RANK}")))
}

/// Starts loading the tile. Elements outside the tensor, on any side, become zero. Some thread must
/// tell `barrier` to expect `tile.size_in_bytes()`; the data is there once that phase has been
/// waited for.
///
/// PTX: `cp.async.bulk.tensor.Nd.shared::cluster.global.mbarrier::complete_tx::bytes`.
#[track_caller]
pub fn load<T: Element, const RANK: usize>(
    tile: &mut Tile<T, RANK>,
    map: &LoadMap<T, RANK>,
    coordinates: Array<impl Int, RANK>,
    barrier: Mbarrier,
) {
    load_to(tile, map, coordinates, barrier, None);
}

/// [`load`] to the same tile in each block of the cluster whose bit is set in `blocks`. It signals
/// `barrier` in each of them, and each must expect the bytes and have freed the tile.
/// PTX: `cp.async.bulk.tensor` with `.multicast::cluster`.
#[track_caller]
pub fn load_multicast<T: Element, const RANK: usize>(
    tile: &mut Tile<T, RANK>,
    map: &LoadMap<T, RANK>,
    coordinates: Array<impl Int, RANK>,
    barrier: Mbarrier,
    blocks: Val<u16>,
) {
    load_to(tile, map, coordinates, barrier, Some(super::cluster::checked_mask(blocks)));
}

#[track_caller]
fn load_to<T: Element, const RANK: usize>(
    tile: &mut Tile<T, RANK>,
    map: &LoadMap<T, RANK>,
    coordinates: Array<impl Int, RANK>,
    barrier: Mbarrier,
    mask: Option<Raw>,
) {
    let op = Op::TensorLoad {
        rank: rank::<RANK>(),
        space: Space::SharedCluster,
        multicast: mask.is_some(),
        hint: false,
    };
    load_boxes(op, tile, &map.0, coordinates, &[&[barrier.address()], mask.as_slice()].concat());
}

/// `rest` are the operands after the map's.
#[track_caller]
fn load_boxes<T: Element, const TILE_RANK: usize, const RANK: usize>(
    op: Op,
    tile: &Tile<T, TILE_RANK>,
    map: &Map<T>,
    coordinates: Array<impl Int, RANK>,
    rest: &[Raw],
) {
    for (operand, (address, _)) in
        map.boxes(tile.info(), coordinates, i32::MIN).iter().zip(tile.panels())
    {
        map.issue(op, &[&[address.raw()], operand, rest]);
    }
}

#[track_caller]
fn store_boxes<T: Element, const TILE_RANK: usize, const RANK: usize>(
    op: Op,
    map: &Map<T>,
    coordinates: Array<impl Int, RANK>,
    tile: &Tile<T, TILE_RANK>,
) {
    for (operand, (address, _)) in map.boxes(tile.info(), coordinates, 0).iter().zip(tile.panels())
    {
        map.issue(op, &[operand, &[address.raw()]]);
    }
}

/// Starts storing the tile. Elements past the tensor's far edges are dropped; a negative coordinate
/// fails the launch. Ordinary stores to the tile need a [`fence`](crate::fence) first, and the copy
/// joins a [`bulk`](crate::bulk) group.
///
/// PTX: `cp.async.bulk.tensor.Nd.global.shared::cta.bulk_group`.
#[track_caller]
pub fn store<T: Element, const RANK: usize>(
    map: &StoreMap<T, RANK>,
    coordinates: Array<impl Int, RANK>,
    tile: &Tile<T, RANK>,
) {
    store_boxes(Op::TensorStore { rank: rank::<RANK>(), hint: false }, &map.0, coordinates, tile);
}

/// Like [`store`], but combines each element with the tensor's, as a relaxed atomic. So any blocks
/// may reduce into the same elements at once. PTX: `cp.reduce.async.bulk.tensor`.
#[track_caller]
pub fn reduce<T: Element, const RANK: usize>(
    map: &StoreMap<T, RANK>,
    coordinates: Array<impl Int, RANK>,
    tile: &Tile<T, RANK>,
    reduction: Reduction,
) {
    store_boxes(reduce_op::<T, RANK>(reduction, false), &map.0, coordinates, tile);
}

#[track_caller]
fn reduce_op<T: Element, const RANK: usize>(reduction: Reduction, im2col: bool) -> Op {
    // The map has the type, so the table cannot check it.
    reduction.op::<T>(true);
    Op::TensorReduce { rank: rank::<RANK>(), operation: reduction.ptx(), im2col, hint: false }
}

/// Starts bringing into L2 what a [`load`] of a tile with this layout would read. Nothing waits
/// for it. PTX: `cp.async.bulk.prefetch.tensor`.
#[track_caller]
pub fn prefetch<T: Element, const RANK: usize>(
    layout: TileLayout<RANK>,
    map: &LoadMap<T, RANK>,
    coordinates: Array<impl Int, RANK>,
) {
    prefetch_boxes(layout, &map.0, coordinates, &[]);
}

/// Only im2col has `offsets`.
#[track_caller]
fn prefetch_boxes<T: Element, const TILE_RANK: usize, const RANK: usize>(
    layout: TileLayout<TILE_RANK>,
    map: &Map<T>,
    coordinates: Array<impl Int, RANK>,
    offsets: &[Raw],
) {
    let bytes = T::shape().bytes() as usize;
    if !matches!(bytes, 1 | 2 | 4 | 8) {
        refuse(format!("TMA moves elements of 1, 2, 4 or 8 bytes, not {bytes}"));
    } else if let Err(rule) = layout.validate(bytes) {
        refuse(rule);
    }
    let op = Op::TensorPrefetch { rank: rank::<RANK>(), im2col: !offsets.is_empty(), hint: false };
    let tile = TileInfo { shape: layout.shape.to_vec(), swizzle: layout.swizzle };
    for operand in map.boxes(tile, coordinates, i32::MIN) {
        map.issue(op, &[&operand, offsets]);
    }
}
