//! The lock for what a launch holds across its call to the driver.
//!
//! That call ends with a write to the card, and an atomic read-modify-write right after it waits for
//! that write: some 140 ns, which is a third of a launch's budget. A `std` mutex needs one to unlock,
//! to learn whom to wake. This lock is released by a plain store, and so its waiters poll.

use spin::mutex::{SpinMutex, SpinMutexGuard};
use std::thread;
use std::time::Duration;

#[derive(Default)]
pub(crate) struct LaunchLock<T>(SpinMutex<T>);

impl<T> LaunchLock<T> {
    pub fn new(value: T) -> Self {
        Self(SpinMutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> SpinMutexGuard<'_, T> {
        self.0.try_lock().unwrap_or_else(|| self.wait())
    }

    /// A launch is over in microseconds, but a transfer or the simulator may take far longer.
    #[cold]
    fn wait(&self) -> SpinMutexGuard<'_, T> {
        const YIELDS: u64 = 100;
        const LONGEST_SLEEP_MICROS: u64 = 1000;
        let mut tries = 0;
        loop {
            if !self.0.is_locked()
                && let Some(guard) = self.0.try_lock()
            {
                return guard;
            }
            tries += 1;
            if tries <= YIELDS {
                thread::yield_now();
            } else {
                thread::sleep(Duration::from_micros((tries - YIELDS).min(LONGEST_SLEEP_MICROS)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiters_get_their_turns_after_short_and_long_holds() {
        let count = LaunchLock::new(0);
        let add = |hold: Duration| {
            let mut count = count.lock();
            let before = *count;
            thread::sleep(hold);
            *count = before + 1;
        };
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| [0, 20, 0].map(Duration::from_millis).map(add));
            }
        });
        assert_eq!(*count.lock(), 12);
    }
}
