//! How the kernel for Hopper fills a stage.

use super::jobs::{Job, Sizes, coordinate};
use super::stage::{corner, half_of};
use super::tiling::STRIPS;
use super::variant::Variant;
use ptx_dsl::prelude::*;

#[device]
#[derive(Clone, Copy)]
pub struct Maps<'a, T> {
    pub a: &'a LoadMap<T, 3>,
    pub rights: [&'a LoadMap<T, 3>; 2],
    /// For each factor that is lower than its tile.
    pub strips: [Option<&'a LoadMap<T, 3>>; 2],
}

/// What may differ between launches of one kernel.
#[device]
#[derive(Clone, Copy)]
pub struct Choices {
    streams: [bool; 2],
    /// Whether the stage was loaded before, so that its rows past the edge are zeros already.
    has_zeros: bool,
    sides: [u32; 2],
}

#[device]
impl Choices {
    pub fn usual() -> Self {
        Self { streams: [false; 2], has_zeros: false, sides: [0; 2] }
    }

    pub fn of(sizes: Sizes, has_zeros: bool) -> Self {
        let streams = [sizes.streams_a == 1, sizes.streams_b == 1];
        Self { streams, has_zeros, sides: [sizes.rows, sizes.columns] }
    }
}

#[device]
impl<T: Factor> Maps<'_, T> {
    /// Starts loading the factors of a step, or this block's share of them.
    pub fn load(
        self,
        #[comptime] variant: Variant,
        fill: &mut Fill,
        stage: &mut (Tile<T, 2>, Tile<T, 2>),
        (job, step): (Job, u32),
        Choices { streams, has_zeros, sides }: Choices,
    ) {
        let along = coordinate(step * variant.depth() as u32);
        if host!(variant.has_strips()[0])
            && has_zeros
            && let Some(map) = self.strips[0]
        {
            load_strips(fill, &mut stage.0, map, [job.a, sides[0], along]);
        } else {
            let [row, column] = corner(job.top, along, variant.form.a_is_transposed);
            load_tile(fill, &mut stage.0, (self.a, streams[0]), [job.a, row, column], false);
        }
        if host!(variant.has_strips()[1])
            && has_zeros
            && let Some(map) = self.strips[1]
        {
            load_strips(fill, &mut stage.1, map, [job.b, sides[1], along]);
        } else {
            let [row, column] = corner(job.left, along, variant.form.b_is_transposed);
            #[unroll]
            for half in 0..variant.halves() {
                let (tile, map) =
                    (half_of(variant, &mut stage.1, half), (self.rights[half], streams[1]));
                if variant.tiling.sharing > 1 && job.is_shared {
                    load_tile(&mut *fill, tile, map, [job.b, row, column], true);
                } else {
                    #[comptime]
                    let shape = variant.b_share().shape;
                    #[unroll]
                    for share in 0..variant.tiling.sharing {
                        let corner = [job.b, row + (share * host!(shape[0])) as u32, column];
                        load_tile(&mut *fill, tile.part_mut(shape, [share, 0]), map, corner, false);
                    }
                }
            }
        }
    }
}

/// Threads of the whole grid each ask L2 for one line of a factor's first two stages. They do not have
/// to find a job and fetch a tensor map first, as the loader does.
#[device]
pub fn prefetch_start<T: Factor>(
    #[comptime] variant: Variant,
    factor: View<T, 3, 16>,
    #[comptime] is_transposed: bool,
    thread: usize,
) {
    // About as much of M or N as the first wave of blocks takes.
    const SIDE: usize = 2048;
    let line = 128 / size_of::<T>();
    let [side, along] = if is_transposed { [line, 1] } else { [1, line] };
    let lines = 2 * variant.depth() / along;
    let (side, along) = (thread / lines * side, thread % lines * along);
    let [row, column] = corner(side, along, is_transposed);
    if side < SIDE
        && let Some(element) = factor.get([0, row, column])
    {
        prefetch_l2(element);
    }
}

#[device]
fn load_tile<T: Factor>(
    fill: &mut Fill,
    tile: &mut Tile<T, 2>,
    (map, streams): (&LoadMap<T, 3>, bool),
    corner: [u32; 3],
    #[comptime] is_shared: bool,
) {
    let start = |fill: &mut Fill, tile: &mut Tile<T, 2>, map: &LoadMap<T, 3>| {
        if is_shared {
            fill.multicast(tile, map, corner)
        } else {
            fill.load(tile.with_rank_mut(), map, corner)
        }
    };
    if streams {
        start(fill, tile, &map.cached(host!(CacheHint::EVICT_FIRST)));
    } else {
        start(fill, tile, map);
    }
}

/// Loads only the strips that have some of a factor's `rows`. Zeros for the others would cost more than
/// data: a whole H200 makes only some 14 such rows in a cycle.
#[device]
fn load_strips<T: Factor>(
    fill: &mut Fill,
    tile: &mut Tile<T, 2>,
    map: &LoadMap<T, 3>,
    [matrix, rows, along]: [u32; 3],
) {
    let shape = [tile.shape()[0] / STRIPS, tile.shape()[1]];
    #[unroll]
    for strip in 0..STRIPS - 1 {
        let top = (strip * shape[0]) as u32;
        if strip == 0 || top < rows {
            fill.load(tile.part_mut(shape, [strip, 0]).with_rank_mut(), map, [matrix, top, along]);
        }
    }
}
