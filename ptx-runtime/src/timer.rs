//! Times work on a device as the benchmarks do.

use crate::error::Result;
use crate::{Buffer, Device, Error, Stream};
use std::time::Duration;

/// Several times any card's L2 cache.
const FLUSH_BYTES: usize = 256 << 20;

const ROUNDS: usize = 7;
const SAMPLES_PER_ROUND: usize = 5;

/// Times the work that a closure puts on a stream: between two events, and from a cold L2 cache.
///
/// It holds 256 MiB of a GPU's memory. On the simulator, it gives the host's time for one run.
#[derive(Debug)]
pub struct Timer {
    stream: Stream,
    flush: Buffer<u8>,
}

impl Timer {
    /// For work on the device's default stream.
    pub fn new(device: &Device) -> Result<Self> {
        Self::on(&device.default_stream())
    }

    /// For work on this stream.
    pub fn on(stream: &Stream) -> Result<Self> {
        let bytes = if stream.device().is_simulator() { 0 } else { FLUSH_BYTES };
        Ok(Self { stream: stream.clone(), flush: stream.device().scratch(bytes)? })
    }

    /// The median of 35 runs, after one that is not counted.
    pub fn time<E: From<Error>>(
        &mut self,
        mut work: impl FnMut(&Stream) -> Result<(), E>,
    ) -> Result<Duration, E> {
        Ok(self.compare(1, |_, stream| work(stream))?[0])
    }

    /// Like [`time`](Self::time) for `count` contenders, whose number `work` gets. They take turns in
    /// short rounds, so that a card which heats up and throttles slows all alike.
    pub fn compare<E: From<Error>>(
        &mut self,
        count: usize,
        mut work: impl FnMut(usize, &Stream) -> Result<(), E>,
    ) -> Result<Vec<Duration>, E> {
        self.take_turns(count, |timer, contender, runs| {
            timer.samples(runs, |stream| work(contender, stream))
        })
    }

    /// The time of each of that many runs.
    pub fn samples<E: From<Error>>(
        &mut self,
        runs: usize,
        work: impl FnMut(&Stream) -> Result<(), E>,
    ) -> Result<Vec<Duration>, E> {
        self.samples_after(runs, |_| Ok(()), work)
    }

    /// `prepare` comes before each run, and is not timed.
    pub(crate) fn samples_after<E: From<Error>>(
        &mut self,
        runs: usize,
        mut prepare: impl FnMut(&Stream) -> Result<(), E>,
        mut work: impl FnMut(&Stream) -> Result<(), E>,
    ) -> Result<Vec<Duration>, E> {
        let mut events = Vec::new();
        for _ in 0..runs {
            prepare(&self.stream)?;
            // The host gets ahead during the flush, so its cost of launching is not timed.
            self.flush.zero_on(&self.stream)?;
            let start = self.stream.record_event()?;
            work(&self.stream)?;
            events.push((start, self.stream.record_event()?));
        }
        events.iter().map(|(start, end)| Ok(end.elapsed_since(start)?)).collect()
    }

    /// How often each contender has a turn.
    pub(crate) fn turns(&self) -> usize {
        if self.stream.device().is_simulator() { 1 } else { 1 + ROUNDS }
    }

    /// The median for each contender, of what `round` gives for it and a number of runs.
    pub(crate) fn take_turns<E>(
        &mut self,
        count: usize,
        mut round: impl FnMut(&mut Self, usize, usize) -> Result<Vec<Duration>, E>,
    ) -> Result<Vec<Duration>, E> {
        let mut samples = vec![Vec::new(); count];
        for turn in 0..self.turns() {
            for contender in (turn..turn + count).map(|place| place % count) {
                // The first turn only warms up, unless it is the last.
                if turn == 1 {
                    samples[contender].clear();
                }
                let runs = if turn == 0 { 1 } else { SAMPLES_PER_ROUND };
                samples[contender].extend(round(self, contender, runs)?);
            }
        }
        let median = |mut samples: Vec<Duration>| {
            samples.sort();
            samples[samples.len() / 2]
        };
        Ok(samples.into_iter().map(median).collect())
    }
}
