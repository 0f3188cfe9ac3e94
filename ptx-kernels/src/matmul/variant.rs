//! All that a kernel is compiled for, and the layouts of its tiles, which the host's maps share.

use super::tiling::{BAND, Form, MatmulMethod, STRIPS, Tiling};
use ptx_dsl::{Swizzle, Target, TileLayout};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    pub target: Target,
    pub form: Form,
    pub tiling: Tiling,
    /// Whether TMA is the only way to write the result. That saves a quarter of the time to compile.
    pub needs_store_map: bool,
}

impl Variant {
    /// The elements of K in a stage.
    pub fn depth(self) -> usize {
        self.tiling.depth_bytes(self.target) / self.form.input_bytes
    }

    /// The turns that copies and products take in a stage of the `mma.sync` kernel: one for each
    /// instruction's K.
    pub fn turns(self) -> usize {
        self.tiling.depth_bytes(self.target) / 32
    }

    pub fn stages(self) -> usize {
        self.tiling.stages(self.target, self.form)
    }

    /// A warp of dot products shares its factors in L1, and so has a lower [`BAND`].
    pub fn band(self) -> usize {
        if self.tiling.method == MatmulMethod::Dots { 4 } else { BAND }
    }

    /// By how many steps the first warpgroup ends a tile before the second. So each writes its result
    /// while the other has the tensor cores. With 8-bit floats they take turns anyway.
    pub fn lead(self) -> usize {
        let is_staggered =
            self.workers() == 2 && self.tiling.split == 1 && self.form.input_bytes > 1;
        if is_staggered { 3.min(self.stages() - 1) } else { 0 }
    }

    /// How many right factors there are.
    pub fn halves(self) -> usize {
        1 + usize::from(self.form.is_paired)
    }

    pub fn width(self) -> usize {
        self.tiling.width(self.form)
    }

    pub fn workers(self) -> usize {
        self.tiling.workers(self.form)
    }

    pub fn own_shape(self) -> [usize; 2] {
        self.tiling.own_shape(self.form)
    }

    fn factor(self, side: usize, is_transposed: bool) -> TileLayout<2> {
        let shape = if is_transposed { [self.depth(), side] } else { [side, self.depth()] };
        TileLayout::new(shape).swizzled(Swizzle::widest(shape[1] * self.form.input_bytes))
    }

    /// A stage's left factor, as it is stored.
    pub fn a(self) -> TileLayout<2> {
        self.factor(self.tiling.rows, self.form.a_is_transposed)
    }

    /// Its right factor, or both of a pair side by side.
    pub fn b(self) -> TileLayout<2> {
        self.factor(self.tiling.columns, self.form.b_is_transposed)
    }

    /// What a stage has of one right factor.
    pub fn b_half(self) -> TileLayout<2> {
        self.factor(self.width(), self.form.b_is_transposed)
    }

    /// What one block loads of that for its cluster.
    pub fn b_share(self) -> TileLayout<2> {
        let half @ TileLayout { shape: [rows, columns], .. } = self.b_half();
        half.part([rows / self.tiling.sharing, columns])
    }

    pub fn has_strips(self) -> [bool; 2] {
        self.tiling.has_strips(self.form)
    }

    /// What is loaded at once of a factor that is lower than its tile.
    pub fn strip(self, factor: TileLayout<2>) -> TileLayout<2> {
        factor.part([factor.shape[0] / STRIPS, self.depth()])
    }

    /// The pieces that a worker's share of the result has side by side, and in all.
    pub fn pieces_across(self) -> usize {
        self.own_shape()[1] / self.halves() / self.tiling.split / self.piece().shape[1]
    }

    pub fn piece_count(self) -> usize {
        self.own_shape()[0] / self.piece().shape[0] * self.pieces_across()
    }

    pub fn piece(self) -> TileLayout<2> {
        let shape = self.tiling.piece(self.form);
        TileLayout::new(shape).swizzled(Swizzle::widest(shape[1] * self.form.output_bytes))
    }
}
