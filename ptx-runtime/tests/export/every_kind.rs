//! The kernel that `version-1.json` describes, which has the line of its `assert!`.

use ptx_dsl::prelude::*;

const TILE: TileLayout<2> = TileLayout::new([128, 128]).swizzled(Swizzle::B128);

#[device]
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Job {
    tag: u8,
    weights: [f64; 2],
}

#[allow(clippy::too_many_arguments)]
#[kernel(block = (32, 2), cluster = 2)]
pub fn every_kind(
    #[comptime] _absent: usize,
    count: i32,
    is_on: bool,
    job: Job,
    _input: &[E4m3],
    _output: &mut [E5m2],
    _matrix: View<bf16, 2, 16>,
    _vector: ViewMut<f16, 1>,
    _unused: &LoadMap<u16, 3>,
    stored: &StoreMap<f32, 2>,
    _images: &Im2colLoadMap<F16x2, 4>,
    _maps: &MapArray<StoreMap<i64, 1>>,
    _edited: &mut MapArray<LoadMap<usize, 2>>,
    _maybe: Option<&[u32]>,
) {
    launch::wait_for_prerequisite();
    assert!(count > 0, "\"größe\"\n𝑥\\ {} {} {}", count, is_on, job.weights[1]);
    tma::store(stored, [0, 0], &Tile::new(TILE));
}
