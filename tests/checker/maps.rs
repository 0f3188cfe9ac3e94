//! Tensor maps in global memory, and the fences of their proxy.

use ptx_sim::Class::*;

use crate::case::{Case, case};
use crate::check::Check;
use crate::program::{Argument, Program, map};

const RELEASE: &str = "fence.proxy.tensormap::generic.release.gpu;";
const ACQUIRE: &str = "fence.proxy.tensormap::generic.acquire.gpu [%d0], 128;";
const EDIT: &str = "tensormap.replace.tile.global_address.global.b1024.b64 [%d0], %d1;";
const LOAD: &str = "mbarrier.arrive.expect_tx.shared.b64 _, [bar], 16;
    cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [%d0, {0}], [bar];";
const SHOW: &str = "WAIT 0; ld.shared.u32 %r0, [tile]; st.u32 [%out], %r0;";
const DRAIN: &str = "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;";

/// Thread 0 puts a map of `%in` at `%d0`, and `%d1` is 8 words further on than that map's start.
fn with_map(body: &str) -> Case {
    let copy = |at| format!("ld.u64 %d2, [%map+{at}]; st.u64 [%d0+{at}], %d2;");
    let copy: String = (0..128).step_by(8).map(copy).collect();
    case(&format!("INIT 1; add.u64 %d0, %out, 1024; add.u64 %d1, %in, 32; ONLY 0; {copy} {body}"))
        .shape(1, 64)
        .map(|at, _| map(at, &[64], &[], &[4]))
}

/// Thread 0 edits the map, and thread 32 loads through it.
pub fn edited() -> Case {
    with_map(&format!("{EDIT} {RELEASE} ALL; bar.sync 0; ONLY 32; {ACQUIRE} {LOAD} {SHOW}"))
}

#[test]
fn an_edit_needs_a_release_and_then_an_acquire() {
    edited().cleanly_gives([8]);
    edited()
        .replacing(RELEASE, "")
        .reports(TensorMapOrder)
        .saying("no release fence")
        .at("tensormap.replace", 0..1);
    edited().replacing(ACQUIRE, "").reports(TensorMapOrder).saying("no acquire fence");
    let stale = with_map(&format!("{RELEASE} {ACQUIRE} {EDIT} {RELEASE} {LOAD} {SHOW}"));
    stale.reports(TensorMapOrder).saying("no acquire fence that follows the edit");
    let async_fence = edited().replacing(RELEASE, "fence.proxy.async;");
    async_fence.reports(TensorMapOrder).saying("no release fence");
}

#[test]
fn one_acquire_serves_the_threads_that_follow_it() {
    let handed =
        |barrier| with_map(&format!("{RELEASE} {ACQUIRE} ALL; {barrier} ONLY 32; {LOAD} {SHOW}"));
    handed("bar.sync 0;").cleanly_gives([0]);
    let late = format!("{RELEASE} ALL; bar.sync 0; ONLY 0; {ACQUIRE} ONLY 32; {LOAD} {SHOW}");
    with_map(&late).reports(TensorMapOrder).saying("no acquire fence");
}

#[test]
fn a_map_that_the_host_wrote_needs_an_acquire_too() {
    let from_host = |fence| {
        let body = format!("INIT 1; ONLY 0; mov.u64 %d0, %in; {fence} {LOAD} WAIT 0;");
        // The box lies outside the tensor, so the map needs no address.
        let mut program: Program = case(&body.replace("{0}", "{-4}")).program();
        program.buffers[0] = bytemuck::pod_collect_to_vec(&map(0, &[4], &[], &[4]).encode());
        program.arguments = vec![Argument::Address(0), Argument::Address(1)];
        program
    };
    from_host(ACQUIRE).is_clean();
    from_host("").reports(TensorMapOrder).saying("even one that the host wrote");
}

#[test]
fn a_map_is_not_edited_until_its_copies_have_read_it() {
    let again = |first: &str, last: &str| {
        with_map(&format!("{RELEASE} {ACQUIRE} {LOAD} {first} {EDIT} {last}"))
    };
    again(SHOW, "").is_clean();
    again(DRAIN, SHOW).cleanly_gives([0]);
    again("", SHOW).reports(TensorMapOrder).saying("edited while a copy may still read it");
}

#[test]
fn another_block_needs_a_release_at_its_scope() {
    let across = with_map(&format!(
        "{EDIT} {RELEASE} st.release.gpu.u32 [%out+8], 1;
        ONLY 64; UNTIL eq 1 ld.acquire.gpu.u32 %r0, [%out+8]; {ACQUIRE} {LOAD} {SHOW}"
    ))
    .shape(2, 64);
    across.cleanly_gives([8]);
    across
        .replacing("generic.release.gpu", "generic.release.cta")
        .reports(TensorMapOrder)
        .in_blocks(&[0, 1]);
}
