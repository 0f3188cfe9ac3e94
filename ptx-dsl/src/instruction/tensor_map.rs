//! Tensor maps as a kernel sees them, and the operands that name a box of one.

use crate::abi::TileInfo;
use crate::stage::builder::{refuse, with};
use crate::stage::raw::Raw;
use crate::value::arithmetic::integer_limits;
use crate::value::compare::PartialEq;
use crate::{Array, CacheHint, Element, Int, Number, Val, device, lit};
use ptx_dsl_ir::{Op, Space};
use std::marker::PhantomData;

/// A kernel's parameter `&LoadMap<T, RANK>`: a tensor that tiles are loaded from.
#[device]
#[derive(Clone, Copy)]
pub struct LoadMap<T, const RANK: usize>(pub(crate) Map<T>);

/// A kernel's parameter `&StoreMap<T, RANK>`: a tensor that tiles are stored to.
#[device]
#[derive(Clone, Copy)]
pub struct StoreMap<T, const RANK: usize>(pub(crate) Map<T>);

/// A kernel's parameter `&Im2colLoadMap<T, RANK>`: images for [`im2col`](crate::tma::im2col) loads.
#[device]
#[derive(Clone, Copy)]
pub struct Im2colLoadMap<T, const RANK: usize>(pub(crate) Map<T>);

/// A kernel's parameter `&Im2colStoreMap<T, RANK>`: images for [`im2col`](crate::tma::im2col) stores.
#[device]
#[derive(Clone, Copy)]
pub struct Im2colStoreMap<T, const RANK: usize>(pub(crate) Map<T>);

/// A tensor map of any kind.
#[device]
#[derive(Clone, Copy)]
pub struct Map<T> {
    pub(crate) address: u64,
    #[comptime]
    parameter: usize,
    /// Counts from 1 in `Memory::hints`, since a parameter holds only numbers.
    #[comptime]
    hint: usize,
    element: PhantomData<T>,
}

macro_rules! maps {
    ($($map:ident)*) => {$(
        impl<T: Element, const RANK: usize> $map<T, RANK> {
            /// The same map, whose copies have the hint's policy for L2.
            #[must_use]
            #[track_caller]
            pub fn cached(&self, hint: CacheHint) -> Self {
                Self(self.0.cached(hint))
            }

            /// Starts fetching the map itself, so that the first copy need not wait for it.
            /// PTX: `prefetch.tensormap`.
            #[track_caller]
            pub fn prefetch(&self) {
                let op = Op::PrefetchTensormap { space: Space::Generic };
                with(|builder| builder.effect(op, &[self.0.address.raw()]));
            }
        }
    )*};
}
maps!(LoadMap StoreMap Im2colLoadMap Im2colStoreMap);

impl<T: Element> Map<T> {
    /// The map at a generic address, which came with the parameter of this index.
    pub(crate) fn new(address: Val<u64>, parameter: usize) -> Self {
        Self { address, parameter: lit(parameter), hint: lit(0), element: PhantomData }
    }

    /// Appends a copy or a prefetch through this map.
    #[track_caller]
    pub(super) fn issue(&self, op: Op, args: &[&[Raw]]) {
        let index = self.hint.constant().checked_sub(1);
        with(|builder| {
            let hint = index.map_or(CacheHint::NONE, |index| builder.memory.hints[index]);
            builder.hinted_effect(op, &args.concat(), hint);
        });
    }

    #[track_caller]
    fn cached(self, hint: CacheHint) -> Self {
        let number = with(|builder| {
            let hints = &mut builder.memory.hints;
            let index = hints.iter().position(|&known| known == hint).unwrap_or(hints.len());
            hints.extend((index == hints.len()).then_some(hint));
            index + 1
        });
        Self { hint: lit(number), ..self }
    }

    /// For each box that makes up a tile, one for each panel: the map with its coordinates.
    #[track_caller]
    pub(super) fn boxes<I: Int, const RANK: usize>(
        &self,
        tile: TileInfo,
        coordinates: Array<I, RANK>,
        least: i32,
    ) -> Vec<Vec<Raw>> {
        let columns = tile.shape[tile.shape.len() - 1];
        let per_box = tile.box_shape(T::shape().bytes() as usize)[tile.shape.len() - 1];
        let first = self.operand(tile, coordinates, least);
        let one = |column: usize| {
            // A box that would start past the greatest coordinate starts there.
            let room = (i32::MAX - column as i32) & !15;
            let start = Val::<i32>::from_raw(first[1]);
            let start = if column == 0 { start } else { start.min(lit(room)) };
            let mut operand = first.clone();
            operand[1] = start.wrapping_add(lit(column as i32)).raw();
            operand
        };
        (0..columns).step_by(per_box).map(one).collect()
    }

    /// The map's address and the coordinates, innermost first. Notes which tile the map must be for.
    #[track_caller]
    fn operand<I: Int, const RANK: usize>(
        &self,
        info: TileInfo,
        coordinates: Array<I, RANK>,
        least: i32,
    ) -> Vec<Raw> {
        let parameter = self.parameter.constant();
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
pub(super) fn require(holds: Val<bool>, template: &str, values: &[impl Int]) {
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
