//! Slices, shared memory, indices and comptime values.

use super::run;
use crate::support::device;
use bytemuck::{Pod, Zeroable};
use ptx_dsl::prelude::*;
use ptx_runtime::Grid;

#[test]
fn zip_stops_at_the_shorter_slice() {
    #[kernel(block = 32)]
    fn add(x: &[f32], y: &mut [f32]) {
        for (a, b) in x.iter().zip(y.iter_mut()).skip(global_index()).step_by(global_size()) {
            *b += a * 2.0;
            *b = b.max(0.0);
        }
    }
    let device = device();
    let x: Vec<f32> = (0..200).map(|i| i as f32 - 50.0).collect();
    let mut y = device.upload(&[1.0f32; 203]).unwrap();
    device
        .load(add())
        .unwrap()
        .launch(Grid::blocks(2), (&device.upload(&x).unwrap(), &mut y))
        .unwrap();
    let expected: Vec<f32> = x.iter().map(|a| (1.0 + a * 2.0).max(0.0)).chain([1.0; 3]).collect();
    assert_eq!(y.to_vec().unwrap(), expected);
}

#[test]
fn references_write_through_to_memory() {
    #[device]
    fn bump(value: &mut u32, by: u32) {
        if by % 2 == 0 {
            *value += by;
        }
    }
    #[kernel(block = 4)]
    fn pairs(input: &[u32], output: &mut [u32]) {
        let i = 2 * thread_index();
        let (first, second) = output[i..i + 2].split_at_mut(1);
        first[0] = input[i];
        second.copy_from_slice(&input[i + 1..][..1]);
        std::mem::swap(&mut first[0], &mut second[0]);
        bump(&mut first[0], i as u32 / 2);
    }
    let device = device();
    let mut output = device.zeros(8).unwrap();
    let input = device.upload(&[10, 20, 30, 40, 50, 60, 70, 80]).unwrap();
    device.load(pairs()).unwrap().launch(Grid::blocks(1), (&input, &mut output)).unwrap();
    assert_eq!(output.to_vec().unwrap(), [20, 10, 40, 30, 62, 50, 80, 70]);
}

#[test]
fn structs_have_the_hosts_layout() {
    #[device]
    #[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
    #[repr(C, align(16))]
    struct Block {
        scale: f16,
        zero: i16,
        offset: f32,
        weights: [i8; 8],
    }
    #[device]
    impl Block {
        fn weight(&self, k: usize) -> f32 {
            self.scale.to_f32() * (self.weights[k] as i16 - self.zero) as f32 + self.offset
        }
    }
    #[kernel(block = 2)]
    fn update(replacement: Block, blocks: &mut [Block], sums: &mut [f32]) {
        let i = thread_index();
        sums[i] = (0..8).map(|k| blocks[i].weight(k)).sum();
        let old = blocks[i];
        blocks[i] = Block { weights: old.weights, ..replacement };
        blocks[i].weights[i] = -1;
    }
    let block = |scale, zero| Block {
        scale: f16::from_f32(scale),
        zero,
        offset: 0.5,
        weights: [1, -2, 3, -4, 5, -6, 7, 8],
    };
    let device = device();
    let mut blocks = device.upload(&[block(2.0, 0), block(0.5, -1)]).unwrap();
    let mut sums = device.zeros(2).unwrap();
    device
        .load(update())
        .unwrap()
        .launch(Grid::blocks(1), (block(9.0, -300), &mut blocks, &mut sums))
        .unwrap();
    assert_eq!(sums.to_vec().unwrap(), [28.0, 14.0]);
    let mut expected = [block(9.0, -300); 2];
    (expected[0].weights[0], expected[1].weights[1]) = (-1, -1);
    assert_eq!(blocks.to_vec().unwrap(), expected);
}

#[test]
fn a_method_by_value_reads_through_a_reference_when_it_is_called() {
    #[device]
    #[derive(Clone, Copy)]
    #[repr(C)]
    struct Pair([u32; 2]);
    #[device]
    impl Pair {
        fn weigh(self, #[comptime] weights: (u32, u32), log: &mut [u32]) -> u32 {
            let mut sum = 0;
            for k in 0..2 {
                log[0] = 0;
                sum += self.0[k] * if k == 0 { weights.0 } else { weights.1 };
            }
            sum
        }
    }
    const WEIGHTS: (u32, u32) = (1, 100);
    #[kernel(block = 1)]
    fn weigh_all(input: &[u32], output: &mut [u32]) {
        let (pairs, total) = (shared::<[Pair; 2]>(), shared::<u32>());
        *pairs = [Pair([input[0], 2]), Pair([3, 4])];
        *total = 0;
        for pair in pairs.iter() {
            for _ in 0..input[0] {
                *total += pair.weigh(WEIGHTS, output);
            }
        }
        sync_threads();
        output[0] = total.min(5000);
    }
    assert_eq!(run(weigh_all(), &[3]), [3 * (203 + 403)]);
}

#[test]
fn shared_memory_is_reread_after_a_barrier() {
    #[device]
    fn block_sum(scratch: &mut [u32; 64], value: u32) -> u32 {
        let t = thread_index();
        scratch[t] = value;
        let mut width = 32;
        while width > 0 {
            sync_threads();
            if t < width {
                scratch[t] += scratch[t + width];
            }
            width /= 2;
        }
        sync_threads();
        scratch[0]
    }
    #[kernel(block = 64)]
    fn subtract_first(input: &[u32], output: &mut [u32]) {
        let first = shared::<u32>();
        if thread_index() == 0 {
            *first = input[global_index()];
        }
        let sum = block_sum(shared(), input[global_index()]);
        output[global_index()] = sum - *first;
    }
    let input: Vec<u32> = (5..133).collect();
    let expected: Vec<u32> =
        input.chunks(64).flat_map(|block| [block[1..].iter().sum(); 64]).collect();
    assert_eq!(run(subtract_first(), &input), expected);
}

#[test]
fn a_block_can_use_more_than_48_kib_of_shared_memory() {
    #[kernel(block = 32)]
    fn far_ends(#[comptime] len: usize, input: &[u32], output: &mut [u32]) {
        let (flags, large) = (shared::<[u8; 3]>(), shared_slice::<u32>(len));
        let t = thread_index();
        if t < 3 {
            flags[t] = 7;
        }
        large[len - 1 - t] = input[t];
        large[t] = 1000;
        sync_threads();
        output[t] = large[len - 32 + t] + large[31 - t] + flags[t % 3] as u32;
    }
    let input: Vec<u32> = (0..32).collect();
    for len in [64, 12_256, 12_257, 24_000] {
        assert_eq!(run(far_ends(len), &input), (1007..1039).rev().collect::<Vec<_>>());
    }
}

#[test]
fn a_slice_can_be_a_matrix_and_a_dense_matrix_a_slice() {
    #[kernel(block = 1)]
    fn last(values: &[u32], shape: [usize; 2], matrix: View<u32, 2>, output: &mut [u32]) {
        let view = values.view::<8>(shape);
        output[0] = view[[shape[0] - 1, 0]];
        output[1] = matrix.dense().map_or(99, |all| all.iter().copied().sum());
    }
    let device = device();
    let (values, kernel) =
        (device.upload(&[0, 1, 2, 3, 4, 5]).unwrap(), device.load(last()).unwrap());
    let run = |shape: [usize; 2], extents: [usize; 2], strides: [usize; 2]| {
        let (matrix, mut output) = (values.view_strided(extents, strides)?, device.zeros(2)?);
        assert_eq!(matrix.is_dense(4), strides == [3, 1] || extents == [1, 3]);
        kernel.launch(Grid::blocks(1), (&values, shape, matrix, &mut output))?;
        output.to_vec()
    };
    assert_eq!(run([3, 2], [2, 3], [3, 1]).unwrap(), [4, 15]);
    assert_eq!(run([2, 2], [1, 3], [7, 1]).unwrap(), [2, 3]);
    assert_eq!(run([1, 6], [2, 3], [1, 2]).unwrap(), [0, 99]);
    assert_eq!(run([1, 6], [2, 3], [0, 1]).unwrap(), [0, 99]);
    for (shape, words) in [
        ([4, 2], "does not fit"),
        ([1 << 32, 1 << 32], "does not fit"),
        ([2, 3], "rows of 12 bytes"),
    ] {
        let message = run(shape, [2, 3], [3, 1]).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_view_has_aligned_rows_if_its_start_and_strides_allow_vectors() {
    #[kernel(block = 1)]
    fn last_row(from: View<u32, 2>, mut to: ViewMut<u32, 2, 4>) {
        let last = from.window([from.shape()[0] - 1, 0], [1, 4]).unwrap();
        let values = last.aligned_rows::<16>().map_or([99; 4], |it| it.load_vector([0, 0]));
        if let Some(mut to) = to.aligned_rows_mut::<16>() {
            to.store_vector([1, 0], values);
        }
    }
    let device = device();
    let input = device.upload(&Vec::from_iter(0..32)).unwrap();
    let kernel = device.load(last_row()).unwrap();
    let run = |start: usize, rows: usize, strides: [usize; 2], pitch: usize| {
        let rest = input.slice(start..)?;
        let from = rest.view_strided([rows, 4], strides)?;
        let mut output = device.zeros(16)?;
        let to = output.view_strided_mut([2, 4], [pitch, 1])?;
        kernel.launch(Grid::blocks(1), (from, to))?;
        output.slice(pitch..pitch + 4)?.to_vec()
    };
    assert_eq!(run(4, 2, [8, 1], 4).unwrap(), [12, 13, 14, 15]);
    assert_eq!(run(4, 1, [7, 1], 8).unwrap(), [4, 5, 6, 7]);
    for (start, strides) in [(2, [8, 1]), (2, [6, 1]), (4, [8, 2]), (4, [8, 0])] {
        assert_eq!(run(start, 2, strides, 4).unwrap(), [99; 4], "{start}, {strides:?}");
    }
    assert_eq!(run(4, 2, [8, 1], 6).unwrap(), [0; 4]);
    let ptx = kernel.ptx();
    assert!(ptx.contains("ld.global.nc.v4") && ptx.contains("st.global.v4"), "{ptx}");
}

#[test]
fn an_aligned_view_says_nothing_of_its_address_where_it_does_not_exist() {
    #[kernel(block = 1)]
    fn first_row(values: &[u32], start: usize, matrix: View<u32, 2, 16>, output: &mut [u32]) {
        let rest = &values[start..];
        if global_address(&rest[0]) % 16 == 0 || start == 3 {
            output[0] = rest.view::<16>([1, 4]).row([0]).load_vector::<4>(0)[3];
        }
        let window = matrix.window([0, start], [1, 4]);
        output[1] = window.map_or(99, |it| it.row([0])[0]);
        output[2] = (global_address(&matrix[[0, start]]) % 16) as u32;
    }
    let device = device();
    let values = device.upload(&Vec::from_iter(0..8)).unwrap();
    let kernel = device.load(first_row()).unwrap();
    let run = |start: usize| {
        let mut output = device.zeros(3)?;
        kernel.launch(Grid::blocks(1), (&values, start, values.view([1, 8])?, &mut output))?;
        output.to_vec()
    };
    assert_eq!(run(4).unwrap(), [7, 4, 0]);
    assert_eq!(run(1).unwrap(), [0, 99, 4]);
    let message = run(3).unwrap_err().to_string();
    assert!(message.contains("a view must be aligned to 16 bytes, but is 12"), "{message}");
}

#[test]
fn indices_in_three_dimensions() {
    #[kernel(block = (4, 3, 2))]
    fn positions(mut output: ViewMut<u32, 3>) {
        let [depth, height, width] = output.shape();
        assert_eq!([global_size_z(), global_size_y(), global_size()], [depth, height, width]);
        let block =
            (block_index_z() * block_count_y() + block_index_y()) * block_count() + block_index();
        output[[global_index_z(), global_index_y(), global_index()]] =
            (block * 100 + thread_rank()) as u32;
    }
    let device = device();
    let mut output = device.zeros::<u32>(4 * 9 * 8).unwrap();
    let view = output.view_mut([4, 9, 8]).unwrap();
    device.load(positions()).unwrap().launch(Grid::blocks_3d(2, 3, 2), (view,)).unwrap();
    let expected = (0..4 * 9 * 8).map(|i| {
        let (z, y, x) = (i / 72, i / 8 % 9, i % 8);
        ((z / 2 * 3 + y / 3) * 2 + x / 4) * 100 + (z % 2 * 3 + y % 3) * 4 + x % 4
    });
    assert_eq!(output.to_vec().unwrap(), expected.collect::<Vec<u32>>());
}

#[test]
fn comptime_values_specialise_the_kernel() {
    #[derive(Clone)]
    enum Finish {
        Keep,
        Add(u32),
    }
    #[derive(Clone)]
    struct Config {
        threads: usize,
        coefficients: Vec<u32>,
        finish: Finish,
    }
    const SQUARES: [u32; 12] = [0, 1, 4, 9, 16, 25, 36, 49, 64, 81, 100, 121];
    #[device]
    fn power(x: u32, #[comptime] exponent: usize) -> u32 {
        if exponent == 0 { 1 } else { x * power(x, exponent - 1) }
    }
    #[kernel(block = config.threads)]
    fn polynomial(
        #[comptime] config: Config,
        #[comptime] last: impl Fn(u32) -> u32,
        input: &[u32],
        output: &mut [u32],
    ) {
        let x = input[global_index()];
        let mut sum = SQUARES[x as usize];
        for (exponent, coefficient) in config.coefficients.iter().enumerate() {
            sum += coefficient * power(x, exponent);
        }
        output[global_index()] = last(match config.finish {
            Finish::Keep => sum,
            Finish::Add(offset) => sum + offset,
        });
    }
    let config = Config { threads: 2, coefficients: vec![1, 0, 2], finish: Finish::Keep };
    let factor = 10u32;
    let scaled = device_closure!(move |sum: u32| sum * host!(factor));
    assert_eq!(run(polynomial(config.clone(), scaled), &[0, 1, 2, 11]), [10, 40, 130, 3640]);
    let config = Config { finish: Finish::Add(5), ..config };
    assert_eq!(
        run(polynomial(config, device_closure!(|sum: u32| sum)), &[0, 1, 2, 11]),
        [6, 9, 18, 369]
    );
}

#[test]
fn a_kernel_can_be_generic() {
    #[kernel(block = 32)]
    fn sums<T: Number, const WIDTH: usize>(input: &[T], output: &mut [T]) {
        let row = thread_index();
        if let Some(slot) = output.get_mut(row) {
            *slot = input.load_vector::<WIDTH>(row * WIDTH).iter().sum();
        }
    }
    let device = device();
    let mut integers = device.zeros::<i16>(2).unwrap();
    let input = device.upload(&std::array::from_fn::<i16, 16, _>(|i| 3 - i as i16)).unwrap();
    device
        .load(sums::<i16, 8>())
        .unwrap()
        .launch(Grid::blocks(1), (&input, &mut integers))
        .unwrap();
    assert_eq!(integers.to_vec().unwrap(), [-4, -68]);
    let mut halves = device.zeros::<bf16>(2).unwrap();
    let input = device.upload(&[1.0, 2.0, 0.5, -4.0].map(bf16::from_f32)).unwrap();
    device.load(sums::<bf16, 2>()).unwrap().launch(Grid::blocks(1), (&input, &mut halves)).unwrap();
    assert_eq!(halves.to_vec().unwrap(), [3.0, -3.5].map(bf16::from_f32));
}

#[test]
fn a_view_moves_vectors_if_its_alignment_allows() {
    #[kernel(block = 2)]
    fn shift<const ALIGN: usize>(
        x: View<u32, 2, ALIGN>,
        mut y: ViewMut<u32, 2, ALIGN>,
        from: usize,
    ) {
        y.store_vector([thread_index(), 0], x.load_vector::<4>([thread_index(), from]));
    }
    fn check<const ALIGN: usize>(has_vectors: bool) {
        let device = device();
        let kernel = device.load(shift::<ALIGN>()).unwrap();
        assert_eq!(kernel.ptx().contains("ld.global.nc.v4"), has_vectors);
        let x = device.upload(&std::array::from_fn::<u32, 16, _>(|i| i as u32)).unwrap();
        let mut y = device.zeros::<u32>(8).unwrap();
        let mut run = |from: usize| {
            kernel.launch(Grid::blocks(1), (x.view([2, 8])?, y.view_mut([2, 4])?, from))?;
            y.to_vec()
        };
        assert_eq!(run(4).unwrap(), [4, 5, 6, 7, 12, 13, 14, 15]);
        assert!(run(8).unwrap_err().check_failure().is_some());
    }
    check::<16>(true);
    check::<4>(false);
    check::<1>(false);
}

#[test]
fn slices_can_be_chosen_and_exchanged_at_run_time() {
    #[kernel(block = 8)]
    fn prefix_sums(input: &[u32], output: &mut [u32]) {
        let t = thread_index();
        let (mut from, mut to) = (shared_slice::<u32>(8), shared_slice::<u32>(8));
        let own = if t < 4 { &input[4..] } else { &input[..4] };
        from[t] = own[t % 4];
        let mut distance = 1;
        while distance < 8 {
            sync_threads();
            to[t] = from[t] + if t >= distance { from[t - distance] } else { 0 };
            std::mem::swap(&mut from, &mut to);
            distance *= 2;
        }
        output[t] = from[t];
    }
    assert_eq!(
        run(prefix_sums(), &[1, 2, 3, 4, 10, 20, 30, 40]),
        [10, 30, 60, 100, 101, 103, 106, 110]
    );
}

#[test]
fn a_branch_can_give_exclusive_references() {
    #[device]
    fn either<'a>(first: bool, a: &'a mut [u32], b: &'a mut [u32]) -> &'a mut [u32] {
        if first { a } else { b }
    }
    #[kernel(block = 1)]
    fn alternate(input: &[u32], output: &mut [u32]) {
        let (a, b) = (shared::<[u32; 1]>(), shared::<[u32; 1]>());
        (a[0], b[0]) = (1, 0);
        for round in 0..input[0] {
            let (from, to) = if round % 2 == 0 { (&*a, &mut *b) } else { (&*b, &mut *a) };
            to[0] = from[0] * 3;
        }
        either(input[1] == 0, a, b)[0] += 1000;
        let target = match input[2] {
            0 => &mut output[0],
            _ => &mut output[1],
        };
        *target = a[0];
        output[2] = match input.get(3).copied() {
            Some(output) => output,
            None => b[0],
        };
    }
    assert_eq!(run(alternate(), &[3, 0, 0]), [1009, 0xDEAD_BEEF, 27]);
    assert_eq!(run(alternate(), &[4, 1, 1]), [0xDEAD_BEEF, 81, 1027]);
}
