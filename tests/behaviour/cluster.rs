//! Clusters: positions, distributed shared memory, remote mbarriers and multicast.

use crate::support::{hopper, in_child_process};
use Ordering::Relaxed;
use ptx_dsl::prelude::*;
use ptx_runtime::{Error, Grid};

#[test]
fn blocks_know_their_place() -> Result<(), Error> {
    #[kernel(block = 1, cluster = (2, 3))]
    fn locate(places: &mut [[u32; 8]]) {
        let [x, y, z] = cluster::position();
        // SAFETY: it reads a special register.
        let hardware: u32 = unsafe { ptx!("mov.u32 {}, %cluster_ctarank;", out(u32)) };
        let facts = [
            cluster::rank(),
            cluster::size(),
            cluster::index(),
            cluster::count(),
            x,
            y,
            z,
            hardware as usize,
        ];
        places[block_index_y() * block_count() + block_index()] = facts.map(|fact| fact as u32);
    }
    let device = hopper();
    let mut places = device.zeros::<[u32; 8]>(24)?;
    device.load(locate())?.launch(Grid::covering_2d(3, 4), (&mut places,))?;
    let place = |block: u32| {
        let (x, y) = (block % 4, block / 4);
        let rank = y % 3 * 2 + x % 2;
        [rank, 6, y / 3 * 2 + x / 2, 4, x % 2, y % 3, 0, rank]
    };
    assert_eq!(places.to_vec()?, Vec::from_iter((0..24).map(place)));
    Ok(())
}

#[kernel(block = 64, cluster = blocks)]
fn rotate(#[comptime] blocks: usize, step: usize, output: &mut [u32]) {
    let (mailbox, visits, t) = (shared::<[u32; 64]>(), shared::<[u32; 1]>(), thread_index());
    if t == 0 {
        visits[0] = 0;
    }
    cluster::sync();
    let next = (cluster::rank() + 1) % cluster::size() + step;
    cluster::peer_mut(mailbox, next)[63 - t] = global_index() as u32;
    atomic(&mut cluster::peer_mut(visits, 0)[0]).fetch_add(1, Relaxed);
    cluster::sync();
    output[global_index()] = mailbox[t] + 1000 * cluster::peer(visits, 0)[0];
    cluster::sync();
}

#[test]
fn blocks_load_store_and_count_in_each_others_memory() -> Result<(), Error> {
    let device = hopper();
    for blocks in [1, 2, 3, 8] {
        let mut output = device.zeros::<u32>(2 * blocks * 64)?;
        device.load(rotate(blocks))?.launch(Grid::blocks(2 * blocks), (0, &mut output))?;
        let expected = (0..2 * blocks * 64).map(|i| {
            let sender = i / 64 / blocks * blocks + (i / 64 + blocks - 1) % blocks;
            (sender * 64 + 63 - i % 64 + 1000 * 64 * blocks) as u32
        });
        assert_eq!(output.to_vec()?, Vec::from_iter(expected), "{blocks} blocks");
    }
    Ok(())
}

#[test]
fn a_rank_outside_the_cluster_fails_its_check() {
    in_child_process(|| {
        let device = hopper();
        let mut output = device.zeros::<u32>(128).unwrap();
        device.load(rotate(2)).unwrap().launch(Grid::blocks(2), (1, &mut output)).unwrap();
        let error = device.synchronize().unwrap_err();
        assert_eq!(
            error.check_failure().unwrap().message,
            "the cluster has 2 blocks, but the rank is 2"
        );
    });
}

#[test]
fn shapes_that_cannot_run_are_refused() {
    let refusal = |blocks, target| rotate(blocks).ptx(target).unwrap_err().message;
    assert_eq!(refusal(9, Target::Sm90), "a cluster has 1 to 8 blocks, not [9, 1, 1]");
    assert!(refusal(2, Target::Sm86).contains("needs sm_90, not sm_86"));
    let device = hopper();
    let mut output = device.zeros::<u32>(192).unwrap();
    let error = device.load(rotate(2)).unwrap().launch(Grid::blocks(3), (0, &mut output));
    assert!(error.unwrap_err().to_string().contains("not a multiple of the cluster's [2, 1, 1]"));
}

/// Gives every block a barrier that the others can signal.
#[device]
fn published(arrivals: usize) -> Mbarrier {
    let barrier = Mbarrier::new();
    if thread_index() == 0 {
        barrier.init(arrivals);
        fence::mbarrier_init();
    }
    cluster::arrive_relaxed();
    cluster::wait();
    barrier
}

#[test]
fn values_and_slices_are_sent_and_reduced() -> Result<(), Error> {
    #[kernel(block = 32, cluster = 2)]
    fn exchange(output: &mut [[u32; 8]]) {
        let (t, other) = (thread_index(), 1 - cluster::rank());
        let (values, source) = (shared::<[[u32; 5]; 32]>(), shared::<[u32; 32]>());
        let (copied, sums, peak) = (shared::<[u32; 32]>(), shared::<[u32; 32]>(), shared::<u32>());
        let own = global_index() as u32;
        (source[t], sums[t]) = (own + 100, 7);
        if t == 0 {
            *peak = 0;
        }
        fence::proxy_async_shared();
        let landed = published(1);
        cluster::sync();

        cluster::send(&mut values[t], [own, 1, 2, 3, own * 2], other, landed);
        cluster::send_reduce(peak, own, Reduction::Max, other, landed);
        if t == 0 {
            bulk::send(copied, source, other, landed);
            bulk::send_reduce(sums, source, Reduction::Add, other, landed);
            landed.in_block(other).arrive_expect_tx(32 * (20 + 4 + 4 + 4));
        }
        landed.wait_parity(0);
        let [a, b, c, d, e] = values[t];
        output[global_index()] = [a, b, c, d, e, copied[t], sums[t], *peak];
        cluster::sync();
    }
    let device = hopper();
    let mut output = device.zeros::<[u32; 8]>(64)?;
    device.load(exchange())?.launch(Grid::blocks(2), (&mut output,))?;
    let expected = (0..64).map(|i| i ^ 32).map(|i| [i, 1, 2, 3, i * 2, i + 100, i + 107, i | 31]);
    assert_eq!(output.to_vec()?, Vec::from_iter(expected));
    Ok(())
}

#[test]
fn a_releasing_arrival_hands_over_ordinary_stores() -> Result<(), Error> {
    #[kernel(block = 32, cluster = 2)]
    fn hand_over(output: &mut [u32]) {
        let (mailbox, other, written) = (shared::<[u32; 32]>(), 1 - cluster::rank(), published(32));
        cluster::peer_mut(mailbox, other)[thread_index()] = global_index() as u32;
        written.in_block(other).arrive_releasing();
        written.wait_parity_acquiring(0);
        output[global_index()] = mailbox[31 - thread_index()];
    }
    let device = hopper();
    let mut output = device.zeros::<u32>(64)?;
    device.load(hand_over())?.launch(Grid::blocks(2), (&mut output,))?;
    assert_eq!(output.to_vec()?, Vec::from_iter((0..64).rev()));
    Ok(())
}

#[test]
fn a_multicast_reaches_the_blocks_of_its_mask() -> Result<(), Error> {
    const TILE: TileLayout<2> = TileLayout::new([8, 32]).swizzled(Swizzle::B128);
    #[kernel(block = 32, cluster = 4)]
    fn spread(map: &LoadMap<u32, 2>, input: &[u32], output: &mut [[u32; 2]]) {
        let (mut tile, row, full) =
            (Tile::<u32, 2>::new(TILE), shared::<[u32; 32]>(), published(1));
        let (t, is_target) = (thread_index(), cluster::rank() != 1);
        if t == 0 && is_target {
            full.arrive_expect_tx(tile.size_in_bytes() + 128);
        }
        if t == 0 && cluster::rank() == 1 {
            tma::load_multicast(&mut tile, map, [0, 0], full, 0b1101);
            bulk::load_multicast(row, &input[32..64], full, 0b1101);
        }
        if is_target {
            full.wait_parity(0);
            output[global_index()] = [tile[[5, t]], row[t]];
        }
        cluster::sync();
    }
    let device = hopper();
    let input = device.upload(&Vec::from_iter(0..256))?;
    let (map, mut output) = (input.view([8, 32])?.load_map(TILE)?, device.zeros::<[u32; 2]>(128)?);
    device.load(spread())?.launch(Grid::blocks(4), (&map, &input, &mut output))?;
    let expected = (0..128).map(|i| if i / 32 == 1 { [0; 2] } else { [160 + i % 32, 32 + i % 32] });
    assert_eq!(output.to_vec()?, Vec::from_iter(expected));
    Ok(())
}

#[test]
fn dependent_launches_see_what_the_one_before_wrote() -> Result<(), Error> {
    #[kernel(block = 128)]
    fn step(input: &[u32], output: &mut [u32]) {
        launch::wait_for_prerequisite();
        launch::allow_dependents();
        output[global_index()] = input[input.len() - 1 - global_index()] + 1;
    }
    #[kernel(block = 1)]
    fn independent() {}

    let device = hopper();
    for target in [Target::Sm80, device.target()] {
        let kernel = device.load_for(target, step())?;
        assert_eq!(kernel.ptx().contains("ld.global.nc"), target == Target::Sm80);
        let (mut a, mut b) = (device.upload(&Vec::from_iter(0..4096))?, device.zeros::<u32>(4096)?);
        for _ in 0..10 {
            kernel.launch(Grid::covering(4096).dependent(), (&a, &mut b))?;
            kernel.launch(Grid::covering(4096).dependent(), (&b, &mut a))?;
        }
        assert_eq!(a.to_vec()?, Vec::from_iter(20..4116));
    }
    let error = device.load(independent())?.launch(Grid::blocks(1).dependent(), ()).unwrap_err();
    assert!(
        error.to_string().contains("needs a kernel that calls `launch::wait_for_prerequisite`")
    );
    Ok(())
}
