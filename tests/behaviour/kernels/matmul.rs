//! Matrix products.

use super::{assert_close, normal, other_targets, refusal, seeds};
use crate::support::device;
use ptx_dsl::prelude::*;
use ptx_kernels::{Entry, Epilogue, Matmul, MatmulInput, MatmulMethod, MatmulOutput, Product};
use ptx_kernels::{Tiling, fused_matmul, gated, matmul, sum_only, swiglu};
use ptx_runtime::access::{Exclusive, Shared};
use ptx_runtime::{Buffer, Device, Error, Pod, Strided};

trait Real: Pod {
    const ROUND: fn(f32) -> Self;
    const WIDEN: fn(Self) -> f32;
    const TOLERANCE: f64;
}

macro_rules! real {
    ($($type:ident $round:expr, $widen:expr, $tolerance:literal;)*) => {$(
        impl Real for $type {
            const ROUND: fn(f32) -> Self = $round;
            const WIDEN: fn(Self) -> f32 = $widen;
            const TOLERANCE: f64 = $tolerance;
        }
    )*};
}
real! {
    f32 |x| x, |x| x, 2e-4;
    f16 f16::from_f32, f16::to_f32, 7e-4;
    bf16 bf16::from_f32, bf16::to_f32, 4.2e-3;
    E4m3 E4m3::from_f32, E4m3::to_f32, 0.07;
}

/// A batch of random matrices, in a buffer that has other numbers between and before them.
struct Matrices<T> {
    buffer: Buffer<T>,
    shape: [usize; 3],
    strides: [usize; 3],
    offset: usize,
}

#[derive(Clone, Copy, Debug)]
enum Order {
    Rows,
    Columns,
    /// By rows that start on four bytes, but not all on eight.
    Even,
    /// By rows, but none is aligned.
    Odd,
    /// Neither rows nor columns are contiguous.
    Scattered,
}

impl<T: Real> Matrices<T> {
    fn new(device: &Device, shape @ [count, rows, columns]: [usize; 3], order: Order) -> Self {
        let pitch = |len: usize| (len + 1).next_multiple_of(64);
        let (offset, [down, across]) = match order {
            Order::Rows => (64, [pitch(columns), 1]),
            Order::Columns => (0, [1, pitch(rows)]),
            Order::Even => (2, [pitch(columns) + 2, 1]),
            Order::Odd => (1, [columns | 1, 1]),
            Order::Scattered => (0, [2 * columns + 1, 2]),
        };
        let strides = [(rows * down).max(columns * across), down, across];
        let values = normal(offset + count * strides[0], (3 * rows + columns + count) as u64);
        let buffer = device.upload(&Vec::from_iter(values.into_iter().map(T::ROUND))).unwrap();
        Self { buffer, shape, strides, offset }
    }

    /// Calls `f` with views of both batches.
    fn with<R>(&self, other: &Self, f: impl FnOnce(View3<T>, View3<T>) -> R) -> R {
        let [own, others] = [self, other].map(|it| it.buffer.slice(it.offset..).unwrap());
        let own = own.view_strided(self.shape, self.strides).unwrap();
        f(own, others.view_strided(other.shape, other.strides).unwrap())
    }

    fn place(&self, [matrix, row, column]: [usize; 3]) -> usize {
        let [between, down, across] = self.strides;
        self.offset + matrix.min(self.shape[0] - 1) * between + row * down + column * across
    }

    fn host(&self) -> Vec<f64> {
        self.buffer.to_vec().unwrap().into_iter().map(|x| T::WIDEN(x).into()).collect()
    }

    /// Gives the element at some indices.
    fn reader(&self) -> impl Fn([usize; 3]) -> f64 {
        let host = self.host();
        move |index| host[self.place(index)]
    }

    /// Holds what `write` does to `expected`. An element that has none, and all around, must stay.
    #[track_caller]
    fn check(
        &mut self,
        write: impl FnOnce(Strided<T, 3, Exclusive<'_>>) -> Result<(), Error>,
        expected: impl Fn([usize; 3]) -> Option<f64>,
        tolerance: f64,
    ) {
        let (mut wanted, [count, rows, columns]) = (self.host(), self.shape);
        for at in 0..count * rows * columns {
            let index = [at / columns / rows, at / columns % rows, at % columns];
            wanted[self.place(index)] = expected(index).unwrap_or(wanted[self.place(index)]);
        }
        let mut rest = self.buffer.slice_mut(self.offset..).unwrap();
        write(rest.view_strided_mut(self.shape, self.strides).unwrap()).unwrap();
        assert_close(&self.host(), &wanted, tolerance);
    }
}

type View3<'a, T> = Strided<T, 3, Shared<'a>>;

/// Gives an element of the product from the matrices of both factors, its row and its column.
fn reference<T: Real>(
    a: &Matrices<T>,
    b: &Matrices<T>,
) -> impl Fn([usize; 2], usize, usize) -> f64 {
    let (depth, a, b) = (a.shape[2], a.reader(), b.reader());
    move |[left, right], row, column| {
        (0..depth).map(|k| a([left, row, k]) * b([right, k, column])).sum()
    }
}

fn check_plain<T: Real + MatmulInput, U: Real + MatmulOutput>(
    device: &Device,
    [left, right]: [usize; 2],
    [m, n, k]: [usize; 3],
    orders: [Order; 3],
) {
    println!("{left} and {right} of {m} x {n} x {k}, {orders:?}");
    let a = Matrices::<T>::new(device, [left, m, k], orders[0]);
    let b = Matrices::<T>::new(device, [right, k, n], orders[1]);
    let sum = reference(&a, &b);
    Matrices::<U>::new(device, [left.max(right), m, n], orders[2]).check(
        |c| a.with(&b, |a, b| matmul(a, b, c)),
        |[matrix, row, column]| Some(sum([matrix; 2], row, column)),
        U::TOLERANCE,
    );
}

#[test]
fn every_order_of_the_three_matrices_is_multiplied() {
    use Order::*;
    let device = device();
    for a in [Rows, Columns, Odd] {
        for (b, c) in [(Rows, Rows), (Columns, Odd), (Odd, Columns)] {
            check_plain::<bf16, bf16>(&device, [1, 1], [70, 75, 133], [a, b, c]);
        }
    }
    check_plain::<f16, f32>(&device, [3, 3], [33, 72, 64], [Rows, Columns, Rows]);
    check_plain::<f16, f16>(&device, [2, 1], [5, 130, 17], [Odd, Rows, Rows]);
    check_plain::<f16, f16>(&device, [1, 2], [5, 130, 17], [Columns, Odd, Rows]);
}

#[test]
fn sides_of_zero_and_one_and_a_deep_product() {
    let device = device();
    for shape in [[0, 5, 5], [5, 0, 5], [5, 9, 0], [1, 1, 1], [1, 300, 9], [3, 5, 3000]] {
        check_plain::<bf16, f32>(
            &device,
            [1, 1],
            shape,
            [Order::Rows, Order::Columns, Order::Rows],
        );
        check_plain::<bf16, f32>(&device, [1, 1], shape, [Order::Odd; 3]);
    }
}

fn check_tilings(device: &Device, target: Target, [m, n, k]: [usize; 3], orders: [Order; 2]) {
    let a = Matrices::<bf16>::new(device, [1, m, k], orders[0]);
    let b = Matrices::<bf16>::new(device, [1, k, n], orders[1]);
    let (sum, stream) = (reference(&a, &b), device.new_stream().unwrap());
    let sums = Vec::from_iter((0..m * n).map(|at| sum([0; 2], at / n, at % n)));
    a.with(&b, |a, b| {
        let product = Product::new(a, b);
        let run = |tiling: Tiling| {
            println!("{tiling:?}");
            let plan = Matmul::with_tilings(sum_only, &product, [tiling]).unwrap();
            let mut c = Matrices::<bf16>::new(device, [1, m, n], Order::Rows);
            c.check(
                |c| plan.run(&stream, product.clone(), c, &mut device.scratch(0)?),
                |[_, row, column]| Some(sums[row * n + column]),
                bf16::TOLERANCE,
            );
            // With less shared memory or in the smallest tile, rows are too narrow to fill the banks.
            let is_wide = target != Target::Sm86 && [tiling.rows, tiling.columns] != [32, 32];
            let report = plan.report(&product).filter(|_| is_wide);
            report.iter().for_each(|report| report.banks.assert_no_conflicts());
        };
        // The methods for factors that are not aligned are the same on every target.
        let is_new =
            |tiling: &Tiling| target == device.target() || tiling.method == MatmulMethod::Mma;
        let is_quick = |tiling: &Tiling| (tiling.method == MatmulMethod::Dots) == (m * n < 1000);
        Matmul::tilings(target, &product).into_iter().filter(is_new).filter(is_quick).for_each(run);
    });
}

#[test]
fn every_tiling_is_right_and_free_of_bank_conflicts() {
    let device = device();
    for target in [device.target(), Target::Sm80] {
        check_tilings(&device, target, [150, 264, 72], [Order::Rows, Order::Columns]);
        check_tilings(&device, target, [70, 72, 600], [Order::Columns, Order::Rows]);
    }
    for (shape, orders) in [
        ([19, 21, 45], [Order::Rows, Order::Columns]),
        ([21, 19, 45], [Order::Columns, Order::Rows]),
        ([3, 5, 4500], [Order::Rows, Order::Columns]),
    ] {
        check_tilings(&device, device.target(), shape, orders);
    }
}

#[test]
fn factors_lower_than_their_tiles_are_loaded_in_strips() {
    let device = device();
    for shape in [[17, 72, 1200], [75, 16, 1200]] {
        check_tilings(&device, device.target(), shape, [Order::Rows, Order::Columns]);
    }
    check_persistent([140, 9, 12, 600], [64, 64, 1]);
}

/// Multiplies a batch with the `wgmma` tiling of these rows, columns and sharing.
fn check_persistent([count, m, n, k]: [usize; 4], wanted: [usize; 3]) {
    let device = device();
    let a = Matrices::<bf16>::new(&device, [count, m, k], Order::Rows);
    let b = Matrices::<bf16>::new(&device, [count, k, n], Order::Columns);
    let sum = reference(&a, &b);
    a.with(&b, |a, b| {
        let product = Product::new(a, b);
        let mut all = Matmul::tilings(device.target(), &product).into_iter();
        let tiling = all.find(|it| [it.rows, it.columns, it.sharing] == wanted);
        let plan = Matmul::with_tilings(sum_only, &product, tiling).unwrap();
        Matrices::<bf16>::new(&device, [count, m, n], Order::Rows).check(
            |c| plan.run(&device.default_stream(), product, c, &mut device.scratch(0)?),
            |[matrix, row, column]| Some(sum([matrix; 2], row, column)),
            bf16::TOLERANCE,
        );
    });
}

#[test]
fn a_block_goes_on_from_tile_to_tile() {
    check_persistent([140, 9, 72, 70], [64, 128, 1]);
}

#[test]
fn two_blocks_share_only_what_their_tiles_have_in_common() {
    // Odd numbers of tiles: in a column and a matrix, in the last band, and in more than one round.
    for sizes in [[1, 270, 136, 520], [1, 2100, 264, 8], [45, 260, 8, 8]] {
        check_persistent(sizes, [128, 128, 2]);
    }
    check_persistent([45, 390, 136, 8], [192, 192, 2]);
}

#[test]
fn the_order_of_warps_and_blocks_changes_no_bit() {
    let results = seeds().map(|device| {
        let [a, b] = [[1, 9, 1100], [1, 1100, 70]]
            .map(|shape| Matrices::<f16>::new(&device, shape, Order::Rows));
        let mut c = device.zeros::<f32>(9 * 70).unwrap();
        a.with(&b, |a, b| {
            let product = Product::<f16, f32>::new(a, b);
            let all = Matmul::tilings(device.target(), &product);
            let clusters = all.into_iter().filter(|tiling| tiling.method == MatmulMethod::Wgmma);
            let deepest = clusters.max_by_key(|tiling| tiling.split);
            let plan = Matmul::with_tilings(sum_only, &product, deepest).unwrap();
            assert_eq!(plan.tiling(&product).unwrap().split, 8);
            let (c, mut none) = (c.view_mut([9, 70]).unwrap(), device.scratch(0).unwrap());
            plan.run(&device.default_stream(), product, c, &mut none).unwrap();
        });
        c.to_vec().unwrap()
    });
    assert!(results.iter().all(|result| *result == results[0]));
}

#[test]
fn other_targets_multiply_too() {
    for (device, order) in
        other_targets().iter().zip([Order::Rows, Order::Columns, Order::Odd, Order::Rows])
    {
        check_plain::<bf16, f32>(device, [2, 1], [70, 75, 133], [order; 3]);
    }
    let [_, sm86, ..] = other_targets();
    check_tilings(&sm86, Target::Sm86, [70, 136, 100], [Order::Rows, Order::Columns]);
}

/// The test's device, and one without `wgmma` that has 8-bit floats.
fn both_paths() -> [Device; 2] {
    [device(), Device::simulator(Target::Sm89)]
}

/// Runs the product with a tiling of each method, of which only the first copies factors.
fn each_method<T: MatmulInput, U: MatmulOutput>(
    device: &Device,
    epilogue: impl Epilogue,
    product: Product<'_, T, U>,
) -> impl Iterator<Item = impl FnOnce(Strided<U, 3, Exclusive<'_>>) -> Result<(), Error>> {
    let mut all = Matmul::tilings(device.target(), &product);
    all.dedup_by_key(|tiling| tiling.method);
    let device = device.clone();
    all.into_iter().enumerate().map(move |(index, tiling)| {
        println!("{tiling:?}");
        let bytes = if index == 0 { product.workspace_bytes() } else { 0 };
        let plan = Matmul::with_tilings(epilogue.clone(), &product, [tiling]).unwrap();
        let (product, mut workspace) = (product.clone(), device.scratch(bytes).unwrap());
        let stream = device.default_stream();
        move |c: Strided<U, 3, Exclusive<'_>>| plan.run(&stream, product, c, &mut workspace)
    })
}

#[test]
fn factors_that_are_not_aligned_are_copied_or_gathered() {
    use Order::*;
    let (device, [m, n, k]) = (device(), [70, 35, 133]);
    for [left, right] in
        [[Odd, Odd], [Rows, Odd], [Odd, Columns], [Scattered, Odd], [Even, Even], [Even, Columns]]
    {
        let a = Matrices::<bf16>::new(&device, [2, m, k], left);
        let b = Matrices::<bf16>::new(&device, [2, k, n], right);
        let sum = reference(&a, &b);
        a.with(&b, |a, b| {
            for run in each_method(&device, sum_only, Product::new(a, b)) {
                let expected =
                    |[matrix, row, column]: [usize; 3]| Some(sum([matrix; 2], row, column));
                Matrices::<f32>::new(&device, [2, m, n], Odd).check(run, expected, f32::TOLERANCE);
            }
        });
    }
}

#[test]
fn an_epilogue_sees_its_bias_residual_and_position() {
    for device in both_paths() {
        let [m, n, k] = [70, 99, 40];
        let [a, b] =
            [[2, m, k], [2, k, n]].map(|shape| Matrices::<f16>::new(&device, shape, Order::Rows));
        let (biases, residuals) = (normal(n, 1), normal(2 * m * n, 2));
        let (bias, residual) =
            (device.upload(&biases).unwrap(), device.upload(&residuals).unwrap());
        let epilogue = device_closure!(|it: Entry| {
            (it.sum + it.bias).max(0.0) + it.residual + (it.row * 2 + it.column) as f32
        });
        let sum = reference(&a, &b);
        let expected = |[matrix, row, column]: [usize; 3]| {
            let active = (sum([matrix; 2], row, column) + f64::from(biases[column])).max(0.0);
            let residual = f64::from(residuals[(matrix * m + row) * n + column]);
            Some(active + residual + (row * 2 + column) as f64)
        };
        a.with(&b, |a, b| {
            let (bias, residual) = (bias.slice(..).unwrap(), residual.view([2, m, n]).unwrap());
            let product = Product::new(a, b).with_bias(bias).with_residual(residual);
            for run in each_method(&device, epilogue, product) {
                Matrices::<f32>::new(&device, [2, m, n], Order::Odd).check(
                    run,
                    expected,
                    f32::TOLERANCE,
                );
            }
        });
    }
}

#[test]
fn swiglu_gates_one_product_by_another() {
    let [hopper, other] = &both_paths();
    for (device, order) in [
        (hopper, Order::Rows),
        (hopper, Order::Columns),
        (other, Order::Columns),
        (other, Order::Odd),
    ] {
        let [m, n, k] = [70, 200, 70];
        let [a, gate] =
            [[1, m, k], [1, k, n]].map(|shape| Matrices::<bf16>::new(device, shape, order));
        let mut up = Matrices::<bf16>::new(device, [2, k, n], order);
        up.shape[0] = 1;
        let (gates, ups) = (reference(&a, &gate), reference(&a, &up));
        let expected = |[_, row, column]: [usize; 3]| {
            let gate = gates([0; 2], row, column);
            Some(gate / (1.0 + (-gate).exp()) * ups([0; 2], row, column))
        };
        a.with(&gate, |a, gate| {
            up.with(&up, |up, _| {
                let output = || Matrices::<bf16>::new(device, [1, m, n], Order::Rows);
                output().check(
                    |c| swiglu(a.clone(), gate.clone(), up.clone(), c),
                    expected,
                    bf16::TOLERANCE,
                );
                let product = Product::new(a, gate).paired_with(up);
                for run in each_method(device, gated, product) {
                    output().check(run, expected, bf16::TOLERANCE);
                }
            });
        });
    }
}

#[test]
fn eight_bit_floats_are_scaled() {
    let [m, n, k] = [18, 200, 300];
    let cases = [(Order::Rows, [1, n]), (Order::Columns, [m, 1]), (Order::Columns, [m, n])];
    for (device, (order, counts)) in both_paths().iter().flat_map(|it| cases.map(|case| (it, case)))
    {
        let (a, b) = (
            Matrices::<E4m3>::new(device, [1, m, k], Order::Rows),
            Matrices::new(device, [1, k, n], order),
        );
        let scales = counts.map(|count| Vec::from_iter(normal(count, 1).iter().map(|x| x / 8.0)));
        let [down, across] = scales.each_ref().map(|all| device.upload(all).unwrap());
        let scale = |side: usize, at: usize| f64::from(scales[side][at % counts[side]]);
        let sum = reference(&a, &b);
        let expected = |[_, row, column]: [usize; 3]| {
            Some(sum([0; 2], row, column) * scale(0, row) * scale(1, column))
        };
        a.with(&b, |a, b| {
            let product =
                Product::new(a, b).scaled(down.slice(..).unwrap(), across.slice(..).unwrap());
            let output = || Matrices::<f32>::new(device, [1, m, n], Order::Rows);
            output().check(|c| fused_matmul(sum_only, product.clone(), c), expected, 2e-3);
            for run in each_method(device, sum_only, product) {
                output().check(run, expected, 2e-3);
            }
        });
    }
}

#[test]
fn groups_have_their_own_right_factors_biases_and_scales() {
    for device in both_paths() {
        let ([m, n, k], biases) = ([300, 136, 24], normal(5 * 136, 1));
        let b = Matrices::<bf16>::new(&device, [5, k, n], Order::Columns);
        let mut a = Matrices::<bf16>::new(&device, [1, m, k], Order::Rows);
        a.offset = 0;
        let (bias, sum) = (device.upload(&biases).unwrap(), reference(&a, &b));
        let scales = Vec::from_iter((0..5 * n).map(|at| (at % 7) as f32 / 4.0 - 0.5));
        let (down, across) = (device.upload(&[0.5]).unwrap(), device.upload(&scales).unwrap());
        // The first leaves rows over, and the second runs past the end.
        for sizes in [[3, 0, 200, 64, 1], [129, 0, 0, u32::MAX, 7]] {
            let groups = Vec::from_iter(
                (0..5).flat_map(|g| std::iter::repeat_n(g, sizes[g] as usize)).take(m),
            );
            let sizes = device.upload(&sizes).unwrap();
            let expected = |[_, row, column]: [usize; 3]| {
                let group = *groups.get(row)?;
                let scale = 0.5 * f64::from(scales[group * n + column]);
                Some(sum([0, group], row, column) * scale + f64::from(biases[group * n + column]))
            };
            let a = a.buffer.view_strided([m, k], [a.strides[1], 1]).unwrap();
            b.with(&b, |b, _| {
                let product = Product::grouped(a, b, sizes.slice(..).unwrap())
                    .scaled(down.slice(..).unwrap(), across.slice(..).unwrap());
                let epilogue = device_closure!(|it: Entry| it.sum + it.bias);
                for run in
                    each_method(&device, epilogue, product.with_bias(bias.slice(..).unwrap()))
                {
                    Matrices::<f32>::new(&device, [1, m, n], Order::Rows).check(
                        run,
                        expected,
                        f32::TOLERANCE,
                    );
                }
            });
        }
    }
}

#[test]
fn mismatches_are_refused_before_anything_is_written() -> Result<(), Error> {
    let device = device();
    let (x, mut c) = (device.upload(&[bf16::ONE; 48])?, device.zeros::<bf16>(36)?);
    let says = |result, words: &str| {
        let message = refusal(result);
        assert!(message.contains(words), "{message}");
    };
    let (a, b) = (x.view([6, 8])?, x.view([6, 8])?.transposed());
    says(matmul(a.clone(), a.clone(), c.view_mut([6, 6])?), "pass `b.transposed()`");
    says(matmul(a.clone(), b.clone(), c.view_mut([4, 9])?), "`c` has shape [4, 9]");
    says(matmul(x.view([2, 6, 4])?, x.view([3, 4, 4])?, c.view_mut([1, 6, 6])?), "a batch of 2");
    let product = Product::new(a.clone(), b);
    says(
        fused_matmul(sum_only, product.clone().with_bias(x.slice(..5)?), c.view_mut([6, 6])?),
        "5 biases",
    );
    says(fused_matmul(sum_only, product.clone(), c.view_mut([6, 6])?.transposed()), "contiguous");
    let plan = Matmul::new(sum_only, &product, 1..=6)?;
    let (other, stream) = (Product::new(a, x.view([8, 6])?), device.default_stream());
    says(
        plan.run(&stream, other.clone(), c.view_mut([6, 6])?, &mut device.scratch(1024)?),
        "plan's example",
    );
    let plan =
        Matmul::with_tilings(sum_only, &other, [Matmul::tilings(device.target(), &other)[0]])?;
    says(plan.run(&stream, other, c.view_mut([6, 6])?, &mut device.scratch(16)?), "but needs 256");
    let huge = x.view_strided([1 << 40, 1 << 40], [0, 0])?;
    let huge = Product::<bf16, bf16>::new(huge.clone(), huge);
    says(Matmul::new(sum_only, &huge, 1..=1).map(drop), "too large");
    assert_eq!(c.to_vec()?, [bf16::ZERO; 36]);
    Ok(())
}
