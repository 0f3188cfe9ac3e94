//! Bulk reductions are relaxed atomics in the async proxy.

use ptx_sim::Class::*;

use crate::case::{Case, case};
use crate::check::Check;
use crate::program::map;

const REDUCE: &str =
    "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%out], [tile], 128;";

/// The first thread of each of three blocks adds 1 to 32 words, between two pieces of code.
pub fn adding(before: &str, after: &str) -> Case {
    case(&format!(
        "st.shared.u32 [%slot], 1; fence.proxy.async.shared::cta; bar.sync 0;
        {before}
        @%first {REDUCE} cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;
        {after}"
    ))
    .shape(3, 32)
}

#[test]
fn reductions_by_several_blocks_are_clean_and_all_count() {
    adding("", "").cleanly_gives([3; 32]);
    let through_map = "cp.reduce.async.bulk.tensor.1d.global.shared::cta.add.tile.bulk_group [%map, {4}], [tile];";
    adding(&format!("@%first {through_map}"), "")
        .map(|_, at| map(at, &[12], &[], &[16]))
        .cleanly_gives([3; 4].into_iter().chain([6; 8]).chain([3; 20]));
}

#[test]
fn any_other_access_beside_a_reduction_races() {
    adding("", "ONLY 40; ld.u32 %r0, [%out+8];").reports(Race).saying("a bulk reduction");
    adding("ONLY 40; st.u32 [%out+8], 5; ALL;", "").reports(Race);
    adding("", "ONLY 40; red.add.u32 [%out+8], 5;").reports(Race).saying("another proxy");
    let wide = REDUCE.replace("u32", "u64");
    adding(&format!("@%first {wide}"), "").reports(Race).saying("the same size");
    let store = "ONLY 0; STORE [%out], [tile], 16; ALL;";
    adding(store, "").reports(Race);
}

#[test]
fn a_block_sees_its_own_reduction_after_a_full_wait() {
    let after =
        "cp.async.bulk.wait_group 0; bar.sync 0; ld.u32 %r0, [%mine]; st.u32 [%mine+128], %r0;";
    let alone =
        adding("st.u32 [%mine], 7; fence.proxy.async.global; bar.sync 0;", after).shape(1, 32);
    alone.cleanly_gives([8; 64]);
    alone.replacing("cp.async.bulk.wait_group 0;", "").reports(Race);
    alone.replacing("fence.proxy.async.global;", "").reports(MissingProxyFence);
}

#[test]
fn a_reduction_that_the_maps_type_lacks_is_invalid() {
    let minimum = "@%first cp.reduce.async.bulk.tensor.1d.global.shared::cta.min.bulk_group [%map, {0}], [tile];";
    let floats =
        |_, at| ptx_sim::TensorMap::tiled(at, ptx_sim::TensorElement::F32, &[4], &[], &[4]);
    adding(minimum, "")
        .map(floats)
        .leads_with(InvalidCopy)
        .saying("F32, which cannot be reduced by `min`");
}

/// Split-K: the block that counts last reads what all have added.
fn last_reads() -> Case {
    adding(
        "",
        "@!%first exit; cp.async.bulk.wait_group 0;
        atom.acq_rel.gpu.add.u32 %r0, [%out+512], 1; setp.ne.u32 %p0, %r0, 2; @%p0 exit;
        ld.u32 %r1, [%out+4]; add.u32 %r1, %r1, 10; st.u32 [%out], %r1;",
    )
}

#[test]
fn a_release_after_a_full_wait_publishes_a_reduction() {
    last_reads().cleanly_gives([13, 3]);
    last_reads().replacing("cp.async.bulk.wait_group 0;", "").leads_with(Race);
}
