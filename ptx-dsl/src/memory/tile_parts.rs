//! Parts, transposes and chunks of a matrix in shared memory.

use super::Region;
use super::cells::keep;
use super::tile::{Descriptor, Tile};
use crate::stage::builder::refuse;
use crate::value::compare::PartialOrd;
use crate::{Array, Comptime, Element, Int, Number, Slice, Swizzle, TileLayout, Val, lit};

type Indices = Array<Val<usize>, 2>;

/// The indices, which are checked to be below the counts.
#[track_caller]
fn checked(indices: Indices, counts: [usize; 2], things: &str) -> [Val<u32>; 2] {
    for ((index, count), way) in indices.0.iter().zip(counts).zip(["down", "across"]) {
        let template = format!(
            "index out of bounds: the tile has {count} such {things} {way} but the index is {{}}"
        );
        index.lt(&lit(count)).ensure(&template, &[index.raw()]);
    }
    indices.0.map(Number::cast)
}

fn times(index: Val<u32>, bytes: usize) -> Val<u32> {
    index.wrapping_mul(lit(bytes as u32))
}

impl<T: Element> Tile<T, 2> {
    /// One of the equal parts of this shape into which the tile divides: `tile.part([64, 32], [1, 0])`
    /// has rows 64 to 127 and columns 0 to 31.
    ///
    /// The width of a swizzled tile's part is a multiple or a divisor of the swizzle's.
    #[track_caller]
    pub fn part(&self, shape: impl Comptime<[usize; 2]>, index: Indices) -> &Self {
        self.cut(shape.into_host(), index)
    }

    /// Like [`part`](Self::part), for writing.
    #[track_caller]
    pub fn part_mut(&mut self, shape: impl Comptime<[usize; 2]>, index: Indices) -> &mut Self {
        self.cut(shape.into_host(), index)
    }

    #[track_caller]
    fn cut<'a>(&self, mut shape: [usize; 2], index: Indices) -> &'a mut Self {
        let whole: [usize; 2] = self.shape().into_host();
        if !(0..2).all(|axis| whole[axis].is_multiple_of(shape[axis])) {
            refuse(format!("tile {whole:?} does not divide into parts of {shape:?}"));
        }
        let mut index = checked(index, [0, 1].map(|axis| whole[axis] / shape[axis]), "parts");
        let mut part = self.descriptor();
        if part.transposed {
            shape.reverse();
            index.reverse();
        }
        let is_whole_width = part.shape[1] == shape[1];
        part.shape = shape.to_vec();
        let ([row, column], pitch, width) = (index, part.pitch, part.width());
        let (down, zero) = (times(row, shape[0] * pitch), lit(0));
        let is_plain = part.swizzle == Swizzle::None;
        // Only whole periods of the swizzle move the address.
        let rows = if is_plain || shape[0].is_multiple_of(8) { [down, zero] } else { [zero, down] };
        let columns = if is_whole_width {
            [zero, zero]
        } else if is_plain {
            [times(column, width), zero]
        } else if width.is_multiple_of(pitch) {
            [times(column, width / pitch * part.panel_pitch), zero]
        } else if pitch.is_multiple_of(width) {
            let per_panel = lit((pitch / width) as u32);
            [times(column / per_panel, part.panel_pitch), times(column % per_panel, width)]
        } else {
            refuse(format!(
                "a part that is {width} bytes wide would straddle the swizzle of {pitch} bytes: \
                 make it a multiple or a divisor of that"
            ))
        };
        let address = self.address.wrapping_add(rows[0]).wrapping_add(columns[0]);
        let inner = self.inner.wrapping_add(rows[1]).wrapping_add(columns[1]);
        &mut keep(vec![Self::described(address, inner, part)])[0]
    }

    /// The same elements with rows and columns exchanged. Nothing moves.
    #[track_caller]
    pub fn transposed(&self) -> &Self {
        self.flip()
    }

    /// Like [`transposed`](Self::transposed), for writing.
    #[track_caller]
    pub fn transposed_mut(&mut self) -> &mut Self {
        self.flip()
    }

    fn flip<'a>(&self) -> &'a mut Self {
        let own = self.descriptor();
        let flipped = Descriptor { transposed: !own.transposed, ..own };
        &mut keep(vec![Self::described(self.address, self.inner, flipped)])[0]
    }

    /// The same matrix with leading dimensions of 1, which TMA can copy to a tensor of `RANK`
    /// dimensions. The map is for [`layout.with_rank()`](crate::TileLayout::with_rank).
    #[track_caller]
    pub fn with_rank<const RANK: usize>(&self) -> &Tile<T, RANK> {
        self.raise()
    }

    /// Like [`with_rank`](Self::with_rank), for writing.
    #[track_caller]
    pub fn with_rank_mut<const RANK: usize>(&mut self) -> &mut Tile<T, RANK> {
        self.raise()
    }

    #[track_caller]
    fn raise<'a, const RANK: usize>(&self) -> &'a mut Tile<T, RANK> {
        let own = self.descriptor();
        if own.transposed {
            refuse("a transposed tile cannot take more dimensions");
        }
        let shape = TileLayout::new([own.shape[0], own.shape[1]]).with_rank::<RANK>().shape;
        let raised = Descriptor { shape: shape.to_vec(), ..own };
        &mut keep(vec![Tile::described(self.address, self.inner, raised)])[0]
    }

    /// Whether the elements of a column are adjacent in memory, rather than those of a row. It is
    /// a comptime value.
    pub fn is_transposed(&self) -> Val<bool> {
        lit(self.descriptor().transposed)
    }

    /// One of the runs of `len` elements into which a row divides. They have a power of two of
    /// bytes, at most 16, so they are adjacent and aligned in any swizzle.
    #[track_caller]
    pub fn chunk(&self, len: impl Comptime<usize>, row_and_chunk: Indices) -> &Slice<T> {
        self.locate_chunk(len.into_host(), row_and_chunk)
    }

    /// Like [`chunk`](Self::chunk), for writing.
    #[track_caller]
    pub fn chunk_mut(
        &mut self,
        len: impl Comptime<usize>,
        row_and_chunk: Indices,
    ) -> &mut Slice<T> {
        self.locate_chunk(len.into_host(), row_and_chunk)
    }

    #[track_caller]
    fn locate_chunk<'a>(&self, len: usize, index: Indices) -> &'a mut Slice<T> {
        let descriptor = self.descriptor();
        let bytes = len.saturating_mul(descriptor.element_bytes());
        let (width, pitch) = (descriptor.width(), descriptor.pitch);
        if descriptor.transposed {
            refuse("the rows of a transposed tile are not adjacent in memory, so it has no chunks");
        } else if !16usize.is_multiple_of(bytes) {
            refuse(format!("a chunk has 1, 2, 4, 8 or 16 bytes, not {bytes}"));
        } else if !width.is_multiple_of(bytes) || !pitch.is_multiple_of(bytes) {
            refuse(format!(
                "this needs a tile whose rows and padding are multiples of {bytes} bytes, but its \
                 rows have {width} bytes and start every {pitch}"
            ));
        }
        let [row, chunk] = checked(index, [descriptor.shape[0], width / bytes], "chunks");
        let place = self.place_at(row, times(chunk, bytes), bytes);
        Slice::handle(Some(Region { place, len: lit(len).raw() }))
    }
}
