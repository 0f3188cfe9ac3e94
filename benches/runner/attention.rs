//! `attention/MASK/BxHxSxD` and `decode/BxS`, beside cuDNN on the same inputs.

use crate::rival::{Exact, Rival};
use crate::row::{Measurement, parse_sizes};
use crate::timing::{GpuTimer, alternate, gpu};
use crate::{Family, Result, data};
use half::bf16;
use ptx_kernels::{AttentionOptions, PagedAttention, PagedCache, attention};
use ptx_runtime::{Buffer, Device, Error};
use rayon::prelude::*;

pub const ATTENTION: Family = Family {
    name: "attention",
    description: "Forward attention in bf16, with or without a causal mask: batch, heads, length and \
                  features.",
    listed: || {
        let lengths = [512, 1024, 2048, 4096, 8192, 16_384];
        let ids =
            |mask| lengths.map(|length| format!("{mask}/{}x16x{length}x128", 16_384 / length));
        ["full", "causal"].into_iter().flat_map(ids).chain(["full/2x32x8192x64".into()]).collect()
    },
    measure: measure_attention,
};

pub const DECODE: Family = Family {
    name: "decode",
    description: "One query for each of B sequences of S keys, with 32 query heads and 8 key heads of \
                  128. Our cache is in scattered pages of 16, and cuDNN's is contiguous.",
    listed: || vec!["1x32768".into(), "32x4096".into()],
    measure: measure_decode,
};

/// Each input repeats after this many elements: a prime, so that it is never in step with a row.
const PERIOD: usize = 200_003;

/// The queries whose results are compared with the peer's.
const COMPARED: usize = 64;

/// Dense inputs of `[batch, head, position, feature]`, which Python can make too.
struct Problem {
    q_shape: [usize; 4],
    k_shape: [usize; 4],
    causal: bool,
    /// One period of the queries, the keys and the values.
    samples: [Vec<bf16>; 3],
}

impl Problem {
    fn new(q_shape: [usize; 4], k_shape: [usize; 4], causal: bool) -> Self {
        let sample = |seed| data::normal(PERIOD, seed).into_iter().map(bf16::from_f32).collect();
        Self { q_shape, k_shape, causal, samples: [0, 1, 2].map(sample) }
    }

    /// The queries, the keys, the values, and a poisoned output.
    fn buffers(&self, device: &Device) -> Result<[Buffer<bf16>; 4]> {
        let [q_len, k_len] = [self.q_shape, self.k_shape].map(|shape| shape.iter().product());
        let ([q, k, v], make) = (&self.samples, |sample, len| data::repeated(device, sample, len));
        Ok([make(q, q_len)?, make(k, k_len)?, make(v, k_len)?, make(&[bf16::NAN], q_len)?])
    }

    /// The result of a query, counted through all heads.
    fn reference(&self, row: usize) -> Vec<f64> {
        let ([_, heads, queries, head], [_, key_heads, keys, _]) = (self.q_shape, self.k_shape);
        let features = |input: usize, row: usize| {
            (row * head..(row + 1) * head).map(move |at| self.samples[input][at % PERIOD].to_f64())
        };
        let first = row / queries / (heads / key_heads) * keys;
        let (mut sums, mut total) = (vec![0.0; head], 0.0);
        for key in first..first + if self.causal { row % queries + 1 } else { keys } {
            let score: f64 = features(0, row).zip(features(1, key)).map(|(a, b)| a * b).sum();
            let weight = (score / (head as f64).sqrt()).exp();
            sums.iter_mut().zip(features(2, key)).for_each(|(sum, value)| *sum += weight * value);
            total += weight;
        }
        sums.into_iter().map(|sum| sum / total).collect()
    }

    /// Checks ours on `out`, against the reference and against cuDNN's error. Then times both.
    fn contest(
        &self,
        mut out: Buffer<bf16>,
        mut ours: impl FnMut(&mut Buffer<bf16>) -> std::result::Result<(), Error>,
    ) -> Result<Measurement> {
        let (Self { q_shape, k_shape, causal, samples }, head) = (self, self.q_shape[3]);
        ours(&mut out)?;
        let error = data::check_sample(&out, |at| self.reference(at / head)[at % head], 1e-2, 32)?;

        let rows = Vec::from_iter((0..COMPARED).map(|turn| turn * PERIOD % (out.len() / head)));
        let exact = Exact {
            indices: rows.iter().flat_map(|row| row * head..(row + 1) * head).collect(),
            values: rows.par_iter().flat_map_iter(|&row| self.reference(row)).collect(),
        };
        let source = format!(
            "q, k, v = (shared(i, 'bf16', *shape) for i, shape in enumerate({:?}))\n\
             def run(): return cudnn_attention(q, k, v, {})",
            [q_shape, k_shape, k_shape],
            if *causal { "True" } else { "False" }
        );
        let periods = samples.iter().map(|sample| bytemuck::cast_slice(sample)).collect();
        let (device, rival) = (gpu()?, Rival::Torch { name: "cudnn", periods, source });
        let timer = GpuTimer::new(&device)?;
        let peers = Vec::from_iter(rival.compare(&timer, &out, &exact)?);
        let medians = alternate(timer.round(|| ours(&mut out)), peers)?;
        Ok(Measurement { device: device.name().into(), medians, error, resources: None })
    }
}

fn measure_attention(segments: &[&str]) -> Result<Measurement> {
    let &[mask @ ("full" | "causal"), sizes] = segments else {
        return Err("the id is attention/full/BxHxSxD or attention/causal/BxHxSxD".into());
    };
    let (device, shape, causal) = (gpu()?, parse_sizes(sizes)?, mask == "causal");
    let problem = Problem::new(shape, shape, causal);
    let [q, k, v, out] = problem.buffers(&device)?;
    problem.contest(out, |out| {
        let (options, out) = (AttentionOptions { causal, scale: None }, out.view_mut(shape)?);
        attention(options, q.view(shape)?, k.view(shape)?, v.view(shape)?, out, None)
    })
}

fn measure_decode(segments: &[&str]) -> Result<Measurement> {
    const PAGE: usize = 16;
    let &[sizes] = segments else { return Err("the id is decode/BxS".into()) };
    let (device, [batch, keys]) = (gpu()?, parse_sizes(sizes)?);
    let (shape @ [_, heads, head], key_heads) = ([batch, 32, 128], 8);
    let problem = Problem::new([batch, heads, 1, head], [batch, key_heads, keys, head], false);
    let [q, _, _, out] = problem.buffers(&device)?;

    let per_row = keys.div_ceil(PAGE);
    let cache_shape @ [pages, ..] = [batch * per_row, key_heads, PAGE, head];
    let table = Vec::from_iter((0..pages).map(|entry| (entry * PERIOD % pages) as u32));
    let paged = |sample: &[bf16]| {
        let mut cache = vec![bf16::NAN; cache_shape.iter().product()];
        for row in 0..batch * key_heads * keys {
            let [sequence, own, key] = [row / keys / key_heads, row / keys % key_heads, row % keys];
            let page = table[sequence * per_row + key / PAGE] as usize;
            let start = ((page * key_heads + own) * PAGE + key % PAGE) * head;
            (0..head).for_each(|at| cache[start + at] = sample[(row * head + at) % PERIOD]);
        }
        device.upload(&cache)
    };
    let (k, v) = (paged(&problem.samples[1])?, paged(&problem.samples[2])?);
    let (table, lengths) = (device.upload(&table)?, device.upload(&vec![keys as u32; batch])?);
    let (plan, stream) = (PagedAttention::new(&device, head)?, device.default_stream());
    let mut workspace = device.scratch(plan.workspace_bytes(batch, heads))?;
    problem.contest(out, |out| {
        let cache = PagedCache {
            keys: k.view(cache_shape)?,
            values: v.view(cache_shape)?,
            page_table: table.view([batch, per_row])?,
            lengths: lengths.slice(..)?,
        };
        plan.run(&stream, None, q.view(shape)?, cache, out.view_mut(shape)?, &mut workspace)
    })
}
