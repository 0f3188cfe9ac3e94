//! Moves between register tiles and shared tiles.

use super::{RegisterTile, rules, spread};
use crate::{Registers, Target, Tile, TileElement, device, lane_index, mma, target, warp_index};

/// How one instruction covers a block of a tile with matrices of 8 rows of 16 bytes.
#[device]
#[derive(Clone, Copy)]
struct Block {
    down: usize,
    across: usize,
    /// Whether consecutive registers go down the block, as those of A do, or across, as B's do.
    goes_down: bool,
}

#[device]
impl Block {
    fn covering(#[comptime] rows: usize, #[comptime] per_row: usize, goes_down: bool) -> Self {
        #[comptime]
        let down = rules::even_share(rows, 2);
        Self { down, across: host!(rules::even_share(per_row, 4 / down)), goes_down }
    }

    fn count(&self) -> usize {
        self.down * self.across
    }

    fn position(&self, matrix: usize) -> [usize; 2] {
        if self.goes_down {
            [matrix % self.down, matrix / self.down]
        } else {
            [matrix / self.across, matrix % self.across]
        }
    }

    fn matrix_at(&self, row: usize, column: usize) -> usize {
        if self.goes_down { column * self.down + row } else { row * self.across + column }
    }

    /// The 16 bytes of the tile that this lane names, for the block at `index`.
    fn row_of<'a, T: TileElement>(
        &self,
        tile: &'a mut Tile<T, 2>,
        index: [usize; 2],
    ) -> &'a mut [T] {
        let (len, line) = (4 * T::PER_WORD, lane_index() % 8);
        let [row, column] = self.position(lane_index() / 8 % self.count());
        let block = tile.part_mut([8 * self.down, len * self.across], index);
        let is_transposed = block.is_transposed();
        let chunk = if is_transposed { [8 * column + line, row] } else { [8 * row + line, column] };
        stored(block, is_transposed).chunk_mut(len, chunk)
    }
}

#[track_caller]
fn stored<T: TileElement>(
    tile: &mut Tile<T, 2>,
    is_transposed: crate::Val<bool>,
) -> &mut Tile<T, 2> {
    if is_transposed.constant() { tile.transposed_mut() } else { tile }
}

/// Whether `ldmatrix` and `stmatrix` spread this tile as a register tile is.
#[device]
fn has_matrices<T: TileElement>(tile: &Tile<T, 2>) -> bool {
    if tile.is_transposed() { T::PER_WORD == 2 } else { T::RUN * size_of::<T>() == 4 }
}

/// The band of the tile that is this warp's `own`-th.
#[device]
fn band<const WARPS: usize>(own: usize) -> usize {
    warp_index() % WARPS + own * WARPS
}

/// The 8 rows that include this thread's `own`-th.
#[device]
fn eight_rows<const WARPS: usize>(own: usize) -> usize {
    2 * (warp_index() % WARPS) + (own / 2 * 2 * WARPS + own % 2)
}

#[device]
impl<T: TileElement, const WARPS: usize> RegisterTile<T, WARPS> {
    /// The elements of a shared tile, which may be a part or transposed. PTX: `ldmatrix` where the
    /// type allows it.
    pub fn load(tile: &Tile<T, 2>) -> Self {
        Self::load_in_order(tile, true)
    }

    pub(super) fn load_in_order(tile: &Tile<T, 2>, goes_down: bool) -> Self {
        let shape = tile.shape();
        let count = host!(rules::shape(shape, WARPS, T::RUN));
        if has_matrices(tile) {
            Self::load_matrices(*tile, goes_down)
        } else {
            let per_row = shape[1] / 4;
            let element = |at: usize| {
                let index = [eight_rows::<WARPS>(at / per_row), at % per_row / T::RUN];
                let column = spread::column(at % T::RUN, T::RUN);
                tile.part([8, 4 * T::RUN], index)[[lane_index() / 4, column]]
            };
            if tile.is_transposed() {
                Self::from_elements(shape, Registers::from_fn(count, element))
            } else {
                let pairs = Registers::from_fn(count / 2, |pair| {
                    let index = [eight_rows::<WARPS>(2 * pair / per_row), pair % (per_row / 2)];
                    let lane = [lane_index() / 4, lane_index() % 4];
                    tile.part([8, 8], index).chunk(2, lane).load_vector::<2>(0)
                });
                Self::from_elements(shape, Registers::from_fn(count, |at| pairs[at / 2][at % 2]))
            }
        }
    }

    fn load_matrices(mut tile: Tile<T, 2>, goes_down: bool) -> Self {
        let [rows, columns] = tile.shape();
        let (own_rows, per_row) = (rows / (8 * WARPS), columns / (4 * T::PER_WORD));
        let block = Block::covering(own_rows, per_row, goes_down);
        let (blocks, transposed) = (per_row / block.across, tile.is_transposed());
        let loaded = Registers::from_fn(own_rows / block.down * blocks, |at| {
            let row = block.row_of(&mut tile, [band::<WARPS>(at / blocks), at % blocks]);
            let words = mma::load_matrices(row, block.count(), transposed);
            [words[0], words[1 % words.len()], words[2 % words.len()], words[3 % words.len()]]
        });
        let words = Registers::from_fn(own_rows * per_row, |at| {
            let (row, column) = (at / per_row, at % per_row);
            let matrix = block.matrix_at(row % block.down, column % block.across);
            loaded[row / block.down * blocks + column / block.across][matrix]
        });
        Self::from_words([rows, columns], words)
    }

    /// Writes it to a shared tile of its shape, which may be a part or transposed. Other threads
    /// see it after a barrier. PTX: `stmatrix` where the type and the target allow it.
    pub fn store(&self, tile: &mut Tile<T, 2>) {
        let shapes = (self.shape(), tile.shape());
        host!(rules::same("the shapes of the tiles", shapes.0, shapes.1));
        if has_matrices(tile) && host!(target().includes(Target::Sm90)) {
            self.store_matrices(tile);
        } else {
            self.store_runs(tile);
        }
    }

    fn store_matrices(&self, tile: &mut Tile<T, 2>) {
        let (per_row, transposed) = (self.words_per_row(), tile.is_transposed());
        let block = Block::covering(self.own_rows(), per_row, true);
        let blocks = per_row / block.across;
        #[unroll]
        for at in 0..self.words.len() / block.count() {
            let first = at / blocks * block.down * per_row + at % blocks * block.across;
            let words = Registers::from_fn(block.count(), |matrix| {
                let [row, column] = block.position(matrix);
                self.words[first + row * per_row + column]
            });
            let row = block.row_of(tile, [band::<WARPS>(at / blocks), at % blocks]);
            mma::store_matrices(row, words.as_slice(), transposed);
        }
    }

    fn store_runs(&self, tile: &mut Tile<T, 2>) {
        let (elements, per_row) = (self.elements(), self.columns / (4 * T::RUN));
        let [row, lane] = [lane_index() / 4, lane_index() % 4];
        #[unroll]
        for run in 0..elements.len() / T::RUN {
            let index = [eight_rows::<WARPS>(run / per_row), run % per_row];
            let block = tile.part_mut([8, 4 * T::RUN], index);
            let values = &elements[run * T::RUN..][..T::RUN];
            if block.is_transposed() {
                #[unroll]
                for at in 0..T::RUN {
                    block[[row, T::RUN * lane + at]] = values[at];
                }
            } else {
                store_run(block.chunk_mut(T::RUN, [row, lane]), 0, values);
            }
        }
    }
}

/// Stores a thread's run of elements in one instruction.
#[device]
pub(super) fn store_run<T: TileElement>(memory: &mut [T], start: usize, run: &[T]) {
    if T::RUN == 4 {
        memory.store_vector(start, run.load_vector::<4>(0));
    } else if T::RUN == 2 {
        memory.store_vector(start, run.load_vector::<2>(0));
    } else {
        memory[start] = run[0];
    }
}
