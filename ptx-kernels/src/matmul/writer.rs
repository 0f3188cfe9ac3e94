//! How a warpgroup's finished tile gets to the result: through shared memory and TMA, a piece at a time.

use super::epilogue::{piece_corner, write_piece};
use super::jobs::Job;
use super::variant::Variant;
use ptx_dsl::prelude::*;

#[device]
pub struct Writer<'a, U> {
    buffers: Tiles<U, 2>,
    workers: Role,
    /// There is none unless the rows of `c` start and end on 16 bytes.
    map: Option<&'a StoreMap<U, 3>>,
    c: ViewMut<'a, U, 3, 2>,
}

#[device]
impl<'a, U: TileElement> Writer<'a, U> {
    pub fn new(
        #[comptime] variant: Variant,
        workers: Role,
        (map, c): (Option<&'a StoreMap<U, 3>>, ViewMut<'a, U, 3, 2>),
    ) -> Self {
        assert!(!variant.needs_store_map || map.is_some());
        let buffers =
            Tiles::new(variant.workers() * variant.tiling.pieces(), host!(variant.piece()));
        Self { buffers, workers, map, c }
    }

    /// Starts writing the sums whose corner is at `origin`. `piece` gives the elements of each piece.
    pub fn write(
        &mut self,
        #[comptime] variant: Variant,
        (job, origin): (Job, [usize; 2]),
        piece: &impl Fn(usize) -> WarpgroupTile<U>,
    ) {
        let own = self.workers.per_warpgroup();
        let is_own = !variant.form.is_grouped || origin[0] + 64 <= job.bottom as usize;
        if is_own && let Some(map) = self.map {
            #[unroll]
            for index in 0..variant.piece_count() {
                let buffer = self.stage(variant, index, piece(index));
                let [top, left] = piece_corner(variant, origin, index);
                if own.elect_one() {
                    tma::store(map, [job.c as usize, top, left], buffer.with_rank::<3>());
                }
                bulk::commit_group();
            }
        } else if !variant.needs_store_map {
            // Unrolled, this would be half of the kernel's code, and of its time to compile.
            #[no_unroll]
            for index in 0..variant.piece_count() {
                let buffer = self.stage(variant, index, piece(index));
                let place = (job, piece_corner(variant, origin, index));
                write_piece((own.thread_index(), 128), &buffer, place, &mut self.c);
            }
        }
    }

    /// Puts a piece in a buffer that is no longer read.
    fn stage(
        &mut self,
        #[comptime] variant: Variant,
        index: usize,
        elements: WarpgroupTile<U>,
    ) -> Tile<U, 2> {
        let (own, count) = (self.workers.per_warpgroup(), variant.tiling.pieces());
        let buffer = &mut self.buffers[self.workers.warpgroup_index() * count + index % count];
        // After an odd number of pieces, the first has the buffer of the latest.
        if index == 0 {
            bulk::wait_sources_read(0);
        } else {
            bulk::wait_sources_read(count - 1);
        }
        own.sync();
        elements.store(buffer);
        fence::proxy_async_shared();
        own.sync();
        *buffer
    }
}
