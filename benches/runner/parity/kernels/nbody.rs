//! `N`: the pull of each of `N` bodies on every other, through tiles in shared memory.

use crate::Result;
use crate::parity::{Contest, Job, Outcome, Sizes, int, parse, pointer};
use ptx_dsl::prelude::*;

pub const SIZES: Sizes = Sizes { tiny: "200", small: "3000", large: "100000" };

const THREADS: usize = 128;
const SOFTENING: f32 = 0.01;

#[device]
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(16))]
pub struct Body {
    x: f32,
    y: f32,
    z: f32,
    mass: f32,
}

#[kernel(block = THREADS, contract = true)]
pub fn nbody(bodies: &[Body], out: &mut [f32]) {
    let tile = shared::<[Body; THREADS]>();
    let (n, t, i) = (bodies.len(), thread_index(), global_index());
    let own = if i < n { bodies[i] } else { Default::default() };
    let (mut ax, mut ay, mut az) = (0.0, 0.0, 0.0);
    for start in (0..n).step_by(THREADS) {
        tile[t] = if start + t < n { bodies[start + t] } else { Default::default() };
        sync_threads();
        for other in tile.iter() {
            let (dx, dy, dz) = (other.x - own.x, other.y - own.y, other.z - own.z);
            let inverse = (dx * dx + dy * dy + dz * dz + SOFTENING).rsqrt();
            let pull = other.mass * inverse * inverse * inverse;
            ax += dx * pull;
            ay += dy * pull;
            az += dz * pull;
        }
        sync_threads();
    }
    if i < n {
        out[3 * i] = ax;
        out[3 * i + 1] = ay;
        out[3 * i + 2] = az;
    }
}

pub fn run(contest: &Contest, size: &str) -> Result<Outcome> {
    let [n] = parse(size)?;
    let (fields, _) = contest.normal(4 * n, 0)?;
    let body = |f: &[f32]| Body { x: f[0], y: f[1], z: f[2], mass: f[3].abs() / n as f32 };
    let (host, bodies) = contest.upload(fields.chunks(4).map(body).collect())?;
    let pull = |own: &Body, other: &Body, axis: usize| {
        let gap = [other.x - own.x, other.y - own.y, other.z - own.z].map(f64::from);
        let squared = gap.iter().map(|d| d * d).sum::<f64>() + f64::from(SOFTENING);
        gap[axis] * f64::from(other.mass) / (squared * squared.sqrt())
    };
    contest.run(Job {
        kernel: nbody(),
        blocks: [n.div_ceil(THREADS), 1],
        launch: &|kernel, grid, out| kernel.launch(grid, (&bodies, out)),
        cuda_inputs: &[int(n), pointer(&bodies)],
        output_len: 3 * n,
        poison: f32::NAN,
        reference: &|i| host.iter().map(|other| pull(&host[i / 3], other, i % 3)).sum(),
        samples: 1 << 9,
        tolerance: 1e-4,
    })
}
