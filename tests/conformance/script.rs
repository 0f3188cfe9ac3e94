//! Kernels made of short scripts, one for each form, whose results must agree bit for bit.
//!
//! | A script has | Holding |
//! |---|---|
//! | `%a0` to `%a3`, `[%in]` | four words of input, and their address |
//! | `%r0` to `%r3`, `[%out]` | zeros, which it replaces by its results, and where those will go |
//! | `%t`, `%lane` | the thread's index in its block and in its warp |
//! | `[%slot]`, `[%generic]` | 16 bytes of shared memory for this thread, at `slots + 16 * %t` |
//! | `%x`, `%y`, `%wide`, `%token`, `%policy`, `%p`, `%q` | nothing yet |

use crate::harness::{self, Case};
use ptx_dsl_ir::Op;
use rand::Rng;
use rand::rngs::SmallRng;
use std::collections::BTreeMap;

const PER_KERNEL: usize = 16;
pub const THREADS: usize = 128;

/// Puts a cache policy in `%policy`.
pub const POLICY: &str = "createpolicy.fractional.L2::evict_last.b64 %policy, 0f3f000000;";

pub type Words = [u32; 4];

pub struct Script {
    pub op: Op,
    pub text: String,
    /// Makes the inputs of one warp.
    pub inputs: fn(&mut SmallRng) -> [Words; 32],
}

impl Script {
    pub fn new(op: Op, text: impl Into<String>) -> Self {
        Self { op, text: text.into(), inputs: |rng| rng.random() }
    }
}

fn kernel(scripts: &[Script], declarations: &str, pitch: usize) -> String {
    let step = |script: &Script| {
        format!(
            "ld.global.v4.b32 {{%a0, %a1, %a2, %a3}}, [%in];
            mov.b32 %r0, 0; mov.b32 %r1, 0; mov.b32 %r2, 0; mov.b32 %r3, 0;
            {{\n{}\n}}
            st.global.v4.b32 [%out], {{%r0, %r1, %r2, %r3}};
            add.u64 %in, %in, {pitch}; add.u64 %out, %out, {pitch};
            bar.sync 0;\n",
            script.text
        )
    };
    format!(
        "{declarations}
        .visible .entry test(.param .u64 input, .param .u64 output) {{
        .reg .b32 %a<4>, %r<4>, %t, %lane, %slot, %x, %y; .reg .pred %p, %q;
        .reg .b64 %in, %out, %generic, %wide, %token, %policy;
        .shared .align 16 .b8 slots[{}];
        mov.u32 %t, %tid.x; and.b32 %lane, %t, 31;
        mov.u32 %slot, slots; mad.lo.u32 %slot, %t, 16, %slot;
        cvt.u64.u32 %generic, %slot; cvta.shared.u64 %generic, %generic;
        mov.u32 %x, %ctaid.x; mad.lo.u32 %x, %x, {THREADS}, %t;
        ld.param.u64 %in, [input]; mad.wide.u32 %in, %x, 16, %in;
        ld.param.u64 %out, [output]; mad.wide.u32 %out, %x, 16, %out;
        {}}}",
        16 * THREADS,
        scripts.iter().map(step).collect::<String>()
    )
}

fn case(number: usize, scripts: &[Script], declarations: &str, blocks: usize) -> Case {
    let threads = blocks * THREADS;
    let (ops, makers): (Vec<_>, Vec<_>) = scripts.iter().map(|each| (each.op, each.inputs)).unzip();
    let inputs = move || -> Vec<Words> {
        let rng = &mut harness::random(number as u64);
        let warps = makers.iter().flat_map(|make| std::iter::repeat_n(make, threads / 32));
        warps.flat_map(|make| make(rng)).collect()
    };
    let bytes = inputs.clone();
    Case::new(format!("{number}/{}", ops[0]), kernel(scripts, declarations, 16 * threads))
        .grid([blocks as u32, 1, 1])
        .block([THREADS as u32, 1, 1])
        .computed_input(move |_, _| bytemuck::cast_slice(&bytes()).to_vec())
        .zeros_judged(threads * ops.len(), move |ours: &[Words], theirs| {
            let first_difference = |(index, op): (usize, &Op)| {
                let mut own = index * threads..(index + 1) * threads;
                if ours[own.clone()].iter().all(|&words| words == [0; 4]) {
                    return Some(format!("the script of {op} shows nothing"));
                }
                let at = own.find(|&i| ours[i] != theirs[i])?;
                let (thread, input, ours, theirs) =
                    (at % threads, inputs()[at], ours[at], theirs[at]);
                Some(format!(
                    "{op} in thread {thread} on {input:x?}: simulator {ours:x?}, GPU {theirs:x?}"
                ))
            };
            ops.iter().enumerate().filter_map(first_difference).collect()
        })
}

/// Packs scripts into kernels of `blocks` blocks, keeping apart those for different targets.
pub fn cases(
    scripts: impl Iterator<Item = Script>,
    declarations: &str,
    blocks: usize,
) -> Vec<Case> {
    let mut groups = BTreeMap::<_, Vec<Script>>::new();
    for script in scripts {
        let target = script.op.form().requirement.target.compute_capability().max((8, 0));
        groups.entry((script.op.mnemonic(), target)).or_default().push(script);
    }
    let kernels = groups.values().flat_map(|scripts| scripts.chunks(PER_KERNEL)).enumerate();
    kernels.map(|(number, scripts)| case(number, scripts, declarations, blocks)).collect()
}
