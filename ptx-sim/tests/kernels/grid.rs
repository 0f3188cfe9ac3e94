//! Many blocks: order, progress and determinism.

use std::collections::BTreeSet;

use ptx_sim::Class::*;

use crate::case::{Case, case};

#[test]
fn every_block_of_a_large_grid_runs() {
    case("st.global.u32 [%mine], %index;").shape(1000, 50).gives(0..50_000);
}

#[test]
fn blocks_that_write_neighbouring_bytes_keep_them_all() {
    case("cvt.u64.u32 %d0, %b;\nadd.u64 %d0, %d0, %out;\nst.global.u8 [%d0], %b;")
        .shape(8, 1)
        .gives([0x0302_0100, 0x0706_0504]);
}

/// Runs on the calling thread alone, as the simulator does inside a rayon pool.
fn on_one_core(kernel: &Case) -> Vec<u32> {
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(|| kernel.output())
}

#[test]
fn races_and_atomics_depend_on_the_seed_alone() {
    let kernel = case(
        "ld.global.u32 %r0, [%out];
        mad.lo.u32 %r0, %r0, 31, %index;
        st.global.u32 [%out], %r0;
        atom.global.exch.b32 %r1, [%out+4], %index;
        st.global.u32 [%mine], %r1;",
    );
    let run = |seed| {
        let kernel = kernel.clone().shape(600, 64).seed(seed).unchecked();
        let words = kernel.output();
        assert_eq!(words, on_one_core(&kernel));
        words
    };
    assert_eq!((0..4).map(run).collect::<BTreeSet<_>>().len(), 4);
}

#[test]
fn a_lock_excludes_lanes_warps_and_blocks() {
    case(
        "lock:
        atom.acquire.gpu.global.cas.b32 %r0, [%out+4], 0, 1;
        setp.ne.u32 %p0, %r0, 0;
        @%p0 bra lock;
        ld.global.u32 %r1, [%out];
        add.u32 %r1, %r1, 1;
        st.global.u32 [%out], %r1;
        st.release.gpu.global.u32 [%out+4], 0;",
    )
    .shape(5, 64)
    .gives([320, 0]);
}

/// Each block waits for the word of the next one, and adds 1 to it.
fn wait_for_next(blocks: u32, attempt: &str) -> Case {
    case(&format!(
        "mov.u32 %r0, 0;
        setp.eq.u32 %p0, %b, {};
        @%p0 bra publish;
        poll:
        {attempt}
        ld.acquire.gpu.global.u32 %r0, [%mine+4];
        setp.eq.u32 %p0, %r0, 0;
        @%p0 bra poll;
        publish:
        add.u32 %r0, %r0, 1;
        st.release.gpu.global.u32 [%mine], %r0;",
        blocks - 1
    ))
    .shape(blocks, 1)
}

#[test]
fn blocks_that_wait_for_later_blocks_make_progress() {
    wait_for_next(400, "nanosleep.u32 20;").gives((1..=400).rev());
    wait_for_next(20, "add.u32 %r1, %r1, 1;").gives((1..=20).rev());
}

#[test]
fn waiting_for_a_block_that_no_gpu_could_start_is_a_deadlock() {
    let kernel = wait_for_next(5000, "");
    kernel.faults(Deadlock, &format!("{} blocks cannot start", 5000 - 132 * 32));
    kernel.faults(Deadlock, "to change from 0");
}

#[test]
fn a_poll_through_a_vote_still_deadlocks() {
    let kernel = case(
        "poll:
        ld.volatile.global.u32 %r0, [%mine];
        setp.eq.u32 %p0, %r0, 0;
        vote.sync.any.pred %p0, %p0, -1;
        @%p0 bra poll;",
    );
    kernel.faults(Deadlock, "to change from 0");
}

#[test]
fn one_failing_thread_publishes_a_record_before_any_traps() {
    let kernel = case(
        "setp.lt.u32 %p0, %index, 1000;
        @%p0 exit;
        atom.global.cas.b32 %r0, [claim], 0, 1;
        setp.ne.u32 %p0, %r0, 0;
        @%p0 bra wait;
        st.global.u32 [%out+4], %index;
        st.release.sys.global.u32 [%out], 1;
        wait:
        ld.relaxed.sys.global.u32 %r0, [%out];
        setp.eq.u32 %p0, %r0, 0;
        @%p0 bra wait;
        trap;",
    )
    .declare(".global .u32 claim;")
    .shape(40, 128);
    kernel.faults(Trap, "trap");
    assert_eq!(kernel.run().1[..2], [1, 1000]);
    assert_eq!(kernel.clone().seed(7).run(), kernel.seed(7).run());
}
