//! `N`: reads a table of `N` floats at `N` random places.

use crate::Result;
use crate::parity::{Contest, Job, Outcome, Sizes, int, parse, pointer};
use ptx_dsl::prelude::*;

pub const SIZES: Sizes = Sizes { tiny: "1000", small: "1000000", large: "25000000" };

const THREADS: usize = 256;

#[kernel(block = THREADS, contract = true)]
pub fn gather(table: &[f32], indices: &[u32], out: &mut [f32]) {
    let i = global_index();
    if i < out.len() {
        out[i] = table[indices[i] as usize];
    }
}

pub fn run(contest: &Contest, size: &str) -> Result<Outcome> {
    let [n] = parse(size)?;
    let (host_table, table) = contest.normal(n, 0)?;
    let (host_indices, indices) = contest.uniform(n, 0..=n as u32 - 1, 1)?;
    contest.run(Job {
        kernel: gather(),
        blocks: [n.div_ceil(THREADS), 1],
        launch: &|kernel, grid, out| kernel.launch(grid, (&table, &indices, out)),
        cuda_inputs: &[int(n), pointer(&table), pointer(&indices)],
        output_len: n,
        poison: f32::NAN,
        reference: &|i| host_table[host_indices[i] as usize].into(),
        samples: 1 << 20,
        tolerance: 0.0,
    })
}
