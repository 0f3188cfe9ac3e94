//! One benchmark's id and result.

use crate::Result;
use crate::timing::Medians;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What a family reports.
pub struct Measurement {
    pub device: String,
    pub medians: Medians,
    /// The largest error of our result against the reference.
    pub error: f64,
    pub resources: Option<Resources>,
}

/// What a row that runs on the CPU uses of it.
#[derive(Serialize, Deserialize)]
pub struct Resources {
    pub cores: usize,
    pub peak_mib: Option<u64>,
    pub unchecked_peak_mib: Option<u64>,
}

/// One line of output. Times are in microseconds.
#[derive(Serialize, Deserialize)]
pub struct Row {
    pub id: String,
    pub device: String,
    pub ours_us: f64,
    pub peers: BTreeMap<String, f64>,
    pub error: f64,
    #[serde(flatten)]
    pub resources: Option<Resources>,
}

impl Row {
    pub fn new(id: &str, Measurement { device, medians, error, resources }: Measurement) -> Self {
        let round = |us: f64| (us * 1e3).round() / 1e3;
        let peers = medians.peers.into_iter().map(|(name, us)| (name.into(), round(us))).collect();
        Self { id: id.into(), device, ours_us: round(medians.ours), peers, error, resources }
    }

    /// Against the fastest peer that does the same job.
    pub fn speed(&self) -> Option<f64> {
        let peers = self.peers.iter().filter(|(name, _)| *name != "memcpy");
        peers.map(|(_, us)| us / self.ours_us).reduce(f64::min)
    }
}

/// Reads a segment of an id such as `777x2048x4096`.
pub fn parse_sizes<const N: usize>(segment: &str) -> Result<[usize; N]> {
    let positive = |size: &str| size.parse().ok().filter(|&size: &usize| size > 0);
    let sizes: Option<Vec<usize>> = segment.split('x').map(positive).collect();
    let sizes = sizes.and_then(|sizes| sizes.try_into().ok());
    Ok(sizes.ok_or(format!("`{segment}` is not {} in positive integers", ["N"; N].join("x")))?)
}
