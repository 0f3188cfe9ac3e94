use super::{assert_check_failed, hopper};
use crate::support::in_child_process;
use ptx_dsl::prelude::*;
use ptx_runtime::{Error, Grid};

/// The indices of the `n`-th element of a row-major box.
#[device]
fn unflatten<const RANK: usize>(mut n: usize, shape: [usize; RANK]) -> [usize; RANK] {
    let mut indices = [0; RANK];
    #[unroll]
    for dimension in (0..RANK).rev() {
        indices[dimension] = n % shape[dimension];
        n /= shape[dimension];
    }
    indices
}

/// Loads one tile, shows it in row-major order in `seen`, adds 1000 and stores it elsewhere.
#[kernel(block = 64)]
fn move_tile<const RANK: usize>(
    #[comptime] layout: TileLayout<RANK>,
    input: &LoadMap<u16, RANK>,
    from: [i32; RANK],
    seen: &mut [u16],
    output: &StoreMap<u16, RANK>,
    to: [i32; RANK],
) {
    // This pushes the tile off the start of shared memory, which is aligned for any swizzle.
    let full = Mbarrier::new();
    let mut tile = Tiles::<u16, RANK>::new(2, layout)[1];
    if thread_index() == 0 {
        full.init(1);
        full.arrive_expect_tx(tile.size_in_bytes());
        tma::load(&mut tile, input, from, full);
    }
    sync_threads();
    full.wait_parity(0);
    for n in (thread_index()..layout.elements()).step_by(64) {
        let indices = unflatten(n, tile.shape());
        seen[n] = tile[indices];
        tile[indices] += 1000;
    }
    fence::proxy_async_shared();
    sync_threads();
    if thread_index() == 0 {
        tma::store(output, to, &tile);
        bulk::commit_group();
        bulk::wait_sources_read(0);
    }
}

/// Where each element of a tile at `corner` is in the tensor, if it is inside.
fn offsets<const RANK: usize>(
    tensor: [usize; RANK],
    tile: [usize; RANK],
    corner: [i32; RANK],
) -> Vec<Option<usize>> {
    (0..RANK).fold(vec![Some(0)], |outer, d| {
        let inside = move |k: usize| {
            usize::try_from(corner[d] + k as i32).ok().filter(|&index| index < tensor[d])
        };
        outer
            .into_iter()
            .flat_map(|offset| (0..tile[d]).map(move |k| Some(offset? * tensor[d] + inside(k)?)))
            .collect()
    })
}

fn check_move<const RANK: usize>(
    tensor: [usize; RANK],
    layout: TileLayout<RANK>,
    from: [i32; RANK],
    to: [i32; RANK],
) -> Result<(), Error> {
    let device = hopper();
    let values: Vec<u16> = (1..).take(tensor.iter().product()).collect();
    let input = device.upload(&values)?;
    let (mut seen, mut output) =
        (device.upload(&vec![7; layout.elements()])?, device.zeros::<u16>(values.len())?);
    let (input_map, output_map) =
        (input.view(tensor)?.load_map(layout)?, output.view_mut(tensor)?.store_map(layout)?);
    device
        .load(move_tile(layout))?
        .launch(Grid::blocks(1), (&input_map, from, &mut seen, &output_map, to))?;

    let loaded: Vec<u16> = offsets(tensor, layout.shape, from)
        .iter()
        .map(|offset| offset.map_or(0, |at| values[at]))
        .collect();
    assert_eq!(seen.to_vec()?, loaded);
    let mut stored = vec![0; values.len()];
    for (offset, value) in offsets(tensor, layout.shape, to).into_iter().zip(loaded) {
        offset.into_iter().for_each(|at| stored[at] = value + 1000);
    }
    assert_eq!(output.to_vec()?, stored);
    Ok(())
}

#[test]
fn every_rank_clips_at_the_edges() -> Result<(), Error> {
    check_move([104], TileLayout::new([32]), [-8], [88])?;
    check_move([10, 40], TileLayout::new([4, 16]), [-1, 32], [7, 8])?;
    check_move([3, 5, 24], TileLayout::new([2, 3, 8]), [2, -2, 16], [0, 3, 0])?;
    check_move([3, 2, 5, 16], TileLayout::new([2, 2, 3, 16]), [1, 1, 0, 8], [2, 0, 1, 0])?;
    check_move(
        [2, 3, 2, 4, 16],
        TileLayout::new([2, 2, 1, 3, 8]),
        [-1, 1, 1, 2, 8],
        [0, 2, 0, 0, 8],
    )
}

#[test]
fn indexing_undoes_each_swizzle() -> Result<(), Error> {
    for (swizzle, columns) in [(Swizzle::B32, 16), (Swizzle::B64, 32), (Swizzle::B128, 64)] {
        check_move([30, 136], TileLayout::new([19, columns]).swizzled(swizzle), [3, 8], [20, 96])?;
        check_move(
            [4, 6, 72],
            TileLayout::new([3, 5, columns]).swizzled(swizzle),
            [1, 2, 16],
            [0, 0, 0],
        )?;
    }
    Ok(())
}

#[test]
fn a_negative_coordinate_of_a_store_fails_the_launch() {
    in_child_process(|| {
        let message = "a coordinate of this TMA copy must be in 0..=2147483647, but it is -1";
        assert_check_failed(
            check_move([8, 64], TileLayout::new([8, 64]), [0, 0], [-1, 0]),
            message,
        );
    });
}

#[test]
fn a_map_for_another_tile_is_refused_at_launch() {
    let (device, layout) = (hopper(), TileLayout::new([8, 64]));
    let (mut tensor, mut seen) = (device.zeros::<u16>(512).unwrap(), device.zeros(512).unwrap());
    let swizzled = tensor.view([8, 64]).unwrap().load_map(layout.swizzled(Swizzle::B128)).unwrap();
    let plain = tensor.view_mut([8, 64]).unwrap().store_map(layout).unwrap();
    let kernel = device.load(move_tile(layout)).unwrap();
    let error =
        kernel.launch(Grid::blocks(1), (&swizzled, [0, 0], &mut seen, &plain, [0, 0])).unwrap_err();
    assert!(error.to_string().contains("`input`") && error.to_string().contains("B128"), "{error}");
}
