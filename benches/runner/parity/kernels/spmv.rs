//! `N`: a sparse matrix of `N` compressed rows times a vector, one row a thread.

use crate::Result;
use crate::parity::{Contest, Job, Outcome, Sizes, int, parse, pointer};
use ptx_dsl::prelude::*;

pub const SIZES: Sizes = Sizes { tiny: "300", small: "100000", large: "3000000" };

const THREADS: usize = 256;
const LONGEST_ROW: u32 = 32;

#[kernel(block = THREADS, contract = true)]
pub fn spmv(starts: &[u32], columns: &[u32], values: &[f32], x: &[f32], y: &mut [f32]) {
    let row = global_index();
    if row < y.len() {
        let mut sum = 0.0;
        for k in starts[row] as usize..starts[row + 1] as usize {
            sum += values[k] * x[columns[k] as usize];
        }
        y[row] = sum;
    }
}

pub fn run(contest: &Contest, size: &str) -> Result<Outcome> {
    let [n] = parse(size)?;
    let (lengths, _) = contest.uniform(n, 0..=LONGEST_ROW, 0)?;
    let mut host_starts = vec![0u32];
    for length in lengths {
        let end = host_starts[host_starts.len() - 1].checked_add(length);
        host_starts.push(end.ok_or("the matrix has too many entries")?);
    }
    let (host_starts, starts) = contest.upload(host_starts)?;
    let entries = host_starts[n] as usize;
    let (host_columns, columns) = contest.uniform(entries, 0..=n as u32 - 1, 1)?;
    let ((host_values, values), (host_x, x)) = (contest.normal(entries, 2)?, contest.normal(n, 3)?);
    let term = |k: u32| {
        f64::from(host_values[k as usize]) * f64::from(host_x[host_columns[k as usize] as usize])
    };
    contest.run(Job {
        kernel: spmv(),
        blocks: [n.div_ceil(THREADS), 1],
        launch: &|kernel, grid, y| kernel.launch(grid, (&starts, &columns, &values, &x, y)),
        cuda_inputs: &[int(n), pointer(&starts), pointer(&columns), pointer(&values), pointer(&x)],
        output_len: n,
        poison: f32::NAN,
        reference: &|row| (host_starts[row]..host_starts[row + 1]).map(term).sum(),
        samples: 1 << 16,
        tolerance: 1e-5,
    })
}
