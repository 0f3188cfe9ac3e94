//! Triton's kernels.

use crate::compilers::source;
use crate::harness::Given::{Int, Output};
use crate::harness::{Kernel, buffer, histogram, items, product, reals, running_sums, sorted};
use half::{bf16, f16};
use ptx_dsl::{Swizzle, TileLayout};
use ptx_runtime::{Class, ForeignArgument as Argument};

/// Triton puts no proxy fence between `cp.async` and a `wgmma` that reads its bytes.
const UNFENCED: &[Class] = &[Class::MissingProxyFence];

macro_rules! kernel {
    ($name:literal, $target:ident) => {
        Kernel::new(source!("triton/kernels.py", $target, $name), $name)
    };
}
pub(crate) use kernel;

fn softmax_of(scores: impl Iterator<Item = f64>) -> Vec<f64> {
    let weights = Vec::from_iter(scores.map(f64::exp));
    let total: f64 = weights.iter().sum();
    weights.into_iter().map(|weight| weight / total).collect()
}

fn halves(count: usize) -> Vec<f16> {
    reals(count).into_iter().map(f16::from_f32).collect()
}

/// What Triton passes for a descriptor: the map, then the shape and the strides.
fn descriptor(map: Argument<'_>, rows: usize, columns: usize) -> [Argument<'_>; 5] {
    let [rows, width] = [rows, columns].map(|extent| Argument::value(extent as i32));
    [map, rows, width, Argument::value(columns as i64), Argument::value(1i64)]
}

crate::tests! {
    fn add() {
        let both = reals(2600);
        let (x, y) = both.split_at(1300);
        let sums = Vec::from_iter(x.iter().zip(y).map(|(x, y)| x + y));
        kernel!("add", Sm80).blocks(3, 1).gives(&[buffer(x), buffer(y), Output(1300), Int(1300)], &sums);
    }

    fn softmax() {
        let x = reals(4 * 781);
        let expected = Vec::from_iter(x.chunks(781).flat_map(|row| softmax_of(row.iter().map(|&it| it.into()))));
        let given = [buffer(&x), Output(x.len()), Int(781)];
        kernel!("softmax", Sm90a).blocks(4, 1).approximates::<f32>(&given, &expected, 1e-8);
    }

    fn layer_norm() {
        const WIDTH: usize = 700;
        let (x, both) = (halves(3 * WIDTH), reals(2 * WIDTH));
        let (gain, bias) = both.split_at(WIDTH);
        let expected = x.chunks(WIDTH).flat_map(|row| {
            let mean = row.iter().map(|it| it.to_f64()).sum::<f64>() / WIDTH as f64;
            let variance = row.iter().map(|it| (it.to_f64() - mean).powi(2)).sum::<f64>() / WIDTH as f64;
            let normal = move |at: usize| (row[at].to_f64() - mean) / (variance + 1e-5).sqrt();
            (0..WIDTH).map(move |at| normal(at) * f64::from(gain[at]) + f64::from(bias[at]))
        });
        let given = [buffer(&x), buffer(gain), buffer(bias), Output(x.len()), Int(WIDTH)];
        kernel!("layer_norm", Sm90a).blocks(3, 1).approximates::<f32>(&given, &Vec::from_iter(expected), 2e-6);
    }

    fn running_sum() {
        let x = items(1024);
        for kernel in [kernel!("running_sum", Sm70), kernel!("running_sum", Sm90a)] {
            kernel.gives(&[buffer(&x), Output(1024)], &running_sums(&x));
        }
    }

    fn sort() {
        let x = items(256);
        kernel!("sort", Sm90a).gives(&[buffer(&x), Output(256)], &sorted(&x));
    }

    fn count() {
        let x = items(1024);
        kernel!("histogram", Sm90a).blocks(2, 1).gives(&[buffer(&x), Output(64)], &histogram(&x));
    }

    fn transpose() {
        let x = reals(64 * 64);
        let expected = Vec::from_iter((0..x.len()).map(|at| x[at % 64 * 64 + at / 64]));
        kernel!("transpose", Sm90a).blocks(2, 2).gives(&[buffer(&x), Output(x.len()), Int(64)], &expected);
    }

    fn clamped_sum() {
        let x = Vec::from_iter(items(2048).into_iter().map(|item| item as f32 - 32.0));
        let sum = |at: usize| bf16::from_f32(x[at].clamp(-20.0, 20.0) + x[1024 + at].clamp(-20.0, 20.0));
        let given = [buffer(&Vec::from_iter(x.iter().copied().map(bf16::from_f32))), Output(1024)];
        kernel!("clamped_sum", Sm90a).blocks(2, 1).gives(&given, &Vec::from_iter((0..1024).map(sum)));
    }

    fn locked_sum() {
        let x = items(4 * 128);
        let sums: Vec<i32> = (0..128).map(|at| x[at..].iter().step_by(128).sum()).collect();
        kernel!("locked_sum", Sm90a).blocks(4, 1).gives(&[buffer(&x), buffer(&[0]), Output(128)], &sums);
    }

    fn pipelined_product() {
        let (m, n, k) = (128, 64, 224);
        let (a, b, c) = product(m, n, k);
        for kernel in [kernel!("product", Sm80), kernel!("product", Sm90a).with_faults(UNFENCED)] {
            kernel.blocks(2, 1).gives(&[buffer(&a), buffer(&b), Output(m * n), Int(n), Int(k)], &c);
        }
    }

    fn tma_product() {
        let (m, n, k) = (100, 120, 424);
        let ((a, b, c), kernel) = (product(m, n, k), kernel!("tma_product", Sm90a).blocks(2, 2));
        kernel.computes(&c, |device| {
            let (a, b, mut c) = (device.upload(&a)?, device.upload(&b)?, device.zeros::<f32>(m * n)?);
            let tile = |columns| TileLayout::new([64, columns]).swizzled(Swizzle::B128);
            let (map_a, map_b) = (a.view([m, k])?.load_map(tile(64))?, b.view([n, k])?.load_map(tile(64))?);
            let map_c = c.view_mut([m, n])?.store_map(tile(32))?;
            let descriptors = [
                descriptor(Argument::map(&map_a), m, k),
                descriptor(Argument::map(&map_b), n, k),
                descriptor(Argument::map(&map_c), m, n),
            ];
            kernel.launch(device, descriptors.into_iter().flatten().chain([Argument::value(k as i32)]))?;
            c.to_vec()
        });
    }

    fn maps_made_on_the_device() {
        let x = reals(24 * 48);
        let expected = Vec::from_iter(x.iter().map(|it| 2.0 * it));
        kernel!("tma_double", Sm90a).blocks(2, 2).gives(&[buffer(&x), Output(x.len()), Int(24), Int(48)], &expected);
    }

    fn attention() {
        const SIZE: usize = 256 * 64;
        let all = halves(3 * SIZE);
        let rows = Vec::from_iter(all.chunks(64).map(|row| Vec::from_iter(row.iter().map(|it| it.to_f64()))));
        let (queries, keys, values) = (&rows[..256], &rows[256..512], &rows[512..]);
        let expected = (0..256).flat_map(|row| {
            let score = |key: &Vec<f64>| key.iter().zip(&queries[row]).map(|(k, q)| k * q).sum::<f64>() / 8.0;
            let weights = softmax_of(keys[..=row].iter().map(score));
            (0..64).map(move |at| weights.iter().zip(values).map(|(weight, value)| weight * value[at]).sum())
        });
        let expected: Vec<f64> = expected.collect();
        let given = Vec::from_iter(all.chunks(SIZE).map(buffer).chain([Output(SIZE)]));
        for kernel in [kernel!("attention", Sm80), kernel!("attention", Sm90a).with_faults(UNFENCED)] {
            kernel.blocks(4, 1).approximates::<f32>(&given, &expected, 1e-3);
        }
    }
}
