//! Random tensor maps, with a box that often crosses the tensor's edges.

use ptx_sim::{TensorElement, TensorMap};
use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

pub const TILE_BYTES: usize = 16 << 10;
pub const TENSOR_BYTES: usize = 64 << 10;

/// What an instruction asks of its map.
#[derive(Clone, Copy)]
pub struct Wish {
    pub rank: usize,
    pub element: TensorElement,
    pub im2col: bool,
    pub stores: bool,
}

pub struct Geometry {
    /// Without its address.
    pub map: TensorMap,
    pub coordinates: Vec<i64>,
    pub offsets: Vec<u16>,
    /// How far the tile is from a multiple of 1,024 bytes.
    pub shift: usize,
}

impl Geometry {
    pub fn random(wish: Wish, random: &mut SmallRng) -> Self {
        let fits = |it: &Self| {
            let pitch = it.row_bytes().max(it.map.swizzle_bytes.into());
            it.shift + it.rows() * pitch <= TILE_BYTES && it.tensor_bytes() <= TENSOR_BYTES
        };
        std::iter::repeat_with(|| Self::attempt(wish, random)).find(fits).unwrap()
    }

    /// The bytes that a load reports.
    pub fn box_bytes(&self) -> usize {
        self.rows() * self.row_bytes()
    }

    pub fn tensor_bytes(&self) -> usize {
        let TensorMap { extents, strides, rank, element, .. } = self.map;
        let outer = usize::from(rank) - 1;
        let pitch = if outer == 0 { element.bytes() } else { strides[outer - 1] };
        (extents[outer] * pitch).next_multiple_of(16) as usize
    }

    fn row_bytes(&self) -> usize {
        usize::from(self.map.box_extents[0]) * self.map.element.bytes() as usize
    }

    fn rows(&self) -> usize {
        let TensorMap { box_extents, element_strides, rank, im2col, .. } = self.map;
        let taken = |at: usize| usize::from(box_extents[at].div_ceil(element_strides[at].into()));
        if im2col.is_some() { box_extents[1].into() } else { (1..rank.into()).map(taken).product() }
    }

    fn attempt(wish: Wish, random: &mut SmallRng) -> Self {
        let Wish { rank, element, im2col, stores } = wish;
        let per_chunk = 16 / element.bytes();
        let swizzle = *[0, 0, 32, 64, 128].choose(random).unwrap();
        let chunks = match u64::from(swizzle) / 16 {
            0 => random.random_range(1..=5),
            all if random.random_ratio(1, 5) => random.random_range(1..=all),
            all => all,
        };
        let longest = [0, 0, 24, 12, 7, 5][rank];
        let mut extents = vec![random.random_range(per_chunk..=(chunks + 2) * per_chunk)];
        extents.extend((1..rank).map(|_| random.random_range(2..=longest)));
        let mut pitch = element.bytes();
        let padded = |&extent: &u64| {
            pitch = (pitch * extent).next_multiple_of(16) + 16 * random.random_range(0..2);
            pitch
        };
        let strides: Vec<u64> = extents[..rank - 1].iter().map(padded).collect();
        let mut map = TensorMap {
            swizzle_bytes: swizzle,
            fills_nan: element.ty().is_float() && random.random(),
            im2col: im2col.then_some([[0; 3]; 2]),
            ..TensorMap::tiled(0, element, &extents, &strides, &[(chunks * per_chunk) as u16])
        };

        let before = if stores { 0 } else { -1 };
        let mut coordinates =
            vec![random.random_range(before..=1).min(chunks as i64 - 1) * per_chunk as i64];
        if chunks == 1 {
            coordinates[0] = 0;
        }
        let mut offsets = Vec::new();
        for (dimension, extent) in
            extents.into_iter().map(|extent| extent as i64).enumerate().skip(1)
        {
            map.element_strides[dimension] = *[1, 1, 1, 2, 3].choose(random).unwrap();
            let mut starts = before..=extent / 2;
            match &mut map.im2col {
                Some([lower, upper]) if dimension + 1 < rank => {
                    let first = random.random_range(2 * before..=1);
                    let last = (extent - 1 - random.random_range(2 * before..=2)).max(first);
                    (lower[dimension - 1], upper[dimension - 1]) =
                        (first as i16, (last + 1 - extent) as i16);
                    offsets.extend((!stores).then(|| random.random_range(0..3u16)));
                    starts = first..=last;
                }
                Some(_) => map.box_extents[1] = random.random_range(1..=300),
                None => map.box_extents[dimension] = random.random_range(2..=longest as u16),
            }
            coordinates.push(random.random_range(starts));
        }
        let shift = if random.random_ratio(1, 4) { 128 * random.random_range(1..8) } else { 0 };
        Self { map, coordinates, offsets, shift }
    }
}
