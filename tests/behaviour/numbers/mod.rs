//! Numbers mean in a kernel what they mean on the host.

#[macro_use]
mod case;
mod accuracy;
mod differential;
mod exact;
mod known;
mod packed;
mod wire;

use ptx_dsl::Target;

/// Whether to take the time for many more inputs.
fn is_full() -> bool {
    std::env::var_os("PTX_FULL").is_some_and(|value| value == "1")
}

/// The oldest target, whose missing instructions are made up for, and the device's own.
fn targets() -> Vec<Target> {
    let mut targets = vec![Target::Sm80, crate::support::device().target()];
    targets.dedup();
    targets
}

/// Fails with every finding.
#[track_caller]
fn report(findings: &[String]) {
    assert!(findings.is_empty(), "{} findings:\n{}", findings.len(), findings.join("\n"));
}
