//! What concerns a whole launch: a barrier for its grid, and overlapping it with the next in its stream.
//!
//! The host asks for an overlap with `Grid::dependent`, which hides the second launch's start. Before
//! sm_90 the functions for it do nothing, and launches follow each other as usual.

use super::atomic::Atomic;
use crate::memory::Place;
use crate::prelude::*;
use crate::stage::builder::with;
use crate::{Val, lit};
use ptx_dsl_ir::{Op, Space, Special};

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

/// Waits for all threads of the grid, and orders their memory accesses. It makes every launch of the
/// kernel cooperative, so the grid has at most `LoadedKernel::resident_blocks`.
///
/// PTX: `barrier.sync`, and for each block `atom.add.release.gpu` and a wait with a watchdog.
#[device]
pub fn sync_grid() {
    const TOP: u32 = 1 << 31;
    sync_threads();
    if thread_rank() == 0 {
        // Together the blocks add just the top bit, so the counter is ready for the next barrier.
        let others = (block_count() * block_count_y() * block_count_z()) as u32 - 1;
        let is_first = block_index() | block_index_y() | block_index_z() == 0;
        let counter = grid_counter();
        let before = counter.fetch_add(if is_first { TOP - others } else { 1 }, Ordering::Release);
        counter.wait_until(|now| (now ^ before) >= TOP);
    }
    sync_threads();
}

/// The driver gives each cooperative launch two words, and their address in these registers.
#[track_caller]
fn grid_counter() -> Atomic<'static, Val<u32>> {
    let [high, low] = [Special::Envreg1, Special::Envreg2]
        .map(|half| Val::<u32>::from_raw(with(|builder| builder.special(half))).cast::<Val<u64>>());
    let address = (high << lit(32u32) | low).wrapping_add(lit(4));
    let origin = with(|builder| {
        builder.is_cooperative = true;
        builder.memory.new_origin(false)
    });
    Atomic::at(Some(Place::new(Space::Global, address.raw(), Val::<u32>::shape(), 4, origin)))
}
