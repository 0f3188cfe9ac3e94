//! One job for every kind of ring: job `j` folds the first `counts[j]` of its rows into one.

use ptx_dsl::prelude::*;

pub const WIDTH: usize = 64;
/// How many rows each job has in the input.
pub const ROWS: usize = 12;

/// How a row gets into its stage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Bulk,
    CpAsync,
    Stores,
    /// A bulk copy for each piece of 16 bytes, each from another thread.
    Gather,
}

impl Way {
    pub fn feed(self) -> Feed {
        if self == Self::Bulk { Feed::Tma } else { Feed::Threads }
    }
}

#[device]
fn bring(#[comptime] way: Way, fill: &mut Fill, stage: &mut [u32], rows: &[u32], row: usize) {
    let (row, thread) = (&rows[row * WIDTH..][..WIDTH], fill.thread_index());
    if host!(way == Way::Bulk) {
        fill.load_slice(stage, row);
    } else if host!(way == Way::CpAsync) {
        fill.copy_slice(stage, row);
    } else if host!(way == Way::Stores) {
        stage[thread] = row[thread];
    } else if thread % 4 == 0 {
        fill.load_slice(&mut stage[thread..][..4], &row[thread..][..4]);
    }
}

/// It depends on the order of the rows, and each thread reads what another warp may have brought.
#[device]
pub fn mix(hash: u32, stage: &[u32], thread: usize) -> u32 {
    hash.wrapping_mul(31).wrapping_add(stage[WIDTH - 1 - thread])
}

#[kernel(block = 2 * WIDTH)]
pub fn with_producer(
    #[comptime] way: Way,
    #[comptime] stages: usize,
    counts: &[u32],
    rows: &[u32],
    hashes: &mut [u32],
) {
    let (loaders, mixers) = (Role::warps(2), Role::warps(2));
    let ring = Ring::new(stages, way.feed(), loaders, mixers, || shared_slice::<u32>(WIDTH));
    loaders.run(|| {
        let mut producer = ring.producer();
        for job in (block_index()..counts.len()).step_by(block_count()) {
            for step in 0..counts[job] as usize {
                producer.fill(|fill, stage| bring(way, fill, stage, rows, job * ROWS + step));
            }
        }
        producer.finish();
    });
    mixers.run(|| {
        let mut consumer = ring.consumer();
        for job in (block_index()..counts.len()).step_by(block_count()) {
            let mut hash = 0;
            for _ in 0..counts[job] {
                let stage = consumer.wait();
                hash = mix(hash, &stage, mixers.thread_index());
                consumer.release(stage);
            }
            hashes[job * WIDTH + mixers.thread_index()] = hash;
        }
    });
}

#[kernel(block = WIDTH)]
pub fn prefetching(
    #[comptime] way: Way,
    #[comptime] stages: usize,
    #[comptime] depth: usize,
    counts: &[u32],
    rows: &[u32],
    hashes: &mut [u32],
) {
    let mut ring = PrefetchRing::new(stages, depth, way.feed(), || shared_slice::<u32>(WIDTH));
    for job in (block_index()..counts.len()).step_by(block_count()) {
        hashes[job * WIDTH + thread_index()] = ring.fold(
            counts[job] as usize,
            0,
            |fill, stage, step| bring(way, fill, stage, rows, job * ROWS + step),
            |hash, stage, _| mix(hash, stage, thread_index()),
        );
    }
}

/// Every block of a cluster does the cluster's jobs, and writes its own share of their hashes. In
/// some jobs each loads for itself.
#[kernel(block = 96, cluster = blocks)]
pub fn multicasting(
    #[comptime] blocks: usize,
    #[comptime] stages: usize,
    counts: &[u32],
    rows: &[u32],
    hashes: &mut [u32],
) {
    let (mixers, loader) = (Role::warps(2), Role::warps(1));
    let ring = Ring::new(stages, Feed::Multicast, loader, mixers, || shared_slice::<u32>(WIDTH));
    let jobs = || (cluster::index()..counts.len()).step_by(cluster::count());
    loader.run(|| {
        let mut producer = ring.producer();
        for job in jobs() {
            for row in rows[job * ROWS * WIDTH..].chunks_exact(WIDTH).take(counts[job] as usize) {
                producer.fill(|fill: &mut Fill, stage: &mut _| {
                    if job % 4 > 1 {
                        fill.load_slice(stage, row);
                    } else {
                        fill.multicast_slice(stage, row);
                    }
                });
            }
        }
        producer.finish();
    });
    mixers.run(|| {
        let (mut consumer, thread) = (ring.consumer(), mixers.thread_index());
        for job in jobs() {
            let mut hash = 0;
            for _ in 0..counts[job] {
                let stage = consumer.wait();
                hash = mix(hash, &stage, thread);
                consumer.release(stage);
            }
            if thread % blocks == cluster::rank() {
                hashes[job * WIDTH + thread] = hash;
            }
        }
    });
}
