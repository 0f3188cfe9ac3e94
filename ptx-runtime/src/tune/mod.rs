//! Finds the fastest of a kernel's configurations.
//!
//! Each candidate's work is captured before it runs. So it is known what that would write, and the
//! host's cost of launching is not timed.

mod outputs;

pub use outputs::{Comparable, TunedOutputs};

use crate::error::{Result, require};
use crate::memory::{Allocation, Touch};
use crate::{Device, Error, Graph, Stream, Timer};
use indicatif::{ProgressBar, ProgressStyle};
use rayon::prelude::*;
use std::fmt::{self, Debug};
use std::time::Duration;

/// Compiles, checks and times candidates. See [`tune`](Self::tune).
#[derive(Clone, Debug)]
pub struct Tuner {
    device: Device,
    tolerance: Option<f64>,
    shows_progress: bool,
}

/// What a [`Tuner`] found. `Display` prints a line for each candidate.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuning<C> {
    /// The fastest candidate of those that agree with the first.
    pub best: C,
    /// Every candidate, in the order given.
    pub trials: Vec<(C, TrialOutcome)>,
}

/// What became of one candidate.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum TrialOutcome {
    /// Its results agree, and this is its median time.
    Timed(Duration),
    /// It cannot be built, loaded or launched here.
    Skipped(Error),
    /// It failed a check, or its results differ.
    Rejected(String),
}

impl Tuner {
    /// One that shows its progress if standard error is a terminal.
    pub fn new(device: &Device) -> Self {
        Self { device: device.clone(), tolerance: None, shows_progress: true }
    }

    /// How far floats may differ, relative to the expected element or, if that is larger, to the
    /// median size in its buffer. The defaults are 10⁻² for `bf16`, 2·10⁻³ for `f16`, 10⁻⁴ for `f32`
    /// and 10⁻¹⁰ for `f64`. Integers must be equal.
    #[must_use]
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Never shows progress.
    #[must_use]
    pub fn quiet(self) -> Self {
        Self { shows_progress: false, ..self }
    }

    /// Has `load` compile all candidates in parallel, and `launch` put the work of each on a stream.
    /// The first that runs is trusted, and the results of the others must agree with its own.
    ///
    /// `launch` gets copies of the `outputs`, which have their values before every run. Work on
    /// its stream that would write a buffer which existed before this call never runs.
    ///
    /// # Errors
    /// If no candidate runs, if `launch` would write such a buffer or uses another stream than its
    /// own, and if the context is lost. It synchronises the device first, and so also returns the
    /// failure of an earlier kernel.
    pub fn tune<C: Clone + Debug + Sync, L: Send, O: TunedOutputs>(
        &self,
        candidates: impl IntoIterator<Item = C>,
        outputs: O,
        load: impl Fn(&C) -> Result<L> + Sync,
        launch: impl Fn(&C, &L, &Stream, &mut O::Copies) -> Result<()>,
    ) -> Result<Tuning<C>> {
        // The failure of earlier work would be blamed on the first candidate.
        self.device.synchronize()?;
        let (candidates, first_own) = (Vec::from_iter(candidates), Allocation::next_number());
        let (stream, mut copies) = (self.device.new_stream()?, outputs.allocate()?);

        let progress = self.progress("compiling", candidates.len());
        let loaded: Vec<_> =
            candidates.par_iter().map(&load).inspect(|_| progress.inc(1)).collect();
        drop(progress);

        let progress = self.progress("checking", candidates.len());
        let (mut expected, mut checked) = (None, Vec::new());
        for (candidate, loaded) in progress.wrap_iter(candidates.iter().zip(loaded)) {
            let capture = |loaded| {
                self.device.capture(|stream| launch(candidate, &loaded, stream, &mut copies))
            };
            let graph = match loaded.and_then(capture) {
                Err(error) if error.is_context_lost() => return Err(error),
                Err(error) => {
                    checked.push(Err(TrialOutcome::Skipped(error)));
                    continue;
                }
                Ok(graph) => graph,
            };
            graph.with_touches(|touches| check_writes(touches, first_own))?;
            outputs.reset(&stream, &mut copies)?;
            let difference = match graph.launch_on(&stream).and_then(|()| O::read(&stream, &copies))
            {
                Err(error) if error.is_context_lost() => return Err(error),
                Err(error) => Some(error.to_string()),
                Ok(found) => match &expected {
                    Some(expected) => O::difference(&found, expected, self.tolerance),
                    None => expected.replace(found).and(None),
                },
            };
            checked
                .push(difference.map_or(Ok(graph), |reason| Err(TrialOutcome::Rejected(reason))));
        }
        drop(progress);

        let graphs: Vec<&Graph> = checked.iter().flatten().collect();
        let mut timer = Timer::on(&stream)?;
        let progress = self.progress("timing", graphs.len() * timer.turns());
        let times = timer.take_turns(graphs.len(), |timer, index, runs| {
            progress.inc(1);
            let reset = |stream: &Stream| outputs.reset(stream, &mut copies);
            timer.samples_after(runs, reset, |stream| graphs[index].launch_on(stream))
        })?;

        let mut times = times.into_iter().map(TrialOutcome::Timed);
        let outcomes = checked.into_iter().filter_map(|it| it.err().or_else(|| times.next()));
        Tuning::new(candidates.into_iter().zip(outcomes).collect())
    }

    fn progress(&self, phase: &'static str, len: usize) -> ProgressBar {
        let bar =
            if self.shows_progress { ProgressBar::new(len as u64) } else { ProgressBar::hidden() };
        let style = ProgressStyle::with_template("tuning: {msg} {bar:30} {pos}/{len}");
        bar.with_style(style.expect("the template is valid")).with_message(phase)
    }
}

fn check_writes(touches: &[Touch<'_>], first_own: u64) -> Result<()> {
    let mut written = touches.iter().filter(|touch| touch.writes).peekable();
    require!(
        written.peek().is_some(),
        "a candidate writes nothing on the stream that the tuner gave it; use `launch_on`"
    );
    require!(
        written.all(|touch| touch.allocation.is_owned_since(first_own)),
        "a candidate would write one of your buffers; name it among the outputs, and write the copy"
    );
    Ok(())
}

impl<C: Clone + Debug> Tuning<C> {
    fn new(trials: Vec<(C, TrialOutcome)>) -> Result<Self> {
        let times = trials.iter().filter_map(|(candidate, outcome)| match outcome {
            TrialOutcome::Timed(time) => Some((candidate, time)),
            _ => None,
        });
        match times.min_by_key(|&(_, time)| time) {
            Some((best, _)) => Ok(Self { best: best.clone(), trials }),
            None => Err(Error::Invalid(format!("no candidate runs\n{}", table(&trials)))),
        }
    }
}

fn table<C: Debug>(trials: &[(C, TrialOutcome)]) -> String {
    let line = |(candidate, outcome): &(C, TrialOutcome)| match outcome {
        TrialOutcome::Timed(time) => format!("{candidate:?}: {time:.1?}"),
        TrialOutcome::Skipped(error) => format!("{candidate:?}: skipped: {error}"),
        TrialOutcome::Rejected(reason) => format!("{candidate:?}: rejected: {reason}"),
    };
    Vec::from_iter(trials.iter().map(line)).join("\n")
}

impl<C: Debug> fmt::Display for Tuning<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\nbest: {:?}", table(&self.trials), self.best)
    }
}
