//! The softmax of rows whose scores arrive a tile at a time.

use ptx_dsl::prelude::*;

/// A row's base moves only when a score exceeds it by this many powers of two. So after the first
/// few tiles the sums hardly ever need scaling, and weights still fit an `f16`.
const HEADROOM: f32 = 8.0;

/// A row's weights are `2^(score * scale - base)`.
#[device]
#[derive(Clone, Copy)]
pub struct Softmax<const WARPS: usize> {
    /// Never negative infinity, whose distance from a masked score is NaN.
    base: PerRow<f32, WARPS>,
    /// The weights so far, in eight sums for each row, so that none crosses lanes before the end.
    totals: RegisterTile<f32, WARPS>,
    /// What the latest tile made of the earlier weights.
    decay: PerRow<f32, WARPS>,
    /// Whether that is other than 1 for any row of the warp.
    has_moved: bool,
}

#[device]
impl<const WARPS: usize> Softmax<WARPS> {
    pub fn new(#[comptime] rows: usize) -> Self {
        let (base, decay) = (PerRow::splat(rows, f32::MIN), PerRow::splat(rows, 1.0));
        Self { base, totals: RegisterTile::zeros([rows, 8]), decay, has_moved: false }
    }

    /// The weights of the next scores. `scale` is positive, and includes the factor log₂ e.
    pub fn weigh(
        &mut self,
        scores: RegisterTile<f32, WARPS>,
        scale: f32,
    ) -> RegisterTile<f32, WARPS> {
        self.has_moved = false;
        if self.may_outgrow(scores, scale) {
            let peaks = scores.reduce_rows(|a, b| a.max(b)).map(|peak| peak * scale);
            let base =
                self.base.zip(peaks, |old, new| if new > old + HEADROOM { new } else { old });
            self.decay = self.base.zip(base, |old, new| fast::exp2(old - new));
            self.base = base;
            self.totals = self.totals.zip_rows(self.decay, |total, decay| total * decay);
            self.has_moved = in_any(self.decay.elements(), |decay| decay < 1.0);
        }
        let weights =
            scores.zip_rows(self.base, |score, base| fast::exp2(score.mul_add(scale, -base)));
        self.totals = fold_columns(weights, self.totals, |total, weight| total + weight);
        weights
    }

    /// A test that needs no shuffles. The bits of positive floats are in the order of integers, of
    /// which Hopper compares three at once. Negative scores count as zero.
    fn may_outgrow(&self, scores: RegisterTile<f32, WARPS>, scale: f32) -> bool {
        let zeros = RegisterTile::<i32, WARPS>::zeros(self.totals.shape());
        let peaks = fold_columns(scores, zeros, |peak, score| peak.max(score.to_bits() as i32));
        let excess = peaks
            .zip_rows(self.base, |peak, base| f32::from_bits(peak as u32).mul_add(scale, -base));
        in_any(excess.elements(), |excess| excess > HEADROOM)
    }

    /// Brings sums of values under the earlier weights to the base of the latest.
    pub fn rebase(&self, mut sums: RegisterTile<f32, WARPS>) -> RegisterTile<f32, WARPS> {
        if self.has_moved {
            sums = sums.zip_rows(self.decay, |sum, decay| sum * decay);
        }
        sums
    }

    /// A whole step with `mma.sync`: adds the values to the sums, weighted by their scores.
    pub fn attend<T: Float + Factor>(
        &mut self,
        sums: RegisterTile<f32, WARPS>,
        scores: RegisterTile<f32, WARPS>,
        scale: f32,
        values: &Tile<T, 2>,
    ) -> RegisterTile<f32, WARPS> {
        let weights = self.weigh(scores, scale).map(|weight| weight.cast::<T>());
        let mut sums = self.rebase(sums);
        sums.add_product(weights, values);
        sums
    }

    /// For each row, what turns its sums into means, and log₂ of its sum of exponentials. A row
    /// that saw no key gets zero and negative infinity.
    pub fn finish(&self) -> (PerRow<f32, WARPS>, PerRow<f32, WARPS>) {
        let totals = self.totals.reduce_rows(|a, b| a + b);
        let factors = totals.map(|total| if total == 0.0 { 0.0 } else { fast::recip(total) });
        (factors, totals.zip(self.base, |total, base| fast::log2(total) + base))
    }
}

/// Combines each eight columns of a tile with eight that it keeps, within each thread.
#[device]
fn fold_columns<U: TileElement, const WARPS: usize>(
    tile: RegisterTile<f32, WARPS>,
    mut kept: RegisterTile<U, WARPS>,
    combine: impl Fn(U, f32) -> U,
) -> RegisterTile<U, WARPS> {
    let [rows, columns] = tile.shape();
    #[unroll]
    for part in 0..columns / 8 {
        kept = kept.zip(tile.part([rows, 8], [0, part]), &combine);
    }
    kept
}

/// Whether the test holds for any value of any lane.
#[device]
fn in_any(values: Registers<f32>, test: impl Fn(f32) -> bool) -> bool {
    warp::any(values.iter().fold(false, |any, &value| any | test(value)))
}

/// Hides all but the first `visible(row)` scores of each row. The count does not fall from row to
/// row, so most tiles get by with one test.
#[device]
pub fn masked<const WARPS: usize>(
    mut scores: RegisterTile<f32, WARPS>,
    visible: impl Fn(usize) -> i32,
) -> RegisterTile<f32, WARPS> {
    let [rows, columns] = scores.shape();
    if visible(0) < columns as i32 {
        // Counted from a thread's first column, its others are constants.
        let first = scores.position(0)[1];
        let limits = PerRow::from_fn(rows, |row| visible(row) - first as i32);
        let distances = scores.map_indexed(|[_, column], _| (column - first) as i32);
        let room = distances.zip_rows(limits, |distance, limit| (distance < limit) as u32);
        scores = scores.zip(room, |score, room| if room != 0 { score } else { f32::NEG_INFINITY });
    }
    scores
}
