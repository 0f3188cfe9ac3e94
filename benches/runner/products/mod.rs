//! `gemm/KIND/MxNxK`, `swiglu/bf16/MxNxK` and `grouped/bf16/GxMxNxK`: the matrix products of
//! `ptx-kernels`. Right factors are stored as `[N, K]`.

mod factor;

use crate::cublas::Cublas;
use crate::peers::Peer;
use crate::rival::{Exact, Rival};
use crate::row::{Measurement, parse_sizes};
use crate::timing::{GpuTimer, alternate, gpu};
use crate::{Family, Result, data, peers};
use factor::{Factor, halves};
use ptx_dsl::prelude::{E4m3, Target, bf16};
use ptx_kernels::{
    Int4Weights, Matmul, MatmulMethod, Product, Tiling, fused_matmul, int4_matmul, matmul,
    sum_only, swiglu,
};
use ptx_runtime::{Buffer, Device};
use rayon::prelude::*;
use std::time::Instant;

pub const GEMM: Family = Family {
    name: "gemm",
    description: "C = A Bᵀ, with C in `bf16`. `cublas` is `cublasGemmEx` in `bf16`, and for `fp8` \
                  cuBLASLt through PyTorch, without fast accumulation. `sm80` is the kernel for cards \
                  without `wgmma`, beside Triton with `DISABLE_MMA_V3=1`, and `w4a16` has 4-bit weights, which cuBLAS gets as `bf16`. `gemm/tilings/MxNxK` times every tiling.",
    listed: || {
        let bf16 = ["1024x1024x1024", "2048x2048x2048", "4096x4096x4096", "8192x8192x8192"];
        let more = ["4096x14336x4096", "3000x5000x1000", "16x8192x8192", "128x4096x4096"];
        let others = ["fp8/4096x4096x4096", "fp8/8192x8192x8192", "sm80/4096x4096x4096"];
        let others = others.into_iter().chain(["w4a16/1x28672x8192", "w4a16/16x28672x8192"]);
        let bf16 = bf16.into_iter().chain(more).map(|shape| format!("bf16/{shape}"));
        bf16.chain(others.map(String::from)).collect()
    },
    measure: |segments| match *segments {
        ["bf16" | "sm80" | "tilings", sizes] => plain(segments[0], parse_sizes(sizes)?),
        ["fp8", sizes] => fp8(parse_sizes(sizes)?),
        ["w4a16", sizes] => int4(parse_sizes(sizes)?),
        _ => Err("the id is gemm/KIND/MxNxK, of bf16, fp8, sm80, w4a16 or tilings".into()),
    },
};

pub const SWIGLU: Family = Family {
    name: "swiglu",
    description: "Both projections and the gate, in one kernel.",
    listed: || vec!["bf16/4096x14336x4096".into()],
    measure: |segments| match *segments {
        ["bf16", sizes] => gated(parse_sizes(sizes)?),
        _ => Err("the id is swiglu/bf16/MxNxK".into()),
    },
};

pub const GROUPED: Family = Family {
    name: "grouped",
    description: "G products that share M rows unevenly. `cublas` is called once for each.",
    listed: || ["bf16/8x8192x14336x4096", "bf16/128x4096x1536x2048"].map(String::from).into(),
    measure: |segments| match *segments {
        ["bf16", sizes] => grouped(parse_sizes(sizes)?),
        _ => Err("the id is grouped/bf16/GxMxNxK".into()),
    },
};

/// Rounding to `bf16` alone can be off by 2⁻⁸.
const TOLERANCE: f64 = 0.005;
const SAMPLES: usize = 512;
/// The elements whose errors are compared with the rival's.
const COMPARED: usize = 4096;

fn poisoned(device: &Device, len: usize) -> Result<Buffer<bf16>> {
    data::repeated(device, &[bf16::NAN], len)
}

/// Checks ours on a poisoned result of `len` elements, and then times it beside the rival and the peers.
fn contest<'a>(
    timer: &'a GpuTimer,
    (len, tolerance): (usize, f64),
    mut ours: impl FnMut(&mut Buffer<bf16>) -> Result<()> + 'a,
    reference: impl Fn(usize) -> f64 + Sync,
    rival: Rival<'a>,
    peers: Vec<Peer<'a>>,
) -> Result<Measurement> {
    let device = gpu()?;
    let mut c = poisoned(&device, len)?;
    let start = Instant::now();
    ours(&mut c)?;
    device.synchronize()?;
    eprintln!("note: the first call took {:.0?}", start.elapsed());
    let error = data::check_sample(&c, &reference, tolerance, SAMPLES)?;
    let indices = Vec::from_iter((0..len).filter(data::sampler(len, COMPARED)));
    let exact = Exact { values: indices.par_iter().map(|&at| reference(at)).collect(), indices };
    let peers = rival.compare(timer, &c, &exact)?.into_iter().chain(peers).collect();
    let medians = alternate(timer.round(move || ours(&mut c)), peers)?;
    Ok(Measurement { device: device.name().into(), medians, error, resources: None })
}

fn cublas<'a>(shape: [usize; 3], [a, b]: [&'a Buffer<bf16>; 2]) -> Result<Rival<'a>> {
    let cublas = Cublas::new(a.device())?;
    Ok(Rival::Cublas(Box::new(move |c| cublas.multiply(shape, a, b, c))))
}

fn plain(kind: &str, shape @ [m, n, k]: [usize; 3]) -> Result<Measurement> {
    let (device, a, b) = (gpu()?, halves(m, k, 0)?, halves(n, k, 1)?);
    let (timer, reference) = (GpuTimer::new(&device)?, |at| a.dot(at / n, &b, at % n));
    let (left, right) = (a.buffer.view([m, k])?, b.buffer.view([n, k])?.transposed());
    let (rival, mut peers) = (cublas(shape, [&a.buffer, &b.buffer])?, Vec::new());
    let product = Product::new(left.clone(), right.clone());
    let by = |tilings: Vec<_>| -> Result<_> {
        let (plan, product) = (Matmul::with_tilings(sum_only, &product, tilings)?, product.clone());
        let (stream, mut workspace) =
            (device.default_stream(), device.scratch(product.workspace_bytes())?);
        Ok(move |c: &mut Buffer<bf16>| -> Result<()> {
            Ok(plan.run(&stream, product.clone(), c.view_mut([m, n])?, &mut workspace)?)
        })
    };
    if kind == "sm80" {
        let source = format!(
            "a, b = normal('bf16', {m}, {k}), normal('bf16', {n}, {k})\n\
             def run(): return triton_product(a, b)"
        );
        peers.extend(peers::torch("torch", &source).map(|(_, round)| ("triton", round)));
        let ours = by(Matmul::tilings(Target::Sm80, &product))?;
        return contest(&timer, (m * n, TOLERANCE), ours, reference, rival, peers);
    }
    // Dot products of a large shape would take seconds.
    let is_timed =
        |it: &Tiling| kind == "tilings" && (it.method != MatmulMethod::Dots || m * n * k < 1 << 31);
    for tiling in Matmul::tilings(device.target(), &product).into_iter().filter(is_timed) {
        let name = format!(
            "{:?} {}x{} sharing {} split {}",
            tiling.method, tiling.rows, tiling.columns, tiling.sharing, tiling.split
        );
        let (mut run, mut c) = (by(vec![tiling])?, poisoned(&device, m * n)?);
        run(&mut c)?;
        data::check_sample(&c, reference, TOLERANCE, SAMPLES / 16)
            .map_err(|error| format!("{name}: {error}"))?;
        peers.push((name.leak(), timer.round(move || run(&mut c))));
    }
    let ours = |c: &mut Buffer<bf16>| Ok(matmul(left.clone(), right.clone(), c.view_mut([m, n])?)?);
    contest(&timer, (m * n, TOLERANCE), ours, reference, rival, peers)
}

fn fp8([m, n, k]: [usize; 3]) -> Result<Measurement> {
    const SCALE: f32 = 0.25;
    let factor = |rows, seed| Factor::new(rows, k, seed, E4m3::from_f32, E4m3::to_f32);
    let (device, a, b) = (gpu()?, factor(m, 0)?, factor(n, 1)?);
    let (timer, scale) = (GpuTimer::new(&device)?, device.upload(&[SCALE])?);
    let ours = |c: &mut Buffer<bf16>| {
        let product = Product::new(a.buffer.view([m, k])?, b.buffer.view([n, k])?.transposed());
        Ok(fused_matmul(
            sum_only,
            product.scaled(scale.slice(..)?, scale.slice(..)?),
            c.view_mut([m, n])?,
        )?)
    };
    let source = format!(
        "a, b = shared(0, 'e4m3', {m}, {k}), shared(1, 'e4m3', {n}, {k})\n\
         s = torch.tensor({SCALE}, device='cuda')\n\
         def run(): return torch._scaled_mm(a, b.t(), s, s, out_dtype=torch.bfloat16)"
    );
    let rival = Rival::Torch { name: "cublas", periods: vec![a.period(), b.period()], source };
    let reference = |at| a.dot(at / n, &b, at % n) * f64::from(SCALE * SCALE);
    contest(&timer, (m * n, 2.0 * TOLERANCE), ours, reference, rival, vec![])
}

fn int4(shape @ [m, n, k]: [usize; 3]) -> Result<Measurement> {
    let (device, x, scales) = (gpu()?, halves(m, k, 0)?, halves(n, k.div_ceil(128), 1)?);
    let sample = Vec::from_iter(
        data::normal(100_003, 3).iter().map(|x| x.to_bits().wrapping_mul(0x9e37_79b9)),
    );
    let (timer, codes) = (GpuTimer::new(&device)?, data::repeated(&device, &sample, n * k / 8)?);
    let ours = |y: &mut Buffer<bf16>| {
        let (codes, scales) = (codes.view([n, k / 8])?, scales.buffer.view([n, k / 128])?);
        Ok(int4_matmul(
            x.buffer.view([m, k])?,
            Int4Weights { codes, scales, zeros: None },
            y.view_mut([m, n])?,
        )?)
    };
    let weight = |row: usize, i: usize| {
        let code = (sample[(row * k + i) / 8 % sample.len()] >> (i % 8 * 4)) & 15;
        (f64::from(code) - 8.0) * scales.at(row, i / 128)
    };
    let reference = |at: usize| (0..k).map(|i| x.at(at / n, i) * weight(at % n, i)).sum();
    let dense = (0..n * k).into_par_iter().map(|at| bf16::from_f64(weight(at / k, at % k)));
    let dense = device.upload(&dense.collect::<Vec<_>>())?;
    let rival = cublas(shape, [&x.buffer, &dense])?;
    contest(&timer, (m * n, TOLERANCE), ours, reference, rival, vec![])
}

fn gated([m, n, k]: [usize; 3]) -> Result<Measurement> {
    // Small activations keep the gate where it bends.
    let a = Factor::new(m, k, 0, |x| bf16::from_f32(x / 64.0), bf16::to_f32)?;
    let (timer, gate, up) = (GpuTimer::new(&gpu()?)?, halves(n, k, 1)?, halves(n, k, 2)?);
    let ours = |c: &mut Buffer<bf16>| {
        let (gate, up) =
            (gate.buffer.view([n, k])?.transposed(), up.buffer.view([n, k])?.transposed());
        Ok(swiglu(a.buffer.view([m, k])?, gate, up, c.view_mut([m, n])?)?)
    };
    let reference = |at| {
        let [gate, up] = [&gate, &up].map(|b| a.dot(at / n, b, at % n));
        gate / (1.0 + (-gate).exp()) * up
    };
    let source = format!(
        "a, g, u = (shared(i, 'bf16', rows, {k}) for i, rows in enumerate([{m}, {n}, {n}]))\n\
         def run(): return F.silu(a @ g.t()) * (a @ u.t())"
    );
    let periods = vec![a.period(), gate.period(), up.period()];
    let rival = Rival::Torch { name: "compile", periods, source };
    contest(&timer, (m * n, TOLERANCE), ours, reference, rival, vec![])
}

fn grouped([groups, m, n, k]: [usize; 4]) -> Result<Measurement> {
    let weights =
        Vec::from_iter(data::normal(groups, 2).iter().map(|x| (0.5 * f64::from(*x)).exp()));
    let start = |group: usize| {
        (weights[..group].iter().sum::<f64>() / weights.iter().sum::<f64>() * m as f64) as usize
    };
    let starts = Vec::from_iter((0..groups).map(start).chain([m]));
    let (device, a, b) = (gpu()?, halves(m, k, 0)?, halves(groups * n, k, 1)?);
    let sizes =
        device.upload(&Vec::from_iter(starts.windows(2).map(|pair| (pair[1] - pair[0]) as u32)))?;
    let ours = |c: &mut Buffer<bf16>| {
        let b = b.buffer.view([groups, n, k])?.transposed();
        let product = Product::grouped(a.buffer.view([m, k])?, b, sizes.slice(..)?);
        Ok(fused_matmul(sum_only, product, c.view_mut([m, n])?)?)
    };
    let group_of = |row: usize| starts.partition_point(|&start| start <= row) - 1;
    let reference = |at| a.dot(at / n, &b, group_of(at / n) * n + at % n);

    let (timer, cublas) = (GpuTimer::new(&device)?, Cublas::new(&device)?);
    let one_by_one = Rival::Cublas(Box::new(|c| {
        for (group, pair) in starts.windows(2).enumerate().filter(|(_, pair)| pair[0] < pair[1]) {
            let (a, b) = (
                a.buffer.slice(pair[0] * k..pair[1] * k)?,
                b.buffer.slice(group * n * k..(group + 1) * n * k)?,
            );
            let mut c = c.slice_mut(pair[0] * n..pair[1] * n)?;
            cublas.multiply([pair[1] - pair[0], n, k], &a, &b, &mut c)?;
        }
        Ok(())
    }));
    contest(&timer, (m * n, TOLERANCE), ours, reference, one_by_one, vec![])
}
