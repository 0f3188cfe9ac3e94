use super::devices;
use ptx_dsl::prelude::*;
use ptx_runtime::{Device, Grid};

/// Each tile gets one more than its place in the order, for each time that it is visited.
#[kernel(block = 1)]
fn visit(#[comptime] group: usize, rows: usize, columns: usize, places: &mut [u32]) {
    for (round, [row, column]) in TileSchedule::new([rows, columns], group).tiles().enumerate() {
        assert!(row < rows && column < columns);
        places[row * columns + column] += (round * block_count() + block_index() + 1) as u32;
    }
}

fn places(device: &Device, group: usize, [rows, columns]: [usize; 2], blocks: usize) -> Vec<u32> {
    let mut places = device.zeros(rows * columns).unwrap();
    let kernel = device.load(visit(group)).unwrap();
    kernel.launch(Grid::blocks(blocks), (rows, columns, &mut places)).unwrap();
    places.to_vec().unwrap()
}

#[test]
fn every_tile_is_taken_once_whatever_the_counts() {
    let device = &devices(Target::Sm80)[0];
    for group in [1, 3, 8] {
        for tiles in [[0, 0], [0, 5], [5, 0], [1, 1], [1, 9], [9, 1], [8, 8], [19, 7]] {
            let mut places = places(device, group, tiles, 6);
            places.sort_unstable();
            assert_eq!(places, Vec::from_iter(1..=(tiles[0] * tiles[1]) as u32), "{tiles:?}");
        }
    }
}

#[test]
fn the_order_goes_across_one_group_of_rows_and_back_through_the_next() {
    let expected = [[1, 3, 5], [2, 4, 6], [11, 9, 7], [12, 10, 8], [13, 14, 15]];
    assert_eq!(places(&devices(Target::Sm80)[0], 2, [5, 3], 4), expected.concat());
}

#[test]
fn a_cluster_takes_consecutive_rows_of_one_column_even_past_the_last() {
    #[kernel(block = 1, cluster = 2)]
    fn visit(rows: usize, columns: usize, places: &mut [u32]) {
        let tiles = TileSchedule::new([rows, columns], 4).tiles();
        for (round, [row, column]) in tiles.enumerate() {
            let place = round * cluster::count() + cluster::index();
            places[row * columns + column] += (10 * (place + 1) + cluster::rank()) as u32;
        }
    }
    let device = &devices(Target::Sm90)[0];
    let mut places = device.zeros::<u32>(12).unwrap();
    device.load(visit()).unwrap().launch(Grid::blocks(8), (5, 2, &mut places)).unwrap();
    let expected = [[10, 30], [11, 31], [20, 40], [21, 41], [60, 50], [61, 51]];
    assert_eq!(places.to_vec().unwrap(), expected.concat());
}
