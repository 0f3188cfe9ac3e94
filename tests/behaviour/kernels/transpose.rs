use super::{other_targets, refusal, seeds};
use crate::support::device;
use ptx_dsl::{Element, Stage};
use ptx_kernels::{Transpose, transpose};
use ptx_runtime::{Device, Pod};
use rand::rngs::SmallRng;
use rand::{RngCore, SeedableRng};

/// Any bits, so floats include NaN with payloads.
fn random<T: Pod>(len: usize, seed: u64) -> Vec<T> {
    let mut values = vec![T::zeroed(); len];
    SmallRng::seed_from_u64(seed).fill_bytes(bytemuck::cast_slice_mut(&mut values));
    values
}

/// Both matrices start `offset` elements into their buffers. All else in the output must stay.
fn check_strided<T: Pod + Stage<Staged: Element>>(
    device: &Device,
    [rows, columns]: [usize; 2],
    [from, to]: [[usize; 2]; 2],
    offset: usize,
) {
    let span = |[a, b]: [usize; 2], [down, right]: [usize; 2]| {
        offset + a.saturating_sub(1) * down + b.saturating_sub(1) * right + 20
    };
    let input = random::<T>(span([rows, columns], from), 0);
    let mut expected = random::<T>(span([columns, rows], to), 1);
    let (x, mut y) = (device.upload(&input).unwrap(), device.upload(&expected).unwrap());
    transpose(
        x.slice(offset..).unwrap().view_strided([rows, columns], from).unwrap(),
        y.slice_mut(offset..).unwrap().view_strided_mut([columns, rows], to).unwrap(),
    )
    .unwrap();
    for (r, c) in (0..rows).flat_map(|r| (0..columns).map(move |c| (r, c))) {
        expected[offset + c * to[0] + r * to[1]] = input[offset + r * from[0] + c * from[1]];
    }
    let is_right = bytemuck::cast_slice::<T, u8>(&y.to_vec().unwrap())
        == bytemuck::cast_slice::<T, u8>(&expected);
    assert!(is_right, "{rows}x{columns} of {} bytes, strides {from:?} to {to:?}", size_of::<T>());
}

fn check<T: Pod + Stage<Staged: Element>>(device: &Device, [rows, columns]: [usize; 2]) {
    check_strided::<T>(device, [rows, columns], [[columns, 1], [rows, 1]], 0);
}

/// One for each kernel.
const SHAPES: [[usize; 2]; 4] = [[400, 336], [367, 361], [3, 44_000], [67, 131]];

#[test]
fn every_shape_and_size_of_element_is_transposed() {
    let device = device();
    let thin =
        [[0, 0], [0, 5], [5, 0], [1, 1], [1, 132_000], [132_000, 1], [18_800, 7], [32, 4100]];
    for shape in SHAPES.into_iter().chain(thin) {
        check::<u8>(&device, shape);
        check::<half::bf16>(&device, shape);
        check::<f32>(&device, shape);
        check::<f64>(&device, shape);
    }
    if !device.is_simulator() {
        check::<f32>(&device, [1028, 2052]);
        check::<u8>(&device, [2051, 1027]);
    }
}

#[test]
fn views_may_be_padded_unaligned_or_strided() {
    let device = device();
    check_strided::<f32>(&device, [368, 372], [[380, 1], [376, 1]], 4);
    check_strided::<f32>(&device, [368, 372], [[380, 1], [376, 1]], 1);
    check_strided::<f32>(&device, [367, 370], [[380, 1], [376, 1]], 0);
    check_strided::<f32>(&device, [40, 50], [[1, 41], [90, 2]], 3);
    check_strided::<f32>(&device, [240, 590], [[1, 241], [490, 2]], 3);
    check_strided::<f32>(&device, [40, 50], [[0, 1], [1, 50]], 0);
}

#[test]
fn other_targets_and_orders_give_the_same() {
    for device in other_targets().iter().chain(&seeds()) {
        SHAPES.into_iter().for_each(|shape| check::<u16>(device, shape));
    }
}

#[test]
fn a_plan_runs_on_a_stream_and_refuses_a_wrong_shape() {
    let device = device();
    let (plan, stream) = (Transpose::<i32>::new(&device).unwrap(), device.new_stream().unwrap());
    let x = device.upload(&[1, 2, 3, 4, 5, 6]).unwrap();
    let mut y = device.zeros(6).unwrap();
    let words = refusal(plan.run(&stream, x.view([2, 3]).unwrap(), y.view_mut([2, 3]).unwrap()));
    assert!(words.contains("has shape [3, 2], but the output has [2, 3]"), "{words}");
    assert_eq!(y.to_vec().unwrap(), [0; 6]);
    plan.run(&stream, x.view([2, 3]).unwrap(), y.view_mut([3, 2]).unwrap()).unwrap();
    assert_eq!(y.to_vec().unwrap(), [1, 4, 2, 5, 3, 6]);
    assert!(refusal(Transpose::<[u8; 3]>::new(&device)).contains("these have 3"));
}
