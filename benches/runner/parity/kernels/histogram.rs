//! `N`: counts `N` bytes in shared memory, then adds the counts of each block to the total.

use crate::Result;
use crate::parity::{Contest, Job, Outcome, Sizes, int, parse, pointer};
use ptx_dsl::prelude::*;

pub const SIZES: Sizes = Sizes { tiny: "300001", small: "4000000", large: "250000000" };

const BINS: usize = 256;
const MAX_BLOCKS: usize = 1024;

/// The kernel adds to its output, so the poison is part of the expected result.
const POISON: u32 = 0x5eed_0000;

#[kernel(block = BINS, contract = true)]
pub fn histogram(bytes: &[u8], counts: &mut [u32]) {
    let bins = shared::<[u32; BINS]>();
    let t = thread_index();
    bins[t] = 0;
    sync_threads();
    for i in (global_index()..bytes.len()).step_by(global_size()) {
        atomic(&mut bins[bytes[i] as usize]).fetch_add(1, Ordering::Relaxed);
    }
    sync_threads();
    atomic(&mut counts[t]).fetch_add(bins[t], Ordering::Relaxed);
}

pub fn run(contest: &Contest, size: &str) -> Result<Outcome> {
    let [n] = parse(size)?;
    let (host_bytes, bytes) = contest.uniform(n, 0..=u8::MAX, 0)?;
    let mut expected = [POISON; BINS];
    host_bytes.iter().for_each(|&byte| expected[usize::from(byte)] += 1);
    contest.run(Job {
        kernel: histogram(),
        blocks: [n.div_ceil(BINS).min(MAX_BLOCKS), 1],
        launch: &|kernel, grid, counts| kernel.launch(grid, (&bytes, counts)),
        cuda_inputs: &[int(n), pointer(&bytes)],
        output_len: BINS,
        poison: POISON,
        reference: &|bin| expected[bin].into(),
        samples: BINS,
        tolerance: 0.0,
    })
}
