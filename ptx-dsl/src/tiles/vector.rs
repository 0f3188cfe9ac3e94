//! One value for each row or column of a register tile: reductions and broadcasts.

use super::{RegisterTile, rules, spread};
use crate::{Registers, Role, TileElement, device, lane_index, shared_slice, warp, warp_index};

/// The run in which the values of columns are spread, whatever their type.
const RUN: usize = 2;

/// A value for each row (`AXIS` 0) or column (`AXIS` 1) of a [`RegisterTile`]. Each thread has
/// those of the rows or columns that it holds elements of.
#[device]
#[derive(Clone, Copy)]
#[must_use = "this gives a new value, and changes none in place"]
pub struct TileVector<T: TileElement, const WARPS: usize, const AXIS: usize> {
    values: Registers<T>,
    #[comptime]
    len: usize,
}

/// A value for each row of a register tile.
pub type PerRow<T, const WARPS: usize> = TileVector<T, WARPS, 0>;

/// A value for each column of a register tile.
pub type PerColumn<T, const WARPS: usize> = TileVector<T, WARPS, 1>;

#[device]
impl<T: TileElement, const WARPS: usize, const AXIS: usize> TileVector<T, WARPS, AXIS> {
    /// The same value for each of `len` rows or columns.
    pub fn splat(#[comptime] len: usize, value: T) -> Self {
        Self::from_fn(len, |_| value)
    }

    /// `f(index)` for each of `len` rows or columns.
    pub fn from_fn(#[comptime] len: usize, f: impl Fn(usize) -> T) -> Self {
        host!(if AXIS == 0 { rules::rows(len, WARPS) } else { rules::columns(len, RUN) });
        let own = if AXIS == 0 { len / (8 * WARPS) } else { len / 4 };
        Self { values: Registers::from_fn(own, |own| f(Self::position(own))), len }
    }

    fn position(own: usize) -> usize {
        if AXIS == 0 { spread::row::<WARPS>(own) } else { spread::column(own, RUN) }
    }

    /// This thread's values: those of the rows or columns that it holds elements of.
    pub fn elements(&self) -> Registers<T> {
        self.values
    }

    /// What `f` makes of each value.
    pub fn map<U: TileElement>(&self, f: impl Fn(T) -> U) -> TileVector<U, WARPS, AXIS> {
        self.zip(*self, |value, _| f(value))
    }

    /// What `f` makes of the two values of each row or column.
    pub fn zip<U: TileElement, V: TileElement>(
        &self,
        other: TileVector<U, WARPS, AXIS>,
        f: impl Fn(T, U) -> V,
    ) -> TileVector<V, WARPS, AXIS> {
        self.expect_len(other.len);
        let values =
            Registers::from_fn(self.values.len(), |at| f(self.values[at], other.values[at]));
        TileVector { values, len: self.len }
    }

    fn expect_len(&self, #[comptime] needed: usize) {
        let len = self.len;
        #[comptime]
        let what = ["the numbers of rows", "the numbers of columns"][AXIS];
        host!(rules::same(what, [len.constant()], [needed]));
    }

    /// Calls `f(index, value)` for each row or column, in one of the threads that have its value.
    pub fn for_each(&self, mut f: impl FnMut(usize, T)) {
        let (lane, warp) = (lane_index(), warp_index() % WARPS);
        let is_first = if AXIS == 0 { lane % 4 == 0 } else { lane < 4 && warp == 0 };
        if is_first {
            #[unroll]
            for own in 0..self.values.len() {
                f(Self::position(own), self.values[own]);
            }
        }
    }
}

/// Combines `count` values pairwise, which lets the operations overlap.
#[device]
fn tree<T: TileElement>(
    values: Registers<T>,
    #[comptime] first: usize,
    #[comptime] step: usize,
    #[comptime] count: usize,
    combine: &impl Fn(T, T) -> T,
) -> T {
    if count == 1 {
        values[first]
    } else {
        let half = count / 2;
        let low = tree(values, first, step, half, combine);
        combine(low, tree(values, first + half * step, step, count - half, combine))
    }
}

/// Combines the values that the four warps of a warpgroup have for each column.
#[device]
fn among_warps<T: TileElement>(values: Registers<T>, combine: &impl Fn(T, T) -> T) -> Registers<T> {
    let (role, columns) = (Role::current(), 4 * values.len());
    let by_warp = shared_slice::<T>(role.threads() / 32 * columns);
    let (own_row, first_row) = (role.warp_index() * columns, role.warp_index() / 4 * 4 * columns);
    if lane_index() < 4 {
        #[unroll]
        for own in 0..values.len() {
            by_warp[own_row + spread::column(own, RUN)] = values[own];
        }
    }
    role.per_warpgroup().sync();
    let combined = Registers::from_fn(values.len(), |own| {
        let of_warp = |warp: usize| by_warp[first_row + warp * columns + spread::column(own, RUN)];
        tree(Registers::from_fn(4, of_warp), 0, 1, 4, combine)
    });
    // The next round of a loop writes them again.
    role.per_warpgroup().sync();
    combined
}

#[device]
impl<T: TileElement, const WARPS: usize> RegisterTile<T, WARPS> {
    /// Combines the elements of each row. `combine` must be associative and commutative. The order
    /// is fixed, so floats always round alike. PTX: two rounds of `shfl.sync.bfly` for each row.
    pub fn reduce_rows(&self, combine: impl Fn(T, T) -> T) -> PerRow<T, WARPS> {
        let (elements, per_row) = (self.elements(), self.columns / 4);
        let values = Registers::from_fn(self.own_rows(), |row| {
            let own = tree(elements, row * per_row, 1, per_row, &combine);
            let pair = combine(own, warp::shuffle_xor(own, 1));
            combine(pair, warp::shuffle_xor(pair, 2))
        });
        TileVector { values, len: self.rows }
    }

    /// Like [`reduce_rows`](Self::reduce_rows), for each column. For a warpgroup, each call that
    /// is written takes four rows of shared memory per warpgroup, and two barriers.
    /// PTX: three rounds of `shfl.sync.bfly` for each column.
    pub fn reduce_columns(&self, combine: impl Fn(T, T) -> T) -> PerColumn<T, WARPS> {
        let (elements, per_row) = (self.elements(), self.columns / 4);
        let columns = self.columns;
        host!(rules::columns(columns.constant(), RUN));
        let values = Registers::from_fn(per_row, |column| {
            let mut value = tree(elements, column, per_row, self.own_rows(), &combine);
            for mask in [4, 8, 16] {
                value = combine(value, warp::shuffle_xor(value, mask));
            }
            value
        });
        let values = spread::regroup(values, T::RUN, RUN);
        let values = if WARPS == 1 { values } else { among_warps(values, &combine) };
        TileVector { values, len: self.columns }
    }

    /// What `f` makes of each element and the value of its row.
    pub fn zip_rows<U: TileElement, V: TileElement>(
        &self,
        rows: PerRow<U, WARPS>,
        f: impl Fn(T, U) -> V,
    ) -> RegisterTile<V, WARPS> {
        rows.expect_len(self.rows);
        let (own, per_row) = (self.elements(), self.columns / 4);
        self.like(Registers::from_fn(own.len(), |at| f(own[at], rows.values[at / per_row])))
    }

    /// What `f` makes of each element and the value of its column.
    pub fn zip_columns<U: TileElement, V: TileElement>(
        &self,
        columns: PerColumn<U, WARPS>,
        f: impl Fn(T, U) -> V,
    ) -> RegisterTile<V, WARPS> {
        columns.expect_len(self.columns);
        let (own, values) = (self.elements(), spread::regroup(columns.values, RUN, T::RUN));
        self.like(Registers::from_fn(own.len(), |at| f(own[at], values[at % values.len()])))
    }
}
