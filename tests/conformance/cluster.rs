//! What needs a cluster, and the other instructions that share out the GPU.

use crate::harness::{Case, random};
use ptx_dsl_ir::{Op, Space, Vector};
use rand::Rng;

const BLOCKS: u32 = 3;
/// Each block's words of input, of shared memory and of output.
const WORDS: usize = 256;
const SYNC: &str = "barrier.cluster.arrive; barrier.cluster.wait;";

/// A cluster of warps. Each block fills `tile` from its input, runs the body and stores `tile`.
///
/// `%own` is a thread's first 16 bytes of `tile`, which has 16 more for it 512 bytes on. `%far` and
/// `%bar` are those and the mbarrier in the next block, and `%wide_far` and `%wide_bar` the same as
/// generic addresses. `EXPECT n;` waits for that many bytes.
fn case(op: Op, body: &str) -> Case {
    let body = body.replace("EXPECT", "@%first mbarrier.arrive.expect_tx.shared.b64 _, [full],");
    let wait = "again: mbarrier.try_wait.parity.shared.b64 %p, [full], 0; @!%p bra again;";
    let wait = if body.contains("expect_tx") { wait } else { "" };
    let ptx = format!(
        ".visible .entry test(.param .u64 input, .param .u64 output) .reqnctapercluster {BLOCKS} {{
        .reg .b32 %t, %rank, %next, %own, %far, %bar, %w<4>;
        .reg .b64 %in, %out, %wide_own, %wide_far, %wide_bar, %d<2>;
        .reg .pred %first, %p;
        .shared .align 128 .b8 tile[1024];
        .shared .align 8 .b64 full;
        mov.u32 %t, %tid.x; setp.eq.u32 %first, %t, 0;
        mov.u32 %rank, %cluster_ctarank; add.u32 %next, %rank, 1; rem.u32 %next, %next, {BLOCKS};
        mov.u32 %w0, %ctaid.x; mad.lo.u32 %w0, %w0, 64, %t;
        ld.param.u64 %in, [input]; mad.wide.u32 %in, %w0, 16, %in;
        ld.param.u64 %out, [output]; mad.wide.u32 %out, %w0, 16, %out;
        mov.u32 %own, tile; mad.lo.u32 %own, %t, 16, %own;
        mapa.shared::cluster.u32 %far, %own, %next; mapa.shared::cluster.u32 %bar, full, %next;
        cvt.u64.u32 %wide_own, %own; cvta.shared.u64 %wide_own, %wide_own;
        mapa.u64 %wide_far, %wide_own, %next;
        cvta.shared.u64 %wide_bar, full; mapa.u64 %wide_bar, %wide_bar, %next;
        ld.global.v4.b32 {{%w0, %w1, %w2, %w3}}, [%in]; st.shared.v4.b32 [%own], {{%w0, %w1, %w2, %w3}};
        ld.global.v4.b32 {{%w0, %w1, %w2, %w3}}, [%in+512]; st.shared.v4.b32 [%own+512], {{%w0, %w1, %w2, %w3}};
        mov.b64 %d0, {{%w0, %w1}}; mov.b64 %d1, {{%w2, %w3}};
        @%first mbarrier.init.shared.b64 [full], 1;
        fence.proxy.async; {SYNC}
        {body}
        {wait} {SYNC}
        ld.shared.v4.b32 {{%w0, %w1, %w2, %w3}}, [%own]; st.global.v4.b32 [%out], {{%w0, %w1, %w2, %w3}};
        ld.shared.v4.b32 {{%w0, %w1, %w2, %w3}}, [%own+512]; st.global.v4.b32 [%out+512], {{%w0, %w1, %w2, %w3}};
        }}"
    );
    let (mut random, edges) = (random(1), [0, 1, 2, u32::MAX, 1 << 31, u32::MAX >> 1]);
    let word = |_| if random.random() { random.random() } else { edges[random.random_range(0..6)] };
    let input = Vec::from_iter((0..2 * BLOCKS as usize * WORDS).map(word));
    Case::new(op, ptx).grid([2 * BLOCKS, 1, 1]).input(&input).output(&vec![0u32; input.len()])
}

/// The destination and the mbarrier in the next block.
fn addresses(space: Space) -> [&'static str; 2] {
    if space == Space::Generic { ["[%wide_far]", "[%wide_bar]"] } else { ["[%far]", "[%bar]"] }
}

fn send(op: Op, space: Space, vector: Option<Vector>, bytes: u32) -> String {
    let (count, [to, barrier]) = (Vector::count(vector), addresses(space));
    let register = |index| format!("%{}{index}", if bytes == 8 { 'd' } else { 'w' });
    let values = Vec::from_iter((0..count).map(register)).join(", ");
    let values = if count == 1 { values } else { format!("{{{values}}}") };
    format!("{op} {to}, {values}, {barrier}; EXPECT {};", 32 * bytes * u32::from(count))
}

fn body(op: Op) -> Option<String> {
    let read_far = "ld.shared::cluster.u32 %w0, [%far]; st.shared.u32 [%own+512], %w0;";
    Some(match op {
        // The fence makes up for a relaxed arrival.
        Op::ClusterArrive { .. } => {
            format!(
                "st.shared.u32 [%own], %w1; fence.acq_rel.cluster; {op}; barrier.cluster.wait; {read_far}"
            )
        }
        Op::ClusterWait { .. } => {
            format!("st.shared.u32 [%own], %w1; barrier.cluster.arrive; {op}; {read_far}")
        }
        Op::Mapa { space: Space::Generic, .. } => {
            format!("{op} %d0, %wide_own, %next; st.u32 [%d0], %w1;")
        }
        Op::Mapa { ty, .. } if ty.bits() == 32 => {
            format!(
                "{op} %w0, %own, %next; atom.relaxed.cluster.shared::cluster.add.u32 %w1, [%w0], %w1; st.shared.u32 [%own+512], %w1;"
            )
        }
        Op::Mapa { .. } => format!(
            "cvt.u64.u32 %d0, %own; {op} %d0, %d0, %next; st.shared::cluster.u64 [%d0], %d1;"
        ),
        Op::Getctarank { space: Space::Generic, .. } => format!(
            "{op} %w0, %wide_far; {op} %w1, %wide_own;
            isspacep.shared %p, %wide_far; selp.u32 %w2, 1, 0, %p;
            isspacep.shared::cluster %p, %wide_far; selp.u32 %w3, 1, 0, %p;
            st.shared.v4.b32 [%own], {{%w0, %w1, %w2, %w3}};"
        ),
        Op::Getctarank { ty, .. } => {
            let [far, own] = if ty.bits() == 32 { ["%far", "%own"] } else { ["%d0", "%d1"] };
            format!(
                "cvt.u64.u32 %d0, %far; cvt.u64.u32 %d1, %own; {op} %w0, {far}; {op} %w1, {own};
                st.shared.v2.b32 [%own], {{%w0, %w1}};"
            )
        }
        Op::StAsync { space, vector, ty, .. } => send(op, space, vector, ty.bytes()),
        Op::RedAsync { space, ty, .. } => send(op, space, None, ty.bytes()),
        Op::BulkSend | Op::BulkSendReduce { .. } => {
            format!("@%first {op} [%far], [%own+512], 496, [%bar]; EXPECT 496;")
        }
        Op::BulkLoad { multicast: true, hint, .. } => format!(
            "createpolicy.fractional.L2::evict_last.b64 %d0, 1.0;
            setp.eq.and.u32 %p, %rank, 1, %first;
            @%p {op} [%own+128], [%in+512], 256, [full], 5{};
            setp.eq.u32 %p, %rank, 1; selp.u32 %w0, 0, 256, %p; EXPECT %w0;",
            if hint { ", %d0" } else { "" }
        ),
        Op::LaunchDependents | Op::DependencyWait => format!("{op}; {read_far}"),
        _ => return None,
    })
}

/// One warpgroup hands registers to another, and a value must survive in each.
fn registers() -> Case {
    let ptx = ".visible .entry test(.param .u64 output) .maxntid 256 .minnctapersm 2 {
        .reg .b32 %t, %x; .reg .b64 %out; .reg .pred %p;
        mov.u32 %t, %tid.x; ld.param.u64 %out, [output]; mad.wide.u32 %out, %t, 4, %out;
        ld.global.u32 %x, [%out];
        setp.lt.u32 %p, %t, 128; @%p bra giver;
        setmaxnreg.inc.sync.aligned.u32 216; mul.lo.u32 %x, %x, %t; st.global.u32 [%out], %x; ret;
        giver: setmaxnreg.dec.sync.aligned.u32 40; add.u32 %x, %x, %t; st.global.u32 [%out], %x;
    }";
    Case::new("setmaxnreg", ptx).block([256, 1, 1]).output(&[7u32; 256])
}

pub fn cases(forms: &[Op]) -> Vec<Case> {
    let in_cluster = forms.iter().filter_map(|&op| Some(case(op, &body(op)?)));
    in_cluster.chain([registers()]).collect()
}
