//! Tiles in shared memory, laid out as TMA and the tensor cores read them.

use super::cells::{keep, stand_in};
use super::{Place, Region};
use crate::stage::builder::{refuse, with};
use crate::value::compare::PartialOrd;
use crate::{Array, Comptime, Element, Int, Number, Slice, Swizzle, TileLayout, Val, device, lit};
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

/// What is known of a tile while the kernel is built.
#[derive(Clone, PartialEq)]
pub(crate) struct Descriptor {
    /// The first element of the first tile of the allocation.
    pub place: Place,
    /// In the order of memory, even if it is transposed.
    pub shape: Vec<usize>,
    pub swizzle: Swizzle,
    /// The bytes from a row to the next, which for a swizzled tile is the width of a panel.
    pub pitch: usize,
    /// The bytes from a panel to the next.
    pub panel_pitch: usize,
    pub transposed: bool,
}

impl Descriptor {
    pub fn element_bytes(&self) -> usize {
        self.place.shape.bytes() as usize
    }

    /// The bytes of one row's elements.
    pub fn width(&self) -> usize {
        self.shape[self.shape.len() - 1] * self.element_bytes()
    }

    fn rows(&self) -> usize {
        self.shape[..self.shape.len() - 1].iter().product()
    }
}

/// A box of elements in shared memory, indexed as `tile[[row, column]]` whatever its layout.
///
/// It is aligned as its layout requires. It is a handle: copies refer to the same memory.
#[device]
#[derive(Clone, Copy)]
pub struct Tile<T, const RANK: usize> {
    /// For a swizzled tile, a start of the pattern.
    pub(crate) address: u32,
    /// How far past `address` the first element would be without the swizzle.
    pub(crate) inner: u32,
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
    pub fn new(count: impl Comptime<usize>, layout: TileLayout<RANK>) -> Self {
        let (count, shape) = (count.into_host(), T::shape());
        let size = shape.bytes() as usize;
        if !matches!(size, 1 | 2 | 4 | 8) {
            refuse(format!("a tile has elements of 1, 2, 4 or 8 bytes, not {size}"));
        }
        if let Err(rule) = layout.check_storage(size) {
            refuse(rule);
        }
        let columns = layout.shape[RANK - 1];
        let (rows, row) = (layout.elements() / columns, (columns + layout.padding) * size);
        let align = layout.swizzle.alignment();
        let stride = (rows * row).next_multiple_of(align);
        let elements = (stride / size).saturating_mul(count);
        let place = with(|builder| builder.allocate_shared(shape, elements, align as u32));
        let pitch = layout.swizzle.row_bytes().unwrap_or(row);
        let address = Val::from_raw(place.base);
        let descriptor = Descriptor {
            place,
            shape: layout.shape.to_vec(),
            swizzle: layout.swizzle,
            pitch,
            panel_pitch: rows * pitch,
            transposed: false,
        };
        let first = Tile::described(address, lit(0), descriptor);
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
        Tiles::new(1usize, layout).first
    }

    pub(super) fn described(address: Val<u32>, inner: Val<u32>, descriptor: Descriptor) -> Self {
        let index = with(|builder| {
            let known = &mut builder.memory.tiles;
            known.iter().position(|other| *other == descriptor).unwrap_or_else(|| {
                known.push(descriptor);
                known.len() - 1
            })
        });
        Self { address, inner, descriptor: lit(index), element: PhantomData }
    }

    pub(crate) fn descriptor(&self) -> Descriptor {
        let index = self.descriptor.constant();
        with(|builder| builder.memory.tiles[index].clone())
    }

    /// The start of a tile that [`info`](Self::info) accepts.
    pub(crate) fn place(&self) -> Place {
        Place { base: self.address.raw(), ..self.descriptor().place }
    }

    /// The layout of the tensor map that can copy it.
    #[track_caller]
    pub(crate) fn info(&self) -> crate::abi::TileInfo {
        let descriptor = self.descriptor();
        let Descriptor { ref shape, swizzle, pitch, panel_pitch, transposed, .. } = descriptor;
        let (width, size) = (descriptor.width(), descriptor.element_bytes());
        let own_pitch = descriptor.rows() * pitch;
        let is_aligned = own_pitch == panel_pitch || own_pitch.is_multiple_of(swizzle.alignment());
        if transposed || !width.is_multiple_of(pitch) || !is_aligned {
            refuse(format!(
                "TMA cannot move tile {shape:?}: it must be neither padded nor transposed, and a \
                 part must have whole rows or panels, and a multiple of {} bytes in each panel",
                swizzle.alignment()
            ));
        }
        let layout = TileLayout::<RANK>::new(std::array::from_fn(|dimension| shape[dimension]));
        layout.swizzled(swizzle).validate(size).unwrap_or_else(|rule| refuse(rule));
        crate::abi::TileInfo { shape: shape.clone(), swizzle }
    }

    /// The address and the first column of each panel.
    pub(crate) fn panels(&self) -> Vec<(Val<u32>, usize)> {
        let descriptor = self.descriptor();
        let Descriptor { pitch, panel_pitch, .. } = descriptor;
        let panel = |index: usize| {
            let address = self.address.wrapping_add(lit((index * panel_pitch) as u32));
            (address, index * pitch / descriptor.element_bytes())
        };
        (0..descriptor.width().div_ceil(pitch)).map(panel).collect()
    }

    /// The extent of each dimension, outermost first.
    pub fn shape(&self) -> Array<Val<usize>, RANK> {
        let Descriptor { mut shape, transposed, .. } = self.descriptor();
        if transposed {
            shape.reverse();
        }
        Array(std::array::from_fn(|dimension| lit(shape[dimension])))
    }

    /// The bytes that a TMA copy of this tile moves, and so the count for `expect_tx`. Elements
    /// outside the tensor count too.
    pub fn size_in_bytes(&self) -> Val<usize> {
        let descriptor = self.descriptor();
        lit(descriptor.rows() * descriptor.width())
    }

    #[track_caller]
    fn storage<'a>(&self) -> &'a mut Slice<T> {
        let descriptor = self.descriptor();
        let (rows, width) = (descriptor.rows(), descriptor.width());
        let Descriptor { swizzle, pitch, panel_pitch, .. } = descriptor;
        let is_dense = width == pitch && (rows * pitch).is_multiple_of(swizzle.alignment());
        if !is_dense && (rows * pitch != panel_pitch || !width.is_multiple_of(pitch)) {
            refuse("this tile has gaps in memory, so it is no slice: index it, or take a `chunk`");
        }
        let len = lit(rows * width / descriptor.element_bytes()).raw();
        Slice::handle(Some(Region { place: self.place(), len }))
    }

    /// The elements in the order of memory, which for a swizzled tile is not row-major. The tile
    /// must have no gaps, as padding and most parts do.
    #[track_caller]
    pub fn as_slice(&self) -> &Slice<T> {
        self.storage()
    }

    /// Like [`as_slice`](Self::as_slice), for writing.
    #[track_caller]
    pub fn as_mut_slice(&mut self) -> &mut Slice<T> {
        self.storage()
    }

    /// Where a row has this many bytes before it, which are a multiple of `align`.
    pub(super) fn place_at(&self, row: Val<u32>, byte: Val<u32>, align: usize) -> Place {
        let descriptor = self.descriptor();
        let (pitch, panel_pitch) = (descriptor.pitch as u32, descriptor.panel_pitch as u32);
        let (mut start, mut byte) = (self.address, byte);
        if descriptor.width() > descriptor.pitch {
            start = start.wrapping_add((byte / lit(pitch)).wrapping_mul(lit(panel_pitch)));
            byte %= lit(pitch);
        }
        let mut offset = row.wrapping_mul(lit(pitch)).wrapping_add(byte);
        if descriptor.swizzle != Swizzle::None {
            // A part's first column has no bit in common with `byte`. If it goes in last, parts that
            // are side by side share all the rest.
            let inner = with(|builder| builder.as_constant(self.inner.raw()));
            let column = lit(inner.map_or(0, |inner| inner as u32 % pitch));
            offset = offset.wrapping_add(self.inner.wrapping_sub(column));
            // The pattern starts at `start`, so offsets from there permute as addresses do.
            offset = offset ^ ((offset >> lit(3u32)) & lit(pitch - 16)) ^ column;
        }
        Place { base: start.wrapping_add(offset).raw(), align: align as u32, ..descriptor.place }
    }

    #[track_caller]
    fn locate(&self, indices: Array<Val<usize>, RANK>) -> *mut T {
        for (dimension, (own, extent)) in indices.0.iter().zip(self.shape().0).enumerate() {
            let template = format!(
                "index out of bounds: dimension {dimension} of the tile has extent {extent:?} but the index is {{}}"
            );
            own.lt(&extent).ensure(&template, &[own.raw()]);
        }
        let (descriptor, mut indices) =
            (self.descriptor(), indices.0.map(Number::cast::<Val<u32>>));
        if descriptor.transposed {
            indices.reverse();
        }
        let outer = indices[..RANK - 1].iter().zip(&descriptor.shape);
        let row = outer.fold(lit(0u32), |row, (&own, &extent)| {
            row.wrapping_mul(lit(extent as u32)).wrapping_add(own)
        });
        let size = descriptor.element_bytes();
        stand_in(self.place_at(row, indices[RANK - 1].wrapping_mul(lit(size as u32)), size))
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
