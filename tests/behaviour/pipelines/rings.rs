use super::devices;
use super::kernels::{ROWS, WIDTH, Way, mix, multicasting, prefetching, with_producer};
use ptx_dsl::prelude::*;
use ptx_runtime::{Device, Grid};

type Hashing = Kernel<(&'static [u32], &'static [u32], &'static mut [u32])>;

/// None, one, fewer than the stages, and many that are no multiple of them, alone and in turn.
const COUNTS: [&[u32]; 6] = [&[], &[0], &[1], &[2], &[11], &[3, 0, 7, 1, 0, 12, 2, 5, 0, 4]];

fn rows_of(jobs: usize) -> Vec<u32> {
    (0..(jobs * ROWS * WIDTH) as u32).map(|index| index.wrapping_mul(0x9e37_79b9)).collect()
}

fn hashes_of(counts: &[u32], rows: &[u32]) -> Vec<u32> {
    let hash = |index: usize| {
        let (job, column) = (index / WIDTH, WIDTH - 1 - index % WIDTH);
        let own = rows[job * ROWS * WIDTH..].chunks(WIDTH).take(counts[job] as usize);
        own.fold(0u32, |hash, row| hash.wrapping_mul(31).wrapping_add(row[column]))
    };
    (0..counts.len() * WIDTH).map(hash).collect()
}

#[track_caller]
fn assert_hashes(target: Target, kernel: &Hashing) {
    assert_hashes_in(2, target, kernel);
}

#[track_caller]
fn assert_hashes_in(blocks: usize, target: Target, kernel: &Hashing) {
    for device in devices(target) {
        let kernel = device.load_for(target, kernel.clone()).unwrap();
        for counts in COUNTS {
            let rows = rows_of(counts.len());
            let mut hashes = device.upload(&vec![7; counts.len() * WIDTH]).unwrap();
            let inputs = (device.upload(counts).unwrap(), device.upload(&rows).unwrap());
            kernel.launch(Grid::blocks(blocks), (&inputs.0, &inputs.1, &mut hashes)).unwrap();
            assert_eq!(hashes.to_vec().unwrap(), hashes_of(counts, &rows), "{counts:?}");
        }
    }
}

#[test]
fn a_producer_feeds_any_number_of_stages_with_bulk_copies() {
    for stages in [1, 2, 3, 4] {
        assert_hashes(Target::Sm90, &with_producer(Way::Bulk, stages));
    }
}

#[test]
fn producing_threads_feed_with_cp_async_or_stores_on_both_generations() {
    for target in [Target::Sm80, Target::Sm90] {
        assert_hashes(target, &with_producer(Way::CpAsync, 3));
        assert_hashes(target, &with_producer(Way::Stores, 4));
    }
}

#[test]
fn producing_threads_gather_with_bulk_copies_of_their_own() {
    assert_hashes(Target::Sm90, &with_producer(Way::Gather, 3));
}

#[test]
fn a_cluster_shares_its_loads_and_drains_before_it_exits() {
    for (blocks, stages) in [(1, 2), (2, 1), (2, 3), (4, 4)] {
        assert_hashes_in(2 * blocks, Target::Sm90, &multicasting(blocks, stages));
    }
}

#[test]
fn consumers_prefetch_for_themselves() {
    for (stages, depth) in [(2, 1), (3, 2), (4, 2), (5, 4)] {
        assert_hashes(Target::Sm80, &prefetching(Way::CpAsync, stages, depth));
        assert_hashes(Target::Sm90, &prefetching(Way::Bulk, stages, depth));
    }
    assert_hashes(Target::Sm80, &prefetching(Way::Stores, 2, 1));
}

#[test]
fn a_step_can_go_in_parts() {
    #[kernel(block = 32)]
    fn hash(values: &[u32], hashes: &mut [u32]) {
        let mut ring = PrefetchRing::new(3, 2, Feed::Threads, || shared_slice::<u32>(256));
        hashes[thread_index()] = ring.fold_in_parts(
            values.len() / 256,
            2,
            0u32,
            |fill, stage, step, part| {
                fill.copy_slice(&mut stage[part * 128..][..128], &values[step * 256 + part * 128..])
            },
            |hash, stage, _, part| {
                hash.wrapping_mul(31).wrapping_add(stage[part * 128 + thread_index()])
            },
        );
    }
    let device = &devices(Target::Sm80)[0];
    for steps in [0, 1, 5] {
        let values = device.upload(&Vec::from_iter(0..steps * 256)).unwrap();
        let mut hashes = device.zeros(32).unwrap();
        device.load(hash()).unwrap().launch(Grid::blocks(1), (&values, &mut hashes)).unwrap();
        let of_thread = |thread| {
            (0..2 * steps)
                .fold(0u32, |hash, part| hash.wrapping_mul(31).wrapping_add(part * 128 + thread))
        };
        assert_eq!(hashes.to_vec().unwrap(), Vec::from_iter((0..32).map(of_thread)));
    }
}

#[test]
fn a_copy_by_threads_fills_up_with_zeros_where_its_source_ends() {
    /// A stage takes two rounds of copies, and not all threads in the second.
    #[kernel(block = 32)]
    fn total(values: &[u32], sums: &mut [u32]) {
        let mut ring = PrefetchRing::new(2, 1, Feed::Threads, || shared_slice::<u32>(160));
        sums[thread_index()] = ring.fold(
            values.len().div_ceil(160),
            0,
            |fill, stage, step| fill.copy_slice(stage, &values[step * 160..]),
            |sum, stage, _| sum + stage.iter().copied().sum::<u32>(),
        );
    }
    let device = &devices(Target::Sm80)[0];
    for len in [0, 1, 160, 161, 483] {
        let values = device.upload(&Vec::from_iter(1..=len)).unwrap();
        let mut sums = device.zeros(32).unwrap();
        device.load(total()).unwrap().launch(Grid::blocks(1), (&values, &mut sums)).unwrap();
        assert_eq!(sums.to_vec().unwrap(), [len * (len + 1) / 2; 32]);
    }
}

#[test]
fn the_simulator_names_the_barrier_when_the_two_ends_disagree() {
    #[kernel(block = 32)]
    fn uneven(fills: u32, waits: u32) {
        let all = Role::block();
        let ring = Ring::new(4, Feed::Threads, all, all, || ());
        let (mut producer, mut consumer) = (ring.producer(), ring.consumer());
        for _ in 0..fills {
            producer.fill(|_, _| ());
        }
        for _ in 0..waits {
            let stage = consumer.wait();
            consumer.release(stage);
        }
        producer.finish();
    }
    for (counts, barrier) in [((2, 3), "ring.full[2]"), ((3, 2), "ring.empty[2]")] {
        let device = Device::simulator(Target::Sm90);
        device.load(uneven()).unwrap().launch(Grid::blocks(1), counts).unwrap();
        let error = device.synchronize().unwrap_err().to_string();
        assert!(error.contains("deadlock") && error.contains(barrier), "{error}");
    }
}

#[test]
fn one_role_holds_both_ends_and_releases_a_step_late() {
    #[kernel(block = WIDTH)]
    fn both_ends(counts: &[u32], rows: &[u32], hashes: &mut [u32]) {
        let all = Role::block();
        let ring = Ring::new(3, Feed::Tma, all, all, || shared_slice::<u32>(WIDTH));
        let (mut producer, mut consumer) = (ring.producer(), ring.consumer());
        for job in (block_index()..counts.len()).step_by(block_count()) {
            let (steps, mut hash) = (counts[job] as usize, 0);
            for step in 0..steps + 1 {
                if step < steps {
                    let row = &rows[(job * ROWS + step) * WIDTH..][..WIDTH];
                    producer.fill(|fill, stage| fill.load_slice(stage, row));
                }
                if step > 0 {
                    let stage = consumer.wait();
                    hash = mix(hash, &stage, thread_index());
                    consumer.release_later(stage);
                }
            }
            consumer.release_kept();
            hashes[job * WIDTH + thread_index()] = hash;
        }
        producer.finish();
    }
    assert_hashes(Target::Sm90, &both_ends());
}

#[test]
fn warpgroups_take_turns_and_skip_each_others_stages() {
    #[kernel(block = 288)]
    fn ping_pong(counts: &[u32], rows: &[u32], hashes: &mut [u32]) {
        let (mixers, loader) = (Role::warpgroups(2), Role::warps(1));
        let ring =
            Ring::new(3, Feed::Tma, loader, mixers.per_warpgroup(), || shared_slice::<u32>(WIDTH));
        let turns = NamedBarriers::new(2, 256);
        let jobs = || (block_index()..counts.len()).step_by(block_count());
        loader.run(|| {
            let mut producer = ring.producer();
            for job in jobs() {
                for row in rows[job * ROWS * WIDTH..].chunks_exact(WIDTH).take(counts[job] as usize)
                {
                    producer.fill(|fill, stage| fill.load_slice(stage, row));
                }
            }
            producer.finish();
        });
        mixers.run(|| {
            let (mut consumer, own) = (ring.consumer(), mixers.warpgroup_index());
            let thread = mixers.thread_index() % WIDTH;
            for (turn, job) in jobs().enumerate() {
                if turn % 2 != own {
                    consumer.skip(counts[job] as usize);
                    continue;
                }
                if turn > 0 {
                    turns[own].sync();
                }
                let mut hash = 0;
                for _ in 0..counts[job] {
                    let stage = consumer.wait();
                    hash = mix(hash, &stage, thread);
                    consumer.release(stage);
                }
                if turn + 1 < jobs().len() {
                    turns[1 - own].arrive();
                }
                if mixers.per_warpgroup().thread_index() < WIDTH {
                    hashes[job * WIDTH + thread] = hash;
                }
            }
        });
    }
    assert_hashes(Target::Sm90, &ping_pong());
}

const TILE: TileLayout<2> = TileLayout::new([8, 32]).swizzled(Swizzle::B128);

/// A tile, and where it came from.
#[device]
struct Parcel<'a> {
    tile: Tile<u32, 2>,
    row: &'a mut u32,
}

/// The consumer touches the tile only through TMA, and learns from the stage where it goes.
#[kernel(block = 64)]
fn forward(order: &[u32], input: &LoadMap<u32, 2>, output: &StoreMap<u32, 2>) {
    let (loader, storer) = (Role::warps(1), Role::warps(1));
    let ring =
        Ring::new(3, Feed::Tma, loader, storer, || Parcel { tile: Tile::new(TILE), row: shared() });
    loader.run(|| {
        let mut producer = ring.producer();
        for (to, &from) in order.iter().enumerate() {
            producer.fill(|fill, parcel| {
                fill.load(&mut parcel.tile, input, [from * 8, 0]);
                *parcel.row = to as u32 * 8;
            });
        }
        producer.finish();
    });
    storer.run(|| {
        let mut consumer = ring.consumer();
        for _ in 0..order.len() {
            let parcel = consumer.wait();
            if storer.elect_one() {
                tma::store(output, [*parcel.row, 0], &parcel.tile);
                bulk::commit_group();
                bulk::wait_sources_read(0);
            }
            consumer.release(parcel);
        }
    });
}

#[test]
fn a_stage_is_a_struct_of_tiles_and_values() {
    let (order, matrix) = ([4u32, 0, 6, 2, 2, 5, 1], Vec::from_iter(0..7 * 256u32));
    for device in devices(Target::Sm90) {
        let (input, mut output) = (device.upload(&matrix).unwrap(), device.zeros(7 * 256).unwrap());
        let from = input.view([56, 32]).unwrap().load_map(TILE).unwrap();
        let to = output.view_mut([56, 32]).unwrap().store_map(TILE).unwrap();
        let arguments = (&device.upload(&order).unwrap(), &from, &to);
        device.load(forward()).unwrap().launch(Grid::blocks(1), arguments).unwrap();
        let expected = Vec::from_iter(order.iter().flat_map(|&tile| tile * 256..tile * 256 + 256));
        assert_eq!(output.to_vec().unwrap(), expected);
    }
}

/// Threads write the stages, and another warp sends them off with bulk stores.
#[kernel(block = 96)]
fn send_off(output: &mut [u32]) {
    let (writers, storer) = (Role::warps(2), Role::warps(1));
    let ring = Ring::new(2, Feed::Threads, writers, storer, || shared_slice::<u32>(WIDTH));
    writers.run(|| {
        let mut producer = ring.producer();
        for row in 0..output.len() / WIDTH {
            let thread = writers.thread_index();
            producer.fill(|_, stage| stage[thread] = (row * WIDTH + thread) as u32);
        }
        producer.finish();
    });
    storer.run(|| {
        let mut consumer = ring.consumer();
        for row in 0..output.len() / WIDTH {
            let stage = consumer.wait();
            if storer.elect_one() {
                bulk::store(&mut output[row * WIDTH..][..WIDTH], &stage);
                bulk::commit_group();
                bulk::wait_sources_read(0);
            }
            consumer.release(stage);
        }
    });
}

#[test]
fn what_threads_wrote_is_fenced_for_a_bulk_store() {
    for device in devices(Target::Sm90) {
        let mut output = device.zeros(5 * WIDTH).unwrap();
        device.load(send_off()).unwrap().launch(Grid::blocks(1), (&mut output,)).unwrap();
        assert_eq!(output.to_vec().unwrap(), Vec::from_iter(0..5 * WIDTH as u32));
    }
}

#[test]
fn there_is_a_proxy_fence_only_where_the_proxies_meet() {
    let fences = |ptx: Result<String, _>| ptx.unwrap().matches("fence.proxy").count();
    assert_eq!(fences(with_producer(Way::Bulk, 3).ptx(Target::Sm90)), 1);
    assert_eq!(fences(prefetching(Way::Bulk, 3, 2).ptx(Target::Sm90)), 1);
    assert_eq!(fences(send_off().ptx(Target::Sm90)), 1);
    assert_eq!(fences(with_producer(Way::CpAsync, 3).ptx(Target::Sm90)), 0);
    assert_eq!(fences(forward().ptx(Target::Sm90)), 0);
}

#[test]
fn a_ring_neither_divides_nor_checks_its_own_indices() {
    #[kernel(block = 64)]
    fn bare(steps: u32, input: &LoadMap<u32, 2>) {
        let (loader, idler) = (Role::warps(1), Role::warps(1));
        let ring = Ring::new(5, Feed::Tma, loader, idler, || Tile::<u32, 2>::new(TILE));
        loader.run(|| {
            let mut producer = ring.producer();
            for _ in 0..steps {
                producer.fill(|fill, tile| fill.load(tile, input, [0, 0]));
            }
            producer.finish();
        });
        idler.run(|| {
            let mut consumer = ring.consumer();
            for _ in 0..steps {
                let stage = consumer.wait();
                consumer.release_later(stage);
            }
            consumer.release_kept();
        });
    }
    let compiled = bare().compile(Target::Sm90).unwrap();
    for slow in ["div.", "rem.", "mul.hi", "mul.wide"] {
        assert!(!compiled.ptx.contains(slow), "{}", compiled.ptx);
    }
    // Each wait has its watchdog, and nothing else can fail.
    assert_eq!(compiled.checks.len(), 3, "{:?}", compiled.checks);
}
