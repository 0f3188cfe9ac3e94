//! `N`: sorts each block's share of `N` keys in shared memory.

use crate::Result;
use crate::parity::{Contest, Job, Outcome, Sizes, int, parse, pointer};
use ptx_dsl::prelude::*;

pub const SIZES: Sizes = Sizes { tiny: "700", small: "200000", large: "30000000" };

const THREADS: usize = 512;

#[kernel(block = THREADS, contract = true)]
pub fn bitonic(keys: &[u32], out: &mut [u32]) {
    let tile = shared::<[u32; THREADS]>();
    let (t, i) = (thread_index(), global_index());
    tile[t] = if i < keys.len() { keys[i] } else { u32::MAX };
    sync_threads();
    let mut size = 2;
    while size <= THREADS {
        let mut stride = size / 2;
        while stride > 0 {
            let partner = t ^ stride;
            if partner > t {
                let (a, b) = (tile[t], tile[partner]);
                if (a > b) == (t & size == 0) {
                    tile[t] = b;
                    tile[partner] = a;
                }
            }
            sync_threads();
            stride /= 2;
        }
        size *= 2;
    }
    if i < keys.len() {
        out[i] = tile[t];
    }
}

pub fn run(contest: &Contest, size: &str) -> Result<Outcome> {
    let [n] = parse(size)?;
    let (mut sorted, keys) = contest.uniform(n, 0..=u32::MAX, 0)?;
    sorted.chunks_mut(THREADS).for_each(<[u32]>::sort_unstable);
    contest.run(Job {
        kernel: bitonic(),
        blocks: [n.div_ceil(THREADS), 1],
        launch: &|kernel, grid, out| kernel.launch(grid, (&keys, out)),
        cuda_inputs: &[int(n), pointer(&keys)],
        output_len: n,
        poison: u32::MAX,
        reference: &|i| sorted[i].into(),
        samples: n,
        tolerance: 0.0,
    })
}
