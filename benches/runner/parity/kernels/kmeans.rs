//! `NxCxF`: the nearest of `C` centres to each of `N` points that have `F` features.

use crate::Result;
use crate::parity::{Contest, Job, Outcome, Sizes, int, parse, pointer};
use ptx_dsl::prelude::*;

pub const SIZES: Sizes = Sizes { tiny: "300x5x7", small: "50000x10x12", large: "1000000x64x34" };

const THREADS: usize = 256;

#[kernel(block = THREADS, contract = true)]
pub fn kmeans(clusters: usize, features: usize, points: &[f32], centres: &[f32], out: &mut [u32]) {
    let (n, i) = (out.len(), global_index());
    if i >= n {
        return;
    }
    let (mut least, mut nearest) = (f32::INFINITY, 0);
    for cluster in 0..clusters {
        let mut distance = 0.0;
        for feature in 0..features {
            let gap = points[feature * n + i] - centres[cluster * features + feature];
            distance += gap * gap;
        }
        if distance < least {
            least = distance;
            nearest = cluster;
        }
    }
    out[i] = nearest as u32;
}

pub fn run(contest: &Contest, size: &str) -> Result<Outcome> {
    let [n, clusters, features] = parse(size)?;
    let (host_points, points) = contest.normal(n * features, 0)?;
    let (host_centres, centres) = contest.normal(clusters * features, 1)?;
    let distance = |i: usize, centre: &[f32]| -> f64 {
        let gaps = host_points[i..].iter().step_by(n).zip(centre).map(|(a, b)| f64::from(a - b));
        gaps.map(|gap| gap * gap).sum()
    };
    let nearest = |i: usize| {
        let distances = host_centres.chunks(features).map(|centre| distance(i, centre)).zip(0u32..);
        distances.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0.0, |(_, cluster)| cluster.into())
    };
    contest.run(Job {
        kernel: kmeans(),
        blocks: [n.div_ceil(THREADS), 1],
        launch: &|kernel, grid, out| {
            kernel.launch(grid, (clusters, features, &points, &centres, out))
        },
        cuda_inputs: &[int(n), int(clusters), int(features), pointer(&points), pointer(&centres)],
        output_len: n,
        poison: u32::MAX,
        reference: &nearest,
        samples: 1 << 11,
        tolerance: 0.0,
    })
}
