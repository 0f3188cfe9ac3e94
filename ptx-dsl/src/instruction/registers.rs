//! Moving registers between the warpgroups of a block (sm_90a).
//!
//! All 128 threads of a warpgroup make the same call, and meet at a barrier before they make
//! another. [`Role::registers`](crate::Role::registers) makes the calls, and checks that they add up.

use super::thread::block_threads;
use crate::stage::builder::{refuse, with};
use crate::stage::raw::Raw;
use crate::{Comptime, Val, lit};
use ptx_dsl_ir::Op;

/// The registers that each thread starts with, in a kernel that moves them: its `max_registers`, or
/// else as many as fit an SM with its `blocks_per_sm`, which is 1 by default. It is a constant.
#[track_caller]
pub fn at_launch() -> Val<usize> {
    let threads = block_threads();
    if !threads.is_multiple_of(128) {
        refuse(format!(
            "registers move between whole warpgroups, so the block needs a multiple of 128 threads, \
             not {threads}"
        ));
    }
    lit(with(|builder| builder.options.registers_at_launch(builder.target)))
}

/// Refuses a count that `setmaxnreg` does not take.
#[track_caller]
pub(crate) fn checked(count: usize) -> u32 {
    if !count.is_multiple_of(8) || !(24..=256).contains(&count) {
        refuse(format!("a thread's registers are a multiple of 8 from 24 to 256, not {count}"));
    }
    count as u32
}

#[track_caller]
fn set(count: usize, increases: bool) {
    let (count, at_launch) = (Raw::u32(checked(count)), at_launch().constant());
    with(|builder| {
        builder.effect(Op::Setmaxnreg { increases }, &[count]);
        // Without `.maxnreg`, ptxas ignores the instruction.
        builder.options = builder.options.max_registers(at_launch);
    });
}

/// Leaves each thread of this warpgroup `count` registers, and gives the rest to the block.
/// PTX: `setmaxnreg.dec`.
#[track_caller]
pub fn decrease_to(count: impl Comptime<usize>) {
    set(count.into_host(), false);
}

/// Brings each thread of this warpgroup up to `count` registers. It waits, with no watchdog, until
/// other warpgroups have given up enough. PTX: `setmaxnreg.inc`.
#[track_caller]
pub fn increase_to(count: impl Comptime<usize>) {
    set(count.into_host(), true);
}
