use super::{assert_check_failed, hopper};
use crate::support::in_child_process;
use ptx_dsl::prelude::*;
use ptx_runtime::{Error, Grid};

#[derive(Clone, Copy)]
enum Fence {
    All,
    Shared,
    SharedCluster,
}

/// Adds 1 to each chunk on its way through one reused buffer. The last chunk may be short.
#[kernel(block = 64)]
fn increment(#[comptime] kind: Fence, input: &[u32], output: &mut [u32]) {
    let (staging, full, t) = (shared::<[u32; 64]>(), Mbarrier::new(), thread_index());
    if t == 0 {
        full.init(1);
    }
    sync_threads();
    for (round, (from, to)) in input.chunks(64).zip(output.chunks_mut(64)).enumerate() {
        if t == 0 {
            full.arrive_expect_tx(from.size_in_bytes());
            bulk::load(&mut staging[..from.len()], from, full);
        }
        full.wait_parity(round);
        if t < from.len() {
            staging[t] += 1;
        }
        match kind {
            Fence::All => fence::proxy_async(),
            Fence::Shared => fence::proxy_async_shared(),
            Fence::SharedCluster => fence::proxy_async_shared_cluster(),
        }
        sync_threads();
        if t == 0 {
            bulk::store(to, &staging[..to.len()]);
            bulk::commit_group();
            bulk::wait_sources_read(0);
        }
    }
}

fn incremented(kind: Fence, len: u32) -> Result<Vec<u32>, Error> {
    let device = hopper();
    let (input, mut output) =
        (device.upload(&Vec::from_iter(0..len))?, device.zeros(len as usize)?);
    device.load(increment(kind))?.launch(Grid::blocks(1), (&input, &mut output))?;
    output.to_vec()
}

#[test]
fn loads_and_stores_with_each_fence_for_shared_memory() {
    for kind in [Fence::All, Fence::Shared, Fence::SharedCluster] {
        assert_eq!(incremented(kind, 300).unwrap(), Vec::from_iter(1..301));
    }
}

#[test]
fn a_size_that_is_no_multiple_of_16_fails_the_launch() {
    in_child_process(|| {
        assert_check_failed(
            incremented(Fence::Shared, 70),
            "a bulk copy moves a multiple of 16 bytes, not 24",
        );
    });
}

#[test]
fn a_copy_sees_ordinary_global_stores_and_is_seen_after_a_full_wait() {
    #[kernel(block = 32)]
    fn round_trip(data: &mut [u32]) {
        let (staging, full, t) = (shared::<[u32; 32]>(), Mbarrier::new(), thread_index());
        data[t] = 3 * t as u32;
        fence::proxy_async_global();
        sync_threads();
        if elect_one() {
            full.init(1);
            let token = full.arrive_expect_tx(staging.size_in_bytes());
            bulk::load(staging, &data[..32], full);
            full.wait(token);
            bulk::store(&mut data[32..64], staging);
            bulk::commit_group();
            bulk::wait_writes_visible(0);
        }
        sync_threads();
        data[64 + t] = data[63 - t] + 1;
    }
    let device = hopper();
    let mut data = device.zeros::<u32>(96).unwrap();
    device.load(round_trip()).unwrap().launch(Grid::blocks(1), (&mut data,)).unwrap();
    assert_eq!(data.to_vec().unwrap()[64..], Vec::from_iter((0..32).map(|t| 3 * (31 - t) + 1)));
}
