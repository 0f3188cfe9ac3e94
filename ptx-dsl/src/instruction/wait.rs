//! Waits that end: a spin with a watchdog.

use crate::stage::builder::with;
use crate::{Val, device};
use ptx_dsl_ir::Special;

fn nanoseconds() -> Val<u64> {
    Val::from_raw(with(|builder| builder.special(Special::GlobalTimer)))
}

/// The watchdog is off the fast path: a wait that passes at once never reads the timer.
#[device]
pub(super) fn spin_until(
    #[comptime] subject: &str,
    #[comptime] cause: &str,
    done: impl Fn() -> bool,
) {
    #[comptime]
    let milliseconds = with(|builder| builder.options.watchdog());
    #[comptime]
    let message = format!(
        "a wait on {subject} did not end within {milliseconds} ms: {cause}. The simulator can say \
         more; if the wait is just long, raise the kernel's `watchdog_ms`"
    );
    if !done() {
        let limit = host!(milliseconds.saturating_mul(1_000_000).min(u64::MAX / 2));
        let deadline = nanoseconds().wrapping_add(limit);
        while !done() {
            if nanoseconds() > deadline {
                panic!("{}", message);
            }
        }
    }
}
