//! Copies of a [`Tile`] from and to a tensor of up to five dimensions, issued by one thread (sm_90).
//!
//! The host describes the tensor in a tensor map, for the same [`TileLayout`](crate::TileLayout)
//! as the tile's; the launch checks that they agree. Coordinates are those of the tile's first
//! element, outermost first, and the innermost must be on a multiple of 16 bytes.

use crate::stage::builder::{refuse, with};
use crate::stage::raw::Raw;
use crate::value::arithmetic::integer_limits;
use crate::value::compare::PartialEq;
use crate::{Array, Element, Int, Mbarrier, Number, Tile, Val, device, lit};
use ptx_ir::{Op, Rank, Space};
use std::marker::PhantomData;

/// A kernel's parameter `&LoadMap<T, RANK>`: a tensor that tiles are loaded from.
#[device]
#[derive(Clone, Copy)]
pub struct LoadMap<T, const RANK: usize>(pub(crate) Map<T>);

/// A kernel's parameter `&StoreMap<T, RANK>`: a tensor that tiles are stored to.
#[device]
#[derive(Clone, Copy)]
pub struct StoreMap<T, const RANK: usize>(pub(crate) Map<T>);

/// A tensor map of either kind.
#[device]
#[derive(Clone, Copy)]
pub struct Map<T> {
    pub(crate) address: u64,
    #[comptime]
    pub(crate) parameter: usize,
    pub(crate) element: PhantomData<T>,
}

impl<T: Element> Map<T> {
    /// For each box that makes up the tile: its shared address, and the map with its coordinates.
    #[track_caller]
    pub(crate) fn boxes<I: Int, const RANK: usize>(
        &self,
        tile: &Tile<T, RANK>,
        coordinates: Array<I, RANK>,
        least: i32,
    ) -> Vec<(Raw, Vec<Raw>)> {
        let first = self.operand(tile, coordinates, least);
        let one = |(address, column): (Val<u32>, usize)| {
            // A box that would start past the greatest coordinate starts there.
            let room = (i32::MAX - column as i32) & !15;
            let start = Val::<i32>::from_raw(first[1]);
            let start = if column == 0 { start } else { start.min(lit(room)) };
            let mut operand = first.clone();
            operand[1] = start.wrapping_add(lit(column as i32)).raw();
            (address.raw(), operand)
        };
        tile.panels().into_iter().map(one).collect()
    }

    /// The map's address and the coordinates, innermost first. Notes which tile the map must be for.
    #[track_caller]
    fn operand<I: Int, const RANK: usize>(
        &self,
        tile: &Tile<T, RANK>,
        coordinates: Array<I, RANK>,
        least: i32,
    ) -> Vec<Raw> {
        let (parameter, info) = (self.parameter.constant(), tile.info());
        with(|builder| {
            match builder.parameters[parameter].tile.replace(info.clone()) {
            Some(other) if other != info => builder.refuse(format!(
                "a tensor map is for one layout of tile, but `{}` is used with {other:?} and with {info:?}",
                builder.parameters[parameter].name
            )),
            _ => {}
        }
        });
        let mut operand = vec![self.address.raw()];
        for &coordinate in coordinates.0.iter().rev() {
            let (min, max) = integer_limits(Val::<I::Host>::TYPE);
            let mut fits = lit(true);
            if min < least.into() {
                fits &= coordinate.ge(&lit(least).cast());
            }
            if max > i32::MAX.into() {
                fits &= coordinate.le(&lit(i32::MAX).cast());
            }
            let most = i32::MAX;
            let template = format!(
                "a coordinate of this TMA copy must be in {least}..={most}, but it is {{}}"
            );
            require(fits, &template, &[coordinate]);
            operand.push(coordinate.cast::<Val<i32>>().raw());
        }
        let (inner, bytes) = (coordinates.0[RANK - 1], T::shape().bytes() as u32);
        let per_chunk = 16 / bytes;
        let template = format!(
            "the innermost coordinate of a TMA copy must be on 16 bytes, so a multiple of \
             {per_chunk}, but it is {{}}, which is {{}} bytes into the row"
        );
        let is_aligned = (inner.cast::<Val<u32>>() & lit(per_chunk - 1)).eq(&lit(0));
        let wide: Val<i64> = inner.cast();
        require(is_aligned, &template, &[wide, wide.wrapping_mul(lit(bytes.into()))]);
        operand
    }
}

/// Refuses a constant coordinate that breaks a rule, and checks any other as the kernel runs. Each
/// `{}` in the template shows the next value.
#[track_caller]
fn require(holds: Val<bool>, template: &str, values: &[impl Int]) {
    let values = values.iter().map(|value| value.into_val());
    let fill = |text: String, value: Val<_>| {
        Some(text.replacen("{}", &format!("{:?}", value.as_constant()?), 1))
    };
    if holds.as_constant() == Some(false)
        && let Some(message) = values.clone().try_fold(template.to_owned(), fill)
    {
        refuse(message);
    }
    holds.ensure(template, &values.map(|value| value.raw()).collect::<Vec<_>>());
}

fn rank<const RANK: usize>() -> Rank {
    Rank::new(RANK).expect("a tile has 1 to 5 dimensions")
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
    for (address, operand) in map.0.boxes(tile, coordinates, i32::MIN) {
        let args = [&[address], &operand[..], &[barrier.address()], mask.as_slice()].concat();
        with(|builder| builder.effect(op, &args));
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
    let op = Op::TensorStore { rank: rank::<RANK>(), hint: false };
    for (address, operand) in map.0.boxes(tile, coordinates, 0) {
        with(|builder| builder.effect(op, &[&operand[..], &[address]].concat()));
    }
}
