//! A producer thread and a consumer warp, with `full` and `empty` barriers.

use ptx_dsl::prelude::*;
use ptx_sim::Class::*;

use crate::check::Check;
use crate::dsl::compiled;
use crate::program::Program;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Right,
    Unfenced,
    RestartsParity,
    ReleasesEarly,
}

/// Copies `tiles * steps` rows of 32 words. Thread 32 produces, and warp 0 consumes.
#[kernel(block = 64)]
fn ring(
    #[comptime] form: Form,
    #[comptime] stages: usize,
    tiles: usize,
    steps: usize,
    input: &[u32],
    output: &mut [u32],
) {
    let slots = shared_slice::<u32>(32 * stages);
    let full = Mbarriers::new(stages);
    let empty = Mbarriers::new(stages);
    let t = thread_index();
    if t < stages {
        full[t].init(1);
        empty[t].init(32);
    }
    sync_threads();
    for row in 0..tiles * steps {
        let k = if host!(form == Form::RestartsParity) { row % steps } else { row };
        let (stage, phase) = (k % stages, k / stages);
        if t == 32 {
            empty[stage].wait_parity(phase + 1);
            full[stage].arrive_expect_tx(128);
            bulk::load(&mut slots[32 * stage..][..32], &input[32 * row..][..32], full[stage]);
        } else if t < 32 {
            full[stage].wait_parity(phase);
            if host!(form == Form::ReleasesEarly) {
                empty[stage].arrive();
            }
            output[32 * row + t] = slots[32 * stage + t];
            if host!(form != Form::Unfenced) {
                fence::proxy_async_shared();
            }
            if host!(form != Form::ReleasesEarly) {
                empty[stage].arrive();
            }
        }
    }
}

pub fn pipeline(form: Form, stages: usize, tiles: u64, steps: u64) -> Program {
    let program = compiled(ring(form, stages), Target::Sm90a).value(tiles).value(steps);
    program.slice(0..256).slice([0; 256])
}

#[test]
fn a_refill_after_ordinary_reads_with_no_fence() {
    pipeline(Form::Right, 1, 1, 2).cleanly_gives(0..64);
    let broken = pipeline(Form::Unfenced, 1, 1, 2);
    let found = broken.reports(UnfencedOverwrite);
    found.at("= slots[", 0..32).at("bulk::load", 32..33).about("slots", 0..32);
    broken.allowing(UnfencedOverwrite).cleanly_gives(0..64);
}

#[test]
fn parity_restarts_for_each_tile() {
    pipeline(Form::Right, 2, 2, 3).cleanly_gives(0..192);
    pipeline(Form::RestartsParity, 2, 1, 3).cleanly_gives(0..96);
    pipeline(Form::RestartsParity, 2, 2, 4).cleanly_gives(0..256);
    pipeline(Form::RestartsParity, 2, 2, 3)
        .reports(MbarrierPhase)
        .at("full[stage].wait_parity", 0..32)
        .at("bulk::load", 32..33)
        .about("full", 1..2);
}

#[test]
fn a_stage_is_released_before_it_is_read() {
    let broken = pipeline(Form::ReleasesEarly, 2, 1, 4);
    broken.reports(Race).at("= slots[", 0..32).at("bulk::load", 32..33).about("slots", 0..64);
    broken.allowing(UnfencedOverwrite).reports(Race);
}
