//! Shows on standard error how far a long launch has come.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use ptx_sim::Progress;

/// A run that is shorter shows nothing.
const BAR_DELAY: Duration = Duration::from_secs(1);
const SECONDS_PER_LINE: u64 = 10;

/// A bar on a terminal, which goes when this is dropped, and plain lines elsewhere.
pub struct Meter {
    start: Instant,
    blocks: u64,
    bar: ProgressBar,
    lines_due: AtomicU64,
}

impl Meter {
    pub fn start(blocks: u64) -> Self {
        let style = ProgressStyle::with_template("{elapsed} {wide_bar} {msg}");
        let bar = ProgressBar::new(blocks)
            .with_style(style.expect("the template is valid"))
            .with_finish(ProgressFinish::AndClear);
        Self { start: Instant::now(), blocks, bar, lines_due: AtomicU64::new(0) }
    }

    pub fn show(&self, progress: Progress) {
        let elapsed = self.start.elapsed();
        let state = || {
            let [done, all, steps] =
                [progress.finished_blocks, self.blocks, progress.steps].map(HumanCount);
            format!("{done} of {all} blocks, {steps} steps")
        };
        if self.bar.is_hidden() {
            let due = elapsed.as_secs() / SECONDS_PER_LINE;
            if self.lines_due.swap(due, Ordering::Relaxed) < due {
                writeln!(io::stderr(), "after {} s: {}", elapsed.as_secs(), state()).ok();
            }
        } else if elapsed >= BAR_DELAY {
            self.bar.set_message(state());
            self.bar.set_position(progress.finished_blocks);
        }
    }
}
