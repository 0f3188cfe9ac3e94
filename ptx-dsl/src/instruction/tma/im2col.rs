//! Copies between a batch of images and a tile with one row for each pixel (sm_90).
//!
//! The tensor is `[images, .., width, channels]`, with 1 to 3 spatial dimensions, and the tile is
//! `[pixels, channels]`. A copy starts at the pixel and channel that its coordinates name, and walks
//! along the width, then the height, the depth and the images, within the *window* of its map. That
//! first pixel must be in the window: a GPU faults if it is not, and the simulator says why.
//!
//! A load adds its `offsets` to each pixel, which picks one tap of a convolution's filter. The tile
//! is then the left factor of that tap's matrix product.

use super::{load_boxes, prefetch_boxes, rank, reduce_op, store_boxes};
use crate::Reduction;
use crate::instruction::cluster::checked_mask;
use crate::instruction::half_word;
use crate::instruction::tensor_map::require;
use crate::stage::builder::refuse;
use crate::stage::raw::Raw;
use crate::value::compare::PartialOrd;
use crate::{
    Array, Element, Im2colLoadMap, Im2colStoreMap, Int, Mbarrier, Tile, TileLayout, Val, lit,
};
use ptx_dsl_ir::{Op, Space};

/// Innermost first, and checked, since the hardware drops their high bits.
#[track_caller]
fn checked_offsets<const RANK: usize>(offsets: &[impl Int]) -> Vec<Raw> {
    if !(3..=5).contains(&RANK) || offsets.len() + 2 != RANK {
        refuse(format!(
            "im2col needs 3 to 5 dimensions and an offset for all but two, not {RANK} and {}",
            offsets.len()
        ));
    }
    let limit = 1u64 << (16 / offsets.len());
    let template = format!("an offset of this im2col copy must be in 0..{limit}, but it is {{}}");
    let mut checked = Vec::new();
    for &offset in offsets.iter().rev() {
        require(offset.cast::<Val<u64>>().lt(&lit(limit)), &template, &[offset]);
        checked.push(half_word(offset.cast()));
    }
    checked
}

/// Starts loading the tile, as [`tma::load`](super::load) does. Pixels outside the tensor become
/// zero. PTX: `cp.async.bulk.tensor.Nd.shared::cluster.global.im2col`.
#[track_caller]
pub fn load<T: Element, const RANK: usize, const SPATIAL: usize>(
    tile: &mut Tile<T, 2>,
    map: &Im2colLoadMap<T, RANK>,
    coordinates: Array<impl Int, RANK>,
    offsets: Array<impl Int, SPATIAL>,
    barrier: Mbarrier,
) {
    let rest = [vec![barrier.address()], checked_offsets::<RANK>(&offsets.0)].concat();
    load_boxes(load_op::<RANK>(false), tile, &map.0, coordinates, &rest);
}

/// [`load`] to several blocks, as [`tma::load_multicast`](super::load_multicast) does.
/// PTX: `cp.async.bulk.tensor` with `.im2col` and `.multicast::cluster`.
#[track_caller]
pub fn load_multicast<T: Element, const RANK: usize, const SPATIAL: usize>(
    tile: &mut Tile<T, 2>,
    map: &Im2colLoadMap<T, RANK>,
    coordinates: Array<impl Int, RANK>,
    offsets: Array<impl Int, SPATIAL>,
    barrier: Mbarrier,
    blocks: Val<u16>,
) {
    let offsets = checked_offsets::<RANK>(&offsets.0);
    let rest = [vec![barrier.address()], offsets, vec![checked_mask(blocks)]].concat();
    load_boxes(load_op::<RANK>(true), tile, &map.0, coordinates, &rest);
}

#[track_caller]
fn load_op<const RANK: usize>(multicast: bool) -> Op {
    Op::Im2colLoad { rank: rank::<RANK>(), space: Space::SharedCluster, multicast, hint: false }
}

/// Starts storing the tile, as [`tma::store`](super::store) does. Pixels past the last image are
/// dropped. PTX: `cp.async.bulk.tensor.Nd.global.shared::cta.im2col_no_offs`.
#[track_caller]
pub fn store<T: Element, const RANK: usize>(
    map: &Im2colStoreMap<T, RANK>,
    coordinates: Array<impl Int, RANK>,
    tile: &Tile<T, 2>,
) {
    store_boxes(Op::Im2colStore { rank: rank::<RANK>(), hint: false }, &map.0, coordinates, tile);
}

/// Like [`store`], but combines the elements as [`tma::reduce`](super::reduce) does.
/// PTX: `cp.reduce.async.bulk.tensor` with `.im2col_no_offs`.
#[track_caller]
pub fn reduce<T: Element, const RANK: usize>(
    map: &Im2colStoreMap<T, RANK>,
    coordinates: Array<impl Int, RANK>,
    tile: &Tile<T, 2>,
    reduction: Reduction,
) {
    store_boxes(reduce_op::<T, RANK>(reduction, true), &map.0, coordinates, tile);
}

/// Starts bringing into L2 what a [`load`] of a tile with this layout would read.
/// PTX: `cp.async.bulk.prefetch.tensor` with `.im2col`.
#[track_caller]
pub fn prefetch<T: Element, const RANK: usize, const SPATIAL: usize>(
    layout: TileLayout<2>,
    map: &Im2colLoadMap<T, RANK>,
    coordinates: Array<impl Int, RANK>,
    offsets: Array<impl Int, SPATIAL>,
) {
    prefetch_boxes(layout, &map.0, coordinates, &checked_offsets::<RANK>(&offsets.0));
}
