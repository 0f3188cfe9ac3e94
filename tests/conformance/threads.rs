//! Shuffles, votes, matches, reductions, barriers and fences.

use crate::harness::{self, Case};
use crate::script::{self, Script, Words};
use crate::values;
use ptx_dsl_ir::{Op, Semantics, Space, Type};
use rand::Rng;
use rand::rngs::SmallRng;

/// A warp whose lanes share a few values or none, and form one or two groups. `%a3` is a lane's group.
fn grouped(rng: &mut SmallRng) -> [Words; 32] {
    let value = |rng: &mut SmallRng| values::random(Type::U32, rng) as u32;
    let group = if rng.random() { u32::MAX } else { value(rng) };
    let distinct = [1, 1, 2, 5, 32][rng.random_range(0..5)];
    let pool: Vec<[u32; 2]> = (0..distinct).map(|_| [value(rng), rng.random_range(0..2)]).collect();
    std::array::from_fn(|lane| {
        let members = if group >> lane & 1 == 1 { group } else { !group };
        let [low, high] = pool[rng.random_range(0..distinct)];
        [low, high ^ u32::from(rng.random_ratio(1, 64)), 0, members]
    })
}

fn collective(op: Op) -> Option<Script> {
    let source = |ty| if ty == Type::B64 { "%wide" } else { "%a0" };
    let text = match op {
        Op::Shfl { .. } => {
            let segments = "and.b32 %x, %a2, 0x1f1f;";
            let whole = format!("{op} %r2, %a0, %a1, 31, -1;");
            let text = format!(
                "{segments} {op} %r0|%p, %a0, %a1, %x, -1; selp.b32 %r1, 1, 0, %p; {whole}"
            );
            return Some(Script::new(op, text));
        }
        Op::Vote { ty: Type::B32, .. } => format!("{op} %r0, %p, %a3; {op} %r1, !%p, -1;"),
        Op::Vote { .. } => format!(
            "{op} %q, %p, %a3; selp.b32 %r0, 1, 0, %q; {op} %q, !%p, -1; selp.b32 %r1, 1, 0, %q;"
        ),
        Op::Redux { ty, .. } | Op::MatchAny { ty } => {
            format!("{op} %r0, {0}, %a3; {op} %r1, {0}, -1;", source(ty))
        }
        Op::MatchAll { ty } => {
            format!("{op} %r0|%q, {0}, %a3; selp.b32 %r1, 1, 0, %q; {op} %r2, {0}, -1;", source(ty))
        }
        Op::Elect => format!(
            "{op} %r0|%q, %a3; selp.b32 %r1, 1, 0, %q; {op} _|%q, -1; selp.b32 %r2, 1, 0, %q;"
        ),
        Op::Activemask => format!("{op} %r0; @%p {op} %r1;"),
        // Each lane reads what the lowest of its group wrote.
        Op::BarWarpSync => format!(
            "st.shared.b32 [%slot], %t; {op} %a3;
            brev.b32 %x, %a3; clz.b32 %x, %x; sub.u32 %x, %x, %lane;
            mad.lo.u32 %x, %x, 16, %slot; ld.shared.b32 %r0, [%x];"
        ),
        _ => return None,
    };
    let text = format!("setp.ne.u32 %p, %a1, 0; mov.b64 %wide, {{%a0, %a1}}; {text}");
    Some(Script { op, text, inputs: grouped })
}

/// Sets `%x` to the slot of the thread 64 places away, and `%p` in the first 64 threads.
const PARTNER: &str =
    "xor.b32 %x, %t, 64; mov.u32 %y, slots; mad.lo.u32 %x, %x, 16, %y; setp.lt.u32 %p, %t, 64;";

fn barrier(op: Op) -> Option<Script> {
    // Even warps meet at barrier 2, and odd ones at barrier 3.
    let own = "bfe.u32 %y, %t, 5, 1; add.u32 %y, %y, 2;";
    let text = match op {
        Op::BarSync { .. } => format!(
            "st.shared.b32 [%slot], %a0; {op} 1; ld.shared.b32 %r0, [%x];
            {own} st.shared.b32 [%slot+4], %a1; {op} %y, 64; ld.shared.b32 %r1, [%x+4];"
        ),
        Op::BarArrive { aligned } => format!(
            "{own} @%p bra produce; {} %y, 64; ld.shared.b32 %r0, [%x]; bra done;
            produce: st.shared.b32 [%slot], %a0; {op} %y, 64; done:",
            Op::BarSync { aligned }
        ),
        Op::BarRed { ty, .. } => {
            let reduce = |result: &str, operands: &str| match ty {
                Type::Pred => format!("{op} %q, {operands}; selp.b32 {result}, 1, 0, %q;"),
                _ => format!("{op} {result}, {operands};"),
            };
            // The predicate is rare, so that some blocks have it nowhere.
            let rounds = [
                ("%r0", "1, %p"),
                ("%r1", "1, !%p"),
                ("%r2", "%y, 64, %p"),
                ("%r3", "%y, 64, !%p"),
            ];
            let rounds = rounds.map(|(result, operands)| reduce(result, operands)).concat();
            format!("{own} setp.lt.u32 %p, %a0, 0x2000000; {rounds}")
        }
        _ => return None,
    };
    Some(Script::new(op, format!("{PARTNER} {text}")))
}

/// The first 64 threads pass a message to the others, through a relaxed flag between two fences.
fn message(release: Op, acquire: Op) -> String {
    format!(
        "{PARTNER} st.shared.b32 [%slot+4], 0; bar.sync 0; @%p bra send;
        again: ld.relaxed.cta.shared.b32 %y, [%x+4]; setp.eq.u32 %q, %y, 0; @%q bra again;
        {acquire}; ld.shared.b32 %r0, [%x]; bra done;
        send: st.shared.b32 [%slot], %a0; {release}; st.relaxed.cta.shared.b32 [%slot+4], 1; done:"
    )
}

fn fence(op: Op) -> Option<Script> {
    let text = match op {
        Op::Fence { semantics: Some(Semantics::Acquire), .. } => message(Op::MembarCta, op),
        Op::Fence { semantics: Some(Semantics::Release), .. } => message(op, Op::MembarCta),
        Op::Fence { .. } | Op::MembarCta | Op::MembarGl | Op::MembarSys => message(op, op),
        // Ordinary writes, which a bulk copy then reads or overwrites.
        Op::FenceProxyAsync { space } => {
            let (shared, global) = ("fence.proxy.async.shared::cta", "fence.proxy.async.global");
            let other = if space == Space::Global { shared } else { global };
            format!(
                "st.shared.v4.b32 [%slot], {{%a0, %a1, %a2, %a3}}; st.global.b32 [%out], 1;
                {op}; {other};
                cp.async.bulk.global.shared::cta.bulk_group [%out], [%slot], 16;
                cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
                ld.global.v4.b32 {{%r3, %r2, %r1, %r0}}, [%out];"
            )
        }
        _ => return None,
    };
    Some(Script::new(op, text))
}

pub fn cases(forms: &[Op]) -> Vec<Case> {
    let scripts = forms.iter().filter_map(|&op| collective(op).or(barrier(op)).or(fence(op)));
    script::cases(scripts, "", if harness::is_full() { 64 } else { 2 })
}
