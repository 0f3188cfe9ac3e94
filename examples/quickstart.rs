//! A TMA pipeline of several stages that transforms a matrix: `output = scale * input + 1`.
//!
//! Each block walks over tiles. While its threads work on one, the next ones are on their way in and
//! the last is on its way out.

use ptx_dsl::prelude::*;
use ptx_runtime::{Device, Error, Grid};

const SIDE: usize = 32;
const THREADS: usize = 128;
/// The kernel's tiles and the host's tensor maps share this.
const TILE: TileLayout<2> = TileLayout::new([SIDE, SIDE]).swizzled(Swizzle::B128);

/// The coordinates of the `n`-th tile of a matrix that is `across` tiles wide.
#[device]
fn corner(n: usize, across: usize) -> [usize; 2] {
    [n / across * SIDE, n % across * SIDE]
}

#[device]
fn fetch(tile: &mut Tile<f32, 2>, input: &LoadMap<f32, 2>, at: [usize; 2], full: Mbarrier) {
    full.arrive_expect_tx(tile.size_in_bytes());
    tma::load(tile, input, at, full);
}

#[kernel(block = THREADS)]
fn transform(
    #[comptime] stages: usize,
    scale: f32,
    input: &LoadMap<f32, 2>,
    output: &StoreMap<f32, 2>,
    tiles_across: usize,
    tile_count: usize,
) {
    let mut tiles = Tiles::<f32, 2>::new(stages, TILE);
    let full = Mbarriers::new(stages);
    let is_leader = thread_index() == 0;

    if is_leader {
        for stage in 0..stages {
            full[stage].init(1);
            let n = block_index() + stage * block_count();
            if n < tile_count {
                fetch(&mut tiles[stage], input, corner(n, tiles_across), full[stage]);
            }
        }
    }
    sync_threads();

    let mut round = 0;
    for n in (block_index()..tile_count).step_by(block_count()) {
        let stage = round % stages;
        full[stage].wait_parity(round / stages);
        let mut tile = tiles[stage];
        for row in (warp_index()..SIDE).step_by(THREADS / 32) {
            tile[[row, lane_index()]] = scale * tile[[row, lane_index()]] + 1.0;
        }
        // TMA is about to read what these threads wrote: the barrier alone does not order that.
        fence::proxy_async_shared();
        sync_threads();

        if is_leader {
            tma::store(output, corner(n, tiles_across), &tile);
            bulk::commit_group();
            let next = n + (stages - 1) * block_count();
            if round > 0 && next < tile_count {
                // The stage of the round before is free once its store has read it.
                bulk::wait_sources_read(1);
                let free = (round - 1) % stages;
                fetch(&mut tiles[free], input, corner(next, tiles_across), full[free]);
            }
        }
        round += 1;
    }
    if is_leader {
        bulk::wait_sources_read(0);
    }
}

fn main() -> Result<(), Error> {
    let mut device = Device::cuda_or_simulator()?;
    if !device.target().has_tma() {
        println!("{} has no TMA, so this runs on the simulator", device.name());
        device = Device::simulator(Target::Sm90a);
    }

    // Neither extent is a multiple of the tile's: TMA clips at the edges.
    let (rows, columns) = (1000, 1500);
    let matrix: Vec<f32> = (0..rows * columns).map(|index| (index % 4093) as f32).collect();
    let input = device.upload(&matrix)?;
    let mut output = device.zeros::<f32>(matrix.len())?;
    let input_map = input.view([rows, columns])?.load_map(TILE)?;
    let output_map = output.view_mut([rows, columns])?.store_map(TILE)?;

    let kernel = device.load(transform(4))?;
    let across = columns.div_ceil(SIDE);
    let arguments = (2.0, &input_map, &output_map, across, across * rows.div_ceil(SIDE));
    kernel.launch(Grid::blocks(device.sm_count()), arguments)?;

    let expected: Vec<f32> = matrix.iter().map(|value| 2.0 * value + 1.0).collect();
    assert!(output.to_vec()? == expected, "the result is wrong");
    println!("Transformed a {rows} x {columns} matrix on {}.\n", device.name());
    println!("The asynchronous instructions in its PTX:");
    let families = ["cp.async", "mbarrier.", "fence.proxy"];
    for line in kernel.ptx().lines().filter(|line| families.iter().any(|name| line.contains(name)))
    {
        println!("  {}", line.trim());
    }
    Ok(())
}

#[test]
fn generated_ptx() {
    insta::assert_snapshot!(transform(4).ptx(Target::Sm90a).unwrap());
}
