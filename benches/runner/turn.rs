//! Lets several rows get ready at once, while only one is timed and nothing else runs.

use std::cell::RefCell;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

static MACHINE: RwLock<()> = RwLock::new(());

thread_local! {
    static SHARE: RefCell<Option<RwLockReadGuard<'static, ()>>> = const { RefCell::new(None) };
}

fn take_share() {
    SHARE.set(Some(MACHINE.read().unwrap_or_else(PoisonError::into_inner)));
}

/// Does work that must not overlap another thread's timing.
pub fn shared<T>(work: impl FnOnce() -> T) -> T {
    take_share();
    let result = work();
    SHARE.take();
    result
}

/// Does work while all other threads wait.
pub fn alone<T>(work: impl FnOnce() -> T) -> T {
    let had_share = SHARE.take().is_some();
    let machine = MACHINE.write().unwrap_or_else(PoisonError::into_inner);
    let result = work();
    drop(machine);
    if had_share {
        take_share();
    }
    result
}
