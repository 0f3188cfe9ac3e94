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
