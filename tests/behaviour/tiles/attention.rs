//! Causal attention with an online softmax, which needs nearly all that tiles can do.

use super::*;
use ptx_runtime::Grid;

const QUERIES: usize = 64;
const KEYS: usize = 32;
const HEAD: usize = 64;
const Q: TileLayout<2> = TileLayout::new([QUERIES, HEAD]).swizzled(Swizzle::B128);
const KV: TileLayout<2> = TileLayout::new([KEYS, HEAD]).swizzled(Swizzle::B128);
const SCALE: f32 = 0.125;

/// `sums + a * b`, on the fastest path that the target has.
#[device]
fn added(
    mut sums: WarpgroupTile<f32>,
    a: impl ptx_dsl::LeftFactor<4>,
    b: &Tile<bf16, 2>,
) -> WarpgroupTile<f32> {
    if host!(target().has_wgmma()) {
        let mut running = sums.in_flight();
        running.add_product(a, b);
        sums = running.finish();
    } else {
        sums.add_product(a, b);
    }
    sums
}

#[kernel(block = 128)]
pub(super) fn attend(
    q: View<bf16, 2, 16>,
    k: View<bf16, 2, 16>,
    v: View<bf16, 2, 16>,
    mut out: ViewMut<f32, 2, 8>,
) {
    let (mut queries, mut keys, mut values) = (Tile::new(Q), Tile::new(KV), Tile::new(KV));
    let top = block_index() * QUERIES;
    cp_async::load_tile(&mut queries, &q, [top, 0]);
    let mut output = WarpgroupTile::<f32>::zeros([QUERIES, HEAD]);
    let mut greatest = PerRow::splat(QUERIES, f32::NEG_INFINITY);
    let mut total = PerRow::splat(QUERIES, 0.0f32);
    for first in (0..top + QUERIES).step_by(KEYS) {
        cp_async::load_tile(&mut keys, &k, [first, 0]);
        cp_async::load_tile(&mut values, &v, [first, 0]);
        cp_async::wait_all();
        if host!(target().has_wgmma()) {
            fence::proxy_async_shared();
        }
        sync_threads();

        let scores = added(WarpgroupTile::zeros([QUERIES, KEYS]), &queries, keys.transposed());
        let scores = scores.map_indexed(|[row, column], score| {
            if first + column <= top + row { score * SCALE } else { f32::NEG_INFINITY }
        });
        let new = greatest.zip(scores.reduce_rows(|a, b| a.max(b)), |a, b| a.max(b));
        let weights = scores.zip_rows(new, |score, new| fast::exp2(score - new));
        let decay = greatest.zip(new, |old, new| fast::exp2(old - new));
        total = total.zip(decay, |a, b| a * b).zip(weights.reduce_rows(|a, b| a + b), |a, b| a + b);
        output = added(output.zip_rows(decay, |a, b| a * b), weights.cast::<bf16>(), &values);
        greatest = new;
        sync_threads();
    }
    output.zip_rows(total, |sum, total| sum / total).store_global(&mut out, [top, 0]);
}

#[test]
fn attention_agrees_with_the_host_on_either_path() {
    let shape @ [len, _] = [100, HEAD];
    let [q, k, v] = [1, 2, 3].map(|seed| integers(shape, seed, true));
    let scores = product(&q, &transposed(&k, shape), [len, len, HEAD]);
    let expected = |row: usize, column: usize| {
        let weight = |key: usize| (f64::from(scores[row * len + key]) * f64::from(SCALE)).exp2();
        let sum: f64 = (0..=row).map(|key| weight(key) * f64::from(v[key * HEAD + column])).sum();
        sum / (0..=row).map(weight).sum::<f64>()
    };
    for target in [Target::Sm80, Target::Sm90a] {
        let device = device_with(target);
        let inputs = [&q, &k, &v].map(|matrix| device.upload(&exactly::<bf16>(matrix)).unwrap());
        let [q, k, v] = inputs.each_ref().map(|matrix| matrix.view(shape).unwrap());
        let mut out = device.upload(&vec![f32::NAN; len * HEAD]).unwrap();
        let kernel = device.load_for(target, attend()).unwrap();
        kernel.launch(Grid::blocks(2), (q, k, v, out.view_mut(shape).unwrap())).unwrap();
        for (at, found) in out.to_vec().unwrap().into_iter().enumerate() {
            // Each weight is rounded to 8 bits, and no value is above 2 in magnitude.
            let error = (f64::from(found) - expected(at / HEAD, at % HEAD)).abs();
            assert!(error < 2.0 / 256.0, "element {at} on {target} is off by {error}");
        }
        assert_clean(&kernel);
    }
}
