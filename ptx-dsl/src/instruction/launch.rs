//! Overlapping one launch with the next in its stream (sm_90), which hides the second's start.
//!
//! The host asks for that with `Grid::dependent`. On a target without it these functions do nothing,
//! and launches follow each other as usual.

use super::thread::target;
use crate::Target;
use crate::stage::builder::with;
use ptx_ir::Op;

#[track_caller]
fn control(op: Op) {
    if target().includes(Target::Sm90) {
        with(|builder| builder.effect(op, &[]));
    }
}

/// Waits until the launch before has ended, and its writes are visible. Above it, touch no global
/// memory that that launch writes, and write none that it reads.
///
/// A kernel that calls it gets no read-only loads, which could be moved above it.
/// PTX: `griddepcontrol.wait`.
#[track_caller]
pub fn wait_for_prerequisite() {
    with(|builder| builder.waits_for_prerequisite = true);
    control(Op::DependencyWait);
}

/// Lets a dependent launch begin, once every block has called it or exited. It shows that launch no
/// memory. PTX: `griddepcontrol.launch_dependents`.
#[track_caller]
pub fn allow_dependents() {
    control(Op::LaunchDependents);
}
