//! A matrix in the registers of some warps, and what is done to it element by element.

use super::{rules, spread};
use crate::__private::{Cast, cast};
use crate::value::cast::CastTarget;
use crate::{Registers, TileElement, device};

/// A matrix that is spread over the registers of a warp or a warpgroup, as tensor cores want it.
///
/// It is a value, like an array. All threads that share it make each call together. Its shape is a
/// comptime value: the rows are a multiple of 8 for a warp and of 64 for a warpgroup; the columns
/// are a multiple of 8, or of 16 for 8-bit elements.
#[device]
#[derive(Clone, Copy)]
#[must_use = "this gives a new tile, and changes none in place"]
pub struct RegisterTile<T: TileElement, const WARPS: usize> {
    pub(super) words: Registers<T::Word>,
    #[comptime]
    pub(super) rows: usize,
    #[comptime]
    pub(super) columns: usize,
}

/// A register tile of one warp.
pub type WarpTile<T> = RegisterTile<T, 1>;

/// A register tile of a warpgroup, which `wgmma` can multiply and sum in.
pub type WarpgroupTile<T> = RegisterTile<T, 4>;

#[device]
impl<T: TileElement, const WARPS: usize> RegisterTile<T, WARPS> {
    /// A tile of zeros.
    pub fn zeros(#[comptime] shape: [usize; 2]) -> Self {
        Self::splat(shape, T::default())
    }

    /// A tile with one value everywhere.
    pub fn splat(#[comptime] shape: [usize; 2], value: T) -> Self {
        let count = host!(rules::shape(shape, WARPS, T::RUN));
        Self::from_elements(shape, Registers::from_fn(count, |_| value))
    }

    /// The tile that has `f([row, column])` at each position.
    pub fn from_fn(#[comptime] shape: [usize; 2], f: impl Fn([usize; 2]) -> T) -> Self {
        Self::zeros(shape).map_indexed(|position, _| f(position))
    }

    /// The tile of which this thread holds these [`words`](Self::words).
    pub fn from_words(#[comptime] shape: [usize; 2], words: Registers<T::Word>) -> Self {
        let given = words.len();
        #[comptime]
        let needed = rules::shape(shape, WARPS, T::RUN) / T::PER_WORD;
        host!(rules::same("the registers given and needed", [given.constant()], [needed]));
        Self { words, rows: host!(shape[0]), columns: host!(shape[1]) }
    }

    pub(super) fn from_elements(#[comptime] shape: [usize; 2], elements: Registers<T>) -> Self {
        Self::from_words(shape, T::pack(elements.as_slice()))
    }

    /// Its rows and columns, which are comptime values.
    pub fn shape(&self) -> [usize; 2] {
        [self.rows, self.columns]
    }

    /// This thread's registers, which hold its [`elements`](Self::elements) in order.
    pub fn words(&self) -> Registers<T::Word> {
        self.words
    }

    /// This thread's elements, row by row. It has a quarter of the columns of each of its rows.
    pub fn elements(&self) -> Registers<T> {
        T::unpack(self.words.as_slice())
    }

    /// The row and column of one of this thread's [`elements`](Self::elements).
    pub fn position(&self, element: usize) -> [usize; 2] {
        let per_row = self.columns / 4;
        [spread::row::<WARPS>(element / per_row), spread::column(element % per_row, T::RUN)]
    }

    pub(super) fn own_rows(&self) -> usize {
        self.rows / (8 * WARPS)
    }

    pub(super) fn words_per_row(&self) -> usize {
        self.columns / (4 * T::PER_WORD)
    }

    /// The tile of these elements, which are at the positions of this one's.
    pub(super) fn like<U: TileElement>(&self, elements: Registers<U>) -> RegisterTile<U, WARPS> {
        let shape = self.shape();
        host!(rules::shape(shape, WARPS, U::RUN));
        RegisterTile::from_elements(shape, spread::regroup(elements, T::RUN, U::RUN))
    }

    /// What `f` makes of each element. Changing to or from an 8-bit type or `Tf32` costs shuffles.
    pub fn map<U: TileElement>(&self, f: impl Fn(T) -> U) -> RegisterTile<U, WARPS> {
        let elements = self.elements();
        self.like(Registers::from_fn(elements.len(), |index| f(elements[index])))
    }

    /// What `f([row, column], element)` makes of each element.
    pub fn map_indexed<U: TileElement>(
        &self,
        f: impl Fn([usize; 2], T) -> U,
    ) -> RegisterTile<U, WARPS> {
        let elements = self.elements();
        let mapped = Registers::from_fn(elements.len(), |at| f(self.position(at), elements[at]));
        self.like(mapped)
    }

    /// What `f` makes of the two elements at each position.
    pub fn zip<U: TileElement, V: TileElement>(
        &self,
        other: RegisterTile<U, WARPS>,
        f: impl Fn(T, U) -> V,
    ) -> RegisterTile<V, WARPS> {
        let shapes = (self.shape(), other.shape());
        host!(rules::same("the shapes of the tiles", shapes.0, shapes.1));
        let (own, others) = (self.elements(), spread::regroup(other.elements(), U::RUN, T::RUN));
        self.like(Registers::from_fn(own.len(), |index| f(own[index], others[index])))
    }

    /// Each element `as U`. Sums that are cast to `f16` or `bf16` stay in their threads, and are
    /// the left factor of a next product as they are.
    /// PTX: `cvt`, and `shfl.sync.idx` to or from 8 bits or `Tf32`.
    pub fn cast<U: TileElement + CastTarget>(&self) -> RegisterTile<U, WARPS>
    where
        T: Cast,
    {
        self.map(|element| cast::<U>(element))
    }

    /// Calls `f([row, column], element)` in the thread that holds each element.
    pub fn for_each(&self, mut f: impl FnMut([usize; 2], T)) {
        let elements = self.elements();
        #[unroll]
        for index in 0..elements.len() {
            f(self.position(index), elements[index]);
        }
    }

    /// One of the equal parts of this shape into which the tile divides. Nothing moves.
    pub fn part(&self, #[comptime] shape: [usize; 2], #[comptime] index: [usize; 2]) -> Self {
        let whole = self.shape();
        let count = host!(rules::shape(shape, WARPS, T::RUN) / T::PER_WORD);
        host!(rules::part(whole, shape, index));
        let (rows, per_row) = (host!(shape[0] / (8 * WARPS)), host!(shape[1] / (4 * T::PER_WORD)));
        let first = host!(index[0]) * rows * self.words_per_row() + host!(index[1]) * per_row;
        let word =
            |at: usize| self.words[first + at / per_row * self.words_per_row() + at % per_row];
        Self::from_words(shape, Registers::from_fn(count, word))
    }
}
