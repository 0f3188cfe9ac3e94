//! Four ways for the sums of a product to get from registers to global memory.
//!
//! Each kernel computes `scores = queries * keysᵀ`. That product is shallow, so most of its time goes
//! into the stores. Tensor cores leave each thread with pairs of neighbours, 4 bytes in `bf16`.

use ptx_dsl::prelude::*;

/// The length of a query and of a key.
pub const DEPTH: usize = 64;
/// A block makes tiles of this shape, one for each step along the keys.
pub const ROWS: usize = 128;
pub const COLUMNS: usize = 64;
/// How many steps a block takes.
pub const STEPS: usize = 16;

const QUERIES: TileLayout<2> = TileLayout::new([ROWS, DEPTH]).swizzled(Swizzle::B128);
const KEYS: TileLayout<2> = TileLayout::new([COLUMNS, DEPTH]).swizzled(Swizzle::B128);
const STAGING: TileLayout<2> = TileLayout::new([ROWS, COLUMNS]).swizzled(Swizzle::B128);
/// What one warpgroup makes in a step, and so what the bulk form's tensor map is for.
pub const HALF: TileLayout<2> = STAGING.part([ROWS / 2, COLUMNS]);
/// The elements in 16 bytes.
const CHUNK: usize = 8;

/// The number of this block's steps.
#[device]
fn steps(keys: usize) -> usize {
    keys.div_ceil(COLUMNS).saturating_sub(block_index() * STEPS).min(STEPS)
}

/// Where this block's tile of a step goes.
#[device]
fn corner(step: usize) -> [usize; 2] {
    [block_index_y() * ROWS, (block_index() * STEPS + step) * COLUMNS]
}

/// Gives `epilogue` each of this warpgroup's half tiles and its corner. The two warpgroups that run
/// this meet at a barrier before each.
#[device]
fn multiply(
    queries: &View<bf16, 2, 16>,
    keys: &View<bf16, 2, 16>,
    mut epilogue: impl FnMut(WarpgroupTile<bf16>, [usize; 2]),
) {
    let mut own_queries = Tile::new(QUERIES);
    let mut ring = PrefetchRing::new(3, 2, Feed::Threads, || Tile::new(KEYS));
    cp_async::load_tile(&mut own_queries, queries, [corner(0)[0], 0]);
    cp_async::wait_all();
    if host!(target().has_wgmma()) {
        fence::proxy_async_shared();
    }
    let half = Role::current().warpgroup_index();
    let left = own_queries.part([ROWS / 2, DEPTH], [half, 0]);
    ring.fold(
        steps(keys.shape()[0]),
        (),
        |_, tile, step| cp_async::load_tile(tile, keys, [corner(step)[1], 0]),
        |(), tile, step| {
            let sums: WarpgroupTile<f32> = if host!(target().has_wgmma()) {
                InFlight::product(left, tile.transposed()).finish()
            } else {
                let mut sums = WarpgroupTile::zeros([ROWS / 2, COLUMNS]);
                sums.add_product(left, tile.transposed());
                sums
            };
            let [row, column] = corner(step);
            epilogue(sums.cast(), [row + half * ROWS / 2, column]);
        },
    );
}

/// Stores 16 bytes, unless they are outside the matrix.
#[device]
fn store_chunk(scores: &mut ViewMut<bf16, 2, 16>, [row, column]: [usize; 2], chunk: [bf16; CHUNK]) {
    if row < scores.shape()[0] && column < scores.shape()[1] {
        scores.row_mut([row]).store_vector(column, chunk);
    }
}

/// The threads of `role` copy a tile out through their registers, whole rows at a time.
#[device]
fn copy_out(role: Role, tile: &Tile<bf16, 2>, scores: &mut ViewMut<bf16, 2, 16>, at: [usize; 2]) {
    let (per_row, thread) = (COLUMNS / CHUNK, role.thread_index());
    let rows_at_once = role.threads() / per_row;
    let (row, chunk) = (thread / per_row, thread % per_row);
    #[unroll]
    for band in 0..tile.shape()[0] / rows_at_once {
        let rows = tile.part([rows_at_once, COLUMNS], [band, 0]);
        let position = [at[0] + band * rows_at_once + row, at[1] + chunk * CHUNK];
        store_chunk(&mut *scores, position, rows.chunk(CHUNK, [row, chunk]).load_vector(0));
    }
}

/// TMA takes the tile from shared memory, with no registers and while the threads go on (sm_90).
#[kernel(block = 256, blocks_per_sm = 2)]
pub fn by_bulk_store(
    queries: View<bf16, 2, 16>,
    keys: View<bf16, 2, 16>,
    scores: &StoreMap<bf16, 2>,
) {
    let mut staging = Tile::new(STAGING);
    let half = staging.part_mut([ROWS / 2, COLUMNS], [warpgroup_index(), 0]);
    let warpgroup = Role::block().per_warpgroup();
    multiply(&queries, &keys, |sums, at| {
        if warpgroup.elect_one() {
            bulk::wait_sources_read(0);
        }
        warpgroup.sync();
        sums.store(half);
        fence::proxy_async_shared();
        warpgroup.sync();
        if warpgroup.elect_one() {
            tma::store(scores, at, half);
            bulk::commit_group();
        }
    });
    if warpgroup.elect_one() {
        bulk::wait_sources_read(0);
    }
}

/// The tile passes through shared memory, and comes back to the registers in rows.
#[kernel(block = 256, blocks_per_sm = 2)]
pub fn staged(
    queries: View<bf16, 2, 16>,
    keys: View<bf16, 2, 16>,
    mut scores: ViewMut<bf16, 2, 16>,
) {
    let mut staging = Tile::new(STAGING);
    let half = staging.part_mut([ROWS / 2, COLUMNS], [warpgroup_index(), 0]);
    let warpgroup = Role::block().per_warpgroup();
    multiply(&queries, &keys, |sums, at| {
        sums.store(half);
        warpgroup.sync();
        copy_out(warpgroup, half, &mut scores, at);
    });
}

/// Four neighbouring lanes each hold one word of four chunks. Afterwards each holds one whole chunk.
#[device]
fn transpose_among_four(mut words: [Bf16x2; 4]) -> [Bf16x2; 4] {
    for (bit, low) in [(1, 0), (1, 2), (2, 0), (2, 1)] {
        let (is_high, high) = (lane_index() & bit != 0, low + bit);
        let got = warp::shuffle_xor(if is_high { words[low] } else { words[high] }, bit);
        (words[low], words[high]) = if is_high { (got, words[high]) } else { (words[low], got) };
    }
    words
}

/// Shuffles give each thread 16 adjacent bytes, with no shared memory and no barrier.
#[kernel(block = 256, blocks_per_sm = 2)]
pub fn shuffled(
    queries: View<bf16, 2, 16>,
    keys: View<bf16, 2, 16>,
    mut scores: ViewMut<bf16, 2, 16>,
) {
    multiply(&queries, &keys, |sums, at| {
        let words = sums.words();
        #[unroll]
        for four in 0..words.len() / 4 {
            let own = transpose_among_four(std::array::from_fn(|word| words[4 * four + word]));
            let chunk = std::array::from_fn(|index| own[index / 2].to_array()[index % 2]);
            let [row, column] = sums.position(CHUNK * four);
            let column = (column / CHUNK + lane_index() % 4) * CHUNK;
            store_chunk(&mut scores, [at[0] + row, at[1] + column], chunk);
        }
    });
}

/// Other warps copy the tile out while these multiply again. They need few registers, and on sm_90a
/// give the rest away.
#[kernel(block = 384, blocks_per_sm = 2)]
pub fn by_copy_warps(
    queries: View<bf16, 2, 16>,
    keys: View<bf16, 2, 16>,
    mut scores: ViewMut<bf16, 2, 16>,
) {
    let multipliers = Role::warpgroups(2).registers(88);
    let copiers = Role::warpgroups(1).registers(64);
    let mut staging = Tile::new(STAGING);
    let (free, written) = (NamedBarrier::new(384), NamedBarrier::new(384));
    multipliers.run(|| {
        let half = staging.part_mut([ROWS / 2, COLUMNS], [multipliers.warpgroup_index(), 0]);
        multiply(&queries, &keys, |sums, _| {
            free.sync();
            sums.store(half);
            written.arrive();
        });
    });
    copiers.run(|| {
        for step in 0..steps(keys.shape()[0]) {
            free.arrive();
            written.sync();
            copy_out(copiers, &staging, &mut scores, corner(step));
        }
    });
}
