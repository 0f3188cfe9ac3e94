//! How every contender is timed.

use crate::Result;
use ptx_runtime::{Device, Timer};
use std::cell::RefCell;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

const ROUNDS: usize = 15;
/// A row with a very slow peer stops taking turns after this long.
const PATIENCE: Duration = Duration::from_secs(3);
pub const SAMPLES_PER_ROUND: usize = 5;

/// As much as `Timer` flushes, for the peers in Python.
pub const FLUSH_BYTES: usize = 256 << 20;

/// The first GPU, which keeps its context and its compiled kernels from row to row.
pub fn gpu() -> Result<Device> {
    static GPU: OnceLock<std::result::Result<Device, String>> = OnceLock::new();
    Ok(GPU.get_or_init(|| Device::cuda(0).map_err(|error| error.to_string())).clone()?)
}

/// Runs one short round, and returns its samples in microseconds.
pub type Round<'a> = Box<dyn FnMut() -> Result<Vec<f64>> + 'a>;

/// A round of one sample, by the wall clock.
pub fn once<'a, T>(mut work: impl FnMut() -> Result<T> + 'a) -> Round<'a> {
    Box::new(move || {
        let start = Instant::now();
        work()?;
        Ok(vec![start.elapsed().as_secs_f64() * 1e6])
    })
}

/// In microseconds.
pub struct Medians {
    pub ours: f64,
    pub peers: Vec<(&'static str, f64)>,
}

/// Lets the contenders take turns, so that a card which heats up and throttles slows all alike.
pub fn alternate<'a>(ours: Round<'a>, peers: Vec<(&'static str, Round<'a>)>) -> Result<Medians> {
    take_turns(ROUNDS, PATIENCE, ours, peers)
}

pub fn alternate_for<'a>(
    turns: usize,
    ours: Round<'a>,
    peers: Vec<(&'static str, Round<'a>)>,
) -> Result<Medians> {
    take_turns(turns, Duration::MAX, ours, peers)
}

fn take_turns<'a>(
    turns: usize,
    patience: Duration,
    ours: Round<'a>,
    peers: Vec<(&'static str, Round<'a>)>,
) -> Result<Medians> {
    let (names, peers): (Vec<_>, Vec<_>) = peers.into_iter().unzip();
    let mut rounds: Vec<_> = std::iter::once(ours).chain(peers).collect();
    for warm_up in &mut rounds {
        warm_up()?;
    }
    let count = rounds.len();
    let mut samples = vec![Vec::new(); count];
    crate::turn::alone(|| -> Result<()> {
        let start = Instant::now();
        for first in (0..turns).take_while(|&done| done == 0 || start.elapsed() < patience) {
            for turn in (first..first + count).map(|turn| turn % count) {
                samples[turn].extend(rounds[turn]()?);
            }
        }
        Ok(())
    })?;
    let medians: Vec<f64> = samples.into_iter().map(median).collect();
    Ok(Medians { ours: medians[0], peers: names.into_iter().zip(medians[1..].to_vec()).collect() })
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    (samples[(samples.len() - 1) / 2] + samples[samples.len() / 2]) / 2.0
}

/// Times work on a GPU's default stream. Its rounds share one buffer for flushing L2.
pub struct GpuTimer(RefCell<Timer>);

impl GpuTimer {
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self(Timer::new(device)?.into()))
    }

    pub fn round<'a, E: Into<Box<dyn std::error::Error>>>(
        &'a self,
        mut work: impl FnMut() -> std::result::Result<(), E> + 'a,
    ) -> Round<'a> {
        Box::new(move || {
            let times =
                self.0.borrow_mut().samples(SAMPLES_PER_ROUND, |_| work().map_err(Into::into))?;
            Ok(times.iter().map(|time| time.as_secs_f64() * 1e6).collect())
        })
    }
}
