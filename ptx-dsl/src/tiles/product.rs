//! Products of tiles with `mma.sync`, and the factors that both tensor-core paths take.

use super::{RegisterTile, WarpTile, rules, spread};
use crate::{Factor, Registers, Sum, Tile, TileElement, device, mma};

/// The A of a product: a [`RegisterTile`] of the same warps as the sums, or a `&Tile`.
#[device]
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the left factor of this product",
    note = "it is a `&Tile`, or a register tile of the same warps as the sums, of a type that tensor cores multiply"
)]
pub trait LeftFactor<const WARPS: usize>: Copy {
    /// The type of its elements.
    type Element: Factor;

    #[doc(hidden)]
    fn extents(&self) -> [usize; 2];

    /// The `step`-th `depth` columns.
    #[doc(hidden)]
    fn columns(&self, depth: usize, step: usize) -> RegisterTile<Self::Element, WARPS>;

    /// Starts a warpgroup's `sums += self * b`, or `sums = ..`, as one group.
    #[doc(hidden)]
    fn start<B: Factor, D: Sum>(
        &self,
        b: &Tile<B, 2>,
        sums: &mut crate::wgmma::Accumulator<D>,
        accumulate: bool,
    );
}

/// The B of a product with `mma.sync`: a `&Tile`, or a [`TransposedTile`].
#[device]
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the right factor of this product",
    note = "it is a `&Tile` or a `TransposedTile`, of a type that tensor cores multiply"
)]
pub trait RightFactor: Copy {
    /// The type of its elements.
    type Element: Factor;

    #[doc(hidden)]
    fn extents(&self) -> [usize; 2];

    /// The transpose of the `step`-th `depth` rows.
    #[doc(hidden)]
    fn rows(&self, depth: usize, step: usize) -> WarpTile<Self::Element>;
}

/// A matrix in the registers of one warp, spread as a right factor is: like its transpose.
#[device]
#[derive(Clone, Copy)]
#[must_use = "this gives a new value, and changes none in place"]
pub struct TransposedTile<T: TileElement> {
    transpose: WarpTile<T>,
}

#[device]
impl<T: TileElement> TransposedTile<T> {
    /// The elements of a shared tile of shape `[K, N]`. PTX: `ldmatrix` where the type allows it.
    pub fn load(tile: &Tile<T, 2>) -> Self {
        WarpTile::load_in_order(tile.transposed(), false).transposed()
    }

    /// Its transpose. Nothing moves.
    pub fn transposed(&self) -> WarpTile<T> {
        self.transpose
    }

    /// The same matrix of 16-bit elements as an ordinary tile. PTX: `movmatrix`.
    pub fn to_warp_tile(&self) -> WarpTile<T> {
        let (words, [columns, rows]) = (self.transpose.words, self.transpose.shape());
        let (down, across) = (rows / 8, columns / 8);
        let word = |at: usize| mma::transpose_matrix::<T>(words[at % across * down + at / across]);
        WarpTile::from_words([rows, columns], Registers::from_fn(words.len(), word))
    }
}

#[device]
impl<T: TileElement> RegisterTile<T, 1> {
    /// Its transpose, which can be a right factor. Nothing moves.
    pub fn transposed(&self) -> TransposedTile<T> {
        TransposedTile { transpose: *self }
    }
}

#[device]
#[diagnostic::do_not_recommend]
impl<T: Factor, const WARPS: usize> LeftFactor<WARPS> for RegisterTile<T, WARPS> {
    type Element = T;

    fn extents(&self) -> [usize; 2] {
        self.shape()
    }

    fn columns(&self, depth: usize, step: usize) -> Self {
        self.part([self.rows, depth], [0, step])
    }

    fn start<B: Factor, D: Sum>(
        &self,
        b: &Tile<B, 2>,
        sums: &mut crate::wgmma::Accumulator<D>,
        accumulate: bool,
    ) {
        super::in_flight::from_registers(self, b, sums, accumulate);
    }
}

#[device]
#[diagnostic::do_not_recommend]
impl<T: Factor, const WARPS: usize> LeftFactor<WARPS> for &Tile<T, 2> {
    type Element = T;

    fn extents(&self) -> [usize; 2] {
        self.shape()
    }

    fn columns(&self, depth: usize, step: usize) -> RegisterTile<T, WARPS> {
        RegisterTile::load(self.part([self.shape()[0], depth], [0, step]))
    }

    fn start<B: Factor, D: Sum>(
        &self,
        b: &Tile<B, 2>,
        sums: &mut crate::wgmma::Accumulator<D>,
        accumulate: bool,
    ) {
        super::in_flight::from_shared(self, b, sums, accumulate);
    }
}

#[device]
#[diagnostic::do_not_recommend]
impl<T: Factor> RightFactor for TransposedTile<T> {
    type Element = T;

    fn extents(&self) -> [usize; 2] {
        [self.transpose.columns, self.transpose.rows]
    }

    fn rows(&self, depth: usize, step: usize) -> WarpTile<T> {
        self.transpose.columns(depth, step)
    }
}

#[device]
#[diagnostic::do_not_recommend]
impl<T: Factor> RightFactor for &Tile<T, 2> {
    type Element = T;

    fn extents(&self) -> [usize; 2] {
        self.shape()
    }

    fn rows(&self, depth: usize, step: usize) -> WarpTile<T> {
        TransposedTile::load(self.part([depth, self.shape()[1]], [step, 0])).transposed()
    }
}

#[device]
impl<D: Sum, const WARPS: usize> RegisterTile<D, WARPS> {
    /// Adds `a * b`, of shapes `[M, K]` and `[K, N]`. K is a multiple of 32 bytes, or of 8 for
    /// `f64`, and M of 16. The order of the sums is unspecified, but always the same. PTX: `mma.sync`.
    pub fn add_product<A: LeftFactor<WARPS>, B: RightFactor>(&mut self, a: A, b: B) {
        let shapes = (self.shape(), a.extents(), b.extents());
        #[comptime]
        let depth = 4 * A::Element::RUN * if A::Element::FACTOR.bytes() == 8 { 1 } else { 2 };
        host!(rules::product(shapes.0, shapes.1, shapes.2, depth));
        #[unroll]
        for step in 0..shapes.1[1] / depth {
            let (left, right) = (a.columns(depth, step), b.rows(depth, step));
            if size_of::<D>() == 8 {
                // Every target has `f64` in m8n8k4, whose fragments are single words.
                self.add_fragments(left, right, [1, 1], 0);
                self.add_fragments(left, right, [1, 1], 1);
            } else {
                host!(rules::bands(shapes.0));
                self.add_fragments(left, right, [2, 2], 0);
            }
        }
    }

    /// One instruction for each 8 columns and each `size[0]` of this thread's rows. It takes
    /// `size[1]` words from a row of each factor, from word `first` on.
    fn add_fragments<A: Factor, B: Factor>(
        &mut self,
        a: RegisterTile<A, WARPS>,
        b: WarpTile<B>,
        size: [usize; 2],
        first: usize,
    ) {
        let ([rows, depth], own) = (size, self.words);
        let (per_row, run, across) = (self.words_per_row(), 2 / D::PER_WORD, self.columns / 8);
        let sums = Registers::from_fn(self.own_rows() / rows * across, |at| {
            let (row, column) = (at / across * rows, at % across);
            let left = Registers::from_fn(rows * depth, |index| {
                a.words[2 * row + first + spread::in_fragment(index, rows, 1, 2)]
            });
            let right = &b.words[2 * column + first..][..depth];
            let old = Registers::from_fn(rows * run, |index| {
                own[row * per_row + column * run + spread::in_fragment(index, rows, run, per_row)]
            });
            let new = mma::multiply::<A, B, D>(left.as_slice(), right, old.as_slice(), false);
            [new[0], new[1], new[2 % new.len()], new[3 % new.len()]]
        });
        self.words = Registers::from_fn(own.len(), |at| {
            let (row, column) = (at / per_row, at % per_row);
            sums[row / rows * across + column / run][row % rows * run + column % run]
        });
    }
}
