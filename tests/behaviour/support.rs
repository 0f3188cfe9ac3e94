//! What all behaviour tests share.

use ptx_runtime::{Device, Target};
use std::process::Command;
use std::sync::{Mutex, OnceLock, PoisonError};

/// A device of the test's own, so that no test hears of another's failed check.
pub fn device() -> Device {
    // A GPU's context lives while any device does, and takes long to make again.
    static FIRST: OnceLock<Device> = OnceLock::new();
    let open = || Device::cuda_or_simulator().expect("the device should open");
    FIRST.get_or_init(open);
    open()
}

/// The test's device, or where that is a GPU without TMA and clusters, the simulator.
pub fn hopper() -> Device {
    let device = device();
    if device.target().has_tma() { device } else { Device::simulator(Target::Sm90a) }
}

/// Runs the calling test again, alone in a new process, and runs `test` only there.
///
/// A trap takes the GPU context from the whole process, and so from every other test in it.
pub fn in_child_process(test: impl FnOnce()) {
    printed_by(test);
}

/// Like [`in_child_process`]. The parent gets the child's output and errors, and the child `None`.
pub fn printed_by(test: impl FnOnce()) -> Option<String> {
    const IS_CHILD: &str = "PTX_TEST_CHILD";
    if std::env::var_os(IS_CHILD).is_some() {
        test();
        return None;
    }
    // Driver 580 can miss one of two traps that two processes raise together, and then never returns.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let thread = std::thread::current();
    let name = thread.name().expect("the harness names each thread after its test");
    let output = Command::new(std::env::current_exe().expect("the test binary should have a path"))
        .args([name, "--exact", "--include-ignored", "--nocapture"])
        .env(IS_CHILD, "1")
        .output()
        .expect("the test binary should start");
    let stdout = String::from_utf8_lossy(&output.stdout);
    let printed = format!("{stdout}{}", String::from_utf8_lossy(&output.stderr));
    assert!(
        output.status.success() && stdout.contains(" 1 passed;"),
        "the child process failed ({}):\n{printed}",
        output.status
    );
    Some(printed)
}
