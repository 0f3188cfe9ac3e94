//! Products of tiles with `wgmma`, whose sums are out of reach while it runs.

use super::{LeftFactor, RegisterTile, WarpgroupTile, rules, spread};
use crate::wgmma::{self, Accumulator, Mode};
use crate::{Factor, Registers, Sum, Tile, TileElement, device};

/// A [`WarpgroupTile`] that tensor cores are adding products to (sm_90a).
///
/// It has no elements to read and cannot be copied; [`finish`](Self::finish) gives the tile back.
/// Meanwhile the threads are free to do other work.
#[device]
#[must_use = "only `finish` gives the sums"]
pub struct InFlight<D: TileElement> {
    sums: Accumulator<D>,
}

#[device]
impl<D: Sum> RegisterTile<D, 4> {
    /// Hands the tile to the tensor cores, as the start of a sum. It has at most 256 columns.
    pub fn in_flight(self) -> InFlight<D> {
        let (per_row, run) = (self.words_per_row(), 2 / D::PER_WORD);
        let words = Registers::from_fn(self.words.len(), |at| {
            let index = at % (2 * per_row);
            self.words[at - index + spread::in_fragment(index, 2, run, per_row)]
        });
        InFlight { sums: Accumulator::new(self.shape(), words.as_slice()) }
    }
}

#[device]
impl<D: Sum> InFlight<D> {
    /// Starts `a * b`, with no sums to clear first. See [`add_product`](Self::add_product).
    /// PTX: `wgmma.fence`, each `wgmma.mma_async`, and `wgmma.commit_group`.
    pub fn product<A: LeftFactor<4>, B: Factor>(a: A, b: &Tile<B, 2>) -> Self {
        let mut sums = Accumulator::unset([a.extents()[0], b.shape()[1]]);
        a.start(b, &mut sums, false);
        Self { sums }
    }

    /// Starts adding `a * b`, of shapes `[M, K]` and `[K, N]`, where K is a multiple of 32 bytes.
    /// Shared tiles are swizzled, and must not change until a wait covers this product.
    ///
    /// With `a` in registers, it first waits for the products of a loop's earlier round, which read
    /// those registers. PTX: `wgmma.fence`, each `wgmma.mma_async`, and `wgmma.commit_group`.
    pub fn add_product<A: LeftFactor<4>, B: Factor>(&mut self, a: A, b: &Tile<B, 2>) {
        a.start(b, &mut self.sums, true);
    }

    /// Like [`add_product`](Self::add_product), but drops the sums so far. Unlike with
    /// [`product`](Self::product), all other uses of their registers then come first.
    /// PTX: `wgmma.fence`, each `wgmma.mma_async`, and `wgmma.commit_group`.
    pub fn set_product<A: LeftFactor<4>, B: Factor>(&mut self, a: A, b: &Tile<B, 2>) {
        a.start(b, &mut self.sums, false);
    }

    /// Waits for all of its products but the latest. Their tiles may then change.
    /// PTX: `wgmma.wait_group`.
    pub fn wait_for_earlier(&mut self) {
        self.sums.wait(1);
    }

    /// Waits for all of its products. Their tiles may then change. PTX: `wgmma.wait_group`.
    pub fn wait_for_all(&mut self) {
        self.sums.wait(0);
    }

    /// Waits for all of its products, and gives the sums. Products that were started later, into
    /// another tile, stay in flight. PTX: `wgmma.wait_group`.
    pub fn finish(self) -> WarpgroupTile<D> {
        let shape = self.sums.shape();
        let (per_row, run) = (shape[1] / (4 * D::PER_WORD), 2 / D::PER_WORD);
        let sums = self.sums.finish();
        let words = Registers::from_fn(sums.len(), |at| {
            let word = at % (2 * per_row);
            sums[at - word + spread::from_fragment(word, 2, run, per_row)]
        });
        RegisterTile::from_words(shape, words)
    }
}

/// Checks the shapes, and gives the K of one instruction.
#[device]
fn depth<B: Factor, D: Sum>(a: [usize; 2], b: &Tile<B, 2>, sums: &Accumulator<D>) -> usize {
    let (shapes, depth) = ((sums.shape(), b.shape()), 32 / size_of::<B>());
    host!(rules::product(shapes.0, a, shapes.1, depth.constant()));
    depth
}

#[device]
pub(super) fn from_shared<A: Factor, B: Factor, D: Sum>(
    a: &Tile<A, 2>,
    b: &Tile<B, 2>,
    sums: &mut Accumulator<D>,
    accumulate: bool,
) {
    let depth = depth(a.shape(), b, &*sums);
    multiply_all(|block, step| a.part([64, depth], [block, step]), b, depth, sums, accumulate);
}

#[device]
pub(super) fn from_registers<A: Factor, B: Factor, D: Sum, const WARPS: usize>(
    a: &RegisterTile<A, WARPS>,
    b: &Tile<B, 2>,
    sums: &mut Accumulator<D>,
    accumulate: bool,
) {
    let (depth, per_row) = (depth(a.shape(), b, &*sums), a.words_per_row());
    let words = Registers::from_fn(a.words.len(), |at| {
        let index = at % (2 * per_row);
        a.words[at - index + spread::in_fragment(index, 2, 1, per_row)]
    });
    let reserved = sums.reserve::<A>(words.as_slice());
    let steps = a.columns / depth;
    multiply_all(|block, step| reserved.fragment(block * steps + step), b, depth, sums, accumulate);
}

/// One group, in which `a` gives the left factor for each block of 64 rows and each step of K.
#[device]
fn multiply_all<A: wgmma::Operand, B: Factor, D: Sum>(
    a: impl Fn(usize, usize) -> A,
    b: &Tile<B, 2>,
    depth: usize,
    sums: &mut Accumulator<D>,
    accumulate: bool,
) {
    let [rows, columns] = sums.shape();
    wgmma::fence();
    #[unroll]
    for step in 0..b.shape()[0] / depth {
        #[unroll]
        for block in 0..rows / 64 {
            let right = b.part([depth, columns], [step, 0]);
            sums.multiply(block, a(block, step), right, accumulate || step > 0, Mode::Add);
        }
    }
    wgmma::commit_group();
}
