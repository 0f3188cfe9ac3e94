//! Lets several rows get ready at once, while only one is timed and nothing else runs.
//!
//! With an `RwLock`, the thread that has just been timed gets back in first, and the others starve.

use std::cell::Cell;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

struct Machine {
    sharing: usize,
    /// The threads that wait to be alone. None starts to share until they all have been.
    queueing: usize,
}

static MACHINE: Mutex<Machine> = Mutex::new(Machine { sharing: 0, queueing: 0 });
static CHANGED: Condvar = Condvar::new();

thread_local! {
    static IS_SHARING: Cell<bool> = const { Cell::new(false) };
}

fn when(is_ready: impl Fn(&Machine) -> bool) -> MutexGuard<'static, Machine> {
    let machine = MACHINE.lock().unwrap_or_else(PoisonError::into_inner);
    CHANGED.wait_while(machine, |it| !is_ready(it)).unwrap_or_else(PoisonError::into_inner)
}

/// Ends the share even in a panic, so that the other rows go on.
struct Share;

impl Drop for Share {
    fn drop(&mut self) {
        when(|_| true).sharing -= usize::from(IS_SHARING.replace(false));
        CHANGED.notify_all();
    }
}

fn start_sharing() {
    when(|machine| machine.queueing == 0).sharing += 1;
    IS_SHARING.set(true);
}

/// Does work that must not overlap another thread's timing.
pub fn shared<T>(work: impl FnOnce() -> T) -> T {
    start_sharing();
    let _share = Share;
    work()
}

/// Does work while all other threads wait.
pub fn alone<T>(work: impl FnOnce() -> T) -> T {
    let was_sharing = IS_SHARING.get();
    when(|_| true).queueing += 1;
    drop(Share);
    let mut machine = when(|machine| machine.sharing == 0);
    machine.queueing -= 1;
    CHANGED.notify_all();
    let result = work();
    drop(machine);
    if was_sharing {
        start_sharing();
    }
    result
}
