//! How a stage holds the factors, which may be stored either way round.

use super::variant::Variant;
use ptx_dsl::prelude::*;

/// The row and column, as a factor is stored, that are at `side` of M or N and `along` K.
#[device]
pub fn corner<I: Number>(side: I, along: I, #[comptime] is_transposed: bool) -> [I; 2] {
    if is_transposed { [along, side] } else { [side, along] }
}

/// What a stage has of one right factor, which is that `half` of its tile in a pair.
#[device]
pub fn half_of<T: Factor>(
    #[comptime] variant: Variant,
    tile: &mut Tile<T, 2>,
    half: usize,
) -> &mut Tile<T, 2> {
    let index = if variant.form.b_is_transposed { [0, half] } else { [half, 0] };
    tile.part_mut(host!(variant.b_half().shape), index)
}

/// A stage's factors as `[M, K]` and `[K, N]`.
#[device]
pub fn factors<T: Factor>(
    #[comptime] variant: Variant,
    stage: &(Tile<T, 2>, Tile<T, 2>),
) -> (Tile<T, 2>, Tile<T, 2>) {
    let a = if variant.form.a_is_transposed { *stage.0.transposed() } else { stage.0 };
    let b = if variant.form.b_is_transposed { stage.1 } else { *stage.1.transposed() };
    (a, b)
}
