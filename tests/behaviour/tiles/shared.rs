//! One layout, as seen by indexing, TMA, `cp.async`, `ldmatrix` and `stmatrix`.

use super::*;
use crate::support::in_child_process;
use ptx_runtime::Grid;

fn counting(len: usize) -> Vec<u16> {
    (1..=len as u16).collect()
}

#[device]
fn dump<T: Element>(tile: &Tile<T, 2>, matrix: &mut [T]) {
    let [rows, columns] = tile.shape();
    for at in (thread_index()..rows * columns).step_by(block_size()) {
        matrix[at] = tile[[at / columns, at % columns]];
    }
}

/// The window of a matrix at `origin`, with zeros outside.
fn window(matrix: &[u16], whole: [usize; 2], origin: [usize; 2], shape: [usize; 2]) -> Vec<u16> {
    let element = |at: usize| {
        let [row, column] = [origin[0] + at / shape[1], origin[1] + at % shape[1]];
        if row < whole[0] && column < whole[1] { matrix[row * whole[1] + column] } else { 0 }
    };
    (0..shape[0] * shape[1]).map(element).collect()
}

#[test]
fn tma_moves_wide_tiles_and_their_parts() {
    #[kernel(block = 64)]
    fn in_halves(
        #[comptime] layout: TileLayout<2>,
        input: &LoadMap<u16, 2>,
        seen: &mut [u16],
        output: &StoreMap<u16, 2>,
    ) {
        let (mut tile, full) = (Tile::<u16, 2>::new(layout), Mbarrier::new());
        let [rows, columns] = layout.shape;
        if thread_index() == 0 {
            full.init(1);
            full.arrive_expect_tx(tile.size_in_bytes());
            for half in 0..2usize {
                let part = tile.part_mut([rows / 2, columns], [half, 0]);
                tma::load(part, input, [3 + half * rows / 2, 8], full);
            }
        }
        sync_threads();
        full.wait_parity(0);
        dump(&tile, seen);
        if thread_index() == 0 {
            tma::store(output, [0, 0], &tile);
            bulk::commit_group();
            bulk::wait_sources_read(0);
        }
    }
    let (device, whole) = (device_with(Target::Sm90), [30, 296]);
    let matrix = counting(whole[0] * whole[1]);
    let input = device.upload(&matrix).unwrap();
    for shape in [[32, 48], [16, 96], [32, 320], [16, 24]] {
        let layout = swizzled::<u16>(shape);
        let [mut seen, mut output] =
            [(); 2].map(|()| device.zeros::<u16>(layout.elements()).unwrap());
        let from =
            input.view(whole).unwrap().load_map(layout.part([shape[0] / 2, shape[1]])).unwrap();
        let to = output.view_mut(shape).unwrap().store_map(layout).unwrap();
        let kernel = device.load(in_halves(layout)).unwrap();
        kernel.launch(Grid::blocks(1), (&from, &mut seen, &to)).unwrap();
        let expected = window(&matrix, whole, [3, 8], shape);
        assert!(seen.to_vec().unwrap() == expected, "{layout:?}");
        assert!(output.to_vec().unwrap() == expected, "{layout:?}");
    }
}

#[test]
fn threads_fill_a_tile_of_any_layout_together() {
    check_filling::<16>(304);
}

#[test]
fn rows_on_four_or_eight_bytes_fill_a_tile_too() {
    check_filling::<4>(302);
    check_filling::<8>(300);
}

fn check_filling<const ALIGN: usize>(pitch: usize) {
    #[kernel(block = threads)]
    fn fill<const ALIGN: usize>(
        #[comptime] threads: usize,
        #[comptime] layout: TileLayout<2>,
        input: View<u16, 2, ALIGN>,
        origin: [usize; 2],
        seen: &mut [u16],
    ) {
        let mut tile = Tile::<u16, 2>::new(layout);
        cp_async::load_tile(&mut tile, &input, origin);
        cp_async::wait_all();
        sync_threads();
        dump(&tile, seen);
    }
    let device = crate::support::device();
    let matrix = counting(40 * pitch);
    let input = device.upload(&matrix).unwrap();
    for (threads, layout) in [
        (128, swizzled::<u16>([32, 64])),
        (96, swizzled::<u16>([24, 32])),
        (32, swizzled::<u16>([8, 320])),
        (64, TileLayout::new([13, 40]).padded(8)),
    ] {
        let kernel = device.load(fill::<ALIGN>(threads, layout)).unwrap();
        let origins = [[0, 0], [30, 272], [1 << 40, 0], [0, 1 << 40]];
        for (whole, origin) in origins.into_iter().flat_map(|it| [([40, 299], it), ([40, 296], it)])
        {
            let visible = window(&matrix, [40, pitch], [0, 0], whole);
            let mut seen = device.zeros::<u16>(layout.elements()).unwrap();
            let view = input.view_strided(whole, [pitch, 1]).unwrap();
            kernel.launch(Grid::blocks(1), (view, origin, &mut seen)).unwrap();
            let expected = window(&visible, whole, origin, layout.shape);
            assert!(seen.to_vec().unwrap() == expected, "{layout:?} at {origin:?}");
        }
        // Where there is no second row, or no element, nothing makes the view aligned.
        for (first, shape) in [(0, [1, 13]), (0, [1, 16]), (1, [0, 13]), (1, [5, 0])] {
            let (mut seen, rest) =
                (device.zeros::<u16>(layout.elements()).unwrap(), input.slice(first..).unwrap());
            let view = rest.view_strided(shape, [13, 1]).unwrap();
            kernel.launch(Grid::blocks(1), (view, [0, 0], &mut seen)).unwrap();
            let expected = window(&matrix[..shape[0] * shape[1]], shape, [0, 0], layout.shape);
            assert!(seen.to_vec().unwrap() == expected, "{layout:?} from {shape:?}");
        }
    }
}

#[test]
fn threads_gather_rows() {
    #[kernel(block = 64)]
    fn gather(input: View<u16, 2, 16>, rows: &[usize], seen: &mut [u16]) {
        let mut tile = Tile::<u16, 2>::new(host!(swizzled::<u16>([16, 64])));
        cp_async::gather_rows(&mut tile, &input, |row| rows[row], 16);
        cp_async::wait_all();
        sync_threads();
        dump(&tile, seen);
    }
    let (device, whole) = (crate::support::device(), [10, 72]);
    let matrix = counting(whole[0] * whole[1]);
    let rows = Vec::from_iter((0..15).map(|row| row * 7 % 12).chain([usize::MAX]));
    let (input, chosen) = (device.upload(&matrix).unwrap(), device.upload(&rows).unwrap());
    let mut seen = device.zeros::<u16>(16 * 64).unwrap();
    let arguments = (input.view(whole).unwrap(), &chosen, &mut seen);
    device.load(gather()).unwrap().launch(Grid::blocks(1), arguments).unwrap();
    let expected = rows.iter().flat_map(|&row| window(&matrix, whole, [row, 16], [1, 64]));
    assert!(seen.to_vec().unwrap().into_iter().eq(expected));
}

#[test]
fn a_window_exists_only_inside_its_view_and_on_its_alignment() {
    #[kernel(block = 1)]
    fn corner(input: View<u16, 2, 4>, origin: [usize; 2], out: &mut [u16]) {
        out[0] = if let Some(inside) = input.window(origin, [2, 4]) { inside[[1, 3]] } else { 0 };
    }
    let device = crate::support::device();
    let (input, kernel) =
        (device.upload(&counting(4 * 8)).unwrap(), device.load(corner()).unwrap());
    let outside = [[3, 0], [0, 6], [0, 1], [usize::MAX, 0], [0, usize::MAX - 1]].map(|at| (at, 0));
    for (origin, expected) in [([0, 0], 12), ([2, 4], 32)].into_iter().chain(outside) {
        let mut out = device.upload(&[99u16]).unwrap();
        kernel.launch(Grid::blocks(1), (input.view([4, 8]).unwrap(), origin, &mut out)).unwrap();
        assert_eq!(out.to_vec().unwrap(), [expected], "{origin:?}");
    }
}

/// Copies the input's lower right quarter to the upper right of a second tile, through registers.
#[kernel(block = 32 * WARPS)]
fn through_registers<T: TileElement, const WARPS: usize>(
    #[comptime] layout: TileLayout<2>,
    #[comptime] flipped: [bool; 2],
    input: &[T],
    output: &mut [T],
) {
    let source = oriented(staged(layout, input), host!(flipped[0]));
    let copy = staged(layout, input);
    let mut destination = oriented(copy, host!(flipped[1]));
    let half = source.shape()[0] / 2;
    let registers = RegisterTile::<T, WARPS>::load(source.part([half, half], [1, 1]));
    registers.store(destination.part_mut([half, half], [0, 1]));
    sync_threads();
    dump(&copy, output);
}

macro_rules! check_moves {
    ($ty:ty, $warps:literal, $layout:expr, $flipped:expr, $target:expr) => {{
        let (layout, flipped): (TileLayout<2>, [bool; 2]) = ($layout, $flipped);
        let (device, side) = (device_with($target), layout.shape[0]);
        let matrix: Vec<i32> = (0..side * side).map(|at| (at * at / 7 % 127) as i32).collect();
        let at =
            |row, column, flipped| if flipped { column * side + row } else { row * side + column };
        let (mut expected, half) = (matrix.clone(), side / 2);
        for (row, column) in (0..half).flat_map(|row| (half..side).map(move |column| (row, column)))
        {
            expected[at(row, column, flipped[1])] = matrix[at(half + row, column, flipped[0])];
        }
        let input = device.upload(&exactly::<$ty>(&matrix)).unwrap();
        let mut output = device.zeros::<$ty>(side * side).unwrap();
        let kernel = through_registers::<$ty, $warps>(layout, flipped);
        let kernel = device.load_for($target, kernel).unwrap();
        kernel.launch(Grid::blocks(1), (&input, &mut output)).unwrap();
        assert!(output.to_vec().unwrap() == exactly::<$ty>(&expected), "{layout:?} {flipped:?}");
        kernel
    }};
}

#[test]
fn register_tiles_load_and_store_parts_in_any_orientation() {
    for target in [Target::Sm80, Target::Sm90] {
        for flipped in [[false, false], [true, false], [false, true]] {
            let halves = [
                check_moves!(f16, 4, swizzled::<f16>([128, 128]), flipped, target),
                check_moves!(f16, 1, swizzled::<f16>([32, 32]), flipped, target),
                check_moves!(f16, 1, TileLayout::new([48, 48]).padded(8), flipped, target),
            ];
            if target == Target::Sm90 || !flipped[1] {
                halves[..2].iter().for_each(assert_clean);
            }
            check_moves!(u8, 1, swizzled::<u8>([64, 64]), flipped, target);
            check_moves!(Tf32, 1, swizzled::<Tf32>([16, 16]), flipped, target);
            let singles =
                check_moves!(f32, 4, TileLayout::new([128, 128]).padded(8), flipped, Target::Sm90);
            if flipped == [false; 2] {
                assert_clean(&singles);
            }
            check_moves!(f64, 1, swizzled::<f64>([32, 32]), flipped, target);
        }
    }
}

#[test]
fn a_part_past_the_end_fails_the_launch() {
    #[kernel(block = 32)]
    fn reach(index: usize, out: &mut [u16]) {
        let mut tile = Tile::<u16, 2>::new(host!(swizzled::<u16>([16, 64])));
        tile.part_mut([8, 32], [1, index])[[0, thread_index()]] = 1;
        out[0] = 1;
    }
    in_child_process(|| {
        let device = crate::support::device();
        let mut out = device.zeros::<u16>(1).unwrap();
        device.load(reach()).unwrap().launch(Grid::blocks(1), (2, &mut out)).unwrap();
        let error = device.synchronize().unwrap_err();
        let message = "index out of bounds: the tile has 2 such parts across but the index is 2";
        assert_eq!(error.check_failure().unwrap().message, message);
    });
}
