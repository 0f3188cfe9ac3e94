//! Shared tiles, register tiles and their products, against references on the host.

mod attention;
mod products;
mod refusals;
mod registers;
mod shared;
mod warpgroup;

use bytemuck::Pod;
use ptx_dsl::prelude::*;
use ptx_runtime::{Device, LoadedKernel};

/// The test's device, or where that is a GPU that lacks the target, the simulator.
fn device_with(target: Target) -> Device {
    let device = crate::support::device();
    if device.target().includes(target) { device } else { Device::simulator(target) }
}

/// A host type whose small integers are exact, so that sums are the same in any order.
trait Exact: Pod + PartialEq + std::fmt::Debug {
    fn of(integer: i32) -> Self;
}

macro_rules! exact {
    ($($ty:ty = $convert:expr;)*) => {$(
        impl Exact for $ty {
            fn of(integer: i32) -> Self {
                $convert(integer as f32)
            }
        }
    )*};
}

exact! {
    f16 = f16::from_f32;
    bf16 = bf16::from_f32;
    E4m3 = E4m3::from_f32;
    E5m2 = E5m2::from_f32;
    Tf32 = Tf32;
    f32 = f32::from;
    f64 = f64::from;
    i32 = |x| x as i32;
    i8 = |x| x as i8;
    u8 = |x| x as u8;
}

/// A row-major matrix of integers from 0 to 3, or from -2 to 1 if `signed`, with no pattern.
fn integers([rows, columns]: [usize; 2], seed: u32, signed: bool) -> Vec<i32> {
    let hash = |at: u32| (at ^ at >> 3 ^ seed << 12).wrapping_mul(0x9E37_79B9) >> 30;
    (0..(rows * columns) as u32)
        .map(|at| hash(at * at + at) as i32 - 2 * i32::from(signed))
        .collect()
}

fn exactly<T: Exact>(integers: &[i32]) -> Vec<T> {
    integers.iter().map(|&integer| T::of(integer)).collect()
}

fn transposed<T: Copy>(matrix: &[T], [rows, columns]: [usize; 2]) -> Vec<T> {
    (0..rows * columns).map(|at| matrix[at % rows * columns + at / rows]).collect()
}

fn product(a: &[i32], b: &[i32], [m, n, k]: [usize; 3]) -> Vec<i32> {
    (0..m * n).map(|at| (0..k).map(|i| a[at / n * k + i] * b[i * n + at % n]).sum()).collect()
}

fn swizzled<T>(shape: [usize; 2]) -> TileLayout<2> {
    TileLayout::new(shape).swizzled(Swizzle::widest(shape[1] * size_of::<T>()))
}

/// On the simulator, asserts that the last launch had no finding, not even a bank conflict.
#[track_caller]
fn assert_clean<A>(kernel: &LoadedKernel<A>) {
    if let Some(report) = kernel.report() {
        assert!(report.findings.is_empty(), "{:#?}", report.findings);
    }
}

/// A tile with the elements of a row-major matrix, ready for either kind of product.
#[device]
fn staged<T: Element>(#[comptime] layout: TileLayout<2>, matrix: &[T]) -> Tile<T, 2> {
    let mut tile = Tile::new(layout);
    let columns = host!(layout.shape[1]);
    for at in (thread_index()..layout.elements()).step_by(block_size()) {
        tile[[at / columns, at % columns]] = matrix[at];
    }
    if host!(target().has_wgmma()) {
        fence::proxy_async_shared();
    }
    sync_threads();
    tile
}

/// The tile, or its transpose.
#[device]
fn oriented<T: Element>(tile: Tile<T, 2>, #[comptime] flipped: bool) -> Tile<T, 2> {
    if flipped { *tile.transposed() } else { tile }
}

/// Writes the tile as a row-major matrix.
#[device]
fn show<T: TileElement, const WARPS: usize>(tile: RegisterTile<T, WARPS>, matrix: &mut [T]) {
    let columns = tile.shape()[1];
    tile.for_each(|[row, column], element| matrix[row * columns + column] = element);
}
