//! The kernels that are mutated, each with the mutants that stay correct.

use ptx_dsl::prelude::*;

use super::{Subject, copy, rings, subject, tiles};
use crate::dsl::{compiled, from_text};
use crate::matrix::{operands, registers, warps};
use crate::pipelines::{Form, pipeline};
use crate::program::Program;
use crate::{barriers, bulk, clusters, cp_async, mbarriers, ordering, proxies, tensors};

const EXPECTS_RELAXED: &str = "mbarrier.arrive.expect_tx.shared.b64 #1 becomes";
const COPY_PUBLISHES: &str = "the arrival has nothing to release: the copy publishes its own bytes";

pub fn all() -> Vec<Subject> {
    [examples(), benchmarks(), pipelines(), fixed_faults(), products()]
        .into_iter()
        .flatten()
        .collect()
}

/// An example's PTX, which its own test keeps current.
fn example(name: &str, block: [u32; 3]) -> Program {
    let root = env!("CARGO_MANIFEST_DIR");
    let path = format!("{root}/examples/snapshots/{name}__generated_ptx.snap");
    let snapshot = std::fs::read_to_string(path).unwrap();
    from_text(snapshot.splitn(3, "---").last().unwrap(), block)
}

fn examples() -> Vec<Subject> {
    let (two, square) = (2f32.to_bits().into(), TileLayout::new([16, 16]));
    let tile = TileLayout::new([32, 32]).swizzled(Swizzle::B128);
    let quickstart = example("quickstart", [128, 1, 1]).blocks(2).value(two);
    let quickstart =
        quickstart.matrix([128, 160], tile).matrix([128, 160], tile).value(5).value(20);
    let read_back = example("tma_store_readback", [16, 16, 1]).value(3).matrix([16, 16], square);
    vec![
        subject("saxpy", example("saxpy", [256, 1, 1]).value(two).slice(0..99).slice(0..99)),
        subject("quickstart", quickstart)
            .survives(EXPECTS_RELAXED, COPY_PUBLISHES)
            .survives("mbarrier.arrive.expect_tx.shared.b64 #2 becomes", COPY_PUBLISHES),
        subject("tma_store_readback", read_back.same_as_slice().slice([0; 256])),
        subject(
            "ampere_mbarrier",
            example("ampere_mbarrier", [32, 1, 1]).slice(0..512).slice([0; 512]),
        )
        .survives("mbarrier.arrive.shared.b64 #1 becomes", "only the arriving thread waits"),
    ]
}

fn benchmarks() -> Vec<Subject> {
    let slices = |kernel| compiled(kernel, Target::Sm90a).blocks(2).slice(0..1600).slice([0; 1600]);
    let tile = TileLayout::new([4, 256]);
    let tma = compiled(copy::copy_tma(tile), Target::Sm90a).blocks(2);
    vec![
        subject("copy/cp_async", slices(copy::copy_cp_async())),
        subject("copy/bulk", slices(copy::copy_bulk())).survives(EXPECTS_RELAXED, COPY_PUBLISHES),
        subject("copy/tma", tma.matrix([8, 256], tile).matrix([8, 256], tile))
            .survives(EXPECTS_RELAXED, COPY_PUBLISHES),
    ]
}

fn pipelines() -> Vec<Subject> {
    use rings::{ROWS, WIDTH, Way, multicasting, prefetching, with_producer};
    let two_jobs = |kernel, target| {
        let rows = 0..(2 * ROWS * WIDTH) as u32;
        compiled(kernel, target).slice([3, 4]).slice(rows).slice([0; 2 * WIDTH])
    };
    let (ampere, hopper) = (Target::Sm80, Target::Sm90a);
    let alone = |name, way, target| {
        let drain = if target == ampere {
            "mbarrier.test_wait.parity.shared.b64 #2"
        } else {
            "mbarrier.try_wait.parity.shared.b64 #2"
        };
        subject(name, two_jobs(with_producer(way, 2), target))
            .survives(drain, "with no cluster, the consumers keep the block alive until the end")
    };
    let arrives_relaxed = "mbarrier.arrive.shared.b64 #1 becomes";
    vec![
        alone("ring/bulk", Way::Bulk, hopper).survives(EXPECTS_RELAXED, COPY_PUBLISHES),
        alone("ring/stores", Way::Stores, ampere),
        alone("ring/gather", Way::Gather, hopper).survives(arrives_relaxed, COPY_PUBLISHES),
        alone("ring/cp_async", Way::CpAsync, ampere).survives(arrives_relaxed, COPY_PUBLISHES),
        subject("ring/multicast", two_jobs(multicasting(2, 2), hopper).blocks(2))
            .survives(EXPECTS_RELAXED, COPY_PUBLISHES)
            .survives(
                "mbarrier.try_wait.parity.acquire.cluster.shared.b64 #2 becomes",
                "the drain only has to outlast the arrivals",
            ),
        subject("prefetch/bulk", two_jobs(prefetching(Way::Bulk, 3, 2), hopper))
            .survives(EXPECTS_RELAXED, COPY_PUBLISHES)
            .survives("mbarrier.arrive.expect_tx.shared.b64 #2 becomes", COPY_PUBLISHES)
            .survives("mbarrier.arrive.expect_tx.shared.b64 #3 becomes", COPY_PUBLISHES),
        subject("prefetch/cp_async", two_jobs(prefetching(Way::CpAsync, 3, 2), ampere)),
    ]
}

fn fixed_faults() -> Vec<Subject> {
    vec![
        subject("counted", proxies::counted(true, 2)),
        subject(
            "global write",
            proxies::then_load("ONLY 1; st.u32 [%in], 9; fence.proxy.async.global; ALL;"),
        )
        .survives("barrier.sync.aligned #1", "the second barrier also follows the init")
        .survives(EXPECTS_RELAXED, COPY_PUBLISHES),
        subject("pipeline", pipeline(Form::Right, 2, 2, 3))
            .survives(EXPECTS_RELAXED, COPY_PUBLISHES),
        subject("box", tensors::expecting(2048)).survives(EXPECTS_RELAXED, COPY_PUBLISHES),
        subject("row", bulk::loaded_row(true)).survives(EXPECTS_RELAXED, COPY_PUBLISHES),
        subject("chunks", cp_async::chunks(cp_async::Barrier::AfterWait, 32)),
        subject("three stages", cp_async::three_stages(true)),
        subject("held open", cp_async::held_open()).survives(
            "mbarrier.arrive.shared.b64 #1 becomes",
            "the arrival of the copies publishes them",
        ),
        subject("reversed", mbarriers::reversed(true, 1)),
        subject("swapped", barriers::swapped(0)),
        subject("rotated", barriers::rotated(2, 3)),
        subject("warp sum", barriers::warp_sum(true)),
        subject("handed over", barriers::handed_over()),
        subject("multicast", clusters::multicasting(true))
            .survives(EXPECTS_RELAXED, COPY_PUBLISHES),
        subject("visit", clusters::visiting(clusters::Visit::Load, true, true))
            .survives("mbarrier.init.shared.b64 #1 counts +1", "this form has no arrival"),
        subject("ping-pong", barriers::ping_pong()),
        subject("message", ordering::fenced_message()),
        subject("edited map", crate::maps::edited())
            .survives("barrier.sync.aligned #1", "the second barrier also follows the init")
            .survives(EXPECTS_RELAXED, COPY_PUBLISHES),
        subject("reduction", crate::reductions::adding("", "")),
        subject("spin lock", ordering::spin_lock()),
        subject("last block", ordering::last_block()),
        subject("grid barrier", ordering::grid_barrier()),
    ]
}

fn products() -> Vec<Subject> {
    let fenced = "the fence was for all spaces, and the operand is in shared memory";
    vec![
        subject("stored operand", operands::stored("fence.proxy.async;\nbar.sync 0;"))
            .survives("fence.proxy.async #1 becomes fence.proxy.async.shared", fenced),
        subject("refilled operand", operands::refilled("", "bar.sync 0;")),
        subject("reloaded A", registers::reloaded(0))
            .survives("wgmma.wait_group.sync.aligned #2", "the loop has waited for every group"),
        subject(
            "tiles/columns",
            compiled(tiles::column_sums(), Target::Sm80).value(2).slice([0; 128]),
        ),
        subject(
            "tiles/staged",
            compiled(tiles::staged_products(), Target::Sm90a)
                .value(2)
                .matrix([128, 8], tiles::PIECE),
        ),
        subject("fragments", warps::exchanged("bar.sync 0;")),
    ]
}
