//! A warp's product of one band of weights, within one group.
//!
//! The weights are the left factor of `mma.sync`. A lane has eight consecutive ones in a word, which
//! is not the order of a fragment. But the order of K is free, so the activations are shuffled to match.

use super::activation::Half;
use super::config::{BAND, GROUP, MOST_TILES, PER_WORD, TILE};
use ptx_dsl::prelude::*;

/// The lanes that hold one row of a fragment.
pub const QUAD: usize = 4;
/// The rows of a band that a lane has a part of, eight apart.
pub const LINES: usize = BAND / 8;

/// For each tile of activations and each of a lane's rows, the sums of its two tokens.
pub type Totals = [[[f32; 2]; LINES]; MOST_TILES];

/// The row of a tile of activations that is this column of the right factor. Neighbouring columns are
/// read together, and the swizzle puts rows that are four apart in different banks.
#[device]
pub fn token_of(column: usize) -> usize {
    column / 2 + column % 2 * 4
}

/// Adds the product of one band and one group. Each of a lane's rows has an offset and a scale.
#[device]
pub fn add_group<T: Half>(
    mut totals: Totals,
    codes: &Tile<u32, 2>,
    x: &Tile<T, 2>,
    [band, group]: [usize; 2],
    factors: [[T; 2]; LINES],
) -> Totals {
    let (lane, tiles) = (lane_index(), x.shape()[0] / TILE);
    let own_codes = codes.part([BAND, codes.shape()[1]], [band, 0]);
    let words: [[u32; 4]; LINES] = std::array::from_fn(|k| {
        let rows = own_codes.part([8, codes.shape()[1]], [k, 0]);
        let loaded = mma::load_matrices(rows.chunk(4, [lane % 8, 4 * group + lane / 8]), 4, false);
        std::array::from_fn(|word| loaded[word])
    });

    let mut sums = [[[0.0f32; 4]; LINES / 2]; MOST_TILES];
    #[unroll]
    for word in 0..4 {
        let right = Registers::from_fn(tiles, |tile| {
            let rows = x.part([TILE, GROUP], [tile, group]);
            let chunk = rows.chunk(PER_WORD, [token_of(lane / QUAD), QUAD * word + lane % QUAD]);
            let v = chunk.load_vector::<PER_WORD>(0);
            [T::join(v[0], v[4]), T::join(v[1], v[5]), T::join(v[2], v[6]), T::join(v[3], v[7])]
        });
        #[unroll]
        for part in 0..LINES {
            let (half, pair) = (part / (LINES / 2), part % (LINES / 2));
            let left: [T::Word; 4] = std::array::from_fn(|k| {
                let row = 2 * pair + k % 2;
                T::decode(words[row][word], 2 * half + k / 2, factors[row][0])
            });
            #[unroll]
            for tile in 0..tiles {
                let right = [right[tile][2 * half], right[tile][2 * half + 1]];
                let new = mma::multiply::<T, T, f32>(&left, &right, &sums[tile][pair], false);
                sums[tile][pair] = std::array::from_fn(|k| new[k]);
            }
        }
    }

    #[unroll]
    for k in 0..tiles * LINES * 2 {
        let (tile, row, half) = (k / (2 * LINES), k / 2 % LINES, k % 2);
        let scale = factors[row][1].cast::<f32>();
        let sum = sums[tile][row / 2][row % 2 * 2 + half];
        totals[tile][row][half] = sum.mul_add(scale, totals[tile][row][half]);
    }
    totals
}
