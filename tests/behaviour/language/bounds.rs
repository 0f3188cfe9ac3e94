//! Checks that the optimiser replaces by one earlier test still fail exactly where they should.

use crate::support::device;
use ptx_dsl::prelude::*;
use ptx_runtime::Grid;

type Windows = Kernel<(usize, usize, usize, &'static [u32], &'static mut [u32])>;

#[device]
fn window_sum(i: usize, height: usize, width: usize, input: &[u32]) -> u32 {
    let (plane, row, column) = (i / width / height, i / width % height, i % width);
    let mut sum = 0;
    for x in column..(column + 3).min(width) {
        sum = sum * 100 + input[(plane * height + row) * width + x];
    }
    sum
}

/// Tries every small shape, with an input that is long enough and one that is an element short.
fn assert_exact(kernel: Windows) {
    assert!(kernel.ptx(Target::Sm80).unwrap().contains("%usual_sizes"));
    let device = device();
    let kernel = device.load(kernel).unwrap();
    for shape in 0..3 * 3 * 5 {
        let (planes, height, width) = (shape % 3 + 1, shape / 3 % 3 + 1, shape / 9 + 1);
        let input = Vec::from_iter(1..=(planes * height * width) as u32);
        let run = |input: &[u32], len: usize| {
            let (input, mut output) = (device.upload(input)?, device.zeros(len)?);
            kernel.launch(Grid::covering(len), (planes, height, width, &input, &mut output))?;
            output.to_vec()
        };
        let windows = input.chunks(width).flat_map(|row| (0..width).map(move |x| &row[x..]));
        let sums = windows.map(|rest| rest.iter().take(3).fold(0, |sum, value| sum * 100 + value));
        assert_eq!(run(&input, input.len()).unwrap(), Vec::from_iter(sums));

        let short = input.len() - 1;
        let error = run(&input[..short], input.len()).unwrap_err().to_string();
        assert!(error.contains(&format!("the len is {short} but the index is {short}")), "{error}");
    }
}

#[test]
fn a_flat_index_below_a_product() {
    #[kernel(block = 32)]
    fn sums(planes: usize, height: usize, width: usize, input: &[u32], output: &mut [u32]) {
        let i = global_index();
        if i < planes * height * width {
            output[i] = window_sum(i, height, width, input);
        }
    }
    assert_exact(sums());
}

#[test]
fn a_flat_index_below_a_length() {
    #[kernel(block = 32)]
    fn sums(_planes: usize, height: usize, width: usize, input: &[u32], output: &mut [u32]) {
        let i = global_index();
        if i < output.len() {
            output[i] = window_sum(i, height, width, input);
        }
    }
    assert_exact(sums());
}

#[test]
fn an_index_that_is_zero_in_32_bits_is_out_of_bounds() {
    #[kernel(block = 1)]
    fn row_start(row: u32, stride: u32, data: &mut [u32]) {
        data[row as usize * stride as usize] = 1;
    }
    let device = device();
    let (kernel, mut data) = (device.load(row_start()).unwrap(), device.zeros(1).unwrap());
    kernel.launch(Grid::blocks(1), (65_536, 65_536, &mut data)).unwrap();
    let error = data.to_vec().unwrap_err().to_string();
    assert!(error.contains("the len is 1 but the index is 4294967296"), "{error}");
    assert_eq!(data.to_vec().unwrap(), [0]);
}
