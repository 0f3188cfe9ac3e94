//! Tiles in shared memory, laid out as TMA reads and writes them.

use super::cells::{keep, stand_in};
use super::{Place, Region};
use crate::stage::builder::{refuse, with};
use crate::value::compare::PartialOrd;
use crate::{Array, Comptime, Element, Int, Number, Slice, TileLayout, Val, device, lit};
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

/// What is known of a tile while the kernel is built.
#[derive(Clone)]
pub(crate) struct Descriptor {
    /// The first element of the first tile of the allocation.
    place: Place,
    layout: crate::abi::TileInfo,
}

/// A box of elements in shared memory, indexed as `tile[[row, column]]` whatever its swizzle.
///
/// It is aligned as its layout requires. It is a handle: copies refer to the same memory.
#[device]
#[derive(Clone, Copy)]
pub struct Tile<T, const RANK: usize> {
    address: u32,
    #[comptime]
    descriptor: usize,
    element: PhantomData<T>,
}

/// Several tiles of one layout, such as the stages of a pipeline, indexed as `tiles[stage]`.
#[device]
#[derive(Clone, Copy)]
pub struct Tiles<T, const RANK: usize> {
    first: Tile<T, RANK>,
    #[comptime]
    count: usize,
    #[comptime]
    stride: u32,
}

impl<T: Element, const RANK: usize> Tiles<T, RANK> {
    /// Allocates `count` tiles, uninitialised.
    #[track_caller]
    pub fn new(layout: TileLayout<RANK>, count: impl Comptime<usize>) -> Self {
        let (count, shape) = (count.into_host(), T::shape());
        if !matches!(shape.bytes(), 1 | 2 | 4 | 8) {
            refuse(format!("TMA moves elements of 1, 2, 4 or 8 bytes, not {}", shape.bytes()));
        }
        if let Err(rule) = layout.validate(shape.bytes() as usize) {
            refuse(rule);
        }
        let align = layout.swizzle.alignment();
        let stride = (layout.elements() * shape.bytes() as usize).next_multiple_of(align);
        let elements = (stride / shape.bytes() as usize).saturating_mul(count);
        let (address, descriptor) = with(|builder| {
            let place = builder.allocate_shared(shape, elements, align as u32);
            let (address, layout) = (
                place.base,
                crate::abi::TileInfo { shape: layout.shape.to_vec(), swizzle: layout.swizzle },
            );
            builder.memory.tiles.push(Descriptor { place, layout });
            (address, builder.memory.tiles.len() - 1)
        });
        let first = Tile {
            address: Val::from_raw(address),
            descriptor: lit(descriptor),
            element: PhantomData,
        };
        Self { first, count: lit(count), stride: lit(stride as u32) }
    }

    /// The number of tiles.
    pub fn count(&self) -> Val<usize> {
        self.count
    }

    #[track_caller]
    fn locate<'a>(&self, index: Val<usize>) -> &'a mut Tile<T, RANK> {
        super::index::Bounds::check(index, self.count);
        let address =
            self.first.address.wrapping_add(index.cast::<Val<u32>>().wrapping_mul(self.stride));
        &mut keep(vec![Tile { address, ..self.first }])[0]
    }
}

impl<T: Element, const RANK: usize> Index<Val<usize>> for Tiles<T, RANK> {
    type Output = Tile<T, RANK>;

    #[track_caller]
    fn index(&self, index: Val<usize>) -> &Tile<T, RANK> {
        self.locate(index)
    }
}

impl<T: Element, const RANK: usize> IndexMut<Val<usize>> for Tiles<T, RANK> {
    #[track_caller]
    fn index_mut(&mut self, index: Val<usize>) -> &mut Tile<T, RANK> {
        self.locate(index)
    }
}

impl<T: Element, const RANK: usize> Tile<T, RANK> {
    /// Allocates a tile, uninitialised.
    #[track_caller]
    pub fn new(layout: TileLayout<RANK>) -> Self {
        Tiles::new(layout, 1usize).first
    }

    fn descriptor(&self) -> Descriptor {
        let index = self.descriptor.constant();
        let mut descriptor = with(|builder| builder.memory.tiles[index].clone());
        descriptor.place.base = self.address.raw();
        descriptor
    }

    pub(crate) fn place(&self) -> Place {
        self.descriptor().place
    }

    pub(crate) fn info(&self) -> crate::abi::TileInfo {
        self.descriptor().layout
    }

    /// The extent of each dimension, outermost first.
    pub fn shape(&self) -> Array<Val<usize>, RANK> {
        let shape = self.info().shape;
        Array(std::array::from_fn(|dimension| lit(shape[dimension])))
    }

    /// The bytes that one TMA copy of this tile moves, and so the count for `expect_tx`. Elements
    /// outside the tensor count too.
    pub fn size_in_bytes(&self) -> Val<usize> {
        self.storage().size_in_bytes()
    }

    fn storage<'a>(&self) -> &'a mut Slice<T> {
        let Descriptor { place, layout } = self.descriptor();
        Slice::handle(Some(Region {
            place,
            len: lit(layout.shape.iter().product::<usize>()).raw(),
        }))
    }

    /// The elements in the order of memory, which for a swizzled tile is not row-major.
    pub fn as_slice(&self) -> &Slice<T> {
        self.storage()
    }

    /// Like [`as_slice`](Self::as_slice), for writing.
    pub fn as_mut_slice(&mut self) -> &mut Slice<T> {
        self.storage()
    }

    #[track_caller]
    fn locate(&self, indices: Array<Val<usize>, RANK>) -> *mut T {
        let Descriptor { mut place, layout } = self.descriptor();
        let mut index = lit(0u32);
        for (dimension, (own, &extent)) in indices.0.iter().zip(&layout.shape).enumerate() {
            let template = format!(
                "index out of bounds: dimension {dimension} of the tile has extent {extent} but the index is {{}}"
            );
            own.lt(&lit(extent)).ensure(&template, &[own.raw()]);
            index = index.wrapping_mul(lit(extent as u32)).wrapping_add(own.cast());
        }
        let mut offset = index.wrapping_mul(lit(place.shape.bytes() as u32));
        if let Some(row) = layout.swizzle.row_bytes() {
            // The tile starts where the pattern does, so its offsets permute as addresses do.
            offset = offset ^ ((offset >> lit(3u32)) & lit(row as u32 - 16));
        }
        (place.base, place.align) =
            (self.address.wrapping_add(offset).raw(), place.shape.bytes() as u32);
        stand_in(place)
    }
}

impl<T: Element, const RANK: usize> Index<Array<Val<usize>, RANK>> for Tile<T, RANK> {
    type Output = T;

    #[track_caller]
    fn index(&self, indices: Array<Val<usize>, RANK>) -> &T {
        // SAFETY: it is a fresh cell.
        unsafe { &*self.locate(indices) }
    }
}

impl<T: Element, const RANK: usize> IndexMut<Array<Val<usize>, RANK>> for Tile<T, RANK> {
    #[track_caller]
    fn index_mut(&mut self, indices: Array<Val<usize>, RANK>) -> &mut T {
        // SAFETY: it is a fresh cell.
        unsafe { &mut *self.locate(indices) }
    }
}
