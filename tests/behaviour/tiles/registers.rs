//! What is done to register tiles besides products.

use super::*;
use ptx_runtime::Grid;

fn run(kernel: Kernel<(&'static mut [i32],)>, len: usize) -> Vec<i32> {
    let device = crate::support::device();
    let mut out = device.upload(&vec![-1; len]).unwrap();
    let kernel = device.load(kernel).unwrap();
    kernel.launch(Grid::blocks(1), (&mut out,)).unwrap();
    let out = out.to_vec().unwrap();
    assert_clean(&kernel);
    out
}

fn table<T>([rows, columns]: [usize; 2], f: impl Fn(i32, i32) -> T) -> Vec<T> {
    (0..rows * columns).map(|at| f((at / columns) as i32, (at % columns) as i32)).collect()
}

#[device]
fn numbered<const WARPS: usize>(#[comptime] shape: [usize; 2]) -> RegisterTile<i32, WARPS> {
    RegisterTile::from_fn(shape, |[row, column]| (row * 37 + column * column) as i32 % 101)
}

fn number(row: i32, column: i32) -> i32 {
    (row * 37 + column * column) % 101
}

#[test]
fn elements_keep_their_positions_through_every_change_of_type() {
    #[kernel(block = 32 * WARPS)]
    fn convert<const WARPS: usize>(#[comptime] shape: [usize; 2], out: &mut [i32]) {
        let start = numbered::<WARPS>(shape);
        let singles = start.cast::<u8>().map(|x| Tf32::nearest(x as f32));
        let halves = singles.map(|x| x.0 as i8).cast::<bf16>().cast::<f64>();
        let both = singles.zip(halves, |a, b| a.0 as i32 * 1000 + b as i32);
        show(both.map_indexed(|[row, _], x| x + 1_000_000 * row as i32), out);
    }
    let expected = |shape| table(shape, |row, column| number(row, column) * 1001 + 1_000_000 * row);
    assert_eq!(run(convert::<1>([24, 32]), 24 * 32), expected([24, 32]));
    assert_eq!(run(convert::<4>([128, 16]), 128 * 16), expected([128, 16]));
}

#[test]
fn rows_and_columns_reduce_and_broadcast() {
    #[kernel(block = 64 * WARPS)]
    fn reduce<const WARPS: usize>(#[comptime] shape: [usize; 2], out: &mut [i32]) {
        let [rows, columns] = shape;
        // Two groups of warps have tiles of their own, and the second one's results count.
        let group = warp_index() / WARPS;
        let tile = numbered::<WARPS>(shape).map(|x| x * group as i32);
        let sums = tile.reduce_rows(|a, b| a + b);
        let greatest = tile.cast::<u8>().reduce_columns(|a, b| a.max(b));
        let least = tile.reduce_columns(|a, b| a.min(b));
        let indices = PerRow::from_fn(rows, |row| row as i32);
        if group == 1 {
            let mixed =
                tile.zip_rows(sums.zip(indices, |sum, row| sum - row), |x, sum| x + 128 * sum);
            show(mixed.zip_columns(greatest.map(|x| x as i32), |x, top| x - top), out);
            sums.for_each(|row, sum| out[rows * columns + row] += sum);
            least.for_each(|column, low| out[rows * columns + rows + column] += low);
        }
    }
    for (kernel, shape) in [(reduce::<1>([16, 48]), [16, 48]), (reduce::<4>([64, 16]), [64, 16])] {
        let [rows, columns] = shape.map(|extent| 0..extent as i32);
        let sum = |row| columns.clone().map(|column| number(row, column)).sum::<i32>();
        let down = |column| rows.clone().map(move |row| number(row, column));
        let mut expected =
            table(shape, |r, c| number(r, c) + 128 * (sum(r) - r) - down(c).max().unwrap());
        expected.extend(rows.clone().map(|row| sum(row) - 1));
        expected.extend(columns.clone().map(|column| down(column).min().unwrap() - 1));
        assert_eq!(run(kernel, expected.len()), expected);
    }
}

#[test]
fn parts_and_transposes_are_of_the_right_elements() {
    #[kernel(block = 128)]
    fn part(out: &mut [i32]) {
        show(numbered::<4>([128, 48]).cast::<f16>().part([64, 16], [1, 2]).cast::<i32>(), out);
    }
    assert_eq!(run(part(), 64 * 16), table([64, 16], |row, column| number(64 + row, 32 + column)));

    #[kernel(block = 32)]
    fn transpose(out: &mut [i32]) {
        show(numbered::<1>([16, 24]).cast::<bf16>().transposed().to_warp_tile().cast::<i32>(), out);
    }
    assert_eq!(run(transpose(), 16 * 24), table([24, 16], |row, column| number(column, row)));
}

#[kernel(block = 128)]
fn copy_block<T: TileElement, const ALIGN: usize>(
    #[comptime] reverses: bool,
    input: View<T, 2>,
    origin: [usize; 2],
    mut output: ViewMut<T, 2, ALIGN>,
) {
    let tile = WarpgroupTile::load_global([64, 32], &input, [1, 2]);
    if reverses {
        tile.scatter_rows(
            &mut output,
            |row| if row % 3 == 0 { usize::MAX } else { 63 - row },
            origin[1],
        );
    } else {
        tile.store_global(&mut output, origin);
    }
}

macro_rules! check_stores {
    ($ty:ty, $align:literal) => {
        let device = crate::support::device();
        let input = device.upload(&table([60, 30], |r, c| <$ty>::of(number(r, c)))).unwrap();
        let loaded = |r, c| if r + 1 < 60 && c + 2 < 30 { number(r + 1, c + 2) } else { 0 };
        for reverses in [false, true] {
            let kernel = device.load(copy_block::<$ty, $align>(reverses)).unwrap();
            for origin in [[0, 0], [3, 4], [2, 5], [20, 24], [70, 0], [0, 48]] {
                let mut output = device.upload(&[<$ty>::of(111); 70 * 48]).unwrap();
                let views = (input.view([60, 30]).unwrap(), output.view_mut([70, 48]).unwrap());
                kernel.launch(Grid::blocks(1), (views.0, origin, views.1)).unwrap();
                let expected = table([70, 48], |r, c| {
                    let row = if reverses { 63 - r } else { r - origin[0] as i32 };
                    let column = c - origin[1] as i32;
                    let is_inside = (0..64).contains(&row) && (0..32).contains(&column);
                    let is_stored = is_inside && !(reverses && row % 3 == 0);
                    <$ty>::of(if is_stored { loaded(row, column) } else { 111 })
                });
                assert!(output.to_vec().unwrap() == expected, "{origin:?} {reverses}");
            }
        }
    };
}

#[test]
fn stores_to_global_memory_stop_at_the_edges_and_scatter() {
    check_stores!(bf16, 4);
    check_stores!(f32, 4);
    check_stores!(u8, 16);
}

#[test]
fn a_role_stores_through_a_captured_view_in_a_loop() {
    #[kernel(block = 64)]
    fn bands(mut out: ViewMut<i32, 2, 8>) {
        let (_, second) = (Role::warps(1), Role::warps(1));
        second.run(|| {
            for top in (0..out.shape()[0]).step_by(8) {
                numbered::<1>([8, 8]).store_global(&mut out, [top, 0]);
            }
        });
    }
    let device = crate::support::device();
    let mut out = device.zeros::<i32>(20 * 8).unwrap();
    let view = out.view_mut([20, 8]).unwrap();
    device.load(bands()).unwrap().launch(Grid::blocks(1), (view,)).unwrap();
    assert_eq!(out.to_vec().unwrap(), table([20, 8], |row, column| number(row % 8, column)));
}
