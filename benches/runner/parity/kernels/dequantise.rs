//! `N`: expands `N` bytes, in blocks of 32 that share a scale, to floats. The grid strides.

use crate::Result;
use crate::parity::{Contest, Job, Outcome, Sizes, int, parse, pointer};
use ptx_dsl::prelude::*;

pub const SIZES: Sizes = Sizes { tiny: "1000", small: "2000000", large: "80000000" };

const THREADS: usize = 256;
const PER_THREAD: usize = 8;

#[device]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Block {
    scale: f32,
    levels: [i8; 32],
}

#[kernel(block = THREADS, contract = true)]
pub fn dequantise(blocks: &[Block], out: &mut [f32]) {
    for i in (global_index()..out.len()).step_by(global_size()) {
        let block = &blocks[i / 32];
        out[i] = block.scale * block.levels[i % 32] as f32;
    }
}

pub fn run(contest: &Contest, size: &str) -> Result<Outcome> {
    let [n] = parse(size)?;
    let (scales, _) = contest.normal(n.div_ceil(32), 0)?;
    let (levels, _) = contest.uniform(32 * scales.len(), i8::MIN..=i8::MAX, 1)?;
    let pairs = scales.iter().zip(levels.as_chunks().0);
    let (_, blocks) =
        contest.upload(pairs.map(|(&scale, &levels)| Block { scale, levels }).collect())?;
    contest.run(Job {
        kernel: dequantise(),
        blocks: [n.div_ceil(THREADS * PER_THREAD), 1],
        launch: &|kernel, grid, out| kernel.launch(grid, (&blocks, out)),
        cuda_inputs: &[int(n), pointer(&blocks)],
        output_len: n,
        poison: f32::NAN,
        reference: &|i| (scales[i / 32] * f32::from(levels[i])).into(),
        samples: 1 << 20,
        tolerance: 0.0,
    })
}
