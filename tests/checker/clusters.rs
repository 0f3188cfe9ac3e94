//! Distributed shared memory, multicast, and the lifetime of a cluster's blocks.

use ptx_dsl::prelude::*;
use ptx_sim::Class::*;

use crate::case::case;
use crate::check::Check;
use crate::dsl::compiled;
use crate::program::Program;

/// Block 0 multicasts two rounds into one stage of both blocks.
#[kernel(block = 64, cluster = 2)]
fn multicast(#[comptime] waits_for_peer: bool, input: &[u32], output: &mut [u32]) {
    let (stage, full, empty) = (shared::<[u32; 256]>(), Mbarrier::new(), Mbarrier::new());
    let t = thread_index();
    if t == 0 {
        full.init(1);
        empty.init(if waits_for_peer { 64 } else { 32 });
    }
    cluster::sync();
    for round in 0..2 {
        if t == 32 {
            empty.wait_parity_acquiring(round + 1);
            full.arrive_expect_tx(1024);
            if cluster::rank() == 0 {
                bulk::load_multicast(stage, &input[256 * round..][..256], full, 0b11); // refill
            }
        } else if t < 32 {
            full.wait_parity(round);
            output[(2 * round + cluster::rank()) * 32 + t] = stage[t]; // read
            fence::proxy_async_shared();
            empty.arrive();
            if waits_for_peer {
                empty.in_block(1 - cluster::rank()).arrive_releasing();
            }
        }
    }
    cluster::arrive_relaxed();
    cluster::wait();
}

pub fn multicasting(waits_for_peer: bool) -> Program {
    compiled(multicast(waits_for_peer), Target::Sm90a).blocks(2).slice(0..512).slice([0; 128])
}

#[test]
fn the_empty_barrier_ignores_the_multicast_peer() {
    multicasting(false)
        .includes(Race)
        .at("// refill", 32..=32)
        .at("// read", 0..32)
        .in_blocks(&[0, 1])
        .about("stage", 0..32)
        .saying("covers no arrival from the block that reads");
    multicasting(true).cleanly_gives((0..128).map(|i| i / 64 * 256 + i % 32));
}

#[test]
fn a_remote_arrival_and_its_wait_both_need_cluster_scope() {
    for (from, to) in [("release.cluster", "release.cta"), ("acquire.cluster", "acquire.cta")] {
        multicasting(true).replacing(from, to).reports(Race).saying("too narrow a scope");
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Visit {
    Arrive,
    Load,
    Store,
}

#[kernel(block = 32, cluster = 2)]
fn visit(
    #[comptime] how: Visit,
    #[comptime] before: bool,
    #[comptime] after: bool,
    output: &mut [u32],
) {
    let (barrier, words) = (Mbarrier::new(), shared::<[u32; 2]>());
    if thread_index() == 0 {
        barrier.init(1);
        words[0] = 5;
    }
    if before {
        cluster::sync();
    }
    output[global_index()] = 1;
    if global_index() == 32 {
        if host!(how == Visit::Arrive) {
            barrier.in_block(0).arrive(); // visit
        } else if host!(how == Visit::Load) {
            output[32] = cluster::peer(words, 0)[0] - 4; // visit
        } else {
            cluster::peer_mut(words, 0)[1] = 6; // visit
        }
    }
    if after {
        cluster::arrive_relaxed();
        cluster::wait();
    }
}

pub fn visiting(how: Visit, before: bool, after: bool) -> Program {
    compiled(visit(how, before, after), Target::Sm90).blocks(2).slice([0; 64])
}

#[test]
fn a_block_exits_while_its_peer_still_reaches_into_it() {
    for how in [Visit::Arrive, Visit::Load, Visit::Store] {
        let found = visiting(how, true, false).reports(BlockLifetime);
        found.at("// visit", 0..=0).in_blocks(&[0, 1]).saying("may have exited");
        visiting(how, true, true).cleanly_gives([1; 64]);
    }
}

#[test]
fn a_block_is_reached_before_it_has_started() {
    visiting(Visit::Store, false, true).reports(BlockLifetime).saying("may not have started");
}

/// Two blocks of a warp. `%r1` is the other's rank, and `%r2` and `%r3` its `%slot` and `bar`.
fn pair(body: &str) -> Program {
    let start = "xor.b32 %r1, %b, 1; mapa.shared::cluster.u32 %r2, %slot, %r1;
        mapa.shared::cluster.u32 %r3, bar, %r1;";
    let body = format!("{start}\n{body}")
        .replace("SYNC;", "barrier.cluster.arrive; barrier.cluster.wait;");
    case(&body).shape(2, 32).replacing("map[128])", "map[128]) .reqnctapercluster 2")
}

const SIGNALS: &str = "mbarrier::complete_tx::bytes";

#[test]
fn a_block_barrier_does_not_reach_the_peer() {
    let swap = |between| {
        pair(&format!(
            "SYNC; st.shared::cluster.u32 [%r2], %b; {between} ld.shared.u32 %r0, [%slot];
            st.global.u32 [%mine], %r0; SYNC;"
        ))
    };
    swap("bar.sync 0;").reports(Race).in_blocks(&[0, 1]).saying("cluster::sync");
    swap("barrier.cluster.arrive.relaxed; barrier.cluster.wait;").reports(Race).saying("relaxed");
    let expected = || (0..64).map(|i| 1 - i / 32);
    swap("SYNC;").cleanly_gives(expected());
    swap("fence.acq_rel.cluster; barrier.cluster.arrive.relaxed; barrier.cluster.wait;")
        .cleanly_gives(expected());
}

#[test]
fn an_access_between_arrive_and_wait_is_unordered() {
    pair(
        "SYNC; barrier.cluster.arrive; st.shared.u32 [%slot], %t; barrier.cluster.wait;
        ld.shared::cluster.u32 %r0, [%r2]; SYNC;",
    )
    .reports(Race);
}

#[test]
fn atomics_on_a_peer_need_cluster_scope() {
    let count = |scope| {
        pair(&format!(
            "st.shared.u32 [%slot], 0; SYNC; red.relaxed.{scope}.shared::cluster.add.u32 [%r2], 1;
            red.relaxed.{scope}.shared.add.u32 [%slot], 1; SYNC;"
        ))
    };
    count("cta").reports(Race).saying("scope");
    count("cluster").is_clean();
}

#[test]
fn a_relaxed_barrier_publishes_an_init_only_after_its_fence() {
    let signal = |fence| {
        pair(&format!(
            "@%first mbarrier.init.shared.b64 [bar], 32; {fence}
            barrier.cluster.arrive.relaxed; barrier.cluster.wait;
            mbarrier.arrive.shared::cluster.b64 _, [%r3];
            WAIT 0;"
        ))
    };
    signal("").leads_with(MbarrierLifetime);
    signal("fence.mbarrier_init.release.cluster;").is_clean();
}

#[test]
fn a_sent_value_is_in_flight_until_its_phase_ends() {
    let send = |wait, end| {
        pair(&format!(
            "INIT 1;
            SYNC; st.async.shared::cluster.{SIGNALS}.u32 [%r2], %t, [%r3];
            @%first mbarrier.arrive.expect_tx.shared.b64 _, [bar], 128;
            {wait}
            ld.shared.u32 %r0, [%slot]; st.global.u32 [%mine], %r0;
            {end}"
        ))
    };
    send("", "WAIT 0;").reports(Race).in_blocks(&[0, 1]);
    send("WAIT 0;", "").cleanly_gives((0..64).map(|i| i % 32));
}

#[test]
fn a_copy_to_a_peer_needs_its_source_fenced_and_alive() {
    let copy = |fence, end| {
        pair(&format!(
            "INIT 1;
            st.shared.u32 [%slot], %t; {fence} SYNC;
            @%first cp.async.bulk.shared::cluster.shared::cta.{SIGNALS} [%r2+128], [tile], 128, [%r3];
            @%first mbarrier.arrive.expect_tx.shared.b64 _, [bar], 128;
            WAIT 0;
            ld.shared.u32 %r0, [%slot+128]; st.global.u32 [%mine], %r0; {end}"
        ))
    };
    let fence = "fence.proxy.async.shared::cta;";
    copy("", "SYNC;").reports(MissingProxyFence);
    copy(fence, "").reports(InFlightAtExit).saying("a copy to another block");
    copy(fence, "SYNC;").cleanly_gives((0..64).map(|i| i % 32));
}

#[test]
fn a_fence_for_one_blocks_memory_leaves_the_peers_out() {
    let forward = |space| {
        pair(&format!(
            "SYNC; st.shared::cluster.u32 [%r2], %t; fence.proxy.async.{space}; SYNC;
            @%first cp.async.bulk.global.shared::cta.bulk_group [%mine], [tile], 128;
            cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
        ))
    };
    forward("shared::cta").reports(MissingProxyFence).saying("another block's shared memory only");
    forward("shared::cluster").cleanly_gives((0..64).map(|i| i % 32));
}

#[test]
fn instructions_that_break_a_rule_of_clusters_stop_the_kernel() {
    let load = format!("cp.async.bulk.shared::cluster.global.{SIGNALS}");
    let cases = [
        ("SYNC; st.shared.u32 [%r2], 0;".to_owned(), OutOfBounds, "reaches only its own"),
        (
            "mapa.shared::cluster.u32 %r2, %slot, 2; SYNC; st.shared::cluster.u32 [%r2], 0;".into(),
            OutOfBounds,
            "out of bounds",
        ),
        ("barrier.cluster.arrive; barrier.cluster.arrive;".into(), BarrierOperand, "twice"),
        ("barrier.cluster.wait;".into(), Deadlock, "0 of 2 warps have arrived"),
        (
            format!("INIT 1;\nSYNC; @%first {load} [%r2], [%in], 16, [bar];"),
            InvalidCopy,
            "not in the block",
        ),
        (
            format!(
                "INIT 1;\nSYNC; @%first {load}.multicast::cluster [tile], [%in], 16, [bar], 5;"
            ),
            InvalidCopy,
            "0b101",
        ),
    ];
    for (body, class, words) in cases {
        pair(&body).reports(class).saying(words);
    }
}

#[test]
fn register_budgets_must_add_up_and_be_kept_by_whole_warpgroups() {
    let budgets = |threads: u32, lower: &str, raise: &str| {
        let body = format!(
            "setp.lt.u32 %p0, %t, {threads}; @%p0 bra lower; setmaxnreg.{raise}; ret;
            lower: setmaxnreg.{lower};"
        );
        let body =
            body.replace("inc ", "inc.sync.aligned.u32 ").replace("dec ", "dec.sync.aligned.u32 ");
        case(&body).shape(1, 384).replacing("map[128])", "map[128]) .maxntid 384 .minnctapersm 1")
    };
    budgets(128, "dec 40", "inc 232").is_clean();
    budgets(128, "dec 40", "inc 240").reports(RegisterBudget).saying("give up 72 registers");
    budgets(128, "inc 40", "inc 168").reports(RegisterBudget).saying("from 168 to 40");
    budgets(160, "dec 40", "inc 176").reports(RegisterBudget).saying("only some of the four warps");
}
