//! Rings whose stages `wgmma` reads: `c = a * bᵀ`, in tiles of 64 x 64.

use super::devices;
use ptx_dsl::prelude::*;
use ptx_runtime::{Buffer, Device, Grid};

const FACTOR: TileLayout<2> = TileLayout::new([64, 64]).swizzled(Swizzle::B128);
/// Three rows of tiles, which no cluster divides.
const SHAPE: [usize; 2] = [150, 120];

#[device]
struct Factors<T> {
    a: Tile<T, 2>,
    b: Tile<T, 2>,
}

#[device]
fn factors() -> Factors<f16> {
    Factors { a: Tile::new(FACTOR), b: Tile::new(FACTOR) }
}

#[device]
fn schedule(c: &ViewMut<f32, 2, 8>) -> TileSchedule {
    TileSchedule::new(c.shape().map(|extent| extent.div_ceil(64)), 2)
}

#[device]
fn consume(ring: &Ring<Factors<f16>>, steps: usize, c: &mut ViewMut<f32, 2, 8>) {
    let mut consumer = ring.consumer();
    for [row, column] in schedule(c).tiles() {
        let mut sum = WarpgroupTile::<f32>::zeros([64, 64]).in_flight();
        for _ in 0..steps {
            let stage = consumer.wait();
            sum.add_product(&stage.a, stage.b.transposed());
            sum.wait_for_earlier();
            consumer.release_later(stage);
        }
        let sums = sum.finish();
        consumer.release_kept();
        sums.store_global(&mut *c, [row * 64, column * 64]);
    }
}

#[kernel(block = 256, cluster = blocks)]
fn by_tma(
    #[comptime] blocks: usize,
    a: &LoadMap<f16, 2>,
    b: &LoadMap<f16, 2>,
    steps: usize,
    mut c: ViewMut<f32, 2, 8>,
) {
    let (loader, workers) = (Role::warpgroups(1).registers(40), Role::warpgroups(1).registers(256));
    let ring = Ring::new(3, Feed::Multicast, loader, workers, factors);
    loader.run(|| {
        let mut producer = ring.producer();
        for [row, column] in schedule(&c).tiles() {
            for step in 0..steps {
                producer.fill(|fill, stage| {
                    fill.load(&mut stage.a, a, [row * 64, step * 64]);
                    fill.multicast(&mut stage.b, b, [column * 64, step * 64]);
                });
            }
        }
        producer.finish();
    });
    workers.run(|| consume(&ring, steps, &mut c));
}

#[kernel(block = 256)]
fn by_cp_async(a: View<f16, 2, 16>, b: View<f16, 2, 16>, steps: usize, mut c: ViewMut<f32, 2, 8>) {
    let (loaders, workers) = (Role::warpgroups(1), Role::warpgroups(1));
    let ring = Ring::new(3, Feed::Threads, loaders, workers, factors);
    loaders.run(|| {
        let mut producer = ring.producer();
        for [row, column] in schedule(&c).tiles() {
            for step in 0..steps {
                producer.fill(|_, stage| {
                    cp_async::load_tile(&mut stage.a, &a, [row * 64, step * 64]);
                    cp_async::load_tile(&mut stage.b, &b, [column * 64, step * 64]);
                });
            }
        }
        producer.finish();
    });
    workers.run(|| consume(&ring, steps, &mut c));
}

#[kernel(block = 128)]
fn prefetching(a: View<f16, 2, 16>, b: View<f16, 2, 16>, steps: usize, mut c: ViewMut<f32, 2, 8>) {
    let mut ring = PrefetchRing::new(4, 2, Feed::Threads, factors);
    for [row, column] in schedule(&c).tiles() {
        let sum = ring.fold(
            steps,
            WarpgroupTile::<f32>::zeros([64, 64]).in_flight(),
            |_, stage, step| {
                cp_async::load_tile(&mut stage.a, &a, [row * 64, step * 64]);
                cp_async::load_tile(&mut stage.b, &b, [column * 64, step * 64]);
            },
            |mut sum, stage, _| {
                sum.add_product(&stage.a, stage.b.transposed());
                sum.wait_for_earlier();
                sum
            },
        );
        sum.finish().store_global(&mut c, [row * 64, column * 64]);
    }
}

const DEPTH: usize = 7 * 64;

/// `launch` gets `a`, `b`, how many steps of their depth to take, and `c`.
fn assert_multiplies(launch: impl Fn(&Device, [&Buffer<f16>; 2], usize, &mut Buffer<f32>)) {
    let number = |index: usize| (index * index % 1013 % 7) as f32 - 3.0;
    let [rows, columns] = SHAPE;
    for device in devices(Target::Sm90a) {
        let [a, b] = [0..rows * DEPTH, 5..5 + columns * DEPTH].map(|range| {
            device.upload(&Vec::from_iter(range.map(number).map(f16::from_f32))).unwrap()
        });
        for steps in [0, 1, 2, 7] {
            let mut c = device.upload(&vec![f32::NAN; rows * columns]).unwrap();
            launch(&device, [&a, &b], steps, &mut c);
            for (index, sum) in c.to_vec().unwrap().into_iter().enumerate().step_by(7) {
                let (left, right) = (index / columns * DEPTH, 5 + index % columns * DEPTH);
                let terms = (0..steps * 64).map(|k| number(left + k) * number(right + k));
                assert_eq!(sum, terms.sum::<f32>(), "{steps} steps, element {index}");
            }
        }
    }
}

#[test]
fn a_multicast_ring_keeps_one_product_in_flight() {
    for blocks in [1, 2, 4] {
        assert_multiplies(|device, [a, b], steps, c| {
            let a = a.view([SHAPE[0], DEPTH]).unwrap().load_map(FACTOR).unwrap();
            let share = FACTOR.part([64 / blocks, 64]);
            let b = b.view([SHAPE[1], DEPTH]).unwrap().load_map(share).unwrap();
            let arguments = (&a, &b, steps, c.view_mut(SHAPE).unwrap());
            let kernel = device.load(by_tma(blocks)).unwrap();
            assert!(kernel.warnings().is_empty(), "{:?}", kernel.warnings());
            kernel.launch(Grid::blocks(4), arguments).unwrap();
        });
    }
}

#[test]
fn what_cp_async_wrote_is_fenced_for_products() {
    for kernel in [by_cp_async(), prefetching()] {
        assert_multiplies(|device, [a, b], steps, c| {
            let (a, b) = (a.view([SHAPE[0], DEPTH]).unwrap(), b.view([SHAPE[1], DEPTH]).unwrap());
            let arguments = (a, b, steps, c.view_mut(SHAPE).unwrap());
            device.load(kernel.clone()).unwrap().launch(Grid::blocks(2), arguments).unwrap();
        });
        assert_eq!(kernel.ptx(Target::Sm90a).unwrap().matches("fence.proxy").count(), 1);
    }
}

#[test]
fn stages_that_only_tma_and_products_touch_need_no_fence_and_no_wider_scope() {
    let ptx = by_tma(2).ptx(Target::Sm90a).unwrap();
    for costly in ["fence.proxy", "acquire.cluster", "arrive.release.cluster"] {
        assert!(!ptx.contains(costly), "{ptx}");
    }
}
