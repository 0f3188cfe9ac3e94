//! The kernel for cards without `wgmma`, and for rows that start on only four bytes. The warps that
//! multiply also copy the stages ahead.

use super::epilogue::{Entry, Extras, piece_corner, side_by_side, write_piece};
use super::jobs::{Job, Jobs, Sizes};
use super::stage::{corner, factors, half_of};
use super::variant::Variant;
use ptx_dsl::prelude::*;

#[kernel(block = 32 * variant.workers(), blocks_per_sm = 1)]
#[allow(clippy::too_many_arguments)]
pub fn multiply_mma<T: Factor, U: Float + TileElement, const ALIGN: usize>(
    #[comptime] variant: Variant,
    #[comptime] epilogue: impl Fn(Entry) -> f32,
    a: View<T, 3, ALIGN>,
    b: View<T, 3, ALIGN>,
    second: View<T, 3, ALIGN>,
    sizes: Sizes,
    group_sizes: &[u32],
    row_scales: &[f32],
    column_scales: &[f32],
    bias: &[U],
    residual: View<U, 3, 2>,
    mut c: ViewMut<U, 3, 2>,
) {
    let stage = || (Tile::<T, 2>::new(host!(variant.a())), Tile::<T, 2>::new(host!(variant.b())));
    let mut ring = PrefetchRing::new(variant.stages(), variant.stages() - 1, Feed::Threads, stage);
    launch::wait_for_prerequisite();
    let Some(job) = <Jobs>::new(variant, sizes, group_sizes).next(variant) else { return };
    let a = a.matrix([job.a as usize]);
    let rights = [b, second].map(|factor| factor.matrix([job.b as usize]));
    let (depth, turns) = (variant.depth(), variant.turns());

    let copy = |stage: &mut (Tile<T, 2>, Tile<T, 2>), step: usize, turn: usize| {
        // The first turn's loads from shared memory should have no copies to queue behind.
        if turn == 1 {
            let corner = corner(job.left as usize, step * depth, variant.form.b_is_transposed);
            #[unroll]
            for half in 0..variant.halves() {
                cp_async::load_tile(half_of(variant, &mut stage.1, half), &rights[half], corner);
            }
        }
        if turn == turns - 1 {
            let corner = corner(job.top as usize, step * depth, variant.form.a_is_transposed);
            cp_async::load_tile(&mut stage.0, &a, corner);
        }
    };
    // A turn multiplies what the one before it loaded, so there is work right after each barrier.
    let multiply = |ring: &mut PrefetchRing<(Tile<T, 2>, Tile<T, 2>)>| {
        ring.fold_in_parts(
            (sizes.depth as usize).div_ceil(depth),
            turns,
            (no_sums(variant), <Fragments<T>>::zeros(variant)),
            |_, stage, step, turn| copy(stage, step, turn),
            |(sums, loaded), stage, _, turn| {
                let next = <Fragments<T>>::load(variant, &*stage, turn);
                (loaded.added_to(variant, sums), next)
            },
        )
    };
    // Where rows are known to end with a whole copy, the copies have no branch, and go between the products.
    let is_even = |factor: View<T, 2, ALIGN>| factor.shape()[1] % (ALIGN / size_of::<T>()) == 0;
    #[allow(clippy::if_same_then_else)]
    let (sums, last) = if is_even(a) && is_even(rights[0]) && is_even(rights[variant.halves() - 1])
    {
        multiply(&mut ring)
    } else {
        multiply(&mut ring)
    };
    let extras = Extras::<U> { sizes, row_scales, column_scales, bias, residual };
    let sums = last.added_to(variant, sums);
    finish(variant, &|entry: Entry| epilogue(entry), extras, job, sums, &mut c);
}

/// A warp's sums for each right factor. The second is unused unless they are a pair.
#[device]
pub fn no_sums(#[comptime] variant: Variant) -> [WarpTile<f32>; 2] {
    let [rows, columns] = variant.own_shape();
    [WarpTile::zeros([rows, columns / variant.halves()]); 2]
}

/// Where this warp's sums are among those of the block, down and across.
#[device]
fn own_place(#[comptime] variant: Variant) -> [usize; 2] {
    let down = variant.tiling.rows / variant.own_shape()[0];
    [warp_index() % down, warp_index() / down]
}

/// A warp's factors for one instruction's K.
#[device]
#[derive(Clone, Copy)]
pub struct Fragments<T: TileElement> {
    left: WarpTile<T>,
    rights: [TransposedTile<T>; 2],
}

#[device]
impl<T: Factor> Fragments<T> {
    fn zeros(#[comptime] variant: Variant) -> Self {
        let ([rows, columns], depth) =
            (no_sums(variant)[0].shape(), variant.depth() / variant.turns());
        let right = WarpTile::zeros([columns, depth]).transposed();
        Self { left: WarpTile::zeros([rows, depth]), rights: [right; 2] }
    }

    pub fn load(
        #[comptime] variant: Variant,
        stage: &(Tile<T, 2>, Tile<T, 2>),
        turn: usize,
    ) -> Self {
        let ([rows, columns], depth) =
            (no_sums(variant)[0].shape(), variant.depth() / variant.turns());
        let ((a, b), [down, across]) = (factors(variant, stage), own_place(variant));
        let left = WarpTile::load(a.part([rows, depth], [down, turn]));
        let right = |half: usize| {
            let part = half * variant.width() / columns + across;
            TransposedTile::load(b.part([depth, columns], [turn, part]))
        };
        let first = right(0);
        Self { left, rights: [first, if variant.form.is_paired { right(1) } else { first }] }
    }

    pub fn added_to(
        self,
        #[comptime] variant: Variant,
        mut sums: [WarpTile<f32>; 2],
    ) -> [WarpTile<f32>; 2] {
        #[unroll]
        for half in 0..variant.halves() {
            sums[half].add_product(self.left, self.rights[half]);
        }
        sums
    }
}

/// Takes each warp's sums through the epilogue to the result.
#[device]
pub fn finish<U: Float + TileElement>(
    #[comptime] variant: Variant,
    epilogue: &impl Fn(Entry) -> f32,
    extras: Extras<U>,
    job: Job,
    [sums, seconds]: [WarpTile<f32>; 2],
    c: &mut ViewMut<U, 3, 2>,
) {
    let ([rows, columns], [down, across]) = (sums.shape(), own_place(variant));
    let origin = [job.top as usize + down * rows, job.left as usize + across * columns];
    let sums = if variant.form.is_paired { side_by_side(sums, seconds) } else { sums };
    let mut buffers = Tiles::new(variant.workers(), host!(variant.piece()));
    let piece = &mut buffers[warp_index()];
    #[unroll]
    for index in 0..variant.piece_count() {
        extras.finish_piece(variant, epilogue, (job, origin), sums, index).store(&mut *piece);
        sync_warp();
        let corner = piece_corner(variant, origin, index);
        write_piece((lane_index(), 32), &*piece, (job, corner), &mut *c);
    }
}
